//! Rewrites tables through shadows: one file for each phase, and a few that the phases share.
//!
//! `docs/architecture.md` argues why no write is lost.

mod build;
mod cleanup;
mod copy;
mod cutover;
mod inspect;
mod prepare;
mod recorder;
mod references;
mod replan;
mod replay;
mod sequences;
mod swap;
mod validate;
mod verify;
mod visit;
mod workspace;

use std::time::Duration;

use tokio::time::Instant;

pub(crate) use cleanup::{discard, remove_triggers, sweep};
pub(crate) use visit::visit;

use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Detail, Object, State};
use crate::runtime::Job;
use crate::{Error, Result};
use workspace::Workspace;

/// The share of the progress figure that the copy has, and that it and the index builds have.
const COPIED: f64 = 55.0;
const INDEXED: f64 = 88.0;

const OLD_CHECK: &str = "A copy tests every row against each valid CHECK, also where plain DDL would not. \
    If old rows need not meet this one, drop it and add it again NOT VALID.";

struct Transform<'a> {
    job: Job<'a>,
    space: Workspace,
}

/// Works until the transform has ended, or, unless it `keeps` it, is ready but may not cut over.
pub(crate) async fn run(job: Job<'_>, keeps: bool) -> Result<()> {
    if job.change.ending.is_some() && !job.change.state.has_taken_effect() {
        return cleanup::abandon(job).await;
    }
    let space = Workspace::new(job.change.id, job.change.spec(job.db.pool()).await?);
    let mut session = job.session().await?;
    let mut transform = Transform { job, space };
    loop {
        match transform.next_phase(&mut session, keeps).await {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => transform.recover(&mut session, error).await?,
        }
    }
}

impl Transform<'_> {
    /// Says whether there is more to do.
    async fn next_phase(&mut self, session: &mut Session, keeps: bool) -> Result<bool> {
        let state = self.job.change.state.clone();
        if matches!(state, State::Pending | State::Copying | State::Indexing) {
            self.ensure_current(session).await?;
        }
        let next = match state {
            State::Pending => self.prepare(session).await.map(|()| State::Copying)?,
            State::Copying => self.copy(session).await.map(|()| State::Indexing)?,
            State::Indexing => self.build(session).await.map(|()| State::Verifying)?,
            State::Verifying => self.verify(session).await.map(|()| State::Ready)?,
            State::Ready if !self.may_cut_over() => return self.rest(session, keeps).await,
            State::Ready | State::CuttingOver => return self.cut_over(session).await.map(|()| true),
            State::Validating => return self.conclude(session).await.map(|()| false),
            _ => return Ok(false),
        };
        let rests = next == State::Ready && !self.may_cut_over();
        // Autovacuum would only be in the way of a swap that follows at once.
        let sql = if rests { self.space.final_options() } else { String::new() };
        self.job.enter(session, next, &sql).await.map(|()| true)
    }

    fn may_cut_over(&self) -> bool {
        self.job.status.latest.borrow().may_cut_over()
    }

    /// Keeps the shadow caught up until the swap is allowed.
    async fn rest(&mut self, session: &mut Session, keeps: bool) -> Result<bool> {
        let mut checked = Instant::now();
        while keeps && !self.may_cut_over() {
            self.catch_up(session).await?;
            if checked.elapsed() > Duration::from_secs(5) {
                self.ensure_current(session).await?;
                checked = Instant::now();
            }
            self.job.status.reason.set("the cutover window".to_owned());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        self.job.status.reason.clear();
        Ok(keeps)
    }

    /// Any error may only mean that somebody has changed the table, so that is ruled out first.
    async fn recover(&mut self, session: &mut Session, error: Error) -> Result<()> {
        if error.is_transient() || error.is(SqlState::Steered) || self.job.change.state.has_taken_effect() {
            return Err(error);
        }
        session.rollback().await?;
        if self.replan(session).await? || error.is(SqlState::TableChanged) {
            return Ok(());
        }
        let error = error.reworded(|text| self.space.shadows.to_real_prose(text));
        Err(if self.breaks_old_check(&error) { error.with_hint(OLD_CHECK) } else { error })
    }

    fn breaks_old_check(&self, error: &Error) -> bool {
        let is_named = |object: &Object| matches!(&object.detail, Some(Detail::Check { name, .. }) if error.constraint() == Some(name.as_str()));
        error.is(SqlState::CheckViolation) && self.space.blueprint.source.objects.iter().any(is_named)
    }
}
