//! The first phase: makes the shadows, and starts to capture writes.

use std::time::Duration;

use super::{Transform, cleanup};
use crate::db::{Session, citus, strip_attachments, strip_grants, strip_owners, with_schema_first};
use crate::model::{Rest, Stage, Workspace, create_tables, schemas};
use crate::registry::{self, Progress};
use crate::schema::{close_schemas, open_schemas};
use crate::sql::Name;
use crate::sync::{Reference, SyncSet};
use crate::{Result, swap, sync};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

impl Transform<'_> {
    /// It starts from nothing each time, so an interrupted run leaves nothing to reason about.
    pub(super) async fn prepare(&mut self, session: &mut Session) -> Result<()> {
        let (job, blueprint) = (&self.job, &self.space.blueprint);
        cleanup::remove(job, session).await?;
        job.status.set_progress(Progress { percent: Some(0.0), rows_copied: Some(0), ..Progress::default() });
        self.back_off().await?;
        // It is not yet too late to leave the tables as they are.
        for (table, key) in blueprint.kept_keys().filter(|_| job.change.tuning.verify) {
            sync::check_enforced(job, session, &Reference::new(&blueprint.target, table, key, Name::clone)).await?;
        }
        self.index_lookups().await?;
        // One transaction, since a dump fails on a table that it has listed and that then gains a constraint.
        let sql =
            format!("{} {}; {}", session.on_citus(citus::ONE_CONNECTION), self.create(), self.make_stage(Stage::Early));
        self.create_and_capture(session, &sql).await
    }

    /// Whatever has made the copy start again twice may well do so once more.
    async fn back_off(&self) -> Result<()> {
        let restarts = registry::status(self.job.db.pool(), self.job.change.id).await?.restarts;
        if let Some(doublings) = restarts.checked_sub(2) {
            let time = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(doublings)).min(LONGEST_PAUSE);
            let reason = format!("a pause of {}, after {restarts} restarts", crate::words::span(time));
            self.job.idle(time, reason).await;
        }
        Ok(())
    }

    fn create(&self) -> String {
        let (job, space, own) = (&self.job, &self.space, &self.space.schema);
        let schemas = space.shadows.scratch_schemas();
        [
            format!("CREATE SCHEMA {own}"),
            space.create_journal(),
            schemas.iter().map(|schema| format!("CREATE SCHEMA {schema};")).collect(),
            job.raise_format(),
            space.blueprint.block.as_ref().map(|rest| self.create_early(rest)).unwrap_or_default(),
            open_schemas(&schemas),
            space.on_shadows(create_tables(&space.blueprint.target.tables)),
            strip_owners(&schemas),
            space.on_shadows(space.blueprint.statements(Stage::Table).into_iter().chain(space.add_positions())),
            space.working_options(),
            self.set.create(),
            strip_owners(&[own]),
            strip_grants(&schemas),
            strip_shadows(space, &self.set),
            close_schemas(&schemas),
        ]
        .join(";\n")
    }

    fn create_early(&self, rest: &Rest) -> String {
        let made = schemas::made(&self.space.schema);
        let mut sql = vec![swap::create_unvalidated(&self.space)];
        if !rest.early.is_empty() {
            sql.extend([format!("CREATE SCHEMA {made}"), self.job.as_user()]);
            // A function may name a column that its table is yet to get.
            sql.push("SET LOCAL check_function_bodies = off".to_owned());
            sql.push(with_schema_first(&made, &rest.early.join("\n;")));
            sql.push("SET LOCAL default_tablespace = ''".to_owned());
        }
        sql.join(";\n")
    }
}

/// Takes off the shadows what event triggers have put on them, and puts on what we need.
pub(super) fn strip_shadows(space: &Workspace, set: &SyncSet) -> String {
    [strip_attachments(&space.shadows.scratch_schemas()), set.identify_copies("FULL"), set.hide(&space.shadow_tables())]
        .join(";\n")
}
