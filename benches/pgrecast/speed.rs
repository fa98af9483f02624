//! How long a transform of an idle table takes, beside plain ALTER and beside its estimate.

use crate::rig::{self, Result, Rig, Run, compare, median, state};
use crate::workload::{self, CHANGE};

const UNDO: &str = "ALTER TABLE orders ALTER id TYPE int";

/// Runs both ways in turn, and returns our median and our peak memory.
async fn race(rig: &Rig<'_>, measure: &str, rounds: usize) -> Result<(f64, Option<f64>)> {
    let (mut plain, mut ours, estimate) = (Vec::new(), Vec::new(), estimate(rig).await?);
    for round in 0..rounds {
        if round > 0 {
            rig.sql(UNDO).await?;
        }
        rig.settle().await?;
        plain.push(rig.sql(CHANGE).await?);
        rig.sql(UNDO).await?;
        rig.settle().await?;
        ours.push(rig.pgrecast(&["apply", CHANGE]).await?);
    }
    let seconds = median(ours.iter().map(|run| run.seconds));
    compare(&format!("time, {measure}"), "s", seconds, "plain ALTER", median(plain));
    compare(&format!("estimate, {measure}"), "s", estimate, "the change", seconds);
    Ok((seconds, ours.iter().filter_map(|run| run.megabytes).reduce(f64::max)))
}

async fn race_rows(rig: &Rig<'_>, millions: i32) -> Result<f64> {
    workload::create(&rig.pool, millions * 1_000_000, false).await?;
    let measure = format!("{millions}M rows");
    let (seconds, megabytes) = race(rig, &measure, if millions < 10 { 3 } else { 1 }).await?;
    megabytes.inspect(|&peak| state(&format!("peak memory, {measure}"), "MB", peak));
    Ok(seconds)
}

/// Returns our median.
pub async fn idle(rig: &Rig<'_>) -> Result<f64> {
    let ours = race_rows(rig, 2).await?;
    if !has_repack(rig).await {
        return Ok(ours);
    }
    let mut times = Vec::new();
    for _ in 0..3 {
        rig.settle().await?;
        times.push(repack(rig).await?.seconds);
    }
    compare("time, 2M rows", "s", ours, "pg_repack", median(times));
    Ok(ours)
}

pub async fn has_repack(rig: &Rig<'_>) -> bool {
    let created = sqlx::raw_sql("CREATE EXTENSION pg_repack").execute(&rig.admin).await;
    created.inspect_err(|_| eprintln!("pg_repack is not installed, so it is left out.")).is_ok()
}

pub async fn repack(rig: &Rig<'_>) -> Result<Run> {
    let arguments = ["--table=orders", "--no-order", "--jobs=2", "--elevel=error", "--username=postgres", &rig.name];
    let mut repack = rig.tool("pg_repack")?;
    repack.env("PGHOST", &rig.server.directory).env("PGPORT", rig.server.port.to_string());
    rig::run(repack.args(arguments).stderr(std::process::Stdio::null())).await
}

pub async fn scale(rig: &Rig<'_>) -> Result {
    let small = idle(rig).await?;
    race_rows(rig, 5).await?;
    compare("time for a row, of 20M", "µs", race_rows(rig, 20).await? / 20.0, "of 2M", small / 2.0);
    Ok(())
}

/// Each with its number of rows, and the statements that make it of the usual table.
fn table_shapes() -> [(&'static str, i32, &'static str); 4] {
    let toast = "ALTER TABLE orders ALTER note SET STORAGE EXTERNAL; UPDATE orders SET note = repeat(note, 100)";
    let uuid = "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD key uuid PRIMARY KEY DEFAULT gen_random_uuid()";
    let indexes = "CREATE INDEX ON orders (status); CREATE INDEX ON orders (total); CREATE INDEX ON orders (note);
                   CREATE INDEX ON orders (customer_id, created_at); CREATE INDEX ON orders (lower(status), id)";
    [
        ("100,000 rows of 6 kB in TOAST", 100_000, toast),
        ("2M rows with a uuid key", 2_000_000, uuid),
        ("2M rows with eight indexes", 2_000_000, indexes),
        ("2M rows with no key", 2_000_000, "ALTER TABLE orders DROP CONSTRAINT orders_pkey"),
    ]
}

async fn estimate(rig: &Rig<'_>) -> Result<f64> {
    rig.settle().await?;
    let plans = rig.command(&["plan", "--estimate", "--json", CHANGE]).output().await?.stdout;
    let plans: serde_json::Value = serde_json::from_slice(&plans)?;
    Ok(plans[0]["estimated_seconds"].as_f64().ok_or("there is no estimate")?)
}

pub async fn shapes(rig: &Rig<'_>) -> Result {
    for (shape, rows, sql) in table_shapes() {
        workload::create(&rig.pool, rows, false).await?;
        rig.sql(sql).await?;
        race(rig, shape, 3).await?;
    }
    Ok(())
}
