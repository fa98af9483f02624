//! Decides whether a reader of the WAL has fallen too far behind.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use bytesize::ByteSize;
use tokio::time::Instant;

use crate::db::{ReaderKind, WalReader};
use crate::model::Limits;

/// Under a default limit, a reader that has not come any closer for this long is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct ReaderWatch {
    /// Where the WAL ended at earlier looks, oldest first.
    history: VecDeque<(Instant, u64)>,
    /// The smallest backlog of each reader that is being waited for, and when it had that.
    closest: BTreeMap<String, (u64, Instant)>,
    given_up: BTreeSet<String>,
    pub warnings: Vec<String>,
}

/// A reader that exceeds a limit.
struct Excess {
    /// It follows "waiting for".
    reason: String,
    /// The flag that would make the limit binding, if it is only the default.
    default_of: Option<&'static str>,
}

impl ReaderWatch {
    /// What heavy work must wait for, if anything.
    pub fn strain(&mut self, readers: &[WalReader], limits: &Limits, now: Instant) -> Option<String> {
        self.history.extend(readers.first().map(|reader| (now, reader.end_of_wal)));
        let due = limits.lag().and_then(|lag| self.end_of_wal_before(now, lag));
        if limits.lag().is_none() {
            self.history.clear();
        }
        let mut reasons = Vec::new();
        for reader in readers {
            let excess = disk_excess(reader, limits).or_else(|| match reader.kind {
                ReaderKind::Standby => lag_excess(reader, limits, due),
                ReaderKind::Archive => archive_excess(reader, limits),
                ReaderKind::Slot => None,
            });
            match excess {
                None => drop(self.closest.remove(&reader.label())),
                Some(Excess { default_of: Some(flag), .. }) if self.gives_up_on(reader, flag, now) => {}
                Some(Excess { reason, .. }) => reasons.push(reason),
            }
        }
        reasons.into_iter().next()
    }

    /// Where the WAL ended at the last look that is at least `age` old. It forgets the looks before that one.
    fn end_of_wal_before(&mut self, now: Instant, age: Duration) -> Option<u64> {
        let old = self.history.partition_point(|(at, _)| now - *at >= age).checked_sub(1)?;
        self.history.drain(..old);
        self.history.front().map(|(_, end)| *end)
    }

    /// A delayed standby, a dead one and a broken archive never catch up, however long the work pauses.
    fn gives_up_on(&mut self, reader: &WalReader, flag: &str, now: Instant) -> bool {
        let (label, backlog) = (reader.label(), reader.backlog());
        let closest = self.closest.entry(label.clone()).or_insert((backlog, now));
        if backlog < closest.0 {
            *closest = (backlog, now);
        }
        if now - closest.1 >= PATIENCE && self.given_up.insert(label.clone()) {
            self.warnings.push(format!(
                "{label} is {} behind and has come no closer in a minute, so the change goes on without it; to wait for it, give {flag}",
                ByteSize(backlog)
            ));
        }
        self.given_up.contains(&label)
    }
}

/// The server's figure for the lag stays as it is when a standby hangs. So the standby must also have replayed all up
/// to `due`, which is where the WAL ended one limit ago. Until that is known, the age of its last answer stands in.
fn lag_excess(standby: &WalReader, limits: &Limits, due: Option<u64>) -> Option<Excess> {
    let (limit, label) = (limits.lag()?.as_secs_f64(), standby.label());
    let default_of = limits.max_lag_seconds.is_none().then_some("--max-lag");
    let exceeds = |seconds: &f64| *seconds > limit && standby.backlog() > 0;
    let reason = match (standby.position, standby.lag_seconds.filter(exceeds), due) {
        (None, ..) if default_of.is_some() => return None,
        (None, ..) => "the right to see standby lag: grant pg_read_all_stats, or lift max_lag".to_owned(),
        (_, Some(lag), _) => format!("{label}, which lags by {lag:.1} s"),
        (Some(position), _, Some(due)) if position < due => format!("{label}, which lags by more than {limit} s"),
        (_, _, Some(_)) => return None,
        (_, _, None) => format!("{label}, which has not answered for {:.0} s", standby.silent_seconds.filter(exceeds)?),
    };
    Some(Excess { reason, default_of })
}

fn archive_excess(archive: &WalReader, limits: &Limits) -> Option<Excess> {
    let backlog =
        Some(archive.backlog()).filter(|backlog| limits.archive_backlog().is_some_and(|most| *backlog > most))?;
    let failing = if archive.is_stuck { "is failing, and " } else { "" };
    Some(Excess {
        reason: format!("the archive, which {failing}has {} of WAL to take", ByteSize(backlog)),
        default_of: limits.max_archive_backlog.is_none().then_some("--max-archive-backlog"),
    })
}

/// The WAL that a reader keeps on the disk is freed when it catches up, so that excess is waited out.
fn disk_excess(reader: &WalReader, limits: &Limits) -> Option<Excess> {
    let disk = limits.disk.as_ref()?;
    let kept = Some(reader.keeps_since(disk.wal_at_start)).filter(|kept| *kept > 0 && disk.added + kept > disk.most)?;
    let reason =
        format!("{} to free the {} of WAL that it keeps, or a higher --max-disk", reader.label(), ByteSize(kept));
    Some(Excess { reason, default_of: None })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn standby(position: u64, end_of_wal: u64) -> [WalReader; 1] {
        let row =
            json!({"kind": "standby", "name": "a", "position": position, "end_of_wal": end_of_wal, "is_stuck": false});
        [serde_json::from_value(row).unwrap()]
    }

    /// Whether the work waits at each look, which is given as its second and the standby's position.
    fn waits(limits: &Limits, looks: &[(u64, u64)]) -> (Vec<bool>, usize) {
        let (mut watch, start) = (ReaderWatch::default(), Instant::now());
        let look = |&(second, position): &(u64, u64)| {
            watch.strain(&standby(position, 1000 + second), limits, start + Duration::from_secs(second)).is_some()
        };
        (looks.iter().map(look).collect(), watch.warnings.len())
    }

    #[test]
    fn a_standby_that_never_catches_up_is_given_up_with_one_warning_unless_its_limit_was_given() {
        let looks = [(0, 10), (11, 10), (70, 10), (72, 10), (200, 10)];
        assert_eq!(waits(&Limits::default(), &looks), (vec![false, true, true, false, false], 1));
        let given = Limits { max_lag_seconds: Some(10.0), ..Limits::default() };
        assert_eq!(waits(&given, &looks), (vec![false, true, true, true, true], 0));
    }

    #[test]
    fn a_standby_that_comes_closer_is_waited_for_until_it_has_caught_up() {
        let looks = [(0, 10), (11, 10), (60, 300), (110, 600), (160, 900), (200, 1200)];
        assert_eq!(waits(&Limits::default(), &looks), (vec![false, true, true, true, true, false], 0));
    }
}
