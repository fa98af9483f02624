//! The statements that exchange the tables, and all that depends on them.

use crate::db::run_each;
use crate::model::{Definition, Detail, Object, POSITION, Stage, Workspace};
use crate::sql::{Name, Space, list};
use crate::sync::SyncSet;

/// What has a statement to undo it is made beforehand, since a default needs a strong lock on the shadow.
pub(super) fn outfit(space: &Workspace) -> Vec<String> {
    let objects = space.blueprint.objects().filter(|object| object.stage == Stage::Outfit && object.drop.is_none());
    objects.filter_map(|object| object.create.as_deref()).map(|sql| space.shadows.to_scratch(sql)).collect()
}

pub(super) fn detach(space: &Workspace) -> Vec<String> {
    let is_attached = |object: &&Object| object.stage >= Stage::Swap && !object.in_place;
    space.blueprint.source.objects.iter().rev().filter(is_attached).filter_map(|object| object.drop.clone()).collect()
}

/// Removes our triggers, position columns, replica identities and row security.
pub(super) fn uncover(space: &Workspace, set: &SyncSet) -> Vec<String> {
    let mut sql = set.unwatch_copies();
    let positioned = space.blueprint.positioned_roots().map(|root| space.shadow(&root.name));
    sql.extend(positioned.map(|shadow| format!("ALTER TABLE {shadow} DROP {POSITION}")));
    sql.push(set.identify_copies("DEFAULT"));
    sql.push(run_each(&format!(
        "SELECT format('ALTER TABLE ONLY %s DISABLE ROW LEVEL SECURITY', oid::regclass)
         FROM pg_class WHERE oid IN ({}) AND relrowsecurity",
        list(space.shadow_tables().iter().map(Name::regclass))
    )));
    sql
}

pub(super) fn retire(space: &Workspace) -> impl Iterator<Item = String> {
    let finish = |(alter, name): (String, &Name)| format!("{alter} SET SCHEMA {}", space.retired.scratch(name).schema);
    movable(&space.blueprint.source).map(finish)
}

pub(super) fn move_in(space: &Workspace) -> impl Iterator<Item = String> {
    let finish =
        |(alter, name): (String, &Name)| format!("{} SET SCHEMA {}", space.shadows.to_scratch(&alter), name.schema);
    movable(&space.blueprint.target).map(finish)
}

/// The start of an `ALTER` for each remade object that does not move with a table, and its name.
/// Functions go first, while the row types in their signatures still have their names.
fn movable(definition: &Definition) -> impl Iterator<Item = (String, &Name)> {
    let remade = || definition.objects.iter().filter(|object| !object.in_place);
    let functions = remade().filter_map(|object| match (&object.detail, &object.name) {
        (Some(Detail::Function { signature }), Some((_, name))) => Some((format!("ALTER ROUTINE {signature}"), name)),
        _ => None,
    });
    let others = remade().filter_map(|object| match (&object.detail, &object.name) {
        (Some(Detail::View { .. }), Some((_, name))) => Some((format!("ALTER TABLE {name}"), name)),
        (_, Some((Space::Statistics, name))) if object.stage <= Stage::Derived => {
            Some((format!("ALTER STATISTICS {name}"), name))
        }
        _ => None,
    });
    let tables = definition.tables.iter().map(|table| (format!("ALTER TABLE {}", table.name), &table.name));
    functions.chain(others).chain(tables)
}
