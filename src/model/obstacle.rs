//! What keeps a change from being made online.

use serde::{Deserialize, Serialize};

use super::Table;

/// One thing that stands in the way of an online change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{object} {cause}. {remedy}")]
#[non_exhaustive]
pub struct Obstacle {
    /// What it is, as in `view public.report`.
    pub object: String,
    /// Why it is in the way. It completes a sentence that begins with the object.
    pub cause: String,
    /// What to do about it.
    pub remedy: String,
}

impl Obstacle {
    pub(crate) fn foreign(table: &Table) -> Self {
        let remedy = "Detach it, and attach it again afterwards.";
        Self::new(format!("foreign table {}", table.name.plain()), "keeps its rows elsewhere", remedy)
    }

    pub(crate) fn new(object: impl Into<String>, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { object: object.into(), cause: cause.into(), remedy: remedy.into() }
    }

    /// Adds it to the list, unless it is there already.
    pub(crate) fn add_to(self, obstacles: &mut Vec<Self>) {
        if !obstacles.contains(&self) {
            obstacles.push(self);
        }
    }
}
