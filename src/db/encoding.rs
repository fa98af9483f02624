//! Finds the text that a SQL_ASCII database cannot send.
//!
//! Such a database stores any bytes, and fails a query whose answer is not UTF-8 without saying where they are.

use sqlx::{Connection, Executor, PgConnection};

use super::connect::Relay;
use crate::error::SqlState;
use crate::{Error, Result};

/// The error with the objects that may have caused it, or as it is if none is found.
/// `input` is that of the query that failed.
pub(super) async fn name_objects(relay: &Relay, error: Error, input: &str) -> Error {
    let objects = find(relay, input).await.unwrap_or_default();
    if objects.is_empty() {
        return error;
    }
    Error::refused("cannot read a definition that is not UTF-8 from a SQL_ASCII database")
        .with_sqlstate(SqlState::CharacterNotInRepertoire)
        .with_detail(format!("These are not UTF-8: {}.", objects.join("; ")))
        .with_hint("Write that name, definition or comment again in UTF-8 or ASCII. The rows may hold any bytes.")
}

/// It needs a connection of its own, since the error has aborted the caller's transaction.
async fn find(relay: &Relay, input: &str) -> Result<Vec<String>> {
    let mut connection = PgConnection::connect_with(&relay.options).await?;
    connection.execute("SET search_path = pg_catalog, pg_temp; SET lock_timeout = '1s'; SET jit = off").await?;
    Ok(sqlx::query_scalar(include_str!("undecodable.sql")).bind(input).fetch_all(&mut connection).await?)
}
