//! Holds the names that the new shards will have on the workers of a Citus cluster.
//!
//! The workers commit the swap one after another, and the first may send a query to the last. That
//! query waits for a name which the swap has locked, and would fail on one that is not there yet.

use crate::db::{Dispatch, Node, Work, run_each};
use crate::model::{Table, Workspace};
use crate::sql::{Literal, list};

/// Makes a view under each name, which goes with the workspace if there is no swap.
pub(crate) fn reserve_shard_names(space: &Workspace) -> String {
    let tie = Literal(&space.own("run").to_string()).to_string();
    for_each_name(space, &format!("CREATE OR REPLACE VIEW %s AS SELECT WHERE {tie}::pg_catalog.regproc IS NULL"))
}

pub(super) fn release_shard_names(space: &Workspace) -> String {
    for_each_name(space, "DROP VIEW %s")
}

fn for_each_name(space: &Workspace, template: &str) -> String {
    let Some(workspace) = space.on_nodes() else { return String::new() };
    let pair =
        |table: &Table| format!("({}, {})", Literal(table.name.schema.as_str()), space.shadow(&table.name).regclass());
    let each = run_each(&format!(
        "SELECT format({}, format('%I.%I', schema, parts[cardinality(parts)]))
             FROM (VALUES {}) shadow (schema, logicalrelid)
             JOIN pg_dist_shard USING (logicalrelid) JOIN pg_dist_placement USING (shardid),
             parse_ident(shard_name(logicalrelid, shardid)) parts
             WHERE groupid = {}",
        Literal(template),
        list(space.blueprint.target.tables.iter().map(pair)),
        Node::HERE
    ));
    Dispatch(workspace).on_all(None, Work::run(each), &[])
}
