//! What a transaction has done, less what it has rolled back to a savepoint.

use super::backend::Reply;
use super::conversation::Request;
use super::prepared::Binding;
use super::sequences::{Marks, Sets};
use crate::sql::{Ident, Kind, SavepointStep, Statement};

/// The most bytes of statements, arguments and results that are kept of one transaction.
const LONGEST: usize = 64 << 20;

/// Things in their order, with the savepoints among them.
pub(super) struct Undoable<T> {
    pub items: Vec<T>,
    /// Each with the number of items before it.
    savepoints: Vec<(Ident, usize)>,
}

impl<T> Default for Undoable<T> {
    fn default() -> Self {
        Self { items: Vec::new(), savepoints: Vec::new() }
    }
}

impl<T> Undoable<T> {
    pub fn follow(&mut self, step: SavepointStep) {
        let last = |name: &Ident| self.savepoints.iter().rposition(|(own, _)| own == name).unwrap_or(usize::MAX);
        match step {
            SavepointStep::Define(name) => self.savepoints.push((name, self.items.len())),
            SavepointStep::Release(name) => self.savepoints.truncate(last(&name)),
            SavepointStep::RollBack(name) => {
                self.savepoints.truncate(last(&name).saturating_add(1));
                self.items.truncate(self.savepoints.last().map_or(0, |(_, count)| *count));
            }
        }
    }

    /// The savepoints that stand just before the item at this place.
    pub fn savepoints_at(&self, place: usize) -> impl Iterator<Item = &Ident> {
        let from = self.savepoints.partition_point(|(_, count)| *count < place);
        self.savepoints.iter().skip(from).take_while(move |(_, count)| *count == place).map(|(name, _)| name)
    }
}

/// A statement that has run on the real server.
pub(super) struct Step {
    pub statement: Statement,
    pub binding: Binding,
    pub reply: Reply,
    pub sets: Sets,
}

#[derive(Default)]
pub(super) struct Transcript {
    pub opening: String,
    pub steps: Undoable<Step>,
    pub marks: Marks,
    size: usize,
    /// What it has done that cannot be done again elsewhere.
    pub obstacle: Option<&'static str>,
    pub has_defined: bool,
    /// Whether it has rolled back to a savepoint.
    pub has_undone_a_part: bool,
    /// Whether it has written a row of a framework's history.
    pub has_recorded: bool,
}

impl Transcript {
    pub fn begin(&mut self, sql: &str) {
        sql.clone_into(&mut self.opening);
    }

    pub fn give_up(&mut self, obstacle: &'static str) {
        self.obstacle.get_or_insert(obstacle);
        self.steps = Undoable::default();
    }

    pub fn add(&mut self, Request { statement, binding, .. }: &Request, reply: Reply, sets: Sets) {
        self.has_defined |= statement.verb.defines();
        self.has_recorded |= statement.records_migration();
        self.has_undone_a_part |= matches!(statement.savepoint_step(), Some(SavepointStep::RollBack(_)));
        let values = binding.arguments.values.iter().flatten();
        self.size += statement.sql.len()
            + values.chain(reply.frames.iter().map(|frame| &frame.0)).map(|bytes| bytes.len()).sum::<usize>();
        match statement.savepoint_step() {
            _ if self.obstacle.is_some() || matches!(statement.kind, Kind::Begin) => {}
            Some(step) => self.steps.follow(step),
            None if self.size > LONGEST => self.give_up("send and read more than 64 MB"),
            None => self.steps.items.push(Step { statement: statement.clone(), binding: binding.clone(), reply, sets }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rollback_goes_to_the_last_savepoint_of_its_name_and_keeps_that() {
        let (mut all, name) = (Undoable::default(), || Ident::new("a"));
        for item in 0..3 {
            all.items.push(item);
            all.follow(SavepointStep::Define(name()));
        }
        all.follow(SavepointStep::Release(name()));
        for _ in 0..2 {
            all.items.push(9);
            all.follow(SavepointStep::RollBack(name()));
            assert_eq!(all.items, [0, 1]);
        }
    }
}
