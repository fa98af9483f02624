//! Runs statements on an empty replica, and watches what they do to it.

mod blame;
mod findings;
mod late;
mod run;
mod work;

pub(super) use run::{Rehearsal, Rehearsed};
pub(super) use work::{Work, observe};
