//! A statement whose names have been looked up.

use crate::db::Relation;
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
pub(crate) fn locks_of(statement: &Statement, relations: &[Option<Relation>]) -> Vec<Lock> {
    let lock = |(mention, relation): (&Mention, &Option<Relation>)| {
        let relation = relation.as_ref().filter(|relation| relation.lockable)?;
        Some(Lock::table(&relation.name, mention.lock?, mention.only))
    };
    statement.relations.iter().zip(relations).filter_map(lock).collect()
}
