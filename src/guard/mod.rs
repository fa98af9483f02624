//! Keeps work whose cost is unknown, such as what runs as written, from blocking the writers of a big table.
//!
//! The watchdog is a loop on the server, in a session of its own, so it goes on if this process
//! freezes. It runs for as long as the watched session holds an advisory lock. A transaction is
//! committed only after the watchdog has returned, so one that it has stopped has not committed.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use crate::db::{Database, Session, Settings};
use crate::error::SqlState;
use crate::plan::big_tables;
use crate::sql::{Literal, list};
use crate::{Error, ErrorKind, Result};

/// The first half of the advisory lock's key, which spells "rcst". The second is the session's pid.
const KEY: i32 = 0x7263_7374;
/// Sizes are kept for this many times as long as they took to read.
const SIZES_LAST: u32 = 10;
/// No server writes enough rows to make a table big in less time than this.
const QUICKEST_GROWTH: Duration = Duration::from_millis(3);

#[derive(Default)]
pub(crate) struct Guard {
    sizes: Option<Sizes>,
    watchdog: Option<Session>,
}

/// Read before a statement runs, since nobody else can measure a table that it has locked.
struct Sizes {
    big_tables: Vec<u32>,
    read_at: Instant,
    cost: Duration,
}

/// A watchdog that is ready for one piece of work.
pub(crate) struct Watch {
    watchdog: Session,
    sql: String,
}

/// What runs under a watch. It must not leave its transaction aborted.
#[async_trait]
pub(crate) trait Work {
    type Output;

    fn may_write_rows(&self) -> bool;

    async fn perform(self, session: &mut Session) -> Self::Output;
}

/// Why a watch ended its session, which can then no longer be used.
pub(crate) struct Stopped(pub Error);

impl Guard {
    /// Must run outside a transaction.
    pub async fn big_tables(&mut self, session: &mut Session) -> Result<&[u32]> {
        let began = Instant::now();
        let sizes = match self.sizes.take() {
            Some(sizes) if sizes.read_at.elapsed() < sizes.cost * SIZES_LAST => sizes,
            _ => Sizes { big_tables: big_tables(session).await?, read_at: Instant::now(), cost: began.elapsed() },
        };
        Ok(&self.sizes.insert(sizes).big_tables)
    }

    /// Must run outside a transaction. Returns `None` if there is no big table to block.
    pub async fn prepare(&mut self, db: &Database, session: &mut Session) -> Result<Option<Watch>> {
        let big_tables = self.big_tables(session).await?;
        if big_tables.is_empty() {
            return Ok(None);
        }
        let sql = watchdog_sql(session.pid(), Some(big_tables));
        self.watch(db, session, sql).await.map(Some)
    }

    /// The same for work that may keep no writer waiting, however small its table is.
    pub async fn prepare_for_all(&mut self, db: &Database, session: &mut Session) -> Result<Watch> {
        let sql = watchdog_sql(session.pid(), None);
        self.watch(db, session, sql).await
    }

    async fn watch(&mut self, db: &Database, session: &mut Session, sql: String) -> Result<Watch> {
        let watchdog = self.connect(db).await?;
        session.execute(&format!("SELECT pg_catalog.pg_advisory_lock({KEY}, {})", session.pid())).await?;
        Ok(Watch { watchdog, sql })
    }

    async fn connect(&mut self, db: &Database) -> Result<Session> {
        if let Some(mut watchdog) = self.watchdog.take()
            && watchdog.execute("").await.is_ok()
        {
            return Ok(watchdog);
        }
        let mut watchdog = db.session_with(&Settings::default()).await?;
        // Only the role that logged in is sure to be allowed to end its own sessions.
        let settings = "SET ROLE NONE; SET search_path = pg_catalog, pg_temp; SET application_name = 'pgrecast guard'";
        watchdog.execute(settings).await?;
        Ok(watchdog)
    }

    /// Does `work` under the watch, if there is one.
    pub async fn run<W: Work>(
        &mut self,
        watch: Option<Watch>,
        session: &mut Session,
        work: W,
    ) -> Result<W::Output, Stopped> {
        let (began, may_write_rows) = (Instant::now(), work.may_write_rows());
        let result = match watch {
            Some(watch) => self.run_watched(watch, session, work).await,
            None => Ok(work.perform(session).await),
        };
        // Work that took this long may have made a table big.
        let took = began.elapsed();
        self.sizes.take_if(|sizes| took > sizes.cost || (may_write_rows && took > QUICKEST_GROWTH));
        result
    }

    async fn run_watched<W: Work>(
        &mut self,
        Watch { mut watchdog, sql }: Watch,
        session: &mut Session,
        work: W,
    ) -> Result<W::Output, Stopped> {
        let verdict = {
            let mut watching = Box::pin(watchdog.execute(&sql));
            tokio::select! {
                // The watchdog is sent first, so that no work is ever under way without it.
                biased;
                early = &mut watching => Err(early.err().unwrap_or_else(dismissed)),
                done = work.perform(session) => {
                    let unlock = format!("SELECT pg_catalog.pg_advisory_unlock({KEY}, {})", session.pid());
                    match session.execute(&unlock).await {
                        // A session that has ended has released the lock too.
                        Err(error) if error.kind() != ErrorKind::Connection => Err(error),
                        _ => watching.await.map(|_| done),
                    }
                }
            }
        };
        match verdict {
            Ok(done) => {
                self.watchdog = Some(watchdog);
                Ok(done)
            }
            Err(error) => {
                // Closing the connection ends its work, also where the watchdog could not.
                *session = watchdog;
                Err(Stopped(explain(&error)))
            }
        }
    }
}

fn watchdog_sql(pid: i32, big_tables: Option<&[u32]>) -> String {
    let big = big_tables.map_or_else(|| "NULL".to_owned(), |tables| format!("'{{{}}}'", list(tables)));
    let body = include_str!("watchdog.sql")
        .replace("@PID@", &pid.to_string())
        .replace("@KEY@", &KEY.to_string())
        .replace("@TRIPPED@", SqlState::GuardTripped.code())
        .replace("@BIG@", &big);
    format!("DO {}", Literal(&body))
}

/// Watches a session that is not ours, for as long as `keeper` and the future last. The future's output is why it has ended.
pub(crate) async fn watch_session(
    db: &Database,
    keeper: &mut Session,
    pid: i32,
    big_tables: &[u32],
) -> Result<impl Future<Output = Error> + use<>> {
    let (mut watchdog, sql) = (Guard::default().connect(db).await?, watchdog_sql(pid, Some(big_tables)));
    keeper.execute(&format!("SELECT pg_catalog.pg_advisory_lock({KEY}, {pid})")).await?;
    Ok(async move { explain(&watchdog.execute(&sql).await.err().unwrap_or_else(dismissed)) })
}

fn dismissed() -> Error {
    Error::failed("the statement has released the advisory lock by which it is watched")
}

fn explain(error: &Error) -> Error {
    if error.is(SqlState::GuardTripped) {
        return Error::refused(error.message()).with_detail(error.detail().unwrap_or_default()).with_hint(
            "Write each change as a statement of its own, outside DO and BEGIN, and change rows in batches. \
             To stall the application instead, pass --allow-blocking.",
        );
    }
    let kind = if error.kind() == ErrorKind::Connection { ErrorKind::Connection } else { ErrorKind::Failed };
    Error::new(kind, "could not watch whether the statement blocks the application")
        .with_detail(format!("It was rolled back. The watch ended with: {}.", error.message()))
        .with_hint("Try again, or pass --allow-blocking to run it unwatched.")
}
