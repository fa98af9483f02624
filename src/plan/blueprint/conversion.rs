//! Works out from a rehearsal how each old row becomes a new one.

use super::evaluate::Evaluator;
use super::refusals::{APART, Refusals};
use crate::Result;
use crate::model::{Column, Conversion, Definition, KeyColumn, KeyPart, Table, Transfer, Value};
use crate::plan::rehearsal::Rehearsal;
use crate::plan::resolved::Resolved;
use crate::sql::{Effect, Ident, Name, is_bare_column};

/// The columns whose values may not equal what they were.
pub(in crate::plan) struct Altered<'a> {
    pub target: &'a Definition,
    pub columns: Vec<(Name, Ident)>,
}

impl Altered<'_> {
    /// Whether the column is altered in the table, or in any of its descendants.
    pub fn contains(&self, table: &Name, column: &Ident) -> bool {
        self.columns.iter().any(|(leaf, name)| name == column && self.target.descends(leaf, table))
    }

    /// The primary key, if it stays the primary key and keeps its values.
    pub fn key(&self, source: &Definition, table: &Table) -> Vec<KeyPart> {
        let Some(old) = source.table(&table.name).filter(|old| old.key == table.key) else { return Vec::new() };
        let part = |key: &KeyColumn| {
            let column = old.column(&key.column).filter(|_| !self.contains(&table.name, &key.column))?;
            Some(KeyPart::new(column, &key.equals))
        };
        old.key.iter().map(part).collect::<Option<_>>().unwrap_or_default()
    }
}

pub(super) struct Converter<'a, 'r> {
    pub evaluator: Evaluator<'a>,
    pub rehearsal: &'r Rehearsal,
    pub refusals: Refusals<'a>,
    pub altered: Altered<'r>,
}

impl Converter<'_, '_> {
    pub async fn transfer(&mut self, table: &Table, change: Option<&Resolved<'_>>) -> Result<Transfer> {
        let old_table = self.rehearsal.before.table(&table.name);
        let alias = &change.and_then(Resolved::target).map_or(&table.name, |target| &target.name).name;
        let actions = change.map(|one| one.statement.actions()).unwrap_or_default();
        let mut columns = Vec::new();
        let mut recomputed = Vec::new();
        for column in &table.columns {
            let old = old_table.and_then(|old| old.column_numbered(column.number));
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
                    let cause = "would be computed again, where plain DDL converts it";
                    self.refusals.add(&object, cause, "Drop it and add it again.");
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
            columns.push(Conversion::new(column, value));
        }
        if change.is_some_and(|change| !change.statement.understood) {
            let cause = "has syntax that the parser does not know";
            self.refusals.add("the statement", cause, "Write it in a simpler form.");
        }
        let key = self.altered.key(&self.rehearsal.source, table);
        Ok(Transfer { recomputed, key, ..Transfer::new(&table.name, alias, columns) })
    }

    async fn using(&mut self, table: &Name, alias: &Ident, expression: &str) -> Result<Value> {
        let expression = format!("({}\n)", self.evaluator.stop_clock(expression).await?);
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
            false => Value::Repeatable(self.evaluator.constant(&expression, &column.type_name).await?),
        })
    }

    async fn is_volatile(&mut self, table: &Name, alias: &Ident, expression: &str) -> Result<bool> {
        self.evaluator.is_volatile(&self.rehearsal.replica.renamer.scratch(table), alias, expression).await
    }
}

/// Whether each new value equals the old one, if it converts at all.
pub(in crate::plan) fn keeps_values(old: &Column, new: &Column, using: Option<&str>) -> bool {
    let between_integers = old.integer_bytes().and(new.integer_bytes()).is_some();
    let same_source = new.generated.is_none() || old.generated == new.generated;
    if !same_source {
        return false;
    }
    if between_integers {
        return using.is_none_or(|using| is_bare_column(using, &old.name, true));
    }
    using.is_none() && old.declared_type() == new.declared_type()
}
