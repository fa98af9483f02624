//! Each kind of change, as a state machine that any worker can carry on.

pub(crate) mod recipe;
pub(crate) mod transform;
