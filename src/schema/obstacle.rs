//! Finds the obstacles that the catalog shows.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Dependent, Scope, read};
use crate::Result;
use crate::db::Session;
use crate::model::{Definition, Obstacle};

impl Scope {
    /// All that the catalog shows to be in the way of a swap.
    pub(crate) async fn obstacles(&self, session: &mut Session, definition: &Definition) -> Result<Vec<Obstacle>> {
        let hosts = self.dependents.iter().filter_map(|dependent| dependent.host).map(|(oid, _)| oid);
        let hosts: BTreeSet<u32> = hosts.filter(|oid| self.neighbours.contains(oid)).collect();
        let mut input = self.input()?;
        input.insert("hosts".to_owned(), json!(hosts));
        let mut obstacles: Vec<Obstacle> = read(session, include_str!("obstacles.sql"), input.into()).await?;

        let known: BTreeSet<u32> = definition.objects.iter().map(|object| object.oid).collect();
        // A table's column has that table's OID, which is known although the column cannot be repointed.
        let is_column =
            |dependent: &Dependent| dependent.embeds_row_type && matches!(dependent.host, Some((_, 'r' | 'p')));
        for dependent in self.dependents.iter().filter(|other| !known.contains(&other.oid) || is_column(other)) {
            let obstacle = if let Some((_, 'm')) = dependent.host {
                let remedy = "Pass --rebuild-views, which also refreshes it.";
                Obstacle::new(&dependent.label, "would go on reading the old table", remedy)
            } else {
                let cause = "depends on the table in a way that cannot be carried over";
                Obstacle::new(&dependent.label, cause, "Drop it, and create it again afterwards.")
            };
            obstacle.add_to(&mut obstacles);
        }
        Ok(obstacles)
    }
}
