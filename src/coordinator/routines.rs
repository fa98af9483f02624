//! Tells from its code whether a `DO` or `CALL` commits by itself.
//!
//! The server says so only when it reaches the `COMMIT`, and the work up to there is then lost.

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::sql::{Source, Statement};

/// False where the code does not show it, as when it calls another procedure.
pub(super) async fn ends_transactions(session: &mut Session, statement: &Statement) -> Result<bool> {
    const BODIES: &str = "
        SELECT pg_catalog.to_jsonb(prosrc) FROM pg_catalog.pg_proc WHERE prokind = 'p' AND proname = ($1 #>> '{}')::name";
    let Some(name) = statement.called_procedure() else { return Ok(statement.is_committing_block()) };
    let bodies: Vec<String> = session.json(BODIES, json!(name)).await?;
    // Only the server knows which procedure of that name is meant.
    Ok(!bodies.is_empty() && bodies.iter().all(|body| Source::new(body).commits()))
}
