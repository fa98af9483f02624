//! Finds the obstacles that the catalog shows.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Dependent, READING, Scope};
use crate::Result;
use crate::db::Session;
use crate::model::{Definition, Obstacle};

impl Scope {
    /// All that the catalog shows to be in the way of a swap.
    pub(crate) async fn obstacles(&self, session: &mut Session, definition: &Definition) -> Result<Vec<Obstacle>> {
        let hosts = self.dependents.iter().filter_map(|dependent| dependent.host).map(|(oid, _)| oid);
        let mut input = self.input()?;
        input.insert(
            "hosts".to_owned(),
            json!(hosts.filter(|oid| self.neighbours.contains(oid)).collect::<BTreeSet<_>>()),
        );
        session.execute(READING).await?;
        let mut obstacles: Vec<Obstacle> = session.json(include_str!("obstacles.sql"), input.into()).await?;
        session.undo("reading").await?;

        let known: BTreeSet<u32> = definition.objects.iter().map(|object| object.oid).collect();
        // A table's column has that table's OID, which is known although the column cannot be repointed.
        let is_column =
            |dependent: &Dependent| dependent.embeds_row_type && matches!(dependent.host, Some((_, 'r' | 'p')));
        for dependent in self.dependents.iter().filter(|one| !known.contains(&one.oid) || is_column(one)) {
            let (cause, remedy) = match dependent.host {
                Some((_, 'm')) => {
                    ("would go on reading the old table", "Pass --rebuild-views, which also refreshes it.")
                }
                _ => (
                    "depends on the table in a way that cannot be carried over",
                    "Drop it, and create it again afterwards.",
                ),
            };
            let obstacle = Obstacle::new(&dependent.label, cause, remedy);
            if !obstacles.contains(&obstacle) {
                obstacles.push(obstacle);
            }
        }
        Ok(obstacles)
    }
}
