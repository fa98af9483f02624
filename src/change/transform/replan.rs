//! Notices that the tables have changed under a transform, and plans it again.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Transform;
use super::added::added_columns;
use super::graft::with_numbers_of;
use super::pieces::pieces;
use crate::db::{Session, dumps};
use crate::error::SqlState;
use crate::model::{Blueprint, Constants, Stage, State, Use, Workspace};
use crate::plan::{Sizes, Strategy, plan_change};
use crate::sql::{Literal, list, parse};
use crate::sync::SyncSet;
use crate::{Error, Result};

const INTACT: &str = "The table was changed during the transform, and is intact.";

impl Transform<'_> {
    /// Fails with [`SqlState::TableChanged`] unless the blueprint still describes the tables.
    pub(super) async fn ensure_current(&self, session: &mut Session) -> Result<()> {
        session.execute("BEGIN").await?;
        let is_current = self.read_as_planned(session).await?.is_some();
        session.rollback().await?;
        if is_current && self.is_intact(session).await? { Ok(()) } else { Err(moved()) }
    }

    pub(super) async fn is_intact(&self, session: &mut Session) -> Result<bool> {
        if self.job.change.state == State::Pending {
            return Ok(true);
        }
        match session.scalar(&format!("SELECT {}", self.set.intact())).await {
            Err(error) if !error.is_transient() => Ok(false),
            result => result,
        }
    }

    /// Says whether anything had changed. It keeps the copied rows if they still hold.
    pub(super) async fn replan(&mut self, session: &mut Session) -> Result<bool> {
        match self.ensure_current(session).await {
            Err(error) if error.is(SqlState::TableChanged) => {}
            result => return result.map(|()| false),
        }
        let written = self.changed_lookup(session).await?;
        let old = &self.space.blueprint;
        let mut blueprint = self.plan_again(old.constants.clone()).await?;
        let redefined = Use::first_redefined(&old.uses, &blueprint.uses).map(|used| used.label.clone());
        if redefined.is_some() {
            blueprint = self.plan_again(Constants::new()).await?;
        }
        // What was replaced may have been something else in between. Only a comparison can rule that out.
        let is_checked = self.job.change.tuning.verify && blueprint.is_verifiable();
        let values_hold = redefined.is_none() && (blueprint.uses == old.uses || is_checked);
        if values_hold && self.job.change.state != State::Pending && self.can_adapt_shadows() && !blueprint.moves_data()
        {
            match self.keep_rows(session, with_numbers_of(old, blueprint.clone())).await {
                Ok(true) => return Ok(true),
                Err(error) if error.is_transient() || error.is(SqlState::Steered) => return Err(error),
                kept => tracing::debug!(?kept, "could not keep the copied rows"),
            }
            session.rollback().await?;
        }
        self.restart(session, blueprint, redefined.or(written).as_deref().unwrap_or("the table")).await.map(|()| true)
    }

    /// Says whether the shadows could be brought into line with the blueprint.
    async fn keep_rows(&mut self, session: &mut Session, blueprint: Blueprint) -> Result<bool> {
        let new = Workspace::new(self.job.change.id, blueprint)?;
        let set = SyncSet::of(&new, self.job.change.tuning.allow_publish_all);
        let (sql, next, detail) = match added_columns(&self.space, &new).filter(|_| set.has_suspects_of(&self.set)) {
            Some(columns) if self.is_intact(session).await? => {
                self.resume(session).await?;
                let next = if self.job.change.state == State::Copying { State::Copying } else { State::Indexing };
                (columns + &self.adapt(session, &new, &set).await?, next, "the copied rows still hold".to_owned())
            }
            _ => match self.graft(session, &new, &set).await? {
                Some((sql, detail)) => (sql, State::Copying, detail),
                None => return Ok(false),
            },
        };
        dumps::outlast(session, &self.job.status.reason, Duration::MAX).await?;
        let sql = format!("{sql}; {}; {}", self.record(&new, &detail)?, dumps::give_way());
        self.job.enter(session, next, &sql).await?;
        (self.space, self.set) = (new, set);
        Ok(true)
    }

    async fn restart(&mut self, session: &mut Session, blueprint: Blueprint, changed: &str) -> Result<()> {
        let (id, new) = (self.job.change.id, Workspace::new(self.job.change.id, blueprint)?);
        let has_begun = self.job.change.state != State::Pending;
        let outcome = if has_begun { ", so the copy starts again" } else { " before the copy" };
        let detail = format!("{changed} has changed{outcome}");
        let mut sql = self.record(&new, &detail)?;
        if has_begun {
            tracing::info!(%id, "{detail}");
            sql += &format!("; {}", self.job.update_sql("restarts = restarts + 1"));
        }
        self.job.enter(session, State::Pending, &sql).await?;
        self.set = SyncSet::of(&new, self.job.change.tuning.allow_publish_all);
        self.space = new;
        Ok(())
    }

    /// The statements that store a new blueprint.
    fn record(&self, new: &Workspace, detail: &str) -> Result<String> {
        let (id, tables) = (self.job.change.id, list(new.blueprint.claims()));
        Ok(self.job.on_catalog(&format!(
            "UPDATE recast.registry SET spec = {} WHERE id = '{id}'; DELETE FROM recast.claims WHERE id = '{id}';
             INSERT INTO recast.claims SELECT unnest('{{{tables}}}'::oid[]), 'transform', '{id}'; {}",
            Literal(&serde_json::to_string(&new.blueprint)?),
            self.job.change.event_sql("planned again", detail, "NULL, NULL")
        )))
    }

    async fn plan_again(&self, constants: Constants) -> Result<Blueprint> {
        let (change, old) = (&self.job.change, &self.space.blueprint);
        let mut session = self.job.db.session_with(&change.settings).await?;
        self.job.status.enlist(&session);
        let statements = parse(&change.statement, None)?;
        let big = &old.block.as_ref().map(|rest| rest.big_tables.clone()).unwrap_or_default();
        let taken = &old.prelude.as_ref().map(|prelude| prelude.taken.clone()).unwrap_or_default();
        let sizes = Sizes::Again { big, constants, taken };
        let planned = plan_change(&mut session, &change.tuning, &statements, sizes).await;
        let planned = planned.map_err(|error| if error.is_transient() { error } else { error.with_hint(INTACT) })?;
        match (planned.refusal(), planned.strategy) {
            (_, Strategy::Transform(new)) if new.request.tables == old.request.tables => {
                Ok(Blueprint { prelude: old.prelude.clone(), ..*new })
            }
            (Some(refusal), _) => Err(refusal.with_hint(INTACT)),
            _ => Err(Error::failed("the table was dropped, renamed or replaced during the transform")),
        }
    }

    /// Statements that undo whatever the new blueprint no longer wants, and all that came after it.
    async fn adapt(&self, session: &mut Session, new: &Workspace, set: &SyncSet) -> Result<String> {
        let made = self.made(session).await?;
        let wanted: BTreeSet<String> = pieces(new).into_iter().map(|piece| piece.sql).collect();
        let stale = made.iter().filter(|piece| !wanted.contains(&piece.sql)).map(|piece| piece.stage).min();
        // A view lists its columns, and a materialized one must not be older than need be.
        let first = stale.map_or(Stage::Derived, |stage| stage.min(Stage::Derived));
        let undone = made.iter().rev().filter(|piece| piece.stage >= first);
        let undo: String = undone.map(|piece| format!("{}; {}", piece.undo, self.note_undone(piece))).collect();
        let hide = [set.hide(&new.shadow_tables()), set.hide_logs()].join(";");
        Ok([undo, self.space.no_options(), new.working_options(), set.define_replay(), hide].join(";"))
    }
}

pub(super) fn moved() -> Error {
    Error::failed("the table has changed").with_sqlstate(SqlState::TableChanged)
}
