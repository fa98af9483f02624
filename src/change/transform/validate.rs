//! After the swap: validates the foreign keys, and drops the old tables.

use std::time::Duration;

use super::{Transform, cleanup};
use crate::db::{Backoff, OldSnapshots, Session};
use crate::model::{Object, State, Step};
use crate::registry::Change;
use crate::schema::row_type_users;
use crate::sql::Literal;
use crate::{Error, Result, swap};

impl Transform<'_> {
    pub(super) async fn conclude(&mut self, session: &mut Session) -> Result<()> {
        let ending = self.job.change.ending.clone();
        if ending.is_none() {
            self.validate(session).await.map_err(after_the_swap)?;
        }
        if self.is_needed_by_old_snapshots(session).await? {
            self.outlast_old_snapshots(session).await?;
        }
        cleanup::remove(&self.job, session).await?;
        if self.keep_old_tables(session).await? {
            return Ok(());
        }
        let _turn = self.job.await_turn(session).await?;
        let old_tables = cleanup::tables_in(session, &self.space.retired.scratch_schemas()).await?;
        match self.job.transact_between_dumps(session, &old_tables, &swap::drop_retired(&self.space).join(";")).await {
            // Something has come to depend on an old table. It is not ours to drop, so the table stays.
            Err(error) if ending.is_some() && !error.is_transient() => session.rollback().await?,
            result => result.map_err(after_the_swap)?,
        }
        self.job.enter(session, ending.unwrap_or(State::Completed), "").await
    }

    async fn validate(&self, session: &mut Session) -> Result<()> {
        let (job, steps) = (&self.job, swap::validation(&self.space));
        for (number, step) in job.steps_left(&steps) {
            let sql = step.to_string();
            if let Step::Brief { locks, .. } = step {
                let purpose = "adopt the partitions' foreign keys";
                job.run_step_briefly(session, (number, &State::Validating), locks, purpose, &sql).await?;
            } else {
                job.run_step(session, number, &sql).await?;
            }
        }
        Ok(())
    }

    /// Whether the swap left a guard, or a statement from before it may still use an old table,
    /// its row type or its identity.
    async fn is_needed_by_old_snapshots(&self, session: &mut Session) -> Result<bool> {
        let blueprint = &self.space.blueprint;
        let guard = Literal(&swap::guard_function(&self.space).to_string()).to_string();
        Ok(blueprint.source.objects.iter().any(Object::is_function)
            || blueprint.inherited_sequences().next().is_some()
            || session.scalar(&format!("SELECT to_regproc({guard}) IS NOT NULL")).await?
            || !row_type_users(session, &blueprint.source).await?.is_empty())
    }

    async fn outlast_old_snapshots(&self, session: &mut Session) -> Result<()> {
        let horizon = Change::read(self.job.db.pool(), self.job.change.id).await?.horizon;
        let mut snapshots = self.on_all_nodes(session, OldSnapshots::before(horizon.unwrap_or_default())).await?;
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
        while snapshots.remain(session, &self.job.status.reason).await? {
            backoff.pause().await;
        }
        Ok(())
    }
}

fn after_the_swap(error: Error) -> Error {
    error.with_hint("The change itself has taken effect. See \"Failed after the swap\" in the runbook.")
}
