//! Plans a script, each statement against what the earlier ones will have made, and groups it into units.

mod big_writes;
mod citus;
mod mistakes;
mod planner;
mod rehearse;
mod shortcut;
mod units;

pub(crate) use planner::plan_script;
pub(crate) use rehearse::Purpose;
pub(crate) use units::{Script, StatementPlan, Unit, VISIBLE};
