//! Chooses how many rows a batch takes, and how long it may run.

use std::time::Duration;

const FIRST: f64 = 100.0;

pub(super) struct Pace {
    rows: f64,
    aim: Duration,
    /// What even the smallest batch takes, as where it must first hash another table.
    overhead: Duration,
}

impl Pace {
    pub fn new(aim: Duration) -> Self {
        Self { rows: FIRST, aim, overhead: Duration::ZERO }
    }

    /// Under a rate, a batch is at most a tenth of a second's share.
    pub fn rows(&self, max_rate: Option<f64>) -> i64 {
        max_rate.map_or(self.rows, |rate| self.rows.min(rate / 10.0)).max(1.0) as i64
    }

    /// Rows that were quick to pass over may be followed by rows that must all be changed.
    /// So a batch that takes much longer than the aim is rolled back, unless it cannot be smaller.
    pub fn limit(&self, rows: i64) -> Option<Duration> {
        (rows > 1).then(|| self.time() * 2)
    }

    fn time(&self) -> Duration {
        self.aim.max(self.overhead * 2)
    }

    pub fn went_well(&mut self, rows: i64, took: Duration) {
        self.overhead = if rows == 1 { took } else { self.overhead.min(took) };
        let fit = (self.time().as_secs_f64() / took.as_secs_f64()).min(2.0);
        self.rows = (rows as f64 * fit).ceil();
    }

    pub fn gave_way(&mut self, rows: i64) {
        self.rows = rows as f64 / 4.0;
    }
}
