//! Plans and runs many statements, in order.

use std::ops::Range;

use super::{Coordinator, Outcome, Receipt};
use crate::plan::{Foreseen, Planner, foresee, size_of};
use crate::sql::{Kind, Statement};
use crate::{Class, Error, Plan, Result};

/// Past this many statements, the server checks the syntax only of those that our parser doubts.
const MOST_SYNTAX_CHECKS: usize = 1000;

/// The statements that run as one.
#[derive(Debug, Clone)]
pub(crate) enum Unit {
    Setting(usize),
    /// Classified when its turn comes.
    Change(Range<usize>),
    /// Run as written, in one transaction.
    Quick(Range<usize>),
}

pub(crate) struct Script {
    pub statements: Vec<Statement>,
    pub units: Vec<Unit>,
    /// One for each statement, or none if the script is a single change.
    pub foreseen: Vec<Foreseen>,
}

fn is_change(statement: &Statement) -> bool {
    !matches!(statement.kind, Kind::Setting { .. } | Kind::Begin | Kind::Commit | Kind::Rollback)
}

impl Script {
    /// Groups the statements, and marks the plans of those that cannot run where they stand.
    pub fn new(statements: Vec<Statement>, mut foreseen: Vec<Foreseen>) -> Result<Self> {
        let mut units = Vec::new();
        let mut next = 0;
        while let Some(statement) = statements.get(next) {
            let mut end = next + 1;
            match statement.kind {
                Kind::Setting { .. } => units.push(Unit::Setting(next)),
                Kind::Commit | Kind::Rollback => {}
                Kind::Begin => {
                    let length =
                        statements.iter().skip(next).position(|one| matches!(one.kind, Kind::Commit | Kind::Rollback));
                    end += length.ok_or_else(|| {
                        Error::refused("cannot run a BEGIN that has no COMMIT").at(&statement.location)
                    })?;
                    units.extend(block(&statements, &mut foreseen, next..end));
                }
                _ if foreseen.get(next).is_some_and(|one| one.is_settled) => units.push(Unit::Quick(next..end)),
                _ => units.push(Unit::Change(next..end)),
            }
            next = end;
        }
        Ok(Self { statements, units, foreseen })
    }

    /// The first refusal.
    pub fn check(&self) -> Result<()> {
        self.foreseen.iter().find_map(|one| one.plan.refusal.clone()).map_or(Ok(()), Err)
    }

    /// Nothing can follow a change that is left unfinished.
    fn refuse_unfinished_predecessors(&mut self, hold: bool, detach: bool) {
        let last = self.statements.iter().rposition(is_change).unwrap_or(0);
        for unit in &self.units {
            let Unit::Change(Range { start, .. }) = unit else { continue };
            let Some((statement, Foreseen { plan, .. })) =
                self.statements.get(*start).zip(self.foreseen.get_mut(*start))
            else {
                continue;
            };
            if *start < last
                && ((plan.class == Class::Transform && (hold || detach)) || (plan.class == Class::Online && detach))
            {
                let error = Error::refused("cannot hold or detach a change that other statements follow")
                    .with_hint("Apply the statements up to this one first, and the rest once it has completed.");
                plan.refusal = Some(error.at(&statement.location));
            }
        }
    }
}

/// The units of a `BEGIN` … `COMMIT` block.
fn block(statements: &[Statement], foreseen: &mut [Foreseen], range: Range<usize>) -> Vec<Unit> {
    let (inside, plans) =
        (statements.get(range.clone()).unwrap_or_default(), foreseen.get_mut(range.clone()).unwrap_or_default());
    if plans.iter().all(|one| one.is_quick) {
        plans.iter_mut().for_each(|one| one.plan = one.plan.clone().run_as_written());
        return vec![Unit::Quick(range)];
    }
    let commits = inside.last().is_some_and(|last| matches!(last.kind, Kind::Commit));
    if commits && inside.iter().filter(|one| is_change(one)).count() == 1 {
        let unit = |(index, statement): (usize, &Statement)| match statement.kind {
            Kind::Setting { .. } => Some(Unit::Setting(index)),
            _ => is_change(statement).then_some(Unit::Change(index..index + 1)),
        };
        return range.zip(inside).filter_map(unit).collect();
    }
    for (statement, one) in inside.iter().zip(plans).filter(|(_, one)| !one.is_quick) {
        let error = Error::refused("cannot make this change online inside a transaction with other statements")
            .with_detail(format!("It {}.", one.plan.reason))
            .with_hint("Move it out of the BEGIN and COMMIT, or remove those.");
        one.plan.refusal = Some(error.at(&statement.location));
    }
    vec![Unit::Quick(range)]
}

impl Coordinator<'_> {
    /// Plans every statement, and changes nothing.
    pub async fn foresee(&mut self, statements: Vec<Statement>) -> Result<Script> {
        let is_checked = |statement: &&Statement| !statement.understood || statements.len() <= MOST_SYNTAX_CHECKS;
        for statement in statements.iter().filter(is_checked) {
            self.session.check_syntax(&statement.sql).await.map_err(|error| error.at(&statement.location))?;
        }
        let foreseen = foresee(&mut self.session, &self.settings, &statements, self.options).await?;
        let mut script = Script::new(statements, foreseen)?;
        script.refuse_unfinished_predecessors(self.options.hold, self.options.detach);
        if self.options.allow_blocking {
            script
                .foreseen
                .iter_mut()
                .filter(|one| one.plan.class == Class::Blocking)
                .for_each(|one| one.plan.refusal = None);
        }
        Ok(script)
    }

    pub async fn plan_script(&mut self, statements: Vec<Statement>) -> Result<Vec<Plan>> {
        if !self.options.together {
            return Ok(self.foresee(statements).await?.foreseen.into_iter().map(|one| one.plan).collect());
        }
        let changes = self.set_all(statements).await?;
        let planned = Planner::new(&mut self.session, &self.settings, &self.options.tuning).plan(&changes).await?;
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
        if self.options.together {
            let changes = self.set_all(statements).await?;
            return self.change(&changes, Receipt::new()).await;
        }
        // A single change refuses by itself, and planning it first would keep it from joining its twin.
        let script = match statements.iter().filter(|one| !matches!(one.kind, Kind::Setting { .. })).count() {
            0 | 1 => Script::new(statements, Vec::new())?,
            _ => self.foresee(statements).await?,
        };
        script.check()?;
        let mut outcomes = Vec::new();
        for unit in &script.units {
            outcomes.extend(self.run_unit(&script, unit, Receipt::new()).await?);
        }
        Ok(outcomes)
    }

    pub async fn run_unit(&mut self, script: &Script, unit: &Unit, receipt: Receipt<'_>) -> Result<Vec<Outcome>> {
        let part = |range: &Range<usize>| script.statements.get(range.clone()).unwrap_or_default();
        match unit {
            Unit::Setting(index) => match script.statements.get(*index) {
                Some(statement) => self.set(statement).await,
                None => Ok(Vec::new()),
            },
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
