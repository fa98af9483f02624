//! Finds the tables that a write affects without naming them.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::trees::{Tree, Trees};
use crate::Result;
use crate::db::Session;
use crate::model::schemas;
use crate::sql::{Clause, Ident, Statement, Verb};

/// A statement, with the table that it alters or writes, and all that it names.
#[derive(Clone, Copy)]
pub(super) struct Touch<'a> {
    pub statement: &'a Statement,
    pub subject: Option<Tree>,
    pub tables: &'a BTreeSet<Tree>,
}

#[derive(Clone, Default)]
pub(super) struct Reach {
    /// The tables that the actions of foreign keys may write.
    written: BTreeSet<Tree>,
    /// Whether a trigger or a rule may run, and so touch any table.
    runs_code: bool,
    /// The columns at both ends of the written tables' foreign keys.
    keys: BTreeSet<(Tree, Ident)>,
}

#[derive(Deserialize)]
struct Found {
    written: Vec<u32>,
    runs_code: bool,
    keys: Vec<(u32, Ident)>,
}

impl Reach {
    /// `earlier` are the statements before the write, whose keys and triggers the catalog does not show yet.
    pub async fn of(session: &mut Session, trees: &Trees, write: Touch<'_>, earlier: &[Touch<'_>]) -> Result<Self> {
        let statement = write.statement;
        let named = write.subject.map_or_else(|| write.tables.clone(), |tree| BTreeSet::from([tree]));
        let updated: Vec<Ident> = match statement.row_change() {
            Some(change) => change.assignments.into_iter().map(|(column, _)| column).collect(),
            None if statement.may_run(Verb::Update) => statement.all_words().into_iter().collect(),
            None => Vec::new(),
        };
        let deletes = statement.may_run(Verb::Delete) || statement.may_run(Verb::Truncate);
        let input = json!({"tables": trees.members(&named), "deletes": deletes, "updated": updated});
        let mut reach = Self::default();
        for found in session.json::<Found>(&schemas::expand(include_str!("reach.sql")), input).await? {
            reach.written.extend(found.written.into_iter().filter_map(|table| trees.known(table)));
            reach.keys.extend(found.keys.into_iter().filter_map(|(table, name)| Some((trees.known(table)?, name))));
            reach.runs_code |= found.runs_code;
        }
        for touch in earlier.iter().filter(|touch| !touch.tables.is_disjoint(&named)) {
            if touch.statement.has(Clause::References) {
                reach.written.extend(touch.tables);
            }
            reach.runs_code |= touch.statement.verb != Verb::Drop && touch.statement.has(Clause::TriggerOrRule);
        }
        Ok(reach)
    }

    /// Whether the write must come before the work of a slow statement.
    pub fn matters_to(&self, later: Touch<'_>) -> bool {
        let is_key = |column: &Ident| later.subject.is_some_and(|tree| self.keys.contains(&(tree, column.clone())));
        let changes_key = match later.statement.row_change() {
            Some(change) if change.assignments.is_empty() => self.keys.iter().any(|key| Some(key.0) == later.subject),
            Some(change) => change.assignments.iter().any(|(column, _)| is_key(column)),
            None => later.statement.has(Clause::Using) && later.statement.words().iter().any(is_key),
        };
        self.runs_code || changes_key || !self.written.is_disjoint(later.tables)
    }
}
