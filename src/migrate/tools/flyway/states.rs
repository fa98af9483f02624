//! Compares Flyway's history with its files, as `flyway migrate` does before it applies any.

use std::collections::BTreeMap;

use super::names::{REPEATABLE, is_baseline, version};
use super::settings::Settings;
use crate::migrate::file::{File, FileState};
use crate::migrate::record::{Record, check_none_failed, edited, late, missing};
use crate::migrate::version::Version;
use crate::{Error, Result};

pub(super) fn of(settings: &Settings, records: &[Record], files: &[File]) -> Result<Vec<FileState>> {
    check_none_failed(records, "run `flyway repair`")?;
    let applied = Applied::of(records)?;
    applied.check_none_missing(settings, files)?;
    let newest = applied.versioned.keys().max().max(applied.baseline.as_ref());
    // Only a database with no version yet begins with a baseline file.
    let start = files.iter().filter(|file| newest.is_none() && is_baseline(file)).filter_map(version).max();
    let state = |file: &File| {
        let Some(own) = version(file) else { return Ok(applied.state_of_repeatable(settings, file)) };
        match applied.versioned.get(&own) {
            _ if is_baseline(file) && start.as_ref() == Some(&own) => Ok(FileState::Pending),
            _ if is_baseline(file) && applied.baseline.as_ref() != Some(&own) => Ok(FileState::Skipped),
            _ if Some(&own) <= start.as_ref() => Ok(FileState::Skipped),
            _ if Some(&own) <= applied.baseline.as_ref() => Ok(FileState::Applied),
            Some(record) => check_unchanged(settings, record, file).map(|()| FileState::Applied),
            None if Some(&own) < newest && !settings.out_of_order => {
                Err(late(file).with_hint("Give it a new version, or set FLYWAY_OUT_OF_ORDER=true."))
            }
            None => Ok(FileState::Pending),
        }
    };
    files.iter().map(state).collect()
}

/// The rows that no later row has taken back or replaced.
#[derive(Default)]
struct Applied<'a> {
    versioned: BTreeMap<Version, &'a Record>,
    repeatable: BTreeMap<&'a str, &'a Record>,
    baseline: Option<Version>,
}

impl<'a> Applied<'a> {
    fn of(records: &'a [Record]) -> Result<Self> {
        let mut applied = Self::default();
        for record in records {
            match (record.kind.as_str(), Version::parse(&record.id)) {
                ("SCHEMA", _) => {}
                ("BASELINE" | "SQL_BASELINE" | "JDBC_BASELINE", version) => {
                    applied.baseline = applied.baseline.max(version)
                }
                ("DELETE" | "UNDO_SQL" | "UNDO_JDBC" | "UNDO_SCRIPT", Some(version)) => {
                    applied.versioned.remove(&version);
                }
                ("DELETE", None) => {
                    applied.repeatable.remove(record.id.as_str());
                }
                ("SQL" | "JDBC" | "SPRING_JDBC" | "SCRIPT" | "CUSTOM", Some(version)) => {
                    applied.versioned.insert(version, record);
                }
                ("SQL" | "JDBC" | "SPRING_JDBC" | "SCRIPT" | "CUSTOM", None) if record.id.starts_with(REPEATABLE) => {
                    applied.repeatable.insert(&record.id, record);
                }
                (kind, _) => {
                    return Err(Error::refused(format!("cannot read Flyway's row of type {kind} for {}", record.id)));
                }
            }
        }
        Ok(applied)
    }

    /// A version after the last file is a newer release's, and a program may be outside the folder.
    fn check_none_missing(&self, settings: &Settings, files: &[File]) -> Result<()> {
        let versions: Vec<Version> = files.iter().filter_map(version).collect();
        let is_lost = |own: &Version| {
            Some(own) > self.baseline.as_ref() && Some(own) < versions.last() && versions.binary_search(own).is_err()
        };
        let versioned = self.versioned.iter().filter(|(version, _)| is_lost(version)).map(|(_, record)| record);
        let repeatable = self.repeatable.values().filter(|record| files.iter().all(|file| file.id != record.id));
        let versioned = versioned.filter(|_| !settings.ignores_missing_versioned);
        let repeatable = repeatable.filter(|_| !settings.ignores_missing_repeatable);
        match versioned.chain(repeatable).find(|record| record.kind == "SQL") {
            Some(record) => Err(missing(&record.id).with_hint("Restore the file, or run `flyway repair`.")),
            None => Ok(()),
        }
    }

    fn state_of_repeatable(&self, settings: &Settings, file: &File) -> FileState {
        match self.repeatable.get(file.id.as_str()) {
            Some(record) if is_unedited(settings, record, file) => FileState::Applied,
            _ => FileState::Pending,
        }
    }
}

/// A program computes its own checksum, if it has one.
fn is_unedited(settings: &Settings, record: &Record, file: &File) -> bool {
    file.language.is_some() || settings.has_checksum(file, record.checksum.as_deref())
}

fn check_unchanged(settings: &Settings, record: &Record, file: &File) -> Result<()> {
    if !is_unedited(settings, record, file) {
        return Err(edited(file).with_hint("Restore it and put the change in a new migration, or run `flyway repair`."));
    }
    if record.description != file.description {
        return Err(Error::refused(format!("{} has been renamed since it was applied", file.name))
            .with_detail(format!("The history calls it \"{}\".", record.description))
            .with_hint("Restore its name, or run `flyway repair`."));
    }
    Ok(())
}
