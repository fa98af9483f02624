//! Takes a migration's rows back out of its tool's history, when its change is reverted.
//!
//! A swap that begins a way back copies the history as it is before and after. That serves every tool, whether it adds a
//! row or replaces one.

use std::collections::BTreeSet;

use super::SwapStep;
use crate::model::{Edit, Workspace};
use crate::sql::{Ident, Name};
use crate::sync::do_block;

/// A history table, and its two copies in the workspace of a way back.
pub(crate) struct History<'a> {
    pub table: &'a Name,
    before: Name,
    after: Name,
}

impl<'a> History<'a> {
    /// Those that a change writes, with their copies in `way_back`.
    pub fn all(space: &'a Workspace, way_back: &Ident) -> Vec<Self> {
        let tables =
            space.blueprint.edits().filter_map(|edit| if let Edit::History(table) = edit { Some(table) } else { None });
        let copy = |number: usize, moment: &str| Name::new(way_back, format!("history_{number}_{moment}"));
        let tables = BTreeSet::from_iter(tables).into_iter().enumerate();
        tables
            .map(|(number, table)| Self { table, before: copy(number, "before"), after: copy(number, "after") })
            .collect()
    }

    /// The first and the last step of a swap that `way_back` follows.
    pub(super) fn copy(space: &'a Workspace, way_back: &Ident) -> (SwapStep, SwapStep) {
        let all = Self::all(space, way_back);
        let copy = |to: &Name, from: &Name| format!("CREATE TABLE {to} AS TABLE {from}");
        (
            SwapStep::new("copy the history as it was", all.iter().map(|one| copy(&one.before, one.table))),
            SwapStep::new("copy the history as it is now", all.iter().map(|one| copy(&one.after, one.table))),
        )
    }

    /// The condition that it has been written since the swap.
    pub fn has_moved(&self) -> String {
        let Self { table, after, .. } = self;
        format!(
            "EXISTS (SELECT FROM {table} own WHERE {}) OR EXISTS (SELECT FROM {after} own WHERE {})",
            lacks(after),
            lacks(table)
        )
    }

    pub(super) fn take_back(&self) -> String {
        let Self { table, before, .. } = self;
        let body = format!(
            "LOCK {table} IN EXCLUSIVE MODE;
             IF {} THEN RAISE object_not_in_prerequisite_state USING MESSAGE = 'cannot revert, since later migrations are applied'; END IF;
             DELETE FROM {table} own WHERE {};
             INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM {before} own WHERE {};",
            self.has_moved(),
            lacks(before),
            lacks(table)
        );
        do_block("", &body)
    }
}

/// The condition that a table lacks the row `own`.
fn lacks(table: &Name) -> String {
    format!(
        "NOT EXISTS (SELECT FROM {table} other WHERE ROW(other.*)::pg_catalog.text OPERATOR(pg_catalog.=) ROW(own.*)::pg_catalog.text)"
    )
}
