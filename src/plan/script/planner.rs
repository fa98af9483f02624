//! Goes through a script: plans each statement, and then runs it on the replica for those that follow.

use std::collections::{BTreeMap, BTreeSet};

use super::big_writes::BigWrites;
use super::citus;
use super::rehearse::{Purpose, Scenery};
use super::shortcut::perform_if_direct;
use super::units::{Script, StatementPlan, Verdict};
use crate::db::{Session, Settings};
use crate::model::Options;
use crate::plan::block::{Setting, Sizes};
use crate::plan::change::plan_in_transaction;
use crate::plan::classify::Planner;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::redirect::search_path;
use crate::plan::report::Plan;
use crate::plan::size::is_big;
use crate::plan::stamp::Stamp;
use crate::schema::Replica;
use crate::sql::{Block, Clause, Ident, Kind, Path, Statement, lasting_settings, mixes_rows_and_ddl};
use crate::{ErrorKind, Result};

/// A transaction can lock only so many tables, so a script that makes more is not run on a replica.
const MOST_NEW_TABLES: usize = 100;
const ON_NEW: &str = "is about a table or view that this script makes";

/// Changes nothing, and leaves the session with the settings that it had.
pub(crate) async fn plan_script(
    session: &mut Session,
    settings: &Settings,
    statements: Vec<Statement>,
    (options, purpose): (&Options, Purpose),
) -> Result<Script> {
    let is_judged = |statement: &Statement| statement.may_read_rows() || matches!(statement.kind, Kind::AlterTable(_));
    let planner = ScriptPlanner {
        base: settings,
        settings: settings.clone(),
        options,
        is_bulk: statements.iter().filter(|statement| statement.creates.is_some()).count() > MOST_NEW_TABLES,
        unjudged_tail: statements.iter().rev().take_while(|statement| !is_judged(statement)).count(),
        scenery: Scenery::new(purpose, options.tuning.rebuild_views),
        created: BTreeMap::new(),
        keyed: BTreeSet::new(),
        big_writes: BigWrites::default(),
    };
    let mut stamp = Stamp::take(session, &statements).await?;
    loop {
        Planner::new(session, &options.tuning).begin().await?;
        let plans = planner.clone().run(session, &statements).await;
        if let Some(plans) = stamp.accept(session, plans).await? {
            return Script::new(statements, plans, options);
        }
    }
}

#[derive(Clone)]
struct ScriptPlanner<'a> {
    /// The settings from before the script.
    base: &'a Settings,
    settings: Settings,
    options: &'a Options,
    /// Whether the script makes more than [`MOST_NEW_TABLES`].
    is_bulk: bool,
    /// How many statements come after the last one whose plan depends on the tables.
    unjudged_tail: usize,
    scenery: Scenery,
    /// The relations that the script has made so far, as it names them, each with the file that made it.
    created: BTreeMap<Path, Option<String>>,
    /// The names of those that it has given a unique index.
    keyed: BTreeSet<Ident>,
    big_writes: BigWrites,
}

impl ScriptPlanner<'_> {
    async fn run(&mut self, session: &mut Session, statements: &[Statement]) -> Result<Vec<StatementPlan>> {
        let mut plans = Vec::new();
        let mut file_start = 0;
        while let Some(rest @ [next, ..]) = statements.get(plans.len()..) {
            if statements.get(file_start).is_some_and(|first| first.location.file != next.location.file) {
                file_start = plans.len();
                // A migration's settings end with its file.
                if self.settings != *self.base {
                    self.end_local_settings(session, &[]).await?;
                }
            }
            // A long script has stretches that never wait for the server, and a signal must be heard in those too.
            tokio::task::coop::consume_budget().await;
            let Some(block) = Block::at_start_of(rest) else {
                plans.push(self.step(session, next, rest, false).await.map_err(|error| error.at(&next.location))?);
                continue;
            };
            plans.extend(Box::pin(self.plan_transaction(session, block, rest)).await?);
            if block.0.iter().any(Statement::is_local_setting) {
                self.end_local_settings(session, statements.get(file_start..plans.len()).unwrap_or_default()).await?;
            }
        }
        Ok(plans)
    }

    /// Each statement's own plan, which is what runs if the transaction is split, and the verdict on the whole.
    async fn plan_transaction(
        &mut self,
        session: &mut Session,
        block: Block<'_>,
        rest: &[Statement],
    ) -> Result<Vec<StatementPlan>> {
        let has_batches = block.changes().any(|one| matches!(one.kind, Kind::Batch));
        if !block.commits() || (block.changes().count() < 2 && !has_batches && !mixes_rows_and_ddl(block.0)) {
            return self.plan_each(session, block.0.len(), rest).await;
        }
        let opening = block.opening();
        let mut plans = self.plan_each(session, opening, rest).await?;
        let (before, body) = (self.clone(), rest.get(opening..).unwrap_or_default());
        session.execute("SAVEPOINT transaction").await?;
        plans.extend(self.plan_each(session, block.0.len() - opening, body).await?);
        if plans.iter().all(|one| one.is_quick) && !mixes_rows_and_ddl(block.0) {
            session.execute("RELEASE transaction").await?;
            return Ok(plans);
        }

        session.execute("ROLLBACK TO transaction").await?;
        let verdict = before.judge_whole(session, block).await?;
        session.undo("transaction").await?;
        *self = Self { created: std::mem::take(&mut self.created), ..before };
        for (index, statement) in body.iter().enumerate().take(block.0.len() - opening) {
            self.take_effect(session, statement, body.get(index..).unwrap_or_default()).await?;
        }
        plans.iter_mut().take(1).for_each(|begin| begin.verdict = Some(verdict.clone()));
        Ok(plans)
    }

    async fn judge_whole(&self, session: &mut Session, block: Block<'_>) -> Result<Verdict> {
        let Some(first) = block.0.iter().find(|own| !own.is_implied) else { return Ok(Verdict::AsWritten) };
        let planned = self.plan(session, block.0).await?;
        let refusal = planned.refusal_under(self.options).map(|refusal| refusal.at(&first.location));
        let plan = Plan { refusal, ..planned.describe(session, first, self.options).await? };
        let plan = Box::new(plan.reworded(|text| self.scenery.to_real(text)));
        Ok(match planned.strategy {
            Strategy::Direct => Verdict::AsWritten,
            Strategy::Blocking { .. } => Verdict::Split(plan),
            _ => Verdict::Whole(plan, planned.tables),
        })
    }

    /// Plans the first `count` of the statements that are left, which are in a transaction, each by itself.
    async fn plan_each(
        &mut self,
        session: &mut Session,
        count: usize,
        rest: &[Statement],
    ) -> Result<Vec<StatementPlan>> {
        let mut plans = Vec::new();
        for (index, statement) in rest.iter().enumerate().take(count) {
            let plan = self.step(session, statement, rest.get(index..).unwrap_or_default(), true).await;
            plans.push(plan.map_err(|error| error.at(&statement.location))?);
        }
        Ok(plans)
    }

    async fn end_local_settings(&mut self, session: &mut Session, done: &[Statement]) -> Result<()> {
        self.settings = self.base.clone();
        self.settings.restore(session).await?;
        Planner::new(session, &self.options.tuning).limit_waits().await?;
        for statement in lasting_settings(done) {
            self.take_effect(session, &statement, &[]).await?;
        }
        Ok(())
    }

    /// `rest` begins with the statement.
    async fn step(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        rest: &[Statement],
        is_in_block: bool,
    ) -> Result<StatementPlan> {
        let is_on_made = statement.target().is_some_and(|target| self.created.contains_key(&target.path));
        let is_settled = self.is_bulk
            && (self.is_on_new(statement) || (statement.creates.is_some() && statement.relations.is_empty()));
        if let Some(new) = &statement.creates
            && !statement.moves_or_renames()
            && self.is_sure_to_make(session, statement, &new.path).await?
        {
            for path in spellings(session, statement, &new.path).await? {
                self.created.insert(path, statement.location.file.clone());
            }
        }
        if matches!(statement.kind, Kind::CreateIndex) && statement.has(Clause::Key) {
            self.keyed.extend(statement.target().map(|target| target.path.name.clone()));
        }
        let refreshes_new = is_on_made && matches!(statement.kind, Kind::Refresh);
        if is_settled || refreshes_new {
            self.scenery.is_uncertain |= is_settled;
            let planned = Planned::new(Strategy::Direct, ON_NEW);
            return Ok(StatementPlan { is_settled: true, ..self.describe(session, statement, planned).await? });
        }
        if is_in_block && self.is_among_new_tables(statement) {
            self.take_effect(session, statement, rest).await?;
            return self.describe(session, statement, Planned::new(Strategy::Direct, ON_NEW)).await;
        }
        if let Some(replica) = self.scenery.replica.as_ref().filter(|_| !self.scenery.is_crowded)
            && let Some(planned) = perform_if_direct(session, replica, statement).await?
        {
            // Other DDL can make a change of type rewrite the table before its turn comes. The guard is enough for a new column.
            let only_adds = statement.only_adds_columns();
            self.scenery.is_crowded = !only_adds && replica.is_full(session).await?;
            let is_settled = only_adds && self.scenery.is_faithful();
            let planned = self.with_real_tables(planned);
            return Ok(StatementPlan { is_settled, ..self.describe(session, statement, planned).await? });
        }
        let planned = self.judge(session, statement).await?;
        let plan = self.describe(session, statement, planned).await?;
        self.take_effect(session, statement, rest).await?;
        Ok(plan)
    }

    /// Whether a transaction that holds the statement can hold nothing but tables that the script makes, and so needs
    /// no rehearsal. That is how a whole folder meets an empty database.
    fn is_among_new_tables(&self, statement: &Statement) -> bool {
        matches!(statement.kind, Kind::AlterTable(_) | Kind::CreateIndex)
            && statement.may_read_rows()
            && !statement.needs_no_transaction()
            && !self.options.tuning.rebuild_views
            && self.scenery.purpose == Purpose::Show
            && self.is_on_new(statement)
            && self.scenery.replica.as_ref().is_some_and(|replica| replica.has_only_new_tables())
    }

    /// Whether the script has made its target. What an earlier migration made is big if all tables are taken for big.
    fn is_on_new(&self, statement: &Statement) -> bool {
        let maker = statement.target().and_then(|target| self.created.get(&target.path));
        maker.is_some_and(|file| !self.options.assumes_large() || *file == statement.location.file)
    }

    async fn is_sure_to_make(&self, session: &mut Session, statement: &Statement, new: &Path) -> Result<bool> {
        let is_view = matches!(statement.kind, Kind::CreateView);
        Ok(!statement.has(Clause::IfNotExists) || (is_view && session.resolve_one(new).await?.is_none()))
    }

    /// Lets the later statements' plans see what this one does, if any may depend on it.
    async fn take_effect(&mut self, session: &mut Session, statement: &Statement, rest: &[Statement]) -> Result<()> {
        // A statement that reads rows has been rehearsed for its own plan.
        let is_shown = self.scenery.purpose == Purpose::Show && (rest.len() > 1 || !statement.may_read_rows());
        match &statement.kind {
            Kind::Setting { name, .. } => self.set(session, statement, name.as_deref()).await,
            Kind::Begin | Kind::Commit => Ok(()),
            _ if statement.is_implied => Ok(()),
            _ if is_shown || rest.len() > self.unjudged_tail + 1 => {
                self.scenery.perform(session, statement, rest).await
            }
            _ => {
                self.scenery.is_uncertain = true;
                Ok(())
            }
        }
    }

    /// Whether `--rewrite` sends the statement through a copy of its table.
    fn is_row_copy(&self, statement: &Statement) -> bool {
        self.options.tuning.rewrite && statement.changes_rows() && !statement.may_read_rows()
    }

    async fn judge(&self, session: &mut Session, statement: &Statement) -> Result<Planned> {
        let needs_server = !statement.relations.is_empty()
            || statement.may_read_rows()
            || statement.dropped().is_some()
            || statement.guards_slow_ddl()
            || self.is_row_copy(statement);
        if statement.is_implied || !needs_server {
            return Ok(Planned::without_server(statement));
        }
        // The replica has no materialized view that is named for its own sake.
        if matches!(statement.kind, Kind::Refresh)
            && statement.target().is_some_and(|view| self.keyed.contains(&view.path.name))
        {
            return Ok(Planned::in_turn());
        }
        if self.scenery.replica.is_some() && statement.may_read_rows() {
            Replica::reserve(session).await?;
        }
        let objection = citus::objection(session, self.scenery.replica.as_ref(), statement).await?;
        let planned = self.plan(session, std::slice::from_ref(statement)).await;
        // A transform never sends the statement, and so can do some things that Citus refuses.
        match planned.and_then(|planned| objection.filter(|_| !planned.rewrites()).map_or(Ok(planned), Err)) {
            Err(error) if self.scenery.is_uncertain && error.kind() == ErrorKind::Failed => Ok(Planned::in_turn()),
            planned => planned,
        }
    }

    /// The plan for a statement or a transaction, as things stand on the replica.
    async fn plan(&self, session: &mut Session, statements: &[Statement]) -> Result<Planned> {
        let Scenery { replica, is_uncertain, .. } = &self.scenery;
        let (tuning, sizes) = (&self.options.tuning, Sizes::of(self.options));
        let setting = Setting { tuning, sizes, outer: replica.as_ref(), is_uncertain: *is_uncertain };
        session.execute("SAVEPOINT judgement").await?;
        let planned = plan_in_transaction(session, &setting, statements).await;
        session.undo("judgement").await?;
        let planned = planned.and_then(|planned| planned.unless_rejected(self.options));
        Ok(self.with_real_tables(planned.map_err(|error| error.reworded(|text| self.scenery.to_real(text)))?))
    }

    fn with_real_tables(&self, mut planned: Planned) -> Planned {
        if let Some(replica) = &self.scenery.replica {
            planned.tables.iter_mut().chain(&mut planned.referrers).for_each(|oid| *oid = replica.real_oid(*oid));
        }
        planned
    }

    async fn describe(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        planned: Planned,
    ) -> Result<StatementPlan> {
        let is_quick = match planned.strategy {
            Strategy::Direct => true,
            _ if self.is_row_copy(statement) || planned.remakes_dependents => false,
            Strategy::Unanalysed => !statement.may_read_rows(),
            _ => self.is_on_small(session, statement, &planned).await?,
        };
        let mut plan = planned.describe(session, statement, self.options).await?;
        if matches!(statement.kind, Kind::NotAnalysed) && !self.is_row_copy(statement) {
            plan.notes.extend(self.big_writes.warning(session, statement, self.options).await?);
        }
        let plan = plan.reworded(|text| self.scenery.to_real(text));
        Ok(StatementPlan { plan, is_quick, is_settled: false, tables: planned.tables, verdict: None })
    }

    /// Whether all the tables that the statement would hold as written are new or small.
    async fn is_on_small(&self, session: &mut Session, statement: &Statement, planned: &Planned) -> Result<bool> {
        let is_new = self.is_on_new(statement);
        let is_measured = !self.options.assumes_large() || (is_new && planned.referrers.is_empty());
        // A batch that is asked for must not depend on the table's size, since it takes its file out of one transaction.
        Ok(is_measured
            && planned.is_size_known
            && !planned.tables.is_empty()
            && (is_new || !matches!(statement.kind, Kind::Batch))
            && !is_big(session, &[planned.tables.as_slice(), &planned.referrers].concat()).await?)
    }

    async fn set(&mut self, session: &mut Session, statement: &Statement, name: Option<&str>) -> Result<()> {
        session.execute("SAVEPOINT setting").await?;
        match session.execute(&format!("{}\n; RELEASE setting", statement.for_session())).await {
            Ok(_) => self.settings = self.settings.after_set(session, name).await?,
            Err(_) if self.scenery.is_uncertain => session.undo("setting").await?,
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// The ways in which later statements can name a new relation.
async fn spellings(session: &mut Session, statement: &Statement, new: &Path) -> Result<Vec<Path>> {
    let current = search_path(session).await?.into_iter().next().filter(|_| !statement.has(Clause::Temporary));
    let other = match &new.schema {
        None => current,
        Some(schema) if Some(schema) == current.as_ref() => None,
        Some(schema) => Some(schema.clone()),
    };
    Ok(vec![new.clone(), Path { schema: other, name: new.name.clone() }])
}
