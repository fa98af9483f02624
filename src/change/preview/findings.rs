//! Collects the rows that a check has found, by their cause.

use std::collections::BTreeMap;

use crate::Result;
use crate::db::Session;
use crate::plan::{RowCheck, RowGroup};
use crate::sql::{Literal, Name};

/// How many keys a group keeps.
const KEYS: usize = 10;

/// The server notes rows in a table, from which they are taken after each chunk.
pub(super) struct Findings {
    table: Name,
    /// By table, SQLSTATE, and the column or constraint at fault. Rows that are only rounded have no SQLSTATE.
    groups: BTreeMap<(String, Option<String>, String), RowGroup>,
}

impl Findings {
    pub async fn create(session: &mut Session, table: Name) -> Result<Self> {
        let columns = "number serial, relation text, code text, subject text, cause text, rows bigint, keys text[]";
        session.execute(&format!("CREATE UNLOGGED TABLE {table} ({columns})")).await?;
        Ok(Self { table, groups: BTreeMap::new() })
    }

    /// The statement that notes the rows of `source`, a query's `FROM` and `WHERE`. `code` and `key` are expressions.
    pub fn note_all(&self, table: &Name, (code, cause): (&str, &str), key: &str, source: &str) -> String {
        let (table, cause) = (Literal(&table.plain()).to_string(), Literal(cause));
        format!(
            "WITH recast_found AS (SELECT {key} AS recast_key {source})
             INSERT INTO {} (relation, code, subject, cause, rows, keys)
             SELECT {table}, {code}, {cause}, {cause}, pg_catalog.count(*), ARRAY(TABLE recast_found LIMIT {KEYS})
             FROM recast_found HAVING pg_catalog.count(*) OPERATOR(pg_catalog.>) 0;",
            self.table
        )
    }

    /// PL/pgSQL for an exception handler, which notes the row with `recast_key`.
    pub fn note_error(&self, table: &Name) -> String {
        format!(
            "DECLARE recast_constraint pg_catalog.text; recast_column pg_catalog.text;
             BEGIN
                 GET STACKED DIAGNOSTICS recast_constraint = CONSTRAINT_NAME, recast_column = COLUMN_NAME;
                 INSERT INTO {} (relation, code, subject, cause, rows, keys)
                 VALUES ({}, SQLSTATE, pg_catalog.concat(recast_constraint, recast_column), SQLERRM, 1, ARRAY[recast_key]);
             END;",
            self.table,
            Literal(&table.plain())
        )
    }

    pub async fn collect(&mut self, session: &mut Session) -> Result<()> {
        type Row = (String, Option<String>, String, String, i64, Vec<String>);
        let notes = &self.table;
        let sql =
            format!("SELECT relation, code, subject, cause, rows, keys FROM {notes} ORDER BY number; TRUNCATE {notes}");
        let found: Vec<Row> = session.rows(&sql).await?;
        for (table, sqlstate, subject, cause, rows, keys) in found {
            let new = RowGroup { table: table.clone(), sqlstate: sqlstate.clone(), cause, count: 0, keys: Vec::new() };
            let group = self.groups.entry((table, sqlstate, subject)).or_insert(new);
            group.count += rows.unsigned_abs();
            group.keys.extend(keys);
            group.keys.truncate(KEYS);
        }
        Ok(())
    }

    pub fn finish(self, rows: u64) -> RowCheck {
        let (failing, rounded) = self.groups.into_values().partition(|group| group.sqlstate.is_some());
        RowCheck { rows, failing, rounded }
    }
}
