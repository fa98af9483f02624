//! Keeps one set of tables equal to another.
//!
//! Each [`Link`] has a direction and a mapping of rows. Its writes are *captured* in a log, its old
//! rows are *copied*, and the log is *replayed*. Near the end the writers themselves *mirror* each
//! write, so that every snapshot finds both ends equal. `docs/architecture.md` has the argument.

mod backlog;
mod backward;
mod capture;
mod chunks;
mod copy;
mod key;
mod link;
mod links;
mod lookups;
mod mirror;
mod misfit;
mod moves;
mod order;
mod placement;
mod recorder;
mod regroup;
mod replay;
mod shards;
mod stash;
mod suspects;
#[cfg(test)]
pub(crate) mod tests;
mod verify;

pub(crate) use backlog::{catch_up, catch_up_unindexed, keep_up, replay_to_snapshot};
pub(crate) use capture::{start_capture, watch_references};
pub(crate) use copy::Copier;
pub(crate) use link::Link;
pub(crate) use mirror::{Agreement, Mirror, Quota};
pub(crate) use placement::{Placement, finish_capture, resume};
pub(crate) use recorder::trigger_function;
pub(crate) use regroup::Regrouping;
pub(crate) use replay::BY_INDEX;
pub(crate) use shards::start_on_shards;
pub(crate) use stash::ROW_ERRORS;
pub(crate) use suspects::{Reference, check_enforced};
pub(crate) use verify::{digests, verify};

use crate::db::pinned_plpgsql;
use crate::error::SqlState;
use crate::sql::{Ident, Literal, Name, list};
use suspects::Suspects;

/// The tables that are kept equal, and all that this takes. It is data, and builds SQL.
pub(crate) struct SyncSet {
    /// Holds the logs, functions and checkpoints.
    schema: Ident,
    /// One for each transfer, or on a node for each shard.
    pub links: Vec<Link>,
    suspects: Suspects,
    /// Whether a crash would empty a table at either end.
    is_unlogged: bool,
    /// The copies that logical replication may take in: under a publication of all tables, or when a shard moves.
    published: Vec<Name>,
    /// The tables whose row security, if one has any, must hide our copies of their rows.
    guarded_by: Vec<u32>,
    /// The source of the functions that the mappings call.
    routines: Vec<String>,
    /// Conditions that the mappings rest on.
    premises: Vec<String>,
    pub placement: Placement,
}

impl SyncSet {
    fn own(&self, name: &str) -> Name {
        Name::new(&self.schema, name)
    }
}

/// The command with a list of tables, or nothing if there are none, as in a tree that has lost all its partitions.
pub(crate) fn on_all(command: &str, tables: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    Some(list(tables)).filter(|all| !all.is_empty()).map(|all| format!("{command} {all};")).unwrap_or_default()
}

/// A PL/pgSQL statement that sends the worker back to look at the table again.
pub(crate) fn changed_unless(condition: &str) -> String {
    pinned_plpgsql(&format!(
        "IF ({condition}) IS NOT TRUE THEN RAISE 'the table has changed' USING ERRCODE = '{}'; END IF;",
        SqlState::TableChanged
    ))
}

/// PL/pgSQL source as a constant. A user's column wins over a variable of the same name.
pub(crate) fn plpgsql(declarations: &str, body: &str) -> String {
    Literal(&format!("#variable_conflict use_column\nDECLARE {declarations}\nBEGIN {body} END")).to_string()
}

/// The statement that runs such source.
pub(crate) fn do_block(declarations: &str, body: &str) -> String {
    format!("DO {}", plpgsql(declarations, body))
}
