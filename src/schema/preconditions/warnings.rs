//! What a swap may upset without our being able to tell.

use std::collections::BTreeSet;
use std::time::Duration;

use super::readers::{unfiltered_slots, unsent_conversion};
use super::registrations::unread_identities;
use crate::Result;
use crate::db::{Session, citus};
use crate::model::schemas::GLOB;
use crate::model::{Blueprint, Definition};
use crate::schema::row_type_users;

/// As the benchmark `partitions` finds it.
const STALL_FOR_EACH_TABLE: Duration = Duration::from_millis(1);
const LONG_STALL: Duration = Duration::from_millis(100);
const NO_GLOBAL_SNAPSHOT: &str = "On Citus, a REPEATABLE READ transaction that spans the swap may miss the last \
    writes before it, and gets 40001 if it writes to the table.";

const MOVES_DATA: &str =
    "The change moves data, so a REPEATABLE READ transaction that spans the swap gets 40001 if it writes to the table.";

/// The [`warnings`] for a transform that may convert values.
pub(crate) async fn transform_warnings(session: &mut Session, blueprint: &Blueprint) -> Result<Vec<String>> {
    let mut notes = warnings(session, &blueprint.source).await?;
    if blueprint.moves_data() {
        notes.push(MOVES_DATA.to_owned());
    }
    let lookups = blueprint.transfers.iter().flat_map(|transfer| &transfer.lookups);
    for table in
        BTreeSet::from_iter(lookups.filter(|lookup| lookup.join.is_none()).map(|lookup| lookup.table.name.plain()))
    {
        notes.push(format!("No equality ties {table} to the changed rows, so each write to it starts the copy again, and a fifth fails the change."));
    }
    if !blueprint.expressions().is_empty() {
        notes.extend(unsent_conversion(session, &blueprint.source).await?);
    }
    Ok(notes)
}

/// A note for each reader of the database that may notice a transform of the tables. It must run in a transaction.
pub(crate) async fn warnings(session: &mut Session, source: &Definition) -> Result<Vec<String>> {
    let tables = source.table_oids();
    let remade: Vec<u32> = source.remade_relations().collect();
    let mut notes = Vec::new();
    for (slot, plugin) in unfiltered_slots(session).await? {
        notes.push(format!(
            "Logical slot {slot} reads with {plugin} and no publication, so it will get every copied row. \
             Have its reader ignore the schemas recast and {GLOB}."
        ));
    }
    notes.extend(unread_identities(session, &remade).await?);
    let stall = STALL_FOR_EACH_TABLE * u32::try_from(tables.len()).unwrap_or(u32::MAX);
    if stall >= LONG_STALL {
        let (count, millis) = (tables.len(), stall.as_millis());
        notes.push(format!("The swap moves {count} tables under its lock. Expect writers to wait about {millis} ms."));
    }
    if citus::has_any(session, &tables).await? {
        notes.push(NO_GLOBAL_SNAPSHOT.to_owned());
    }
    for routine in row_type_users(session, source).await?.iter().filter(|routine| routine.refresh.is_none()) {
        notes.push(format!(
            "Routine {} names a row type that the swap replaces, and this role cannot refresh it. \
             Sessions that have run it may get XX000 from it until they reconnect, \
             or until its owner runs its CREATE OR REPLACE again.",
            routine.signature
        ));
    }
    Ok(notes)
}
