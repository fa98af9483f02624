//! The blocking script that gives a blueprint's result, for a blueprint that converts no value.

use super::after::drop_old_tables;
use super::{Step, script, sequences, tables};
use crate::model::{Blueprint, Detail, Stage, Table, Transfer, Workspace, create_tables};
use crate::sql::list;

pub(crate) fn by_hand(blueprint: Blueprint) -> String {
    let space = &Workspace::of_script("replaced", blueprint);
    let Blueprint { source, target, transfers, .. } = &space.blueprint;
    let stages = |stages: &[Stage]| stages.iter().flat_map(|stage| tables::of_stage(space, *stage)).collect::<Vec<_>>();
    let aside = space.retired_schemas();
    let freed = space.blueprint.kept_sequences().map(|(name, _)| format!("ALTER SEQUENCE {name} OWNED BY NONE"));
    let identities = space.blueprint.inherited_sequences().map(|(name, _)| {
        format!(
            "SELECT pg_catalog.setval({}, last_value, is_called) FROM {}",
            name.regclass(),
            space.retired.scratch(name)
        )
    });
    let copy = |Transfer { table, columns, .. }: &Transfer| {
        let (columns, old) = (list(columns.iter().map(|one| &one.column)), space.retired.scratch(table));
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {old}")
    };
    let filled = source.objects.iter().filter_map(|object| match &object.detail {
        Some(Detail::View { materialized: true, populated: true, .. }) => object.host.as_ref(),
        _ => None,
    });
    let roots = list(source.roots().map(|root| &root.name));
    script(&[
        Step::new("keep everybody out until the end", ["BEGIN".to_owned(), format!("LOCK TABLE {roots}")]),
        Step::new("detach what depends on the old table", tables::detach(space).into_iter().chain(freed)),
        Step::new(
            "move it aside",
            aside.iter().map(|schema| format!("CREATE SCHEMA {schema}")).chain(tables::retire(space)),
        ),
        Step::new(
            "make the new tables",
            create_tables(&target.tables).into_iter().chain(target.tables.iter().filter_map(Table::set_options)),
        ),
        Step::new("give them their constraints", stages(&[Stage::Table, Stage::Early])),
        Step::new("copy the rows", transfers.iter().map(copy)),
        Step::new("hand the sequences over", identities.chain(sequences::give(space))),
        Step::new("build the indexes", stages(&[Stage::Index])),
        Step::new(
            "attach all else",
            stages(&[Stage::Derived, Stage::Outfit, Stage::Swap, Stage::Validate, Stage::Settle]),
        ),
        Step::new("fill the materialized views", filled.map(|view| format!("REFRESH MATERIALIZED VIEW {view}"))),
        Step::new(
            "drop the old table",
            drop_old_tables(space).into_iter().chain([format!("DROP SCHEMA {}", list(&aside)), "COMMIT".to_owned()]),
        ),
    ])
}
