//! The registry's rows of kind `revert`.

use sqlx::PgPool;
use uuid::Uuid;

use super::FORMAT;
use crate::db::{Database, ask};
use crate::model::State;
use crate::sql::{Literal, list};
use crate::{Error, Result};

/// The way back from a change that completes in the same transaction.
pub(crate) struct WayBack {
    pub id: Uuid,
    pub reverts: Uuid,
    pub state: State,
    pub spec: String,
    pub tables: Vec<u32>,
    /// As it is stored, if the old tables are frozen from the start.
    pub error: Option<String>,
}

impl WayBack {
    /// It has the settings and limits of that change. Comparing all rows would make a revert as slow as a copy.
    pub fn insert_sql(&self) -> String {
        let Self { id, reverts, state, spec, tables, error } = self;
        // A new row's error is cleared, so that is set by itself.
        let explain =
            |error| format!("UPDATE recast.registry SET error = {}, misfits = NULL WHERE id = '{id}'", Literal(error));
        let explanation = error.as_deref().map(explain);
        format!(
            "INSERT INTO recast.registry (id, kind, state, table_name, statement, settings, tuning, spec, format, hold, progress,
                                          max_rate, max_lag, max_active, max_backlog, reverts, kept_until, misfits)
             SELECT '{id}', 'revert', '{state}', table_name, 'REVERT ' || statement, settings,
                    tuning || '{{\"keep_old\": null, \"verify\": false}}', {}, {FORMAT}, true, {},
                    max_rate, max_lag, max_active, max_backlog, id,
                    clock_timestamp() + make_interval(secs => (tuning #>> '{{keep_old,secs}}')::float8), 0
             FROM recast.registry WHERE id = '{reverts}';
             INSERT INTO recast.claims SELECT unnest('{{{}}}'::oid[]), 'revert', '{id}'; {}",
            Literal(spec),
            if *state == State::Ready { 99 } else { 0 },
            list(tables),
            explanation.unwrap_or_default()
        )
    }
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
