//! Finds where an earlier run of a statement in batches has stopped.

use sqlx::PgPool;
use sqlx::types::Json;

use crate::Result;
use crate::db::ask;
use crate::model::Batches;
use crate::sql::same_words;

/// The last run of the statement on this table, if it has failed or been cancelled half way.
pub(crate) async fn stopped_batches(pool: &PgPool, table_name: &str, statement: &str) -> Result<Option<Batches>> {
    const SQL: &str = "
        SELECT statement, state = 'completed', spec
        FROM (SELECT DISTINCT ON (statement) * FROM recast.registry
              WHERE kind = 'batch' AND table_name = $1 ORDER BY statement, created_at DESC) last
        ORDER BY created_at DESC";
    let query = sqlx::query_as::<_, (String, bool, Json<Batches>)>(SQL).bind(table_name);
    let runs = ask!(pool, |connection| query.fetch_all(connection))?;
    let last = runs.into_iter().find(|(other, ..)| same_words(other, statement));
    Ok(last.filter(|(_, is_completed, spec)| !is_completed && spec.cursor.changed > 0).map(|(.., spec)| spec.0))
}
