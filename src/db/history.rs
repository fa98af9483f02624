//! refinery's history table, in both of its forms.
//!
//! refinery's `int8-versions` feature changes the table and every checksum. Cargo would share that
//! feature between this crate and its user's, so nothing here depends on how refinery was built.

use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use super::Session;
use crate::sql::Literal;
use crate::{Error, Result};

/// The type of the versions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Width {
    Int4,
    Int8,
}

/// A migration as refinery records it.
pub(crate) struct RefineryEntry<'a> {
    pub version: i64,
    pub name: &'a str,
    pub sql: &'a str,
}

impl<'a> From<&'a refinery::Migration> for RefineryEntry<'a> {
    fn from(migration: &'a refinery::Migration) -> Self {
        Self { version: migration.version().into(), name: migration.name(), sql: migration.sql().unwrap_or_default() }
    }
}

impl RefineryEntry<'_> {
    /// There is none if the version does not fit.
    fn checksum(&self, width: Width) -> Option<String> {
        let mut hasher = SipHasher13::new();
        self.name.hash(&mut hasher);
        match width {
            Width::Int4 => i32::try_from(self.version).ok()?.hash(&mut hasher),
            Width::Int8 => self.version.hash(&mut hasher),
        }
        self.sql.hash(&mut hasher);
        Some(hasher.finish().to_string())
    }

    /// A table that has been widened holds checksums of both forms.
    pub fn has_checksum(&self, checksum: &str) -> bool {
        [Width::Int4, Width::Int8].into_iter().any(|width| self.checksum(width).as_deref() == Some(checksum))
    }
}

/// Works in whatever transaction the session has open.
pub(crate) struct RefineryHistory<'a> {
    pub table: &'a str,
    pub width: Width,
}

impl RefineryHistory<'_> {
    pub fn create_sql(&self) -> String {
        let version = if self.width == Width::Int8 { "int8" } else { "int4" };
        let columns = "name varchar(255), applied_on varchar(255), checksum varchar(255)";
        format!("CREATE TABLE IF NOT EXISTS {} (version {version} PRIMARY KEY, {columns})", self.table)
    }

    /// It is the same text whenever it is made.
    pub fn record_sql(&self, entry: &RefineryEntry<'_>) -> Result<String> {
        const NOW: &str = r#"pg_catalog.to_char(pg_catalog.timezone('UTC'::pg_catalog.text, pg_catalog.now()),
                                                'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'::pg_catalog.text)"#;
        let RefineryEntry { version, name, .. } = entry;
        let checksum = entry.checksum(self.width);
        let checksum = checksum.ok_or_else(|| Error::failed(format!("version {version} does not fit the history")))?;
        let values = format!("{version}, {}, {NOW}, '{checksum}'", Literal(name));
        Ok(format!("INSERT INTO {} (version, name, applied_on, checksum) VALUES ({values})", self.table))
    }

    /// Runs and records those of the migrations that the table lacks.
    pub async fn upgrade(&self, session: &mut Session, migrations: &[refinery::Migration]) -> Result<()> {
        let sql = format!("SELECT version::int8, coalesce(checksum, '') FROM {}", self.table);
        let applied: Vec<(i64, String)> = session.rows(&sql).await?;
        for migration in migrations {
            let entry = RefineryEntry::from(migration);
            match applied.iter().find(|(version, _)| *version == entry.version) {
                Some((_, checksum)) if entry.has_checksum(checksum) => {}
                Some(_) => return Err(Error::refused(format!("{} records another {migration}", self.table))),
                None => {
                    session.execute(entry.sql).await?;
                    session.execute(&self.record_sql(&entry)?).await?;
                }
            }
        }
        Ok(())
    }
}
