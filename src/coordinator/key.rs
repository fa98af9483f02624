//! Runs a script at most once under its key, however often and from wherever it is asked for.
//!
//! The script has a [`Journal`] of its own, which is never deleted. Each statement is recorded in
//! its own transaction, or else by the id of the change that it is about to become.

use super::patience::Patience;
use super::units::Script;
use super::{Coordinator, Journal, Outcome};
use crate::model::{Options, State};
use crate::registry::FileKey;
use crate::sql::{Ident, Kind, Literal, Statement, change_at};
use crate::{Error, Result};

impl Coordinator<'_> {
    /// The result is empty if the key has completed before.
    pub(super) async fn apply_once(&mut self, name: &str, statements: Vec<Statement>) -> Result<Vec<Outcome>> {
        let statements = self.as_journalled(statements);
        self.refuse_to_leave_many(&statements)?;
        let (journal, mut outcomes) = self.open_key(name, &statements).await?;
        let is_left = outcomes.iter().any(|outcome| outcome.state != State::Completed);
        if is_left || !journal.left().iter().any(Statement::is_change) {
            return Ok(outcomes);
        }
        let script = match self.options.together {
            true => Script::together(journal.remaining()),
            false => self.prepare_script(journal.remaining()).await.map_err(|error| journal.explain(error))?,
        };
        script.check().map_err(|error| journal.explain(error))?;
        self.db.install(self.options.tuning.allow_publish_all).await?;
        outcomes.extend(journal.run(self, &script).await?);
        Ok(outcomes)
    }

    /// Takes the key for this session, and follows the change that an earlier run has left. Returns what became of that.
    pub(super) async fn open_key<'s>(
        &mut self,
        name: &str,
        statements: &'s [Statement],
    ) -> Result<(Journal<'s>, Vec<Outcome>)> {
        let key = FileKey::of_name(&self.current_schema().await?, name);
        let lock = format!("SELECT pg_try_advisory_lock(x'72656b79'::int, hashtext({}))", Literal(&key.history));
        let mut patience = Patience::new(self.options.wait, format!("another run of key \"{name}\""));
        while !self.session.scalar::<bool>(&lock).await? {
            patience.pause().await?;
        }
        let mut journal = Journal::of_file(key, statements);
        let has_catalog = self.db.open_catalog().await?;
        let outcomes = if has_catalog { journal.rejoin(self, &script_of(name)).await? } else { Vec::new() };
        Ok((journal, outcomes))
    }

    /// The statements that [`apply_once`](Self::apply_once) has yet to run. It changes nothing.
    pub(super) async fn left_under(&mut self, name: &str, statements: Vec<Statement>) -> Result<Vec<Statement>> {
        let statements = self.as_journalled(statements);
        self.refuse_to_leave_many(&statements)?;
        let mut journal = Journal::of_file(FileKey::of_name(&self.current_schema().await?, name), &statements);
        if crate::db::catalog::exists(self.db.pool()).await? {
            journal.look_ahead(self, &script_of(name)).await?;
        }
        Ok(if journal.left().iter().any(Statement::is_change) { journal.remaining() } else { Vec::new() })
    }

    /// The schema that a script's journal belongs to, so that tenants of one database each have their own.
    pub(super) async fn current_schema(&mut self) -> Result<Ident> {
        let name: Option<String> =
            self.session.scalar_as_user("SELECT pg_catalog.current_schema()::pg_catalog.text").await?;
        Ok(Ident::new(name.unwrap_or_default()))
    }

    fn as_journalled(&self, mut statements: Vec<Statement>) -> Vec<Statement> {
        statements.retain(|one| !(self.options.together && matches!(one.kind, Kind::Begin | Kind::Commit)));
        statements
    }

    /// A journal knows of only one unfinished change.
    fn refuse_to_leave_many(&self, statements: &[Statement]) -> Result<()> {
        let Options { detach, together, .. } = *self.options;
        let start = statements.iter().position(|one| !matches!(one.kind, Kind::Setting { .. })).unwrap_or(0);
        let mut later = statements.iter().skip(start + change_at(statements, start).len());
        match later.find(|one| one.is_change()) {
            Some(next) if detach && !together => Err(Error::refused("cannot detach more than one change under a key")
                .with_hint("Give each change a key of its own, or put BEGIN and COMMIT around all.")
                .at(&next.location)),
            _ => Ok(()),
        }
    }
}

fn script_of(name: &str) -> String {
    format!("the script of key \"{name}\"")
}
