//! Reads a folder of migrations as the tool that it was written for would.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use sqlx::migrate::MigrationType;
use sqlx::{AssertSqlSafe, SqlSafeStr};

use super::config::{SQLX_TOML, SqlxConfig, Unrecognized, has_int8_versions, unreadable};
use crate::db::Width;
use crate::sql::{Patterns, REFINERY, SQLX, Tool, compiled};
use crate::{Error, Result, read_script};

const UNSUPPORTED: &str = "pgrecast runs the folders of refinery and sqlx. Run this one with its own tool.";

/// A folder of refinery or sqlx migrations.
#[derive(Debug, Clone)]
#[must_use]
pub struct Folder {
    path: PathBuf,
    pub(super) target: Option<i64>,
    pub(super) history_table: Option<String>,
    pub(super) ignored_histories: Vec<String>,
}

/// A folder's files, and what its project says of their history.
pub(super) struct Contents {
    pub tool: &'static Tool,
    /// In the order of their versions.
    pub files: Vec<File>,
    pub history_table: String,
    /// The schemas to create first, as SQL names them.
    pub schemas: Vec<String>,
    /// For a refinery history that is yet to be made.
    pub width: Width,
}

pub(super) struct File {
    pub version: i64,
    pub name: String,
    pub sql: String,
    pub entry: Entry,
}

/// A file as its own tool records it.
pub(super) enum Entry {
    Refinery { description: String },
    Sqlx(sqlx::migrate::Migration),
}

impl File {
    pub fn forbids_transaction(&self) -> bool {
        self.sql.trim_start_matches('\u{feff}').starts_with("-- no-transaction")
    }
}

impl Folder {
    /// The folder at this path. Its files' names tell which tool's it is. The path may also be that
    /// of a project whose `sqlx.toml` names the folder.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), target: None, history_table: None, ignored_histories: Vec::new() }
    }

    /// The last version to apply. Default: all.
    pub fn target(mut self, version: i64) -> Self {
        self.target = Some(version);
        self
    }

    /// The history table, as SQL names it. Default: the one in `sqlx.toml`, or else
    /// `refinery_schema_history` or `_sqlx_migrations`.
    pub fn history_table(mut self, name: impl Into<String>) -> Self {
        self.history_table = Some(name.into());
        self
    }

    /// Declares that another history table, as SQL names it, records none of this folder's files.
    pub fn ignore_history(mut self, name: impl Into<String>) -> Self {
        self.ignored_histories.push(name.into());
        self
    }

    /// The environment variable in which `sqlx.toml` says that the database's URL is, if it names one.
    /// It blocks while it reads.
    pub fn database_url_var(&self) -> Result<Option<String>> {
        let listing = Listing::of(&self.path)?;
        if listing.is_refinerys()? {
            return Ok(None);
        }
        Ok(listing.sqlx_config()?.common.database_url_var)
    }

    pub(super) fn read(&self) -> Result<Contents> {
        let listing = Listing::of(&self.path)?;
        listing.check_companions()?;
        let mut contents = if listing.is_refinerys()? { listing.read_refinery()? } else { listing.read_sqlx()? };
        contents.history_table = self.history_table.clone().unwrap_or(contents.history_table);
        contents.files.sort_by_key(|file| file.version);
        let files = &contents.files;
        if let Some([first, second]) = files.array_windows().find(|[first, second]| first.version == second.version) {
            return Err(same_version(first, second));
        }
        match self.target {
            _ if files.is_empty() => Err(listing.without_migrations()),
            Some(target) if files.iter().all(|file| file.version != target) => {
                Err(Error::usage(format!("no migration has version {target}")))
            }
            _ => Ok(contents),
        }
    }
}

/// Every file of a folder that is not hidden, so that none is skipped without a word.
struct Listing {
    root: PathBuf,
    /// The directory whose `sqlx.toml` has led here.
    project: Option<PathBuf>,
    paths: Vec<PathBuf>,
}

impl Listing {
    fn of(given: &Path) -> Result<Self> {
        let named = given.join(SQLX_TOML).exists().then(|| SqlxConfig::read(given)).transpose()?;
        let named = named.map(|config| config.folder(given)).filter(|folder| folder.is_dir());
        let project = named.is_some().then(|| given.to_owned());
        let root = named.unwrap_or_else(|| given.to_owned());
        let walk = walkdir::WalkDir::new(&root).follow_links(true).min_depth(1).sort_by_file_name();
        let mut paths = Vec::new();
        for entry in walk.into_iter().filter_entry(|entry| !name_of(entry.path()).starts_with('.')) {
            let entry = entry
                .map_err(|error| Error::usage(format!("could not read the migrations: {error}")).with_source(error))?;
            paths.extend(entry.file_type().is_file().then(|| entry.into_path()));
        }
        Ok(Self { root, project, paths })
    }

    /// The files that look like SQL, however they are named.
    fn scripts(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().filter(|path| {
            let name = name_of(path).to_lowercase();
            name.ends_with(".sql") || name.ends_with(".sql.txt")
        })
    }

    fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    fn is_refinerys(&self) -> Result<bool> {
        let pattern = refinery_name()?;
        Ok(self.scripts().any(|path| pattern.is_match(&name_of(path))))
    }

    fn sqlx_config(&self) -> Result<SqlxConfig> {
        self.project.as_deref().map_or_else(|| SqlxConfig::of(&self.root), SqlxConfig::read)
    }

    fn check_companions(&self) -> Result<()> {
        static COMPANIONS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(|tool| tool.companions.map(Into::into)));
        self.paths.iter().try_for_each(|path| self.check_foreign(path, &COMPANIONS))
    }

    fn check_script(&self, path: &Path) -> Result<()> {
        static SCRIPTS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(|tool| tool.scripts.map(Into::into)));
        self.check_foreign(path, &SCRIPTS)
    }

    fn check_foreign(&self, path: &Path, patterns: &Patterns) -> Result<()> {
        let name = self.relative(path);
        let Some(tool) = patterns.tool_of(&name)? else { return Ok(()) };
        Err(Error::refused(format!(
            "cannot run a folder that holds {name}, which is named as {} names its files",
            tool.name
        ))
        .with_hint(format!("{UNSUPPORTED} If it is one of those, rename the file or move it out.")))
    }

    fn misnamed(&self, path: &Path, example: &str) -> Error {
        self.check_script(path).err().unwrap_or_else(|| {
            Error::refused(format!("{} is not named like the folder's migrations", name_of(path)))
                .with_hint(format!("Name it like {example}, or move it out of the folder."))
        })
    }

    fn without_migrations(&self) -> Error {
        let foreign = self.scripts().find_map(|path| self.check_script(path).err());
        foreign.unwrap_or_else(|| Error::usage(format!("there are no migrations in {}", self.root.display())))
    }

    fn read_refinery(&self) -> Result<Contents> {
        let found = refinery_core::find_migration_files(&self.root, refinery_core::MigrationType::All);
        let found: Vec<String> =
            found.map_err(|error| Error::refused(error.to_string()))?.map(|path| name_of(&path)).collect();
        if let Some(code) = found.iter().find(|name| name.ends_with(".rs")) {
            return Err(Error::refused(format!("cannot run {code}, which is Rust")).with_hint("Write it as SQL."));
        }
        let mut files = Vec::new();
        for path in self.scripts() {
            let name = name_of(path);
            let parts = refinery_name()?.captures(&name).filter(|_| found.contains(&name));
            let parts = parts.map(|parts| parts.extract().1);
            let parts = parts.and_then(|[version, description]| Some((version.parse().ok()?, description.to_owned())));
            let (version, description) = parts.ok_or_else(|| self.misnamed(path, "V1__name.sql"))?;
            files.push(File { version, name, sql: text_of(path)?, entry: Entry::Refinery { description } });
        }
        let is_wide = files.iter().any(|file| file.version > i32::MAX.into()) || has_int8_versions(&self.root);
        let width = if is_wide { Width::Int8 } else { Width::Int4 };
        Ok(Contents { tool: &REFINERY, files, history_table: REFINERY.history.name.into(), schemas: Vec::new(), width })
    }

    fn read_sqlx(&self) -> Result<Contents> {
        let config = self.sqlx_config()?.migrate;
        let mut files = Vec::new();
        for path in self.scripts().filter(|path| path.parent() == Some(&self.root)) {
            let name = name_of(path);
            let parts = name.split_once('_').filter(|_| name.ends_with(".sql"));
            if parts.is_none() && config.unrecognized_sql_files != Unrecognized::Error {
                if config.unrecognized_sql_files == Unrecognized::Warn {
                    tracing::warn!("skipping {name}, which is not named like a migration");
                }
                continue;
            }
            let parts = parts.and_then(|(version, rest)| Some((version.parse().ok()?, rest)));
            let (version, rest) = parts.ok_or_else(|| self.misnamed(path, "20240101_name.sql or V1__name.sql"))?;
            let (sql, kind) = (text_of(path)?, MigrationType::from_filename(rest));
            if kind.is_down_migration() {
                continue;
            }
            let description = rest.trim_end_matches(kind.suffix()).replace('_', " ");
            // sqlx only records this entry, so its text need only give the checksum.
            let summed = AssertSqlSafe(sql.replace(|c| config.ignored_chars.contains(&c), "")).into_sql_str();
            let entry = sqlx::migrate::Migration::new(version, description.into(), kind, summed, false);
            files.push(File { version, name, sql, entry: Entry::Sqlx(entry) });
        }
        let history_table = config.table_name.unwrap_or(SQLX.history.name.into());
        let schemas = config.create_schemas.into_iter().collect();
        Ok(Contents { tool: &SQLX, files, history_table, schemas, width: Width::Int8 })
    }
}

/// refinery's own parser takes 64-bit versions only if it was built to.
fn refinery_name() -> Result<&'static Regex> {
    static NAME: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(r"^[UV]([0-9]+)__(\w+)"));
    compiled(&NAME)
}

fn same_version(first: &File, second: &File) -> Error {
    let error = Error::refused(format!("{} and {} have the same version", first.name, second.name));
    if first.name.starts_with('U') == second.name.starts_with('U') {
        return error;
    }
    error
        .with_detail("To Flyway, a U file undoes the V file of its version. To refinery, it is one more to apply.")
        .with_hint(UNSUPPORTED)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn text_of(path: &Path) -> Result<String> {
    let file = std::fs::File::open(path).map_err(|error| unreadable(path, error))?;
    read_script(file, &name_of(path))
}
