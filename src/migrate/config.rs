//! What a project's `sqlx.toml`, `Cargo.toml` and `.env` say about its migrations.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::{Table, Value};

use crate::{Error, ErrorKind, Result};

pub(super) const SQLX_TOML: &str = "sqlx.toml";

/// sqlx's own type needs its `sqlx-toml` feature, which would change how its macros act in a user's crate.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SqlxConfig {
    pub common: Common,
    pub migrate: Migrate,
    #[serde(rename = "drivers")]
    _drivers: IgnoredAny,
    #[serde(rename = "macros")]
    _macros: IgnoredAny,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct Common {
    pub database_url_var: Option<String>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct Migrate {
    pub create_schemas: BTreeSet<String>,
    pub table_name: Option<String>,
    migrations_dir: Option<String>,
    pub ignored_chars: BTreeSet<char>,
    pub unrecognized_sql_files: Unrecognized,
    /// Only `sqlx migrate add` reads these.
    #[serde(rename = "defaults")]
    _defaults: IgnoredAny,
}

#[derive(Default, Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unrecognized {
    #[default]
    Error,
    Warn,
    Ignore,
}

impl SqlxConfig {
    /// sqlx's macro reads the file at the root of the folder's crate, and its command the one in
    /// the working directory.
    pub fn of(folder: &Path) -> Result<Self> {
        let folder = canonical(folder)?;
        let of_project = project_root(&folder).filter(|root| root.join(SQLX_TOML).exists());
        let of_caller = canonical(Path::new(".")).ok().filter(|here| here.join(SQLX_TOML).exists());
        let (project, caller) = match (of_project, of_caller.as_deref()) {
            (None, None) => return Ok(Self::default()),
            (Some(root), None) | (None, Some(root)) => return Self::read(root),
            (Some(project), Some(caller)) => (project, caller),
        };
        let (near, far) = (Self::read(project)?, Self::read(caller)?);
        let claims = |config: &Self, root: &Path| canonical(&config.folder(root)).is_ok_and(|named| named == folder);
        match (claims(&near, project), claims(&far, caller)) {
            (true, false) => Ok(near),
            (false, true) => Ok(far),
            _ if near.migrate == far.migrate && near.common == far.common => Ok(near),
            _ => Err(Error::refused(format!("cannot tell which {SQLX_TOML} applies"))
                .with_detail(format!("Those in {} and {} differ.", project.display(), caller.display()))
                .with_hint("Run the command in the directory of the one that does.")),
        }
    }

    pub fn read(root: &Path) -> Result<Self> {
        read_toml(&root.join(SQLX_TOML)).map_err(|error| match error.kind() {
            ErrorKind::Refused => error.with_hint("Correct it. pgrecast knows the keys of sqlx 0.9."),
            _ => error,
        })
    }

    /// The migrations of the project at `root`.
    pub fn folder(&self, root: &Path) -> PathBuf {
        root.join(self.migrate.migrations_dir.as_deref().unwrap_or("migrations"))
    }
}

pub(super) fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Error::refused(format!("cannot read {}: {}", path.file_name().unwrap_or_default().display(), error.message()))
            .at(format!("{}:{}", path.display(), 1 + before.matches('\n').count()))
    })
}

fn project_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|root| [SQLX_TOML, "Cargo.toml", ".git"].iter().any(|name| root.join(name).exists()))
}

/// Whether the folder's crate, or its workspace, builds refinery with 64-bit versions.
pub(super) fn has_int8_versions(folder: &Path) -> bool {
    let manifest = |root: &Path| toml::from_str::<Table>(&std::fs::read_to_string(root.join("Cargo.toml")).ok()?).ok();
    let features = |dependencies: &Value| dependencies.get("refinery")?.get("features")?.as_array().cloned();
    let enables = |manifest: Table| {
        let of_workspace = manifest.get("workspace").and_then(|workspace| workspace.get("dependencies"));
        let lists = [manifest.get("dependencies"), of_workspace].into_iter().flatten().filter_map(features);
        lists.flatten().any(|feature| feature.as_str() == Some("int8-versions"))
    };
    canonical(folder).is_ok_and(|folder| folder.ancestors().filter_map(manifest).any(enables))
}

/// A variable of the environment, or else of the `.env` file that goose and dbmate read in the working directory.
pub(super) fn variable(name: &str) -> Result<Option<String>> {
    let value = std::env::var(name).map_or_else(|_| from_dotenv(name), |value| Ok(Some(value)))?;
    Ok(value.filter(|value| !value.is_empty()))
}

fn from_dotenv(name: &str) -> Result<Option<String>> {
    let path = Path::new(".env");
    if !path.is_file() {
        return Ok(None);
    }
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
    let mut found = None;
    for entry in dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()) {
        match entry {
            Ok((key, value)) if key == name => found = Some(value),
            // The line is not shown, since it may hold a secret.
            Err(dotenvy::Error::LineParse(line, _)) if line.contains(name) => {
                return Err(Error::refused(format!("cannot read {name} in .env"))
                    .with_hint("Correct the file, or set the variable in the environment."));
            }
            _ => {}
        }
    }
    Ok(found)
}

pub(super) fn canonical(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|error| unreadable(path, error))
}

pub(super) fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::usage(format!("could not read {}: {error}", path.display())).with_source(error)
}
