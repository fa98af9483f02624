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
    /// The query that gives each of them as JSON. It must run pinned.
    pub const QUERY: &str = include_str!("wal.sql");

    pub async fn all(pool: &PgPool) -> Result<Vec<Self>> {
        let rows: Vec<Json<Self>> = ask!(pool, |connection| sqlx::query_scalar(Self::QUERY).fetch_all(connection))?;
        Ok(rows.into_iter().map(|Json(reader)| reader).collect())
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
