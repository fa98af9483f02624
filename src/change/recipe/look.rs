//! Fails a recipe that old rows doom, before it has added anything that rejects a write.

use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Probe, Recipe};
use crate::runtime::Job;
use crate::{Error, Result};

const UNANSWERED: [SqlState; 3] =
    [SqlState::InsufficientPrivilege, SqlState::UndefinedFunction, SqlState::FeatureNotSupported];

pub(super) async fn first(job: &Job<'_>, session: &mut Session, recipe: &Recipe) -> Result<()> {
    let Some(rejection) = first_rejection(job, session, &recipe.probes).await? else { return Ok(()) };
    // Plain DDL builds its indexes before it checks any row, so it would report their error.
    Err(first_rejection(job, session, &recipe.index_probes).await?.unwrap_or(rejection))
}

async fn first_rejection(job: &Job<'_>, session: &mut Session, probes: &[Probe]) -> Result<Option<Error>> {
    for Probe { sql, rejection } in probes {
        let _turn = job.await_turn(session).await?;
        let query = format!("{}; SELECT ({sql} LIMIT 1)::text; COMMIT", job.begin());
        match session.scalar_as_user::<Option<String>>(&query).await {
            Ok(None) => {}
            Ok(Some(detail)) if detail.is_empty() => return Ok(Some(rejection.clone())),
            Ok(Some(detail)) => return Ok(Some(rejection.clone().with_detail(detail))),
            // A constraint needs no right to read its tables, and Citus cannot plan every query. Its validation has the last word anyway.
            Err(error) if UNANSWERED.iter().any(|&state| error.is(state)) => session.rollback().await?,
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}
