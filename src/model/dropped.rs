//! A table that is dropped and kept, as its way back stores it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::schemas;
use crate::sql::{Ident, Name};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Dropped {
    /// The table, and then each relation after those that it depends on.
    pub moved: Vec<Moved>,
    pub keys: Vec<CutKey>,
    /// The other relations that its views read. A kept view would go on reading a table that a swap has retired.
    pub beneath: Vec<u32>,
    /// What would go with the table, and could not come back.
    pub others: Vec<String>,
    /// The history tables in which the drop's transaction has recorded it as a migration.
    #[serde(default)]
    pub histories: Vec<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Moved {
    pub name: Name,
    /// As `pg_class.relkind`.
    pub kind: char,
}

/// A foreign key of which only one end is moved.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CutKey {
    pub name: Ident,
    pub child: Name,
    pub parent: Name,
    /// Each column of the child, with that of the parent.
    pub pairs: Vec<(Ident, Ident)>,
    pub definition: String,
    pub comment: Option<String>,
    pub is_valid: bool,
}

impl Dropped {
    /// Where a relation is while the table is kept. Each real schema has a working one, so that no two names meet.
    pub fn place(&self, id: Uuid, name: &Name) -> Name {
        let number = self.moved.iter().position(|moved| moved.name.schema == name.schema);
        match number.filter(|_| self.moved.iter().any(|moved| moved.name == *name)) {
            Some(number) => {
                let schema = format!("{}_{number}", schemas::retired_prefix(&schemas::workspace(id)));
                Name { schema: Ident::new(schema), name: name.name.clone() }
            }
            None => name.clone(),
        }
    }

    pub fn schemas(&self, id: Uuid) -> impl Iterator<Item = Ident> {
        let all = self.moved.iter().map(|moved| self.place(id, &moved.name).schema);
        BTreeSet::from_iter(all).into_iter()
    }
}
