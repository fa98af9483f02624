//! Picks up registered changes in the background.

mod chores;
#[cfg(feature = "metrics")]
mod metrics;
mod options;
mod reading;
mod sites;
mod submissions;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use uuid::Uuid;

use self::chores::Chores;
use self::sites::Sites;
use crate::change::transform;
use crate::db::{Database, Site, ask};
use crate::hook::Hook;
use crate::model::{State, Status};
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
///
/// ```no_run
/// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
/// let monitor = tokio::spawn(client.monitor().max_changes(4).run());
/// client.apply("ALTER TABLE orders ALTER id TYPE bigint", &pgrecast::Options::new().detach(true)).await?;
/// # Ok(())
/// # }
/// ```
#[derive(derive_more::Debug)]
#[debug("Monitor {{ max_changes: {max_changes}, .. }}")]
#[must_use]
pub struct Monitor {
    served: Served,
    allow_publish_all: bool,
    max_changes: usize,
    poll_interval: Duration,
    stuck_after: Duration,
    hook: Option<Hook>,
    #[cfg(feature = "metrics")]
    listen: Option<std::net::SocketAddr>,
}

#[derive(Clone)]
enum Served {
    One(Database),
    Many(Arc<Sites>),
}

/// How long a monitor stays with a database.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stay {
    ForGood,
    /// Until there is nothing to do, since other databases wait for their turn.
    WhileBusy,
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
    chores: Chores,
}

impl Assignments {
    /// The role in which a change can be taken up now.
    fn vacancy(&self, change: &Workable, max_changes: usize, stay: Stay) -> Option<Role> {
        let has_room = |role: Role, most: usize| self.working.values().filter(|taken| **taken == role).count() < most;
        if self.working.contains_key(&change.id) || self.cooling.contains_key(&change.id) {
            return None;
        }
        if !change.resting {
            return has_room(Role::Monitor, max_changes).then_some(Role::Monitor);
        }
        if stay == Stay::ForGood && has_room(Role::Keeper, KEEPERS) {
            return Some(Role::Keeper);
        }
        let is_due =
            self.visited.get(&change.id).is_none_or(|left| stay == Stay::ForGood && left.elapsed() >= BETWEEN_VISITS);
        (is_due && has_room(Role::Visitor, VISITORS)).then_some(Role::Visitor)
    }
}

impl Monitor {
    pub(crate) fn new(db: Database, allow_publish_all: bool) -> Self {
        Self::serving(Served::One(db), allow_publish_all)
    }

    setters! {
        /// How many changes it works on at once in each database. Those that it only keeps caught up do not count, and nor does
        /// the one submission that it may be running. Default: 2.
        pub fn max_changes(count: usize) => max_changes = count;
        /// How often it looks for work when no notification comes. Default: 2 s.
        pub fn poll_interval(interval: Duration) => poll_interval = interval;
        /// How long a change may wait before the monitor warns of it. Default: 10 minutes.
        pub fn stuck_after(time: Duration) => stuck_after = time;
        #[doc(hidden)]
        pub fn on_event(command: Hook) => hook = Some(command);
        /// Serves `/metrics` for Prometheus, and `/health`. Default: nothing is served. It needs the feature `metrics`.
        #[cfg(feature = "metrics")]
        pub fn listen(address: std::net::SocketAddr) => listen = Some(address);
    }

    /// It is connected to at most `parallel` of each server's databases.
    pub(crate) fn of_sites(sites: Vec<Arc<Site>>, parallel: usize, allow_publish_all: bool) -> Self {
        Self::serving(Served::Many(Arc::new(Sites::new(sites, parallel))), allow_publish_all)
    }

    fn serving(served: Served, allow_publish_all: bool) -> Self {
        Self {
            served,
            allow_publish_all,
            max_changes: 2,
            poll_interval: Duration::from_secs(2),
            stuck_after: Duration::from_secs(600),
            hook: None,
            #[cfg(feature = "metrics")]
            listen: None,
        }
    }

    /// Runs until the future is dropped, and outlasts outages of the server. All work is
    /// checkpointed, so drop it at any time, and then call [`Client::close`](crate::Client::close).
    pub async fn run(self) -> Result<()> {
        if self.max_changes == 0 || self.poll_interval < Duration::from_millis(10) {
            return Err(Error::usage("a monitor needs room for one change, and at least 10 ms between polls"));
        }
        if let Served::One(db) = &self.served {
            self.enter(db).await?;
        }
        tracing::info!("monitoring");
        #[cfg(feature = "metrics")]
        if let Some(address) = self.listen {
            return tokio::select! {
                ended = metrics::serve(self.served.clone(), address) => ended,
                () = self.serve() => Ok(()),
            };
        }
        self.serve().await;
        Ok(())
    }

    async fn enter(&self, db: &Database) -> Result<()> {
        db.install(self.allow_publish_all).await?;
        if let Some(hook) = &self.hook {
            hook.enrol(db).await?;
        }
        registry::workable(db.pool()).await.map(drop)
    }

    async fn serve(&self) {
        match &self.served {
            Served::One(db) => self.stay(db, &mut Assignments::default(), Stay::ForGood).await,
            Served::Many(sites) => sites.serve(self).await,
        }
    }

    /// Runs a database's submissions beside its changes. A stay that is not for good visits each ready change once.
    async fn stay(&self, db: &Database, assignments: &mut Assignments, stay: Stay) {
        assignments.visited.clear();
        let mut chores = std::mem::take(&mut assignments.chores);
        if stay == Stay::WhileBusy {
            tokio::select! {
                _ = async { tokio::join!(submissions::drain(db), self.work(db, assignments, stay)) } => {}
                () = chores.keep_doing(self, db, false) => {}
            }
            chores.do_once(self, db).await;
            assignments.chores = chores;
        } else {
            // A task of its own, since a caller in SQL takes a slow answer for none.
            let serving = tokio::spawn(submissions::serve(db.clone(), self.poll_interval).in_current_span());
            let _serving = AbortOnDropHandle::new(serving);
            tokio::join!(self.work(db, assignments, stay), chores.keep_doing(self, db, true));
        }
    }

    async fn work(&self, db: &Database, assignments: &mut Assignments, stay: Stay) {
        // A short visit is not worth a connection that listens.
        let mut signal = (stay == Stay::ForGood).then(|| db.signal());
        let mut jobs = FuturesUnordered::new();
        loop {
            match self.pick(db, assignments, stay).await {
                Ok(picked) => jobs.extend(picked.into_iter().map(|(id, role)| spawn(db, id, role))),
                Err(error) => tracing::warn!("could not look for work: {}", error.message()),
            }
            if stay == Stay::WhileBusy && jobs.is_empty() {
                return;
            }
            let longest = if assignments.visited.is_empty() { Duration::MAX } else { BETWEEN_VISITS };
            tokio::select! {
                () = signal.get_or_insert_with(|| db.signal()).wait(self.poll_interval.min(longest)) => {}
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

    async fn pick(&self, db: &Database, assignments: &mut Assignments, stay: Stay) -> Result<Vec<(Uuid, Role)>> {
        if assignments.last_cleanup.is_none_or(|at| at.elapsed() > HOUSEKEEPING) {
            assignments.last_cleanup = Some(Instant::now());
            if let Err(error) = clean_up(db).await {
                tracing::warn!("could not clean up: {}", error.message());
            }
        }
        registry::cancel_overflowing(db.pool()).await?;
        registry::expire(db).await?;
        assignments.cooling.retain(|_, until| *until > Instant::now());
        let mut changes = registry::workable(db.pool()).await?;
        assignments.visited.retain(|id, _| changes.iter().any(|change| change.id == *id && change.resting));
        changes.sort_by_key(|change| assignments.visited.get(&change.id).copied());
        let mut picked = Vec::new();
        for change in changes {
            if !change.known {
                if assignments.reported.insert(change.id) {
                    tracing::warn!(id = %change.id, "leaving alone a change whose kind or state this release does not know");
                }
            } else if let Some(role) = assignments.vacancy(&change, self.max_changes, stay) {
                assignments.working.insert(change.id, role);
                picked.push((change.id, role));
            }
        }
        Ok(picked)
    }
}

/// A task of its own, so that neither a look for work nor another change holds it up.
fn spawn(db: &Database, id: Uuid, role: Role) -> impl Future<Output = (Uuid, bool)> + use<> {
    let task = AbortOnDropHandle::new(tokio::spawn(attend(db.clone(), id, role).in_current_span()));
    async move { (id, task.await.unwrap_or(false)) }
}

/// Says whether the work went well.
async fn attend(db: Database, id: Uuid, role: Role) -> bool {
    if role != Role::Visitor {
        tracing::info!(%id, "picked up a change");
    }
    let result = worker::attend(&db, id, role, None).await;
    match &result {
        Ok(status) if role == Role::Visitor && status.state == State::Ready => {}
        Ok(Status { table_name, state: state @ State::Failed, error, .. }) => {
            tracing::warn!(%id, table = table_name, %state, error, "left a change")
        }
        Ok(Status { table_name, state, error, .. }) => {
            tracing::info!(%id, table = table_name, %state, error, "left a change")
        }
        Err(error) => tracing::warn!(%id, "could not work on a change: {}", error.message()),
    }
    result.is_ok()
}

async fn clean_up(db: &Database) -> Result<()> {
    transform::sweep(db).await?;
    let reap = sqlx::query("SELECT recast.reap_locks('1 minute')");
    ask!(db.pool(), |connection| reap.execute(connection)).map(drop)
}
