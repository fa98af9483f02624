//! The one check of whether some tables can be swapped. It runs when a transform is planned, and
//! again in the swap's transaction, since an obstacle can be made at any time in between.

mod event_triggers;
mod readers;
mod registrations;
mod warnings;

pub(crate) use event_triggers::{Needs, names as event_triggers, rejections};
pub(crate) use readers::{reader_of_new_tables, unfiltered_slots};
pub(crate) use registrations::{registered_indexes, rows_elsewhere, unread_identities};
pub(crate) use warnings::{transform_warnings, warnings};

use std::collections::BTreeSet;

use serde_json::json;

use super::{Dependent, Scope, read};
use crate::Result;
use crate::db::{Session, catalog, citus};
use crate::model::{Definition, Obstacle};

pub(crate) const REBUILD_VIEW: &str = "Pass --rebuild-views, which also refreshes it.";

/// All that keeps the tables from being swapped. It must run in a transaction, and changes nothing.
pub(crate) async fn obstacles(
    session: &mut Session,
    scope: &Scope,
    source: &Definition,
    allow_publish_all: bool,
) -> Result<Vec<Obstacle>> {
    let mut obstacles = in_catalog(session, scope, source).await?;
    obstacles.extend(registrations::obstacles(session, scope, source).await?);
    if citus::is_installed(session).await? {
        let input = json!({"tables": scope.tables, "neighbours": scope.neighbours});
        obstacles.extend(session.json::<Obstacle>(include_str!("citus.sql"), input).await?);
    }
    if let Some(root) = source.roots().next() {
        obstacles.extend(rejections(session, Needs::Transform, &root.name.name).await?);
    }
    if !allow_publish_all && let Some(name) = catalog::publication_of_all(session).await? {
        let remedy = catalog::publish_all_remedy();
        obstacles.push(Obstacle::new(format!("publication {name}"), "is FOR ALL TABLES", remedy));
    }
    Ok(obstacles)
}

/// All that the catalog shows to be in the way of a swap.
async fn in_catalog(session: &mut Session, scope: &Scope, definition: &Definition) -> Result<Vec<Obstacle>> {
    let hosts = scope.dependents.iter().filter_map(|dependent| dependent.host).map(|(oid, _)| oid);
    let hosts: BTreeSet<u32> = hosts.filter(|oid| scope.neighbours.contains(oid)).collect();
    let mut input = scope.input()?;
    input.insert("hosts".to_owned(), json!(hosts));
    let mut obstacles: Vec<Obstacle> = read(session, include_str!("../obstacles.sql"), input.into()).await?;

    let known: BTreeSet<u32> = definition.objects.iter().map(|object| object.oid).collect();
    // A table's column has that table's OID, which is known although the column cannot be repointed.
    let is_column = |dependent: &Dependent| dependent.embeds_row_type && matches!(dependent.host, Some((_, 'r' | 'p')));
    for dependent in scope.dependents.iter().filter(|other| !known.contains(&other.oid) || is_column(other)) {
        let obstacle = if let Some((_, 'm')) = dependent.host {
            Obstacle::new(&dependent.label, "would go on reading the old table", REBUILD_VIEW)
        } else {
            let cause = "depends on the table in a way that cannot be carried over";
            Obstacle::new(&dependent.label, cause, "Drop it, and create it again afterwards.")
        };
        obstacle.add_to(&mut obstacles);
    }
    Ok(obstacles)
}
