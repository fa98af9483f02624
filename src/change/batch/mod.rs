//! Runs an UPDATE or DELETE one range of keys at a time. Each batch commits with its checkpoint.

mod pace;

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use crate::db::{Session, millis};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::model::{Batches, Cursor, State};
use crate::registry::Progress;
use crate::runtime::Job;
use crate::sql::{Literal, list};
use crate::{Error, Result};
use pace::Pace;

/// A batch holds its rows' locks, so it gets this share of the time that a chunk of a copy does.
const SHARE_OF_A_CHUNK: u32 = 10;
/// How long a batch waits for a row while it holds others.
const YIELD_AFTER: Duration = Duration::from_millis(10);
/// How long a batch of one row does. A trigger may have locked others, so it stays far below `deadlock_timeout`.
const QUEUE_FOR: Duration = Duration::from_millis(200);
/// Under these, a key's text reads back as the same value whatever the session's settings.
const EXACT_TEXT: &str =
    "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3";

pub(crate) async fn run(mut job: Job<'_>) -> Result<()> {
    let mut session = job.session().await?;
    if let Some(ending) = job.change.ending.clone() {
        return job.enter(&mut session, ending, "").await;
    }
    let batches = job.change.spec(job.db.pool()).await?;
    let mut runner = Runner { job, session, batches };
    match runner.run().await {
        Err(error) if !error.is_transient() && !error.is(SqlState::Steered) => {
            Err(error.noting(&runner.batches.aftermath()))
        }
        result => result,
    }
}

struct Runner<'a> {
    job: Job<'a>,
    session: Session,
    batches: Batches,
}

impl Runner<'_> {
    async fn run(&mut self) -> Result<()> {
        if self.job.change.state == State::Pending {
            if self.batches.cursor.last.is_none() {
                self.batches.cursor.last = self.find_key("true", "DESC", 0).await?;
            }
            let checkpoint = self.checkpoint(&self.batches.cursor, "0");
            self.job.enter(&mut self.session, State::Writing, &checkpoint).await?;
        }
        let mut pace = Pace::new(self.job.change.tuning.chunk_time / SHARE_OF_A_CHUNK);
        let start = (Instant::now(), self.batches.cursor.clone());
        while let Some(last) = self.batches.cursor.last.clone()
            && self.batches.cursor.done.as_ref() != Some(&last)
        {
            self.job.await_calm().await?;
            self.attempt(&mut pace, last).await?;
            self.job.status.set_progress(self.progress(&start));
        }
        self.job.enter(&mut self.session, State::Completed, "").await
    }

    /// Runs the next batch, or makes it smaller.
    async fn attempt(&mut self, pace: &mut Pace, last: Vec<String>) -> Result<()> {
        let (rows, since) = (pace.rows(self.job.max_rate()), Instant::now());
        let end = self.find_key(&self.batches.up_to(&last), "ASC", rows - 1).await?.unwrap_or(last);
        let cursor = &self.batches.cursor;
        let next = Cursor { done: Some(end.clone()), passed: cursor.passed + rows, ..cursor.clone() };
        let (sql, began) = (self.batch(&end, &next, pace.limit(rows)), Instant::now());
        match self.session.scalar_as_user::<i64>(&sql).await {
            Ok(changed) => {
                pace.went_well(rows, began.elapsed());
                self.batches.cursor = Cursor { changed: next.changed + changed, ..next };
                failpoint!("batch");
                self.job.keep_rate(changed as f64, since, 1.0).await;
                Ok(())
            }
            Err(error) if error.gave_way() || (error.is(SqlState::QueryCanceled) && rows > 1) => {
                pace.gave_way(rows);
                self.session.rollback().await
            }
            Err(error) if error.is(SqlState::TableChanged) => {
                Err(Error::failed(format!("table {} has been replaced", self.batches.table.plain())))
            }
            Err(error) if error.is(SqlState::KeyMoved) => {
                Err(Error::failed("a trigger or a generated column has moved a row's key ahead of the batches")
                    .with_hint("That row would be changed twice, so run the rest without batches."))
            }
            Err(error) => Err(error),
        }
    }

    /// The key of the row that meets `condition` and has `offset` such rows before it.
    async fn find_key(&mut self, condition: &str, direction: &str, offset: i64) -> Result<Option<Vec<String>>> {
        let Batches { table, only, alias, key, .. } = &self.batches;
        let columns = || key.iter().map(|(column, _)| format!("{alias}.{column}"));
        let (order, only) =
            (list(columns().map(|column| format!("{column} {direction}"))), if *only { "ONLY" } else { "" });
        let sql = format!(
            "BEGIN; {EXACT_TEXT}; SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0;
             SELECT ARRAY[{}] FROM (
                 SELECT {} FROM {only} {table} AS {alias} WHERE {condition} ORDER BY {order} OFFSET {offset} LIMIT 1) AS {alias};
             COMMIT",
            list(columns().map(|column| format!("pg_catalog.concat({column})"))),
            self.batches.row_key()
        );
        Ok(self.session.rows_as_user::<(Vec<String>,)>(&sql).await?.pop().map(|(key,)| key))
    }

    /// One round trip, so that a frozen worker holds no row. It returns the number of rows that it has changed.
    fn batch(&self, end: &[String], next: &Cursor, limit: Option<Duration>) -> String {
        let (job, batches) = (&self.job, &self.batches);
        let Batches { table, oid, head, condition, .. } = batches;
        let patience = job.change.tuning.lock_timeout.min(if limit.is_some() { YIELD_AFTER } else { QUEUE_FOR });
        let expect = |condition: &str, code: SqlState| format!("SELECT recast.expect({condition}, '{code}')");
        let checks = [
            expect(&format!("to_regclass({})::oid = {oid}", Literal(&table.to_string())), SqlState::TableChanged),
            expect("current_setting('recast.moved') = '0'", SqlState::KeyMoved),
        ];
        format!(
            "{}; {} SET LOCAL lock_timeout = {}; SET LOCAL statement_timeout = {};
             WITH recast_changed (has_moved) AS ({head}\n WHERE ({condition}\n) AND {} RETURNING {})
             SELECT pg_catalog.set_config('recast.changed', pg_catalog.count(*)::pg_catalog.text, true),
                    pg_catalog.set_config('recast.moved', (pg_catalog.count(*) FILTER (WHERE has_moved))::pg_catalog.text, true)
             FROM recast_changed;
             SET LOCAL statement_timeout = 0; {}; {}; SELECT pg_catalog.current_setting('recast.changed')::bigint; COMMIT",
            job.begin(),
            job.as_user(),
            millis(patience),
            limit.map_or(0, millis),
            batches.up_to(end),
            batches.compare(">", end),
            job.on_catalog(&checks.join(";")),
            self.checkpoint(next, "current_setting('recast.changed')::bigint"),
        )
    }

    /// `more` is an expression for the rows that have been changed since the cursor's count.
    fn checkpoint(&self, cursor: &Cursor, more: &str) -> String {
        let (stored, changed) = (json!(cursor).to_string(), format!("{} + {more}", cursor.changed));
        let cursor = format!("{}::jsonb || jsonb_build_object('changed', {changed})", Literal(&stored));
        let assignments = format!("spec = jsonb_set(spec, '{{cursor}}', {cursor}), rows_copied = {changed}");
        self.job.on_catalog(&self.job.change.update_sql(&assignments))
    }

    fn progress(&self, (began, then): &(Instant, Cursor)) -> Progress {
        let (Cursor { passed, changed, .. }, seconds) = (&self.batches.cursor, began.elapsed().as_secs_f64());
        let (size, lately) = (self.batches.size.max(*passed as f64 + 1.0), (passed - then.passed) as f64);
        Progress {
            percent: Some(99.0 * *passed as f64 / size),
            rows_copied: Some(*changed),
            rows_per_second: Some((changed - then.changed) as f64 / seconds),
            seconds_left: (lately > 0.0).then(|| (size - *passed as f64) * seconds / lately),
            waiting_for: None,
        }
    }
}
