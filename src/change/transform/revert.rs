//! The steps that only a way back has. No row can fail it, and it is never planned again.
//!
//! When a revert begins, it compares the tables' definition with the one that it has recorded, and makes the same
//! difference to its blueprint. The coordinator makes that comparison inside each transaction that has touched those
//! tables, and rolls back one whose difference could not be carried.
//!
//! Only the user or the clock ends a way back. Any failure freezes it instead.

use std::collections::BTreeSet;

use super::pieces::pieces;
use super::{Transform, freeze};
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Blueprint, Definition, Edit, Formula, Pairing, State, Workspace};
use crate::registry;
use crate::schema::{close_schemas, open_schemas};
use crate::sql::{Literal, ObjectKind};
use crate::swap::{Drift, History, carry};
use crate::sync::{self, SyncSet};
use crate::{Error, Result};

const SEQUENCE_TOO_FAR: &str = "A sequence has passed its old type's range. Set it back with setval, and revert again.";
const UNDO_IT: &str = "The old tables are still kept in step. Undo that DDL, and revert again.";
const ORPHAN: &str =
    "The old table has that key. Put the missing row back, or delete those that refer to it, and revert again.";

impl Transform<'_> {
    /// Replays past the rows that do not fit, and counts them.
    pub(super) async fn keep_in_step(&self, session: &mut Session) -> Result<()> {
        if self.is_frozen() {
            // A worker that asks nothing is taken for one whose connection has gone silent.
            return session.execute("SELECT").await.map(drop);
        }
        sync::keep_up(&self.job, session, &self.set).await?;
        let misfits: i64 = session.scalar(&format!("SELECT {}", self.set.count_misfits())).await?;
        if self.job.status.latest.borrow().misfits == Some(misfits) {
            return Ok(());
        }
        let update = format!("UPDATE recast.registry SET misfits = {misfits} WHERE id = '{}'", self.job.change.id);
        self.job.transact(session, &self.job.on_catalog(&update)).await
    }

    /// Fails unless every row fits the old tables, foreign keys included.
    pub(super) async fn check_fit(&mut self, session: &mut Session) -> Result<()> {
        if self.is_frozen() {
            return Err(freeze::explain(&self.space, self.job.change.id));
        }
        if self.job.status.latest.borrow().tuning.keep_old.is_some() {
            check_reversible(&self.space.blueprint)?;
        }
        self.ensure_last_migration(session).await?;
        self.ensure_alone().await?;
        self.ensure_in_step(session).await?;
        self.carry_later_ddl(session).await?;
        self.set_exactness(session).await?;
        self.job.transact(session, &self.set.retry_misfits()).await?;
        self.keep_in_step(session).await?;
        sync::watch_references(&self.job, session, &self.set).await?;
        sync::verify(&self.job, session, &self.set).await
    }

    /// A later migration may rest on this one.
    async fn ensure_last_migration(&self, session: &mut Session) -> Result<()> {
        for history in History::all(&self.space, &self.space.schema) {
            if session.scalar(&format!("SELECT {}", history.has_moved())).await? {
                return Err(history.refusal());
            }
        }
        Ok(())
    }

    /// A recipe or a batch would go on with a table that is no longer in service.
    async fn ensure_alone(&self) -> Result<()> {
        let claimants = registry::claimants(self.job.db.pool(), &self.space.blueprint.source.table_oids()).await?;
        let other = claimants.iter().find(|other| other.id != self.job.change.id);
        other.map_or(Ok(()), |other| Err(other.in_the_way_of("revert")))
    }

    async fn drift(&self, session: &mut Session) -> Result<Drift> {
        Ok(carry(&self.space.blueprint, Definition::find(session, &self.space.blueprint.request).await?))
    }

    /// Why the old tables can no longer follow the writes, if they have done so until now.
    pub(super) async fn cause_to_freeze(&self, session: &mut Session) -> Result<Option<String>> {
        if self.is_frozen() {
            return Ok(None);
        }
        if let Drift::Freezes(label) = self.drift(session).await? {
            return Ok(Some(format!("DDL has changed {label}")));
        }
        Ok((!self.is_intact(session).await?).then(|| "writes have bypassed the trigger that captures them".to_owned()))
    }

    async fn carry_later_ddl(&mut self, session: &mut Session) -> Result<()> {
        let (blueprint, statements) = match self.drift(session).await? {
            Drift::Carried(blueprint, _) if *blueprint == self.space.blueprint => return Ok(()),
            Drift::Carried(blueprint, statements) => (*blueprint, statements),
            Drift::Freezes(_) => return Err(super::replan::moved()),
            Drift::Blocks(label) => {
                let message = format!("cannot revert, since DDL has changed {label}, and the old tables cannot follow");
                return Err(Error::failed(message).with_hint(UNDO_IT));
            }
        };
        // An index is built on the old rows as they are now, and the registry is updated last.
        self.keep_in_step(session).await?;
        let new = Workspace::new(self.job.change.id, blueprint)?;
        let wanted: BTreeSet<String> = pieces(&new).into_iter().map(|piece| piece.sql).collect();
        let made = self.made(session).await?;
        let undone: String =
            made.iter().filter(|piece| !wanted.contains(&piece.sql)).map(|piece| self.note_undone(piece)).collect();
        let schemas = new.shadows.scratch_schemas();
        // Only the former names include an index that goes, and only the new ones an index that comes.
        let statements = new.on_shadows([self.space.on_shadows(statements)]);
        let sql = format!("{}; {statements} {undone} {}", open_schemas(&schemas), close_schemas(&schemas));
        let carried = self.replace_blueprint(session, new, &sql).await;
        carried.map_err(|error| if error.is_transient() { error } else { error.with_hint(UNDO_IT) })
    }

    /// Has the replay round values if this revert may, and else take every rounded one for a misfit.
    async fn set_exactness(&mut self, session: &mut Session) -> Result<()> {
        let is_exact = !self.job.status.latest.borrow().tuning.allow_rounding;
        let mut blueprint = self.space.blueprint.clone();
        match &mut blueprint.reversal {
            Some(reversal) if reversal.is_exact != is_exact => reversal.is_exact = is_exact,
            _ => return Ok(()),
        }
        let new = Workspace::new(self.job.change.id, blueprint)?;
        let set = SyncSet::of(&new, self.job.change.tuning.allow_publish_all);
        self.replace_blueprint(session, new, &format!("{}; {}", set.define_replay(), set.log_rounded_rows())).await
    }

    /// Stores the blueprint, in one transaction with the statements that bring the workspace into line with it.
    async fn replace_blueprint(&mut self, session: &mut Session, space: Workspace, sql: &str) -> Result<()> {
        let update = self.job.update_sql(&format!("spec = {}", Literal(&serde_json::to_string(&space.blueprint)?)));
        self.job.transact(session, &format!("{sql}; {update}; {}", self.job.raise_format())).await?;
        (self.set, self.space) = (SyncSet::of(&space, self.job.change.tuning.allow_publish_all), space);
        Ok(())
    }

    /// Freezes a way back that can no longer follow the writes, and holds one again that could not be taken.
    pub(super) async fn recover_way_back(&mut self, session: &mut Session, error: Error) -> Result<()> {
        if let Some(cause) = self.cause_to_freeze(session).await? {
            return self.freeze(session, &cause).await;
        }
        if error.is(SqlState::TableChanged) {
            return Ok(());
        }
        if !self.may_cut_over() || !matches!(self.job.change.state, State::Ready | State::CuttingOver) {
            return Err(error);
        }
        // The error of frozen tables says where they are, which is not their real schema.
        let error =
            if self.is_frozen() { error } else { error.reworded(|text| self.space.shadows.to_real_prose(text)) };
        let error = match error.state() {
            _ if error.hint().is_some() => error,
            Some(SqlState::InvalidParameterValue) => error.with_hint(SEQUENCE_TOO_FAR),
            Some(SqlState::ForeignKeyViolation) => error.with_hint(ORPHAN),
            _ => error,
        };
        let event = self.job.event_sql("not reverted", error.message());
        self.stop_with(session, "state = 'ready', hold = true", &error, &event).await
    }

    /// Updates the registry, and sends the worker back to it.
    pub(super) async fn stop_with(
        &self,
        session: &mut Session,
        assignments: &str,
        error: &Error,
        event: &str,
    ) -> Result<()> {
        // A change of state clears the error, so that is set by itself.
        let stored = serde_json::to_string(error)?;
        let record =
            format!("UPDATE recast.registry SET error = {} WHERE id = '{}'", Literal(&stored), self.job.change.id);
        let updates = self.job.on_catalog(&format!("{}; {record}", self.job.change.update_sql(assignments)));
        self.job.transact(session, &format!("{updates}; {event}")).await?;
        Err(Error::failed(error.message()).with_sqlstate(SqlState::Steered))
    }
}

/// Refuses to keep the tables that a revert retires, if they could not be kept in step.
fn check_reversible(blueprint: &Blueprint) -> Result<()> {
    let loses_column = |pairing: &Pairing| {
        let is_read = |new: &Formula| pairing.ahead.iter().any(|old| old.reads.contains(&new.column));
        !pairing.back.iter().all(is_read)
    };
    let losers = || blueprint.paired_transfers().filter(|(_, pairing)| loses_column(pairing)).map(|(loser, _)| loser);
    let keyless = losers().find(|transfer| transfer.is_keyless());
    let keyless = keyless.map(|loser| format!("Table {} loses a column, and has no key.", loser.table.plain()));
    let unfollowed = losers().find(|transfer| {
        let is_partition = blueprint.source.table(&transfer.table).is_some_and(|table| table.bound.is_some());
        is_partition && blueprint.source.root_with_key_of(transfer).is_none()
    });
    let unfollowed =
        unfollowed.map(|loser| format!("Table {} loses a column, and its tree has no key.", loser.table.plain()));
    let dropped = blueprint.edits().find_map(|edit| match edit {
        Edit::Drop(thing) if thing.kind == ObjectKind::Table => Some(format!("It drops table {}.", thing.name.plain())),
        _ => None,
    });
    let merges = blueprint.transfers.iter().find_map(|transfer| transfer.route.into.as_ref());
    let merges = merges.map(|table| format!("It makes one table of the partitions of {}.", table.plain()));
    keyless.or(unfollowed).or(dropped).or(merges).map_or(Ok(()), |cause| {
        Err(Error::refused("cannot keep the tables that this revert replaces")
            .with_detail(cause)
            .with_hint("Revert without --keep-old."))
    })
}
