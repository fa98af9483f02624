//! Takes one change from its text to its end: classify, lock, check again, register, follow.

mod aside;
mod confinement;
mod direct;
mod journal;
mod lockout;
mod patience;
mod preview;
mod register;
mod rerun;
mod routines;
mod rows;
mod runner;
mod script;
mod submission;
mod temporary;
mod unfinished;
mod waste;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use sqlx::PgConnection;
use tokio::time::Instant;
use uuid::Uuid;

pub(crate) use journal::Journal;
pub(crate) use lockout::root_names;
pub(crate) use patience::Patience;
pub(crate) use runner::ensure_completed;
pub(crate) use submission::run_submission;

use crate::db::{Database, Session, Settings, catalog};
use crate::failpoint::failpoint;
use crate::guard::Guard;
use crate::lease::Kind;
use crate::model::{Options, State, schemas};
use crate::plan::{KEPT, Planned, Sizes, Strategy, plan_change};
use crate::registry::{self, Selection};
use crate::sql::Statement;
use crate::{Class, ErrorKind, Result, worker};

/// What became of one statement.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The statement.
    pub sql: String,
    /// How it ran.
    pub class: Class,
    /// The change that it was registered as.
    pub id: Option<Uuid>,
    /// [`State::Completed`], unless it was held or detached.
    pub state: State,
    /// What else is worth knowing.
    pub notes: Vec<String>,
}

/// Records in a statement's own transaction that the statement has run.
#[async_trait]
pub(crate) trait Checkpoint: Sync {
    /// Runs before the statement, while no lock blocks the application.
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()>;

    /// Runs after the statement, for what depends on its effect.
    async fn amend(&self, _session: &mut Session, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Runs before a statement that commits by itself, and so cannot be recorded until afterwards.
    async fn announce(&self, _session: &mut Session, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Runs in the transaction that registers or joins a change for the statement, which then runs none of the above.
    async fn register(&self, _connection: &mut PgConnection, _id: Uuid) -> Result<()> {
        Ok(())
    }
}

/// How a change is recorded, so that a caller that dies can tell afterwards whether it happened.
#[derive(Clone, Copy)]
pub(crate) struct Receipt<'a> {
    /// Its id, if it gets registered.
    pub id: Uuid,
    pub checkpoint: &'a dyn Checkpoint,
    /// How many statements of its program come before it.
    pub position: usize,
}

pub(crate) struct Coordinator<'a> {
    pub db: &'a Database,
    pub options: &'a Options,
    pub session: Session,
    /// The session's settings, which a script's `SET` statements change.
    pub settings: Settings,
    /// Those with which it began.
    first_settings: Settings,
    submission: Option<submission::Submitted<'a>>,
    guard: Guard,
    ledger: rerun::Ledger,
    /// How often in a row a table's lock has ended before the registration.
    lapses: u32,
}

impl<'a> Coordinator<'a> {
    pub async fn new(db: &'a Database, options: &'a Options) -> Result<Self> {
        options.validate()?;
        Self::in_session(db, options, db.session().await?, db.settings().clone()).await
    }

    /// One that works under the settings of another session.
    pub async fn with_settings(
        db: &'a Database,
        options: &'a Options,
        values: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut session = db.session_with(&Settings::default()).await?;
        let settings = Settings::adopt(&mut session, values).await?;
        Self::in_session(db, options, session, settings).await
    }

    /// `session` must have `settings`.
    async fn in_session(db: &'a Database, options: &'a Options, session: Session, settings: Settings) -> Result<Self> {
        if let Some(window) = &options.window {
            db.check_zone(&window.zone).await?;
        }
        Ok(Self {
            db,
            options,
            session,
            first_settings: settings.clone(),
            settings,
            submission: None,
            guard: Default::default(),
            ledger: Default::default(),
            lapses: 0,
        })
    }

    /// Runs one statement, a transaction, or several statements that take effect together.
    async fn change(&mut self, statements: &[Statement], receipt: Receipt<'_>) -> Result<Vec<Outcome>> {
        self.run_unit(statements, receipt, false).await
    }

    /// Runs statements that are known to be quick, in one transaction.
    pub async fn run_as_written(&mut self, statements: &[Statement], receipt: Receipt<'_>) -> Result<Vec<Outcome>> {
        self.run_unit(statements, receipt, true).await
    }

    /// Tries until no other change is in the way, or the caller's patience has run out.
    async fn run_unit(
        &mut self,
        statements: &[Statement],
        receipt: Receipt<'_>,
        is_quick: bool,
    ) -> Result<Vec<Outcome>> {
        let began = Instant::now();
        self.lapses = 0;
        loop {
            let patience = self.options.wait.unwrap_or_default().saturating_sub(began.elapsed());
            let mut signal = (!patience.is_zero()).then(|| self.db.signal());
            let attempt = match is_quick {
                true => self.try_as_written(statements, receipt).await.map(Some),
                false => Box::pin(self.attempt(statements, receipt, patience)).await,
            };
            match (attempt, &mut signal) {
                (Ok(Some(outcomes)), _) => return Ok(outcomes),
                (Ok(None), _) => tracing::debug!("the plan is out of date"),
                (Err(error), Some(signal)) if error.is_taken() => {
                    signal.wait(patience.min(Duration::from_secs(10))).await
                }
                (Err(mut error), _) => {
                    if error.is_taken() && self.options.wait.is_none() {
                        error = error.also_hinting("To wait for it instead, give --wait a time, such as \"10m\".");
                    }
                    return Err(statements.iter().fold(error, |error, first| error.at(&first.location)));
                }
            }
        }
    }

    /// Returns `None` if the table changed under it or its lock ended, and nothing was done.
    async fn attempt(
        &mut self,
        statements: &[Statement],
        receipt: Receipt<'_>,
        patience: Duration,
    ) -> Result<Option<Vec<Outcome>>> {
        if let Some(outcomes) = self.join_duplicate(statements, receipt).await? {
            return Ok(Some(outcomes));
        }
        let planned = self.plan(statements).await?;
        if !planned.rewrites() {
            return self.run_in_place(statements, planned, receipt, patience).await;
        }
        if let Err(error) = self.db.install(self.options.tuning.allow_publish_all).await {
            // Where no catalog can be installed, there is no transform for plain DDL to keep away from.
            let is_plain = error.kind() == ErrorKind::Refused && !matches!(planned.strategy, Strategy::Transform(_));
            if is_plain && !catalog::exists(self.db.pool()).await? {
                return self.run_directly(statements, &planned, receipt).await;
            }
            return Err(error);
        }
        let (tables, locks) = (planned.tables, &[Kind::Transform, Kind::View]);
        let leases = self.lock_tables(&tables, locks, patience).await?;
        // The table may have changed between the first look and the lock.
        if self.find_duplicate(statements).await?.is_some() {
            return Ok(None);
        }
        let planned = self.plan(statements).await?;
        if !planned.rewrites() || planned.tables != tables {
            return Ok(None);
        }
        self.ensure_unclaimed(&planned).await?;
        if !matches!(planned.strategy, Strategy::Transform(_)) {
            return self.run_directly(statements, &planned, receipt).await;
        }
        let registered = self.register(statements, &planned, receipt, &leases).await?;
        lockout::release(leases).await;
        self.follow_if(registered, statements, &planned, receipt.id).await
    }

    async fn run_in_place(
        &mut self,
        statements: &[Statement],
        mut planned: Planned,
        receipt: Receipt<'_>,
        patience: Duration,
    ) -> Result<Option<Vec<Outcome>>> {
        let _view_leases = self.spare_pending_transforms(statements, &planned, patience).await?;
        if planned.class() != Class::Online {
            return self.run_directly(statements, &planned, receipt).await;
        }
        self.db.install(self.options.tuning.allow_publish_all).await?;
        self.ensure_unclaimed(&planned).await?;
        self.go_on_after_earlier_batches(statements, &mut planned).await?;
        let registered = self.register(statements, &planned, receipt, &[]).await?;
        self.follow_if(registered, statements, &planned, receipt.id).await
    }

    async fn plan(&mut self, statements: &[Statement]) -> Result<Planned> {
        self.session.check_tenant(statements).await?;
        let planned = plan_change(&mut self.session, &self.options.tuning, statements, Sizes::of(self.options)).await?;
        // The plan of the whole script may not have known this class, as when the change follows a DO block.
        let is_judged = !self.options.denied.is_empty() || self.options.throttle.disk().is_some();
        if let Some(first) = statements.iter().find(|own| !own.is_implied).filter(|_| is_judged) {
            let plan = planned.describe(&mut self.session, first, self.options).await?;
            self.options.refuse_denied([&plan])?;
            plan.refusal.map_or(Ok(()), Err)?;
        }
        match planned.refusal_under(self.options) {
            Some(refusal) if !self.options.may_block() => Err(refusal),
            _ if self.options.hold && planned.class() != Class::Transform => Err(unfinished::not_holdable()),
            _ => Ok(planned),
        }
    }

    async fn follow_if(
        &self,
        registered: bool,
        statements: &[Statement],
        planned: &Planned,
        id: Uuid,
    ) -> Result<Option<Vec<Outcome>>> {
        if !registered {
            return Ok(None);
        }
        failpoint!("registered");
        self.report(id, statements, planned.class(), planned.notes.clone()).await.map(Some)
    }

    /// Follows a change, and corrects its plan's notes if it has ended without the way back that was asked for.
    async fn report(
        &self,
        id: Uuid,
        statements: &[Statement],
        class: Class,
        mut notes: Vec<String>,
    ) -> Result<Vec<Outcome>> {
        let state = self.follow(id).await?;
        if state == State::Completed
            && self.options.tuning.keep_old.is_some()
            && let Some(way_back) =
                registry::statuses(self.db.pool(), Selection::One(schemas::way_back(id))).await?.pop()
            && let Some(cause) = way_back.error
        {
            notes.retain(|note| !note.starts_with(KEPT));
            notes.push(format!("The change cannot be reverted: {cause}."));
        }
        Ok(outcomes(statements, class, Some(id), &state, &notes))
    }

    /// Sees a registered change to its end, unless it is to be left to a monitor.
    pub async fn follow(&self, id: Uuid) -> Result<State> {
        match self.submission {
            Some(_) => submission::complete(self.db, id, self.options).await.map(|()| State::Completed),
            None => Ok(worker::follow(self.db, id, self.options).await?.state),
        }
    }

    /// Whether any table of the database is big.
    pub async fn has_big_tables(&mut self) -> Result<bool> {
        Ok(!self.guard.big_tables(&mut self.session).await?.is_empty())
    }
}

/// The notes go with the first statement.
fn outcomes(statements: &[Statement], class: Class, id: Option<Uuid>, state: &State, notes: &[String]) -> Vec<Outcome> {
    let mut notes = notes.to_vec();
    let outcome = |one: &Statement| Outcome {
        sql: one.sql.clone(),
        class,
        id,
        state: state.clone(),
        notes: std::mem::take(&mut notes),
    };
    statements.iter().filter(|one| !one.is_implied).map(outcome).collect()
}
