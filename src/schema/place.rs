//! Finds whether a partition can be swapped by itself, which means to detach it and attach its shadow.

use serde::Deserialize;
use serde_json::json;

use super::READING;
use crate::Result;
use crate::db::Session;
use crate::model::{Definition, Place};
use crate::sql::Name;

/// The most bytes in a default partition, which the server scans under lock when a sibling is attached.
const QUICKLY_SCANNED: u64 = 8 << 20;

#[derive(Deserialize)]
struct Facts {
    condition: Option<String>,
    default_bytes: u64,
}

const FACTS: &str = "
    SELECT jsonb_build_object(
        'condition', pg_get_partition_constraintdef(($1 ->> 'table')::oid),
        'default_bytes', (SELECT coalesce(sum(pg_relation_size(relid)), 0) FROM pg_partition_tree(($1 ->> 'default')::oid)))";

/// The partition's place in the tree, or else the cause for which the whole tree must be copied.
/// It must run in a transaction.
pub(crate) async fn find_place(session: &mut Session, tree: &Definition, name: &Name) -> Result<Result<Place, String>> {
    let table = tree.table(name).filter(|table| table.holds_rows());
    let Some((table, parent, bound)) = table.and_then(|one| Some((one, one.parents.first()?, one.bound.clone()?)))
    else {
        return Ok(Err(format!("{} is no partition that holds rows", name.plain())));
    };
    let is_above = |end: &Name| end != name && tree.descends(name, end);
    if let Some((key, ..)) = tree.foreign_keys().find(|(_, host, key)| is_above(host) || is_above(&key.parent)) {
        return Ok(Err(format!("the server would check the {} again under lock", key.label)));
    }
    let mut siblings = tree.tables.iter().filter(|other| other.parents.contains(parent) && other.name != *name);
    let default = siblings.find(|sibling| sibling.bound.as_deref() == Some("DEFAULT"));
    session.execute(READING).await?;
    let facts =
        session.json::<Facts>(FACTS, json!({"table": table.oid, "default": default.map(|one| one.oid)})).await?;
    session.undo("reading").await?;
    let Facts { condition, default_bytes } = facts.into_iter().next().ok_or(sqlx::Error::RowNotFound)?;
    if default_bytes > QUICKLY_SCANNED {
        return Ok(Err("the server would scan the default partition under lock".to_owned()));
    }
    let default = default.map(|default| default.name.clone());
    Ok(Ok(Place { table: name.clone(), parent: parent.clone(), bound, condition, default }))
}
