//! Vacuums and freezes the shadows. Index-only scans then work from the swap on, and no later vacuum writes them all again.

use serde_json::json;

use super::Transform;
use crate::Result;
use crate::db::Session;
use crate::model::Direction;

/// Of the given tables, those in which more than a tenth of the pages were not visible to all at the last count.
const UNSETTLED: &str = "
    SELECT to_jsonb(name) FROM jsonb_array_elements_text($1) name JOIN pg_class ON oid = name::regclass
    WHERE relallvisible < 0.9 * relpages AND relpages > 8";

impl Transform<'_> {
    /// It comes before the index builds, which are quicker for it, and which it would otherwise have to scan.
    pub(super) async fn vacuum_copied_rows(&self, session: &mut Session) -> Result<()> {
        self.vacuum(session, &self.filled_shadows()).await
    }

    /// A snapshot that was older than the copy has kept the first vacuum from its work. By now it has ended.
    pub(super) async fn vacuum_again_if_hindered(&self, session: &mut Session) -> Result<()> {
        let tables: Vec<String> = session.json(UNSETTLED, json!(self.filled_shadows())).await?;
        self.vacuum(session, &tables).await
    }

    /// The shadows of a way back are old tables, which are as autovacuum has left them.
    fn filled_shadows(&self) -> Vec<String> {
        let leaves = self.space.leaves().filter(|_| matches!(self.space.direction, Direction::Forward));
        leaves.map(|table| self.space.shadow(&table.name).to_string()).collect()
    }

    async fn vacuum(&self, session: &mut Session, tables: &[String]) -> Result<()> {
        if tables.is_empty() {
            return Ok(());
        }
        let turn = self.job.await_turn(session).await?;
        // A row counts as visible to all only once its commit is on the disk, and the copy's commits do not wait for that.
        self.job.transact(session, "SET LOCAL synchronous_commit = local").await?;
        session.execute(&format!("SET vacuum_cost_delay = {}", u8::from(turn.is_sparing()))).await?;
        session.execute(&format!("VACUUM (FREEZE, TRUNCATE false, PARALLEL 0) {}", tables.join(", "))).await?;
        session.execute("RESET vacuum_cost_delay").await.map(drop)
    }
}
