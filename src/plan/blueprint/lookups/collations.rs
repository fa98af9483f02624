//! A plan does not show the collation under which it compares. So an equality that is taken from a plan may find fewer
//! rows than the query does, if the query has a `COLLATE` clause.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::sql::{Ident, Name, Operand, collations_in};

const DEFAULT: u32 = 100;

const READ: &str = "
    SELECT jsonb_build_object(
        'named', ARRAY(SELECT coalesce(to_regcollation(name)::oid::bigint, 0) FROM jsonb_array_elements_text($1 -> 'named') name),
        'are_deterministic', (SELECT bool_and(collisdeterministic IS TRUE) FROM jsonb_array_elements_text($1 -> 'named') name
                              LEFT JOIN pg_collation c ON c.oid = to_regcollation(name)),
        'of_columns', ARRAY(SELECT jsonb_build_array(attname, attcollation::bigint)
                            FROM jsonb_array_elements_text($1 -> 'tables') name JOIN pg_attribute ON attrelid = to_regclass(name)
                            WHERE attcollation <> 0))";

#[derive(Default, Deserialize)]
pub(super) struct Collations {
    /// Those of the query's `COLLATE` clauses.
    named: BTreeSet<u32>,
    /// Whether each of those takes only identical strings for equal.
    are_deterministic: bool,
    of_columns: Vec<(Ident, u32)>,
}

impl Collations {
    pub async fn of(session: &mut Session, query: &str, tables: &[&Name]) -> Result<Self> {
        let (named, tables) = (collations_in(query), Vec::from_iter(tables.iter().map(ToString::to_string)));
        if named.is_empty() {
            return Ok(Self::default());
        }
        Ok(session.json(READ, json!({"named": named, "tables": tables})).await?.pop().unwrap_or_default())
    }

    /// Whether the equality holds for all the rows that the query joins by it, whichever clause it stands under there.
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
