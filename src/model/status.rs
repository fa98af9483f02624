//! The kinds and states of a change, and what anyone may know about one.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The way in which a registered change is carried out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChangeKind {
    Transform,
    Recipe,
    /// The way back from a transform, which is a transform whose shadows are the old tables.
    Revert,
    /// An UPDATE or DELETE that commits a range of keys at a time.
    Batch,
    /// A kind of a later release.
    #[serde(untagged)]
    #[strum(default)]
    Unknown(String),
}

/// Where a change stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// Registered, and not begun.
    Pending,
    /// Copying rows into the shadow table.
    Copying,
    /// Updating or deleting rows in batches.
    Writing,
    /// Building indexes.
    Indexing,
    /// Comparing the shadow with the table, or checking rows against a new constraint.
    Verifying,
    /// Complete but for the swap.
    Ready,
    /// Trying for the locks of the swap.
    CuttingOver,
    /// The change has taken effect. What remains is to validate foreign keys and clean up.
    Validating,
    /// Done.
    Completed,
    /// Stopped until it is resumed. Writes are still captured.
    Paused,
    /// Ended by an error.
    Failed,
    /// Ended on request.
    Cancelled,
    /// A state of a later release.
    #[serde(untagged)]
    #[strum(default)]
    Unknown(String),
}

impl State {
    /// Whether the change has ended, in any way.
    pub fn is_finished(&self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    /// Whether the change can no longer be undone. From then on it is finished, whatever happens.
    pub(crate) fn has_taken_effect(&self) -> bool {
        matches!(self, Self::Validating | Self::Completed)
    }
}

/// A change, as `recast.transforms` shows it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Its id.
    pub id: Uuid,
    /// `transform`, `recipe`, `revert` or `batch`.
    pub kind: String,
    /// The table that its first statement names.
    pub table_name: String,
    /// Its SQL.
    pub statement: String,
    /// Where it stands.
    pub state: State,
    /// [`State::Cancelled`] or [`State::Failed`], while the cleanup that comes before that state is unfinished.
    pub ending: Option<State>,
    /// From 0 to 100.
    pub progress: f64,
    /// The rows that the copy has written, or that the batches have changed.
    pub rows_copied: i64,
    /// The copy's rate.
    pub rows_per_second: Option<f64>,
    /// An estimate of the time until it is ready.
    pub seconds_left: Option<f64>,
    /// About how many captured writes await replay.
    pub backlog: i64,
    /// The host and process that work on it.
    pub worker: Option<String>,
    /// When a worker last renewed its lease, in RFC 3339 form.
    pub heartbeat_at: Option<String>,
    /// What keeps it from going on.
    pub waiting_for: Option<String>,
    /// How long it has waited for that, if its worker is waiting.
    pub seconds_waited: Option<f64>,
    /// The session that it waits for.
    pub blocker: Option<Blocker>,
    /// Whether it stops at [`State::Ready`].
    pub held: bool,
    /// Why it failed, or the last error that it is retrying after.
    pub error: Option<String>,
    /// When it was registered, in RFC 3339 form.
    pub created_at: String,
    /// When it ended, in RFC 3339 form.
    pub finished_at: Option<String>,
    /// The time from its registration until it ended, or else until now.
    #[serde(default)]
    pub seconds: f64,
    /// For a `revert`, the change that it undoes.
    pub reverts: Option<Uuid>,
    /// For a `revert`, when its old tables are dropped, in RFC 3339 form.
    pub kept_until: Option<String>,
    /// For an unfinished `revert`, how many rows do not fit the old tables.
    pub misfits: Option<i64>,
    /// How often its copy has had to start again.
    #[serde(default)]
    pub restarts: u32,
}

impl Status {
    /// Whether it is a way back that nobody has asked to take.
    pub fn is_kept(&self) -> bool {
        self.reverts.is_some() && self.held && !self.state.is_finished()
    }
}

/// A session that keeps a change waiting.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its server process.
    pub pid: i32,
    /// As in `idle in transaction`. The server hides another role's, unless this one has `pg_read_all_stats`.
    pub state: Option<String>,
    /// The age of its transaction, which is hidden likewise.
    pub transaction_seconds: Option<f64>,
}

impl Blocker {
    /// Its state and its transaction's age, in words.
    pub fn describe(&self) -> String {
        let age = self.transaction_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.ceil()).ok());
        match self.state.as_ref().zip(age.map(crate::words::span)) {
            Some((state, age)) => format!("Session {} is {state}, and its transaction is {age} old", self.pid),
            None => format!("The state and age of session {} are shown to roles with pg_read_all_stats", self.pid),
        }
    }

    /// The statement that would end it, in words.
    pub fn remedy(&self) -> String {
        format!("To end it: SELECT pg_terminate_backend({});", self.pid)
    }
}
