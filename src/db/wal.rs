//! The standbys, slots and archive that read the WAL, as far as the role may see them.

use serde::Deserialize;
use sqlx::PgPool;
use sqlx::types::Json;

use super::ask;
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReaderKind {
    Standby,
    Slot,
    Archive,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct WalReader {
    pub kind: ReaderKind,
    name: String,
    /// How far it has read, in bytes. It is `None` if the role may not see that.
    pub position: Option<u64>,
    pub end_of_wal: u64,
    /// A standby's lag when it last answered.
    pub lag_seconds: Option<f64>,
    /// The time since then, by the standby's clock.
    pub silent_seconds: Option<f64>,
    /// Whether it is a slot that nobody reads, or an archive whose last attempt has failed.
    pub is_stuck: bool,
}

impl WalReader {
    /// Whether the role may ask where the WAL ends. Some servers withhold that.
    const MAY_SEE: &str =
        "SELECT pg_catalog.has_function_privilege('pg_catalog.pg_current_wal_flush_lsn()', 'EXECUTE')";

    /// Without the end of the WAL, no position tells anything.
    fn query(may_see: bool) -> String {
        let end = if may_see {
            "'end_of_wal', pg_current_wal_flush_lsn() - '0/0'"
        } else {
            "'end_of_wal', 0, 'position', NULL"
        };
        include_str!("wal.sql").replace("@END@", end)
    }

    pub async fn all(pool: &PgPool) -> Result<Vec<Self>> {
        let query = Self::query(ask!(pool, |connection| sqlx::query_scalar(Self::MAY_SEE).fetch_one(connection))?);
        let rows: Vec<Json<Self>> =
            ask!(pool, |connection| sqlx::query_scalar(sqlx::AssertSqlSafe(query.as_str())).fetch_all(connection))?;
        Ok(rows.into_iter().map(|Json(reader)| reader).collect())
    }

    pub async fn seen_by(session: &mut super::Session) -> Result<Vec<Self>> {
        let query = Self::query(session.scalar_as_user(Self::MAY_SEE).await?);
        session.json(&query, serde_json::Value::Null).await
    }

    pub fn label(&self) -> String {
        match self.kind {
            ReaderKind::Standby => format!("standby \"{}\"", self.name),
            ReaderKind::Slot => format!("slot \"{}\"", self.name),
            ReaderKind::Archive => "the archive".to_owned(),
        }
    }

    /// The bytes that it has yet to read.
    pub fn backlog(&self) -> u64 {
        self.position.map_or(0, |position| self.end_of_wal.saturating_sub(position))
    }

    /// The bytes that the server keeps on disk for its sake, of those written since `start`.
    pub fn keeps_since(&self, start: u64) -> u64 {
        match self.kind {
            ReaderKind::Standby => 0,
            ReaderKind::Slot | ReaderKind::Archive => self.backlog().min(self.end_of_wal.saturating_sub(start)),
        }
    }
}
