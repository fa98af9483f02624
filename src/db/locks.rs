//! Takes locks that block the application, without ever making it wait for long.
//!
//! A request that waits in the lock queue blocks everybody behind it. So a contender stays out of
//! the queue until the current holders prove to be short, gets autovacuum out of the way with a
//! lock that blocks no application, and only then asks, under a deadline that the server enforces.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use sqlx::PgPool;
use tokio::time::Instant;

use super::reason::{SESSION, with_blockers_named};
use super::{Backoff, Reason, Session, Wait, ask, citus, millis, pinned, pinned_plpgsql};
use crate::error::SqlState;
use crate::model::{Blocker, Lock};
use crate::sql::{Literal, LockMode, list};
use crate::{Error, Result};

/// How long the server lets a frozen client sit on locks that block the application.
const FROZEN_LIMIT: Duration = Duration::from_millis(500);
/// The first attempts wait only this long. Most need far less, and one that has run into an
/// application's lock order cannot succeed however long it waits.
const FIRST_BUDGET: Duration = Duration::from_millis(25);

/// The time that work under such locks gets, however short the lock timeout.
pub(crate) const SHORTEST_WORK: Duration = Duration::from_millis(200);

pub(crate) const TRANSACTIONS_LEFT: &str = include_str!("transactions_left.sql");

/// A transaction whose lock is in the way.
#[derive(Deserialize)]
struct Holder {
    transaction: String,
    subject: String,
    /// A prepared transaction has no session.
    blocker: Option<Blocker>,
}

/// One try after another at a set of locks.
pub(crate) struct Contender {
    timeout: Duration,
    give_up: Option<Instant>,
    attempts: u32,
    backoff: Backoff,
    reason: Reason,
    /// The session that was last in the way.
    blocker: Option<Blocker>,
    began: Instant,
}

impl Contender {
    /// Two intervals: how long this transaction waited for its locks, and how long it has held them.
    pub const WAITED_AND_HELD: &str = "current_setting('recast.waited')::float8 * interval '1 s', \
        clock_timestamp() - to_timestamp(current_setting('recast.granted')::float8)";

    /// Never gives up.
    pub fn new(timeout: Duration, reason: &Reason) -> Self {
        let backoff = Backoff::new(timeout.min(Duration::from_millis(40)), Duration::from_secs(2));
        let (reason, began) = (reason.clone(), Instant::now());
        Self { timeout, give_up: None, attempts: 0, backoff, reason, blocker: None, began }
    }

    pub fn for_at_most(mut self, time: Duration) -> Self {
        self.give_up = Some(Instant::now() + time);
        self
    }

    /// How many attempts have failed.
    pub fn attempts(&self) -> u32 {
        self.attempts
    }

    /// Returns when the way looks clear: all who held the relations left within the lock timeout.
    pub async fn await_turn(&mut self, session: &mut Session, locks: &[Lock]) -> Result<()> {
        while !self.is_clear(session, locks).await? {
            self.check_deadline()?;
        }
        Ok(())
    }

    /// One look, which takes at most the lock timeout.
    pub async fn is_clear(&mut self, session: &mut Session, locks: &[Lock]) -> Result<bool> {
        if let Some(holder) = self.slow_holder(session, locks).await? {
            self.blocked_by(holder);
            return Ok(false);
        }
        match citus::evict_autovacuum(session, locks, &patience("statement_timeout")).await {
            Err(error) if error.is(SqlState::QueryCanceled) || error.gave_way() => {
                self.reason.set("a lock that is held on a shard".to_owned());
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    async fn slow_holder(&self, session: &mut Session, locks: &[Lock]) -> Result<Option<Holder>> {
        let deadline = Instant::now() + self.timeout;
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(50));
        let mut awaited: Option<Vec<String>> = None;
        let describe = |lock: &Lock| {
            let exclusive = lock.mode == LockMode::AccessExclusive;
            json!({"name": lock.relation.to_string(), "exclusive": exclusive, "tree": lock.covers_descendants()})
        };
        let wanted: Vec<_> = locks.iter().map(describe).collect();
        let query = with_blockers_named(include_str!("holders.sql"));
        while !locks.is_empty() {
            let input = json!({"wanted": wanted, "awaited": awaited});
            let holders: Vec<Holder> = session.json(&query, input).await?;
            if holders.is_empty() || Instant::now() >= deadline {
                return Ok(holders.into_iter().next());
            }
            awaited = Some(holders.into_iter().map(|holder| holder.transaction).collect());
            backoff.pause().await;
        }
        Ok(None)
    }

    /// Statements that make autovacuum yield, and keep other DDL out. They block no application.
    pub fn prelude(locks: &[Lock]) -> String {
        let weak = locks.iter().filter_map(|lock| lock.lock_table("SHARE UPDATE EXCLUSIVE"));
        std::iter::once(patience("lock_timeout")).chain(weak).collect::<Vec<_>>().join(";\n")
    }

    /// Statements that take the locks in order, all within one deadline, and leave what remains
    /// of it as the lock timeout of the statements that follow.
    pub fn seize(&self, locks: &[Lock]) -> String {
        let budget = if locks.is_empty() { self.timeout } else { self.budget() };
        let (budget, frozen) = (millis(budget), millis(FROZEN_LIMIT));
        if locks.is_empty() {
            return format!(
                "SET LOCAL lock_timeout = {budget}; SET LOCAL idle_in_transaction_session_timeout = {frozen}"
            );
        }
        let remaining = pinned_plpgsql(
            "PERFORM set_config('lock_timeout', greatest(1, ceil(extract(epoch FROM deadline - clock_timestamp()) * 1000))::text, true);",
        );
        let takes: String = locks.iter().map(|lock| format!("{remaining} {};\n", lock.statement())).collect();
        // Giving up before `deadlock_timeout` means that an application is never the victim.
        let start = pinned_plpgsql(&format!(
            "asked := clock_timestamp();
             deadline := asked + least(interval '{budget} ms', current_setting('deadlock_timeout')::interval * 0.9);"
        ));
        let note = pinned_plpgsql(
            "PERFORM set_config('recast.waited', extract(epoch FROM clock_timestamp() - asked)::text, true),
                     set_config('recast.granted', extract(epoch FROM clock_timestamp())::text, true);",
        );
        let block =
            format!("DECLARE asked timestamptz; deadline timestamptz; BEGIN {start} {takes} {remaining} {note} END");
        // `lock_timeout` applies to each table of a tree afresh, and `statement_timeout` to all.
        format!(
            "SET LOCAL lock_timeout = {budget}; SET LOCAL idle_in_transaction_session_timeout = {frozen};
             SET LOCAL statement_timeout = {}; DO {}; SET LOCAL statement_timeout = 0",
            budget + 20,
            Literal(&block)
        )
    }

    /// How long this attempt may wait. A long timeout was chosen for slow holders, so it is
    /// reached in as few attempts as the default.
    fn budget(&self) -> Duration {
        let first = FIRST_BUDGET.max(self.timeout / 8);
        self.timeout.min(first * 2_u32.pow((self.attempts / 3).min(20)))
    }

    /// Statements that lock single tables of ours in SHARE ROW EXCLUSIVE mode, without taking the
    /// transaction's snapshot. Each statement that follows gets the lock timeout as its limit.
    pub fn seize_before_snapshot(&self, locks: &[Lock]) -> String {
        let tables = list(locks.iter().map(|lock| format!("ONLY {}", lock.relation)));
        format!(
            "LOCK {tables} IN SHARE UPDATE EXCLUSIVE MODE;
             SET LOCAL statement_timeout = {}; LOCK {tables} IN SHARE ROW EXCLUSIVE MODE; SET LOCAL statement_timeout = {}",
            millis(self.budget()),
            millis(self.timeout.max(SHORTEST_WORK))
        )
    }

    /// Takes the locks in the open transaction. Running out of time gives a lock timeout.
    pub async fn take(&self, session: &mut Session, locks: &[Lock]) -> Result<()> {
        match session.execute(&self.seize(locks)).await {
            Err(error) if error.is(SqlState::QueryCanceled) => Err(Error::lock_timeout(error.message())),
            result => result.map(drop),
        }
    }

    /// Rolls a failed attempt back. Returns after a pause if another may succeed, and else fails.
    pub async fn retry(&mut self, session: &mut Session, error: Error) -> Result<()> {
        if session.rollback().await.is_err() || !error.gave_way() {
            return Err(error);
        }
        self.attempts += 1;
        if self.reason.get().is_none() {
            self.reason.set("a lock that other sessions keep taking".to_owned());
        }
        self.check_deadline()?;
        self.backoff.pause().await;
        Ok(())
    }

    /// Runs `opening`, takes the locks, runs `sql` and commits, until that succeeds.
    pub async fn run(mut self, session: &mut Session, opening: &str, locks: &[Lock], sql: &str) -> Result<()> {
        loop {
            self.await_turn(session, locks).await?;
            let attempt = async {
                session.execute(&format!("{opening}; {}", Self::prelude(locks))).await?;
                self.take(session, locks).await?;
                session.execute(&format!("{sql}; COMMIT")).await
            };
            match attempt.await {
                Ok(_) => return Ok(()),
                Err(error) => self.retry(session, error).await?,
            }
        }
    }

    fn blocked_by(&mut self, Holder { subject, blocker, .. }: Holder) {
        if self.reason.get().is_none_or(|wait| wait.subject != subject) {
            let more = blocker.as_ref().map(|blocker| format!(". {}. {}", blocker.describe(), blocker.remedy()));
            tracing::info!("waiting for {subject}{}", more.unwrap_or_default());
            self.reason.set_blocker(subject, blocker.as_ref().map(|blocker| blocker.pid));
        }
        self.blocker = blocker;
    }

    fn check_deadline(&self) -> Result<()> {
        if self.give_up.is_none_or(|give_up| Instant::now() < give_up) {
            return Ok(());
        }
        let subject = self.reason.get().map(|wait| wait.subject).unwrap_or_default();
        let mut detail = format!("It was waiting for {subject}, and gave up after {:.1?}.", self.began.elapsed());
        let mut hint = "Try again when that has ended, or give a longer --retry-for.".to_owned();
        if let Some(blocker) = &self.blocker {
            detail = format!("{detail} {}.", blocker.describe());
            hint = format!("{hint} {}", blocker.remedy());
        }
        let error = Error::lock_timeout("could not get a lock without stalling the application");
        Err(error.with_detail(detail).with_hint(hint))
    }
}

/// A statement that gives a timeout room for autovacuum, which yields only to a request that has waited for `deadlock_timeout`.
fn patience(timeout: &str) -> String {
    pinned(&format!(
        "SELECT pg_catalog.set_config('{timeout}', \
         (extract(epoch FROM 2 * current_setting('deadlock_timeout')::interval) * 1000 + 100)::int::text, true)"
    ))
}

impl Drop for Contender {
    fn drop(&mut self) {
        self.reason.clear();
    }
}

/// Waits for the transactions that have written to the tables so far, however long they take.
pub(crate) async fn outlast_writers(session: &mut Session, tables: &[u32], reason: &Reason) -> Result<()> {
    let query = format!("
        SELECT jsonb_build_array(virtualtransaction, pid, {SESSION}) FROM pg_locks JOIN pg_stat_get_activity(NULL) a USING (pid)
        WHERE locktype = 'relation' AND mode = 'RowExclusiveLock'  AND granted
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND $1 -> 'tables' @> to_jsonb(relation::bigint)
          AND ($1 -> 'awaited' = 'null' OR $1 -> 'awaited' ? virtualtransaction)");
    let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
    let mut awaited: Option<Vec<String>> = None;
    loop {
        let writers: Vec<(String, i32, String)> =
            session.json(&query, json!({"tables": tables, "awaited": awaited})).await?;
        let Some((_, pid, writer)) = writers.first() else { break };
        reason.set_blocker(format!("{writer}, which has written to the table, to end its transaction"), Some(*pid));
        awaited = Some(writers.into_iter().map(|(transaction, ..)| transaction).collect());
        backoff.pause().await;
    }
    reason.clear();
    Ok(())
}

/// Who else keeps these sessions waiting right now.
pub(crate) async fn blockers_of(pool: &PgPool, pids: &[i32]) -> Result<Option<Wait>> {
    let sql = with_blockers_named(include_str!("blockers.sql"));
    let query = sqlx::query_as::<_, (Option<String>, Option<i32>)>(sqlx::AssertSqlSafe(sql)).bind(pids);
    let (subject, pid) = ask!(pool, |connection| query.fetch_one(connection))?;
    Ok(subject.map(|subject| Wait { subject, pid }))
}
