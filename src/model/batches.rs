//! An UPDATE or DELETE that runs in ranges of a key, and how far it has come. It is stored in the registry.

use serde::{Deserialize, Serialize};

use crate::sql::{Ident, Literal, Name, list};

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
    pub is_update: bool,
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

    /// What an error or a cancellation leaves behind, as a sentence.
    pub fn aftermath(&self) -> String {
        match (self.cursor.changed, self.is_update) {
            (0, _) => "No row has been changed.".to_owned(),
            (rows, true) => format!("Its batches have updated {rows} rows. The same statement goes on after them."),
            (rows, false) => format!("Its batches have deleted {rows} rows, which stay deleted."),
        }
    }
}
