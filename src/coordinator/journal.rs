//! Knows how far a program has come, and records each unit in the transaction that gives the unit its effect.
//!
//! A unit that runs as written is recorded as done in its own transaction. One that becomes a change is recorded as
//! under way in the transaction that registers it. One that commits by itself is recorded as in doubt beforehand.
//!
//! A script without a key gets its entry only with its first change, so that other scripts need no catalog.

use std::ops::Range;

use async_trait::async_trait;
use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, PgConnection, PgPool};
use uuid::Uuid;

use super::Checkpoint;
use crate::db::{Session, Settings};
use crate::error::{SqlClass, SqlState};
use crate::registry::{Begun, Entry, Lifetime, Program, SubmissionRow, Unreported};
use crate::sql::{Kind, Location, Statement, lasting_settings, list, parse, same_words};
use crate::{Error, Result};

pub(crate) struct Journal<'a> {
    statements: &'a [Statement],
    /// How many of them are done.
    done: usize,
    /// There is none for statements that record themselves, as a migration does by its row in the history.
    pub(super) program: Option<Program>,
    /// What messages call the program.
    name: String,
    entry: Entry,
    /// It has taken in the digest of each own statement that is done.
    digests: Sha256,
}

/// A change that an earlier run has left.
pub(super) struct Leftover {
    pub change: Begun,
    pub statements: Vec<Statement>,
    /// How many of the program's statements are done once it has completed.
    pub end: usize,
}

impl<'a> Journal<'a> {
    pub fn new(statements: &'a [Statement], program: Option<Program>, name: impl Into<String>) -> Self {
        Self { statements, done: 0, program, name: name.into(), entry: Entry::default(), digests: Sha256::new() }
    }

    pub(super) fn lifetime(&self) -> Option<Lifetime> {
        self.program.as_ref().map(|program| program.lifetime)
    }

    /// Whether the entry is kept from the first statement on, and through a failure.
    pub(super) fn outlasts_its_run(&self) -> bool {
        self.lifetime().is_some_and(|lifetime| lifetime != Lifetime::UntilReported)
    }

    /// Skips what the program's entry records as done. Returns the entry's last change, and any that are unfinished.
    pub(super) async fn read(&mut self, pool: &PgPool, allow_repeat: bool) -> Result<Vec<Leftover>> {
        let Some(program) = &self.program else { return Ok(Vec::new()) };
        let Some((entry, changes)) = program.read(pool).await? else { return Ok(Vec::new()) };
        let own = self.statements.iter().enumerate().filter(|(_, statement)| !statement.is_implied);
        self.advance(own.take(entry.done).last().map_or(0, |(last, _)| last + 1));
        if entry.done > 0 && entry.digest.is_some() && entry.digest != self.entry.digest {
            let error = Error::refused(format!("{} has been edited in a part that is already applied", self.name))
                .with_hint(format!("Restore it up to statement {}. The later ones may be changed.", entry.done));
            let has_key = self.lifetime() == Some(Lifetime::Forever);
            return Err(if has_key { error.also_hinting("Another script needs another key.") } else { error });
        }
        let is_in_doubt = |next: &&Statement| entry.doubt.is_some() && entry.doubt == doubt_of(next) && !allow_repeat;
        if let Some(next) = self.next_change().filter(is_in_doubt) {
            return Err(in_doubt(&self.name).at(&next.location));
        }
        let mut leftovers = Vec::new();
        for change in changes {
            let is_last = entry.changes.last() == Some(&change.id);
            if is_last || !change.state.is_finished() {
                let statements = parse(&change.statement, None)?;
                let end = if is_last && entry.is_under_way { self.end_of(&change, &statements)? } else { self.done };
                leftovers.push(Leftover { change, statements, end });
            }
        }
        self.entry.changes = entry.changes;
        Ok(leftovers)
    }

    /// Where the change that is under way ends. It must begin at the next statement that is more than a setting.
    fn end_of(&self, change: &Begun, registered: &[Statement]) -> Result<usize> {
        let left = self.left();
        let Some(start) =
            place_of(registered, left).filter(|start| !left.iter().take(*start).any(Statement::is_change))
        else {
            let message = format!("{} no longer holds a statement that is applied or under way", self.name);
            return Err(Error::refused(message).with_detail(&change.statement));
        };
        let end = start + registered.len();
        Ok(self.done + end + usize::from(left.get(end).is_some_and(|next| matches!(next.kind, Kind::Commit))))
    }

    /// Takes the statements before `end` for done. It records nothing.
    pub(super) fn advance(&mut self, end: usize) {
        (self.entry, self.digests) = self.after(end);
        self.done = self.done.max(end.min(self.statements.len()));
    }

    fn after(&self, end: usize) -> (Entry, Sha256) {
        let (mut entry, mut digests) = (self.entry.clone(), self.digests.clone());
        for statement in self.statements.iter().take(end).skip(self.done).filter(|statement| !statement.is_implied) {
            digests.update(digest_of(statement));
            entry.done += 1;
        }
        entry.digest = Some(hex::encode(digests.clone().finalize()));
        (entry, digests)
    }

    pub(super) fn changes(&self) -> &[Uuid] {
        &self.entry.changes
    }

    pub(super) fn add_change(&mut self, id: Uuid) {
        self.entry.changes.push(id);
    }

    pub(super) fn statements(&self) -> &'a [Statement] {
        self.statements
    }

    pub(super) fn done(&self) -> usize {
        self.done
    }

    fn left(&self) -> &'a [Statement] {
        self.statements.split_at(self.done).1
    }

    pub(super) fn next_change(&self) -> Option<&'a Statement> {
        self.left().iter().find(|statement| statement.is_change())
    }

    /// Whether earlier runs have done all that there is to do.
    pub(super) fn is_spent(&self) -> bool {
        self.done > 0 && self.next_change().is_none()
    }

    /// What a run has to do: the settings of the statements that are done, and then the others.
    pub fn remaining(&self) -> Vec<Statement> {
        [&lasting_settings(self.statements.split_at(self.done).0), self.left()].concat()
    }

    /// What records the unit that these statements make. Those before them must be done.
    pub(super) fn mark<'r>(
        &self,
        unit: &Range<usize>,
        is_owed: bool,
        submission: Option<SubmissionRow<'r>>,
    ) -> Mark<'r> {
        Mark {
            program: self.program.clone(),
            is_owed,
            before: self.entry.clone(),
            after: self.after(unit.end).0,
            doubt: self.statements.get(unit.start).and_then(doubt_of),
            submission: submission.map(|row| (row, unit.end)),
        }
    }

    /// The statement that records what is done, if a later run may depend on that.
    pub(super) fn record_sql(&self) -> Option<String> {
        self.program.as_ref().filter(|_| self.outlasts_its_run()).map(|program| program.write_sql(&self.entry))
    }

    /// Says so if earlier statements have been applied, and how to repeat one that later rows have missed.
    pub(super) fn explain(&self, error: Error) -> Error {
        let finished = self.statements.split_at(self.done).0;
        if self.program.is_none() || !finished.iter().any(Statement::is_change) {
            return error;
        }
        let is_about_rows = matches!(error.class(), Some(SqlClass::Data | SqlClass::Integrity));
        let writes_rows =
            |step: &&Statement| step.changes_rows() || step.may_scan_as_query() || step.verb.runs_routine();
        let places: Vec<&Location> =
            finished.iter().rev().filter(writes_rows).take(3).map(|step| &step.location).collect();
        if !is_about_rows || !self.outlasts_its_run() || places.is_empty() {
            return error.in_mid_script();
        }
        error.in_mid_script().with_hint(format!(
            "A rerun does not repeat an earlier step ({}). If the cause is rows that were written after that step, \
             repeat it by hand with `pgrecast apply`, limited to the rows that need it, and then run this command again.",
            list(places.into_iter().rev())
        ))
    }
}

/// Where the statements of a registered change first stand among those of a program.
pub(super) fn place_of(registered: &[Statement], program: &[Statement]) -> Option<usize> {
    let are_same = |(own, other): (&Statement, &Statement)| same_words(&own.sql, &other.sql);
    program.windows(registered.len().max(1)).position(|window| window.iter().zip(registered).all(are_same))
}

fn digest_of(statement: &Statement) -> String {
    hex::encode(Sha256::digest(&statement.sql))
}

/// Of the statements that commit by themselves, only a routine can do harm when it runs again.
/// An edited one has another digest, and so is no longer in doubt.
fn doubt_of(statement: &Statement) -> Option<String> {
    statement.verb.runs_routine().then(|| digest_of(statement))
}

fn in_doubt(name: &str) -> Error {
    Error::refused(format!("cannot tell how far an earlier run of {name} has come"))
        .with_sqlstate(SqlState::StatementCompletionUnknown)
        .with_detail("It ended in a statement that commits by itself. What that had committed stays.")
        .with_hint(
            "See what it has done. Then edit it to do only the rest, or pass --allow-repeat to run all of it again.",
        )
}

/// Records one unit in its program's entry.
///
/// A submission's row is written in the same transactions. That row is fenced, only its own login may write it, and
/// a cancellation sets a flag in it, so neither a stale monitor nor a cancelled submission can commit a unit.
pub(super) struct Mark<'a> {
    program: Option<Program>,
    /// Whether its changes stay unreported until a call has returned their result.
    is_owed: bool,
    before: Entry,
    after: Entry,
    doubt: Option<String>,
    /// With how many of its statements are done after the unit.
    submission: Option<(SubmissionRow<'a>, usize)>,
}

impl Mark<'_> {
    /// The program, if it has an entry before the unit has registered anything.
    fn recorded(&self) -> Option<&Program> {
        let has_entry =
            |program: &&Program| program.lifetime != Lifetime::UntilReported || !self.before.changes.is_empty();
        self.program.as_ref().filter(has_entry)
    }
}

#[async_trait]
impl Checkpoint for Mark<'_> {
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        let fence = self.submission.map(|(row, _)| row.lease.fence_sql());
        write_if_possible(session, settings, fence, self.recorded().map(|program| program.write_sql(&self.after))).await
    }

    /// A submission's row is written last, so that a cancellation need not wait for the statement.
    async fn amend(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        let advance = self.submission.map(|(row, done)| row.advance_sql(done));
        let tables =
            (self.is_owed && !self.after.changes.is_empty()).then(|| Unreported::track_tables_sql(&self.after.changes));
        // The statement may have taken a role that `settings` lacks. Only the commit follows.
        let as_login = |sql| format!("SET LOCAL session_authorization TO DEFAULT; SET LOCAL role TO DEFAULT; {sql}");
        write_if_possible(session, settings, advance.map(as_login), tables.map(as_login)).await
    }

    async fn announce(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        if let Some((row, _)) = self.submission {
            row.doubt().await?;
        }
        let Some(program) = self.recorded().filter(|_| self.doubt.is_some()) else { return Ok(()) };
        let sql = program.write_sql(&Entry { doubt: self.doubt.clone(), ..self.before.clone() });
        session.execute(&format!("BEGIN; {}; COMMIT", settings.as_login(&sql))).await.map(drop)
    }

    async fn register(&self, connection: &mut PgConnection, id: Uuid) -> Result<()> {
        if let Some((row, done)) = self.submission {
            row.register(connection, id, done).await?;
        }
        let Some(program) = &self.program else { return Ok(()) };
        if self.is_owed {
            Unreported::mark(connection, id).await?;
        }
        let changes = [self.before.changes.as_slice(), &[id]].concat();
        let sql = program.write_sql(&Entry { changes, is_under_way: true, ..self.before.clone() });
        sqlx::query(AssertSqlSafe(sql)).persistent(false).execute(connection).await?;
        Ok(())
    }
}

/// A transaction that cannot write is harmless to repeat.
async fn write_if_possible(
    session: &mut Session,
    settings: &Settings,
    first: Option<String>,
    second: Option<String>,
) -> Result<()> {
    let sql = first.into_iter().chain(second).collect::<Vec<_>>().join(";\n");
    if !sql.is_empty() && !session.scalar::<bool>("SELECT current_setting('transaction_read_only')::boolean").await? {
        session.execute(&settings.as_login(&sql)).await?;
    }
    Ok(())
}
