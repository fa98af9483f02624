//! Runs statements as they are written, under a short lock timeout and the guard, with retries.

use async_trait::async_trait;
use tracing::Instrument;

use super::lockout::Defences;
use super::routines::ends_transactions;
use super::waste::Waste;
use super::{Coordinator, Outcome, Receipt, confinement, outcomes};
use crate::db::{Contender, Database, Reason, Session, Settings, millis};
use crate::error::SqlState;
use crate::guard::{Stopped, Watch, Work};
use crate::model::{ChangeKind, Lock, State};
use crate::plan::{Planned, locks_as_written};
use crate::schema::Fingerprint;
use crate::sql::{Kind, Statement, Verb};
use crate::{Class, Error, ErrorKind, Result};

/// The server's two ways of saying that a statement cannot be part of a transaction.
const NEEDS_NO_TRANSACTION: [SqlState; 2] = [SqlState::ActiveTransaction, SqlState::InvalidTransactionTermination];

impl Coordinator<'_> {
    /// Returns `None` if the tables are no longer as they were planned.
    pub(super) async fn run_directly(
        &mut self,
        statements: &[Statement],
        planned: &Planned,
        receipt: Receipt<'_>,
    ) -> Result<Option<Vec<Outcome>>> {
        let ran = match &planned.aside {
            Some(aside) => Box::pin(self.set_aside(statements, planned, aside, receipt)).await,
            None => self.transact(statements, &planned.locks, planned.fingerprint.as_ref(), receipt).await,
        };
        match ran {
            Ok(ran) => Ok(ran.then(|| outcomes(statements, planned.class(), None, &State::Completed, &planned.notes))),
            // A transform's functions depend on the key, so the server refuses to drop or retype it.
            Err(error) if error.is(SqlState::DependentObjectsStillExist) || error.is(SqlState::FeatureNotSupported) => {
                let pending = self.claimants(&planned.tables, &ChangeKind::Transform).await?;
                Err(pending
                    .first()
                    .map_or(error, |pending| pending.in_the_way_of("change or drop what a transform relies on")))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn try_as_written(
        &mut self,
        statements: &[Statement],
        receipt: Receipt<'_>,
    ) -> Result<Vec<Outcome>> {
        let _view_leases = self.spare_named_transforms(statements).await?;
        let locks = locks_as_written(&mut self.session, statements.iter()).await?;
        self.transact(statements, &locks, None, receipt).await?;
        Ok(outcomes(statements, Class::Direct, None, &State::Completed, &[]))
    }

    /// Makes the settings for the session.
    pub(super) async fn set(&mut self, statements: &[Statement]) -> Result<Vec<Outcome>> {
        for statement in statements {
            self.session.execute(&statement.for_session()).await.map_err(|error| error.at(&statement.location))?;
            self.adopt_settings(std::slice::from_ref(statement)).await?;
        }
        Ok(outcomes(statements, Class::Direct, None, &State::Completed, &[]))
    }

    /// Forgets whatever the statements so far have set.
    pub async fn reset(&mut self) -> Result<()> {
        self.settings = self.first_settings.clone();
        self.settings.restore(&mut self.session).await
    }

    async fn adopt_settings(&mut self, statements: &[Statement]) -> Result<()> {
        for statement in statements {
            if let Kind::Setting { name, .. } = &statement.kind {
                let settings = self.settings.after_set(&mut self.session, name.as_deref()).await;
                self.settings = settings.map_err(|error| error.at(&statement.location))?;
            }
        }
        Ok(())
    }

    /// Says whether it ran, which it does unless the fingerprint has moved.
    pub(super) async fn transact(
        &mut self,
        statements: &[Statement],
        locks: &[Lock],
        fingerprint: Option<&Fingerprint>,
        receipt: Receipt<'_>,
    ) -> Result<bool> {
        if let [statement] = statements
            && ends_transactions(&mut self.session, statement).await?
        {
            return self.run_alone(statement, receipt).await.map(|()| true);
        }
        let (tuning, defences) = (&self.options.tuning, self.defences().await?);
        let mut contender = Contender::new(tuning.lock_timeout, &Reason::default()).for_at_most(tuning.retry_for);
        let mut waste = Waste::new(statements);
        let transaction = Transaction::new(statements, locks, fingerprint, receipt, &defences);
        loop {
            contender.await_turn(&mut self.session, locks).await?;
            let error = match self.try_transaction(&transaction, &contender, &mut waste).await {
                Ok(ran) => return self.adopt_settings(statements).await.map(|()| ran),
                Err(error) => defences.explain(error),
            };
            if let [statement] = statements
                && NEEDS_NO_TRANSACTION.iter().any(|&state| error.is(state))
            {
                return self.run_alone(statement, receipt).await.map(|()| true);
            }
            if error.gave_way() {
                waste.check(&error).map_err(|stop| error.location().into_iter().fold(stop, Error::at))?;
            }
            contender.retry(&mut self.session, error).await?;
        }
    }

    async fn try_transaction(
        &mut self,
        transaction: &Transaction<'_>,
        contender: &Contender,
        waste: &mut Waste,
    ) -> Result<bool> {
        let watch = if transaction.is_guarded() { self.watch().await? } else { None };
        let mut running = None;
        let attempt =
            Attempt { db: self.db, transaction, contender, settings: &self.settings, waste, running: &mut running };
        let ran = match self.guard.run(watch, &mut self.session, attempt).await {
            Ok(ran) => ran?,
            Err(Stopped(error)) => return Err(running.map(|one| &one.location).into_iter().fold(error, Error::at)),
        };
        match transaction.ending {
            _ if !ran => self.session.rollback().await?,
            Some(ending) => run_written(&mut self.session, ending, &ending.sql).await?,
            None => drop(self.session.execute("COMMIT").await?),
        }
        Ok(ran)
    }

    async fn watch(&mut self) -> Result<Option<Watch>> {
        if self.options.allow_blocking {
            return Ok(None);
        }
        self.guard.prepare(self.db, &mut self.session).await
    }

    /// Once only, since part of it may have committed when it fails.
    async fn run_alone(&mut self, statement: &Statement, receipt: Receipt<'_>) -> Result<()> {
        self.defences().await?.check_words(&mut self.session, std::slice::from_ref(statement)).await?;
        Box::pin(confinement::check_code(self.db, &mut self.session, std::slice::from_ref(statement))).await?;
        receipt.checkpoint.announce(&mut self.session, &self.settings).await?;
        // A plain VACUUM locks a table only to shorten it, and gives way to whoever waits.
        let gives_way = statement.verb == Verb::Vacuum && matches!(statement.kind, Kind::NotAnalysed);
        let watch = if gives_way { None } else { self.watch().await? };
        self.session.execute(&format!("SET lock_timeout = {}", millis(self.options.tuning.lock_timeout))).await?;
        let result = self.guard.run(watch, &mut self.session, Alone(statement)).await;
        let result = result.map_err(|Stopped(error)| partly_committed(error).at(&statement.location))?;
        self.session.execute("SET lock_timeout = 0").await?;
        result?;
        self.session.execute("BEGIN").await?;
        receipt.checkpoint.write(&mut self.session, &self.settings).await?;
        receipt.checkpoint.amend(&mut self.session, &self.settings).await?;
        self.session.execute("COMMIT").await.map(drop)
    }
}

/// A refusal would promise that nothing was changed.
fn partly_committed(error: Error) -> Error {
    let detail =
        format!("{} It commits by itself, and what it had committed stays.", error.detail().unwrap_or_default());
    error.with_kind(ErrorKind::Failed).with_detail(detail)
}

/// Statements that run as one transaction.
struct Transaction<'a> {
    /// `BEGIN` and `SET TRANSACTION`, which must come before any query.
    opening: &'a [Statement],
    body: &'a [Statement],
    /// The user's own `COMMIT` or `ROLLBACK`.
    ending: Option<&'a Statement>,
    locks: &'a [Lock],
    fingerprint: Option<&'a Fingerprint>,
    receipt: Receipt<'a>,
    defences: &'a Defences<'a>,
}

impl<'a> Transaction<'a> {
    fn new(
        statements: &'a [Statement],
        locks: &'a [Lock],
        fingerprint: Option<&'a Fingerprint>,
        receipt: Receipt<'a>,
        defences: &'a Defences<'a>,
    ) -> Self {
        let is_opening =
            |statement: &&Statement| matches!(statement.kind, Kind::Begin) || statement.verb == Verb::SetTransaction;
        let (opening, rest) = statements.split_at(statements.iter().take_while(is_opening).count());
        let (body, ending) = match rest {
            [body @ .., last] if matches!(last.kind, Kind::Commit | Kind::Rollback) => (body, Some(last)),
            body => (body, None),
        };
        Self { opening, body, ending, locks, fingerprint, receipt, defences }
    }

    /// A refresh runs as written only if its view is empty or new, and so has no readers yet.
    fn is_guarded(&self) -> bool {
        !matches!(self.body, [Statement { kind: Kind::Refresh, .. }])
    }

    fn commits(&self) -> bool {
        self.ending.is_none_or(|ending| matches!(ending.kind, Kind::Commit))
    }
}

/// One try at a transaction, up to its commit.
struct Attempt<'a, 'b> {
    db: &'a Database,
    transaction: &'a Transaction<'b>,
    contender: &'a Contender,
    settings: &'a Settings,
    waste: &'a mut Waste,
    /// The statement that was sent last.
    running: &'a mut Option<&'b Statement>,
}

#[async_trait]
impl Work for Attempt<'_, '_> {
    /// False if the fingerprint has moved.
    type Output = Result<bool>;

    fn may_write_rows(&self) -> bool {
        self.waste.may_write
    }

    async fn perform(mut self, session: &mut Session) -> Result<bool> {
        let result = self.run_body(session).await;
        if result.is_err() {
            // If the connection has broken, the statement's own error says so.
            let _ = self.waste.roll_back(session).await;
        }
        result
    }
}

impl Attempt<'_, '_> {
    async fn run_body(&mut self, session: &mut Session) -> Result<bool> {
        let Transaction { opening, body, locks, fingerprint, receipt, .. } = *self.transaction;
        let begin = if opening.first().is_some_and(|first| matches!(first.kind, Kind::Begin)) { "" } else { "BEGIN;" };
        let opening: String = opening.iter().map(|statement| format!("{}\n;", statement.sql)).collect();
        let limits = self.contender.seize(&[]);
        self.waste.begin(session, &format!("{begin} {opening} {limits}")).await?;
        if !locks.is_empty() {
            session.execute(&format!("{}; {limits}", Contender::prelude(locks))).await?;
        }
        receipt.checkpoint.write(session, self.settings).await?;
        // All the locks are taken under one deadline, and no sooner than the first is needed.
        let first_to_lock = body.iter().position(Statement::takes_locks).unwrap_or(0);
        for (index, statement) in body.iter().enumerate() {
            if index == first_to_lock {
                if !locks.is_empty() {
                    self.contender.take(session, locks).await?;
                }
                // Under the lock, nothing can turn the statement into a rewrite any more.
                if let Some(fingerprint) = fingerprint
                    && !session.scalar::<bool>(&format!("SELECT {}", fingerprint.condition())).await?
                {
                    return Ok(false);
                }
            }
            let sql = match statement.kind {
                Kind::CreateIndex => statement.retarget(|_| None),
                // A dump begins by turning the timeouts off.
                Kind::Setting { .. } => format!("{}\n;{limits}", statement.sql),
                _ => statement.sql.clone(),
            };
            // Deferred triggers would otherwise run in the commit, which nothing watches.
            let is_last = index + 1 == body.len() && self.transaction.commits();
            let after = if is_last { "SET CONSTRAINTS ALL IMMEDIATE" } else { "" };
            *self.running = Some(statement);
            run_written(session, statement, &format!("{sql}\n;{after}")).await?;
        }
        if self.transaction.commits() {
            self.transaction.defences.check_effect(session).await?;
            Box::pin(confinement::check_effect(self.db, session, body)).await?;
        }
        receipt.checkpoint.amend(session, self.settings).await.map(|()| true)
    }
}

/// A statement outside any transaction.
struct Alone<'a>(&'a Statement);

#[async_trait]
impl Work for Alone<'_> {
    type Output = Result<()>;

    fn may_write_rows(&self) -> bool {
        true
    }

    async fn perform(self, session: &mut Session) -> Result<()> {
        run_written(session, self.0, &self.0.sql).await
    }
}

/// sqlx logs the server's notices. The span tells those about the user's statement from those about ours.
async fn run_written(session: &mut Session, statement: &Statement, sql: &str) -> Result<()> {
    session.check_tenant(std::slice::from_ref(statement)).await?;
    let result = session.execute(sql).instrument(tracing::info_span!("server")).await;
    result.map(drop).map_err(|error| error.at(&statement.location))
}
