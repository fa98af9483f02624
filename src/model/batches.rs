//! An UPDATE or DELETE that runs in ranges of a key, and how far it has come. It is stored in the registry.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::sql::{Ident, Literal, Name, list, significant};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Batches {
    pub table: Name,
    pub oid: u32,
    pub only: bool,
    /// The name by which the statement knows the row.
    pub alias: Ident,
    /// The statement up to its `WHERE`. Here and in the condition, the clock is stopped.
    pub head: String,
    pub condition: String,
    /// The columns that it sets. A DELETE has none.
    pub columns: Vec<Ident>,
    /// The files that hold the rows, by which a rewrite or a TRUNCATE shows.
    pub files: BTreeSet<u32>,
    /// The columns of a unique index, each with its type.
    pub key: Vec<(Ident, String)>,
    /// The schema of their operators, if they have the same.
    pub operators: Option<Ident>,
    /// About how many rows the table had.
    pub size: f64,
    pub cursor: Cursor,
}

/// A key is the text of each of its columns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The greatest key when the work began. Rows beyond it are left alone, so that writers cannot make it endless.
    pub last: Option<Vec<String>>,
    /// The end of the last batch that has committed.
    pub done: Option<Vec<String>>,
    /// About how many rows the batches have looked at.
    pub passed: i64,
    pub changed: i64,
}

impl Batches {
    /// The key of the statement's row.
    pub fn row_key(&self) -> String {
        list(self.key.iter().map(|(column, _)| format!("{}.{column}", self.alias)))
    }

    /// The condition that the row's key stands to `key` as the operator says.
    pub fn compare(&self, operator: &str, key: &[String]) -> String {
        let values = key.iter().zip(&self.key).map(|(text, (_, kind))| format!("{}::{kind}", Literal(text)));
        let operator =
            self.operators.as_ref().map_or(operator.to_owned(), |schema| format!("OPERATOR({schema}.{operator})"));
        format!("({}) {operator} ({})", self.row_key(), list(values))
    }

    /// The condition that the row comes after those that are done, and no later than `end`.
    pub fn up_to(&self, end: &[String]) -> String {
        let start = self.cursor.done.iter().map(|done| self.compare(">", done));
        start.chain([self.compare("<=", end)]).collect::<Vec<_>>().join(" AND ")
    }

    /// Whether it computes one of these columns from a column that it sets, as in `n = n + 1`.
    pub fn accumulates_in(&self, columns: &[Ident]) -> bool {
        self.columns.iter().any(|own| columns.contains(own))
            && self.columns.iter().any(|own| count(&self.head, own) > 1)
    }

    pub fn has_condition_on_key(&self) -> bool {
        self.key.iter().any(|(column, _)| count(&self.condition, column) > 0)
    }

    /// What an error or a cancellation leaves behind, as a sentence.
    pub fn aftermath(&self) -> String {
        match (self.cursor.changed, !self.columns.is_empty()) {
            (0, _) => "No row has been changed.".to_owned(),
            (rows, true) => format!("Its batches have updated {rows} rows. The same statement goes on after them."),
            (rows, false) => format!("Its batches have deleted {rows} rows, which stay deleted."),
        }
    }
}

fn count(sql: &str, name: &Ident) -> usize {
    significant(sql).iter().filter(|token| token.ident().as_ref() == Some(name)).count()
}
