//! Reads the earlier statements that have run in batches on a table.

use sqlx::PgPool;
use sqlx::types::Json;

use crate::Result;
use crate::db::ask;
use crate::model::Batches;

pub(crate) struct BatchRun {
    pub statement: String,
    /// If not, it has failed or been cancelled half way.
    pub is_completed: bool,
    pub batches: Batches,
}

/// The last run of each statement that has completed or changed a row, from the first that has stopped on.
/// The table may have had another name, or been replaced by a copy.
pub(crate) async fn batch_runs(pool: &PgPool, of: &Batches) -> Result<Vec<BatchRun>> {
    const SQL: &str = "
        WITH last AS (
            SELECT DISTINCT ON (statement) * FROM recast.registry
            WHERE kind = 'batch' AND (table_name = $1 OR spec -> 'oid' = to_jsonb($2))
              AND (state = 'completed' OR spec #> '{cursor,changed}' <> '0')
            ORDER BY statement, created_at DESC)
        SELECT statement, state = 'completed', spec FROM last
        WHERE created_at >= (SELECT min(created_at) FROM last WHERE state <> 'completed') ORDER BY created_at";
    let query = sqlx::query_as::<_, (String, bool, Json<Batches>)>(SQL).bind(of.table.plain()).bind(i64::from(of.oid));
    let runs = ask!(pool, |connection| query.fetch_all(connection))?;
    let run = |(statement, is_completed, Json(batches))| BatchRun { statement, is_completed, batches };
    Ok(runs.into_iter().map(run).collect())
}
