//! Where a transaction's new objects go, and whether they are there already.

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::sql::{Ident, Name, Statement, Subject};

/// The name that a new object gets. `default_schema` is where an unqualified one goes.
pub(super) fn name_of(made: &Subject, default_schema: &Ident) -> Name {
    Name { schema: made.path.schema.as_ref().unwrap_or(default_schema).clone(), name: made.path.name.clone() }
}

/// Whether the statement is one that leaves alone, or replaces, an object that is there now.
pub(super) async fn finds_its_object(
    session: &mut Session,
    statement: &Statement,
    default_schema: &Ident,
) -> Result<bool> {
    match statement.made().filter(|_| statement.is_conditional()) {
        Some(made) => is_taken(session, &made, default_schema).await,
        None => Ok(false),
    }
}

/// Whether an object of this kind has the name now.
pub(super) async fn is_taken(session: &mut Session, made: &Subject, default_schema: &Ident) -> Result<bool> {
    let input = json!({"kind": made.kind, "name": name_of(made, default_schema)});
    Ok(session.json::<bool>(include_str!("exists.sql"), input).await?.contains(&true))
}
