//! Lets a command that was interrupted run again without repeating what it has done.
//!
//! Each change of an `apply` is unreported until that call returns. A later call that finds its
//! own statement among the unreported changes follows that change, even if it has completed. Where that call has other
//! settings, or writes rows before that statement, nothing tells whether it means the same change, and it is refused.

use std::time::Duration;

use async_trait::async_trait;
use uuid::Uuid;

use super::units::{Script, Unit};
use super::{Checkpoint, Coordinator};
use crate::db::{Backoff, Session, Settings, ask};
use crate::registry::{Change, Origin, Unreported};
use crate::sql::{Literal, Statement, change_at, lasting_settings, same_words, text_of};
use crate::{Error, Result};

/// How often a report is sent before the change is left unreported.
const TRIES: u32 = 5;

/// What one `apply` knows of earlier calls, and owes to later ones.
#[derive(Default)]
pub(super) struct Ledger {
    /// Whether changes are marked at all. A migration's are not: its file's row says where it stands.
    pub marks: bool,
    /// The digest of this call's statements.
    script: [u8; 32],
    /// The position of its first statement that may change the values in rows.
    first_write: usize,
    /// As they were when this call began.
    earlier: Vec<Unreported>,
    /// The changes whose result this call owes, the latest last.
    owed: Vec<Uuid>,
}

impl Ledger {
    pub fn owe(&mut self, id: Uuid) {
        self.earlier.retain(|change| change.id != id);
        self.owed.push(id);
    }

    /// Records that the script's first `done` statements have run, if it has a change to record that with.
    pub fn advance(&self, done: usize) -> Option<Advance> {
        let last = self.owed.last().filter(|_| self.marks)?;
        Some(Advance {
            position: Unreported::advance_sql(*last, done),
            tables: Unreported::track_tables_sql(&self.owed),
        })
    }
}

pub(super) struct Advance {
    position: String,
    tables: String,
}

#[async_trait]
impl Checkpoint for Advance {
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        write_if_possible(session, settings, &self.position).await
    }

    async fn amend(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        // The statement may have taken a role that `settings` lacks. Only the commit follows.
        let sql = format!("SET LOCAL session_authorization TO DEFAULT; SET LOCAL role TO DEFAULT; {}", self.tables);
        write_if_possible(session, settings, &sql).await
    }
}

/// A transaction that cannot write is harmless to repeat.
async fn write_if_possible(session: &mut Session, settings: &Settings, sql: &str) -> Result<()> {
    if !session.scalar::<bool>("SELECT pg_catalog.current_setting('transaction_read_only')::boolean").await? {
        session.execute(&settings.as_login(sql)).await?;
    }
    Ok(())
}

impl Coordinator<'_> {
    pub(super) async fn open_ledger(&mut self, script: [u8; 32], statements: &[Statement]) -> Result<()> {
        let earlier = Unreported::all(self.db, script).await?;
        let first_write = statements.iter().position(Statement::may_change_values).unwrap_or(statements.len());
        self.ledger = Ledger { marks: true, script, first_write, earlier, owed: Vec::new() };
        Ok(())
    }

    /// Makes this call owe the result of a change that it joins.
    pub(super) async fn adopt(&mut self, id: Uuid, origin: Option<Origin>) -> Result<()> {
        self.ledger.owe(id);
        if !self.ledger.marks {
            return Ok(());
        }
        loop {
            match ask!(self.db.pool(), |connection| Unreported::mark(connection, id, origin)) {
                // A swap that is under way holds the row.
                Err(error) if error.gave_way() => {}
                result => return result,
            }
        }
    }

    /// Reports the changes, unless `result` invites the caller to try again.
    pub(super) async fn close_ledger<T>(&mut self, result: Result<T>) -> Result<T> {
        let Ledger { marks, owed, .. } = std::mem::take(&mut self.ledger);
        if !marks || owed.is_empty() || result.as_ref().is_err_and(|error| error.is_transient()) {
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

    /// The unreported change that these very statements were registered as.
    pub(super) async fn find_unreported(
        &mut self,
        statements: &[Statement],
        origin: Option<Origin>,
    ) -> Result<Option<Unreported>> {
        let Some(change) = self.find_alike(statements).await? else { return Ok(None) };
        if !change.in_script && origin.is_some_and(|origin| origin.position > self.ledger.first_write) {
            return Err(made_by_another(&change));
        }
        self.ensure_same_settings(change.id).await.map(|()| Some(change))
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
        let is_doubtful = |change: &Unreported| !change.in_script && (change.is_completed || change.position > Some(0));
        if !self.ledger.earlier.iter().any(is_doubtful) {
            return Ok(());
        }
        // From here on the script may have undone the change, or its names may mean other tables.
        let is_horizon =
            |one: &Statement| one.begins_with(&["alter", "call", "do", "drop"]) || one.says(&["search_path"]);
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
        let current = Unreported::all(self.db, self.ledger.script).await?;
        Ok(current.iter().any(|now| now.id == change.id && now.effect.is_superset(&change.effect)))
    }

    /// The last change that an interrupted run of this script registered, with its position.
    pub(super) async fn find_stop(&mut self, statements: &[Statement]) -> Result<Option<(Unreported, usize)>> {
        let mut own = Vec::new();
        for change in self.ledger.earlier.iter().filter(|change| change.in_script).cloned().collect::<Vec<_>>() {
            let Some(position) = change.position else { continue };
            let own_statements = change_at(statements, position);
            let opening = own_statements.iter().take_while(|one| !one.is_change()).count();
            for setting in lasting_settings(statements.get(..position + opening).unwrap_or(statements)) {
                self.set(&setting).await?;
            }
            if self.names_the_same_table(&change, own_statements).await? {
                self.ensure_same_settings(change.id).await?;
                own.push((change, position));
            }
            self.reset().await?;
        }
        own.sort_by_key(|(_, position)| *position);
        for (change, _) in &own {
            self.ledger.owe(change.id);
        }
        Ok(own.pop())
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
