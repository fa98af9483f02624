//! Gives one statement its class, or several that take effect together.

mod batches;
mod cluster;
mod drops;
mod planner;
mod target;
mod third_parties;

pub(crate) use planner::Planner;
