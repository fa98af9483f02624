//! Ends one of the command's transactions, and has `apply` make what a clone has rehearsed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use super::backend::OPEN;
use super::conversation::Conversation;
use super::echo::MARK;
use super::rehearsal::Rehearsal;
use super::temporary::Temporaries;
use super::values::OUTDATED;
use super::{Shared, waits_behind};
use crate::coordinator::{Coordinator, ensure_completed};
use crate::error::SqlState;
use crate::migrate::Conduct;
use crate::model::State;
use crate::sql::{Kind, Literal, Statement, lasting_settings, list, parse, text_of};
use crate::{Class, Error, Options, Result, Risk};

pub(super) type SessionSettings = BTreeMap<String, String>;

impl Conversation<'_> {
    /// Runs a `COMMIT` or a `ROLLBACK`.
    pub async fn end(&mut self, statement: &Statement) -> Result<bool> {
        if statement.chains() {
            return Err(Error::refused("cannot end a transaction AND CHAIN").with_hint("Write BEGIN after it."));
        }
        let commits = matches!(statement.kind, Kind::Commit) && self.side().status == OPEN;
        self.is_implicit = false;
        self.end_transaction(commits).await?;
        self.complete(if commits { "COMMIT" } else { "ROLLBACK" }).await
    }

    pub async fn end_transaction(&mut self, commits: bool) -> Result<()> {
        let commits = commits && self.side().status == OPEN;
        if self.shared.dry.get().is_some() {
            return self.end_dry_transaction(commits, true).await;
        }
        if self.rehearsal.is_none() {
            let echoed = self.end_echo(commits);
            let ended = self.real.execute(if commits && echoed.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
            self.after_real_transaction(commits && ended.is_ok()).await?;
            return echoed.and(ended);
        }
        let Some(block) = self.rehearsal.as_ref().map(Rehearsal::block).transpose()? else { return Ok(()) };
        let left = if commits { Temporaries::of(self.side()).await } else { Ok(Temporaries::default()) };
        self.leave_rehearsal().await;
        if commits {
            left?.check_none_stays(&block)?;
            let lasting = lasting_settings(&block);
            self.apply(block).await?;
            // The block has drawn its values in another session, so this one's `currval` would be out of date.
            self.real.execute("DISCARD SEQUENCES").await?;
            for setting in lasting {
                self.real.execute(&setting.sql).await?;
            }
        }
        Ok(())
    }

    pub async fn after_real_transaction(&mut self, has_committed: bool) -> Result<()> {
        if std::mem::take(&mut self.transcript).has_recorded && has_committed {
            self.shared.unrecorded.acknowledge(&self.shared.db).await?;
        }
        Ok(())
    }

    /// Returns the changes that it has rehearsed, without the rows of the framework's history.
    pub async fn leave_rehearsal(&mut self) -> Option<Vec<Statement>> {
        let (backend, clone, mut written) = self.rehearsal.take()?.finish();
        match clone {
            Some(clone) => {
                drop(backend);
                clone.remove().await;
            }
            None => self.real = backend,
        }
        written.retain(|statement| !statement.keeps_history() && !statement.only_reads());
        Some(if written.iter().any(Statement::is_change) { written } else { Vec::new() })
    }

    /// What the real session has set. It must be outside a transaction.
    pub async fn settings(&mut self) -> Result<SessionSettings> {
        let custom = list(self.custom_settings.iter().map(|name| Literal(name)));
        let settings: SessionSettings =
            self.real.json(&include_str!("settings.sql").replace("@CUSTOM@", &custom)).await?;
        let is = |name: &str, value: &str| settings.get(name).is_some_and(|own| own == value);
        if !is("client_encoding", "UTF8") && !is("client_encoding", "SQL_ASCII")
            || !is("standard_conforming_strings", "on")
        {
            return Err(Error::refused("cannot change a big table from a session with these settings")
                .with_hint("Set client_encoding to UTF8, and standard_conforming_strings to on."));
        }
        Ok(settings
            .into_iter()
            .filter(|(name, _)| name != "client_encoding" && name != "standard_conforming_strings")
            .collect())
    }

    async fn has_history(&mut self) -> Result<bool> {
        let pattern = Statement::history_pattern();
        self.real
            .json(&format!(
                "SELECT to_json(EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname <> 'recast' AND tablename ~* {}))",
                Literal(&pattern)
            ))
            .await
    }

    /// Runs a statement, or a block, as `pgrecast apply` would.
    pub async fn apply(&mut self, statements: Vec<Statement>) -> Result<()> {
        let mut settings = self.settings().await?;
        settings.insert(MARK.to_owned(), "on".to_owned());
        let Shared { db, unrecorded, .. } = self.shared;
        let _under_way = unrecorded.under_way.read().await;
        // Their places are then those in the text that the registry shows.
        let statements = if statements.len() > 1 { parse(&text_of(&statements), None)? } else { statements };
        let has_recorded = statements.iter().any(Statement::records_migration);
        let options = self.shared.options_for(&settings, &statements).await?;
        let leaves = options.detach || options.hold;
        if leaves && !has_recorded {
            return Err(Error::refused("cannot detach or hold this change, since the command must see its result before it records the migration")
                .with_detail("Only a transaction that also writes the framework's history can be left unfinished. Nothing of this one was changed.")
                .with_hint("Run this migration without --detach and --hold."));
        }
        if options.tuning.keep_old.is_some() && !has_recorded && self.has_history().await? {
            return Err(Error::refused(
                "cannot keep the old tables of this change, since a revert would leave its migration in the history",
            )
            .with_detail(
                "The framework records this migration outside the change's transaction. Nothing of it was changed.",
            )
            .with_hint("Run this migration without --keep-old."));
        }
        let mut coordinator = Coordinator::with_settings(db, &options, &settings).await?;
        let outcomes = Box::pin(coordinator.apply_unreported(statements)).await.map_err(explain)?;
        outcomes.iter().flat_map(|outcome| &outcome.notes).for_each(|note| tracing::info!("{note}"));
        unrecorded.add(outcomes.iter().filter_map(|outcome| outcome.id));
        if let Some(id) =
            outcomes.iter().find(|outcome| leaves && outcome.state != State::Completed).and_then(|left| left.id)
        {
            tracing::info!(
                "the migration is left unfinished, and its swap will record it; `pgrecast status {id}` shows it"
            );
            self.shared.left.get_or_init(|| id);
            return Ok(());
        }
        ensure_completed(&outcomes)?;
        if has_recorded { unrecorded.acknowledge(db).await } else { Ok(()) }
    }
}

impl Shared {
    /// A denied risk has been refused statement by statement.
    async fn options_for(&self, settings: &SessionSettings, statements: &[Statement]) -> Result<Options> {
        let mut options = self.options.clone();
        options.denied.retain(|kind| ["online", "transform", "blocking"].contains(&kind.as_str()));
        options.tuning.measures_sizes = !options.assume_large;
        let conduct = Conduct::of(&options);
        if !conduct.singles_out_copies() && !options.detach {
            return Ok(options);
        }
        let mut coordinator = Coordinator::with_settings(&self.db, &conduct.quick, settings).await?;
        let plans = Box::pin(coordinator.plan_script(statements.to_vec())).await?;
        let is_quick = plans.iter().all(|plan| !matches!(plan.class, Class::Online | Class::Transform));
        Ok(conduct.for_plans(&plans, is_quick).unwrap_or(&conduct.quick).clone())
    }

    /// Whether the server has rejected a change of type that `apply` would make under `--rebuild-views`.
    pub fn would_rebuild_views(&self, statement: &Statement, error: &Error) -> bool {
        self.options.tuning.rebuild_views
            && error.is(SqlState::FeatureNotSupported)
            && statement.risks().contains(&Risk::Retype)
    }

    /// Fails for a write that would follow a change which is left unfinished, since it may rest on that.
    pub fn refuse_behind_unfinished(&self, statement: &Statement) -> Result<()> {
        let is_free =
            !super::echo::is_write(statement) || (statement.keeps_history() && !statement.records_migration());
        let Some(id) = self.left.get().filter(|_| !is_free) else { return Ok(()) };
        self.has_waiter.store(true, Ordering::Relaxed);
        Err(waits_behind(*id))
    }
}

fn explain(error: Error) -> Error {
    if error.is(SqlState::InvalidTextRepresentation) && error.message().contains(OUTDATED) {
        return Error::failed("could not commit, since a result that the transaction has seen no longer holds")
            .with_sqlstate(SqlState::SerializationFailure)
            .with_detail("A table or a sequence that it has read was written meanwhile, or a statement returns other values each time. Nothing was changed.")
            .with_hint("Run the migration again, or move that step to a migration of its own.");
    }
    // The command's own connection is still there.
    let kind = if error.kind() == crate::ErrorKind::Connection { crate::ErrorKind::Failed } else { error.kind() };
    error.with_kind(kind).unplaced()
}
