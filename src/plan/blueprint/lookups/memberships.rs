//! Writes `x IN (query)` as a join, which the planner does not do inside an expression.
//!
//! Beyond a match, the result depends on whether the query gives any row and any NULL. Those two facts become premises.

use crate::Result;
use crate::db::Session;
use crate::model::{Transfer, Value};
use crate::sql::{Membership, memberships, splice};

/// A fact that takes longer to find is taken to be as usual. It is checked again once the lookup has its index.
const PATIENCE: &str = "2s";

/// The same transfer with joins for its memberships, and the premises on which it is the same.
pub(super) async fn as_joins(
    session: &mut Session,
    transfer: &Transfer,
    spell: &(dyn Fn(&str) -> String + Sync),
) -> Result<Option<(Transfer, Vec<String>)>> {
    let (mut joined, mut premises) = (transfer.clone(), Vec::new());
    let values = joined.columns.iter_mut().filter_map(|conversion| match &mut conversion.value {
        Value::Repeatable(sql) | Value::Volatile(sql) => Some(sql),
        Value::Drawn(_) => None,
    });
    let conditions = joined.assertions.iter_mut().map(|assertion| &mut assertion.condition);
    let expressions: Vec<&mut String> =
        values.chain(conditions).chain(&mut joined.filter).chain(&mut joined.joined).collect();
    for sql in expressions {
        let mut edits = Vec::new();
        for membership in memberships(sql) {
            let join = as_join(session, &membership, &mut premises, spell).await?;
            edits.extend(join.map(|join| (membership.span, join)));
        }
        *sql = splice(sql, edits);
    }
    Ok((joined != *transfer).then_some((joined, premises)))
}

async fn as_join(
    session: &mut Session,
    Membership { value, query, is_positive, .. }: &Membership<'_>,
    premises: &mut Vec<String>,
    spell: &(dyn Fn(&str) -> String + Sync),
) -> Result<Option<String>> {
    let any = |condition: &str| {
        format!("EXISTS (SELECT FROM ({query}) recast_set (recast_member) WHERE {condition} OFFSET 0)")
    };
    let has_match = any(&format!("({value}) = recast_member"));
    if *is_positive {
        return Ok(Some(format!("({has_match})")));
    }
    // A new table has no rows yet to tell the facts by.
    if spell(query) != *query {
        return Ok(None);
    }
    let mut facts = Vec::new();
    for (condition, usual) in [(any("true"), true), (any("recast_member IS NULL"), false)] {
        let Some(holds) = evaluate(session, &spell(&condition), usual).await? else { return Ok(None) };
        facts.push(holds);
        premises.push(format!("{condition} IS {holds}"));
    }
    let is_unknown = match facts.as_slice() {
        [_, true] => "true".to_owned(),
        [true, _] => format!("({value}) IS NULL"),
        _ => "false".to_owned(),
    };
    Ok(Some(format!("(CASE WHEN {has_match} THEN true WHEN {is_unknown} THEN NULL ELSE false END)")))
}

/// `None` if the condition cannot stand alone, because its query refers to an outer row.
async fn evaluate(session: &mut Session, condition: &str, usual: bool) -> Result<Option<bool>> {
    let sql = format!("SAVEPOINT fact; SET LOCAL statement_timeout = '{PATIENCE}'; SELECT {condition}");
    let holds = session.scalar_as_user(&sql).await;
    session.undo("fact").await?;
    match holds {
        Err(error) if error.is(crate::error::SqlState::QueryCanceled) => Ok(Some(usual)),
        Err(error) if error.is_about_names() => Ok(None),
        holds => holds.map(Some),
    }
}
