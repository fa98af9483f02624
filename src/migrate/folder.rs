//! Reads a folder of migrations, through the library of the tool that it was written for.

use std::path::{Path, PathBuf};

use sqlx::migrate::MigrationSource;

use crate::{Error, Result, read_script};

/// A folder of refinery or sqlx migrations.
#[derive(Debug, Clone)]
#[must_use]
pub struct Folder {
    path: PathBuf,
    pub(super) target: Option<i64>,
    pub(super) history_table: Option<String>,
}

pub(super) struct File {
    pub version: i64,
    pub name: String,
    pub sql: String,
    pub entry: Entry,
}

/// A file as its own tool records it.
pub(super) enum Entry {
    Refinery(refinery::Migration),
    Sqlx(sqlx::migrate::Migration),
}

impl File {
    pub fn forbids_transaction(&self) -> bool {
        self.sql.trim_start_matches('\u{feff}').starts_with("-- no-transaction")
    }
}

impl Folder {
    /// The folder at this path. Its files' names tell which tool's it is.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), target: None, history_table: None }
    }

    /// The last version to apply. Default: all.
    pub fn target(mut self, version: i64) -> Self {
        self.target = Some(version);
        self
    }

    /// The history table, as SQL names it. Default: `refinery_schema_history` or `_sqlx_migrations`.
    pub fn history_table(mut self, name: impl Into<String>) -> Self {
        self.history_table = Some(name.into());
        self
    }

    /// The files, in the order of their versions.
    pub(super) async fn read(&self) -> Result<Vec<File>> {
        let paths = sql_files(&self.path)?;
        let is_refinerys = |path: &PathBuf| refinery_core::parse_migration_name(&name_of(path)).is_ok();
        let mut files = match paths.iter().any(is_refinerys) {
            true => self.read_refinery(&paths)?,
            false => self.read_sqlx(&paths).await?,
        };
        files.sort_by_key(|file| file.version);
        if let Some([first, second]) = files.array_windows().find(|[first, second]| first.version == second.version) {
            return Err(Error::refused(format!("{} and {} have the same version", first.name, second.name)));
        }
        match self.target {
            _ if files.is_empty() => Err(Error::usage(format!("there are no migrations in {}", self.path.display()))),
            Some(target) if files.iter().all(|file| file.version != target) => {
                Err(Error::usage(format!("no migration has version {target}")))
            }
            _ => Ok(files),
        }
    }

    fn read_refinery(&self, paths: &[PathBuf]) -> Result<Vec<File>> {
        let found = refinery_core::find_migration_files(&self.path, refinery_core::MigrationType::All)?;
        let found: Vec<String> = found.map(|path| name_of(&path)).collect();
        if let Some(code) = found.iter().find(|name| name.ends_with(".rs")) {
            return Err(Error::refused(format!("cannot run {code}, which is Rust")).with_hint("Write it as SQL."));
        }
        let file = |path: &PathBuf| {
            let name = name_of(path);
            let stem = name
                .strip_suffix(".sql")
                .filter(|_| found.contains(&name))
                .ok_or_else(|| misnamed(&name, "V1__name.sql"))?;
            let sql = text_of(path)?;
            let entry = refinery::Migration::unapplied(stem, &sql).map_err(|_| misnamed(&name, "V1__name.sql"))?;
            Ok(File { version: entry.version().into(), name, sql, entry: Entry::Refinery(entry) })
        };
        paths.iter().map(file).collect()
    }

    async fn read_sqlx(&self, paths: &[PathBuf]) -> Result<Vec<File>> {
        let mut named = Vec::new();
        for path in paths.iter().filter(|path| path.parent() == Some(&self.path)) {
            let name = name_of(path);
            let version = name
                .split_once('_')
                .and_then(|(version, _)| version.parse::<i64>().ok())
                .filter(|_| name.ends_with(".sql"));
            let version = version.ok_or_else(|| misnamed(&name, "20240101_name.sql or V1__name.sql"))?;
            let sql = text_of(path)?;
            named.extend((!name.ends_with(".down.sql")).then_some((version, name, sql)));
        }
        let entries = self.path.as_path().resolve().await.map_err(|error| Error::refused(error.to_string()))?;
        let file = |(version, name, sql): (i64, String, String)| {
            let entry =
                entries.iter().find(|entry| entry.version == version && !entry.migration_type.is_down_migration());
            let entry = entry.ok_or_else(|| misnamed(&name, "20240101_name.sql"))?;
            Ok(File { version, name, sql, entry: Entry::Sqlx(entry.clone()) })
        };
        named.into_iter().map(file).collect()
    }
}

/// Every file that looks like SQL, however it is named, so that none is skipped without a word.
fn sql_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(folder)
        .follow_links(true)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !name_of(entry.path()).starts_with('.'))
    {
        let entry = entry.map_err(|error| Error::usage(format!("could not read the migrations: {error}")))?;
        let name = name_of(entry.path()).to_lowercase();
        paths.extend(
            (entry.file_type().is_file() && (name.ends_with(".sql") || name.ends_with(".sql.txt")))
                .then(|| entry.into_path()),
        );
    }
    Ok(paths)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn text_of(path: &Path) -> Result<String> {
    let file = std::fs::File::open(path)
        .map_err(|error| Error::usage(format!("could not read {}: {error}", path.display())))?;
    read_script(file, &name_of(path))
}

fn misnamed(name: &str, example: &str) -> Error {
    Error::refused(format!("{name} is not named like the folder's migrations"))
        .with_hint(format!("Name it like {example}, or move it out of the folder."))
}
