//! `pgrecast demo`: the same change under the same load, as plain DDL and online.

use std::time::Instant;

use pgrecast::sandbox::Sandbox;
use pgrecast::{Client, Options, Result};
use sqlx::PgPool;

use super::process::{DONE, FAILED, failure, print, say};
use super::render;

use crate::workload::{self, CHANGE, Writers};

const WRITES_PER_SECOND: u32 = 500;

pub(super) async fn run(rows: i32) -> Result<u8> {
    say("Starting a throwaway PostgreSQL.");
    let server =
        Sandbox::start("shared_buffers = 512MB\nmaintenance_work_mem = 256MB\nmax_wal_size = 4GB").map_err(failure)?;
    let url = server.url("postgres", "postgres");
    let (pool, client) = (PgPool::connect(&url).await?, Client::connect(&url).await?);
    let (mut results, mut is_sound) = (Vec::new(), true);
    for (way, is_online) in [("plain ALTER", false), ("pgrecast", true)] {
        say(&format!(
            "Filling a table with {rows} rows, and changing it by {way} under {WRITES_PER_SECOND} writes a second."
        ));
        workload::create(&pool, rows, true).await?;
        let writers = Writers::start(&url, rows, WRITES_PER_SECOND).await?;
        let began = Instant::now();
        if is_online {
            client.apply(CHANGE, &Options::new()).await?;
        } else {
            sqlx::raw_sql(CHANGE).execute(&pool).await?;
        }
        let (took, report) = (began.elapsed(), writers.stop().await);
        let differing = workload::differing_rows(&pool).await?;
        is_sound &= differing == 0 && report.errors.is_empty();
        let stall = format!("{} ms", report.worst.as_millis());
        results.push([
            way.to_owned(),
            stall,
            format!("{:.1} s", took.as_secs_f64()),
            report.writes.to_string(),
            report.errors.len().to_string(),
            differing.to_string(),
        ]);
    }
    print(&format!(
        "\n{CHANGE}\n\n{}",
        render::table(["", "worst stall", "time", "writes", "failed writes", "rows that differ"], results)
    ))?;
    Ok(if is_sound { DONE } else { FAILED })
}
