//! Refuses what would have to wait for a change that the caller leaves unfinished, and what a hold could not keep back.

use std::collections::BTreeSet;
use std::ops::Range;

use serde_json::json;

use super::Coordinator;
use crate::db::Session;
use crate::plan::{Script, Unit};
use crate::schema::family;
use crate::sql::{Ident, Statement};
use crate::{Class, Error, Result};

/// What one unit of a script touches.
struct Reach {
    tables: BTreeSet<u32>,
    /// The same, and the tables that foreign keys or views join them to.
    neighbourhood: BTreeSet<u32>,
    /// The names of what it makes or alters.
    names: BTreeSet<Ident>,
    words: BTreeSet<Ident>,
}

impl Coordinator<'_> {
    /// Nothing can follow a held change. A detached one can be followed by changes that have nothing to do with it.
    pub(super) async fn refuse_unfinished(&mut self, script: &mut Script) -> Result<()> {
        let (hold, detach) = (self.options.hold, self.options.detach);
        let mut left: Vec<(usize, Reach)> = Vec::new();
        for unit in &script.units {
            let Some(range) = unit.changes() else { continue };
            let class =
                script.plans.get(range.start).map(|one| one.plan.class).filter(|_| matches!(unit, Unit::Change(_)));
            if hold
                && class != Some(Class::Transform)
                && let Some((one, statement)) =
                    script.plans.get_mut(range.start).zip(script.statements.get(range.start))
            {
                one.plan.refusal.get_or_insert_with(|| not_holdable().at(&statement.location));
            }
            let is_left = match class {
                Some(Class::Transform) => hold || detach,
                Some(Class::Online) => detach,
                _ => false,
            };
            if !is_left && left.is_empty() {
                continue;
            }
            let reach = Reach::of(&mut self.session, script, range).await?;
            if let Some((start, _)) = left.iter().find(|(_, earlier)| !detach || !reach.is_apart_from(earlier))
                && let Some((one, statement)) = script.plans.get_mut(*start).zip(script.statements.get(*start))
            {
                one.plan.refusal = Some(followed().at(&statement.location));
            }
            left.extend(is_left.then_some((range.start, reach)));
        }
        Ok(())
    }
}

impl Reach {
    async fn of(session: &mut Session, script: &Script, range: &Range<usize>) -> Result<Self> {
        let statements = script.part(range);
        let plans = script.plans.get(range.clone()).unwrap_or_default();
        let is_known = statements.iter().zip(plans).all(|(statement, one)| one.plan.analysed || !statement.is_change());
        let own: Vec<u32> = plans.iter().filter(|_| is_known).flat_map(|one| &one.tables).copied().collect();
        let tables = family(session, &own).await?;
        let neighbours: Vec<u32> = session.json(include_str!("neighbours.sql"), json!(tables)).await?;
        let mentions = statements.iter().flat_map(|one| one.relations.iter().chain(&one.creates));
        let objects = statements.iter().filter_map(Statement::subject);
        let names = mentions.map(|mention| mention.path.name.clone()).chain(objects.map(|object| object.path.name));
        Ok(Self {
            neighbourhood: tables.iter().copied().chain(neighbours).collect(),
            tables,
            names: names.chain(statements.iter().filter_map(Statement::new_name)).collect(),
            words: statements.iter().flat_map(Statement::all_words).collect(),
        })
    }

    fn is_apart_from(&self, earlier: &Self) -> bool {
        !self.tables.is_empty()
            && self.tables.is_disjoint(&earlier.neighbourhood)
            && self.words.is_disjoint(&earlier.names)
            && self.names.is_disjoint(&earlier.words)
    }
}

fn followed() -> Error {
    Error::refused("cannot hold or detach a change that other statements follow")
        .with_detail("Only a detached change can be followed, and only by DDL on tables that have nothing to do with it.")
        .with_hint("Apply the statements up to this one first and the rest once it has completed, or put BEGIN and COMMIT around all.")
}

pub(super) fn not_holdable() -> Error {
    Error::refused("cannot hold a change that copies no table")
        .with_detail("Only a transform can wait for a cutover. This would take effect at once.")
        .with_hint("Apply it without --hold when its time has come, or put BEGIN and COMMIT around it and a transform.")
}
