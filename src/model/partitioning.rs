//! The partitions that a table is to get. They are chosen once, and stored with the change.

use serde::{Deserialize, Serialize};

use crate::sql::{Ident, Name};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub table: Name,
    /// `RANGE`, `HASH` or `LIST`.
    pub method: String,
    pub column: Ident,
    /// Whether a unique key that lacks the column may gain it.
    pub extends_keys: bool,
    pub partitions: Vec<Partition>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub name: Name,
    /// Its `FOR VALUES` clause, or `DEFAULT`.
    pub bound: String,
}
