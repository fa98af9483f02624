//! Finds some of what a script takes away and later puts back. Run step by step, it is missing in between.
//!
//! It only gives examples for messages. Nothing is safe because it has found no gap.

use super::{Ident, ObjectKind, Statement, TablePart, Verb};

/// What is amiss from one statement until a later one.
#[derive(Debug, PartialEq)]
pub(crate) struct Gap {
    /// As in `constraint issue_repo of issue is missing`.
    pub state: String,
    pub from: usize,
    pub until: usize,
}

/// Something that an application relies on, which a statement adds or takes away.
#[derive(Debug, Clone)]
pub(super) struct Safeguard {
    /// What a message calls it.
    pub kind: &'static str,
    /// `None` for a constraint that the server names.
    pub name: Option<Ident>,
    pub is_added: bool,
}

/// The gaps that span a statement for which `is_slow` holds.
pub(crate) fn gaps(statements: &[Statement], is_slow: impl Fn(usize) -> bool) -> Vec<Gap> {
    let all: Vec<(Option<&Ident>, Vec<Safeguard>)> = statements.iter().map(safeguards).collect();
    let mut gaps = Vec::new();
    for (from, (table, own)) in all.iter().enumerate() {
        for gone in own.iter().filter(|safeguard| !safeguard.is_added) {
            let comes_back = |by_name: bool| {
                let replaces =
                    |new: &Safeguard| new.is_added && new.kind == gone.kind && (!by_name || new.name == gone.name);
                all.iter().skip(from).position(|(other, later)| other == table && later.iter().any(replaces))
            };
            // A constraint often comes back under another name.
            let Some(distance) = comes_back(true).or_else(|| comes_back(gone.kind != "constraint")) else { continue };
            let until = from + distance;
            if (from + 1..=until).any(&is_slow) {
                let table = table.map(|table| format!(" of {}", table.as_str())).unwrap_or_default();
                let state = format!("{} {}{table} is missing", gone.kind, gone.name.as_ref().map_or("", Ident::as_str));
                gaps.push(Gap { state, from, until });
            }
        }
        gaps.extend(unfilled(statements, from));
    }
    gaps
}

/// For a statement that moves a column's values elsewhere, the time until that column is dropped.
fn unfilled(statements: &[Statement], from: usize) -> Option<Gap> {
    let words = statements.get(from).filter(|query| query.may_scan_as_query() && query.verb != Verb::Delete)?.words();
    statements.iter().enumerate().skip(from).find_map(|(until, later)| {
        let table = later.target().map(|table| &table.path.name).filter(|table| words.contains(table))?;
        let column = later.actions().iter().find_map(|action| match &action.dropped {
            Some(TablePart::Column(column)) if words.contains(column) => Some(column),
            _ => None,
        })?;
        let state = format!("what is written to column {} of {} is lost", column.as_str(), table.as_str());
        Some(Gap { state, from, until })
    })
}

/// What the statement adds or takes away, with the table that this is on.
fn safeguards(statement: &Statement) -> (Option<&Ident>, Vec<Safeguard>) {
    let (table, is_added) = (statement.target().map(|mention| &mention.path.name), statement.verb == Verb::Create);
    let safeguard = |kind, name: &Ident| Safeguard { kind, name: Some(name.clone()), is_added };
    let named = |kind| (table, statement.named.iter().map(|object| safeguard(kind, &object.path.name)).collect());
    match statement.object.filter(|_| statement.verb != Verb::Alter) {
        Some(ObjectKind::View | ObjectKind::MaterializedView) => {
            let views = if is_added { statement.creates.as_slice() } else { &statement.relations };
            (None, views.iter().map(|view| safeguard("view", &view.path.name)).collect())
        }
        Some(ObjectKind::Trigger) => named("trigger"),
        Some(ObjectKind::Policy) => named("policy"),
        Some(ObjectKind::Rule) => named("rule"),
        _ => (table, statement.actions().iter().filter_map(|action| action.safeguard.clone()).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::parse;

    #[test]
    fn only_what_comes_back_after_a_slow_step_is_a_gap() {
        let script = "DROP VIEW IF EXISTS v, gone; ALTER TABLE t DROP CONSTRAINT k, ALTER COLUMN a DROP DEFAULT, ALTER b DROP DEFAULT;
            DROP TRIGGER g ON t; CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION f(); ALTER TABLE t ALTER a TYPE bigint;
            ALTER TABLE t ADD CHECK (a > 0), ALTER a SET DEFAULT 1; CREATE OR REPLACE VIEW v AS SELECT";
        let found = gaps(&parse(script, None).unwrap(), |index| index == 4);
        let found: Vec<_> = found.iter().map(|gap| (gap.state.as_str(), gap.from, gap.until)).collect();
        assert_eq!(
            found,
            [
                ("view v is missing", 0, 6),
                ("constraint k of t is missing", 1, 5),
                ("the default of column a of t is missing", 1, 5)
            ]
        );
    }
}
