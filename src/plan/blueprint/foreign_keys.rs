//! Finds the foreign keys that a transform could break.

use serde_json::json;

use super::conversion::Altered;
use super::refusals::Refusals;
use crate::Result;
use crate::db::Session;
use crate::model::{ForeignKey, KeyPair, Obstacle};
use crate::plan::rehearsal::Rehearsal;
use crate::sql::Name;

/// The valid foreign keys that are new, or that have a column whose values change.
pub(super) async fn risky(
    session: &mut Session,
    rehearsal: &Rehearsal,
    altered: &Altered<'_>,
    refusals: &mut Refusals<'_>,
) -> Result<Vec<(Name, ForeignKey)>> {
    let Rehearsal { before, after, .. } = rehearsal;
    let mut risky = Vec::new();
    let mut needed_rights = Vec::new();
    for (object, table, key) in after.foreign_keys() {
        let is_old = before.foreign_keys().any(|(old, _, was)| old.create == object.create && was.valid);
        let is_altered =
            |pair: &KeyPair| altered.contains(table, &pair.child) || altered.contains(&key.parent, &pair.parent);
        let is_risky = key.valid && (!is_old || key.pairs.iter().any(is_altered));
        if is_risky && (key.temporal || (key.full && key.pairs.len() > 1)) {
            let form = if key.temporal { "has a PERIOD" } else { "is MATCH FULL" };
            let cause = format!("{form}, and the change could break it");
            refusals.add(&object.label, &cause, "Drop it, and add it again afterwards.");
        }
        if before.neighbours.iter().any(|neighbour| neighbour.name == key.parent) {
            let columns: Vec<_> = key.pairs.iter().map(|pair| &pair.parent).collect();
            needed_rights.push(json!({"table": key.parent.to_string(), "columns": columns, "watched": is_risky}));
        }
        if is_risky {
            risky.push((table.clone(), key.clone()));
        }
    }
    refusals.0.extend(session.json::<Obstacle>(include_str!("referenced.sql"), needed_rights.into()).await?);
    Ok(risky)
}
