//! Runs what this login has submitted in SQL, one submission at a time and in order.
//!
//! Every attempt starts from the submission's row, under a new lease. That lease is granted only when the
//! last attempt's transaction has ended, so the row then tells what has taken effect.
//!
//! One work lease covers a login's whole queue. Its holder opens a session with the caller's settings, and takes the
//! statements through the same coordinator as `apply`. Four guarantees follow:
//!
//! 1. No statement runs twice. The journal's writes are fenced, so a successor reads the truth, and it fails the
//!    submission at a statement that is in doubt.
//! 2. A cancellation cannot cross a commit. It sets a flag in the submission's row, and each write that records
//!    progress requires that flag to be clear.
//! 3. The caller is in nobody's way. `recast.apply` is a procedure that commits every 50 ms, so its snapshots are
//!    never old. The row names its backend and statement, and the monitor cancels the submission once those have
//!    gone.
//! 4. No rights are gained. A trigger lets only the login, or a superuser, insert a row under that login, and lets
//!    nobody alter its SQL, options or settings. A monitor takes only its own login's rows, and no function of the
//!    queue is `SECURITY DEFINER`.

use std::time::Duration;

use super::options;
use crate::coordinator::run_submission;
use crate::db::Database;
use crate::error::SqlState;
use crate::lease::{Kind, PostgresStore, Terms};
use crate::model::{Options, State};
use crate::registry::{Submission, SubmissionRow};
use crate::{Error, ErrorKind, Result};

/// How often a running submission is checked for a cancellation.
const TICK: Duration = Duration::from_millis(250);
/// The pause before a submission is tried again. It must stay well below what `recast.apply` waits for a monitor.
const PAUSE: Duration = Duration::from_secs(1);

enum Turn {
    Worked,
    /// Another monitor is at work, and may die.
    Taken,
    Idle,
}

/// Never returns.
pub(super) async fn serve(db: Database, poll_interval: Duration) {
    let mut signal = db.signal();
    loop {
        match take_turn(&db).await {
            Ok(Turn::Worked) => {}
            Ok(Turn::Taken) => signal.wait(PAUSE).await,
            Ok(Turn::Idle) => signal.wait(poll_interval).await,
            Err(error) => {
                tracing::warn!("could not work on the submissions: {}", error.message());
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

/// Runs those that are waiting, and returns.
pub(super) async fn drain(db: &Database) {
    loop {
        match take_turn(db).await {
            Ok(Turn::Worked) => {}
            Ok(Turn::Taken | Turn::Idle) => return,
            Err(error) => return tracing::warn!("could not work on the submissions: {}", error.message()),
        }
    }
}

async fn take_turn(db: &Database) -> Result<Turn> {
    let pool = db.pool();
    let Some((id, given, key)) = Submission::next(pool).await? else { return Ok(Turn::Idle) };
    let options = options::read(&given);
    let terms = options.as_ref().map_or_else(|_| Terms::new(), |options| Terms::new().ttl(options.tuning.lease_ttl));
    let lease = match PostgresStore::new(db, Kind::Work).locks().acquire(&key, &terms).await {
        Err(error) if error.is_taken() => return Submission::stop_abandoned(pool).await.map(|()| Turn::Taken),
        lease => lease?,
    };
    let attempted = attempt(db, options, SubmissionRow { pool, lease: &lease, id }).await;
    if let Err(error) = lease.release().await {
        tracing::debug!(%error, "left the submissions' lease to run out");
    }
    attempted.map(|()| Turn::Worked)
}

/// Leaves the submission finished, or to another attempt.
async fn attempt(db: &Database, options: Result<Options>, row: SubmissionRow<'_>) -> Result<()> {
    Submission::stop_abandoned(row.pool).await?;
    if !row.begin().await? {
        return Ok(());
    }
    let was_stopping = row.is_stopping().await?;
    tracing::info!(id = %row.id, "picked up a submission");
    let result = tokio::select! {
        biased;
        () = row.lease.lost() => return Err(Error::lease_lost("the lease on the submissions has ended")),
        // Dropping the work closes its connection, and the server then ends its statement.
        () = until_stopping(row), if !was_stopping => return Ok(()),
        result = Box::pin(async { run_submission(db, &options?, row).await }) => result,
    };
    match result {
        Ok(()) => finish(row, State::Completed, None).await,
        Err(error) => settle(row, error, was_stopping).await,
    }
}

async fn until_stopping(row: SubmissionRow<'_>) {
    loop {
        tokio::time::sleep(TICK).await;
        match Submission::stop_abandoned(row.pool).await.and(row.is_stopping().await) {
            Ok(true) => return,
            Ok(false) => {}
            Err(error) => tracing::debug!(%error, "could not look for a cancellation"),
        }
    }
}

/// Ends the submission with the error, unless what it has begun may yet take effect.
async fn settle(row: SubmissionRow<'_>, error: Error, was_stopping: bool) -> Result<()> {
    let submission = row.read().await?;
    if submission.stopping && !was_stopping {
        return Ok(());
    }
    let change_state = submission.pending_change().and_then(|change| change.state.as_ref());
    let is_interrupted = matches!(error.kind(), ErrorKind::Connection | ErrorKind::LeaseLost);
    if is_interrupted || change_state.is_some_and(|state| !matches!(state, State::Failed | State::Cancelled)) {
        row.note_error(&error).await?;
        return Err(error);
    }
    let (state, error) = match (change_state, submission.error.clone()) {
        (Some(State::Cancelled), Some(reason)) if submission.stopping => (State::Cancelled, reason),
        (Some(State::Cancelled), _) => (State::Cancelled, error.with_sqlstate(SqlState::QueryCanceled)),
        (None, _) if submission.stopping && !submission.in_doubt => (State::Cancelled, error),
        _ => (State::Failed, error),
    };
    let error = for_sql(error, &submission.sql);
    finish(row, state, Some(if submission.done > 0 { error.in_mid_script() } else { error })).await
}

async fn finish(row: SubmissionRow<'_>, state: State, error: Option<Error>) -> Result<()> {
    row.finish(&state, error.as_ref()).await?;
    tracing::info!(id = %row.id, %state, error = error.as_ref().map(Error::message), "finished a submission");
    Ok(())
}

/// The error as the server can raise it: with a code, and with its line in the detail.
fn for_sql(mut error: Error, sql: &str) -> Error {
    if error.sqlstate().is_none() {
        let sqlstate = match error.kind() {
            ErrorKind::Usage => SqlState::InvalidParameterValue,
            ErrorKind::Refused => SqlState::FeatureNotSupported,
            _ => SqlState::RaiseException,
        };
        error = error.with_sqlstate(sqlstate);
    }
    let reword = |text: &str| options::in_place_of_flags(text, sql);
    // The other errors may quote the user's values.
    if matches!(error.kind(), ErrorKind::Usage | ErrorKind::Refused) {
        error = error.reworded(reword);
    } else if let Some(hint) = error.hint().map(reword) {
        error = error.with_hint(hint);
    }
    let Some(place) = error.location().map(|line| format!("The statement is at {line}.")) else { return error };
    error.noting(&place)
}
