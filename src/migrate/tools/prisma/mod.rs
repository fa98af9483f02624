//! Prisma, as `prisma migrate deploy`: `20240101_name/migration.sql`, known by the whole name of its subfolder.

mod labels;
mod order;

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::format::{Barrier, EQUALS, Emptiness, Format, Setup, Table, unless_recorded};
use crate::migrate::config::read_toml;
use crate::migrate::file::{File, FileState, Script};
use crate::migrate::listing::{Listing, text_of};
use crate::migrate::project::entries;
use crate::migrate::record::{Record, check_none_failed, states_by_id, with_files};
use crate::sql::{Ident, Literal, Pattern};
use crate::{Error, Result};

const IS_BARRIER: &str = "id = 'pgrecast'";

pub(super) struct Prisma {
    /// The schemas that the data source lists.
    schemas: Vec<Ident>,
}

impl Prisma {
    /// The files of Prisma's schema are beside the folder, or in a directory `schema` there.
    pub fn new(listing: &Listing) -> Result<Self> {
        static SCHEMAS: Pattern = Pattern::new(r"(?m)^\s*schemas\s*=\s*\[([^\]]*)\]");
        let beside = ["..", "../schema"].iter().flat_map(|directory| entries(&listing.root.join(directory)));
        let mut schemas = Vec::new();
        for path in beside.filter(|path| path.is_file() && path.extension().is_some_and(|end| end == "prisma")) {
            if let Some(found) = SCHEMAS.regex()?.captures(&text_of(&path)?) {
                let [names] = found.extract().1;
                schemas.extend(names.split('"').skip(1).step_by(2).map(Ident::new));
            }
        }
        Ok(Self { schemas })
    }
}

#[derive(Deserialize)]
struct LockFile {
    provider: String,
}

impl Format for Prisma {
    fn files(&self, listing: &Listing) -> Result<Vec<File>> {
        check_provider(listing)?;
        let mut files = Vec::new();
        for (subfolder, path) in listing.subfolders("migration.sql", "20240101_name/migration.sql")? {
            let file = File::read(&path, subfolder.split('_').next().unwrap_or_default())?;
            files.push(File { name: listing.relative(&path), id: subfolder, ..file });
        }
        order::sorted(files)
    }

    fn script(&self, file: &File) -> Result<Script> {
        labels::with_commits(Script::new(file, &file.text, true)?.sent_bare())
    }

    fn setup(&self) -> Setup {
        let emptiness = Some(Emptiness { schemas: self.schemas.clone(), counts_all_objects: false });
        Setup { creates_current_schema: true, emptiness, runners_patience: Some("10 s"), ..Setup::default() }
    }

    fn create_sql(&self, table: &Table) -> String {
        format!(
            "CREATE TABLE IF NOT EXISTS {table} (
                 id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz,
                 migration_name varchar(255) NOT NULL, logs text, rolled_back_at timestamptz,
                 started_at timestamptz NOT NULL DEFAULT pg_catalog.now(), applied_steps_count integer NOT NULL DEFAULT 0)"
        )
    }

    fn record_sql(&self, table: &Table, file: &File) -> Result<String> {
        let (checksum, name) = (checksum(&file.text), Literal(&file.id));
        let earlier =
            format!("SELECT true FROM {table} WHERE migration_name {EQUALS} {name} AND rolled_back_at IS NULL");
        let steps = unless_recorded("1", &earlier);
        Ok(format!(
            "INSERT INTO {table} (id, checksum, finished_at, migration_name, applied_steps_count) \
             VALUES (pg_catalog.gen_random_uuid(), '{checksum}', pg_catalog.now(), {name}, {steps})"
        ))
    }

    fn records_sql(&self, table: &Table) -> String {
        format!(
            "SELECT migration_name AS id, checksum, finished_at IS NULL AS has_failed
             FROM {table} WHERE rolled_back_at IS NULL AND NOT ({IS_BARRIER}) ORDER BY started_at"
        )
    }

    /// Git may have changed the file's line endings either way. Early releases wrote each byte without a leading zero.
    fn has_checksum(&self, file: &File, recorded: Option<&str>) -> bool {
        let unpadded = |text: &str| Sha256::digest(text).iter().map(|byte| format!("{byte:x}")).collect::<String>();
        let is_recorded = |text: &str| recorded == Some(&checksum(text)) || recorded == Some(&unpadded(text));
        let text = &file.text;
        is_recorded(text) || is_recorded(&text.replace("\r\n", "\n")) || is_recorded(&text.replace('\n', "\r\n"))
    }

    /// Prisma deploys whatever has become of the files that are applied.
    fn states(&self, _: &Table, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
        check_none_failed(records, "run `prisma migrate resolve`")?;
        for (record, file) in with_files(records, files) {
            if let Some(file) = file.filter(|file| !self.has_checksum(file, record.checksum.as_deref())) {
                tracing::warn!("{} has been edited since it was applied, and does not run again", file.name);
            }
        }
        Ok(states_by_id(records, files))
    }

    fn locks(&self, _: &str, _: &Table) -> Vec<i64> {
        vec![72_707_369]
    }

    fn barrier(&self, table: &Table) -> Option<Barrier> {
        Some(Barrier {
            raise: format!(
                "INSERT INTO {table} (id, checksum, migration_name) VALUES ('pgrecast', '', 'pgrecast is applying migrations')"
            ),
            condition: IS_BARRIER,
            lower: format!("DELETE FROM {table} WHERE {IS_BARRIER}"),
            complaint: "a failed migration, which needs no resolving",
            runner_polls: false,
        })
    }
}

fn checksum(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn check_provider(listing: &Listing) -> Result<()> {
    let path = listing.root.join("migration_lock.toml");
    match path.exists().then(|| read_toml(&path)).transpose()? {
        Some(LockFile { provider }) if !["postgresql", "postgres"].contains(&provider.as_str()) => {
            Err(Error::refused(format!("migration_lock.toml says that the migrations are for {provider}")))
        }
        _ => Ok(()),
    }
}
