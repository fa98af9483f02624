//! Sees a registered change through: takes its work lease, runs it, and retries what may pass.
//!
//! Every retry starts from the registry, under a new lease. That also settles a commit that got no
//! answer: the new lease is granted only when the old one's last transaction has ended.

mod retry;
mod silence;
mod supervise;

use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use crate::db::Database;
use crate::lease::{Kind, Lease, PostgresStore, Terms, this_process};
use crate::model::{Batches, ChangeKind, Observer, Options, State, Status, schemas};
use crate::registry::{self, Change, Selection};
use crate::{Error, ErrorKind, Result};
use retry::{Next, Retries};

/// How long a caller waits for a server that has gone away.
const OUTAGE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Stays until the change has ended or is held, whoever does the work.
    Caller,
    /// A caller who leaves the work to a monitor, and only reads the status.
    Onlooker,
    /// Works until the change is ready but may not cut over. Leaves when there is nothing to do.
    Monitor,
    /// Keeps a ready change caught up until it may cut over.
    Keeper,
    /// Catches a ready change up once, or cuts it over if it may, and leaves.
    Visitor,
}

impl Role {
    /// Whether it stays with a ready change that may not cut over yet.
    pub fn keeps(self, change: &Change) -> bool {
        !change.tuning.is_aside
            && (matches!(self, Self::Keeper | Self::Visitor) || (self == Self::Caller && !change.hold))
    }

    /// A monitor comes back by itself after an outage.
    fn outlasts_outages(self) -> bool {
        matches!(self, Self::Caller | Self::Onlooker)
    }
}

/// Attends a change for a caller, and fails with the error that ended it.
pub(crate) async fn follow(db: &Database, id: Uuid, options: &Options) -> Result<Status> {
    let (role, observer) =
        if options.detach { (Role::Onlooker, None) } else { (Role::Caller, options.observer.as_ref()) };
    let status = Box::pin(attend(db, id, role, observer)).await?;
    if status.state == State::Completed && options.tuning.keep_old.is_some() {
        prepare_way_back(db, id, observer).await?;
    }
    if !matches!(status.state, State::Failed | State::Cancelled) {
        return Ok(status);
    }
    let change = Change::read(db.pool(), id).await?;
    let cause = change.error.clone().filter(|_| status.error.is_some()).map(|error| error.with_kind(ErrorKind::Failed));
    if let Some(error) = cause.clone().filter(|_| status.state == State::Failed) {
        return Err(error);
    }
    let aftermath = match change.kind {
        ChangeKind::Batch => change.spec::<Batches>(db.pool()).await?.aftermath(),
        _ => "The table is as it was.".to_owned(),
    };
    Err(cause.unwrap_or_else(|| Error::failed(format!("the change {id} was cancelled"))).noting(&aftermath))
}

/// Tables with no key are copied again before the way back from a change is ready.
async fn prepare_way_back(db: &Database, id: Uuid, observer: Option<&Observer>) -> Result<()> {
    let way_back = registry::statuses(db.pool(), Selection::One(schemas::way_back(id))).await?.pop();
    match way_back.filter(|status| status.is_kept() && status.state != State::Ready) {
        Some(status) => Box::pin(attend(db, status.id, Role::Caller, observer)).await.map(drop),
        None => Ok(()),
    }
}

/// Returns the status in which it left the change.
pub(crate) async fn attend(db: &Database, id: Uuid, role: Role, observer: Option<&Observer>) -> Result<Status> {
    let (mut retries, mut reached) = (Retries::new(), Instant::now());
    loop {
        match turn(db, id, role, observer, &mut retries).await {
            Ok(TurnEnd::Left(status)) => return Ok(*status),
            Ok(TurnEnd::GaveUp(error)) => return Err(error),
            Ok(TurnEnd::Again) => reached = Instant::now(),
            Err(error) if error.is_transient() && role.outlasts_outages() && reached.elapsed() < OUTAGE => {
                tracing::debug!(%error, "could not reach the registry");
                tokio::time::sleep(POLL).await;
            }
            Err(error) if retry::is_unreachable(&error) => {
                let hint = format!("The change {id} is unfinished. `pgrecast resume {id}` carries it on.");
                return Err(error.with_kind(ErrorKind::Connection).with_hint(hint));
            }
            Err(error) => return Err(error),
        }
    }
}

enum TurnEnd {
    Again,
    /// The role has nothing more to do.
    Left(Box<Status>),
    /// The change is unfinished, and this worker cannot carry it on.
    GaveUp(Error),
}

/// One spell of work or of waiting.
async fn turn(
    db: &Database,
    id: Uuid,
    role: Role,
    observer: Option<&Observer>,
    retries: &mut Retries,
) -> Result<TurnEnd> {
    let change = Change::read(db.pool(), id).await?;
    let status = registry::status(db.pool(), id).await?;
    let show = |status: &Status| observer.iter().for_each(|observer| observer(status));
    if role == Role::Onlooker || change.state.is_finished() || (change.is_resting() && !role.keeps(&change)) {
        show(&status);
        return Ok(TurnEnd::Left(Box::new(status)));
    }
    let is_paused = change.ending.is_none() && change.state == State::Paused;
    let lease = if is_paused { None } else { take(db, &change, retries.ttl(change.tuning.lease_ttl)).await? };
    let Some(lease) = lease else {
        if !is_paused && status.worker.is_none() {
            retries.note_lapse();
        }
        show(&status);
        let mut signal = db.signal();
        registry::cancel_overflowing(db.pool()).await?;
        if role != Role::Caller {
            return Ok(TurnEnd::Left(Box::new(status)));
        }
        if let Some(worker) = status.worker.filter(|_| !std::mem::replace(&mut retries.has_waited, true)) {
            let ttl = crate::words::span(change.tuning.lease_ttl);
            if worker == this_process() {
                tracing::info!("the work goes on once this process's earlier lease has run out, within {ttl}");
            } else {
                tracing::info!(
                    "{worker} has the lease on this change; if that process has died, the work goes on here within {ttl}"
                );
            }
        }
        signal.wait(POLL).await;
        return Ok(TurnEnd::Again);
    };

    retries.note_progress(&change, &status);
    // It was read while the change had no worker.
    show(&Status { waiting_for: None, ..status });
    let worked = match retries.unrecorded.take() {
        Some(error) => Err(error),
        None => supervise::work(db, &lease, id, role, observer).await,
    };
    let went_well = worked.is_ok();
    let next = match worked {
        Ok(()) => Next::GoOn,
        Err(error) => retries.settle(db, &lease, id, error).await?,
    };
    if let Err(error) = lease.release().await {
        tracing::debug!(%error, "left a work lease to run out");
    }
    match next {
        Next::GoOn => {}
        Next::Pause => retries.backoff.pause().await,
        Next::GiveUp(error) => return Ok(TurnEnd::GaveUp(error)),
    }
    if role == Role::Visitor && went_well {
        return Ok(TurnEnd::Left(Box::new(registry::status(db.pool(), id).await?)));
    }
    Ok(TurnEnd::Again)
}

/// The work lease, unless another has it.
async fn take(db: &Database, change: &Change, ttl: Duration) -> Result<Option<Lease>> {
    let (store, key) = (PostgresStore::new(db, Kind::Work), change.id.to_string());
    if let Err(refusal) = change.ensure_workable() {
        return if store.grants(Some("work"), Some(&key)).await?.is_empty() { Err(refusal) } else { Ok(None) };
    }
    match store.locks().acquire(&key, &Terms::new().ttl(ttl)).await {
        Err(error) if error.is_taken() => Ok(None),
        lease => lease.map(Some),
    }
}
