//! refinery: `V1__name.sql`, and `U1__name.sql` for a file that may arrive late.

use super::format::{Format, Setup, Table};
use super::sqlx;
use crate::db::{RefineryEntry, Width, create_refinery_history};
use crate::migrate::config::has_int8_versions;
use crate::migrate::file::{File, FileState, Script, in_numeric_order};
use crate::migrate::listing::{Listing, name_of};
use crate::migrate::record::{Record, check_files, late, late_files, states_by_id};
use crate::sql::Pattern;
use crate::{Error, Result};

pub(super) struct Refinery {
    /// For a history that is yet to be made.
    width: Width,
}

impl Refinery {
    pub fn new(listing: &Listing) -> Result<Self> {
        let mut is_wide = has_int8_versions(&listing.root);
        for path in listing.scripts() {
            is_wide |= split_name(&name_of(path))?.is_some_and(|(version, _)| version > i32::MAX.into());
        }
        Ok(Self { width: if is_wide { Width::Int8 } else { Width::Int4 } })
    }

    fn width(&self, table: &Table) -> Width {
        table.width.unwrap_or(self.width)
    }
}

impl Format for Refinery {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        let found = refinery_core::find_migration_files(&listing.root, refinery_core::MigrationType::All);
        let found: Vec<String> =
            found.map_err(|error| Error::refused(error.to_string()))?.map(|path| name_of(&path)).collect();
        if let Some(code) = found.iter().find(|name| name.ends_with(".rs")) {
            return Err(Error::refused(format!("cannot run {code}, which is Rust")).with_hint("Write it as SQL."));
        }
        let mut files = Vec::new();
        for path in listing.scripts() {
            let name = name_of(path);
            let parts = split_name(&name)?.filter(|_| found.contains(&name));
            let (version, description) = parts.ok_or_else(|| listing.misnamed(path, "V1__name.sql"))?;
            files.push(File { description, ..File::read(path, version)? });
        }
        Ok(in_numeric_order(files))
    }

    fn script(&self, file: &File) -> Result<Script> {
        sqlx::script(file)
    }

    fn setup(&self) -> Setup {
        Setup { searches_path: true, ..Setup::default() }
    }

    fn create_sql(&self, table: &Table) -> String {
        create_refinery_history(table, self.width(table))
    }

    fn record_sql(&self, table: &Table, file: &File) -> Result<String> {
        entry(file).record_sql(table, self.width(table))
    }

    fn records_sql(&self, table: &Table) -> String {
        format!("SELECT version::text AS id, checksum FROM {table} ORDER BY version")
    }

    fn has_checksum(&self, file: &File, checksum: Option<&str>) -> bool {
        checksum.is_some_and(|checksum| entry(file).has_checksum(checksum))
    }

    fn states(&self, table: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        check_files(records, files, |file, checksum| self.has_checksum(file, checksum))?;
        if let Some(file) = late_files(records, files).find(|file| file.name.starts_with('V')) {
            return Err(late(file));
        }
        let is_too_wide = |file: &&File| self.width(table) == Width::Int4 && file.number() > i32::MAX.into();
        if let Some(file) = files.iter().find(is_too_wide) {
            return Err(Error::refused(format!("the version of {} does not fit the history table", file.name))
                .with_hint(format!("Give it a smaller one, or run ALTER TABLE {table} ALTER version TYPE int8.")));
        }
        Ok(states_by_id(records, files))
    }

    /// refinery takes none. Every release of pgrecast takes sqlx's in its place.
    fn locks(&self, database: &str, _: &Table) -> Vec<i64> {
        vec![sqlx::lock(database)]
    }
}

/// The version and the description. refinery's own parser takes 64-bit versions only if it was built to.
fn split_name(name: &str) -> Result<Option<(i64, String)>> {
    static NAME: Pattern = Pattern::new(r"^[UV]([0-9]+)__(\w+)");
    let parts = NAME.regex()?.captures(name).map(|parts| parts.extract().1);
    Ok(parts.and_then(|[version, description]| Some((version.parse().ok()?, description.to_owned()))))
}

fn entry(file: &File) -> RefineryEntry<'_> {
    RefineryEntry { version: file.number(), name: &file.description, sql: &file.text }
}
