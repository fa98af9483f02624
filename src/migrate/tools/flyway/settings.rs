//! Flyway's settings: `flyway.toml` or `flyway.conf`, then the environment, then a file's own `.conf`.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Table, Value};

use crate::migrate::config::read_toml;
use crate::migrate::file::File;
use crate::migrate::listing::text_of;
use crate::{Error, Result};

/// They say how to connect or what to print, or they only make Flyway stricter than we need be.
/// Where `baselineOnMigrate` would act, the schema is not empty, and that is refused.
const WITHOUT_EFFECT: &str = "url user password driver connectretries connectretriesinterval lockretrycount jardirs \
    failonmissinglocations environment displayname cleandisabled mixed validatemigrationnaming \
    baselineonmigrate baselineversion baselinedescription postgresqltransactionallock outputtype outputqueryresults \
    color loggers licensekey edition email token home version";
/// They have an effect, unless they have these values.
const DEFAULTS: [(&str, &str); 12] = [
    ("encoding", "utf-8"),
    ("validateonmigrate", "true"),
    ("createschemas", "true"),
    ("group", "false"),
    ("target", "latest"),
    ("sqlmigrationprefix", "v"),
    ("repeatablesqlmigrationprefix", "r"),
    ("sqlmigrationseparator", "__"),
    ("sqlmigrationsuffixes", ".sql"),
    ("placeholderprefix", "${"),
    ("placeholdersuffix", "}"),
    ("shouldexecute", "true"),
];

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub table: Option<String>,
    pub default_schema: Option<String>,
    pub schemas: Vec<String>,
    pub out_of_order: bool,
    pub ignores_missing: bool,
    pub in_transaction: bool,
    replaces_placeholders: bool,
    /// By their names in lower case.
    placeholders: BTreeMap<String, String>,
}

impl Settings {
    pub fn of_folder(folder: &Path) -> Result<Self> {
        let mut settings = Self { in_transaction: true, replaces_placeholders: true, ..Self::default() };
        for directory in [Path::new("."), folder] {
            let (toml, conf) = (directory.join("flyway.toml"), directory.join("flyway.conf"));
            if toml.exists() {
                settings.read_toml(&toml).map_err(|error| error.at(toml.display()))?;
            } else if conf.exists() {
                settings.read_conf(&conf)?;
            }
        }
        for (name, value) in std::env::vars_os() {
            if let Some((name, key)) = name.to_str().and_then(|name| Some((name, name.strip_prefix("FLYWAY_")?))) {
                settings.set(key, &value.to_string_lossy()).map_err(|error| error.at(name))?;
            }
        }
        Ok(settings)
    }

    pub fn of_file(&self, file: &File) -> Result<Self> {
        let (mut settings, conf) = (self.clone(), file.path.with_added_extension("conf"));
        if conf.exists() {
            settings.read_conf(&conf)?;
        }
        Ok(settings)
    }

    /// The file's text with its placeholders filled in. Flyway does so in strings and comments too.
    pub fn fill_in(&self, file: &File) -> Result<String> {
        if !self.replaces_placeholders {
            return Ok(file.text.clone());
        }
        let mut filled = String::new();
        for (number, mut rest) in file.lines() {
            while let Some((before, after)) = rest.split_once("${") {
                let (name, after) = after.split_once('}').unwrap_or((after.trim_end(), ""));
                let value = self.placeholders.get(&name.to_lowercase());
                filled.extend([before, value.ok_or_else(|| unfilled(file, number, name))?]);
                rest = after;
            }
            filled.push_str(rest);
        }
        Ok(filled)
    }

    fn read_conf(&mut self, path: &Path) -> Result<()> {
        let text = text_of(path)?;
        let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        while let Some((number, line)) = lines.find(|(_, line)| !line.is_empty() && !line.starts_with(['#', '!'])) {
            let mut line = line.to_owned();
            while line.ends_with('\\') {
                line.pop();
                line.extend(lines.next().map(|(_, next)| next));
            }
            let (key, value) = line.split_once('=').unwrap_or((&line, ""));
            let set = self.set(key.trim().trim_start_matches("flyway."), value.trim());
            set.map_err(|error| error.at(format!("{}:{number}", path.display())))?;
        }
        Ok(())
    }

    /// The file's other tables are for other programs.
    fn read_toml(&mut self, path: &Path) -> Result<()> {
        let file: Table = read_toml(path)?;
        let general = file.get("flyway");
        let named = general.and_then(|general| general.get("environment")?.as_str()).map(str::to_owned);
        let environment = std::env::var("FLYWAY_ENVIRONMENT").ok().or(named).unwrap_or("default".to_owned());
        let chosen = file.get("environments").and_then(|environments| environments.get(&environment));
        general.into_iter().chain(chosen).try_for_each(|table| self.set_toml("", table))
    }

    fn set_toml(&mut self, key: &str, value: &Value) -> Result<()> {
        let key = key.trim_start_matches('.').trim_start_matches("flyway.");
        match value {
            Value::Table(table) => {
                table.iter().try_for_each(|(name, value)| self.set_toml(&format!("{key}.{name}"), value))
            }
            Value::Array(items) => self.set(key, &items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")),
            Value::String(text) => self.set(key, text),
            Value::Boolean(flag) => self.set(key, &flag.to_string()),
            Value::Integer(number) => self.set(key, &number.to_string()),
            Value::Float(_) | Value::Datetime(_) => Err(unsupported(key)),
        }
    }

    /// `key` is spelt as in a file or as in the environment.
    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (lower, lower_value) = (key.to_lowercase(), value.to_lowercase());
        let flag = || lower_value.parse::<bool>().map_err(|_| unsupported(key));
        let items = || value.split(',').map(str::trim).filter(|item| !item.is_empty());
        // Flyway would expand a variable or an escape, and a line break would move the lines that errors name.
        let is_plain = !value.contains("${") && !value.contains(['\\', '\n']);
        let is_known_pattern = |pattern: &str| ["*:future", "*:missing"].contains(&pattern);
        let placeholder = lower.strip_prefix("placeholders.").or(lower.strip_prefix("placeholders_"));
        match (lower.replace(['_', '.'], "").as_str(), placeholder) {
            (_, Some(name)) if is_plain => drop(self.placeholders.insert(name.to_owned(), value.to_owned())),
            ("table", _) if is_plain => self.table = Some(value.to_owned()),
            ("defaultschema", _) if is_plain => self.default_schema = items().next().map(str::to_owned),
            ("schemas", _) if is_plain => self.schemas = items().map(str::to_owned).collect(),
            // The one location is the folder. The files of a second would be left out.
            ("locations", _) if items().count() <= 1 => {}
            ("outoforder", _) => self.out_of_order = flag()?,
            ("executeintransaction", _) => self.in_transaction = flag()?,
            ("placeholderreplacement", _) => self.replaces_placeholders = flag()?,
            ("ignoremigrationpatterns", _) if items().all(is_known_pattern) => {
                self.ignores_missing = value.contains("missing");
            }
            (name, _) if WITHOUT_EFFECT.split(' ').any(|known| known == name) => {}
            (name, _) if DEFAULTS.contains(&(name, &lower_value)) => {}
            _ => return Err(unsupported(key)),
        }
        Ok(())
    }
}

/// The value may be a secret.
fn unsupported(key: &str) -> Error {
    Error::refused(format!("cannot honour Flyway's setting {key} as it is set"))
        .with_hint("Remove it, or run the folder with Flyway.")
}

fn unfilled(file: &File, line: usize, name: &str) -> Error {
    let hint = if name.starts_with("flyway:") {
        "Write the value in its place, or apply the file with Flyway.".to_owned()
    } else {
        format!(
            "Set FLYWAY_PLACEHOLDERS_{}. If it is no placeholder, set FLYWAY_PLACEHOLDER_REPLACEMENT=false.",
            name.to_uppercase()
        )
    };
    file.refusal(line, format!("Flyway's placeholder ${{{name}}} has no value")).with_hint(hint)
}
