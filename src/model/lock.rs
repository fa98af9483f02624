//! A lock on a relation, and the statement that takes it.

use serde::{Deserialize, Serialize};

use crate::sql::{Ident, LockMode, Name};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lock {
    pub relation: Name,
    pub mode: LockMode,
    means: Means,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Means {
    /// `LOCK TABLE`, on the table's descendants too.
    Tree,
    Only,
    /// An `ALTER` that changes nothing. `LOCK` rejects a sequence or a materialized view, and
    /// on a view it would lock every table that the view reads.
    SameOwner(Ident),
}

impl Lock {
    pub fn table(relation: &Name, mode: LockMode, only: bool) -> Self {
        Self { relation: relation.clone(), mode, means: if only { Means::Only } else { Means::Tree } }
    }

    pub fn view_or_sequence(relation: &Name, owner: &Ident) -> Self {
        Self { relation: relation.clone(), mode: LockMode::AccessExclusive, means: Means::SameOwner(owner.clone()) }
    }

    pub fn covers_descendants(&self) -> bool {
        self.means == Means::Tree
    }

    pub fn is_on_table(&self) -> bool {
        !matches!(self.means, Means::SameOwner(_))
    }

    pub fn statement(&self) -> String {
        match &self.means {
            Means::SameOwner(owner) => format!("ALTER TABLE {} OWNER TO {owner}", self.relation),
            _ => self.lock_table(&self.mode.to_string()).unwrap_or_default(),
        }
    }

    /// `LOCK TABLE` in another mode, if it is a table.
    pub fn lock_table(&self, mode: &str) -> Option<String> {
        match self.means {
            Means::Tree => Some(format!("LOCK {} IN {mode} MODE", self.relation)),
            Means::Only => Some(format!("LOCK ONLY {} IN {mode} MODE", self.relation)),
            Means::SameOwner(_) => None,
        }
    }
}
