//! Finds the other rows that a blueprint's conversions read, and how each write to those is to be followed.
//!
//! A lookup is a subquery for each row. One that only copies a column by a unique key runs as a join, which the
//! server can hash.

mod collations;
mod memberships;
mod scans;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::refusals::{CONVERTS_LATER, Refusals};
use crate::Result;
use crate::db::{Session, with_schema_first};
use crate::model::{Blueprint, Column, Join, Lookup, LookupIndex, Table, Transfer, schemas};
use crate::schema::{Code, family, read_tables};
use crate::sql::{Ident, Name, Operand, has_subquery, list, may_depend_on_placement, mentions, names, with_schema_for};
use scans::{Scan, scans_of};

const BY_BATCHES: &str =
    "Copy what it reads into an ordinary table of this role first, or fill the rows with `apply --batch`.";

const NO_FUNCTION: &str = "Write the function's query into an UPDATE, in the same transaction.";
const ONLY_READ: &str = "Let it do no more than read tables, or add a column and fill that with `apply --batch`.";

/// The objects that a transaction makes before its copy.
#[derive(Clone, Copy)]
pub(super) struct Early<'a> {
    /// The scratch schema that can hold them now.
    pub schema: &'a Ident,
    pub definitions: &'a [String],
}

/// Gives the blueprint its lookups, and refuses the conversions that reach anything else. It may give the transfers
/// equal expressions that are better to follow.
pub(super) async fn follow(
    session: &mut Session,
    blueprint: &mut Blueprint,
    early: Early<'_>,
    refusals: &mut Refusals<'_>,
) -> Result<()> {
    let mut conversions = blueprint.expressions();
    // A constant is computed once, and verification covers what generated columns compute.
    let columns = blueprint.target.tables.iter().flat_map(|table| &table.columns);
    let generated: Vec<&String> = columns.filter_map(|column| column.generated.as_ref()).collect();
    conversions.retain(|text| !blueprint.constants.contains_key(text) && !generated.contains(&text));
    let definitions = with_schema_first(early.schema, &early.definitions.join("\n;"));
    session.execute(&format!("SAVEPOINT lookups; SET LOCAL check_function_bodies = off; {definitions}")).await?;
    let code = Code::of(session, &conversions).await?;
    let reading = Reading::of(session, &mut blueprint.transfers, early.schema).await?;
    session.undo("lookups").await?;
    if let Some(outside) = code.outside {
        refusals.add("the conversion", &format!("{outside}. {CONVERTS_LATER}"), ONLY_READ);
    }
    let by_functions =
        if code.reads.is_empty() { code.reads } else { family(session, &Vec::from_iter(code.reads)).await? };
    if let Some(table) = blueprint.source.tables.iter().find(|table| by_functions.contains(&table.oid)) {
        let cause = format!("calls a function that reads table {}, which the copy changes", table.name.plain());
        refusals.add("the conversion", &cause, NO_FUNCTION);
    }
    reading.add_to(session, blueprint, &by_functions, refusals).await?;
    if blueprint.moves_data()
        && (blueprint.source.is_distributed() || blueprint.looked_up().any(|table| table.distribution.is_some()))
    {
        refusals.add(
            "the conversion",
            "reads other rows than its own, which cannot be followed where Citus distributes them",
            "Fill the rows from the application, a few in each transaction.",
        );
    }
    Ok(())
}

/// What the conversions of some transfers read, as far as their own SQL shows it.
#[derive(Default)]
struct Reading {
    /// For each transfer.
    scans: Vec<Vec<Scan>>,
    premises: Vec<String>,
}

#[derive(Deserialize)]
struct Facts {
    obstacle: Option<String>,
    /// The first column of each index.
    indexed: Vec<Ident>,
    of_any_length: Vec<Ident>,
}

impl Reading {
    /// `made` is the schema that holds the transaction's new objects now. Nobody else can write those.
    async fn of(session: &mut Session, transfers: &mut [Transfer], made: &Ident) -> Result<Self> {
        let (spell, mut reading) = (|sql: &str| with_schema_for(sql, schemas::MADE, made), Self::default());
        let unjoined = |scans: &[Scan]| scans.iter().filter(|scan| scan.join.is_none()).count();
        for transfer in transfers {
            if !transfer.texts().any(|sql| has_subquery(sql)) {
                reading.scans.push(Vec::new());
                continue;
            }
            let mut scans = scans_of(session, transfer, &spell).await?;
            if let Some((joined, premises)) = memberships::as_joins(session, transfer, &spell).await? {
                let better = scans_of(session, &joined, &spell).await?;
                if unjoined(&better) == 0 {
                    (*transfer, scans) = (joined, better);
                    reading.premises.extend(premises);
                }
            }
            if scans.iter().any(|scan| scan.table.schema == *made) {
                // A join that goes through a new table leads nowhere.
                scans.retain(|scan| scan.table.schema != *made);
                scans.iter_mut().for_each(|scan| drop(scan.join.take_if(|join| join.through.is_some())));
            }
            reading.scans.push(scans);
        }
        Ok(reading)
    }

    /// Gives the blueprint its lookups. `by_functions` are the tables that the bodies of its functions read.
    async fn add_to(
        mut self,
        session: &mut Session,
        blueprint: &mut Blueprint,
        by_functions: &BTreeSet<u32>,
        refusals: &mut Refusals<'_>,
    ) -> Result<()> {
        let scanned = Vec::from_iter(self.scans.iter().flatten().map(|scan| &scan.table));
        let scanned = session.resolve(scanned).await?.into_iter().flatten().map(|relation| relation.oid);
        let read: Vec<u32> = scanned.chain(by_functions.iter().copied()).collect();
        if read.is_empty() {
            return Ok(());
        }
        let all = [read.clone(), blueprint.source.table_oids()].concat();
        let tables = Tables {
            definitions: read_tables(session, &all).await?,
            facts: session.json(&schemas::expand(include_str!("tables.sql")), json!(all)).await?.into_iter().collect(),
        };
        for table in tables.definitions.iter().filter(|table| table.holds_rows() && read.contains(&table.oid)) {
            if let Some(cause) = tables.facts.get(&table.oid).and_then(|facts| facts.obstacle.as_ref()) {
                refusals.add(&format!("{}, which the conversion reads,", table.name.plain()), cause, BY_BATCHES);
            }
        }
        let whole = tables.definitions.iter().filter(|table| table.holds_rows() && by_functions.contains(&table.oid));
        self.scans.resize_with(blueprint.transfers.len(), Vec::new);
        let whole = whole.map(|table| Scan { table: table.name.clone(), join: None, sides: Vec::new() });
        let by_functions = self.scans.first().map_or(0, Vec::len);
        self.scans.iter_mut().take(1).for_each(|scans| scans.extend(whole.clone()));

        let mut indexes = BTreeSet::new();
        for (number, (transfer, scans)) in blueprint.transfers.iter_mut().zip(&self.scans).enumerate() {
            let lookup = |(place, scan)| tables.lookup(transfer, scan, number > 0 || place < by_functions);
            transfer.lookups = scans.iter().enumerate().filter_map(lookup).collect();
            indexes.extend(scans.iter().flat_map(|scan| tables.indexes(transfer, scans, scan)));
        }
        blueprint.lookup_indexes = indexes.into_iter().collect();
        blueprint.premises.extend(self.premises);
        blueprint.premises.push(has_same_partitions(session, &read).await?);
        Ok(())
    }
}

/// A partition that joins a table which is read has no trigger of ours.
async fn has_same_partitions(session: &mut Session, tables: &[u32]) -> Result<String> {
    let sum = format!(
        "(SELECT coalesce(pg_catalog.sum(inhrelid::bigint), 0)::bigint FROM pg_catalog.pg_inherits
          WHERE inhparent OPERATOR(pg_catalog.=) ANY ('{{{}}}'::pg_catalog.oid[]))",
        list(family(session, tables).await?)
    );
    let now: i64 = session.scalar(&format!("SELECT {sum}")).await?;
    Ok(format!("{sum} OPERATOR(pg_catalog.=) {now}"))
}

struct Tables {
    definitions: Vec<Table>,
    facts: BTreeMap<u32, Facts>,
}

impl Tables {
    fn named(&self, name: &Name) -> Option<&Table> {
        self.definitions.iter().find(|table| table.name == *name)
    }

    /// `is_in_sql` says that the transfer's own SQL reads the table, and not the body of a function.
    fn lookup(&self, transfer: &Transfer, scan: &Scan, is_in_sql: bool) -> Option<Lookup> {
        let table = self.named(&scan.table)?;
        let words: BTreeSet<Ident> = transfer.texts().flat_map(|sql| names(sql)).collect();
        // Through a view or a parent, the columns that are read are not all named.
        let is_named = transfer.texts().flat_map(|sql| mentions(sql)).any(|(_, name)| name == table.name);
        let has_all_columns = is_in_sql
            && is_named
            && !transfer.texts().any(|sql| may_depend_on_placement(sql))
            && table.columns.iter().all(|column| column.generated.is_none());
        let is_joined = |name: &Ident| scan.sides.iter().any(|[own, _]| own.columns.contains(name));
        let columns = table.columns.iter().map(|column| &column.name);
        let columns = columns.filter(|name| is_joined(name) || (has_all_columns && words.contains(name)));
        let columns: Vec<Ident> = columns.cloned().collect();
        let mut others = scan.sides.iter().flat_map(|[_, other]| &other.columns);
        let is_virtual = others
            .any(|name| self.named(&transfer.table).and_then(|own| own.column(name)).is_some_and(Column::is_virtual));
        Some(Lookup {
            table: table.clone(),
            has_all_columns: has_all_columns && !columns.is_empty(),
            columns,
            join: scan.join.clone().map(|join| Join { computes: join.computes || is_virtual, ..join }),
        })
    }

    /// The indexes that are lacking at the two ends of a join.
    fn indexes(&self, transfer: &Transfer, all: &[Scan], scan: &Scan) -> Vec<LookupIndex> {
        let earlier = scan.join.as_ref().and_then(|join| all.get(join.through?));
        let ends = [&scan.table, earlier.map_or(&transfer.table, |earlier| &earlier.table)].into_iter().enumerate();
        let index = |(end, table)| self.index(table, scan.sides.iter().filter_map(|sides| sides.get(end)));
        ends.filter_map(index).collect()
    }

    /// An entry of a B-tree has a greatest size, and no write may fail because of us. So a value of any length is hashed.
    fn index<'a>(&self, name: &Name, sides: impl Iterator<Item = &'a Operand>) -> Option<LookupIndex> {
        let table = self.named(name)?;
        let facts = self.facts.get(&table.oid)?;
        let keys = sides.filter_map(|side| Some((side.indexed_as?, table.column(side.columns.first()?)?)));
        // Only a cast that widens an integer cannot fail.
        let keys = keys.filter_map(|(function, column)| match (function, column.integer_bytes()) {
            _ if column.is_virtual() => None,
            ("int8", None) => None,
            ("int8", Some(8)) => Some(("", &column.name)),
            _ => Some((function, &column.name)),
        });
        let keys = Vec::from_iter(keys);
        if keys.is_empty()
            || keys.iter().any(|(function, column)| function.is_empty() && facts.indexed.contains(column))
        {
            return None;
        }
        let key = |(function, column): &(&str, &Ident)| match *function {
            "" => column.to_string(),
            function => format!("pg_catalog.{function}({column})"),
        };
        let keys = match keys.iter().find(|(_, column)| facts.of_any_length.contains(column)) {
            Some(long) => format!("USING hash ({})", key(long)),
            None => format!("({})", list(keys.iter().map(key))),
        };
        Some(LookupIndex { table: name.clone(), keys })
    }
}
