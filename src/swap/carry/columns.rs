//! What becomes of a column of the table in service when the old table takes its place.

use crate::model::{Blueprint, Column, Formula, Table, Transfer};
use crate::sql::{Name, names, names_judged_by_index, only_casts, returned_expression, without_length};

/// From the least change to the greatest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    /// The old table has it with the same type and values.
    Same,
    /// The old table has the same values in another integer type.
    Narrowed,
    /// The old table has a cast of it, in a type that has the same operators.
    Rounded,
    /// The old table has it in such a type, but an expression lies between them, so a constant means something else there.
    Recomputed,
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
    let is_below = |(transfer, _): &(&Transfer, _)| way_back.source.descends(&transfer.table, &table.name);
    let Some((transfer, pairing)) = way_back.paired_transfers().find(is_below) else { return Fate::Moved };
    let name = &column.name;
    let Some(old) = way_back.target.table(transfer.destination()).and_then(|old| old.column(name)) else {
        let is_read = pairing.ahead.iter().any(|formula| formula.reads.contains(name));
        return if is_read { Fate::Moved } else { Fate::Removed };
    };
    let is_alike = old.declared_type() == column.declared_type();
    let mut formulas = pairing.ahead.iter().chain(&pairing.back).filter(|formula| formula.column == *name);
    let is_only_cast = formulas.all(|formula| is_cast(way_back, formula));
    match pairing.ahead.iter().find(|formula| formula.column == *name) {
        Some(formula) if !formula.reads.contains(name) => Fate::Moved,
        Some(formula) if pairing.reversed().is_plain(formula) && is_alike => Fate::Same,
        Some(formula) if pairing.reversed().is_plain(formula) => Fate::Narrowed,
        _ if are_akin(old, column) && is_only_cast => Fate::Rounded,
        _ if are_akin(old, column) => Fate::Recomputed,
        _ => Fate::Converted,
    }
}

fn is_cast(way_back: &Blueprint, formula: &Formula) -> bool {
    let body = |number: usize| returned_expression(way_back.reversal.as_ref()?.routines.get(number)?);
    formula.routine.is_none_or(|number| body(number).is_some_and(|body| only_casts(body, &formula.column)))
}

/// Whether a `CREATE INDEX` does more with a recomputed column than keep it in order: it is unique, or has the
/// column in an expression or in its predicate.
pub(super) fn index_judges_values(way_back: &Blueprint, table: Option<&Name>, sql: &str) -> bool {
    names_judged_by_index(sql).iter().any(|name| worst_fate(way_back, table, &name.to_string()) == Fate::Recomputed)
}

fn are_akin(old: &Column, new: &Column) -> bool {
    let (old, new) = (without_length(&old.type_name), without_length(&new.type_name));
    old == new || FAMILIES.iter().any(|family| family.contains(&&*old) && family.contains(&&*new))
}

/// The greatest change among the columns that `sql` may name, of the table if one is given and else of any.
pub(super) fn worst_fate(way_back: &Blueprint, table: Option<&Name>, sql: &str) -> Fate {
    let words = names(sql);
    let tables = way_back.source.tables.iter().filter(|source| table.is_none_or(|name| source.name == *name));
    let columns = tables.flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let named = columns.filter(|(_, column)| words.contains(&column.name));
    named.map(|(table, column)| fate(way_back, table, column)).max().unwrap_or(Fate::Same)
}
