//! The flags that say when a change takes effect, what it may do, and how fast it goes.

use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use humantime::parse_duration;
use pgrecast::{Error, ErrorKind, Options, Result, Throttle, Window};

const SPEED: &str = "Waits and speed";

#[derive(Args)]
#[command(next_help_heading = "When it takes effect")]
pub struct Leaving {
    /// Only register the change. A monitor picks it up
    #[arg(long)]
    pub detach: bool,
    /// Stop a transform at `ready`, for `cutover` to finish
    #[arg(long)]
    hold: bool,
    /// Keep the old tables in step for this long, so that `revert` can go back to them
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    keep_old: Option<Duration>,
    /// With --keep-old, how an old column follows from the new row. It can be repeated
    #[arg(long, value_parser = column_and_expression, value_name = "COLUMN=EXPRESSION", requires = "keep_old")]
    down: Vec<(String, String)>,
}

impl Leaving {
    pub fn apply(&self, options: Options) -> Options {
        let options = self.down.iter().fold(options, |options, (column, expression)| options.down(column, expression));
        self.keep_old.into_iter().fold(options, Options::keep_old).hold(self.hold).detach(self.detach)
    }
}

#[derive(Args)]
#[command(next_help_heading = "When it takes effect")]
pub struct Conduct {
    #[command(flatten)]
    pub leaving: Leaving,
    #[command(flatten)]
    tuning: Tuning,
}

impl Conduct {
    pub fn options(&self) -> Options {
        self.leaving.apply(self.tuning.options())
    }
}

fn column_and_expression(text: &str) -> Result<(String, String)> {
    let mut is_quoted = false;
    let is_end = |character| {
        is_quoted ^= character == '"';
        character == '=' && !is_quoted
    };
    let parts = text.split_once(is_end).map(|(column, expression)| (column.trim().to_owned(), expression.to_owned()));
    parts.ok_or_else(|| Error::new(ErrorKind::Usage, "write it as COLUMN=EXPRESSION"))
}

#[derive(Args)]
#[command(next_help_heading = "What it may do")]
pub struct Tuning {
    /// Make views, and all else that uses a changed column, again in the cutover
    #[arg(long)]
    rebuild_views: bool,
    /// Run a statement that has no online way as plain DDL
    #[arg(long)]
    allow_blocking: bool,
    /// Take every table that is already there for big, so that an empty database gets production's answer
    #[arg(long)]
    assume_large: bool,
    /// Run a transaction that cannot be kept whole statement by statement. The application sees each step
    #[arg(long)]
    step_by_step: bool,
    /// Run a DO or CALL again that commits by itself, and that an earlier run has left half done
    #[arg(long)]
    allow_repeat: bool,
    /// Wait this long for a table that another change holds
    #[arg(long, value_parser = parse_duration, value_name = "TIME", help_heading = SPEED)]
    wait: Option<Duration>,
    /// The longest that one attempt waits for a lock that blocks the application [default: 200ms]
    #[arg(long, value_parser = parse_duration, value_name = "TIME", help_heading = SPEED)]
    lock_timeout: Option<Duration>,
    /// How long a direct statement keeps trying for its locks
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "TIME", help_heading = SPEED)]
    retry_for: Duration,
    /// How long a dead worker keeps others from taking over
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "TIME", help_heading = SPEED)]
    lease_ttl: Duration,
    /// How long the copy aims to spend on each chunk. A batch gets a tenth of it
    #[arg(long, default_value = "200ms", value_parser = parse_duration, value_name = "TIME", help_heading = SPEED)]
    chunk_time: Duration,
    /// How many connections copy and build indexes [default: 2 on an idle server, and 1 on one in use]
    #[arg(long, value_name = "N", help_heading = SPEED)]
    jobs: Option<usize>,
    /// How long writers mirror their writes while the swap waits. It doubles with each try
    #[arg(long, default_value = "5s", value_parser = parse_duration, value_name = "TIME", help_heading = SPEED)]
    max_mirror: Duration,
    /// Do not compare the copy with the table before the swap
    #[arg(long, help_heading = SPEED)]
    no_verify: bool,
    #[command(flatten)]
    limits: Limits,
}

impl Tuning {
    pub fn options(&self) -> Options {
        let options = Options::new()
            .rebuild_views(self.rebuild_views)
            .allow_blocking(self.allow_blocking)
            .assume_large(self.assume_large)
            .step_by_step(self.step_by_step)
            .allow_repeat(self.allow_repeat)
            .retry_for(self.retry_for)
            .lease_ttl(self.lease_ttl)
            .chunk_time(self.chunk_time)
            .max_mirror(self.max_mirror)
            .verify(!self.no_verify)
            .throttle(self.limits.throttle());
        let options = self.lock_timeout.into_iter().fold(options, Options::lock_timeout);
        let options = self.jobs.into_iter().fold(options, Options::jobs);
        let options = self.wait.into_iter().fold(options, Options::wait);
        self.limits.cutover_window.clone().into_iter().fold(options, Options::cutover_window)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Throttling (0 lifts a limit)")]
pub struct Limits {
    /// Copy or change at most this many rows a second
    #[arg(long, value_name = "ROWS")]
    max_rate: Option<u64>,
    /// Wait while a standby's replay lags by more than this [default: 10s, while it is catching up]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    max_lag: Option<Duration>,
    /// Slow down while a commit takes this much longer than usual [default: 10ms]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    max_commit_delay: Option<Duration>,
    /// Wait while more WAL than this awaits archiving [default: 256MiB, while the archive is catching up]
    #[arg(long, value_name = "SIZE")]
    max_archive_backlog: Option<ByteSize>,
    /// Add no more than this to the disk, in tables, indexes and the WAL that slots or the archive keep
    #[arg(long, value_name = "SIZE")]
    max_disk: Option<ByteSize>,
    /// Wait while more than this many other connections are active
    #[arg(long, value_name = "N")]
    max_active: Option<u32>,
    /// Cancel when more captured writes than this await replay [default: 100000000]
    #[arg(long, value_name = "ROWS")]
    max_backlog: Option<u64>,
    /// Cut over only at this time of day, as in "22:00-01:00 Europe/Berlin"
    #[arg(long, value_name = "FROM-TO [ZONE]")]
    pub cutover_window: Option<Window>,
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        (self.max_rate, self.max_lag, self.max_active, self.max_backlog) == (None, None, None, None)
            && (self.max_commit_delay, self.max_archive_backlog, self.max_disk) == (None, None, None)
    }

    pub fn throttle(&self) -> Throttle {
        let throttle = self.max_rate.into_iter().fold(Throttle::new(), Throttle::max_rate);
        let throttle = self.max_lag.into_iter().fold(throttle, Throttle::max_lag);
        let throttle = self.max_active.into_iter().fold(throttle, Throttle::max_active);
        let throttle = self.max_commit_delay.into_iter().fold(throttle, Throttle::max_commit_delay);
        let throttle =
            self.max_archive_backlog.iter().map(ByteSize::as_u64).fold(throttle, Throttle::max_archive_backlog);
        let throttle = self.max_disk.iter().map(ByteSize::as_u64).fold(throttle, Throttle::max_disk);
        self.max_backlog.into_iter().fold(throttle, Throttle::max_backlog)
    }
}

/// The end of a command's help.
pub(super) fn example(arguments: &str) -> String {
    format!("Example:\n  pgrecast {arguments}")
}
