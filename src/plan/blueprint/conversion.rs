//! Works out from a rehearsal how each old row becomes a new one.

use super::refusals::{APART, Refusals};
use crate::Result;
use crate::db::Session;
use crate::model::{Column, Constants, Conversion, Definition, KeyColumn, KeyPart, Table, Transfer, Value};
use crate::plan::rehearsal::Rehearsal;
use crate::plan::resolved::Resolved;
use crate::sql::{Effect, Ident, Literal, Name, clock_readings, significant, splice};

/// The columns whose values may not equal what they were.
pub(super) struct Altered<'a> {
    target: &'a Definition,
    columns: Vec<(Name, Ident)>,
}

impl Altered<'_> {
    /// Whether the column is altered in the table, or in any of its descendants.
    pub fn contains(&self, table: &Name, column: &Ident) -> bool {
        self.columns.iter().any(|(leaf, name)| name == column && self.target.descends(leaf, table))
    }
}

pub(super) struct Converter<'a, 'r> {
    session: &'a mut Session,
    rehearsal: &'r Rehearsal,
    constants: &'a mut Constants,
    refusals: Refusals<'a>,
    /// Whether each expression that has been asked about is volatile.
    known: Vec<(String, bool)>,
    altered: Altered<'r>,
}

impl<'a, 'r> Converter<'a, 'r> {
    pub fn new(
        session: &'a mut Session,
        rehearsal: &'r Rehearsal,
        constants: &'a mut Constants,
        refusals: &'a mut Refusals<'_>,
    ) -> Self {
        let altered = Altered { target: &rehearsal.after, columns: Vec::new() };
        Self { session, rehearsal, constants, refusals: Refusals(refusals.0), known: Vec::new(), altered }
    }

    pub fn into_altered(self) -> Altered<'r> {
        self.altered
    }

    pub async fn transfer(&mut self, table: &Table, change: Option<&Resolved<'_>>) -> Result<Transfer> {
        let old_table = self.rehearsal.before.table(&table.name);
        let alias = &change.and_then(Resolved::target).map_or(&table.name, |target| &target.name).name;
        let actions = change.map(|one| one.statement.actions()).unwrap_or_default();
        let mut columns = Vec::new();
        let mut recomputed = Vec::new();
        for column in &table.columns {
            let old = old_table.and_then(|old| old.columns.iter().find(|old| old.number == column.number));
            let effect = actions.iter().map(|action| &action.effect).rfind(|effect| match effect {
                Effect::SetType { column: name, .. } | Effect::SetExpression { column: name } => {
                    old.is_some() && *name == column.name
                }
                Effect::AddColumn { column: name, .. } => old.is_none() && *name == column.name,
                _ => false,
            });
            let using = if let Some(Effect::SetType { using, .. }) = effect { using.as_deref() } else { None };
            let is_regenerated = matches!(effect, Some(Effect::SetExpression { .. }));
            if old.is_some_and(|old| keeps_values(old, column, using)) && !is_regenerated {
                recomputed.extend(column.is_stored_generated().then(|| column.name.clone()));
            } else {
                self.altered.columns.push((table.name.clone(), column.name.clone()));
                if column.generated.is_some() && old.is_some_and(|old| old.type_name != column.type_name) {
                    let object = format!("generated column {} of {}", column.name.as_str(), table.name.plain());
                    self.refusals.add(
                        &object,
                        "would be computed again, where plain DDL converts it",
                        "Drop it and add it again.",
                    );
                }
            }
            let value = match (old, using, effect) {
                _ if column.generated.is_some() => continue,
                (Some(_), None, _) => Value::Repeatable(format!("{alias}.{}", column.name)),
                (Some(_), Some(using), _) => self.using(&table.name, alias, using).await?,
                (None, _, Some(Effect::AddColumn { default, .. })) => {
                    self.fill(table, alias, column, default.as_deref()).await?
                }
                (None, ..) => {
                    let object = format!("column {} of {}", column.name.as_str(), table.name.plain());
                    self.refusals.add(&object, "is added in a form that the parser does not know", APART);
                    continue;
                }
            };
            columns.push(Conversion { column: column.name.clone(), type_name: column.type_name.clone(), value });
        }
        if change.is_some_and(|one| !one.statement.understood) {
            self.refusals.add(
                "the statement",
                "has syntax that the parser does not know",
                "Write it in a simpler form.",
            );
        }
        let key = self.key(table);
        Ok(Transfer { table: table.name.clone(), alias: alias.clone(), columns, recomputed, key, filter: None })
    }

    /// The primary key, if it stays the primary key and keeps its values.
    fn key(&self, table: &Table) -> Vec<KeyPart> {
        let Some(old) = self.rehearsal.source.table(&table.name).filter(|old| old.key == table.key) else {
            return Vec::new();
        };
        let part = |key: &KeyColumn| {
            let column = old.column(&key.column).filter(|_| !self.altered.contains(&table.name, &key.column))?;
            Some(KeyPart {
                column: key.column.clone(),
                declared_type: column.declared_type(),
                equals: key.equals.clone(),
            })
        };
        old.key.iter().map(part).collect::<Option<_>>().unwrap_or_default()
    }

    /// Plain DDL is one transaction, so `now()` and its kin have one value for all rows.
    async fn using(&mut self, table: &Name, alias: &Ident, expression: &str) -> Result<Value> {
        let mut edits = Vec::new();
        for span in clock_readings(expression) {
            let reading = expression.get(span.clone()).unwrap_or_default();
            let kind: String = self.session.scalar(&format!("SELECT pg_typeof({reading})::text")).await?;
            edits.push((span, self.constant(reading, &kind).await?));
        }
        let expression = format!("({}\n)", splice(expression, edits));
        Ok(match self.is_volatile(table, alias, &expression).await? {
            true => Value::Volatile(expression),
            false => Value::Repeatable(expression),
        })
    }

    /// What old rows get in a new column: its first default, whatever a later subcommand sets.
    async fn fill(&mut self, table: &Table, alias: &Ident, column: &Column, default: Option<&str>) -> Result<Value> {
        let after = &self.rehearsal.after;
        let mut sequences = after.sequences();
        let sequence = sequences.find(|(.., s)| s.column == column.name && after.descends(&table.name, &s.table));
        let expression = match (default, sequence, column.type_default.as_deref()) {
            (None, Some((_, name, _)), _) => return Ok(Value::Drawn(name.clone())),
            (None, None, None) => return Ok(Value::Repeatable("NULL".to_owned())),
            (Some(default), ..) | (None, None, Some(default)) => format!("({default}\n)"),
        };
        Ok(match self.is_volatile(&table.name, alias, &expression).await? {
            true => Value::Volatile(expression),
            false => Value::Repeatable(self.constant(&expression, &column.type_name).await?),
        })
    }

    /// The planner folds a CTE into its query unless it calls a volatile function.
    async fn is_volatile(&mut self, table: &Name, alias: &Ident, expression: &str) -> Result<bool> {
        if let Some((_, volatile)) = self.known.iter().find(|(known, _)| known == expression) {
            return Ok(*volatile);
        }
        let scratch = self.rehearsal.replica.renamer.scratch(table);
        let probe =
            format!("EXPLAIN WITH probe AS (SELECT {expression} FROM ONLY {scratch} AS {alias}) SELECT FROM probe");
        let plan: Vec<(String,)> = self.session.rows_as_user(&probe).await?;
        let volatile = plan.iter().any(|(line,)| line.contains("CTE Scan on probe"));
        self.known.push((expression.to_owned(), volatile));
        Ok(volatile)
    }

    /// The expression's value when it is assigned to a column of the type, as a constant.
    async fn constant(&mut self, expression: &str, type_name: &str) -> Result<String> {
        let key = format!("{expression}::{type_name}");
        if let Some(constant) = self.constants.get(&key) {
            return Ok(constant.clone());
        }
        let schema =
            self.rehearsal.replica.renamer.schemas().map(|(_, scratch)| scratch.to_string()).next().unwrap_or_default();
        let sql = format!(
            "SAVEPOINT constant; CREATE TABLE {schema}.recast_constant (value {type_name});
             INSERT INTO {schema}.recast_constant VALUES ({expression});
             SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL extra_float_digits = 3;
             SELECT CASE WHEN value IS DISTINCT FROM NULL THEN pg_catalog.concat(value) END FROM {schema}.recast_constant"
        );
        let value: Option<String> = self.session.scalar_as_user(&sql).await?;
        self.session.undo("constant").await?;
        let constant = format!("({}::{type_name})", value.map_or("NULL".to_owned(), |text| Literal(&text).to_string()));
        self.constants.insert(key, constant.clone());
        Ok(constant)
    }
}

/// Whether each new value equals the old one, if it converts at all.
fn keeps_values(old: &Column, new: &Column, using: Option<&str>) -> bool {
    let is_plain_cast = |using: &str| {
        let words: Vec<_> = significant(using);
        let integers = ["smallint", "int2", "integer", "int", "int4", "bigint", "int8"];
        match words.as_slice() {
            [column] => column.ident().as_ref() == Some(&old.name),
            [column, colon, _, kind] => {
                column.ident().as_ref() == Some(&old.name) && colon.is(":") && kind.is_any(&integers)
            }
            _ => false,
        }
    };
    let between_integers = old.integer_bytes().and(new.integer_bytes()).is_some();
    let same_source = new.generated.is_none() || old.generated == new.generated;
    if !same_source {
        return false;
    }
    if between_integers {
        return using.is_none_or(is_plain_cast);
    }
    using.is_none() && old.declared_type() == new.declared_type()
}
