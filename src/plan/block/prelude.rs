//! Takes out of a transaction what is better done before its copy begins, and plans the rest as if that were done.
//!
//! A [`Prelude`] is a recipe's undoable steps. It serves a table that needs no copy, and new objects that cannot wait
//! under a working name. Other new objects do wait so, since the application then cannot see them.
//!
//! The transform runs its prelude while it is `pending`. It is planned as if the prelude had committed, so that a
//! second plan finds the same tables and objects.

use std::collections::BTreeSet;

use super::copy;
use super::effects::Effects;
use super::new_objects::{is_taken, name_of};
use super::order::{check_after_copy, check_late};
use super::recipe;
use super::setting::{Setting, Sizes};
use super::sort::{Part, assign};
use super::stop::{Attempt, Stop};
use super::survey::{Survey, Surveyed, Weight};
use super::trees::Tree;
use crate::db::Session;
use crate::model::{Prelude, Recipe, Step};
use crate::plan::planned::{Planned, Strategy};
use crate::schema::Fingerprint;
use crate::sql::{Clause, Literal, ObjectKind, Statement, Verb};

/// Plans a transform. The savepoint `block` must be from before the survey. It leaves the transaction dirty.
pub(super) async fn plan(session: &mut Session, setting: &Setting<'_>, survey: &Survey) -> Attempt<Planned> {
    // A revert cannot undo a prelude, and Citus would send its steps to the workers.
    let is_allowed = !matches!(setting.sizes, Sizes::Again { .. })
        && setting.tuning.keep_old.is_none()
        && !session.is_citus()
        && !survey.is_unfolded;
    if !is_allowed {
        return copy::plan(session, setting, survey).await;
    }
    // A constraint rejects writes from its first step on, which a hold must keep back.
    if !matches!(setting.sizes, Sizes::Held | Sizes::Forced)
        && let Some(prelude) = for_tables_that_stay(session, survey).await?
        && let Some(planned) = plan_after(session, setting, survey, prelude).await?
    {
        return Ok(planned);
    }
    session.execute("ROLLBACK TO block").await?;
    match copy::plan(session, setting, survey).await {
        Err(stop @ (Stop::Obstacles(_) | Stop::Doubt(_))) => {
            session.execute("ROLLBACK TO block").await?;
            let Some(prelude) = for_new_objects(session, survey).await? else { return Err(stop) };
            plan_after(session, setting, survey, prelude).await?.ok_or(stop)
        }
        planned => planned,
    }
}

/// The plan for the statements that the prelude leaves, if they make one transform.
async fn plan_after(
    session: &mut Session,
    setting: &Setting<'_>,
    survey: &Survey,
    prelude: Prelude,
) -> Attempt<Option<Planned>> {
    let all = survey.statements.iter().map(|one| one.statement.clone());
    let sizes = Sizes::Again { big: &survey.trees.big, constants: setting.sizes.constants(), taken: &prelude.taken };
    let attempt = async {
        session
            .execute(&format!("ROLLBACK TO block; {}\n; SAVEPOINT prelude", prelude.definitions.join("\n;")))
            .await?;
        let setting = Setting { sizes: sizes.clone(), ..*setting };
        let rest = Survey::take(session, &setting, sizes.without_taken(all)).await?;
        rest.check()?;
        session.execute("ROLLBACK TO prelude").await?;
        copy::plan(session, &setting, &rest).await
    };
    let mut planned = match attempt.await {
        Err(Stop::Error(error)) if error.is_transient() => return Err(error.into()),
        planned => planned.ok(),
    };
    session.execute("ROLLBACK TO block").await?;
    let Some(Planned { strategy: Strategy::Transform(blueprint), fingerprint, tables, .. }) = &mut planned else {
        return Ok(None);
    };
    // The new objects are gone again. The worker makes them, and then plans with their real OIDs.
    *fingerprint = Some(Fingerprint::take(session, tables.iter().chain(&prelude.tables).copied()).await?);
    blueprint.prelude = Some(prelude);
    Ok(planned)
}

/// A recipe for the big tables that only gain indexes and constraints, and that the other statements leave alone.
async fn for_tables_that_stay(session: &mut Session, survey: &Survey) -> Attempt<Option<Prelude>> {
    let all = &survey.statements;
    let mut trees: BTreeSet<Tree> = survey.heavy().filter_map(|one| one.subject).collect();
    let fits = |one: &Surveyed, trees: &BTreeSet<Tree>| {
        matches!(one.weight, Weight::Light | Weight::Prepared(_))
            && one.tables.is_subset(trees)
            && !one.statement.may_change_values()
            && !one.statement.moves_or_renames()
    };
    while let Some(misfit) = all.iter().find(|one| !one.tables.is_disjoint(&trees) && !fits(one, &trees)) {
        trees = &trees - &misfit.tables;
    }
    let is_taken = |one: &Surveyed| !one.tables.is_disjoint(&trees);
    // The statements of the two groups pass each other in both directions.
    let can_pass = |(index, one): (usize, &Surveyed)| {
        check_late(one, all.iter().skip(index + 1).filter(|later| is_taken(later) != is_taken(one))).is_ok()
    };
    if trees.is_empty() || !all.iter().enumerate().all(can_pass) {
        return Ok(None);
    }
    let Some(Planned { strategy: Strategy::Recipe(mut recipe), .. }) =
        recipe::plan(session, &survey.only(is_taken)).await?
    else {
        return Ok(None);
    };
    let (last, locks) = match recipe.steps.split_off(recipe.decisive).as_slice() {
        [] => Default::default(),
        [Step::Brief { statements, locks, .. }] => (statements.clone(), locks.clone()),
        _ => return Ok(None),
    };
    let taken = all.iter().enumerate().filter(|(_, one)| is_taken(one)).map(|(index, _)| index).collect();
    Ok(Some(Prelude { recipe, taken, definitions: Vec::new(), tables: survey.trees.members(&trees), last, locks }))
}

/// A step that makes all that the copy needs under its real name, so that functions, event triggers and logical
/// readers meet what plain DDL would show them.
async fn for_new_objects(session: &mut Session, survey: &Survey) -> Attempt<Option<Prelude>> {
    let (all, schema) = (&survey.statements, session.current_schema().await?);
    let parts = assign(session, survey, &schema, false).await?.parts;
    let last = parts.iter().rposition(|part| *part == Part::Absorbed).unwrap_or(0);
    let is_new_extension = |one: &Surveyed| {
        one.statement.made().is_some_and(|made| made.kind == ObjectKind::Extension)
            && !matches!(one.effects, Effects::None)
    };
    let is_needed = |(index, one): &(usize, &Surveyed)| {
        parts.get(*index) == Some(&Part::Early) || (*index < last && is_new_extension(one))
    };
    let (first, others): (Vec<_>, Vec<_>) = all.iter().enumerate().partition(is_needed);
    let can_wait = |(index, one): &(usize, &Surveyed)| {
        let passing = || first.iter().filter(|(later, _)| later > index).map(|(_, later)| *later);
        check_late(one, passing()).and(check_after_copy(one, passing())).is_ok()
            && !first.iter().any(|(_, early)| restricts(&one.statement, &early.statement))
    };
    if first.is_empty() || all.iter().take(last + 1).any(|one| one.effects.is_unknown()) || !others.iter().all(can_wait)
    {
        return Ok(None);
    }

    // A function may name a column that its table is yet to get.
    let mut statements = vec!["SET LOCAL check_function_bodies = off".to_owned()];
    let (mut definitions, mut undo) = (statements.clone(), Vec::new());
    for (_, Surveyed { statement, tables, .. }) in &first {
        let Some(made) = statement.made() else {
            statements.push(statement.sql.clone());
            continue;
        };
        if made.is_temporary()
            || !tables.is_empty()
            || statement.is_query()
            || is_taken(session, &made, &schema).await?
        {
            return Ok(None);
        }
        let name = if made.kind == ObjectKind::Extension {
            made.path.name.to_string()
        } else {
            name_of(&made, &schema).to_string()
        };
        undo.insert(0, unless_used(&format!("DROP {} IF EXISTS {name}", made.kind)));
        // It fails rather than find the object there, or the undoing would drop what is not ours.
        statements.push(statement.unconditional());
        definitions.push(statement.unconditional());
    }
    let recipe = Recipe::new(vec![Step::Brief { locks: Vec::new(), statements, undo }], 1);
    let taken = first.iter().map(|(index, _)| *index).collect();
    Ok(Some(Prelude { recipe, taken, definitions, tables: Vec::new(), last: Vec::new(), locks: Vec::new() }))
}

/// Whether `later` may close the new object to somebody, who would find it open until the swap.
fn restricts(later: &Statement, early: &Statement) -> bool {
    let Some(made) = early
        .made()
        .filter(|made| matches!(made.kind, ObjectKind::Table | ObjectKind::Function | ObjectKind::Sequence))
    else {
        return false;
    };
    let alters_it = later.altered().is_some_and(|altered| altered.path.name == made.path.name);
    later.verb == Verb::Revoke || (alters_it && later.new_name().is_none() && !later.has(Clause::OwnedBy))
}

/// An object that somebody has begun to use is theirs, and must not keep the cleanup from ending.
fn unless_used(drop: &str) -> String {
    format!("DO {}", Literal(&format!("BEGIN {drop}; EXCEPTION WHEN dependent_objects_still_exist THEN NULL; END")))
}
