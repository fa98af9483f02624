//! The one test of whether a table is big. A tree of partitions or heirs is big or small as a whole.

use serde_json::json;

use crate::Result;
use crate::db::{Session, citus};

/// A tree whose rows take fewer bytes than this is scanned or rewritten in no time.
const SMALL: u64 = 1 << 20;

/// Whether any of the tables is big.
pub(super) async fn is_big(session: &mut Session, tables: &[u32]) -> Result<bool> {
    Ok(!members_of_big_trees(session, Some(tables)).await?.is_empty()
        || citus::size_of_shards(session, tables).await?.0 >= SMALL)
}

/// All the big tables of the database. It does not wait, so a table that is locked or distributed counts as big.
/// The session must be outside any transaction.
pub(crate) async fn big_tables(session: &mut Session) -> Result<Vec<u32>> {
    session.execute("BEGIN; SET LOCAL lock_timeout = '1s'; SET LOCAL statement_timeout = 0").await?;
    let big = members_of_big_trees(session, None).await;
    session.rollback().await?;
    Ok([big?, citus::tables(session).await?].concat())
}

async fn members_of_big_trees(session: &mut Session, among: Option<&[u32]>) -> Result<Vec<u32>> {
    session.json(include_str!("size.sql"), json!({"tables": among, "small": SMALL})).await
}

/// The bytes that some tables take with their indexes.
pub(super) async fn disk_of(session: &mut Session, tables: &[u32]) -> Result<u64> {
    const SQL: &str =
        "SELECT to_jsonb(coalesce(sum(pg_total_relation_size(oid::oid)), 0)) FROM jsonb_array_elements_text($1) oid";
    let here: u64 = session.json(SQL, tables.into()).await?.pop().unwrap_or_default();
    Ok(here + citus::size_of_shards(session, tables).await?.1)
}
