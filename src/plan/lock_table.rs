//! Keeps a change within the server's lock table, which the application shares.
//!
//! A transaction holds a lock on each relation that it makes or alters, and on every object that it
//! drops. Once the table is full, any session's next lock fails with "out of shared memory".

use serde::Deserialize;

use super::resolved::Resolved;
use crate::db::Session;
use crate::model::Obstacle;
use crate::schema::Scope;
use crate::sql::{Action, Clause, Effect, Kind};
use crate::{Error, Result};

/// What a rehearsal takes whatever its tables.
const CATALOG_LOCKS: u64 = 50;

/// The size of the lock table, and what some tables have that takes room in it.
#[derive(Debug, Deserialize)]
pub(super) struct LockTable {
    per_session: u64,
    sessions: u64,
    tables: u64,
    toasts: u64,
    indexes: u64,
    /// Constraints, triggers and defaults.
    others: u64,
}

/// What one transaction does to the tables.
#[derive(Debug, Clone, Copy)]
pub(super) enum Load {
    /// Makes a replica of them.
    Replica,
    /// Also adds indexes and constraints to it, or a recipe does to the real ones.
    Recipe,
    /// Also rewrites it.
    Rewrite,
    /// Swaps them with their shadows, or drops either.
    Transform,
}

impl Load {
    pub fn of_rehearsal(all: &[Resolved<'_>]) -> Self {
        let actions = || all.iter().flat_map(|one| one.statement.actions());
        if actions().any(may_rewrite) {
            Self::Rewrite
        } else if only_adds_columns(all) || all.iter().all(|one| matches!(one.statement.kind, Kind::CreatePartition)) {
            Self::Replica
        } else {
            Self::Recipe
        }
    }
}

fn may_rewrite(action: &Action) -> bool {
    match &action.effect {
        Effect::SetType { .. } | Effect::SetExpression { .. } | Effect::Unknown => true,
        Effect::AddColumn { .. } => action.effect.has_computed_default() || action.has(Clause::Generated),
        _ => false,
    }
}

/// Whether the text shows nothing that reads rows. Only a column's type, if it is a domain, still could.
pub(super) fn only_adds_columns(all: &[Resolved<'_>]) -> bool {
    let is_plain = |action: &Action| match action.effect {
        Effect::AddColumn { .. } => {
            !may_rewrite(action)
                && ![Clause::Check, Clause::Key, Clause::References].into_iter().any(|clause| action.has(clause))
        }
        _ => action.effect == Effect::Catalog,
    };
    let [Resolved { statement, .. }] = all else { return false };
    statement.understood && !statement.actions().is_empty() && statement.actions().iter().all(is_plain)
}

impl LockTable {
    pub async fn read(session: &mut Session, scope: &Scope) -> Result<Self> {
        let tables = scope.tables.union(&scope.neighbours).copied().collect();
        let found = session.json(include_str!("lock_table.sql"), tables).await?.pop();
        found.ok_or_else(|| Error::failed("could not read the size of the lock table"))
    }

    /// The same, were each table to have this many partitions.
    pub fn with_partitions(&self, count: u64) -> Self {
        let [tables, toasts, indexes, others] =
            [self.tables, self.toasts, self.indexes, self.others].map(|number| number * (count + 1));
        Self { tables, toasts, indexes, others, ..*self }
    }

    /// The most locks at one time, a little over what `pg_locks` shows.
    pub fn needed(&self, load: Load) -> u64 {
        // For ten of each.
        let [table, toast, index, other] = match load {
            Load::Replica => [10, 20, 10, 3],
            Load::Recipe => [25, 20, 10, 3],
            Load::Rewrite => [60, 40, 10, 10],
            Load::Transform => [65, 40, 15, 10],
        };
        CATALOG_LOCKS + (table * self.tables + toast * self.toasts + index * self.indexes + other * self.others) / 10
    }

    /// The server keeps spare memory beyond this, which is left to the application.
    fn room(&self) -> u64 {
        self.per_session * self.sessions
    }

    /// What a script's replica may hold while its statements are rehearsed.
    pub fn room_for_a_script(&self) -> u64 {
        self.room() / 4
    }

    pub fn obstacle(&self, load: Load) -> Option<Obstacle> {
        let needed = self.needed(load);
        (needed > self.room()).then(|| {
            // Enough for whatever the statement turns out to need, since each rise takes a restart.
            let setting = self.needed(Load::Transform).div_ceil(self.sessions.max(1)).next_power_of_two();
            Obstacle::new(
                "the server's lock table",
                format!("has room for {} locks, and these {} tables need about {needed}", self.room(), self.tables),
                format!("Raise max_locks_per_transaction to {setting}, which takes a restart."),
            )
        })
    }
}

/// How many locks the session holds.
pub(super) async fn held(session: &mut Session) -> Result<u64> {
    let sql = "SELECT count(DISTINCT (relation, classid, objid)) FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid()";
    Ok(session.scalar::<i64>(sql).await?.unsigned_abs())
}
