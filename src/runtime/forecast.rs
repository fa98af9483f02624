//! Says how long a transform will take to be ready, from how fast it has been so far.

use tokio::time::Instant;

/// Work is counted in copies of the tables. In the benchmark an index or a verification costs this much of one.
pub(crate) const INDEX: f64 = 0.35;
pub(crate) const VERIFICATION: f64 = 0.5;

/// The percentages that are done after the copy, after the index builds, and after verification.
pub(crate) const COPIED: f64 = 55.0;
pub(crate) const INDEXED: f64 = 88.0;
pub(crate) const VERIFIED: f64 = 99.0;

#[derive(Default)]
pub(crate) struct Forecast {
    /// The seconds that one copy takes.
    pub pace: Option<f64>,
    /// The work that was left when it was first told, and when that was.
    first: Option<(f64, Instant)>,
    last: Option<(f64, Instant)>,
}

impl Forecast {
    /// Takes the work that is left after the copy. A worker that has not made the copy learns its pace from that.
    pub fn set_work_left(&mut self, work: f64) {
        let (at_first, since) = *self.first.get_or_insert((work, Instant::now()));
        if work < at_first {
            self.pace.get_or_insert(since.elapsed().as_secs_f64() / (at_first - work));
        }
        self.last = Some((work, Instant::now()));
    }

    /// Work that is overdue is taken to be nearly done.
    pub fn seconds_left(&self) -> Option<f64> {
        let (work, since) = self.last.filter(|(work, _)| *work > 0.0)?;
        let expected = work * self.pace?;
        Some((expected - since.elapsed().as_secs_f64()).max(expected / 10.0))
    }
}
