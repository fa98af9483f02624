//! sqlx: `20240101_name.sql`, or pairs of `.up.sql` and `.down.sql`.

use sha2::{Digest, Sha384};

use super::format::{Barrier, CRC32, Format, Setup, Table};
use crate::Result;
use crate::migrate::config::{Migrate, Unrecognized};
use crate::migrate::file::{File, FileState, Script, in_numeric_order};
use crate::migrate::listing::{Listing, name_of, split_number, text_of};
use crate::migrate::record::{Record, check_files, check_none_failed, states_by_id};
use crate::sql::Literal;

const IS_BARRIER: &str = "version = -1 AND NOT success AND description = 'pgrecast is applying migrations'";

pub(super) struct Sqlx {
    pub config: Migrate,
}

impl Sqlx {
    fn checksum(&self, file: &File) -> String {
        hex::encode(Sha384::digest(file.text.replace(|c| self.config.ignored_chars.contains(&c), "")))
    }
}

impl Format for Sqlx {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for path in listing.top_scripts() {
            let name = name_of(path);
            let is_recognized = name.contains('_') && name.ends_with(".sql");
            if !is_recognized && self.config.unrecognized_sql_files != Unrecognized::Error {
                if self.config.unrecognized_sql_files == Unrecognized::Warn {
                    tracing::warn!("skipping {name}, which is not named like a migration");
                }
                continue;
            }
            let parts = split_number(&name).filter(|_| is_recognized);
            let (version, rest) = parts.ok_or_else(|| listing.misnamed(path, "20240101_name.sql or V1__name.sql"))?;
            if rest.ends_with(".down.sql") {
                // sqlx fails on one that it cannot read.
                text_of(path)?;
                continue;
            }
            let suffix = if rest.ends_with(".up.sql") { ".up.sql" } else { ".sql" };
            let description = rest.trim_end_matches(suffix).replace('_', " ");
            files.push(File { description, ..File::read(path, version)? });
        }
        Ok(in_numeric_order(files))
    }

    fn script(&self, file: &File) -> Result<Script> {
        script(file)
    }

    fn setup(&self) -> Setup {
        let schemas = self.config.create_schemas.iter().cloned().collect();
        Setup { table: self.config.table_name.clone(), searches_path: true, schemas, ..Setup::default() }
    }

    fn create_sql(&self, table: &Table) -> String {
        format!(
            "CREATE TABLE IF NOT EXISTS {table} (
                 version bigint PRIMARY KEY, description text NOT NULL,
                 installed_on timestamptz NOT NULL DEFAULT pg_catalog.now(), success boolean NOT NULL,
                 checksum bytea NOT NULL, execution_time bigint NOT NULL)"
        )
    }

    fn record_sql(&self, table: &Table, file: &File) -> Result<String> {
        let values =
            format!("{}, {}, true, '\\x{}', -1", file.number(), Literal(&file.description), self.checksum(file));
        Ok(format!("INSERT INTO {table} (version, description, success, checksum, execution_time) VALUES ({values})"))
    }

    fn records_sql(&self, table: &Table) -> String {
        format!(
            "SELECT version::text AS id, encode(checksum, 'hex') AS checksum, NOT success AS has_failed
             FROM {table} WHERE NOT ({IS_BARRIER}) ORDER BY version"
        )
    }

    fn has_checksum(&self, file: &File, checksum: Option<&str>) -> bool {
        checksum == Some(&self.checksum(file))
    }

    fn states(&self, _: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        check_none_failed(records, "correct its row")?;
        check_files(records, files, |file, checksum| self.has_checksum(file, checksum))?;
        Ok(states_by_id(records, files))
    }

    fn locks(&self, database: &str, _: &Table) -> Vec<i64> {
        vec![lock(database)]
    }

    fn barrier(&self, table: &Table) -> Option<Barrier> {
        Some(Barrier {
            raise: format!(
                "INSERT INTO {table} (version, success, description, checksum, execution_time)
                 VALUES (-1, false, 'pgrecast is applying migrations', '', -1)"
            ),
            condition: IS_BARRIER,
            lower: format!("DELETE FROM {table} WHERE {IS_BARRIER}"),
            complaint: "that migration -1 is partially applied",
            runner_polls: false,
        })
    }
}

pub(super) fn script(file: &File) -> Result<Script> {
    let opts_out = file.lines().next().is_some_and(|(_, first)| first.starts_with("-- no-transaction"));
    Script::new(file, &file.text, !opts_out)
}

pub(super) fn lock(database: &str) -> i64 {
    0x3d32_ad9e * i64::from(CRC32.checksum(database.as_bytes()))
}
