//! Sees a registered change through: takes its work lease, runs it, and retries what may pass.
//!
//! Every retry starts from the registry, under a new lease. That also settles a commit that got no
//! answer: the new lease is granted only when the old one's last transaction has ended.

mod supervise;

use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use crate::db::{Backoff, Database};
use crate::lease::{Kind, Lease, PostgresStore, Terms};
use crate::options::Observer;
use crate::registry::{self, Change, State, Status};
use crate::{Error, ErrorKind, Options, Result};

/// How often a passing error may recur, with no progress in between, before the change fails.
const MOST_FAILURES: u32 = 10;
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
}

impl Role {
    /// Whether it stays with a ready change that may not cut over yet.
    pub fn keeps(self, change: &Change) -> bool {
        self == Self::Keeper || (self == Self::Caller && !change.hold)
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
    if !matches!(status.state, State::Failed | State::Cancelled) {
        return Ok(status);
    }
    let error = Change::read(db.pool(), id).await?.error.filter(|_| status.error.is_some());
    let cancelled = || Error::failed(format!("the change {id} was cancelled")).with_detail("The table is as it was.");
    Err(error.map_or_else(cancelled, |error| error.with_kind(ErrorKind::Failed)))
}

/// Returns the status in which it left the change.
pub(crate) async fn attend(db: &Database, id: Uuid, role: Role, observer: Option<&Observer>) -> Result<Status> {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
    let mut reached = Instant::now();
    loop {
        match turn(db, id, role, observer, &mut backoff).await {
            Ok(Some(status)) => return Ok(status),
            Ok(None) => reached = Instant::now(),
            Err(error) if error.is_passing() && role.outlasts_outages() && reached.elapsed() < OUTAGE => {
                tracing::debug!(%error, "could not reach the registry");
                tokio::time::sleep(POLL).await;
            }
            Err(error) if error.kind() == ErrorKind::Connection => {
                return Err(
                    error.with_hint(format!("The change {id} is unfinished. `pgrecast resume {id}` carries it on."))
                );
            }
            Err(error) => return Err(error),
        }
    }
}

/// One spell of work or of waiting. Returns a status when the role has nothing more to do.
async fn turn(
    db: &Database,
    id: Uuid,
    role: Role,
    observer: Option<&Observer>,
    backoff: &mut Backoff,
) -> Result<Option<Status>> {
    let change = Change::read(db.pool(), id).await?;
    let status = registry::status(db.pool(), id).await?;
    let show = |status: &Status| observer.iter().for_each(|observer| observer(status));
    let is_resting = change.ending.is_none() && change.state == State::Ready && !change.may_cut_over();
    if role == Role::Onlooker || change.state.is_finished() || (is_resting && !role.keeps(&change)) {
        show(&status);
        return Ok(Some(status));
    }
    let is_paused = change.ending.is_none() && change.state == State::Paused;
    let lease = if is_paused { None } else { take(db, &change).await? };
    let Some(lease) = lease else {
        show(&status);
        let mut signal = db.signal();
        registry::cancel_overflowing(db.pool()).await?;
        if role != Role::Caller {
            return Ok(Some(status));
        }
        signal.wait(POLL).await;
        return Ok(None);
    };

    // It was read while the change had no worker.
    show(&Status { waiting_for: None, ..status });
    let retry = match supervise::work(db, &lease, id, role, observer).await {
        Ok(()) => false,
        Err(error) => record(db, &lease, id, error).await?,
    };
    if let Err(error) = lease.release().await {
        tracing::debug!(%error, "left a work lease to run out");
    }
    if retry {
        backoff.pause().await;
    }
    Ok(None)
}

/// The work lease, unless another has it.
async fn take(db: &Database, change: &Change) -> Result<Option<Lease>> {
    let (store, key) = (PostgresStore::new(db, Kind::Work), change.id.to_string());
    if let Err(refusal) = change.ensure_workable() {
        return if store.grants(Some("work"), Some(&key)).await?.is_empty() { Err(refusal) } else { Ok(None) };
    }
    match store.locks().acquire(&key, &Terms::new().ttl(change.tuning.lease_ttl)).await {
        Err(error) if error.is_taken() => Ok(None),
        lease => lease.map(Some),
    }
}

/// Decides between retrying and failing, and says whether to pause first.
async fn record(db: &Database, lease: &Lease, id: Uuid, error: Error) -> Result<bool> {
    if error.is(Error::STEERED) || error.kind() == ErrorKind::LeaseLost {
        return Ok(false);
    }
    let change = match Change::read(db.pool(), id).await {
        Ok(change) => change,
        Err(_) => {
            tracing::warn!(%id, "{}; trying again", error.message());
            return Ok(true);
        }
    };
    let is_hopeless = !error.is_passing() || change.failures >= MOST_FAILURES;
    // A change that has taken effect must be finished, and a clean-up has nothing to fall back on.
    let must_go_on = change.ending.is_some() || (change.state == State::Validating && error.is_passing());
    if !is_hopeless {
        tracing::warn!(%id, "{}; trying again", error.message());
    }
    change.record(db.pool(), lease, &error, is_hopeless && !must_go_on).await?;
    if is_hopeless && must_go_on {
        return Err(error
            .with_kind(ErrorKind::Failed)
            .with_hint(format!("The change {id} is unfinished. Remove the cause, and run the command again.")));
    }
    Ok(!is_hopeless)
}
