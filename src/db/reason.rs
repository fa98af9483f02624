//! What a piece of work is waiting for, for whoever reports on it.

use tokio::sync::watch;

/// An expression that names the session `a`, which is a row of `pg_stat_activity`, with its role and application.
pub(super) const SESSION: &str = "format('session %s (%s)', a.pid, concat_ws(', ', \
    coalesce(pg_get_userbyid(a.usesysid), 'the server'), nullif(a.application_name, ''), nullif(a.state, 'active')))";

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
