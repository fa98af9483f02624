//! In what a way back differs from any other transform: no row can fail it, and it is never planned again.

use super::Transform;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Blueprint, Definition, Edit, Formula, Object, Pairing, State, Workspace};
use crate::schema::Scope;
use crate::sql::Literal;
use crate::sync::{self, SyncSet};
use crate::{Error, Result};

const SEQUENCE_TOO_FAR: &str = "A sequence has passed its old type's range. Set it back with setval, and revert again.";
const ORPHAN: &str =
    "The old table has that key. Put the missing row back, or delete those that refer to it, and revert again.";

impl Transform<'_> {
    pub(super) fn is_way_back(&self) -> bool {
        self.space.blueprint.reverts.is_some()
    }

    /// Replays past the rows that do not fit, and counts them.
    pub(super) async fn keep_in_step(&self, session: &mut Session) -> Result<()> {
        sync::keep_up(&self.job, session, &self.set).await?;
        let misfits: i64 = session.scalar(&format!("SELECT {}", self.set.count_misfits())).await?;
        if self.job.status.latest.borrow().misfits == Some(misfits) {
            return Ok(());
        }
        let update = format!("UPDATE recast.registry SET misfits = {misfits} WHERE id = '{}'", self.job.change.id);
        self.job.transact(session, &self.job.on_catalog(&update)).await
    }

    /// Fails unless every row fits the old tables, foreign keys included.
    pub(super) async fn check_fit(&self, session: &mut Session) -> Result<()> {
        if self.job.status.latest.borrow().tuning.keep_old.is_some() {
            check_reversible(&self.space.blueprint)?;
        }
        self.ensure_current(session).await?;
        self.job.transact(session, &self.set.retry_misfits()).await?;
        self.keep_in_step(session).await?;
        sync::watch_references(&self.job, session, &self.set).await?;
        sync::verify(&self.job, session, &self.set).await
    }

    /// Ends a way back that DDL has made useless, and holds one again that could not be taken.
    pub(super) async fn recover_way_back(&mut self, session: &mut Session, error: Error) -> Result<()> {
        match self.ensure_current(session).await {
            Err(moved) if moved.is(SqlState::TableChanged) => return self.follow_neighbours_or_end(session).await,
            current => current?,
        }
        if error.is(SqlState::TableChanged) {
            return Ok(());
        }
        if !self.may_cut_over() || !matches!(self.job.change.state, State::Ready | State::CuttingOver) {
            return Err(error);
        }
        let error = error.reworded(|text| self.space.shadows.to_real_prose(text));
        let error = match error.state() {
            _ if error.hint().is_some() => error,
            Some(SqlState::InvalidParameterValue) => error.with_hint(SEQUENCE_TOO_FAR),
            Some(SqlState::ForeignKeyViolation) => error.with_hint(ORPHAN),
            _ => error,
        };
        let event = self.job.event_sql("not reverted", error.message());
        self.stop_with(session, "state = 'ready', hold = true", &error, &event).await
    }

    /// A neighbour may gain a column or an index, which the old tables have no need to know of.
    async fn follow_neighbours_or_end(&mut self, session: &mut Session) -> Result<()> {
        let old = &self.space.blueprint;
        session.execute("BEGIN").await?;
        let scope = Scope::find(session, &old.request).await?;
        let source = Definition::read(session, &scope, None).await?;
        session.rollback().await?;
        let cause = match first_difference(&old.source, &source) {
            Some(label) => format!("DDL has changed {label}"),
            None if !self.is_intact(session).await? => "writes have bypassed the trigger that captures them".to_owned(),
            None => return self.record_source(session, source).await,
        };
        let error = Error::failed(format!("the old tables are of no more use, since {cause}"));
        self.stop_with(session, "ending = 'cancelled'", &error, "").await
    }

    async fn record_source(&mut self, session: &mut Session, source: Definition) -> Result<()> {
        let (id, blueprint) = (self.job.change.id, Blueprint { source, ..self.space.blueprint.clone() });
        let spec = serde_json::to_string(&blueprint)?;
        let update = self.job.change.update_sql(&format!("spec = {}", Literal(&spec)));
        self.job.transact(session, &self.job.on_catalog(&update)).await?;
        self.space = Workspace::new(id, blueprint)?;
        self.set = SyncSet::of(&self.space, self.job.change.tuning.allow_publish_all);
        Ok(())
    }

    /// Updates the registry, and sends the worker back to it.
    async fn stop_with(&self, session: &mut Session, assignments: &str, error: &Error, event: &str) -> Result<()> {
        // A change of state clears the error, so that is set by itself.
        let stored = serde_json::to_string(error)?;
        let record =
            format!("UPDATE recast.registry SET error = {} WHERE id = '{}'", Literal(&stored), self.job.change.id);
        let updates = self.job.on_catalog(&format!("{}; {record}", self.job.change.update_sql(assignments)));
        self.job.transact(session, &format!("{updates}; {event}")).await?;
        Err(Error::failed(error.message()).with_sqlstate(SqlState::Steered))
    }
}

/// The first table or object that differs, other than a neighbour's own.
fn first_difference(was: &Definition, now: &Definition) -> Option<String> {
    let changed = was.tables.iter().chain(&now.tables).find(|table| was.table(&table.name) != now.table(&table.name));
    let is_own = |object: &Object| !object.is_stub();
    let neighbours = |side: &Definition| side.neighbours.iter().map(|table| table.name.clone()).collect::<Vec<_>>();
    changed
        .map(|table| format!("table {}", table.name.plain()))
        .or_else(|| now.first_missing_from(was, is_own))
        .or_else(|| was.first_missing_from(now, is_own))
        .or_else(|| (neighbours(was) != neighbours(now)).then(|| "a table at the end of a foreign key".to_owned()))
}

/// Refuses to keep the tables that a revert retires, if they could not be kept in step.
fn check_reversible(blueprint: &Blueprint) -> Result<()> {
    let Some(reversal) = &blueprint.reversal else { return Ok(()) };
    let loses_column = |pairing: &Pairing| {
        let is_read = |new: &Formula| pairing.ahead.iter().any(|old| old.reads.contains(&new.column));
        !pairing.back.iter().all(is_read)
    };
    let mut tables = blueprint.transfers.iter().zip(&reversal.pairings);
    let keyless = tables.find(|(transfer, pairing)| transfer.key.is_empty() && loses_column(pairing));
    let keyless =
        keyless.map(|(transfer, _)| format!("Table {} loses a column, and has no key.", transfer.table.plain()));
    let dropped = reversal.edits.iter().find_map(|edit| match edit {
        Edit::Drop(thing) if thing.kind == "TABLE" => Some(format!("It drops table {}.", thing.name.plain())),
        _ => None,
    });
    let merges = blueprint.transfers.iter().find_map(|transfer| transfer.route.into.as_ref());
    let merges = merges.map(|table| format!("It makes one table of the partitions of {}.", table.plain()));
    keyless.or(dropped).or(merges).map_or(Ok(()), |cause| {
        Err(Error::refused("cannot keep a way back from this revert")
            .with_detail(cause)
            .with_hint("Revert without --keep-old."))
    })
}
