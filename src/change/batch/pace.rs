//! Chooses how many rows a batch takes, and how long it may run.
//!
//! A batch aims at a tenth of `--chunk-time`. If each has a fixed cost, it aims at twice that cost instead.

use std::time::Duration;

const FIRST: f64 = 100.0;

/// A batch of this many rows, and one of twice as many, show what a join costs for any number. With much fewer, the
/// planner would choose another plan.
const PROBE: f64 = 1000.0;

/// How many times the aim such a batch may take.
const PROBE_PATIENCE: u32 = 20;

pub(super) struct Pace {
    rows: f64,
    aim: Duration,
    /// What even the smallest batch takes, as where it must first hash another table.
    overhead: Duration,
    probe: Probe,
}

/// The search for the overhead. It begins with the first batch that is too slow.
#[derive(Clone, Copy, PartialEq)]
enum Probe {
    Due,
    First,
    /// With the time of the first.
    Second(Duration),
    Done,
}

impl Pace {
    /// Only a statement that `reads_others` can have an overhead worth a search.
    pub fn new(aim: Duration, reads_others: bool) -> Self {
        Self { rows: FIRST, aim, overhead: Duration::ZERO, probe: if reads_others { Probe::Due } else { Probe::Done } }
    }

    /// Under a rate, a batch is at most a tenth of a second's share.
    pub fn rows(&self, max_rate: Option<f64>) -> i64 {
        max_rate.map_or(self.rows, |rate| self.rows.min(rate / 10.0)).max(1.0) as i64
    }

    /// Rows that were quick to pass over may be followed by rows that must all be changed.
    /// So a batch that takes much longer than the aim is rolled back, unless it cannot be smaller.
    pub fn limit(&self, rows: i64) -> Option<Duration> {
        let is_probe = matches!(self.probe, Probe::First | Probe::Second(_));
        (rows > 1).then(|| if is_probe { self.aim * PROBE_PATIENCE } else { self.time() * 2 })
    }

    fn time(&self) -> Duration {
        self.aim.max(self.overhead * 2)
    }

    pub fn went_well(&mut self, rows: i64, took: Duration) {
        let is_as_asked = rows == self.rows as i64;
        match self.probe {
            Probe::Due if took > self.aim && self.rows < PROBE => return self.begin_probe(),
            Probe::First if is_as_asked => return (self.probe, self.rows) = (Probe::Second(took), 2.0 * PROBE),
            Probe::Second(first) if is_as_asked => {
                (self.probe, self.overhead) = (Probe::Done, (first * 2).saturating_sub(took))
            }
            Probe::First | Probe::Second(_) => self.probe = Probe::Done,
            Probe::Due | Probe::Done => {}
        }
        self.overhead = if rows == 1 { took } else { self.overhead.min(took) };
        let fit = (self.time().as_secs_f64() / took.as_secs_f64()).min(2.0);
        self.rows = (rows as f64 * fit).ceil();
    }

    /// For a batch that has run into its limit.
    pub fn overran(&mut self, rows: i64) {
        match self.probe {
            Probe::Due if self.rows < PROBE => self.begin_probe(),
            _ => self.gave_way(rows),
        }
    }

    pub fn gave_way(&mut self, rows: i64) {
        self.rows = rows as f64 / 4.0;
        if self.probe != Probe::Due {
            self.probe = Probe::Done;
        }
    }

    fn begin_probe(&mut self) {
        (self.probe, self.rows) = (Probe::First, PROBE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size at which the batches settle, if each takes `fixed` and `each` milliseconds for a row.
    fn settled(fixed: f64, each: f64) -> i64 {
        let mut pace = Pace::new(Duration::from_millis(50), true);
        for _ in 0..40 {
            let rows = pace.rows(None);
            let took = Duration::from_secs_f64((fixed + each * rows as f64) / 1000.0);
            if pace.limit(rows).is_some_and(|limit| took > limit) {
                pace.overran(rows)
            } else {
                pace.went_well(rows, took)
            }
        }
        pace.rows(None)
    }

    #[test]
    fn only_a_fixed_cost_makes_batches_outlast_the_aim() {
        assert!((15_000..25_000).contains(&settled(200.0, 0.01)));
        assert!((100..130).contains(&settled(0.0, 0.45)));
        assert!((4..8).contains(&settled(0.0, 10.0)));
    }
}
