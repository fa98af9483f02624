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

use serde_json::json;

use super::Scope;
use crate::Result;
use crate::db::{Session, catalog, citus};
use crate::model::{Definition, Obstacle};

/// All that keeps the tables from being swapped. It must run in a transaction, and changes nothing.
pub(crate) async fn obstacles(
    session: &mut Session,
    scope: &Scope,
    source: &Definition,
    allow_publish_all: bool,
) -> Result<Vec<Obstacle>> {
    let mut obstacles = scope.obstacles(session, source).await?;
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
