//! What a piece of work is waiting for, for whoever reports on it.

use tokio::sync::watch;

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
