//! Reads the state of the server, and says which limit it exceeds.

use std::time::Duration;

use serde::Deserialize;
use sqlx::types::Json;
use tokio::time::Instant;

use super::POLL;
use super::readers::ReaderWatch;
use crate::Result;
use crate::db::{Database, WAITING_RUNNERS, WalReader, ask};
use crate::model::Limits;

/// How long the server counts as in use after the last sign of that.
const MEMORY: Duration = Duration::from_secs(5);
/// Heartbeats and reports of progress make a few transactions that a job does not count: this many at once, and this
/// many more in each second.
const UNCOUNTED: (f64, f64) = (12.0, 20.0);

#[derive(Default, Deserialize)]
struct Load {
    /// How many other connections run a query.
    active: i64,
    is_any_at_work: bool,
    /// How many transactions have ever written.
    transactions: u64,
    has_synchronous_standby: bool,
}

#[derive(Default)]
pub(crate) struct Gauge {
    load: Load,
    readers: ReaderWatch,
    /// When it last found every limit kept.
    calm_at: Option<Instant>,
    used_at: Option<Instant>,
    /// How many transactions others had made at some recent time.
    tally: Option<(Instant, u64)>,
}

impl Gauge {
    /// What heavy work must wait for, if anything. `own_transactions` is how many the caller has made so far.
    pub async fn read(&mut self, db: &Database, limits: &Limits, own_transactions: u64) -> Result<Option<String>> {
        if self.calm_at.is_some_and(|at| at.elapsed() < POLL / 4) {
            return Ok(None);
        }
        let sql = include_str!("load.sql").replace("@WAITING_RUNNERS@", WAITING_RUNNERS);
        let query = sqlx::query_scalar(sqlx::AssertSqlSafe(sql)).bind(limits.max_active.is_some());
        Json(self.load) = ask!(db.pool(), |connection| query.fetch_one(connection))?;
        self.note_use(own_transactions);

        let active = Some(self.load.active).filter(|active| limits.max_active.is_some_and(|most| *active > most));
        let strain = self.readers.strain(&WalReader::all(db.pool()).await?, limits, Instant::now());
        let strain = strain.or(active.map(|active| format!("fewer active connections: there are {active}")));
        self.calm_at = strain.is_none().then(Instant::now);
        Ok(strain)
    }

    /// Short transactions of another role are seldom seen at work, but they use up transaction ids.
    fn note_use(&mut self, own_transactions: u64) {
        let (now, others) = (Instant::now(), self.load.transactions.saturating_sub(own_transactions));
        let (since, before) = *self.tally.get_or_insert((now, others));
        let seconds = (now - since).as_secs_f64();
        if self.load.is_any_at_work || others.saturating_sub(before) as f64 > UNCOUNTED.0 + UNCOUNTED.1 * seconds {
            self.used_at = Some(now);
        }
        if seconds > 1.0 {
            self.tally = Some((now, others));
        }
    }

    /// Whether anybody else has lately been at work on the server.
    pub(super) fn is_in_use(&self) -> bool {
        self.used_at.is_some_and(|at| at.elapsed() < MEMORY)
    }

    pub(super) fn has_synchronous_standby(&self) -> bool {
        self.load.has_synchronous_standby
    }

    /// A sentence for each reader of the WAL that is no longer waited for since the last call.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.readers.warnings)
    }
}
