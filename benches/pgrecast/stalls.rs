//! The slowest write while a change runs, beside that under plain DDL. A run fails if a write does,
//! or if a row ends up different from the control table's.

use std::time::Duration;

use crate::rig::{Result, Rig, compare, median, state};
use crate::workload::{self, CHANGE, Report, Writers};

const ROWS: i32 = 2_000_000;

/// The worst stall in milliseconds.
pub async fn stall<T>(
    rig: &Rig<'_>,
    rows: i32,
    per_second: u32,
    change: impl Future<Output = Result<T>>,
) -> Result<f64> {
    rig.settle().await?;
    let writers = Writers::start(&rig.url, rows, per_second).await?;
    change.await?;
    Ok(stop_and_check(rig, writers).await?.worst.as_secs_f64() * 1000.0)
}

pub async fn stop_and_check(rig: &Rig<'_>, writers: Writers) -> Result<Report> {
    let (report, differing) = (writers.stop().await, workload::differing_rows(&rig.pool).await?);
    if differing > 0 || report.writes == 0 || !report.errors.is_empty() {
        return Err(format!(
            "{differing} rows differ after {} writes and these errors: {:?}",
            report.writes, report.errors
        )
        .into());
    }
    Ok(report)
}

/// `setup` follows the making of the tables, each time. `plain` is what the command replaces.
async fn duel(
    rig: &Rig<'_>,
    (rows, per_second): (i32, u32),
    setup: &str,
    plain: &str,
    command: &[&str],
) -> Result<[f64; 2]> {
    let reset = async || {
        rig.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").await?;
        workload::create(&rig.pool, rows, true).await?;
        rig.sql(setup).await
    };
    reset().await?;
    let baseline = stall(rig, rows, per_second, rig.sql(plain)).await?;
    reset().await?;
    Ok([stall(rig, rows, per_second, rig.pgrecast(command)).await?, baseline])
}

pub async fn report_swap(rig: &Rig<'_>, subject: &str) -> Result {
    let sql = "SELECT date_part('epoch', held) * 1000 FROM recast.events WHERE detail LIKE '%to swap' ORDER BY id DESC LIMIT 1";
    state(&format!("strong lock held, {subject}"), "ms", sqlx::query_scalar(sql).fetch_one(&rig.pool).await?);
    Ok(())
}

/// Of several runs it gives the median too, since one pause of the disk makes a run's worst stall.
pub fn report_stalls(subject: &str, stalls: &[f64], baseline: &str, theirs: f64) {
    compare(&format!("worst stall, {subject}"), "ms", median(stalls.iter().copied()), baseline, theirs);
    if stalls.len() > 1 {
        let worst = stalls.iter().copied().fold(0.0, f64::max);
        state(&format!("worst of all {} runs, {subject}", stalls.len()), "ms", worst);
    }
}

pub async fn live(rig: &Rig<'_>) -> Result {
    let [ours, plain] = duel(rig, (ROWS, 1000), "", CHANGE, &["apply", CHANGE]).await?;
    report_stalls("1000 writes a second", &[ours], "plain ALTER", plain);
    report_swap(rig, "1000 writes a second").await
}

/// A monitor keeps the old table in step. The change rounds a column and drops another, so old values must be kept.
pub async fn revert(rig: &Rig<'_>) -> Result {
    let change = format!("{CHANGE}, ALTER total TYPE numeric(14,3), DROP origin");
    let mut seconds = Vec::new();
    for rows in [ROWS / 10, ROWS] {
        workload::create(&rig.pool, rows, true).await?;
        rig.sql("ALTER TABLE orders ADD origin int DEFAULT 1").await?;
        rig.pgrecast(&["apply", &change, "--keep-old", "1h"]).await?;
        let _monitor = rig.command(&["monitor"]).kill_on_drop(true).spawn()?;
        let go_back = async {
            tokio::time::sleep(Duration::from_secs(5)).await;
            seconds.push(rig.pgrecast(&["revert", "orders"]).await?.seconds);
            Result::Ok(())
        };
        let ours = stall(rig, rows, 1000, go_back).await?;
        if rows == ROWS {
            let plain = stall(rig, rows, 1000, rig.sql(&change)).await?;
            compare("worst stall, `revert`", "ms", ours, "plain ALTER", plain);
        }
    }
    compare("time of `revert`, 2M rows", "s", seconds[1], "200,000 rows", seconds[0]);
    Ok(())
}

pub async fn partitions(rig: &Rig<'_>) -> Result {
    for (count, rows) in [(200, ROWS), (250, 2_500), (1000, 10_000)] {
        let partition = |n: u32| {
            format!("CREATE TABLE orders_{n} PARTITION OF orders FOR VALUES WITH (MODULUS {count}, REMAINDER {n});")
        };
        let setup = format!(
            "ALTER TABLE orders RENAME TO whole; CREATE TABLE orders (LIKE whole INCLUDING ALL) PARTITION BY HASH (id); {}
             INSERT INTO orders TABLE whole; ALTER SEQUENCE orders_id_seq OWNED BY orders.id; DROP TABLE whole",
            (0..count).map(partition).collect::<String>()
        );
        let change = "ALTER TABLE orders ALTER total TYPE numeric(14,3)";
        // Plain ALTER syncs each small partition's new files, which would flatter the ratio.
        let (per_second, fsync) = if rows == ROWS { (1000, "on") } else { (100, "off") };
        rig.configure("fsync", fsync).await?;
        let [ours, plain] = duel(rig, (rows, per_second), &setup, change, &["apply", change]).await?;
        let subject = format!("{count} partitions of {} rows", rows.unsigned_abs() / count);
        compare(&format!("worst stall, {subject}"), "ms", ours, "plain ALTER", plain);
        report_swap(rig, &subject).await?;
    }
    rig.configure("fsync", "DEFAULT").await
}

/// The writers' deletes and changes of key cascade, so that all three tables are written.
pub async fn widen(rig: &Rig<'_>) -> Result {
    let views = "CREATE VIEW paid AS SELECT id, total FROM orders WHERE status = 'paid';
                 CREATE VIEW paid_lines AS SELECT id, line FROM paid JOIN items ON order_id = id;
                 CREATE MATERIALIZED VIEW sizes AS SELECT id, count(*) FROM paid_lines GROUP BY id;
                 CREATE POLICY visible ON orders USING (id <> 0);";
    let follows = "ON UPDATE CASCADE ON DELETE CASCADE";
    let setup = format!(
        "ALTER TABLE orders ADD replaces_id int REFERENCES orders {follows}; CREATE INDEX ON orders (replaces_id);
         CREATE TABLE items AS SELECT id AS order_id, 1 AS line FROM orders;
         ALTER TABLE items ADD PRIMARY KEY (order_id, line), ADD FOREIGN KEY (order_id) REFERENCES orders {follows};
         CREATE TABLE returns AS SELECT * FROM items WHERE order_id % 5 = 0;
         ALTER TABLE returns ADD PRIMARY KEY (order_id, line), ADD FOREIGN KEY (order_id, line) REFERENCES items {follows};
         CREATE TRIGGER quiet BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
         GRANT SELECT ON orders TO PUBLIC; DROP PUBLICATION IF EXISTS feed; CREATE PUBLICATION feed FOR TABLE orders; {views}"
    );
    let by_hand = format!(
        "LOCK orders, items, returns; DROP VIEW paid CASCADE; DROP POLICY visible ON orders; {CHANGE}, ALTER replaces_id TYPE bigint;
         ALTER TABLE items ALTER order_id TYPE bigint; ALTER TABLE returns ALTER order_id TYPE bigint;
         ALTER SEQUENCE orders_id_seq AS bigint; {views}"
    );
    let [ours, plain] = duel(rig, (ROWS, 1000), &setup, &by_hand, &["widen", "orders.id", "--rebuild-views"]).await?;
    compare("worst stall, `widen` of three tables", "ms", ours, "by hand", plain);
    report_swap(rig, "`widen` of three tables").await
}

pub async fn recipes(rig: &Rig<'_>) -> Result {
    workload::create(&rig.pool, ROWS, true).await?;
    rig.sql(&format!(
        "CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO customers SELECT generate_series(0, {ROWS})"
    ))
    .await?;
    let add = |constraint: &str| format!("ALTER TABLE orders ADD CONSTRAINT extra {constraint}");
    let (drop, index) = ("ALTER TABLE orders DROP CONSTRAINT extra", "CREATE INDEX extra ON orders (total)");
    let recipes = [
        ("CREATE INDEX", index.to_owned(), "DROP INDEX extra"),
        ("REINDEX", "REINDEX TABLE orders".to_owned(), ""),
        ("DROP INDEX", "DROP INDEX orders_created_at_idx".to_owned(), "CREATE INDEX ON orders (created_at)"),
        ("CHECK", add("CHECK (total >= 0)"), drop),
        ("FOREIGN KEY", add("FOREIGN KEY (customer_id) REFERENCES customers"), drop),
        (
            "SET NOT NULL",
            "ALTER TABLE orders ALTER status SET NOT NULL".to_owned(),
            "ALTER TABLE orders ALTER status DROP NOT NULL",
        ),
        ("UNIQUE", add("UNIQUE (id, total)"), drop),
        (
            "PRIMARY KEY",
            "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id, created_at)".to_owned(),
            "ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id), ALTER created_at DROP NOT NULL",
        ),
    ];
    for (name, change, undo) in recipes {
        let ours = stall(rig, ROWS, 1000, rig.pgrecast(&["apply", &change])).await?;
        rig.sql(undo).await?;
        // Some are over before the first write.
        let plain = stall(rig, ROWS, 1000, rig.sql(&format!("SELECT pg_sleep(0.1); {change}"))).await?;
        rig.sql(undo).await?;
        compare(&format!("worst stall, {name}"), "ms", ours, "plain DDL", plain);
    }
    Ok(())
}

/// For eight seconds, the table is never free of a slow query or an idle transaction, and autovacuum crawls over it.
pub async fn slow_readers(rig: &Rig<'_>) -> Result {
    let rows = 200_000;
    let read = async |delay: u64| {
        tokio::time::sleep(Duration::from_millis(delay)).await;
        for _ in 0..8 {
            rig.sql("SELECT pg_sleep(1) FROM orders LIMIT 1").await?;
        }
        Result::Ok(())
    };
    let idle = async || {
        let mut transaction = rig.pool.begin().await?;
        sqlx::raw_sql("SELECT FROM orders LIMIT 1").execute(&mut *transaction).await?;
        tokio::time::sleep(Duration::from_secs(4)).await;
        Result::Ok(transaction.commit().await?)
    };
    rig.configure("autovacuum_naptime", "1").await?;
    let mut stalls = Vec::new();
    for is_online in [true, false] {
        workload::create(&rig.pool, rows, true).await?;
        let change = async {
            tokio::time::sleep(Duration::from_millis(1500)).await;
            if is_online { rig.pgrecast(&["apply", CHANGE]).await.map(drop) } else { rig.sql(CHANGE).await.map(drop) }
        };
        rig.sql("ALTER TABLE orders SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_cost_limit = 1)")
            .await?;
        stalls.push(stall(rig, rows, 1000, async { tokio::try_join!(read(0), read(500), idle(), change) }).await?);
    }
    rig.configure("autovacuum_naptime", "DEFAULT").await?;
    compare("worst stall, behind slow queries and autovacuum", "ms", stalls[0], "plain ALTER", stalls[1]);
    Ok(())
}
