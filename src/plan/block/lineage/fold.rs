//! Folds an UPDATE or a DELETE into the columns' expressions.

use serde_json::json;

use super::stamps::{Trigger, WITHOUT_TRIGGER, stamped};
use super::{Lineage, Origin, Printed, Step};
use crate::plan::access::Access;
use crate::plan::block::shape::{Shape, assign};
use crate::plan::block::stop::{APART, Attempt, Stop};
use crate::schema::preconditions::unfiltered_slots;
use crate::sql::{Ident, RowChange, list};

impl Lineage<'_> {
    pub async fn fold(&mut self, step: Step<'_>, change: &RowChange) -> Attempt<()> {
        let Some(shape) = self.shapes.get(&step.table.0).cloned() else { return Ok(()) };
        self.session().execute(&format!("EXPLAIN {}", step.aimed.sql)).await?;
        let mut assigned = assignments(step, change, &shape)?;
        let triggers = if assigned.is_empty() { Vec::new() } else { self.stamping_triggers(step, change).await? };
        for read in stamped(step.statement, (&shape, &change.alias), &triggers, &mut assigned)? {
            if self.print(step, &change.alias, &change.value_for_row(&read, "NULL", &[])).await?.is_volatile {
                return Err(Stop::at(step.statement, "would fire a trigger that reads a volatile value"));
            }
        }
        let verb = if assigned.is_empty() { "DELETE" } else { "UPDATE" };
        self.check_side_effects(step, (verb, &Vec::from_iter(assigned.iter().map(|(column, _)| column))), &triggers)
            .await?;
        self.premises.extend(triggers.iter().filter_map(Trigger::premise));

        let is_by_key = !assigned.is_empty() && self.joins_by_key(change).await?;
        let ties = Vec::from_iter(assigned.iter().filter(|_| !is_by_key).map(|(_, value)| value.as_str()));
        let mut values = Vec::new();
        for (column, value) in &assigned {
            let is_found = is_by_key && triggers.is_empty() && change.copies_into(column) && self.is_null(step, column);
            let expression = match is_found {
                true => change.value_of_match(value),
                false => change.value_for_row(value, &format!("{}.{column}", change.alias), &ties),
            };
            values.push((column, self.print(step, &change.alias, &expression).await?, is_found));
        }
        let kept = self.print(step, &change.alias, &change.spares_row()).await?;
        if kept.is_volatile {
            return Err(Stop::at(step.statement, "chooses its rows by a volatile condition"));
        }
        let taken = self.print(step, &change.alias, &change.takes_row()).await?;
        let count = |(table, _): &(u32, Shape)| self.count(*table, &self.values_of(*table, &taken, &[]).ok()?.0);
        let counts: Option<Vec<String>> = self.leaves(step.table.0, change.only).iter().map(count).collect();
        self.last_count = counts.map(|counts| {
            format!("SELECT pg_catalog.sum(n)::bigint FROM pg_catalog.unnest(ARRAY[{}]::bigint[]) n", list(counts))
        });
        let mut changes = if values.is_empty() { Vec::new() } else { self.generated_columns(step, change.only) };
        for (table, shape) in self.leaves(step.table.0, change.only) {
            for (column, value, is_found) in &values {
                let Some(slot) = shape.slot(column) else { continue };
                let origin = match self.compose(step, table, value, &[column])? {
                    Origin::Computed { sql, is_volatile: false } if *is_found => Origin::Found(sql),
                    origin => origin,
                };
                changes.push((table, slot.column.number, origin));
            }
            if values.is_empty() {
                self.filter(step, table, &kept)?;
            }
        }
        self.record(changes);
        Ok(())
    }

    /// Whether the column is new and still NULL in every row.
    fn is_null(&self, step: Step<'_>, column: &Ident) -> bool {
        let origin =
            |(table, shape): &(u32, Shape)| self.rows.get(table)?.origins.get(&shape.slot(column)?.column.number);
        self.leaves(step.table.0, false).iter().all(|leaf| matches!(origin(leaf), Some(Origin::Null(_))))
    }

    /// Whether a unique index gives each row at most one match, so that no row pays for a sort of its matches.
    async fn joins_by_key(&mut self, change: &RowChange) -> Attempt<bool> {
        let Some(query) = change.unused_join() else { return Ok(false) };
        self.session().execute("SAVEPOINT access").await?;
        let access = Access::of(self.session(), &query).await;
        self.session().undo("access").await?;
        Ok(!access?.has_join)
    }

    /// Fails if a write to these columns would do more than change its rows, and fire the triggers that are `folded` in.
    pub(super) async fn check_side_effects(
        &mut self,
        step: Step<'_>,
        (verb, columns): (&str, &[&Ident]),
        folded: &[Trigger],
    ) -> Attempt<()> {
        let folded = Vec::from_iter(folded.iter().map(|trigger| &trigger.name));
        let input = json!({"table": step.table.0, "verb": verb, "columns": columns, "folded": folded, "real": self.real_tables(step)});
        let effects: Vec<(String, bool)> = self.session().json(include_str!("side_effects.sql"), input).await?;
        let slots = unfiltered_slots(self.session()).await?;
        let slots = slots.into_iter().map(|(slot, _)| (format!("would be sent to logical slot {slot}"), false));
        let Some((effect, is_trigger)) = effects.into_iter().chain(slots).next() else { return Ok(()) };
        let remedy = if is_trigger { WITHOUT_TRIGGER } else { APART };
        Err(Stop::with_remedy(step.statement, format!("{effect}, and a copy cannot do that"), remedy))
    }

    /// A later condition must not be tried on a row that an earlier one has deleted.
    fn filter(&mut self, step: Step<'_>, table: u32, kept: &Printed) -> Attempt<()> {
        let (Origin::Computed { sql, .. }, Some(rows)) =
            (self.compose(step, table, kept, &[])?, self.rows.get_mut(&table))
        else {
            return Ok(());
        };
        rows.filter = Some(match &rows.filter {
            Some(earlier) => format!("CASE WHEN {earlier} THEN {sql} ELSE false END"),
            None => sql,
        });
        Ok(())
    }
}

/// Each column that the statement sets, with its value in the column's type.
fn assignments(step: Step<'_>, change: &RowChange, shape: &Shape) -> Attempt<Vec<(Ident, String)>> {
    let mut assigned = Vec::new();
    for (column, value) in &change.assignments {
        let Some(slot) = shape.slot(column) else { continue };
        let is_default = value.eq_ignore_ascii_case("default");
        if is_default && (slot.is_identity || slot.column.generated.is_some()) {
            return Err(Stop::at(step.statement, "gives an identity or a generated column its default"));
        }
        let default = slot.default.as_ref().or(slot.column.type_default.as_ref()).map_or("NULL", String::as_str);
        assigned.push((column.clone(), assign(step.statement, if is_default { default } else { value }, slot)?));
    }
    Ok(assigned)
}
