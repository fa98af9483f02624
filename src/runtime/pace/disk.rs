//! Keeps a job within `--max-disk`. The supervisor's looks alone would notice an excess only after the fact.

use crate::error::SqlState;
use crate::model::DiskLimit;
use crate::registry::{self, Change};
use crate::runtime::Job;
use crate::{Error, Result};

impl Job<'_> {
    /// The limit and what has been added by now, if there is a limit. It cancels a change that has passed it.
    pub async fn measure_disk(&self) -> Result<Option<DiskLimit>> {
        if self.limits().disk.is_none() || self.change.ending.is_some() {
            return Ok(None);
        }
        registry::cancel_overflowing(self.db.pool()).await?;
        match Change::read(self.db.pool(), self.change.id).await? {
            Change { ending: None, limits, .. } => Ok(limits.disk),
            _ => Err(Error::failed("the change is being ended").with_sqlstate(SqlState::Steered)),
        }
    }
}

/// How many more units of work would fill half of the room that is left, if they take as much as those that are `done`.
pub(super) fn units_that_fit(DiskLimit { most, added, .. }: &DiskLimit, done: f64) -> f64 {
    done * most.saturating_sub(*added) as f64 / 2.0 / (*added).max(1) as f64
}
