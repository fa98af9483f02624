//! Copies live leases from an old store to a new one.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use uuid::Uuid;

use super::{Grant, LeaseStore};
use crate::Result;

/// Two reads of one lease differ by the time between them.
const SLACK: Duration = Duration::from_millis(250);

/// How far a move has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MoveReport {
    /// The leases copied so far.
    pub moved: usize,
    /// The keys that the last pass could not copy, as when another holder has them in the new store.
    pub failed: Vec<String>,
    /// Whether the last pass found every live lease of the old store in the new one.
    pub finished: bool,
}

/// Moves leases while their holders go on. Start it once every process is in [`Mode::Dual`](super::Mode::Dual).
#[derive(derive_more::Debug)]
#[debug("Mover {{ report: {report:?}, .. }}")]
pub struct Mover {
    old: Box<dyn LeaseStore>,
    new: Box<dyn LeaseStore>,
    copies: BTreeSet<(String, Uuid)>,
    report: MoveReport,
}

impl Mover {
    /// A mover that has done nothing yet.
    pub fn new(old: impl LeaseStore + 'static, new: impl LeaseStore + 'static) -> Self {
        Self { old: Box::new(old), new: Box::new(new), copies: BTreeSet::new(), report: MoveReport::default() }
    }

    /// Makes passes until the move has finished or `limit` has passed. It can be spawned, dropped
    /// and run again at any time.
    pub async fn run(mut self, limit: Duration, mut on_pass: impl FnMut(&MoveReport) + Send) -> Result<MoveReport> {
        let started = tokio::time::Instant::now();
        loop {
            let late = started.elapsed() >= limit;
            match self.pass().await {
                Ok(()) => on_pass(&self.report),
                Err(error) if error.is_transient() && !late => tracing::warn!(%error, "could not finish a pass"),
                Err(error) => return Err(error),
            }
            if self.report.finished || late {
                return Ok(self.report);
            }
            tokio::time::sleep(SLACK).await;
        }
    }

    async fn pass(&mut self) -> Result<()> {
        self.new.raise_tokens(self.old.raise_tokens(0).await?).await?;
        let live = self.old.list().await?;
        let present = self.new.list().await?;
        let is_present = |grant: &&Grant| {
            present
                .iter()
                .any(|p| p.key == grant.key && p.holder == grant.holder && p.expires_in + SLACK >= grant.expires_in)
        };
        let missing: Vec<&Grant> = live.iter().filter(|grant| !is_present(grant)).collect();
        self.report.failed.clear();
        for grant in &missing {
            match self.new.import(grant).await {
                Ok(true) => self.report.moved += usize::from(self.copies.insert((grant.key.clone(), grant.holder))),
                _ => self.report.failed.push(grant.key.clone()),
            }
        }
        // A holder may have released a lease just before its copy was written.
        for (key, holder) in self.copies.clone() {
            if !live.iter().any(|grant| grant.key == key && grant.holder == holder) {
                self.new.release(&key, holder).await?;
                self.copies.remove(&(key, holder));
            }
        }
        self.report.finished = missing.is_empty();
        Ok(())
    }
}
