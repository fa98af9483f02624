//! Statements for a replica's partitions, whose indexes have names that only the server knows.

use crate::sql::{Ident, Literal, Name};

/// No transaction can cluster a partitioned table, so its partitions only get the marks that this would leave.
pub(super) fn cluster(table: &Name, index: Option<&Ident>) -> String {
    let using = index.map(|index| format!("USING {index}")).unwrap_or_default();
    let index = Name { schema: table.schema.clone(), name: index.unwrap_or(&table.name).clone() };
    let marks = on_each_partition(&index.regclass(), "CLUSTER ON");
    let body =
        format!("BEGIN CLUSTER {table} {using}; EXCEPTION WHEN active_sql_transaction THEN EXECUTE {marks}; END");
    format!("DO {}", Literal(&body))
}

/// An expression for the statements that alter each partition by `action`, followed by its part of the index.
pub(in crate::plan) fn on_each_partition(index: &str, action: &str) -> String {
    format!(
        "(SELECT coalesce(pg_catalog.string_agg(
              pg_catalog.format('ALTER TABLE %s {action} %I', indrelid::pg_catalog.regclass, relname), ';'), '')
          FROM pg_catalog.pg_partition_tree({index}) JOIN pg_catalog.pg_index ON indexrelid OPERATOR(pg_catalog.=) relid
          JOIN pg_catalog.pg_class ON oid OPERATOR(pg_catalog.=) relid WHERE isleaf)"
    )
}
