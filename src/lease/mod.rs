//! Leases: locks that end by themselves unless their holder keeps renewing them.
//!
//! ```no_run
//! # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
//! use pgrecast::lease::Terms;
//!
//! let lease = client.locks().await?.acquire("nightly-report", &Terms::new()).await?;
//! tokio::select! {
//!     () = lease.lost() => eprintln!("another process may have the lock now"),
//!     () = async { /* the work, passing lease.token() to whatever it writes */ } => {}
//! }
//! lease.release().await
//! # }
//! ```

mod dual;
mod guard;
mod mover;
mod postgres;
mod store;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

pub use async_trait::async_trait;
pub use dual::{DualStore, Mode};
pub use guard::Lease;
pub use mover::{MoveReport, Mover};
pub(crate) use postgres::Kind;
pub use postgres::PostgresStore;
pub use store::{Attempt, Grant, LeaseStore};

use crate::model::validate_ttl;
use crate::{Error, Result};

/// The longest key, in bytes. A longer one would not fit the mutex table's index.
const MAX_KEY: usize = 1000;

/// How a lease is asked for.
#[derive(Debug, Clone)]
#[must_use]
pub struct Terms {
    ttl: Duration,
    wait: Duration,
    owner: String,
}

impl Default for Terms {
    fn default() -> Self {
        Self { ttl: Duration::from_secs(30), wait: Duration::ZERO, owner: this_process() }
    }
}

/// The name under which this process holds its leases.
pub(crate) fn this_process() -> String {
    format!("{}:{}", nix::unistd::gethostname().unwrap_or_default().display(), std::process::id())
}

impl Terms {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// How long the lease lasts after each heartbeat. Default: 30 s.
        pub fn ttl(ttl: Duration) => ttl = ttl;
        /// How long to wait for a lock that is held. Default: not at all.
        pub fn wait(time: Duration) => wait = time;
        /// The name under which others see the holder. Default: the host and the process id.
        pub fn owner(name: impl Into<String>) => owner = name.into();
    }

    /// These terms with what is left of their wait, unless it has run out.
    pub(crate) fn after(&self, waited: Duration) -> Option<Self> {
        self.wait.checked_sub(waited).map(|left| self.clone().wait(left))
    }
}

/// Hands out the leases of one store. Clones share it.
#[derive(Clone, derive_more::Debug)]
#[debug("Locks {{ .. }}")]
pub struct Locks {
    store: Arc<dyn LeaseStore>,
    heartbeats: TaskTracker,
}

impl Locks {
    /// The locks that `store` keeps.
    pub fn new(store: impl LeaseStore + 'static) -> Self {
        Self { store: Arc::new(store), heartbeats: TaskTracker::new() }
    }

    /// Takes the lock, or fails with [`ErrorKind::Busy`](crate::ErrorKind::Busy) and SQLSTATE `42Z25`.
    ///
    /// If the future is dropped while a request is on its way, the lock may stay taken for one TTL.
    pub async fn acquire(&self, key: &str, terms: &Terms) -> Result<Lease> {
        validate_ttl(terms.ttl)?;
        if key.is_empty() || key.len() > MAX_KEY || key.contains('\0') {
            return Err(Error::usage(format!("a lock's name must be text of 1 to {MAX_KEY} bytes")));
        }
        let started = Instant::now();
        loop {
            let sent = Instant::now();
            let wanted = Grant::new(key, Uuid::new_v4(), 0, &terms.owner, terms.ttl);
            let holder = match self.store.acquire(&wanted).await? {
                Attempt::Granted(token) => return Ok(Lease::start(self, Grant { token, ..wanted }, sent)),
                Attempt::Held(holder) => holder,
            };
            match terms.wait.checked_sub(started.elapsed()) {
                Some(left) => self.store.wait(key, left).await,
                None => return Err(held(self.store.kind(), key, holder.as_ref())),
            }
        }
    }

    /// The live leases.
    pub async fn list(&self) -> Result<Vec<Grant>> {
        self.store.list().await
    }
}

fn held(kind: &str, key: &str, holder: Option<&Grant>) -> Error {
    let error =
        Error::busy(format!("could not take {kind} lock \"{key}\"")).with_hint("Try again when it is released.");
    match holder {
        Some(Grant { owner, expires_in, .. }) => {
            error.with_detail(format!("{owner} holds it for {:.1} s more, unless it renews.", expires_in.as_secs_f64()))
        }
        None => error,
    }
}
