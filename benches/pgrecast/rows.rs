//! Each way to change many rows or their layout, under live checked writes, beside its blocking form.

use crate::rig::{Result, Rig, compare, state};
use crate::stalls::stall;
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
    let (mut run, mut seconds) = (None, 0.0);
    reset(rig).await?;
    let ours = stall(rig, ROWS, 1000, async { rig.pgrecast(command).await.map(|ended| run = Some(ended)) }).await?;
    reset(rig).await?;
    let baseline = stall(rig, ROWS, 1000, async { rig.sql(plain).await.map(|time| seconds = time) }).await?;
    let run = run.ok_or("the command has not run")?;
    compare(&format!("worst stall, {form}"), "ms", ours, "blocking form", baseline);
    compare(&format!("time of {form}"), "s", run.seconds, "blocking form", seconds);
    run.megabytes.inspect(|&peak| state(&format!("peak memory, {form}"), "MB", peak));
    Ok(())
}
