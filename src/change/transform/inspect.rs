//! The last look before the swap: at the sources, at what stands in the way, and at the shadows.

use super::Transform;
use super::replan::moved;
use crate::db::Session;
use crate::model::{BOUNDS, Definition, Object, Obstacle, POSITION, Request, Stage};
use crate::schema::{Scope, find_place, preconditions};
use crate::sql::{constraint_name, same_words};
use crate::{Error, Result};

/// What a shadow may have from us until the swap takes it off.
const OUR_MARKS: [&str; 2] = ["REPLICA IDENTITY FULL", "ENABLE ROW LEVEL SECURITY"];

impl Transform<'_> {
    /// The scope and the definition of the sources' whole trees, if the sources and all that their
    /// conversions use are as they were planned. It must run in a transaction.
    pub(super) async fn read_as_planned(&self, session: &mut Session) -> Result<Option<(Scope, Definition)>> {
        let blueprint = &self.space.blueprint;
        let scope = Scope::find(session, &blueprint.request).await?;
        let trees = Definition::read(session, &scope, None).await?;
        let is_same = match &blueprint.place {
            None => trees == blueprint.source,
            Some(place) => {
                let is_scattered = self.job.change.tuning.scatter.is_some();
                find_place(session, &trees, &place.table, is_scattered).await?.as_ref() == Ok(place)
                    && place.source(&trees) == blueprint.source
            }
        };
        let is_same = is_same && self.conversions_hold(session).await?;
        Ok(is_same.then_some((scope, trees)))
    }

    /// Fails unless the swap would be planned now as it was then, and the shadows are what it needs.
    pub(super) async fn inspect(&self, session: &mut Session) -> Result<()> {
        let (scope, trees) = self.read_as_planned(session).await?.ok_or_else(moved)?;
        let allow_publish_all = self.job.change.tuning.allow_publish_all;
        let mut obstacles = preconditions::obstacles(session, &scope, &trees, allow_publish_all).await?;
        if let Some(known) = self.space.blueprint.block.as_ref().and_then(|rest| rest.event_triggers.as_ref()) {
            let new =
                preconditions::event_triggers(session, None).await?.into_iter().filter(|name| !known.contains(name));
            let cause = "would not see the transaction's new objects, which are made already";
            obstacles.extend(new.map(|name| Obstacle::new(format!("event trigger {name}"), cause, "It can stay.")));
        }
        if self.space.blueprint.block.as_ref().is_some_and(|rest| rest.folds_rows) {
            let cause = "would miss the rows that the copy has updated or deleted";
            let obstacle = |(slot, _)| {
                Obstacle::new(format!("logical slot {slot}"), cause, "Change the rows with `apply --batch`.")
            };
            obstacles.extend(preconditions::unfiltered_slots(session).await?.into_iter().map(obstacle));
        }
        self.check_swappable(session, &obstacles).await
    }

    pub(super) async fn check_shadows(&self, session: &mut Session) -> Result<()> {
        let Some(label) = self.stray_in_shadows(session).await? else { return Ok(()) };
        Err(Error::failed(format!("cannot swap the table: the new {label} is not as it was planned"))
            .with_detail("An event trigger or another session has changed it. The table is intact.")
            .with_hint("Keep both away from the schemas recast_*, and apply the change again."))
    }

    /// The first thing in which the finished shadows differ from the blueprint.
    async fn stray_in_shadows(&self, session: &mut Session) -> Result<Option<String>> {
        let (space, target) = (&self.space, &self.space.blueprint.target);
        let shadows = session.resolve(target.tables.iter().map(|table| space.shadow(&table.name))).await?;
        let tables = shadows.iter().flatten().map(|shadow| shadow.oid).collect();
        let scope = Scope::of_shadows(session, &Request { tables, rebuild_views: true, ..Request::default() }).await?;
        let mut found = Definition::read(session, &scope, Some(&space.shadows)).await?;
        for table in &mut found.tables {
            table.columns.retain(|column| column.name.as_str() != POSITION);
        }

        let is_bounds =
            |object: &Object| constraint_name(object.sql()).is_some_and(|(name, _)| name.as_str() == BOUNDS);
        let is_left_out = |object: &Object| is_bounds(object) || target.is_adjusted_by_citus(object);
        let is_made =
            |object: &Object| object.stage <= Stage::Outfit && space.blueprint.makes(object) && !is_left_out(object);
        let is_ours = |object: &Object| {
            let is_position = object.name.as_ref().is_some_and(|(_, name)| name.name.as_str().contains(POSITION));
            let mut marks =
                object.host.iter().flat_map(|table| OUR_MARKS.map(|mark| format!("ALTER TABLE ONLY {table} {mark}")));
            is_position || is_left_out(object) || marks.any(|mark| same_words(&mark, object.sql()))
        };
        let missing = target.first_missing_from(&found, is_made);
        Ok(missing.or_else(|| found.first_missing_from(target, |object| !is_ours(object))))
    }
}
