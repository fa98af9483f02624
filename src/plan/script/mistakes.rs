//! Tells the errors that the run would meet on the schema alone from those that only a replica gives.
//!
//! The replica must lack nothing that the real tables have, or that the earlier statements have made.

use serde_json::json;

use crate::db::Session;
use crate::error::SqlState;
use crate::plan::redirect::{redirect, search_replica_first};
use crate::plan::script_replica::ScriptReplica;
use crate::sql::{Clause, ObjectKind, Statement, Verb, list};
use crate::{Error, Result};

const WRONG_NAMES: [SqlState; 5] = [
    SqlState::DuplicateColumn,
    SqlState::DuplicateObject,
    SqlState::DuplicateTable,
    SqlState::UndefinedColumn,
    SqlState::UndefinedTable,
];
/// A type that stands for a table of the replica, and is named with its real schema, can cause these too.
const WRONG_OBJECTS: [SqlState; 4] = [
    SqlState::DependentObjectsStillExist,
    SqlState::InvalidSchemaName,
    SqlState::UndefinedObject,
    SqlState::WrongObjectType,
];

/// Whether the statement would fail on the real tables as it has on the replica.
pub(super) async fn is_real(
    session: &mut Session,
    replica: &ScriptReplica,
    statement: &Statement,
    error: &Error,
) -> Result<bool> {
    let is_any = |states: &[SqlState]| states.iter().any(|state| error.is(*state));
    // Only the relations in a statement's own syntax are aimed at the replica, and not those in a function's signature.
    let is_aimed = statement.creates.is_some() || !statement.relations.is_empty();
    let is_of_its_kind = match statement.object {
        Some(ObjectKind::Extension) => is_any(&[SqlState::FeatureNotSupported, SqlState::UndefinedFile]),
        Some(ObjectKind::Trigger) => error.is(SqlState::UndefinedFunction),
        _ => is_any(&[SqlState::DuplicateObject, SqlState::DuplicateSchema]),
    };
    if is_of_its_kind || (is_aimed && is_any(&WRONG_NAMES)) {
        return Ok(true);
    }
    let (aimed, _) = replica.aim(session, statement).await?;
    Ok(is_aimed && is_any(&WRONG_OBJECTS) && redirect(session, replica.renamer(), &aimed, &[]).await? == aimed)
}

/// Fails if a statement names something that will not be there, where running it on the replica would not show that.
pub(super) async fn check_unperformed(
    session: &mut Session,
    replica: Option<&ScriptReplica>,
    statement: &Statement,
) -> Result<()> {
    let trial: fn(&Statement) -> String = match statement.verb {
        Verb::Select | Verb::Insert | Verb::Update | Verb::Delete => |query| prepared(&query.sql),
        Verb::Truncate => |truncate| {
            prepared(&format!("SELECT {}", list(truncate.paths().map(|table| format!("(SELECT 1 FROM {table})")))))
        },
        // Neither takes a lock that blocks the application.
        verb if verb.annotates() => |annotation| format!("SET LOCAL lock_timeout = 50; {}", annotation.sql),
        _ => return check_existence(session, statement).await,
    };
    session.execute("SAVEPOINT names").await?;
    let mut aimed = statement.clone();
    if let Some(replica) = replica {
        let (sql, _) = replica.aim(session, statement).await?;
        aimed = statement.rewritten(&redirect(session, replica.renamer(), &sql, &[]).await?)?;
        search_replica_first(session, replica.renamer(), None).await?;
    }
    let tried = session.execute(&trial(&aimed)).await;
    session.undo("names").await?;
    let is_wrong = |error: &Error| WRONG_NAMES.iter().chain(&WRONG_OBJECTS).any(|state| error.is(*state));
    tried.err().filter(is_wrong).map_or(Ok(()), Err)
}

/// Statements that have the server look up the names of a query, and do not run it.
fn prepared(query: &str) -> String {
    format!("PREPARE recast_names AS {query}\n; DEALLOCATE recast_names")
}

/// A type or a function is not rehearsed, since to alter or drop a real one may lock the tables that use it.
/// The schema of a new relation always has a stand-in on the replica.
async fn check_existence(session: &mut Session, statement: &Statement) -> Result<()> {
    const IS_MISSING: &str = "
        SELECT to_jsonb(NOT EXISTS (
            SELECT FROM pg_type WHERE $1 ->> 0 = 'type' AND typname = ($1 ->> 1)::name
            UNION ALL SELECT FROM pg_proc WHERE $1 ->> 0 = 'function' AND proname = ($1 ->> 1)::name
            UNION ALL SELECT FROM pg_namespace WHERE $1 ->> 0 = 'schema' AND nspname = ($1 ->> 1)::name))";
    let subject = statement.altered().or_else(|| statement.dropped()).filter(|_| !statement.has(Clause::IfExists));
    let schema = statement.creates.as_ref().and_then(|new| new.path.schema.clone());
    let (kind, name, sqlstate) = match (subject, schema.filter(|schema| schema.as_str() != "pg_temp")) {
        (Some(old), _) if old.kind.is_type() => ("type", old.path.name, SqlState::UndefinedObject),
        (Some(old), _) if old.kind == ObjectKind::Function => ("function", old.path.name, SqlState::UndefinedFunction),
        (_, Some(schema)) => ("schema", schema, SqlState::InvalidSchemaName),
        _ => return Ok(()),
    };
    match session.json::<bool>(IS_MISSING, json!([kind, name])).await?.contains(&true) {
        true => Err(Error::failed(format!("{kind} {name} does not exist")).with_sqlstate(sqlstate)),
        false => Ok(()),
    }
}
