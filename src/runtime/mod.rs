//! What work on a change is done with. Only a live work lease gives a [`Job`], and every
//! transaction that a job opens begins by checking that lease.

pub(crate) mod forecast;
mod journal;
mod pace;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use forecast::Forecast;
pub(crate) use pace::Gauge;
use pace::Pacer;

use crate::Result;
use crate::db::{Contender, Database, Dispatch, Node, Reason, Session, Work, citus, dumps, millis};
use crate::failpoint::failpoint;
use crate::lease::Lease;
use crate::model::{Lock, Observer, State};
use crate::registry::{self, Change, Progress};
use crate::sql::{LockMode, Name, list};

/// What a job and its supervisor tell each other.
pub(crate) struct JobStatus {
    /// The change's row as the supervisor last read it.
    pub latest: watch::Sender<Change>,
    pub reason: Reason,
    progress: Mutex<Progress>,
    pub forecast: Mutex<Forecast>,
    pids: Mutex<Vec<i32>>,
    throttled: AtomicBool,
    pacer: tokio::sync::Mutex<Pacer>,
    /// About how many transactions the job has begun.
    transactions: AtomicU64,
    /// How many times the job has entered a state.
    entries: AtomicU64,
}

impl JobStatus {
    pub fn new(change: &Change) -> Self {
        let (reason, progress, forecast, pids, throttled, pacer, transactions, entries) = Default::default();
        Self {
            latest: watch::Sender::new(change.clone()),
            reason,
            progress,
            forecast,
            pids,
            throttled,
            pacer,
            transactions,
            entries,
        }
    }

    pub fn set_progress(&self, progress: Progress) {
        *self.progress.lock() = progress;
    }

    pub fn set_percent(&self, percent: f64) {
        let rows_copied = self.progress().rows_copied;
        self.set_progress(Progress { percent: Some(percent), rows_copied, ..Progress::default() });
    }

    pub fn progress(&self) -> Progress {
        let progress = self.progress.lock().clone();
        let forecast = self.forecast.lock().seconds_left();
        Progress { waiting_for: self.reason.get(), seconds_left: progress.seconds_left.or(forecast), ..progress }
    }

    /// Says that the job's sessions are idle on purpose.
    fn set_throttled(&self) {
        self.throttled.store(true, Ordering::Relaxed);
    }

    /// Whether the job has been throttled since the last call.
    pub fn take_throttled(&self) -> bool {
        self.throttled.swap(false, Ordering::Relaxed)
    }

    fn transactions(&self) -> u64 {
        self.transactions.load(Ordering::Relaxed)
    }

    /// Counts a session among the job's. Work in any other would be taken for silence.
    pub fn enlist(&self, session: &Session) {
        self.pids.lock().push(session.pid());
    }

    /// The server processes of the job's sessions.
    pub fn pids(&self) -> Vec<i32> {
        self.pids.lock().clone()
    }
}

#[derive(Clone)]
pub(crate) struct Job<'a> {
    pub db: &'a Database,
    pub lease: &'a Lease,
    pub status: &'a JobStatus,
    pub observer: Option<&'a Observer>,
    /// The change as this job has left it.
    pub change: Change,
}

/// Commits need not wait for the disk: each writes its own checkpoint, so a crash that loses one
/// only repeats it. Row security must fail a query rather than hide rows from it.
const WORKER_SETTINGS: &str = "
    SET application_name = 'pgrecast worker'; SET synchronous_commit = off; SET row_security = off;
    SET check_function_bodies = off; SET default_tablespace = ''; SET client_min_messages = error";

/// `jobs` bounds the connections to each worker.
fn citus_settings(jobs: usize) -> String {
    format!(
        "SET citus.max_adaptive_executor_pool_size = {jobs}; SET citus.max_cached_conns_per_worker = 1;
         SET citus.enable_ddl_propagation = on; SET citus.enable_unsafe_triggers = on; SET citus.shard_replication_factor = 1"
    )
}

impl Job<'_> {
    /// A connection with the settings under which the change was given.
    pub async fn session(&self) -> Result<Session> {
        let mut session = self.db.session_with(&self.change.settings).await?;
        let frozen = millis(self.change.tuning.lease_ttl);
        let citus = citus_settings(self.change.tuning.jobs);
        let citus = session.on_citus(&citus);
        let settings = format!("{WORKER_SETTINGS}; SET idle_in_transaction_session_timeout = {frozen}; {citus}");
        session.execute(&settings).await?;
        self.status.enlist(&session);
        Ok(session)
    }

    /// Opens a fenced transaction.
    pub fn begin(&self) -> String {
        format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", self.fence())
    }

    /// Opens a fenced transaction that has one snapshot throughout.
    pub fn begin_snapshot(&self) -> String {
        format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {}", self.fence())
    }

    /// Fails a transaction whose worker has lost the lease, and else keeps the lease from a successor.
    pub fn fence(&self) -> String {
        self.status.transactions.fetch_add(1, Ordering::Relaxed);
        self.on_catalog(&self.lease.fence_sql())
    }

    /// `sql`, with the rights on the catalog that the login has.
    pub fn on_catalog(&self, sql: &str) -> String {
        self.change.settings.as_login(sql)
    }

    /// Runs `sql` as one fenced transaction in one round trip, so that a frozen client holds nothing.
    pub async fn transact(&self, session: &mut Session, sql: &str) -> Result<()> {
        session.execute(&format!("{}; {sql}\n; COMMIT", self.begin())).await.map(drop)
    }

    /// The same for `sql` that drops or alters our own `tables`, which would fail a running pg_dump.
    pub async fn transact_between_dumps(&self, session: &mut Session, tables: &[Name], sql: &str) -> Result<()> {
        let locks: Vec<Lock> = tables.iter().map(|table| Lock::table(table, LockMode::AccessExclusive, true)).collect();
        let mut contender = self.contender();
        // A short wait for each lock keeps a dump that begins meanwhile from being a deadlock's victim.
        let (one_connection, prelude) = (session.on_citus(citus::ONE_CONNECTION), Contender::prelude(&locks));
        let sql = format!("{one_connection} {prelude}; SET LOCAL lock_timeout = 100; {sql}\n; {}", dumps::give_way());
        loop {
            dumps::outlast(session, &self.status.reason, Duration::MAX).await?;
            match self.transact(session, &sql).await {
                Ok(()) => return Ok(()),
                Err(error) => contender.retry(session, error).await?,
            }
        }
    }

    pub fn contender(&self) -> Contender {
        Contender::new(self.status.latest.borrow().tuning.lock_timeout, &self.status.reason)
    }

    /// Runs `sql` under locks that block the application, and records how long that took.
    pub async fn transact_briefly(
        &self,
        session: &mut Session,
        locks: &[Lock],
        purpose: &str,
        sql: &str,
    ) -> Result<()> {
        let sql = format!("{sql}\n; {}", self.lock_event(locks, purpose));
        let opening = format!("{}; {}", self.begin(), session.on_citus(citus::ONE_CONNECTION));
        self.contender().run(session, &opening, locks, &sql).await
    }

    /// Runs `sql` on one node of a Citus cluster, under locks on its shards that block the application.
    pub async fn transact_briefly_on(
        &self,
        session: &mut Session,
        (dispatch, node): (Dispatch<'_>, Node),
        locks: &[Lock],
        sql: &str,
    ) -> Result<()> {
        let mut contender = self.contender();
        loop {
            let work = Work::run(format!("{}; {}; {sql}", Contender::prelude(locks), contender.seize(locks)));
            match self.transact(session, &dispatch.on([(node, work)], &[])).await {
                Ok(()) => return Ok(()),
                Err(error) => contender.retry(session, error).await?,
            }
        }
    }

    /// The timeline's entry for the locks that this transaction has seized.
    pub fn lock_event(&self, locks: &[Lock], purpose: &str) -> String {
        if locks.is_empty() {
            return String::new();
        }
        let detail = format!("{} to {purpose}", list(locks.iter().map(|lock| lock.relation.plain())));
        self.on_catalog(&self.change.event_sql("locked", &detail, Contender::WAITED_AND_HELD))
    }

    /// The statement that keeps earlier releases away from a workspace which they would misread.
    pub fn raise_format(&self) -> String {
        self.update_sql(&format!("format = {}", registry::FORMAT))
    }

    /// Statements that undo, for this transaction, the settings in which a worker differs from the user.
    pub fn as_user(&self) -> String {
        self.change.settings.set_locally(&["row_security", "check_function_bodies", "default_tablespace"])
    }

    /// The statement that adds a line to the timeline.
    pub fn event_sql(&self, event: &str, detail: &str) -> String {
        self.on_catalog(&self.change.event_sql(event, detail, "NULL, NULL"))
    }

    /// Tells whoever watches, and the timeline.
    pub async fn warn(&self, session: &mut Session, event: &str, warning: &str) -> Result<()> {
        tracing::warn!(id = %self.change.id, "{warning}");
        self.transact(session, &self.event_sql(event, warning)).await
    }

    /// The compare-and-swap of the change's row. [`Job::entered`] must follow the commit of a new state.
    pub fn update_sql(&self, assignments: &str) -> String {
        self.on_catalog(&self.change.update_sql(assignments))
    }

    /// Moves the change to `state`, together with whatever `sql` does.
    pub async fn enter(&mut self, session: &mut Session, state: State, sql: &str) -> Result<()> {
        self.change.report(self.db, self.lease, &self.status.progress()).await?;
        // A caller who is told that the change rests or has ended must find it so after a crash.
        let durably =
            if state == State::Ready || state.is_finished() { "SET LOCAL synchronous_commit TO DEFAULT" } else { "" };
        self.transact(
            session,
            &format!("{durably}; {sql}\n; {}", self.update_sql(&format!("state = '{state}', checkpoint = NULL"))),
        )
        .await?;
        self.entered(state).await
    }

    pub async fn entered(&mut self, state: State) -> Result<()> {
        tracing::debug!(id = %self.change.id, %state, "entered a state");
        failpoint!(state);
        (self.change.state, self.change.checkpoint) = (state, None);
        self.status.entries.fetch_add(1, Ordering::Relaxed);
        self.tell_observer().await
    }

    /// A status that a new state overtook while it was read is dropped, so that the observer never sees the change go back.
    pub async fn tell_observer(&self) -> Result<()> {
        let Some(observer) = self.observer else { return Ok(()) };
        let entries = self.status.entries.load(Ordering::Relaxed);
        let status = registry::status(self.db.pool(), self.change.id).await?;
        if self.status.entries.load(Ordering::Relaxed) == entries {
            observer(&status);
        }
        Ok(())
    }
}
