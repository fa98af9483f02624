//! Notices that the tables have changed under a transform, and plans it again.

use std::collections::BTreeSet;

use super::Transform;
use super::workspace::Workspace;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Blueprint, Column, Constants, Stage, State, Table, Use};
use crate::plan::{Planner, Strategy};
use crate::sql::{Literal, list, parse};
use crate::{Error, Result};

impl Transform<'_> {
    /// Fails with [`SqlState::TableChanged`] unless the blueprint still describes the tables.
    pub(super) async fn ensure_current(&self, session: &mut Session) -> Result<()> {
        session.execute("BEGIN").await?;
        let is_current = self.scope_as_planned(session).await?.is_some();
        session.rollback().await?;
        if is_current && self.is_intact(session).await? { Ok(()) } else { Err(moved()) }
    }

    async fn is_intact(&self, session: &mut Session) -> Result<bool> {
        if self.job.change.state == State::Pending {
            return Ok(true);
        }
        match session.scalar(&format!("SELECT {}", self.space.intact())).await {
            Err(error) if !error.is_transient() => Ok(false),
            result => result,
        }
    }

    /// Says whether anything had changed. It keeps the copied rows if they still hold.
    pub(super) async fn replan(&mut self, session: &mut Session) -> Result<bool> {
        match self.ensure_current(session).await {
            Err(error) if error.is(SqlState::TableChanged) => {}
            result => return result.map(|()| false),
        }
        let old = &self.space.blueprint;
        let mut blueprint = self.plan_again(old.constants.clone()).await?;
        let redefined = Use::first_redefined(&old.uses, &blueprint.uses).map(|one| one.label.clone());
        if redefined.is_some() {
            blueprint = self.plan_again(Constants::new()).await?;
        }
        // What was replaced may have been something else in between. Only a comparison can rule that out.
        let is_checked = self.job.change.tuning.verify && blueprint.is_verifiable();
        let values_hold = redefined.is_none() && (blueprint.uses == old.uses || is_checked);
        let new = Workspace::new(self.job.change.id, blueprint);
        let state = self.job.change.state.clone();
        let adaptation = match self.space.added_columns(&new) {
            Some(columns) if values_hold && state != State::Pending && self.is_intact(session).await? => {
                Some(columns + &self.adapt(session, &new).await?)
            }
            _ => None,
        };
        let spec = serde_json::to_string(&new.blueprint)?;
        let (id, tables) = (self.job.change.id, list(new.blueprint.claims()));
        let record = |detail: &str| {
            self.job.on_catalog(&format!(
                "UPDATE recast.registry SET spec = {} WHERE id = '{id}'; DELETE FROM recast.claims WHERE id = '{id}';
                 INSERT INTO recast.claims SELECT unnest('{{{tables}}}'::oid[]), 'transform', '{id}'; {}",
                Literal(&spec),
                self.job.change.event_sql("planned again", detail, "NULL, NULL")
            ))
        };
        let cause = redefined.map(|label| format!("{label} has changed, so ")).unwrap_or_default();
        let (keep, restart) = (record("the copied rows still hold"), record(&format!("{cause}the copy starts again")));
        let next = if state == State::Copying { State::Copying } else { State::Indexing };
        let kept = match adaptation {
            Some(sql) => self.job.enter(session, next, &format!("{sql}; {keep}")).await,
            None => Err(moved()),
        };
        if let Err(error) = kept {
            tracing::info!(%id, "the table has changed, so the copy starts again");
            tracing::debug!(%error, "could not keep the copied rows");
            session.rollback().await?;
            self.job.enter(session, State::Pending, &restart).await?;
        }
        self.space = new;
        Ok(true)
    }

    async fn plan_again(&self, constants: Constants) -> Result<Blueprint> {
        let (change, old) = (&self.job.change, &self.space.blueprint);
        let mut session = self.job.db.session_with(&change.settings).await?;
        self.job.status.enlist(&session);
        let mut planner = Planner::new(&mut session, &change.tuning);
        planner.must_copy(constants);
        let planned = planner.plan(&parse(&change.statement, None)?).await?;
        match (planned.refusal(), planned.strategy) {
            (_, Strategy::Transform(new)) if new.request.tables == old.request.tables => Ok(*new),
            (Some(refusal), _) => Err(refusal.with_hint("The table was changed during the transform, and is intact.")),
            _ => Err(Error::failed("the table was dropped, renamed or replaced during the transform")),
        }
    }

    /// Statements that undo whatever the new blueprint no longer wants, and all that came after it.
    async fn adapt(&self, session: &mut Session, new: &Workspace) -> Result<String> {
        let made = self.made(session).await?;
        let wanted: BTreeSet<String> = new.pieces().into_iter().map(|piece| piece.sql).collect();
        let stale = made.iter().filter(|piece| !wanted.contains(&piece.sql)).map(|piece| piece.stage).min();
        // A view lists its columns, and a materialized one must not be older than need be.
        let first = stale.unwrap_or(Stage::Derived);
        let undone = made.iter().rev().filter(|piece| piece.stage >= first);
        let forget = |sql: &str| {
            format!("DELETE FROM {} WHERE statement OPERATOR(pg_catalog.=) {}", new.own("made"), Literal(sql))
        };
        let undo: String = undone.map(|piece| format!("{}; {};", piece.undo, forget(&piece.sql))).collect();
        Ok([undo, self.space.no_options(), new.working_options(), new.replay_function(), new.hide_rows()].join(";"))
    }
}

pub(super) fn moved() -> Error {
    Error::failed("the table has changed").with_sqlstate(SqlState::TableChanged)
}

impl Workspace {
    /// If the shadows serve `new` as well but for columns that were added at the end, the
    /// statements that add those, with the value that the old rows have in them.
    fn added_columns(&self, new: &Self) -> Option<String> {
        let (was, now) = (&self.blueprint, &new.blueprint);
        let first_objects = |blueprint: &Blueprint| -> Vec<_> {
            blueprint
                .objects()
                .filter(|object| object.stage == Stage::Table)
                .filter_map(|object| object.create.clone())
                .collect()
        };
        let is_alike = was.source.tables.len() == now.source.tables.len()
            && was.transfers.len() == now.transfers.len()
            && self.shadows.schemas().eq(new.shadows.schemas())
            && self.suspects() == new.suspects()
            && first_objects(was) == first_objects(now)
            && was
                .transfers
                .iter()
                .zip(&now.transfers)
                .all(|(a, b)| (&a.table, &a.key) == (&b.table, &b.key) && b.columns.starts_with(&a.columns));
        if !is_alike {
            return None;
        }
        let mut added: Vec<(&Table, &[Column])> = Vec::new();
        for (old, table) in was.source.tables.iter().zip(&now.source.tables) {
            let columns = extension(old, table).filter(|_| old.oid == table.oid && old.file() == table.file())?;
            let in_target = extension(was.target.table(&table.name)?, now.target.table(&table.name)?)?;
            in_target.iter().map(Column::definition).eq(columns.iter().map(Column::definition)).then_some(())?;
            added.push((table, columns));
        }
        let mut statements = Vec::new();
        for (root, columns) in added.iter().filter(|(table, _)| table.parents.is_empty()) {
            let tree = || added.iter().filter(|(table, _)| now.source.descends(&table.name, &root.name));
            tree().all(|(_, others)| others.len() == columns.len()).then_some(())?;
            for (index, column) in columns.iter().enumerate() {
                let values = tree()
                    .filter(|(table, _)| table.holds_rows())
                    .filter_map(|(_, columns)| Some(&columns.get(index)?.missing));
                let values: BTreeSet<&Option<String>> = values.collect();
                (values.len() == 1 && column.generated.is_none()).then_some(())?;
                let value = values
                    .first()?
                    .as_ref()
                    .map_or("NULL".to_owned(), |array| format!("({}::text[])[1]", Literal(array)));
                let (table, name, kind) = (&root.name, &column.name, &column.type_name);
                statements.push(format!("ALTER TABLE {table} ADD {} DEFAULT {value}::{kind}", column.definition()));
                statements.push(format!("ALTER TABLE {table} ALTER {name} DROP DEFAULT"));
            }
        }
        Some(new.on_shadows(statements))
    }
}

/// The columns that `new` has after those of `old`, if it is otherwise the same table.
fn extension<'a>(old: &Table, new: &'a Table) -> Option<&'a [Column]> {
    let form = |t: &Table| {
        (t.name.clone(), t.parents.clone(), t.bound.clone(), t.unlogged, t.access_method.clone(), t.tablespace.clone())
    };
    let (kept, added) = new.columns.split_at_checked(old.columns.len())?;
    let is_same = |(a, b): (&Column, &Column)| a.number == b.number && a.definition() == b.definition();
    (form(old) == form(new) && old.columns.iter().zip(kept).all(is_same)).then_some(added)
}
