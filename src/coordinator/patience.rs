//! Waits for another run of the same work.

use std::time::Duration;

use tokio::time::Instant;

use crate::db::Backoff;
use crate::{Error, Result};

pub(crate) struct Patience {
    limit: Option<Duration>,
    /// What it waits for.
    other: String,
    began: Instant,
    backoff: Backoff,
    has_waited: bool,
}

impl Patience {
    pub fn new(limit: Option<Duration>, other: String) -> Self {
        let backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
        Self { limit, other, began: Instant::now(), backoff, has_waited: false }
    }

    /// Fails once the limit has passed.
    pub async fn pause(&mut self) -> Result<()> {
        if self.limit.is_some_and(|limit| self.began.elapsed() >= limit) {
            return Err(Error::busy(format!("could not start: {} is under way", self.other))
                .with_hint("Try again when it has ended."));
        }
        if !std::mem::replace(&mut self.has_waited, true) {
            tracing::info!("waiting for {}", self.other);
        }
        self.backoff.pause().await;
        Ok(())
    }
}
