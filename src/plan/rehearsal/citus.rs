//! Makes up for what Citus would do to a statement, since a rehearsal's replica is not distributed.

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::Definition;
use crate::sql::{Ident, Name, Renamer, splice, unnamed_check};

/// The statement, in which a new check has the name that Citus would give it, if `table` stands for one of its own.
/// That name leaves the column out.
pub(in crate::plan) async fn name_check_as_citus(
    session: &mut Session,
    (source, renamer): (&Definition, &Renamer),
    table: &Name,
    sql: &str,
) -> Result<String> {
    const FREE_NAME: &str = "
        SELECT to_jsonb(name) FROM generate_series(0, 1000) number, concat('_check', nullif(number, 0)) label,
        LATERAL (SELECT left($1 ->> 'name', length) || label FROM generate_series(63, 1, -1) length
                 WHERE octet_length(left($1 ->> 'name', length) || label) <= 63 LIMIT 1) fitted (name)
        WHERE NOT EXISTS (SELECT FROM pg_constraint c JOIN pg_namespace n ON n.oid = connamespace
                          WHERE conname = name AND nspname = $1 ->> 'schema')
        ORDER BY number LIMIT 1";
    let mut copies = source.tables.iter().filter(|real| real.distribution.is_some());
    if !copies.any(|real| renamer.scratch(&real.name) == *table) {
        return Ok(sql.to_owned());
    }
    let Some(place) = unnamed_check(sql) else { return Ok(sql.to_owned()) };
    let names: Vec<Ident> = session.json(FREE_NAME, json!(table)).await?;
    Ok(splice(sql, names.iter().map(|name| (place..place, format!(" CONSTRAINT {name}")))))
}
