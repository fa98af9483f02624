//! What a rehearsal shows beside the statements' own effect: obstacles, further scans and notes.

use super::run::Rehearsal;
use crate::Result;
use crate::db::Session;
use crate::model::{Obstacle, Sequence, schemas};
use crate::plan::resolved::Resolved;
use crate::schema::preconditions;
use crate::sql::{Name, Statement, list};

impl Rehearsal {
    /// All that keeps the tables from being swapped.
    pub async fn obstacles(&self, session: &mut Session, allow_publish_all: bool) -> Result<Vec<Obstacle>> {
        let mut obstacles = preconditions::obstacles(session, &self.scope, &self.source, allow_publish_all).await?;
        let is_told = |flaw: &&Obstacle| obstacles.iter().any(|obstacle| flaw.object == obstacle.object);
        obstacles.extend(self.replica.flaws.iter().filter(|flaw| !is_told(flaw)).cloned().collect::<Vec<_>>());
        if obstacles.is_empty() {
            let inexact = self.source.first_missing_from(&self.before, |object| !object.is_stub());
            let remedy = "Drop it and create it again afterwards, or run the statement at a quiet time.";
            obstacles.extend(inexact.map(|label| Obstacle::new(label, "cannot be reproduced exactly", remedy)));
        }
        if obstacles.is_empty() {
            obstacles.extend(self.addition_by_event_trigger(session).await?);
        }
        Ok(obstacles)
    }

    /// What an event trigger has added to the replica for good, and so would add to a shadow.
    async fn addition_by_event_trigger(&self, session: &mut Session) -> Result<Option<Obstacle>> {
        let Some(label) = self.before.first_missing_from(&self.source, |object| !object.is_stub()) else {
            return Ok(None);
        };
        let triggers = preconditions::event_triggers(session, None).await?;
        Ok((!triggers.is_empty()).then(|| {
            let cause = format!("changes the {label} when it is made again, in a way that cannot be undone");
            let remedy = format!("Have it pass over the schemas {}.", schemas::GLOB);
            Obstacle::new(format!("event trigger {}", list(triggers)), cause, remedy)
        }))
    }

    /// The other tables whose foreign keys the statements would have the server check again.
    pub fn referrers(&self, all: &[Resolved<'_>]) -> Vec<u32> {
        let changes_tree =
            all.iter().flat_map(|one| one.statement.actions()).any(|action| action.effect.changes_tree());
        let keys = self.scope.dependents.iter().filter(|dependent| dependent.references.is_some());
        let checked = keys.filter(|key| changes_tree || key.uses_any(&self.request.retyped));
        checked.filter_map(|key| Some(key.host?.0)).filter(|table| !self.scope.tables.contains(table)).collect()
    }

    /// A note for each serial column that outgrows its sequence.
    pub fn narrow_sequences<'a>(&self, statements: impl Iterator<Item = &'a Statement> + Clone) -> Vec<String> {
        let is_altered =
            |name: &Name| statements.clone().filter_map(Statement::target).any(|target| target.path.name == name.name);
        let unaltered = self.after.sequences().filter(|(_, name, _)| !is_altered(name));
        unaltered.filter_map(|(_, name, sequence)| self.note_if_outgrown(name, sequence)).collect()
    }

    fn note_if_outgrown(&self, name: &Name, sequence: &Sequence) -> Option<String> {
        let old = self.before.table(&sequence.table)?.column(&sequence.column)?;
        let new = self.after.table(&sequence.table)?.column(&sequence.column)?;
        let is_widened = old.integer_bytes()? < new.integer_bytes()?;
        let is_narrow = sequence.type_name != new.type_name && sequence.type_name != "bigint";
        if !is_widened || !is_narrow || sequence.identity {
            return None;
        }
        let name = name.plain();
        Some(format!(
            "Sequence {name} stays {}, as after plain DDL, so {} still runs out of values. \
             Run ALTER SEQUENCE {name} AS {}, or use `pgrecast widen`.",
            sequence.type_name,
            sequence.column.as_str(),
            new.type_name
        ))
    }
}
