//! Keeps out of the way of pg_dump.
//!
//! It lists the objects under one snapshot, and only then locks the tables and asks for each
//! definition by name. So it fails if an object moves or goes in between, and no lock prevents that.

use std::time::Duration;

use tokio::time::Instant;

use super::{Backoff, Reason, Session, pinned_plpgsql};
use crate::Result;
use crate::sql::Literal;

const DUMPS: &str = "
    SELECT pid FROM pg_stat_get_activity(NULL)
    WHERE application_name = 'pg_dump' AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())";

/// Waits until no dump is running, or `patience` has run out. Says whether none is.
pub(crate) async fn outlast(session: &mut Session, reason: &Reason, patience: Duration) -> Result<bool> {
    let began = Instant::now();
    // The gap between two dumps of a script is a few milliseconds.
    let mut backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(2));
    let look = format!("SELECT WHERE pg_stat_clear_snapshot() IS NULL; {DUMPS}");
    while let Some((pid,)) = session.rows::<(i32,)>(&look).await?.pop() {
        reason.set_blocker(format!("pg_dump in session {pid}"), Some(pid));
        if began.elapsed() > patience {
            return Ok(false);
        }
        backoff.pause().await;
        tokio::time::sleep(began.elapsed().saturating_sub(Duration::from_secs(10)).min(Duration::from_millis(250)))
            .await;
    }
    reason.clear();
    Ok(true)
}

/// The last statement of a transaction that moves or drops our objects. It gives way, as on a lock
/// timeout, to a dump that has begun meanwhile.
///
/// A dump that both connects and takes its snapshot between this statement and the commit is missed, and fails.
/// It takes no lock before its snapshot that an ordinary role could hold against it.
pub(crate) fn give_way() -> String {
    let check = pinned_plpgsql(&format!(
        "PERFORM pg_stat_clear_snapshot();
         IF EXISTS ({DUMPS}) THEN RAISE lock_not_available USING MESSAGE = 'pg_dump is running'; END IF;"
    ));
    format!("DO {}", Literal(&format!("BEGIN {check} END")))
}
