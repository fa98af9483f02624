//! Groups a script's statements into what runs as one, and refuses those that cannot run where they stand.

use std::ops::Range;

use crate::model::Options;
use crate::plan::StatementPlan;
use crate::sql::{Kind, Statement};
use crate::{Class, Error, Result};

/// The statements that run as one.
#[derive(Debug, Clone)]
pub(crate) enum Unit {
    Setting(usize),
    /// Ends the local settings of the statements before this one, which have been widened to the session.
    Commit(usize),
    /// Classified when its turn comes.
    Change(Range<usize>),
    /// Run as written, in one transaction.
    Quick(Range<usize>),
}

pub(crate) struct Script {
    pub statements: Vec<Statement>,
    pub units: Vec<Unit>,
    /// One for each statement, or none if the script is a single change.
    pub plans: Vec<StatementPlan>,
}

pub(super) fn is_change(statement: &Statement) -> bool {
    !matches!(statement.kind, Kind::Setting { .. } | Kind::Begin | Kind::Commit | Kind::Rollback)
}

impl Script {
    /// Groups the statements, and marks the plans of those that cannot run where they stand.
    pub fn new(statements: Vec<Statement>, mut plans: Vec<StatementPlan>) -> Result<Self> {
        let mut units = Vec::new();
        let (mut next, mut has_local_settings) = (0, false);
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
                    units.extend(block(&statements, &mut plans, next..end));
                }
                _ if plans.get(next).is_some_and(|one| one.is_settled) => units.push(Unit::Quick(next..end)),
                _ => units.push(Unit::Change(next..end)),
            }
            if let Some((one, what)) = plans.get_mut(next).zip(statement.leaves_for_its_transaction()) {
                one.plan.refusal = Some(outlived(what).at(&statement.location));
            }
            let part = statements.get(next..end).unwrap_or_default();
            has_local_settings |= part.iter().any(Statement::is_local_setting);
            if has_local_settings && part.last().is_some_and(|last| matches!(last.kind, Kind::Commit)) {
                units.push(Unit::Commit(end));
                has_local_settings = false;
            }
            next = end;
        }
        Ok(Self { statements, units, plans })
    }

    /// The first refusal.
    pub fn check(&self) -> Result<()> {
        self.plans.iter().find_map(|one| one.plan.refusal.clone()).map_or(Ok(()), Err)
    }

    /// Nothing can follow a change that is left unfinished, and what runs as written cannot be held.
    pub(super) fn refuse_unfinished(&mut self, &Options { hold, detach, .. }: &Options) {
        let last = self.statements.iter().rposition(is_change).unwrap_or(0);
        for unit in &self.units {
            let (Unit::Change(range) | Unit::Quick(range)) = unit else { continue };
            let plans = self.statements.iter().zip(&mut self.plans).take(range.end).skip(range.start);
            for (statement, StatementPlan { plan, .. }) in plans {
                let is_held = hold && plan.class == Class::Transform;
                let is_left = is_held || (detach && matches!(plan.class, Class::Transform | Class::Online));
                let error = match unit {
                    Unit::Change(_) if is_left && range.start < last => followed(),
                    Unit::Quick(_) if is_held => Error::refused("cannot hold a change that is inside a transaction")
                        .with_hint("Remove the BEGIN and COMMIT."),
                    _ => continue,
                };
                plan.refusal = Some(error.at(&statement.location));
            }
        }
    }
}

pub(super) fn followed() -> Error {
    Error::refused("cannot hold or detach a change that other statements follow")
        .with_hint("Apply the statements up to this one first, and the rest once it has completed.")
}

fn outlived(what: &str) -> Error {
    Error::refused(format!("cannot keep {what} for the statements that follow"))
        .with_detail("The statements run step by step, each in a transaction of its own.")
        .with_hint("Put BEGIN and COMMIT around this statement and those that rely on it, or remove it.")
}

/// The units of a `BEGIN` … `COMMIT` block.
fn block(statements: &[Statement], plans: &mut [StatementPlan], range: Range<usize>) -> Vec<Unit> {
    let inside = statements.get(range.clone()).unwrap_or_default();
    let plans = plans.get_mut(range.clone()).unwrap_or_default();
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
    // What could not be planned is left to the guard.
    if plans.iter().all(|one| one.is_quick || !one.plan.analysed) {
        plans.iter_mut().for_each(|one| one.plan = one.plan.clone().run_as_written());
    }
    for (statement, one) in inside.iter().zip(plans).filter(|(_, one)| !one.is_quick && one.plan.analysed) {
        let error = Error::refused("cannot make this change online inside a transaction with other statements")
            .with_detail(format!("It {}.", one.plan.reason))
            .with_hint("Move it out of the BEGIN and COMMIT, or remove those.");
        one.plan.refusal = Some(error.at(&statement.location));
    }
    vec![Unit::Quick(range)]
}
