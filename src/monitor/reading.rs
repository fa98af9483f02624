//! What a database's catalog says of its changes at one moment.

use crate::Result;
use crate::db::{Database, ask};
use crate::model::Status;
use crate::registry::{self, Selection};

#[derive(Clone)]
#[cfg_attr(not(feature = "metrics"), expect(dead_code, reason = "without metrics, only a reading's success counts"))]
pub(super) struct Reading {
    /// How many changes are in each state.
    pub counts: Vec<(String, i64)>,
    pub unfinished: Vec<Status>,
}

impl Reading {
    pub async fn take(db: &Database) -> Result<Self> {
        let counts = sqlx::query_as("SELECT state, count(*) FROM recast.registry GROUP BY 1");
        let counts = ask!(db.pool(), |connection| counts.fetch_all(connection))?;
        let mut unfinished = registry::statuses(db.pool(), Selection::Recent(None)).await?;
        unfinished.retain(|status| !status.state.is_finished());
        Ok(Self { counts, unfinished })
    }
}
