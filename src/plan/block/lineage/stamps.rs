//! Reads the BEFORE UPDATE triggers that only set columns of their row as more assignments of the statement.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::{Lineage, Step};
use crate::model::schemas;
use crate::plan::block::shape::{Shape, Slot, assign};
use crate::plan::block::stop::{Attempt, Stop};
use crate::sql::{
    Branch, Ident, Literal, RowChange, Source, Stamp, Statement, list, names, stamps, trigger_condition,
    without_trigger_variables,
};

pub(super) const WITHOUT_TRIGGER: &str = "Disable the trigger around the statement, in the same transaction. Or, unless it changes the table's key or reads its other rows, run the statement by itself with `apply --batch`.";

#[derive(Deserialize)]
pub(super) struct Trigger {
    pub name: Ident,
    definition: String,
    function: Ident,
    /// The function's OID, unless the transaction makes it.
    oid: Option<u32>,
    source: String,
    digest: String,
    /// Whether its function runs as another role, or under a search path of its own.
    has_own_context: bool,
    /// The column that it stamps, if it is that of the extension `moddatetime`.
    stamped: Option<Ident>,
}

impl Trigger {
    fn body(&self) -> Option<Vec<Branch<Stamp>>> {
        let stamp = |column: &Ident| {
            [Stamp::Set(column.clone(), "now()".to_owned()), Stamp::ReturnNew].map(Branch::Plain).into()
        };
        self.stamped
            .as_ref()
            .map(stamp)
            .or_else(|| stamps(&self.source))
            .filter(|body| returns(body) && self.means_the_same_anywhere())
    }

    fn means_the_same_anywhere(&self) -> bool {
        const PLAIN_CALLS: [&str; 10] =
            ["and", "clock_timestamp", "coalesce", "if", "not", "now", "or", "row", "statement_timestamp", "timezone"];
        let is_of_session = |word: &Ident| {
            word.as_str().ends_with("user") || ["current_role", "current_schema"].contains(&word.as_str())
        };
        let is_plain = || Source::new(&self.source).calls().iter().all(|call| PLAIN_CALLS.contains(&call.as_str()));
        !self.has_own_context || (is_plain() && !names(&self.source).iter().any(is_of_session))
    }

    /// The condition that its function is still the same.
    pub fn premise(&self) -> Option<String> {
        let (oid, digest) = (self.oid?, Literal(&self.digest));
        Some(format!("EXISTS (SELECT FROM pg_catalog.pg_proc WHERE oid = {oid} AND pg_catalog.md5(prosrc) = {digest})"))
    }
}

/// Whether every way through the statements ends with `RETURN NEW`.
fn returns(body: &[Branch<Stamp>]) -> bool {
    body.iter().any(|branch| match branch {
        Branch::Plain(stamp) => *stamp == Stamp::ReturnNew,
        Branch::If { then, otherwise, .. } => returns(then) && returns(otherwise),
    })
}

impl Lineage<'_> {
    /// The triggers that the UPDATE fires and that can be folded in, in their order.
    pub(super) async fn stamping_triggers(&mut self, step: Step<'_>, change: &RowChange) -> Attempt<Vec<Trigger>> {
        let leaves = Vec::from_iter(self.leaves(step.table.0, change.only).into_iter().map(|(leaf, _)| leaf));
        let columns = Vec::from_iter(change.assignments.iter().map(|(column, _)| column));
        let (sql, input) = (schemas::expand(include_str!("stamps.sql")), json!({"leaves": leaves, "columns": columns}));
        let mut triggers: Vec<Trigger> = self.session().json(&sql, input).await?;
        triggers.retain(|trigger| trigger.body().is_some() && !self.outdated.contains(&trigger.function));
        Ok(triggers)
    }
}

/// Has the triggers change the `assigned` values. Returns those of the values that they read, which must not be volatile.
pub(super) fn stamped(
    statement: &Statement,
    (shape, alias): (&Shape, &Ident),
    triggers: &[Trigger],
    assigned: &mut Vec<(Ident, String)>,
) -> Attempt<BTreeSet<String>> {
    let mut row = NewRow { statement, shape, alias, assigned, read: BTreeSet::new() };
    for trigger in triggers {
        let fires = trigger_condition(&trigger.definition)
            .map_or(Ok("true".to_owned()), |condition| row.condition(condition))?;
        row.run(&trigger.body().unwrap_or_default(), fires)?;
    }
    Ok(row.read)
}

/// A trigger's `NEW`.
struct NewRow<'a> {
    statement: &'a Statement,
    shape: &'a Shape,
    alias: &'a Ident,
    assigned: &'a mut Vec<(Ident, String)>,
    read: BTreeSet<String>,
}

impl NewRow<'_> {
    /// Runs the statements for the rows that meet `reached`, and returns the condition that they have not returned.
    fn run(&mut self, body: &[Branch<Stamp>], mut reached: String) -> Attempt<String> {
        for branch in body {
            match branch {
                Branch::Plain(Stamp::ReturnNew) => return Ok("false".to_owned()),
                Branch::Plain(Stamp::Set(column, value)) => self.set(column, value, &reached)?,
                Branch::If { condition, then, otherwise } => {
                    let holds = self.condition(condition)?;
                    let first = self.run(then, format!("CASE WHEN {reached} THEN {holds} ELSE false END"))?;
                    let second = self.run(otherwise, format!("CASE WHEN {reached} THEN NOT {holds} ELSE false END"))?;
                    reached = format!("({first} OR {second})");
                }
            }
        }
        Ok(reached)
    }

    fn set(&mut self, column: &Ident, value: &str, reached: &str) -> Attempt<()> {
        let slot =
            self.shape.slot(column).filter(|slot| slot.column.generated.is_none()).ok_or_else(|| self.unreadable())?;
        let (value, before) = (assign(self.statement, &self.expression(value)?, slot)?, self.value(column));
        let value =
            if reached == "true" { value } else { format!("CASE WHEN {reached} THEN {value} ELSE {before} END") };
        self.assigned.retain(|(other, _)| other != column);
        self.assigned.push((column.clone(), value));
        Ok(())
    }

    fn value(&self, column: &Ident) -> String {
        let assigned = self.assigned.iter().find(|(other, _)| other == column);
        let (before, after) = self.shape.slot(column).map(Slot::collating).unwrap_or_default();
        assigned.map_or_else(|| format!("{}.{column}", self.alias), |(_, value)| format!("({before}({value}){after})"))
    }

    /// A condition is evaluated once for each column that it governs.
    fn condition(&mut self, source: &str) -> Attempt<String> {
        let condition = format!("(({}\n) IS TRUE)", self.expression(source)?);
        self.read.insert(condition.clone());
        Ok(condition)
    }

    fn expression(&mut self, source: &str) -> Attempt<String> {
        let mut read = Vec::new();
        let expression = without_trigger_variables(source, |is_new, column| {
            let all = self
                .shape
                .columns
                .iter()
                .map(|slot| &slot.column.name)
                .filter(|name| column.is_none_or(|one| one == *name));
            let values = list(all.map(|name| if is_new { self.value(name) } else { format!("{}.{name}", self.alias) }));
            read.extend(is_new.then(|| format!("(ROW({values}) IS NULL)")));
            Some(values).filter(|values| !values.is_empty())
        });
        self.read.extend(read);
        expression.ok_or_else(|| self.unreadable())
    }

    fn unreadable(&self) -> Stop {
        let cause = "would fire a trigger that reads or sets more than the stored columns of its row";
        Stop::with_remedy(self.statement, cause, WITHOUT_TRIGGER)
    }
}
