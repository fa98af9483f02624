//! Follows the tables and materialized views that a transaction makes and fills from big tables.

use serde_json::json;

use super::survey::{Surveyed, Weight};
use super::surveyor::Surveyor;
use crate::Result;
use crate::db::{Relation, Session};
use crate::sql::{Kind, RowQuery, Verb};

impl Surveyor<'_> {
    /// Notes what the statement is about. That must be done both before and after it runs on the replica.
    pub(super) async fn find_targets(&mut self, session: &mut Session, surveyed: &mut Surveyed) -> Result<()> {
        const BENEATH: &str = "
            WITH RECURSIVE beneath (oid) AS (
                SELECT ($1 #>> '{}')::oid
                UNION
                SELECT refobjid FROM beneath JOIN pg_rewrite w ON ev_class = beneath.oid AND rulename = '_RETURN'
                JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = w.oid AND refclassid = 'pg_class'::regclass)
            SELECT to_jsonb(oid::bigint) FROM beneath JOIN pg_class USING (oid) WHERE relkind IN ('r', 'p') AND oid >= 16384";
        for path in surveyed.statement.targets() {
            let Some(relation) = self.replica.find(session, &path).await? else { continue };
            if relation.kind != 'v' && self.replica.source_of(&relation).is_none() {
                surveyed.moves.new_relation = Some(relation.table_oid);
            }
            if !relation.is_table() && !relation.is_index_of_table() {
                for table in session.json::<u32>(BENEATH, json!(relation.table_oid)).await? {
                    let Some(real) = self.replica.source_of_table(session, table).await? else { continue };
                    surveyed.moves.beneath.insert(self.survey.trees.of(session, self.setting, real).await?);
                }
            }
        }
        Ok(())
    }

    /// The replica cannot tell that a new relation is big, once the transaction has filled it from a big table.
    pub(super) async fn weigh_move(&mut self, session: &mut Session, surveyed: &mut Surveyed) -> Result<()> {
        let (statement, Some(relation)) = (&surveyed.statement, surveyed.moves.new_relation) else { return Ok(()) };
        let refreshes = matches!(statement.kind, Kind::Refresh) && self.any_is_big(&surveyed.moves.beneath);
        let copies = statement.verb == Verb::Insert || statement.fills_new_relation();
        if refreshes || (copies && matches!(surveyed.weight, Weight::Rows)) {
            (surveyed.weight, surveyed.moves.fills) = (Weight::Rows, true);
            surveyed.tables.extend(&surveyed.moves.beneath);
            self.filled.insert(relation);
            let source = statement.row_move().and_then(|moved| RowQuery::read(moved.query)).map(|query| query.source);
            let source = match source {
                Some(source) => self.replica.find(session, &source).await?.filter(Relation::is_table),
                None => None,
            };
            surveyed.subject = self.tree_of(session, source.as_ref()).await?;
        } else if self.filled.contains(&relation) && statement.may_read_rows() && !surveyed.is_heavy() {
            surveyed.weight = Weight::Rewrite;
        }
        Ok(())
    }
}

/// Whether `later` names the view that `earlier` makes or drops.
pub(super) fn names_view_of(later: &Surveyed, earlier: &Surveyed) -> bool {
    let words = later.statement.words();
    earlier.statement.targets().iter().any(|view| words.contains(&view.name))
}

/// Why no copy takes in a statement that reads a whole big table, and what to do instead.
pub(super) fn obstacle(Surveyed { statement, moves, .. }: &Surveyed) -> (&'static str, &'static str) {
    match statement.verb {
        _ if moves.fills => (
            "fills a new table from a big one, and not row by row, as a SELECT with no DISTINCT, grouping, window, \
             limit or union does from its first table",
            "Fill the table in an earlier transaction, or make it a materialized view.",
        ),
        Verb::Insert => (
            "reads a whole big table, and a copy can fill only a table that the transaction makes",
            "Make the table in the same transaction, or run the statement alone with `apply --batch`.",
        ),
        Verb::Update if statement.row_change().is_none() => (
            "sets an element or a field of a column, or uses a cursor, and a copy can only set whole columns by a condition",
            "Set the whole column, or run the statement alone with `apply --batch`.",
        ),
        _ => (
            "may read or write a whole big table. Only UPDATE, DELETE and the filling of a new table can be part of a copy",
            super::stop::APART,
        ),
    }
}
