//! Asks the server's planner which rows of which tables an expression can read for one row.
//!
//! The planner pushes each condition down to the scan of its table wherever that keeps the result: through views,
//! groups and windows. So a row that fails an equality at its scan cannot matter.

use serde::Deserialize;
use sqlx::types::Json;

use super::collations::Collations;
use crate::Result;
use crate::db::Session;
use crate::model::{FOUND, Join, Transfer};
use crate::sql::{Ident, Name, Operand, equalities, list, with_alias};

const ROW_BY_ROW: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off; SET LOCAL enable_material = off; SET LOCAL max_parallel_workers_per_gather = 0";
/// The name of the scan that gives the one row.
const DRIVER: &str = "recast_driver";
/// The name by which a join knows the row of an earlier lookup.
const EARLIER: &str = "recast_earlier";

#[derive(Deserialize)]
struct Node {
    #[serde(rename = "Schema")]
    schema: Option<Ident>,
    #[serde(rename = "Relation Name")]
    table: Option<Ident>,
    #[serde(rename = "Alias")]
    alias: Option<Ident>,
    #[serde(rename = "Index Cond")]
    index_condition: Option<String>,
    #[serde(rename = "Filter")]
    filter: Option<String>,
    #[serde(rename = "Plans", default)]
    children: Vec<Node>,
}

/// One way in which a table is read.
pub(super) struct Scan {
    pub table: Name,
    pub join: Option<Join>,
    /// For each equality of the join, the side in this table and the other one.
    pub sides: Vec<[Operand; 2]>,
}

/// A scan in the plan, with the conditions that its rows must meet.
struct Found {
    table: Name,
    alias: Ident,
    conditions: Vec<String>,
}

/// The scans of a transfer's expressions. Each comes after the one that its join goes through.
/// `spell` makes their SQL fit to run here.
pub(super) async fn scans_of(
    session: &mut Session,
    transfer: &Transfer,
    spell: &(dyn Fn(&str) -> String + Sync),
) -> Result<Vec<Scan>> {
    let query = spell(&query_for_one_row(transfer));
    let mut left = explain(session, &query).await?;
    let tables = Vec::from_iter(left.iter().map(|found| &found.table).chain([&transfer.table]));
    let collations = Collations::of(session, &query, &tables).await?;
    let (mut scans, mut aliases) = (Vec::<Scan>::new(), vec![(transfer.alias.clone(), None)]);
    let mut next = 0;
    while let Some((other, through)) = aliases.get(next).cloned() {
        next += 1;
        for found in std::mem::take(&mut left) {
            let Some(scan) = found.joined_to(&other, through, &collations) else {
                left.push(found);
                continue;
            };
            let place = scans.iter().position(|known| (&known.table, &known.join) == (&scan.table, &scan.join));
            aliases.push((found.alias, Some(place.unwrap_or(scans.len()))));
            scans.extend(place.is_none().then_some(scan));
        }
    }
    scans.extend(left.into_iter().map(|found| Scan { table: found.table, join: None, sides: Vec::new() }));
    Ok(scans)
}

/// With a single row outside, the planner does not turn a correlated subquery into a hash of the whole table.
fn query_for_one_row(transfer: &Transfer) -> String {
    let Transfer { table, alias, joined, .. } = transfer;
    let all = list(transfer.texts().filter(|sql| Some(*sql) != joined.as_ref()));
    let from = joined.as_ref().map(|joined| format!("FROM {joined}")).unwrap_or_default();
    format!(
        "SELECT ARRAY(SELECT pg_catalog.num_nulls(ROW({all})) {from})
         FROM (SELECT ctid, * FROM ONLY {table} AS {DRIVER} LIMIT 1) AS {alias}"
    )
}

async fn explain(session: &mut Session, query: &str) -> Result<Vec<Found>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Explained {
        plan: Node,
    }
    let sql = format!("SAVEPOINT scans; {ROW_BY_ROW}; EXPLAIN (VERBOSE, FORMAT JSON) {query}");
    let Json(plans): Json<Vec<Explained>> = session.scalar_as_user(&sql).await?;
    session.undo("scans").await?;
    let (mut nodes, mut found) = (Vec::from_iter(plans.into_iter().map(|explained| explained.plan)), Vec::new());
    while let Some(Node { schema, table, alias, index_condition, filter, children }) = nodes.pop() {
        nodes.extend(children);
        if let Some(((schema, name), alias)) =
            schema.zip(table).zip(alias).filter(|(_, alias)| alias.as_str() != DRIVER)
        {
            let conditions = index_condition.into_iter().chain(filter).collect();
            found.push(Found { table: Name { schema, name }, alias, conditions });
        }
    }
    Ok(found)
}

impl Found {
    /// The scan, if equalities tie it to the row `other`, which is that of the lookup `through` or the converted one.
    fn joined_to(&self, other: &Ident, through: Option<usize>, collations: &Collations) -> Option<Scan> {
        let mut sides = Vec::new();
        for mut operands in self.conditions.iter().flat_map(|condition| equalities(condition)) {
            operands.sort_by_key(|operand| operand.row != self.alias);
            let [own, others] = &operands;
            let has_system_column =
                own.columns.iter().any(|column| ["ctid", "xmin", "tableoid", "*"].contains(&column.as_str()));
            if own.row == self.alias
                && others.row == *other
                && !has_system_column
                && collations.have_no_say_in(&operands)
            {
                sides.push(operands);
            }
        }
        let alias = if through.is_some() { Ident::new(EARLIER) } else { other.clone() };
        let renamed = |[own, others]: &[Operand; 2]| {
            [with_alias(&own.sql, &self.alias, &Ident::new(FOUND)), with_alias(&others.sql, other, &alias)]
        };
        let (equalities, computes) =
            (sides.iter().map(renamed).collect(), sides.iter().flatten().any(|side| !side.is_bare));
        (!sides.is_empty()).then(|| Scan {
            table: self.table.clone(),
            join: Some(Join { equalities, computes, alias, through }),
            sides,
        })
    }
}
