//! Vacuums and freezes the shadows. Index-only scans then work from the swap on, and no later vacuum writes them all again.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::Transform;
use crate::Result;
use crate::db::Session;
use crate::failpoint::failpoint;
use crate::model::Direction;

/// The copy stops for a vacuum after this many chunks' time.
const CHUNKS_IN_A_STRETCH: u32 = 25;
/// It then goes on for at least this many times as long as the vacuum took. An old snapshot would otherwise make each
/// vacuum read all the earlier stretches again.
const STRETCH_OVER_VACUUM: u32 = 4;

/// Of the given tables, those in which more than a tenth of the pages were not visible to all at the last count.
const UNSETTLED: &str = "
    SELECT to_jsonb(name) FROM jsonb_array_elements_text($1) name JOIN pg_class ON oid = name::regclass
    WHERE relallvisible < 0.9 * relpages AND relpages > 8";

const OLDEST_SLOT: &str =
    "SELECT to_jsonb(slot_name) FROM pg_replication_slots WHERE xmin IS NOT NULL ORDER BY age(xmin) DESC LIMIT 1";

impl Transform<'_> {
    pub(super) fn shortest_stretch(&self) -> Duration {
        self.job.change.tuning.chunk_time.saturating_mul(CHUNKS_IN_A_STRETCH)
    }

    /// Freezes the rows that have just been copied, and returns how long the copy is to go on until the next call.
    ///
    /// Their pages are still in the cache. Later they would have to be read and written again, and after a checkpoint
    /// each would go into the WAL whole.
    pub(super) async fn vacuum_stretch(&self, session: &mut Session) -> Result<Duration> {
        let took = self.vacuum(session, &self.filled_shadows()).await?;
        failpoint!("stretch");
        Ok(self.shortest_stretch().max(took * STRETCH_OVER_VACUUM))
    }

    /// It comes before the index builds, which are quicker for it, and which it would otherwise have to scan.
    pub(super) async fn vacuum_copied_rows(&self, session: &mut Session) -> Result<()> {
        self.vacuum(session, &self.filled_shadows()).await.map(drop)
    }

    /// A snapshot that was older than the copy has kept the first vacuum from its work. By now it has ended.
    pub(super) async fn vacuum_again_if_hindered(&self, session: &mut Session) -> Result<()> {
        let tables: Vec<String> = session.json(UNSETTLED, json!(self.filled_shadows())).await?;
        self.vacuum(session, &tables).await?;
        if session.json::<String>(UNSETTLED, json!(tables)).await?.is_empty() {
            return Ok(());
        }
        let Some(slot) = session.json::<String>(OLDEST_SLOT, json!(null)).await?.pop() else { return Ok(()) };
        let warning = format!(
            "slot \"{slot}\" keeps the new table's rows from being frozen; run VACUUM (FREEZE) once its standby has caught up, or the slot is dropped"
        );
        self.job.warn(session, "not frozen", &warning).await
    }

    /// The shadows of a way back are old tables, which are as autovacuum has left them.
    fn filled_shadows(&self) -> Vec<String> {
        let leaves = self.space.leaves().filter(|_| matches!(self.space.direction, Direction::Forward));
        leaves.map(|table| self.space.shadow(&table.name).to_string()).collect()
    }

    /// Returns how long it took, once it had its turn.
    async fn vacuum(&self, session: &mut Session, tables: &[String]) -> Result<Duration> {
        if tables.is_empty() {
            return Ok(Duration::ZERO);
        }
        let (turn, began) = (self.job.await_turn(session).await?, Instant::now());
        // A row counts as visible to all only once its commit is on the disk, and the copy's commits do not wait for that.
        self.job.transact(session, "SET LOCAL synchronous_commit = local").await?;
        session.execute(&format!("SET vacuum_cost_delay = {}", u8::from(turn.is_sparing()))).await?;
        session.execute(&format!("VACUUM (FREEZE, TRUNCATE false, PARALLEL 0) {}", tables.join(", "))).await?;
        session.execute("RESET vacuum_cost_delay").await.map(|_| began.elapsed())
    }
}
