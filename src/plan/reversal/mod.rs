//! Works out how a transform would be undone, and refuses one that could not be.

mod edits;
mod formulas;
mod routines;

use super::aside::Aside;
use super::planned::{Planned, Strategy};
use crate::db::Session;
use crate::model::{Blueprint, Detail, Obstacle, Reversal, Sequence, Tuning, Use};
use crate::schema::preconditions::REBUILD_VIEW;
use crate::sql::{Name, ObjectKind, Statement, Verb};
use crate::words::argument;
use crate::{Error, Result};
use edits::WITHOUT;
use formulas::Deriver;
use routines::Routines;

/// How the note begins that promises a way back.
pub(crate) const KEPT: &str = "The old tables are kept";

const DROP_VIEW: &str = "Drop it, and create it again afterwards.";

/// The same plan, with what its revert needs.
pub(super) async fn add(
    session: &mut Session,
    tuning: &Tuning,
    statements: &[Statement],
    mut planned: Planned,
) -> Result<Planned> {
    if let Strategy::Blocking { obstacles, .. } = &mut planned.strategy {
        // A view that is made again would come back stale.
        let views = obstacles.iter_mut().filter(|obstacle| obstacle.remedy == REBUILD_VIEW);
        views.for_each(|view| view.remedy = DROP_VIEW.to_owned());
    }
    if let Some(refusal) = planned.refusal() {
        return Err(
            refusal.with_hint("Only a transform can keep its old tables. Remove the cause, or leave --keep-old out.")
        );
    }
    let time = crate::words::span(tuning.keep_old.unwrap_or_default());
    if let Some((aside, obstacles)) = Aside::plan(session, statements, tuning.history.as_ref()).await? {
        if !obstacles.is_empty() {
            return Err(refusal(&obstacles));
        }
        let table = aside.table().map(Name::plain).unwrap_or_default();
        planned.notes.push(format!(
            "The table is kept out of sight for {time}. Until then `pgrecast revert {}` brings it back.",
            argument(&table)
        ));
        planned.tables.push(aside.oid);
        return Ok(Planned { aside: Some(Box::new(aside)), ..planned });
    }
    let dropped = statements.iter().filter(|statement| statement.is(Verb::Drop, ObjectKind::Table));
    let dropped = session.resolve(dropped.flat_map(Statement::paths)).await?;
    // The statement fails or does nothing, as it would without the flag.
    if statements.len() == 1 && !dropped.is_empty() && dropped.iter().all(Option::is_none) {
        return Ok(planned);
    }
    let Strategy::Transform(blueprint) = &mut planned.strategy else {
        let remedy = match dropped.is_empty() {
            true => "Apply it without --keep-old.",
            false => "A DROP TABLE can be kept only if it has a transaction or a file to itself.",
        };
        return Err(refusal(&[Obstacle::new("The change", "copies no table, so there is no old one to keep", remedy)]));
    };
    if blueprint.source.is_distributed() {
        let cause = "is distributed, and old shards cannot be kept in step";
        return Err(refusal(&[Obstacle::new("The table", cause, "Apply the change without --keep-old.")]));
    }
    if blueprint.moves_data() {
        let cause = "moves data between rows or tables, so a later write has no one old row to go back to";
        return Err(refusal(&[Obstacle::new("The change", cause, "Apply it without --keep-old.")]));
    }
    session.execute("BEGIN").await?;
    let obstacles = draw(session, tuning, blueprint).await;
    session.rollback().await?;
    match obstacles?.as_slice() {
        [] => {}
        obstacles => return Err(refusal(obstacles)),
    }
    let table = planned.table.as_ref().map(Name::plain);
    planned.notes.push(format!(
        "{KEPT} for {time} after the swap. Until then `pgrecast revert {}` goes back to them.",
        argument(&table.unwrap_or_default())
    ));
    Ok(planned)
}

/// It leaves the transaction dirty.
async fn draw(session: &mut Session, tuning: &Tuning, blueprint: &mut Blueprint) -> Result<Vec<Obstacle>> {
    let mut obstacles = [stale_views(blueprint), traded_sequences(blueprint), keyless_partitions(blueprint)].concat();
    let edits = edits::of(session, blueprint, tuning.history.as_ref(), &mut obstacles).await?;
    let routines = Routines::open(session, blueprint).await?;
    let mut deriver = Deriver::new(routines, blueprint, &tuning.down, &mut obstacles).await?;
    let (mut pairings, mut assertions) = (Vec::new(), Vec::new());
    for transfer in &blueprint.transfers {
        let (pairing, round_trips) = deriver.pair(transfer).await?;
        pairings.push(pairing);
        assertions.push(round_trips);
    }
    let routines = deriver.finish()?;
    for (transfer, round_trips) in blueprint.transfers.iter_mut().zip(assertions) {
        transfer.assertions.extend(round_trips);
    }
    blueprint.reversal =
        Some(Reversal { pairings, routines, edits, follows_partitions: true, is_exact: false, frozen_because: None });
    blueprint.uses = Use::find(session, &blueprint.expressions()).await?;
    Ok(obstacles)
}

fn stale_views(blueprint: &Blueprint) -> Vec<Obstacle> {
    let views = blueprint.source.objects.iter();
    let materialized = views.filter(|view| matches!(view.detail, Some(Detail::View { materialized: true, .. })));
    materialized.map(|view| Obstacle::new(&view.label, "would come back with stale rows", DROP_VIEW)).collect()
}

/// An old sequence that stood still meanwhile would give out values that rows have by then.
fn traded_sequences(Blueprint { source, target, surviving_sequences, .. }: &Blueprint) -> Vec<Obstacle> {
    let is_in_both = |Sequence { table, column, .. }: &Sequence| {
        [source, target].iter().all(|side| side.table(table).is_some_and(|table| table.column(column).is_some()))
    };
    let all = source.sequences().chain(target.sequences());
    let traded = all.filter(|(_, name, sequence)| !surviving_sequences.contains(name) && is_in_both(sequence));
    let cause = "is given to a column that stays, or taken from one";
    traded.map(|(object, ..)| Obstacle::new(&object.label, cause, WITHOUT)).collect()
}

/// Rows of different partitions can have the same place.
fn keyless_partitions(Blueprint { target, transfers, .. }: &Blueprint) -> Vec<Obstacle> {
    let keyless = transfers.iter().filter(|transfer| transfer.key.is_empty());
    let partitioned = keyless.filter_map(|transfer| target.table(&transfer.table)).filter(|new| !new.holds_rows());
    let cause = "has no primary key, by which the rows of its partitions could be followed back";
    partitioned.map(|new| Obstacle::new(format!("table {}", new.name.plain()), cause, "Add one first.")).collect()
}

fn refusal(obstacles: &[Obstacle]) -> Error {
    let mut causes: Vec<String> = obstacles.iter().map(ToString::to_string).collect();
    causes.dedup();
    Error::refused("cannot keep the old tables of this change").with_detail(causes.join("\n"))
}
