//! The command line.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use humantime::parse_duration;
use pgrecast::{Error, ErrorKind, Folder, Monitor, Options, Partitioning, Result, Throttle, Tool, Window, read_script};

use super::fleet::Targets;
use super::review::Review;

/// Runs plain PostgreSQL DDL on big tables that must stay in service.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 done, 1 failed, 2 usage, 3 refused with nothing changed, 4 busy.")]
pub struct Arguments {
    /// The database [default: DATABASE_URL, or else the PG* variables]
    #[arg(long, global = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// The form of the logs on standard error. RUST_LOG sets their level
    #[arg(long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// Go ahead although a FOR ALL TABLES publication will publish pgrecast's own tables
    #[arg(long, global = true)]
    pub allow_publish_all: bool,
    #[command(flatten)]
    pub targets: Targets,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say what `apply` would do, and change nothing
    Plan {
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        review: Review,
        #[command(flatten)]
        preview: Preview,
    },
    /// Run DDL without stalling the application
    Apply(Change),
    /// Apply a folder of migrations, and keep its own tool's history
    Migrate(Migrate),
    /// Widen integer keys, their sequences and all that refers to them
    Widen(Widen),
    /// Turn an ordinary table into a partitioned one
    Partition(Partition),
    /// Go back to the tables that --keep-old has kept
    Revert(Revert),
    /// Work on registered changes until stopped
    Monitor(Watching),
    /// Show the recent and the unfinished changes
    Status {
        #[arg(value_name = "ID|TABLE")]
        target: Option<String>,
        /// Show each change of status, until nothing is unfinished
        #[arg(long)]
        watch: bool,
    },
    /// Let a held transform swap, and see it through
    Cutover(Steering),
    /// Stop the work on a change. Writes are still captured
    Pause(Target),
    /// Carry on a change that is paused or has lost its worker
    Resume {
        #[command(flatten)]
        steering: Steering,
        /// Leave the work to a monitor
        #[arg(long)]
        detach: bool,
    },
    /// End a change that has not taken effect, and remove all that it made
    Cancel(Steering),
    /// Change the limits, the lock timeout or the cutover window of a running change
    Throttle {
        #[command(flatten)]
        steering: Steering,
        #[command(flatten)]
        limits: Limits,
        /// Lift the cutover window
        #[arg(long, conflicts_with = "cutover_window")]
        no_cutover_window: bool,
    },
    /// Use the lock service
    #[command(subcommand)]
    Lock(LockCommand),
    /// Compare plain ALTER with pgrecast on a throwaway server
    Demo {
        /// The size of the table
        #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(i32).range(1000..))]
        rows: i32,
    },
    /// Make the catalog, or bring it up to date
    Install,
    /// Remove the catalog and every other trace
    Uninstall,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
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
    pub async fn run(&self, monitor: Monitor) -> Result<u8> {
        let monitor = monitor.max_changes(self.max_changes).poll_interval(self.poll_interval);
        self.listen.into_iter().fold(monitor, Monitor::listen).run().await.map(|()| super::DONE)
    }
}

#[derive(Subcommand)]
pub enum LockCommand {
    /// Run a command while holding a lock, with PGRECAST_TOKEN set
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
        #[arg(long, default_value = "dual", requires = "new_url", value_parser = checked::<pgrecast::lease::Mode>)]
        mode: pgrecast::lease::Mode,
        #[arg(last = true, required = true)]
        command: Vec<std::ffi::OsString>,
    },
    /// List the live leases
    List,
    /// End a lease, whoever holds it
    Break(LockName),
    /// Copy this database's application locks to another, while they are held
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
#[command(group = ArgGroup::new("survey").args(["check", "all"]))]
pub struct Widen {
    /// The keys
    #[arg(value_name = "TABLE.COLUMN", required_unless_present = "survey", conflicts_with = "survey")]
    pub columns: Vec<String>,
    /// Widen every key that has used as much of its range as --threshold says
    #[arg(long)]
    pub all: bool,
    /// The new type
    #[arg(long, default_value = "bigint", value_name = "TYPE")]
    pub to: String,
    /// Print the statements and the plan, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// List integer columns by how much of their range is used
    #[arg(long)]
    pub check: bool,
    /// The share of its range from which --all widens a key, and --check exits 1
    #[arg(long, default_value_t = 80.0, value_name = "PERCENT", requires = "survey")]
    pub threshold: f64,
    #[command(flatten)]
    timing: Timing,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Args)]
#[command(group = ArgGroup::new("method").args(["range", "hash", "list"]).required(true))]
pub struct Partition {
    /// The table
    pub table: String,
    /// By ranges of this date, timestamp or number
    #[arg(long, value_name = "COLUMN", requires = "every")]
    range: Option<String>,
    /// The width of a range: day, week, month, quarter, year or a whole number
    #[arg(long, value_name = "WIDTH", conflicts_with_all = ["hash", "list"])]
    every: Option<String>,
    /// By the hash of this column
    #[arg(long, value_name = "COLUMN", requires = "partitions")]
    hash: Option<String>,
    /// How many partitions the hash fills
    #[arg(long, value_name = "N", conflicts_with_all = ["range", "list"])]
    partitions: Option<u32>,
    /// By the values of this column
    #[arg(long, value_name = "COLUMN")]
    list: Option<String>,
    /// Add the column to each unique key that lacks it, which weakens that key
    #[arg(long)]
    extend_key: bool,
    /// Print the blocking script that has the same result, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    timing: Timing,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Args)]
pub struct Revert {
    #[command(flatten)]
    pub steering: Steering,
    /// Drop the old tables instead
    #[arg(long, conflicts_with_all = ["keep_old", "detach"])]
    pub discard: bool,
    /// Keep the tables that the revert retires for this long, so that it can be reverted too
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    keep_old: Option<Duration>,
    /// Leave the work to a monitor
    #[arg(long)]
    detach: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Trying the real rows")]
pub struct Preview {
    /// Count the rows that would fail or be rounded, and exit 1 if any would fail
    #[arg(long)]
    pub check_rows: bool,
    /// Time a sample of the work, and give its duration, disk and WAL
    #[arg(long)]
    pub estimate: bool,
}

const TOOLS: [&str; 8] = ["refinery", "sqlx", "flyway", "golang-migrate", "goose", "dbmate", "diesel", "prisma"];

#[derive(Args)]
pub struct Migrate {
    /// The folder
    pub dir: PathBuf,
    /// The tool that the folder is written for, if its files and history leave a doubt
    #[arg(long, value_parser = PossibleValuesParser::new(TOOLS).try_map(|name| name.parse::<Tool>()))]
    tool: Option<Tool>,
    /// List the applied and the pending files, and change nothing
    #[arg(long, conflicts_with_all = ["dry_run", "target"])]
    pub status: bool,
    /// Plan the pending files, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The last version to apply
    #[arg(long, value_name = "VERSION")]
    target: Option<String>,
    /// The history table, if it is not the tool's default
    #[arg(long, value_name = "TABLE")]
    history_table: Option<String>,
    /// Another history table, which records none of these files
    #[arg(long, value_name = "TABLE")]
    ignore_history: Vec<String>,
    #[command(flatten)]
    pub tuning: Tuning,
    #[command(flatten)]
    pub review: Review,
}

impl Migrate {
    pub fn folder(&self) -> Folder {
        let folder = self.tool.into_iter().fold(Folder::new(&self.dir), Folder::tool);
        let folder = self.target.iter().fold(folder, Folder::target_version);
        let folder = self.history_table.iter().fold(folder, Folder::history_table);
        self.ignore_history.iter().fold(folder, Folder::ignore_history)
    }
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

#[derive(Args)]
pub struct Target {
    #[arg(value_name = "ID|TABLE")]
    pub target: String,
}

#[derive(Args)]
pub struct Steering {
    #[arg(value_name = "ID|TABLE")]
    pub target: String,
    /// From now on, the longest that one attempt waits for a lock that blocks the application
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    pub lock_timeout: Option<Duration>,
}

#[derive(Args)]
pub struct Change {
    /// The statements
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    sql: Option<String>,
    /// Read the statements from a file, or with - from standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Make all the statements one transform with one atomic cutover
    #[arg(long)]
    together: bool,
    /// Run each UPDATE and DELETE in place, in short transactions. That is not atomic
    #[arg(long, conflicts_with = "rewrite")]
    batch: bool,
    /// Run each UPDATE and DELETE atomically, through a copy of its table
    #[arg(long)]
    rewrite: bool,
    /// Run the statements at most once under this name, so that the command is safe to repeat
    #[arg(long, value_name = "NAME")]
    pub key: Option<String>,
    #[command(flatten)]
    timing: Timing,
    #[command(flatten)]
    tuning: Tuning,
}

#[derive(Args)]
pub struct Timing {
    /// Only register the change. A monitor picks it up
    #[arg(long)]
    detach: bool,
    /// Stop a transform at `ready`. `cutover` finishes it
    #[arg(long)]
    hold: bool,
    /// Keep the old tables in step for this long, so that `revert` can go back to them
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    keep_old: Option<Duration>,
    /// With --keep-old, how an old column follows from the new row. It can be repeated
    #[arg(long, value_parser = column_and_expression, value_name = "COLUMN=EXPRESSION", requires = "keep_old")]
    down: Vec<(String, String)>,
}

#[derive(Args)]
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
    /// Run a transaction that cannot be kept whole statement by statement, instead of refusing it
    #[arg(long)]
    step_by_step: bool,
    /// Wait this long for a table that another change holds
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    wait: Option<Duration>,
    /// The longest that one attempt waits for a lock that blocks the application [default: 200ms]
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    lock_timeout: Option<Duration>,
    /// How long a direct statement keeps trying for its locks
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "TIME")]
    retry_for: Duration,
    /// How long a dead worker keeps others from taking over
    #[arg(long, default_value = "30s", value_parser = parse_duration, value_name = "TIME")]
    lease_ttl: Duration,
    /// How long the copy aims to spend on each chunk. A batch gets a tenth of it
    #[arg(long, default_value = "200ms", value_parser = parse_duration, value_name = "TIME")]
    chunk_time: Duration,
    /// How many connections copy and build indexes
    #[arg(long, default_value_t = 2, value_name = "N")]
    jobs: usize,
    /// Do not compare the copy with the table before the swap
    #[arg(long)]
    no_verify: bool,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
#[command(next_help_heading = "Throttling (0 lifts a limit)")]
pub struct Limits {
    /// Copy or change at most this many rows a second
    #[arg(long, value_name = "ROWS")]
    max_rate: Option<u64>,
    /// Wait while a standby's replay lags by more than this
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    max_lag: Option<Duration>,
    /// Wait while more than this many other connections are active
    #[arg(long, value_name = "N")]
    max_active: Option<u32>,
    /// Cancel when more captured writes than this await replay [default: 100000000]
    #[arg(long, value_name = "ROWS")]
    max_backlog: Option<u64>,
    /// Cut over only at this time of day, as in "22:00-01:00 Europe/Berlin"
    #[arg(long, value_name = "FROM-TO [ZONE]", value_parser = checked::<Window>)]
    pub cutover_window: Option<Window>,
}

fn checked<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T> {
    text.parse()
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

impl Widen {
    pub fn options(&self) -> Options {
        self.timing.apply(self.tuning.options())
    }
}

impl Partition {
    pub fn partitioning(&self) -> Partitioning {
        let how = match (&self.range, &self.hash) {
            (Some(column), _) => Partitioning::range(column, self.every.clone().unwrap_or_default()),
            (_, Some(column)) => Partitioning::hash(column, self.partitions.unwrap_or_default()),
            _ => Partitioning::list(self.list.clone().unwrap_or_default()),
        };
        how.extend_key(self.extend_key)
    }

    pub fn options(&self) -> Options {
        self.timing.apply(self.tuning.options())
    }
}

impl Revert {
    pub fn options(&self) -> Options {
        self.keep_old.into_iter().fold(self.steering.options(), Options::keep_old).detach(self.detach)
    }
}

impl Change {
    /// The SQL, and the options to run it with.
    pub fn read(&self) -> Result<(String, Options)> {
        let options = self.timing.apply(self.tuning.options()).together(self.together);
        let options = self.key.iter().fold(options.batch(self.batch).rewrite(self.rewrite), Options::key);
        let Some(path) = &self.file else { return Ok((self.sql.clone().unwrap_or_default(), options)) };
        if path.as_os_str() == "-" {
            return Ok((read_script(std::io::stdin(), "stdin")?, options.file_name("stdin")));
        }
        Ok((read_file(path)?, options.file_name(path.display().to_string())))
    }
}

pub(super) fn read_file(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path)
        .map_err(|error| Error::new(ErrorKind::Usage, format!("could not read {name}: {error}")))?;
    read_script(file, &name)
}

impl Steering {
    pub fn options(&self) -> Options {
        self.lock_timeout.into_iter().fold(Options::new(), Options::lock_timeout)
    }
}

impl Timing {
    pub fn apply(&self, options: Options) -> Options {
        let options = self.down.iter().fold(options, |options, (column, expression)| options.down(column, expression));
        self.keep_old.into_iter().fold(options, Options::keep_old).hold(self.hold).detach(self.detach)
    }
}

impl Tuning {
    pub fn options(&self) -> Options {
        let options = Options::new()
            .rebuild_views(self.rebuild_views)
            .allow_blocking(self.allow_blocking)
            .assume_large(self.assume_large)
            .step_by_step(self.step_by_step)
            .retry_for(self.retry_for)
            .lease_ttl(self.lease_ttl)
            .chunk_time(self.chunk_time)
            .jobs(self.jobs)
            .verify(!self.no_verify)
            .throttle(self.limits.throttle());
        let options = self.lock_timeout.into_iter().fold(options, Options::lock_timeout);
        let options = self.wait.into_iter().fold(options, Options::wait);
        self.limits.cutover_window.clone().into_iter().fold(options, Options::cutover_window)
    }
}

impl Limits {
    pub fn is_empty(&self) -> bool {
        (self.max_rate, self.max_lag, self.max_active, self.max_backlog) == (None, None, None, None)
    }

    pub fn throttle(&self) -> Throttle {
        let throttle = self.max_rate.into_iter().fold(Throttle::new(), Throttle::max_rate);
        let throttle = self.max_lag.into_iter().fold(throttle, Throttle::max_lag);
        let throttle = self.max_active.into_iter().fold(throttle, Throttle::max_active);
        self.max_backlog.into_iter().fold(throttle, Throttle::max_backlog)
    }
}
