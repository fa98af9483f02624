//! Makes the rows of a new table a function of those of a copied one.
//!
//! The new table gets a second link from the same source, and has the source's key hidden in its rows.

use super::{Fill, JOINED, Lineage, Origin, Rows, Step};
use crate::plan::block::demands::Moment;
use crate::plan::block::shape::{Slot, assign};
use crate::plan::block::stop::{Attempt, Stop};
use crate::schema::print_expression;
use crate::sql::{Ident, RowMove, RowQuery, Source, inside_exists, list};

impl Lineage<'_> {
    /// Has it follow a table that has just been made.
    pub async fn add_table(&mut self, table: u32) -> Attempt<()> {
        self.new_tables.insert(table);
        self.shapes = self.read_shapes().await?;
        Ok(())
    }

    pub async fn fill_table(&mut self, step: Step<'_>, moved: &RowMove<'_>) -> Attempt<()> {
        let refuse = |cause: &str| Stop::at(step.statement, cause);
        let shape = self.shapes.get(&step.table.0).filter(|shape| shape.ancestors.len() == 1).cloned();
        let shape = shape.ok_or_else(|| refuse("fills a table that has a parent"))?;
        if moved.ending.is_some() {
            return Err(refuse("has an ON CONFLICT or RETURNING clause, and a copy takes each row by itself"));
        }
        if self.rows.contains_key(&step.table.0) {
            return Err(refuse("fills a table that an earlier statement has filled"));
        }
        self.check_side_effects(step, ("INSERT", &[]), &[]).await?;
        let (fill, volatile, is_ordered) = self.read_query(step, moved.query).await?;

        let given: Vec<&Slot> = match moved.columns.as_slice() {
            [] => shape.columns.iter().take(volatile.len()).collect(),
            named => named.iter().filter_map(|column| shape.slot(column)).collect(),
        };
        let mut rows = Rows { fill: Some(fill), moments: vec![Moment::default()], ..Rows::default() };
        for slot in &shape.columns {
            let origin = match given.iter().position(|other| other.column.number == slot.column.number) {
                Some(place) => {
                    let value = assign(step.statement, &format!("{JOINED}.c{place}"), slot)?;
                    let sql = format!("({})", self.rehearsal.replica.renamer.to_real_quoted(&value));
                    Origin::Computed { sql, is_volatile: volatile.get(place) == Some(&true) }
                }
                None => self.fill(step, slot, slot.default.as_deref().filter(|_| slot.sequence.is_none())).await?,
            };
            if is_ordered && matches!(origin, Origin::Drawn(_) | Origin::Computed { is_volatile: true, .. }) {
                return Err(refuse("numbers its rows in an order, and a copy takes them as they come"));
            }
            rows.origins.insert(slot.column.number, origin);
        }
        self.rows.insert(step.table.0, rows);
        self.last_count = self.count(step.table.0, "true").map(|count| format!("SELECT {count}"));
        self.record(Vec::new());
        Ok(())
    }

    /// The query for one row of its first table, whether each of its values is volatile, and whether it has an order.
    async fn read_query(&mut self, step: Step<'_>, query: &str) -> Attempt<(Fill, Vec<bool>, bool)> {
        let refuse = |cause: &str| Stop::at(step.statement, cause);
        let (alias, scratch) = (Ident::new("recast_filled"), self.rehearsal.replica.renamer.numbered(0));
        let exists = self.evaluator.stop_clock(&format!("EXISTS ({query}\n)")).await?;
        let printed = print_expression(self.session(), &scratch, (step.table.1, &alias), &exists).await?;
        let read = inside_exists(&printed).and_then(|query| Some((query, RowQuery::read(query)?)));
        let (query, read) = read.ok_or_else(|| refuse("has a query that cannot be taken row by row"))?;

        let RowQuery { source, items, rest, is_ordered, .. } = &read;
        let found = self.session().resolve_one(source).await?.map(|source| source.oid);
        let tables = &self.rehearsal.before.tables;
        let source = tables
            .iter()
            .find(|table| Some(table.oid) == found && table.holds_rows() && self.leaves(table.oid, false).len() == 1);
        let source = source.ok_or_else(|| refuse("takes its rows from a table that has partitions or children"))?;

        let first = Source::new(rest).placed_relations().first().map(|(_, span)| query.len() - rest.len() + span.start);

        let for_one_row = self.over_real_tables(step, query, first).await?;

        if self.session().scalar_as_user(&read.has_aggregate()).await? {
            return Err(refuse("calls an aggregate, so that a row of its result rests on many"));
        }
        let mut volatile = Vec::new();
        for item in items.iter().chain(&["1"]) {
            volatile.push(
                self.evaluator.is_volatile(step.table.1, &alias, &format!("EXISTS (SELECT {item} {rest})")).await?,
            );
        }
        if volatile.pop() == Some(true) {
            return Err(refuse("chooses its rows by a volatile condition"));
        }
        let columns = list((0..items.len()).map(|place| format!("c{place}")));
        let joined = format!("LATERAL ({for_one_row}) {JOINED} ({columns})");
        Ok((Fill { source: source.name.clone(), joined }, volatile, *is_ordered))
    }
}
