//! Runs a program: catches up with its journal, plans what is left, and then executes and records unit after unit.
//!
//! `apply`, `migrate`, a submission, `widen` and `partition` only choose the statements and the journal.

use uuid::Uuid;

use super::journal::Leftover;
use super::patience::Patience;
use super::rerun::Ledger;
use super::{Checkpoint, Coordinator, Journal, Outcome, Receipt};
use crate::failpoint::failpoint;
use crate::model::{ChangeKind, Options, State};
use crate::plan::{Purpose, Script, Unit, VISIBLE};
use crate::registry::{Lifetime, Program, Unreported};
use crate::sql::{Kind, Literal, Statement, change_at, lasting_settings};
use crate::{Error, ErrorKind, Result};

const ALREADY_DONE: &str = "An earlier run was interrupted, and its change has completed since. It was not made again.";

impl Coordinator<'_> {
    pub async fn apply(&mut self, statements: Vec<Statement>) -> Result<Vec<Outcome>> {
        let result = self.apply_unreported(statements).await;
        if result.is_ok() { self.close_ledger(result).await } else { result }
    }

    /// If it succeeds, its changes stay unreported until the caller clears them.
    pub async fn apply_unreported(&mut self, statements: Vec<Statement>) -> Result<Vec<Outcome>> {
        let statements = self.accept(statements)?;
        let Options { step_by_step, hold, detach, together, .. } = *self.options;
        // A batch goes on where it has stopped, and so must its script.
        let is_stepwise = (step_by_step || statements.iter().any(|statement| matches!(statement.kind, Kind::Batch)))
            && !(hold || detach || together || self.options.tuning.keep_old.is_some())
            && statements.iter().filter(|statement| statement.is_change()).count() > 1;
        let mut journal = match &self.options.key {
            Some(key) => self.take_key(key, &statements).await?,
            None if is_stepwise => Journal::new(
                &statements,
                Some(Program::steps(&self.session.current_schema().await?, &statements)),
                "the script",
            ),
            None => Journal::new(&statements, Some(Program::script(&statements)), "the script"),
        };
        self.open_ledger(&mut journal).await?;
        let result = match self.run(&mut journal).await {
            Ok(outcomes) if journal.lifetime() == Some(Lifetime::UntilCompleted) => {
                self.close(&journal, &outcomes, None).await.map(|()| outcomes)
            }
            result => result,
        };
        if result.is_ok() { result } else { self.close_ledger(result).await }
    }

    pub(super) async fn run(&mut self, journal: &mut Journal<'_>) -> Result<Vec<Outcome>> {
        let mut outcomes = self.catch_up(journal).await?;
        if journal.is_spent() {
            return Ok(outcomes);
        }
        let statements = journal.remaining();
        if !self.options.denied.is_empty() {
            let plans = self.describe(statements.clone()).await.map_err(|error| journal.explain(error))?;
            self.options.refuse_denied(&plans).map_err(|error| journal.explain(error))?;
            self.reset().await?;
        }
        let is_new_script = journal.lifetime() == Some(Lifetime::UntilReported) && journal.done() == 0;
        // A single change refuses by itself, and planning it first would keep it from joining its duplicate.
        let is_single = statements.iter().filter(|own| !matches!(own.kind, Kind::Setting { .. })).count() <= 1;
        let script = match is_new_script && is_single {
            true => Script::unplanned(statements, self.options)?,
            false => self.prepare(statements, Purpose::Run).await.map_err(|error| journal.explain(error))?,
        };
        script.check().map_err(|error| journal.explain(error))?;
        if journal.done() == 0 {
            self.refuse_doubtful_repeats(&script).await?;
        }
        outcomes.extend(self.execute(journal, &script).await?);
        Ok(outcomes)
    }

    /// Skips what earlier runs have done, and follows the changes that they have left. Returns what became of those.
    pub async fn catch_up(&mut self, journal: &mut Journal<'_>) -> Result<Vec<Outcome>> {
        let leftovers = self.read(journal).await?;
        journal.changes().iter().for_each(|id| self.ledger.owe(*id));
        let end = leftovers.last().map_or(journal.done(), |last| last.end);
        let (done, left) = journal.statements().split_at(end);
        let is_unfinished = leftovers.iter().any(|left| left.change.state != State::Completed);
        if is_unfinished && (self.options.hold || self.options.detach) && left.iter().any(Statement::is_change) {
            // The earlier run may have meant to wait for its change, so the statements that follow may depend on it.
            self.prepare(journal.remaining(), Purpose::Run).await?.check()?;
        }
        if let Err(error) = self.ensure_session_lacks_nothing(done, left).await {
            // The changes stay unreported, so that the next command does not make them again.
            self.ledger = Ledger::default();
            return Err(error.in_mid_script());
        }
        let mut outcomes = Vec::new();
        for Leftover { change, statements, .. } in &leftovers {
            if self.ledger.is_open && !change.state.is_finished() {
                Unreported::mark_again(self.db, change.id).await?;
            }
            // A caller whose journal outlasts its run is not told again of a change that has completed.
            if change.state != State::Completed || !journal.outlasts_its_run() {
                let joined = self.rejoin(change.id, &change.kind, statements, change.state == State::Completed).await;
                outcomes.extend(joined.map_err(|error| journal.explain(error))?);
            }
        }
        if end > journal.done() {
            self.finish_unit(journal, end, &outcomes).await?;
        }
        Ok(outcomes)
    }

    /// Skips what [`catch_up`](Self::catch_up) would find done, and changes nothing.
    pub async fn look_ahead(&mut self, journal: &mut Journal<'_>) -> Result<()> {
        if let Some(last) = self.read(journal).await?.pop().filter(|last| last.change.state.has_taken_effect()) {
            journal.advance(last.end);
        }
        Ok(())
    }

    async fn read(&mut self, journal: &mut Journal<'_>) -> Result<Vec<Leftover>> {
        let may_have_entry = match journal.lifetime() {
            Some(Lifetime::UntilReported) => self.ledger.resumes,
            Some(_) => self.db.open_catalog().await?,
            None => false,
        };
        let leftovers =
            if may_have_entry { journal.read(self.db.pool(), self.options.allow_repeat).await? } else { Vec::new() };
        if let Some(next) = journal.next_change().filter(|_| journal.done() > 0) {
            tracing::info!("going on at {}, since an earlier run has applied what comes before", next.location);
        }
        Ok(leftovers)
    }

    /// Follows the change of an interrupted call, and says so if nothing was left to do.
    pub(super) async fn rejoin(
        &mut self,
        id: Uuid,
        kind: &ChangeKind,
        statements: &[Statement],
        is_completed: bool,
    ) -> Result<Vec<Outcome>> {
        let mut outcomes = self.join(id, kind, statements).await?;
        if let Some(first) = outcomes.first_mut().filter(|_| is_completed) {
            first.notes.push(ALREADY_DONE.to_owned());
        }
        Ok(outcomes)
    }

    /// `script` must be made of [`Journal::remaining`].
    pub async fn execute(&mut self, journal: &mut Journal<'_>, script: &Script) -> Result<Vec<Outcome>> {
        if journal.outlasts_its_run() {
            self.db.install(self.options.tuning.allow_publish_all).await?;
        }
        if self.options.step_by_step && script.splits {
            tracing::warn!("a transaction runs step by step. {VISIBLE}");
        }
        let skipped = journal.statements().len().saturating_sub(script.statements.len());
        let mut outcomes = Vec::new();
        let mut units: Vec<Unit> = script.units.iter().rev().cloned().collect();
        while let Some(unit) = units.pop() {
            let Some(range) = unit.changes() else {
                outcomes.extend(self.change_settings(script, &unit).await.map_err(|error| journal.explain(error))?);
                continue;
            };
            let (statements, range) = (script.part(range), skipped + range.start..skipped + range.end);
            journal.advance(range.start);
            let mark = journal.mark(&range, self.ledger.is_open, self.submission.map(|submission| submission.row));
            let receipt = Receipt { id: self.next_id(), checkpoint: &mark, position: range.start };
            let ran = match &unit {
                Unit::Change(_) => self.change(statements, receipt).await,
                _ => self.run_as_written(statements, receipt).await,
            };
            if let (Err(error), Unit::NewColumns(all)) = (&ran, &unit)
                && error.kind() == ErrorKind::Failed
                && !error.is_transient()
            {
                units.extend(all.clone().rev().map(|index| Unit::AsWritten(index..index + 1)));
                continue;
            }
            let ran = ran.map_err(|error| journal.explain(error))?;
            if let Some(id) = ran.iter().find_map(|outcome| outcome.id) {
                journal.add_change(id);
                self.submission.iter_mut().for_each(|submission| submission.has_registered = true);
            }
            failpoint!(format!("statement {}", range.end));
            self.finish_unit(journal, range.end, &ran).await?;
            outcomes.extend(ran);
        }
        Ok(outcomes)
    }

    /// A submission's first change takes the submission's id, so that the caller can steer it by that.
    fn next_id(&self) -> Uuid {
        self.submission.filter(|submission| !submission.has_registered).map_or_else(Uuid::now_v7, |first| first.row.id)
    }

    async fn change_settings(&mut self, script: &Script, unit: &Unit) -> Result<Vec<Outcome>> {
        match unit {
            Unit::Setting(index) => self.set(script.part(&(*index..index + 1))).await,
            Unit::EndOfLocalSettings(end) => {
                self.reset().await?;
                self.set(&lasting_settings(script.part(&(0..*end)))).await.map(|_| Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Records the statements before `end` as done. A registered change, or a block that rolls back, has not done so itself.
    async fn finish_unit(&mut self, journal: &mut Journal<'_>, end: usize, outcomes: &[Outcome]) -> Result<()> {
        journal.advance(end);
        if let Err(unfinished) = ensure_completed(outcomes) {
            // The entry goes on saying that the change is under way.
            return if self.options.detach || journal.next_change().is_none() { Ok(()) } else { Err(unfinished) };
        }
        if let Some(sql) = journal.record_sql() {
            match self.session.execute(&format!("BEGIN; {}; COMMIT", self.settings.as_login(&sql))).await {
                // The worker has outlasted a lost connection, and the next run learns that from the registry.
                Err(error) if error.kind() == ErrorKind::Connection && journal.next_change().is_none() => {}
                result => drop(result?),
            }
        }
        let Some(submission) = self.submission else { return Ok(()) };
        let notes: Vec<String> = outcomes.iter().flat_map(|outcome| outcome.notes.clone()).collect();
        submission.row.advance(end, &notes).await
    }

    /// Deletes the entry of a program that has completed. `record` takes its place in the same transaction.
    pub async fn close(
        &mut self,
        journal: &Journal<'_>,
        outcomes: &[Outcome],
        record: Option<&dyn Checkpoint>,
    ) -> Result<()> {
        ensure_completed(outcomes)?;
        self.reset().await?;
        let delete = journal.program.as_ref().map(|program| self.settings.as_login(&program.delete_sql()));
        self.session.execute(&format!("BEGIN; {}", delete.unwrap_or_default())).await?;
        if let Some(record) = record {
            record.write(&mut self.session, &self.settings).await?;
        }
        self.session.execute("COMMIT").await.map(drop)
    }

    /// The journal of a key, once this session is the only one to run it.
    pub(super) async fn take_key<'s>(&mut self, key: &str, statements: &'s [Statement]) -> Result<Journal<'s>> {
        let journal = self.journal_of_key(key, statements).await?;
        let name = journal.program.as_ref().map_or("", |program| &program.name);
        let lock = format!("SELECT pg_try_advisory_lock(x'72656b79'::int, hashtext({}))", Literal(name));
        let mut patience = Patience::new(self.options.wait, format!("another run of key \"{key}\""));
        while !self.session.scalar::<bool>(&lock).await? {
            patience.pause().await?;
        }
        Ok(journal)
    }

    pub(super) async fn journal_of_key<'s>(&mut self, key: &str, statements: &'s [Statement]) -> Result<Journal<'s>> {
        // An entry knows of only one change that is under way.
        let start = statements.iter().position(|own| !matches!(own.kind, Kind::Setting { .. })).unwrap_or(0);
        let next = statements.iter().skip(start + change_at(statements, start).len()).find(|later| later.is_change());
        if let Some(next) = next.filter(|_| self.options.detach && !self.options.together) {
            return Err(Error::refused("cannot detach more than one change under a key")
                .with_hint("Give each change a key of its own, or put BEGIN and COMMIT around all.")
                .at(&next.location));
        }
        // The entry belongs to a schema, so that the tenants of one database each have their own.
        let program = Program::key(&self.session.current_schema().await?, key);
        Ok(Journal::new(statements, Some(program), format!("the script of key \"{key}\"")))
    }
}

/// Fails if somebody has held a change that must complete before its program can go on.
pub(crate) fn ensure_completed(outcomes: &[Outcome]) -> Result<()> {
    match outcomes.iter().find(|outcome| outcome.state != State::Completed) {
        None => Ok(()),
        Some(Outcome { state, .. }) => Err(Error::busy(format!("could not go on: the change is {state}"))
            .with_hint("Cut it over, and run this command again.")),
    }
}
