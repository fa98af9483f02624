//! One migration, whichever tool it was written for.

use std::path::{Path, PathBuf};

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::listing::{name_of, text_of};
use super::version::Version;
use crate::sql::{Statement, Verb, parse};
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct File {
    pub path: PathBuf,
    /// As messages name it.
    pub name: String,
    /// What tells it from the folder's other files. For most tools that is its version.
    pub id: String,
    /// As its tool writes it. A repeatable migration has none.
    pub version: Option<String>,
    pub description: String,
    /// All of it, down sections included.
    pub text: String,
    /// The language of a migration that is a program.
    pub language: Option<&'static str>,
}

/// How far a migration file has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum FileState {
    /// The history records it, or a version or baseline that stands for it.
    Applied,
    /// A run has begun it and not finished.
    Begun,
    /// The next run applies it.
    Pending,
    /// It never runs on this database: a Flyway baseline file that comes too late, or a file that one replaces.
    Skipped,
}

impl File {
    pub fn read(path: &Path, version: impl ToString) -> Result<Self> {
        Ok(Self { text: text_of(path)?, ..Self::unread(path, version) })
    }

    /// A file without its text, as is enough for a program: pgrecast finds that in the history, and cannot run it.
    pub fn unread(path: &Path, version: impl ToString) -> Self {
        let id = version.to_string();
        Self { path: path.to_owned(), name: name_of(path), version: Some(id.clone()), id, ..Self::default() }
    }

    /// The number with which its version begins, or else 0.
    pub fn number(&self) -> i64 {
        let version = self.version.as_deref().unwrap_or_default();
        let digits = version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        version.parse().or_else(|_| digits.parse()).unwrap_or(0)
    }

    /// Its key in the journal, which has only a number. A digest is negative, so it meets no version.
    pub fn key(&self) -> i64 {
        let digest = || Sha256::digest(&self.id).iter().take(7).fold(-1, |key, byte| key << 8 | i64::from(*byte));
        self.id.parse().ok().filter(|key: &i64| key.to_string() == self.id).unwrap_or_else(digest)
    }

    pub fn has_version(&self, wanted: &str) -> bool {
        let Some(version) = &self.version else { return false };
        // Diesel's folders spell it with dashes, and Prisma names a migration by its whole subfolder.
        let is_spelt_so = [wanted, &wanted.replace('-', "")].contains(&version.as_str()) || self.id == wanted;
        is_spelt_so || Version::parse(wanted).is_some_and(|wanted| Version::parse(version) == Some(wanted))
    }

    /// Its lines with their ends and their numbers.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (1..).zip(self.text.trim_start_matches('\u{feff}').split_inclusive('\n'))
    }

    pub fn refusal(&self, line: usize, message: impl Into<String>) -> Error {
        Error::refused(message).at(format!("{}:{line}", self.name))
    }
}

/// What a file runs.
pub(super) struct Script {
    pub statements: Vec<Statement>,
    /// Whether its tool runs them in a transaction.
    pub is_transaction: bool,
}

impl Script {
    /// Each line of `sql` must be where it is in the file, since errors name them.
    pub fn new(file: &File, sql: &str, is_transaction: bool) -> Result<Self> {
        Ok(Self { statements: parse(sql, Some(&file.name))?, is_transaction })
    }

    /// For a tool that sends the file as one query. The server makes one transaction of a query
    /// with several statements, even if the tool has opened none.
    pub fn sent_whole(mut self) -> Self {
        self.is_transaction |= self.statements.len() > 1;
        self
    }

    /// For a tool that opens no transaction, so that a file's only statement may be a procedure that commits.
    pub fn sent_bare(mut self) -> Self {
        let may_commit = |statement: &Statement| {
            statement.verb == Verb::Call || (statement.verb == Verb::Do && statement.may_run(Verb::Commit))
        };
        self.is_transaction &= !matches!(self.statements.as_slice(), [only] if may_commit(only));
        self
    }
}

/// For a tool whose versions are integers.
pub(super) fn in_numeric_order(mut files: Vec<File>) -> Vec<File> {
    files.sort_by_key(File::number);
    files
}

pub(super) fn same_version(first: &File, second: &File) -> Error {
    Error::refused(format!("{} and {} have the same version", first.name, second.name))
        .with_hint("Give the one that has not been applied a version of its own.")
}
