//! How a change is to be made.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Layout, Scatter, Status, Throttle};
use crate::sql::{Name, is_one_phrase};
use crate::{Error, Result};

/// A caller's progress callback.
pub(crate) type Observer = Arc<dyn Fn(&Status) + Send + Sync>;

/// The settings of one call. Each method matches the command's flag of the same name.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Options {{ tuning: {tuning:?}, throttle: {throttle:?}, .. }}")]
#[must_use]
pub struct Options {
    pub(crate) tuning: Tuning,
    /// The lock timeout, if the caller has chosen one.
    pub(crate) given_lock_timeout: Option<Duration>,
    pub(crate) throttle: Throttle,
    pub(crate) window: Option<Window>,
    pub(crate) wait: Option<Duration>,
    pub(crate) hold: bool,
    pub(crate) detach: bool,
    pub(crate) together: bool,
    pub(crate) batch: bool,
    pub(crate) assume_large: bool,
    pub(crate) step_by_step: bool,
    pub(crate) allow_blocking: bool,
    pub(crate) allow_repeat: bool,
    pub(crate) check_rows: bool,
    pub(crate) estimate: bool,
    pub(crate) denied: Vec<String>,
    pub(crate) key: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) observer: Option<Observer>,
}

/// The options that are stored with a change, so that every worker uses them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tuning {
    pub lock_timeout: Duration,
    pub retry_for: Duration,
    pub lease_ttl: Duration,
    pub chunk_time: Duration,
    pub jobs: usize,
    /// Whether the caller has chosen that number, so that it holds on a server in use too.
    pub has_chosen_jobs: bool,
    pub max_mirror: Duration,
    pub verify: bool,
    pub allow_publish_all: bool,
    pub rebuild_views: bool,
    pub keep_old: Option<Duration>,
    pub down: Vec<Down>,
    /// Whether a revert may round or cut the values that its old types cannot hold.
    pub allow_rounding: bool,
    pub rewrite: bool,
    /// The partitions to make, in place of whatever the statement says.
    pub layout: Option<Layout>,
    /// How a block that empties a default partition is to be made.
    pub scatter: Option<Scatter>,
    /// The history table of the migration that this change is.
    pub history: Option<Name>,
    /// Whether a block that is held or kept takes a small table for small, as it must if it has been rehearsed so.
    pub measures_sizes: bool,
    /// Of a way back, whether it only brings back a table that was dropped.
    pub is_aside: bool,
}

/// How an old column follows from the new row, as the caller has written both.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Down {
    pub column: String,
    pub expression: String,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            lock_timeout: Duration::from_millis(200),
            retry_for: Duration::from_secs(30),
            lease_ttl: Duration::from_secs(30),
            chunk_time: Duration::from_millis(200),
            jobs: 2,
            has_chosen_jobs: false,
            max_mirror: Duration::from_secs(5),
            verify: true,
            allow_publish_all: false,
            rebuild_views: false,
            keep_old: None,
            down: Vec::new(),
            allow_rounding: false,
            rewrite: false,
            layout: None,
            scatter: None,
            history: None,
            measures_sizes: false,
            is_aside: false,
        }
    }
}

impl Options {
    /// The kinds of statement that [`deny`](Self::deny) takes.
    pub const DENIABLE: [&str; 9] =
        ["drop", "rename", "retype", "require", "dml", "code", "online", "transform", "blocking"];

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How long one attempt may wait for locks that block the application. Default: 200 ms.
    ///
    /// If it is set, it also replaces that of a change which the call joins, resumes or cuts over.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.tuning.lock_timeout = timeout;
        self.given_lock_timeout = Some(timeout);
        self
    }

    /// How many connections copy, build indexes and verify side by side. The default is 2 on an idle server, and 1 on one in use.
    pub fn jobs(mut self, jobs: usize) -> Self {
        (self.tuning.jobs, self.tuning.has_chosen_jobs) = (jobs, true);
        self
    }

    setters! {
        /// How long a `direct` statement keeps trying for its locks. Default: 30 s.
        pub fn retry_for(time: Duration) => tuning.retry_for = time;
        /// How long a dead worker's lease keeps others out. Default: 30 s.
        pub fn lease_ttl(ttl: Duration) => tuning.lease_ttl = ttl;
        /// How long the copy aims to spend on each chunk. Default: 200 ms.
        pub fn chunk_time(time: Duration) => tuning.chunk_time = time;
        /// How long writers mirror their writes while the swap waits, before it waits without that. It doubles with each try. Default: 5 s.
        pub fn max_mirror(time: Duration) => tuning.max_mirror = time;
        /// Whether to compare the copy with the table before the swap. Default: yes.
        pub fn verify(verify: bool) => tuning.verify = verify;
        /// Goes ahead although a `FOR ALL TABLES` publication will publish the working tables.
        pub fn allow_publish_all(allow: bool) => tuning.allow_publish_all = allow;
        /// Makes views that use a changed column, and materialized views, again in the cutover.
        pub fn rebuild_views(rebuild: bool) => tuning.rebuild_views = rebuild;
        /// Runs a statement that has no online way as plain DDL, instead of refusing it.
        pub fn allow_blocking(allow: bool) => allow_blocking = allow;
        /// How long to wait for a table that another change holds, which by default is not at all, and
        /// for another run of a migration folder, which by default is for as long as it takes.
        pub fn wait(time: Duration) => wait = Some(time);
        /// Stops a transform at `ready`, until [`Client::cutover`](crate::Client::cutover).
        pub fn hold(hold: bool) => hold = hold;
        /// Only registers the change, and leaves the work to a monitor.
        pub fn detach(detach: bool) => detach = detach;
        /// Makes all the statements one transform with one atomic cutover.
        pub fn together(together: bool) => together = together;
        /// Runs each UPDATE and DELETE in place, in short transactions in the order of a key. That is not atomic.
        pub fn batch(batch: bool) => batch = batch;
        /// Runs each UPDATE and DELETE through a copy of its table, which is atomic and leaves no dead rows.
        pub fn rewrite(rewrite: bool) => tuning.rewrite = rewrite;
        /// Takes every table that is already there for big, so that an empty database gets production's answer.
        pub fn assume_large(assume: bool) => assume_large = assume;
        /// Runs a transaction that cannot be kept whole statement by statement, instead of refusing it.
        /// The application then sees every state in between.
        pub fn step_by_step(split: bool) => step_by_step = split;
        /// Runs a `DO` or `CALL` again that commits by itself, and that an earlier run has left half done.
        pub fn allow_repeat(allow: bool) => allow_repeat = allow;
        /// Keeps the old tables in step for this long, so that [`Client::revert`](crate::Client::revert) can go back to them.
        /// The SQL must be one change, which then copies its tables even if it need not.
        pub fn keep_old(time: Duration) => tuning.keep_old = Some(time);
        /// Lets [`Client::revert`](crate::Client::revert) round or cut later values that the old types cannot hold, instead of failing.
        pub fn allow_rounding(allow: bool) => tuning.allow_rounding = allow;
        /// Has a plan read the real rows, and find those that would fail or lose part of a value.
        pub fn check_rows(check: bool) => check_rows = check;
        /// Has a plan time a sample of the work.
        pub fn estimate(estimate: bool) => estimate = estimate;
        /// The limits on a transform's load.
        pub fn throttle(throttle: Throttle) => throttle = throttle;
        /// The time of day at which a transform may cut over.
        pub fn cutover_window(window: Window) => window = Some(window);
        /// Runs the SQL at most once under this name, in each database and first schema of the search path.
        /// Where it has completed, [`apply`](crate::Client::apply) and [`plan`](crate::Client::plan) return nothing.
        pub fn key(name: impl Into<String>) => key = Some(name.into());
        /// The name by which plans and errors refer to the SQL's file.
        pub fn file_name(name: impl Into<String>) => file = Some(name.into());
        /// Calls `observer` at each change of state, and a few times a second in between.
        pub fn on_progress(observer: impl Fn(&Status) + Send + Sync + 'static) => observer = Some(Arc::new(observer));
    }

    /// Whether a statement that has no online way runs as written. It would then take effect in spite of a hold.
    pub(crate) fn may_block(&self) -> bool {
        self.allow_blocking && !self.hold
    }

    /// With [`keep_old`](Self::keep_old), the value of an old `COLUMN` or `TABLE.COLUMN`, as an expression over the new row.
    pub fn down(mut self, column: impl Into<String>, expression: impl Into<String>) -> Self {
        self.tuning.down.push(Down { column: column.into(), expression: expression.into() });
        self
    }

    /// What runs as written cannot be held, so a hold takes no shortcut for small tables either.
    pub(crate) fn assumes_large(&self) -> bool {
        self.assume_large || self.hold
    }

    /// Whether all the statements must make one change.
    pub(crate) fn is_one_change(&self) -> bool {
        self.together || self.tuning.keep_old.is_some() || self.tuning.scatter.is_some()
    }

    /// Refuses the call, before anything changes, if a statement has this [`Risk`](crate::Risk) or this
    /// [`Class`](crate::Class). The kind may also be given by one of the names in [`DENIABLE`](Self::DENIABLE).
    pub fn deny(mut self, kind: impl ToString) -> Self {
        self.denied.push(kind.to_string());
        self
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let Tuning { lock_timeout, retry_for, chunk_time, jobs, keep_old, ref down, .. } = self.tuning;
        let is_expression = |down: &Down| is_one_phrase(&down.expression);
        let (millisecond, day) = (Duration::from_millis(1), Duration::from_secs(86_400));
        let is_key = |key: &String| (1..=200).contains(&key.trim().len()) && !key.contains(char::is_control);
        let rules = [
            ((millisecond..=day).contains(&lock_timeout), "the lock timeout must be between 1 ms and a day"),
            ((millisecond..=day).contains(&chunk_time), "the chunk time must be between 1 ms and a day"),
            (self.tuning.max_mirror >= Duration::from_millis(100), "the mirror must be allowed at least 100 ms"),
            (retry_for <= day, "the retry time must be at most a day"),
            ((1..=64).contains(&jobs), "the number of jobs must be between 1 and 64"),
            (
                keep_old.is_none_or(|time| (Duration::from_secs(1)..=day * 366).contains(&time)),
                "old tables can be kept for between a second and a year",
            ),
            (!(self.batch && self.tuning.rewrite), "--batch and --rewrite are two ways, so choose one"),
            (
                !self.batch
                    || !(self.hold || self.together || self.estimate || self.window.is_some() || keep_old.is_some()),
                "--batch makes no copy, so it does not go with --hold, --together, --estimate, --cutover-window or --keep-old",
            ),
            (self.key.as_ref().is_none_or(is_key), "a key is one line of between 1 and 200 bytes"),
            (self.denied.iter().all(|kind| Self::DENIABLE.contains(&kind.as_str())), "--deny does not know that kind"),
            (keep_old.is_some() || down.is_empty(), "--down needs --keep-old"),
            (down.iter().all(is_expression), "--down takes a column and one expression"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, rule)) => Err(Error::usage(rule)),
            None => validate_ttl(self.tuning.lease_ttl),
        }
    }
}

/// A daily span of time, written `02:00-04:30` or `22:00-01:00 Europe/Berlin`. The zone is UTC unless named.
#[derive(Debug, Clone)]
pub struct Window {
    pub(crate) opens: String,
    pub(crate) closes: String,
    pub(crate) zone: String,
}

impl FromStr for Window {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let clock = |time: &str| {
            let (hour, minute) = time.split_once(':')?;
            let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
            (hour < 24 && minute < 60).then(|| format!("{hour:02}:{minute:02}"))
        };
        let (span, zone) = text.trim().split_once(' ').unwrap_or((text.trim(), "UTC"));
        let times = span.split_once('-').and_then(|(opens, closes)| clock(opens).zip(clock(closes)));
        let (opens, closes) = times.filter(|(opens, closes)| opens != closes).ok_or_else(|| {
            Error::usage("a window is two different times and an optional zone, as in \"22:00-01:00 Europe/Berlin\"")
        })?;
        Ok(Self { opens, closes, zone: zone.trim().to_owned() })
    }
}

pub(crate) fn validate_ttl(ttl: Duration) -> Result<()> {
    if (Duration::from_millis(100)..=Duration::from_secs(86_400)).contains(&ttl) {
        return Ok(());
    }
    Err(Error::usage("a lease's TTL must be between 100 ms and a day"))
}
