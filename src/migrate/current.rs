//! Finds the schemas of a fleet that have nothing pending, with one connection and one reading of the folder.

use std::collections::HashSet;

use super::agenda::due;
use super::folder::Folder;
use super::history::History;
use super::recognise::recognise;
use crate::Result;
use crate::db::{Database, Session};
use crate::registry;
use crate::sql::{Ident, Name};

/// `tenants` are schemas of one database. One that is in any doubt is left out, and gets a run of its own.
pub(crate) async fn current_tenants(tenants: &[&Database], folder: &Folder) -> Result<HashSet<Ident>> {
    let mut current = HashSet::new();
    let Some(first) = tenants.first() else { return Ok(current) };
    let mut session = first.session().await?;
    // A history that is locked must not hold the others up.
    session.execute("SET lock_timeout = 50").await?;
    let contents = recognise(first, &mut session, folder).await?;
    let table = History::locate(&mut session, folder, &contents).await?.table.name.name;
    let count = contents.count_up_to(folder.target.as_deref())?;
    // Before the histories are read, since one of these may add to its own at any moment.
    let unfinished = registry::claimants_saying(first.pool(), table.as_str()).await?;
    for schema in tenants.iter().filter_map(|tenant| tenant.tenant()) {
        let history = History::at(&contents, Name::new(schema, table.as_str()));
        let is_awaited = unfinished.iter().any(|change| change.statement.contains(&history.record_phrase()));
        if !is_awaited && is_complete(&mut session, &history, count).await.unwrap_or(false) {
            current.insert(schema.clone());
        }
    }
    Ok(current)
}

/// Whether the first `count` files are applied, and no run has left its barrier behind.
async fn is_complete(session: &mut Session, history: &History<'_>, count: usize) -> Result<bool> {
    let files = history.states(&history.records(session).await?)?;
    Ok(due(&files, count)?.is_empty() && !history.has_barrier(session).await?)
}
