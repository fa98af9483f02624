//! What identifies a row in both its table and its copy.

use crate::model::{KeyPart, POSITION, Transfer};
use crate::sql::list;

/// The equality of the server's own types.
pub(super) const EQUALS: &str = "OPERATOR(pg_catalog.=)";

#[derive(PartialEq)]
pub(super) enum RowKey {
    /// The columns of a unique index, which both tables have.
    Columns(Vec<KeyPart>),
    /// The table has no usable key. A row is known by its `ctid`, which the copy keeps in the column [`POSITION`].
    Position,
}

/// One value of a [`RowKey`], as SQL names it in each table.
pub(super) struct KeyValue<'a> {
    pub source: String,
    pub copy: String,
    pub equals: &'a str,
}

impl RowKey {
    pub fn of(transfer: &Transfer) -> Self {
        if transfer.is_keyless() { Self::Position } else { Self::Columns(transfer.key.clone()) }
    }

    pub fn values(&self) -> Vec<KeyValue<'_>> {
        let value = |source: String, copy: String, equals| KeyValue { source, copy, equals };
        let Self::Columns(parts) = self else {
            return vec![value("ctid".to_owned(), POSITION.to_owned(), EQUALS)];
        };
        parts.iter().map(|part| value(part.column.to_string(), part.column.to_string(), &part.equals)).collect()
    }

    /// The column that the copy has only in order to identify its rows.
    pub fn hidden_column(&self) -> Option<&'static str> {
        (*self == Self::Position).then_some(POSITION)
    }

    /// The names of its values, as a message shows them.
    pub fn names(&self) -> String {
        match self {
            Self::Columns(parts) => list(parts.iter().map(|part| part.column.as_str())),
            Self::Position => "ctid".to_owned(),
        }
    }

    /// The columns in which a log holds its values.
    pub fn in_log(&self) -> String {
        self.list(|number, _| format!("k{number}"))
    }

    /// A list with an item for each value, which is given with its number.
    pub fn list(&self, item: impl Fn(usize, &KeyValue<'_>) -> String) -> String {
        self.join(", ", item)
    }

    /// The condition that each value meets its own.
    pub fn all(&self, condition: impl Fn(usize, &KeyValue<'_>) -> String) -> String {
        self.join(" AND ", condition)
    }

    pub fn join(&self, separator: &str, item: impl Fn(usize, &KeyValue<'_>) -> String) -> String {
        self.values().iter().enumerate().map(|(number, value)| item(number, value)).collect::<Vec<_>>().join(separator)
    }
}
