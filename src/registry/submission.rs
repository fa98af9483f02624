//! The table `recast.queue`: the SQL that callers have submitted, and how far each submission has come.

use std::collections::BTreeMap;

use serde::Deserialize;
use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, PgConnection, PgPool, Postgres};
use uuid::Uuid;

use super::change::{unless_steered, write_fenced};
use crate::db::ask;
use crate::lease::Lease;
use crate::model::State;
use crate::{Error, Result};

#[derive(Debug, Deserialize)]
pub(crate) struct Submission {
    pub id: Uuid,
    pub sql: String,
    pub settings: BTreeMap<String, String>,
    /// Whether it is to go no further.
    pub stopping: bool,
    /// Why it is stopping, or else what ended the last attempt.
    pub error: Option<Error>,
    /// How many of its statements are done.
    pub done: usize,
    /// The last change that it has registered.
    pub change: Option<SubmittedChange>,
    /// Whether the next statement has begun, and commits by itself.
    pub in_doubt: bool,
    /// How often it has been taken up since `done` last moved.
    pub attempts: u32,
}

#[derive(Debug, Deserialize)]
pub(crate) struct SubmittedChange {
    pub id: Uuid,
    /// `None` if its row has been deleted.
    pub state: Option<State>,
    /// How many of the submission's statements are done once it has completed.
    pub done: usize,
}

impl Submission {
    /// The one of this login whose turn it is, as its id and its options, with the key of the lease that it needs.
    pub async fn next(pool: &PgPool) -> Result<Option<(Uuid, serde_json::Value, String)>> {
        // One that was submitted earlier may have been committed later.
        const SQL: &str = "
            SELECT id, options, 'submissions of ' || login FROM recast.own_queue
            WHERE login = session_user AND finished_at IS NULL ORDER BY state = 'queued', position LIMIT 1";
        ask!(pool, |connection| sqlx::query_as(SQL).fetch_optional(connection))
    }

    /// Those of every login.
    pub async fn count_queued(pool: &PgPool) -> Result<i64> {
        const SQL: &str = "SELECT count(*) FROM recast.submissions WHERE state = 'queued'";
        ask!(pool, |connection| sqlx::query_scalar(SQL).fetch_one(connection))
    }

    /// Stops those of this login whose caller has gone, and those that a dump has brought.
    pub async fn stop_abandoned(pool: &PgPool) -> Result<()> {
        ask!(pool, |connection| sqlx::query("SELECT recast.stop_abandoned()").execute(connection)).map(drop)
    }

    /// The change that the statements after those that are done were registered as.
    pub fn pending_change(&self) -> Option<&SubmittedChange> {
        self.change.as_ref().filter(|change| change.done > self.done)
    }
}

/// A submission's row, in the hands of the monitor that holds its login's lease.
#[derive(Clone, Copy)]
pub(crate) struct SubmissionRow<'a> {
    pub pool: &'a PgPool,
    pub lease: &'a Lease,
    pub id: Uuid,
}

impl SubmissionRow<'_> {
    pub async fn read(&self) -> Result<Submission> {
        let query = sqlx::query_scalar(include_str!("submission.sql")).bind(self.id);
        let Json(submission) = ask!(self.pool, |connection| query.fetch_one(connection))?;
        Ok(submission)
    }

    pub async fn is_stopping(&self) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT stopping FROM recast.own_queue WHERE id = $1").bind(self.id);
        ask!(self.pool, |connection| query.fetch_one(connection))
    }

    /// Counts an attempt. Returns false if it has finished, or if another has begun since it was chosen.
    pub async fn begin(&self) -> Result<bool> {
        const SQL: &str = "
            UPDATE recast.own_queue q
            SET state = 'running', started_at = coalesce(started_at, clock_timestamp()), attempts = attempts + 1
            WHERE id = $1 AND finished_at IS NULL AND NOT EXISTS (
                SELECT FROM recast.own_queue other
                WHERE other.login = q.login AND other.finished_at IS NULL AND other.state = 'running' AND other.id <> $1)";
        Ok(self.write(sqlx::query(SQL).bind(self.id)).await? > 0)
    }

    /// Records that the first `done` statements are done.
    pub async fn advance(&self, done: usize, notes: &[String]) -> Result<()> {
        let sql = format!("UPDATE recast.own_queue SET {}, notes = notes || $2 WHERE id = $1", advanced(done));
        self.write(sqlx::query(AssertSqlSafe(sql)).bind(self.id).bind(notes)).await.map(drop)
    }

    /// The same as a statement for the transaction that does them, which must have been fenced. It raises if the
    /// submission is stopping.
    pub fn advance_sql(&self, done: usize) -> String {
        self.update_unless_stopping(&advanced(done))
    }

    /// Records that the next statement begins, and will commit by itself.
    pub async fn doubt(&self) -> Result<()> {
        self.write(sqlx::query(AssertSqlSafe(self.update_unless_stopping("in_doubt = true")))).await.map(drop)
    }

    /// For the transaction that registers `change`, which makes the first `done` statements done.
    pub async fn register(&self, connection: &mut PgConnection, change: Uuid, done: usize) -> Result<()> {
        self.lease.fence(connection).await?;
        let sql = self.update_unless_stopping(&format!("change_id = '{change}', change_done = {done}"));
        sqlx::query(AssertSqlSafe(sql)).execute(connection).await?;
        Ok(())
    }

    /// Records what has ended an attempt, after which there will be another.
    pub async fn note_error(&self, error: &Error) -> Result<()> {
        const SQL: &str = "UPDATE recast.own_queue SET error = $2 WHERE id = $1 AND NOT stopping";
        self.write(sqlx::query(SQL).bind(self.id).bind(Json(error))).await.map(drop)
    }

    pub async fn finish(&self, state: &State, error: Option<&Error>) -> Result<()> {
        const SQL: &str = "UPDATE recast.own_queue SET state = $2, error = $3 WHERE id = $1";
        self.write(sqlx::query(SQL).bind(self.id).bind(state.to_string()).bind(error.map(Json))).await.map(drop)
    }

    fn update_unless_stopping(&self, assignments: &str) -> String {
        unless_steered(&format!("UPDATE recast.own_queue SET {assignments} WHERE id = '{}' AND NOT stopping", self.id))
    }

    async fn write(&self, query: Query<'_, Postgres, PgArguments>) -> Result<u64> {
        write_fenced(self.pool, self.lease, query).await
    }
}

fn advanced(done: usize) -> String {
    format!("done = {done}, in_doubt = false, attempts = 0, error = CASE WHEN stopping THEN error END")
}
