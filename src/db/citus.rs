//! What a session must ask, or set, where Citus keeps the rows of some tables on other servers.

use serde_json::json;

use super::{Session, run_each};
use crate::model::Lock;
use crate::sql::{Literal, list};
use crate::{Error, ErrorKind, Result};

/// Keeps a transaction to one connection for each worker, so that it cannot wait for its own locks there.
pub(crate) const ONE_CONNECTION: &str = "SET LOCAL citus.multi_shard_modify_mode = sequential;";
/// Keeps what a transaction makes off the workers.
pub(crate) const HERE_ONLY: &str = "SET LOCAL citus.enable_ddl_propagation = off;";

/// Whether this database has the extension. It refuses one that would leave a rehearsal's objects on the workers.
pub(crate) async fn is_installed(session: &mut Session) -> Result<bool> {
    const VERSION: &str = "SELECT extversion, (regexp_match(extversion, '^([0-9]+)\\.([0-9]+)'))::int[] >= '{12, 1}'
                           FROM pg_extension WHERE extname = 'citus'";
    if !session.is_citus() {
        return Ok(false);
    }
    match session.rows::<(String, bool)>(VERSION).await?.pop() {
        Some((version, false)) => Err(Error::refused(format!("cannot work with Citus {version}"))
            .with_hint("pgrecast needs Citus 12.1 or later.")),
        found => Ok(found.is_some()),
    }
}

/// All the tables that it has in its charge.
pub(crate) async fn tables(session: &mut Session) -> Result<Vec<u32>> {
    if !is_installed(session).await? {
        return Ok(Vec::new());
    }
    let sql = "SELECT to_jsonb(logicalrelid::oid::bigint) FROM pg_dist_partition WHERE $1 IS NOT NULL";
    session.json(sql, json!([])).await
}

pub(crate) async fn has_any(session: &mut Session, wanted: &[u32]) -> Result<bool> {
    Ok(tables(session).await?.iter().any(|table| wanted.contains(table)))
}

/// The bytes that the shards of some tables take: their rows alone, and with their indexes.
pub(crate) async fn size_of_shards(session: &mut Session, tables: &[u32]) -> Result<(u64, u64)> {
    if !is_installed(session).await? {
        return Ok((0, 0));
    }
    let mut sum = (0, 0);
    let answers: Vec<(String, bool, String)> = session.json(include_str!("shard_sizes.sql"), json!(tables)).await?;
    for (node, has_answered, text) in answers {
        if !has_answered {
            return Err(Error::new(ErrorKind::Connection, format!("could not ask the worker {node}")).with_detail(text));
        }
        let (rows, total): (u64, u64) = serde_json::from_str(&text)?;
        sum = (sum.0 + rows, sum.1 + total);
    }
    Ok(sum)
}

/// Makes autovacuum yield on the shards, which `LOCK` does not reach. It must run outside a transaction.
///
/// An `ALTER` that changes nothing takes SHARE UPDATE EXCLUSIVE on each, which blocks no application.
pub(super) async fn evict_autovacuum(session: &mut Session, locks: &[Lock], patience: &str) -> Result<()> {
    if locks.is_empty() || !is_installed(session).await? {
        return Ok(());
    }
    let each = run_each(&format!(
        "SELECT format('ALTER TABLE %s RESET (recast_none)', logicalrelid)
             FROM unnest(ARRAY[{}]) name, LATERAL (SELECT to_regclass(name) UNION SELECT relid FROM pg_partition_tree(to_regclass(name))) tree (member)
             JOIN pg_dist_partition ON logicalrelid = member JOIN pg_class c ON c.oid = member
             WHERE relkind = 'r' AND pg_has_role(relowner, 'USAGE')",
        list(locks.iter().map(|lock| Literal(&lock.relation.to_string()).to_string()))
    ));
    let result = session.execute(&format!("BEGIN; {ONE_CONNECTION} {patience}; {each}")).await;
    session.rollback().await.and(result.map(drop))
}
