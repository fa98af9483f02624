//! Runs what is left of a submission, and records each statement in its row so that none runs twice.
//!
//! A statement that runs as written is recorded in its own transaction, and one that becomes a change in the
//! transaction that registers it. Both are fenced. One that commits by itself is marked as in doubt beforehand.
//! Under a key, each is recorded in the key's [`Journal`] too, which other submissions and `apply --key` share.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::PgConnection;
use uuid::Uuid;

use super::journal::Mark;
use super::units::{Script, Unit};
use super::{Checkpoint, Coordinator, Journal, Receipt};
use crate::db::{Database, Session, Settings};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::model::{Options, State};
use crate::registry::{Submission, SubmissionRow};
use crate::sql::{Statement, lasting_settings, parse};
use crate::{Error, ErrorKind, Result, worker};

/// How often a statement is taken up before it counts as the cause of the interruptions.
const MOST_ATTEMPTS: u32 = 5;
/// The setting by which `recast.apply` knows that it would wait for itself.
const MARK: &str = "recast.submission";

/// Returns when all of its statements are done.
pub(crate) async fn run_submission(db: &Database, options: &Options, row: SubmissionRow<'_>) -> Result<()> {
    let mut submission = row.read().await?;
    if let Some(change) = submission.pending_change() {
        complete(db, change.id, options).await?;
        row.advance(change.done, &[]).await?;
        submission = row.read().await?;
    }
    let statements = parse(&submission.sql, None)?;
    let (done, left) = statements.split_at(submission.done.min(statements.len()));
    if !done.is_empty() && !left.iter().any(Statement::is_change) {
        return Ok(());
    }
    ensure_may_go_on(&submission, left)?;

    let mut session = db.session_with(&Settings::default()).await?;
    submission.settings.insert(MARK.to_owned(), submission.id.to_string());
    let settings = Settings::adopt(&mut session, &submission.settings).await?;
    let coordinator = Coordinator::in_session(db, options, session, settings).await?;
    // To cancel the submission is to cancel its change, which must therefore be nobody else's.
    let mut coordinator = Coordinator { joins_duplicates: false, ..coordinator };
    let result = async {
        let mut journal = Journal::of_single_change(&statements);
        let (mut done, mut left) = (done, left);
        if let Some(name) = &options.key {
            journal = coordinator.catch_up_with_key(name, &statements).await?;
            (done, left) = (journal.finished(), journal.left());
            if !done.is_empty() && !left.iter().any(Statement::is_change) {
                return row
                    .advance(
                        statements.len(),
                        &[format!("Key \"{name}\" has been applied before, so nothing was run.")],
                    )
                    .await;
            }
        }
        coordinator.ensure_session_lacks_nothing(done, left).await?;
        let script = coordinator.prepare_script([&lasting_settings(done), left].concat()).await?;
        script.check()?;
        let skipped = statements.len().saturating_sub(script.statements.len());
        coordinator.run_steps(&script, skipped, (row, &mut journal), submission.change.is_some()).await
    };
    result.await.map_err(|error| if statements.len() > 1 { error } else { error.unplaced() })
}

fn ensure_may_go_on(submission: &Submission, left: &[Statement]) -> Result<()> {
    let Submission { id, stopping, in_doubt, attempts, error, .. } = submission;
    if *in_doubt {
        let error = Error::failed("cannot tell how far an interrupted statement has come")
            .with_sqlstate(SqlState::StatementCompletionUnknown)
            .with_detail("It commits by itself, so it was not run again. What it had committed stays.")
            .with_hint("See what it has done, and submit the rest.");
        let next = left.iter().find(|one| one.is_change());
        return Err(next.map(|one| &one.location).into_iter().fold(error, Error::at));
    }
    if !stopping && *attempts <= MOST_ATTEMPTS {
        return Ok(());
    }
    let interrupted = || Error::failed(format!("submission {id} was interrupted {MOST_ATTEMPTS} times in a row"));
    Err(error.clone().unwrap_or_else(interrupted).with_kind(ErrorKind::Failed))
}

/// Sees a change through, also past a hold, and fails with the error that ended it.
async fn complete(db: &Database, id: Uuid, options: &Options) -> Result<()> {
    let mut signal = db.signal();
    while worker::follow(db, id, options).await?.state != State::Completed {
        signal.wait(Duration::from_secs(1)).await;
    }
    Ok(())
}

impl Coordinator<'_> {
    /// The key's journal, once the change that an earlier run has left is complete.
    async fn catch_up_with_key<'s>(&mut self, name: &str, statements: &'s [Statement]) -> Result<Journal<'s>> {
        loop {
            let (journal, outcomes) = self.open_key(name, statements).await?;
            match outcomes.iter().find(|outcome| outcome.state != State::Completed).and_then(|held| held.id) {
                Some(id) => complete(self.db, id, self.options).await?,
                None => return Ok(journal),
            }
        }
    }

    /// `skipped` is how many more statements the submission has than `script`.
    async fn run_steps(
        &mut self,
        script: &Script,
        skipped: usize,
        (row, journal): (SubmissionRow<'_>, &mut Journal<'_>),
        mut has_registered: bool,
    ) -> Result<()> {
        for unit in &script.units {
            let (Unit::Change(range) | Unit::Quick(range)) = unit else {
                self.run_unit(script, unit, Receipt::new()).await?;
                continue;
            };
            // The first change takes the submission's id, so that the caller can steer it by that.
            let id = if has_registered { Uuid::now_v7() } else { row.id };
            let range = skipped + range.start..skipped + range.end;
            let step = Step { row, done: range.end, key: journal.begin(self, unit, &range, id).await? };
            let outcomes = self.run_unit(script, unit, Receipt { id, checkpoint: Some(&step), origin: None }).await?;
            if outcomes.iter().any(|outcome| outcome.id.is_some()) {
                has_registered = true;
                complete(self.db, id, self.options).await?;
            }
            failpoint!(format!("statement {}", step.done));
            let notes: Vec<String> = outcomes.into_iter().flat_map(|outcome| outcome.notes).collect();
            journal.commit_change(self, step.done).await?;
            row.advance(step.done, &notes).await?;
        }
        Ok(())
    }
}

/// Records that a submission's first `done` statements are done.
struct Step<'a> {
    row: SubmissionRow<'a>,
    done: usize,
    key: Option<Mark>,
}

#[async_trait]
impl Checkpoint for Step<'_> {
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        // A transaction that cannot write is harmless to repeat.
        if !session.scalar::<bool>("SELECT current_setting('transaction_read_only')::boolean").await? {
            session.execute(&settings.as_login(&self.row.lease.fence_sql())).await?;
            if let Some(key) = &self.key {
                key.write(session, settings).await?;
            }
        }
        Ok(())
    }

    /// The row is written last, so that a cancellation need not wait for the statement.
    async fn amend(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        if session.scalar::<bool>("SELECT pg_current_xact_id_if_assigned() IS NOT NULL").await? {
            // The statement may have taken a role that `settings` lacks. Only the commit follows.
            let as_login = "SET LOCAL session_authorization TO DEFAULT; SET LOCAL role TO DEFAULT";
            session.execute(&settings.as_login(&format!("{as_login}; {}", self.row.advance_sql(self.done)))).await?;
        }
        Ok(())
    }

    async fn announce(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        self.row.doubt().await?;
        match &self.key {
            Some(key) => key.announce(session, settings).await,
            None => Ok(()),
        }
    }

    async fn register(&self, connection: &mut PgConnection, id: Uuid) -> Result<()> {
        self.row.register(connection, id, self.done).await
    }
}
