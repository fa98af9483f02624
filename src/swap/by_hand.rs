//! The blocking script that gives a blueprint's result, for a blueprint that converts no value.

use super::after::drop_old_tables;
use super::{SwapStep, script, sequences, tables};
use crate::model::{Blueprint, Stage, Table, Transfer, Workspace, create_tables};
use crate::sql::list;

pub(crate) fn by_hand(blueprint: Blueprint) -> String {
    let space = &Workspace::of_script("replaced", blueprint);
    let Blueprint { source, target, transfers, .. } = &space.blueprint;
    let stages =
        |stages: &[Stage]| stages.iter().flat_map(|stage| space.blueprint.statements(*stage)).collect::<Vec<_>>();
    let aside = space.retired.scratch_schemas();
    let freed = sequences::free(space);
    let identities = space.blueprint.inherited_sequences();
    let identities = identities.map(|(name, _)| sequences::go_on(name, &space.retired.scratch(name)));
    let copy = |Transfer { table, columns, .. }: &Transfer| {
        let (columns, old) = (list(columns.iter().map(|conversion| &conversion.column)), space.retired.scratch(table));
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {old}")
    };
    let filled = source.objects.iter().filter(|object| object.is_filled_view()).flat_map(|view| &view.host);
    let roots = list(source.roots().map(|root| &root.name));
    let make_room = aside.iter().map(|schema| format!("CREATE SCHEMA {schema}"));
    let options = target.tables.iter().filter_map(Table::set_options);
    let end = [format!("DROP SCHEMA {}", list(&aside)), "COMMIT".to_owned()];
    script(&[
        SwapStep::new("keep everybody out until the end", ["BEGIN".to_owned(), format!("LOCK TABLE {roots}")]),
        SwapStep::new("detach what depends on the old table", tables::detach(space).into_iter().chain(freed)),
        SwapStep::new("move it aside", make_room.chain(tables::retire(space))),
        SwapStep::new("make the new tables", create_tables(&target.tables).into_iter().chain(options)),
        SwapStep::new("give them their constraints", stages(&[Stage::Table, Stage::Early])),
        SwapStep::new("copy the rows", transfers.iter().map(copy)),
        SwapStep::new("hand the sequences over", identities.chain(sequences::give(space))),
        SwapStep::new("build the indexes", stages(&[Stage::Index])),
        SwapStep::new(
            "attach all else",
            stages(&[Stage::Derived, Stage::Outfit, Stage::Swap, Stage::Validate, Stage::Settle]),
        ),
        SwapStep::new("fill the materialized views", filled.map(|view| format!("REFRESH MATERIALIZED VIEW {view}"))),
        SwapStep::new("drop the old table", drop_old_tables(space).into_iter().chain(end)),
    ])
}
