//! Plans and runs many statements, in order.

use std::ops::Range;

use sha2::{Digest, Sha256};

use super::rerun::Ledger;
use super::unfinished::{followed, not_holdable};
use super::units::{Script, Unit};
use super::{Coordinator, Journal, Outcome, Receipt};
use crate::plan::{Purpose, Sizes, plan_change, plan_script, size_of};
use crate::registry::FileKey;
use crate::sql::{Kind, Statement, change_at, ensure_within, lasting_settings};
use crate::{Class, Error, Options, Plan, Result};

/// Past this many statements, the server checks the syntax only of those that our parser doubts.
const MOST_SYNTAX_CHECKS: usize = 1000;

impl Coordinator<'_> {
    /// Plans every statement, and changes nothing.
    pub async fn prepare_script(&mut self, statements: Vec<Statement>) -> Result<Script> {
        self.prepare_for(Purpose::Run, statements).await
    }

    pub async fn prepare_for(&mut self, purpose: Purpose, statements: Vec<Statement>) -> Result<Script> {
        let statements = self.mark_batches(statements);
        self.session.check_tenant_ahead(&statements).await?;
        let is_checked = |statement: &&Statement| !statement.understood || statements.len() <= MOST_SYNTAX_CHECKS;
        for statement in statements.iter().filter(is_checked) {
            self.session.check_syntax(&statement.sql).await.map_err(|error| error.at(&statement.location))?;
        }
        if self.options.tuning.keep_old.is_some() {
            return Script::of_one_change(statements);
        }
        let plans = plan_script(&mut self.session, &self.settings, &statements, (self.options, purpose)).await?;
        let mut script = Script::new(statements, plans, self.options)?;
        if self.options.allow_blocking {
            script
                .plans
                .iter_mut()
                .filter(|one| one.plan.class == Class::Blocking)
                .for_each(|one| one.plan.refusal = None);
        }
        self.refuse_unfinished(&mut script).await?;
        script.refuse_shared_temporaries();
        Ok(script)
    }

    pub async fn plan_script(&mut self, statements: Vec<Statement>) -> Result<Vec<Plan>> {
        self.check_input(&statements)?;
        let statements = match &self.options.key {
            Some(name) => self.left_under(name, statements).await?,
            None => statements,
        };
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let Options { together, check_rows, estimate, .. } = *self.options;
        let mut plans = if together || self.options.tuning.keep_old.is_some() {
            self.plan_as_one(statements.clone()).await?
        } else {
            self.prepare_for(Purpose::Show, statements.clone()).await?.plans.into_iter().map(|one| one.plan).collect()
        };
        if (check_rows || estimate) && plans.iter().all(|plan| plan.refusal.is_none()) {
            Box::pin(self.preview(statements, &mut plans)).await?;
        }
        Ok(plans)
    }

    fn check_input(&self, statements: &[Statement]) -> Result<()> {
        self.db.tenant().map_or(Ok(()), |schema| ensure_within(schema, statements))?;
        self.check_row_flags(statements)
    }

    async fn plan_as_one(&mut self, statements: Vec<Statement>) -> Result<Vec<Plan>> {
        let changes = match self.options.together {
            true => self.set_all(statements).await?,
            false => {
                let script = Script::of_one_change(statements)?;
                self.set_all(script.statements.clone()).await?;
                script.only_change().to_vec()
            }
        };
        self.session.check_tenant(&changes).await?;
        let planned = plan_change(&mut self.session, &self.options.tuning, &changes, Sizes::of(self.options)).await?;
        let (_, bytes) = size_of(&mut self.session, &planned.tables).await?;
        let Some((first, others)) = changes.split_first() else { return Ok(Vec::new()) };
        let mut plan = planned.describe(first, bytes, self.options);
        if self.options.hold && plan.class != Class::Transform {
            plan.refusal.get_or_insert_with(not_holdable);
        }
        let others: Vec<Plan> = others.iter().map(|statement| plan.continued_by(statement)).collect();
        Ok([vec![plan], others].concat())
    }

    pub async fn apply_script(&mut self, statements: Vec<Statement>) -> Result<Vec<Outcome>> {
        self.check_input(&statements)?;
        let statements = self.mark_batches(statements);
        if let Some(name) = &self.options.key {
            return Box::pin(self.apply_once(name, statements)).await;
        }
        let Options { step_by_step, hold, detach, together, .. } = *self.options;
        let keeps = self.options.tuning.keep_old.is_some();
        // A batch goes on where it has stopped, and so must its script.
        let has_batches = statements.iter().any(|one| matches!(one.kind, Kind::Batch));
        if (step_by_step || has_batches)
            && !(keeps || hold || detach || together)
            && statements.iter().filter(|one| one.is_change()).count() > 1
        {
            return Box::pin(self.apply_step_by_step(&statements)).await;
        }
        let digest =
            statements.iter().fold(Sha256::new(), |digest, one| digest.chain_update(&one.sql).chain_update([0]));
        let script = digest.finalize().into();
        self.open_ledger(script, &statements).await?;
        let result = self.apply_remaining(statements, script).await;
        self.close_ledger(result).await
    }

    /// Records each statement, as for a migration file, so that the next call goes on at the one that failed.
    async fn apply_step_by_step(&mut self, statements: &[Statement]) -> Result<Vec<Outcome>> {
        let key = FileKey::of_script(&self.current_schema().await?, statements);
        let mut journal = Journal::of_file(key.clone(), statements);
        if self.db.open_catalog().await? {
            journal.catch_up(self, "the script").await?;
        }
        if let Some(next) = journal.left().first().filter(|_| journal.left().len() < statements.len()) {
            tracing::info!("going on at {}, since an earlier run has applied what comes before", next.location);
        }
        let script = self.prepare_script(journal.remaining()).await.map_err(|error| journal.explain(error))?;
        script.check().map_err(|error| journal.explain(error))?;
        self.db.install(self.options.tuning.allow_publish_all).await?;
        let outcomes = journal.run(self, &script).await?;
        self.session.execute(&format!("BEGIN; {}; COMMIT", self.settings.as_login(&key.delete_sql()))).await?;
        Ok(outcomes)
    }

    /// Runs what no interrupted call has run of the script with this digest.
    async fn apply_remaining(&mut self, statements: Vec<Statement>, script: [u8; 32]) -> Result<Vec<Outcome>> {
        if self.options.together {
            let changes = self.set_all(statements).await?;
            return self.change(&changes, Receipt::new()).await;
        }
        if self.options.tuning.keep_old.is_some() {
            let single = Script::of_one_change(statements)?;
            return Journal::of_single_change(&single.statements).run(self, &single).await;
        }
        // A single change refuses by itself, and planning it first would keep it from joining its duplicate.
        if statements.iter().filter(|one| !matches!(one.kind, Kind::Setting { .. })).count() <= 1 {
            let single = Script::new(statements, Vec::new(), self.options)?;
            return Journal::of_single_change(&single.statements).run(self, &single).await;
        }
        let Some((change, position)) = self.find_stop(&statements).await? else {
            let whole = self.prepare_script(statements).await?;
            whole.check()?;
            self.refuse_doubtful_repeats(&whole).await?;
            return Journal::of_script(script, &whole.statements, 0).run(self, &whole).await;
        };

        // The statements before that change have run, and perhaps some after it. None must run again.
        let own = change_at(&statements, position);
        let journal = Journal::of_script(script, &statements, change.script_done.unwrap_or(position + own.len()));
        let is_left_unfinished = !change.is_completed && (self.options.hold || self.options.detach);
        if is_left_unfinished && journal.left().iter().any(Statement::is_change) {
            return Err(followed());
        }
        if let Err(error) = self.ensure_session_lacks_nothing(journal.finished(), journal.left()).await {
            // The change stays unreported, so that the next command does not make it again.
            self.ledger = Ledger::default();
            return Err(error.in_mid_script());
        }
        let joined = self.rejoin(&change, own, None).await;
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
    pub(super) async fn set_all(&mut self, statements: Vec<Statement>) -> Result<Vec<Statement>> {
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
