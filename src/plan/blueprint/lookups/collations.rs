//! A plan does not show the collation under which it compares. So an equality that is taken from a plan may find fewer
//! rows than the query does, if the query brings in a collation of its own.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::sql::{Ident, Name, Operand, collations_in};

const DEFAULT: u32 = 100;

#[derive(Deserialize)]
pub(super) struct Collations {
    /// Those that the query brings in.
    named: BTreeSet<u32>,
    /// Whether each of those takes only identical strings for equal.
    are_deterministic: bool,
    of_columns: Vec<(Ident, u32)>,
}

impl Collations {
    pub async fn of(session: &mut Session, query: &str, tables: &[&Name]) -> Result<Self> {
        let tables = Vec::from_iter(tables.iter().map(ToString::to_string));
        let input = json!({"query": query, "named": collations_in(query), "tables": tables});
        Ok(session.json(include_str!("collations.sql"), input).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Whether the equality holds for all the rows that the query joins by it, whichever of those it stands under there.
    pub fn have_no_say_in(&self, sides: &[Operand; 2]) -> bool {
        let is_compared = |column: &Ident| sides.iter().any(|side| side.columns.contains(column));
        let own = self.of_columns.iter().filter(|(column, _)| is_compared(column)).map(|(_, collation)| *collation);
        let are_columns = sides.iter().all(|side| side.indexed_as == Some(""));
        let are_all_named = |collation: u32| self.named.iter().all(|named| *named == collation);
        match Vec::from_iter(own.collect::<BTreeSet<u32>>()).as_slice() {
            [] => are_columns || are_all_named(DEFAULT),
            [own] => (are_columns && self.are_deterministic) || are_all_named(*own),
            _ => self.named.is_empty(),
        }
    }
}
