//! The registry: one row for each change, which is all that a worker needs.

mod batches;
mod change;
mod control;
mod journal;
mod register;
mod status;
mod submission;
mod unreported;
mod way_back;

pub(crate) use batches::batch_runs;
pub(crate) use change::{Change, Consequence, FORMAT, Progress, Workable, workable};
pub(crate) use control::{Command, cancel_overflowing, cancel_overflowing_given, follow_lock_timeout, steer};
pub(crate) use journal::{Begun, Entry, IS_MIGRATION, Lifetime, Program, begun_files};
pub(crate) use register::{Claimant, Registration, claimants, claimants_saying, zone_of_partitions};
pub(crate) use status::{Selection, status, statuses};
pub(crate) use submission::{Submission, SubmissionRow};
pub(crate) use unreported::Unreported;
pub(crate) use way_back::{expire, unattended, way_back_sql};

use crate::Error;
use crate::error::SqlState;
use crate::model::Status;

/// The condition that the time of day allows a change to cut over.
pub(crate) const IN_WINDOW: &str = include_str!("in_window.sql");
const DISK_ADDED: &str = include_str!("disk_added.sql");

pub(crate) fn no_such_change(target: &str) -> Error {
    Error::failed(format!("there is no transform for \"{target}\""))
        .with_sqlstate(SqlState::UndefinedObject)
        .with_hint("Give an id or a table that `pgrecast status` lists.")
}

/// `last` is the newest change of the target, and has not completed.
pub(crate) fn nothing_to_cut_over(target: &str, last: &Status) -> Error {
    let Status { kind, id, state, .. } = last;
    Error::failed(format!("nothing is pending for \"{target}\", so there is nothing to cut over"))
        .with_sqlstate(SqlState::ObjectNotInPrerequisiteState)
        .with_detail(format!("Its last change, {kind} {id}, has ended as {state}."))
        .with_hint(format!("`pgrecast status {id}` says more. To try again, apply the statement again."))
}
