//! Paces a job's heavy work, which comes in pieces: a chunk, a batch, an index, a scan.
//!
//! Nobody reads a shadow, so a pause between two pieces costs only time. Each piece therefore begins with a [`Turn`].
//! A turn is withheld while a limit is exceeded. While others use the server, only one piece runs at a time, and the
//! pieces shrink and thin out when commits slow down.

mod commits;
mod disk;
mod gauge;
mod readers;

use std::time::Duration;

use tokio::sync::MutexGuard;
use tokio::time::{Instant, sleep};

pub(crate) use gauge::Gauge;

use super::Job;
use crate::Result;
use crate::db::Session;
use crate::model::{DiskLimit, Limits};
use commits::CommitPacer;

const POLL: Duration = Duration::from_millis(100);

/// What all connections of one job pace themselves by.
#[derive(Default)]
pub(super) struct Pacer {
    gauge: Gauge,
    commits: CommitPacer,
}

/// The permission to do one piece of heavy work. It must be kept until that piece has ended.
#[must_use]
pub(crate) struct Turn<'a> {
    /// It is held while the piece must run alone.
    sole: Option<MutexGuard<'a, Pacer>>,
    /// How long a piece should take, if its size can be chosen.
    pub length: Duration,
    disk: Option<DiskLimit>,
}

impl Turn<'_> {
    /// Whether the piece must keep to one of the server's processes.
    pub fn is_sparing(&self) -> bool {
        self.sole.is_some()
    }

    /// The most blocks or rows that the piece may take for the disk's sake, when so many are `done`. It is at least one.
    pub fn room(&self, done: f64) -> f64 {
        self.disk.as_ref().map_or(f64::INFINITY, |limit| disk::units_that_fit(limit, done).max(1.0))
    }
}

impl<'a> Job<'a> {
    /// Returns once the next piece may begin. `session` must be outside any transaction.
    pub async fn await_turn(&self, session: &mut Session) -> Result<Turn<'a>> {
        let mut pacer = self.status.pacer.lock().await;
        let last_piece = pacer.commits.last_piece();
        self.await_limits(session, &mut pacer.gauge).await?;
        let disk = self.measure_disk().await?;
        let (tuning, has_synchronous_standby) = (&self.change.tuning, pacer.gauge.has_synchronous_standby());
        let limit = self.limits().commit_delay().filter(|_| has_synchronous_standby || pacer.gauge.is_in_use());
        let Some(limit) = limit else { return Ok(Turn { sole: None, length: tuning.chunk_time, disk }) };
        let length = pacer.commits.adapt(self, session, last_piece, limit, has_synchronous_standby).await?;
        Ok(Turn { sole: (!tuning.has_chosen_jobs).then_some(pacer), length, disk })
    }

    async fn await_limits(&self, session: &mut Session, gauge: &mut Gauge) -> Result<()> {
        let mut has_waited = false;
        loop {
            let strain = gauge.read(self.db, &self.limits(), self.status.transactions()).await?;
            for warning in gauge.take_warnings() {
                self.warn(session, "no longer yields", &warning).await?;
            }
            let Some(strain) = strain else { break };
            self.status.reason.set(strain);
            self.status.set_throttled();
            has_waited = true;
            // The server ends a session of a recipe that stays idle, since it could be a frozen worker's.
            session.execute("").await?;
            sleep(POLL).await;
        }
        if has_waited {
            self.status.reason.clear();
        }
        Ok(())
    }

    /// The limits as they stand now. Once the change has taken effect, it is going on that frees the disk.
    fn limits(&self) -> Limits {
        let limits = self.status.latest.borrow().limits.clone();
        if self.change.state.has_taken_effect() { Limits { disk: None, ..limits } } else { limits }
    }

    /// The most rows that the copy may write in a second, as it stands now.
    pub fn max_rate(&self) -> Option<f64> {
        self.status.latest.borrow().limits.max_rate
    }

    /// Returns once `rows`, written since `since` by one of `sharers`, are within the rate.
    pub async fn keep_rate(&self, rows: f64, since: Instant, sharers: f64) {
        while let Some(rate) = self.max_rate()
            && let Ok(left) = Duration::try_from_secs_f64(rows * sharers / rate - since.elapsed().as_secs_f64())
        {
            self.status.set_throttled();
            sleep(left.min(POLL)).await;
        }
    }

    /// Does nothing for a time, and says why.
    pub async fn idle(&self, time: Duration, reason: String) {
        let end = Instant::now() + time;
        self.status.reason.set(reason);
        while Instant::now() < end {
            self.status.set_throttled();
            tokio::time::sleep_until(end.min(Instant::now() + POLL)).await;
        }
        self.status.reason.clear();
    }
}
