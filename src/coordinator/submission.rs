//! Runs what is left of a submission, under the settings of the session that has submitted it.

use std::time::Duration;

use uuid::Uuid;

use super::{Coordinator, Journal};
use crate::db::Database;
use crate::error::SqlState;
use crate::model::{Options, State};
use crate::registry::{Submission, SubmissionRow};
use crate::sql::{Statement, parse};
use crate::{Error, ErrorKind, Result, worker};

/// How often a statement is taken up before it counts as the cause of the interruptions.
const MOST_ATTEMPTS: u32 = 5;
/// The setting by which `recast.apply` knows that it would wait for itself.
const MARK: &str = "recast.submission";

/// The submission that a coordinator runs.
#[derive(Clone, Copy)]
pub(super) struct Submitted<'a> {
    pub row: SubmissionRow<'a>,
    pub has_registered: bool,
}

/// Returns when all of its statements are done.
pub(crate) async fn run_submission(db: &Database, options: &Options, row: SubmissionRow<'_>) -> Result<()> {
    let mut submission = row.read().await?;
    if let Some(change) = submission.pending_change() {
        complete(db, change.id, options).await?;
        row.advance(change.done, &[]).await?;
        submission = row.read().await?;
    }
    let statements = parse(&submission.sql, None)?;
    let mut journal = Journal::new(&statements, None, "the submission");
    journal.advance(submission.done);
    if journal.is_spent() {
        return Ok(());
    }
    ensure_may_go_on(&submission, journal.next_change())?;

    submission.settings.insert(MARK.to_owned(), submission.id.to_string());
    let mut coordinator = Coordinator::with_settings(db, options, &submission.settings).await?;
    coordinator.submission = Some(Submitted { row, has_registered: submission.change.is_some() });
    let result = async {
        let Some(key) = &options.key else { return coordinator.run(&mut journal).await.map(drop) };
        // Other submissions and `apply --key` share the key's journal, so that says where to go on.
        let mut journal = coordinator.take_key(key, &statements).await?;
        if coordinator.run(&mut journal).await?.is_empty() && submission.done == 0 {
            let note = format!("Key \"{key}\" has been applied before, so nothing was run.");
            row.advance(statements.len(), &[note]).await?;
        }
        Ok(())
    };
    result.await.map_err(|error| if statements.len() > 1 { error } else { error.unplaced() })
}

fn ensure_may_go_on(submission: &Submission, next: Option<&Statement>) -> Result<()> {
    let Submission { id, stopping, in_doubt, attempts, error, .. } = submission;
    if *in_doubt {
        let error = Error::failed("cannot tell how far an interrupted statement has come")
            .with_sqlstate(SqlState::StatementCompletionUnknown)
            .with_detail("It commits by itself, so it was not run again. What it had committed stays.")
            .with_hint("See what it has done, and submit the rest.");
        return Err(next.map(|next| &next.location).into_iter().fold(error, Error::at));
    }
    if !stopping && *attempts <= MOST_ATTEMPTS {
        return Ok(());
    }
    let interrupted = || Error::failed(format!("submission {id} was interrupted {MOST_ATTEMPTS} times in a row"));
    Err(error.clone().unwrap_or_else(interrupted).with_kind(ErrorKind::Failed))
}

/// Sees a change through, also past a hold, and fails with the error that ended it.
pub(super) async fn complete(db: &Database, id: Uuid, options: &Options) -> Result<()> {
    let mut signal = db.signal();
    while worker::follow(db, id, options).await?.state != State::Completed {
        signal.wait(Duration::from_secs(1)).await;
    }
    Ok(())
}
