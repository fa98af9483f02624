//! Groups a script's statements into what runs as one, and refuses those that cannot run where they stand.

use std::ops::Range;

use crate::model::Options;
use crate::plan::report::{Class, Plan};
use crate::sql::{Block, Gap, Kind, Statement, change_at, gaps};
use crate::{Error, Result};

/// What it means that a transaction runs step by step.
pub(crate) const VISIBLE: &str = "Each statement commits by itself. The application sees every state in between and can \
    write to it, and a failure leaves the earlier statements applied.";

const STEP_BY_STEP: &str =
    "To commit its statements one by one, so that the application sees every state in between, pass --step-by-step.";

/// So many statements that add columns hold their table for a few milliseconds.
const MOST_NEW_COLUMNS: usize = 20;

/// The plan for one of a script's statements.
#[derive(Debug, Clone)]
pub(crate) struct StatementPlan {
    pub plan: Plan,
    /// Whether it can run as written with no long stall, because it is direct or its tables are small.
    pub is_quick: bool,
    /// Whether it runs as written without being planned again in its turn.
    pub(super) is_settled: bool,
    /// The real tables that it would copy, index or alter.
    pub tables: Vec<u32>,
    /// For a `BEGIN`, what becomes of its transaction, if that has several changes.
    pub(super) verdict: Option<Verdict>,
}

/// What becomes of a transaction with several changes.
#[derive(Debug, Clone)]
pub(super) enum Verdict {
    AsWritten,
    /// It is one recipe or transform, or is planned when its turn comes. The plan is that of its first statement.
    Whole(Box<Plan>, Vec<u32>),
    /// It cannot be kept whole, and the plan's refusal says why.
    Split(Box<Plan>),
}

/// The statements that run as one, by their places in the script.
#[derive(Debug, Clone)]
pub(crate) enum Unit {
    Setting(usize),
    /// The local settings of the statements before this place have been widened to the session, and end here.
    EndOfLocalSettings(usize),
    /// A statement or a whole transaction, which is planned once more when its turn comes.
    Change(Range<usize>),
    /// One transaction, which runs as written.
    AsWritten(Range<usize>),
    /// Statements that only add columns to one table. They share a transaction, so that the application waits for one
    /// lock and not for many. If that fails they run one by one, and so end where psql would.
    NewColumns(Range<usize>),
}

impl Unit {
    /// Its places, unless it only changes settings.
    pub fn changes(&self) -> Option<&Range<usize>> {
        match self {
            Self::Change(range) | Self::AsWritten(range) | Self::NewColumns(range) => Some(range),
            Self::Setting(_) | Self::EndOfLocalSettings(_) => None,
        }
    }
}

/// The value that `plan` prints and `apply` runs.
pub(crate) struct Script {
    pub statements: Vec<Statement>,
    pub units: Vec<Unit>,
    /// One for each statement, or none if the script is a single change.
    pub plans: Vec<StatementPlan>,
    /// Whether it has a transaction that cannot be kept whole.
    pub splits: bool,
}

impl Script {
    /// Groups the statements, and marks the plans of those that cannot run where they stand.
    pub(super) fn new(statements: Vec<Statement>, mut plans: Vec<StatementPlan>, options: &Options) -> Result<Self> {
        let mut units = Vec::new();
        let (mut next, mut has_local_settings) = (0, false);
        while let Some(rest @ [statement, ..]) = statements.get(next..) {
            let block = Block::at_start_of(rest);
            let part = block.map_or(std::slice::from_ref(statement), |block| block.0);
            let plans = plans.get_mut(next..next + part.len()).unwrap_or_default();
            match block {
                Some(block) => units.extend(Transaction { block, plans, start: next }.units(options)),
                None if matches!(statement.kind, Kind::Begin) => {
                    return Err(Error::refused("cannot run a BEGIN that has no COMMIT")
                        .with_hint("Write COMMIT after the transaction's last statement.")
                        .at(&statement.location));
                }
                None => match (alone(statement, plans.first_mut(), next), units.last_mut()) {
                    (Some(Unit::AsWritten(_)), Some(last)) if let Some(range) = extended(last, &statements) => {
                        *last = Unit::NewColumns(range)
                    }
                    (unit, _) => units.extend(unit),
                },
            }
            next += part.len();
            has_local_settings |= part.iter().any(Statement::is_local_setting);
            if has_local_settings && part.last().is_some_and(|last| matches!(last.kind, Kind::Commit)) {
                units.push(Unit::EndOfLocalSettings(next));
                has_local_settings = false;
            }
        }
        for blocking in plans.iter_mut().filter(|own| options.may_block() && own.plan.class == Class::Blocking) {
            blocking.plan.refusal = None;
        }
        let splits = plans.iter().any(|begin| matches!(begin.verdict, Some(Verdict::Split(_))));
        Ok(Self { statements, units, plans, splits })
    }

    /// A script that is one change, after any settings. That is planned only when its turn comes.
    pub fn unplanned(statements: Vec<Statement>, options: &Options) -> Result<Self> {
        if !options.is_one_change() {
            return Self::new(statements, Vec::new(), options);
        }
        let is_setting = |statement: &Statement| matches!(statement.kind, Kind::Setting { .. });
        let start = statements.iter().take_while(|statement| is_setting(statement)).count();
        let change = if options.together { statements.split_at(start).1 } else { change_at(&statements, start) };
        let is_one = start + change.len() == statements.len()
            && change.last().is_some_and(|last| !matches!(last.kind, Kind::Rollback));
        if !is_one && !options.together {
            return Err(Error::refused("cannot keep the old tables of more than one change")
                .with_hint("Put BEGIN and COMMIT around the statements, or apply them one at a time."));
        }
        let first = statements.iter().position(Statement::is_change).unwrap_or(start);
        // By itself, a statement can have its views made again.
        let is_single = change.iter().filter(|statement| statement.is_change()).count() == 1 && !options.together;
        let range = if is_single { first..first + 1 } else { start..statements.len() };
        let settings = statements.iter().enumerate().take(first).filter(|(_, statement)| is_setting(statement));
        let units = settings.map(|(index, _)| Unit::Setting(index)).chain([Unit::Change(range)]).collect();
        Ok(Self { statements, units, plans: Vec::new(), splits: false })
    }

    pub fn part(&self, range: &Range<usize>) -> &[Statement] {
        self.statements.get(range.clone()).unwrap_or_default()
    }

    /// The first refusal.
    pub fn check(&self) -> Result<()> {
        self.plans.iter().find_map(|statement| statement.plan.refusal.clone()).map_or(Ok(()), Err)
    }
}

/// The unit of a statement that is a transaction of its own.
fn alone(statement: &Statement, plan: Option<&mut StatementPlan>, index: usize) -> Option<Unit> {
    let is_settled = plan.as_ref().is_some_and(|one| one.is_settled);
    if let Some((one, what)) = plan.zip(statement.leaves_for_its_transaction()) {
        one.plan.refusal = Some(outlived(what).at(&statement.location));
    }
    match statement.kind {
        Kind::Setting { .. } => Some(Unit::Setting(index)),
        _ if statement.is_implied || !statement.is_change() => None,
        _ if is_settled => Some(Unit::AsWritten(index..index + 1)),
        _ => Some(Unit::Change(index..index + 1)),
    }
}

/// The unit's places with that of the next statement, if all of them add columns to one table.
fn extended(unit: &Unit, statements: &[Statement]) -> Option<Range<usize>> {
    let (Unit::AsWritten(range) | Unit::NewColumns(range)) = unit else { return None };
    let all = statements.get(range.start..=range.end).filter(|all| all.len() <= MOST_NEW_COLUMNS)?;
    let table = &all.first()?.target()?.path;
    let fits = |statement: &Statement| {
        statement.only_adds_columns() && matches!(statement.relations.as_slice(), [only] if only.path == *table)
    };
    all.iter().all(fits).then(|| range.start..range.end + 1)
}

fn outlived(what: &str) -> Error {
    Error::refused(format!("cannot keep {what} for the statements that follow"))
        .with_detail("The statements run step by step, each in a transaction of its own.")
        .with_hint("Remove it, or have it and the statements that rely on it run whole, between BEGIN and COMMIT.")
}

/// A block with its statements' plans, which it brings into line with the way that it runs.
struct Transaction<'a> {
    block: Block<'a>,
    plans: &'a mut [StatementPlan],
    /// Its place in the script.
    start: usize,
}

impl Transaction<'_> {
    fn units(mut self, options: &Options) -> Vec<Unit> {
        match self.plans.first().and_then(|begin| begin.verdict.clone()) {
            Some(Verdict::AsWritten) => self.run_as_written(),
            Some(Verdict::Whole(plan, tables)) => self.whole(&plan, &tables),
            Some(Verdict::Split(plan)) => self.split(*plan, options),
            None if self.plans.iter().all(|one| one.is_quick) => self.run_as_written(),
            None if self.block.commits() => self.pieces(|index, _, _| Some(Unit::Change(index..index + 1))),
            None => {
                self.refuse_rollback();
                vec![Unit::AsWritten(self.range())]
            }
        }
    }

    fn range(&self) -> Range<usize> {
        self.start..self.start + self.block.0.len()
    }

    fn run_as_written(&mut self) -> Vec<Unit> {
        for one in self.plans.iter_mut() {
            (one.plan, one.is_quick) = (one.plan.clone().run_as_written(), true);
        }
        vec![Unit::AsWritten(self.range())]
    }

    /// The settings, and what `unit` makes of each change that the block holds itself.
    fn pieces(&mut self, unit: impl Fn(usize, &Statement, &mut StatementPlan) -> Option<Unit>) -> Vec<Unit> {
        let statements = self.range().zip(self.block.0).zip(self.plans.iter_mut());
        let piece = |((index, statement), plan): ((usize, &Statement), &mut StatementPlan)| match statement.kind {
            Kind::Setting { .. } if statement.leaves_for_its_transaction().is_none() => Some(Unit::Setting(index)),
            Kind::Setting { .. } => None,
            _ if statement.is_change() && !statement.is_implied => unit(index, statement, plan),
            _ => None,
        };
        statements.filter_map(piece).collect()
    }

    fn whole(&mut self, plan: &Plan, tables: &[u32]) -> Vec<Unit> {
        self.describe_as_one(plan, tables);
        let settings = self.block.0.iter().enumerate().filter(|(_, one)| matches!(one.kind, Kind::Setting { .. }));
        // The change takes the session's settings along, and the others must last beyond it.
        let (before, after): (Vec<_>, Vec<_>) =
            settings.partition(|(index, one)| *index < self.block.opening() || one.only_tunes());
        let unit = |(index, _): (usize, &Statement)| Unit::Setting(self.start + index);
        before.into_iter().map(unit).chain([Unit::Change(self.range())]).chain(after.into_iter().map(unit)).collect()
    }

    fn describe_as_one(&mut self, plan: &Plan, tables: &[u32]) {
        let first = self.block.0.iter().position(|one| !one.is_implied);
        for (index, (statement, one)) in self.block.0.iter().zip(self.plans.iter_mut()).enumerate() {
            one.plan = if Some(index) == first { plan.clone() } else { plan.continued_by(statement) };
            (one.is_quick, one.tables) = (false, tables.to_vec());
        }
    }

    /// For a transaction that cannot be kept whole online. The refusal in `plan` says why.
    fn split(&mut self, mut plan: Plan, options: &Options) -> Vec<Unit> {
        let gaps = self.gaps();
        // Nothing can follow a held change.
        let may_split = !options.hold || self.block.changes().count() == 1;
        if (options.step_by_step && may_split) || self.asks_for_steps() {
            return self.step_by_step(&plan, gaps);
        }
        // What could not be planned is left to the guard.
        let is_unplanned = self.plans.iter().all(|one| one.is_quick || !one.plan.analysed)
            && self.plans.iter().any(|one| !one.is_quick);
        if is_unplanned {
            return self.run_as_written();
        }
        let would_split = may_split
            && self.plans.iter().all(|one| one.plan.refusal.is_none())
            && self.block.0.iter().all(|statement| statement.leaves_for_its_transaction().is_none());
        plan.refusal = plan.refusal.filter(|_| !options.may_block()).map(|refusal| {
            if !would_split {
                return refusal;
            }
            let refusal = refusal.also_hinting(STEP_BY_STEP);
            let causes = refusal.detail().map(str::to_owned).into_iter();
            let risks = gaps.iter().map(|(_, gap)| format!("Step by step, among other things, {gap}."));
            refusal.with_detail(causes.chain(risks).collect::<Vec<_>>().join("\n"))
        });
        self.describe_as_one(&plan, &[]);
        vec![Unit::AsWritten(self.range())]
    }

    /// Whether it is a migration that asks for batches, or one that holds a single change.
    fn asks_for_steps(&self) -> bool {
        let own = || self.block.changes().filter(|one| !one.is_implied);
        let is_migration = self.block.0.iter().any(|one| one.is_implied);
        is_migration && (own().count() == 1 || own().any(|one| matches!(one.kind, Kind::Batch)))
    }

    fn step_by_step(&mut self, plan: &Plan, gaps: Vec<(usize, String)>) -> Vec<Unit> {
        let causes = plan.obstacles.iter().map(|one| format!("It runs step by step. {} {}.", one.object, one.cause));
        let first = self.block.0.iter().position(|one| !one.is_implied).unwrap_or(0);
        let has_middle = self.block.changes().filter(|one| !one.is_implied).count() > 1;
        let notes = causes.take(1).chain(has_middle.then(|| VISIBLE.to_owned())).map(|note| (first, note));
        let gaps = gaps.into_iter().map(|(from, gap)| (from, format!("Among other things, {gap}.")));
        for (index, note) in notes.chain(gaps) {
            self.plans.get_mut(index).into_iter().for_each(|one| one.plan.notes.push(note.clone()));
        }
        self.plans.iter_mut().take(1).for_each(|begin| begin.is_quick = false);
        self.pieces(|index, statement, plan| alone(statement, Some(plan), index))
    }

    /// Some of what would be amiss if it ran step by step, each with the statement at which that begins.
    fn gaps(&self) -> Vec<(usize, String)> {
        let statements = self.block.0;
        let is_slow = |index: usize| {
            self.plans.get(index).is_some_and(|one| !one.is_quick)
                || statements.get(index).is_some_and(Statement::may_scan_as_query)
        };
        let place = |index: usize| statements.get(index).map(|one| one.location.to_string()).unwrap_or_default();
        let gaps = gaps(statements, is_slow).into_iter();
        let describe =
            |gap: Gap| (gap.from, format!("{} from {} until {}", gap.state, place(gap.from), place(gap.until)));
        let mut gaps: Vec<_> = gaps.map(describe).collect();
        gaps.dedup();
        gaps
    }

    fn refuse_rollback(&mut self) {
        let slow = self.block.0.iter().zip(self.plans.iter_mut()).filter(|(_, one)| !one.is_quick && one.plan.analysed);
        for (statement, one) in slow {
            let error = Error::refused("cannot make this change online inside a transaction that rolls back")
                .with_detail(format!("It {}.", one.plan.reason))
                .with_hint("To see what it would do, run `pgrecast plan` with a COMMIT at its end.");
            one.plan.refusal = Some(error.at(&statement.location));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::parse;

    fn units(script: &str, options: Options) -> Result<String> {
        Script::unplanned(parse(script, None)?, &options).map(|script| format!("{:?}", script.units))
    }

    #[test]
    fn a_local_setting_ends_with_its_transaction() {
        let found = units("SET a.b = 1; BEGIN; SET LOCAL c.d = 2; DROP TABLE t; COMMIT; DROP TABLE u", Options::new());
        assert_eq!(found.unwrap(), "[Setting(0), AsWritten(1..5), EndOfLocalSettings(5), Change(5..6)]");
        assert!(units("BEGIN; DROP TABLE t", Options::new()).unwrap_err().message().contains("no COMMIT"));
    }

    #[test]
    fn old_tables_are_kept_for_one_change_only() {
        let keeping = || Options::new().keep_old(std::time::Duration::from_secs(1));
        assert_eq!(units("BEGIN; SET a.b = 1; DROP TABLE t; COMMIT", keeping()).unwrap(), "[Setting(1), Change(2..3)]");
        assert_eq!(units("BEGIN; DROP TABLE t; DROP TABLE u; COMMIT", keeping()).unwrap(), "[Change(0..4)]");
        assert_eq!(units("DROP TABLE t; DROP TABLE u", keeping().together(true)).unwrap(), "[Change(0..2)]");
        for script in ["DROP TABLE t; DROP TABLE u", "BEGIN; DROP TABLE t; ROLLBACK", "SET a.b = 1"] {
            assert!(units(script, keeping()).unwrap_err().message().contains("one change"), "{script}");
        }
    }
}
