//! The arguments of the commands that work on a change which is already registered.

use std::net::SocketAddr;
use std::time::Duration;

use clap::Args;
use humantime::parse_duration;
use pgrecast::{Monitor, Options, Result};

use super::telling::Telling;

#[derive(Args)]
pub struct Steering {
    #[arg(value_name = "ID|TABLE")]
    pub target: String,
    /// From now on, the longest that one attempt waits for a lock that blocks the application
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub lock_timeout: Option<Duration>,
}

impl Steering {
    pub fn options(&self) -> Options {
        self.lock_timeout.into_iter().fold(Options::new(), Options::lock_timeout)
    }
}

#[derive(Args)]
pub struct Revert {
    #[command(flatten)]
    pub steering: Steering,
    /// Drop the old tables instead
    #[arg(long, conflicts_with_all = ["keep_old", "allow_rounding", "detach"])]
    pub discard: bool,
    /// Keep the tables that the revert retires for this long, so that it can be reverted too
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    keep_old: Option<Duration>,
    /// Lose the part of each later value that its old type rounds or cuts
    #[arg(long)]
    allow_rounding: bool,
    /// Leave the work to a monitor
    #[arg(long)]
    pub detach: bool,
}

impl Revert {
    pub fn options(&self) -> Options {
        let options = self.keep_old.into_iter().fold(self.steering.options(), Options::keep_old);
        options.allow_rounding(self.allow_rounding).detach(self.detach)
    }
}

#[derive(Args)]
pub struct Watching {
    /// How many changes to work on at once
    #[arg(long, default_value_t = 2, value_name = "N")]
    max_changes: usize,
    /// How often to look for work when no notification comes
    #[arg(long, default_value = "2s", value_parser = parse_duration, value_name = "TIME")]
    poll_interval: Duration,
    /// Serve /metrics and /health here, as in 127.0.0.1:9187
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
}

impl Watching {
    pub async fn run(&self, monitor: Monitor, telling: &Telling) -> Result<()> {
        let monitor = monitor.max_changes(self.max_changes).poll_interval(self.poll_interval);
        let monitor = telling.hook().into_iter().fold(monitor.stuck_after(telling.stuck_after), Monitor::on_event);
        self.listen.into_iter().fold(monitor, Monitor::listen).run().await
    }
}
