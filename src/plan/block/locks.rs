//! The locks that a step takes before it runs some of a transaction's statements.

use crate::Result;
use crate::db::Session;
use crate::model::Lock;
use crate::plan::resolved::locks_of;
use crate::sql::Statement;

/// The locks that the statements would take on the tables that are there now.
pub(super) async fn locks_as_written<'a>(
    session: &mut Session,
    statements: impl Iterator<Item = &'a Statement>,
) -> Result<Vec<Lock>> {
    let mut locks: Vec<Lock> = Vec::new();
    for statement in statements.filter(|one| one.relations.iter().any(|mention| mention.lock.is_some())) {
        for lock in locks_of(statement, &session.resolve(statement.paths()).await?) {
            add_lock(&mut locks, lock);
        }
    }
    Ok(locks)
}

/// One lock for each relation, since to raise a lock's mode is to invite a deadlock.
pub(super) fn add_lock(locks: &mut Vec<Lock>, lock: Lock) {
    match locks.iter_mut().find(|other| other.relation == lock.relation) {
        Some(other) => {
            *other = Lock::table(
                &lock.relation,
                lock.mode.max(other.mode),
                !lock.covers_descendants() && !other.covers_descendants(),
            )
        }
        None => locks.push(lock),
    }
}
