//! Runs statements as they are written, under a short lock timeout, with retries.

use tracing::Instrument;

use super::{Coordinator, Outcome, Receipt, outcomes};
use crate::db::{Contender, Lock, Reason, millis};
use crate::plan::{Planned, locks_of};
use crate::registry::TRANSFORM;
use crate::schema::Fingerprint;
use crate::sql::{Kind, Path, Statement};
use crate::{Class, Result, State};

/// The server's two ways of saying that a statement cannot be part of a transaction.
const NEEDS_NO_TRANSACTION: [&str; 2] = ["25001", "2D000"];

impl Coordinator<'_> {
    /// Returns `None` if the tables are no longer as they were planned.
    pub(super) async fn run_directly(
        &mut self,
        statements: &[Statement],
        planned: &Planned,
        receipt: Receipt<'_>,
    ) -> Result<Option<Vec<Outcome>>> {
        match self.transact(statements, &planned.locks, planned.fingerprint.as_ref(), receipt).await {
            Ok(ran) => Ok(ran.then(|| outcomes(statements, planned.class(), None, &State::Completed, &planned.notes))),
            // What a transform reads the key with is in the way.
            Err(error) if error.detail().is_some_and(|detail| detail.contains("recast_")) => {
                let pending = self.claimants(&planned.tables, TRANSFORM).await?;
                Err(pending
                    .first()
                    .map_or(error, |pending| pending.in_the_way_of("change or drop what a transform relies on")))
            }
            Err(error) => Err(error),
        }
    }

    /// Runs statements that are known to be quick, in one transaction.
    pub async fn run_quickly(&mut self, statements: &[Statement], receipt: Receipt<'_>) -> Result<Vec<Outcome>> {
        let locking =
            statements.iter().filter(|statement| statement.relations.iter().any(|mention| mention.lock.is_some()));
        let paths: Vec<&Path> =
            locking.clone().flat_map(|statement| &statement.relations).map(|mention| &mention.path).collect();
        let mut relations = self.session.resolve(&paths).await?.into_iter();
        let mut locks: Vec<Lock> = Vec::new();
        for statement in locking {
            let own = locks_of(statement, &relations.by_ref().take(statement.relations.len()).collect::<Vec<_>>());
            locks.extend(own.into_iter().filter(|lock| !locks.contains(lock)).collect::<Vec<_>>());
        }
        self.transact(statements, &locks, None, receipt).await?;
        Ok(outcomes(statements, Class::Direct, None, &State::Completed, &[]))
    }

    pub async fn set(&mut self, statement: &Statement) -> Result<Vec<Outcome>> {
        self.session.execute(&statement.for_session()).await.map_err(|error| error.at(&statement.location))?;
        self.adopt_settings(std::slice::from_ref(statement)).await?;
        Ok(outcomes(std::slice::from_ref(statement), Class::Direct, None, &State::Completed, &[]))
    }

    /// Forgets whatever the statements so far have set.
    pub async fn reset(&mut self) -> Result<()> {
        self.settings = self.db.settings().clone();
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
    async fn transact(
        &mut self,
        statements: &[Statement],
        locks: &[Lock],
        fingerprint: Option<&Fingerprint>,
        receipt: Receipt<'_>,
    ) -> Result<bool> {
        let tuning = &self.options.tuning;
        let mut contender = Contender::new(tuning.lock_timeout, &Reason::default()).for_at_most(tuning.retry_for);
        loop {
            contender.await_turn(&mut self.session, locks).await?;
            match (self.try_transaction(statements, &contender, locks, fingerprint, receipt).await, statements) {
                (Ok(ran), _) => return self.adopt_settings(statements).await.map(|()| ran),
                (Err(error), [statement]) if NEEDS_NO_TRANSACTION.iter().any(|code| error.is(code)) => {
                    return self.run_alone(statement, receipt).await.map(|()| true);
                }
                (Err(error), _) => contender.retry(&mut self.session, error).await?,
            }
        }
    }

    async fn try_transaction(
        &mut self,
        statements: &[Statement],
        contender: &Contender,
        locks: &[Lock],
        fingerprint: Option<&Fingerprint>,
        receipt: Receipt<'_>,
    ) -> Result<bool> {
        let is_opening = |one: &&Statement| {
            matches!(one.kind, Kind::Begin) || (one.begins_with(&["set"]) && one.says(&["transaction"]))
        };
        let (opening, body) = statements.split_at(statements.iter().take_while(is_opening).count());
        let opening: String = opening.iter().map(|statement| format!("{}\n;", statement.sql)).collect();
        let prelude = if locks.is_empty() { String::new() } else { Contender::prelude(locks) };
        self.session.execute(&format!("BEGIN; {opening} {prelude}; {}", contender.seize(&[]))).await?;
        if let Some(checkpoint) = receipt.checkpoint {
            checkpoint.write(&mut self.session, &self.settings).await?;
        }
        // All the locks are taken under one deadline, and no sooner than the first is needed.
        let first_to_lock =
            body.iter().position(|one| one.relations.iter().any(|mention| mention.lock.is_some())).unwrap_or(0);
        for (index, statement) in body.iter().enumerate() {
            if index == first_to_lock {
                if !locks.is_empty() {
                    contender.take(&mut self.session, locks).await?;
                }
                // Under the lock, nothing can turn the statement into a rewrite any more.
                if let Some(fingerprint) = fingerprint
                    && !fingerprint.holds(&mut self.session).await?
                {
                    return self.session.rollback().await.map(|()| false);
                }
            }
            let sql = if matches!(statement.kind, Kind::CreateIndex { .. }) {
                statement.retarget(|_| None)
            } else {
                statement.sql.clone()
            };
            let after = match statement.kind {
                Kind::Commit | Kind::Rollback => String::new(),
                _ if index + 1 == body.len() => "COMMIT".to_owned(),
                // A dump begins by turning the timeouts off.
                Kind::Setting { .. } => contender.seize(&[]),
                _ => String::new(),
            };
            self.run_written(statement, &format!("{sql}\n;{after}")).await?;
        }
        if body.is_empty() {
            self.session.execute("COMMIT").await?;
        }
        Ok(true)
    }

    /// sqlx logs the server's notices. The span tells those about the user's statement from those about ours.
    async fn run_written(&mut self, statement: &Statement, sql: &str) -> Result<()> {
        let result = self.session.execute(sql).instrument(tracing::info_span!("server")).await;
        result.map(drop).map_err(|error| error.at(&statement.location))
    }

    /// Once only, since part of it may have committed when it fails.
    async fn run_alone(&mut self, statement: &Statement, receipt: Receipt<'_>) -> Result<()> {
        self.session
            .execute(&format!("ROLLBACK; SET lock_timeout = {}", millis(self.options.tuning.lock_timeout)))
            .await?;
        let result = self.run_written(statement, &statement.sql).await;
        self.session.execute("SET lock_timeout = 0").await?;
        result?;
        if let Some(checkpoint) = receipt.checkpoint {
            self.session.execute("BEGIN").await?;
            checkpoint.write(&mut self.session, &self.settings).await?;
            self.session.execute("COMMIT").await?;
        }
        Ok(())
    }
}
