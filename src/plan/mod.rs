//! Decides how a statement is to run. PostgreSQL does the deciding: the statement is rehearsed on
//! an empty replica, in a transaction that is rolled back.
//!
//! `script` plans many statements, `block` a transaction, and `classify` one statement. That runs a
//! `rehearsal`, and draws a `recipe` or a `blueprint` from it. The files beside this one are what they share.

mod access;
mod activity;
mod alone;
mod aside;
mod block;
mod blueprint;
mod change;
mod classify;
mod describe;
mod lock_table;

mod outlook;
mod partition;
mod planned;
mod recipe;
mod redirect;
mod rehearsal;
mod report;
mod resolved;
mod reversal;
mod script;
mod script_replica;
mod size;
mod stamp;
mod undo;

pub(crate) use aside::Aside;
pub(crate) use block::Sizes;
pub(crate) use change::plan_change;
pub(crate) use describe::add_table_facts;
pub(crate) use planned::{Planned, Strategy};
pub use report::{Class, Plan, RowCheck, RowGroup};
pub(crate) use resolved::locks_as_written;
pub(crate) use reversal::KEPT;
pub(crate) use script::{Purpose, Script, StatementPlan, Unit, VISIBLE, plan_script};
pub(crate) use size::big_tables;
pub use undo::Undo;
