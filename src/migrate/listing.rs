//! The files of a folder, before any tool has read them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use itertools::Itertools;

use super::config::{SQLX_TOML, SqlxConfig, unreadable};
use super::tools::tool::Tool;
use crate::sql::{Patterns, Profile};
use crate::{Error, Result, read_script};

static COMPANIONS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(|tool| tool.companions.map(Into::into)));
static SCRIPTS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(|tool| tool.scripts.map(Into::into)));

/// Every file of a folder that is not hidden, so that none is skipped without a word.
pub(super) struct Listing {
    pub root: PathBuf,
    /// The directory whose `sqlx.toml` has led here.
    project: Option<PathBuf>,
    /// In the order of their names.
    pub paths: Vec<PathBuf>,
    /// What the database's URL says to golang-migrate.
    pub url_parameters: BTreeMap<&'static str, String>,
    /// Whether the caller has named the history table, which outranks any setting.
    pub is_history_named: bool,
}

impl Listing {
    pub fn of(given: &Path) -> Result<Self> {
        let named = given.join(SQLX_TOML).exists().then(|| SqlxConfig::read(given)).transpose()?;
        let named = named.map(|config| config.folder(given)).filter(|folder| folder.is_dir());
        let project = named.is_some().then(|| given.to_owned());
        let root = named.unwrap_or_else(|| given.to_owned());
        Ok(Self { paths: files_under(&root)?, root, project, url_parameters: BTreeMap::new(), is_history_named: false })
    }

    /// The files that look like SQL, however they are named.
    pub fn scripts(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().filter(|path| is_script(path))
    }

    /// The files that are in no subfolder.
    pub fn top(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.iter().filter(|path| path.parent() == Some(&self.root))
    }

    pub fn top_scripts(&self) -> impl Iterator<Item = &PathBuf> {
        self.top().filter(|path| is_script(path))
    }

    /// For a tool that gives each migration a subfolder: the name of each, and the path of its `script`.
    pub fn subfolders(&self, script: &str, example: &str) -> Result<Vec<(String, PathBuf)>> {
        if let Some(stray) = self.top_scripts().next() {
            return Err(self.misnamed(stray, example));
        }
        let subfolder = |path: &PathBuf| Some(self.relative(path).split_once('/')?.0.to_owned());
        let with_script = |name: String| {
            let path = self.root.join(&name).join(script);
            if !path.is_file() {
                return Err(Error::refused(format!("{name} has no {script}"))
                    .with_hint("Restore the file, or move the subfolder out of the folder."));
            }
            Ok((name, path))
        };
        self.paths.iter().filter_map(subfolder).dedup().map(with_script).collect()
    }

    pub fn relative(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    pub fn sqlx_config(&self) -> Result<SqlxConfig> {
        self.project.as_deref().map_or_else(|| SqlxConfig::of(&self.root), SqlxConfig::read)
    }

    /// The tool to which the file's name is peculiar.
    pub fn tool_by_name(&self, path: &Path) -> Result<Option<&'static Profile>> {
        let name = self.relative(path);
        Ok(COMPANIONS.tool_of(&name)?.or(SCRIPTS.tool_of(&name)?))
    }

    /// Refuses a file that changes what the folder means to another tool.
    pub fn check_companions(&self, own: Tool) -> Result<()> {
        for path in &self.paths {
            if let Some(other) = COMPANIONS.tool_of(&self.relative(path))?.filter(|&other| other != own.profile()) {
                return Err(self.foreign(path, other));
            }
        }
        Ok(())
    }

    pub fn misnamed(&self, path: &Path, example: &str) -> Error {
        self.as_foreign(path).unwrap_or_else(|| {
            Error::refused(format!("{} is not named like the folder's migrations", name_of(path))).with_hint(format!(
                "Name it like {example}, or move it out of the folder. If the folder is another tool's, pass --tool."
            ))
        })
    }

    pub fn without_migrations(&self) -> Error {
        let foreign = self.paths.iter().find_map(|path| self.as_foreign(path));
        foreign.unwrap_or_else(|| Error::usage(format!("there are no migrations in {}", self.root.display())))
    }

    fn as_foreign(&self, path: &Path) -> Option<Error> {
        self.tool_by_name(path).map_or_else(Some, |tool| Some(self.foreign(path, tool?)))
    }

    fn foreign(&self, path: &Path, profile: &Profile) -> Error {
        let (name, owner) = (self.relative(path), profile.name);
        let remedy = match Tool::of(profile) {
            Some(tool) => format!("If the folder is {owner}'s, pass --tool {tool}."),
            None => format!("If the folder is {owner}'s, run it with {owner}."),
        };
        Error::refused(format!("cannot run a folder that holds {name}, which is named as {owner} names its files"))
            .with_hint(format!("{remedy} Otherwise rename the file or move it out."))
    }
}

/// The files at any depth that are not hidden, in the order of their names.
pub(super) fn files_under(root: &Path) -> Result<Vec<PathBuf>> {
    let walk = walkdir::WalkDir::new(root).follow_links(true).min_depth(1).sort_by_file_name();
    let mut paths = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !name_of(entry.path()).starts_with('.')) {
        let entry = entry
            .map_err(|error| Error::usage(format!("could not read the migrations: {error}")).with_source(error))?;
        paths.extend(entry.file_type().is_file().then(|| entry.into_path()));
    }
    Ok(paths)
}

pub(super) fn is_script(path: &Path) -> bool {
    let name = name_of(path).to_lowercase();
    name.ends_with(".sql") || name.ends_with(".sql.txt")
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn text_of(path: &Path) -> Result<String> {
    let file = std::fs::File::open(path).map_err(|error| unreadable(path, error))?;
    read_script(file, &name_of(path))
}

/// The number before a name's first underscore, and what follows that.
pub(super) fn split_number(name: &str) -> Option<(i64, &str)> {
    let (number, rest) = name.split_once('_')?;
    Some((number.parse().ok()?, rest))
}

/// The tool that a folder with such names is taken for, if nothing says otherwise.
pub(super) fn usual_tool(listing: &Listing) -> Tool {
    let is_versioned = |path: &Path| ['V', 'U'].iter().any(|&prefix| version_after(prefix, path).is_some());
    if listing.scripts().any(|path| is_versioned(path)) { Tool::Refinery } else { Tool::Sqlx }
}

/// The version in a name such as `V1__name.sql`.
pub(super) fn version_after(prefix: char, path: &Path) -> Option<u128> {
    name_of(path).strip_prefix(prefix)?.split_once("__")?.0.parse().ok()
}
