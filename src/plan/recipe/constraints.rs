//! The recipe for statements that add indexes, constraints or partitions.
//!
//! Whatever would take a scan is made beforehand, where it can still be undone, and one brief
//! transaction then does the rest. The recipe is drawn from what the statement did to the replica,
//! and is used only if a rehearsal of its own ends in the same place with no scan under lock.

use super::draft::Draft;
use super::soundness::is_sound;
use crate::Result;
use crate::db::Session;
use crate::model::{Detail, Recipe, Step, Table};
use crate::plan::rehearsal::Rehearsal;
use crate::plan::resolved::Resolved;
use crate::sql::{Clause, Effect, Kind, list, parse};

pub(in crate::plan) async fn from_rehearsal(
    session: &mut Session,
    rehearsal: &Rehearsal,
    one: &Resolved<'_>,
    avoids_names: bool,
) -> Result<Option<Recipe>> {
    if let [action] = one.statement.actions()
        && let Effect::Detach { finalize } = action.effect
    {
        return Ok(detach(rehearsal, one, finalize));
    }
    if rehearsal.work.describe().is_none() || rehearsal.replica.misleading {
        return Ok(None);
    }
    let real = remainder(&one.statement.retarget(|mention| rehearsal.real_name(one, mention)))?;
    let aimed = remainder(&rehearsal.aim(one))?;
    let Some(recipe) = Draft::new(rehearsal, one, avoids_names).finish(real.clone()) else { return Ok(None) };

    session.execute("SAVEPOINT recipe").await?;
    let sound = is_sound(session, rehearsal, &recipe, real.zip(aimed)).await?;
    session.undo("recipe").await?;
    Ok(sound.then_some(recipe))
}

/// The part of a statement that the recipe runs as the user wrote it.
fn remainder(sql: &str) -> Result<Option<String>> {
    let Some(statement) = parse(sql, None)?.pop() else { return Ok(None) };
    Ok(match (&statement.kind, statement.target()) {
        (Kind::AlterTable(alter), Some(table)) => {
            let kept =
                alter.actions.iter().filter(|action| !matches!(action.effect, Effect::Constrain | Effect::Validate));
            let actions = list(kept.map(|action| &action.sql));
            let only = if alter.only { "ONLY " } else { "" };
            (!actions.is_empty()).then(|| format!("ALTER TABLE {only}{} {actions}", table.path))
        }
        (Kind::CreatePartition, _) => Some(statement.sql),
        _ => None,
    })
}

/// The server can detach concurrently only where there is no default partition.
fn detach(rehearsal: &Rehearsal, one: &Resolved<'_>, finalize: bool) -> Option<Recipe> {
    let [Some(parent), Some(child)] = one.relations.as_slice() else { return None };
    let is_default = |table: &Table| table.parents.contains(&parent.name) && table.bound.as_deref() == Some("DEFAULT");
    if finalize || rehearsal.source.tables.iter().any(is_default) {
        return None;
    }
    let checks = rehearsal.source.objects.iter().filter_map(|object| match &object.detail {
        Some(Detail::Check { name, .. }) if object.is_on(&child.name) => Some(name.clone()),
        _ => None,
    });
    let constraints = (!one.statement.has(Clause::Concurrently)).then(|| checks.collect());
    Some(Recipe::new(vec![Step::Detach { parent: parent.name.clone(), child: child.name.clone(), constraints }], 0))
}
