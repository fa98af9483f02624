//! Decides how a statement is to run. PostgreSQL does the deciding: the statement is rehearsed on
//! an empty replica, in a transaction that is rolled back.

mod classify;
mod constraints;
mod conversion;
mod describe;
mod indexes;
mod lock_table;
mod outsiders;
mod probes;
mod rehearsal;
mod stamp;
mod work;
mod world;

use std::fmt;

use serde::Serialize;

pub(crate) use classify::{Planner, locks_of};
pub(crate) use describe::size_of;
pub(crate) use world::{Foreseen, SMALL, foresee};

use crate::Error;
use crate::model::{Blueprint, Lock, Obstacle, Recipe};
use crate::schema::Fingerprint;
use crate::sql::{Kind, Name, Statement};

/// The way in which a statement runs. It does not depend on the table's size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Class {
    /// As written, under a short lock timeout, with retries.
    Direct,
    /// By a native recipe, such as `CONCURRENTLY`, or `NOT VALID` and then `VALIDATE`.
    Online,
    /// Through a shadow table.
    Transform,
    /// It has no online way, and is refused unless blocking is allowed.
    Blocking,
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What applying one statement would do.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The statement.
    pub sql: String,
    /// How it would run.
    pub class: Class,
    /// Why it has that class.
    pub reason: String,
    /// False for a statement that runs as written, such as DML or a `DO` block.
    pub analysed: bool,
    /// The file that it came from.
    pub file: Option<String>,
    /// The line on which it begins.
    pub line: usize,
    /// The table that it is about.
    pub table: Option<String>,
    /// What would be done, in order.
    pub steps: Vec<String>,
    /// The locks that would block the application, each for a moment.
    pub locks: Vec<String>,
    /// About how much more disk a transform needs while it runs, not counting WAL.
    pub extra_disk_bytes: Option<u64>,
    /// What else is worth knowing.
    pub notes: Vec<String>,
    /// What keeps it from running online.
    pub obstacles: Vec<Obstacle>,
    /// Why `apply` would refuse it, if it would.
    pub refusal: Option<Error>,
}

/// A plan with all that running it takes.
#[derive(Debug)]
pub(crate) struct Planned {
    pub strategy: Strategy,
    pub reason: String,
    pub table: Option<Name>,
    /// The tables that it reads or rewrites.
    pub tables: Vec<u32>,
    /// The other tables that it would scan, as written, to check their foreign keys again.
    pub referrers: Vec<u32>,
    /// What the statement would lock if it ran as written.
    pub locks: Vec<Lock>,
    /// If this moves, the statement must be planned again.
    pub fingerprint: Option<Fingerprint>,
    pub notes: Vec<String>,
    /// Whether the size of `tables` says how many rows they have.
    pub is_size_known: bool,
    /// Whether it would fail as written, because views or the like must be made again around it.
    pub remakes_dependents: bool,
}

#[derive(Debug)]
pub(crate) enum Strategy {
    Direct,
    Unanalysed,
    Recipe(Recipe),
    Transform(Box<Blueprint>),
    Blocking { obstacles: Vec<Obstacle>, rewrites: bool },
}

impl Planned {
    fn new(strategy: Strategy, reason: impl Into<String>) -> Self {
        let (tables, referrers, locks, notes) = Default::default();
        Self {
            strategy,
            reason: reason.into(),
            table: None,
            tables,
            referrers,
            locks,
            fingerprint: None,
            notes,
            is_size_known: true,
            remakes_dependents: false,
        }
    }

    fn direct() -> Self {
        Self::new(Strategy::Direct, "changes only the catalog")
    }

    /// The plan for a statement whose text shows that it needs no recipe and no copy.
    fn without_server(statement: &Statement) -> Self {
        match statement.kind {
            Kind::NotAnalysed => {
                Self::new(Strategy::Unanalysed, "is not analysed: it runs as written, under the lock timeout")
            }
            Kind::Setting { .. } => Self::new(Strategy::Direct, "applies to the statements that follow"),
            Kind::Begin | Kind::Commit | Kind::Rollback => Self::new(Strategy::Direct, "bounds a transaction"),
            _ => Self::direct(),
        }
    }

    fn blocking(reason: impl Into<String>, rewrites: bool) -> Self {
        Self::new(Strategy::Blocking { obstacles: Vec::new(), rewrites }, reason)
    }

    pub fn class(&self) -> Class {
        match self.strategy {
            Strategy::Direct | Strategy::Unanalysed => Class::Direct,
            Strategy::Recipe(_) => Class::Online,
            Strategy::Transform(_) => Class::Transform,
            Strategy::Blocking { .. } => Class::Blocking,
        }
    }

    /// Whether it must take the transform lock.
    pub fn rewrites(&self) -> bool {
        matches!(self.strategy, Strategy::Transform(_) | Strategy::Blocking { rewrites: true, .. })
    }

    /// The error for a statement that has no online way.
    pub fn refusal(&self) -> Option<Error> {
        let Strategy::Blocking { obstacles, .. } = &self.strategy else { return None };
        let subject =
            self.table.as_ref().map_or("this statement".to_owned(), |t| format!("this change to {}", t.plain()));
        let causes =
            std::iter::once(format!("It {}.", self.reason)).chain(obstacles.iter().map(|o| format!("  - {o}")));
        Some(
            Error::refused(format!("cannot make {subject} online"))
                .with_detail(causes.collect::<Vec<_>>().join("\n"))
                .with_hint("To run it as plain DDL, which stalls the application, pass --allow-blocking."),
        )
    }
}
