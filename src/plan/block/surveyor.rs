//! Goes through a transaction on a replica, and weighs each statement as if it ran alone.

use std::collections::BTreeSet;

use super::effects::Effects;
use super::setting::Setting;
use super::stop::{APART, Attempt, Stop, describe};
use super::survey::{Survey, Surveyed, Weight};
use super::trees::{Tree, is_part_of_table};
use crate::db::{Relation, Session};
use crate::model::{Obstacle, Recipe, Step};
use crate::plan::access::Access;
use crate::plan::classify::Planner;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::redirect::{redirect, search_replica_first};
use crate::plan::script_replica::ScriptReplica;
use crate::sql::{Clause, Kind, Name, Path, Renamer, Statement, Verb, qualified};
use crate::{ErrorKind, Result};

const UNKNOWN_CHOICE: &str = "may hold a big table, by a choice that cannot be known beforehand";

impl Survey {
    /// Leaves the transaction dirty.
    pub async fn take(session: &mut Session, setting: &Setting<'_>, statements: Vec<Statement>) -> Attempt<Self> {
        let guarded = statements.iter().flat_map(Statement::guarded_statements);
        let all: Vec<Statement> = statements.iter().cloned().chain(guarded).collect();
        let Some(replica) = ScriptReplica::make(session, &all).await? else {
            let Some(first) = all.iter().find(|statement| statement.may_read_rows()) else {
                return Ok(Self::empty());
            };
            let cause = "is in a transaction that reaches more tables than the server can lock at once";
            return Err(Stop::at(first, cause));
        };
        let frees_names = |statement: &Statement| {
            statement.verb != Verb::Create && statement.has_any(&[Clause::Drop, Clause::Rename])
        };
        let avoids_names = all.iter().any(frees_names);
        let is_uncertain = replica.has_flaws();
        let mut surveyor = Surveyor {
            setting,
            replica: &replica,
            survey: Self::empty(),
            avoids_names,
            is_uncertain,
            filled: BTreeSet::new(),
        };
        for (index, statement) in statements.iter().enumerate() {
            if surveyor.unfold(session, statement, statements.split_at(index + 1).1).await? {
                surveyor.survey.is_unfolded = true;
            } else {
                surveyor.add(session, statement.clone()).await?;
            }
        }
        let mut survey = surveyor.survey;
        survey.find_reaches(session).await?;
        let mut made_later = BTreeSet::new();
        for surveyed in survey.statements.iter_mut().rev() {
            surveyed.is_made_again =
                surveyed.statement.dropped().is_some_and(|gone| made_later.contains(&gone.path.name));
            made_later.extend(surveyed.statement.made().map(|made| made.path.name));
        }
        Ok(survey)
    }
}

pub(super) struct Surveyor<'a> {
    pub setting: &'a Setting<'a>,
    pub replica: &'a ScriptReplica,
    pub survey: Survey,
    avoids_names: bool,
    /// Whether the replica may differ from what the real tables would be by now.
    pub is_uncertain: bool,
    /// The new relations that have been filled from a big table.
    pub filled: BTreeSet<u32>,
}

impl Surveyor<'_> {
    pub async fn add(&mut self, session: &mut Session, statement: Statement) -> Attempt<()> {
        let mut surveyed = Surveyed::new(statement);
        if surveyed.statement.is_implied {
            self.survey.statements.push(surveyed);
            return Ok(());
        }
        session.execute("SAVEPOINT weighing").await?;
        let weighed = self.weigh(session, &mut surveyed).await;
        session.undo("weighing").await?;
        self.find_targets(session, &mut surveyed).await?;
        let renamer = self.replica.renamer();
        match weighed.map_err(|error| error.reworded(|text| renamer.to_real_prose(text))) {
            // The views are in its way on this replica. The copy's own rehearsal takes them away.
            Ok(()) if matches!(surveyed.weight, Weight::RewriteAmongViews) => self.is_uncertain = true,
            Ok(()) => self.perform(session, &surveyed.statement).await?,
            Err(error) if !self.is_uncertain && error.kind() == ErrorKind::Failed => {
                return Err(error.at(&surveyed.statement.location).into());
            }
            Err(error) => {
                let is_big = surveyed.tables.iter().any(|tree| self.survey.trees.big.contains(tree));
                surveyed.weight = if is_big { Weight::Rewrite } else { Weight::Light };
                self.doubt(Stop::failed(&surveyed.statement, error, str::to_owned))?;
            }
        }
        if surveyed.statement.makes_relation() {
            self.find_targets(session, &mut surveyed).await?;
        }
        self.weigh_move(session, &mut surveyed).await?;
        self.survey.statements.push(surveyed);
        Ok(())
    }

    fn doubt(&mut self, stop: Stop) -> Attempt<()> {
        let Stop::Doubt(obstacle) = stop else { return Err(stop) };
        self.survey.doubt.get_or_insert(obstacle);
        self.is_uncertain = true;
        Ok(())
    }

    async fn weigh(&mut self, session: &mut Session, surveyed: &mut Surveyed) -> Result<()> {
        let statement = &surveyed.statement;
        let is_parsed = !statement.relations.is_empty();
        let named =
            if is_parsed { self.mentioned(session, statement).await? } else { self.worded(session, statement).await? };
        for (index, relation) in named.iter().enumerate() {
            let Some(tree) = self.tree_of(session, relation.as_ref()).await? else { continue };
            surveyed.tables.insert(tree);
            if is_parsed && index == 0 && statement.creates.is_none() | statement.moves_or_renames() {
                surveyed.subject = Some(tree);
            }
        }
        surveyed.effects = Effects::of(session, statement).await?;
        // A materialized view is in no tree, and may be big all the same.
        let is_new = |relation: &Relation| relation.kind != 'm' || self.replica.source_of(relation).is_none();
        let is_on_new_table =
            is_parsed && surveyed.tables.is_empty() && named.iter().all(|found| found.as_ref().is_some_and(is_new));
        if statement.may_read_rows() && (!is_on_new_table || matches!(statement.kind, Kind::Blocking { .. })) {
            let mut planner = Planner::new(session, self.setting.tuning);
            planner.avoids_names = self.avoids_names;
            let planned = self.replica.plan(&mut planner, statement).await?;
            surveyed.weight = self.weight_of(session, statement, planned).await?;
        } else if statement.is_query() {
            self.weigh_query(session, surveyed).await?;
        } else if statement.verb.runs_routine() && self.any_is_big(&surveyed.tables) {
            surveyed.weight = match statement.guards_slow_ddl() {
                true => Weight::Impossible(vec![Obstacle::new(
                    describe(statement),
                    UNKNOWN_CHOICE,
                    "Take the statements out of the DO block.",
                )]),
                false => Weight::Rows,
            };
        }
        if let Effects::Known(code) = &surveyed.effects {
            for table in &code.reads {
                surveyed.tables.insert(self.survey.trees.of(session, self.setting, *table).await?);
            }
        }
        Ok(())
    }

    async fn mentioned(&self, session: &mut Session, statement: &Statement) -> Result<Vec<Option<Relation>>> {
        let aimed = statement.rewritten(&self.replica.aim(session, statement).await?.0)?;
        session.resolve(aimed.paths()).await
    }

    /// What the words of a statement that is not parsed could stand for.
    async fn worded(&self, session: &mut Session, statement: &Statement) -> Result<Vec<Option<Relation>>> {
        let renamer = self.replica.renamer();
        let words = statement.possible_relations();
        let mut paths: Vec<Path> = words.into_iter().map(|name| Path { schema: None, name }).collect();
        let texts = format!("{}\n{}", statement.sql, statement.sql.replace(['$', '\''], " "));
        let names: BTreeSet<Name> =
            qualified(&redirect(session, renamer, &texts, &[]).await?).into_iter().map(|found| found.name).collect();
        paths.extend(names.iter().map(Path::from));
        search_replica_first(session, renamer, None).await?;
        session.resolve(paths).await
    }

    pub async fn tree_of(&mut self, session: &mut Session, relation: Option<&Relation>) -> Result<Option<Tree>> {
        let part = relation.filter(|relation| is_part_of_table(relation));
        match part.and_then(|part| self.replica.source_of(part)) {
            Some(table) => self.survey.trees.of(session, self.setting, table).await.map(Some),
            None => Ok(None),
        }
    }

    pub fn any_is_big(&self, trees: &BTreeSet<Tree>) -> bool {
        !trees.is_disjoint(&self.survey.trees.big)
    }

    async fn weight_of(&mut self, session: &mut Session, statement: &Statement, planned: Planned) -> Result<Weight> {
        let mut trees = BTreeSet::new();
        for table in planned.tables.iter().chain(&planned.referrers) {
            if let Some(real) = self.replica.source_of_table(session, *table).await? {
                trees.insert(self.survey.trees.of(session, self.setting, real).await?);
            }
        }
        let is_small = planned.is_size_known && !planned.tables.is_empty() && !self.any_is_big(&trees);
        let impossible = |cause: &str| Obstacle::new(describe(statement), cause, APART);
        let is_brief = |step: &Step| matches!(step, Step::DropIndex { .. } | Step::Detach { .. });
        let runs_alone = matches!(statement.kind, Kind::Cluster { .. } | Kind::Refresh);
        Ok(match planned.strategy {
            _ if matches!(statement.kind, Kind::Batch) => {
                Weight::Impossible(vec![impossible("is to run in batches, each of which commits")])
            }
            Strategy::Transform(_) if planned.remakes_dependents => Weight::RewriteAmongViews,
            Strategy::Direct | Strategy::Unanalysed | Strategy::Batches(_) => Weight::Light,
            _ if is_small && !planned.remakes_dependents => Weight::Light,
            Strategy::Recipe(_) | Strategy::Transform(_) if runs_alone => {
                Weight::Impossible(vec![impossible("can run online only by itself")])
            }
            Strategy::Recipe(recipe) if recipe.steps.iter().all(is_brief) => Weight::Light,
            Strategy::Recipe(recipe) if recipe.steps.iter().any(|step| matches!(step, Step::Reindex { .. })) => {
                Weight::Impossible(vec![impossible("rebuilds an index, which cannot be undone")])
            }
            Strategy::Recipe(recipe) => Weight::Prepared(with_real_names(&recipe, self.replica.renamer())?),
            Strategy::Transform(_) => Weight::Rewrite,
            Strategy::Blocking { obstacles, .. } => {
                let real = |text: &String| self.replica.to_real(text);
                let others =
                    obstacles.iter().map(|other| Obstacle::new(real(&other.object), real(&other.cause), &other.remedy));
                let remedy = if obstacles.is_empty() { APART } else { "That cannot be done online for this reason:" };
                let own = Obstacle::new(describe(statement), real(&planned.reason), remedy);
                Weight::Impossible(std::iter::once(own).chain(others).collect())
            }
        })
    }

    async fn weigh_query(&mut self, session: &mut Session, surveyed: &mut Surveyed) -> Result<()> {
        let renamer = self.replica.renamer();
        let sql = redirect(session, renamer, &surveyed.statement.sql, &[]).await?;
        if !surveyed.statement.relations.is_empty() {
            search_replica_first(session, renamer, None).await?;
        }
        session.execute("SAVEPOINT access").await?;
        let access = Access::of(session, &sql).await;
        session.undo("access").await?;
        let access = match access {
            Ok(access) => access,
            Err(error) if !self.is_uncertain && error.is_about_names() => return Err(error),
            // It may need what could not be made on the replica.
            Err(error) if !error.is_transient() && !self.any_is_big(&surveyed.tables) => {
                surveyed.effects = Effects::Unknown("cannot be planned beforehand".to_owned());
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        let mut others = Vec::new();
        for name in &access.written {
            if self.trees_of(session, std::slice::from_ref(name)).await?.is_empty() {
                others.push(name);
            }
        }
        surveyed.effects = Effects::of_query(session, &surveyed.statement, &access, &others).await?;
        let (written, scanned) =
            (self.trees_of(session, &access.written).await?, self.trees_of(session, &access.scanned).await?);
        let looked_up = self.trees_of(session, &access.looked_up).await?;
        surveyed.subject = written.first().copied().filter(|_| access.written.len() == 1);
        let is_to_be_copied =
            self.setting.tuning.rewrite && surveyed.statement.changes_rows() && self.any_is_big(&written);
        let scans_filled =
            session.resolve(&access.scanned).await?.iter().flatten().any(|one| self.filled.contains(&one.oid));
        if is_to_be_copied || scans_filled || self.any_is_big(&scanned) {
            surveyed.weight = Weight::Rows;
        }
        // What a SELECT does through its functions, only its words can show.
        if surveyed.statement.verb != Verb::Select {
            surveyed.tables.clear();
        }
        surveyed.tables.extend(written.into_iter().chain(scanned).chain(looked_up));
        Ok(())
    }

    async fn trees_of(&mut self, session: &mut Session, tables: &[Name]) -> Result<BTreeSet<Tree>> {
        let mut trees = BTreeSet::new();
        for relation in session.resolve(tables.iter()).await? {
            trees.extend(self.tree_of(session, relation.as_ref()).await?);
        }
        Ok(trees)
    }

    async fn perform(&mut self, session: &mut Session, statement: &Statement) -> Attempt<()> {
        if self.replica.is_full(session).await? {
            self.is_uncertain = true;
            return Ok(());
        }
        session.execute("SAVEPOINT performance").await?;
        match perform(session, self.replica, statement).await {
            Ok(is_done) => {
                self.is_uncertain |= !is_done;
                Ok(session.execute("RELEASE performance").await.map(drop)?)
            }
            Err(error) => {
                session.undo("performance").await?;
                let was_uncertain = std::mem::replace(&mut self.is_uncertain, true);
                let stop = Stop::failed(statement, error, |text| self.replica.to_real(text));
                if was_uncertain && matches!(stop, Stop::Doubt(_)) { Ok(()) } else { self.doubt(stop) }
            }
        }
    }
}

/// Gives the statement its effect on the replica's definition, and says whether that was possible.
pub(super) async fn perform(session: &mut Session, replica: &ScriptReplica, statement: &Statement) -> Result<bool> {
    let verb = statement.verb;
    let is_inert =
        matches!(verb, Verb::Analyze | Verb::Lock | Verb::Reset | Verb::Insert | Verb::Update | Verb::Delete);
    if statement.is_implied || is_inert || verb.annotates() || verb.sets() {
        return Ok(true);
    }
    if statement.fills_new_relation() && statement.understood && statement.makes_relation() {
        return replica.make_empty(session, statement).await;
    }
    // The real tables keep a type from being dropped, so it is only renamed.
    if let Some(dropped) =
        statement.dropped().filter(|object| object.kind.is_type() && !statement.has(Clause::IfExists))
    {
        let aside = format!("recast_dropped_{}", uuid::Uuid::new_v4().simple());
        session.execute(&format!("ALTER {} {} RENAME TO {aside}", dropped.kind, dropped.path)).await?;
        return Ok(!statement.has(Clause::Cascade));
    }
    Ok(statement.kind.leaves_definitions()
        || (ScriptReplica::is_safe(statement) && replica.perform(session, statement).await?))
}

fn with_real_names(recipe: &Recipe, renamer: &Renamer) -> Result<Recipe> {
    let real = |text: &str| {
        renamer.real_schema(text).map_or_else(|| renamer.to_real_quoted(text), |schema| schema.as_str().to_owned())
    };
    recipe.reworded(&real)
}
