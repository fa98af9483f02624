//! Turns the caller's statements into a script of planned units, which `plan` prints and `apply` runs.

use super::Coordinator;
use super::unfinished::not_holdable;
use crate::model::Tuning;
use crate::plan::{Purpose, Script, Sizes, Unit, add_table_facts, plan_change, plan_script};
use crate::sql::{Block, Kind, Statement, ensure_none_enclosed, ensure_within};
use crate::{Class, Plan, Result};

/// Past this many statements, the server checks the syntax only of those that our parser doubts.
const MOST_SYNTAX_CHECKS: usize = 1000;

impl Coordinator<'_> {
    /// The statements as the options mean them. It fails if they do not suit the options or the tenant.
    pub(super) fn accept(&self, mut statements: Vec<Statement>) -> Result<Vec<Statement>> {
        self.db.tenant().map_or(Ok(()), |schema| ensure_within(schema, &statements))?;
        self.check_row_flags(&statements)?;
        statements.retain(|statement| !(self.options.together && matches!(statement.kind, Kind::Begin | Kind::Commit)));
        Ok(self.mark_batches(statements))
    }

    /// Plans every statement, and changes nothing.
    pub async fn prepare(&mut self, statements: Vec<Statement>, purpose: Purpose) -> Result<Script> {
        let statements = self.mark_batches(statements);
        if !self.options.step_by_step {
            ensure_none_enclosed(&statements)?;
        }
        self.session.check_tenant_ahead(&statements).await?;
        let is_checked = |statement: &&Statement| !statement.understood || statements.len() <= MOST_SYNTAX_CHECKS;
        for statement in statements.iter().filter(is_checked) {
            self.session.check_syntax(&statement.sql).await.map_err(|error| error.at(&statement.location))?;
        }
        if self.options.is_one_change() {
            return Script::unplanned(statements, self.options);
        }
        let mut script = plan_script(&mut self.session, &self.settings, statements, (self.options, purpose)).await?;
        self.refuse_unfinished(&mut script).await?;
        super::temporary::refuse_shared(&mut script);
        Ok(script)
    }

    pub async fn plan_script(&mut self, statements: Vec<Statement>) -> Result<Vec<Plan>> {
        let mut statements = self.accept(statements)?;
        if let Some(key) = &self.options.key {
            let mut journal = self.journal_of_key(key, &statements).await?;
            self.look_ahead(&mut journal).await?;
            statements = if journal.is_spent() { Vec::new() } else { journal.remaining() };
        }
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let tried = (self.options.check_rows || self.options.estimate).then(|| statements.clone());
        let mut plans = self.describe(statements).await?;
        if let Some(statements) = tried.filter(|_| plans.iter().all(|plan| plan.refusal.is_none())) {
            Box::pin(self.preview(statements, &mut plans)).await?;
        }
        add_table_facts(&mut self.session, plans.iter_mut()).await.map(|()| plans)
    }

    /// How many rows the last statement of a block would write now, if that is one which a copy takes in.
    pub async fn count_last_write(&mut self, block: &[Statement]) -> Result<Option<i64>> {
        self.set(block.split_at(Block(block).opening()).0.get(1..).unwrap_or_default()).await?;
        let tuning = Tuning { keep_old: None, ..self.options.tuning.clone() };
        let planned = plan_change(&mut self.session, &tuning, block, Sizes::Measured).await?;
        let query = match (planned.refusal_under(self.options), planned.last_count) {
            (Some(refusal), _) => return Err(refusal),
            (_, None) => return Ok(None),
            (_, Some(query)) => query,
        };
        match self.session.scalar_as_user(&query).await {
            // It uses something that the block is yet to make.
            Err(error) if !error.is_transient() => Ok(None),
            rows => rows.map(Some),
        }
    }

    /// The plans as their reader sees them. The session may be left with the statements' settings.
    pub(super) async fn describe(&mut self, statements: Vec<Statement>) -> Result<Vec<Plan>> {
        let script = self.prepare(statements, Purpose::Show).await?;
        match self.options.is_one_change() {
            true => Box::pin(self.describe_only_change(&script)).await,
            false => Ok(script.plans.into_iter().map(|statement| statement.plan).collect()),
        }
    }

    /// Nothing comes before the change but settings, so it is planned just as it will be in its turn.
    async fn describe_only_change(&mut self, script: &Script) -> Result<Vec<Plan>> {
        let mut statements = &[][..];
        for unit in &script.units {
            match (unit, unit.changes()) {
                (Unit::Setting(index), _) => drop(self.set(script.part(&(*index..index + 1))).await?),
                (_, range) => statements = range.map_or(statements, |range| script.part(range)),
            }
        }
        let Some((first, others)) = statements.split_first() else { return Ok(Vec::new()) };
        self.session.check_tenant(statements).await?;
        let planned = plan_change(&mut self.session, &self.options.tuning, statements, Sizes::of(self.options)).await?;
        let mut plan = planned.describe(&mut self.session, first, self.options).await?;
        if self.options.hold && plan.class != Class::Transform {
            plan.refusal.get_or_insert_with(not_holdable);
        }
        let others: Vec<Plan> = others.iter().map(|statement| plan.continued_by(statement)).collect();
        Ok([vec![plan], others].concat())
    }
}
