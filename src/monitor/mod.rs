//! Picks up registered changes in the background.

#[cfg(feature = "metrics")]
mod metrics;
mod options;
mod submissions;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;
use uuid::Uuid;

use crate::change::transform;
use crate::db::{Database, ask};
use crate::model::State;
use crate::registry::{self, Workable};
use crate::worker::{self, Role};
use crate::{Error, Result};

/// How often expired leases and orphaned schemas are cleared away.
const HOUSEKEEPING: Duration = Duration::from_secs(60);
/// How long a change that this monitor could not work on is left alone.
const COOL_DOWN: Duration = Duration::from_secs(10);
/// How many ready changes have a connection to themselves.
const KEEPERS: usize = 2;
/// How many connections the other ready changes take in turn.
const VISITORS: usize = 2;
/// The least time between two visits to a change.
const BETWEEN_VISITS: Duration = Duration::from_secs(1);

/// Works on the changes that its own login has registered, or has submitted in SQL.
/// Any number may run, on any hosts.
#[must_use]
pub struct Monitor {
    db: Database,
    allow_publish_all: bool,
    max_changes: usize,
    poll_interval: Duration,
    #[cfg(feature = "metrics")]
    address: Option<std::net::SocketAddr>,
}

/// What a monitor has in hand.
#[derive(Default)]
struct Assignments {
    working: HashMap<Uuid, Role>,
    cooling: HashMap<Uuid, Instant>,
    /// When each ready change was last left.
    visited: HashMap<Uuid, Instant>,
    reported: HashSet<Uuid>,
    last_cleanup: Option<Instant>,
}

impl Assignments {
    /// The role in which a change can be taken up now.
    fn vacancy(&self, change: &Workable, max_changes: usize) -> Option<Role> {
        let has_room = |role: Role, most: usize| self.working.values().filter(|taken| **taken == role).count() < most;
        if self.working.contains_key(&change.id) || self.cooling.contains_key(&change.id) {
            return None;
        }
        if !change.resting {
            return has_room(Role::Monitor, max_changes).then_some(Role::Monitor);
        }
        if has_room(Role::Keeper, KEEPERS) {
            return Some(Role::Keeper);
        }
        let is_due = self.visited.get(&change.id).is_none_or(|left| left.elapsed() >= BETWEEN_VISITS);
        (is_due && has_room(Role::Visitor, VISITORS)).then_some(Role::Visitor)
    }
}

impl Monitor {
    pub(crate) fn new(db: Database, allow_publish_all: bool) -> Self {
        Self {
            db,
            allow_publish_all,
            max_changes: 2,
            poll_interval: Duration::from_secs(2),
            #[cfg(feature = "metrics")]
            address: None,
        }
    }

    /// How many changes it works on at once. Those that it only keeps caught up do not count, and nor does
    /// the one submission that it may be running. Default: 2.
    pub fn max_changes(mut self, changes: usize) -> Self {
        self.max_changes = changes;
        self
    }

    /// How often it looks for work when no notification comes. Default: 2 s.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval;
        self
    }

    /// Serves `/metrics` for Prometheus, and `/health`. Default: nothing is served. It needs the feature `metrics`.
    #[cfg(feature = "metrics")]
    pub fn listen(mut self, address: std::net::SocketAddr) -> Self {
        self.address = Some(address);
        self
    }

    /// Runs until the future is dropped, and outlasts outages of the server. All work is
    /// checkpointed, so drop it at any time, and then call [`Client::close`](crate::Client::close).
    pub async fn run(self) -> Result<()> {
        if self.max_changes == 0 || self.poll_interval < Duration::from_millis(10) {
            return Err(Error::usage("a monitor needs room for one change, and at least 10 ms between polls"));
        }
        self.db.install(self.allow_publish_all).await?;
        registry::workable(self.db.pool()).await?;
        tracing::info!("monitoring");
        #[cfg(feature = "metrics")]
        if let Some(address) = self.address {
            return tokio::try_join!(metrics::serve(&self.db, address), self.work()).map(drop);
        }
        self.work().await
    }

    async fn work(&self) -> Result<()> {
        // A task of its own, since a caller in SQL takes a slow answer for none.
        let serving = tokio::spawn(submissions::serve(self.db.clone(), self.poll_interval));
        let _serving = tokio_util::task::AbortOnDropHandle::new(serving);
        let mut signal = self.db.signal();
        let mut assignments = Assignments::default();
        let mut jobs = FuturesUnordered::new();
        loop {
            match self.pick(&mut assignments).await {
                Ok(picked) => jobs.extend(picked.into_iter().map(|(id, role)| self.spawn(id, role))),
                Err(error) => tracing::warn!("could not look for work: {}", error.message()),
            }
            let pause = if assignments.visited.is_empty() {
                self.poll_interval
            } else {
                self.poll_interval.min(BETWEEN_VISITS)
            };
            tokio::select! {
                () = signal.wait(pause) => {}
                Some((id, went_well)) = jobs.next() => {
                    if assignments.working.remove(&id) == Some(Role::Visitor) {
                        assignments.visited.insert(id, Instant::now());
                    }
                    if !went_well {
                        assignments.cooling.insert(id, Instant::now() + COOL_DOWN);
                    }
                }
            }
        }
    }

    /// A task of its own, so that neither a look for work nor another change holds it up.
    fn spawn(&self, id: Uuid, role: Role) -> impl Future<Output = (Uuid, bool)> + use<> {
        let db = self.db.clone();
        let task = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
            if role != Role::Visitor {
                tracing::info!(%id, "picked up a change");
            }
            let result = worker::attend(&db, id, role, None).await;
            match &result {
                Ok(status) if role == Role::Visitor && status.state == State::Ready => {}
                Ok(status) => {
                    tracing::info!(%id, table = status.table_name, state = %status.state, error = status.error, "left a change")
                }
                Err(error) => tracing::warn!(%id, "could not work on a change: {}", error.message()),
            }
            result.is_ok()
        }));
        async move { (id, task.await.unwrap_or(false)) }
    }

    async fn pick(&self, assignments: &mut Assignments) -> Result<Vec<(Uuid, Role)>> {
        if assignments.last_cleanup.is_none_or(|at| at.elapsed() > HOUSEKEEPING) {
            assignments.last_cleanup = Some(Instant::now());
            if let Err(error) = self.clean_up().await {
                tracing::warn!("could not clean up: {}", error.message());
            }
        }
        registry::cancel_overflowing(self.db.pool()).await?;
        registry::expire(&self.db).await?;
        assignments.cooling.retain(|_, until| *until > Instant::now());
        let mut changes = registry::workable(self.db.pool()).await?;
        assignments.visited.retain(|id, _| changes.iter().any(|change| change.id == *id && change.resting));
        changes.sort_by_key(|change| assignments.visited.get(&change.id).copied());
        let mut picked = Vec::new();
        for change in changes {
            if !change.known {
                if assignments.reported.insert(change.id) {
                    tracing::warn!(id = %change.id, "leaving alone a change whose kind or state this release does not know");
                }
            } else if let Some(role) = assignments.vacancy(&change, self.max_changes) {
                assignments.working.insert(change.id, role);
                picked.push((change.id, role));
            }
        }
        Ok(picked)
    }

    async fn clean_up(&self) -> Result<()> {
        transform::sweep(&self.db).await?;
        let reap = sqlx::query("SELECT recast.reap_locks('1 minute')");
        ask!(self.db.pool(), |connection| reap.execute(connection)).map(drop)
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Monitor").field("max_changes", &self.max_changes).finish_non_exhaustive()
    }
}
