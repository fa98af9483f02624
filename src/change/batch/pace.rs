//! Chooses how many rows a batch takes, and how long it may run.
//!
//! A batch aims at a tenth of `--chunk-time`. If each has a fixed cost, it aims at twice that cost instead.

use std::time::Duration;

const FIRST: f64 = 100.0;

/// A batch of this many rows, and one of twice as many, show what a join costs for any number. With much fewer, the
/// planner would choose another plan.
const PROBE: f64 = 1000.0;

/// A batch that may take more than this many times the aim is long.
const LONG: u32 = 20;

/// Each batch that commits raises the ceiling by this factor, so some thirty make up for one that the guard has stopped.
const RECOVERY: f64 = 1.05;

pub(super) struct Pace {
    rows: f64,
    /// The most rows that a batch may take. It falls each time that the guard stops one.
    ceiling: f64,
    aim: Duration,
    /// What even the smallest batch takes, as where it must first hash another table.
    overhead: Duration,
    probe: Probe,
    /// How many rows the first batch of a search takes. It falls each time that the guard stops a search.
    probe_rows: f64,
    /// How long each batch of a search may take.
    patience: Duration,
    /// How much longer the slow batches have taken than the others, since the last search.
    wasted: Duration,
}

/// The search for the overhead. It begins with the first batch that is too slow.
///
/// A slow join or a busy server can spoil a search. The batches then shrink until the planner drops the join, and
/// either scan the other table for each row, or grow back into the join and are cancelled. Once they have wasted
/// more time than the last search had, another begins with twice that time.
#[derive(Clone, Copy, PartialEq)]
enum Probe {
    Needless,
    Due,
    First,
    /// With the time of the first.
    Second(Duration),
    Done,
}

impl Pace {
    /// Only a statement that `reads_others` can have an overhead worth a search.
    pub fn new(aim: Duration, reads_others: bool) -> Self {
        Self {
            rows: FIRST,
            ceiling: f64::INFINITY,
            aim,
            overhead: Duration::ZERO,
            probe: if reads_others { Probe::Due } else { Probe::Needless },
            probe_rows: PROBE,
            patience: aim * LONG,
            wasted: Duration::ZERO,
        }
    }

    /// Under a rate, a batch is at most the share of a tenth of a second, or of the time that its join needs.
    pub fn rows(&self, max_rate: Option<f64>) -> i64 {
        let for_join = match self.probe {
            Probe::First | Probe::Second(_) => self.patience,
            Probe::Done => self.overhead * 2,
            Probe::Needless | Probe::Due => Duration::ZERO,
        };
        max_rate.map_or(self.rows, |rate| self.rows.min(rate * for_join.as_secs_f64().max(0.1))).max(1.0) as i64
    }

    /// Rows that were quick to pass over may be followed by rows that must all be changed.
    /// So a batch that takes much longer than the aim is rolled back, unless it cannot be smaller.
    pub fn limit(&self, rows: i64) -> Option<Duration> {
        (rows > 1).then(|| if self.is_probing() { self.patience } else { self.time() * 2 })
    }

    /// Whether a join may make the batch long. Some plans hold their rows for all of that time.
    pub fn needs_guard(&self, rows: i64) -> bool {
        self.probe != Probe::Needless && self.limit(rows).is_none_or(|limit| limit > self.aim * LONG)
    }

    fn time(&self) -> Duration {
        self.aim.max(self.overhead * 2)
    }

    pub fn went_well(&mut self, rows: i64, took: Duration) {
        let is_as_asked = rows == self.rows as i64;
        let is_slow = is_as_asked && self.rows < self.probe_rows && took > self.aim * 2;
        self.wasted = if is_slow { self.wasted + took } else { self.wasted.saturating_sub(took) };
        match self.probe {
            Probe::First if is_as_asked => return (self.probe, self.rows) = (Probe::Second(took), 2.0 * self.rows),
            Probe::Second(first) if is_as_asked => {
                self.overhead = (first * 2).saturating_sub(took);
                self.end_search();
            }
            Probe::First | Probe::Second(_) => self.end_search(),
            _ if took > self.aim && self.is_search_due() => return self.begin_search(),
            Probe::Needless | Probe::Due | Probe::Done => {}
        }
        self.overhead = if rows == 1 { took } else { self.overhead.min(took) };
        let fit = (self.time().as_secs_f64() / took.as_secs_f64()).min(2.0);
        self.rows = (rows as f64 * fit).ceil().min(self.ceiling);
        self.ceiling *= RECOVERY;
    }

    /// For a batch that has run into its limit.
    pub fn overran(&mut self, rows: i64) {
        self.wasted += self.limit(rows).unwrap_or_default();
        if self.is_search_due() { self.begin_search() } else { self.gave_way(rows) }
    }

    pub fn gave_way(&mut self, rows: i64) {
        self.rows = rows as f64 / 4.0;
        if self.is_probing() {
            self.end_search();
        }
    }

    /// For a batch that the guard has stopped. Returns whether smaller ones are worth a try.
    /// They are not if each would set up the join for only a few rows.
    pub fn was_stopped(&mut self, rows: i64) -> bool {
        let was_probing = self.is_probing();
        self.gave_way(rows);
        if was_probing {
            self.probe_rows = self.rows.floor();
        } else {
            self.ceiling = self.rows.floor();
        }
        self.ceiling >= PROBE
    }

    fn is_probing(&self) -> bool {
        matches!(self.probe, Probe::First | Probe::Second(_))
    }

    fn is_search_due(&self) -> bool {
        let is_time = self.probe == Probe::Due || (self.probe == Probe::Done && self.wasted > self.patience);
        is_time && self.rows < self.probe_rows
    }

    fn begin_search(&mut self) {
        if self.probe == Probe::Done {
            self.patience = self.wasted * 2;
        }
        (self.probe, self.rows) = (Probe::First, self.probe_rows);
    }

    fn end_search(&mut self) {
        (self.probe, self.wasted) = (Probe::Done, Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AIM: Duration = Duration::from_millis(20);

    /// Runs batches, each of which takes the milliseconds that `cost` gives for its number and its rows.
    /// Returns how many milliseconds they have needed for `total` rows.
    fn simulate(pace: &mut Pace, rate: Option<f64>, total: i64, cost: impl Fn(u32, f64) -> f64) -> u128 {
        let (mut left, mut spent) = (total, Duration::ZERO);
        for number in 0.. {
            let rows = pace.rows(rate);
            let (took, limit) = (Duration::from_secs_f64(cost(number, rows as f64) / 1000.0), pace.limit(rows));
            assert!(pace.needs_guard(rows) || limit.is_some_and(|limit| limit <= AIM * LONG));
            if let Some(limit) = limit.filter(|limit| took > *limit) {
                pace.overran(rows);
                spent += limit;
            } else {
                pace.went_well(rows, took);
                (left, spent) = (left - rows, spent + took);
            }
            if left <= 0 {
                break;
            }
        }
        spent.as_millis()
    }

    /// The size at which the batches settle, if each takes `fixed` and `each` milliseconds for a row.
    fn settled(fixed: f64, each: f64) -> i64 {
        let mut pace = Pace::new(AIM, true);
        simulate(&mut pace, None, 500_000, |_, rows| fixed + each * rows);
        pace.rows(None)
    }

    /// The planner looks up a few rows one by one, at `lookup` each, and hashes the other table for more.
    fn join(lookup: f64, hashing: f64, rows: f64) -> f64 {
        if rows < 4.0 { rows * lookup } else { hashing + rows / 100.0 }
    }

    #[test]
    fn only_a_fixed_cost_makes_batches_outlast_the_aim() {
        assert!((15_000..25_000).contains(&settled(200.0, 0.01)));
        assert!((40..50).contains(&settled(0.0, 0.45)));
        assert!((2..4).contains(&settled(0.0, 10.0)));
    }

    #[test]
    fn a_search_that_a_busy_moment_spoils_is_made_again() {
        let cost = |number, rows| join(1.0, if number < 3 { 60_000.0 } else { 200.0 }, rows);
        assert!(simulate(&mut Pace::new(AIM, true), None, 40_000, cost) < 20 * 200);
    }

    #[test]
    fn however_slow_a_join_is_it_is_set_up_only_a_few_times() {
        for hashing in [500.0, 3000.0, 60_000.0] {
            for lookup in [1.0, hashing / 4.0] {
                let spent = simulate(&mut Pace::new(AIM, true), None, 40_000, |_, rows| join(lookup, hashing, rows));
                assert!(spent < 15 * hashing as u128, "{spent} ms for {hashing} and {lookup}");
            }
        }
    }

    #[test]
    fn a_slow_join_keeps_up_with_a_rate() {
        let spent = simulate(&mut Pace::new(AIM, true), Some(500.0), 400_000, |_, rows| join(700.0, 3000.0, rows));
        assert!(spent < 800_000, "{spent}");
    }

    #[test]
    fn slow_rows_bring_no_second_search_though_some_batches_overrun() {
        let mut pace = Pace::new(AIM, true);
        simulate(&mut pace, None, 5000, |number, rows| rows * if number % 8 == 7 { 40.0 } else { 4.0 });
        assert_eq!(pace.patience, AIM * LONG);
    }

    #[test]
    fn after_a_batch_that_was_stopped_the_others_grow_back_slowly() {
        let (mut pace, cost) = (Pace::new(AIM, true), |_, rows| join(1.0, 300.0, rows));
        simulate(&mut pace, None, 500_000, cost);
        assert!(pace.was_stopped(30_000));
        simulate(&mut pace, None, 50_000, cost);
        assert!((7500..11_000).contains(&pace.rows(None)));
        simulate(&mut pace, None, 600_000, cost);
        assert!(pace.rows(None) > 29_000);
        assert!(!pace.was_stopped(2000));
    }

    #[test]
    fn a_search_that_was_stopped_is_made_again_with_fewer_rows() {
        let mut pace = Pace::new(AIM, true);
        pace.overran(100);
        assert!(pace.was_stopped(1000));
        assert!(simulate(&mut pace, None, 40_000, |_, rows| join(700.0, 3000.0, rows)) < 15 * 3000);
        assert_eq!(pace.probe_rows, 250.0);
    }
}
