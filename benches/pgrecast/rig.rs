//! The server, the command and the arithmetic that the benchmarks share.

use std::process::Stdio;
use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, PgPool};
use tokio::process::Command;

use crate::sandbox::{self, Sandbox};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub fn server() -> Result<Sandbox> {
    Ok(Sandbox::start(
        "shared_buffers = 2GB\nmaintenance_work_mem = 512MB\nmax_wal_size = 16GB\nmax_locks_per_transaction = 1024",
    )?)
}

/// A database of its own, whose owner is no superuser.
pub struct Rig<'a> {
    pub server: &'a Sandbox,
    pub name: String,
    pub url: String,
    pub pool: PgPool,
    pub admin_url: String,
    pub admin: PgPool,
}

/// One run of a program.
pub struct Run {
    pub seconds: f64,
    /// Its peak resident memory, where the system has `/proc`.
    pub megabytes: Option<f64>,
}

impl<'a> Rig<'a> {
    pub async fn new(server: &'a Sandbox, name: &str) -> Result<Self> {
        let cluster = PgPool::connect(&server.url("postgres", "postgres")).await?;
        for sql in [format!("CREATE ROLE {name} LOGIN"), format!("CREATE DATABASE {name} OWNER {name}")] {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&cluster).await?;
        }
        let (url, admin_url) = (server.url(name, name), server.url("postgres", name));
        let (pool, admin) = (PgPool::connect_lazy(&url)?, PgPool::connect_lazy(&admin_url)?);
        sqlx::raw_sql(AssertSqlSafe(format!("ALTER SCHEMA public OWNER TO {name}"))).execute(&admin).await?;
        Ok(Self { server, name: name.to_owned(), url, pool, admin_url, admin })
    }

    /// Returns the seconds that it took.
    pub async fn sql(&self, sql: &str) -> Result<f64> {
        let began = Instant::now();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.pool).await?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// Leaves nothing of the set-up for a measured run to pay for.
    pub async fn settle(&self) -> Result {
        for sql in ["VACUUM ANALYZE", "CHECKPOINT"] {
            sqlx::raw_sql(sql).execute(&self.admin).await?;
        }
        Ok(())
    }

    /// Changes a setting of the whole server. The caller must give it its `DEFAULT` again.
    pub async fn configure(&self, name: &str, value: &str) -> Result {
        for sql in [format!("ALTER SYSTEM SET {name} = {value}"), "SELECT pg_reload_conf()".to_owned()] {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&self.admin).await?;
        }
        Ok(())
    }

    pub async fn pgrecast(&self, arguments: &[&str]) -> Result<Run> {
        run(&mut self.command(arguments)).await
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pgrecast"));
        command.env("DATABASE_URL", &self.url).env("RUST_LOG", "off").args(arguments);
        command
    }

    pub fn tool(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(sandbox::programs()?.join(name));
        command.env("PGOPTIONS", "-c client_min_messages=error");
        Ok(command)
    }
}

pub async fn run(command: &mut Command) -> Result<Run> {
    let (began, mut megabytes) = (Instant::now(), None);
    let mut child = command.stdout(Stdio::null()).spawn()?;
    let status = format!("/proc/{}/status", child.id().unwrap_or_default());
    let ended = loop {
        tokio::select! {
            ended = child.wait() => break ended?,
            () = tokio::time::sleep(Duration::from_millis(50)) => megabytes = peak_memory(&status).or(megabytes),
        }
    };
    if !ended.success() {
        return Err(format!("{} ended with {ended}", command.as_std().get_program().display()).into());
    }
    Ok(Run { seconds: began.elapsed().as_secs_f64(), megabytes })
}

fn peak_memory(status: &str) -> Option<f64> {
    let status = std::fs::read_to_string(status).ok()?;
    let kilobytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1024.0)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn figure(value: f64, unit: &str) -> String {
    format!("{value:.*} {unit}", usize::from(value < 100.0))
}

/// Prints a figure beside its baseline, which `against` names.
pub fn compare(measure: &str, unit: &str, ours: f64, against: &str, baseline: f64) {
    let digits = if ours / baseline < 0.1 { 3 } else { 2 };
    println!(
        "| {measure} | {} | {against}: {} | {:.digits$} |",
        figure(ours, unit),
        figure(baseline, unit),
        ours / baseline
    );
}

/// Prints a figure that has no baseline.
pub fn state(measure: &str, unit: &str, ours: f64) {
    println!("| {measure} | {} | | |", figure(ours, unit));
}
