//! Decides what follows when a spell of work ends in an error.

use std::time::Duration;

use uuid::Uuid;

use super::supervise;
use crate::db::{Backoff, Database};
use crate::error::{SqlClass, SqlState};
use crate::lease::Lease;
use crate::model::{ChangeKind, State, Status};
use crate::registry::{Change, Consequence};
use crate::{Error, ErrorKind, Result};

/// How often a transient error may recur, with no progress in between.
const MOST_FAILURES: u32 = 10;
/// A TTL that proves too short is doubled, up to this.
const AMPLE_TTL: Duration = Duration::from_secs(30);

pub(super) enum Next {
    GoOn,
    Pause,
    /// Leave the change unfinished.
    GiveUp(Error),
}

/// What one worker remembers between its spells of work on a change.
pub(super) struct Retries {
    /// Whether it has said that another worker has the lease.
    pub has_waited: bool,
    pub backoff: Backoff,
    /// The state, step and number of copied rows at which the last spell began.
    milestone: Option<(State, usize, i64)>,
    /// The connections and leases that were lost at that milestone.
    losses: u32,
    /// How often a lease was lost or did not come in time.
    lapses: u32,
    /// A full disk that the registry could not be told of.
    pub unrecorded: Option<Error>,
}

impl Retries {
    pub fn new() -> Self {
        let backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
        Self { has_waited: false, backoff, milestone: None, losses: 0, lapses: 0, unrecorded: None }
    }

    pub fn note_progress(&mut self, change: &Change, status: &Status) {
        // Each attempt at the swap passes through both states.
        let state = if change.state == State::CuttingOver { State::Ready } else { change.state.clone() };
        let milestone = Some((state, change.step, status.rows_copied));
        if self.milestone != milestone {
            (self.milestone, self.losses) = (milestone, 0);
        }
    }

    pub fn note_lapse(&mut self) {
        self.lapses = self.lapses.saturating_add(1);
    }

    /// The TTL to ask for. One lapse may be chance.
    pub fn ttl(&self, given: Duration) -> Duration {
        let factor = 2_u32.saturating_pow(self.lapses.saturating_sub(1));
        given.saturating_mul(factor).min(AMPLE_TTL).max(given)
    }

    /// Records the error, and fails only if it cannot.
    pub async fn settle(&mut self, db: &Database, lease: &Lease, id: Uuid, error: Error) -> Result<Next> {
        if error.is(SqlState::Steered) {
            return Ok(Next::GoOn);
        }
        if error.kind() == ErrorKind::LeaseLost {
            return Ok(self.count_loss(id, error));
        }
        let Ok(change) = Change::read(db.pool(), id).await else {
            self.unrecorded = Some(error.clone()).filter(|error| error.is(SqlState::DiskFull));
            return Ok(self.count_loss(id, error));
        };
        // After the swap it is going on that frees space, by dropping the old table.
        if error.is(SqlState::DiskFull) && !change.state.has_taken_effect() && change.ending.is_none() {
            return Ok(self.give_space_back(db, lease, change, error).await);
        }
        let is_hopeless = !error.is_transient() || change.failures >= MOST_FAILURES;
        // Neither says anything about the change, so neither may cost it its copy.
        if is_unreachable(&error) || (is_hopeless && !can_log_in(db).await) {
            if let Err(error) = change.record(db.pool(), lease, &error, Consequence::None).await {
                tracing::debug!(%error, "could not record an error");
            }
            return Ok(self.count_loss(id, error));
        }
        // A change that has taken effect must be finished, and a cleanup has nothing to fall back on.
        let must_go_on = change.ending.is_some() || (change.state.has_taken_effect() && error.is_transient());
        if !is_hopeless {
            tracing::warn!(%id, "{}; trying again", error.message());
        }
        let consequence = if is_hopeless && !must_go_on { Consequence::Fails } else { Consequence::Counts };
        change.record(db.pool(), lease, &error, consequence).await?;
        Ok(match (is_hopeless, must_go_on) {
            (false, _) => Next::Pause,
            (true, false) => Next::GoOn,
            (true, true) => Next::GiveUp(unfinished(id, error)),
        })
    }

    /// The application is failing meanwhile, and even the record of the error may need the space.
    async fn give_space_back(&mut self, db: &Database, lease: &Lease, change: Change, error: Error) -> Next {
        let error = error.with_hint(match change.kind {
            ChangeKind::Revert => "The old tables are kept to be read. `pgrecast revert --discard` frees their space.",
            _ => "The change has ended, and gives its space back. Make room, and apply it again.",
        });
        let mut recorded = change.record(db.pool(), lease, &error, Consequence::Fails).await;
        if let Err(error) = supervise::discard(db, lease, change.clone()).await {
            tracing::warn!(id = %change.id, "could not give the space back yet: {}", error.message());
        }
        if recorded.is_err() {
            recorded = change.record(db.pool(), lease, &error, Consequence::Fails).await;
        }
        let Err(unrecorded) = recorded else { return Next::GoOn };
        self.unrecorded = Some(error);
        self.count_loss(change.id, unrecorded)
    }

    fn count_loss(&mut self, id: Uuid, error: Error) -> Next {
        self.note_lapse();
        self.losses += 1;
        if self.losses > MOST_FAILURES || is_login_refused(&error) {
            return Next::GiveUp(unfinished(id, error));
        }
        tracing::warn!(%id, "{}; trying again", error.message());
        Next::Pause
    }
}

pub(super) fn is_unreachable(error: &Error) -> bool {
    error.kind() == ErrorKind::Connection || is_login_refused(error)
}

fn is_login_refused(error: &Error) -> bool {
    error.class() == Some(SqlClass::Authorization)
}

/// The pool connects in mid-work, and the server turns a login away with codes that queries have too.
async fn can_log_in(db: &Database) -> bool {
    db.session_with(db.settings()).await.is_ok()
}

fn unfinished(id: Uuid, error: Error) -> Error {
    let kind = if is_unreachable(&error) { ErrorKind::Connection } else { ErrorKind::Failed };
    let hint = format!("The change {id} is unfinished. Remove the cause, and run the command again.");
    error.with_kind(kind).with_hint(hint)
}
