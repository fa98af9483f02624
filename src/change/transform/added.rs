//! Lets the shadows gain the columns that their tables gained during a transform.

use itertools::Itertools;

use crate::model::{Blueprint, Column, Stage, Table, Transfer, Workspace};
use crate::sql::Literal;

/// If the shadows of `old` serve `new` as well but for columns that were added at the end, the
/// statements that add those, with the value that the old rows have in them.
pub(super) fn added_columns(old: &Workspace, new: &Workspace) -> Option<String> {
    let (was, now) = (&old.blueprint, &new.blueprint);
    if !have_same_setting(old, new) || !is_alike(was, now) {
        return None;
    }
    let mut added: Vec<(&Table, &[Column])> = Vec::new();
    for (old, table) in was.source.tables.iter().zip(&now.source.tables) {
        let in_source = extension(old, table)?;
        let in_target = extension(was.target.table(&table.name)?, now.target.table(&table.name)?)?;
        let are_same = in_target.iter().map(Column::definition).eq(in_source.iter().map(Column::definition));
        if !are_same || old.oid != table.oid || old.file() != table.file() {
            return None;
        }
        added.push((table, in_source));
    }
    let mut statements = Vec::new();
    for (root, columns) in added.iter().filter(|(table, _)| table.parents.is_empty()) {
        let tree: Vec<_> = added.iter().filter(|(table, _)| now.source.descends(&table.name, &root.name)).collect();
        if tree.iter().any(|(_, others)| others.len() != columns.len()) {
            return None;
        }
        for (index, column) in columns.iter().enumerate() {
            let leaves = tree.iter().filter(|(table, _)| table.holds_rows());
            let value = value_in_old_rows(leaves.filter_map(|(_, columns)| columns.get(index)))?;
            let (table, name, kind) = (&root.name, &column.name, &column.type_name);
            statements.push(format!("ALTER TABLE {table} ADD {} DEFAULT {value}::{kind}", column.definition()));
            statements.push(format!("ALTER TABLE {table} ALTER {name} DROP DEFAULT"));
        }
    }
    Some(new.on_shadows(statements))
}

/// Whether the shadows of both are in the same schemas, for the same place in a tree, and beside the same new types.
pub(super) fn have_same_setting(old: &Workspace, new: &Workspace) -> bool {
    let (was, now) = (&old.blueprint, &new.blueprint);
    old.shadows.schemas().eq(new.shadows.schemas())
        && was.place == now.place
        && was.block.as_ref().map(|rest| &rest.early) == now.block.as_ref().map(|rest| &rest.early)
}

fn is_alike(was: &Blueprint, now: &Blueprint) -> bool {
    let is_extended = |(a, b): (&Transfer, &Transfer)| {
        (&a.table, &a.key, &a.filter, &a.assertions) == (&b.table, &b.key, &b.filter, &b.assertions)
            && a.route.order == b.route.order
            && b.columns.starts_with(&a.columns)
    };
    was.source.tables.len() == now.source.tables.len()
        && was.transfers.len() == now.transfers.len()
        && was.statements(Stage::Table) == now.statements(Stage::Table)
        && was.transfers.iter().zip(&now.transfers).all(is_extended)
}

/// The columns that `new` has after those of `old`, if it is otherwise the same table.
pub(super) fn extension<'a>(old: &Table, new: &'a Table) -> Option<&'a [Column]> {
    let form = |t: &Table| {
        (t.name.clone(), t.parents.clone(), t.bound.clone(), t.unlogged, t.access_method.clone(), t.tablespace.clone())
    };
    let (kept, added) = new.columns.split_at_checked(old.columns.len())?;
    let is_same = |(a, b): (&Column, &Column)| a.number == b.number && a.definition() == b.definition();
    (form(old) == form(new) && old.columns.iter().zip(kept).all(is_same)).then_some(added)
}

/// The one value that a column has in the old rows of every table of a tree, if there is one.
fn value_in_old_rows<'a>(columns: impl Iterator<Item = &'a Column>) -> Option<String> {
    let missing = |column: &'a Column| column.generated.is_none().then_some(column.missing.as_deref());
    let value = columns.map(missing).all_equal_value().ok()??;
    Some(value.map_or("NULL".to_owned(), |array| format!("({}::text[])[1]", Literal(array))))
}
