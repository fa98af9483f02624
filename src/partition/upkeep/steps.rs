//! The statements that make and drop partitions.

use itertools::Itertools;

use super::grid::Cell;
use super::{DefaultPartition, Facts};
use crate::model::Scatter;
use crate::partition::bounds::partition_name;
use crate::schema::ensure_quickly_checked;
use crate::sql::{Literal, Name, list};
use crate::{Error, Result};

/// The constraint that spares a new partition the scan when it is attached.
pub(super) const BOUNDS: &str = "recast_upkeep_bounds";
/// The most partitions that one transform fills.
const AT_ONCE: usize = 50;
/// The server scans a default partition under lock for each new partition, which is quick only below this size.
const SMALL: u64 = 1 << 19;

/// One change.
pub(super) struct Step {
    pub sql: String,
    pub scatter: Option<Scatter>,
}

impl Step {
    pub fn by_hand(&self) -> String {
        match self.sql.strip_suffix("COMMIT").zip(self.scatter.as_ref()) {
            Some((block, scatter)) => format!("{block}{};\nCOMMIT;\n", scatter.closing.join(";\n")),
            None => format!("{};\n", self.sql),
        }
    }
}

pub(super) fn name(table: &Name, cell: &Cell) -> Name {
    partition_name(table, &format!("p{}", cell.label))
}

pub(super) fn make(table: &Name, facts: &Facts, missing: &[&Cell]) -> Result<Vec<Step>> {
    let is_in_the_way =
        |default: &&DefaultPartition| default.bytes > SMALL || missing.iter().any(|cell| cell.has_strays);
    match facts.default.as_ref().filter(is_in_the_way) {
        Some(default) => missing.chunks(AT_ONCE).map(|cells| fill(table, facts, default, cells)).collect(),
        None => Ok(missing.iter().map(|cell| create(table, facts, cell)).collect()),
    }
}

/// The detach fails if a foreign key still refers to a row.
pub(super) fn drop(table: &Name, partition: &Name) -> Step {
    let sql = format!("BEGIN; ALTER TABLE {table} DETACH PARTITION {partition}; DROP TABLE {partition}; COMMIT");
    Step { sql, scatter: None }
}

fn values(cell: &Cell) -> String {
    format!("FOR VALUES FROM ({}) TO ({})", Literal(&cell.from), Literal(&cell.to))
}

fn create(table: &Name, facts: &Facts, cell: &Cell) -> Step {
    let name = name(table, cell);
    let create = format!("CREATE TABLE {name} PARTITION OF {table} {}", values(cell));
    let sql = match &facts.owner {
        Some(owner) => format!("BEGIN; {create}; ALTER TABLE {name} OWNER TO {owner}; COMMIT"),
        None => create,
    };
    Step { sql, scatter: None }
}

/// A transform that copies the default partition's rows into new tables, which its swap attaches. No trigger fires.
fn fill(table: &Name, facts: &Facts, default: &DefaultPartition, cells: &[&Cell]) -> Result<Step> {
    let (from, column, stored) = (&default.name, &facts.column, list(&facts.stored));
    if let Some(hindrance) = &default.hindrance {
        return Err(Error::refused(format!("cannot move rows out of {} past {hindrance}", from.plain()))
            .with_hint("Take that away, run this command again, and then put it back through pgrecast."));
    }
    default.key.as_ref().map_or(Ok(()), |key| ensure_quickly_checked(from, default.bytes, key))?;
    let holds = |cell: &Cell| format!("{column} >= {} AND {column} < {}", Literal(&cell.from), Literal(&cell.to));
    let (mut block, mut closing) = (vec!["BEGIN".to_owned()], Vec::new());
    for cell in cells {
        let (name, holds) = (name(table, cell), holds(cell));
        block.push(format!(
            "CREATE TABLE {name} (LIKE {table} INCLUDING ALL EXCLUDING IDENTITY, CONSTRAINT {BOUNDS} CHECK ({column} IS NOT NULL AND {holds}))"
        ));
        block.push(format!("INSERT INTO {name} ({stored}) SELECT {stored} FROM {from} WHERE {holds}"));
        closing.extend(facts.owner.iter().map(|owner| format!("ALTER TABLE {name} OWNER TO {owner}")));
        closing.push(format!("ALTER TABLE {table} ATTACH PARTITION {name} {}", values(cell)));
        closing.push(format!("ALTER TABLE {name} DROP CONSTRAINT {BOUNDS}"));
    }
    block.extend(default.triggers.iter().map(|(name, _)| format!("ALTER TABLE {from} DISABLE TRIGGER {name}")));
    block.push(format!("DELETE FROM {from} WHERE {}", cells.iter().map(|cell| holds(cell)).join(" OR ")));
    block
        .extend(default.triggers.iter().map(|(name, mode)| format!("ALTER TABLE {from} ENABLE {mode} TRIGGER {name}")));
    Ok(Step { sql: block.join(";\n") + ";\nCOMMIT", scatter: Some(Scatter { partition: from.clone(), closing }) })
}
