//! Finds the PL/pgSQL routines that cache a row type which a swap replaces.
//!
//! A session compiles a routine once, with the OIDs of the types that its source names, and keeps
//! that until the routine's row in `pg_proc` gets a new version. The server records no dependency
//! for it, so only the source can tell.

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::{Definition, Detail, schemas};
use crate::sql::{Ident, Name, Path, Source};

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct RowTypeUser {
    /// Fully qualified, as it may follow `ALTER ROUTINE`.
    pub signature: String,
    /// A statement that changes nothing, but makes every session compile the routine again.
    /// `None` if the current role may not alter it.
    pub refresh: Option<String>,
    source: String,
}

/// The routines that name one of the tables or remade views as a type. Those that the definition
/// holds are left out, since the swap makes them again.
pub(crate) async fn row_type_users(session: &mut Session, definition: &Definition) -> Result<Vec<RowTypeUser>> {
    let mut relations: Vec<&Name> = definition.tables.iter().map(|table| &table.name).collect();
    let mut carried = Vec::new();
    for object in &definition.objects {
        match object.detail {
            Some(Detail::View { .. }) if !object.in_place => relations.extend(&object.host),
            Some(Detail::Function { .. }) => carried.push(object.oid),
            _ => {}
        }
    }
    let names: Vec<&Ident> = relations.iter().map(|relation| &relation.name).collect();
    let sql = schemas::expand(include_str!("row_type_users.sql"));
    let mut candidates: Vec<RowTypeUser> = session.json(&sql, json!({"names": names, "carried": carried})).await?;

    let is_replaced = |mention: &Path| relations.iter().any(|relation| may_mean(mention, relation));
    candidates.retain(|candidate| Source::new(&candidate.source).types().iter().any(is_replaced));
    Ok(candidates)
}

/// A name without a schema may mean any, since the caller's search path decides.
fn may_mean(mention: &Path, relation: &Name) -> bool {
    let array_type = Ident::new(format!("_{}", relation.name.as_str()));
    // A script is planned on a replica, whose schemas have other names than the real ones.
    let is_replica = relation.schema.as_str().starts_with(&schemas::expand("@REHEARSAL@"));
    let is_in_schema = is_replica || mention.schema.as_ref().is_none_or(|schema| *schema == relation.schema);
    is_in_schema && (mention.name == relation.name || mention.name == array_type)
}
