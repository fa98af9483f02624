//! Finds transactions that still see the past.

use super::{Reason, Session};
use crate::Result;

/// The sessions in which sqlx's migration runner waits for its lock. Its key is a multiple of a constant of sqlx's.
pub(crate) const WAITING_RUNNERS: &str = "
    SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND objsubid = 1 AND classid <> 0
                               AND ((classid::int8 << 32) | objid::int8) % x'3d32ad9e'::int8 = 0";

/// Background workers, VACUUM and our own workers hold snapshots too, but never read rows for an application.
/// Nor does a migration runner while it waits for its lock, which the run that waits here may hold.
const OLD_SNAPSHOTS: &str = "
    SELECT jsonb_build_array(l.virtualxid, a.pid)
    FROM pg_stat_activity a JOIN pg_locks l ON l.pid = a.pid AND l.locktype = 'virtualxid' AND l.granted
    WHERE a.datname = current_database() AND a.usesysid IS NOT NULL AND a.application_name <> 'pgrecast worker'
      AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum) AND a.pid NOT IN (@WAITING_RUNNERS@)
      AND age(a.backend_xmin) >= age(($1 ->> 'horizon')::xid8::xid)
      AND ($1 -> 'awaited' = 'null' OR $1 -> 'awaited' ? l.virtualxid)";

/// The snapshots that may miss one committed transaction.
///
/// Only transactions that run at the first look count. One slow writer anywhere in the cluster
/// gives every new snapshot an old xmin, so waiting for all such snapshots could take for ever.
pub(crate) struct OldSnapshots {
    horizon: String,
    transactions: Option<Vec<String>>,
}

impl OldSnapshots {
    pub fn before(horizon: String) -> Self {
        Self { horizon, transactions: None }
    }

    pub async fn remain(&mut self, session: &mut Session, reason: &Reason) -> Result<bool> {
        let input = serde_json::json!({"horizon": self.horizon, "awaited": self.transactions});
        let old: Vec<(String, i32)> =
            session.json(&OLD_SNAPSHOTS.replace("@WAITING_RUNNERS@", WAITING_RUNNERS), input).await?;
        match old.first() {
            Some((_, pid)) => reason.set(format!("an old snapshot in session {pid}")),
            None => reason.clear(),
        }
        Ok(!self.transactions.insert(old.into_iter().map(|(transaction, _)| transaction).collect()).is_empty())
    }
}
