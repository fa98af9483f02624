//! Holds heavy work back while the server or its standbys are under strain.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Job;
use crate::Result;
use crate::db::{Database, WAITING_RUNNERS, ask};
use crate::registry::Limits;

const POLL: Duration = Duration::from_millis(100);

impl Job<'_> {
    /// The most rows that the copy may write in a second, as it stands now.
    pub fn max_rate(&self) -> Option<f64> {
        self.status.latest.borrow().limits.max_rate
    }

    /// Returns once `rows`, written since `since` by one of `sharers`, are within the rate.
    pub async fn keep_rate(&self, rows: f64, since: Instant, sharers: f64) {
        while let Some(rate) = self.max_rate()
            && let Ok(left) = Duration::try_from_secs_f64(rows * sharers / rate - since.elapsed().as_secs_f64())
        {
            self.status.set_throttled();
            sleep(left.min(POLL)).await;
        }
    }

    /// Does nothing for a time, and says why.
    pub async fn idle(&self, time: Duration, reason: String) {
        let end = Instant::now() + time;
        self.status.reason.set(reason);
        while Instant::now() < end {
            self.status.set_throttled();
            sleep(POLL).await;
        }
        self.status.reason.clear();
    }

    /// Returns once lag and load are within their limits.
    pub async fn await_calm(&self) -> Result<()> {
        let mut has_waited = false;
        while let Some(strain) = self.strain().await? {
            self.status.reason.set(strain);
            self.status.set_throttled();
            has_waited = true;
            sleep(POLL).await;
        }
        if has_waited {
            self.status.reason.clear();
        }
        Ok(())
    }

    async fn strain(&self) -> Result<Option<String>> {
        let Limits { max_lag_seconds, max_active, .. } = self.status.latest.borrow().limits;
        strain(self.db, max_lag_seconds, max_active).await
    }
}

/// What heavy work must wait for, if standbys lag or other connections are active beyond these limits.
pub(crate) async fn strain(
    db: &Database,
    max_lag_seconds: Option<f64>,
    max_active: Option<i64>,
) -> Result<Option<String>> {
    if max_lag_seconds.is_none() && max_active.is_none() {
        return Ok(None);
    }
    let sql = include_str!("strain.sql").replace("@WAITING_RUNNERS@", WAITING_RUNNERS);
    let query = sqlx::query_scalar(sqlx::AssertSqlSafe(sql)).bind(max_lag_seconds).bind(max_active);
    ask!(db.pool(), |connection| query.fetch_optional(connection))
}
