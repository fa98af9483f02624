//! Runs a job beside a watcher that reports its progress, and stops it when it is steered.

use std::time::Duration;

use uuid::Uuid;

use super::Role;
use super::silence::Silence;
use crate::change::{aside, batch, recipe, transform};
use crate::db::{Database, blockers_of};
use crate::error::SqlState;
use crate::lease::Lease;
use crate::model::{ChangeKind, Observer, State};
use crate::registry::{self, Change};
use crate::runtime::{Job, JobStatus};
use crate::{Error, Result};

const TICK: Duration = Duration::from_millis(250);

/// Dropping the job closes its connections, and the server then ends their work.
pub(super) async fn work(
    db: &Database,
    lease: &Lease,
    id: Uuid,
    role: Role,
    observer: Option<&Observer>,
) -> Result<()> {
    let mut change = Change::read(db.pool(), id).await?;
    if change.state.is_finished() || (change.state == State::Paused && change.ending.is_none()) {
        return Ok(());
    }
    change.tuning.lease_ttl = lease.ttl();
    let (job_status, keeps) = (JobStatus::new(&change), role.keeps(&change));
    let job = Job { db, lease, status: &job_status, observer, change };
    let given = job.clone();
    let run = async {
        match job.change.kind {
            _ if job.change.tuning.is_aside => aside::run(job).await,
            ChangeKind::Recipe => recipe::run(job).await,
            ChangeKind::Batch => batch::run(job).await,
            _ if role == Role::Visitor && job.change.is_resting() => transform::visit(job).await,
            _ => transform::run(job, keeps && role != Role::Visitor).await,
        }
    };
    tokio::select! {
        result = Box::pin(run) => result,
        result = watch(&given) => result,
        () = lease.lost() => Err(work_lease_lost()),
    }
}

/// Frees the space that a change's unfinished work takes, without writing to the registry.
pub(super) async fn discard(db: &Database, lease: &Lease, change: Change) -> Result<()> {
    let job_status = JobStatus::new(&change);
    let job = Job { db, lease, status: &job_status, observer: None, change };
    let run = async {
        match job.change.kind {
            ChangeKind::Recipe => recipe::discard(&job).await,
            ChangeKind::Batch => Ok(()),
            _ if job.change.tuning.is_aside => Ok(()),
            _ => transform::discard(&job, &mut job.session().await?, "").await,
        }
    };
    tokio::select! {
        result = Box::pin(run) => result,
        () = lease.lost() => Err(work_lease_lost()),
    }
}

fn work_lease_lost() -> Error {
    Error::lease_lost("the work lease has ended")
}

/// Returns when the job, of which this is a copy as it began, must start again from the registry.
async fn watch(job: &Job<'_>) -> Result<()> {
    let (given, job_status) = (&job.change, job.status);
    let mut silence = Silence::default();
    loop {
        tokio::time::sleep(TICK).await;
        match look(job, &mut silence).await {
            Ok(latest) if must_stop(given, &latest, job_status) => return Ok(()),
            Ok(latest) => drop(job_status.latest.send_replace(latest)),
            Err(error) if error.is(SqlState::DiskFull) && given.ending.is_none() && !given.state.has_taken_effect() => {
                return Err(error);
            }
            Err(error) => tracing::debug!(%error, "could not report progress"),
        }
        silence.check()?;
    }
}

fn must_stop(given: &Change, latest: &Change, job_status: &JobStatus) -> bool {
    let is_steered = given.ending.is_none() && (latest.ending.is_some() || latest.state == State::Paused);
    // A job that only waits loses nothing by starting again, as one that builds an index would.
    let waits_by_old_timeout =
        latest.tuning.lock_timeout != given.tuning.lock_timeout && job_status.reason.get().is_some();
    is_steered || waits_by_old_timeout
}

async fn look(job: &Job<'_>, silence: &mut Silence) -> Result<Change> {
    let Job { db, lease, status: job_status, .. } = *job;
    silence.observe(db, job_status, TICK).await?;
    registry::cancel_overflowing(db.pool()).await?;
    let change = Change::read(db.pool(), job.change.id).await?;
    let mut progress = job_status.progress();
    if progress.waiting_for.is_none() {
        progress.waiting_for = blockers_of(db.pool(), &job_status.pids()).await?;
    }
    change.report(db, lease, &progress).await?;
    job.tell_observer().await?;
    Ok(change)
}
