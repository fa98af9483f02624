//! The steps that only a transform has whose conversions look up other rows.

use serde_json::json;

use super::Transform;
use crate::change::recipe;
use crate::db::Session;
use crate::model::{State, Step};
use crate::registry;
use crate::runtime::Job;
use crate::sql::{Ident, Name};
use crate::{Error, Result};

/// How often the copy may start again before a table that it reads as a whole counts as one that keeps changing.
const MOST_RESTARTS: u32 = 4;

impl Transform<'_> {
    pub(super) async fn index_lookups(&self) -> Result<()> {
        recipe::run_unjournalled(&self.job, &Vec::from_iter(self.space.lookup_index_builds())).await
    }

    /// What has changed, if that is a table which the conversion reads as a whole. It fails if that keeps happening.
    pub(super) async fn changed_lookup(&self, session: &mut Session) -> Result<Option<String>> {
        let has_logs = self.job.change.state != State::Pending;
        let Some(table) = (if has_logs { self.set.written_lookup(session).await? } else { None }) else {
            return Ok(None);
        };
        if registry::status(self.job.db.pool(), self.job.change.id).await?.restarts < MOST_RESTARTS {
            return Ok(Some(format!("table {table}, which the conversion reads,")));
        }
        Err(Error::failed(format!("could not finish the copy, since table {table} keeps changing"))
            .with_detail("No equality ties its rows to the converted ones, so each write to it starts the copy again. The tables are intact.")
            .with_hint("Join it to the changed row by an equality, as in EXISTS (SELECT FROM other WHERE other.x = t.x), or stop its writers for the time of the change."))
    }
}

/// Drops the indexes that a workspace has on users' tables.
pub(super) async fn drop_indexes(job: &Job<'_>, session: &mut Session, workspace: &Ident) -> Result<()> {
    const SQL: &str = "
        SELECT jsonb_build_object('schema', nspname, 'name', relname) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relname > (($1 #>> '{}') || '_lookup_')::name AND relname < (($1 #>> '{}') || '_lookup_a')::name
          AND relkind = 'i' AND NOT starts_with(nspname, $1 #>> '{}')";
    let indexes: Vec<Name> = session.json(SQL, json!(workspace)).await?;
    recipe::run_unjournalled(job, &Vec::from_iter(indexes.into_iter().map(|index| Step::DropIndex { index }))).await
}
