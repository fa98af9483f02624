//! Goes through a script: plans each statement, and then runs it on the replica for those that follow.

use std::collections::{BTreeMap, BTreeSet};

use super::big_writes::BigWrites;
use super::citus;
use super::shortcut::perform_if_direct;
use super::transaction::{self, Verdict};
use crate::db::{Session, Settings};
use crate::error::SqlState;
use crate::model::Options;
use crate::plan::classify::Planner;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::redirect::{redirect, search_path, search_replica_first};
use crate::plan::report::{Class, Plan};
use crate::plan::script_replica::ScriptReplica;
use crate::plan::size::{SMALL, size_of};
use crate::plan::stamp::Stamp;
use crate::schema::{Replica, family};
use crate::sql::{Block, Ident, Kind, Path, Statement, lasting_settings, mixes_rows_and_ddl, significant, wrapped};
use crate::{Error, ErrorKind, Result};

/// A transaction can lock only so many tables, so a script that makes more is not run on a replica.
const MOST_NEW_TABLES: usize = 100;

/// A script with more queries than this names its rows one by one, and the server is not asked about the rest.
const MOST_QUERIES: usize = 1000;
/// The errors that a replica which lacks nothing gives only where the real tables would.
const WRONG_NAMES: [SqlState; 5] = [
    SqlState::DuplicateColumn,
    SqlState::DuplicateObject,
    SqlState::DuplicateTable,
    SqlState::UndefinedColumn,
    SqlState::UndefinedTable,
];

/// Why a script is planned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The server will soon judge each statement, so only those that a later plan depends on are tried.
    Run,
    /// Every statement is tried, and the plan fails where the run would on the schema alone.
    Show,
}

/// The plan for one of a script's statements.
#[derive(Debug, Clone)]
pub(crate) struct StatementPlan {
    pub plan: Plan,
    /// Whether it can run as written with no long stall, because it is direct or its tables are small.
    pub is_quick: bool,
    /// Whether it need not be planned again, because it is about a table that the script makes.
    pub is_settled: bool,
    /// The real tables that it would copy, index or alter.
    pub tables: Vec<u32>,
    /// For a `BEGIN`, what becomes of its transaction, if that has several changes.
    pub verdict: Option<Verdict>,
}

/// Changes nothing, and leaves the session with the settings that it had.
pub(crate) async fn plan_script(
    session: &mut Session,
    settings: &Settings,
    statements: &[Statement],
    (options, purpose): (&Options, Purpose),
) -> Result<Vec<StatementPlan>> {
    let creations = statements.iter().filter_map(|statement| Some(statement.creates.as_ref()?.path.name.clone()));
    let is_bulk = creations.count() > MOST_NEW_TABLES;
    let is_judged = |one: &Statement| one.may_read_rows() || matches!(one.kind, Kind::AlterTable(_));
    let unjudged_tail = statements.iter().rev().take_while(|one| !is_judged(one)).count();
    let mut stamp = Stamp::take(session, statements).await?;
    loop {
        Planner::new(session, &options.tuning).begin().await?;
        let plans = ScriptPlanner { purpose, is_bulk, unjudged_tail, ..ScriptPlanner::new(settings, options) }
            .run(session, statements)
            .await;
        if let Some(plans) = stamp.accept(session, plans).await? {
            return Ok(plans);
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
    purpose: Purpose,
    /// How many statements come after the last one whose plan depends on the tables.
    unjudged_tail: usize,
    /// How many queries the server has been asked about.
    queries: usize,
    replica: Option<ScriptReplica>,
    /// Whether a replica would take too much of the server's lock table, or more of it.
    is_crowded: bool,
    /// The relations that the script has made so far, as it names them, each with the file that made it.
    created: BTreeMap<Path, Option<String>>,
    /// The names of those that it has given a unique index.
    keyed: BTreeSet<Ident>,
    /// Whether an earlier statement could not be run, so that an error may be only ours.
    is_uncertain: bool,
    big_writes: BigWrites,
}

impl<'a> ScriptPlanner<'a> {
    fn new(base: &'a Settings, options: &'a Options) -> Self {
        Self {
            base,
            settings: base.clone(),
            options,
            is_bulk: false,
            purpose: Purpose::Run,
            unjudged_tail: 0,
            queries: 0,
            replica: None,
            is_crowded: false,
            created: BTreeMap::new(),
            keyed: BTreeSet::new(),
            is_uncertain: false,
            big_writes: BigWrites::default(),
        }
    }

    async fn run(&mut self, session: &mut Session, statements: &[Statement]) -> Result<Vec<StatementPlan>> {
        let mut plans = Vec::new();
        while let Some(rest) = statements.get(plans.len()..).filter(|rest| !rest.is_empty()) {
            let file = |one: Option<&Statement>| one.map(|one| one.location.file.clone());
            let (done, _) = statements.split_at(plans.len());
            if self.settings != *self.base && !done.is_empty() && file(done.last()) != file(rest.first()) {
                // A migration's settings end with its file.
                self.end_local_settings(session, &[]).await?;
            }
            // A long script has stretches that never wait for the server, and a signal must be heard in those too.
            tokio::task::coop::consume_budget().await;
            match Block::at_start_of(rest) {
                Some(block) => {
                    plans.extend(Box::pin(self.plan_transaction(session, block, rest)).await?);
                    if block.0.iter().any(Statement::is_local_setting) {
                        let (done, _) = statements.split_at(plans.len());
                        let start = done
                            .iter()
                            .rposition(|one| file(Some(one)) != file(done.last()))
                            .map_or(0, |last| last + 1);
                        self.end_local_settings(session, done.split_at(start).1).await?;
                    }
                }
                None => plans.extend(self.plan_each(session, 1, rest).await?),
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
        if !block.commits() || (block.changes().count() < 2 && !has_batches) {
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
        let verdict =
            transaction::judge(session, self.options, (before.replica.as_ref(), before.is_uncertain), block).await?;
        session.undo("transaction").await?;
        *self = Self { created: std::mem::take(&mut self.created), ..before };
        for (index, statement) in body.iter().enumerate().take(block.0.len() - opening) {
            self.take_effect(session, statement, body.get(index..).unwrap_or_default()).await?;
        }
        plans.iter_mut().take(1).for_each(|begin| begin.verdict = Some(verdict.clone()));
        Ok(plans)
    }

    /// Plans the first `count` of the statements that are left, each by itself.
    async fn plan_each(
        &mut self,
        session: &mut Session,
        count: usize,
        rest: &[Statement],
    ) -> Result<Vec<StatementPlan>> {
        let mut plans = Vec::new();
        for (index, statement) in rest.iter().enumerate().take(count) {
            let plan = self.step(session, statement, rest.get(index..).unwrap_or_default()).await;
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
        if statement.says(&["create", "unique", "index"]) {
            self.keyed.extend(statement.target().map(|target| target.path.name.clone()));
        }
        let refreshes_new = is_on_made && matches!(statement.kind, Kind::Refresh);
        if is_settled || refreshes_new {
            self.is_uncertain |= is_settled;
            let planned = Planned::new(Strategy::Direct, "is about a table or view that this script makes");
            let plan = planned.describe(statement, 0, self.options);
            return Ok(StatementPlan { plan, is_quick: true, is_settled: true, tables: Vec::new(), verdict: None });
        }
        if let Some(replica) = self.replica.as_ref().filter(|_| !self.is_crowded)
            && let Some(planned) = perform_if_direct(session, replica, statement).await?
        {
            self.is_crowded = replica.is_full(session).await?;
            return self.describe(session, statement, planned).await;
        }
        let plan = match self.options.tuning.rewrite && statement.changes_rows() && !statement.may_read_rows() {
            true => self.judge_rewrite(session, statement).await?,
            false => self.judge(session, statement).await?,
        };
        self.take_effect(session, statement, rest).await?;
        Ok(plan)
    }

    /// Whether the script has made its target. What an earlier migration made is big if all tables are taken for big.
    fn is_on_new(&self, statement: &Statement) -> bool {
        let maker = statement.target().and_then(|target| self.created.get(&target.path));
        maker.is_some_and(|file| !self.options.assumes_large() || *file == statement.location.file)
    }

    async fn is_sure_to_make(&self, session: &mut Session, statement: &Statement, new: &Path) -> Result<bool> {
        let is_view = matches!(statement.kind, Kind::CreateView);
        Ok(!statement.says(&["if", "not", "exists"]) || (is_view && session.resolve_one(new).await?.is_none()))
    }

    /// It is planned as a transaction of its own.
    async fn judge_rewrite(&mut self, session: &mut Session, statement: &Statement) -> Result<StatementPlan> {
        session.execute("SAVEPOINT judgement").await?;
        let outer = (self.replica.as_ref(), self.is_uncertain);
        let verdict = transaction::judge(session, self.options, outer, Block(&wrapped(statement)?)).await?;
        session.undo("judgement").await?;
        let (plan, tables) = match verdict {
            Verdict::Quick => return self.judge(session, statement).await,
            Verdict::Whole(plan, tables) => (*plan, tables),
            Verdict::Split(plan) => (*plan, Vec::new()),
        };
        Ok(StatementPlan { plan, is_quick: false, is_settled: false, tables, verdict: None })
    }

    /// Lets the later statements' plans see what this one does, if any may depend on it.
    async fn take_effect(&mut self, session: &mut Session, statement: &Statement, rest: &[Statement]) -> Result<()> {
        // A statement that reads rows has been rehearsed for its own plan.
        let is_shown = self.purpose == Purpose::Show && (rest.len() > 1 || !statement.may_read_rows());
        match &statement.kind {
            Kind::Setting { name, .. } => self.set(session, statement, name.as_deref()).await,
            Kind::Begin | Kind::Commit => Ok(()),
            _ if statement.is_implied => Ok(()),
            _ if is_shown || rest.len() > self.unjudged_tail + 1 => self.perform(session, statement, rest).await,
            _ => {
                self.is_uncertain = true;
                Ok(())
            }
        }
    }

    async fn judge(&mut self, session: &mut Session, statement: &Statement) -> Result<StatementPlan> {
        let planned = if statement.is_implied
            || (statement.relations.is_empty() && !statement.may_read_rows() && statement.subject_of("drop").is_none())
        {
            Planned::without_server(statement)
        } else if matches!(statement.kind, Kind::Refresh)
            && statement.target().is_some_and(|view| self.keyed.contains(&view.path.name))
        {
            // The replica has no materialized view that is named for its own sake.
            Planned::in_turn()
        } else {
            if self.replica.is_some() && statement.may_read_rows() {
                Replica::reserve(session).await?;
            }
            session.execute("SAVEPOINT judgement").await?;
            let planned = self.plan(session, statement).await;
            session.undo("judgement").await?;
            match planned {
                Err(error) if self.is_uncertain && error.kind() == ErrorKind::Failed => Planned::in_turn(),
                planned => planned.map_err(|error| error.reworded(|text| self.to_real(text)))?,
            }
        };
        self.describe(session, statement, planned).await
    }

    async fn describe(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        planned: Planned,
    ) -> Result<StatementPlan> {
        let real = |oid: &u32| self.replica.as_ref().map_or(*oid, |replica| replica.real_oid(*oid));
        let (mut rows, total) = match planned.class() {
            Class::Direct => (0, 0),
            _ => size_of(session, &planned.tables.iter().map(real).collect::<Vec<_>>()).await?,
        };
        if !planned.referrers.is_empty() {
            let referrers = family(session, &planned.referrers.iter().map(real).collect::<Vec<_>>()).await?;
            rows += size_of(session, &Vec::from_iter(referrers)).await?.0;
        }
        let is_unknown = matches!(planned.strategy, Strategy::Unanalysed) && statement.may_read_rows();
        let is_new = self.is_on_new(statement);
        let is_measured = !self.options.assumes_large() || (is_new && planned.referrers.is_empty());
        let is_small = planned.is_size_known && !planned.tables.is_empty() && rows < SMALL && is_measured;
        // A batch that is asked for must not depend on the table's size, since it takes its file out of one transaction.
        let is_small = is_small && (is_new || !matches!(statement.kind, Kind::Batch));
        let is_quick = !is_unknown && !planned.remakes_dependents && (planned.class() == Class::Direct || is_small);
        let mut plan = planned.describe(statement, total, self.options).reworded(|text| self.to_real(text));
        if matches!(statement.kind, Kind::NotAnalysed) {
            plan.notes.extend(self.big_writes.warning(session, statement, self.options).await?);
        }
        Ok(StatementPlan {
            plan,
            is_quick,
            is_settled: false,
            tables: planned.tables.iter().map(real).collect(),
            verdict: None,
        })
    }

    async fn plan(&self, session: &mut Session, statement: &Statement) -> Result<Planned> {
        let objection = citus::objection(session, self.replica.as_ref(), statement).await?;
        let mut planner = Planner::new(session, &self.options.tuning);
        let planned = match &self.replica {
            Some(replica) => replica.plan(&mut planner, statement).await?,
            None => planner.plan_in_transaction(std::slice::from_ref(statement)).await?,
        };
        // A transform never sends the statement, and so can do some things that Citus refuses.
        objection.filter(|_| !planned.rewrites()).map_or(Ok(planned), Err)
    }

    async fn set(&mut self, session: &mut Session, statement: &Statement, name: Option<&str>) -> Result<()> {
        session.execute("SAVEPOINT setting").await?;
        match session.execute(&format!("{}\n; RELEASE setting", statement.for_session())).await {
            Ok(_) => self.settings = self.settings.after_set(session, name).await?,
            Err(_) if self.is_uncertain => session.undo("setting").await?,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Runs the statement on the replica, if that is safe.
    async fn perform(&mut self, session: &mut Session, statement: &Statement, rest: &[Statement]) -> Result<()> {
        self.is_uncertain |= matches!(statement.kind, Kind::Cluster { index: Some(_) });
        let is_inert = matches!(statement.kind, Kind::Begin | Kind::Commit) || statement.kind.leaves_definitions();
        if is_inert || statement.begins_with(&["comment", "grant", "revoke", "analyze"]) {
            return Ok(());
        }
        if statement.begins_with(&["select", "insert", "update", "delete"]) {
            self.queries += 1;
            self.is_uncertain |= self.queries > MOST_QUERIES;
            if self.purpose == Purpose::Show && self.is_faithful() {
                self.check_names(session, statement).await?;
            }
            self.is_uncertain = self.is_uncertain || may_change_schema(session, statement).await?;
            return Ok(());
        }
        if !ScriptReplica::is_safe(statement) {
            self.is_uncertain = true;
            return Ok(());
        }
        if self.replica.is_none() && !self.is_crowded {
            self.replica = ScriptReplica::make(session, rest).await?;
        }
        self.is_crowded = match &self.replica {
            Some(replica) => self.is_crowded || replica.is_full(session).await?,
            None => true,
        };
        let Some(replica) = self.replica.as_ref().filter(|_| !self.is_crowded) else {
            self.is_uncertain = true;
            return Ok(());
        };
        session.execute("SAVEPOINT performance").await?;
        match replica.perform(session, statement).await {
            Ok(true) => session.execute("RELEASE performance").await.map(drop),
            Err(error) if error.is_transient() && !error.gave_way() => Err(error),
            Err(error) if self.is_real_failure(statement, &error) => Err(error.reworded(|text| replica.to_real(text))),
            _ => {
                self.is_uncertain = true;
                session.undo("performance").await
            }
        }
    }

    /// Whether what the script has done so far is all on the replica, and that is like the real tables.
    fn is_faithful(&self) -> bool {
        !self.is_uncertain
            && self.replica.as_ref().is_none_or(|replica| !replica.has_flaws() && !replica.is_distributed())
    }

    /// Whether the statement would fail on the real tables as it has on the replica.
    fn is_real_failure(&self, statement: &Statement, error: &Error) -> bool {
        // Views can be in the way here, though the change itself will make them again.
        let may_be_a_view = error.is(SqlState::FeatureNotSupported) && self.options.tuning.rebuild_views;
        // Only the relations in a statement's own syntax are aimed at the replica, and not those in a function's signature.
        let is_aimed =
            statement.creates.is_some() || !statement.relations.is_empty() || error.is(SqlState::DuplicateObject);
        let is_wrong = self.purpose == Purpose::Show && is_aimed && WRONG_NAMES.iter().any(|state| error.is(*state));
        self.is_faithful() && (is_wrong || (statement.may_read_rows() && !may_be_a_view && !error.gave_way()))
    }

    /// Fails if a query names a table or a column that will not be there. It does not run the query.
    async fn check_names(&self, session: &mut Session, query: &Statement) -> Result<()> {
        session.execute("SAVEPOINT names").await?;
        let mut sql = query.sql.clone();
        if let Some(replica) = &self.replica {
            let (aimed, _) = replica.aim(session, query).await?;
            sql = redirect(session, replica.renamer(), &aimed, &[]).await?;
            search_replica_first(session, replica.renamer(), None).await?;
        }
        let prepared = session.execute(&format!("PREPARE recast_names AS {sql}\n; DEALLOCATE recast_names")).await;
        session.undo("names").await?;
        match prepared {
            Err(error) if WRONG_NAMES.iter().any(|state| error.is(*state)) => {
                Err(error.reworded(|text| self.to_real(text)))
            }
            _ => Ok(()),
        }
    }

    fn to_real(&self, text: &str) -> String {
        self.replica.as_ref().map_or_else(|| text.to_owned(), |replica| replica.to_real(text))
    }
}

/// The ways in which later statements can name a new relation.
async fn spellings(session: &mut Session, statement: &Statement, new: &Path) -> Result<Vec<Path>> {
    let current = search_path(session).await?.into_iter().next().filter(|_| !statement.makes_temporary());
    let other = match &new.schema {
        None => current,
        Some(schema) if Some(schema) == current.as_ref() => None,
        Some(schema) => Some(schema.clone()),
    };
    Ok(vec![new.clone(), Path { schema: other, name: new.name.clone() }])
}

/// Whether a query may make or alter a table, by `SELECT INTO` or through the user's own code.
async fn may_change_schema(session: &mut Session, query: &Statement) -> Result<bool> {
    if query.begins_with(&["select"]) && query.says(&["into"]) {
        return Ok(true);
    }
    let words: BTreeSet<Ident> = significant(&query.sql).iter().filter_map(|token| token.ident()).collect();
    Ok(session.json::<bool>(include_str!("runs_code.sql"), serde_json::json!(words)).await?.contains(&true))
}
