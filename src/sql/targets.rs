//! Says which relations a statement is about, whatever its verb.

use super::{Clause, Kind, ObjectKind, Path, Statement, Verb};

impl Statement {
    /// The relations that it makes, writes, alters or drops.
    pub fn targets(&self) -> Vec<Path> {
        match self.verb {
            Verb::Drop => self.paths().cloned().collect(),
            _ if self.makes_relation() => self.creates.iter().map(|new| new.path.clone()).collect(),
            Verb::Insert => Vec::from_iter(self.row_move().map(|moved| moved.into).or_else(|| self.filled_table())),
            _ => Vec::from_iter(self.row_change().map(|change| change.table).or_else(|| self.table())),
        }
    }

    /// Whether it makes a table or a view that outlasts the session.
    pub fn makes_relation(&self) -> bool {
        self.verb == Verb::Create
            && (self.object == Some(ObjectKind::Table) || self.is_about_view())
            && !self.has(Clause::Temporary)
    }

    /// Whether it makes, fills or drops a view or a materialized one.
    pub fn defines_view(&self) -> bool {
        (self.is_about_view() && matches!(self.verb, Verb::Create | Verb::Drop)) || matches!(self.kind, Kind::Refresh)
    }

    pub fn renames_table(&self) -> bool {
        matches!(self.kind, Kind::AlterTable(_)) && self.new_name().is_some()
    }

    fn is_about_view(&self) -> bool {
        matches!(self.object, Some(ObjectKind::View | ObjectKind::MaterializedView))
    }
}
