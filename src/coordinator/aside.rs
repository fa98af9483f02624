//! Runs a drop that can be undone, and registers its way back in the same transaction.

use async_trait::async_trait;

use super::{Checkpoint, Coordinator, Receipt};
use crate::db::{Session, Settings};
use crate::plan::{Aside, Planned};
use crate::sql::Statement;
use crate::{Result, registry};

impl Coordinator<'_> {
    /// Says whether it ran.
    pub(super) async fn set_aside(
        &mut self,
        drop: &Statement,
        planned: &Planned,
        aside: &Aside,
        receipt: Receipt<'_>,
    ) -> Result<bool> {
        self.db.install(self.options.tuning.allow_publish_all).await?;
        self.ensure_unclaimed(planned).await?;
        if let Some(other) = registry::claimants(self.db.pool(), aside.beneath()).await?.first() {
            return Err(other.in_the_way_of("keep a view of a table that is being changed"));
        }
        let settings = self.settings.for_worker(&mut self.session).await?;
        let sql = aside.register_sql(receipt.id, drop, &settings, &self.options.tuning);
        let checkpoint = &Registers { sql, also: receipt.checkpoint };
        let statements = aside.statements(receipt.id, drop)?;
        self.transact(&statements, &planned.locks, planned.fingerprint.as_ref(), Receipt { checkpoint, ..receipt })
            .await
    }
}

struct Registers<'a> {
    sql: String,
    also: &'a dyn Checkpoint,
}

#[async_trait]
impl Checkpoint for Registers<'_> {
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        session.execute(&settings.as_login(&self.sql)).await?;
        self.also.write(session, settings).await
    }

    async fn amend(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        self.also.amend(session, settings).await
    }
}
