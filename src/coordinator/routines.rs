//! Tells from its code whether a `DO` or `CALL` commits by itself.
//!
//! The server says so only when it reaches the `COMMIT`, and the work up to there is then lost.

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::sql::{Statement, significant};

/// False where the code does not show it, as when it calls another procedure.
pub(super) async fn ends_transactions(session: &mut Session, statement: &Statement) -> Result<bool> {
    const BODIES: &str = "
        SELECT pg_catalog.to_jsonb(prosrc) FROM pg_catalog.pg_proc WHERE prokind = 'p' AND proname = ($1 #>> '{}')::name";
    if !statement.begins_with(&["do", "call"]) {
        return Ok(false);
    }
    let tokens = significant(&statement.sql);
    if statement.begins_with(&["do"]) {
        let dollar_quoted = |text: &str| Some(text.strip_prefix('$')?.split_once('$')?.1.to_owned());
        let mut bodies = tokens.iter().filter_map(|token| token.string().or_else(|| dollar_quoted(token.text)));
        return Ok(bodies.any(|body| has_commit(&body)));
    }
    let name = tokens.iter().take_while(|token| !token.is("(")).last().and_then(|token| token.ident());
    let bodies: Vec<String> = session.json(BODIES, json!(name)).await?;
    // Only the server knows which procedure of that name is meant.
    Ok(!bodies.is_empty() && bodies.iter().all(|body| has_commit(body)))
}

fn has_commit(body: &str) -> bool {
    significant(body).array_windows().any(|[before, word, after]| {
        before.is_any(&[";", "begin", "then", "else", "loop"]) && word.is("commit") && after.is_any(&[";", "and"])
    })
}
