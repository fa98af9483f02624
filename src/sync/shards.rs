//! Keeps distributed tables equal, as one set of shards on each node. No row leaves its node.
//!
//! A shard's trigger, log and checkpoints are ordinary objects of its node, of which Citus knows nothing.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::types::Json;

use super::replay::BY_INDEX;
use super::{SyncSet, on_all};
use crate::db::{Dispatch, Node, Session, Work};
use crate::error::SqlState;
use crate::model::{Definition, Lock, PLACEMENTS, Table, Workspace, shard_pairs};
use crate::runtime::Job;
use crate::schema::tables_query;
use crate::sql::{Literal, LockMode, Name};
use crate::{Error, Result};

pub(super) struct Shards {
    /// A condition that holds while each shard is where it was planned.
    are_in_place: String,
    /// `None` until [`start_on_shards`] or [`find_shards`] has run.
    by_node: Option<Vec<SyncSet>>,
}

/// One placement of a table, and that of its shadow.
#[derive(Serialize, Deserialize)]
pub(super) struct Shard {
    pub node: Node,
    /// Its table's place among the blueprint's transfers.
    pub transfer: usize,
    pub source: Table,
    pub copy: Name,
}

impl Shards {
    pub fn of(source: &Definition) -> Self {
        let is_in_place = |table: &Table| {
            let planned = Literal(&table.distribution.as_ref()?.placements);
            Some(format!("(SELECT ({PLACEMENTS}) FROM (SELECT {}::oid) c (oid)) = {planned}", table.oid))
        };
        let conditions: Vec<String> = source.tables.iter().filter_map(is_in_place).collect();
        Self { are_in_place: conditions.join(" AND "), by_node: None }
    }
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
    job.transact(
        session,
        &format!("CREATE TABLE {table} (layout jsonb); INSERT INTO {table} VALUES ({layout}); {create}"),
    )
    .await?;
    for own in set.parts() {
        for (link, node) in own.links.iter().zip(own.node.iter().cycle()) {
            let lock = [Lock::table(&link.from.name, LockMode::ShareRowExclusive, true)];
            job.transact_briefly_on(session, (Dispatch(&set.schema), *node), &lock, &own.start(&link.recorder)).await?;
        }
    }
    Ok(())
}

/// Takes over from the worker that has run [`start_on_shards`].
pub(crate) async fn find_shards(session: &mut Session, space: &Workspace, set: &mut SyncSet) -> Result<()> {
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

impl SyncSet {
    pub fn is_distributed(&self) -> bool {
        self.shards.is_some()
    }

    pub(super) fn divide(&mut self, space: &Workspace, all: &[Shard]) {
        let nodes: BTreeSet<Node> = all.iter().map(|shard| shard.node).collect();
        let by_node = nodes.into_iter().map(|node| self.of_node(space, node, all)).collect();
        if let Some(shards) = &mut self.shards {
            shards.by_node = Some(by_node);
        }
    }

    /// The sets whose links move the rows: one for each node, or else itself.
    pub(super) fn parts(&self) -> &[Self] {
        self.shards.as_ref().map_or(std::slice::from_ref(self), |shards| shards.by_node.as_deref().unwrap_or_default())
    }

    /// SQL that does each part's work where its tables are, and gives the rows of all. `types` are those of their columns.
    pub(super) fn gather(&self, types: &[&str], work: impl Fn(&Self) -> Work) -> String {
        if self.shards.is_none() && self.node.is_none() {
            return work(self).here();
        }
        Dispatch(&self.schema).on(self.parts().iter().filter_map(|own| Some((own.node?, work(own)))), types)
    }

    /// The same for statements.
    pub fn everywhere(&self, statements: impl Fn(&Self) -> String) -> String {
        self.gather(&[], |own| Work::run(statements(own)))
    }

    /// [`intact`](Self::intact), if the tables are distributed. A TRUNCATE on a worker shows only in the shards.
    pub(super) fn shards_are_intact(&self) -> Option<String> {
        let Shards { are_in_place, by_node } = self.shards.as_ref()?;
        let answers = self.gather(&["bool"], |own| {
            let shapes: String = own.links.iter().map(|link| format!(" AND {}", link.has_its_shape())).collect();
            Work::ask(format!("SELECT ({}{shapes}) IS TRUE", own.intact()))
        });
        Some(format!(
            "CASE WHEN {} AND {are_in_place} THEN NOT EXISTS (SELECT FROM ({answers}) answer WHERE NOT c0) ELSE false END",
            by_node.is_some()
        ))
    }

    /// Replays all on each node. A prepared transaction has locks on the shards alone, so those are locked first.
    pub fn replay_locked_shards(&self) -> String {
        self.everywhere(|own| {
            let lock = on_all("LOCK", own.links.iter().map(|link| format!("ONLY {}", link.from.name)));
            format!("{lock} {BY_INDEX}; {}; DISCARD PLANS; SET LOCAL enable_seqscan = on", own.replay_all())
        })
    }

    /// The same with no lock, to leave the last replay little to do, and its statements planned.
    pub fn replay_shards(&self) -> String {
        self.everywhere(|own| format!("{BY_INDEX}; {}", own.replay_all()))
    }
}
