//! What a way back adds to a link: a stash, the rule by which an old value is kept, and the test that a new one fits.
//!
//! A value fits only if the old row holds it as it is, or converts to it again.

use std::collections::BTreeMap;

use super::link::{Fit, Link};
use super::moves::Moves;
use crate::model::{Formula, Pairing, Reversal, Table, Workspace};
use crate::sql::{Ident, Literal, Name};

/// The SQLSTATE of a value that its old column would round or cut.
pub(super) const ROUNDED: &str = "22Z01";

/// `reversal` is that of the way back, so the `ahead` of each pairing gives the old columns.
pub(super) fn turn_back(links: &mut [Link], space: &Workspace, reversal: &Reversal) {
    let (source, target) = (&space.blueprint.source, &space.blueprint.target);
    let mut first_of_tree: BTreeMap<&Name, usize> = BTreeMap::new();
    let ends = links.iter_mut().zip(&reversal.pairings).zip(&space.blueprint.transfers);
    for (number, ((link, pairing), transfer)) in ends.enumerate() {
        link.stash = Some(space.own(&format!("stash_{number}")));
        let Some((new, old)) = source.table(&transfer.table).zip(target.table(transfer.destination())) else {
            continue;
        };
        link.old_columns = old.columns.iter().map(|column| column.name.clone()).collect();
        let sides = TableVersions { space, pairing, new, old, row: link.alias.to_string() };
        let opposite = pairing.reversed();
        for (mapped, formula) in link.columns.iter_mut().zip(&pairing.ahead) {
            if !opposite.is_plain(formula) {
                mapped.kept_if = sides.still_converts(formula).filter(|_| !transfer.is_keyless());
                mapped.fit = sides.fit(formula).filter(|_| reversal.is_exact);
            }
        }
        if pairing.drops_rows || link.columns.iter().any(|mapped| mapped.kept_if.is_some()) {
            let is_followed = reversal.follows_partitions && transfer.route.into.is_none();
            let root = source.root_with_key_of(transfer).filter(|_| is_followed && new.bound.is_some());
            let first = root.map(|root| *first_of_tree.entry(&root.name).or_insert(number));
            link.recorder.moves = Some(Moves {
                log: space.own(&format!("moves_{}", first.unwrap_or(number))),
                tree: first.map(|first| (number, space.own(&format!("departures_{first}")))),
                displaced: pairing.drops_rows.then(|| space.own(&format!("displaced_{number}"))),
            });
        }
    }
}

/// One table, as it is in service and as it was.
struct TableVersions<'a> {
    space: &'a Workspace,
    pairing: &'a Pairing,
    new: &'a Table,
    old: &'a Table,
    /// The name of the new row.
    row: String,
}

impl TableVersions<'_> {
    /// A new column's value, as the change computes it from the old columns' values that `old` gives.
    fn convert(&self, column: &Ident, old: impl Fn(&Ident) -> Option<String>) -> Option<String> {
        let conversion = self.pairing.back.iter().find(|back| back.column == *column && back.is_repeatable)?;
        let arguments: Vec<String> = conversion.reads.iter().map(old).collect::<Option<_>>()?;
        let converted = conversion.call_with(&self.space.schema, &arguments);
        Some(format!("CAST({converted} AS {})", self.new.column(column)?.type_name))
    }

    /// The condition that the old row gives what the formula reads of the new one.
    fn still_converts(&self, formula: &Formula) -> Option<String> {
        let mut condition = "true".to_owned();
        for column in &formula.reads {
            let converted = self.convert(column, |old| Some(format!("recast_kept.{old}")))?;
            condition += &format!(" AND pg_catalog.record_image_eq(ROW({converted}), ROW({}.{column}))", self.row);
        }
        Some(condition)
    }

    fn fit(&self, formula: &Formula) -> Option<Fit> {
        let computed = |column: &Ident| {
            let formula = self.pairing.ahead.iter().find(|ahead| ahead.column == *column && ahead.is_repeatable)?;
            let value = formula.call(&self.space.schema, &self.row);
            // A routine's result has no length or precision. An old type of the user's may have lost its name.
            let old = self.old.column(column)?;
            let needs_cast =
                old.type_name.contains('(') || old.type_name.starts_with("interval ") || old.integer_bytes().is_some();
            Some(if needs_cast { format!("CAST({value} AS {})", old.type_name) } else { value })
        };
        let (name, kind) = (formula.column.as_str(), &self.old.column(&formula.column)?.type_name);
        let message = format!("column {name} of type {kind} would round or cut the value");
        Some(Fit {
            of_fresh_row: self.loses_nothing(formula, &computed)?,
            of_stored_row: self.loses_nothing(formula, &|column| Some(format!("recast_row.{column}")))?,
            rejection: format!("{}('{ROUNDED}', {})", self.space.own("reject"), Literal(&message)),
        })
    }

    /// The condition that each new value which the formula reads is in the old row as it is, or follows from that row.
    fn loses_nothing(&self, formula: &Formula, old: &dyn Fn(&Ident) -> Option<String>) -> Option<String> {
        formula.routine?;
        let survives = |column: &Ident| {
            let (new, converted) = (format!("{}.{column}", self.row), self.convert(column, old)?);
            // Not every type has an equality. As JSON, 7.0 is 7, and a string is only itself.
            let is_alike =
                |value: &str| format!("pg_catalog.to_jsonb({value}) OPERATOR(pg_catalog.=) pg_catalog.to_jsonb({new})");
            Some(format!(
                "CASE WHEN pg_catalog.record_image_eq(ROW({converted}), ROW({new})) THEN true ELSE ({} OR {}) IS TRUE END",
                is_alike(&converted),
                is_alike(&old(&formula.column)?)
            ))
        };
        let conditions: Vec<String> = formula.reads.iter().filter_map(survives).collect();
        (!conditions.is_empty()).then(|| conditions.join(" AND "))
    }
}
