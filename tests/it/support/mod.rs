//! A database for each test, and ways to watch it.

mod process;
mod proxy;
mod server;

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pgrecast::{Client, Options};
use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgPool, Row};
use tempfile::TempDir;
use url::Url;

pub use process::{Ended, Process};
pub use proxy::{Fault, Proxy};
use server::Server;

use crate::sandbox::{self, Sandbox};

/// Only a test that has gone wrong waits this long.
const PATIENCE: Duration = Duration::from_secs(240);

pub const SMALL_TABLE: &str = "CREATE TABLE t (id serial PRIMARY KEY, n int, note text);
    INSERT INTO t (n, note) SELECT g, 'row ' || g FROM generate_series(1, 1000) g;";
pub const WIDEN: &str = "ALTER TABLE t ALTER n TYPE bigint";
pub const IS_WIDE: &str =
    "(SELECT atttypid = 'bigint'::regtype FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'n')";

pub struct Db {
    /// As a superuser.
    pub url: String,
    pub pool: PgPool,
    server: Option<Arc<Server>>,
}

impl Db {
    /// A new database on the shared server.
    pub async fn new(setup: &str) -> Self {
        Self::from_template("template0", setup).await
    }

    pub async fn from_template(template: &str, setup: &str) -> Self {
        let server = Server::shared().await;
        let name = format!("pgrecast_test_{}", uuid::Uuid::new_v4().simple());
        let mut admin = PgConnection::connect(&server.url).await.unwrap();
        for sql in [
            format!("CREATE DATABASE {name} TEMPLATE {template}"),
            format!("GRANT CREATE ON DATABASE {name} TO app_owner"),
        ] {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await.unwrap();
        }
        let mut url = Url::parse(&server.url).unwrap();
        url.set_path(&name);
        Self::at(url.into(), Some(server), setup).await
    }

    /// The database of a server that the test has to itself.
    pub async fn on(server: &Sandbox, setup: &str) -> Self {
        Self::at(server.url("postgres", "postgres"), None, setup).await
    }

    async fn at(url: String, server: Option<Arc<Server>>, setup: &str) -> Self {
        let db = Self { pool: PgPoolOptions::new().max_connections(4).connect_lazy(&url).unwrap(), url, server };
        db.sql(setup).await;
        db
    }

    pub fn url_as(&self, role: &str) -> String {
        let mut url = Url::parse(&self.url).unwrap();
        if role != "postgres" {
            url.set_username(role).and(url.set_password(Some(server::PASSWORD))).unwrap();
        }
        url.into()
    }

    pub async fn client(&self) -> Client {
        Client::connect(&self.url).await.unwrap()
    }

    /// Leaves a transform at `ready`.
    pub async fn hold(&self, sql: &str) -> Client {
        let client = self.client().await;
        client.apply(sql, &Options::new().hold(true)).await.unwrap();
        client
    }

    /// A connection of its own, on which `sql` has run.
    pub async fn session(&self, sql: &str) -> Session {
        Session::open(&self.url, sql).await
    }

    pub async fn sql(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.pool).await.unwrap_or_else(|error| panic!("{error}: {sql}"));
    }

    /// An expression's value as text, which is empty for NULL.
    pub async fn text(&self, expression: &str) -> String {
        let row = sqlx::raw_sql(AssertSqlSafe(format!("SELECT ({expression})::text"))).fetch_one(&self.pool).await;
        row.unwrap_or_else(|error| panic!("{error}: {expression}")).get::<Option<String>, _>(0).unwrap_or_default()
    }

    pub async fn is(&self, condition: &str) -> bool {
        self.text(condition).await == "true"
    }

    /// Waits for a condition, which may fail until then, as when the catalog is not yet there.
    pub async fn until(&self, condition: &str) {
        let sql = format!("SELECT ({condition})");
        until(condition, async || {
            sqlx::raw_sql(AssertSqlSafe(sql.as_str()))
                .fetch_one(&self.pool)
                .await
                .is_ok_and(|row| row.get::<Option<bool>, _>(0) == Some(true))
        })
        .await;
    }

    /// Waits until the newest change meets a condition on `recast.transforms`.
    pub async fn until_change(&self, condition: &str) {
        self.until(&format!("SELECT {condition} FROM recast.transforms ORDER BY created_at DESC LIMIT 1")).await;
    }

    pub async fn events(&self, condition: &str) -> usize {
        self.text(&format!("SELECT count(*) FROM recast.events WHERE {condition}")).await.parse().unwrap()
    }

    pub async fn assert_nothing_left(&self) {
        let left = "SELECT string_agg(name, ', ') FROM (
            SELECT nspname FROM pg_namespace UNION ALL SELECT tgname FROM pg_trigger UNION ALL SELECT conname FROM pg_constraint
            UNION ALL SELECT relname FROM pg_class UNION ALL SELECT attname FROM pg_attribute
            UNION ALL SELECT 'recast_ invalid ' || indexrelid::regclass FROM pg_index WHERE NOT indisvalid
        ) names (name) WHERE name LIKE 'recast\\_%'";
        assert_eq!(self.text(left).await, "");
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(&self.url, arguments, &[])
    }

    /// `point` is a fail point and its signal, as in `copying:SIGKILL`.
    pub fn spawn_failing(&self, arguments: &[&str], point: &str) -> Process {
        Process::spawn(&self.url, arguments, &[("PGRECAST_FAILPOINT", point)])
    }

    pub async fn run(&self, arguments: &[&str]) -> Ended {
        self.spawn(arguments).wait().await
    }

    /// Runs a script with psql, which goes on after errors unless the script says otherwise.
    pub async fn psql(&self, script: &str) -> Ended {
        self.tool("psql", &["-XqAt", "-v", "VERBOSITY=sqlstate"], script).await
    }

    /// The schema, without what differs between two dumps of one database.
    pub async fn dump(&self) -> String {
        let excluded =
            ["--schema-only", "--exclude-schema=recast", "-T", "_sqlx_migrations", "-T", "refinery_schema_history"];
        let dump = self.tool("pg_dump", &excluded, "").await.succeeded();
        dump.lines()
            .filter(|line| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\'))
            .map(|line| format!("{line}\n"))
            .collect()
    }

    pub async fn tool(&self, name: &str, arguments: &[&str], input: &str) -> Ended {
        Self::tool_at(&self.url, name, arguments, input).await
    }

    pub async fn tool_at(url: &str, name: &str, arguments: &[&str], input: &str) -> Ended {
        let mut command =
            tokio::process::Command::new(sandbox::programs().map_or(name.into(), |directory| directory.join(name)));
        command.args(arguments).arg(url).env("PGCLIENTENCODING", "UTF8").stdin(Stdio::piped());
        Process::start(command).feed(input.as_bytes()).await
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        self.server.iter().for_each(|server| server.forget(&self.url));
    }
}

pub struct Session(pub PgConnection);

impl Session {
    pub async fn open(url: &str, sql: &str) -> Self {
        let mut session = Self(PgConnection::connect(url).await.unwrap());
        session.sql(sql).await;
        session
    }

    pub async fn sql(&mut self, sql: &str) {
        assert_eq!(self.sqlstate(sql).await, "00000", "{sql}");
    }

    /// An expression's value as text, which is empty for NULL.
    pub async fn text(&mut self, expression: &str) -> String {
        let row = sqlx::raw_sql(AssertSqlSafe(format!("SELECT ({expression})::text"))).fetch_one(&mut self.0).await;
        row.unwrap_or_else(|error| panic!("{error}: {expression}")).get::<Option<String>, _>(0).unwrap_or_default()
    }

    pub async fn sqlstate(&mut self, sql: &str) -> String {
        match sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.0).await {
            Ok(_) => "00000".into(),
            Err(error) => {
                error.as_database_error().and_then(|error| error.code()).unwrap_or_else(|| panic!("{error}")).into()
            }
        }
    }
}

/// A directory with these files.
pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

pub fn path(folder: &TempDir) -> &str {
    folder.path().to_str().unwrap()
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "never saw: {what}");
        tokio::time::sleep(Duration::from_millis(15)).await;
    }
}

/// Fails with the first line that differs, which is easier to read than two whole dumps.
#[track_caller]
pub fn assert_same(expected: &str, found: &str) {
    assert_eq!(first_difference(expected, found), None);
}

pub fn first_difference(expected: &str, found: &str) -> Option<String> {
    let lines = |text: &str| text.lines().map(str::to_owned).chain(["(the end)".to_owned()]).collect::<Vec<_>>();
    lines(expected)
        .into_iter()
        .zip(lines(found))
        .find(|(a, b)| a != b)
        .map(|(a, b)| format!("expected `{a}`, found `{b}`"))
}
