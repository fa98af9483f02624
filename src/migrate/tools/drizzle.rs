//! Drizzle: the files that `meta/_journal.json` lists, each known by the time at which it was generated.

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::format::{EQUALS, Format, Setup, Table, unless_recorded};
use crate::migrate::file::{File, FileState, Script};
use crate::migrate::listing::{Listing, text_of};
use crate::migrate::record::{Record, states_by_id};
use crate::{Error, Result};

pub(super) struct Drizzle {
    /// Whether the caller has named another history table than the usual one.
    pub is_history_named: bool,
}

#[derive(Deserialize)]
struct Journal {
    dialect: String,
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    when: i64,
    tag: String,
}

impl Format for Drizzle {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        let text = text_of(&listing.root.join("meta/_journal.json"))?;
        let Journal { dialect, entries } = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::refused(format!("cannot read Drizzle's meta/_journal.json: {error}")))?;
        if !["postgresql", "pg"].contains(&dialect.as_str()) {
            return Err(Error::refused(format!("meta/_journal.json says that the migrations are for {dialect}")));
        }
        let file = |Entry { when, tag }: &Entry| {
            let file = File::read(&listing.root.join(format!("{tag}.sql")), when)?;
            Ok(File { version: tag.split('_').next().map(str::to_owned), ..file })
        };
        entries.iter().map(file).collect()
    }

    /// A statement before a breakpoint needs no semicolon.
    fn script(&self, file: &File) -> Result<Script> {
        Script::new(file, &file.text.replace("--> statement-breakpoint", ";"), true)
    }

    fn setup(&self) -> Setup {
        let schemas = Vec::from_iter((!self.is_history_named).then(|| "drizzle".to_owned()));
        Setup { table: Some("drizzle.__drizzle_migrations".to_owned()), schemas, ..Setup::default() }
    }

    fn create_sql(&self, table: &Table) -> String {
        format!("CREATE TABLE IF NOT EXISTS {table} (id serial PRIMARY KEY, hash text NOT NULL, created_at bigint)")
    }

    fn record_sql(&self, table: &Table, file: &File) -> Result<String> {
        let earlier = format!("SELECT true FROM {table} WHERE created_at {EQUALS} {}", file.id);
        let hash = unless_recorded(&format!("'{}'", hash(file)), &earlier);
        Ok(format!("INSERT INTO {table} (hash, created_at) VALUES ({hash}, {})", file.id))
    }

    fn records_sql(&self, table: &Table) -> String {
        format!("SELECT coalesce(created_at, 0)::text AS id, hash AS checksum FROM {table}")
    }

    fn has_checksum(&self, file: &File, recorded: Option<&str>) -> bool {
        recorded == Some(&hash(file))
    }

    /// Drizzle passes over a file that is older than the newest record, and says nothing of it.
    fn states(&self, _: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        let time = |id: &str| id.parse::<i64>().ok();
        let newest = records.iter().filter_map(|record| time(&record.id)).max();
        let state = |(file, state): (&File, FileState)| match state {
            FileState::Pending if time(&file.id) < newest => {
                tracing::warn!("{} is older than an applied migration, so Drizzle never runs it", file.name);
                FileState::Skipped
            }
            state => state,
        };
        Ok(files.iter().zip(states_by_id(records, files)).map(state).collect())
    }
}

fn hash(file: &File) -> String {
    hex::encode(Sha256::digest(&file.text))
}
