//! What the application's graphs show of a change: the latency of its writes during it, and of its reads after it.

use std::time::{Duration, Instant};

use crate::rig::{Result, Rig, compare, median, state};
use crate::workload::{self, CHANGE, Sample, Writers};
use crate::{chart, speed, stalls};

const ROWS: i32 = 2_000_000;
const PEAK_RATE: u32 = 3000;
/// The writes in a second on a table that outgrows the memory, where each one reads from the disk.
const UNCACHED_RATE: u32 = 1000;
/// How long the writers run before a change, to show their usual latency.
const BEFORE: Duration = Duration::from_secs(3);
/// A lookup by key, an index-only scan, and a range that reads the heap.
const READS: &str = "
    SELECT total FROM orders WHERE id = #; SELECT count(*) FROM orders WHERE id BETWEEN # AND # + 5000;
    SELECT sum(total) FROM orders WHERE customer_id = # % 131072";

/// One change under the writers.
struct Observation {
    seconds: f64,
    worst_stall: f64,
    samples: Vec<Sample>,
}

impl Observation {
    async fn make<T>(rig: &Rig<'_>, rows: i32, change: impl Future<Output = Result<T>>) -> Result<Self> {
        rig.settle().await?;
        let writers = Writers::start(&rig.url, rows, if rows > ROWS { UNCACHED_RATE } else { PEAK_RATE }).await?;
        tokio::time::sleep(BEFORE).await;
        let began = Instant::now();
        change.await?;
        let seconds = began.elapsed().as_secs_f64();
        let report = stalls::stop_and_check(rig, writers).await?;
        Ok(Self { seconds, worst_stall: report.worst.as_secs_f64() * 1000.0, samples: report.samples })
    }

    /// The 99th percentile in milliseconds, of the writes during the change or of those before it.
    fn percentile(&self, is_during: bool) -> f64 {
        let is_counted = |sample: &&Sample| sample.due > BEFORE / 6 && (sample.due >= BEFORE) == is_during;
        let mut latencies: Vec<Duration> =
            self.samples.iter().filter(is_counted).map(|sample| sample.latency).collect();
        latencies.sort();
        latencies[latencies.len() * 99 / 100].as_secs_f64() * 1000.0
    }
}

pub async fn writes(rig: &Rig<'_>) -> Result {
    let runs = std::env::var("RUNS").map_or(Ok(10), |runs| runs.parse())?;
    workload::create(&rig.pool, ROWS, true).await?;
    rig.settle().await?;
    let idle = rig.pgrecast(&["apply", CHANGE]).await?.seconds;
    let mut ours = Vec::new();
    for _ in 0..runs {
        workload::create(&rig.pool, ROWS, true).await?;
        ours.push(Observation::make(rig, ROWS, rig.pgrecast(&["apply", CHANGE])).await?);
    }
    workload::create(&rig.pool, ROWS, true).await?;
    let plain = Observation::make(rig, ROWS, rig.sql(CHANGE)).await?;
    let of_ours = |figure: fn(&Observation) -> f64| Vec::from_iter(ours.iter().map(figure));
    stalls::report_stalls("3000 writes a second", &of_ours(|run| run.worst_stall), "plain ALTER", plain.worst_stall);
    stalls::report_swap(rig, "3000 writes a second").await?;
    let (during, before) = (of_ours(|run| run.percentile(true)), of_ours(|run| run.percentile(false)));
    compare("99th percentile of writes, with queueing", "ms", median(during), "before the change", median(before));
    compare("time under those writers", "s", median(of_ours(|run| run.seconds)), "idle", idle);

    ours.sort_by(|run, other| run.worst_stall.total_cmp(&other.worst_stall));
    let mut curves = vec![("plain ALTER", plain.samples), ("pgrecast", ours.swap_remove(runs / 2).samples)];
    if speed::has_repack(rig).await {
        workload::create(&rig.pool, ROWS, true).await?;
        curves.insert(1, ("pg_repack", Observation::make(rig, ROWS, speed::repack(rig)).await?.samples));
    }
    chart::draw_latencies(&curves, BEFORE)
}

/// Reads a table for ten seconds before the change, and for the ten seconds that follow it.
pub async fn reads(rig: &Rig<'_>) -> Result {
    let microseconds = async || {
        let (mut random, mut times, began) = (fastrand::Rng::with_seed(1), Vec::new(), Instant::now());
        while began.elapsed() < Duration::from_secs(10) {
            times.push(rig.sql(&READS.replace('#', &random.i32(1..ROWS).to_string())).await? * 1e6);
        }
        Result::Ok(times.iter().sum::<f64>() / times.len() as f64)
    };
    workload::create(&rig.pool, ROWS, false).await?;
    rig.settle().await?;
    let before = microseconds().await?;
    rig.pgrecast(&["apply", CHANGE]).await?;
    compare("a mix of reads after the swap", "µs", microseconds().await?, "before the change", before);
    Ok(())
}

/// A table of 100M rows, or of as many as `MILLIONS` says, beside one of a fifth of that size.
pub async fn huge(rig: &Rig<'_>) -> Result {
    let millions: i32 = std::env::var("MILLIONS").map_or(Ok(100), |millions| millions.parse())?;
    let mut times_of_a_row = Vec::new();
    rig.configure("max_wal_size", "'8GB'").await?;
    for millions in [millions / 5, millions] {
        let (rows, mut megabytes) = (millions * 1_000_000, None);
        workload::create(&rig.pool, rows, true).await?;
        let change = async {
            megabytes = rig.pgrecast(&["apply", CHANGE]).await?.megabytes;
            allow_spilling_plans(rig, "off").await
        };
        let run = Observation::make(rig, rows, change).await?;
        allow_spilling_plans(rig, "DEFAULT").await?;
        state(&format!("worst stall, {millions}M rows"), "ms", run.worst_stall);
        let (during, before) = (run.percentile(true), run.percentile(false));
        compare(&format!("99th percentile of writes, {millions}M rows"), "ms", during, "before the change", before);
        megabytes.inspect(|&peak| state(&format!("peak memory, {millions}M rows under writes"), "MB", peak));
        times_of_a_row.push(run.seconds / f64::from(millions));
    }
    let (measure, against) = (format!("time for a row under writes, of {millions}M"), format!("of {}M", millions / 5));
    compare(&measure, "µs", times_of_a_row[1], &against, times_of_a_row[0]);
    rig.configure("max_wal_size", "DEFAULT").await
}

/// The comparison with the control would write both tables to the disk once more, if it sorted or hashed them.
async fn allow_spilling_plans(rig: &Rig<'_>, value: &str) -> Result {
    rig.configure("enable_hashjoin", value).await?;
    rig.configure("enable_sort", value).await
}
