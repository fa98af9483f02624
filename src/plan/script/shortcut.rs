//! Spares a rehearsal for a statement that does no work on the script's own replica.

use crate::Result;
use crate::db::{Session, pinned};
use crate::plan::planned::Planned;
use crate::plan::resolved::locks_of;
use crate::plan::script_replica::ScriptReplica;
use crate::sql::{Effect, Statement};

/// Runs the statement on the replica, and returns its plan if it has changed only the catalog. Any other is undone.
pub(super) async fn perform_if_direct(
    session: &mut Session,
    replica: &ScriptReplica,
    statement: &Statement,
) -> Result<Option<Planned>> {
    let is_on_columns =
        |effect: &Effect| matches!(effect, Effect::AddColumn { .. } | Effect::SetType { .. } | Effect::Catalog);
    let actions = statement.actions();
    let is_candidate = statement.understood && statement.may_read_rows() && !actions.is_empty();
    if !is_candidate || !actions.iter().all(|action| is_on_columns(&action.effect)) || replica.has_flaws() {
        return Ok(None);
    }
    let (sql, is_contained) = replica.aim(session, statement).await?;
    let aimed = statement.rewritten(&sql)?;
    let relations = session.resolve(aimed.paths()).await?;
    let Some(Some(table)) =
        relations.first().filter(|table| is_contained && table.as_ref().is_some_and(|one| one.is_table()))
    else {
        return Ok(None);
    };
    let look = pinned(&include_str!("work_done.sql").replace("@TABLE@", &table.oid.to_string()));
    let run = replica.performance(session, &sql).await?;
    let looks =
        session.rows_as_user::<(Option<Vec<i64>>,)>(&format!("SAVEPOINT shortcut; {look}; {run}; {look}")).await;
    match looks.as_deref() {
        Ok([(Some(before),), (Some(after),)]) if before == after => {
            session.execute("RELEASE shortcut").await.map(drop)?
        }
        _ => return session.undo("shortcut").await.map(|()| None),
    }
    let (locks, tables) = (locks_of(&aimed, &relations), relations.iter().flatten().map(|one| one.table_oid).collect());
    Ok(Some(Planned { table: Some(table.name.clone()), locks, tables, ..Planned::direct() }))
}
