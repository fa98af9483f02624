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
    /// The time zone in which the ranges were cut.
    #[serde(default)]
    pub zone: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub name: Name,
    /// Its `FOR VALUES` clause, or `DEFAULT`.
    pub bound: String,
}

/// What a block needs beside its statements, if it moves the rows of a default partition into new ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Scatter {
    /// The default partition, which is copied without the rest of its tree.
    pub partition: Name,
    /// They attach the new tables at the end of the swap. The planner would take them for scans, which a constraint spares them.
    pub closing: Vec<String>,
}
