//! The arguments of the commands that make a change.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use pgrecast::{Error, ErrorKind, Folder, Options, Partitioning, Result, Tool, Upkeep, read_script};

use super::review::Review;
use super::tuning::{Conduct, Leaving, Tuning};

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
    /// Run each UPDATE, DELETE and INSERT … SELECT in place, in short transactions. That is not atomic
    #[arg(long, conflicts_with = "rewrite")]
    batch: bool,
    /// Run each UPDATE and DELETE atomically, through a copy of its table
    #[arg(long)]
    rewrite: bool,
    /// Run the statements at most once under this name, so that the command is safe to repeat
    #[arg(long, value_name = "NAME")]
    pub key: Option<String>,
    #[command(flatten)]
    pub conduct: Conduct,
}

impl Change {
    /// The SQL, and the options to run it with.
    pub fn read(&self) -> Result<(String, Options)> {
        let options = self.conduct.options().together(self.together);
        let options = self.key.iter().fold(options.batch(self.batch).rewrite(self.rewrite), Options::key);
        let Some(path) = &self.file else { return Ok((self.sql.clone().unwrap_or_default(), options)) };
        if path.as_os_str() == "-" {
            return Ok((read_script(std::io::stdin(), "stdin")?, options.file_name("stdin")));
        }
        Ok((read_file(path)?, options.file_name(path.display().to_string())))
    }
}

pub fn read_file(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path)
        .map_err(|error| Error::new(ErrorKind::Usage, format!("could not read {name}: {error}")))?;
    read_script(file, &name)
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

const TOOLS: [&str; 9] =
    ["refinery", "sqlx", "flyway", "golang-migrate", "goose", "dbmate", "diesel", "prisma", "drizzle"];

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
    #[arg(long, conflicts_with_all = ["detach", "hold", "keep_old"])]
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
    pub leaving: Leaving,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    pub review: Review,
}

impl Migrate {
    pub fn options(&self) -> Options {
        self.leaving.apply(self.review.denied.apply(self.tuning.options()))
    }

    pub fn folder(&self) -> Folder {
        let folder = self.tool.into_iter().fold(Folder::new(&self.dir), Folder::tool);
        let folder = self.target.iter().fold(folder, Folder::target_version);
        let folder = self.history_table.iter().fold(folder, Folder::history_table);
        self.ignore_history.iter().fold(folder, Folder::ignore_history)
    }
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
    pub conduct: Conduct,
}

#[derive(Args)]
#[command(group = ArgGroup::new("method").args(["range", "hash", "list", "maintain"]).required(true))]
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
    /// Make the partitions that are due, and move their rows out of the default partition
    #[arg(long, conflicts_with_all = ["every", "partitions", "extend_key"])]
    maintain: bool,
    /// With --maintain, how many partitions follow the present one [default: 4]
    #[arg(long, value_name = "N", conflicts_with_all = ["range", "hash", "list"])]
    ahead: Option<u32>,
    /// With --maintain, drop each partition whose range ended longer ago than this
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME", conflicts_with_all = ["range", "hash", "list"])]
    retain: Option<Duration>,
    /// Print the blocking script that has the same result, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub conduct: Conduct,
}

impl Partition {
    pub fn upkeep(&self) -> Option<Upkeep> {
        let upkeep = self.ahead.into_iter().fold(Upkeep::new(), Upkeep::ahead);
        self.maintain.then(|| self.retain.into_iter().fold(upkeep, Upkeep::retain))
    }

    pub fn partitioning(&self) -> Partitioning {
        let how = match (&self.range, &self.hash) {
            (Some(column), _) => Partitioning::range(column, self.every.clone().unwrap_or_default()),
            (_, Some(column)) => Partitioning::hash(column, self.partitions.unwrap_or_default()),
            _ => Partitioning::list(self.list.clone().unwrap_or_default()),
        };
        how.extend_key(self.extend_key)
    }
}
