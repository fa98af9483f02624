//! Runs a drop that can be undone, and registers its way back in the same transaction.

use async_trait::async_trait;
use uuid::Uuid;

use super::{Checkpoint, Coordinator, Receipt};
use crate::db::{Session, Settings};
use crate::model::schemas;
use crate::plan::{Aside, Planned};
use crate::sql::{Block, ObjectKind, Statement, Verb, implied};
use crate::swap::History;
use crate::{Result, registry};

impl Coordinator<'_> {
    /// Says whether it ran.
    pub(super) async fn set_aside(
        &mut self,
        statements: &[Statement],
        planned: &Planned,
        aside: &Aside,
        receipt: Receipt<'_>,
    ) -> Result<bool> {
        let Some(drop) = statements.iter().find(|statement| is_drop(statement)) else { return Ok(false) };
        self.db.install(self.options.tuning.allow_publish_all).await?;
        self.ensure_unclaimed(planned).await?;
        if let Some(other) = registry::claimants(self.db.pool(), aside.beneath()).await?.first() {
            return Err(other.in_the_way_of("keep a view of a table that is being changed"));
        }
        let settings = self.settings.for_worker(&mut self.session).await?;
        let sql = aside.register_sql(receipt.id, drop, &settings, &self.options.tuning);
        let checkpoint = &Registers { sql, also: receipt.checkpoint };
        let statements = with_aside(statements, drop, aside, receipt.id)?;
        self.transact(&statements, &planned.locks, planned.fingerprint.as_ref(), Receipt { checkpoint, ..receipt })
            .await
    }
}

fn is_drop(statement: &Statement) -> bool {
    statement.is(Verb::Drop, ObjectKind::Table)
}

/// The transaction with the drop's substitute in its place, between the two copies of each history that it writes.
fn with_aside(statements: &[Statement], drop: &Statement, aside: &Aside, id: Uuid) -> Result<Vec<Statement>> {
    let way_back = schemas::way_back(id);
    let histories = History::of_drop(&aside.spec, way_back);
    let ours = |sql: Vec<String>| sql.iter().map(|sql| implied(sql, drop)).collect::<Result<Vec<_>>>();
    let schemas = aside.spec.schemas(way_back).map(|schema| format!("CREATE SCHEMA {schema}"));
    let before = ours(schemas.chain(histories.iter().map(History::copy_before)).collect())?;
    let after = ours(histories.iter().map(History::copy_after).collect())?;

    let (opening, rest) = statements.split_at(Block(statements).opening());
    let (body, closing) = rest.split_at(rest.iter().rposition(Statement::is_change).map_or(0, |last| last + 1));
    let substitute = |own: &Statement| if is_drop(own) { implied(&aside.sql(id, drop), drop) } else { Ok(own.clone()) };
    let body = body.iter().map(substitute).collect::<Result<Vec<_>>>()?;
    Ok([opening, &before, &body, &after, closing].concat())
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
