//! How big tables are.

use crate::Result;
use crate::db::{Session, citus};

/// Tables of less than this are scanned or rewritten in no time.
pub(crate) const SMALL: u64 = 1 << 20;

/// The bytes that some tables take: their rows alone, and with their indexes.
pub(crate) async fn size_of(session: &mut Session, tables: &[u32]) -> Result<(u64, u64)> {
    const SQL: &str = "
        SELECT jsonb_build_array(coalesce(sum(pg_table_size(oid::oid)), 0), coalesce(sum(pg_total_relation_size(oid::oid)), 0))
        FROM jsonb_array_elements_text($1) oid";
    let here: (u64, u64) = session.json(SQL, tables.into()).await?.pop().unwrap_or_default();
    let shards = citus::size_of_shards(session, tables).await?;
    Ok((here.0 + shards.0, here.1 + shards.1))
}
