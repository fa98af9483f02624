//! golang-migrate: `1_name.up.sql`, and a history of one row that stands for all earlier versions too.
//!
//! Its runner reads whichever row comes first, so the barrier cannot be a second one. The one row
//! is made dirty instead, and holds `-3 - version`, which no run of golang-migrate writes.

use super::format::{Barrier, CRC32, Format, Setup, Table};
use crate::migrate::file::{File, FileState, Script, in_numeric_order};
use crate::migrate::listing::{Listing, is_script, name_of, split_number};
use crate::migrate::record::{Record, check_files, states_by_id};
use crate::sql::{Ident, name_parts};
use crate::{Error, Result};

const IS_BARRIER: &str = "dirty AND version < -1";
/// The barrier of a history that has no version, which golang-migrate calls -1.
const EMPTY_BARRIER: i64 = -2;

pub(super) struct GolangMigrate {
    /// As SQL names it.
    table: Option<String>,
    /// Whether it sends each statement of a file alone.
    is_multi_statement: bool,
}

impl GolangMigrate {
    pub fn new(listing: &Listing) -> Result<Self> {
        let invalid = |name: &str, hint: &str| {
            Error::usage(format!("invalid value for connection parameter \"{name}\"")).with_hint(hint)
        };
        let flag = |name: &str| match listing.url_parameters.get(name).map(|value| value.to_lowercase()).as_deref() {
            None | Some("0" | "f" | "false") => Ok(false),
            Some("1" | "t" | "true") => Ok(true),
            Some(_) => Err(invalid(name, "Use true or false.")),
        };
        let table = match listing.url_parameters.get("x-migrations-table") {
            Some(name) if !flag("x-migrations-table-quoted")? => Some(Ident::new(name).to_string()),
            Some(name) if !is_quoted(name) => {
                return Err(invalid("x-migrations-table", "Write it as \"TABLE\" or as \"SCHEMA\".\"TABLE\"."));
            }
            name => name.cloned(),
        };
        Ok(Self { table, is_multi_statement: flag("x-multi-statement")? })
    }
}

fn is_quoted(name: &str) -> bool {
    let parts: Vec<String> = name_parts(name).iter().map(Ident::to_string).collect();
    (1..=2).contains(&parts.len()) && parts.join(".") == name
}

impl Format for GolangMigrate {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for path in listing.top() {
            let name = name_of(path);
            let parts = split_number(&name).filter(|_| name.starts_with(|c: char| c.is_ascii_digit()));
            // The last direction in the name counts, and any extension may follow it.
            let directions = parts.map(|(version, rest)| (version, rest.rfind(".up."), rest.rfind(".down.")));
            match directions {
                Some((version, up, down)) if up > down => files.push(File::read(path, version)?),
                Some((_, _, Some(_))) => {}
                _ if is_script(path) => return Err(listing.misnamed(path, "1_name.up.sql")),
                _ => {}
            }
        }
        Ok(in_numeric_order(files))
    }

    fn script(&self, file: &File) -> Result<Script> {
        let script = Script::new(file, &file.text, true)?.sent_bare();
        let is_split = self.is_multi_statement && script.statements.len() > 1;
        Ok(Script { is_transaction: script.is_transaction && !is_split, ..script })
    }

    fn setup(&self) -> Setup {
        Setup { table: self.table.clone(), runners_patience: Some("15 s"), ..Setup::default() }
    }

    fn create_sql(&self, table: &Table) -> String {
        format!("CREATE TABLE IF NOT EXISTS {table} (version bigint PRIMARY KEY, dirty boolean NOT NULL)")
    }

    /// It leaves a barrier standing. A row that is dirty, or has come this far, gets a NULL and so fails.
    fn record_sql(&self, table: &Table, file: &File) -> Result<String> {
        let version = file.number();
        let barrier = -3 - i128::from(version);
        let next = format!(
            "CASE WHEN version OPERATOR(pg_catalog.<) -1 THEN {barrier} \
             WHEN version OPERATOR(pg_catalog.<) {version} AND NOT dirty THEN {version} END"
        );
        Ok(format!(
            "WITH moved AS (UPDATE {table} SET version = {next} RETURNING 1) \
             INSERT INTO {table} (version, dirty) SELECT {version}, false WHERE NOT EXISTS (TABLE moved)"
        ))
    }

    fn records_sql(&self, table: &Table) -> String {
        format!(
            "SELECT CASE WHEN {IS_BARRIER} THEN -3 - version ELSE version END::text AS id,
                    dirty AND NOT ({IS_BARRIER}) AS has_failed
             FROM {table} WHERE version <> {EMPTY_BARRIER}"
        )
    }

    fn states(&self, table: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        match records {
            [Record { id, has_failed: true, .. }] => {
                return Err(Error::refused(format!("the history says that version {id} is dirty"))
                    .with_hint("Finish or undo that migration by hand, and run `migrate force VERSION`."));
            }
            [_, _, ..] => {
                return Err(Error::refused(format!("{} holds more than one version", table.name.plain()))
                    .with_hint("Run `migrate force VERSION` with the last one that is applied."));
            }
            _ => check_files(records, files, |_, _| true)?,
        }
        let mut states = states_by_id(records, files);
        let last = states.iter().position(|state| *state == FileState::Applied).unwrap_or(0);
        states.iter_mut().take(last).for_each(|state| *state = FileState::Applied);
        Ok(states)
    }

    /// A runner that is given a connection asks for the database's name. One that is given a URL takes its path.
    fn locks(&self, database: &str, table: &Table) -> Vec<i64> {
        let key = |database: &str| {
            let names = [table.name.schema.as_str(), table.name.name.as_str(), database].join("\0");
            i64::from(CRC32.checksum(names.as_bytes()).wrapping_mul(1_486_364_155))
        };
        vec![key(database), key(&format!("/{database}"))]
    }

    fn barrier(&self, table: &Table) -> Option<Barrier> {
        Some(Barrier {
            raise: format!(
                "WITH marked AS (UPDATE {table} SET version = -3 - version, dirty = true RETURNING 1)
                 INSERT INTO {table} (version, dirty) SELECT {EMPTY_BARRIER}, true WHERE NOT EXISTS (TABLE marked)"
            ),
            condition: IS_BARRIER,
            lower: format!(
                "DELETE FROM {table} WHERE version = {EMPTY_BARRIER};
                 UPDATE {table} SET version = -3 - version, dirty = false WHERE {IS_BARRIER}"
            ),
            complaint: "a dirty negative version, which must not be forced",
            runner_polls: false,
        })
    }
}
