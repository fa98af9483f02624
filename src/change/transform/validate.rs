//! After the swap: validates the foreign keys, and drops the old tables.

use std::time::Duration;

use super::workspace::Workspace;
use super::{Transform, cleanup};
use crate::db::{Backoff, OldSnapshots, Session};
use crate::model::{Detail, Lock, Stage, State};
use crate::registry::Change;
use crate::sql::list;
use crate::{Error, Result};

impl Transform<'_> {
    pub(super) async fn conclude(&mut self, session: &mut Session) -> Result<()> {
        let ending = self.job.change.ending.clone();
        if ending.is_none() {
            self.validate(session).await.map_err(after_the_swap)?;
        }
        // The guard against stale writers stays for as long as there can be one.
        let horizon = Change::read(self.job.db.pool(), self.job.change.id).await?.horizon;
        let mut snapshots = OldSnapshots::before(horizon.unwrap_or_default());
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
        while snapshots.remain(session, &self.job.status.reason).await? {
            backoff.pause().await;
        }
        cleanup::remove(&self.job, session).await?;
        match self.job.transact(session, &self.space.drop_retired()).await {
            // Something has come to depend on an old table. It is not ours to drop, so the table stays.
            Err(error) if ending.is_some() && !error.is_transient() => session.rollback().await?,
            result => result.map_err(after_the_swap)?,
        }
        self.job.enter(session, ending.unwrap_or(State::Completed), "").await
    }

    async fn validate(&self, session: &mut Session) -> Result<()> {
        let (job, blueprint) = (&self.job, &self.space.blueprint);
        let of_stage =
            |stage: Stage| blueprint.objects().filter(move |o| o.stage == stage).filter_map(|o| o.create.as_deref());
        let scans: Vec<&str> = of_stage(Stage::Validate).collect();
        for (index, sql) in scans.iter().enumerate().skip(job.change.step) {
            job.transact(session, &format!("{sql}; {}", job.step_sql(index + 1))).await?;
        }
        let settle: Vec<&str> = of_stage(Stage::Settle).collect();
        if !settle.is_empty() && job.change.step <= scans.len() {
            let locks: Vec<Lock> = blueprint.swap_locks().into_iter().filter(Lock::is_on_table).collect();
            let sql = format!("{}; {}", settle.join(";"), job.step_sql(scans.len() + 1));
            job.transact_briefly(session, &locks, "adopt the partitions' foreign keys", &sql).await?;
        }
        Ok(())
    }
}

fn after_the_swap(error: Error) -> Error {
    error.with_hint("The change itself has taken effect. See \"Failed after the swap\" in the runbook.")
}

impl Workspace {
    /// Never with CASCADE: what this does not name, it must not take along.
    fn drop_retired(&self) -> String {
        let source = &self.blueprint.source;
        let is_free = |detail: &Option<Detail>| matches!(detail, Some(Detail::View { .. } | Detail::Function { .. }));
        let free = source.objects.iter().rev().filter(|object| !object.in_place && is_free(&object.detail));
        let tables = format!("DROP TABLE IF EXISTS {}", list(source.tables.iter().map(|table| &table.name)));
        let drops = free
            .filter_map(|object| object.drop.as_ref())
            .chain([&tables])
            .map(|sql| self.retired.to_scratch(sql) + ";");
        format!(
            "{} DROP SCHEMA IF EXISTS {}",
            drops.collect::<String>(),
            list(self.retired.schemas().map(|(_, schema)| schema))
        )
    }
}
