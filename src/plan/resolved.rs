//! Looks up the names of statements, and finds the locks that they take as written.

use crate::Result;
use crate::db::{Relation, Session};
use crate::model::Lock;
use crate::sql::{Mention, Statement};

/// A statement, and what each of its mentions stands for.
pub(super) struct Resolved<'a> {
    pub statement: &'a Statement,
    pub relations: Vec<Option<Relation>>,
}

impl Resolved<'_> {
    pub fn target(&self) -> Option<&Relation> {
        self.relations.first()?.as_ref()
    }
}

/// The locks that block the application, of those that the statement takes as written.
pub(super) fn locks_of(statement: &Statement, relations: &[Option<Relation>]) -> Vec<Lock> {
    let lock = |(mention, relation): (&Mention, &Option<Relation>)| {
        let relation = relation.as_ref().filter(|relation| relation.lockable)?;
        Some(Lock::table(&relation.name, mention.lock?, mention.only))
    };
    statement.relations.iter().zip(relations).filter_map(lock).collect()
}

/// The locks that the statements would take on the tables that are there now.
pub(crate) async fn locks_as_written<'a>(
    session: &mut Session,
    statements: impl Iterator<Item = &'a Statement>,
) -> Result<Vec<Lock>> {
    let locking: Vec<&Statement> = statements.filter(|statement| statement.takes_locks()).collect();
    let mut relations = session.resolve(locking.iter().copied().flat_map(Statement::paths)).await?.into_iter();
    let mut locks = Vec::new();
    for statement in locking {
        let own: Vec<_> = relations.by_ref().take(statement.relations.len()).collect();
        locks_of(statement, &own).into_iter().for_each(|lock| add_lock(&mut locks, lock));
    }
    Ok(locks)
}

/// Keeps one lock for each relation, since to raise a lock's mode is to invite a deadlock.
pub(super) fn add_lock(locks: &mut Vec<Lock>, lock: Lock) {
    let Some(held) = locks.iter_mut().find(|held| held.relation == lock.relation) else { return locks.push(lock) };
    let only = !lock.covers_descendants() && !held.covers_descendants();
    *held = Lock::table(&lock.relation, lock.mode.max(held.mode), only);
}
