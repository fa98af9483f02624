//! refinery's history table, in both of its forms.
//!
//! refinery's `int8-versions` feature changes the table and every checksum. Cargo would share that
//! feature between this crate and its user's, so nothing here depends on how refinery was built.

use std::fmt::Display;
use std::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use crate::sql::Literal;
use crate::{Error, Result};

/// The type of the versions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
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

    /// The statement that records it in `table`. It is the same text whenever it is made.
    pub fn record_sql(&self, table: impl Display, width: Width) -> Result<String> {
        const NOW: &str = r#"pg_catalog.to_char(pg_catalog.timezone('UTC'::pg_catalog.text, pg_catalog.now()),
                                                'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'::pg_catalog.text)"#;
        let Self { version, name, .. } = self;
        let checksum = self.checksum(width);
        let checksum = checksum.ok_or_else(|| Error::failed(format!("version {version} does not fit the history")))?;
        let values = format!("{version}, {}, {NOW}, '{checksum}'", Literal(name));
        Ok(format!("INSERT INTO {table} (version, name, applied_on, checksum) VALUES ({values})"))
    }
}

/// The statement that makes the table, unless it exists.
pub(crate) fn create_refinery_history(table: impl Display, width: Width) -> String {
    let columns = "name varchar(255), applied_on varchar(255), checksum varchar(255)";
    format!("CREATE TABLE IF NOT EXISTS {table} (version {width} PRIMARY KEY, {columns})")
}
