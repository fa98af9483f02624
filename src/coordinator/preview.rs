//! Adds to a plan what only the real rows can tell.
//!
//! The whole script is planned once more, as one transform, whose copy is then tried.

use super::Coordinator;
use crate::change::preview::Preview;
use crate::model::{Blueprint, Tuning};
use crate::plan::{Sizes, Strategy, plan_change};
use crate::sql::{Kind, Statement, lasting_settings, parse};
use crate::{Class, Error, Plan, Result};

impl Coordinator<'_> {
    /// The findings go with the first change that is not direct, or else with the first.
    pub(super) async fn preview(&mut self, statements: Vec<Statement>, plans: &mut [Plan]) -> Result<()> {
        let copies = plans.iter().any(|plan| plan.class == Class::Transform);
        let first = plans.iter().position(|plan| plan.class != Class::Direct);
        let Some(plan) = plans.get_mut(first.unwrap_or(0)) else { return Ok(()) };
        if first.is_none() && !statements.iter().any(|one| one.may_read_rows() || one.may_scan_as_query()) {
            return Ok(());
        }
        let Some(blueprint) = self.plan_as_copy(statements).await? else {
            plan.notes.push("No row was read, since the change has no effect on any.".to_owned());
            return Ok(());
        };
        let preview = Preview::new(self.db, self.options, blueprint)?;
        if self.options.check_rows {
            plan.rows = Some(preview.check_rows(&mut self.session).await?);
        }
        if self.options.estimate && plan.rows.as_ref().is_none_or(|rows| rows.failing.is_empty()) {
            let estimate = preview.estimate(&mut self.session, copies).await?;
            plan.estimated_seconds = Some(estimate.seconds);
            plan.estimated_wal_bytes = Some(estimate.wal_bytes);
            plan.extra_disk_bytes = Some(estimate.disk_bytes);
        }
        Ok(())
    }

    async fn plan_as_copy(&mut self, statements: Vec<Statement>) -> Result<Option<Blueprint>> {
        let opening = statements.iter().take_while(|statement| !statement.is_change()).count();
        self.set(&lasting_settings(statements.split_at(opening).0)).await?;
        let mut changes = Vec::new();
        let is_tried = |later: &&Statement| !matches!(later.kind, Kind::Begin | Kind::Commit | Kind::Reindex { .. });
        for statement in statements.iter().skip(opening).filter(is_tried) {
            changes.push(statement.rewritten(&statement.retarget(|_| None))?.at_once());
        }
        let is_one_transform = self.options.together
            || matches!(changes.as_slice(), [one] if one.kind.repacks() || matches!(one.kind, Kind::AlterTable(_)));
        if !is_one_transform {
            changes = [parse("BEGIN", None)?, changes, parse("COMMIT", None)?].concat();
        }
        // A materialized view would be in the way of a swap, and is not in that of a look.
        let tuning = Tuning { rebuild_views: true, allow_publish_all: true, ..self.options.tuning.clone() };
        let planned = plan_change(&mut self.session, &tuning, &changes, Sizes::Forced).await?;
        match (planned.refusal(), planned.strategy) {
            (_, Strategy::Transform(blueprint)) => Ok(Some(*blueprint)),
            (None, _) => Ok(None),
            (Some(refusal), _) => {
                Err(Error::refused("cannot try the change on the rows, since it cannot be made one copy")
                    .with_detail(refusal.detail().unwrap_or_default())
                    .with_hint("Try one statement at a time, or plan without --check-rows and --estimate."))
            }
        }
    }
}
