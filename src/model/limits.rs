//! The limits on the load that a change puts on its server.

use std::time::Duration;

use serde::Deserialize;

const DEFAULT_LAG: Duration = Duration::from_secs(10);
const DEFAULT_COMMIT_DELAY: Duration = Duration::from_millis(10);
const DEFAULT_ARCHIVE_BACKLOG: u64 = 256 << 20;

/// Limits on the load of a change. One that is not set stays as it is, and zero lifts one.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Throttle {
    pub(crate) max_rate: Option<i64>,
    pub(crate) max_lag: Option<Duration>,
    pub(crate) max_active: Option<i32>,
    pub(crate) max_backlog: Option<i64>,
    pub(crate) max_commit_delay: Option<Duration>,
    pub(crate) max_archive_backlog: Option<i64>,
    pub(crate) max_disk: Option<i64>,
}

impl Throttle {
    /// Changes no limit.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// Copies at most this many rows a second.
        pub fn max_rate(rows_per_second: u64) => max_rate = stored(rows_per_second);
        /// Waits while any standby's replay lags by more than this. The default is 10 s, for as long as the standby is catching up.
        pub fn max_lag(lag: Duration) => max_lag = Some(lag);
        /// Waits while more than this many other connections run a query.
        pub fn max_active(connections: u32) => max_active = Some(connections.try_into().unwrap_or(i32::MAX));
        /// Cancels the transform when more changed rows than this await replay. Default: 100 million.
        pub fn max_backlog(rows: u64) => max_backlog = stored(rows);
        /// Slows down while a commit takes this much longer than usual. Default: 10 ms.
        pub fn max_commit_delay(delay: Duration) => max_commit_delay = Some(delay);
        /// Waits while more bytes of WAL than this await archiving. The default is 256 MiB, for as long as the archive is catching up.
        pub fn max_archive_backlog(bytes: u64) => max_archive_backlog = stored(bytes);
        /// Bounds the bytes that the change adds to the disk, in tables, indexes and the WAL that slots or the archive keep.
        pub fn max_disk(bytes: u64) => max_disk = stored(bytes);
    }

    /// The bound on the disk, unless there is none.
    pub(crate) fn disk(&self) -> Option<u64> {
        self.max_disk.filter(|bytes| *bytes > 0).map(i64::unsigned_abs)
    }

    /// The limits for work that is not registered, and so adds nothing to the disk.
    pub(crate) fn for_reading(&self) -> Limits {
        Limits {
            max_rate: self.max_rate.filter(|rate| *rate > 0).map(|rate| rate as f64),
            max_lag_seconds: Some(self.max_lag.unwrap_or_default().as_secs_f64()),
            max_active: self.max_active.filter(|active| *active > 0).map(i64::from),
            max_archive_backlog: Some(self.max_archive_backlog.unwrap_or_default().unsigned_abs()),
            ..Limits::default()
        }
    }
}

fn stored(number: u64) -> Option<i64> {
    Some(number.try_into().unwrap_or(i64::MAX))
}

/// The limits of a registered change. One that has a default is `None` unless it was given, and zero once it is lifted.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Limits {
    pub max_rate: Option<f64>,
    pub max_lag_seconds: Option<f64>,
    pub max_active: Option<i64>,
    pub max_commit_delay_seconds: Option<f64>,
    pub max_archive_backlog: Option<u64>,
    pub disk: Option<DiskLimit>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct DiskLimit {
    pub most: u64,
    /// The bytes that the change has added in tables and indexes.
    pub added: u64,
    pub wal_at_start: u64,
}

impl Limits {
    pub fn lag(&self) -> Option<Duration> {
        in_force(self.max_lag_seconds, DEFAULT_LAG)
    }

    pub fn commit_delay(&self) -> Option<Duration> {
        in_force(self.max_commit_delay_seconds, DEFAULT_COMMIT_DELAY)
    }

    pub fn archive_backlog(&self) -> Option<u64> {
        Some(self.max_archive_backlog.unwrap_or(DEFAULT_ARCHIVE_BACKLOG)).filter(|bytes| *bytes > 0)
    }
}

fn in_force(given_seconds: Option<f64>, default: Duration) -> Option<Duration> {
    let limit = given_seconds.map_or(Some(default), |seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.filter(|limit| !limit.is_zero())
}
