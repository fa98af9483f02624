//! Plans a script, each statement against what the earlier ones will have made.

mod planner;
mod replica;

pub(crate) use planner::{StatementPlan, plan_script};
