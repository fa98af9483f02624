//! Keeps other runners out while a run lasts, without ever waiting for one that waits for us.
//!
//! sqlx's runner waits for its advisory lock inside a statement, which holds a snapshot. A transform
//! knows to pass over that snapshot. A concurrent index build or detach cannot, and ends only once the
//! statement has. So in that case alone the lock is given up, behind a barrier: a history row that
//! says "partly applied", on which sqlx's runner fails before it applies anything.

use std::time::Duration;

use sqlx::migrate::Migrate;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::history::History;
use crate::coordinator::Coordinator;
use crate::db::{Backoff, Session, pinned};
use crate::sql::SQLX;
use crate::{Error, Result};

/// Tells the barrier from the history's other rows.
pub(super) const IS_BARRIER: &str = "version = -1 AND NOT success AND description = 'pgrecast is applying migrations'";
const BARRIER: &str = "(version, success, description, checksum, execution_time) \
    VALUES (-1, false, 'pgrecast is applying migrations', '', -1)";
/// Keeps our own runners out even while sqlx's lock is given up. The keys spell "reca" and "migr".
const OWN_LOCK: &str = "SELECT pg_catalog.pg_try_advisory_lock(x'72656361'::int, x'6d696772'::int)";
const HELD_KEY: &str = "SELECT (classid::int8 << 32) | objid::int8 FROM pg_catalog.pg_locks
    WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()";
/// A session that waits for our lock, and for whose transaction a statement waits in turn.
const AWAITED_RUNNER: &str = "
    WITH locks AS MATERIALIZED (SELECT * FROM pg_catalog.pg_locks WHERE NOT granted OR pid = pg_catalog.pg_backend_pid())
    SELECT pg_catalog.min(runner.pid)
    FROM locks held
    JOIN locks runner USING (locktype, database, classid, objid, objsubid)
    JOIN locks build ON build.virtualxid = runner.virtualtransaction
    WHERE held.locktype = 'advisory' AND held.granted AND NOT runner.granted AND NOT build.granted";
const POLL: Duration = Duration::from_millis(100);

/// The right to apply migrations, which lasts as long as this value and the coordinator's session.
pub(super) struct Exclusion {
    /// It holds sqlx's lock, and is free to give it up while the coordinator's session is at work.
    session: Session,
    key: i64,
    is_locked: bool,
}

impl Exclusion {
    /// It never waits in the server for long, where it would hold a snapshot as sqlx's runner does.
    pub async fn acquire(coordinator: &mut Coordinator<'_>) -> Result<Self> {
        let mut patience = Patience::new(coordinator.options.wait);
        while !coordinator.session.scalar::<bool>(OWN_LOCK).await? {
            patience.pause().await?;
        }
        let mut session = coordinator.db.session().await?;
        // sqlx names its functions without their schema.
        session.execute("SET search_path = pg_catalog; SET lock_timeout = 10").await?;
        loop {
            match session.connection().lock().await.map_err(Error::from) {
                Err(error) if error.gave_way() => patience.pause().await?,
                result => break result?,
            }
        }
        let key = session.scalar(&format!("SET lock_timeout = 0; {HELD_KEY}")).await?;
        Ok(Self { session, key, is_locked: true })
    }

    /// Keeps the other runners out until `work` has ended. If that cannot be done, it drops the work.
    pub async fn during<T>(mut self, history: &History, work: impl Future<Output = Result<T>>) -> Result<T> {
        if history.exists {
            // A run that died may have left it.
            self.remove_barrier(history).await?;
        }
        let ended = CancellationToken::new();
        let work = async {
            let result = work.await;
            ended.cancel();
            Ok(result)
        };
        tokio::try_join!(work, self.watch(history, &ended))?.0
    }

    async fn watch(&mut self, history: &History, ended: &CancellationToken) -> Result<()> {
        while ended.run_until_cancelled(tokio::time::sleep(POLL)).await.is_some() {
            if !self.is_locked {
                self.try_to_lock(history).await?;
            } else if let Some(runner) = self.session.scalar::<Option<i32>>(AWAITED_RUNNER).await? {
                self.give_way(history, runner).await?;
            }
        }
        if !self.is_locked {
            self.remove_barrier(history).await?;
        }
        Ok(())
    }

    /// A runner beside a refinery folder has files of its own, so it needs no barrier.
    async fn give_way(&mut self, history: &History, runner: i32) -> Result<()> {
        if history.tool == &SQLX {
            tracing::warn!(
                "turning away the migration runner in session {runner}, since a concurrent step cannot end while it waits; \
                 it will report that migration -1 is partially applied, and can be started again"
            );
            history.create(&mut self.session).await?;
            self.session.execute(&format!("INSERT INTO {} {BARRIER}", history.table)).await?;
        }
        self.session.connection().unlock().await?;
        self.is_locked = false;
        Ok(())
    }

    /// It succeeds only after every runner in the queue has had its turn, and so has met the barrier.
    async fn try_to_lock(&mut self, history: &History) -> Result<()> {
        self.is_locked = self.session.scalar(&format!("SELECT pg_catalog.pg_try_advisory_lock({})", self.key)).await?;
        if self.is_locked {
            self.remove_barrier(history).await?;
        }
        Ok(())
    }

    async fn remove_barrier(&mut self, history: &History) -> Result<()> {
        if history.tool != &SQLX {
            return Ok(());
        }
        let rows = format!("FROM {} WHERE {IS_BARRIER}", history.table);
        // A role that only ever adds to the history need have no right to delete from it.
        if self.session.scalar(&format!("SELECT EXISTS (SELECT {rows})")).await? {
            self.session.execute(&pinned(&format!("DELETE {rows}"))).await?;
        }
        Ok(())
    }
}

/// How long to wait for another run.
struct Patience {
    limit: Option<Duration>,
    began: Instant,
    backoff: Backoff,
    has_waited: bool,
}

impl Patience {
    fn new(limit: Option<Duration>) -> Self {
        let backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
        Self { limit, began: Instant::now(), backoff, has_waited: false }
    }

    async fn pause(&mut self) -> Result<()> {
        if self.limit.is_some_and(|limit| self.began.elapsed() >= limit) {
            return Err(Error::busy("could not start: another run of the migrations is under way")
                .with_hint("Try again when it has ended."));
        }
        if !std::mem::replace(&mut self.has_waited, true) {
            tracing::info!("waiting for another run of the migrations");
        }
        self.backoff.pause().await;
        Ok(())
    }
}
