//! Keeps a transform's old tables, as the shadows of the way back from it.
//!
//! The swap starts to capture the new tables' writes. The way back gets its row in the registry
//! later, in the transaction that completes the transform.

use itertools::Itertools;
use serde_json::json;

use super::{Transform, cleanup, freeze};
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Blueprint, Definition, Edit, Object, State, Workspace, schemas};
use crate::registry::way_back_sql;
use crate::sql::{Literal, parse};
use crate::swap::{self, Successor};
use crate::sync::SyncSet;
use crate::{Error, Result};

impl Transform<'_> {
    /// The way back that the swap is to begin, if it is to keep the old tables.
    pub(super) async fn successor(&self, session: &mut Session) -> Result<Option<Successor>> {
        if self.job.status.latest.borrow().tuning.keep_old.is_none() {
            return Ok(None);
        }
        let mut source = self.space.blueprint.target.clone();
        let shadows = session.resolve(self.space.shadow_tables()).await?;
        for (table, shadow) in source.tables.iter_mut().zip(shadows) {
            table.oid = shadow.ok_or_else(super::replan::moved)?.oid;
        }
        let blueprint = Blueprint { risky_keys: Vec::new(), ..self.blueprint_back(source)? };
        self.with_sync(blueprint).map(Some)
    }

    /// Says whether it has ended the transform, which it does if its swap has begun a way back.
    ///
    /// The old tables are never dropped then. If they cannot even be frozen, the transform stays unfinished.
    pub(super) async fn keep_old_tables(&mut self, session: &mut Session) -> Result<bool> {
        let own = schemas::workspace(schemas::way_back(self.job.change.id));
        let is_begun = format!("SELECT to_regnamespace({}) IS NOT NULL", Literal(&own.to_string()));
        if self.space.blueprint.reversal.is_none() || !session.scalar::<bool>(&is_begun).await? {
            return Ok(false);
        }
        match self.hand_over(session).await {
            Err(error) if !error.is_transient() && !error.is(SqlState::Steered) => {
                session.rollback().await?;
                self.hand_over_frozen(session, error.message()).await?;
            }
            result => result?,
        }
        self.job.entered(self.last_state()).await.map(|()| true)
    }

    fn last_state(&self) -> State {
        self.job.change.ending.clone().unwrap_or(State::Completed)
    }

    async fn hand_over(&self, session: &mut Session) -> Result<()> {
        let Successor { space, set } = self.with_sync(self.blueprint_back(self.read_new_tables(session).await?)?)?;
        let mut sql = swap::adopt(&self.space, &space, &set);
        sql.extend([set.finish_adoption(), super::prepare::strip_shadows(&space, &set)]);
        self.register(session, &space, None, sql).await
    }

    async fn hand_over_frozen(&self, session: &mut Session, cause: &str) -> Result<()> {
        let blueprint = freeze::frozen(self.blueprint_back(self.space.blueprint.target.clone())?, cause);
        let Successor { space, set } = self.with_sync(blueprint)?;
        let error = freeze::explain(&space, schemas::way_back(self.job.change.id));
        cleanup::stop_capture(&self.job, session, &space.schema).await?;
        let mut sql = swap::rename_schemas(&self.space, &space);
        sql.push(self.job.event_sql("frozen", error.message()));
        self.register(session, &space, Some(&error), sql).await?;
        tracing::warn!("{}", error.message());
        freeze::tidy(&self.job, session, &space, &set).await
    }

    /// Ends the transform and registers its way back, in one transaction with `sql`.
    async fn register(
        &self,
        session: &mut Session,
        space: &Workspace,
        frozen: Option<&Error>,
        mut sql: Vec<String>,
    ) -> Result<()> {
        let row = way_back_sql(self.job.change.id, &space.blueprint, frozen)?;
        let end = self.job.change.update_sql(&format!("state = '{}'", self.last_state()));
        sql.push("SET LOCAL synchronous_commit TO DEFAULT".to_owned());
        sql.push(self.job.on_catalog(&format!("{end}; {row}")));
        let old_tables = cleanup::tables_in(session, &self.space.retired.scratch_schemas()).await?;
        self.job.transact_between_dumps(session, &old_tables, &sql.join(";\n")).await
    }

    /// The new tables as the change has left them, so that DDL since the swap counts as later DDL.
    /// It fails if their columns or files have changed.
    async fn read_new_tables(&self, session: &mut Session) -> Result<Definition> {
        let (blueprint, own) = (&self.space.blueprint, schemas::workspace(schemas::way_back(self.job.change.id)));
        let shapes = format!("SELECT jsonb_build_array(oid::bigint, shape) FROM {}", Successor::shapes(&own));
        let shapes: Vec<(u32, String)> = session.json(&shapes, json!(null)).await?;
        let request = blueprint.request_after(shapes.iter().map(|(oid, _)| *oid).collect());
        let mut found = Definition::find(session, &request).await?;
        if let Some(table) = found.tables.iter().find(|table| !shapes.contains(&(table.oid, table.shape.clone()))) {
            return Err(Error::failed(format!("DDL has changed table {}", table.name.plain())));
        }

        let is_made = |object: &Object| {
            blueprint.edits().any(|edit| matches!(edit, Edit::Make(it) | Edit::Drop(it) if object.is_on(&it.name)))
        };
        let is_planned = |object: &Object| {
            let is_alike = |other: &Object| (&other.label, other.in_place) == (&object.label, object.in_place);
            // What comes with another object is judged by that one, since the server picks its name.
            let is_implied = object.create.is_none();
            is_implied || object.is_stub() || blueprint.target.objects.iter().any(is_alike) || is_made(object)
        };
        found.objects.retain(is_planned);
        // The plan lacks what the swap's own statements have granted or commented.
        let of_block = blueprint.block.iter().flat_map(|rest| &rest.statements);
        let statements = parse(&blueprint.last_statements.iter().chain(of_block).join("\n;"), None)?;
        if !statements.iter().any(|statement| statement.verb.annotates()) {
            let is_old_trait = |object: &Object| swap::is_trait(object) && !is_made(object);
            found.objects.retain(|object| !is_old_trait(object));
            found.objects.extend(blueprint.target.objects.iter().filter(|object| is_old_trait(object)).cloned());
        }
        Ok(found)
    }

    fn blueprint_back(&self, source: Definition) -> Result<Blueprint> {
        let blueprint = self.space.blueprint.way_back(self.job.change.id, source);
        blueprint.ok_or_else(|| Error::failed("a table or a column has gone since the swap"))
    }

    fn with_sync(&self, blueprint: Blueprint) -> Result<Successor> {
        let space = Workspace::new(schemas::way_back(self.job.change.id), blueprint)?;
        Ok(Successor { set: SyncSet::of(&space, self.job.change.tuning.allow_publish_all), space })
    }
}
