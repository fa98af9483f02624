//! Runs on the replica the statements that a copy takes in.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::early::{check_event_triggers, check_readers};
use super::lineage::{Lineage, Origins, Step};
use super::new_objects::name_of;
use super::sort::{Part, Sorted};
use super::stop::{Attempt, Stop};
use super::survey::{Survey, Surveyed, Weight};
use crate::db::{Relation, Session};
use crate::model::{Constants, schemas};
use crate::plan::blueprint::Evaluator;
use crate::plan::redirect::{redirect, search_replica_first};
use crate::plan::rehearsal::{Rehearsal, name_check_as_citus};
use crate::schema::default_privileges;
use crate::sql::{Clause, Ident, Kind, Name, ObjectKind, Statement, Subject, Verb, splice};

/// What running the statements on the replica has shown.
pub(super) struct Performed {
    pub origins: Origins,
    pub premises: Vec<String>,
    /// A query for the number of rows that the last UPDATE, DELETE or INSERT writes.
    pub last_count: Option<String>,
    pub early: Vec<String>,
    /// Those of the early statements that make an object, aimed at the replica.
    pub definitions: Vec<String>,
    pub dropped_views: Vec<Name>,
    /// The views that have been made, by OID, each with its name and whether it is to be filled.
    pub views: BTreeMap<u32, (Ident, bool)>,
}

/// Runs the statements until the names that the server chooses are those that it would choose in the real schemas.
pub(super) async fn perform(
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
        let tables = performer.lineage.tables();
        let performed = performer.finish().await?;
        if rehearsal.conclude(session, &mut placed, &tables).await? {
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
    definitions: Vec<String>,
    views: BTreeMap<u32, (Ident, bool)>,
    /// Statements that give the renamed tables their names back, since they get their new ones in the swap.
    renames: Vec<String>,
    dropped_views: Vec<Name>,
    has_renamed: bool,
}

impl<'a> Performer<'a> {
    fn new(lineage: Lineage<'a>, rehearsal: &'a Rehearsal, made: &'a Ident, default_schema: &'a Ident) -> Self {
        let (early_names, early, definitions, views, renames, dropped_views, has_renamed) = Default::default();
        Self {
            lineage,
            rehearsal,
            made,
            default_schema,
            early_names,
            early,
            definitions,
            views,
            renames,
            dropped_views,
            has_renamed,
        }
    }

    fn session(&mut self) -> &mut Session {
        self.lineage.evaluator.session
    }

    async fn perform(&mut self, one: &Surveyed, part: Part) -> Attempt<()> {
        let statement = &one.statement;
        match part {
            Part::Moot => Ok(()),
            Part::Late => {
                self.lineage.outdated.extend(statement.subject().map(|object| object.path.name));
                Ok(())
            }
            Part::Early => self.make_early(statement).await,
            Part::LateAndRehearsed if statement.sets_replication_role() => {
                Ok(self.session().execute(&statement.sql).await.map(drop)?)
            }
            Part::LateAndRehearsed if !statement.renames_table() => self.drop_copies(statement).await,
            Part::Absorbed if matches!(one.weight, Weight::RewriteAmongViews) => {
                self.absorb_among_views(statement).await
            }
            Part::Absorbed if statement.makes_relation() => self.make_relation(statement).await,
            Part::Absorbed if one.moves.fills => self.fill(statement).await,
            Part::Absorbed | Part::LateAndRehearsed => {
                self.has_renamed |= statement.moves_or_renames();
                self.absorb(statement).await?;
                if part == Part::Absorbed && statement.renames_table() {
                    // The shadow is made under its last name.
                    self.renames.pop();
                }
                Ok(())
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
        if aimed.verb == Verb::Drop && statement.defines_view() {
            self.views.retain(|oid, _| relations.iter().flatten().all(|view| view.oid != *oid));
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
        if let Some(new) = statement.new_name().filter(|_| statement.renames_table()) {
            self.renames.push(format!("ALTER TABLE {}.{new} RENAME TO {}", target.name.schema, target.name.name));
        }
        match aimed.kind {
            Kind::AlterTable(_) => self.lineage.alter(step).await,
            _ => Ok(self.session().execute(&aimed.sql).await.map(drop)?),
        }
    }

    /// Makes a table or a view beside the copies.
    async fn make_relation(&mut self, statement: &Statement) -> Attempt<()> {
        let aimed = self.aim(statement).await?;
        let (Some(real), Some(new), Some(kind)) = (&statement.creates, &aimed.creates, statement.object) else {
            return Ok(());
        };
        let real = name_of(&Subject { kind, path: real.path.clone(), span: real.span.clone() }, self.default_schema);
        let scratch = self.rehearsal.replica.renamer.scratch(&real);
        let named = |name: &Name| splice(&aimed.without_data(), vec![(new.span.clone(), name.to_string())]);
        let beside_real = named(&Name::new(&real.schema, format!("new_{}", Uuid::new_v4().simple())));
        let made = Subject { kind, path: new.path.clone(), span: new.span.clone() };
        check_event_triggers(self.session(), (statement, &made), (&beside_real, &named(&scratch))).await?;
        self.session().execute(&named(&scratch)).await?;
        let Some(relation) = self.session().resolve([&scratch]).await?.pop().flatten() else { return Ok(()) };
        if kind != ObjectKind::Table {
            self.views.insert(relation.oid, (real.name, statement.fills_new_relation()));
            return Ok(());
        }
        check_readers(self.session(), statement).await?;
        self.lineage.add_table(relation.oid).await?;
        let step = Step { statement, aimed: &aimed, table: (relation.oid, &scratch) };
        match aimed.row_move() {
            Some(moved) => self.lineage.fill_table(step, &moved).await,
            None => Ok(()),
        }
    }

    /// Takes in an `INSERT … SELECT`, or the `REFRESH` of a new materialized view.
    async fn fill(&mut self, statement: &Statement) -> Attempt<()> {
        let aimed = self.aim(statement).await?;
        let moved = aimed.row_move();
        let target = moved.iter().map(|moved| &moved.into).chain(aimed.paths());
        let Some(Some(target)) = self.session().resolve(target).await?.into_iter().next() else { return Ok(()) };
        let Some(moved) = moved else {
            self.views.entry(target.oid).and_modify(|(_, is_filled)| *is_filled = !statement.has(Clause::NoData));
            return Ok(());
        };
        self.session().execute(&format!("EXPLAIN {}", aimed.sql)).await?;
        self.lineage.fill_table(Step { statement, aimed: &aimed, table: (target.oid, &target.name) }, &moved).await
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
        self.definitions.push(named(&aside));
        statements.push(named(&aside));
        self.early.extend(statements.iter().map(|sql| self.rehearsal.replica.renamer.to_real_quoted(sql)));
        self.early_names.push((real, aside));
        Ok(())
    }

    /// Drops those of the views or tables that the replica has.
    async fn drop_copies(&mut self, statement: &Statement) -> Attempt<()> {
        let aimed = self.aim(statement).await?;
        let views_before = self.remaining_views().await?;
        for relation in self.session().resolve(aimed.paths()).await?.into_iter().flatten() {
            if self.rehearsal.before.tables.iter().any(|table| table.oid == relation.oid) {
                return Err(Stop::at(statement, "drops a table that an earlier statement has the copy change"));
            }
            if self.is_scratch(&relation) {
                let kind = if relation.is_table() { "TABLE" } else { "VIEW" };
                self.session().execute(&format!("DROP {kind} IF EXISTS {} CASCADE", relation.name)).await?;
            }
        }
        let views_left = self.remaining_views().await?;
        self.dropped_views.extend(views_before.difference(&views_left).cloned());
        Ok(())
    }

    /// The real names of the views whose copies are still there.
    async fn remaining_views(&mut self) -> Attempt<BTreeSet<Name>> {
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
        let Self { lineage, early, definitions, dropped_views, views, .. } = self;
        let (origins, premises, last_count) = lineage.finish();
        Ok(Performed { origins, premises, last_count, early, definitions, dropped_views, views })
    }
}
