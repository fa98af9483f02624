//! Lets a command that was interrupted run again without repeating what it has done.
//!
//! Each change of an `apply` is unreported until that call returns. A later call that finds its
//! own statement among the unreported changes follows that change, even if it has completed. Where that call has other
//! settings, or writes rows before that statement, nothing tells whether it means the same change, and it is refused.

use std::time::Duration;

use uuid::Uuid;

use super::journal::place_of;
use super::{Coordinator, Journal};
use crate::db::Backoff;
use crate::plan::{Script, Unit};
use crate::registry::{Change, Unreported};
use crate::sql::{Literal, Statement, Verb, lasting_settings, parse, same_words, text_of};
use crate::{Error, Result};

/// How often a report is sent before the change is left unreported.
const TRIES: u32 = 5;

/// What one `apply` knows of earlier calls, and owes to later ones.
#[derive(Default)]
pub(super) struct Ledger {
    /// Whether the call is an `apply`. A migration and a submission are never given again in another form.
    pub is_open: bool,
    /// The name of this call's program in the journal.
    program: String,
    /// Whether it goes on from the entry of an interrupted call.
    pub resumes: bool,
    /// The position of its first statement that may change the values in rows.
    first_write: usize,
    /// As they were when this call began.
    earlier: Vec<Unreported>,
    /// The changes whose result this call owes.
    owed: Vec<Uuid>,
}

impl Ledger {
    pub fn owe(&mut self, id: Uuid) {
        self.earlier.retain(|change| change.id != id);
        self.owed.push(id);
    }
}

impl Coordinator<'_> {
    /// Gives a script without a name the entry of its interrupted run on the same tables, if there is one.
    pub(super) async fn open_ledger(&mut self, journal: &mut Journal<'_>) -> Result<()> {
        let (statements, is_named) = (journal.statements(), journal.outlasts_its_run());
        let Some(program) = &mut journal.program else { return Ok(()) };
        let earlier = Unreported::all(self.db, &program.name).await?;
        let mut resumes = false;
        for change in earlier.iter().filter(|_| !is_named) {
            if let Some(number) = change.entry.filter(|_| !resumes)
                && self.is_change_of(change, statements).await?
            {
                (program.number, resumes) = (number, true);
            }
        }
        let first_write = statements.iter().position(Statement::may_change_values).unwrap_or(statements.len());
        let program = program.name.clone();
        self.ledger = Ledger { is_open: true, program, resumes, first_write, earlier, owed: Vec::new() };
        Ok(())
    }

    /// Whether the script would make this very change, under the settings that it has by then.
    async fn is_change_of(&mut self, change: &Unreported, script: &[Statement]) -> Result<bool> {
        let registered = parse(&change.statement, None)?;
        let Some(place) = place_of(&registered, script) else { return Ok(false) };
        let opening = registered.iter().take_while(|statement| !statement.is_change()).count();
        self.set(&lasting_settings(script.split_at(place + opening).0)).await?;
        let is_same = self.names_the_same_table(change, &registered).await?;
        if is_same {
            self.ensure_same_settings(change.id).await?;
        }
        self.reset().await.map(|()| is_same)
    }

    /// Reports the changes, unless `result` invites the caller to try again.
    pub(super) async fn close_ledger<T>(&mut self, result: Result<T>) -> Result<T> {
        let Ledger { owed, .. } = std::mem::take(&mut self.ledger);
        if owed.is_empty() || result.as_ref().is_err_and(|error| error.is_transient()) {
            return result;
        }
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
        for _ in 0..TRIES {
            if Unreported::clear(self.db, &owed, result.is_err()).await.is_ok() {
                return result;
            }
            backoff.pause().await;
        }
        tracing::warn!("could not record that the result was reported: the same command will report it once more");
        result
    }

    /// The unreported change that another script has made of these very statements.
    pub(super) async fn find_unreported(
        &mut self,
        statements: &[Statement],
        position: usize,
    ) -> Result<Option<Unreported>> {
        match self.find_alike(statements).await? {
            Some(change) if position > self.ledger.first_write => Err(made_by_another(&change)),
            found => Ok(found),
        }
    }

    async fn find_alike(&mut self, statements: &[Statement]) -> Result<Option<Unreported>> {
        let text = text_of(statements);
        let alike = self.ledger.earlier.iter().filter(|change| same_words(&change.statement, &text));
        for change in alike.cloned().collect::<Vec<_>>() {
            if self.names_the_same_table(&change, statements).await? && self.still_stands(&change).await? {
                return Ok(Some(change));
            }
        }
        Ok(None)
    }

    /// Refuses before any statement runs what [`find_unreported`](Self::find_unreported) would refuse in its turn.
    pub(super) async fn refuse_doubtful_repeats(&mut self, script: &Script) -> Result<()> {
        // An unfinished change would be joined, but the statements before it may be those that its own script has run.
        let is_doubtful = |change: &Unreported| change.is_completed || change.follows_statements;
        if !self.ledger.earlier.iter().any(is_doubtful) {
            return Ok(());
        }
        // From here on the script may have undone the change, or its names may mean other tables.
        let is_horizon = |statement: &Statement| match statement.verb {
            Verb::Set | Verb::Reset => statement.sets("search_path"),
            verb => verb.runs_routine() || matches!(verb, Verb::Alter | Verb::Drop),
        };
        let horizon = script.statements.iter().position(is_horizon).unwrap_or(script.statements.len());
        for unit in &script.units {
            if let Unit::Change(range) = unit
                && (self.ledger.first_write + 1..=horizon).contains(&range.start)
                && let Some(statements @ [first, ..]) = script.statements.get(range.clone())
                && let Some(change) = self.find_alike(statements).await?.filter(is_doubtful)
            {
                return Err(made_by_another(&change).at(&first.location));
            }
        }
        Ok(())
    }

    /// Fails unless this call has the settings under which the change was registered.
    pub(super) async fn ensure_same_settings(&mut self, id: Uuid) -> Result<()> {
        let change = Change::read(self.db.pool(), id).await?;
        let own = self.settings.for_worker(&mut self.session).await?;
        let Some((name, value)) = change.settings.first_difference(&own) else { return Ok(()) };
        // A custom setting can hold a secret.
        let value = value
            .filter(|_| !name.contains('.'))
            .map_or("another value".to_owned(), |value| Literal(value).to_string());
        let detail = format!("The {} {id} has the same statement, and {value} for {name}.", change.kind);
        let error = match change.state.has_taken_effect() {
            true => Error::refused("cannot tell whether an interrupted command has already made this change")
                .with_hint("Run the statement once with that setting. That reports the result, and changes nothing."),
            false => Error::busy("could not join a change that has other settings")
                .with_hint(format!("Give this command the same setting, or run `pgrecast cancel {id}` first.")),
        };
        Err(error.with_detail(detail))
    }

    /// This call's own statements may have dropped the change's table, or some of what it made.
    async fn still_stands(&self, change: &Unreported) -> Result<bool> {
        let current = Unreported::all(self.db, &self.ledger.program).await?;
        Ok(current.iter().any(|now| now.id == change.id && now.effect.is_superset(&change.effect)))
    }

    /// Under another search path, the same words may name another schema's table.
    async fn names_the_same_table(&mut self, change: &Unreported, statements: &[Statement]) -> Result<bool> {
        let path: String = self.session.scalar_as_user("SHOW search_path").await?;
        if change.search_path.as_ref() == Some(&path) {
            return Ok(true);
        }
        let Some(mention) = statements.iter().find_map(Statement::target) else { return Ok(false) };
        let target = self.session.resolve_one(&mention.path).await?;
        Ok(target.is_some_and(|target| target.table.unwrap_or(target.name).plain() == change.table_name))
    }
}

fn made_by_another(change: &Unreported) -> Error {
    let Unreported { kind, id, is_completed, .. } = change;
    let fate = if *is_completed { "has completed since" } else { "is unfinished" };
    Error::refused("cannot tell whether this statement, and those before it, are to run a second time")
        .with_detail(format!("Another command was interrupted in it, and its {kind} {id} {fate}."))
        .with_hint(
            "First apply it alone, which only sees that change to its end. Then take what is done out of the script.",
        )
}
