//! Asks Citus whether it would run a statement, by running it on empty distributed tables.

use crate::db::{Session, citus};
use crate::plan::script_replica::ScriptReplica;
use crate::sql::Statement;
use crate::{Error, Result};

/// The error that the statement meets there, if it is about a table of Citus's. `outer` is the script's replica.
pub(super) async fn objection(
    session: &mut Session,
    outer: Option<&ScriptReplica>,
    statement: &Statement,
) -> Result<Option<Error>> {
    let is_testable = ScriptReplica::is_safe(statement) && !statement.kind.leaves_definitions();
    if !session.is_citus() || !is_testable {
        return Ok(None);
    }
    session.execute("SAVEPOINT objection").await?;
    let objection = perform(session, outer, statement).await;
    session.undo("objection").await.and(objection)
}

async fn perform(session: &mut Session, outer: Option<&ScriptReplica>, statement: &Statement) -> Result<Option<Error>> {
    let replica = match outer {
        Some(outer) => Some(outer.clone()),
        None => {
            let relations = session.resolve(statement.paths()).await?;
            let tables: Vec<u32> = relations.iter().flatten().map(|relation| relation.table_oid).collect();
            if !citus::has_any(session, &tables).await? {
                return Ok(None);
            }
            ScriptReplica::make(session, std::slice::from_ref(statement)).await?
        }
    };
    let Some(replica) = replica.filter(|replica| replica.is_distributed() && !replica.has_flaws()) else {
        return Ok(None);
    };
    match replica.perform(session, statement).await {
        Err(error) if error.is_transient() && !error.gave_way() => Err(error),
        Err(error) if !error.gave_way() => Ok(Some(error.reworded(|text| replica.to_real(text)))),
        _ => Ok(None),
    }
}
