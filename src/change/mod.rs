//! Each kind of change, as a state machine that any worker can carry on, and a preview of one.

pub(crate) mod aside;
pub(crate) mod batch;
pub(crate) mod preview;
pub(crate) mod recipe;
pub(crate) mod transform;
