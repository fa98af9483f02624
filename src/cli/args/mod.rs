//! The command line.

mod changes;
mod lock;
mod review;
mod run;
mod steering;
mod targets;
mod telling;
mod tuning;

use clap::{Parser, Subcommand, ValueEnum};
use pgrecast::{Error, ErrorKind, Result};

pub use changes::{Change, Migrate, Partition, Preview, Widen, read_file};
pub use lock::{LockCommand, LockName};
pub use review::{Denied, Format, Review};
pub use run::Run;
pub use steering::{Revert, Steering, Watching};

use self::targets::Targets;
use self::telling::Telling;
use self::tuning::{Limits, example};

const CONNECTION: &str = "Connection and output";

/// Runs plain PostgreSQL DDL on big tables that must stay in service.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 done, 1 failed, 2 usage, 3 refused with nothing changed, 4 busy.")]
pub struct Arguments {
    /// The database [default: DATABASE_URL, or else the PG* variables]
    #[arg(help_heading = CONNECTION, long, global = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// Print the result as JSON
    #[arg(help_heading = CONNECTION, long, global = true)]
    pub json: bool,
    /// The form of the logs on standard error. RUST_LOG sets their level
    #[arg(help_heading = CONNECTION, long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// Go ahead although a FOR ALL TABLES publication will publish pgrecast's own tables
    #[arg(help_heading = CONNECTION, long, global = true)]
    pub allow_publish_all: bool,
    #[command(flatten)]
    pub targets: Targets,
    #[command(flatten)]
    pub telling: Telling,
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    /// Fails where a hook would hear nothing.
    pub fn check_hook(&self, is_fleet: bool) -> Result<()> {
        let stays = match &self.command {
            Command::Monitor(_) => return Ok(()),
            Command::Apply { change, .. } => !change.conduct.leaving.detach,
            Command::Migrate(migrate) => !migrate.leaving.detach,
            Command::Run(run) => !run.leaving.detach,
            Command::Widen(widen) => !widen.conduct.leaving.detach,
            Command::Partition(partition) => !partition.conduct.leaving.detach,
            Command::Revert(revert) => !revert.detach,
            Command::Resume { detach, .. } => !detach,
            Command::Cutover(_) => true,
            _ => false,
        };
        if self.telling.hook().is_none() || (stays && !is_fleet) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Usage, "--on-event needs a command that stays with its changes in one database")
            .with_hint("Give the flag to `pgrecast monitor`, which tells of all its login's changes."))
    }

    /// How the result is printed. It fails if `--format` contradicts another flag.
    pub fn format(&self) -> Result<Format> {
        let (asked, makes_plan) = match &self.command {
            Command::Plan { review, .. } => (review.format, true),
            Command::Migrate(migrate) => (migrate.review.format, migrate.dry_run),
            Command::Run(run) => (run.review.format, run.dry_run),
            _ => (None, false),
        };
        match asked {
            Some(_) if !makes_plan => Err(Error::new(ErrorKind::Usage, "--format needs --dry-run")),
            None | Some(Format::Json) if self.json => Ok(Format::Json),
            _ if self.json => Err(Error::new(ErrorKind::Usage, "--json and --format ask for different output")),
            _ => Ok(asked.unwrap_or(Format::Text)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say what `apply` would do, and change nothing
    #[command(after_help = example(r#"plan "ALTER TABLE orders ALTER total TYPE bigint" --check-rows"#))]
    Plan {
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        review: Review,
        #[command(flatten)]
        preview: Preview,
    },
    /// Run DDL without stalling the application
    #[command(after_help = example(r#"apply "ALTER TABLE orders ALTER total TYPE bigint""#))]
    Apply {
        #[command(flatten)]
        change: Change,
        #[command(flatten)]
        denied: Denied,
    },
    /// Apply a folder of migrations, and keep its own tool's history
    #[command(after_help = example("migrate db/migrations --dry-run"))]
    Migrate(Migrate),
    /// Run a framework's own migrate command, and make its changes online
    #[command(after_help = example("run -- bin/rails db:migrate"))]
    Run(Run),
    /// Drop a clone of `run`, once the standard input has ended
    #[command(hide = true, after_help = example("drop-clone pgrecast_clone_0"))]
    DropClone { name: String },
    /// Widen integer keys, their sequences and all that refers to them
    #[command(after_help = example("widen orders.id --rebuild-views"))]
    Widen(Widen),
    /// Turn an ordinary table into a partitioned one, or keep its partitions up
    #[command(after_help = example("partition events --range created_at --every month"))]
    Partition(Partition),
    /// Go back to the tables that --keep-old has kept
    #[command(after_help = example("revert orders"))]
    Revert(Revert),
    /// Work on registered changes until stopped
    #[command(after_help = example("monitor --listen 127.0.0.1:9187"))]
    Monitor(Watching),
    /// Show the recent and the unfinished changes
    #[command(after_help = example("status orders --watch"))]
    Status {
        #[arg(value_name = "ID|TABLE")]
        target: Option<String>,
        /// Show each change of status, until nothing is unfinished
        #[arg(long)]
        watch: bool,
    },
    /// Let a held transform swap, and see it through
    #[command(after_help = example("cutover orders"))]
    Cutover(Steering),
    /// Stop the work on a change. Writes are still captured
    #[command(after_help = example("pause orders"))]
    Pause {
        #[arg(value_name = "ID|TABLE")]
        target: String,
    },
    /// Carry on a change that is paused or has lost its worker
    #[command(after_help = example("resume orders --detach"))]
    Resume {
        #[command(flatten)]
        steering: Steering,
        /// Leave the work to a monitor
        #[arg(long)]
        detach: bool,
    },
    /// End a change that has not taken effect, and remove all that it made
    #[command(after_help = example("cancel orders"))]
    Cancel(Steering),
    /// Change the limits, the lock timeout or the cutover window of a running change
    #[command(after_help = example("throttle orders --max-rate 50000 --max-lag 5s"))]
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
    #[command(after_help = example("lock run nightly --wait 1m -- ./report.sh"))]
    #[command(subcommand)]
    Lock(LockCommand),
    /// Compare plain ALTER with pgrecast on a throwaway server
    #[command(after_help = example("demo --rows 2000000"))]
    Demo {
        /// The size of the table
        #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(i32).range(1000..))]
        rows: i32,
    },
    /// Make the catalog, or bring it up to date
    #[command(after_help = example("install --database-url postgres://owner@localhost/shop"))]
    Install,
    /// Remove the catalog and every other trace
    #[command(after_help = example("uninstall"))]
    Uninstall,
    /// Print a shell's completion script
    #[command(after_help = example("completions bash"))]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    #[command(hide = true, after_help = example("man share/man/man1"))]
    Man { directory: std::path::PathBuf },
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::Arguments;

    #[test]
    fn each_command_has_an_example_that_parses() {
        let root = Arguments::command();
        for command in root.get_subcommands().chain(root.find_subcommand("lock").unwrap().get_subcommands()) {
            let help =
                command.get_after_help().unwrap_or_else(|| panic!("{} has none", command.get_name())).to_string();
            let parts = help.strip_prefix("Example:").unwrap().split('"').enumerate();
            let words = parts
                .flat_map(|(place, part)| if place % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
            let words: Vec<&str> = words.collect();
            assert!(words.contains(&command.get_name()), "{help}");
            Arguments::try_parse_from(words).unwrap_or_else(|error| panic!("{help}: {error}"));
        }
    }
}
