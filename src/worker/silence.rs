//! Notices a job that awaits an answer which will never come.
//!
//! A job always has a query running, polls with one, or says that it is throttled. If it does none
//! of these, a backend is gone or a message was lost, though the connection looks open. While other
//! connections of the job are at work this goes unnoticed, until they too wait for the silent one.

use std::time::Duration;

use crate::db::{Database, ask};
use crate::runtime::JobStatus;
use crate::{Error, ErrorKind, Result};

const LIMIT: Duration = Duration::from_secs(10);

/// A state that is hidden or not tracked counts as work.
const ACTIVITY: &str = "
    SELECT coalesce(bool_or(state IS NULL OR state = 'disabled'
                            OR (state = 'active' AND wait_event_type IS DISTINCT FROM 'Client')), false),
           date_part('epoch', max(state_change))
    FROM pg_stat_activity WHERE pid = ANY ($1) AND usename = session_user";

#[derive(Default)]
pub(super) struct Silence {
    last_change: Option<f64>,
    /// Summed over the looks, so that time in which this process did not run is left out.
    length: Duration,
}

impl Silence {
    /// Takes a look, `interval` after the last.
    pub async fn observe(&mut self, db: &Database, job_status: &JobStatus, interval: Duration) -> Result<()> {
        let query = sqlx::query_as::<_, (bool, Option<f64>)>(ACTIVITY).bind(job_status.pids());
        let (is_busy, last_change) = ask!(db.pool(), |connection| query.fetch_one(connection))?;
        let is_alive = job_status.take_throttled() || is_busy || last_change != self.last_change;
        self.last_change = last_change;
        self.length = if is_alive { Duration::ZERO } else { self.length + interval };
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        if self.length < LIMIT {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Connection, "a connection to the server has gone silent")
            .with_detail("The worker awaits an answer, and each of its backends is idle or gone."))
    }
}
