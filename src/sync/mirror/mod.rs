//! Has the writers keep the copies exact, each in its own transaction.
//!
//! A mirrored row commits with its source, so every snapshot sees both or neither. A write that
//! cannot be mirrored is logged as before. Only a replay then parts the two ends again, and only
//! for the snapshots that are older than it.
//!
//! The mirror runs in the application's transactions, which brings these risks:
//!
//! - The conversion runs in the writer's session. So its function has the change's role, search path and settings,
//!   and a conversion that calls `current_setting` or the like is not mirrored.
//! - A writer that waits for another on the shadow could close a cycle of waits. So it gives up after a millisecond,
//!   which is the server's shortest timeout, and logs the rest of its transaction.
//! - A bulk write would pay for the mirror with each row. So a transaction mirrors 500 rows, and logs the rest. Once
//!   such a transaction has delayed the swap, only the rows whose cost would grow with their number count.
//! - A deferred constraint of the shadow would fail the writer's commit. So it is checked at once, inside the
//!   exception block.
//! - A volatile value would change with each write. So a new column keeps the value that it has under the row's key,
//!   and a new serial is drawn without changing `lastval()`.
//! - Writers would meet DDL, triggers and rules on the shadow. So defaults are set before the mirror starts, and
//!   triggers, rules and policies come under the swap's lock.
//! - The table may gain a column. The trigger checks the columns, and logs from then on.
//! - The worker may die or be paused. The mirror is on only while the worker's session holds an advisory lock, and a
//!   successor waits for the writers that have mirrored, prepared transactions included.
//! - Each row is a subtransaction. So the mirror starts only when old snapshots and slow holders of the table have
//!   gone, and goes off again if a new one outlasts `--max-mirror`.
//!
//! `write.rs` explains how the mirror avoids predicate locks.

pub(super) mod install;
mod write;

use std::time::Duration;

use tokio::time::Instant;

use super::replay::{BY_INDEX, Replayed};
use super::{Link, SyncSet};
use crate::Result;
use crate::db::{Backoff, Contender, Session, outlast_writers, pinned};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::model::{Lock, Use, Value};
use crate::runtime::Job;
use crate::sql::{Literal, LockMode, list};
use install::Installation;

/// How long one piece of a replay should keep the writers waiting.
const PIECE_TIME: Duration = Duration::from_millis(10);
const FIRST_PIECE: i64 = 1000;
const MOST_PIECES: u32 = 50;
/// A log of this many bytes is too slow to scan under a lock, even when it is empty.
const BLOATED: i64 = 8 << 20;

/// It is on for as long as the session that started it lasts. So a worker that dies or is paused
/// costs the writers nothing more.
pub(crate) struct Mirror {
    /// The most entries that one piece replays.
    piece: i64,
    /// The advisory lock that is held for as long as writers are to mirror.
    switch: i64,
    quota: Quota,
}

/// Which rows count towards the few hundred that one transaction mirrors. It logs the rest, which costs it less.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quota {
    /// Any row does. A bulk write then spoils the moment for a swap, which is right as long as there are few.
    AllRows,
    /// Only those do that would each cost more than the last: a row that the transaction writes again, whose versions
    /// pile up, and any row under a deferrable constraint, since the server goes through all deferred checks for it.
    DearRows,
}

/// How [`Mirror::mend`] found the copies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Agreement {
    Equal,
    /// They are equal now, for the snapshots that are taken from now on.
    Mended,
    Behind,
}

impl Mirror {
    /// Why a conversion might come out differently in a writer's session, if it might.
    pub async fn obstacle(session: &mut Session, set: &SyncSet) -> Result<Option<String>> {
        if let Some(obstacle) = set.placement.mirror_obstacle() {
            return Ok(Some(obstacle.to_owned()));
        }
        // A writer's snapshot may show it other rows than a later replay has seen.
        if set.links.iter().any(Link::reads_other_rows) {
            return Ok(Some("a conversion reads other rows than its own".to_owned()));
        }
        let mut texts = set.routines.clone();
        for link in &set.links {
            for mapped in link.columns.iter().filter(|mapped| !mapped.is_unconverted) {
                if let Value::Repeatable(sql) | Value::Volatile(sql) = &mapped.value {
                    texts.extend([sql.clone(), mapped.type_name.clone()]);
                }
            }
            texts.extend(link.filter.iter().chain([&link.rejections]).filter(|sql| !sql.is_empty()).cloned());
        }
        let reader = Use::find_session_reader(session, &texts).await?;
        Ok(reader.map(|function| format!("a conversion uses {function}, which depends on the session")))
    }

    pub async fn start(job: &Job<'_>, session: &mut Session, set: &SyncSet, quota: Quota) -> Result<Self> {
        let mirror = Self { piece: FIRST_PIECE, switch: fastrand::i64(1..i64::MAX), quota };
        mirror.install(job, session, set).await?;
        failpoint!("mirror");
        Ok(mirror)
    }

    /// Gives the writers another quota, unless they have that one.
    pub async fn allow(&mut self, job: &Job<'_>, session: &mut Session, set: &SyncSet, quota: Quota) -> Result<()> {
        if std::mem::replace(&mut self.quota, quota) == quota { Ok(()) } else { self.install(job, session, set).await }
    }

    /// Returns once no writer mirrors.
    pub async fn stop(self, job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
        stop(job, session, set).await
    }

    async fn install(&self, job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
        let Self { switch, quota, .. } = *self;
        let counts = format!(
            "SELECT relnatts::int, {}(oid, relnatts) FROM unnest('{{{}}}'::oid[]) WITH ORDINALITY link (oid, number)
             JOIN pg_class USING (oid) ORDER BY number",
            set.own(install::COLUMN_NAMES),
            list(set.links.iter().map(|link| link.from.oid))
        );
        job.transact(session, &install::define_column_names(set)).await?;
        let counts: Vec<(i32, String)> = session.rows(&counts).await?;
        let lock_timeout = job.change.tuning.lock_timeout;
        let locks_conflicts = locks_conflicts(session, set).await?;
        let installation =
            Installation { set, settings: &job.change.settings, lock_timeout, switch, quota, locks_conflicts };
        let switch_on = format!("SELECT pg_catalog.pg_advisory_lock({switch}::bigint)");
        job.transact(session, &format!("{switch_on}; {}", installation.sql(&counts))).await
    }

    /// Replays what was logged rather than mirrored, and checks the suspects.
    pub async fn mend(&mut self, job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<Agreement> {
        let look = format!(
            "{}; {BY_INDEX}; SELECT recast_look.is_equal FROM (SELECT {} OFFSET 0) recast_look (is_equal),
                 LATERAL {}(recast_look.is_equal); COMMIT",
            job.begin_snapshot(),
            set.is_caught_up(),
            set.own("check_suspects")
        );
        if session.scalar_as_user(&look).await? {
            return Ok(Agreement::Equal);
        }
        let locks: Vec<Lock> =
            set.links.iter().map(|link| Lock::table(&link.to, LockMode::ShareRowExclusive, true)).collect();
        let mut contender = job.contender();
        for _ in 0..MOST_PIECES {
            if !contender.is_clear(session, &locks).await? {
                break;
            }
            let began = Instant::now();
            match session.last_row_as_user::<Replayed>(&self.piece_sql(job, &contender, set, &locks)).await {
                Ok((_, true)) => {
                    failpoint!("mended");
                    return Ok(Agreement::Mended);
                }
                Ok((entries, false)) => self.resize(entries, began.elapsed()),
                Err(error) if error.is(SqlState::QueryCanceled) => {
                    self.piece = (self.piece / 4).max(2);
                    contender.retry(session, crate::Error::lock_timeout(error.message())).await?;
                }
                Err(error) => contender.retry(session, error).await?,
            }
            // The writers that have queued get as long as they have waited.
            tokio::time::sleep(began.elapsed().min(job.change.tuning.lock_timeout)).await;
        }
        Ok(Agreement::Behind)
    }

    /// A writer and a replay could each miss the other's row, so the lock comes before the snapshot.
    /// It is one round trip, and a frozen worker therefore holds nothing.
    fn piece_sql(&self, job: &Job<'_>, contender: &Contender, set: &SyncSet, locks: &[Lock]) -> String {
        format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; {}; {}; {BY_INDEX}; {}; COMMIT",
            contender.seize_before_snapshot(locks),
            job.fence(),
            set.replay_and_check(self.piece)
        )
    }

    fn resize(&mut self, entries: i64, took: Duration) {
        let fit = entries as f64 * PIECE_TIME.as_secs_f64() / took.as_secs_f64();
        self.piece = (fit as i64).clamp(self.piece.min(FIRST_PIECE), self.piece * 2);
    }

    /// Gives back the pages that a long backlog has left in the logs, now that few writers need those.
    pub async fn shrink_logs(&self, session: &mut Session, set: &SyncSet) -> Result<()> {
        let logs = list(set.logs().iter().map(|log| log.regclass()));
        let bloated = format!(
            "SELECT log::text FROM unnest(ARRAY[{logs}]::regclass[]) log WHERE pg_relation_size(log) > {BLOATED}"
        );
        for (log,) in session.rows::<(String,)>(&bloated).await? {
            session.execute(&format!("VACUUM (TRUNCATE) {log}")).await?;
        }
        Ok(())
    }
}

/// Whether `ON CONFLICT` takes a predicate lock. That has changed within major versions, so it is tried on a table of ours.
async fn locks_conflicts(session: &mut Session, set: &SyncSet) -> Result<bool> {
    let Some(link) = set.links.first() else { return Ok(false) };
    let trial = pinned(&format!(
        "SAVEPOINT trial; INSERT INTO {} (log) VALUES ({}) ON CONFLICT (log) DO UPDATE SET blocks = 0;
         SELECT EXISTS (SELECT FROM pg_locks WHERE mode = 'SIReadLock' AND pid = pg_backend_pid())",
        set.own("watched"),
        Literal(link.recorder.log.name.as_str())
    ));
    session.scalar_as_user(&format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {trial}; ROLLBACK")).await
}

/// Makes sure that no writer mirrors, so that the worker can replay without a lock.
pub(super) async fn stop(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    let marker = set.own("mirror");
    if !session.scalar::<bool>(&format!("SELECT EXISTS (SELECT FROM {marker})")).await? {
        return Ok(());
    }
    let only_log: String = set.links.iter().map(|link| link.recorder.define("")).collect();
    job.transact(session, &format!("{only_log} SELECT pg_catalog.pg_advisory_unlock_all()")).await?;
    // A transaction that has already written a table may go on with the function that it knows.
    let sources: Vec<u32> = set.links.iter().map(|link| link.from.oid).collect();
    outlast_writers(session, &sources, &job.status.reason).await?;
    outlast_prepared_mirrors(job, session, set).await?;
    job.transact(session, &format!("DELETE FROM {marker}")).await
}

/// A prepared transaction has no session, and what it has mirrored is still to commit. A replay
/// that passed it would bring back a row which it has deleted.
async fn outlast_prepared_mirrors(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    let is_prepared = format!(
        "SELECT EXISTS (SELECT FROM pg_locks WHERE pid IS NULL AND mode = 'RowExclusiveLock'
                           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
                           AND relation = ANY (ARRAY[{}]::oid[]))",
        list(set.links.iter().map(|link| link.to.regclass()))
    );
    let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
    while session.scalar::<bool>(&is_prepared).await? {
        job.status.reason.set("a prepared transaction, which has written to the table, to end".to_owned());
        backoff.pause().await;
    }
    job.status.reason.clear();
    Ok(())
}
