//! Runs a command for each event that a person would want to hear of.
//!
//! Events follow from the registry's state, so none depends on a process that was running when it happened. The timeline
//! records each delivery after it has succeeded. This module serves the `pgrecast` command, and is no part of the library's promise.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use sqlx::AssertSqlSafe;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;
use uuid::Uuid;

use crate::Result;
use crate::db::{Database, ask, catalog};
use crate::registry::IN_WINDOW;

/// How long the command may take over one event.
const LONGEST: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(1);
/// After a failure the hook rests for this many times as long as its tries have taken, and for at least [`LEAST_REST`].
const REST_FACTOR: u32 = 4;
const LEAST_REST: Duration = Duration::from_secs(5);

/// A shell command, which gets each event as one line of JSON on its input.
#[derive(Clone)]
pub struct Hook {
    command: String,
    stuck_after: Duration,
    rests_until: Arc<Mutex<Instant>>,
}

impl Hook {
    pub fn new(command: String, stuck_after: Duration) -> Self {
        Self { command, stuck_after, rests_until: Arc::new(Mutex::new(Instant::now())) }
    }

    /// Does the work, and meanwhile tells of the changes that `changes` names.
    pub(crate) async fn beside<T>(
        &self,
        db: &Database,
        changes: impl Fn() -> Vec<Uuid>,
        work: impl Future<Output = T>,
    ) -> T {
        let telling = async {
            loop {
                tokio::time::sleep(POLL).await;
                self.tell(db, Some(changes())).await;
            }
        };
        let output = tokio::select! { output = work => output, never = telling => never };
        *self.rests_until.lock() = Instant::now();
        self.tell(db, Some(changes())).await;
        output
    }

    /// Marks the moment from which a monitor tells it of changes that end. Only the first call for a command counts.
    pub(crate) async fn enrol(&self, db: &Database) -> Result<()> {
        const SQL: &str = "
            INSERT INTO recast.event_log (transform_id, event, detail) SELECT $1, 'hook added', $2
            WHERE NOT EXISTS (SELECT FROM recast.event_log WHERE transform_id = $1 AND detail = $2)";
        let query = sqlx::query(SQL).bind(Uuid::nil()).bind(self.name());
        ask!(db.pool(), |connection| query.execute(connection)).map(drop)
    }

    /// Tells of all the login's changes. It never returns.
    pub(crate) async fn keep_telling(&self, db: &Database) {
        loop {
            self.tell(db, None).await;
            tokio::time::sleep(POLL).await;
        }
    }

    /// Tries each event that is due once, unless the hook rests.
    pub(crate) async fn tell(&self, db: &Database, changes: Option<Vec<Uuid>>) {
        let began = Instant::now();
        if began < *self.rests_until.lock() || changes.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        let told = self.deliver_due(db, changes).await;
        if !told.inspect_err(|error| tracing::warn!("could not look for events: {}", error.message())).unwrap_or(false)
        {
            *self.rests_until.lock() = Instant::now() + LEAST_REST.max(began.elapsed() * REST_FACTOR);
        }
    }

    /// Says whether the command has taken them all.
    async fn deliver_due(&self, db: &Database, changes: Option<Vec<Uuid>>) -> Result<bool> {
        const TOLD: &str = "
            INSERT INTO recast.event_log (transform_id, table_name, event, detail)
            VALUES (($1 ->> 'id')::uuid, $1 ->> 'table_name', 'told', concat_ws(' ', $2, $3))";
        if !catalog::exists(db.pool()).await? {
            return Ok(true);
        }
        let due = sqlx::query_as(AssertSqlSafe(include_str!("due.sql").replace("@IN_WINDOW@", IN_WINDOW)));
        let due = due.bind(self.name()).bind(changes).bind(self.stuck_after.as_secs_f64());
        let due: Vec<(serde_json::Value, String)> = ask!(db.pool(), |connection| due.fetch_all(connection))?;
        let mut took_all = true;
        for (event, key) in due {
            match tokio::time::timeout(LONGEST, self.run(format!("{event}\n"))).await {
                Ok(Ok(())) => {
                    let told = sqlx::query(TOLD).bind(event).bind(key).bind(self.name());
                    ask!(db.pool(), |connection| told.execute(connection))?;
                }
                Ok(Err(error)) => {
                    tracing::warn!("the hook did not take the event {event}: {error}");
                    took_all = false;
                }
                Err(_) => {
                    tracing::warn!("the hook was ended after {LONGEST:?}, and did not take the event {event}");
                    return Ok(false);
                }
            }
        }
        Ok(took_all)
    }

    async fn run(&self, line: String) -> std::io::Result<()> {
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", &self.command]).stdin(Stdio::piped()).stdout(std::io::stderr()).process_group(0);
        let mut child = shell.spawn()?;
        let mut group = Group(child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw));
        if let Some(mut input) = child.stdin.take() {
            // A command need not read its input.
            let _ = input.write_all(line.as_bytes()).await;
        }
        let status = child.wait().await?;
        group.0 = None;
        if status.success() { Ok(()) } else { Err(std::io::Error::other(status.to_string())) }
    }

    /// The command may hold a secret, so the timeline gets only its digest.
    fn name(&self) -> String {
        format!("hook {}", hex::encode(Vec::from_iter(Sha256::digest(&self.command).into_iter().take(6))))
    }
}

/// The processes of a command that has not ended, which end with this.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.map(|leader| killpg(leader, Signal::SIGKILL));
    }
}
