//! A change as a series of native steps, none of which blocks for long. It is stored in the registry.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Definition, Lock, reword_json};
use crate::sql::{Ident, Name};
use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub steps: Vec<Step>,
    /// The step at which the change takes effect. Those before it can be undone.
    pub decisive: usize,
    /// Run before the first step.
    #[serde(default)]
    pub probes: Vec<Probe>,
    /// Run only once another probe has found a row, since they cost as much as building the indexes.
    #[serde(default)]
    pub index_probes: Vec<Probe>,
    /// Its tables as they were, for whoever wants to go back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<Definition>,
}

impl Recipe {
    pub fn new(steps: Vec<Step>, decisive: usize) -> Self {
        Self { steps, decisive, probes: Vec::new(), index_probes: Vec::new(), old: None }
    }

    /// The same recipe, with `reword` applied to each of its texts and names.
    pub fn reworded(&self, reword: &impl Fn(&str) -> String) -> Result<Self> {
        let mut recipe = serde_json::to_value(self)?;
        reword_json(&mut recipe, reword);
        Ok(serde_json::from_value(recipe)?)
    }
}

/// The part of a transaction that is done before its transform copies anything, and undone if that does not swap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prelude {
    /// None of its steps is decisive.
    pub recipe: Recipe,
    /// The positions of the statements that it stands for. The transform is planned without them.
    pub taken: BTreeSet<usize>,
    /// The statements that make its new objects, without their rows.
    pub definitions: Vec<String>,
    /// The tables that it alters, and that are not copied.
    pub tables: Vec<u32>,
    /// The statements that make it take effect. They run first in the swap.
    pub last: Vec<String>,
    /// What those lock.
    pub locks: Vec<Lock>,
}

/// A query for the rows that would fail the change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Probe {
    /// Gives the error's detail for each such row, or an empty text.
    pub sql: String,
    pub rejection: Error,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[display("{}", self.statements(true).join("; "))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    /// One transaction that changes only the catalog.
    Brief {
        locks: Vec<Lock>,
        statements: Vec<String>,
        undo: Vec<String>,
    },
    /// Reads the table under a lock that blocks no application. If a row breaks the constraint,
    /// `rejection` stands in for an error that would speak of the recipe rather than the statement.
    Scan {
        sql: String,
        rejection: Option<Error>,
    },
    /// Builds under a name that is ours alone, so that a leftover is never another's index.
    BuildIndex {
        index: Name,
        final_name: Ident,
        unique: bool,
        body: String,
    },
    DropIndex {
        index: Name,
    },
    /// `spared` are the invalid indexes that the table had before.
    Reindex {
        index: Name,
        table: Name,
        options: String,
        spared: Vec<Ident>,
    },
    /// The server leaves a CHECK on the partition. It is dropped, unless `constraints` is `None`.
    Detach {
        parent: Name,
        child: Name,
        constraints: Option<Vec<Ident>>,
    },
}

impl Step {
    /// Its SQL. `concurrently` is false for a rehearsal, which runs in a transaction.
    pub fn statements(&self, concurrently: bool) -> Vec<String> {
        let concurrently = if concurrently { " CONCURRENTLY" } else { "" };
        vec![match self {
            Self::Brief { statements, .. } => return statements.clone(),
            Self::Scan { sql, .. } => sql.clone(),
            Self::BuildIndex { index, unique, body, .. } => {
                format!("CREATE {}INDEX{concurrently} {} {body}", if *unique { "UNIQUE " } else { "" }, index.name)
            }
            Self::DropIndex { index } => format!("DROP INDEX{concurrently} IF EXISTS {index}"),
            Self::Reindex { index, options, .. } => {
                let options = if options.is_empty() { String::new() } else { format!("({options}) ") };
                format!("REINDEX {options}INDEX{concurrently} {index}")
            }
            Self::Detach { parent, child, .. } => {
                format!("ALTER TABLE {parent} DETACH PARTITION {child}{concurrently}")
            }
        }]
    }
}
