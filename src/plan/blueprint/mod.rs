//! Draws a transform's blueprint from its rehearsal.

mod conversion;
mod foreign_keys;
mod refusals;

use conversion::Converter;
use refusals::Refusals;

use crate::Result;
use crate::db::Session;
use crate::model::{Blueprint, Constants, Obstacle, Use};
use crate::plan::rehearsal::Rehearsal;
use crate::plan::resolved::Resolved;
use crate::sql::{Kind, Name};

/// Adds to `obstacles` whatever it cannot convert as plain DDL would.
pub(super) async fn from_rehearsal(
    session: &mut Session,
    rehearsal: &Rehearsal,
    all: &[Resolved<'_>],
    constants: &mut Constants,
    obstacles: &mut Vec<Obstacle>,
) -> Result<Blueprint> {
    let Rehearsal { source, before, after, .. } = rehearsal;
    let mut refusals = Refusals(obstacles);
    let mut converter = Converter::new(session, rehearsal, constants, &mut refusals);
    let mut transfers = Vec::new();
    for table in after.tables.iter().filter(|table| table.holds_rows()) {
        let applies =
            |one: &&Resolved<'_>| one.target().is_some_and(|target| before.descends(&table.name, &target.name));
        transfers.push(converter.transfer(table, all.iter().find(applies)).await?);
    }
    let altered = converter.into_altered();

    refusals.restarts(all);
    refusals.full_tables(after, &transfers);
    let risky_keys = foreign_keys::risky(session, rehearsal, &altered, &mut refusals).await?;
    refusals.cascades(session, rehearsal).await?;

    let mut blueprint = Blueprint {
        request: rehearsal.request.clone(),
        source: source.clone(),
        target: after.clone(),
        transfers,
        surviving_sequences: surviving_sequences(rehearsal),
        risky_keys,
        last_statements: last_statements(rehearsal, all),
        constants: constants.clone(),
        uses: Vec::new(),
    };
    blueprint.uses = Use::find(session, &blueprint.expressions()).await?;
    Ok(blueprint)
}

fn surviving_sequences(rehearsal: &Rehearsal) -> Vec<Name> {
    let old: Vec<u32> = rehearsal.before.sequences().map(|(object, ..)| object.oid).collect();
    let surviving = rehearsal.after.sequences().filter(|(object, ..)| old.contains(&object.oid));
    surviving.map(|(_, name, _)| name.clone()).collect()
}

fn last_statements(rehearsal: &Rehearsal, all: &[Resolved<'_>]) -> Vec<String> {
    let on_sequences = all.iter().filter(|one| matches!(one.statement.kind, Kind::AlterSequence));
    on_sequences.map(|one| one.statement.retarget(|mention| rehearsal.real_name(one, mention))).collect()
}
