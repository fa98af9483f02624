//! Runs a job beside a watcher that reports its progress, and stops it when it is steered.

use std::time::Duration;

use uuid::Uuid;

use super::Role;
use crate::db::{Database, blockers_of};
use crate::job::{Board, Job};
use crate::lease::Lease;
use crate::options::Observer;
use crate::registry::{self, Change, State};
use crate::{Error, Result, recipe, transform};

const TICK: Duration = Duration::from_millis(250);

/// Dropping the job closes its connections, and the server then ends their work.
pub(super) async fn work(
    db: &Database,
    lease: &Lease,
    id: Uuid,
    role: Role,
    observer: Option<&Observer>,
) -> Result<()> {
    let change = Change::read(db.pool(), id).await?;
    if change.state.is_finished() || (change.state == State::Paused && change.ending.is_none()) {
        return Ok(());
    }
    let (board, was_ending) = (Board::new(&change), change.ending.is_some());
    let keeps = role.keeps(&change);
    let job = Job { db, lease, board: &board, observer, change };
    let run = async {
        match job.change.kind.as_str() {
            registry::RECIPE => recipe::run(job).await,
            _ => transform::run(job, keeps).await,
        }
    };
    let watch = async {
        loop {
            tokio::time::sleep(TICK).await;
            match look(db, lease, id, &board, observer).await {
                Ok(change) if !was_ending && (change.ending.is_some() || change.state == State::Paused) => return,
                Ok(change) => drop(board.latest.send_replace(change)),
                Err(error) => tracing::debug!(%error, "could not report progress"),
            }
        }
    };
    tokio::select! {
        result = Box::pin(run) => result,
        () = watch => Ok(()),
        () = lease.lost() => Err(Error::lease_lost("the work lease has ended")),
    }
}

async fn look(db: &Database, lease: &Lease, id: Uuid, board: &Board, observer: Option<&Observer>) -> Result<Change> {
    registry::cancel_overflowing(db.pool()).await?;
    let change = Change::read(db.pool(), id).await?;
    let mut progress = board.progress();
    if progress.waiting_for.is_none() {
        progress.waiting_for = blockers_of(db.pool(), &board.pids()).await?;
    }
    change.report(db.pool(), lease, &progress).await?;
    if let Some(observer) = observer {
        observer(&registry::status(db.pool(), id).await?);
    }
    Ok(change)
}
