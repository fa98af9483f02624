//! What a piece of work is waiting for, for whoever reports on it.

use tokio::sync::watch;

use super::TRANSACTIONS_LEFT;

/// An expression that names the session `a`, which is a row of `pg_stat_activity`, with its role and application.
pub(super) const SESSION: &str = "format('session %s (%s)', a.pid, concat_ws(', ', \
    coalesce(pg_get_userbyid(a.usesysid), 'the server'), nullif(a.application_name, ''), nullif(a.state, 'active')))";

/// The condition that the lock `l` of the server's process `a` is that of a vacuum to prevent wraparound. A role that may
/// not see its query tells that by the table's age.
fn prevents_wraparound() -> String {
    format!(
        "CASE WHEN a.backend_type IS NOT NULL THEN a.query LIKE '%(to prevent wraparound)'
              ELSE (SELECT {TRANSACTIONS_LEFT} < 0 FROM pg_class c WHERE c.oid = l.relation AND c.relkind IN ('r', 'm')) END"
    )
}

/// An expression that names that vacuum, with its progress.
const VACUUM: &str = "
    format('a vacuum to prevent wraparound of %s in session %s, which does not give way%s', l.relation::regclass, l.pid, (
        SELECT format(' and is %s, at %s%% of the table', phase, 100 * heap_blks_scanned / greatest(heap_blks_total, 1))
        FROM pg_stat_progress_vacuum v WHERE v.pid = l.pid AND phase IS NOT NULL))";

/// The query with those three in the places that it leaves for them.
pub(super) fn with_blockers_named(query: &str) -> String {
    query
        .replace("@SESSION@", SESSION)
        .replace("@VACUUM@", VACUUM)
        .replace("@PREVENTS_WRAPAROUND@", &prevents_wraparound())
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Wait {
    /// It follows "waiting for".
    pub subject: String,
    /// The session whose end would end the wait.
    pub pid: Option<i32>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Reason(watch::Sender<Option<Wait>>);

impl Reason {
    pub fn set(&self, subject: String) {
        self.set_blocker(subject, None);
    }

    pub fn set_blocker(&self, subject: String, pid: Option<i32>) {
        self.0.send_replace(Some(Wait { subject, pid }));
    }

    pub fn clear(&self) {
        self.0.send_replace(None);
    }

    pub fn get(&self) -> Option<Wait> {
        self.0.borrow().clone()
    }
}
