//! The journal of steps. `registry.step` counts those that are done, and moves in each one's own
//! transaction, so that any worker can carry on with the next.

use super::Job;
use crate::Result;
use crate::db::Session;
use crate::model::{Lock, State};

impl Job<'_> {
    /// The steps that are not yet done, each with its number.
    pub fn steps_left<'a, T>(&self, steps: &'a [T]) -> impl Iterator<Item = (usize, &'a T)> + use<'a, T> {
        steps.iter().enumerate().skip(self.change.step)
    }

    /// Runs a step that blocks no application.
    pub async fn run_step(&self, session: &mut Session, number: usize, sql: &str) -> Result<()> {
        self.transact(session, &self.with_checkpoint(number, &self.change.state, sql)).await
    }

    /// Runs a step under locks that block the application, and moves the change to `state` with it.
    pub async fn run_step_briefly(
        &self,
        session: &mut Session,
        (number, state): (usize, &State),
        locks: &[Lock],
        purpose: &str,
        sql: &str,
    ) -> Result<()> {
        self.transact_briefly(session, locks, purpose, &self.with_checkpoint(number, state, sql)).await
    }

    fn with_checkpoint(&self, number: usize, state: &State, sql: &str) -> String {
        format!("{sql}\n; {}", self.update_sql(&format!("step = {}, state = '{state}'", number + 1)))
    }
}
