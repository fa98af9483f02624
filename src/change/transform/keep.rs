//! Keeps a transform's old tables, as the shadows of the way back from it.
//!
//! The swap starts to capture the new tables' writes. The way back gets its row in the registry
//! later, in the transaction that completes the transform.

use serde_json::json;

use super::{Transform, cleanup};
use crate::db::Session;
use crate::model::{Blueprint, Definition, Edit, Object, State, Workspace, schemas};
use crate::registry::WayBack;
use crate::schema::Scope;
use crate::sql::{Literal, Path};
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
        let paths: Vec<Path> = self.space.shadow_tables().iter().map(Path::from).collect();
        let shadows = session.resolve(&paths.iter().collect::<Vec<_>>()).await?;
        for (table, shadow) in source.tables.iter_mut().zip(shadows) {
            table.oid = shadow.ok_or_else(super::replan::moved)?.oid;
        }
        let blueprint = Blueprint { risky_keys: Vec::new(), ..self.blueprint_back(source)? };
        self.with_sync(blueprint).map(Some)
    }

    /// Says whether it has completed the transform. If it has not, the old tables are still to be dropped.
    pub(super) async fn keep_old_tables(&mut self, session: &mut Session) -> Result<bool> {
        let own = schemas::workspace(schemas::way_back(self.job.change.id));
        let is_begun = format!("SELECT to_regnamespace({}) IS NOT NULL", Literal(&own.to_string()));
        if self.space.blueprint.reversal.is_none() || !session.scalar::<bool>(&is_begun).await? {
            return Ok(false);
        }
        let cause = match &self.job.change.ending {
            Some(_) => "the change has failed after its swap".to_owned(),
            None => match self.hand_over(session).await {
                Ok(()) => return self.job.entered(State::Completed).await.map(|()| true),
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => session.rollback().await.map(|()| error.message().to_owned())?,
            },
        };
        tracing::warn!("could not keep the old tables: {cause}");
        self.job.transact(session, &self.job.event_sql("not kept", &cause)).await?;
        cleanup::remove_workspace(&self.job, session, &own).await.map(|()| false)
    }

    async fn hand_over(&self, session: &mut Session) -> Result<()> {
        let Successor { space, set } = self.with_sync(self.blueprint_back(self.read_new_tables(session).await?)?)?;
        let needs_copy = space.positioned_roots().next().is_some();
        let row = WayBack {
            id: schemas::way_back(self.job.change.id),
            reverts: self.job.change.id,
            state: if needs_copy { State::Copying } else { State::Ready },
            spec: serde_json::to_string(&space.blueprint)?,
            tables: space.blueprint.claims(),
        };
        let mut sql = swap::adopt(&self.space, &space, &set);
        sql.extend([set.finish_adoption(), super::prepare::strip_shadows(&space, &set)]);
        sql.push("SET LOCAL synchronous_commit TO DEFAULT".to_owned());
        sql.push(self.job.on_catalog(&format!(
            "{}; {}",
            self.job.change.update_sql("state = 'completed'"),
            row.insert_sql()
        )));
        let old_tables = cleanup::tables_in(session, &self.space.retired_schemas()).await?;
        self.job.transact_between_dumps(session, &old_tables, &sql.join(";\n")).await
    }

    /// It fails if DDL has reached them since the swap.
    async fn read_new_tables(&self, session: &mut Session) -> Result<Definition> {
        let (blueprint, own) = (&self.space.blueprint, schemas::workspace(schemas::way_back(self.job.change.id)));
        let shapes = format!("SELECT jsonb_build_array(oid::bigint, shape) FROM {}", Successor::shapes(&own));
        let shapes: Vec<(u32, String)> = session.json(&shapes, json!(null)).await?;
        session.execute("BEGIN").await?;
        let scope =
            Scope::find(session, &blueprint.request_after(shapes.iter().map(|(oid, _)| *oid).collect())).await?;
        let found = Definition::read(session, &scope, None).await?;
        session.rollback().await?;

        let edits = || blueprint.reversal.iter().flat_map(|reversal| &reversal.edits);
        let is_planned = |object: &&Object| {
            let is_made = |edit: &Edit| matches!(edit, Edit::Make(thing) | Edit::Drop(thing) if object.host.as_ref() == Some(&thing.name));
            let is_alike = |other: &Object| (&other.label, other.in_place) == (&object.label, object.in_place);
            // What comes with another object is judged by that one, since the server picks its name.
            let is_implied = object.create.is_none();
            is_implied || object.is_stub() || blueprint.target.objects.iter().any(is_alike) || edits().any(is_made)
        };
        let stray = found.objects.iter().find(|object| !is_planned(object)).map(|object| object.label.clone());
        let changed = found.tables.iter().find(|table| !shapes.contains(&(table.oid, table.shape.clone())));
        match stray.or(changed.map(|table| format!("table {}", table.name.plain()))) {
            Some(label) => Err(Error::failed(format!("DDL has reached {label} since the swap"))),
            None => Ok(found),
        }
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
