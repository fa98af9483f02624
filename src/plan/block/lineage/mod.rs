//! Follows each column through a transaction, as one expression over the row that the table has now.
//!
//! Every step has an assignment cast, and a `DELETE` becomes a filter. The engine then sees only a conversion, so
//! capture, replay, mirror and verification are those of a single statement.

mod fill;
mod fold;
mod sources;
mod stamps;

use std::collections::{BTreeMap, BTreeSet};

use super::demands::{self, Moment};
use super::shape::{Check, Shape, Slot, assign};
use super::stop::{Attempt, Stop};
use crate::Result;
use crate::db::Session;
use crate::model::{Column, Conversion, Definition, Route, Table, Transfer, Value};
use crate::plan::blueprint::{Evaluator, keeps_values};
use crate::plan::rehearsal::Rehearsal;

use crate::schema::{Code, print_expression};
use crate::sql::{Effect, Ident, Name, Statement, list, qualified, splice, with_alias};

/// The name of the old row in the finished expressions.
const ROW: &str = "recast_source";
/// The name of the row that one statement changes, until its columns have given way to their expressions.
const CURRENT: &str = "recast_current";
/// The name by which a new table's expressions know a row of its query.
const JOINED: &str = "recast_joined";

/// A column that is updated again and again doubles its expression each time.
const LONGEST: usize = 200_000;

/// Where a column's value comes from.
#[derive(Clone, PartialEq)]
enum Origin {
    /// It equals that of this column in the old row.
    Old(Ident),
    /// Its expression has the column's exact type, and real names.
    Computed {
        sql: String,
        is_volatile: bool,
    },
    /// A subquery for one column of the one row that a unique key finds.
    Found(String),
    /// A NULL of the column's type, which no domain can reject.
    Null(String),
    Drawn(Name),
    /// A generated column, whose value only the shadow will know.
    Unknown,
}

#[derive(Default)]
struct Rows {
    origins: BTreeMap<usize, Origin>,
    filter: Option<String>,
    /// One for the start, and one after each statement.
    moments: Vec<Moment>,
    fill: Option<Fill>,
}

/// Where the rows of a new table come from.
struct Fill {
    source: Name,
    /// The `FROM` item that gives them for one row of the source.
    joined: String,
}

/// An expression as the server prints it, over the columns that a table has at one moment.
struct Printed {
    sql: String,
    alias: Ident,
    is_volatile: bool,
}

/// A statement, and the table of the replica that it is about.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub statement: &'a Statement,
    /// The statement, aimed at the replica.
    pub aimed: &'a Statement,
    pub table: (u32, &'a Name),
}

pub(super) struct Lineage<'a> {
    pub evaluator: Evaluator<'a>,
    rehearsal: &'a Rehearsal,
    shapes: BTreeMap<u32, Shape>,
    /// For each table that holds rows.
    rows: BTreeMap<u32, Rows>,
    new_tables: BTreeSet<u32>,
    /// The objects that statements so far have changed, and that the replica still shows as they were.
    pub outdated: BTreeSet<Ident>,
    premises: Vec<String>,
    last_count: Option<String>,
}

impl<'a> Lineage<'a> {
    pub async fn start(evaluator: Evaluator<'a>, rehearsal: &'a Rehearsal) -> Result<Self> {
        let as_it_is = |table: &Table| {
            let origins = table.columns.iter().map(|column| (column.number, Origin::Old(column.name.clone())));
            (table.oid, Rows { origins: origins.collect(), ..Rows::default() })
        };
        let rows = rehearsal.before.tables.iter().filter(|table| table.holds_rows()).map(as_it_is).collect();
        let (shapes, new_tables, outdated, premises, last_count) = Default::default();
        let mut lineage = Self { evaluator, rehearsal, shapes, rows, new_tables, outdated, premises, last_count };
        lineage.shapes = lineage.read_shapes().await?;
        lineage.record(Vec::new());
        Ok(lineage)
    }

    fn session(&mut self) -> &mut Session {
        self.evaluator.session
    }

    async fn read_shapes(&mut self) -> Result<BTreeMap<u32, Shape>> {
        let tables = self.tables();
        Shape::read(self.evaluator.session, &tables).await
    }

    /// All that it follows, on the replica.
    pub fn tables(&self) -> Vec<u32> {
        self.rehearsal.before.tables.iter().map(|table| table.oid).chain(self.new_tables.iter().copied()).collect()
    }

    /// Runs an ALTER TABLE on the replica, and notes what it does to the rows.
    pub async fn alter(&mut self, step: Step<'_>) -> Attempt<()> {
        // USING sees the old columns, and is assigned to the new. So it runs once to find those.
        self.session().execute(&format!("SAVEPOINT alteration; {}", step.aimed.sql)).await?;
        let after = self.read_shapes().await?;
        self.session().undo("alteration").await?;
        let mut changes = Vec::new();
        for action in step.aimed.actions() {
            let slot = |column: &Ident| after.get(&step.table.0).and_then(|shape| shape.slot(column));
            match &action.effect {
                Effect::SetType { column, using } => {
                    let old = self.shapes.get(&step.table.0).and_then(|shape| shape.slot(column));
                    let Some((old, new)) = old.cloned().zip(slot(column)) else { continue };
                    changes.extend(self.retype(step, &old.column, new, using.as_deref()).await?);
                }
                Effect::AddColumn { column, default } => {
                    let Some(new) = slot(column) else { continue };
                    let origin = self.fill(step, new, default.as_deref()).await?;
                    let tables = after.iter().filter(|(oid, _)| self.rows.contains_key(oid));
                    let numbered = tables.filter_map(|(oid, shape)| Some((*oid, shape.slot(column)?.column.number)));
                    let is_new = |(oid, number): &(u32, usize)| {
                        self.rows.get(oid).is_some_and(|rows| !rows.origins.contains_key(number))
                    };
                    changes.extend(numbered.filter(is_new).map(|(oid, number)| (oid, number, origin.clone())));
                }
                Effect::SetExpression { .. } => changes.extend(self.generated_columns(step, false)),
                _ => {}
            }
        }
        self.session().execute(&step.aimed.sql).await?;
        self.shapes = after;
        self.record(changes);
        Ok(())
    }

    async fn retype(
        &mut self,
        step: Step<'_>,
        old: &Column,
        new: &Slot,
        using: Option<&str>,
    ) -> Attempt<Vec<(u32, usize, Origin)>> {
        let is_narrowed = old.integer_bytes() > new.column.integer_bytes();
        if keeps_values(old, &new.column, using) && !is_narrowed {
            return Ok(Vec::new());
        }
        if old.generated.is_some() {
            return Err(Stop::at(step.statement, "converts a generated column, which a copy would compute again"));
        }
        let expression = assign(step.statement, &using.map_or_else(|| old.name.to_string(), str::to_owned), new)?;
        let printed = self.print(step, &step.table.1.name, &expression).await?;
        let mut changes = Vec::new();
        for (table, shape) in self.leaves(step.table.0, false) {
            let Some(slot) = shape.slot(&old.name) else { continue };
            changes.push((table, slot.column.number, self.compose(step, table, &printed, &[&old.name])?));
        }
        Ok(changes)
    }

    /// What old rows get in a new column.
    async fn fill(&mut self, step: Step<'_>, new: &Slot, default: Option<&str>) -> Attempt<Origin> {
        let renamer = &self.rehearsal.replica.renamer;
        let expression = match (default, &new.sequence, &new.column.type_default) {
            _ if new.column.generated.is_some() => return Ok(Origin::Unknown),
            (None, Some(sequence), _) => {
                let schema = renamer.real_schema(sequence.schema.as_str()).unwrap_or(&sequence.schema);
                return Ok(Origin::Drawn(Name { schema: schema.clone(), name: sequence.name.clone() }));
            }
            (None, None, None) => {
                let sql = renamer.to_real_quoted(&format!("(NULL::{})", new.column.type_name));
                return Ok(if new.is_domain {
                    Origin::Computed { sql, is_volatile: false }
                } else {
                    Origin::Null(sql)
                });
            }
            (Some(default), ..) => format!("({default}\n)"),
            (None, None, Some(default)) => format!("({default})"),
        };
        let printed = self.print(step, &step.table.1.name, &assign(step.statement, &expression, new)?).await?;
        // On the replica, a function would find a table empty.
        let reads_tables = !Code::of(self.session(), std::slice::from_ref(&expression)).await?.reads.is_empty();
        Ok(match printed.is_volatile || reads_tables {
            true => Origin::Computed { sql: format!("({})", printed.sql), is_volatile: printed.is_volatile },
            false => Origin::Computed {
                sql: self.evaluator.constant(&expression, &new.column.type_name).await?,
                is_volatile: false,
            },
        })
    }

    async fn print(&mut self, step: Step<'_>, alias: &Ident, expression: &str) -> Attempt<Printed> {
        let renamer = &self.rehearsal.replica.renamer;
        let expression = self.evaluator.stop_clock(expression).await?;
        let sql = print_expression(self.session(), &renamer.numbered(0), (step.table.1, alias), &expression).await?;
        let is_volatile = self.evaluator.is_volatile(step.table.1, alias, &sql).await?;
        // The subqueries of earlier statements are about to be put in, and may use the same alias for other rows.
        let current = Ident::new(CURRENT);
        let sql = self.over_real_tables(step, &with_alias(&sql, alias, &current), None).await?;
        Ok(Printed { sql, alias: current, is_volatile })
    }

    /// The expression over the old row. `replaced` are the columns that take its value.
    fn compose(&self, step: Step<'_>, table: u32, printed: &Printed, replaced: &[&Ident]) -> Attempt<Origin> {
        self.substitute(table, printed, replaced).map_err(|cause| Stop::at(step.statement, cause))
    }

    fn substitute(&self, table: u32, printed: &Printed, replaced: &[&Ident]) -> Result<Origin, String> {
        let (sql, is_volatile) = self.values_of(table, printed, replaced)?;
        Ok(Origin::Computed { sql: format!("({sql})"), is_volatile })
    }

    /// The SQL with each column's expression in its place, and whether it is then volatile.
    fn values_of(&self, table: u32, printed: &Printed, replaced: &[&Ident]) -> Result<(String, bool), String> {
        let (mut edits, mut is_volatile, mut spent) = (Vec::new(), printed.is_volatile, BTreeSet::new());
        for reference in
            qualified(&printed.sql).into_iter().filter(|one| !one.is_call_or_type && one.name.schema == printed.alias)
        {
            let name = reference.name.name;
            if name.as_str() == "ctid" && self.rows.get(&table).is_some_and(|rows| rows.fill.is_none()) {
                edits.push((reference.span, format!("{ROW}.ctid")));
                continue;
            }
            let slot = self.shapes.get(&table).and_then(|shape| shape.slot(&name));
            let origin = slot.and_then(|slot| self.rows.get(&table)?.origins.get(&slot.column.number));
            let value = match origin {
                Some(Origin::Old(old)) => format!("{ROW}.{old}"),
                Some(Origin::Computed { sql, is_volatile: false } | Origin::Found(sql) | Origin::Null(sql)) => {
                    sql.clone()
                }
                // Each place in which it stood would get another value.
                Some(Origin::Computed { sql, .. }) if replaced.contains(&&name) && spent.insert(name.clone()) => {
                    is_volatile = true;
                    sql.clone()
                }
                _ if name.as_str() == "*" => return Err("reads the whole row as one value".to_owned()),
                _ => {
                    let column = name.as_str();
                    return Err(format!("reads column {column}, whose value is not known until the row is written"));
                }
            };
            let Some(slot) = slot else { continue };
            let (before, after) = if let Some(Origin::Old(_)) = origin { Default::default() } else { slot.collating() };
            let typed = self.rehearsal.replica.renamer.to_real_quoted(&format!("{}{after}", slot.exact_type()));
            edits.push((reference.span, format!("({before}({value})::{typed})")));
        }
        let sql = splice(&printed.sql, edits);
        if sql.len() > LONGEST {
            return Err("changes a column that too many statements have changed already".to_owned());
        }
        Ok((sql, is_volatile))
    }

    /// The tables with rows that a statement about `table` reaches.
    fn leaves(&self, table: u32, only: bool) -> Vec<(u32, Shape)> {
        let is_reached = |oid: u32, shape: &Shape| if only { oid == table } else { shape.ancestors.contains(&table) };
        let shapes = self.shapes.iter().filter(|(oid, shape)| self.rows.contains_key(oid) && is_reached(**oid, shape));
        shapes.map(|(oid, shape)| (*oid, shape.clone())).collect()
    }

    fn real_tables(&self, step: Step<'_>) -> Vec<&'a Name> {
        let is_kin = |table: &&Table| {
            let descends = |child: u32, parent: u32| {
                self.shapes.get(&child).is_some_and(|shape| shape.ancestors.contains(&parent))
            };
            descends(table.oid, step.table.0) || descends(step.table.0, table.oid)
        };
        self.rehearsal.before.tables.iter().filter(is_kin).map(|table| &table.name).collect()
    }

    fn generated_columns(&self, step: Step<'_>, only: bool) -> Vec<(u32, usize, Origin)> {
        let mut changes = Vec::new();
        for (table, shape) in self.leaves(step.table.0, only) {
            let generated = shape.columns.iter().filter(|slot| slot.column.generated.is_some());
            changes.extend(generated.map(|slot| (table, slot.column.number, Origin::Unknown)));
        }
        changes
    }

    fn record(&mut self, changes: Vec<(u32, usize, Origin)>) {
        for (table, number, origin) in changes {
            self.rows.get_mut(&table).map(|rows| rows.origins.insert(number, origin));
        }
        let moments: Vec<Moment> = self.rows.iter().map(|(table, rows)| self.moment(*table, rows)).collect();
        self.rows.values_mut().zip(moments).for_each(|(rows, moment)| rows.moments.push(moment));
    }

    /// It leaves out what rests on a volatile or generated value, which cannot be had twice.
    fn moment(&self, table: u32, rows: &Rows) -> Moment {
        let mut moment = Moment { filter: rows.filter.clone(), ..Moment::default() };
        let Some(shape) = self.shapes.get(&table) else { return moment };
        for Slot { column, is_required, .. } in &shape.columns {
            let value = match rows.origins.get(&column.number) {
                Some(Origin::Old(old)) => format!("{ROW}.{old}"),
                Some(Origin::Null(sql)) => sql.clone(),
                Some(Origin::Computed { sql, is_volatile: false } | Origin::Found(sql)) => {
                    moment.values.push(sql.clone());
                    sql.clone()
                }
                _ => continue,
            };
            moment.constraints.extend(is_required.then(|| demands::not_null(&shape.name, &column.name, &value)));
        }
        for Check { name, sql, columns } in &shape.checks {
            let (alias, sql) = (Ident::new("recast_checked"), self.rehearsal.replica.renamer.to_real_quoted(sql));
            let row = list(columns.iter().map(|column| format!("{alias}.{column} AS {column}")));
            let printed =
                Printed { sql: format!("SELECT {sql} FROM (SELECT {row}) {alias}"), alias, is_volatile: false };
            if let Ok(Origin::Computed { sql, .. }) = self.substitute(table, &printed, &[]) {
                moment.constraints.push(demands::check(&shape.name, name, &sql));
            }
        }
        moment
    }

    /// A query for the number of a leaf's rows, as they are by now, that meet a condition over the old row.
    fn count(&self, table: u32, condition: &str) -> Option<String> {
        let rows = self.rows.get(&table)?;
        let own = || Some(format!("{} {ROW}", self.rehearsal.before.tables.iter().find(|old| old.oid == table)?.name));
        let from =
            rows.fill.as_ref().map(|Fill { source, joined }| format!("{source} {ROW}, {joined}")).or_else(own)?;
        Some(format!(
            "(SELECT pg_catalog.count(*) FROM ONLY {from} WHERE {} AND {condition})",
            rows.filter.as_deref().unwrap_or("true")
        ))
    }

    /// The origins, the conditions that they rest on, and a query for the number of rows that the last write has taken.
    pub fn finish(self) -> (Origins, Vec<String>, Option<String>) {
        (Origins(self.rows), self.premises, self.last_count)
    }
}

/// Where every table's rows come from, at the end of the transaction.
pub(super) struct Origins(BTreeMap<u32, Rows>);

impl Origins {
    /// The table's columns whose values may not equal those of the old column of the same name.
    pub fn altered<'a>(&self, table: &'a Table) -> impl Iterator<Item = &'a Ident> {
        let columns =
            table.columns.iter().filter(|column| self.of(table, column) != Some(&Origin::Old(column.name.clone())));
        columns.map(|column| &column.name)
    }

    fn of(&self, table: &Table, column: &Column) -> Option<&Origin> {
        self.0.get(&table.oid)?.origins.get(&column.number)
    }

    /// It has no key yet. The error is a column whose values cannot be had.
    pub fn transfer<'a>(&self, table: &'a Table, before: &Definition) -> Result<Transfer, &'a Ident> {
        let (mut columns, mut recomputed) = (Vec::new(), Vec::new());
        for column in &table.columns {
            let value = match self.of(table, column) {
                Some(Origin::Old(old)) if column.is_stored_generated() && *old == column.name => {
                    recomputed.push(old.clone());
                    continue;
                }
                _ if column.generated.is_some() => continue,
                Some(Origin::Old(old)) => Value::Repeatable(format!("{}.{old}", Ident::new(ROW))),
                Some(Origin::Computed { sql, is_volatile: false } | Origin::Found(sql) | Origin::Null(sql)) => {
                    Value::Repeatable(sql.clone())
                }
                Some(Origin::Computed { sql, .. }) => Value::Volatile(sql.clone()),
                Some(Origin::Drawn(sequence)) => Value::Drawn(sequence.clone()),
                Some(Origin::Unknown) | None => return Err(&column.name),
            };
            columns.push(Conversion::new(column, value));
        }
        let rows = self.0.get(&table.oid);
        let filter = rows.and_then(|rows| rows.filter.clone());
        let assertions = rows.map(|rows| demands::assertions(&rows.moments)).unwrap_or_default();
        let fill = rows.and_then(|rows| rows.fill.as_ref());
        let old = before.tables.iter().find(|old| old.oid == table.oid).map(|old| &old.name);
        let source = fill.map(|fill| &fill.source).or(old).unwrap_or(&table.name);
        let route = Route { fills: (old != Some(&table.name)).then(|| table.name.clone()), ..Route::default() };
        let joined = fill.map(|fill| fill.joined.clone());
        let is_found = |column: &&Column| matches!(self.of(table, column), Some(Origin::Found(_))) && fill.is_none();
        Ok(Transfer {
            found: table.columns.iter().filter(is_found).map(|column| column.name.clone()).collect(),
            recomputed,
            filter,
            assertions,
            route,
            joined,
            ..Transfer::new(source, &Ident::new(ROW), columns)
        })
    }
}
