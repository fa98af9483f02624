//! Each way to change many rows or their layout, under live checked writes, beside its blocking form.

use crate::rig::{Result, Rig, compare, median, state};
use crate::stalls::{report_stalls, stall};
use crate::workload;

const ROWS: i32 = 2_000_000;
/// The writers and the control table know nothing of the column `tax`.
const FILL: &str = "UPDATE orders SET tax = total / 5";
const CLUSTER: &str = "CLUSTER orders USING orders_customer_id_idx";
const PARTITION: [&str; 6] = ["partition", "orders", "--range", "id", "--every", "200000"];

pub async fn forms(rig: &Rig<'_>) -> Result {
    duel(rig, "`--batch`", &["apply", "--batch", FILL], FILL).await?;
    duel(rig, "`--rewrite`", &["apply", "--rewrite", FILL], FILL).await?;
    duel(rig, "CLUSTER", &["apply", CLUSTER], CLUSTER).await?;
    reset(rig).await?;
    let script = rig.command(&PARTITION).arg("--dry-run").output().await?.stdout;
    duel(rig, "`partition`", &PARTITION, &String::from_utf8(script)?).await
}

async fn reset(rig: &Rig<'_>) -> Result {
    workload::create(&rig.pool, ROWS, true).await?;
    rig.sql("ALTER TABLE orders ADD tax numeric").await.map(drop)
}

async fn duel(rig: &Rig<'_>, form: &str, command: &[&str], plain: &str) -> Result {
    let (mut stalls, mut runs, mut seconds) = (Vec::new(), Vec::new(), 0.0);
    for _ in 0..3 {
        reset(rig).await?;
        stalls.push(stall(rig, ROWS, 1000, async { rig.pgrecast(command).await.map(|run| runs.push(run)) }).await?);
    }
    reset(rig).await?;
    let baseline = stall(rig, ROWS, 1000, async { rig.sql(plain).await.map(|time| seconds = time) }).await?;
    report_stalls(form, &stalls, "blocking form", baseline);
    compare(&format!("time of {form}"), "s", median(runs.iter().map(|run| run.seconds)), "blocking form", seconds);
    let megabytes = runs.iter().filter_map(|run| run.megabytes).reduce(f64::max);
    megabytes.inspect(|&peak| state(&format!("peak memory, {form}"), "MB", peak));
    Ok(())
}
