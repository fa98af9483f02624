//! What is reported of each file that a run applies or plans.

use serde::Serialize;

use super::file::File;
use crate::{Outcome, Plan};

/// A file that was pending.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Migration {
    /// Its version. Of one such as Flyway's `1.2` it is the first number, and without one it is 0.
    pub version: i64,
    /// Its file's name. For Flyway, Diesel and Prisma that is its path within the folder.
    pub name: String,
    /// Whether it takes effect in one transaction, rather than step by step.
    pub atomic: bool,
    /// What its statements would do, in a dry run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<Plan>,
    /// What became of its statements, in a real run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<Outcome>,
}

impl Migration {
    pub(super) fn of(file: &File, atomic: bool) -> Self {
        Self { version: file.number(), name: file.name.clone(), atomic, plans: Vec::new(), outcomes: Vec::new() }
    }
}
