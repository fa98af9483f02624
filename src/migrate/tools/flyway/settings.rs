//! What Flyway's settings mean for a run. A setting is honoured, known to be harmless, or refused.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::sources::{self, Given, PLACEHOLDERS, Sources};
use super::{application, classpath, placeholders};
use crate::migrate::config::canonical;
use crate::migrate::file::File;
use crate::migrate::listing::Listing;
use crate::migrate::tools::format::CRC32;
use crate::sql::{FLYWAY, Pattern, list};
use crate::{Error, Result};

/// No value of these makes Flyway run what pgrecast does not. Each is named as [`Given::name`] has it.
const HARMLESS: [&str; 6] = [
    // How to connect and to wait.
    "user username password driver driverclassname connectretries connectretriesinterval lockretrycount \
     kerberosconfigfile postgresqltransactionallock jdbcpropertiesaccesstoken jdbcpropertiesapplicationname \
     jdbcpropertiesconnecttimeout jdbcpropertiessockettimeout jdbcpropertiesssl jdbcpropertiessslmode \
     jdbcpropertiessslrootcert jdbcpropertiessslcert jdbcpropertiessslkey serverid",
    // What to print, and how to read and send a file.
    "outputtype outputqueryresults outputprogress outputlogsinjson color loggers reportenabled reportfilename \
     displayname batch stream detectencoding",
    // The installation, and where the settings are.
    "licensekey edition email token home version jardirs communitydbsupportenabled communitydbsupportdisabled \
     environment configfiles configurations",
    // When an application starts Flyway.
    "enabled active skip migrateatstart validateatstart",
    // Other commands, and features whose use is refused.
    "cleandisabled skipdefaultcallbacks placeholderseparator scriptplaceholderprefix scriptplaceholdersuffix \
     powershellexecutable baselineonmigrate baselineatstart baselineversion baselinedescription cleanonvalidationerror",
    // Checks that pgrecast makes, or has no need of, either way.
    "mixed validateonmigrate validatemigrationnaming failonmissinglocations failonmissingtarget checklocation \
     ignorefuturemigrations ignoreignoredmigrations ignorependingmigrations",
];
/// The settings of other databases and other commands begin with these.
const HARMLESS_GROUPS: [&str; 3] = ["oracle", "sqlserver", "cleanschemas"];
/// They have an effect, unless they are empty.
const EMPTY: &str = "callbacks callbacklocations resolvers migrationresolvers initsql tablespace cherrypick \
    erroroverrides dryrunoutput target";
/// They have an effect, unless they have these values.
const DEFAULTS: [(&str, &str); 17] = [
    ("encoding", "utf8"),
    ("configfileencoding", "utf8"),
    ("group", "false"),
    ("target", "latest"),
    ("provisioner", "none"),
    ("skipdefaultresolvers", "false"),
    ("skipexecutingmigrations", "false"),
    ("shouldexecute", "true"),
    ("sqlmigrationprefix", "V"),
    ("undosqlmigrationprefix", "U"),
    ("baselinemigrationprefix", "B"),
    ("repeatablesqlmigrationprefix", "R"),
    ("sqlmigrationseparator", "__"),
    ("sqlmigrationsuffixes", ".sql"),
    ("sqlmigrationsuffix", ".sql"),
    ("placeholderprefix", "${"),
    ("placeholdersuffix", "}"),
];
/// Without these pgrecast refuses a file at worst, so an application's need not be stated again.
const PERMISSIONS: [&str; 4] = ["placeholders", "outoforder", "ignoremigrationpatterns", "ignoremissingmigrations"];
/// All that the `.conf` file of one migration may set.
const OF_ONE_FILE: [&str; 4] = ["executeintransaction", "placeholderreplacement", "encoding", "shouldexecute"];

#[derive(Clone, PartialEq)]
pub(in crate::migrate::tools) struct Settings {
    pub table: String,
    pub default_schema: Option<String>,
    pub schemas: Vec<String>,
    /// The schema that Flyway's own connection has first on its search path, if its settings say.
    pub connection_schema: Option<String>,
    pub creates_schemas: bool,
    pub installed_by: Option<String>,
    pub out_of_order: bool,
    pub ignores_missing_versioned: bool,
    pub ignores_missing_repeatable: bool,
    pub in_transaction: bool,
    replaces_placeholders: bool,
    /// By their names in lower case.
    placeholders: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            table: FLYWAY.history.name.to_owned(),
            default_schema: None,
            schemas: Vec::new(),
            connection_schema: None,
            creates_schemas: true,
            installed_by: None,
            out_of_order: false,
            ignores_missing_versioned: false,
            ignores_missing_repeatable: false,
            in_transaction: true,
            replaces_placeholders: true,
            placeholders: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// It fails if they depend on the directory in which Flyway runs.
    pub fn of_folder(listing: &Listing) -> Result<Self> {
        let (folder, is_history_named) = (canonical(&listing.root)?, listing.is_history_named);
        let directories = sources::directories(&folder);
        let read = |directory| Self::of_sources(&Sources::read(directory, &folder)?, &folder, is_history_named);
        let readings: Vec<Self> = directories.iter().cloned().map(read).try_collect()?;
        readings.into_iter().all_equal_value().map_err(|_| {
            Error::refused("cannot tell which of Flyway's settings files applies")
                .with_detail(format!("Those in {} differ.", list(directories.iter().map(|path| path.display()))))
                .with_hint("Name the one that does in FLYWAY_CONFIG_FILES.")
        })
    }

    fn of_sources(sources: &Sources, folder: &Path, is_history_named: bool) -> Result<Self> {
        let mut settings = Self::default();
        for given in sources.settings.values() {
            settings.set_for_folder(given, sources, folder).map_err(|error| error.at(&given.place))?;
        }
        if !sources.has_files {
            let is_open = |given: &Given| {
                let name = given.name();
                let is_stated = sources.settings.contains_key(&name) || (is_history_named && name == "table");
                !is_stated && !PERMISSIONS.iter().any(|known| name.starts_with(known))
            };
            for given in application::settings(folder)?.into_iter().filter(is_open) {
                settings.check_agrees(&given, sources, folder)?;
            }
        }
        Ok(settings)
    }

    /// For a setting of the application's, which may or may not apply to this database.
    fn check_agrees(&mut self, given: &Given, sources: &Sources, folder: &Path) -> Result<()> {
        // Naming the usual schema changes nothing, provided that the connection is in it.
        if ["schemas", "defaultschema"].contains(&given.name().as_str()) && given.value.as_deref() == Some("public") {
            self.connection_schema.get_or_insert_with(|| "public".to_owned());
            return Ok(());
        }
        let mut other = self.clone();
        if other.set_for_folder(given, sources, folder).is_ok() && other == *self {
            return Ok(());
        }
        Err(Error::refused(format!("cannot tell whether the project's setting {} of Flyway's applies", given.key))
            .at(&given.place)
            .with_hint("Write the settings that apply to this database in flyway.conf, or set FLYWAY_* variables."))
    }

    pub fn of_file(&self, file: &File) -> Result<Self> {
        let (mut settings, conf) = (self.clone(), file.path.with_added_extension("conf"));
        for given in if conf.exists() { sources::of_migration(&conf)? } else { Vec::new() } {
            let is_allowed = OF_ONE_FILE.contains(&given.name().as_str());
            if is_allowed { settings.set(&given) } else { Err(unsupported(&given)) }
                .map_err(|error| error.at(&given.place))?;
        }
        Ok(settings)
    }

    /// The file's text with its placeholders filled in.
    pub fn fill_in(&self, file: &File) -> Result<String> {
        if !self.replaces_placeholders {
            return Ok(file.text.clone());
        }
        placeholders::filled_in(file, &self.placeholders)
    }

    /// A repeatable file's is taken with its placeholders filled in, so that it runs again when a value changes.
    pub fn checksum(&self, file: &File) -> Result<i32> {
        match file.version {
            Some(_) => Ok(checksum(&file.text)),
            None => Ok(checksum(&self.of_file(file)?.fill_in(file)?)),
        }
    }

    /// Older releases of Flyway took a repeatable file's checksum with its placeholders in it.
    pub fn has_checksum(&self, file: &File, recorded: Option<&str>) -> bool {
        let recorded = recorded.and_then(|recorded| recorded.parse().ok());
        recorded == Some(checksum(&file.text)) || self.checksum(file).is_ok_and(|own| recorded == Some(own))
    }

    fn set_for_folder(&mut self, given: &Given, sources: &Sources, folder: &Path) -> Result<()> {
        match given.name().as_str() {
            "locations" => check_locations(given, &sources.directory, folder),
            _ => self.set(given),
        }
    }

    fn set(&mut self, given: &Given) -> Result<()> {
        let name = given.name();
        let is_among = |names: &&str| names.split(' ').any(|known| known == name);
        if HARMLESS.iter().any(is_among) || HARMLESS_GROUPS.iter().any(|group| name.starts_with(group)) {
            return Ok(());
        }
        let value = match given.value.as_deref() {
            // A line break would move the lines that errors name.
            Some(value) if !value.contains('\n') => value,
            None if name == "url" => "",
            _ => return Err(unsupported(given)),
        };
        if let Some(placeholder) = name.strip_prefix(PLACEHOLDERS) {
            self.placeholders.insert(placeholder.to_owned(), value.to_owned());
            return Ok(());
        }
        let flag = || value.to_lowercase().parse::<bool>().map_err(|_| unsupported(given));
        let first = || items(value).next().map(str::to_owned);
        match name.as_str() {
            "table" if !value.is_empty() => self.table = value.to_owned(),
            "defaultschema" => self.default_schema = first(),
            "schemas" => self.schemas = items(value).map(str::to_owned).collect(),
            "url" => self.connection_schema = schema_in_url(value)?.or(self.connection_schema.take()),
            "jdbcpropertiescurrentschema" => self.connection_schema = first().map(|schema| folded(&schema)),
            "createschemas" => self.creates_schemas = flag()?,
            "installedby" => self.installed_by = Some(value.to_owned()).filter(|name| !name.is_empty()),
            "outoforder" => self.out_of_order = flag()?,
            "executeintransaction" => self.in_transaction = flag()?,
            "placeholderreplacement" => self.replaces_placeholders = flag()?,
            "ignoremissingmigrations" if flag()? => self.ignore("*:missing"),
            "ignoremissingmigrations" => {}
            "ignoremigrationpatterns" => items(value).for_each(|pattern| self.ignore(pattern)),
            _ if is_default(&name, value) || (value.is_empty() && is_among(&EMPTY)) => {}
            _ => return Err(unsupported(given)),
        }
        Ok(())
    }

    /// A pattern for any other state only lets Flyway go on where pgrecast refuses, or goes on too.
    fn ignore(&mut self, pattern: &str) {
        if let Some((kind, "missing" | "*")) = pattern.to_lowercase().split_once(':') {
            self.ignores_missing_versioned |= matches!(kind, "*" | "versioned");
            self.ignores_missing_repeatable |= matches!(kind, "*" | "repeatable");
        }
    }
}

fn checksum(text: &str) -> i32 {
    let lines = text.strip_prefix('\u{feff}').unwrap_or(text).replace(['\r', '\n'], "");
    CRC32.checksum(lines.as_bytes()).cast_signed()
}

fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Letter case counts in a prefix or a suffix, and not in a word.
fn is_default(name: &str, value: &str) -> bool {
    let is_affix = ["prefix", "suffix", "separator"].iter().any(|affix| name.contains(affix));
    let word = value.to_lowercase().replace('-', "");
    DEFAULTS.contains(&(name, if is_affix { value } else { &word }))
}

/// The first schema of the search path that a JDBC URL sets.
fn schema_in_url(url: &str) -> Result<Option<String>> {
    static PATH: Pattern = Pattern::new(r#"(?:[?&]currentSchema|search_path)=("[^"]+"|[^&,\s+]+)"#);
    let url = percent_encoding::percent_decode_str(url).decode_utf8_lossy();
    Ok(PATH.regex()?.captures(&url).and_then(|found| found.get(1)).map(|schema| folded(schema.as_str())))
}

/// A name as the server reads it in a search path.
fn folded(name: &str) -> String {
    if name.starts_with('"') { name.trim_matches('"').to_owned() } else { name.to_ascii_lowercase() }
}

/// The folder must be all that Flyway looks at. A location that is not on this machine, such as a
/// path in a container, is taken for the folder.
fn check_locations(given: &Given, directory: &Path, folder: &Path) -> Result<()> {
    let refusal = |detail: String| {
        Error::refused("cannot tell that the folder holds exactly the migrations of Flyway's locations")
            .with_detail(detail)
            .with_hint(format!("If it does, set FLYWAY_LOCATIONS=filesystem:{}.", folder.display()))
    };
    let locations: Vec<&str> = items(given.value.as_deref().ok_or_else(|| unsupported(given))?).collect();
    let location = match locations.as_slice() {
        [] => return Ok(()),
        [one] if one.contains(['*', '?']) => return Err(refusal(format!("The location {one} has a wildcard."))),
        [one] => *one,
        several => return Err(refusal(format!("There are several locations: {}.", list(several)))),
    };
    let places = match location.split_once(':').unwrap_or(("classpath", location)) {
        ("filesystem", path) => vec![directory.join(path), path.into()],
        ("classpath", path) => classpath::resolve(folder, path).into_iter().collect(),
        _ => Vec::new(),
    };
    let places: Vec<_> = places.iter().filter_map(|place| place.canonicalize().ok()).collect();
    if places.is_empty() || places.iter().any(|place| place == folder) {
        return Ok(());
    }
    Err(refusal(format!("The location {location} is another directory.")))
}

/// The value is left out, since it may be a secret.
fn unsupported(given: &Given) -> Error {
    Error::refused(format!("cannot honour Flyway's setting {} as it is set", given.key))
        .with_hint("Remove it, or run the folder with Flyway.")
}
