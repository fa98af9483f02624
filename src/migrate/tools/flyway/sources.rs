//! Where Flyway's command finds its settings, and which of those places outranks which.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use java_properties::{LineContent, PropertiesIter};
use regex::Captures;
use toml::{Table, Value};

use crate::migrate::config::read_toml;
use crate::migrate::listing::text_of;
use crate::migrate::project::surroundings;
use crate::sql::Pattern;
use crate::{Error, Result};

const TOML_FILES: [&str; 2] = ["flyway.toml", "flyway.user.toml"];
const CONF_FILE: &str = "flyway.conf";
const NAMED_FILES: &str = "FLYWAY_CONFIG_FILES";
pub(super) const PLACEHOLDERS: &str = "placeholders.";

/// One setting, as one place states it.
#[derive(Clone)]
pub(super) struct Given {
    /// As it is spelt there, without `flyway.`.
    pub key: String,
    /// There is none if only Flyway or the application can work it out.
    pub value: Option<String>,
    pub place: String,
}

impl Given {
    /// The key in the form that all its spellings share.
    pub fn name(&self) -> String {
        let key = self.key.to_lowercase();
        match key.strip_prefix(PLACEHOLDERS).or(key.strip_prefix("placeholders_")) {
            Some(placeholder) => format!("{PLACEHOLDERS}{placeholder}"),
            None => key.replace(['_', '.', '-'], ""),
        }
    }
}

/// What Flyway reads when it runs in one directory.
pub(super) struct Sources {
    pub directory: PathBuf,
    /// Whether any settings file is among them.
    pub has_files: bool,
    /// The setting of the highest rank for each name.
    pub settings: BTreeMap<String, Given>,
}

/// The directories in which Flyway may be run for this folder: those with settings, or else the working directory.
pub(super) fn directories(folder: &Path) -> Vec<PathBuf> {
    let here = Path::new(".").canonicalize().unwrap_or_else(|_| ".".into());
    if !named_files().is_empty() {
        return vec![here];
    }
    // Flyway reads the home directory wherever it runs.
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let others = surroundings(folder).into_iter().filter(|other| *other != here && Some(other) != home.as_ref());
    let has_settings =
        |directory: &PathBuf| TOML_FILES.iter().chain([&CONF_FILE]).any(|name| directory.join(name).exists());
    let found: Vec<PathBuf> = std::iter::once(here.clone()).chain(others).filter(has_settings).collect();
    if found.is_empty() { vec![here] } else { found }
}

fn named_files() -> Vec<PathBuf> {
    let names = std::env::var(NAMED_FILES).unwrap_or_default();
    names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(PathBuf::from).collect()
}

impl Sources {
    /// Flyway reads either TOML files or `.conf` files, and never both.
    pub fn read(directory: PathBuf, folder: &Path) -> Result<Self> {
        // An installation of Flyway, such as its container, has `conf` beside the migrations.
        let standard = [Some(folder.join("../conf")), std::env::home_dir(), Some(directory.clone())];
        let existing = |names: &[&str]| -> Vec<PathBuf> {
            let paths = standard.iter().flatten().flat_map(|place| names.iter().map(|name| place.join(name)));
            paths.filter(|path| path.exists()).collect()
        };
        let (tomls, confs) = (existing(&TOML_FILES), existing(&[CONF_FILE]));
        let (named_tomls, named_confs): (Vec<_>, Vec<_>) =
            named_files().into_iter().partition(|path| path.extension().is_some_and(|end| end == "toml"));
        let is_toml = match (named_tomls.is_empty(), named_confs.is_empty()) {
            (false, false) => {
                return Err(Error::refused("Flyway cannot read both TOML files and .conf files").at(NAMED_FILES));
            }
            (true, true) => !tomls.is_empty() || confs.is_empty(),
            (has_no_toml, _) => !has_no_toml,
        };
        let files = if is_toml { [tomls, named_tomls] } else { [confs, named_confs] }.concat();
        let ranked = if is_toml { ranked_with_tomls(&files)? } else { ranked_with_confs(&files)? };
        let settings = ranked.into_iter().map(|given| (given.name(), given)).collect();
        Ok(Self { directory, has_files: !files.is_empty(), settings })
    }
}

/// Lowest rank first.
fn ranked_with_confs(files: &[PathBuf]) -> Result<Vec<Given>> {
    static VARIABLE: Pattern = Pattern::new(r"\$\{([A-Za-z0-9_]+)\}");
    let mut ranked = Vec::new();
    for path in files {
        let text = with_literal_backslashes(&text_of(path)?);
        let text = VARIABLE.regex()?.replace_all(&text, |found: &Captures<'_>| variable_in(found).unwrap_or_default());
        // Flyway leaves the keys with no prefix to other programs.
        ranked.extend(properties(&text, path)?.iter().filter_map(|given| below(given, "flyway.")));
    }
    ranked.extend(variables("FLYWAY_"));
    Ok(ranked)
}

/// Lowest rank first.
fn ranked_with_tomls(files: &[PathBuf]) -> Result<Vec<Given>> {
    let mut stated = Vec::new();
    for path in files {
        flatten("", &Value::Table(read_toml::<Table>(path)?), path, &mut stated)?;
    }
    let with_dots = |prefix: &'static str| {
        variables(prefix).map(move |given| Given { key: format!("{prefix}{}", given.key).replace('_', "."), ..given })
    };
    stated.extend(with_dots("environments_"));
    let under = |prefix: &str| -> Vec<Given> { stated.iter().filter_map(|given| below(given, prefix)).collect() };
    let modern = with_dots("flyway_").filter_map(|given| below(&given, "flyway."));
    let (general, of_shell): (_, Vec<Given>) = (under("flyway."), variables("FLYWAY_").chain(modern).collect());
    let chosen = general.iter().chain(&of_shell).rfind(|given| given.name() == "environment");
    let environment = chosen.map_or(Some("default"), |given| given.value.as_deref()).ok_or_else(|| {
        Error::refused("cannot tell which of Flyway's environments applies").with_hint("Set FLYWAY_ENVIRONMENT.")
    })?;
    let mut of_environment = under(&format!("environments.{environment}."));
    // An empty list of schemas does not replace an earlier one.
    let is_void = |given: &Given| given.key == "schemas" && given.value.as_deref() == Some("");
    of_environment
        .retain(|given| !given.key.starts_with("flyway.") && !given.key.starts_with("resolvers.") && !is_void(given));
    // An environment's own `flyway` table outranks even the variables.
    let overrides = under(&format!("environments.{environment}.flyway."));
    Ok([general, of_environment, of_shell, overrides].concat())
}

fn flatten(key: &str, value: &Value, path: &Path, stated: &mut Vec<Given>) -> Result<()> {
    let value = match value {
        Value::Table(table) => {
            let mut entries = table.iter();
            return entries.try_for_each(|(name, value)| flatten(&format!("{key}.{name}"), value, path, stated));
        }
        Value::Array(items) => {
            let items = items.iter().map(|item| item.as_str().map_or(Ok(None), resolved));
            items.collect::<Result<Option<Vec<String>>>>()?.map(|items| items.join(","))
        }
        Value::String(text) => resolved(text)?,
        Value::Boolean(flag) => Some(flag.to_string()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(_) | Value::Datetime(_) => None,
    };
    stated.push(Given { key: key.trim_start_matches('.').to_owned(), value, place: path.display().to_string() });
    Ok(())
}

/// A TOML string with its `${env.NAME}` filled in. It has no value if it needs another of Flyway's resolvers.
fn resolved(text: &str) -> Result<Option<String>> {
    static VARIABLE: Pattern = Pattern::new(r"\$\{env\.(\w+)\}");
    let variable = VARIABLE.regex()?;
    let is_plain = !["$${", "!{"].iter().any(|opening| text.contains(opening))
        && !variable.replace_all(text, "").contains("${")
        && variable.captures_iter(text).all(|found| variable_in(&found).is_some());
    let fill = |found: &Captures<'_>| variable_in(found).unwrap_or_default();
    Ok(is_plain.then(|| variable.replace_all(text, fill).into_owned()))
}

fn variable_in(found: &Captures<'_>) -> Option<String> {
    std::env::var(found.get(1)?.as_str()).ok()
}

fn variables(prefix: &'static str) -> impl Iterator<Item = Given> {
    std::env::vars_os().filter_map(move |(name, value)| {
        let place = name.into_string().ok()?;
        Some(Given { key: place.strip_prefix(prefix)?.to_owned(), value: value.into_string().ok(), place })
    })
}

fn below(given: &Given, prefix: &str) -> Option<Given> {
    Some(Given { key: given.key.strip_prefix(prefix)?.to_owned(), ..given.clone() })
}

/// The settings in the `.conf` file beside one migration.
pub(super) fn of_migration(path: &Path) -> Result<Vec<Given>> {
    let stated = properties(&with_literal_backslashes(&text_of(path)?), path)?;
    Ok(stated.into_iter().map(|given| below(&given, "flyway.").unwrap_or(given)).collect())
}

/// A `.conf` file as a properties file. To Flyway a backslash is itself, as in a Windows path,
/// unless it ends a line that more of the value follows.
fn with_literal_backslashes(text: &str) -> String {
    let mut lines = text.trim_start_matches('\u{feff}').lines().peekable();
    let mut escaped = String::new();
    while let Some(line) = lines.next() {
        let is_setting = |next: &str| next.trim_start().starts_with("flyway.") && next.contains('=');
        let goes_on =
            line.trim().ends_with('\\') && lines.peek().is_some_and(|next| !next.is_empty() && !is_setting(next));
        escaped.push_str(&line.trim().replace('\\', r"\\"));
        if goes_on {
            escaped.pop();
        }
        escaped.push('\n');
    }
    escaped
}

pub(super) fn properties(text: &str, path: &Path) -> Result<Vec<Given>> {
    let mut stated = Vec::new();
    for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
        let line = line.map_err(|error| Error::refused(format!("cannot read {}: {error}", path.display())))?;
        let place = format!("{}:{}", path.display(), line.line_number());
        if let LineContent::KVPair(key, value) = line.consume_content() {
            stated.push(Given { key, value: Some(value), place });
        }
    }
    Ok(stated)
}
