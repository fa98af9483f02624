//! One transform for a transaction: rehearses the statements that the copy takes in, and draws the blueprint.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::early::{check_event_triggers, check_readers};
use super::lineage::{Lineage, Origins, Step};
use super::new_objects::name_of;
use super::setting::Setting;
use super::sort::{Part, Sorted, assign, renames_table};
use super::stop::{APART, Attempt, Stop};
use super::survey::{Survey, Surveyed, Weight};
use crate::db::{Relation, Session};
use crate::model::{Blueprint, Constants, Request, Rest, Stage, Transfer, Value, schemas};
use crate::plan::blueprint::{self, Altered, Evaluator, Refusals};
use crate::plan::lock_table::Load;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::redirect::{redirect, search_replica_first};
use crate::plan::rehearsal::{Rehearsal, Rehearsed, name_check_as_citus};
use crate::plan::resolved::locks_as_written;
use crate::schema::{default_privileges, preconditions};
use crate::sql::{Clause, Ident, Kind, Name, ObjectKind, Statement, Verb, names, splice};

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
    let (request, made) = (request(survey, &sorted, setting), Ident::new(schemas::MADE));
    let mut rehearsal = match Rehearsal::open(session, request, Load::Rewrite, Some(made)).await? {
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
    let mut blueprint =
        blueprint::assemble(session, &rehearsal, transfers, &altered, &constants, &mut refusals).await?;
    let rest = rest(survey, &sorted, &schema);
    check_rest(survey, &sorted, &blueprint)?;
    let event_triggers =
        Some(preconditions::event_triggers(session, None).await?).filter(|_| !performed.early.is_empty());
    blueprint.block =
        Some(Rest { early: performed.early, event_triggers, locks, big_tables: survey.trees.big.clone(), ..rest });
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
    Ok(Planned { table, tables, notes, fingerprint: Some(rehearsal.fingerprint), ..planned })
}

fn request(survey: &Survey, sorted: &Sorted, setting: &Setting<'_>) -> Request {
    let named: BTreeSet<u32> = sorted.absorbed(survey).flat_map(|absorbed| &absorbed.tables).copied().collect();
    let neighbours = named.difference(&sorted.copied).copied().collect();
    let among_views = survey.statements.iter().filter(|one| matches!(one.weight, Weight::RewriteAmongViews));
    Request {
        tables: sorted.copied.iter().copied().collect(),
        neighbours,
        rebuild_views: setting.tuning.rebuild_views,
        retyped: among_views.flat_map(|one| one.statement.retyped_columns()).cloned().collect(),
        ..Request::default()
    }
}

/// What running the statements on the replica has shown.
struct Performed {
    origins: Origins,
    early: Vec<String>,
    dropped_views: Vec<Name>,
}

/// Runs the statements until the names that the server chooses are those that it would choose in the real schemas.
async fn perform(
    session: &mut Session,
    rehearsal: &mut Rehearsal,
    (survey, sorted): (&Survey, &Sorted),
    schema: &Ident,
    constants: &mut Constants,
) -> Attempt<Performed> {
    let made = rehearsal.replica.renamer.scratch(&Name::new(&Ident::new(schemas::MADE), "")).schema;
    let mut placed = rehearsal.clashes(session).await?;
    loop {
        session.execute("SAVEPOINT performance").await?;
        search_replica_first(session, &rehearsal.replica.renamer, Some(&made)).await?;
        let lineage = Lineage::start(Evaluator::new(session, &rehearsal.replica.renamer, constants), rehearsal).await?;
        let mut performer = Performer::new(lineage, rehearsal, &made, schema);
        for (one, part) in survey.statements.iter().zip(&sorted.parts) {
            performer.perform(one, *part).await.map_err(|stop| match stop {
                Stop::Error(error) => {
                    Stop::failed(&one.statement, error, |text| rehearsal.replica.renamer.to_real_prose(text))
                }
                stop => stop,
            })?;
        }
        let performed = performer.finish().await?;
        if rehearsal.conclude(session, &mut placed).await? {
            return Ok(performed);
        }
    }
}

struct Performer<'a> {
    lineage: Lineage<'a>,
    rehearsal: &'a Rehearsal,
    /// The scratch schema for the early objects.
    made: &'a Ident,
    default_schema: &'a Ident,
    /// The real name of each early object, and the one that it has until the swap.
    early_names: Vec<(Name, Name)>,
    early: Vec<String>,
    /// Statements that give the renamed tables their names back, since they get their new ones in the swap.
    renames: Vec<String>,
    dropped_views: Vec<Name>,
    has_renamed: bool,
}

impl<'a> Performer<'a> {
    fn new(lineage: Lineage<'a>, rehearsal: &'a Rehearsal, made: &'a Ident, default_schema: &'a Ident) -> Self {
        let (early_names, early, renames, dropped_views, has_renamed) = Default::default();
        Self { lineage, rehearsal, made, default_schema, early_names, early, renames, dropped_views, has_renamed }
    }

    fn session(&mut self) -> &mut Session {
        self.lineage.evaluator.session
    }

    async fn perform(&mut self, one: &Surveyed, part: Part) -> Attempt<()> {
        let statement = &one.statement;
        match part {
            Part::Late | Part::Moot => Ok(()),
            Part::Early => self.make_early(statement).await,
            Part::LateAndRehearsed if statement.sets_replication_role() => {
                Ok(self.session().execute(&statement.sql).await.map(drop)?)
            }
            Part::LateAndRehearsed if !renames_table(statement) => self.drop_copies(statement).await,
            Part::Absorbed if matches!(one.weight, Weight::RewriteAmongViews) => {
                self.absorb_among_views(statement).await
            }
            Part::Absorbed | Part::LateAndRehearsed => {
                self.has_renamed |= statement.moves_or_renames();
                self.absorb(statement).await
            }
        }
    }

    /// Takes what uses the retyped columns away, and makes it again afterwards.
    async fn absorb_among_views(&mut self, statement: &Statement) -> Attempt<()> {
        if self.has_renamed {
            return Err(Stop::at(statement, "needs views to be made again, whose definitions a rename has outdated"));
        }
        let (rehearsal, mut taken) = (self.rehearsal, Vec::new());
        for object in rehearsal.in_the_way_of_retyping().into_iter().rev() {
            // The transaction may have dropped it already.
            if rehearsal.replica.attempt(self.session(), object.drop.iter().cloned().collect()).await?.is_none() {
                taken.insert(0, object);
            }
        }
        self.absorb(statement).await?;
        Ok(rehearsal.make_again(self.session(), &taken).await?)
    }

    async fn aim(&mut self, statement: &Statement) -> Attempt<Statement> {
        let renamer = &self.rehearsal.replica.renamer;
        Ok(statement
            .rewritten(&redirect(self.lineage.evaluator.session, renamer, &statement.sql, &self.early_names).await?)?)
    }

    fn is_scratch(&self, relation: &Relation) -> bool {
        self.rehearsal.replica.renamer.real_schema(relation.name.schema.as_str()).is_some()
    }

    async fn absorb(&mut self, statement: &Statement) -> Attempt<()> {
        let aimed = self.aim(statement).await?;
        let change = aimed.row_change();
        let relations = self.session().resolve(change.iter().map(|change| &change.table).chain(aimed.paths())).await?;
        // A policy or a rule may read any table, but nothing else must reach a real one from here.
        let is_altered = |index: usize| index == 0 || !matches!(aimed.kind, Kind::Definition { .. });
        let is_real = |(index, relation): (usize, &Option<Relation>)| {
            is_altered(index) && relation.as_ref().is_some_and(|one| !self.is_scratch(one))
        };
        if relations.iter().enumerate().any(is_real) {
            return Err(Stop::at(statement, "also changes something that is not part of the copy"));
        }
        let Some(Some(target)) = relations.first().filter(|target| target.as_ref().is_some_and(Relation::is_table))
        else {
            return Ok(self.session().execute(&aimed.sql).await.map(drop)?);
        };
        let Rehearsal { source, replica, .. } = self.rehearsal;
        let aimed = aimed.rewritten(
            &name_check_as_citus(self.session(), (source, &replica.renamer), &target.name, &aimed.sql).await?,
        )?;
        let step = Step { statement, aimed: &aimed, table: (target.oid, &target.name) };
        if let Some(change) = &change {
            return self.lineage.fold(step, change).await;
        }
        if let Some(new) = statement.new_name().filter(|_| renames_table(statement)) {
            self.renames.push(format!("ALTER TABLE {}.{new} RENAME TO {}", target.name.schema, target.name.name));
        }
        match aimed.kind {
            Kind::AlterTable(_) => self.lineage.alter(step).await,
            _ => Ok(self.session().execute(&aimed.sql).await.map(drop)?),
        }
    }

    async fn make_early(&mut self, statement: &Statement) -> Attempt<()> {
        let aimed = self.aim(statement).await?;
        let (Some(real), Some(made)) = (statement.made(), aimed.made()) else {
            check_readers(self.session(), statement).await?;
            // It inserts rows. A rehearsal needs none, and must not draw from a real sequence.
            self.early.push(self.rehearsal.replica.renamer.to_real_quoted(&aimed.sql));
            return Ok(());
        };
        let (real, aside) =
            (name_of(&real, self.default_schema), Name { schema: self.made.clone(), name: made.path.name.clone() });
        if self.early_names.iter().any(|(other, _)| other.schema != real.schema || other.name == real.name) {
            return Err(Stop::at(
                statement,
                "makes an object for the copy in a second schema, or under a name that another has",
            ));
        }
        let mut statements = Vec::new();
        if self.early_names.is_empty() {
            statements = default_privileges(self.lineage.evaluator.session, &[(&real.schema, self.made)]).await?;
        }
        self.session().execute(&statements.join("\n;")).await?;
        let named = |name: &Name| splice(&aimed.sql, vec![(made.span.clone(), name.to_string())]);
        // The transaction may free the real name only later, and a trigger goes by the schema.
        let beside_real = named(&Name::new(&real.schema, format!("new_{}", Uuid::new_v4().simple())));
        check_event_triggers(self.session(), (statement, &made), (&beside_real, &named(&aside))).await?;
        self.session().execute(&named(&aside)).await?;
        statements.push(named(&aside));
        self.early.extend(statements.iter().map(|sql| self.rehearsal.replica.renamer.to_real_quoted(sql)));
        self.early_names.push((real, aside));
        Ok(())
    }

    /// Drops those of the views or tables that the replica has.
    async fn drop_copies(&mut self, statement: &Statement) -> Attempt<()> {
        let aimed = self.aim(statement).await?;
        let views_before = self.views().await?;
        for relation in self.session().resolve(aimed.paths()).await?.into_iter().flatten() {
            if self.rehearsal.before.tables.iter().any(|table| table.oid == relation.oid) {
                return Err(Stop::at(statement, "drops a table that an earlier statement has the copy change"));
            }
            if self.is_scratch(&relation) {
                let kind = if relation.is_table() { "TABLE" } else { "VIEW" };
                self.session().execute(&format!("DROP {kind} IF EXISTS {} CASCADE", relation.name)).await?;
            }
        }
        let views_left = self.views().await?;
        self.dropped_views.extend(views_before.difference(&views_left).cloned());
        Ok(())
    }

    /// The real names of the views whose copies are still there.
    async fn views(&mut self) -> Attempt<BTreeSet<Name>> {
        let Rehearsal { source, replica, .. } = self.rehearsal;
        let views: Vec<&Name> =
            source.objects.iter().filter(|object| object.is_view()).filter_map(|view| view.host.as_ref()).collect();
        let copies: Vec<Name> = views.iter().map(|view| replica.renamer.scratch(view)).collect();
        let found = self.session().resolve(copies).await?;
        Ok(views.into_iter().zip(found).filter_map(|(view, copy)| copy.map(|_| view.clone())).collect())
    }

    async fn finish(mut self) -> Attempt<Performed> {
        let renames: Vec<String> = self.renames.drain(..).rev().collect();
        self.session().execute(&renames.join(";")).await?;
        Ok(Performed { origins: self.lineage.finish(), early: self.early, dropped_views: self.dropped_views })
    }
}

/// The transfers, and the columns by which a foreign key could break.
fn transfers<'a>(
    rehearsal: &'a Rehearsal,
    origins: &Origins,
    refusals: &mut Refusals<'_>,
) -> (Vec<Transfer>, Altered<'a>) {
    let Rehearsal { source, after, .. } = rehearsal;
    let leaves = || after.tables.iter().filter(|table| table.holds_rows());
    let columns = leaves().flat_map(|table| origins.altered(table).map(|column| (table.name.clone(), column.clone())));
    let mut altered = Altered { target: after, columns: columns.collect() };
    let mut transfers = Vec::new();
    for table in leaves() {
        let is_lost =
            |value: &Value| matches!(value, Value::Drawn(name) if after.sequences().all(|(_, other, _)| other != name));
        let transfer = origins.transfer(table).and_then(|transfer| {
            let lost = transfer.columns.iter().find(|conversion| is_lost(&conversion.value));
            lost.and_then(|lost| table.column(&lost.column)).map_or(Ok(transfer.clone()), |column| Err(&column.name))
        });
        match transfer {
            Ok(transfer) => transfers.push(Transfer { key: altered.key(source, table), ..transfer }),
            Err(column) => {
                let object = format!("column {} of {}", column.as_str(), table.name.plain());
                refusals.add(&object, "gets its values from an expression or a sequence that it later loses", APART);
            }
        }
    }
    // A deleted row can be any key's parent.
    for table in leaves().filter(|table| transfers.iter().any(|one| one.table == table.name && one.filter.is_some())) {
        altered.columns.extend(table.columns.iter().map(|column| (table.name.clone(), column.name.clone())));
    }
    (transfers, altered)
}

/// The statements that run in the swap.
fn rest(survey: &Survey, sorted: &Sorted, default_schema: &Ident) -> Rest {
    let absorbed = || sorted.absorbed(survey).map(|absorbed| &absorbed.statement);
    let folds_rows = absorbed().any(|statement| statement.row_change().is_some());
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
