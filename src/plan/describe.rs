//! Puts a plan into words.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::outlook;
use super::planned::{Planned, Strategy};
use super::report::Plan;
use super::size::disk_of;
use crate::Result;
use crate::db::Session;
use crate::model::{Blueprint, Detail, Lock, Options, Stage, Step};
use crate::sql::{LockMode, Statement, list};

impl Planned {
    /// The plan as its reader sees it. [`tables`](Self::tables) must be real ones.
    pub(crate) async fn describe(
        &self,
        session: &mut Session,
        statement: &Statement,
        options: &Options,
    ) -> Result<Plan> {
        let briefly = |lock: &Lock| format!("{} on {}, for a moment", lock.mode, lock.relation.plain());
        let locks_as_written: Vec<String> = self.locks.iter().map(briefly).dedup().collect();
        let (steps, mut locks): (Vec<String>, Vec<String>) = match &self.strategy {
            Strategy::Direct | Strategy::Unanalysed => (Vec::new(), locks_as_written.clone()),
            Strategy::Blocking { .. } => {
                let throughout = |lock: &Lock| format!("{} on {}, until it ends", lock.mode, lock.relation.plain());
                (Vec::new(), self.locks.iter().map(throughout).collect())
            }
            Strategy::Recipe(recipe) => {
                let locks = recipe.steps.iter().flat_map(locks_of_step).map(|lock| briefly(&lock));
                let look = recipe.probes.first().map(|_| "look for rows that break the new constraints".to_owned());
                (look.into_iter().chain(recipe.steps.iter().map(Step::to_string)).collect(), locks.collect())
            }
            Strategy::Batches(batches) => {
                let key = list(batches.key.iter().map(|(column, _)| column.as_str()));
                let steps = vec![format!("run it on one range of ({key}) after another, and commit each")];
                let lock = |mode| format!("{mode} on {}, for a moment", batches.table.plain());
                (steps, vec![lock("SHARE ROW EXCLUSIVE"), lock("ACCESS EXCLUSIVE")])
            }
            Strategy::Transform(blueprint) => (blueprint.steps(options), blueprint.lock_summary()),
        };
        locks.dedup();
        let mut plan = Plan {
            analysed: !matches!(self.strategy, Strategy::Unanalysed),
            table: self.table.as_ref().map(|table| table.plain()),
            steps,
            locks,
            locks_as_written,
            notes: self.notes.clone(),
            refusal: self
                .refusal_under(options)
                .filter(|_| !options.may_block())
                .map(|error| error.at(&statement.location)),
            locked: self.locked(),
            ..Plan::bare(statement, self.class(), &self.reason)
        };
        match &self.strategy {
            Strategy::Blocking { obstacles, .. } => plan.obstacles = obstacles.clone(),
            Strategy::Transform(blueprint) => {
                plan.copies = blueprint.source.roots().map(|table| table.name.plain()).collect();
                let bytes = disk_of(session, &self.tables).await?;
                outlook::add(session, &mut plan, options, (&self.tables, bytes)).await?;
                plan.refusal = plan.refusal.map(|error| error.at(&statement.location));
            }
            Strategy::Recipe { .. } => outlook::add_to_recipe(session, &mut plan, &self.tables).await?,
            _ => {}
        }
        Ok(plan)
    }

    fn locked(&self) -> Vec<String> {
        let locks = match &self.strategy {
            Strategy::Recipe(recipe) => recipe.steps.iter().flat_map(locks_of_step).collect(),
            Strategy::Transform(blueprint) => blueprint.swap_locks(),
            _ => self.locks.clone(),
        };
        locks.iter().map(|lock| lock.relation.plain()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

fn locks_of_step(step: &Step) -> Vec<Lock> {
    match step {
        Step::Brief { locks, .. } => locks.clone(),
        Step::Detach { child, .. } => vec![Lock::table(child, LockMode::AccessExclusive, false)],
        _ => Vec::new(),
    }
}

/// Gives each plan that is about a table the digest of that table's columns, and a drop its table's activity.
pub(crate) async fn add_table_facts(session: &mut Session, plans: impl Iterator<Item = &mut Plan>) -> Result<()> {
    const SQL: &str = "
        SELECT jsonb_build_array(name, left(encode(sha256(convert_to(
            string_agg(concat_ws(' ', attname, typname, atttypmod, attnotnull), ',' ORDER BY attname), 'UTF8')), 'hex'), 12))
        FROM jsonb_array_elements_text($1) name, parse_ident(name, false) parts, pg_namespace n, pg_class c, pg_attribute, pg_type t
        WHERE nspname = parts[1]::name AND relnamespace = n.oid AND relname = parts[2]::name
          AND attrelid = c.oid AND attnum > 0 AND t.oid = atttypid
        GROUP BY name";
    let mut plans: Vec<&mut Plan> = plans.collect();
    for plan in &mut plans {
        super::activity::add(session, plan).await?;
    }
    plans.retain(|plan| plan.table.is_some());
    let tables: BTreeSet<&Option<String>> = plans.iter().map(|plan| &plan.table).collect();
    let digests: BTreeMap<Option<String>, String> =
        session.json(SQL, serde_json::json!(tables)).await?.into_iter().collect();
    plans.into_iter().for_each(|plan| plan.column_digest = digests.get(&plan.table).cloned());
    Ok(())
}

impl Blueprint {
    fn steps(&self, options: &Options) -> Vec<String> {
        let count = |number: usize, one: &str, many: &str| format!("{number} {}", if number == 1 { one } else { many });
        let tables =
            if self.transfers.len() == 1 { "the table".to_owned() } else { format!("{} tables", self.transfers.len()) };
        let identity =
            if self.transfers.iter().all(|transfer| !transfer.key.is_empty()) { "primary key" } else { "row position" };
        let indexes =
            self.objects().filter(|o| matches!(&o.detail, Some(Detail::Index(index)) if !index.partitioned)).count();
        let views =
            self.objects().filter(|o| o.stage == Stage::Derived && matches!(o.detail, Some(Detail::View { .. })));
        let views = list(views.filter_map(|view| Some(view.host.as_ref()?.plain())));
        let kept = self.kept_keys().count();
        let scans = self.objects().filter(|o| o.stage == Stage::Validate).count();
        let foreign_keys = |number: usize| count(number, "foreign key", "foreign keys");

        let mut steps: Vec<String> =
            self.prelude.iter().flat_map(|prelude| &prelude.recipe.steps).map(Step::to_string).collect();
        if options.tuning.verify && kept > 0 {
            steps.push(format!("look for orphans of {}", foreign_keys(kept)));
        }
        let indexed = BTreeSet::from_iter(
            self.lookup_indexes.iter().map(|index| format!("{} {}", index.table.plain(), index.keys)),
        );
        steps.extend(indexed.iter().map(|index| format!("index {index} concurrently, for the time of the change")));
        steps.push(format!("make a shadow of {tables}, and capture writes by {identity}"));
        let followed = BTreeSet::from_iter(self.looked_up().map(|table| table.name.plain()));
        if !followed.is_empty() {
            steps.push(format!("follow the writes to the rows that it looks up in {}", list(followed)));
        }
        steps.push(match self.transfers.iter().any(|transfer| transfer.route.order.is_some()) {
            true => "copy the rows in the order of the index, and replay the writes".to_owned(),
            false => format!("copy the rows with {}, and replay the writes", count(options.tuning.jobs, "job", "jobs")),
        });
        if indexes > 0 {
            steps.push(format!("build {}", count(indexes, "index", "indexes")));
        }
        if !views.is_empty() {
            steps.push(format!("make these views again: {views}"));
        }
        if options.tuning.verify {
            steps.push("compare the shadow with the table".to_owned());
        }
        if !self.risky_keys.is_empty() {
            steps.push(format!("check {}", foreign_keys(self.risky_keys.len())));
        }
        steps.push(match self.block.as_ref().map(|rest| rest.statements.len()) {
            None | Some(0) => "swap the shadow in".to_owned(),
            Some(rest) => format!("swap the shadow in, and run {} as written", count(rest, "statement", "statements")),
        });
        if scans > 0 {
            steps.push(format!("validate {}", count(scans, "constraint", "constraints")));
        }
        steps
            .push(if self.reversal.is_some() { "keep the old table in step" } else { "drop the old table" }.to_owned());
        steps
    }

    fn lock_summary(&self) -> Vec<String> {
        let roots = list(self.source.roots().map(|table| table.name.plain()));
        let swapped = list(self.swap_locks().iter().map(|lock| lock.relation.plain()));
        vec![
            format!("SHARE ROW EXCLUSIVE on {roots}, for a moment, to begin"),
            format!("ACCESS EXCLUSIVE on {swapped}, for a moment, to swap"),
            format!("ACCESS EXCLUSIVE on {roots}, for a moment, to clean up"),
        ]
    }
}
