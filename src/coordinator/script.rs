//! Plans and runs many statements, in order.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::units::{Script, Unit, followed, is_change};
use super::{Coordinator, Journal, Outcome, Receipt};
use crate::plan::{Planner, plan_script, size_of};
use crate::sql::{Kind, Statement, lasting_settings};
use crate::{Class, Error, Plan, Result};

/// Past this many statements, the server checks the syntax only of those that our parser doubts.
const MOST_SYNTAX_CHECKS: usize = 1000;

impl Coordinator<'_> {
    /// Plans every statement, and changes nothing.
    pub async fn prepare_script(&mut self, statements: Vec<Statement>) -> Result<Script> {
        let is_checked = |statement: &&Statement| !statement.understood || statements.len() <= MOST_SYNTAX_CHECKS;
        for statement in statements.iter().filter(is_checked) {
            self.session.check_syntax(&statement.sql).await.map_err(|error| error.at(&statement.location))?;
        }
        let plans = plan_script(&mut self.session, &self.settings, &statements, self.options).await?;
        let mut script = Script::new(statements, plans)?;
        script.refuse_unfinished(self.options);
        if self.options.allow_blocking {
            script
                .plans
                .iter_mut()
                .filter(|one| one.plan.class == Class::Blocking)
                .for_each(|one| one.plan.refusal = None);
        }
        Ok(script)
    }

    pub async fn plan_script(&mut self, statements: Vec<Statement>) -> Result<Vec<Plan>> {
        if !self.options.together {
            return Ok(self.prepare_script(statements).await?.plans.into_iter().map(|one| one.plan).collect());
        }
        let changes = self.set_all(statements).await?;
        let planned = Planner::new(&mut self.session, &self.options.tuning).plan(&changes).await?;
        let (_, bytes) = size_of(&mut self.session, &planned.tables).await?;
        let mut plans: Vec<Plan> =
            changes.iter().map(|statement| planned.describe(statement, bytes, self.options)).collect();
        for plan in plans.iter_mut().skip(1) {
            plan.reason = "takes effect together with the first statement".to_owned();
            (plan.steps, plan.locks, plan.notes, plan.obstacles) = Default::default();
            (plan.table, plan.extra_disk_bytes, plan.refusal) = Default::default();
        }
        Ok(plans)
    }

    pub async fn apply_script(&mut self, statements: Vec<Statement>) -> Result<Vec<Outcome>> {
        let digest =
            statements.iter().fold(Sha256::new(), |digest, one| digest.chain_update(&one.sql).chain_update([0]));
        let script = digest.finalize().into();
        self.open_ledger(script).await?;
        let result = self.apply_remaining(statements, script).await;
        self.close_ledger(result).await
    }

    /// Runs what no interrupted call has run of the script with this digest.
    async fn apply_remaining(&mut self, statements: Vec<Statement>, script: [u8; 32]) -> Result<Vec<Outcome>> {
        if self.options.together {
            let changes = self.set_all(statements).await?;
            return self.change(&changes, Receipt::new()).await;
        }
        // A single change refuses by itself, and planning it first would keep it from joining its duplicate.
        if statements.iter().filter(|one| !matches!(one.kind, Kind::Setting { .. })).count() <= 1 {
            let single = Script::new(statements, Vec::new())?;
            return Journal::of_single_change(&single.statements).run(self, &single).await;
        }
        let Some((change, position)) = self.find_stop(&statements).await? else {
            let whole = self.prepare_script(statements).await?;
            whole.check()?;
            return Journal::of_script(script, &whole.statements, 0).run(self, &whole).await;
        };

        // The statements before that change have run, and perhaps some after it. None must run again.
        let journal = Journal::of_script(script, &statements, change.script_done.unwrap_or(position + 1));
        let is_left_unfinished = !change.is_completed && (self.options.hold || self.options.detach);
        if is_left_unfinished && journal.left().iter().any(is_change) {
            return Err(followed());
        }
        let joined = self.rejoin(&change, statements.get(position..=position).unwrap_or_default(), None).await;
        let mut outcomes = joined.map_err(Error::in_mid_script)?;
        let rest = self.prepare_script(journal.remaining()).await.map_err(Error::in_mid_script)?;
        rest.check().map_err(Error::in_mid_script)?;
        outcomes.extend(journal.run(self, &rest).await?);
        Ok(outcomes)
    }

    pub(super) async fn run_unit(
        &mut self,
        script: &Script,
        unit: &Unit,
        receipt: Receipt<'_>,
    ) -> Result<Vec<Outcome>> {
        let part = |range: &Range<usize>| script.statements.get(range.clone()).unwrap_or_default();
        match unit {
            Unit::Setting(index) => match script.statements.get(*index) {
                Some(statement) => self.set(statement).await,
                None => Ok(Vec::new()),
            },
            Unit::Commit(end) => {
                self.reset().await?;
                for statement in lasting_settings(part(&(0..*end))) {
                    self.set(&statement).await?;
                }
                Ok(Vec::new())
            }
            Unit::Change(range) => self.change(part(range), receipt).await,
            Unit::Quick(range) => self.run_quickly(part(range), receipt).await,
        }
    }

    /// Applies the settings, which must come first, and returns the changes.
    async fn set_all(&mut self, statements: Vec<Statement>) -> Result<Vec<Statement>> {
        let mut changes = Vec::new();
        for statement in statements {
            match statement.kind {
                Kind::Setting { .. } if changes.is_empty() => drop(self.set(&statement).await?),
                Kind::Begin | Kind::Commit => {}
                _ => changes.push(statement),
            }
        }
        Ok(changes)
    }
}
