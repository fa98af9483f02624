//! Plain reads that find an old row which breaks a new constraint.
//!
//! A constraint that is NOT VALID already rejects writes. If old rows break it, the application
//! is likely to write more of their kind, so a recipe looks before it adds anything.

use crate::Error;
use crate::error::SqlState;
use crate::model::{Definition, ForeignKey, Index, KeyPair, Object, Probe, Step, Table};
use crate::plan::rehearsal::Rehearsal;
use crate::sql::{Ident, IndexKey, Literal, Name, list};

/// A probe of each table that a CHECK on `table` reaches. `rejection` gives the error for one of them.
pub(super) fn of_condition(
    rehearsal: &Rehearsal,
    table: &Name,
    condition: &str,
    is_inherited: bool,
    rejection: impl Fn(&Name) -> Error,
) -> Vec<Probe> {
    let source = &rehearsal.source;
    let is_reached = |other: &&Table| other.name == *table || (is_inherited && source.descends(&other.name, table));
    // The server takes a foreign table's constraints on trust.
    let leaves = source.tables.iter().filter(is_reached).filter(|leaf| leaf.holds_rows() && !leaf.is_foreign());
    let probe = |leaf: &Table| Probe {
        sql: format!("SELECT '' FROM ONLY {} AS {} WHERE NOT ({condition})", leaf.name, table.name),
        rejection: rejection(&leaf.name),
    };
    leaves.map(probe).collect()
}

/// `definition` is as the server prints it: `CHECK (…)`, and perhaps `NO INHERIT`.
pub(super) fn of_check(rehearsal: &Rehearsal, table: &Name, name: &Ident, definition: &str) -> Vec<Probe> {
    let own = definition.strip_suffix(" NO INHERIT");
    let Some(condition) = own.unwrap_or(definition).strip_prefix("CHECK ") else { return Vec::new() };
    of_condition(rehearsal, table, condition, own.is_none(), |leaf| {
        Error::failed(format!("check constraint {name} of relation {} is violated by some row", leaf.name))
            .with_sqlstate(SqlState::CheckViolation)
    })
}

/// `add` adds the key to `table`, which holds rows.
pub(super) fn of_foreign_key(
    rehearsal: &Rehearsal,
    table: &Name,
    name: &Ident,
    add: &Object,
    rejection: Option<Error>,
) -> Option<Probe> {
    let key = declared_key(&rehearsal.after, table, add)?;
    let parent = rehearsal.source.table(&key.parent)?;
    let values = list(key.pairs.iter().map(|pair| format!("c.{}", pair.child)));
    let matches: Option<Vec<String>> = key.pairs.iter().map(|pair| comparison(parent, pair)).collect();
    let parents = format!("FROM {} p WHERE {}", parent.own_rows(&key.parent), matches?.join(" AND "));
    let has_parent = match key.pairs.last().filter(|_| key.temporal) {
        // The last pair's operator only asks for an overlap, and the parent's rows must together cover the period.
        Some(KeyPair { child, parent, .. }) => {
            format!(
                "coalesce((SELECT c.{child} OPERATOR(pg_catalog.<@) pg_catalog.range_agg(p.{parent}) {parents}), false)"
            )
        }
        None => format!("EXISTS (SELECT {parents})"),
    };
    // MATCH FULL exempts a row only if its whole key is null.
    let most_nulls = if key.full { key.pairs.len().saturating_sub(1) } else { 0 };
    let columns = list(key.pairs.iter().map(|pair| pair.child.as_str()));
    let before = Literal(&format!("Key ({columns})=(")).to_string();
    let after = Literal(&format!(") is not present in table {}.", key.parent.name)).to_string();
    let message = format!("insert or update on table {} violates foreign key constraint {name}", table.name);
    Some(Probe {
        sql: format!(
            "SELECT pg_catalog.concat({before}, pg_catalog.concat_ws(', ', {values}), {after}) FROM ONLY {table} c
             WHERE pg_catalog.num_nulls({values}) OPERATOR(pg_catalog.<=) {most_nulls} AND NOT {has_parent}"
        ),
        rejection: rejection.unwrap_or_else(|| Error::failed(message).with_sqlstate(SqlState::ForeignKeyViolation)),
    })
}

/// A step that fails if the probe finds a row. The domain's CHECK raises the error for which `rejection` stands in.
pub(super) fn as_scan(Probe { sql, rejection }: Probe) -> Step {
    let sql = format!(
        "SELECT (OPERATOR(pg_catalog.-) pg_catalog.count(*))::information_schema.cardinal_number FROM ({sql} LIMIT 1) violation"
    );
    Step::Scan { sql, rejection: Some(rejection) }
}

/// A partition's key is described only at the table that declares it.
fn declared_key<'a>(definition: &'a Definition, table: &Name, add: &Object) -> Option<&'a ForeignKey> {
    fn terms(object: &Object) -> Option<&str> {
        let (_, terms) = object.create.as_ref()?.split_once(" FOREIGN KEY (")?;
        Some(terms.trim_end_matches(" NOT VALID"))
    }
    let wanted = terms(add)?;
    let mut keys = definition.foreign_keys();
    let (.., key) = keys.find(|(object, host, _)| definition.descends(table, host) && terms(object) == Some(wanted))?;
    Some(key)
}

/// The referenced column decides how to compare: by its collation, and without the padding of `char`.
fn comparison(parent: &Table, pair: &KeyPair) -> Option<String> {
    let column = parent.column(&pair.parent)?;
    let is_padded = column.type_name.starts_with("character(") || column.type_name == "bpchar";
    let cast = if is_padded { "::pg_catalog.bpchar" } else { "" };
    let collation = column.collation.as_ref().map(|name| format!(" COLLATE {name}")).unwrap_or_default();
    Some(format!("p.{} {} c.{}{cast}{collation}", pair.parent, pair.equals, pair.child))
}

/// Finds the duplicates that would fail the index of a PRIMARY KEY or UNIQUE constraint.
pub(super) fn of_unique(table: &Name, name: &Ident, index: &Index) -> Option<Probe> {
    index.constraint.as_ref()?;
    let key = IndexKey::of(index.body.as_ref()?)?;
    let columns = key.columns;
    let filter = if key.has_equal_nulls() {
        String::new()
    } else {
        format!("WHERE pg_catalog.num_nulls({columns}) OPERATOR(pg_catalog.=) 0")
    };
    Some(Probe {
        sql: format!(
            "SELECT '' FROM ONLY {table} {filter} GROUP BY {columns} HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 1"
        ),
        rejection: Error::failed(format!("could not create unique index {name}"))
            .with_sqlstate(SqlState::UniqueViolation),
    })
}
