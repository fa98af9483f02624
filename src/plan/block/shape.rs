//! A table's columns at one moment of a transaction, and what it takes to assign to them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::stop::{Attempt, Stop};
use crate::Result;
use crate::db::Session;
use crate::model::Column;
use crate::sql::{Ident, Name, Statement};

/// A table of the replica, at one moment.
#[derive(Clone, Deserialize)]
pub(super) struct Shape {
    pub name: Ident,
    pub checks: Vec<Check>,
    /// Itself too.
    pub ancestors: Vec<u32>,
    pub columns: Vec<Slot>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Slot {
    #[serde(flatten)]
    pub column: Column,
    pub default: Option<String>,
    pub is_collatable: bool,
    pub is_domain: bool,
    pub is_identity: bool,
    pub is_required: bool,
    pub sequence: Option<Name>,
    limit: Option<Limit>,
}

/// A valid `CHECK` constraint.
#[derive(Clone, Deserialize)]
pub(super) struct Check {
    pub name: Ident,
    pub sql: String,
    pub columns: Vec<Ident>,
}

/// A length to which a cast cuts a value, where an assignment fails.
#[derive(Clone, Deserialize)]
struct Limit {
    base: Ident,
    modifier: i32,
    is_element: bool,
    /// The column's type without it, unless a domain has it.
    unlimited: Option<String>,
}

impl Shape {
    pub async fn read(session: &mut Session, tables: &[u32]) -> Result<BTreeMap<u32, Self>> {
        Ok(session.json(include_str!("columns.sql"), json!(tables)).await?.into_iter().collect())
    }

    pub fn slot(&self, name: &Ident) -> Option<&Slot> {
        self.columns.iter().find(|slot| slot.column.name == *name)
    }
}

impl Slot {
    /// The type to which its value can be cast without being cut.
    pub fn exact_type(&self) -> &str {
        self.limit.as_ref().and_then(|limit| limit.unlimited.as_deref()).unwrap_or(&self.column.type_name)
    }

    /// What stands before and after a value to give it the column's collation, in place of that of its source.
    ///
    /// A bare `COLLATE` would overrule the other side of a comparison, which a column's collation does not.
    /// A row's field has its collation as a column does, and the planner takes the row away again.
    pub fn collating(&self) -> (&'static str, String) {
        let collation = self.column.collation.as_deref().unwrap_or("pg_catalog.\"default\"");
        if self.is_collatable { ("(ROW(", format!(" COLLATE {collation})).f1")) } else { Default::default() }
    }
}

/// `expression` as an assignment to the column would convert it.
pub(super) fn assign(statement: &Statement, expression: &str, slot: &Slot) -> Attempt<String> {
    let cast = |value: &str, type_name: &str| format!("CAST(({value}\n) AS {type_name})");
    let value = match &slot.limit {
        None => cast(expression, &slot.column.type_name),
        // The INSERT into the shadow applies the limit.
        Some(Limit { is_element: true, unlimited: Some(unlimited), .. }) => cast(expression, unlimited),
        Some(Limit { is_element: true, .. }) => {
            return Err(Stop::at(statement, "assigns to an array whose domain limits the length of its elements"));
        }
        Some(Limit { base, modifier, .. }) => {
            let base = format!("pg_catalog.{base}");
            cast(&format!("{base}({}, {modifier}, false)", cast(expression, &base)), &slot.column.type_name)
        }
    };
    // The source's collation could clash with that of the old value, which another branch of a CASE gives.
    Ok(slot.column.collation.iter().fold(value, |value, collation| format!("({value} COLLATE {collation})")))
}
