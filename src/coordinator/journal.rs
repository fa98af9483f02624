//! Runs a script unit by unit, and records each so that a later run goes on where this one stopped.
//!
//! A migration file has a row of its own, found by its version, so that its later statements may be
//! edited. So has a script that has a key, or is run step by step. Any other may run where no catalog can be installed,
//! so it records nothing until it registers a change, and from then on writes to that change's row.

use std::ops::Range;

use async_trait::async_trait;
use uuid::Uuid;

use super::units::{Script, Unit};
use super::{Checkpoint, Coordinator, Outcome, Receipt, outcomes};
use crate::db::{Session, Settings};
use crate::failpoint::failpoint;
use crate::model::{ChangeKind, State, Status};
use crate::registry::{self, FileKey, Origin, Selection};
use crate::sql::{Kind, Statement, change_at, lasting_settings, text_of};
use crate::{Class, Error, ErrorKind, Result};

/// How far a script or a file has come.
pub(crate) struct Journal<'a> {
    statements: &'a [Statement],
    /// How many of them are done.
    done: usize,
    store: Store,
}

#[derive(Clone)]
enum Store {
    /// For a single change, which a later run finds by its text.
    None,
    /// The rows of the changes that the script with this digest registers.
    Changes([u8; 32]),
    File(FileKey),
}

/// A change that an earlier run has registered, and not recorded as done.
struct Begun<'a> {
    status: Status,
    own: &'a [Statement],
    /// How many statements are done once it has completed.
    end: usize,
}

impl<'a> Journal<'a> {
    pub fn of_single_change(statements: &'a [Statement]) -> Self {
        Self { statements, done: 0, store: Store::None }
    }

    pub fn of_script(digest: [u8; 32], statements: &'a [Statement], done: usize) -> Self {
        Self { statements, done, store: Store::Changes(digest) }
    }

    pub fn of_file(key: FileKey, statements: &'a [Statement]) -> Self {
        Self { statements, done: 0, store: Store::File(key) }
    }

    /// Skips what an earlier run has done of a file. Returns the change that it was about to register, and perhaps did.
    pub async fn read(&mut self, coordinator: &Coordinator<'_>, name: &str) -> Result<Option<Uuid>> {
        let Store::File(key) = &self.store else { return Ok(None) };
        let Some(progress) = key.read(coordinator.db.pool(), self.statements).await? else { return Ok(None) };
        if !progress.is_unedited {
            return Err(Error::refused(format!("{name} has been edited in a part that is already applied"))
                .with_hint(format!("Restore it up to statement {}. The later ones may be changed.", progress.done)));
        }
        let own = self.statements.iter().enumerate().filter(|(_, one)| !one.is_implied);
        self.done = own.take(progress.done).last().map_or(0, |(last, _)| last + 1);
        Ok(progress.change)
    }

    /// The same, and finishes that change.
    pub async fn catch_up(&mut self, coordinator: &mut Coordinator<'_>, name: &str) -> Result<()> {
        self.rejoin(coordinator, name).await?.iter().try_for_each(|outcome| ensure_completed(&outcome.state))
    }

    /// The same, but the change may be left held or detached. Returns what has become of it, unless it had completed before.
    pub async fn rejoin(&mut self, coordinator: &mut Coordinator<'_>, name: &str) -> Result<Vec<Outcome>> {
        let Some(Begun { status, own, end }) = self.find_begun(coordinator, name).await? else { return Ok(Vec::new()) };
        let state = coordinator.follow(status.id).await?;
        if state == State::Completed {
            self.commit_change(coordinator, end).await?;
        }
        let class = if status.kind == ChangeKind::Transform.to_string() { Class::Transform } else { Class::Online };
        Ok(if status.state == State::Completed {
            Vec::new()
        } else {
            outcomes(own, class, Some(status.id), &state, &[])
        })
    }

    /// Skips what [`rejoin`](Self::rejoin) would find completed, and changes nothing.
    pub async fn look_ahead(&mut self, coordinator: &Coordinator<'_>, name: &str) -> Result<()> {
        let begun = self.find_begun(coordinator, name).await?;
        self.done = begun.filter(|begun| begun.status.state.has_taken_effect()).map_or(self.done, |begun| begun.end);
        Ok(())
    }

    async fn find_begun(&mut self, coordinator: &Coordinator<'_>, name: &str) -> Result<Option<Begun<'a>>> {
        let Some(id) = self.read(coordinator, name).await? else { return Ok(None) };
        let status = registry::statuses(coordinator.db.pool(), Selection::One(id)).await?.pop();
        let Some(status) = status.filter(|status| !matches!(status.state, State::Failed | State::Cancelled)) else {
            return Ok(None);
        };
        let left = self.left();
        let starts = left.iter().enumerate().filter(|(_, first)| status.statement.starts_with(&first.sql));
        // Statements that take effect together are all that is left.
        let mut changes =
            starts.flat_map(|(start, _)| [(start, change_at(left, start)), (start, left.split_at(start).1)]);
        let Some((start, own)) = changes.find(|(_, own)| text_of(own) == status.statement) else {
            return Err(Error::refused(format!("{name} no longer holds a statement that is applied or under way"))
                .with_detail(status.statement));
        };
        let is_followed_by_commit = left.get(start + own.len()).is_some_and(|next| matches!(next.kind, Kind::Commit));
        let end = self.done + start + own.len() + usize::from(is_followed_by_commit);
        Ok(Some(Begun { status, own, end }))
    }

    /// The statements that are not done.
    pub fn left(&self) -> &'a [Statement] {
        self.statements.get(self.done..).unwrap_or_default()
    }

    /// What a run has to do: the settings of the statements that are done, and then the others.
    pub fn remaining(&self) -> Vec<Statement> {
        let done = self.statements.get(..self.done).unwrap_or(self.statements);
        [&lasting_settings(done), self.left()].concat()
    }

    /// `script` must be made of [`Journal::remaining`].
    pub async fn run(mut self, coordinator: &mut Coordinator<'_>, script: &Script) -> Result<Vec<Outcome>> {
        let skipped = self.statements.len().saturating_sub(script.statements.len());
        let mut outcomes = Vec::new();
        for unit in &script.units {
            let (Unit::Change(range) | Unit::Quick(range)) = unit else {
                let ran = coordinator.run_unit(script, unit, Receipt::new()).await;
                outcomes.extend(ran.map_err(|error| self.explain(error))?);
                continue;
            };
            let range = skipped + range.start..skipped + range.end;
            outcomes.extend(self.run_recorded(coordinator, script, unit, range).await?);
        }
        Ok(outcomes)
    }

    /// `range` is the unit's place among all the statements.
    async fn run_recorded(
        &mut self,
        coordinator: &mut Coordinator<'_>,
        script: &Script,
        unit: &Unit,
        range: Range<usize>,
    ) -> Result<Vec<Outcome>> {
        let may_register = matches!(unit, Unit::Change(_));
        let mut receipt = Receipt::new();
        let checkpoint: Option<Box<dyn Checkpoint + Send>> = match self.store.clone() {
            Store::None => None,
            Store::Changes(digest) => {
                receipt.origin = may_register.then_some(Origin { script: digest, position: range.start });
                coordinator.ledger.advance(range.end).map(|advance| Box::new(advance) as _)
            }
            Store::File(key) => {
                let reads_rows = |one: &Statement| one.may_read_rows() || one.changes_rows();
                let is_heavy = range.len() > 1 || self.statements.get(range.start).is_some_and(reads_rows);
                if may_register && (is_heavy || key.is_named()) {
                    self.commit(coordinator, self.done, Some(receipt.id)).await?;
                }
                Some(Box::new(self.mark(&key, range.end, None)))
            }
        };
        receipt.checkpoint = checkpoint.as_deref().map(|checkpoint| checkpoint as _);
        let outcomes = coordinator.run_unit(script, unit, receipt).await.map_err(|error| self.explain(error))?;
        if self.is_found_later(range.end) && outcomes.iter().any(|outcome| outcome.state != State::Completed) {
            return Ok(outcomes);
        }
        if let Store::File(_) = &self.store {
            outcomes.iter().try_for_each(|outcome| ensure_completed(&outcome.state))?;
        }
        failpoint!(format!("statement {}", range.end));
        // A registered change, or a block that rolls back, has not written the checkpoint itself.
        self.commit_change(coordinator, range.end).await.map(|()| outcomes)
    }

    /// Whether the change that ends there is a key's last. The next run finds out from the registry what has become of it.
    fn is_found_later(&self, end: usize) -> bool {
        let is_last = !self.statements.iter().skip(end).any(Statement::is_change);
        is_last && matches!(&self.store, Store::File(key) if key.is_named())
    }

    async fn commit_change(&mut self, coordinator: &mut Coordinator<'_>, end: usize) -> Result<()> {
        match self.commit(coordinator, end, None).await {
            // The worker has outlasted a lost connection, and this session has not.
            Err(error) if error.kind() == ErrorKind::Connection && self.is_found_later(end) => {
                self.done = end;
                Ok(())
            }
            result => result,
        }
    }

    /// Records that the first `done` statements are done, and the change that the next may become.
    /// A script's changes need no such record: each one's row says where it stands.
    async fn commit(&mut self, coordinator: &mut Coordinator<'_>, done: usize, change: Option<Uuid>) -> Result<()> {
        if let Store::File(key) = &self.store {
            let Mark(sql) = self.mark(key, done, change);
            coordinator.session.execute(&format!("BEGIN; {}; COMMIT", coordinator.settings.as_login(&sql))).await?;
        }
        self.done = done;
        Ok(())
    }

    fn mark(&self, key: &FileKey, done: usize, change: Option<Uuid>) -> Mark {
        let next = self.statements.get(self.done..done).unwrap_or_default();
        Mark(key.advance_sql(self.statements.get(..self.done).unwrap_or_default(), next, change))
    }

    /// Says so if earlier statements have been applied.
    pub fn explain(&self, error: Error) -> Error {
        if self.done > 0 { error.in_mid_script() } else { error }
    }
}

/// A migration's change that somebody has held cannot be followed by the next statement.
pub(crate) fn ensure_completed(state: &State) -> Result<()> {
    match state {
        State::Completed => Ok(()),
        state => Err(Error::busy(format!("could not go on: the migration's change is {state}"))
            .with_hint("Cut it over, and run the migrations again.")),
    }
}

struct Mark(String);

#[async_trait]
impl Checkpoint for Mark {
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        session.execute(&settings.as_login(&self.0)).await.map(drop)
    }
}
