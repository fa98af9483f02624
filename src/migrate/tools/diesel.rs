//! Diesel: `2024-01-01-000000_name/up.sql`. The version is text, without its dashes.

use serde::Deserialize;

use super::format::{Format, Table};
use crate::Result;
use crate::migrate::config::read_toml;
use crate::migrate::file::{File, Script};
use crate::migrate::listing::Listing;

pub(super) struct Diesel;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    /// To Diesel, a file without the key says no.
    #[serde(default)]
    run_in_transaction: bool,
}

impl Format for Diesel {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for (subfolder, path) in listing.subfolders("up.sql", "2024-01-01-000000_name/up.sql")? {
            let version = subfolder.split('_').next().unwrap_or_default().replace('-', "");
            files.push(File { name: listing.relative(&path), ..File::read(&path, version)? });
        }
        files.sort_by(|first, second| first.id.cmp(&second.id));
        Ok(files)
    }

    fn script(&self, file: &File) -> Result<Script> {
        let metadata = file.path.with_file_name("metadata.toml");
        let is_transaction = !metadata.exists() || read_toml::<Metadata>(&metadata)?.run_in_transaction;
        Ok(Script::new(file, &file.text, is_transaction)?.sent_whole())
    }

    fn create_sql(&self, table: &Table) -> String {
        format!(
            "CREATE TABLE IF NOT EXISTS {table} (
                 version varchar(50) PRIMARY KEY, run_on timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP)"
        )
    }
}
