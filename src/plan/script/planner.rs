//! Goes through a script: plans each statement, and then runs it on the replica for those that follow.

use std::collections::BTreeSet;

use super::replica::ScriptReplica;
use crate::db::{Session, Settings};
use crate::error::SqlState;
use crate::model::Options;
use crate::plan::classify::Planner;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::report::{Class, Plan};
use crate::plan::size::{SMALL, size_of};
use crate::plan::stamp::Stamp;
use crate::schema::family;
use crate::sql::{Ident, Kind, Statement, parse, significant};
use crate::{Error, ErrorKind, Result};

/// A transaction can lock only so many tables, so a script that makes more is not run on a replica.
const MOST_NEW_TABLES: usize = 100;

/// The plan for one of a script's statements.
#[derive(Debug, Clone)]
pub(crate) struct StatementPlan {
    pub plan: Plan,
    /// Whether it can run as written with no long stall, because it is direct or its tables are small.
    pub is_quick: bool,
    /// Whether it need not be planned again, because it is about a table that the script makes.
    pub is_settled: bool,
}

/// Changes nothing, and leaves the session with the settings that it had.
pub(crate) async fn plan_script(
    session: &mut Session,
    settings: &Settings,
    statements: &[Statement],
    options: &Options,
) -> Result<Vec<StatementPlan>> {
    let creations = statements.iter().filter_map(|statement| Some(statement.creates.as_ref()?.path.name.clone()));
    let is_bulk = creations.count() > MOST_NEW_TABLES;
    let mut stamp = Stamp::take(session, statements).await?;
    loop {
        Planner::new(session, &options.tuning).begin().await?;
        let plans = ScriptPlanner { is_bulk, ..ScriptPlanner::new(settings, options) }.run(session, statements).await;
        let undone = session.rollback().await;
        if undone.is_err() || stamp.holds(session).await? {
            return plans.and_then(|plans| undone.map(|()| plans));
        }
    }
}

struct ScriptPlanner<'a> {
    settings: Settings,
    options: &'a Options,
    /// Whether the script makes more than [`MOST_NEW_TABLES`].
    is_bulk: bool,
    replica: Option<ScriptReplica>,
    /// Whether a replica would take too much of the server's lock table, or more of it.
    is_crowded: bool,
    /// The names of the relations that the script has made so far.
    created: BTreeSet<Ident>,
    /// Whether an earlier statement could not be run, so that an error may be only ours.
    is_uncertain: bool,
}

impl<'a> ScriptPlanner<'a> {
    fn new(base: &'a Settings, options: &'a Options) -> Self {
        Self {
            settings: base.clone(),
            options,
            is_bulk: false,
            replica: None,
            is_crowded: false,
            created: BTreeSet::new(),
            is_uncertain: false,
        }
    }

    async fn run(&mut self, session: &mut Session, statements: &[Statement]) -> Result<Vec<StatementPlan>> {
        let last_to_judge = statements.iter().rposition(|s| s.may_read_rows() || matches!(s.kind, Kind::AlterTable(_)));
        let mut plans = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            let rest = statements.get(index..).unwrap_or_default();
            let matters = last_to_judge.is_some_and(|last| index < last);
            let plan = self.step(session, statement, rest, matters).await;
            plans.push(plan.map_err(|error| error.at(&statement.location))?);
        }
        Ok(plans)
    }

    /// `matters` is whether a later statement's plan may depend on this one.
    async fn step(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        rest: &[Statement],
        matters: bool,
    ) -> Result<StatementPlan> {
        let is_on_new = statement.target().is_some_and(|target| self.created.contains(&target.path.name));
        let is_settled = self.is_bulk && (is_on_new || (statement.creates.is_some() && statement.relations.is_empty()));
        if let Some(new) = &statement.creates
            && !statement.moves_or_renames()
            && !statement.says(&["if", "not", "exists"])
        {
            self.created.insert(new.path.name.clone());
        }
        if is_settled {
            self.is_uncertain = true;
            let planned = Planned::new(Strategy::Direct, "is about a table that this script makes");
            return Ok(StatementPlan {
                plan: planned.describe(statement, 0, self.options),
                is_quick: true,
                is_settled,
            });
        }
        let plan = self.judge(session, statement).await?;
        match &statement.kind {
            Kind::Setting { name, .. } => self.set(session, statement, name.as_deref()).await?,
            _ if matters => self.perform(session, statement, rest).await?,
            _ => self.is_uncertain = true,
        }
        Ok(plan)
    }

    async fn judge(&mut self, session: &mut Session, statement: &Statement) -> Result<StatementPlan> {
        let planned = if statement.relations.is_empty() && !statement.may_read_rows() {
            Planned::without_server(statement)
        } else {
            session.execute("SAVEPOINT judgement").await?;
            let planned = self.plan(session, statement).await;
            session.undo("judgement").await?;
            match planned {
                Err(error) if self.is_uncertain && error.kind() == ErrorKind::Failed => Planned::new(
                    Strategy::Unanalysed,
                    "is not analysed: it depends on earlier statements, and is planned when its turn comes",
                ),
                planned => planned.map_err(|error| error.reworded(|text| self.to_real(text)))?,
            }
        };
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
        let is_small = planned.is_size_known && !planned.tables.is_empty() && rows < SMALL;
        let is_quick = !is_unknown && !planned.remakes_dependents && (planned.class() == Class::Direct || is_small);
        let plan = planned.describe(statement, total, self.options).reworded(|text| self.to_real(text));
        Ok(StatementPlan { plan, is_quick, is_settled: false })
    }

    async fn plan(&self, session: &mut Session, statement: &Statement) -> Result<Planned> {
        let mut aimed = statement.clone();
        if let Some(replica) = &self.replica
            && let Some(reparsed) = parse(&replica.aim(session, statement).await?.0, None)?.pop()
        {
            aimed = Statement { location: statement.location.clone(), ..reparsed };
        }
        let mut planned = Planner::new(session, &self.options.tuning).plan_in_transaction(&[aimed]).await?;
        if let (Some(replica), Strategy::Transform(_)) = (&self.replica, &planned.strategy) {
            let obstacles = replica.hidden_obstacles(session, &planned.tables, self.options).await?;
            if !obstacles.is_empty() {
                planned.strategy = Strategy::Blocking { obstacles, rewrites: true };
            }
        }
        Ok(planned)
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
        let is_inert = matches!(
            statement.kind,
            Kind::Begin | Kind::Commit | Kind::Reindex { .. } | Kind::VacuumFull | Kind::Blocking { .. }
        );
        if is_inert || statement.begins_with(&["comment", "grant", "revoke", "analyze"]) {
            return Ok(());
        }
        if statement.begins_with(&["select", "insert", "update", "delete"]) {
            self.is_uncertain = self.is_uncertain || may_change_schema(session, statement).await?;
            return Ok(());
        }
        let is_safe = match statement.kind {
            Kind::Definition { rehearsable } => rehearsable,
            Kind::NotAnalysed | Kind::Rollback | Kind::ChangeType { .. } => false,
            _ => true,
        };
        if !is_safe || !statement.understood {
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
            Err(error) if self.is_real_failure(replica, statement, &error) => {
                Err(error.reworded(|text| replica.to_real(text)))
            }
            _ => {
                self.is_uncertain = true;
                session.undo("performance").await
            }
        }
    }

    /// Whether the statement would fail on the real tables as it has on the replica.
    fn is_real_failure(&self, replica: &ScriptReplica, statement: &Statement, error: &Error) -> bool {
        // Views can be in the way here, though the change itself will make them again.
        let may_be_a_view = error.is(SqlState::FeatureNotSupported) && self.options.tuning.rebuild_views;
        let is_faithful = !self.is_uncertain && !replica.has_flaws();
        is_faithful && !may_be_a_view && !error.gave_way() && statement.may_read_rows()
    }

    fn to_real(&self, text: &str) -> String {
        self.replica.as_ref().map_or_else(|| text.to_owned(), |replica| replica.to_real(text))
    }
}

/// Whether a query may make or alter a table, by `SELECT INTO` or through the user's own code.
async fn may_change_schema(session: &mut Session, query: &Statement) -> Result<bool> {
    if query.begins_with(&["select"]) && query.says(&["into"]) {
        return Ok(true);
    }
    let words: BTreeSet<Ident> = significant(&query.sql).iter().filter_map(|token| token.ident()).collect();
    Ok(session.json::<bool>(include_str!("runs_code.sql"), serde_json::json!(words)).await?.contains(&true))
}
