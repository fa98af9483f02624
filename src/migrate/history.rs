//! The folder's own history table, in refinery's or sqlx's form.

use async_trait::async_trait;
use sqlx::migrate::MigrateError;

use super::folder::{Contents, Entry, File};
use super::runners::IS_BARRIER;
use crate::coordinator::Checkpoint;
use crate::db::{RefineryEntry, RefineryHistory, Session, Settings, Width};
use crate::error::SqlState;
use crate::registry::FileKey;
use crate::sql::{Ident, Literal, Name, SQLX, Tool};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct History {
    pub tool: &'static Tool,
    /// With its schema, so that a migration that sets the search path cannot hide it.
    pub table: String,
    pub exists: bool,
    pub width: Width,
}

/// A row of the history.
pub(super) struct Applied {
    pub version: i64,
    /// Whether the folder's file of that version has the row's checksum.
    pub is_same: bool,
    is_whole: bool,
}

impl History {
    /// `creation` makes the schemas that are missing, one of which may be the table's.
    pub async fn locate(session: &mut Session, contents: &Contents, creation: &str) -> Result<Self> {
        const IS_WIDE: &str = "
            SELECT to_jsonb(atttypid = 'int8'::regtype) FROM pg_attribute WHERE attrelid = ($1 #>> '{}')::oid AND attname = 'version'";
        let (tool, name) = (contents.tool, contents.history_table.as_str());
        if let Some(relation) = session.resolve_text(name).await? {
            let table = relation.name.to_string();
            let is_wide = session.json(IS_WIDE, relation.oid.into()).await?.contains(&true);
            return Ok(Self { tool, table, exists: true, width: if is_wide { Width::Int8 } else { Width::Int4 } });
        }
        session.execute(&format!("BEGIN; {creation}")).await?;
        let parts = sqlx::query_scalar(
            "SELECT pg_catalog.array_prepend(pg_catalog.current_schema()::text, pg_catalog.parse_ident($1))",
        )
        .bind(name);
        let parts: Vec<Option<String>> = parts.fetch_one(session.connection()).await?;
        session.rollback().await?;
        match parts.as_slice() {
            [.., Some(schema), Some(name)] => {
                let table = Name::new(&Ident::new(schema), name).to_string();
                Ok(Self { tool, table, exists: false, width: contents.width })
            }
            _ => Err(Error::failed("no schema has been selected to create the history table in")
                .with_sqlstate(SqlState::InvalidSchemaName)),
        }
    }

    fn of_refinery(&self) -> RefineryHistory<'_> {
        RefineryHistory { table: &self.table, width: self.width }
    }

    /// Makes the table if it was missing.
    pub async fn create(&self, session: &mut Session) -> Result<()> {
        match self.exists {
            true => Ok(()),
            false if self.tool == &SQLX => {
                let columns = "version bigint PRIMARY KEY, description text NOT NULL,
                    installed_on timestamptz NOT NULL DEFAULT pg_catalog.now(), success boolean NOT NULL,
                    checksum bytea NOT NULL, execution_time bigint NOT NULL";
                session.execute(&format!("CREATE TABLE IF NOT EXISTS {} ({columns})", self.table)).await.map(drop)
            }
            false => self.of_refinery().create(session).await,
        }
    }

    /// How every statement that records a file begins.
    pub fn record_prefix(&self) -> String {
        format!("INSERT INTO {} (version, ", self.table)
    }

    /// The statement that records the file.
    pub fn record_sql(&self, file: &File) -> Result<String> {
        match &file.entry {
            Entry::Refinery { description } => self.of_refinery().record_sql(&refinery_entry(file, description)),
            Entry::Sqlx(entry) => {
                let checksum: String = entry.checksum.iter().map(|byte| format!("{byte:02x}")).collect();
                Ok(format!(
                    "{}description, success, checksum, execution_time) VALUES ({}, {}, true, {}, -1)",
                    self.record_prefix(),
                    entry.version,
                    Literal(&entry.description),
                    Literal(&format!("\\x{checksum}"))
                ))
            }
        }
    }

    pub fn key(&self, file: &File) -> FileKey<'_> {
        FileKey { history: &self.table, version: file.version }
    }

    pub async fn applied(&self, session: &mut Session, files: &[File]) -> Result<Vec<Applied>> {
        if !self.exists {
            return Ok(Vec::new());
        }
        let rows: Vec<(i64, Vec<u8>, bool)> = if self.tool == &SQLX {
            let sql =
                format!("SELECT version, checksum, success FROM {} WHERE NOT ({IS_BARRIER}) ORDER BY 1", self.table);
            session.rows(&sql).await?
        } else {
            let rows = self.of_refinery().applied(session).await?;
            rows.into_iter().map(|(version, checksum)| (version, checksum.into_bytes(), true)).collect()
        };
        let applied = |(version, checksum, is_whole): (i64, Vec<u8>, bool)| {
            let is_same = files.iter().any(|file| file.version == version && has_checksum(file, &checksum));
            Applied { version, is_same, is_whole }
        };
        Ok(rows.into_iter().map(applied).collect())
    }

    /// The files that are yet to be applied. It fails if the history and the folder disagree.
    pub fn pending<'a>(&self, applied: &[Applied], files: &'a [File]) -> Result<Vec<&'a File>> {
        if let Some(Applied { version, .. }) = applied.iter().find(|row| !row.is_whole) {
            return Err(Error::refused(format!("the history says that migration {version} was only partly applied"))
                .with_hint("Finish or undo it by hand, and correct its row."));
        }
        if let Some(Applied { version, .. }) = applied.iter().find(|row| !row.is_same) {
            return Err(match files.iter().find(|file| file.version == *version) {
                Some(file) => Error::refused(format!("{} has been edited since it was applied", file.name))
                    .with_hint("Restore it, line endings included, and put the change in a new migration."),
                None => Error::refused(format!("migration {version} was applied, and its file is missing"))
                    .with_hint("Restore the file."),
            });
        }
        let pending: Vec<&File> =
            files.iter().filter(|file| applied.iter().all(|row| row.version != file.version)).collect();
        if self.tool != &SQLX {
            let newest = applied.iter().map(|row| row.version).max();
            pending.iter().try_for_each(|file| self.check_refinery_version(file, newest))?;
        }
        Ok(pending)
    }

    fn check_refinery_version(&self, file: &File, newest: Option<i64>) -> Result<()> {
        // sqlx applies a file that arrives late, and refinery does so only for a U file.
        if file.name.starts_with('V') && Some(file.version) < newest {
            return Err(Error::refused(format!("{} is older than migrations that are already applied", file.name))
                .with_hint("Give it a new version."));
        }
        if self.width == Width::Int4 && file.version > i32::MAX.into() {
            return Err(Error::refused(format!("the version of {} does not fit the history table", file.name))
                .with_hint(format!(
                    "Give it a smaller one, or run ALTER TABLE {} ALTER version TYPE int8.",
                    self.table
                )));
        }
        Ok(())
    }
}

fn has_checksum(file: &File, checksum: &[u8]) -> bool {
    match &file.entry {
        Entry::Sqlx(entry) => *entry.checksum == *checksum,
        Entry::Refinery { description } => {
            refinery_entry(file, description).has_checksum(&String::from_utf8_lossy(checksum))
        }
    }
}

fn refinery_entry<'a>(file: &'a File, description: &'a str) -> RefineryEntry<'a> {
    RefineryEntry { version: file.version, name: description, sql: &file.sql }
}

/// A file's row in the history.
pub(super) struct Row<'a>(pub &'a History, pub &'a File);

#[async_trait]
impl Checkpoint for Row<'_> {
    async fn write(&self, session: &mut Session, _: &Settings) -> Result<()> {
        let Self(history, file) = self;
        history.create(session).await?;
        session.execute(&history.record_sql(file)?).await.map(drop)
    }
}

impl From<MigrateError> for Error {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::Execute(error) => error.into(),
            other => Self::failed(other.to_string()),
        }
    }
}
