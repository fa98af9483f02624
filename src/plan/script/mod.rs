//! Plans a script, each statement against what the earlier ones will have made.

mod big_writes;
mod citus;
mod planner;
mod shortcut;
mod transaction;

pub(crate) use planner::{Purpose, StatementPlan, plan_script};
pub(crate) use transaction::Verdict;
