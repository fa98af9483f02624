//! Reads the earlier statements that have run in batches on a table.

use sqlx::PgPool;
use sqlx::types::Json;

use crate::Result;
use crate::db::ask;
use crate::model::Batches;

pub(crate) struct BatchRun {
    pub statement: String,
    /// How far it had come, if it has failed or been cancelled half way.
    pub stopped: Option<Batches>,
}

/// The last run of each statement that has changed a row, newest first.
pub(crate) async fn batch_runs(pool: &PgPool, table_name: &str) -> Result<Vec<BatchRun>> {
    const SQL: &str = "
        SELECT statement, CASE WHEN state <> 'completed' THEN spec END
        FROM (SELECT DISTINCT ON (statement) * FROM recast.registry
              WHERE kind = 'batch' AND table_name = $1 AND spec #> '{cursor,changed}' <> '0'
              ORDER BY statement, created_at DESC) last
        ORDER BY created_at DESC";
    let query = sqlx::query_as::<_, (String, Option<Json<Batches>>)>(SQL).bind(table_name);
    let runs = ask!(pool, |connection| query.fetch_all(connection))?;
    Ok(runs.into_iter().map(|(statement, spec)| BatchRun { statement, stopped: spec.map(|spec| spec.0) }).collect())
}
