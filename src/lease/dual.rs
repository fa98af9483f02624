//! Two stores as one, for the time that locks move from the first to the second.

use std::str::FromStr;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use uuid::Uuid;

use super::{Attempt, Grant, LeaseStore};
use crate::{Error, Result};

/// Which stores a lock needs. Processes in neighbouring modes share a store, and so exclude each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// The old store alone.
    Old,
    /// Both.
    Dual,
    /// The new store alone.
    New,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "old" => Ok(Self::Old),
            "dual" => Ok(Self::Dual),
            "new" => Ok(Self::New),
            _ => Err(Error::usage("the mode must be old, dual or new")),
        }
    }
}

/// An old store and a new one, used as a [`Mode`] says.
#[derive(derive_more::Debug)]
#[debug("DualStore {{ .. }}")]
pub struct DualStore(Vec<Box<dyn LeaseStore>>);

impl DualStore {
    /// The stores that `mode` uses, as one.
    pub fn new(old: impl LeaseStore + 'static, new: impl LeaseStore + 'static, mode: Mode) -> Self {
        Self(match mode {
            Mode::Old => vec![Box::new(old)],
            Mode::Dual => vec![Box::new(old), Box::new(new)],
            Mode::New => vec![Box::new(new)],
        })
    }

    async fn acquire_in_each(&self, wanted: &Grant) -> Result<Attempt> {
        let mut tokens = Vec::new();
        for store in &self.0 {
            match store.acquire(wanted).await? {
                Attempt::Granted(token) => tokens.push(token),
                held => return Ok(held),
            }
        }
        // Whichever store grants the key next must go on from the token that this holder uses.
        let grant = Grant { token: tokens.iter().copied().max().unwrap_or_default(), ..wanted.clone() };
        for (store, token) in self.0.iter().zip(tokens) {
            if token < grant.token && !store.import(&grant).await? {
                return Ok(Attempt::Held(None));
            }
        }
        Ok(Attempt::Granted(grant.token))
    }
}

#[async_trait]
impl LeaseStore for DualStore {
    async fn acquire(&self, wanted: &Grant) -> Result<Attempt> {
        let attempt = self.acquire_in_each(wanted).await;
        if self.0.len() > 1 && !matches!(attempt, Ok(Attempt::Granted(_))) {
            // If this fails too, the half that was taken runs out by itself.
            let _ = self.release(&wanted.key, wanted.holder).await;
        }
        attempt
    }

    async fn renew(&self, key: &str, holder: Uuid, ttl: Duration) -> Result<bool> {
        for store in &self.0 {
            if !store.renew(key, holder, ttl).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn release(&self, key: &str, holder: Uuid) -> Result<()> {
        let mut result = Ok(());
        for store in self.0.iter().rev() {
            result = result.and(store.release(key, holder).await);
        }
        result
    }

    async fn list(&self) -> Result<Vec<Grant>> {
        let mut grants: Vec<Grant> = Vec::new();
        for store in &self.0 {
            grants.extend(store.list().await?);
        }
        let identity = |grant: &Grant| (grant.key.clone(), grant.holder);
        Ok(grants.into_iter().unique_by(identity).sorted_by_key(identity).collect())
    }

    async fn import(&self, grant: &Grant) -> Result<bool> {
        let mut imported = true;
        for store in &self.0 {
            imported = imported && store.import(grant).await?;
        }
        Ok(imported)
    }

    async fn raise_tokens(&self, token: i64) -> Result<i64> {
        let mut highest = token;
        for store in &self.0 {
            highest = highest.max(store.raise_tokens(token).await?);
        }
        Ok(highest)
    }

    async fn wait(&self, key: &str, limit: Duration) {
        // A store in which the key is free returns at once, so the other one sets the pace.
        futures_util::future::join_all(self.0.iter().map(|store| store.wait(key, limit))).await;
    }
}
