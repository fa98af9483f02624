//! What a failed or cancelled UPDATE or INSERT leaves for a later run of the same statement.
//!
//! Its trigger goes, so nothing follows the rows until that run. It therefore records which rows have
//! strayed across its cursor, and a census from which that run can tell whether more have.

use sqlx::types::Json;

use super::EXACT_TEXT;
use super::moves::KeyMoves;
use crate::db::Session;
use crate::model::Batches;
use crate::runtime::Job;
use crate::{ErrorKind, Result};

pub(super) async fn take_stock(job: &Job<'_>, session: &mut Session, mut batches: Batches) -> Result<()> {
    if !batches.is_watched || batches.only_deletes() || batches.cursor.changed == 0 {
        return Ok(());
    }
    // Nothing that another login has stored may run in this one's session.
    if job.change.ours {
        let counted = count(&KeyMoves::of(job.change.id), session, &mut batches).await;
        session.rollback().await?;
        match counted {
            Err(error) if error.kind() == ErrorKind::Connection => return Err(error),
            Err(error) => tracing::debug!(%error, "could not take a census"),
            Ok(()) => {}
        }
    }
    batches.is_watched = false;
    batches.needs_census = true;
    job.transact(session, &super::save(job, &batches)).await
}

/// It leaves the transaction dirty.
async fn count(moves: &KeyMoves, session: &mut Session, batches: &mut Batches) -> Result<()> {
    session.execute(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {EXACT_TEXT}; {}", moves.fold(batches))).await?;
    if session.scalar::<Option<bool>>(&format!("SELECT {}", moves.are_complete())).await? != Some(true) {
        return Ok(());
    }
    let is_stray =
        format!("CASE WHEN recast_is_due THEN NOT ({}) ELSE NOT {} END", batches.is_ahead(), batches.is_passed());
    let (key, marks, alias) = (batches.key_text(), &moves.marks, &batches.alias);
    let strays = format!("SELECT {key}, recast_is_due FROM {marks} AS {alias} WHERE {is_stray}");
    batches.strays = session.rows_as_user(&strays).await?;
    batches.census = Some(session.scalar_as_user::<Json<_>>(&census_query(batches)).await?.0);
    Ok(())
}

/// Why the cursor of a stopped run may no longer tell the changed rows from the others. It reads the whole table.
pub(crate) async fn doubt_about(session: &mut Session, stopped: &Batches) -> Result<Option<&'static str>> {
    let Some(then) = &stopped.census else {
        return Ok(stopped.needs_census.then_some("it could not follow the rows' keys to its end"));
    };
    let Json(now) = session.scalar_as_user(&format!("BEGIN; {}; COMMIT", census_query(stopped))).await?;
    Ok(then.doubt(&now, &stopped.cursor))
}

fn census_query(batches: &Batches) -> String {
    format!("{EXACT_TEXT}; SET LOCAL TimeZone = UTC; SET LOCAL bytea_output = hex; {}", batches.census_query())
}
