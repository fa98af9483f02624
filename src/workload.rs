//! The table and the writers of the demo, the fault tests and the benchmarks.
//!
//! Each write goes to `orders` and, in the same transaction, to `control`, which is never altered.
//! A lost or doubled write therefore shows as a difference between the two.

use std::time::{Duration, Instant};

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, PgPool};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub const CHANGE: &str = "ALTER TABLE orders ALTER COLUMN id TYPE bigint";
const CONNECTIONS: i32 = 4;

/// Makes the tables afresh.
pub async fn create(pool: &PgPool, rows: i32, with_control: bool) -> sqlx::Result<()> {
    let control = "CREATE TABLE control WITH (autovacuum_enabled = off) AS TABLE orders; ALTER TABLE control ADD PRIMARY KEY (id); ANALYZE control";
    let sql = format!(
        "DROP TABLE IF EXISTS orders, control;
         CREATE TABLE orders (id serial, customer_id int, status text, total numeric(12,2), created_at timestamptz, note text);
         INSERT INTO orders (customer_id, status, total, created_at, note)
         SELECT hashint4(n) & 131071, (ARRAY['new', 'paid', 'sent'])[1 + n % 3], n % 100000 / 100.0,
                timestamptz '2024-01-01 UTC' + n * interval '1 s', repeat(md5(n::text), 2)
         FROM generate_series(1, {rows}) n;
         ALTER TABLE orders ADD PRIMARY KEY (id); CREATE INDEX ON orders (customer_id); CREATE INDEX ON orders (created_at);
         {}",
        if with_control { control } else { "" }
    );
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(pool).await?;
    sqlx::raw_sql("VACUUM ANALYZE orders").execute(pool).await.map(drop)
}

pub async fn differing_rows(pool: &PgPool) -> sqlx::Result<i64> {
    let sql = "SELECT count(*) FROM orders o FULL JOIN control c ON o.id = c.id
               WHERE (o.id, o.customer_id, o.status, o.total, o.created_at, o.note)
                   IS DISTINCT FROM (c.id, c.customer_id, c.status, c.total, c.created_at, c.note)";
    sqlx::query_scalar(sql).fetch_one(pool).await
}

#[derive(Debug, Default)]
pub struct Report {
    pub writes: u64,
    /// The slowest transaction.
    pub worst: Duration,
    pub errors: Vec<sqlx::Error>,
    pub samples: Vec<Sample>,
}

/// One write.
#[derive(Debug)]
#[allow(dead_code, reason = "only the benchmarks read it")]
pub struct Sample {
    /// When it was to begin, counted from the first.
    pub due: Duration,
    /// From then until its end, so that a write which queues behind another counts as slow too.
    pub latency: Duration,
}

impl Report {
    pub fn merge(mut self, mut other: Self) -> Self {
        self.errors.append(&mut other.errors);
        self.samples.append(&mut other.samples);
        Self { writes: self.writes + other.writes, worst: self.worst.max(other.worst), ..self }
    }
}

/// Picks a statement, whose parameter is the id of a row.
type Choice = fn(&mut fastrand::Rng) -> &'static str;

pub struct Writers {
    stop: CancellationToken,
    tasks: JoinSet<Report>,
}

impl Writers {
    pub async fn start(url: &str, rows: i32, per_second: u32) -> sqlx::Result<Self> {
        Self::start_with(url, rows, per_second, choose_write).await
    }

    /// Commits do not wait for the disk, so that a stall is the change's doing.
    pub async fn start_with(url: &str, rows: i32, per_second: u32, choose: Choice) -> sqlx::Result<Self> {
        let options = url.parse::<PgConnectOptions>()?.options([("synchronous_commit", "off")]);
        let mut writers = Self { stop: CancellationToken::new(), tasks: JoinSet::new() };
        let period = Duration::from_secs(CONNECTIONS as u64) / per_second;
        for lane in 0..CONNECTIONS {
            let pool = PgPoolOptions::new().max_connections(1).test_before_acquire(false);
            let pool = pool.acquire_timeout(Duration::from_secs(1)).connect_with(options.clone()).await?;
            writers.tasks.spawn(write(pool, lane, rows, choose, period, writers.stop.clone()));
        }
        Ok(writers)
    }

    pub async fn stop(self) -> Report {
        self.stop.cancel();
        self.tasks.join_all().await.into_iter().fold(Report::default(), Report::merge)
    }
}

fn choose_write(random: &mut fastrand::Rng) -> &'static str {
    match random.u8(..20) {
        0..9 => "WITH o AS (UPDATE orders SET total = total + 1, status = 'paid' WHERE id = $1) UPDATE control SET total = total + 1, status = 'paid' WHERE id = $1",
        9..11 => "WITH o AS (UPDATE orders SET note = NULL WHERE id = $1) UPDATE control SET note = NULL WHERE id = $1",
        11 => "WITH o AS (UPDATE orders SET id = -id WHERE id = $1) UPDATE control SET id = -id WHERE id = $1",
        12..14 => "WITH o AS (DELETE FROM orders WHERE id = $1) DELETE FROM control WHERE id = $1",
        _ => "WITH o AS (INSERT INTO orders (customer_id, status, total, created_at, note) VALUES ($1, 'new', 1, now(), 'fresh') RETURNING *)
              INSERT INTO control SELECT id, customer_id, status, total, created_at, note FROM o",
    }
}

/// Each lane has rows of its own, so that writers never wait for each other.
async fn write(
    pool: PgPool,
    lane: i32,
    rows: i32,
    choose: Choice,
    period: Duration,
    stop: CancellationToken,
) -> Report {
    let (mut random, mut report) = (fastrand::Rng::with_seed(lane as u64), Report::default());
    let (mut ticks, first) = (tokio::time::interval(period), Instant::now());
    while !stop.is_cancelled() {
        let due = ticks.tick().await.into_std();
        let sql = choose(&mut random);
        let (id, began) = (1 + lane + CONNECTIONS * random.i32(0..rows / CONNECTIONS), Instant::now());
        match sqlx::query(sql).bind(id).execute(&pool).await {
            Ok(_) => report.writes += 1,
            Err(error) => report.errors.push(error),
        }
        report.worst = report.worst.max(began.elapsed());
        report.samples.push(Sample { due: due.saturating_duration_since(first), latency: due.elapsed() });
    }
    report
}
