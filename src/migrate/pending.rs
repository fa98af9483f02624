//! Applies one file: as written, as one online change, or step by step.

use serde_json::json;

use super::Migration;
use super::file::File;
use super::history::{History, Row};
use crate::coordinator::{Checkpoint, Coordinator, Journal, Receipt, Script, ensure_completed};
use crate::db::Session;
use crate::plan::{SMALL, StatementPlan};
use crate::registry::Claimant;
use crate::sql::{Ident, Kind, Literal, Statement, in_runners_transactions, mixes_rows_and_ddl, text_of};
use crate::{Outcome, Result};

/// A file that the history lacks.
pub(super) struct Pending<'a> {
    pub file: &'a File,
    /// Its statements, and those that its runner implies.
    pub statements: Vec<Statement>,
    /// Whether an earlier run has begun it step by step.
    pub is_begun: bool,
    /// The change that an earlier run has registered the whole file as.
    pub change: Option<Claimant>,
}

/// How a file runs.
#[derive(PartialEq)]
enum Route {
    AsWritten,
    /// As one recipe or transform, which also records it.
    Whole,
    Steps,
}

impl<'a> Pending<'a> {
    pub fn new(file: &'a File, history: &History<'_>, is_begun: bool) -> Result<Self> {
        let script = history.contents.script(file)?;
        let mut statements = script.statements;
        if script.is_transaction && !statements.iter().any(Statement::needs_no_transaction) {
            let record = if is_begun { None } else { Some(as_login(history.record_sql(file)?, &statements)) };
            statements = in_runners_transactions(&statements, record.as_deref())?;
        }
        Ok(Self { file, statements, is_begun, change: None })
    }

    pub fn is_registered_as(&self, change: &Claimant) -> bool {
        text_of(&self.statements) == change.statement
    }

    /// The statements that are yet to run.
    pub async fn remaining(&self, coordinator: &Coordinator<'_>, history: &History<'_>) -> Result<Vec<Statement>> {
        let mut journal = Journal::of_file(history.key(self.file), &self.statements);
        if self.is_begun {
            journal.read(coordinator, &self.file.name).await?;
        }
        Ok(if self.change.is_some() { Vec::new() } else { journal.remaining() })
    }

    /// `plans` are those of its [`remaining`](Self::remaining) statements.
    pub fn describe(&self, statements: &[Statement], plans: Vec<StatementPlan>) -> Migration {
        let route = self.route(&plans);
        let own = statements.iter().zip(plans).filter(|(statement, _)| !statement.is_implied);
        let plans = own.map(|(_, one)| if route == Route::AsWritten { one.plan.run_as_written() } else { one.plan });
        Migration { plans: plans.collect(), ..Migration::of(self.file, route != Route::Steps) }
    }

    pub async fn apply(&self, coordinator: &mut Coordinator<'_>, history: &History<'_>) -> Result<Migration> {
        let (atomic, outcomes) = match &self.change {
            Some(change) => (true, coordinator.join(change.id, &change.kind, &self.statements, None).await?),
            None => Box::pin(self.run(coordinator, history)).await?,
        };
        outcomes.iter().try_for_each(|outcome| ensure_completed(&outcome.state))?;
        let may_set =
            |one: &Statement| matches!(one.kind, Kind::Setting { .. }) || one.begins_with(&["do", "select", "call"]);
        if self.statements.iter().any(may_set) {
            coordinator.reset().await?;
        }
        Ok(Migration { outcomes, ..Migration::of(self.file, atomic) })
    }

    /// Also says whether it ran as one transaction.
    async fn run(&self, coordinator: &mut Coordinator<'_>, history: &History<'_>) -> Result<(bool, Vec<Outcome>)> {
        let mut journal = Journal::of_file(history.key(self.file), &self.statements);
        if self.is_begun {
            journal.catch_up(coordinator, &self.file.name).await?;
        }
        let options = coordinator.options;
        let may_skip_planning = self.fits_one_transaction() && !options.tuning.rebuild_views;
        if may_skip_planning && is_light(&mut coordinator.session, &self.statements, options.assumes_large()).await? {
            return Ok((true, self.run_as_written(coordinator, history).await?));
        }
        let script = coordinator.prepare_script(journal.remaining()).await?;
        let route = self.route(&script.plans);
        if route == Route::AsWritten {
            return Ok((true, self.run_as_written(coordinator, history).await?));
        }
        script.check()?;
        if route == Route::Steps {
            return Ok((false, self.run_steps(coordinator, history, journal, &script).await?));
        }
        history.create(&mut coordinator.session).await?;
        Ok((true, Journal::of_single_change(&script.statements).run(coordinator, &script).await?))
    }

    async fn run_as_written(&self, coordinator: &mut Coordinator<'_>, history: &History<'_>) -> Result<Vec<Outcome>> {
        let own: Vec<Statement> = self.statements.iter().filter(|one| !one.is_implied).cloned().collect();
        coordinator.run_quickly(&own, Receipt { checkpoint: Some(&Row(history, self.file)), ..Receipt::new() }).await
    }

    /// Runs what is left, and then trades the journal for the file's row in the history.
    async fn run_steps(
        &self,
        coordinator: &mut Coordinator<'_>,
        history: &History<'_>,
        journal: Journal<'_>,
        script: &Script,
    ) -> Result<Vec<Outcome>> {
        coordinator.db.install(coordinator.options.tuning.allow_publish_all).await?;
        let outcomes = journal.run(coordinator, script).await?;
        coordinator.reset().await?;
        let forget = coordinator.settings.as_login(&history.key(self.file).delete_sql());
        coordinator.session.execute(&format!("BEGIN; {forget}")).await?;
        Row(history, self.file).write(&mut coordinator.session, &coordinator.settings).await?;
        coordinator.session.execute("COMMIT").await?;
        Ok(outcomes)
    }

    fn route(&self, plans: &[StatementPlan]) -> Route {
        let is_one_change = plans.last().is_some_and(|last| last.plan.continues);
        if self.change.is_some() {
            Route::Whole
        } else if self.fits_one_transaction() && plans.iter().all(|one| one.is_quick) {
            Route::AsWritten
        } else if self.records_itself() && is_one_change {
            Route::Whole
        } else {
            Route::Steps
        }
    }

    fn fits_one_transaction(&self) -> bool {
        // An index of a small table comes out the same without `CONCURRENTLY`.
        let only_indexes = self.statements.iter().all(|one| matches!(one.kind, Kind::CreateIndex { .. }));
        let only_sets = self.statements.iter().all(|one| matches!(one.kind, Kind::Setting { .. }));
        !self.is_begun && (only_indexes || only_sets || self.records_itself())
    }

    /// Whether its statements make one transaction, which ends with its row in the history.
    fn records_itself(&self) -> bool {
        self.statements.iter().any(|one| one.is_implied && one.is_change())
    }
}

/// A role that the file takes on need have no right to the history.
fn as_login(record: String, statements: &[Statement]) -> String {
    let sets_role = |one: &Statement| match &one.kind {
        Kind::Setting { name: Some(name) } => {
            ["role", "session_authorization"].iter().any(|role| name.eq_ignore_ascii_case(role))
        }
        _ => false,
    };
    if !statements.iter().any(sets_role) {
        return record;
    }
    let body = format!("BEGIN SET LOCAL session_authorization TO DEFAULT; SET LOCAL role TO DEFAULT; {record}; END");
    format!("DO {}", Literal(&body))
}

/// Saves planning a file that cannot meet a big table, as all do on a fresh database.
async fn is_light(session: &mut Session, statements: &[Statement], assumes_large: bool) -> Result<bool> {
    let readers: Vec<&Statement> = statements.iter().filter(|one| one.may_read_rows()).collect();
    let has_queries = mixes_rows_and_ddl(statements);
    if readers.is_empty() && !has_queries {
        return Ok(true);
    }
    if assumes_large || readers.iter().any(|one| one.relations.is_empty() || matches!(one.kind, Kind::Batch)) {
        return Ok(false);
    }
    // A partitioned table rejects `CONCURRENTLY`, and planning says so.
    let concurrent =
        readers.iter().filter(|one| one.needs_no_transaction()).filter_map(|one| Some(&one.target()?.path));
    if session.resolve(&concurrent.collect::<Vec<_>>()).await?.iter().flatten().any(|table| table.kind == 'p') {
        return Ok(false);
    }
    // The file may rename or move a table, or set the search path, so every name counts, in any schema.
    let mut names: Vec<Ident> =
        statements.iter().flat_map(|one| &one.relations).map(|one| one.path.name.clone()).collect();
    names.extend(statements.iter().filter(|one| one.may_scan_as_query()).flat_map(Statement::words));
    names.sort();
    names.dedup();
    Ok(session.json::<u64>(include_str!("weight.sql"), json!(names)).await?.iter().all(|&bytes| bytes < SMALL))
}
