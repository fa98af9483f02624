//! Runs a statement one range of keys at a time. Each batch commits with its checkpoint.

mod guarded;
mod moves;
mod pace;
mod stop;

use std::time::Duration;

use serde_json::json;
use sqlx::types::Json;
use tokio::time::Instant;

use crate::db::{Session, millis, pinned};
use crate::error::{SqlClass, SqlState};
use crate::failpoint::failpoint;
use crate::guard::{Guard, Stopped};
use crate::model::{Batches, Cursor, State};
use crate::registry::Progress;
use crate::runtime::Job;
use crate::sql::{Literal, list};
use crate::{Error, ErrorKind, Result};
use moves::{IN_A_BATCH, KeyMoves};
use pace::Pace;
pub(crate) use stop::doubt_about;

/// A batch holds its rows' locks, so it gets this share of the time that a chunk of a copy does.
const SHARE_OF_A_CHUNK: u32 = 10;
/// How long a batch waits for a row while it holds others.
const YIELD_AFTER: Duration = Duration::from_millis(10);
/// How long a batch of one row does. A trigger may have locked others, so it stays far below `deadlock_timeout`.
const QUEUE_FOR: Duration = Duration::from_millis(200);
/// Under these, a key's text reads back as the same value whatever the session's settings.
const EXACT_TEXT: &str =
    "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3";
/// The most marked rows that one batch takes.
const MOST_MARKS: i64 = 100;

pub(crate) async fn run(mut job: Job<'_>) -> Result<()> {
    if !job.change.ours {
        // Another login may only end the change, and takes none of its settings.
        job.change.settings = job.db.settings().clone();
    }
    let (mut session, moves) = (job.session().await?, KeyMoves::of(job.change.id));
    let batches = job.change.spec(job.db.pool()).await?;
    if let Some(ending) = job.change.ending.clone() {
        stop::take_stock(&job, &mut session, batches).await?;
        moves.stop(&job, &mut session).await?;
        return job.enter(&mut session, ending, "").await;
    }
    let mut runner = Runner { job, session, guard: Guard::default(), batches, moves, has_marks: true, has_moves: true };
    match runner.run().await {
        Err(error) if !error.is_transient() && !error.is(SqlState::Steered) => {
            Err(error.noting(&runner.batches.aftermath()))
        }
        result => result,
    }
}

/// The statement that stores all of `batches`.
fn save(job: &Job<'_>, batches: &Batches) -> String {
    let (spec, changed) = (json!(batches).to_string(), batches.cursor.changed);
    job.update_sql(&format!("spec = {}, rows_copied = {changed}", Literal(&spec)))
}

struct Runner<'a> {
    job: Job<'a>,
    session: Session,
    guard: Guard,
    batches: Batches,
    moves: KeyMoves,
    has_marks: bool,
    /// Whether the log may hold a move that is not folded.
    has_moves: bool,
}

/// The rows of one batch.
struct Slice {
    /// A condition on the key.
    keys: String,
    /// Whether they are due by their marks, and not by the cursor.
    is_marked: bool,
    next: Cursor,
}

impl Runner<'_> {
    /// The journal has one step, which is done once no row is due.
    async fn run(&mut self) -> Result<()> {
        if self.job.change.step == 0 {
            if !self.batches.is_watched {
                self.begin().await?;
            }
            self.change_rows().await?;
            self.job.run_step(&mut self.session, 0, "").await?;
        }
        self.moves.stop(&self.job, &mut self.session).await?;
        self.job.enter(&mut self.session, State::Completed, "").await
    }

    async fn begin(&mut self) -> Result<()> {
        self.moves.start(&self.job, &mut self.session, &self.batches).await?;
        if let Some(cause) = doubt_about(&mut self.session, &self.batches).await? {
            return Err(self.batches.in_doubt(cause, &[]).with_kind(ErrorKind::Failed));
        }
        if self.batches.cursor.last.is_none() {
            // A move that this snapshot sees has happened before the change began.
            let forget = format!("WITH recast_forgotten AS (DELETE FROM {})", self.moves.log);
            let query = self.keys(&self.batches.own_rows(), "true", "DESC", "LIMIT 1");
            self.batches.cursor.last = self.find_keys(&self.job.begin(), &format!("{forget} {query}")).await?.pop();
        }
        let marks = self.moves.mark_strays(&self.batches);
        let watched =
            Batches { is_watched: true, needs_census: false, census: None, strays: Vec::new(), ..self.batches.clone() };
        self.job.enter(&mut self.session, State::Writing, &format!("{marks} {}", save(&self.job, &watched))).await?;
        self.batches = watched;
        Ok(())
    }

    async fn change_rows(&mut self) -> Result<()> {
        let mut pace = Pace::new(self.job.change.tuning.chunk_time / SHARE_OF_A_CHUNK, self.batches.has_query);
        let start = (Instant::now(), self.batches.cursor.clone());
        loop {
            let turn = self.job.await_turn(&mut self.session).await?;
            let room = turn.room(self.batches.cursor.passed as f64) as i64;
            let (rows, since) = (pace.rows(self.job.max_rate()).min(room), Instant::now());
            let Some(slice) = self.next_slice(rows).await? else { return Ok(()) };
            if let Some(changed) = self.attempt(&mut pace, rows, slice).await? {
                self.job.keep_rate(changed as f64, since, 1.0).await;
            }
            self.job.status.set_progress(self.progress(&start));
        }
    }

    /// The next range of keys, and after the last range the rows that have moved while they were due.
    async fn next_slice(&mut self, rows: i64) -> Result<Option<Slice>> {
        if std::mem::take(&mut self.has_moves) {
            let (fold, marks) = (self.moves.fold(&self.batches), &self.moves.marks);
            let sql = format!("{}; {fold}; SELECT EXISTS (SELECT FROM {marks}); COMMIT", self.job.begin());
            self.has_marks = self.session.scalar_as_user(&sql).await?;
        }
        let cursor = self.batches.cursor.clone();
        if let Some(last) = cursor.last.clone().filter(|last| cursor.done.as_ref() != Some(last)) {
            let place = format!("OFFSET {} LIMIT 1", rows - 1);
            let query = self.keys(&self.batches.own_rows(), &self.batches.up_to(&last), "ASC", &place);
            let end = self.find_keys("BEGIN", &query).await?.pop().unwrap_or(last);
            let keys = self.batches.up_to(&end);
            let next = Cursor { done: Some(end), passed: cursor.passed + rows, ..cursor };
            return Ok(Some(Slice { keys, is_marked: false, next }));
        }
        let limit = format!("LIMIT {}", rows.min(MOST_MARKS));
        let query = self.keys(&self.moves.marks.to_string(), "recast_is_due", "ASC", &limit);
        let due = self.find_keys("BEGIN", &query).await?;
        let keys = due.iter().map(|key| self.batches.compare("=", key)).collect::<Vec<_>>().join(" OR ");
        Ok((!due.is_empty()).then_some(Slice { keys, is_marked: true, next: cursor }))
    }

    /// Runs a batch and returns how many rows it has changed, or makes the next one smaller.
    async fn attempt(&mut self, pace: &mut Pace, rows: i64, slice: Slice) -> Result<Option<i64>> {
        let watch = match pace.needs_guard(rows) {
            true => Some(self.guard.prepare_for_all(self.job.db, &mut self.session).await?),
            false => None,
        };
        let (sql, began) = (self.batch(&slice, pace.limit(rows)), Instant::now());
        let error = match guarded::commit(&mut self.guard, watch, &mut self.session, &sql).await {
            Err(Stopped(error)) if error.kind() == ErrorKind::Refused && pace.was_stopped(rows) => {
                self.session = self.job.session().await?;
                return Ok(None);
            }
            Err(stopped) => return Err(guarded::explain(stopped)),
            Ok(Ok((changed, has_moves))) => {
                pace.went_well(rows, began.elapsed());
                self.batches.cursor = Cursor { changed: slice.next.changed + changed, ..slice.next };
                self.has_moves = has_moves;
                failpoint!("batch");
                return Ok(Some(changed));
            }
            Ok(Err(error)) => error,
        };
        match error.state() {
            Some(SqlState::TableChanged) => {
                return Err(Error::failed(format!("table {} has been replaced", self.batches.table.plain())));
            }
            Some(SqlState::NotExact) => {
                return Err(Error::failed("could not follow the rows whose keys have changed")
                    .with_detail("The trigger that logs them has been disabled or dropped, or a key column renamed."));
            }
            Some(SqlState::KeyMoved) => self.has_moves = true,
            Some(SqlState::QueryCanceled) if rows > 1 => {
                pace.overran(rows);
                return self.session.rollback().await.map(|()| None);
            }
            // A row that the batch has waited for may have gone to another partition.
            _ if error.gave_way() || error.class() == Some(SqlClass::TransactionRollback) => {}
            _ => return Err(error),
        }
        pace.gave_way(rows);
        self.session.rollback().await.map(|()| None)
    }

    /// A query for one value, which holds the keys of some rows that meet `condition`.
    fn keys(&self, relation: &str, condition: &str, direction: &str, limit: &str) -> String {
        let Batches { alias, key, .. } = &self.batches;
        let order = list(key.iter().map(|(column, _)| format!("{alias}.{column} {direction}")));
        format!(
            "SELECT coalesce(pg_catalog.jsonb_agg({}), '[]') FROM (
                 SELECT {} FROM {relation} AS {alias} WHERE {condition} ORDER BY {order} {limit}) AS {alias}",
            self.batches.key_text(),
            self.batches.row_key()
        )
    }

    async fn find_keys(&mut self, begin: &str, query: &str) -> Result<Vec<Vec<String>>> {
        const BY_INDEX: &str = "SET LOCAL enable_sort = off; SET LOCAL max_parallel_workers_per_gather = 0";
        let sql = format!("{begin}; {EXACT_TEXT}; {BY_INDEX}; {query}; COMMIT");
        Ok(self.session.scalar_as_user::<Json<_>>(&sql).await?.0)
    }

    /// The transaction of a batch, up to its `COMMIT`.
    fn batch(&self, Slice { keys, is_marked, next }: &Slice, limit: Option<Duration>) -> String {
        let (job, batches, moves) = (&self.job, &self.batches, &self.moves);
        let Batches { table, oid, alias, head, condition, .. } = batches;
        let ending = batches.into.as_ref().map_or("", |into| &into.ending);
        let patience = job.change.tuning.lock_timeout.min(if limit.is_some() { YIELD_AFTER } else { QUEUE_FOR });
        let (unmarked, unmark) = match is_marked {
            true => {
                (String::new(), format!("UPDATE {} AS {alias} SET recast_is_due = false WHERE {keys};", moves.marks))
            }
            false if self.has_marks => (format!("AND {}", moves.is_unmarked(batches)), String::new()),
            false => Default::default(),
        };
        let expect = |condition: &str, code: SqlState| format!("SELECT recast.expect({condition}, '{code}')");
        let checks = [
            expect(&format!("to_regclass({})::oid = {oid}", Literal(&table.to_string())), SqlState::TableChanged),
            expect("current_setting('recast.is_followed', true) = 'true'", SqlState::NotExact),
            expect("current_setting('recast.moved') = 'false'", SqlState::KeyMoved),
        ];
        let note = |name: &str, value: &str| {
            format!("SELECT pg_catalog.set_config('recast.{name}', ({value})::pg_catalog.text, true)")
        };
        format!(
            "{}; SET LOCAL {IN_A_BATCH} = on; {} SET LOCAL lock_timeout = {}; SET LOCAL statement_timeout = {};
             WITH recast_changed AS ({head}\n WHERE ({condition}\n) AND ({keys}) {unmarked} {ending}\n RETURNING true)
             {} FROM recast_changed;
             SET LOCAL statement_timeout = 0; {unmark} {}; {}; {}; {};
             SELECT pg_catalog.current_setting('recast.changed')::bigint, EXISTS (SELECT FROM {})",
            job.begin(),
            job.as_user(),
            millis(patience),
            limit.map_or(0, millis),
            note("changed", "pg_catalog.count(*)"),
            note("moved", &moves.touch(batches, keys)),
            pinned(&note("is_followed", &moves.are_complete())),
            job.on_catalog(&checks.join(";")),
            self.checkpoint(next, "current_setting('recast.changed')::bigint"),
            moves.log,
        )
    }

    /// `more` is an expression for the rows that have been changed since the cursor's count.
    fn checkpoint(&self, cursor: &Cursor, more: &str) -> String {
        let (stored, changed) = (json!(cursor).to_string(), format!("{} + {more}", cursor.changed));
        let cursor = format!("{}::jsonb || jsonb_build_object('changed', {changed})", Literal(&stored));
        self.job.update_sql(&format!("spec = jsonb_set(spec, '{{cursor}}', {cursor}), rows_copied = {changed}"))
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
