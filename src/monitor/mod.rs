//! Picks up registered changes in the background.

mod metrics;

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;
use uuid::Uuid;

use crate::db::Database;
use crate::registry::{self, Workable};
use crate::worker::{self, Role};
use crate::{Error, Result, transform};

/// How often expired leases and orphaned schemas are cleared away.
const HOUSEKEEPING: Duration = Duration::from_secs(60);
/// How long a change that this monitor could not work on is left alone.
const COOL_DOWN: Duration = Duration::from_secs(10);

/// Works on the changes that its own login has registered. Any number may run, on any hosts.
#[must_use]
pub struct Monitor {
    db: Database,
    allow_publish_all: bool,
    max_changes: usize,
    poll_interval: Duration,
    address: Option<SocketAddr>,
}

/// What a monitor has in hand.
#[derive(Default)]
struct Desk {
    working: HashMap<Uuid, Role>,
    cooling: HashMap<Uuid, Instant>,
    reported: HashSet<Uuid>,
    tidied: Option<Instant>,
}

impl Monitor {
    pub(crate) fn new(db: Database, allow_publish_all: bool) -> Self {
        Self { db, allow_publish_all, max_changes: 2, poll_interval: Duration::from_secs(2), address: None }
    }

    /// How many changes it works on at once. Those that it only keeps caught up do not count. Default: 2.
    pub fn max_changes(mut self, changes: usize) -> Self {
        self.max_changes = changes;
        self
    }

    /// How often it looks for work when no notification comes. Default: 2 s.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.poll_interval = interval;
        self
    }

    /// Serves `/metrics` for Prometheus, and `/health`. Default: nothing is served.
    pub fn listen(mut self, address: SocketAddr) -> Self {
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
        match self.address {
            Some(address) => tokio::try_join!(metrics::serve(&self.db, address), self.work()).map(drop),
            None => self.work().await,
        }
    }

    async fn work(&self) -> Result<()> {
        let (mut signal, mut desk, mut jobs) = (self.db.signal(), Desk::default(), FuturesUnordered::new());
        loop {
            match self.pick(&mut desk).await {
                Ok(picked) => jobs.extend(picked.into_iter().map(|(id, role)| self.spawn(id, role))),
                Err(error) => tracing::warn!("could not look for work: {}", error.message()),
            }
            tokio::select! {
                () = signal.wait(self.poll_interval) => {}
                Some((id, went_well)) = jobs.next() => {
                    desk.working.remove(&id);
                    desk.cooling.extend((!went_well).then(|| (id, Instant::now() + COOL_DOWN)));
                }
            }
        }
    }

    /// A task of its own, so that neither a look for work nor another change holds it up.
    fn spawn(&self, id: Uuid, role: Role) -> impl Future<Output = (Uuid, bool)> + use<> {
        let db = self.db.clone();
        let task = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
            tracing::info!(%id, "picked up a change");
            let result = worker::attend(&db, id, role, None).await;
            match &result {
                Ok(status) => {
                    tracing::info!(%id, table = status.table_name, state = %status.state, error = status.error, "left a change")
                }
                Err(error) => tracing::warn!(%id, "could not work on a change: {}", error.message()),
            }
            result.is_ok()
        }));
        async move { (id, task.await.unwrap_or(false)) }
    }

    async fn pick(&self, desk: &mut Desk) -> Result<Vec<(Uuid, Role)>> {
        if desk.tidied.is_none_or(|at| at.elapsed() > HOUSEKEEPING) {
            desk.tidied = Some(Instant::now());
            if let Err(error) = self.tidy().await {
                tracing::warn!("could not tidy up: {}", error.message());
            }
        }
        registry::cancel_overflowing(self.db.pool()).await?;
        desk.cooling.retain(|_, until| *until > Instant::now());
        let mut picked = Vec::new();
        for Workable { id, known, resting } in registry::workable(self.db.pool()).await? {
            let has_room = desk.working.values().filter(|role| **role == Role::Monitor).count() < self.max_changes;
            if !known && desk.reported.insert(id) {
                tracing::warn!(%id, "leaving alone a change whose kind or state this release does not know");
            } else if known
                && (resting || has_room)
                && !desk.working.contains_key(&id)
                && !desk.cooling.contains_key(&id)
            {
                let role = if resting { Role::Keeper } else { Role::Monitor };
                desk.working.insert(id, role);
                picked.push((id, role));
            }
        }
        Ok(picked)
    }

    async fn tidy(&self) -> Result<()> {
        transform::sweep(&self.db).await?;
        sqlx::query("SELECT recast.reap_locks('1 minute')").execute(self.db.pool()).await?;
        Ok(())
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Monitor").field("max_changes", &self.max_changes).finish_non_exhaustive()
    }
}
