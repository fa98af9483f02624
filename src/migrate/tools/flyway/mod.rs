//! Flyway: `V1.2__name.sql`, repeatable `R__name.sql` and baseline `B5__name.sql`, in any subfolder.

mod application;
mod classpath;
mod names;
mod placeholders;
mod settings;
mod sources;
mod states;

pub(super) use settings::Settings;

use super::format::{Barrier, EQUALS, Emptiness, Format, Setup, Table, unless_recorded};
use crate::Result;
use crate::migrate::file::{File, FileState, Script};
use crate::migrate::listing::Listing;
use crate::migrate::record::Record;
use crate::sql::{Ident, Literal};

const IS_BARRIER: &str = "version IS NULL AND NOT success AND script = 'pgrecast'";

pub(super) struct Flyway {
    pub settings: Settings,
}

impl Format for Flyway {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        names::files(listing)
    }

    fn script(&self, file: &File) -> Result<Script> {
        let settings = self.settings.of_file(file)?;
        Script::new(file, &settings.fill_in(file)?, settings.in_transaction)
    }

    fn setup(&self) -> Setup {
        let Settings { table, default_schema, schemas, connection_schema, creates_schemas, .. } = &self.settings;
        let schemas: Vec<Ident> = default_schema.iter().chain(schemas).map(Ident::new).collect();
        Setup {
            table: Some(Ident::new(table).to_string()),
            searches_path: false,
            schemas: schemas.iter().filter(|_| *creates_schemas).map(Ident::to_string).collect(),
            creates_current_schema: *creates_schemas,
            current_schema: schemas.first().cloned(),
            connection_schema: connection_schema.as_ref().map(Ident::new),
            emptiness: Some(Emptiness { schemas, counts_all_objects: true }),
            runners_patience: Some("50 s"),
        }
    }

    fn create_sql(&self, table: &Table) -> String {
        let named = |suffix: &str| Ident::new(format!("{}_{suffix}", table.name.name.as_str()));
        format!(
            "CREATE TABLE IF NOT EXISTS {table} (
                 installed_rank integer CONSTRAINT {} PRIMARY KEY, version varchar(50), description varchar(200) NOT NULL,
                 type varchar(20) NOT NULL, script varchar(1000) NOT NULL, checksum integer,
                 installed_by varchar(100) NOT NULL, installed_on timestamp NOT NULL DEFAULT pg_catalog.now(),
                 execution_time integer NOT NULL, success boolean NOT NULL);
             CREATE INDEX IF NOT EXISTS {} ON {table} (success)",
            named("pk"),
            named("s_idx")
        )
    }

    fn record_sql(&self, table: &Table, file: &File) -> Result<String> {
        let rank =
            format!("(SELECT coalesce(pg_catalog.max(installed_rank), 0) OPERATOR(pg_catalog.+) 1 FROM {table})");
        let version = file.version.as_deref().map_or("NULL".to_owned(), |version| Literal(version).to_string());
        let kind = if names::is_baseline(file) { "SQL_BASELINE" } else { "SQL" };
        let (description, script, checksum) =
            (Literal(&file.description), Literal(&file.name), self.settings.checksum(file)?);
        let has_version = if file.version.is_some() { format!("{EQUALS} {version}") } else { "IS NULL".to_owned() };
        let last = format!(
            "SELECT type {EQUALS} '{kind}' AND checksum {EQUALS} {checksum} FROM {table} \
             WHERE version {has_version} AND description {EQUALS} {description} ORDER BY installed_rank DESC"
        );
        let user =
            self.settings.installed_by.as_deref().map_or("CURRENT_USER".into(), |name| Literal(name).to_string());
        let success = unless_recorded("true", &last);
        Ok(format!(
            "INSERT INTO {table} (installed_rank, version, description, type, script, checksum, installed_by, execution_time, success) \
             VALUES ({rank}, {version}, {description}, '{kind}', {script}, {checksum}, {user}, 0, {success})"
        ))
    }

    fn records_sql(&self, table: &Table) -> String {
        format!(
            "SELECT coalesce(version, '{}' || description) AS id, checksum::text, NOT success AS has_failed, description, type AS kind
             FROM {table} WHERE NOT ({IS_BARRIER}) ORDER BY installed_rank",
            names::REPEATABLE
        )
    }

    fn has_checksum(&self, file: &File, recorded: Option<&str>) -> bool {
        self.settings.has_checksum(file, recorded)
    }

    fn states(&self, _: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        states::of(&self.settings, records, files)
    }

    /// "Flyway" in ASCII, plus Java's hash of the table's quoted name.
    fn locks(&self, _: &str, table: &Table) -> Vec<i64> {
        let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
        vec![0x466c_7977_6179 + i64::from(table.to_string().encode_utf16().fold(0, step))]
    }

    /// The row of a repeatable migration that has failed. It leaves a rank free for a file that is recorded at that moment.
    fn barrier(&self, table: &Table) -> Option<Barrier> {
        Some(Barrier {
            raise: format!(
                "INSERT INTO {table} (installed_rank, description, type, script, installed_by, execution_time, success)
                 SELECT coalesce(max(installed_rank), 0) + 2, 'pgrecast is applying migrations', 'SQL', 'pgrecast', CURRENT_USER, 0, false
                 FROM {table}"
            ),
            condition: IS_BARRIER,
            lower: format!("DELETE FROM {table} WHERE {IS_BARRIER}"),
            complaint: "a failed repeatable migration, which must not be repaired",
            runner_polls: true,
        })
    }
}
