//! The registry: one row for each transform or recipe, which is all that a worker needs.

mod change;
mod control;
mod register;
mod status;

pub(crate) use change::{Change, FORMAT, Limits, Progress, Workable, workable};
pub(crate) use control::{Command, cancel_overflowing, steer};
pub(crate) use register::{Claimant, Origin, Registration, claimants, left_by};
pub(crate) use status::{Selection, status, statuses};
pub use status::{State, Status};

use crate::Error;

/// The two kinds of change.
pub(crate) const TRANSFORM: &str = "transform";
pub(crate) const RECIPE: &str = "recipe";

pub(crate) fn no_such_change(target: &str) -> Error {
    Error::failed(format!("there is no transform for \"{target}\""))
        .with_sqlstate("42704")
        .with_hint("Give an id or a table that `pgrecast status` lists.")
}
