//! What a keeper of leases must offer.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use crate::Result;

/// A lease as its store records it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Grant {
    /// What the lock is for: `application`, `row`, `transform`, `view`, `work` or `cutover`.
    pub kind: String,
    /// The lock's name.
    pub key: String,
    /// Made anew for each acquisition, and needed to renew or release.
    pub holder: Uuid,
    /// Greater than that of every earlier lease on the key.
    pub token: i64,
    /// Who the holder is, for people.
    pub owner: String,
    /// How long it lasts from now, on the store's clock.
    #[serde(rename = "seconds_left", serialize_with = "seconds")]
    pub expires_in: Duration,
}

impl Grant {
    /// A lease on an application's lock.
    pub fn new(key: &str, holder: Uuid, token: i64, owner: &str, expires_in: Duration) -> Self {
        Self { kind: APPLICATION.to_owned(), key: key.to_owned(), holder, token, owner: owner.to_owned(), expires_in }
    }
}

const APPLICATION: &str = "application";

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

/// The answer to [`LeaseStore::acquire`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attempt {
    /// The lock is the caller's, with this token.
    Granted(i64),
    /// The lock is another's, whose lease is given if it could be read.
    Held(Option<Grant>),
}

/// Keeps leases, and judges their expiry by its own clock.
///
/// Every write must be safe to repeat. A store settles its own ambiguous writes: when `acquire`
/// says `Held`, no request of that call may still take the lock.
#[async_trait]
pub trait LeaseStore: Send + Sync {
    /// Takes the key if it has no live lease, and chooses the token. A live lease of the same
    /// holder counts as granted.
    async fn acquire(&self, wanted: &Grant) -> Result<Attempt>;

    /// Makes the holder's lease last `ttl` from now, and says whether it was still live.
    async fn renew(&self, key: &str, holder: Uuid, ttl: Duration) -> Result<bool>;

    /// Ends the lease, if it is this holder's.
    async fn release(&self, key: &str, holder: Uuid) -> Result<()>;

    /// The live leases.
    async fn list(&self) -> Result<Vec<Grant>>;

    /// Records a lease that another store granted, unless another holder has the key. It lowers
    /// neither the key's token nor the holder's expiry, and later tokens of the key are greater.
    async fn import(&self, grant: &Grant) -> Result<bool>;

    /// Makes every later token greater than `token`, and returns a number that no token so far exceeds.
    async fn raise_tokens(&self, token: i64) -> Result<i64>;

    /// Returns when the key may have become free, and after `limit` at the latest.
    async fn wait(&self, _key: &str, limit: Duration) {
        tokio::time::sleep(limit.min(Duration::from_millis(100))).await;
    }

    /// The kind of its locks, as [`Grant::kind`].
    fn kind(&self) -> &'static str {
        APPLICATION
    }
}
