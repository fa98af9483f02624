//! The server that the tests share: `PGRECAST_TEST_URL`, or else a local one, or else a container.

use std::sync::{Arc, Weak};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use testcontainers_modules::postgres::Postgres;
use testcontainers_modules::testcontainers::runners::AsyncRunner;
use testcontainers_modules::testcontainers::{ContainerAsync, ImageExt};
use tokio::sync::Mutex;

use crate::sandbox::{self, Sandbox};

pub const PASSWORD: &str = "pgrecast-test";
/// Autovacuum would take locks and snapshots at moments that a test does not choose.
const SETTINGS: &str = "fsync = off\nmax_connections = 400\nshared_buffers = 256MB\nautovacuum = off";

pub struct Server {
    pub url: String,
    _local: Option<Sandbox>,
    _container: Option<ContainerAsync<Postgres>>,
}

impl Server {
    /// It runs for as long as any test uses it.
    pub async fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Server>> = Mutex::const_new(Weak::new());
        let mut shared = SHARED.lock().await;
        if let Some(server) = shared.upgrade() {
            return server;
        }
        let server = Arc::new(Self::start().await);
        let mut admin = PgConnection::connect(&server.url).await.unwrap();
        for role in ["app_owner", "app_writer", "app_reader"] {
            let sql = format!(
                "DO $$ BEGIN CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; EXCEPTION WHEN duplicate_object THEN END $$"
            );
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await.unwrap();
        }
        *shared = Arc::downgrade(&server);
        server
    }

    async fn start() -> Self {
        if let Ok(url) = std::env::var("PGRECAST_TEST_URL") {
            return Self { url, _local: None, _container: None };
        }
        if sandbox::programs().is_ok() {
            let local = Sandbox::start(SETTINGS).unwrap();
            return Self { url: local.url("postgres", "postgres"), _local: Some(local), _container: None };
        }
        let image = Postgres::default().with_tag("17").with_cmd(["-c", "fsync=off", "-c", "max_connections=400"]);
        let container =
            image.start().await.expect("the tests need PGRECAST_TEST_URL, PostgreSQL's programs, or Docker");
        let (host, port) = (container.get_host().await.unwrap(), container.get_host_port_ipv4(5432).await.unwrap());
        Self {
            url: format!("postgres://postgres:postgres@{host}:{port}/postgres"),
            _local: None,
            _container: Some(container),
        }
    }

    /// Drops a test's database. The tests make over a thousand, which would fill the memory that a local server lives in.
    pub fn forget(&self, database_url: &str) {
        let name = url::Url::parse(database_url).unwrap().path()[1..].to_owned();
        let psql = sandbox::programs().map_or("psql".into(), |directory| directory.join("psql"));
        let _ = std::process::Command::new(psql)
            .args([&self.url, "-Xqc", &format!("DROP DATABASE {name} WITH (FORCE)")])
            .output();
    }
}
