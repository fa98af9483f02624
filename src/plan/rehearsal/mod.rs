//! Runs statements on an empty replica, and watches what they do to it.

mod blame;
mod citus;
mod findings;
mod late;
mod partitions;
mod run;
mod work;

pub(super) use citus::name_check_as_citus;
pub(super) use partitions::on_each_partition;
pub(super) use run::{Rehearsal, Rehearsed};
pub(super) use work::{Work, observe};
