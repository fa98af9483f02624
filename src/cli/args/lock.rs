//! The arguments of the lock service.

use std::time::Duration;

use clap::{Args, Subcommand};
use humantime::parse_duration;

use super::tuning::example;

#[derive(Subcommand)]
pub enum LockCommand {
    /// Run a command while holding a lock, with PGRECAST_TOKEN set
    #[command(after_help = example("lock run nightly --wait 1m -- ./report.sh"))]
    Run {
        #[command(flatten)]
        lock: LockName,
        /// Wait this long for a lock that is held
        #[arg(long, default_value = "0s", value_parser = parse_duration, value_name = "TIME")]
        wait: Duration,
        /// How long the lock outlasts this process
        #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "TIME")]
        lease_ttl: Duration,
        /// During a move, the database that locks are moving to
        #[arg(long, value_name = "URL", conflicts_with = "table")]
        new_url: Option<String>,
        /// During a move, the stores that the lock needs: old, dual or new
        #[arg(long, default_value = "dual", requires = "new_url")]
        mode: pgrecast::lease::Mode,
        #[arg(last = true, required = true)]
        command: Vec<std::ffi::OsString>,
    },
    /// List the live leases
    #[command(after_help = example("lock list --json"))]
    List,
    /// End a lease, whoever holds it
    #[command(after_help = example("lock break --table orders"))]
    Break(LockName),
    /// Copy this database's application locks to another, while they are held
    #[command(after_help = example("lock move --to postgres://localhost/new"))]
    Move {
        /// The database that they move to
        #[arg(long, value_name = "URL")]
        to: String,
        /// Give up after this long
        #[arg(long, default_value = "60s", value_parser = parse_duration, value_name = "TIME")]
        wait: Duration,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct LockName {
    /// An application's lock
    pub name: Option<String>,
    /// A table's transform lock
    #[arg(long)]
    pub table: Option<String>,
}
