//! The other rows that a conversion reads. It stays right as long as every write to those is heard of.

use serde::{Deserialize, Serialize};

use super::{Step, Table, Workspace};
use crate::sql::{Ident, Name};

/// The name by which a [`Join`] knows the row that is looked up.
pub(crate) const FOUND: &str = "recast_found";

/// One table with rows that a conversion reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lookup {
    pub table: Table,
    /// The columns that are logged for each write.
    pub columns: Vec<Ident>,
    /// Whether an UPDATE that leaves those alone changes nothing for the conversion.
    pub has_all_columns: bool,
    /// Without one, any write to the table may change any converted row.
    pub join: Option<Join>,
}

/// The equalities that a row must meet to matter to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Join {
    /// The sides of each. The first is over the row [`FOUND`], and the second over the row `alias`.
    pub equalities: Vec<[String; 2]>,
    /// Whether any side is more than a stored column. Such a side may have no index, and may raise an error.
    pub computes: bool,
    pub alias: Ident,
    /// The earlier lookup whose row `alias` is. Otherwise that is the converted row.
    pub through: Option<usize>,
}

/// An index that a transform puts on a user's table for as long as it runs, so that a join is quick from either end.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct LookupIndex {
    pub table: Name,
    /// What follows the table's name in `CREATE INDEX`.
    pub keys: String,
}

impl Workspace {
    /// The steps that build the indexes for its lookups. Their names tell every reader of a definition to leave them out.
    pub fn lookup_index_builds(&self) -> impl Iterator<Item = Step> {
        self.blueprint.lookup_indexes.iter().enumerate().map(|(number, LookupIndex { table, keys })| {
            let index = Name::new(&table.schema, format!("{}_lookup_{number}", self.schema.as_str()));
            Step::BuildIndex {
                final_name: index.name.clone(),
                index,
                unique: false,
                body: format!("ON {table} {keys}"),
            }
        })
    }
}
