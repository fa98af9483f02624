//! What becomes of a column of the table in service when the old table takes its place.

use crate::model::{Blueprint, Column, Table};
use crate::sql::{Ident, Name, significant};

/// From the least change to the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    /// The old table has it with the same type and values.
    Same,
    /// The old table has the same values in another integer type.
    Narrowed,
    /// The old table has it with other values, in a type that has the same operators.
    Rounded,
    /// The old table has it in a type of another kind.
    Converted,
    /// The change has added it, and it goes with the revert.
    Removed,
    /// The old table has its values under another name, or other values under its name.
    Moved,
}

/// The types among which an index on one can be built on any other.
const FAMILIES: [&[&str]; 2] = [&["smallint", "integer", "bigint", "numeric"], &["text", "character varying"]];

pub(super) fn fate(way_back: &Blueprint, table: &Table, column: &Column) -> Fate {
    let pairings = way_back.reversal.iter().flat_map(|reversal| &reversal.pairings);
    let mut pairs = way_back.transfers.iter().zip(pairings);
    let Some((transfer, pairing)) = pairs.find(|(one, _)| way_back.source.descends(&one.table, &table.name)) else {
        return Fate::Moved;
    };
    let name = &column.name;
    let Some(old) = way_back.target.table(transfer.destination()).and_then(|old| old.column(name)) else {
        let is_read = pairing.ahead.iter().any(|formula| formula.reads.contains(name));
        return if is_read { Fate::Moved } else { Fate::Removed };
    };
    let is_alike = old.declared_type() == column.declared_type();
    match pairing.ahead.iter().find(|formula| formula.column == *name) {
        Some(formula) if !formula.reads.contains(name) => Fate::Moved,
        Some(formula) if pairing.reversed().is_plain(formula) && is_alike => Fate::Same,
        Some(formula) if pairing.reversed().is_plain(formula) => Fate::Narrowed,
        _ if are_akin(old, column) => Fate::Rounded,
        _ => Fate::Converted,
    }
}

fn are_akin(old: &Column, new: &Column) -> bool {
    let without_length = |column: &Column| match column.type_name.split_once('(').zip(column.type_name.split_once(')'))
    {
        Some(((before, _), (_, after))) => format!("{before}{after}"),
        None => column.type_name.clone(),
    };
    let (old, new) = (without_length(old), without_length(new));
    old == new || FAMILIES.iter().any(|family| family.contains(&&*old) && family.contains(&&*new))
}

/// The greatest change among the columns that `sql` may name, of the table if one is given and else of any.
pub(super) fn worst_fate(way_back: &Blueprint, table: Option<&Name>, sql: &str) -> Fate {
    let words: Vec<Ident> = significant(sql).iter().filter_map(|token| token.ident()).collect();
    let tables = way_back.source.tables.iter().filter(|one| table.is_none_or(|name| one.name == *name));
    let columns = tables.flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let named = columns.filter(|(_, column)| words.contains(&column.name));
    named.map(|(table, column)| fate(way_back, table, column)).max().unwrap_or(Fate::Same)
}
