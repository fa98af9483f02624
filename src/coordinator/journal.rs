//! Runs a script unit by unit, and records each so that a later run goes on where this one stopped.
//!
//! A migration file has a row of its own, found by its version, so that its later statements may be
//! edited. So has a script that has a key, or is run step by step. Any other may run where no catalog can be installed,
//! so it records nothing until it registers a change, and from then on writes to that change's row.

use std::ops::Range;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::units::{Script, Unit, VISIBLE};
use super::{Checkpoint, Coordinator, Outcome, Receipt, outcomes};
use crate::db::{Session, Settings};
use crate::error::{SqlClass, SqlState};
use crate::failpoint::failpoint;
use crate::model::{ChangeKind, State, Status};
use crate::registry::{self, FileKey, Origin, Selection};
use crate::sql::{Kind, Location, Statement, change_at, lasting_settings, list, text_of};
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
        let next = self.left().iter().find(|one| one.is_change());
        if let Some(next) = next.filter(|next| progress.change.is_some() && attempt_at(next) == progress.change)
            && !coordinator.options.allow_repeat
        {
            return Err(in_doubt(name).at(&next.location));
        }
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

    /// The statements that are done.
    pub fn finished(&self) -> &'a [Statement] {
        self.statements.get(..self.done).unwrap_or(self.statements)
    }

    /// The statements that are not done.
    pub fn left(&self) -> &'a [Statement] {
        self.statements.get(self.done..).unwrap_or_default()
    }

    /// What a run has to do: the settings of the statements that are done, and then the others.
    pub fn remaining(&self) -> Vec<Statement> {
        [&lasting_settings(self.finished()), self.left()].concat()
    }

    /// `script` must be made of [`Journal::remaining`].
    pub async fn run(mut self, coordinator: &mut Coordinator<'_>, script: &Script) -> Result<Vec<Outcome>> {
        let skipped = self.statements.len().saturating_sub(script.statements.len());
        let ready = coordinator.ensure_session_lacks_nothing(self.finished(), self.left()).await;
        ready.map_err(|error| self.explain(error))?;
        if coordinator.options.step_by_step && script.splits() {
            tracing::warn!("a transaction runs step by step. {VISIBLE}");
        }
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
        let mut receipt = Receipt::new();
        let checkpoint: Option<Box<dyn Checkpoint + Send>> = match self.store.clone() {
            Store::None => None,
            Store::Changes(digest) => {
                receipt.origin =
                    matches!(unit, Unit::Change(_)).then_some(Origin { script: digest, position: range.start });
                coordinator.ledger.advance(range.end).map(|advance| Box::new(advance) as _)
            }
            Store::File(_) => self.begin(coordinator, unit, &range, receipt.id).await?.map(|mark| Box::new(mark) as _),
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

    /// Notes that the unit may become the change `id`, and returns what records it if it runs as written.
    pub(super) async fn begin(
        &mut self,
        coordinator: &mut Coordinator<'_>,
        unit: &Unit,
        range: &Range<usize>,
        id: Uuid,
    ) -> Result<Option<Mark>> {
        let Store::File(key) = self.store.clone() else { return Ok(None) };
        let first = self.statements.get(range.start);
        let is_heavy = range.len() > 1 || first.is_some_and(|one| one.may_read_rows() || one.changes_rows());
        if matches!(unit, Unit::Change(_)) && (is_heavy || key.is_named()) {
            self.commit(coordinator, self.done, Some(id)).await?;
        }
        let attempt = first.and_then(attempt_at).map(|attempt| self.advance_sql(&key, range.start, Some(attempt)));
        Ok(Some(Mark { done: self.advance_sql(&key, range.end, None), attempt }))
    }

    /// Whether the change that ends there is a key's last. The next run finds out from the registry what has become of it.
    fn is_found_later(&self, end: usize) -> bool {
        let is_last = !self.statements.iter().skip(end).any(Statement::is_change);
        is_last && matches!(&self.store, Store::File(key) if key.is_named())
    }

    pub(super) async fn commit_change(&mut self, coordinator: &mut Coordinator<'_>, end: usize) -> Result<()> {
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
            let sql = self.advance_sql(key, done, change);
            coordinator.session.execute(&format!("BEGIN; {}; COMMIT", coordinator.settings.as_login(&sql))).await?;
        }
        self.done = done;
        Ok(())
    }

    fn advance_sql(&self, key: &FileKey, done: usize, change: Option<Uuid>) -> String {
        key.advance_sql(self.finished(), self.statements.get(self.done..done).unwrap_or_default(), change)
    }

    /// Says so if earlier statements have been applied, and how to repeat one that later rows have missed.
    pub fn explain(&self, error: Error) -> Error {
        if self.done == 0 {
            return error;
        }
        let is_about_rows = matches!(error.class(), Some(SqlClass::Data | SqlClass::Integrity));
        let is_skipped = is_about_rows && matches!(self.store, Store::File(_));
        let writes_rows = |one: &&Statement| one.changes_rows() || one.may_scan_as_query() || attempt_at(one).is_some();
        let places: Vec<&Location> =
            self.finished().iter().rev().filter(writes_rows).take(3).map(|one| &one.location).collect();
        if !is_skipped || places.is_empty() {
            return error.in_mid_script();
        }
        error.in_mid_script().with_hint(format!(
            "A rerun does not repeat an earlier step ({}). If the cause is rows that were written after that step, \
             repeat it by hand with `pgrecast apply`, limited to the rows that need it, and then run this command again.",
            list(places.into_iter().rev())
        ))
    }
}

/// For a statement that may commit by itself, and that is not harmless to repeat: what the journal holds, in place of a
/// change's id, while the statement runs. An edited statement has another, and so is no longer in doubt.
fn attempt_at(statement: &Statement) -> Option<Uuid> {
    let digest = statement.begins_with(&["do", "call"]).then(|| Sha256::digest(&statement.sql))?;
    Some(Uuid::from_bytes(*digest.first_chunk()?))
}

fn in_doubt(name: &str) -> Error {
    Error::refused(format!("cannot tell how far an earlier run of {name} has come"))
        .with_sqlstate(SqlState::StatementCompletionUnknown)
        .with_detail("It ended in a statement that commits by itself. What that had committed stays.")
        .with_hint(
            "See what it has done. Then edit it to do only the rest, or pass --allow-repeat to run all of it again.",
        )
}

/// A migration's change that somebody has held cannot be followed by the next statement.
pub(crate) fn ensure_completed(state: &State) -> Result<()> {
    match state {
        State::Completed => Ok(()),
        state => Err(Error::busy(format!("could not go on: the migration's change is {state}"))
            .with_hint("Cut it over, and run the migrations again.")),
    }
}

/// The statements that record one unit in a file's row.
pub(super) struct Mark {
    done: String,
    /// Says that it has begun, if it may commit by itself.
    attempt: Option<String>,
}

#[async_trait]
impl Checkpoint for Mark {
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        session.execute(&settings.as_login(&self.done)).await.map(drop)
    }

    async fn announce(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        let Some(sql) = &self.attempt else { return Ok(()) };
        session.execute(&format!("BEGIN; {}; COMMIT", settings.as_login(sql))).await.map(drop)
    }
}
