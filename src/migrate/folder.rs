//! A folder of migrations, as the caller names it and as its tool reads it.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use super::file::{File, Script, same_version};
use super::listing::{Listing, usual_tool};
use super::migration::Migration;
use super::tools::{Format, Tool};
use crate::{Error, Result};

/// A folder of migrations, written for one of the [`Tool`]s.
#[derive(derive_more::Debug, Clone)]
#[must_use]
pub struct Folder {
    pub(super) path: PathBuf,
    pub(super) tool: Option<Tool>,
    pub(super) target: Option<String>,
    pub(super) history_table: Option<String>,
    pub(super) ignored_histories: Vec<String>,
    /// A folder holds no state that the observer's panic could leave half changed.
    #[debug(skip)]
    observer: Option<Arc<AssertUnwindSafe<Observer>>>,
}

type Observer = Box<dyn Fn(&Migration) + Send + Sync>;

impl Folder {
    /// The folder at this path. The path may also be that of a project whose `sqlx.toml` names the folder.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { path, tool: None, target: None, history_table: None, ignored_histories: Vec::new(), observer: None }
    }

    setters! {
        /// The tool that it was written for. Default: the one that its files and the database's history tables point to.
        pub fn tool(tool: Tool) => tool = Some(tool);
        /// As [`target`](Self::target), for a version that need not be an integer, such as Flyway's `1.2`.
        pub fn target_version(version: impl Into<String>) => target = Some(version.into());
        /// The history table, as SQL names it. Default: the one in the tool's settings, or else the tool's own.
        pub fn history_table(name: impl Into<String>) => history_table = Some(name.into());
    }

    /// The last version to apply. Default: all.
    pub fn target(self, version: i64) -> Self {
        self.target_version(version.to_string())
    }

    /// Declares that another history table, as SQL names it, records none of this folder's files.
    pub fn ignore_history(mut self, name: impl Into<String>) -> Self {
        self.ignored_histories.push(name.into());
        self
    }

    /// Calls `observer` as soon as each file is applied, so also for those before a failure. Default: a log line.
    pub fn on_applied(mut self, observer: impl Fn(&Migration) + Send + Sync + 'static) -> Self {
        self.observer = Some(Arc::new(AssertUnwindSafe(Box::new(observer))));
        self
    }

    /// The environment variable in which `sqlx.toml` says that the database's URL is, if it names one.
    /// It blocks while it reads.
    pub fn database_url_var(&self) -> Result<Option<String>> {
        let listing = Listing::of(&self.path)?;
        if self.tool.unwrap_or_else(|| usual_tool(&listing)) != Tool::Sqlx {
            return Ok(None);
        }
        Ok(listing.sqlx_config()?.common.database_url_var)
    }

    pub(super) fn announce(&self, migration: &Migration) {
        match &self.observer {
            Some(observer) => observer.0(migration),
            None => tracing::info!("applied {}", migration.name),
        }
    }
}

/// A folder as one tool reads it.
pub(super) struct Contents {
    pub tool: Tool,
    pub format: Box<dyn Format>,
    /// In the order in which they are applied.
    pub files: Vec<File>,
}

impl Contents {
    pub fn read(tool: Tool, listing: &Listing) -> Result<Self> {
        listing.check_companions(tool)?;
        let format = tool.format(listing)?;
        let files = format.files(listing)?;
        if files.is_empty() {
            return Err(listing.without_migrations());
        }
        let mut seen = HashMap::new();
        for file in &files {
            if let Some(first) = seen.insert(&file.id, file) {
                return Err(same_version(first, file));
            }
        }
        Ok(Self { tool, format, files })
    }

    /// How many of the files come before the first that is past the target.
    pub fn count_up_to(&self, target: Option<&str>) -> Result<usize> {
        let Some(target) = target else { return Ok(self.files.len()) };
        let last = self.files.iter().rposition(|file| file.has_version(target));
        last.map(|last| last + 1).ok_or_else(|| Error::usage(format!("no migration has version {target}")))
    }

    pub fn script(&self, file: &File) -> Result<Script> {
        let Some(language) = file.language else { return self.format.script(file) };
        Err(Error::refused(format!("cannot run {}, which is {language}", file.name)).with_hint(format!(
            "Apply it with {}, or write it as SQL. --target applies the files before it.",
            self.tool.profile().name
        )))
    }
}
