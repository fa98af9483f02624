//! A lease in the hands of its holder.

use std::sync::Arc;
use std::time::Duration;

use sqlx::PgConnection;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use uuid::Uuid;

use super::{Grant, LeaseStore, Locks};
use crate::db::Backoff;
use crate::sql::Literal;
use crate::{Error, ErrorKind, Result};

/// How long a release keeps trying before it leaves the lease to run out.
const RELEASE_LIMIT: Duration = Duration::from_secs(3);

/// A lock that is held. It renews itself in the background, and is released when dropped.
#[derive(Debug)]
#[must_use = "dropping a lease releases it"]
pub struct Lease {
    grant: Grant,
    /// The moment from which the holder must not trust it. The channel closes when it is lost.
    trusted_until: watch::Receiver<Instant>,
    stop: oneshot::Sender<()>,
    heartbeat: JoinHandle<Result<()>>,
}

impl Lease {
    pub(super) fn start(locks: &Locks, grant: Grant, sent: Instant) -> Self {
        let grant = Grant { kind: locks.store.kind().to_owned(), ..grant };
        let (trust, trusted_until) = watch::channel(trust_limit(sent, grant.expires_in));
        let (stop, stopped) = oneshot::channel();
        let (store, held) = (Arc::clone(&locks.store), grant.clone());
        let heartbeat = locks.heartbeats.spawn(async move {
            tokio::pin!(stopped);
            tokio::select! {
                // The holder may still be stopping its work, so even a lost lease waits for the word.
                () = keep_alive(&*store, &held, trust) => drop((&mut stopped).await),
                _ = &mut stopped => {}
            }
            release(&*store, &held).await
        });
        Self { grant, trusted_until, stop, heartbeat }
    }

    /// The lock's name.
    pub fn key(&self) -> &str {
        &self.grant.key
    }

    /// The UUID that the store knows this acquisition by.
    pub fn holder(&self) -> Uuid {
        self.grant.holder
    }

    /// The fencing token: greater than that of every earlier lease on the key.
    pub fn token(&self) -> i64 {
        self.grant.token
    }

    /// Whether the holder must stop. That is so from a fifth of the TTL before the lease can expire.
    pub fn is_lost(&self) -> bool {
        self.trusted_until.has_changed().is_err() || Instant::now() >= *self.trusted_until.borrow()
    }

    /// Returns when the holder must stop. Dropping the future has no effect.
    pub async fn lost(&self) {
        let mut trusted_until = self.trusted_until.clone();
        while trusted_until.changed().await.is_ok() {}
    }

    /// Fails with SQLSTATE `42Z26` unless the lease is live, and else keeps any successor out until
    /// the transaction on `connection` ends. For a row's lease, it lets that transaction write the row.
    ///
    /// The connection must be to the database that keeps the lease.
    pub async fn fence(&self, connection: &mut PgConnection) -> Result<()> {
        let Grant { kind, key, holder, token, .. } = &self.grant;
        let sql = "SELECT CASE WHEN $4 OPERATOR(pg_catalog.=) 'row' THEN recast.present($1, $2, $3) ELSE recast.fence($1, $2, $3, $4) END";
        sqlx::query(sql).bind(key).bind(holder).bind(token).bind(kind).execute(connection).await?;
        Ok(())
    }

    /// Frees the lock, and waits until the store has confirmed that. Dropping the future leaves
    /// the release to finish in the background.
    pub async fn release(self) -> Result<()> {
        drop(self.stop);
        self.heartbeat.await.map_err(|error| Error::failed(error.to_string()))?
    }

    pub(crate) fn ttl(&self) -> Duration {
        self.grant.expires_in
    }

    /// The fence as a statement, for transactions that are sent in one round trip.
    pub(crate) fn fence_sql(&self) -> String {
        let Grant { kind, key, holder, token, .. } = &self.grant;
        format!("SELECT recast.fence({}, '{holder}', {token}, {})", Literal(key), Literal(kind))
    }
}

/// Counted from when the request was sent, since the store may have granted it at any time after.
fn trust_limit(sent: Instant, ttl: Duration) -> Instant {
    sent + ttl.mul_f64(0.8)
}

/// Returns when the lease is lost.
async fn keep_alive(store: &dyn LeaseStore, grant: &Grant, trust: watch::Sender<Instant>) {
    let ttl = grant.expires_in;
    loop {
        let limit = *trust.borrow();
        let renewal = async {
            sleep_until(limit - ttl.mul_f64(0.55)).await;
            loop {
                let sent = Instant::now();
                match store.renew(&grant.key, grant.holder, ttl).await {
                    Ok(live) => return live.then_some(sent),
                    Err(error) => tracing::debug!(%error, key = grant.key, "could not renew a lease"),
                }
                sleep(ttl / 40).await;
            }
        };
        tokio::select! {
            biased;
            () = sleep_until(limit) => return,
            renewed = renewal => match renewed {
                Some(sent) => drop(trust.send_replace(trust_limit(sent, ttl))),
                None => return,
            },
        }
    }
}

async fn release(store: &dyn LeaseStore, grant: &Grant) -> Result<()> {
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(500));
    let attempts = async {
        loop {
            match store.release(&grant.key, grant.holder).await {
                Err(error) if error.is_transient() => backoff.pause().await,
                result => return result,
            }
        }
    };
    timeout(RELEASE_LIMIT, attempts).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Connection, format!("could not release lock \"{}\"", grant.key))
            .with_hint("It ends by itself when its TTL has passed."))
    })
}
