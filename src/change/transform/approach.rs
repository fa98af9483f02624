//! Brings a transform to the moment at which it can swap unnoticed.
//!
//! The mirror costs the writers more than the log. So whoever is already in the way is waited for with the mirror off,
//! and the mirror goes off again if the wait with it on lasts too long.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::Transform;
use crate::Result;
use crate::db::{Backoff, Contender, OldSnapshots, Session};
use crate::model::Lock;
use crate::swap::SwapMode;
use crate::sync::{Agreement, Mirror, Quota};

/// How often a write that could not be mirrored may spoil a moment, before the swap is guarded.
const MOST_ROUNDS: u32 = 12;
/// How long before a standby's next report the mirror starts.
const LEAD: Duration = Duration::from_millis(1500);
const HOPELESS_LAG: Duration = Duration::from_secs(60);
const UNMIRRORED: &str = "writes kept arriving that could not be mirrored";
pub(super) const OUTPACED: &str = "fewer writes: the backlog is not shrinking";

pub(super) struct Approach<'a> {
    transform: &'a Transform<'a>,
    locks: &'a [Lock],
    /// With the time from which it has had nothing to do but wait.
    mirror: Option<(Mirror, Instant)>,
    /// How long the mirror may wait. It doubles whenever that was too short, since some snapshot may always be open.
    patience: Duration,
    quota: Quota,
    /// Why the swap must be guarded, if it must.
    inexact_because: Option<String>,
    /// Whether an open snapshot may find the shadows different from the tables.
    is_visible: bool,
    /// When the standbys will next report their snapshots, if the last wait has ended with such a report.
    next_report: Option<Instant>,
    /// The standbys of which it has said that it does not wait for them.
    passed_over: BTreeSet<String>,
    rounds: u32,
}

impl<'a> Approach<'a> {
    /// Returns `None` if the cutover is no longer allowed.
    pub async fn begin(transform: &'a Transform<'a>, session: &mut Session, locks: &'a [Lock]) -> Result<Option<Self>> {
        let mut approach = Self {
            transform,
            locks,
            mirror: None,
            patience: transform.job.change.tuning.max_mirror,
            quota: Quota::AllRows,
            inexact_because: Mirror::obstacle(session, &transform.set).await?,
            is_visible: true,
            next_report: None,
            passed_over: BTreeSet::new(),
            rounds: 0,
        };
        if !approach.await_clear_way(session, &mut transform.job.contender()).await? {
            return Ok(None);
        }
        transform.vacuum_again_if_hindered(session).await?;
        Ok(Some(approach))
    }

    pub fn mode(&self) -> SwapMode {
        if self.inexact_because.is_some() { SwapMode::Guarded } else { SwapMode::Exact }
    }

    /// What a guarded swap means for the application, and its cause.
    pub fn shortfall(&self) -> Option<String> {
        let cause = self.inexact_because.as_ref()?;
        Some(format!("{cause}, so an older snapshot may miss the last writes, and gets 40001 if it writes"))
    }

    /// Makes the next moment wait for the snapshots that are open then.
    pub fn outlast_snapshots_again(&mut self) {
        self.is_visible = true;
    }

    /// Counts a moment that a logged write has spoilt. That may have been a bulk write, so those are mirrored from now on.
    pub fn lose_round(&mut self) {
        self.quota = Quota::DearRows;
        self.rounds += 1;
        if self.rounds >= MOST_ROUNDS {
            self.inexact_because.get_or_insert_with(|| UNMIRRORED.to_owned());
        }
    }

    /// Waits until no snapshot can see a difference and no slow holder is in the way, and keeps up
    /// meanwhile. Says whether the cutover is still allowed.
    pub async fn await_moment(&mut self, session: &mut Session, contender: &mut Contender) -> Result<bool> {
        while self.await_clear_way(session, contender).await? {
            if self.mirror.is_some() || self.inexact_because.is_some() {
                return Ok(true);
            }
            self.start_mirror(session).await?;
        }
        Ok(false)
    }

    async fn await_clear_way(&mut self, session: &mut Session, contender: &mut Contender) -> Result<bool> {
        let (transform, mut awaited) = (self.transform, None);
        let short_pauses = || Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
        let mut backoff = short_pauses();
        while transform.may_cut_over() {
            if self.stop_overdue_mirror(session).await? {
                awaited = None;
            }
            if !self.keep_up(session).await? {
                continue;
            }
            if awaited.is_none() && std::mem::take(&mut self.is_visible) {
                let snapshots = OldSnapshots::open(session).await?;
                awaited = Some(snapshots.with_standbys(self.most_lag()).with_workers(transform.space.on_nodes()));
            }
            if let Some(snapshots) = &mut awaited {
                if snapshots.remain(session, &transform.job.status.reason).await? {
                    backoff.pause().await;
                    continue;
                }
                self.next_report = snapshots.next_report();
                for standby in
                    snapshots.passed_over().iter().filter(|standby| self.passed_over.insert((*standby).clone()))
                {
                    let warning = format!(
                        "{standby} lags by over a minute, so the swap does not wait for its snapshots; to wait for them, give --max-lag"
                    );
                    transform.job.warn(session, "no longer yields", &warning).await?;
                }
            }
            if !contender.is_clear(session, self.locks).await? {
                continue;
            }
            if !self.is_visible {
                return Ok(true);
            }
            self.lose_round();
            (awaited, backoff) = (None, short_pauses());
        }
        Ok(false)
    }

    /// The mirror would have to stay on for as long as a standby is delayed. Only a limit that was given is worth that.
    fn most_lag(&self) -> f64 {
        let given = self.transform.job.status.latest.borrow().limits.max_lag_seconds;
        if given.is_some_and(|seconds| seconds > 0.0) { f64::INFINITY } else { HOPELESS_LAG.as_secs_f64() }
    }

    /// The mirror must stay on until each standby has reported once more, so it starts shortly before they do.
    async fn start_mirror(&mut self, session: &mut Session) -> Result<()> {
        let Transform { job, set, .. } = self.transform;
        while let Some(left) = self.next_report.and_then(|at| at.checked_duration_since(Instant::now() + LEAD))
            && self.transform.may_cut_over()
        {
            job.idle(left.min(LEAD / 4), "the next report of a standby".to_owned()).await;
            self.transform.catch_up(session).await?;
        }
        let mirror = Mirror::start(job, session, set, self.quota).await?;
        mirror.shrink_logs(session, set).await?;
        (self.mirror, self.is_visible) = (Some((mirror, Instant::now())), true);
        Ok(())
    }

    /// Says whether it has stopped the mirror.
    async fn stop_overdue_mirror(&mut self, session: &mut Session) -> Result<bool> {
        let Transform { job, set, .. } = self.transform;
        let Some((mirror, _)) = self.mirror.take_if(|(_, since)| since.elapsed() > self.patience) else {
            return Ok(false);
        };
        let detail = format!("it had waited for {}", crate::words::span(self.patience));
        job.transact(session, &job.event_sql("mirror off", &detail)).await?;
        mirror.stop(job, session, set).await?;
        (self.patience, self.is_visible) = (self.patience.saturating_mul(2), true);
        Ok(true)
    }

    /// Says whether the backlog is gone.
    async fn keep_up(&mut self, session: &mut Session) -> Result<bool> {
        let Transform { job, set, .. } = self.transform;
        let Some((mirror, since)) = &mut self.mirror else {
            return self.transform.catch_up(session).await.map(|()| true);
        };
        mirror.allow(job, session, set, self.quota).await?;
        let found = mirror.mend(job, session, set).await?;
        if found == Agreement::Behind {
            // Only the mirror lets the replay gain on such writers.
            (*since, self.quota) = (Instant::now(), Quota::DearRows);
        }
        self.is_visible |= found != Agreement::Equal && self.inexact_because.is_none();
        Ok(found != Agreement::Behind)
    }
}
