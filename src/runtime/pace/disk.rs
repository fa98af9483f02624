//! Keeps a job within `--max-disk`. The supervisor's looks alone would notice an excess only after the fact.

use tokio::time::{Instant, sleep};

use super::POLL;
use crate::db::ask;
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

    /// Runs work that builds indexes or fills views. No catalog shows their files until they are complete, so all that
    /// the database grows by meanwhile counts as the change's. The supervisor stops a job that this has cancelled.
    pub async fn within_disk<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut size_of_the_rest = self.size_of_the_rest().await?;
        let watch = async {
            loop {
                let began = Instant::now();
                match size_of_the_rest {
                    Some(rest) => {
                        let added = self.database_size().await? - rest;
                        registry::cancel_overflowing_given(self.db.pool(), Some((self.change.id, added))).await?;
                    }
                    // A limit may be given later.
                    None => size_of_the_rest = self.size_of_the_rest().await?,
                }
                // The server looks at each of the database's files, of which there may be many.
                sleep(POLL + began.elapsed() * 10).await;
            }
        };
        tokio::select! {
            result = work => result,
            result = watch => result,
        }
    }

    /// The bytes of the database that this change has not added, if it has a limit.
    async fn size_of_the_rest(&self) -> Result<Option<i64>> {
        let Some(limit) = self.measure_disk().await? else { return Ok(None) };
        Ok(Some(self.database_size().await?.saturating_sub_unsigned(limit.added)))
    }

    async fn database_size(&self) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT pg_database_size(current_database())");
        ask!(self.db.pool(), |connection| query.fetch_one(connection))
    }
}

/// How many more units of work would fill half of the room that is left, if they take as much as those that are `done`.
pub(super) fn units_that_fit(DiskLimit { most, added, .. }: &DiskLimit, done: f64) -> f64 {
    done * most.saturating_sub(*added) as f64 / 2.0 / (*added).max(1) as f64
}
