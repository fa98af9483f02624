//! Finds some of what a script takes away and later puts back. Run step by step, it is missing in between.
//!
//! It only gives examples for messages. Nothing is safe because it has found no gap.

use super::lex::significant;
use super::{Action, Dropped, Effect, Ident, Kind, Statement};

/// What is amiss from one statement until a later one.
#[derive(Debug, PartialEq)]
pub(crate) struct Gap {
    /// As in `constraint issue_repo of issue is missing`.
    pub state: String,
    pub from: usize,
    pub until: usize,
}

#[derive(PartialEq)]
struct Thing {
    kind: &'static str,
    table: Option<Ident>,
    /// `None` for a constraint that the server names.
    name: Option<Ident>,
}

/// The gaps that span a statement for which `is_slow` holds.
pub(crate) fn gaps(statements: &[Statement], is_slow: impl Fn(usize) -> bool) -> Vec<Gap> {
    let added: Vec<Vec<Thing>> = statements.iter().map(|one| things(one, true)).collect();
    let mut gaps = Vec::new();
    for (from, statement) in statements.iter().enumerate() {
        for gone in things(statement, false) {
            // A constraint often comes back under another name.
            let replaces = |new: &Thing| {
                *new == gone || (gone.kind == "constraint" && (new.kind, &new.table) == (gone.kind, &gone.table))
            };
            let later = || added.iter().enumerate().skip(from);
            let exact = later().find(|(_, things)| things.contains(&gone));
            let Some((until, _)) = exact.or_else(|| later().find(|(_, things)| things.iter().any(replaces))) else {
                continue;
            };
            if (from + 1..=until).any(&is_slow) {
                let table = gone.table.map(|table| format!(" of {}", table.as_str())).unwrap_or_default();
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
    let words = statements.get(from).filter(|one| one.may_scan_as_query() && !one.begins_with(&["delete"]))?.words();
    statements.iter().enumerate().skip(from).find_map(|(until, later)| {
        let table = later.target().map(|table| &table.path.name).filter(|table| words.contains(table))?;
        let column = later.actions().iter().filter_map(dropped_column).find(|one| words.contains(one))?;
        let state = format!("what is written to column {} of {} is lost", column.as_str(), table.as_str());
        Some(Gap { state, from, until })
    })
}

fn dropped_column(action: &Action) -> Option<&Ident> {
    if let Some(Dropped::Column(name)) = &action.dropped { Some(name) } else { None }
}

/// What the statement adds, or else what it takes away.
fn things(statement: &Statement, adds: bool) -> Vec<Thing> {
    let table = statement.target().map(|mention| mention.path.name.clone());
    if matches!(statement.kind, Kind::AlterTable(_)) {
        let thing = |(kind, name)| Thing { kind, table: table.clone(), name };
        return statement
            .actions()
            .iter()
            .filter_map(|action| of_action(&action.sql, &action.effect, adds))
            .map(thing)
            .collect();
    }
    let tokens = significant(&statement.sql);
    let is_filler = |word: &&super::lex::Token<'_>| {
        word.is_any(&["or", "replace", "constraint", "materialized", "if", "not", "exists"])
    };
    let words: Vec<_> = tokens.iter().take(8).filter(|word| !is_filler(word)).collect();
    let [verb, kind, name, ..] = words.as_slice() else { return Vec::new() };
    let kind = ["trigger", "policy", "rule", "view"].into_iter().find(|word| kind.is(word));
    match kind.filter(|_| verb.is(if adds { "create" } else { "drop" })) {
        Some("view") => {
            let views = if adds { statement.creates.as_slice() } else { &statement.relations };
            views.iter().map(|view| Thing { kind: "view", table: None, name: Some(view.path.name.clone()) }).collect()
        }
        Some(kind) => vec![Thing { kind, table, name: name.ident() }],
        None => Vec::new(),
    }
}

fn of_action(sql: &str, effect: &Effect, adds: bool) -> Option<(&'static str, Option<Ident>)> {
    let tokens = significant(sql);
    let words: Vec<_> =
        tokens.iter().filter(|word| !word.is_any(&["column", "if", "exists", "always", "replica"])).collect();
    let either = |adding: &'static str, removing: &'static str| if adds { adding } else { removing };
    match words.as_slice() {
        [alter, column, verb, what, ..] if alter.is("alter") && verb.is(either("set", "drop")) => {
            let kind = if what.is("default") { "the default of column" } else { "NOT NULL on column" };
            what.is_any(&["default", "not"]).then(|| (kind, column.ident()))
        }
        [verb, what, name, ..] if verb.is(either("add", "drop")) && what.is("constraint") => {
            Some(("constraint", name.ident()))
        }
        [verb, what, name, ..] if verb.is(either("enable", "disable")) && what.is("trigger") => {
            Some(("trigger", name.ident()))
        }
        [verb, what, ..] if verb.is(either("enable", "disable")) && what.is("row") => {
            Some(("row", Some(Ident::new("security"))))
        }
        [verb, ..] if adds && verb.is("add") && !matches!(effect, Effect::AddColumn { .. }) => {
            Some(("constraint", None))
        }
        _ => None,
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
