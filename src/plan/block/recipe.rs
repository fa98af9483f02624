//! One recipe for a transaction that rewrites nothing.
//!
//! First comes what the slow steps need, such as a new column, and then those steps. All of that
//! can be undone. One short transaction then runs the statements in their order, each slow one
//! reduced to its last step. It is used only if a rehearsal ends where the statements end.

use std::collections::BTreeSet;

use serde_json::json;

use super::new_objects::{finds_its_object, name_of};
use super::order::{check_after_copy, check_late};
use super::stop::Attempt;
use super::survey::{Survey, Surveyed, Weight};
use super::surveyor::perform;
use crate::Result;
use crate::db::Session;
use crate::model::{Definition, Lock, Probe, Recipe, Request, Step};
use crate::plan::planned::{Planned, Strategy};
use crate::plan::redirect::redirect;
use crate::plan::rehearsal::{Work, observe};
use crate::plan::resolved::{add_lock, locks_as_written};
use crate::plan::script_replica::ScriptReplica;
use crate::schema::{Fingerprint, Scope};
use crate::sql::{
    Action, Clause, Effect, Ident, Kind, Name, ObjectKind, Statement, TablePart, Verb, constraint_name, names, parse,
    with_names,
};

/// Returns `None` if no recipe would do. It leaves the transaction dirty.
pub(super) async fn plan(session: &mut Session, survey: &Survey) -> Attempt<Option<Planned>> {
    let all = &survey.statements;
    let schema = session.current_schema().await?;
    let first = needed_first(session, survey, &schema).await?;
    let new_tables: BTreeSet<Ident> =
        first.iter().filter_map(|index| Some(all.get(*index)?.statement.made()?.path.name)).collect();
    let mut parts = Parts::default();
    for (index, surveyed) in all.iter().enumerate() {
        let renames = Renames::of(all.get(..index).unwrap_or_default());
        let slow_later = || all.iter().skip(index + 1).filter(|later| later.is_heavy());
        let first_later = || first.range(index + 1..).filter_map(|later| all.get(*later));
        if first.contains(&index) {
            if surveyed.statement.made().is_some_and(|made| made.is_temporary()) {
                return Ok(None);
            }
            parts.add_first(session, &surveyed.statement, &renames, &schema).await?;
        } else if let Weight::Prepared(recipe) = &surveyed.weight {
            parts.add_slow(recipe, &renames)?;
        } else if !surveyed.statement.only_tunes() {
            let fills_new_table = surveyed.may_write() && !surveyed.statement.words().is_disjoint(&new_tables);
            let can_wait = check_late(surveyed, slow_later().chain(first_later())).is_ok()
                && (!surveyed.statement.is_query() || check_after_copy(surveyed, first_later()).is_ok());
            if !can_wait || (fills_new_table && slow_later().next().is_some()) {
                return Ok(None);
            }
            parts.last.push((surveyed.statement.sql.clone(), false));
        }
    }
    // A new partition alters no table, and its recipe works on those that it names.
    let worked_on = |slow: &Surveyed| slow.subject.map_or_else(|| slow.tables.clone(), |tree| BTreeSet::from([tree]));
    let tables = survey.trees.members(&survey.heavy().flat_map(worked_on).collect());
    let fingerprint = Fingerprint::take(session, tables.iter().copied()).await?;
    let table = name_of_table(session, tables.first()).await?;
    let statements: Vec<Statement> = all.iter().map(|surveyed| surveyed.statement.clone()).collect();
    let recipe = parts.assemble(session, &statements).await?;
    if !parts.is_sound(session, &statements).await? {
        return Ok(None);
    }
    let planned = Planned::new(Strategy::Recipe(recipe), "scans or indexes a table under lock");
    Ok(Some(Planned { table, tables, fingerprint: Some(fingerprint), ..planned }))
}

async fn name_of_table(session: &mut Session, table: Option<&u32>) -> Result<Option<Name>> {
    const SQL: &str = "
        SELECT jsonb_build_object('schema', nspname, 'name', relname)
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = ($1 #>> '{}')::oid";
    Ok(session.json(SQL, json!(table)).await?.pop())
}

/// The numbers of the statements that add what a slow step needs.
async fn needed_first(session: &mut Session, survey: &Survey, schema: &Ident) -> Result<BTreeSet<usize>> {
    let all = &survey.statements;
    let mut needed = BTreeSet::new();
    let (mut words, mut tables_that_grow) = (BTreeSet::new(), BTreeSet::new());
    for (index, surveyed) in all.iter().enumerate().rev() {
        let statement = &surveyed.statement;
        let is_needed = match (added_column(statement), statement.made()) {
            _ if surveyed.is_heavy() => false,
            // Columns must come in their order, so one that is needed brings the earlier ones along.
            (Some(column), _) if surveyed.subject.is_some() => {
                (words.contains(column) || tables_that_grow.contains(&surveyed.subject))
                    && !has_column(session, surveyed, column).await?
            }
            (_, Some(made)) => {
                (words.contains(&made.path.name) || (made.kind == ObjectKind::Extension && !words.is_empty()))
                    && !finds_its_object(session, statement, schema).await?
            }
            _ if statement.has(Clause::NotValid) => {
                constraint_name(&statement.sql).is_some_and(|(name, _)| words.contains(&name))
            }
            // A foreign key needs the columns and the unique indexes of a new table.
            _ => {
                let adds_key = statement.has(Clause::Key) || added_column(statement).is_some();
                surveyed.subject.is_none()
                    && adds_key
                    && statement.target().is_some_and(|table| words.contains(&table.path.name))
            }
        };
        if is_needed {
            needed.insert(index);
            tables_that_grow.extend(added_column(statement).map(|_| surveyed.subject));
        }
        if is_needed || surveyed.is_heavy() {
            let renames = Renames::of(all.get(..index).unwrap_or_default());
            words.extend(statement.rewritten(&renames.undo(&statement.sql))?.all_words());
        }
    }
    Ok(needed)
}

fn added_column(statement: &Statement) -> Option<&Ident> {
    match statement.actions() {
        [Action { effect: Effect::AddColumn { column, .. }, .. }] => Some(column),
        _ => None,
    }
}

/// Whether it is `ADD COLUMN IF NOT EXISTS`, and the column is there.
async fn has_column(session: &mut Session, surveyed: &Surveyed, column: &Ident) -> Result<bool> {
    const SQL: &str = "SELECT to_jsonb(true) FROM pg_attribute WHERE attrelid = ($1 ->> 0)::oid AND attname = $1 ->> 1";
    Ok(surveyed.statement.is_conditional()
        && !session.json::<bool>(SQL, json!([surveyed.subject, column])).await?.is_empty())
}

/// The new and the old name of each table and column that has been renamed so far.
struct Renames(Vec<(Ident, Ident)>);

impl Renames {
    fn of(earlier: &[Surveyed]) -> Self {
        let rename = |statement: &Statement| match statement.actions() {
            [Action { renamed: Some((TablePart::Column(old), new)), .. }] => Some((new.clone(), old.clone())),
            _ => Some((statement.new_name()?, statement.target()?.path.name.clone())),
        };
        Self(earlier.iter().filter_map(|surveyed| rename(&surveyed.statement)).collect())
    }

    fn old_name(&self, name: &Ident) -> Ident {
        self.0.iter().rev().fold(name.clone(), |name, (new, old)| if name == *new { old.clone() } else { name })
    }

    /// `sql` with the names that things have until the last step. The rehearsal catches a word taken wrongly.
    fn undo(&self, sql: &str) -> String {
        with_names(sql, |name| self.old_name(name))
    }

    fn undo_lock(&self, lock: &Lock) -> Lock {
        let relation = Name { schema: lock.relation.schema.clone(), name: self.old_name(&lock.relation.name) };
        Lock::table(&relation, lock.mode, !lock.covers_descendants())
    }

    fn undo_step(&self, step: &Step) -> Step {
        let all = |statements: &[String]| statements.iter().map(|sql| self.undo(sql)).collect();
        match step.clone() {
            Step::Brief { locks, statements, undo } => Step::Brief {
                locks: locks.iter().map(|lock| self.undo_lock(lock)).collect(),
                statements: all(&statements),
                undo: all(&undo),
            },
            Step::Scan { sql, rejection } => Step::Scan { sql: self.undo(&sql), rejection },
            Step::BuildIndex { index, final_name, unique, body } => {
                Step::BuildIndex { index, final_name, unique, body: self.undo(&body) }
            }
            other => other,
        }
    }
}

#[derive(Default)]
struct Parts {
    first: Vec<Statement>,
    undo_first: Vec<String>,
    /// The names that the first step makes.
    new_names: BTreeSet<Ident>,
    slow: Vec<Step>,
    /// Each statement of the last step, and whether it is one of ours.
    last: Vec<(String, bool)>,
    last_locks: Vec<Lock>,
    /// Scans that follow the last step.
    after: Vec<Step>,
    probes: Vec<Probe>,
    index_probes: Vec<Probe>,
}

impl Parts {
    /// Adds a statement to the first step, in a form that fails if its object exists. Otherwise undoing the step would
    /// drop an object that was there before.
    async fn add_first(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        renames: &Renames,
        schema: &Ident,
    ) -> Result<()> {
        let statement = statement.rewritten(&renames.undo(&statement.unconditional()))?;
        let table = match statement.target().filter(|_| matches!(statement.kind, Kind::AlterTable(_))) {
            Some(mention) => session.resolve_one(&mention.path).await?.map(|table| table.name),
            None => None,
        };
        let undo = match (table, added_column(&statement), statement.made()) {
            (Some(table), Some(column), _) => {
                Some(format!("ALTER TABLE IF EXISTS {table} DROP COLUMN IF EXISTS {column}"))
            }
            (Some(table), ..) => constraint_name(&statement.sql)
                .map(|(name, _)| format!("ALTER TABLE IF EXISTS {table} DROP CONSTRAINT IF EXISTS {name}")),
            (.., Some(made)) if made.kind == ObjectKind::Extension => {
                Some(format!("DROP EXTENSION IF EXISTS {}", made.path.name))
            }
            (.., Some(made)) => Some(format!("DROP {} IF EXISTS {}", made.kind, name_of(&made, schema))),
            _ => None,
        };
        self.undo_first.splice(0..0, undo);
        self.new_names.extend(added_column(&statement).cloned().or(statement.made().map(|made| made.path.name)));
        self.first.push(statement);
        Ok(())
    }

    fn add_slow(&mut self, recipe: &Recipe, renames: &Renames) -> Result<()> {
        let (before, rest) = recipe.steps.split_at(recipe.decisive.min(recipe.steps.len()));
        self.slow.extend(before.iter().map(|step| renames.undo_step(step)));
        for step in rest {
            match step {
                Step::Brief { locks, statements, .. } => {
                    self.last.extend(statements.iter().map(|sql| (sql.clone(), true)));
                    self.last_locks.extend(locks.iter().map(|lock| renames.undo_lock(lock)));
                }
                other => self.after.push(other.clone()),
            }
        }
        // A probe runs before the first step, and no rehearsal checks it.
        let can_run = |probe: &&Probe| {
            let is_new = |name: Ident| self.new_names.contains(&name) || renames.old_name(&name) != name;
            !names(&probe.sql).into_iter().any(is_new)
        };
        self.probes.extend(recipe.probes.iter().filter(can_run).cloned());
        self.index_probes.extend(recipe.index_probes.iter().filter(can_run).cloned());
        Ok(())
    }

    async fn assemble(&self, session: &mut Session, statements: &[Statement]) -> Result<Recipe> {
        let mut steps = Vec::new();
        if !self.first.is_empty() {
            let locks = locks_as_written(session, self.first.iter()).await?;
            let statements = self.first.iter().map(|statement| statement.sql.clone()).collect();
            steps.push(Step::Brief { locks, statements, undo: self.undo_first.clone() });
        }
        steps.extend(self.slow.iter().cloned());
        let decisive = steps.len();

        let is_last = |statement: &&Statement| self.last.iter().any(|(sql, _)| *sql == statement.sql);
        let mut locks = locks_as_written(session, statements.iter().filter(is_last)).await?;
        let found = session.resolve(self.last_locks.iter().map(|lock| &lock.relation)).await?;
        for (lock, _) in self.last_locks.iter().zip(found).filter(|(_, found)| found.is_some()) {
            add_lock(&mut locks, lock.clone());
        }
        if !self.last.is_empty() {
            let statements = self.last.iter().map(|(sql, _)| sql.clone()).collect();
            steps.push(Step::Brief { locks, statements, undo: Vec::new() });
        }
        steps.extend(self.after.iter().cloned());
        let (probes, index_probes) = (self.probes.clone(), self.index_probes.clone());
        Ok(Recipe { probes, index_probes, ..Recipe::new(steps, decisive) })
    }

    async fn is_sound(&self, session: &mut Session, statements: &[Statement]) -> Result<bool> {
        let Some(replica) = ScriptReplica::make(session, statements).await? else { return Ok(false) };
        session.execute("SAVEPOINT as_written").await?;
        for statement in statements {
            try_to_perform(session, &replica, statement).await?;
        }
        let wanted = read(session, &replica).await?;
        session.undo("as_written").await?;

        if !self.rehearse(session, &replica).await? {
            return Ok(false);
        }
        let found = read(session, &replica).await?;
        let difference = wanted.first_missing_from(&found, |_| true).or(found.first_missing_from(&wanted, |_| true));
        tracing::debug!(?difference, "compared the recipe with the transaction");
        Ok(difference.is_none())
    }

    /// Says whether every step of ours ran, and whether those under a lock read no row.
    async fn rehearse(&self, session: &mut Session, replica: &ScriptReplica) -> Result<bool> {
        let ours = |sql: String, is_brief: bool| (sql, true, is_brief);
        let of_steps = |steps: &'_ [Step]| -> Vec<_> {
            steps
                .iter()
                .map(|step| ours(step.statements(false).join("\n;"), matches!(step, Step::Brief { .. })))
                .collect()
        };
        let first = self.first.iter().map(|statement| ours(statement.sql.clone(), false));
        let last = self.last.iter().map(|(sql, is_ours)| (sql.clone(), *is_ours, *is_ours));
        for (sql, is_ours, is_watched) in first.chain(of_steps(&self.slow)).chain(last).chain(of_steps(&self.after)) {
            let before = if is_watched { observe(session, replica.renamer()).await? } else { Vec::new() };
            // A query of ours only looks at rows, and the replica has none.
            for statement in parse(&sql, None)?.into_iter().filter(|part| !(is_ours && part.verb == Verb::Select)) {
                if is_ours && statement.verb == Verb::Comment {
                    // It gives back the comment of a constraint that the recipe makes again.
                    let aimed = redirect(session, replica.renamer(), &statement.sql, &[]).await?;
                    replica.attempt(session, aimed).await?;
                } else if !try_to_perform(session, replica, &statement).await? && is_ours {
                    tracing::debug!(statement.sql, "the recipe does not apply");
                    return Ok(false);
                }
            }
            if is_watched && Work::between(&before, &observe(session, replica.renamer()).await?).describe().is_some() {
                tracing::debug!(sql, "the recipe would scan under lock");
                return Ok(false);
            }
        }
        Ok(true)
    }
}

async fn try_to_perform(session: &mut Session, replica: &ScriptReplica, statement: &Statement) -> Result<bool> {
    session.execute("SAVEPOINT trial").await?;
    match perform(session, replica, statement).await {
        Ok(is_done) => session.execute("RELEASE trial").await.map(|_| is_done),
        Err(error) if error.is_transient() => Err(error),
        Err(_) => session.undo("trial").await.map(|()| false),
    }
}

async fn read(session: &mut Session, replica: &ScriptReplica) -> Result<Definition> {
    let tables: BTreeSet<u32> =
        observe(session, replica.renamer()).await?.iter().map(|relation| relation.table).collect();
    let scope = Scope::find(session, &Request { tables: tables.into_iter().collect(), ..Request::default() }).await?;
    Definition::read(session, &scope, Some(replica.renamer())).await
}
