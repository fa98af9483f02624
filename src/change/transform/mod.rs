//! Rewrites tables through shadows: a state machine over [`sync`] and [`swap`](crate::swap).

mod added;
mod approach;
mod build;
mod cleanup;
mod cutover;
mod direction;
mod freeze;
mod graft;
mod inspect;
mod keep;
mod lookups;
pub(super) mod pieces;
mod placement;
mod prepare;
mod replan;
mod revert;
mod vacuum;
mod validate;

use std::time::Duration;

use tokio::time::Instant;

pub(crate) use cleanup::{discard, remove_triggers, sweep};

use super::recipe;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{BOUNDS, Detail, Object, State, Workspace};
use crate::runtime::Job;
use crate::runtime::forecast::{self, VERIFIED};
use crate::sync::{self, Copier, SyncSet};
use crate::{Error, Result};

const OLD_CHECK: &str = "A copy tests every row against each valid CHECK, also where plain DDL would not. \
    If old rows need not meet this one, drop it and add it again NOT VALID.";

struct Transform<'a> {
    job: Job<'a>,
    space: Workspace,
    set: SyncSet,
    /// Whether it is known that no writer mirrors, and that the workspace is as this release makes it.
    is_resumed: bool,
    /// Whether its materialized views have been filled since it last had to wait.
    has_fresh_views: bool,
}

/// Works until the transform has ended, or, unless it `keeps` it, is ready but may not cut over.
pub(crate) async fn run(job: Job<'_>, keeps: bool) -> Result<()> {
    let is_ending = job.change.ending.is_some() && !job.change.state.has_taken_effect();
    if is_ending && !cleanup::must_freeze(&job) {
        return cleanup::abandon(job).await;
    }
    let mut session = job.session().await?;
    let mut transform = Transform::load(job).await?;
    if is_ending {
        let error = transform.job.change.error.as_ref().map_or("it has failed", Error::message);
        return transform.freeze(&mut session, &format!("keeping them in step has failed: {error}")).await;
    }
    if let Some(prelude) = &transform.space.blueprint.prelude
        && transform.job.change.state == State::Pending
    {
        recipe::run_prelude(&mut transform.job, &prelude.recipe).await?;
    }
    loop {
        match transform.next_phase(&mut session, keeps).await {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => transform.recover(&mut session, error).await?,
        }
    }
}

/// One round of upkeep for a ready transform that has no worker to itself.
pub(crate) async fn visit(job: Job<'_>) -> Result<()> {
    let mut session = job.session().await?;
    let mut transform = Transform::load(job).await?;
    let round = async {
        transform.resume(&mut session).await?;
        transform.keep_caught_up(&mut session).await?;
        transform.ensure_in_step(&mut session).await
    };
    let Err(error) = round.await else { return Ok(()) };
    transform.recover(&mut session, error).await
}

impl<'a> Transform<'a> {
    async fn load(job: Job<'a>) -> Result<Self> {
        let space = Workspace::new(job.change.id, job.change.spec(job.db.pool()).await?)?;
        let set = SyncSet::of(&space, job.change.tuning.allow_publish_all);
        Ok(Self { job, space, set, is_resumed: false, has_fresh_views: false })
    }

    /// Says whether there is more to do.
    async fn next_phase(&mut self, session: &mut Session, keeps: bool) -> Result<bool> {
        self.resume(session).await?;
        let state = self.job.change.state.clone();
        if matches!(state, State::Pending | State::Copying | State::Indexing) {
            self.ensure_in_step(session).await?;
        }
        let next = match &state {
            State::Pending => self.prepare(session).await.map(|()| State::Copying)?,
            State::Copying => self.copy(session).await.map(|()| State::Indexing)?,
            State::Indexing => self.build(session).await.map(|()| self.state_after_indexing())?,
            State::Verifying => self.verify(session).await.map(|()| State::Ready)?,
            State::Ready if !self.may_cut_over() => return self.rest(session, keeps).await,
            State::Ready | State::CuttingOver => return self.cut_over(session).await.map(|()| true),
            State::Validating => return self.conclude(session).await.map(|()| false),
            _ => return Ok(false),
        };
        let rests = next == State::Ready && !self.may_cut_over();
        self.has_fresh_views = !rests && (self.has_fresh_views || state == State::Indexing);
        // Autovacuum would only be in the way of a swap that follows at once.
        let sql = if rests { self.space.final_options() } else { String::new() };
        self.job.enter(session, next, &sql).await.map(|()| true)
    }

    async fn resume(&mut self, session: &mut Session) -> Result<()> {
        let state = &self.job.change.state;
        let captures = !matches!(state, State::Pending | State::Paused) && !state.has_taken_effect();
        if !self.is_resumed && captures && !self.is_frozen() {
            sync::resume(&self.job, session, &self.space, &mut self.set).await?;
        }
        self.is_resumed = true;
        Ok(())
    }

    async fn copy(&self, session: &mut Session) -> Result<()> {
        self.capture_latecomers(session).await?;
        let copier = Copier::open(&self.job, session, &self.set, self.work_left(1.0)).await?;
        let (mut helpers, mut stretch) = (copier.helpers().await?, self.shortest_stretch());
        while copier.copy_for(stretch, session, &mut helpers).await? {
            stretch = self.vacuum_stretch(session).await?;
        }
        Ok(())
    }

    /// The work until it is ready, while this share of the indexes is still to be built.
    fn work_left(&self, share: f64) -> f64 {
        let builds = pieces::pieces(&self.space).iter().filter(|piece| piece.is_build).count();
        let indexes = builds as f64 / self.space.blueprint.transfers.len().max(1) as f64;
        share * indexes * forecast::INDEX + if self.job.change.tuning.verify { forecast::VERIFICATION } else { 0.0 }
    }

    async fn verify(&self, session: &mut Session) -> Result<()> {
        self.job.status.forecast.lock().set_work_left(self.work_left(0.0));
        sync::verify(&self.job, session, &self.set).await?;
        self.job.status.forecast.lock().set_work_left(0.0);
        self.job.status.set_percent(VERIFIED);
        Ok(())
    }

    async fn catch_up(&self, session: &mut Session) -> Result<()> {
        sync::catch_up(&self.job, session, &self.set).await
    }

    fn may_cut_over(&self) -> bool {
        self.job.status.latest.borrow().may_cut_over()
    }

    /// Keeps the shadow caught up until the swap is allowed.
    async fn rest(&mut self, session: &mut Session, keeps: bool) -> Result<bool> {
        let mut checked = Instant::now();
        self.has_fresh_views = false;
        while keeps && !self.may_cut_over() {
            self.keep_caught_up(session).await?;
            if checked.elapsed() > Duration::from_secs(5) {
                self.ensure_in_step(session).await?;
                checked = Instant::now();
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(keeps)
    }

    /// Returns if the work can go on. An error that may pass is left to the worker, which tries again.
    async fn recover(&mut self, session: &mut Session, error: Error) -> Result<()> {
        if error.is_transient() || error.is(SqlState::Steered) || self.job.change.state.has_taken_effect() {
            return Err(error);
        }
        session.rollback().await?;
        self.recover_from(session, error).await
    }

    /// Any error may only mean that somebody has changed the table, so that is ruled out first.
    async fn recover_change(&mut self, session: &mut Session, error: Error) -> Result<()> {
        if self.replan(session).await? || error.is(SqlState::TableChanged) {
            return Ok(());
        }
        let error = match self.job.change.state {
            State::Pending | State::Copying => error,
            _ => self.set.name_logged_misfit(&self.job, session, error).await,
        };
        let bounds = format!("check constraint \"{BOUNDS}\"");
        let error =
            error.reworded(|text| self.space.shadows.to_real_prose(text).replace(&bounds, "partition constraint"));
        Err(if self.breaks_old_check(&error) { error.with_hint(OLD_CHECK) } else { error })
    }

    fn breaks_old_check(&self, error: &Error) -> bool {
        let is_named = |object: &Object| matches!(&object.detail, Some(Detail::Check { name, .. }) if error.constraint() == Some(name.as_str()));
        error.is(SqlState::CheckViolation) && self.space.blueprint.source.objects.iter().any(is_named)
    }
}
