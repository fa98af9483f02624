//! Fits a blueprint to tables that Citus has distributed. Each row must stay in its shard, and on its node.

use serde_json::json;

use super::conversion::Altered;
use super::refusals::Refusals;
use crate::Result;
use crate::db::Session;
use crate::model::{Blueprint, Obstacle, Spread, Table, Value, shard_pairs};
use crate::plan::resolved::Resolved;
use crate::schema::Replica;
use crate::sql::{Alteration, Kind};

const QUIET_TIME: &str = "Run the statement with psql, at a quiet time.";

/// Gives the target's tables their distribution, which the rehearsal's replica lacked.
pub(super) async fn distribute_target(
    session: &mut Session,
    blueprint: &mut Blueprint,
    altered: &Altered<'_>,
    refusals: &mut Refusals<'_>,
) -> Result<()> {
    let Blueprint { source, target, transfers, risky_keys, .. } = blueprint;
    for table in target.tables.iter_mut().chain(&mut target.neighbours) {
        let Some(old) = source.table(&table.name) else { continue };
        table.distribution.clone_from(&old.distribution);
        let Some(was) = old.distribution_column() else { continue };
        let column = format!("distribution column {} of {}", was.name.as_str(), old.name.plain());
        let Some(now) = table.distribution_column() else {
            refusals.add(&column, "cannot be dropped", "Distribute the table by another column first.");
            continue;
        };
        // All integer types hash a value alike, but Citus colocates only columns of one type.
        let is_retyped = now.type_name != was.type_name;
        let is_filtered = transfers.iter().any(|transfer| transfer.filter.is_some());
        let is_moved = transfers.iter().filter(|transfer| transfer.table == table.name).any(|transfer| {
            let bare = Value::Repeatable(format!("{}.{}", transfer.alias, was.name));
            let is_bare = transfer.columns.iter().any(|one| one.column == now.name && one.value == bare);
            altered.contains(&table.name, &now.name) && !(is_filtered && is_bare && !is_retyped)
        });
        if is_moved {
            let remedy = "Only a change from one integer type to another keeps each row in its shard.";
            refusals.add(&column, "would get values that belong in other shards", remedy);
        }
        table.distribution.iter_mut().for_each(|distribution| distribution.is_regrouped = is_retyped);
    }
    for (table, key) in risky_keys.iter() {
        let cause = "could be broken by the change, and on Citus the copy cannot watch it";
        let object = format!("foreign key {} of {}", key.name.as_str(), table.plain());
        refusals.add(&object, cause, "Drop it, or leave it out, and add it afterwards.");
    }
    for transfer in transfers.iter() {
        let distribution = source.table(&transfer.table).and_then(|table| table.distribution.as_ref());
        let is_replicated = distribution.is_some_and(|one| one.spread == Spread::Reference);
        for conversion in &transfer.columns {
            let cause = match conversion.value {
                Value::Drawn(_) => "would be numbered by each node on its own",
                Value::Volatile(_) if is_replicated => "would get other values on each node",
                _ => continue,
            };
            let object = format!("column {} of {}", conversion.column.as_str(), transfer.table.plain());
            refusals.add(&object, cause, "Add it without values, and fill it with an UPDATE.");
        }
    }
    let regrouped: Vec<&Table> = target.tables.iter().filter(|table| is_regrouped(table)).collect();
    if !regrouped.is_empty() {
        let oids: Vec<u32> = regrouped.iter().filter_map(|table| Some(source.table(&table.name)?.oid)).collect();
        refusals.0.extend(session.json::<Obstacle>(include_str!("colocated.sql"), json!(oids)).await?);
    }
    Ok(())
}

fn is_regrouped(table: &Table) -> bool {
    table.distribution.as_ref().is_some_and(|distribution| distribution.is_regrouped)
}

/// Citus alters no sequence of a distributed table. It gives each its column's type by itself, which is all that `widen` asks.
pub(super) fn leave_sequences(blueprint: &Blueprint, all: &[Resolved<'_>], refusals: &mut Refusals<'_>) {
    for one in all.iter().filter(|one| matches!(one.statement.kind, Kind::AlterSequence)) {
        let Some(name) = one.target().map(|sequence| &sequence.name) else { continue };
        let owner = blueprint.target.sequences().find(|(_, other, _)| *other == name);
        let column = owner.and_then(|(.., sequence)| blueprint.target.table(&sequence.table)?.column(&sequence.column));
        let only_retypes = column.map(|column| Alteration::SequenceType(column.type_name.clone()));
        if only_retypes.is_none() || one.statement.alteration != only_retypes {
            refusals.add(
                &format!("sequence {}", name.plain()),
                "cannot be altered on Citus",
                "Leave that statement out.",
            );
        }
    }
}

/// What Citus has against the target, when it is made as the shadows will be. It leaves the transaction dirty.
pub(in crate::plan) async fn try_on_citus(session: &mut Session, blueprint: &Blueprint) -> Result<Vec<Obstacle>> {
    let mut replica = Replica::open(session, true).await?;
    match replica.build(session, &blueprint.target, &[]).await {
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => {
            let cause = format!("cannot be distributed afterwards: {}", error.message());
            return Ok(vec![Obstacle::new("the table", cause, error.detail().unwrap_or(QUIET_TIME))]);
        }
        Ok(()) => {}
    }
    let mut obstacles = replica.flaws;
    for table in blueprint.target.tables.iter().filter(|table| is_regrouped(table)) {
        let pairs = shard_pairs(&table.name, &replica.renamer.scratch(&table.name));
        if session.scalar(&format!("SELECT EXISTS (SELECT FROM ({pairs}) pair WHERE copy IS NULL)")).await? {
            let cause = "has shards that were moved or split, and a new colocation group would have them elsewhere";
            let remedy = "Lay its shards out afresh with alter_distributed_table, or move them back.";
            obstacles.push(Obstacle::new(format!("table {}", table.name.plain()), cause, remedy));
        }
    }
    Ok(obstacles)
}
