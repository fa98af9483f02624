//! A query inside a statement reads the copied tables as the earlier statements have left them. So each of those
//! gives way to a subquery that computes its rows from the real ones.

use std::collections::BTreeSet;

use super::{Lineage, Printed, ROW, Step};
use crate::plan::block::stop::{Attempt, Stop};
use crate::sql::{Ident, Qualified, list, names, qualified, relation_place, splice, with_alias};

/// The name of a real row inside such a subquery.
const INNER: &str = "recast_inner";

impl Lineage<'_> {
    /// `sql` is as the server has printed it. If it reads `own` first, that stands for the one row [`ROW`].
    pub(super) async fn over_real_tables(
        &mut self,
        step: Step<'_>,
        sql: &str,
        mut own: Option<usize>,
    ) -> Attempt<String> {
        let (found, words) =
            (Vec::from_iter(qualified(sql).into_iter().filter(|one| !one.is_call_or_type)), names(sql));
        let relations = self.session().resolve(found.iter().map(|one| &one.name)).await?;
        let mut edits = Vec::new();
        for (Qualified { name, span, .. }, relation) in found.iter().zip(relations) {
            let (Some(relation), table) = (relation, name.name.as_str()) else { continue };
            let place = relation_place(sql, span);
            let is_copied = self.shapes.contains_key(&relation.oid);
            let cause = match relation.kind {
                'v' | 'm' => format!("reads view {table}, whose rows cannot be followed. Write its query in its place"),
                _ if self.new_tables.contains(&relation.oid) => {
                    format!("reads table {table}, which the copy is yet to fill")
                }
                _ if !is_copied => continue,
                _ if place.has_column_aliases => format!("gives the columns of {table} other names"),
                _ => {
                    let is_own = own.take_if(|start| *start == span.start).is_some();
                    let leaves = self.leaves(relation.oid, place.only);
                    let rows = leaves.iter().map(|(leaf, _)| self.rows_now((relation.oid, *leaf), &words, is_own));
                    let rows = rows.collect::<Result<Vec<_>, _>>().map_err(|cause| Stop::at(step.statement, cause))?;
                    let alias = if place.has_alias { String::new() } else { name.name.to_string() };
                    edits.push((place.span, format!("({}) {alias}", rows.join(" UNION ALL "))));
                    continue;
                }
            };
            return Err(Stop::at(step.statement, cause));
        }
        if !edits.is_empty() && qualified(sql).iter().any(|one| one.name.name.as_str() == "*") {
            return Err(Stop::at(step.statement, "reads a whole row as one value"));
        }
        Ok(self.rehearsal.replica.renamer.to_real_quoted(&splice(sql, edits)))
    }

    /// The query for a leaf's rows, with those columns of `table` that are among the `words`.
    fn rows_now(&self, (table, leaf): (u32, u32), words: &BTreeSet<Ident>, is_own: bool) -> Result<String, String> {
        let (row, inner, alias) = (Ident::new(ROW), Ident::new(INNER), Ident::new("recast_now"));
        let slots = self.shapes.get(&table).into_iter().flat_map(|shape| &shape.columns);
        let named =
            slots.map(|slot| slot.column.name.clone()).chain([Ident::new("ctid")]).filter(|name| words.contains(name));
        let columns = list(named.map(|name| format!("{alias}.{name} AS {name}")));
        let (columns, _) = self.values_of(leaf, &Printed { sql: columns, alias, is_volatile: false }, &[])?;
        let filter = self.rows.get(&leaf).and_then(|rows| rows.filter.as_deref()).unwrap_or("true");
        let real = self.rehearsal.before.tables.iter().find(|table| table.oid == leaf).map(|table| &table.name);
        Ok(match real.filter(|_| !is_own) {
            Some(real) => {
                with_alias(&format!("SELECT {columns} FROM ONLY {real} {inner} WHERE {filter}"), &row, &inner)
            }
            None => format!("SELECT {columns} WHERE {filter}"),
        })
    }
}
