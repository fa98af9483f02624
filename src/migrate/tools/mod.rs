//! The tools whose folders pgrecast runs. Each says how it reads files and keeps its history; none talks to a server.

mod dbmate;
mod diesel;
mod flyway;
mod golang_migrate;
mod goose;
mod prisma;
mod refinery;
mod sqlx;

use std::fmt;
use std::str::FromStr;

use crc::{CRC_32_ISO_HDLC, Crc};
use serde::Serialize;

use super::file::{File, FileState, Script};
use super::listing::Listing;
use super::record::Record;
use crate::db::Width;
use crate::sql::{self, Ident, Name, Profile};
use crate::{Error, Result};

/// The checksum that Go and Java call CRC-32.
static CRC32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
/// A file's search path may lead to another operator of this name.
const EQUALS: &str = "OPERATOR(pg_catalog.=)";

/// A migration tool whose folders pgrecast runs. It parses from, and displays as, its name in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tool {
    /// `V1__name.sql`
    Refinery,
    /// `20240101_name.sql` or `20240101_name.up.sql`
    Sqlx,
    /// `V1.2__name.sql` and `R__name.sql`
    Flyway,
    /// `1_name.up.sql`
    GolangMigrate,
    /// `1_name.sql`, with `-- +goose Up`
    Goose,
    /// `20240101_name.sql`, with `-- migrate:up`
    Dbmate,
    /// `2024-01-01-000000_name/up.sql`
    Diesel,
    /// `20240101_name/migration.sql`
    Prisma,
}

impl Tool {
    pub(super) const ALL: [Self; 8] = [
        Self::Refinery,
        Self::Sqlx,
        Self::Flyway,
        Self::GolangMigrate,
        Self::Goose,
        Self::Dbmate,
        Self::Diesel,
        Self::Prisma,
    ];

    pub(super) fn profile(self) -> &'static Profile {
        match self {
            Self::Refinery => &sql::REFINERY,
            Self::Sqlx => &sql::SQLX,
            Self::Flyway => &sql::FLYWAY,
            Self::GolangMigrate => &sql::GOLANG_MIGRATE,
            Self::Goose => &sql::GOOSE,
            Self::Dbmate => &sql::DBMATE,
            Self::Diesel => &sql::DIESEL,
            Self::Prisma => &sql::PRISMA,
        }
    }

    pub(super) fn of(profile: &Profile) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.profile() == profile)
    }

    /// The tool, with the settings that the folder's project gives it.
    pub(super) fn format(self, listing: &Listing) -> Result<Box<dyn Format>> {
        Ok(match self {
            Self::Refinery => Box::new(refinery::Refinery::new(listing)?),
            Self::Sqlx => Box::new(sqlx::Sqlx::new(listing)?),
            Self::Flyway => Box::new(flyway::Flyway::new(listing)?),
            Self::GolangMigrate => Box::new(golang_migrate::GolangMigrate::new(listing)?),
            Self::Goose => Box::new(goose::Goose::new()?),
            Self::Dbmate => Box::new(dbmate::Dbmate::new()?),
            Self::Diesel => Box::new(diesel::Diesel),
            Self::Prisma => Box::new(prisma::Prisma::new(listing)?),
        })
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.profile().name.to_lowercase())
    }
}

impl FromStr for Tool {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|tool| tool.profile().name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            Error::usage(format!("cannot run the folders of {name}"))
                .with_hint(format!("The tools are {}.", sql::list(Self::ALL)))
        })
    }
}

/// How one tool reads a folder and keeps its history.
pub(super) trait Format: Send + Sync {
    /// The folder's migrations, in the order in which they are applied.
    fn files(&self, listing: &Listing) -> Result<Vec<File>>;

    /// What a file runs. Only a pending file is asked, so an applied one may use a feature that we lack.
    fn script(&self, file: &File) -> Result<Script> {
        Script::new(file, &file.text, true)
    }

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
    fn record_sql(&self, table: &Table, file: &File) -> Result<String>;

    /// A query whose columns are those of [`Record`]. It sees through the barrier.
    fn records_sql(&self, table: &Table) -> String;

    /// Whether the file is the one that a record with this checksum was made for.
    fn has_checksum(&self, _file: &File, _checksum: Option<&str>) -> bool {
        true
    }

    /// The state of each file. It fails where the tool would not go on from this history.
    fn states(&self, table: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>>;

    /// The keys of the advisory locks that the tool's runners take.
    fn locks(&self, _database: &str, _table: &Table) -> Vec<i64> {
        Vec::new()
    }

    /// How long the tool's runner waits for its lock by default before it fails, if it ever does.
    fn runners_patience(&self) -> Option<&'static str> {
        None
    }

    /// Only a tool whose runner waits for its lock inside a statement or a transaction needs one.
    fn barrier(&self, _table: &Table) -> Option<Barrier> {
        None
    }
}

/// Where the history goes, and what the tool does before its first file.
#[derive(Default)]
pub(super) struct Setup {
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
}

/// A tool's test for a database that something else has built.
pub(super) struct Emptiness {
    /// The schemas that it looks into, besides that of its history.
    pub schemas: Vec<Ident>,
    /// Whether views, sequences, types and functions count as well as tables.
    pub counts_all_objects: bool,
}

/// A history table. It displays with its schema, so that a migration that sets the search path cannot hide it.
#[derive(Clone)]
pub(super) struct Table {
    pub name: Name,
    /// That of its `version` column, if the table exists.
    pub width: Option<Width>,
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// A mark in the history on which the tool's own runner fails before it applies anything.
pub(super) struct Barrier {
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
fn unless_recorded(value: &str, query: &str) -> String {
    format!("CASE WHEN ({query} LIMIT 1) THEN NULL ELSE {value} END")
}
