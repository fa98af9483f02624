//! What capture, planning, leases and migration folders cost.

use std::path::Path;
use std::time::{Duration, Instant};

use pgrecast::Client;
use pgrecast::lease::Terms;
use sqlx::postgres::PgPoolOptions;
use uuid::Uuid;

use crate::history;
use crate::rig::{self, Result, Rig, compare, median, state};
use crate::workload::{self, CHANGE};

const UPDATES: f64 = 20_000.0;

/// The median rates at which pgbench updates `orders` and its `twin`, in turn.
pub async fn peak_updates(rig: &Rig<'_>, rounds: usize) -> Result<(f64, f64)> {
    let script = tempfile::NamedTempFile::new()?;
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        for (table, rates) in [("orders", &mut ours), ("twin", &mut bare)] {
            let update = format!("UPDATE {table} SET total = total + 1 WHERE id = :id");
            std::fs::write(&script, format!("\\set id random(1, 2000000)\n{update};\n"))?;
            let mut pgbench = rig.tool("pgbench")?;
            pgbench.env("PGOPTIONS", "-c synchronous_commit=off");
            pgbench.args(["-n", "-Mprepared", "-c4", "-j2", "-t5000", "-f"]).arg(script.path()).arg(&rig.url);
            rates.push(UPDATES / rig::run(&mut pgbench).await?.seconds);
        }
    }
    Ok((median(ours), median(bare)))
}

/// One of two like tables is captured while both are updated. Then its log is replayed.
pub async fn capture(rig: &Rig<'_>) -> Result {
    const ROUNDS: usize = 31;
    workload::create(&rig.pool, 2_000_000, false).await?;
    rig.sql("CREATE TABLE twin (LIKE orders INCLUDING ALL); INSERT INTO twin TABLE orders").await?;
    rig.pgrecast(&["apply", "--hold", CHANGE]).await?;
    rig.settle().await?;
    let (peak, bare) = peak_updates(rig, ROUNDS).await?;
    compare("peak updates while captured", "a second", peak, "without", bare);
    let replayed = UPDATES * ROUNDS as f64 / rig.pgrecast(&["cutover", "orders"]).await?.seconds;
    compare("replay, with the cutover", "rows a second", replayed, "peak updates", peak);
    Ok(())
}

pub async fn plan(rig: &Rig<'_>) -> Result {
    workload::create(&rig.pool, 10_000, false).await?;
    for (subject, batches) in [("one table", 0), ("among 10,000 tables", 100)] {
        for batch in 0..batches {
            let table = |n: u32| format!("CREATE TABLE t{batch}_{n} (id serial PRIMARY KEY, note text);");
            rig.sql(&(0..100).map(table).collect::<String>()).await?;
        }
        rig.settle().await?;
        let (mut ours, mut psql) = (Vec::new(), Vec::new());
        for _ in 0..11 {
            ours.push(rig.pgrecast(&["plan", CHANGE]).await?.seconds * 1000.0);
            psql.push(rig::run(rig.tool("psql")?.args(["-Xc", "\\d orders", &rig.url])).await?.seconds * 1000.0);
        }
        compare(&format!("`plan`, {subject}"), "ms", median(ours), "psql's `\\d`", median(psql));
    }
    // One transaction cannot lock so many tables.
    for batch in 0..100 {
        rig.sql(&(0..100).map(|n| format!("DROP TABLE t{batch}_{n};")).collect::<String>()).await?;
    }
    Ok(())
}

/// The median time of three runs.
async fn seconds(rig: &Rig<'_>, arguments: &[&str]) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..3 {
        times.push(rig.pgrecast(arguments).await?.seconds);
    }
    Ok(median(times))
}

/// Planning, where a script is long or a table wide.
pub async fn scripts(rig: &Rig<'_>) -> Result {
    workload::create(&rig.pool, 10_000, false).await?;
    let (script, folder) = (tempfile::NamedTempFile::new()?, tempfile::tempdir()?);
    std::fs::write(&script, (0..500).map(|n| format!("ALTER TABLE orders ADD c{n} int;\n")).collect::<String>())?;
    let ours = seconds(rig, &["plan", "--file", &script.path().to_string_lossy()]).await?;
    let psql = rig::run(rig.tool("psql")?.arg("-Xqf").arg(script.path()).arg(&rig.url)).await?.seconds;
    compare("`plan`, 500 ADD COLUMNs", "s", ours, "psql runs them", psql);
    let fresh = Rig::new(rig.server, "widened").await?;
    workload::create(&fresh.pool, 10_000, false).await?;
    let ours = fresh.pgrecast(&["apply", "--file", &script.path().to_string_lossy()]).await?.seconds;
    compare("`apply`, 500 ADD COLUMNs", "s", ours, "psql", psql);

    let mut times = Vec::new();
    for count in [1_000_000, 10_000] {
        std::fs::write(&script, "INSERT INTO orders (customer_id) VALUES (1);\n".repeat(count))?;
        times.push(seconds(rig, &["plan", "--file", &script.path().to_string_lossy()]).await?);
    }
    compare("`plan`, 1,000,000 INSERTs", "s", times[0], "10,000", times[1]);

    let mut times = Vec::new();
    for count in [1000, 100] {
        let columns: String = (0..count).map(|n| format!(", c{n} int DEFAULT {n}")).collect();
        rig.sql(&format!("CREATE TABLE wide_{count} (id int PRIMARY KEY{columns})")).await?;
        times.push(1000.0 * seconds(rig, &["plan", &format!("ALTER TABLE wide_{count} ALTER c1 TYPE bigint")]).await?);
    }
    compare("`plan`, 1,000 columns with defaults", "ms", times[0], "100 columns", times[1]);

    history::generate(folder.path(), 149);
    let path = std::env::var("FOLDER").unwrap_or(folder.path().to_string_lossy().into_owned());
    let empty = Rig::new(rig.server, "planned").await?;
    let ours = seconds(&empty, &["migrate", "--dry-run", &path]).await?;
    compare(
        "`migrate --dry-run`, 149 files",
        "s",
        ours,
        "`migrate`",
        empty.pgrecast(&["migrate", &path]).await?.seconds,
    );
    Ok(())
}

async fn rate(mut operation: impl AsyncFnMut() -> Result) -> Result<f64> {
    let (began, mut count) = (Instant::now(), 0.0);
    while began.elapsed() < Duration::from_millis(500) {
        operation().await?;
        count += 1.0;
    }
    Ok(count / began.elapsed().as_secs_f64())
}

pub async fn locks(rig: &Rig<'_>) -> Result {
    const UPSERT: &str = "INSERT INTO bare VALUES ('key', $1, now() + interval '30 s') ON CONFLICT (key)
        DO UPDATE SET holder = $1, expires_at = excluded.expires_at WHERE bare.expires_at < now() RETURNING holder";
    rig.sql("CREATE TABLE bare (key text PRIMARY KEY, holder uuid, expires_at timestamptz)").await?;
    let locks = Client::connect(&rig.url).await?.locks().await?;
    let pool = PgPoolOptions::new().test_before_acquire(false).connect(&rig.url).await?;
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..11 {
        ours.push(rate(async || Ok(locks.acquire("key", &Terms::new()).await?.release().await?)).await?);
        let by_hand = async || {
            let holder = Uuid::new_v4();
            sqlx::query(UPSERT).bind(holder).fetch_one(&pool).await?;
            sqlx::query("DELETE FROM bare WHERE key = 'key' AND holder = $1").bind(holder).execute(&pool).await?;
            Ok(())
        };
        bare.push(rate(by_hand).await?);
    }
    compare("acquire and release a lock", "a second", median(ours), "upsert and delete", median(bare));
    Ok(())
}

/// Runs the files with psql and the folder with `migrate`, in turn, each into an empty schema.
async fn migrate(rig: &Rig<'_>, measure: &str, folder: &Path, files: &[impl AsRef<Path>], rounds: usize) -> Result {
    let (mut ours, mut plain) = (Vec::new(), Vec::new());
    for round in 0..rounds {
        let empty = async |way: &str| Rig::new(rig.server, &format!("{way}_{}_{round}", files.len())).await;
        let (theirs, mut psql) = (empty("psql").await?, rig.tool("psql")?);
        psql.args(["-Xq", "-vON_ERROR_STOP=1", &theirs.url]);
        psql.args(files.iter().flat_map(|file| [Path::new("-f"), file.as_ref()]));
        plain.push(rig::run(&mut psql).await?.seconds);
        ours.push(empty("ours").await?.pgrecast(&["migrate", &folder.to_string_lossy()]).await?.seconds);
    }
    compare(measure, "s", median(ours), "psql", median(plain));
    Ok(())
}

pub async fn history(rig: &Rig<'_>) -> Result {
    let folder = tempfile::tempdir()?;
    migrate(rig, "`migrate`, 300 files", folder.path(), &history::generate(folder.path(), 300), 5).await
}

/// A schema as pg_dump writes it: tables first, and their keys and indexes after.
pub async fn dump(rig: &Rig<'_>) -> Result {
    let columns: String = (0..60)
        .map(|n| format!(",\n    column_{n} character varying(200) DEFAULT 'none'::character varying"))
        .collect();
    let table = |n: u32| format!("CREATE TABLE public.t{n} (\n    id integer NOT NULL{columns}\n);\n");
    let keys = |n: u32| {
        format!("ALTER TABLE ONLY public.t{n} ADD PRIMARY KEY (id);\nCREATE INDEX ON public.t{n} (column_0);\n")
    };
    let sql: String = (0..2400).map(table).chain((0..2400).map(keys)).collect();
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, &sql)?;
    let path = file.path().to_string_lossy();
    let theirs = Rig::new(rig.server, "restored").await?;
    let psql = rig::run(rig.tool("psql")?.args(["-Xq", "-vON_ERROR_STOP=1", "-f", &path, &theirs.admin_url])).await?;
    let ours = Rig::new(rig.server, "applied").await?.pgrecast(&["apply", "--file", &path]).await?;
    let measure = format!("`apply`, a schema of {:.0} MB", sql.len() as f64 / 1e6);
    compare(&measure, "s", ours.seconds, "psql", psql.seconds);
    ours.megabytes.inspect(|&peak| state(&format!("peak memory, {measure}"), "MB", peak));
    Ok(())
}
