//! Fills a new column from a parent table while both are written, beside the blocking block.

use crate::rig::{Result, Rig, compare, median};
use crate::stalls::report_stalls;
use crate::workload::Writers;

const PARENTS: i32 = 100_000;
const SETUP: &str = "DROP TABLE IF EXISTS child, parent;
    CREATE TABLE parent AS SELECT id, id % 97 AS rate, id % 97 AS at_swap FROM generate_series(1, 100000) id;
    CREATE TABLE child AS SELECT id, 1 + id % 100000 AS parent_id, md5(id::text) AS note FROM generate_series(1, 2000000) id;
    ALTER TABLE parent ADD PRIMARY KEY (id); ALTER TABLE child ADD PRIMARY KEY (id); CREATE INDEX ON child (parent_id)";
const FILL: &str = "BEGIN; ALTER TABLE child ADD rate int; UPDATE child SET rate = p.rate FROM parent p WHERE p.id = child.parent_id; COMMIT";
const DIFFERING: &str =
    "SELECT count(*) FROM child c JOIN parent p ON p.id = parent_id WHERE c.rate IS DISTINCT FROM p.at_swap";

/// A write to a parent holds the child table, and so knows on which side of the change it is. Only those before it move `at_swap`.
fn choose_write(random: &mut fastrand::Rng) -> &'static str {
    match random.bool() {
        true => "UPDATE child SET note = 'written' WHERE id = $1 * 20",
        false => {
            "UPDATE parent SET rate = rate + 1, at_swap = at_swap + (SELECT (NOT to_jsonb(c) ? 'rate')::int FROM child c WHERE c.id = 1) WHERE id = $1"
        }
    }
}

pub async fn fill(rig: &Rig<'_>) -> Result {
    let (mut plain, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..std::env::var("RUNS").map_or(Ok(3), |runs| runs.parse())? {
        plain.push(under_writes(rig, rig.sql(FILL)).await?);
        ours.push(under_writes(rig, async { Ok(rig.pgrecast(&["apply", FILL]).await?.seconds) }).await?);
    }
    let (plain_stalls, plain_times): (Vec<f64>, Vec<f64>) = plain.into_iter().unzip();
    let (stalls, times): (Vec<f64>, Vec<f64>) = ours.into_iter().unzip();
    report_stalls("fill from a parent", &stalls, "blocking block", median(plain_stalls));
    compare("time of a fill from a parent", "s", median(times), "blocking block", median(plain_times));
    Ok(())
}

async fn under_writes(rig: &Rig<'_>, change: impl Future<Output = Result<f64>>) -> Result<(f64, f64)> {
    rig.sql(SETUP).await?;
    rig.settle().await?;
    let writers = Writers::start_with(&rig.url, PARENTS, 2000, choose_write).await?;
    let seconds = change.await?;
    let report = writers.stop().await;
    let differing: i64 = sqlx::query_scalar(DIFFERING).fetch_one(&rig.pool).await?;
    if differing > 0 || report.writes == 0 || !report.errors.is_empty() {
        return Err(format!(
            "{differing} rows differ after {} writes and these errors: {:?}",
            report.writes, report.errors
        )
        .into());
    }
    Ok((report.worst.as_secs_f64() * 1000.0, seconds))
}
