//! One transform for a transaction: rehearses the statements that the copy takes in, and draws the blueprint.

use std::collections::BTreeSet;

use super::lineage::Origins;
use super::new_objects::name_of;
use super::performer::{Performed, perform};
use super::setting::Setting;
use super::sort::{Part, Sorted, assign};
use super::stop::{APART, Attempt, Stop};
use super::survey::{Survey, Surveyed, Weight};
use crate::db::Session;
use crate::model::{Blueprint, Detail, Object, Request, Rest, Stage, Transfer, Value, schemas};
use crate::plan::blueprint::{self, Altered, Refusals};
use crate::plan::lock_table::Load;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::rehearsal::{Rehearsal, Rehearsed};
use crate::plan::resolved::locks_as_written;
use crate::schema::preconditions;
use crate::sql::{Clause, Ident, Kind, Name, ObjectKind, Verb, names};

/// It leaves the transaction dirty.
pub(super) async fn plan(session: &mut Session, setting: &Setting<'_>, survey: &Survey) -> Attempt<Planned> {
    let schema = session.current_schema().await?;
    let sorted = assign(session, survey, &schema, setting.tuning.keep_old.is_some()).await?;
    sorted.check(&survey.statements)?;
    if sorted.copied.is_empty() {
        return Ok(Planned::direct());
    }
    let late = survey.statements.iter().zip(&sorted.parts).filter(|(_, part)| part.is_late());
    let locks = locks_as_written(session, late.map(|(one, _)| &one.statement)).await?;
    let new = sorted.absorbed(survey).map(|one| &one.statement).filter(|statement| statement.makes_relation());
    let homes =
        new.filter_map(|statement| Some(statement.creates.as_ref()?.path.schema.as_ref().unwrap_or(&schema).clone()));
    let schemas = Vec::from_iter(std::iter::once(Ident::new(schemas::MADE)).chain(homes));
    let request = request(survey, &sorted, setting);
    let mut rehearsal = match Rehearsal::open(session, request, Load::Rewrite, &schemas).await? {
        Rehearsed::Done(rehearsal) => *rehearsal,
        Rehearsed::TooMany { obstacle, .. } => return Err(Stop::Obstacles(vec![obstacle])),
    };
    let mut obstacles = rehearsal.obstacles(session, setting.tuning.allow_publish_all).await?;
    obstacles.extend(rehearsal.lock_table.obstacle(Load::Transform));
    if !obstacles.is_empty() {
        return Err(Stop::Obstacles(obstacles));
    }

    let mut constants = setting.sizes.constants();
    let performed = perform(session, &mut rehearsal, (survey, &sorted), &schema, &mut constants).await?;
    let mut refusals = Refusals(&mut obstacles);
    refusals.cascades(session, &rehearsal, &performed.dropped_views).await?;
    let (transfers, altered) = transfers(&rehearsal, &performed.origins, &mut refusals);
    let mut blueprint = blueprint::assemble(
        session,
        &rehearsal,
        transfers,
        &altered,
        (&constants, &performed.definitions),
        &mut refusals,
    )
    .await?;
    let new_views = new_views(&rehearsal, &performed, setting.tuning.rebuild_views, &mut refusals);
    blueprint.premises.extend(performed.premises);
    let rest = rest(survey, &sorted, &schema);
    check_rest(survey, &sorted, &blueprint)?;
    let event_triggers =
        Some(preconditions::event_triggers(session, None).await?).filter(|_| !performed.early.is_empty());
    blueprint.block = Some(Rest {
        new_views,
        early: performed.early,
        event_triggers,
        locks,
        big_tables: survey.trees.big.clone(),
        ..rest
    });
    if !obstacles.is_empty() {
        return Err(Stop::Obstacles(obstacles));
    }

    let tables: Vec<u32> = rehearsal.source.table_oids();
    let mut notes = rehearsal.narrow_sequences(survey.statements.iter().map(|one| &one.statement));
    notes.extend(preconditions::transform_warnings(session, &blueprint).await?);
    let reason = match sorted.copied.len() {
        1 => "rewrites the table".to_owned(),
        many => format!("rewrites {many} tables"),
    };
    let first = survey.heavy().find_map(|one| one.subject.filter(|tree| sorted.copied.contains(tree)));
    let first = first.or(sorted.copied.first().copied());
    let table =
        rehearsal.source.roots().find(|root| survey.trees.known(root.oid) == first).map(|root| root.name.clone());
    let planned = Planned::new(Strategy::Transform(Box::new(blueprint)), reason);
    let last_count = performed.last_count.filter(|_| sorted.parts.last() == Some(&Part::Absorbed));
    Ok(Planned { table, tables, notes, last_count, fingerprint: Some(rehearsal.fingerprint), ..planned })
}

fn request(survey: &Survey, sorted: &Sorted, setting: &Setting<'_>) -> Request {
    let named: BTreeSet<u32> = sorted.absorbed(survey).flat_map(|absorbed| &absorbed.tables).copied().collect();
    let neighbours = named.difference(&sorted.copied).copied().collect();

    let among_views = survey.statements.iter().filter(|one| matches!(one.weight, Weight::RewriteAmongViews));
    Request {
        tables: sorted.copied.iter().copied().collect(),
        neighbours,
        rebuild_views: setting.tuning.rebuild_views || sorted.builds_views,
        remakes_all_views: sorted.builds_views,
        retyped: among_views.flat_map(|one| one.statement.retyped_columns()).cloned().collect(),
        ..Request::default()
    }
}

/// The materialized views that the transaction makes, each with whether it fills that.
fn new_views(
    rehearsal: &Rehearsal,
    performed: &Performed,
    may_rebuild: bool,
    refusals: &mut Refusals<'_>,
) -> Vec<(Name, bool)> {
    let is_materialized = |view: &&Object| matches!(view.detail, Some(Detail::View { materialized: true, .. }));
    let mut views = Vec::new();
    for view in rehearsal.after.objects.iter().filter(is_materialized) {
        match performed.views.get(&view.oid) {
            Some((_, is_filled)) => views.extend(view.host.clone().map(|name| (name, *is_filled))),
            None if may_rebuild => {}
            None => refusals.add(&view.label, "would have to be filled again", "Pass --rebuild-views."),
        }
    }
    for (oid, (name, _)) in &performed.views {
        if rehearsal.after.objects.iter().all(|view| view.oid != *oid) {
            refusals.add(&format!("view {}", name.as_str()), "no longer rests on a table that is copied", APART);
        }
    }
    views
}

/// The transfers, and the columns by which a foreign key could break.
fn transfers<'a>(
    rehearsal: &'a Rehearsal,
    origins: &Origins,
    refusals: &mut Refusals<'_>,
) -> (Vec<Transfer>, Altered<'a>) {
    let Rehearsal { source, before, after, .. } = rehearsal;
    let leaves = || after.tables.iter().filter(|table| table.holds_rows());
    let columns = leaves().flat_map(|table| origins.altered(table).map(|column| (table.name.clone(), column.clone())));
    let mut altered = Altered { target: after, columns: columns.collect() };
    let mut transfers = Vec::new();
    for table in leaves() {
        let is_lost =
            |value: &Value| matches!(value, Value::Drawn(name) if after.sequences().all(|(_, other, _)| other != name));
        let transfer = origins.transfer(table, before).and_then(|transfer| {
            let lost = transfer.columns.iter().find(|conversion| is_lost(&conversion.value));
            lost.and_then(|lost| table.column(&lost.column)).map_or(Ok(transfer.clone()), |column| Err(&column.name))
        });
        match transfer {
            Ok(transfer) if transfer.route.fills.is_some() => transfers.push(transfer),
            Ok(transfer) => transfers.push(Transfer { key: altered.key(source, table), ..transfer }),
            Err(column) => {
                let object = format!("column {} of {}", column.as_str(), table.name.plain());
                refusals.add(&object, "gets its values from an expression or a sequence that it later loses", APART);
            }
        }
    }
    // A deleted row can be any key's parent, and a name may now be another table's.
    let has_other_rows = |transfer: &&Transfer| transfer.filter.is_some() || transfer.route.fills.is_some();
    for table in transfers.iter().filter(has_other_rows).filter_map(|transfer| after.table(transfer.destination())) {
        altered.columns.extend(table.columns.iter().map(|column| (table.name.clone(), column.name.clone())));
    }
    (transfers, altered)
}

/// The statements that run in the swap.
fn rest(survey: &Survey, sorted: &Sorted, default_schema: &Ident) -> Rest {
    let absorbed = || sorted.absorbed(survey).map(|absorbed| &absorbed.statement);
    let folds_rows = absorbed().any(|statement| statement.row_change().is_some() || statement.row_move().is_some());
    let converts = absorbed().any(|statement| statement.retypes() && statement.has(Clause::Using));
    let writes =
        survey.statements.iter().any(|one| !one.statement.is_implied && (one.may_write() || one.effects.is_unknown()));
    let mut rest = Rest { folds_rows, hides_from_old_snapshots: folds_rows || (converts && writes), ..Rest::default() };
    for (Surveyed { statement, .. }, part) in survey.statements.iter().zip(&sorted.parts) {
        // Until it is dropped, such a view is one more thing that uses the old tables.
        if *part == Part::LateAndRehearsed && statement.is(Verb::Drop, ObjectKind::View) {
            rest.before_drop = None;
        }
        if *part == Part::Late && statement.dropped().is_some_and(|dropped| dropped.kind != ObjectKind::Table) {
            rest.before_drop.get_or_insert(rest.statements.len());
        }
        rest.statements.extend(match (part, statement.made()) {
            (Part::Early, Some(made)) => {
                let real = name_of(&made, default_schema);
                Some(format!("ALTER {} {}.{} SET SCHEMA {}", made.kind, schemas::MADE, real.name, real.schema))
            }
            (Part::Late | Part::LateAndRehearsed, _) => Some(statement.sql.clone()),
            _ => None,
        });
    }
    rest
}

/// What only the finished blueprint shows of the late statements.
fn check_rest(survey: &Survey, sorted: &Sorted, blueprint: &Blueprint) -> Attempt<()> {
    let settling = blueprint.statements(Stage::Settle);
    let settles = !settling.is_empty();
    // Those statements run after the swap, when the early objects have left their working schema.
    if settling.iter().any(|sql| names(sql).contains(&Ident::new(schemas::MADE)))
        && let Some(last) = survey.heavy().last()
    {
        return Err(Stop::at(&last.statement, "is in a transaction whose new table a partitioned one refers to"));
    }
    let last = sorted.parts.iter().rposition(|part| *part == Part::Absorbed).unwrap_or(0);
    for (index, (Surveyed { statement, .. }, part)) in survey.statements.iter().zip(&sorted.parts).enumerate() {
        if !part.is_late() {
            continue;
        }
        let is_on_table = matches!(statement.kind, Kind::AlterTable(_)) || statement.is(Verb::Drop, ObjectKind::Table);
        if settles && is_on_table && (statement.has(Clause::Drop) || statement.moves_or_renames()) {
            return Err(Stop::at(
                statement,
                "drops or renames, while a partitioned table's foreign keys have yet to be tied together",
            ));
        }
        let is_target = |name: &Name| statement.target().is_some_and(|target| target.path.may_be(name));
        if blueprint.source.is_distributed()
            && matches!(statement.kind, Kind::AlterSequence)
            && !statement.moves_or_renames()
            && blueprint.source.sequences().any(|(_, name, _)| is_target(name))
        {
            return Err(Stop::at(statement, "alters a sequence of a distributed table, which Citus does not allow"));
        }
        let function =
            statement.made().or_else(|| statement.altered()).filter(|object| object.kind == ObjectKind::Function);
        let is_used = |name: &Ident| blueprint.uses.iter().any(|used| used.label.contains(name.as_str()));
        if index < last && function.is_some_and(|function| is_used(&function.path.name)) {
            return Err(Stop::at(statement, "changes a function that the copy uses"));
        }
    }
    Ok(())
}
