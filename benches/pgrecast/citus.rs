//! A transform on a Citus cluster, beside Citus's own ALTER.

use std::time::Instant;

use sqlx::PgPool;
use tokio::process::Command;

use crate::cluster::{self, CHANGE, Cluster};
use crate::rig::{self, Result, compare, state};
use crate::workload::differing_rows;

const ROWS: i32 = 2_000_000;
const SHARDS: u32 = 32;
const WRITES: u32 = 500;
/// A write through two nodes always waits for the WAL, and here all three would wait for one disk.
const SETTINGS: &str = "fsync = off\nshared_buffers = 1GB\nmaintenance_work_mem = 256MB\nmax_wal_size = 8GB";

pub async fn transform() -> Result {
    let Some(cluster) = Cluster::start(SETTINGS).await? else {
        eprintln!("the benchmark citus DID NOT RUN: Citus is not installed");
        return Ok(());
    };
    let pool = PgPool::connect(&cluster.url(0)).await?;
    let plain = async || Ok(sqlx::raw_sql(CHANGE).execute(&pool).await.map(drop)?);
    let ours = async || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pgrecast"));
        rig::run(command.env("DATABASE_URL", cluster.url(0)).env("RUST_LOG", "off").args(["apply", CHANGE]))
            .await
            .map(drop)
    };
    let (idle, baseline) = (seconds(&cluster, &ours).await?, seconds(&cluster, &plain).await?);
    compare("Citus, idle, 2M rows in 32 shards", "s", idle, "plain ALTER", baseline);
    let (live, baseline) = (stall(&cluster, &pool, &ours).await?, stall(&cluster, &pool, &plain).await?);
    compare("Citus, worst stall, 500 writes a second through two nodes", "ms", live, "plain ALTER", baseline);
    let held = "SELECT date_part('epoch', held) * 1000 FROM recast.events WHERE detail LIKE '%to swap' ORDER BY at DESC LIMIT 1";
    state("Citus, strong lock held", "ms", sqlx::query_scalar(held).fetch_one(&pool).await?);
    Ok(())
}

async fn reset(cluster: &Cluster) -> Result {
    cluster.create_orders(ROWS, SHARDS).await?;
    for node in 0..cluster.nodes.len() {
        cluster.run(node, "CHECKPOINT").await?;
    }
    Ok(())
}

async fn seconds(cluster: &Cluster, change: impl AsyncFn() -> Result) -> Result<f64> {
    reset(cluster).await?;
    let began = Instant::now();
    change().await.map(|()| began.elapsed().as_secs_f64())
}

async fn stall(cluster: &Cluster, pool: &PgPool, change: impl AsyncFn() -> Result) -> Result<f64> {
    reset(cluster).await?;
    let writers = cluster.start_writers(ROWS, WRITES).await?;
    change().await?;
    let (report, differing) = (cluster::stop(writers).await, differing_rows(pool).await?);
    if differing > 0 || report.writes == 0 || !report.errors.is_empty() {
        return Err(format!("{differing} rows differ after {report:?}").into());
    }
    Ok(report.worst.as_secs_f64() * 1000.0)
}
