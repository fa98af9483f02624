//! Keeps distributed tables equal, as one set of shards on each node. No row leaves its node.
//!
//! A shard's trigger, log and checkpoints are ordinary objects of its node, of which Citus knows nothing.
//!
//! The shadow is a distributed table that is colocated with the source. Each node has one set of links, for which the
//! arguments of `docs/architecture.md` hold as for one server. The swap also checks that no shard has moved.
//!
//! A snapshot belongs to one node, so no mirror could make a whole transaction exact, and the swap is guarded.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::types::Json;

use super::{Placement, SyncSet};
use crate::db::{Dispatch, Node, Session, Work};
use crate::error::SqlState;
use crate::model::{Lock, Table, Workspace, shard_pairs};
use crate::runtime::Job;
use crate::schema::tables_query;
use crate::sql::{Literal, LockMode, Name};
use crate::{Error, Result};

/// One placement of a table, and that of its shadow.
#[derive(Serialize, Deserialize)]
pub(super) struct Shard {
    pub node: Node,
    /// Its table's place among the blueprint's transfers.
    pub transfer: usize,
    pub source: Table,
    pub copy: Name,
}

/// Pairs the shards with those of the shadows, makes their logs, and starts to capture.
pub(crate) async fn start_on_shards(
    job: &Job<'_>,
    session: &mut Session,
    space: &Workspace,
    set: &mut SyncSet,
) -> Result<()> {
    let (table, shards) = (set.own("shards"), pair_shards(session, space).await?);
    set.divide(space, &shards);
    // VACUUM cannot run in a function, so on a node the logs are left to autovacuum.
    let create = set.everywhere(|own| {
        let vacuumed = own.logs().into_iter().map(|log| format!("ALTER TABLE {log} RESET (autovacuum_enabled);"));
        format!("{}; {}", own.create(), vacuumed.collect::<String>())
    });
    let layout = Literal(&serde_json::to_string(&shards)?).to_string();
    let sql = format!("CREATE TABLE {table} (layout jsonb); INSERT INTO {table} VALUES ({layout}); {create}");
    job.transact(session, &sql).await?;
    for own in set.parts() {
        let Placement::Node(node) = own.placement else { continue };
        for link in &own.links {
            let lock = [Lock::table(&link.from.name, LockMode::ShareRowExclusive, true)];
            job.transact_briefly_on(session, (Dispatch(&set.schema), node), &lock, &own.start(&link.recorder)).await?;
        }
    }
    Ok(())
}

/// Takes over from the worker that has run [`start_on_shards`].
pub(super) async fn find_shards(session: &mut Session, space: &Workspace, set: &mut SyncSet) -> Result<()> {
    let Json(shards): Json<Vec<Shard>> = session.scalar(&format!("SELECT layout FROM {}", set.own("shards"))).await?;
    set.divide(space, &shards);
    Ok(())
}

async fn pair_shards(session: &mut Session, space: &Workspace) -> Result<Vec<Shard>> {
    let moved = || Error::failed("a shard has moved").with_sqlstate(SqlState::TableChanged);
    let mut pairs: Vec<(Node, usize, Name, Name)> = Vec::new();
    for (number, transfer) in space.blueprint.transfers.iter().enumerate() {
        let (table, shadow) = (&transfer.table, space.shadow(&transfer.table));
        for (node, shard, copy) in session.rows::<(i32, String, Option<String>)>(&shard_pairs(table, &shadow)).await? {
            let copy = Name::new(&shadow.schema, copy.ok_or_else(moved)?);
            pairs.push((Node(node), number, Name::new(&table.schema, shard), copy));
        }
    }
    let describe = |node: Node| {
        let names: Vec<String> = pairs.iter().filter(|pair| pair.0 == node).map(|pair| pair.2.to_string()).collect();
        let oids = format!(
            "(SELECT jsonb_agg(name::regclass::oid) FROM jsonb_array_elements_text({}) name)",
            Literal(&json!(names).to_string())
        );
        (node, Work::ask(format!("SELECT {}, * FROM ({}) shard", Node::HERE, tables_query().replace("$1", &oids))))
    };
    let nodes: BTreeSet<Node> = pairs.iter().map(|pair| pair.0).collect();
    let query = Dispatch(&space.schema).on(nodes.into_iter().map(describe), &["int4", "jsonb"]);
    let described: Vec<(i32, Json<Table>)> = session.rows_as_user(&query).await?;
    let mut tables: BTreeMap<(Node, Name), Table> =
        described.into_iter().map(|(node, Json(table))| ((Node(node), table.name.clone()), table)).collect();
    let shard =
        |(node, transfer, name, copy)| Some(Shard { node, transfer, source: tables.remove(&(node, name))?, copy });
    pairs.into_iter().map(shard).collect::<Option<_>>().ok_or_else(moved)
}
