//! Carries out a recipe, or undoes it.

mod concurrent;
mod look;

use std::time::Duration;

use tokio::time::Instant;

use crate::db::{Backoff, Session, millis};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::model::{Lock, Recipe, State, Step};
use crate::runtime::Job;
use crate::sql::LockMode;
use crate::{Error, Result};

/// How much longer than the lock timeout a statement may run under locks that block the application.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) async fn run(mut job: Job<'_>) -> Result<()> {
    let recipe: Recipe = job.change.spec(job.db.pool()).await?;
    let mut session = sole_session(&job).await?;
    if let Some(ending) = job.change.ending.clone() {
        if !job.change.state.has_taken_effect() {
            undo(&job, &mut session, &recipe).await?;
        }
        return job.enter(&mut session, ending, "").await;
    }
    run_steps(&mut job, &mut session, &recipe, None).await?;
    job.enter(&mut session, State::Completed, "").await
}

/// Runs what is left of a transform's prelude, which leaves the transform pending.
pub(super) async fn run_prelude(job: &mut Job<'_>, prelude: &Recipe) -> Result<()> {
    if job.change.step < prelude.steps.len() {
        let mut session = sole_session(job).await?;
        run_steps(job, &mut session, prelude, Some(State::Pending)).await?;
    }
    Ok(())
}

/// Runs concurrent steps that leave no record, since each is safe to repeat.
pub(super) async fn run_unjournalled(job: &Job<'_>, steps: &[Step]) -> Result<()> {
    if !steps.is_empty() {
        let mut session = sole_session(job).await?;
        for step in steps {
            concurrent::perform(job, &mut session, step).await?;
        }
    }
    Ok(())
}

pub(super) async fn undo_prelude(job: &Job<'_>, prelude: &Recipe) -> Result<()> {
    undo(job, &mut sole_session(job).await?, prelude).await
}

/// The change stays in `state`, or else takes the state that each step stands for.
async fn run_steps(job: &mut Job<'_>, session: &mut Session, recipe: &Recipe, state: Option<State>) -> Result<()> {
    if job.change.step == 0 {
        look::first(job, session, recipe).await?;
    }
    for (index, step) in job.steps_left(&recipe.steps) {
        if state.is_none() {
            job.status.set_percent(100.0 * index as f64 / recipe.steps.len() as f64);
        }
        let state = state.clone().unwrap_or(match step {
            _ if index >= recipe.decisive => State::Validating,
            Step::BuildIndex { .. } | Step::Reindex { .. } => State::Indexing,
            _ => State::Verifying,
        });
        let result = perform(job, session, step, index, state).await;
        result.map_err(|error| error.reworded(|text| with_final_names(text, recipe)))?;
        job.change.step = index + 1;
        failpoint!(format!("step {index}"));
    }
    Ok(())
}

/// Drops the index that the step under way has left half built.
pub(crate) async fn discard(job: &Job<'_>) -> Result<()> {
    let recipe: Recipe = job.change.spec(job.db.pool()).await?;
    let Some(step) = recipe.steps.get(job.change.step) else { return Ok(()) };
    concurrent::drop_leftovers(job, &mut sole_session(job).await?, step).await
}

/// A session that no earlier worker's statement runs beside.
///
/// A `CONCURRENTLY` statement is no transaction and cannot be fenced, so a dead worker's may still
/// be running. Its session holds this lock until it ends, and a frozen worker's session is ended.
async fn sole_session(job: &Job<'_>) -> Result<Session> {
    let mut session = job.session().await?;
    let (id, frozen) = (job.change.id, millis(job.change.tuning.lease_ttl.max(Duration::from_secs(5))));
    let sql = format!("SET idle_session_timeout = {frozen}; SELECT pg_try_advisory_lock(hashtextextended('{id}', 0))");
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(500));
    while !session.scalar::<bool>(&sql).await? {
        job.status.reason.set("an earlier worker's statement to end".to_owned());
        backoff.pause().await;
    }
    job.status.reason.clear();
    Ok(session)
}

async fn perform(job: &mut Job<'_>, session: &mut Session, step: &Step, index: usize, state: State) -> Result<()> {
    if let Step::Brief { locks, statements, .. } = step {
        // The table may have changed since the plan, in a way that would make this step long.
        let (limit, began) = (job.change.tuning.lock_timeout + GRACE, Instant::now());
        let sql =
            format!("SET LOCAL statement_timeout = {}; {} {}", millis(limit), job.as_user(), statements.join("\n;"));
        return match job.run_step_briefly(session, (index, &state), locks, "change the catalog", &sql).await {
            Ok(()) => job.entered(state).await,
            Err(error) if error.is(SqlState::QueryCanceled) && began.elapsed() >= limit => Err(overrun(limit)),
            Err(error) => Err(error),
        };
    }
    if job.change.state != state {
        job.enter(session, state, "").await?;
    }
    let turn = job.await_turn(session).await?;
    if turn.is_sparing() {
        session.execute("SET max_parallel_maintenance_workers = 0").await?;
    }
    if let Step::Scan { sql, rejection } = step {
        let is_violation =
            |error: &Error| error.is(SqlState::CheckViolation) || error.is(SqlState::ForeignKeyViolation);
        let scanned = job.run_step(session, index, sql).await;
        return scanned.map_err(|error| rejection.clone().filter(|_| is_violation(&error)).unwrap_or(error));
    }
    concurrent::perform(job, session, step).await?;
    job.measure_disk().await?;
    job.run_step(session, index, "").await
}

/// A statement that has used up its time would do so again, and each try would stall the application.
fn overrun(limit: Duration) -> Error {
    Error::failed(format!("a statement ran for {limit:.1?} under locks that block the application, and was stopped"))
        .with_sqlstate(SqlState::GuardTripped)
        .with_hint("Move the slow statement out of the transaction, or give a longer --lock-timeout.")
}

/// Undoes the steps that are done, and whatever the one under way has left behind.
async fn undo(job: &Job<'_>, session: &mut Session, recipe: &Recipe) -> Result<()> {
    for (index, step) in recipe.steps.iter().enumerate().take(job.change.step + 1).rev() {
        match step {
            Step::Brief { locks, undo, .. } if index < job.change.step && !undo.is_empty() => {
                let found = locks.iter().zip(session.resolve(locks.iter().map(|lock| &lock.relation)).await?);
                let tables = found.filter_map(|(lock, found)| found.and(Some(&lock.relation)));
                let strong = Vec::from_iter(tables.map(|table| Lock::table(table, LockMode::AccessExclusive, false)));
                job.transact_briefly(session, &strong, "undo the change", &undo.join(";")).await?;
            }
            _ => concurrent::drop_leftovers(job, session, step).await?,
        }
    }
    Ok(())
}

/// A message with the names that the indexes were to get.
fn with_final_names(text: &str, recipe: &Recipe) -> String {
    recipe.steps.iter().rev().fold(text.to_owned(), |text, step| match step {
        Step::BuildIndex { index, final_name, .. } => text.replace(index.name.as_str(), final_name.as_str()),
        _ => text,
    })
}
