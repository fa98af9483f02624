//! Draws a transform's blueprint from its rehearsal.

mod citus;
mod conversion;
mod evaluate;
mod foreign_keys;
mod lookups;
mod refusals;

pub(super) use citus::try_on_citus;
use conversion::Converter;
pub(super) use conversion::{Altered, keeps_values};
pub(super) use evaluate::Evaluator;
use lookups::Early;
pub(super) use refusals::{CONVERTS_LATER, Refusals};

use crate::Result;
use crate::db::Session;
use crate::model::{Blueprint, Constants, Obstacle, Transfer, Use, schemas};

use crate::plan::rehearsal::Rehearsal;
use crate::plan::resolved::Resolved;
use crate::sql::{Ident, Kind, Name};

/// Adds to `obstacles` whatever it cannot convert as plain DDL would.
pub(super) async fn from_rehearsal(
    session: &mut Session,
    rehearsal: &Rehearsal,
    all: &[Resolved<'_>],
    constants: &mut Constants,
    obstacles: &mut Vec<Obstacle>,
) -> Result<Blueprint> {
    let Rehearsal { before, after, .. } = rehearsal;
    let mut refusals = Refusals(obstacles);
    let evaluator = Evaluator::new(session, &rehearsal.replica.renamer, constants);
    let altered = Altered { target: after, columns: Vec::new() };
    let mut converter = Converter { evaluator, rehearsal, refusals: Refusals(refusals.0), altered };
    let mut transfers = Vec::new();
    for table in after.tables.iter().filter(|table| table.holds_rows()) {
        let applies =
            |one: &&Resolved<'_>| one.target().is_some_and(|target| before.descends(&table.name, &target.name));
        transfers.push(converter.transfer(table, all.iter().find(applies)).await?);
    }
    let altered = converter.altered;

    refusals.restarts(all);
    refusals.cascades(session, rehearsal, &[]).await?;
    let blueprint = assemble(session, rehearsal, transfers, &altered, (constants, &[]), &mut refusals).await?;
    if blueprint.source.is_distributed() {
        citus::leave_sequences(&blueprint, all, &mut refusals);
        return Ok(blueprint);
    }
    Ok(Blueprint { last_statements: last_statements(rehearsal, all), ..blueprint })
}

/// The blueprint that copies the rehearsal's tables by these transfers, and does nothing else. `early` makes the
/// new objects that they use.
pub(super) async fn assemble(
    session: &mut Session,
    rehearsal: &Rehearsal,
    transfers: Vec<Transfer>,
    altered: &Altered<'_>,
    (constants, early): (&Constants, &[String]),
    refusals: &mut Refusals<'_>,
) -> Result<Blueprint> {
    refusals.full_tables(&rehearsal.after, &transfers);
    refusals.unpublished_columns(session, &rehearsal.after).await?;
    let mut blueprint = Blueprint {
        request: rehearsal.request.clone(),
        source: rehearsal.source.clone(),
        target: rehearsal.after.clone(),
        transfers,
        surviving_sequences: surviving_sequences(rehearsal),
        risky_keys: foreign_keys::risky(session, rehearsal, altered, refusals).await?,
        constants: constants.clone(),
        ..Blueprint::default()
    };
    if blueprint.source.is_distributed() {
        citus::distribute_target(session, &mut blueprint, altered, refusals).await?;
    }
    let schema = &rehearsal.replica.renamer.scratch(&Name::new(&Ident::new(schemas::MADE), "")).schema;
    lookups::follow(session, &mut blueprint, Early { schema, definitions: early }, refusals).await?;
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
