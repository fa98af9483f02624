//! What a set of tables is: its definition, all that depends on it, and an empty replica of both.

mod code;
mod definition;
mod expression;
mod fingerprint;
mod order;
mod place;
pub(crate) mod preconditions;
mod replica;
mod row_type_users;
mod scope;
mod uses;

use serde::de::DeserializeOwned;

pub(crate) use code::Code;
pub(crate) use definition::{read_tables, tables_query};
pub(crate) use expression::print_expression;
pub(crate) use fingerprint::Fingerprint;
pub(crate) use place::{ensure_quickly_checked, find_place};
pub(crate) use replica::{Replica, close_schemas, default_privileges, open_schemas};
pub(crate) use row_type_users::row_type_users;
pub(crate) use scope::{Dependent, Scope, family};

use crate::Result;
use crate::db::Session;

/// Opens a savepoint in which the server prints definitions alike whatever the user's settings,
/// and plans each catalog query only once. Rolling it back also frees the locks that printing takes.
const READING: &str = "SAVEPOINT reading; SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL DateStyle = ISO;
    SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; SET LOCAL quote_all_identifiers = off;
    SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; SET LOCAL enable_mergejoin = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL join_collapse_limit = 1; SET LOCAL max_parallel_workers_per_gather = 0";

/// Runs one catalog query in that savepoint.
async fn read<T: DeserializeOwned>(session: &mut Session, query: &str, input: serde_json::Value) -> Result<Vec<T>> {
    session.execute(READING).await?;
    let found = session.json(query, input).await?;
    session.undo("reading").await.map(|()| found)
}
