//! The registry's rows of kind `revert`.

use sqlx::PgPool;
use uuid::Uuid;

use super::FORMAT;
use crate::db::{Database, ask};
use crate::model::{Blueprint, State, schemas};
use crate::sql::{Literal, list};
use crate::{Error, Result};

/// Statements that register the way back from the change `reverts`, which completes in the same transaction.
/// `frozen` is the error to store if the old tables are frozen from the start, in which case it claims no table.
///
/// It has the settings and limits of that change. Comparing all rows would make a revert as slow as a copy.
pub(crate) fn way_back_sql(reverts: Uuid, blueprint: &Blueprint, frozen: Option<&Error>) -> Result<String> {
    let (id, spec, tables) = (schemas::way_back(reverts), serde_json::to_string(blueprint)?, list(blueprint.claims()));
    let must_copy = frozen.is_none() && blueprint.positioned_roots().next().is_some();
    let (state, progress) = if must_copy { (State::Copying, 0) } else { (State::Ready, 99) };
    let last = match frozen.map(serde_json::to_string).transpose()? {
        // A new row's error is cleared, so that is set by itself.
        Some(error) => {
            format!("UPDATE recast.registry SET error = {}, misfits = NULL WHERE id = '{id}'", Literal(&error))
        }
        None => format!("INSERT INTO recast.claims SELECT unnest('{{{tables}}}'::oid[]), 'revert', '{id}'"),
    };
    Ok(format!(
        "INSERT INTO recast.registry (id, kind, state, table_name, statement, settings, tuning, spec, format, hold, progress,
                                      max_rate, max_lag, max_active, max_backlog, max_commit_delay, max_archive_backlog,
                                      reverts, kept_until, misfits)
         SELECT '{id}', 'revert', '{state}', table_name, 'REVERT ' || statement, settings,
                tuning || '{{\"keep_old\": null, \"verify\": false}}', {}, {FORMAT}, true, {progress},
                max_rate, max_lag, max_active, max_backlog, max_commit_delay, max_archive_backlog, id,
                clock_timestamp() + make_interval(secs => (tuning #>> '{{keep_old,secs}}')::float8), 0
         FROM recast.registry WHERE id = '{reverts}'; {last}",
        Literal(&spec)
    ))
}

/// Ends this login's ways back whose time is up.
pub(crate) async fn expire(db: &Database) -> Result<()> {
    const SQL: &str = "
        UPDATE recast.registry SET ending = 'cancelled', error = $1
        WHERE finished_at IS NULL AND ending IS NULL AND hold AND kept_until < clock_timestamp() AND login = session_user";
    let query = sqlx::query(SQL).bind(serde_json::to_value(Error::failed("the time to keep the old tables is up"))?);
    ask!(db.pool(), |connection| query.execute(connection)).map(drop)
}

/// This login's ways back that nobody has asked to take, and that nobody works on.
pub(crate) async fn unattended(pool: &PgPool) -> Result<Vec<Uuid>> {
    const SQL: &str = "
        SELECT id FROM recast.transforms
        WHERE kind = 'revert' AND finished_at IS NULL AND held AND worker IS NULL AND login = session_user
          AND (state = 'ready' OR ending IS NOT NULL)
        ORDER BY ending IS NULL, created_at";
    ask!(pool, |connection| sqlx::query_scalar(SQL).fetch_all(connection))
}
