//! Makes the old tables of a finished transform the shadows of its way back.

use crate::db::run_each;
use crate::model::{Edit, Workspace, schemas};
use crate::sql::{Name, list, sequence_options};
use crate::sync::SyncSet;

pub(crate) fn adopt(done: &Workspace, back: &Workspace, set: &SyncSet) -> Vec<String> {
    let mut sql = rename_schemas(done, back);
    sql.extend(back.blueprint.inherited_sequences().filter_map(|(name, _)| restore_identity(back, name)));
    sql.extend([back.create_journal(), let_owners_write(back), set.skip_keyed_tables()]);
    sql.extend(empty_keyless_tables(back));
    sql
}

/// Moves the old tables to where the way back, and its cleanup, look for them.
pub(crate) fn rename_schemas(done: &Workspace, back: &Workspace) -> Vec<String> {
    let rename = |(real, retired)| match back.shadows.scratch_schema(real) {
        Some(shadows) => format!("ALTER SCHEMA {retired} RENAME TO {shadows}"),
        None => format!("DROP SCHEMA {retired}"),
    };
    let mut edits = back.blueprint.edits();
    let (gone, made) = (schemas::gone(&done.schema), schemas::made(&back.schema));
    let others =
        edits.any(|edit| matches!(edit, Edit::Make(_))).then(|| format!("ALTER SCHEMA {gone} RENAME TO {made}"));
    done.retired.schemas().map(rename).chain(others).collect()
}

/// The swap has left the old sequence with only a few values to give.
fn restore_identity(back: &Workspace, name: &Name) -> Option<String> {
    let (object, ..) = back.blueprint.target.sequences().find(|(_, other, _)| *other == name)?;
    Some(format!("ALTER SEQUENCE {} {} RESTART", back.shadow(name), sequence_options(object.sql())?))
}

/// An owner may have given up rights that a replay needs. The swap takes them away again.
fn let_owners_write(back: &Workspace) -> String {
    run_each(&format!(
        "SELECT format('GRANT ALL ON %s TO %s', oid::regclass, relowner::regrole)
         FROM pg_class WHERE oid IN ({}) AND NOT relacl @> acldefault('r', relowner)",
        list(back.blueprint.target.table_oids())
    ))
}

/// Nothing ties their rows to the new ones, so they are copied again.
fn empty_keyless_tables(back: &Workspace) -> Vec<String> {
    let keyless = back.blueprint.transfers.iter().filter(|transfer| transfer.is_keyless());
    let indexes = back.blueprint.target.objects.iter().rev().filter(|object| back.makes_again(object));
    let mut sql: Vec<String> = keyless.map(|transfer| format!("TRUNCATE ONLY {}", transfer.table)).collect();
    sql.extend(indexes.filter_map(|index| index.drop.clone()).chain(back.add_positions()));
    sql.iter().map(|sql| back.shadows.to_scratch(sql)).collect()
}
