//! Feels how long the application's commits take, by committing a tiny transaction as the application would.
//!
//! That commit waits for the disk and for a synchronous standby, behind whatever WAL the last piece has queued.
//! It needs no rights.

use std::time::Duration;

use tokio::time::Instant;

use crate::Result;
use crate::db::Session;
use crate::runtime::Job;

/// Pieces do not get shorter than this, or their fixed cost would be all of their time.
const SHORTEST_PIECE: Duration = Duration::from_millis(25);
/// The link to a synchronous standby can be many times slower than a disk.
const SHORTEST_REPLICATED_PIECE: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct CommitPacer {
    /// The quickest commit so far, which stands for the usual one.
    usual: Option<Duration>,
    /// How long a piece may take, once one has slowed the commits down.
    length: Option<Duration>,
    /// When the last piece began.
    granted: Option<Instant>,
}

impl CommitPacer {
    /// How long the piece has taken that was last paced.
    pub fn last_piece(&mut self) -> Duration {
        self.granted.take().map(|granted| granted.elapsed()).unwrap_or_default()
    }

    /// Rests if a commit takes `limit` longer than usual, and returns the length of the next piece.
    ///
    /// A rest is no longer than the work before it, so a server that is slow for other reasons cannot stop a change.
    pub async fn adapt(
        &mut self,
        job: &Job<'_>,
        session: &mut Session,
        last_piece: Duration,
        limit: Duration,
        is_replicated: bool,
    ) -> Result<Duration> {
        let longest = job.change.tuning.chunk_time;
        let mut length = self.length.map_or(longest, |length| length.mul_f64(1.5));
        let took = self.commit(job, session).await?;
        if took > self.usual.unwrap_or(took) + limit {
            // The first commit has drained our WAL, so a second one shows how much of the delay was ours.
            let own_delay = took.saturating_sub(self.commit(job, session).await?);
            if own_delay > limit {
                let shortest = if is_replicated { SHORTEST_REPLICATED_PIECE } else { SHORTEST_PIECE };
                length = last_piece.mul_f64(limit.div_duration_f64(own_delay)).max(shortest);
            }
            let subject = if is_replicated { "commits on the synchronous standby" } else { "commits" };
            let reason = format!("{subject} to speed up: one took {} ms", took.as_millis());
            job.idle((last_piece + took).min(LONGEST_REST), reason).await;
        }
        self.granted = Some(Instant::now());
        Ok(*self.length.insert(length.min(longest)))
    }

    /// The fence locks a row, which is enough of a write for the commit to wait.
    async fn commit(&mut self, job: &Job<'_>, session: &mut Session) -> Result<Duration> {
        let began = Instant::now();
        job.transact(session, "SET LOCAL synchronous_commit TO DEFAULT").await?;
        let took = began.elapsed();
        self.usual = Some(self.usual.map_or(took, |usual| usual.min(took)));
        Ok(took)
    }
}
