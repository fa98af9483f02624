//! Brings a transform to the moment at which it can swap unnoticed.

use std::time::Duration;

use super::Transform;
use crate::Result;
use crate::db::{Backoff, Contender, OldSnapshots, Session};
use crate::model::Lock;
use crate::swap::SwapMode;
use crate::sync::{Agreement, Mirror};

/// How often a write that could not be mirrored may spoil a moment, before the swap is guarded.
const MOST_ROUNDS: u32 = 12;
const UNMIRRORED: &str = "writes kept arriving that could not be mirrored";
pub(super) const OUTPACED: &str = "fewer writes: the backlog is not shrinking";

pub(super) struct Approach<'a> {
    transform: &'a Transform<'a>,
    locks: &'a [Lock],
    mirror: Option<Mirror>,
    /// Why the swap must be guarded, if it must.
    inexact_because: Option<String>,
    /// Whether an open snapshot may find the shadows different from the tables.
    is_visible: bool,
    rounds: u32,
}

impl<'a> Approach<'a> {
    /// Returns `None` if the cutover is no longer allowed.
    ///
    /// The mirror costs the writers more than the log. So whoever is already in the way is waited for first.
    pub async fn begin(transform: &'a Transform<'a>, session: &mut Session, locks: &'a [Lock]) -> Result<Option<Self>> {
        let (job, set) = (&transform.job, &transform.set);
        let inexact_because = Mirror::obstacle(session, set).await?;
        let mut approach = Self { transform, locks, mirror: None, inexact_because, is_visible: true, rounds: 0 };
        if !approach.await_moment(session, &mut job.contender()).await? {
            return Ok(None);
        }
        if approach.inexact_because.is_none() {
            let mirror = Mirror::start(job, session, set).await?;
            mirror.shrink_logs(session, set).await?;
            approach.mirror = Some(mirror);
            approach.is_visible = true;
        }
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

    /// Counts a moment that a logged write has spoilt.
    pub fn lose_round(&mut self) {
        self.rounds += 1;
        if self.rounds >= MOST_ROUNDS {
            self.inexact_because.get_or_insert_with(|| UNMIRRORED.to_owned());
        }
    }

    /// Waits until no snapshot can see a difference and no slow holder is in the way, and keeps up
    /// meanwhile. Says whether the cutover is still allowed.
    pub async fn await_moment(&mut self, session: &mut Session, contender: &mut Contender) -> Result<bool> {
        let (transform, mut awaited) = (self.transform, None);
        let mut backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
        while transform.may_cut_over() {
            if !self.keep_up(session).await? {
                continue;
            }
            if awaited.is_none() && std::mem::take(&mut self.is_visible) {
                awaited = Some(self.open_snapshots(session).await?.with_workers(transform.space.on_nodes()));
            }
            if let Some(snapshots) = &mut awaited
                && snapshots.remain(session, &transform.job.status.reason).await?
            {
                backoff.pause().await;
                continue;
            }
            if !contender.is_clear(session, self.locks).await? {
                continue;
            }
            if !self.is_visible {
                return Ok(true);
            }
            self.lose_round();
            awaited = None;
            backoff = Backoff::new(Duration::from_millis(2), Duration::from_millis(250));
        }
        Ok(false)
    }

    /// Says whether the backlog is gone.
    async fn keep_up(&mut self, session: &mut Session) -> Result<bool> {
        let Some(mirror) = &mut self.mirror else { return self.transform.catch_up(session).await.map(|()| true) };
        let found = mirror.mend(&self.transform.job, session, &self.transform.set).await?;
        self.is_visible |= found != Agreement::Equal && self.inexact_because.is_none();
        Ok(found != Agreement::Behind)
    }

    /// A standby reports its snapshots only every few seconds, so it is asked only when that counts.
    async fn open_snapshots(&self, session: &mut Session) -> Result<OldSnapshots> {
        let snapshots = OldSnapshots::open(session).await?;
        let is_last_wait = self.mirror.is_some() || self.inexact_because.is_some();
        Ok(if is_last_wait { snapshots.with_standbys() } else { snapshots })
    }
}
