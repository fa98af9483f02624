//! Has the server print an expression, so that every name in it has its schema or its table.

use serde_json::json;

use super::READING;
use crate::db::Session;
use crate::sql::{Ident, Name, selected_as};
use crate::{Error, Result};

/// `expression` over a row of `table` that is called `alias`. `scratch` is a schema to work in.
/// It must run in a transaction.
pub(crate) async fn print_expression(
    session: &mut Session,
    scratch: &Ident,
    (table, alias): (&Name, &Ident),
    expression: &str,
) -> Result<String> {
    const PRINT: &str = "SELECT to_jsonb(pg_get_viewdef(($1 #>> '{}')::regclass))";
    let view = Name::new(scratch, "recast_expression");
    // With one table alone, the server would leave its name out.
    let query = format!("SELECT ({expression}\n) AS recast_value FROM ONLY {table} AS {alias}, (SELECT) recast_other");
    session.execute(&format!("SAVEPOINT expression; CREATE VIEW {view} AS {query}; {READING}")).await?;
    let printed: String = session.json(PRINT, json!(view.to_string())).await?.pop().unwrap_or_default();
    session.undo("expression").await?;
    selected_as(&printed, "recast_value")
        .map(str::to_owned)
        .ok_or_else(|| Error::failed("could not print an expression"))
}
