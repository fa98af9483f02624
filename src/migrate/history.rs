//! The history table, which refinery's or sqlx's own code creates, reads and writes.

use std::time::Duration;

use async_trait::async_trait;
use refinery_core::AsyncMigrate;
use sqlx::migrate::{Migrate, MigrateError};
use tokio::time::Instant;

use super::folder::{Entry, File};
use crate::coordinator::Checkpoint;
use crate::db::{Backoff, RefineryHistory, Session, Settings};
use crate::sql::{Ident, Name};
use crate::{Error, Result};

pub(super) struct History {
    /// With its schema, so that a migration that sets the search path cannot hide it.
    pub table: String,
    pub exists: bool,
}

impl History {
    pub async fn locate(session: &mut Session, name: Option<&str>, files: &[File]) -> Result<Self> {
        let is_sqlx = files.iter().any(|file| matches!(file.entry, Entry::Sqlx(_)));
        let name = name.unwrap_or(if is_sqlx { "_sqlx_migrations" } else { "refinery_schema_history" });
        if let Some(relation) = session.resolve_text(name).await? {
            return Ok(Self { table: relation.name.to_string(), exists: true });
        }
        let parts = sqlx::query_scalar("SELECT current_schema()::text || parse_ident($1)").bind(name);
        match parts.fetch_one(session.connection()).await.map(|parts: Vec<Option<String>>| parts)?.as_slice() {
            [.., Some(schema), Some(name)] => {
                Ok(Self { table: Name::new(&Ident::new(schema), name).to_string(), exists: false })
            }
            _ => {
                Err(Error::failed("no schema has been selected to create the history table in").with_sqlstate("3F000"))
            }
        }
    }

    /// The files that are yet to be applied. It fails if the history and the folder disagree.
    pub async fn pending<'a>(&self, session: &mut Session, files: &'a [File]) -> Result<Vec<&'a File>> {
        let mut applied: Vec<(i64, bool)> = Vec::new();
        let entry = |version: i64| files.iter().find(|file| file.version == version).map(|file| &file.entry);
        match files.first().map(|file| &file.entry).filter(|_| self.exists) {
            Some(Entry::Refinery(_)) => {
                let rows = RefineryHistory::new(session).get_applied_migrations(&self.table).await?;
                applied.extend(rows.iter().map(|row| {
                    (row.version().into(), matches!(entry(row.version().into()), Some(Entry::Refinery(e)) if e == row))
                }));
            }
            Some(Entry::Sqlx(_)) => {
                if let Some(version) = session.connection().dirty_version(&self.table).await? {
                    return Err(Error::refused(format!(
                        "the history says that migration {version} was only partly applied"
                    ))
                    .with_hint("Finish or undo it by hand, and correct its row."));
                }
                let rows = session.connection().list_applied_migrations(&self.table).await?;
                applied.extend(rows.iter().map(|row| {
                    (row.version, matches!(entry(row.version), Some(Entry::Sqlx(e)) if e.checksum == row.checksum))
                }));
            }
            None => {}
        }
        if let Some((version, _)) = applied.iter().find(|(_, is_same)| !is_same) {
            return Err(match files.iter().find(|file| file.version == *version) {
                Some(file) => Error::refused(format!("{} has been edited since it was applied", file.name))
                    .with_hint("Restore it, line endings included, and put the change in a new migration."),
                None => Error::refused(format!("migration {version} was applied, and its file is missing"))
                    .with_hint("Restore the file."),
            });
        }
        let pending: Vec<&File> =
            files.iter().filter(|file| applied.iter().all(|(version, _)| *version != file.version)).collect();
        // sqlx applies a file that arrives late, and refinery does so only for a U file.
        let newest = applied.iter().map(|(version, _)| *version).max();
        let is_late = |file: &&&File| {
            matches!(file.entry, Entry::Refinery(_)) && file.name.starts_with('V') && Some(file.version) < newest
        };
        match pending.iter().find(is_late) {
            Some(file) => {
                Err(Error::refused(format!("{} is older than migrations that are already applied", file.name))
                    .with_hint("Give it a new version."))
            }
            None => Ok(pending),
        }
    }
}

/// A file's row in the history.
pub(super) struct Row<'a>(pub &'a History, pub &'a File);

#[async_trait]
impl Checkpoint for Row<'_> {
    async fn write(&self, session: &mut Session, _: &Settings) -> Result<()> {
        let Self(History { table, exists }, file) = self;
        match &file.entry {
            Entry::Sqlx(entry) => {
                if !exists {
                    session.connection().ensure_migrations_table(table).await?;
                }
                Ok(session.connection().skip(table, entry).await?)
            }
            Entry::Refinery(entry) => {
                let mut history = RefineryHistory::write_only(session);
                history.migrate(std::slice::from_ref(entry), false, false, true, refinery::Target::Fake, table).await?;
                Ok(())
            }
        }
    }
}

/// Takes sqlx's own lock for as long as the session lasts, which keeps both its runners and ours out.
///
/// It never waits in the server for long: a waiting statement holds a snapshot, and the holder's
/// concurrent index build or cutover would wait for that in turn.
pub(super) async fn lock(session: &mut Session, patience: Option<Duration>) -> Result<()> {
    let (began, mut backoff) = (Instant::now(), Backoff::new(Duration::from_millis(20), Duration::from_millis(500)));
    session.execute("SET lock_timeout = 10").await?;
    for attempt in 0.. {
        match session.connection().lock().await.map_err(Error::from) {
            Err(error) if error.gave_way() && patience.is_none_or(|patience| began.elapsed() < patience) => {
                if attempt == 0 {
                    tracing::info!("waiting for another run of the migrations");
                }
                backoff.pause().await;
            }
            Err(error) if error.gave_way() => {
                return Err(Error::busy("could not start: another run of the migrations is under way")
                    .with_hint("Try again when it has ended."));
            }
            result => {
                result?;
                break;
            }
        }
    }
    session.execute("SET lock_timeout = 0").await.map(drop)
}

impl From<MigrateError> for Error {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::Execute(error) => error.into(),
            other => Self::failed(other.to_string()),
        }
    }
}
