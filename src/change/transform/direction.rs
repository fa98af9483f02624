//! The steps of a transform that differ between a change and the way back from one.

use super::{Transform, replan};
use crate::db::Session;
use crate::model::{Direction, Obstacle, State, Use};
use crate::{Error, Result, sync};

impl Transform<'_> {
    /// A way back is never planned again, so no table joins it.
    pub(super) async fn capture_latecomers(&self, session: &mut Session) -> Result<()> {
        match self.space.direction {
            Direction::Forward => sync::finish_capture(&self.job, session, &self.set).await,
            Direction::Back(_) => Ok(()),
        }
    }

    /// A way back is verified only when it is taken.
    pub(super) fn state_after_indexing(&self) -> State {
        match self.space.direction {
            Direction::Forward => State::Verifying,
            Direction::Back(_) => State::Ready,
        }
    }

    pub(super) async fn keep_caught_up(&self, session: &mut Session) -> Result<()> {
        match self.space.direction {
            Direction::Forward => self.catch_up(session).await,
            Direction::Back(_) => self.keep_in_step(session).await,
        }
    }

    /// Fails with `TableChanged` unless the shadows can go on as they are.
    pub(super) async fn ensure_in_step(&self, session: &mut Session) -> Result<()> {
        match self.space.direction {
            Direction::Forward => self.ensure_current(session).await,
            Direction::Back(_) => self.cause_to_freeze(session).await?.map_or(Ok(()), |_| Err(replan::moved())),
        }
    }

    pub(super) async fn check_before_cutover(&mut self, session: &mut Session) -> Result<()> {
        match self.space.direction {
            Direction::Forward => Ok(()),
            Direction::Back(_) => self.check_fit(session).await,
        }
    }

    /// Whether all that the conversions use is as it was planned. Those of a way back are functions of its own.
    pub(super) async fn conversions_hold(&self, session: &mut Session) -> Result<bool> {
        let blueprint = &self.space.blueprint;
        match self.space.direction {
            Direction::Forward => Ok(Use::find(session, &blueprint.expressions()).await? == blueprint.uses),
            Direction::Back(_) => Ok(true),
        }
    }

    /// Fails if there is an obstacle, or if the shadows are not what the swap needs.
    pub(super) async fn check_swappable(&self, session: &mut Session, obstacles: &[Obstacle]) -> Result<()> {
        match (&self.space.direction, obstacles) {
            (Direction::Forward, []) => self.check_shadows(session).await,
            (Direction::Forward, _) => {
                let causes: Vec<String> = obstacles.iter().map(ToString::to_string).collect();
                Err(Error::failed("cannot swap the table: an obstacle has come up since the change was planned")
                    .with_detail(causes.join("\n"))
                    .with_hint("The table is intact. Remove the obstacle, and apply the change again."))
            }
            // The old tables were not made from the blueprint, and their types may have other names until the swap.
            (Direction::Back(_), []) => Ok(()),
            (Direction::Back(_), [Obstacle { object, cause, .. }, ..]) => {
                Err(Error::failed(format!("cannot revert, since {object} {cause}"))
                    .with_hint("The old tables are still kept. Remove the obstacle, and revert again."))
            }
        }
    }

    /// Returns if the work can go on after the error. Its transaction must have been rolled back.
    pub(super) async fn recover_from(&mut self, session: &mut Session, error: Error) -> Result<()> {
        match self.space.direction {
            Direction::Forward => self.recover_change(session, error).await,
            Direction::Back(_) => self.recover_way_back(session, error).await,
        }
    }
}
