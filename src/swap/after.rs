//! What is left to do when the swap has committed.

use super::{rest, way_back};
use crate::model::{Lock, Stage, Step, Workspace};
use crate::sql::list;

/// The scans that make the constraints valid, and the short step that ties the partitions' together.
pub(crate) fn validation(space: &Workspace) -> Vec<Step> {
    let scan = |(step, by_name): (usize, String)| Step::Scan {
        sql: if space.blueprint.block.is_some() { rest::validate(space, step) } else { by_name },
        rejection: None,
    };
    let mut steps: Vec<Step> = space.blueprint.statements(Stage::Validate).into_iter().enumerate().map(scan).collect();
    let statements = space.blueprint.statements(Stage::Settle);
    if !statements.is_empty() {
        let locks = space.blueprint.swap_locks().into_iter().filter(Lock::is_on_table).collect();
        steps.push(Step::Brief { locks, statements, undo: Vec::new() });
    }
    steps
}

pub(crate) fn drop_retired(space: &Workspace) -> Vec<String> {
    let mut sql = Vec::from_iter(way_back::drop_gone(space));
    sql.extend(drop_old_tables(space));
    sql.push(format!("DROP SCHEMA IF EXISTS {}", list(space.retired.scratch_schemas())));
    sql
}

/// Never with CASCADE: what this does not name, it must not take along.
pub(super) fn drop_old_tables(space: &Workspace) -> Vec<String> {
    let source = &space.blueprint.source;
    let free = source.objects.iter().rev().filter(|object| !object.in_place && object.is_free());
    let tables = format!("DROP TABLE IF EXISTS {}", list(source.tables.iter().map(|table| &table.name)));
    let drops = free.filter_map(|object| object.drop.as_ref()).chain([&tables]);
    drops.map(|sql| space.retired.to_scratch(sql)).collect()
}
