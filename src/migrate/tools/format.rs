//! What each tool must say about its files and its history, and what several of them share.

use crc::{CRC_32_ISO_HDLC, Crc};

use crate::Result;
use crate::db::Width;
use crate::migrate::file::{File, FileState, Script};
use crate::migrate::listing::Listing;
use crate::migrate::record::{Record, states_by_id};
use crate::sql::{Ident, Literal, Name};

/// The checksum that Go and Java call CRC-32.
pub(super) static CRC32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
/// A file's search path may lead to another operator of this name.
pub(super) const EQUALS: &str = "OPERATOR(pg_catalog.=)";

/// How one tool reads a folder and keeps its history. The defaults suit a history that only lists versions.
pub(in crate::migrate) trait Format: Send + Sync {
    /// The folder's migrations, in the order in which they are applied.
    fn files(&self, listing: &Listing) -> Result<Vec<File>>;

    /// What a file runs. Only a pending file is asked, so an applied one may use a feature that we lack.
    fn script(&self, file: &File) -> Result<Script>;

    fn setup(&self) -> Setup {
        Setup::default()
    }

    /// The statements that make the history table. They may run again once it is there.
    fn create_sql(&self, table: &Table) -> String;

    /// The one statement that records a file, which holds `INSERT INTO table (`.
    ///
    /// It runs under the file's search path. A later run finds its registered change by the text,
    /// so that must be the same whenever it is made. It fails if the file is recorded already, since
    /// the tool may have applied the file while a change that a dead run left was waiting for a monitor.
    fn record_sql(&self, table: &Table, file: &File) -> Result<String> {
        Ok(format!("INSERT INTO {table} (version) VALUES ({})", Literal(&file.id)))
    }

    /// A query whose columns are those of [`Record`]. It sees through the barrier.
    fn records_sql(&self, table: &Table) -> String {
        format!("SELECT version::text AS id FROM {table}")
    }

    /// Whether the file is the one that a record with this checksum was made for.
    fn has_checksum(&self, _file: &File, _checksum: Option<&str>) -> bool {
        true
    }

    /// The state of each file. It fails where the tool would not go on from this history.
    fn states(&self, _table: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        Ok(states_by_id(records, files))
    }

    /// The keys of the advisory locks that the tool's runners take.
    fn locks(&self, _database: &str, _table: &Table) -> Vec<i64> {
        Vec::new()
    }

    /// Only a tool whose runner waits for its lock inside a statement or a transaction needs one.
    fn barrier(&self, _table: &Table) -> Option<Barrier> {
        None
    }
}

/// Where the history goes, and what the tool does before its first file.
#[derive(Default)]
pub(in crate::migrate) struct Setup {
    /// The history table as SQL names it, if the project's settings do.
    pub table: Option<String>,
    /// Whether a history anywhere on the search path is the folder's, and not only one in the current schema.
    pub searches_path: bool,
    /// The schemas to create first, as SQL names them.
    pub schemas: Vec<String>,
    /// Whether to create the schema that the connection names.
    pub creates_current_schema: bool,
    /// The schema that the project's settings put first on the search path.
    pub current_schema: Option<Ident>,
    /// The schema that the tool's own connection has first. A fleet's schema takes its place.
    pub connection_schema: Option<Ident>,
    /// What must not exist yet when the tool begins a history.
    pub emptiness: Option<Emptiness>,
    /// How long the tool's runner waits for its lock by default before it fails, if it ever does.
    pub runners_patience: Option<&'static str>,
}

/// A tool's test for a database that something else has built.
pub(in crate::migrate) struct Emptiness {
    /// The schemas that it looks into, besides that of its history.
    pub schemas: Vec<Ident>,
    /// Whether views, sequences, types and functions count as well as tables.
    pub counts_all_objects: bool,
}

/// A history table. It displays with its schema, so that a migration that sets the search path cannot hide it.
#[derive(Clone, derive_more::Display)]
#[display("{name}")]
pub(in crate::migrate) struct Table {
    pub name: Name,
    /// That of its `version` column, if the table exists.
    pub width: Option<Width>,
}

/// A mark in the history on which the tool's own runner fails before it applies anything.
pub(in crate::migrate) struct Barrier {
    /// The statement that makes the mark.
    pub raise: String,
    /// A condition that only a marked row meets.
    pub condition: &'static str,
    /// The statements that remove the mark.
    pub lower: String,
    /// What the runner will say.
    pub complaint: &'static str,
    /// Whether the runner tries for the lock again and again in one transaction, and so is in no queue.
    pub runner_polls: bool,
}

/// For a history with no unique key on the file: a value that a NOT NULL column rejects if the query yields true.
pub(super) fn unless_recorded(value: &str, query: &str) -> String {
    format!("CASE WHEN ({query} LIMIT 1) THEN NULL ELSE {value} END")
}
