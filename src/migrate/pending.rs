//! Applies one file: as written, as one online change, or step by step.

use uuid::Uuid;

use super::conduct::Conduct;
use super::file::File;
use super::history::{History, Row};
use super::migration::Migration;
use crate::coordinator::{Coordinator, Journal, Receipt, ensure_completed};
use crate::db::catalog;
use crate::model::ChangeKind;
use crate::plan::{Purpose, StatementPlan};
use crate::registry::Claimant;
use crate::sql::{Kind, Literal, Statement, implied, in_runners_transactions, mixes_rows_and_ddl, text_of};
use crate::{Class, Error, Options, Outcome, Result};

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
        } else if let Some(begin) =
            statements.last().filter(|last| script.is_transaction && matches!(last.kind, Kind::Begin))
        {
            // The file has left its runner's transaction, and opens another for the runner to commit.
            statements.push(implied("COMMIT", begin)?);
        }
        Ok(Self { file, statements, is_begun, change: None })
    }

    pub fn is_registered_as(&self, change: &Claimant) -> bool {
        text_of(&self.statements) == change.statement
    }

    fn journal(&self, history: &History<'_>) -> Journal<'_> {
        Journal::new(&self.statements, Some(history.program(self.file)), &self.file.name)
    }

    /// The statements that are yet to run.
    pub async fn remaining(&self, coordinator: &mut Coordinator<'_>, history: &History<'_>) -> Result<Vec<Statement>> {
        let mut journal = self.journal(history);
        if self.is_begun {
            coordinator.look_ahead(&mut journal).await?;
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

    /// Under `--detach` or `--hold`, the file may be left unfinished.
    pub async fn apply<'c>(
        &self,
        coordinator: &mut Coordinator<'c>,
        conduct: &'c Conduct,
        history: &History<'_>,
    ) -> Result<Migration> {
        let (atomic, outcomes) = match &self.change {
            Some(change) => {
                coordinator.options =
                    if change.kind == ChangeKind::Transform { &conduct.copying } else { &conduct.online };
                (true, coordinator.join(change.id, &change.kind, &self.statements).await?)
            }
            None => Box::pin(self.run(coordinator, conduct, history)).await?,
        };
        if !coordinator.options.detach && !coordinator.options.hold {
            ensure_completed(&outcomes)?;
        }
        let may_set =
            |statement: &Statement| matches!(statement.kind, Kind::Setting { .. }) || statement.verb.runs_code();
        if self.statements.iter().any(may_set) {
            coordinator.reset().await?;
        }
        Ok(Migration { outcomes, ..Migration::of(self.file, atomic) })
    }

    /// Also says whether it ran as one transaction.
    async fn run<'c>(
        &self,
        coordinator: &mut Coordinator<'c>,
        conduct: &'c Conduct,
        history: &History<'_>,
    ) -> Result<(bool, Vec<Outcome>)> {
        let (mut journal, row) = (self.journal(history), Row(history, self.file));
        coordinator.options = &conduct.online;
        let mut outcomes = if self.is_begun { coordinator.catch_up(&mut journal).await? } else { Vec::new() };
        if ensure_completed(&outcomes).is_err() {
            return Ok((false, outcomes));
        }
        coordinator.options = &conduct.quick;
        if conduct.singles_out_copies() || !self.is_plainly_quick(coordinator).await? {
            let mut script = coordinator.prepare(journal.remaining(), Purpose::Run).await?;
            let mut route = self.route(&script.plans);
            if let Some(options) = conduct.for_script(&script.plans) {
                coordinator.options = options;
                // The ways round a refusal depend on those options.
                if script.plans.iter().any(|one| one.plan.class == Class::Blocking) {
                    let plans = Box::pin(coordinator.plan_script(journal.remaining())).await?;
                    plans.into_iter().find_map(|plan| plan.refusal).map_or(Ok(()), Err)?;
                }
                script.check()?;
                route = self.route_under(options, route)?;
                script = coordinator.prepare(journal.remaining(), Purpose::Run).await?;
            }
            match route {
                Route::AsWritten => {}
                Route::Steps if self.blocks_without_catalog(coordinator, &script.plans).await? => script.check()?,
                Route::Whole => {
                    script.check()?;
                    history.create(&mut coordinator.session).await?;
                    let mut unrecorded = Journal::new(&self.statements, None, &self.file.name);
                    return Ok((true, coordinator.execute(&mut unrecorded, &script).await?));
                }
                Route::Steps => {
                    script.check()?;
                    outcomes.extend(coordinator.execute(&mut journal, &script).await?);
                    // A later run records a file whose last step is left.
                    if ensure_completed(&outcomes).is_ok() {
                        coordinator.close(&journal, &outcomes, Some(&row)).await?;
                    }
                    return Ok((false, outcomes));
                }
            }
        }
        let own: Vec<Statement> = self.statements.iter().filter(|own| !own.is_implied).cloned().collect();
        let receipt = Receipt { id: Uuid::now_v7(), checkpoint: &row, position: 0 };
        Ok((true, coordinator.run_as_written(&own, receipt).await?))
    }

    /// Saves planning a file that cannot hold a big table for long, as none can on a fresh database.
    async fn is_plainly_quick(&self, coordinator: &mut Coordinator<'_>) -> Result<bool> {
        if !self.fits_one_transaction() || coordinator.options.tuning.rebuild_views {
            return Ok(false);
        }
        let slow: Vec<&Statement> = self.statements.iter().filter(|statement| statement.may_read_rows()).collect();
        if slow.is_empty() && !mixes_rows_and_ddl(&self.statements) {
            return Ok(true);
        }
        // A partitioned table rejects `CONCURRENTLY`, and planning says so.
        let concurrent = slow.iter().filter(|index| index.needs_no_transaction()).filter_map(|index| index.target());
        let indexed = coordinator.session.resolve(concurrent.map(|table| &table.path)).await?;
        Ok(!coordinator.options.assumes_large()
            && slow.iter().all(|statement| !statement.relations.is_empty() && !matches!(statement.kind, Kind::Batch))
            && indexed.iter().flatten().all(|table| table.kind != 'p')
            && !coordinator.has_big_tables().await?)
    }

    /// Whether the file's only change is to block, in a database that can have no catalog and so no journal.
    /// The file can then run as written, since there is no transform to keep away from.
    async fn blocks_without_catalog(&self, coordinator: &mut Coordinator<'_>, plans: &[StatementPlan]) -> Result<bool> {
        Ok(self.records_itself()
            && !coordinator.options.tuning.allow_publish_all
            && self.statements.iter().filter(|one| one.is_change() && !one.is_implied).count() == 1
            && plans.iter().any(|one| one.plan.class == Class::Blocking)
            && catalog::publication_against_install(&mut coordinator.session).await?.is_some())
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

    /// A file that is held or kept must be one change with its row in the history, however small its tables.
    fn route_under(&self, options: &Options, route: Route) -> Result<Route> {
        match route {
            _ if !options.hold && options.tuning.keep_old.is_none() => Ok(route),
            Route::AsWritten | Route::Whole if self.records_itself() => Ok(Route::Whole),
            _ => Err(Error::refused(format!(
                "cannot hold {} or keep its old tables, since it does not run as one transaction",
                self.file.name
            ))
            .with_hint("Apply the folder up to that file without --hold and --keep-old, as --target does.")),
        }
    }

    fn fits_one_transaction(&self) -> bool {
        // An index of a small table comes out the same without `CONCURRENTLY`.
        let only_indexes = self.statements.iter().all(|one| matches!(one.kind, Kind::CreateIndex));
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
    if !statements.iter().any(Statement::sets_role) {
        return record;
    }
    let body = format!("BEGIN SET LOCAL session_authorization TO DEFAULT; SET LOCAL role TO DEFAULT; {record}; END");
    format!("DO {}", Literal(&body))
}
