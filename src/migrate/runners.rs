//! Keeps other runners out while a run lasts, without ever waiting for one that waits for us.
//!
//! The runners of sqlx, golang-migrate and Prisma wait for their advisory lock inside a statement, which
//! holds a snapshot. A transform knows to pass over that snapshot. A concurrent index build or detach
//! cannot, and ends only once the statement has. So in that case alone the lock is given up, behind a
//! barrier: a history row that says "partly applied", on which the runner fails before it applies anything.
//! Flyway's runner tries for the lock once a second inside one transaction, which holds up a build in the same way.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::file::File;
use super::folder::Contents;
use super::history::History;
use super::tools::Barrier;
use crate::Result;
use crate::coordinator::{Coordinator, Patience};
use crate::db::{Session, pinned};
use crate::sql::{Ident, Literal};

/// Keeps our own runners out even if the tool has no lock, or while that is given up. The keys spell "reca" and "migr".
const OWN_KEYS: &str = "x'72656361'::int, x'6d696772'::int";
/// The first key of the lock on one schema of a fleet. It spells "rten".
const TENANT_KEY: &str = "x'7274656e'::int";
/// Shows a transform whose waiters are [runners](crate::db::WAITING_RUNNERS). The keys spell "reca" and "tool".
const SIGN: &str = "SELECT pg_catalog.pg_advisory_lock_shared(x'72656361'::int, x'746f6f6c'::int)";
/// A session that waits for our lock, and for whose transaction a statement waits in turn.
const AWAITED_RUNNER: &str = "
    WITH locks AS MATERIALIZED (SELECT * FROM pg_catalog.pg_locks WHERE NOT granted OR pid = pg_catalog.pg_backend_pid())
    SELECT pg_catalog.min(runner.pid)
    FROM locks held
    JOIN locks runner USING (locktype, database, classid, objid, objsubid)
    JOIN locks build ON build.virtualxid = runner.virtualtransaction
    WHERE held.locktype = 'advisory' AND held.granted AND NOT runner.granted AND NOT build.granted";
const POLL: Duration = Duration::from_millis(100);
/// How often the history is read, to learn whether the last file has taken effect.
const HISTORY_POLL: Duration = Duration::from_secs(1);
/// How long the lock is left free for a runner that tries for it once a second.
const POLLERS_TURN: Duration = Duration::from_secs(5);

/// Says what a run that takes long means for an application that starts meanwhile.
pub(super) fn announce_exclusion(contents: &Contents) {
    if let Some(patience) = contents.format.setup().runners_patience {
        tracing::info!(
            "{}'s own runner is kept out until the last file has taken effect; one that starts meanwhile gives up after {patience} by default",
            contents.tool.profile().name
        );
    }
}

/// Keeps our other runners out for as long as the coordinator's session lasts. Returns the patience that is left.
pub(super) async fn await_turn(coordinator: &mut Coordinator<'_>) -> Result<Patience> {
    let mut patience = Patience::new(coordinator.options.wait, "another run of the migrations".to_owned());
    let own = format!("SELECT pg_try_advisory_lock{}({OWN_KEYS})", mode(coordinator));
    let of_schema =
        |schema: &Ident| format!("SELECT pg_try_advisory_lock({TENANT_KEY}, hashtext({}))", Literal(schema.as_str()));
    for lock in std::iter::once(own).chain(coordinator.db.tenant().map(of_schema)) {
        while !coordinator.session.scalar::<bool>(&lock).await? {
            patience.pause().await?;
        }
    }
    Ok(patience)
}

/// The end of the names of the lock functions. The schemas of a fleet share their database's locks, so
/// that they run side by side and still keep every other runner out.
fn mode(coordinator: &Coordinator<'_>) -> &'static str {
    if coordinator.db.tenant().is_some() { "_shared" } else { "" }
}

/// The tool's own advisory lock.
pub(super) struct ToolLock {
    /// It is free to give the lock up while the coordinator's session is at work.
    session: Session,
    mode: &'static str,
    /// The keys that are held.
    keys: Vec<i64>,
    given_up: Vec<i64>,
    barrier: Option<Barrier>,
    /// The transaction of the polling runner that the lock is given up for, and since when.
    poller: Option<(String, Instant)>,
    /// The transactions that have had such a turn.
    tried: HashSet<String>,
}

/// A transaction that holds up a concurrent step, and may be trying for the lock.
#[derive(Deserialize)]
struct Poller {
    pid: i32,
    transaction: String,
    is_certain: bool,
}

impl ToolLock {
    /// There is none if the tool takes no lock.
    /// It never waits in the server for long, where it would hold a snapshot as the tool's runner does.
    pub async fn take(
        coordinator: &mut Coordinator<'_>,
        history: &History<'_>,
        mut patience: Patience,
    ) -> Result<Option<Self>> {
        let database: String = coordinator.session.scalar("SELECT pg_catalog.current_database()::text").await?;
        let format = &history.contents.format;
        let keys = format.locks(&database, &history.table);
        if keys.is_empty() {
            return Ok(None);
        }
        let (mut session, mode) = (coordinator.db.session().await?, mode(coordinator));
        for key in &keys {
            // A short wait takes a place in the queue, which a mere try would not.
            let lock = format!("SET LOCAL lock_timeout = 10; SELECT pg_catalog.pg_advisory_lock{mode}({key})");
            loop {
                match session.execute(&lock).await {
                    Err(error) if error.gave_way() => patience.pause().await?,
                    result => break result.map(drop)?,
                }
            }
        }
        session.execute(SIGN).await?;
        let barrier = format.barrier(&history.table);
        Ok(Some(Self { session, mode, keys, given_up: Vec::new(), barrier, poller: None, tried: HashSet::new() }))
    }

    /// Keeps the other runners out until the history records `last`, or `work` has ended. If that cannot be done, it
    /// drops the work. What remains after the last file, such as a validation, is nothing that a runner would repeat.
    pub async fn during<T>(
        mut self,
        history: &History<'_>,
        last: Option<&File>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if history.exists {
            // A run that died may have left it.
            self.lower_barrier(history).await?;
        }
        let Some(last) = last else {
            self.release(history).await?;
            return work.await;
        };
        // A repeatable file may have rows of earlier runs.
        let earlier = self.count_rows(history, last).await?;
        let ended = CancellationToken::new();
        let work = async {
            let result = work.await;
            ended.cancel();
            Ok(result)
        };
        tokio::try_join!(work, self.watch(history, last, earlier, &ended))?.0
    }

    async fn watch(
        &mut self,
        history: &History<'_>,
        last: &File,
        earlier: usize,
        ended: &CancellationToken,
    ) -> Result<()> {
        let (mut read_at, mut has_announced) = (Instant::now(), false);
        while ended.run_until_cancelled(tokio::time::sleep(POLL)).await.is_some() {
            if !self.given_up.is_empty() {
                self.try_to_lock(history).await?;
            } else if let Some(runner) = self.awaited_runner().await? {
                self.give_way(history, runner).await?;
            }
            if read_at.elapsed() >= HISTORY_POLL {
                // A file may be changing the history table itself, so a failed reading only keeps the lock for longer.
                if self.count_rows(history, last).await.is_ok_and(|count| count > earlier) {
                    break;
                }
                if !std::mem::replace(&mut has_announced, true) {
                    announce_exclusion(history.contents);
                }
                read_at = Instant::now();
            }
        }
        self.release(history).await
    }

    async fn count_rows(&mut self, history: &History<'_>, file: &File) -> Result<usize> {
        let mut history = history.clone();
        history.refresh(&mut self.session).await?;
        Ok(history.records(&mut self.session).await?.iter().filter(|record| record.id == file.id).count())
    }

    async fn release(&mut self, history: &History<'_>) -> Result<()> {
        if !self.given_up.is_empty() {
            self.lower_barrier(history).await?;
        }
        // A session that has been lost holds no lock either.
        self.session.execute("SELECT pg_catalog.pg_advisory_unlock_all()").await.ok();
        Ok(())
    }

    /// The session of a runner that waits for the lock while a statement waits for the runner.
    async fn awaited_runner(&mut self) -> Result<Option<i32>> {
        let queued: Option<i32> = self.session.scalar(AWAITED_RUNNER).await?;
        if queued.is_some() || !self.barrier.as_ref().is_some_and(|barrier| barrier.runner_polls) {
            return Ok(queued);
        }
        let pollers: Vec<Poller> = self.session.json(include_str!("pollers.sql"), json!(self.keys)).await?;
        let is_due = |poller: &Poller| self.tried.insert(poller.transaction.clone()) || poller.is_certain;
        let Some(Poller { pid, transaction, .. }) = pollers.into_iter().find(is_due) else { return Ok(None) };
        self.poller = Some((transaction, Instant::now()));
        Ok(Some(pid))
    }

    /// Where the tool has no barrier, whoever waits is not its runner, and has files of its own.
    async fn give_way(&mut self, history: &History<'_>, runner: i32) -> Result<()> {
        if let Some(Barrier { raise, complaint, .. }) = &self.barrier {
            tracing::warn!(
                "turning away the migration runner in session {runner}, since a concurrent step cannot end while it waits; \
                 it will report {complaint}, and can be started again"
            );
            history.create(&mut self.session).await?;
            self.session.execute(&pinned(raise)).await?;
        }
        while let Some(key) = self.keys.pop() {
            self.session.execute(&format!("SELECT pg_catalog.pg_advisory_unlock{}({key})", self.mode)).await?;
            self.given_up.push(key);
        }
        Ok(())
    }

    /// It succeeds only after every runner in the queue has had its turn, and so has met the barrier.
    async fn try_to_lock(&mut self, history: &History<'_>) -> Result<()> {
        if let Some((transaction, _)) = self.poller.as_ref().filter(|(_, since)| since.elapsed() < POLLERS_TURN) {
            let is_open = format!("SELECT EXISTS (SELECT FROM pg_locks WHERE virtualxid = {})", Literal(transaction));
            if self.session.scalar(&is_open).await? {
                return Ok(());
            }
        }
        while let Some(key) = self.given_up.last() {
            let lock = format!("SELECT pg_catalog.pg_try_advisory_lock{}({key})", self.mode);
            if !self.session.scalar::<bool>(&lock).await? {
                return Ok(());
            }
            self.keys.extend(self.given_up.pop());
        }
        self.lower_barrier(history).await
    }

    async fn lower_barrier(&mut self, history: &History<'_>) -> Result<()> {
        let Some(Barrier { lower, .. }) = &self.barrier else { return Ok(()) };
        // A role that only ever adds to the history need have no right to delete from it.
        if history.has_barrier(&mut self.session).await? {
            self.session.execute(&pinned(lower)).await?;
        }
        Ok(())
    }
}
