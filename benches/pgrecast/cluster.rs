//! A Citus coordinator with two workers, and writers on two of them. The tests use it too.

use std::io;

use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool};

use crate::sandbox::{self, Sandbox};
use crate::workload::{Report, Writers};

pub const CHANGE: &str = "ALTER TABLE orders ALTER COLUMN customer_id TYPE bigint";
/// The nodes reach each other by TCP. A move needs logical replication.
const SETTINGS: &str = "shared_preload_libraries = citus\nlisten_addresses = localhost\nwal_level = logical
    max_connections = 200\ncitus.recover_2pc_interval = 1s";

pub struct Cluster {
    /// The coordinator comes first.
    pub nodes: [Sandbox; 3],
}

impl Cluster {
    /// `None` where the extension is not installed.
    pub async fn start(settings: &str) -> io::Result<Option<Self>> {
        let libraries =
            std::process::Command::new(sandbox::programs()?.join("pg_config")).arg("--pkglibdir").output()?;
        if !std::path::Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).join("citus.so").exists() {
            return Ok(None);
        }
        let node = || Sandbox::start(&format!("{SETTINGS}\n{settings}"));
        let cluster = Self { nodes: [node()?, node()?, node()?] };
        cluster.join().await.map_err(io::Error::other)?;
        Ok(Some(cluster))
    }

    async fn join(&self) -> sqlx::Result<()> {
        for (number, node) in self.nodes.iter().enumerate() {
            let function = if number == 0 { "citus_set_coordinator_host" } else { "citus_add_node" };
            self.run(number, "CREATE EXTENSION citus").await?;
            self.run(0, &format!("SELECT {function}('localhost', {})", node.port)).await?;
        }
        self.run(0, "CREATE ROLE app LOGIN").await?;
        self.run(0, "GRANT CREATE ON DATABASE postgres TO app").await?;
        self.run(0, "GRANT CREATE ON SCHEMA public TO app").await
    }

    /// As a superuser.
    pub async fn run(&self, node: usize, sql: &str) -> sqlx::Result<()> {
        let mut connection = PgConnection::connect(&self.nodes[node].url("postgres", "postgres")).await?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.map(drop)
    }

    /// As the tables' owner, who is no superuser.
    pub fn url(&self, node: usize) -> String {
        self.nodes[node].url("app", "postgres")
    }

    /// Makes the tables of [`workload`](crate::workload) afresh, distributed by their key.
    pub async fn create_orders(&self, rows: i32, shards: u32) -> sqlx::Result<()> {
        let statements = [
            "DROP TABLE IF EXISTS orders, control".to_owned(),
            "CREATE TABLE orders (id bigserial PRIMARY KEY, customer_id int, status text, total numeric(12,2),
                                  created_at timestamptz, note text)"
                .to_owned(),
            "CREATE TABLE control (LIKE orders INCLUDING INDEXES)".to_owned(),
            format!("SELECT create_distributed_table('orders', 'id', colocate_with => 'none', shard_count => {shards})"),
            "SELECT create_distributed_table('control', 'id', colocate_with => 'orders')".to_owned(),
            format!(
                "INSERT INTO orders (customer_id, status, total, created_at, note)
                 SELECT hashint4(n) & 131071, 'new', n % 100000 / 100.0, timestamptz '2024-01-01 UTC' + n * interval '1 s',
                        repeat(md5(n::text), 2)
                 FROM generate_series(1, {rows}) n"
            ),
            "INSERT INTO control TABLE orders".to_owned(),
            "CREATE INDEX ON orders (customer_id)".to_owned(),
            "CREATE INDEX ON orders (created_at)".to_owned(),
            "VACUUM ANALYZE orders, control".to_owned(),
        ];
        let pool = PgPool::connect(&self.url(0)).await?;
        for sql in statements {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&pool).await?;
        }
        Ok(())
    }

    /// Half of the writes go through the coordinator, and half through the first worker.
    pub async fn start_writers(&self, rows: i32, per_second: u32) -> sqlx::Result<[Writers; 2]> {
        let on = async |node: usize| Writers::start_with(&self.url(node), rows, per_second / 2, choose_write).await;
        Ok([on(0).await?, on(1).await?])
    }
}

pub async fn stop([first, second]: [Writers; 2]) -> Report {
    let (first, second) = tokio::join!(first.stop(), second.stop());
    first.merge(second)
}

fn choose_write(random: &mut fastrand::Rng) -> &'static str {
    match random.u8(..10) {
        0..6 => "WITH o AS (UPDATE orders SET total = total + 1 WHERE id = $1) UPDATE control SET total = total + 1 WHERE id = $1",
        6 => "WITH o AS (DELETE FROM orders WHERE id = $1) DELETE FROM control WHERE id = $1",
        _ => "WITH o AS (INSERT INTO orders (customer_id, status, total, created_at) VALUES ($1, 'new', 1, now())
                         RETURNING id, created_at)
              INSERT INTO control (id, customer_id, status, total, created_at) SELECT id, $1, 'new', 1, created_at FROM o",
    }
}
