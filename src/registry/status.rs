//! Reads `recast.transforms`.

use sqlx::{AssertSqlSafe, PgPool};
use uuid::Uuid;

use crate::Result;
use crate::db::ask;
use crate::model::Status;
use crate::sql::Ident;

/// Which changes to report on.
pub(crate) enum Selection<'a> {
    /// All that are unfinished, and the newest of the others. With a schema, only those of its tables count.
    Recent(Option<&'a Ident>),
    One(Uuid),
    /// The changes of a table, or the one with this id.
    Named(&'a str),
}

/// Oldest first.
pub(crate) async fn statuses(pool: &PgPool, selection: Selection<'_>) -> Result<Vec<Status>> {
    const RECENT: &str = "
        starts_with(table_name, $1) AND (finished_at IS NULL OR id IN (
            SELECT id FROM recast.transforms WHERE starts_with(table_name, $1) ORDER BY created_at DESC LIMIT 20))";
    const OF_TABLE: &str =
        "table_name IN ($1, (pg_identify_object('pg_class'::regclass, to_regclass($1), 0)).identity)";
    const ALL: &str = include_str!("status.sql");
    let select = |condition| sqlx::query_scalar(AssertSqlSafe(format!("{ALL} WHERE {condition} ORDER BY created_at")));
    let query = match selection {
        Selection::Recent(schema) => select(RECENT).bind(schema.map(Ident::as_qualifier).unwrap_or_default()),
        Selection::One(id) => select("id = $1").bind(id),
        Selection::Named(target) if let Ok(id) = Uuid::try_parse(target) => select("id = $1").bind(id),
        Selection::Named(target) => select(OF_TABLE).bind(target),
    };
    let rows: Vec<serde_json::Value> = ask!(pool, |connection| query.fetch_all(connection))?;
    Ok(rows.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?)
}

pub(crate) async fn status(pool: &PgPool, id: Uuid) -> Result<Status> {
    statuses(pool, Selection::One(id)).await?.pop().ok_or_else(|| super::no_such_change(&id.to_string()))
}
