//! A row of a history, and the ways in which a history and a folder can disagree.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::file::{File, FileState};
use crate::{Error, Result};

/// A tool leaves out what it does not keep.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// As [`File::id`].
    pub id: String,
    pub checksum: Option<String>,
    pub has_failed: bool,
    pub description: String,
    /// Flyway's type of row.
    pub kind: String,
}

/// A file is applied if a record has its id.
pub(super) fn states_by_id(records: &[Record], files: &[File]) -> Vec<FileState> {
    let ids: HashSet<&str> = records.iter().map(|record| record.id.as_str()).collect();
    let state = |file: &File| if ids.contains(file.id.as_str()) { FileState::Applied } else { FileState::Pending };
    files.iter().map(state).collect()
}

/// Each record, with its file if the folder has it.
pub(super) fn with_files<'a>(
    records: &'a [Record],
    files: &'a [File],
) -> impl Iterator<Item = (&'a Record, Option<&'a File>)> {
    let files: HashMap<&str, &File> = files.iter().map(|file| (file.id.as_str(), file)).collect();
    records.iter().map(move |record| (record, files.get(record.id.as_str()).copied()))
}

/// Every record must have its file, unedited.
pub(super) fn check_files(
    records: &[Record],
    files: &[File],
    has_checksum: impl Fn(&File, Option<&str>) -> bool,
) -> Result<()> {
    with_files(records, files).try_for_each(|(record, file)| match file {
        None => Err(missing(&record.id)),
        Some(file) if !has_checksum(file, record.checksum.as_deref()) => Err(edited(file)),
        Some(_) => Ok(()),
    })
}

/// The pending files whose numbers are below one that is recorded.
pub(super) fn late_files<'a>(records: &[Record], files: &'a [File]) -> impl Iterator<Item = &'a File> {
    let newest = records.iter().filter_map(|record| record.id.parse::<i64>().ok()).max();
    let is_late =
        move |(file, state): &(&File, FileState)| *state == FileState::Pending && Some(file.number()) < newest;
    files.iter().zip(states_by_id(records, files)).filter(is_late).map(|(file, _)| file)
}

/// `remedy` completes "Finish or undo it by hand, and".
pub(super) fn check_none_failed(records: &[Record], remedy: &str) -> Result<()> {
    let Some(Record { id, .. }) = records.iter().find(|record| record.has_failed) else { return Ok(()) };
    Err(Error::refused(format!("the history says that migration {id} has failed, or was only partly applied"))
        .with_hint(format!("Finish or undo it by hand, and {remedy}.")))
}

pub(super) fn edited(file: &File) -> Error {
    Error::refused(format!("{} has been edited since it was applied", file.name))
        .with_hint("Restore it, line endings included, and put the change in a new migration.")
}

pub(super) fn missing(id: &str) -> Error {
    Error::refused(format!("migration {id} was applied, and its file is missing")).with_hint("Restore the file.")
}

pub(super) fn late(file: &File) -> Error {
    Error::refused(format!("{} is older than migrations that are already applied", file.name))
        .with_hint("Give it a new version.")
}
