//! Finds whether a partition can be swapped by itself, which means to detach it and attach its shadow.

use std::collections::BTreeMap;

use serde_json::json;

use super::read;
use crate::db::Session;
use crate::model::{Definition, Place};
use crate::sql::{Ident, Name};
use crate::{Error, Result};

/// The most bytes that the server may read under lock when a partition is attached. It scans a default sibling for
/// rows that belong in the partition, and the partition itself for each foreign key that it inherits.
const QUICKLY_SCANNED: u64 = 8 << 20;

/// The partition's constraint and size, the size of the default partition, and the foreign keys that the partition inherits.
const FACTS: &str = "
    SELECT jsonb_build_array(pg_get_partition_constraintdef(($1 ->> 'table')::oid), pg_relation_size(($1 ->> 'table')::oid),
        (SELECT coalesce(sum(pg_relation_size(relid)), 0) FROM pg_partition_tree(($1 ->> 'default')::oid)),
        (SELECT coalesce(jsonb_object_agg(own.conname, pg_get_constraintdef(own.oid)), '{}')
         FROM pg_constraint own JOIN pg_constraint parent ON parent.oid = own.conparentid
         WHERE own.conrelid = ($1 ->> 'table')::oid AND own.contype = 'f' AND parent.conrelid <> own.conrelid))";

/// The partition's place in the tree, or else the cause for which the whole tree must be copied.
/// It must run in a transaction. Only a partition that `is_scattered` may inherit foreign keys, since its values stay
/// as they are, and it is refused once it is too big to have them checked.
pub(crate) async fn find_place(
    session: &mut Session,
    tree: &Definition,
    name: &Name,
    is_scattered: bool,
) -> Result<Result<Place, String>> {
    let leaf = tree.table(name).filter(|table| table.holds_rows());
    let partition = leaf.and_then(|leaf| Some((leaf, leaf.parents.first()?, leaf.bound.clone()?)));
    let Some((table, parent, bound)) = partition else {
        return Ok(Err(format!("{} is no partition that holds rows", name.plain())));
    };
    let is_above = |end: &Name| end != name && tree.descends(name, end);
    let mut keys = tree.foreign_keys();
    if let Some((key, ..)) = keys.find(|(_, host, key)| (is_above(host) && !is_scattered) || is_above(&key.parent)) {
        return Ok(Err(format!("the server would check the {} again under lock", key.label)));
    }
    let mut siblings = tree.tables.iter().filter(|other| other.parents.contains(parent) && other.name != *name);
    let default = siblings.find(|sibling| sibling.bound.as_deref() == Some("DEFAULT"));
    let facts =
        read(session, FACTS, json!({"table": table.oid, "default": default.map(|default| default.oid)})).await?;
    let (condition, bytes, default_bytes, foreign_keys): (_, u64, u64, BTreeMap<Ident, String>) =
        facts.into_iter().next().ok_or(sqlx::Error::RowNotFound)?;
    foreign_keys.keys().next().map_or(Ok(()), |key| ensure_quickly_checked(name, bytes, key.as_str()))?;
    if default_bytes > QUICKLY_SCANNED {
        return Ok(Err("the server would scan the default partition under lock".to_owned()));
    }
    let default = default.map(|default| default.name.clone());
    Ok(Ok(Place { table: name.clone(), parent: parent.clone(), bound, condition, default, foreign_keys }))
}

/// Fails if rows are to leave a partition of so many bytes that the server would take long to check its foreign key.
pub(crate) fn ensure_quickly_checked(partition: &Name, bytes: u64, key: &str) -> Result<()> {
    if bytes <= QUICKLY_SCANNED {
        return Ok(());
    }
    Err(Error::refused(format!("cannot move rows out of {} past foreign key {key}", partition.plain()))
        .with_detail("The partition takes more than 8 MB, and the server would check the key under lock.")
        .with_hint("Drop all of the table's foreign keys, run this command again, and then add them through pgrecast."))
}
