//! Takes a migration's rows back out of its tool's history, when its change is reverted.
//!
//! A swap that begins a way back copies the history as it is before and after. That serves every tool, whether it adds a
//! row or replaces one.
//!
//! A revert requires the second copy to hold still, and restores the first.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::SwapStep;
use crate::Error;
use crate::model::{Dropped, Edit, Workspace};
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
        Self::with_copies_in(way_back, tables)
    }

    /// Those of a dropped table, whose way back has this id. Their copies are beside that table.
    pub fn of_drop(spec: &'a Dropped, id: Uuid) -> Vec<Self> {
        let schema = spec.schemas(id).next();
        schema.map(|schema| Self::with_copies_in(&schema, spec.histories.iter())).unwrap_or_default()
    }

    fn with_copies_in(schema: &Ident, tables: impl Iterator<Item = &'a Name>) -> Vec<Self> {
        let copy = |number: usize, moment: &str| Name::new(schema, format!("history_{number}_{moment}"));
        let tables = BTreeSet::from_iter(tables).into_iter().enumerate();
        tables
            .map(|(number, table)| Self { table, before: copy(number, "before"), after: copy(number, "after") })
            .collect()
    }

    pub fn copy_before(&self) -> String {
        format!("CREATE TABLE {} AS TABLE {}", self.before, self.table)
    }

    pub fn copy_after(&self) -> String {
        format!("CREATE TABLE {} AS TABLE {}", self.after, self.table)
    }

    pub fn drop_copies(&self) -> String {
        format!("DROP TABLE IF EXISTS {}, {}", self.before, self.after)
    }

    /// The error for a revert, once it [has moved](Self::has_moved).
    pub fn refusal(&self) -> Error {
        Error::refused("cannot revert, since later migrations are applied")
            .with_detail(format!("Table {} has been written since this one.", self.table.plain()))
            .with_hint("Revert those first, or undo this one in a new migration.")
    }

    /// The first and the last step of a swap that `way_back` follows.
    pub(super) fn copy(space: &'a Workspace, way_back: &Ident) -> (SwapStep, SwapStep) {
        let all = Self::all(space, way_back);
        (
            SwapStep::new("copy the history as it was", all.iter().map(Self::copy_before)),
            SwapStep::new("copy the history as it is now", all.iter().map(Self::copy_after)),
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

    pub fn take_back(&self) -> String {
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
