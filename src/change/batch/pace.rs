//! Chooses how many rows a batch takes, and how long it may run.
//!
//! A batch aims at a tenth of `--chunk-time`. If each has a fixed cost, it aims at twice that cost instead.

use std::time::Duration;

const FIRST: f64 = 100.0;

/// A batch of this many rows, and one of twice as many, show what a join costs for any number. With much fewer, the
/// planner would choose another plan.
const PROBE: f64 = 1000.0;

/// How many times the aim such a batch may take in the first search, in the second, and in any later one.
const PATIENCE: [u32; 3] = [20, 40, 80];

pub(super) struct Pace {
    rows: f64,
    aim: Duration,
    /// What even the smallest batch takes, as where it must first hash another table.
    overhead: Duration,
    probe: Probe,
    /// How many searches have ended.
    searches: u32,
    /// How much longer the batches that ran into their limit have taken than the others, since the last search.
    wasted: Duration,
}

/// The search for the overhead. It begins with the first batch that is too slow.
///
/// A busy server can spoil a search. The batches then shrink until the planner drops the join, and most of their time
/// goes to growing back into it and being cancelled. That waste makes another search due.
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
        let probe = if reads_others { Probe::Due } else { Probe::Needless };
        Self { rows: FIRST, aim, overhead: Duration::ZERO, probe, searches: 0, wasted: Duration::ZERO }
    }

    /// Under a rate, a batch is at most a tenth of a second's share.
    pub fn rows(&self, max_rate: Option<f64>) -> i64 {
        max_rate.map_or(self.rows, |rate| self.rows.min(rate / 10.0)).max(1.0) as i64
    }

    /// Rows that were quick to pass over may be followed by rows that must all be changed.
    /// So a batch that takes much longer than the aim is rolled back, unless it cannot be smaller.
    pub fn limit(&self, rows: i64) -> Option<Duration> {
        let patience = PATIENCE[(self.searches as usize).min(PATIENCE.len() - 1)];
        (rows > 1).then(|| if self.is_probing() { self.aim * patience } else { self.time() * 2 })
    }

    /// The time beyond the overhead is bounded, because the batch holds locks on rows in it.
    fn time(&self) -> Duration {
        self.aim.max(self.overhead + self.overhead.min(self.aim * PATIENCE[0]))
    }

    pub fn went_well(&mut self, rows: i64, took: Duration) {
        let is_as_asked = rows == self.rows as i64;
        self.wasted = self.wasted.saturating_sub(took);
        match self.probe {
            Probe::Due if took > self.aim && self.rows < PROBE => return self.begin_probe(),
            Probe::First if is_as_asked => return (self.probe, self.rows) = (Probe::Second(took), 2.0 * PROBE),
            Probe::Second(first) if is_as_asked => {
                self.overhead = (first * 2).saturating_sub(took);
                self.end_probe();
            }
            Probe::First | Probe::Second(_) => self.end_probe(),
            Probe::Needless | Probe::Due | Probe::Done => {}
        }
        self.overhead = if rows == 1 { took } else { self.overhead.min(took) };
        let fit = (self.time().as_secs_f64() / took.as_secs_f64()).min(2.0);
        self.rows = (rows as f64 * fit).ceil();
    }

    /// For a batch that has run into its limit.
    pub fn overran(&mut self, rows: i64) {
        self.wasted += self.limit(rows).unwrap_or_default();
        // Each search waits for twice as much waste as the last, so searches that cannot succeed become rare.
        let tolerated = (self.aim * PATIENCE[0]).saturating_mul(2u32.saturating_pow(self.searches));
        let is_due = self.probe == Probe::Due || (self.probe == Probe::Done && self.wasted > tolerated);
        if is_due && self.rows < PROBE { self.begin_probe() } else { self.gave_way(rows) }
    }

    pub fn gave_way(&mut self, rows: i64) {
        self.rows = rows as f64 / 4.0;
        if self.is_probing() {
            self.end_probe();
        }
    }

    fn is_probing(&self) -> bool {
        matches!(self.probe, Probe::First | Probe::Second(_))
    }

    fn begin_probe(&mut self) {
        (self.probe, self.rows) = (Probe::First, PROBE);
    }

    fn end_probe(&mut self) {
        (self.probe, self.searches, self.wasted) = (Probe::Done, self.searches + 1, Duration::ZERO);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs 400 batches, each of which takes the milliseconds that `cost` gives for its number and its rows.
    fn simulate(cost: impl Fn(u32, f64) -> f64) -> Pace {
        let mut pace = Pace::new(Duration::from_millis(50), true);
        for number in 0..400 {
            let rows = pace.rows(None);
            let took = Duration::from_secs_f64(cost(number, rows as f64) / 1000.0);
            if pace.limit(rows).is_some_and(|limit| took > limit) {
                pace.overran(rows)
            } else {
                pace.went_well(rows, took)
            }
        }
        pace
    }

    /// The size at which the batches settle, if each takes `fixed` and `each` milliseconds for a row.
    fn settled(fixed: f64, each: f64) -> i64 {
        simulate(|_, rows| fixed + each * rows).rows(None)
    }

    /// The planner looks up a few rows one by one, and hashes the other table for more.
    fn join(hashing: f64, rows: f64) -> f64 {
        if rows < 4.0 { rows } else { hashing + rows / 100.0 }
    }

    #[test]
    fn only_a_fixed_cost_makes_batches_outlast_the_aim() {
        assert!((15_000..25_000).contains(&settled(200.0, 0.01)));
        assert!((100..130).contains(&settled(0.0, 0.45)));
        assert!((4..8).contains(&settled(0.0, 10.0)));
    }

    #[test]
    fn a_search_that_a_busy_moment_spoils_is_made_again() {
        let pace = simulate(|number, rows| join(if number < 3 { 60_000.0 } else { 200.0 }, rows));
        assert!((15_000..25_000).contains(&pace.rows(None)));
    }

    #[test]
    fn a_slow_join_gets_more_patience_and_a_second_for_its_rows() {
        assert!((95_000..105_000).contains(&simulate(|_, rows| join(3000.0, rows)).rows(None)));
    }

    #[test]
    fn slow_rows_bring_no_second_search_though_some_batches_overrun() {
        assert_eq!(simulate(|number, rows| rows * if number % 8 == 7 { 100.0 } else { 10.0 }).searches, 1);
    }
}
