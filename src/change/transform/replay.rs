//! Applies the captured writes to the shadows.
//!
//! One statement, and so one snapshot, takes a log's entries, deletes their rows from the shadow
//! and reads them again from the source. Afterwards the shadow equals the source at that snapshot.

use std::time::Duration;

use tokio::time::Instant;

use super::Transform;
use super::recorder::Recorder;
use super::workspace::{POSITION, Workspace, plpgsql};
use crate::Result;
use crate::db::Session;
use crate::model::Transfer;
use crate::sql::list;

/// A log's statistics are always stale, and one bad guess would scan a big table under the swap's lock.
/// Sorting the entries, rather than hashing them, visits the pages in order and halves a long replay.
pub(super) const BY_INDEX: &str = "
    SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_hashagg = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_memoize = off";

/// A replay this quick leaves next to nothing for the next.
const CAUGHT_UP: Duration = Duration::from_millis(10);
/// A replay that is still this slow would not fit under the swap's lock.
const TOO_SLOW: Duration = Duration::from_millis(200);

impl Transform<'_> {
    /// Replays while the shadows may lack their indexes. The planner then needs the logs' true sizes.
    pub(super) async fn replay_unindexed(&self, session: &mut Session) -> Result<()> {
        let (logs, replay) = (self.space.logs(), self.space.own("replay"));
        self.job.transact(session, &format!("ANALYZE {logs}; SELECT {replay}(); DISCARD PLANS")).await?;
        self.vacuum_logs(session).await
    }

    /// Replays until the backlog is as small as it will get.
    pub(super) async fn catch_up(&self, session: &mut Session) -> Result<()> {
        let sql = format!("{}; {BY_INDEX}; {}; COMMIT", self.job.begin_snapshot(), self.space.replay_and_check());
        let (mut previous, mut setbacks) = (i64::MAX, 0);
        loop {
            let began = Instant::now();
            let entries: i64 = session.scalar_as_user(&sql).await?;
            let (took, is_shrinking) = (began.elapsed(), entries < previous);
            // Now and then even small replays have left enough dead entries to slow the next.
            if entries > fastrand::i64(0..2000) {
                self.vacuum_logs(session).await?;
            }
            if entries == 0
                || took < CAUGHT_UP
                || (!is_shrinking && took < TOO_SLOW.max(self.job.change.tuning.lock_timeout))
            {
                if setbacks >= 3 {
                    self.job.status.reason.clear();
                }
                return Ok(());
            }
            setbacks += u32::from(!is_shrinking);
            if setbacks >= 3 {
                self.job.status.reason.set(format!("fewer writes: the backlog is not shrinking, at {entries} rows"));
            }
            previous = entries;
        }
    }

    async fn vacuum_logs(&self, session: &mut Session) -> Result<()> {
        session.execute(&format!("VACUUM {}", self.space.logs())).await.map(drop)
    }
}

impl Workspace {
    fn logs(&self) -> String {
        list(self.recorders().map(|recorder| recorder.log).chain([self.own("swapped")]))
    }

    /// Replays, checks the foreign keys that this may have broken, and returns the number of entries.
    /// All must see one state of the tables: in one snapshot, or under the swap's lock.
    pub(super) fn replay_and_check(&self) -> String {
        format!("SELECT entries FROM {}() entries, LATERAL {}(entries)", self.own("replay"), self.own("check_suspects"))
    }

    /// A function, so that the last replay finds its statements already planned.
    pub(super) fn replay_function(&self) -> String {
        let replays: String = self.captures().map(|(transfer, recorder)| self.replay(transfer, &recorder)).collect();
        let body =
            plpgsql("recast_total bigint := 0; recast_entries bigint;", &format!("{replays} RETURN recast_total;"));
        format!(
            "CREATE OR REPLACE FUNCTION {}() RETURNS bigint LANGUAGE plpgsql AS {body}; {}",
            self.own("replay"),
            self.check_function()
        )
    }

    fn replay(&self, transfer: &Transfer, Recorder { log, .. }: &Recorder) -> String {
        let (shadow, alias) = (self.shadow(&transfer.table), &transfer.alias);
        let logged = |row: &str, position: &str| {
            let parts = transfer
                .key
                .iter()
                .enumerate()
                .map(|(i, part)| format!("{row}.{} {} recast_log.k{i}", part.column, part.equals));
            let matches = parts
                .reduce(|all, one| format!("{all} AND {one}"))
                .unwrap_or(format!("{row}.{position} OPERATOR(pg_catalog.=) recast_log.k0"));
            format!("EXISTS (SELECT FROM recast_log WHERE {matches})")
        };
        // Counting the deleted rows makes the delete run first, as the unique indexes require.
        format!(
            "IF EXISTS (SELECT FROM {log}) THEN
                 WITH recast_log AS (DELETE FROM {log} RETURNING *),
                      recast_gone AS (DELETE FROM ONLY {shadow} AS recast_row WHERE {} RETURNING true),
                      recast_read AS ({} WHERE (SELECT pg_catalog.count(*) FROM recast_gone) IS NOT NULL AND {})
                 SELECT pg_catalog.count(*) INTO recast_entries FROM recast_log;
                 recast_total := recast_total OPERATOR(pg_catalog.+) recast_entries;
                 {}
             END IF;",
            logged("recast_row", POSITION),
            self.insert(transfer),
            logged(&alias.to_string(), "ctid"),
            self.guard(transfer)
        )
    }
}
