//! How Citus spreads a table over its nodes, and the statements that spread another alike.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Definition, Detail, Object, Sequence, Table};
use crate::sql::{Literal, Name};

/// An expression over `c.oid` that changes when one of its shards moves or splits, or a node comes or goes.
pub(crate) const PLACEMENTS: &str = "
    SELECT md5(concat((SELECT array_agg(groupid ORDER BY groupid) FROM pg_dist_node WHERE noderole = 'primary' AND isactive),
                      array_agg((shardid, placementid, groupid) ORDER BY placementid)))
    FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = c.oid";

/// A query for each placement of a table, as its `node` and `shard`, with the `copy` that has the same bounds on that node.
pub(crate) fn shard_pairs(table: &Name, copy: &Name) -> String {
    let (table, copy) = (table.regclass(), copy.regclass());
    format!("
    WITH placed AS (
        SELECT logicalrelid, groupid, concat(shardminvalue, ' ', shardmaxvalue) AS bounds, shardid, parts[cardinality(parts)] AS name
        FROM pg_dist_shard JOIN pg_dist_placement USING (shardid), parse_ident(shard_name(logicalrelid, shardid)) parts
        WHERE logicalrelid IN ({table}, {copy}))
    SELECT groupid AS node, own.name AS shard, other.name AS copy
    FROM (SELECT * FROM placed WHERE logicalrelid = {table}) own
    LEFT JOIN (SELECT * FROM placed WHERE logicalrelid = {copy}) other USING (groupid, bounds)
    ORDER BY own.shardid, groupid")
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Distribution {
    pub spread: Spread,
    pub colocation: u32,
    pub shards: u32,
    /// See [`PLACEMENTS`].
    pub placements: String,
    /// Whether it cannot share the colocation group of the table that it stands for, and gets a new one.
    #[serde(default)]
    pub is_regrouped: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Spread {
    /// By the column with this number.
    Hash(usize),
    Reference,
    SingleShard,
    /// A local table in Citus's metadata, or one that is distributed by ranges.
    Other,
}

impl Definition {
    pub fn is_distributed(&self) -> bool {
        self.tables.iter().any(|table| table.distribution.is_some())
    }

    /// Whether a sequence of these tables can pass to another table. An identity's cannot, and Citus lets none.
    pub fn can_hand_over(&self, sequence: &Sequence) -> bool {
        !sequence.identity && !self.is_distributed()
    }

    /// Whether Citus changes the object once it is made. It gives a sequence the type of its column.
    pub fn is_adjusted_by_citus(&self, object: &Object) -> bool {
        self.is_distributed() && matches!(object.detail, Some(Detail::Sequence(_)))
    }
}

/// Statements that distribute empty copies of the tables. `copy` gives the name of each.
pub(crate) fn distribute<'a>(tables: impl IntoIterator<Item = &'a Table>, copy: impl Fn(&Name) -> Name) -> String {
    let mut new_groups = BTreeMap::new();
    let mut sql = String::new();
    for table in tables.into_iter().filter(|table| table.parents.is_empty()) {
        let Some(Distribution { spread, colocation, shards, is_regrouped, .. }) = table.distribution else { continue };
        let name = copy(&table.name);
        // The first copy of a new group founds it, and the others join that one.
        let peer = if is_regrouped { &*new_groups.entry(colocation).or_insert(name.clone()) } else { &table.name };
        let group = match spread {
            _ if !is_regrouped || *peer != name => Literal(&peer.to_string()).to_string(),
            Spread::Hash(_) => format!("'none', shard_count => {shards}"),
            _ => "'none'".to_owned(),
        };
        let column =
            table.distribution_column().map_or("NULL".to_owned(), |column| Literal(column.name.as_str()).to_string());
        sql += &match spread {
            Spread::Reference => format!("SELECT pg_catalog.create_reference_table({});", name.regclass()),
            Spread::Other => continue,
            _ => format!(
                "SELECT pg_catalog.create_distributed_table({}, {column}, colocate_with => {group});",
                name.regclass()
            ),
        };
    }
    sql
}
