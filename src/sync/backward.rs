//! What a way back adds to a link: a stash, and the rule by which an old value is kept.

use super::link::Link;
use crate::model::{Formula, Pairing, Table, Workspace};

/// `pairing` is that of the way back, so its `ahead` gives the old columns.
pub(super) fn keep_old_values(link: &mut Link, space: &Workspace, pairing: &Pairing, number: usize) {
    link.stash = Some(space.own(&format!("stash_{number}")));
    let Some(table) = space.blueprint.source.table(&link.from.name).filter(|_| !link.key.is_empty()) else { return };
    let opposite = pairing.reversed();
    let conditions = pairing.ahead.iter().map(|formula| match opposite.is_plain(formula) {
        true => None,
        false => still_converts(formula, &pairing.back, (table, &link.alias.to_string()), space),
    });
    let conditions: Vec<Option<String>> = conditions.collect();
    for (mapped, condition) in link.columns.iter_mut().zip(conditions) {
        mapped.kept_if = condition;
    }
    if link.keeps_old_values() {
        link.recorder.moves = Some(space.own(&format!("moves_{number}")));
    }
}

/// The condition that the old row gives what the formula reads of the new one.
fn still_converts(
    formula: &Formula,
    conversions: &[Formula],
    (table, row): (&Table, &str),
    space: &Workspace,
) -> Option<String> {
    let mut condition = "true".to_owned();
    for column in &formula.reads {
        let conversion = conversions.iter().find(|one| one.column == *column && one.is_repeatable)?;
        let (converted, kind) = (conversion.call(&space.schema, "recast_kept"), &table.column(column)?.type_name);
        condition += &format!(" AND pg_catalog.record_image_eq(ROW(CAST({converted} AS {kind})), ROW({row}.{column}))");
    }
    Some(condition)
}
