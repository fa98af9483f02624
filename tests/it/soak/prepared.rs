//! A writer whose transactions are prepared first, and so outlast its session and a crash.

use std::time::Duration;

use sqlx::{AssertSqlSafe, PgPool};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::workload::Report;

pub struct PreparingWriter(CancellationToken, JoinHandle<Report>);

impl PreparingWriter {
    /// It updates the rows with these ids, which no other writer may touch.
    pub fn start(url: &str, ids: std::ops::Range<i32>) -> Self {
        let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1).acquire_timeout(Duration::from_secs(1));
        let (pool, stop) = (pool.connect_lazy(url).unwrap(), CancellationToken::new());
        let stopped = stop.clone();
        let task = tokio::spawn(async move {
            let mut report = Report::default();
            while !stopped.is_cancelled() {
                match write(&pool, fastrand::i32(ids.clone())).await {
                    Ok(()) => report.writes += 1,
                    Err(error) => report.errors.push(error),
                }
                tokio::time::sleep(Duration::from_millis(fastrand::u64(20..80))).await;
            }
            report
        });
        Self(stop, task)
    }

    pub async fn stop(self) -> Report {
        self.0.cancel();
        self.1.await.unwrap()
    }
}

/// It first commits the transaction that a crash or a failover has left prepared.
async fn write(pool: &PgPool, id: i32) -> sqlx::Result<()> {
    if !sqlx::query_scalar("SELECT EXISTS (SELECT FROM pg_prepared_xacts)").fetch_one(pool).await? {
        let update = |table: &str| format!("UPDATE {table} SET total = total + 1 WHERE id = {id}");
        let sql = format!("BEGIN; {}; {}; PREPARE TRANSACTION 'soak'", update("orders"), update("control"));
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(pool).await?;
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..15))).await;
    }
    sqlx::raw_sql("COMMIT PREPARED 'soak'").execute(pool).await.map(drop)
}
