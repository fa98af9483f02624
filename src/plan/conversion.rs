//! Works out from a rehearsal how each old row becomes a new one.

use serde_json::json;

use super::classify::Resolved;
use super::rehearsal::Rehearsal;
use crate::Result;
use crate::db::Session;
use crate::model::{
    Blueprint, Column, Constants, Conversion, Detail, ForeignKey, KeyPart, Object, Obstacle, Table, Transfer, Use,
    Value,
};
use crate::sql::{Effect, Ident, Kind, Literal, Name, clock_readings, splice};

const APART: &str = "Make that part of the change in a statement of its own.";
/// The most columns that a table can have. Dropped ones count.
const MOST_COLUMNS: usize = 1600;

/// Adds to `obstacles` whatever it cannot convert as plain DDL would.
pub(super) async fn blueprint(
    session: &mut Session,
    rehearsal: &Rehearsal,
    all: &[Resolved<'_>],
    constants: &mut Constants,
    obstacles: &mut Vec<Obstacle>,
) -> Result<Blueprint> {
    let Rehearsal { source, before, after, .. } = rehearsal;
    let mut converter = Converter { session, rehearsal, constants, obstacles, known: Vec::new(), altered: Vec::new() };
    let mut transfers = Vec::new();
    for table in after.tables.iter().filter(|table| table.holds_rows()) {
        let applies =
            |one: &&Resolved<'_>| one.target().is_some_and(|target| before.descends(&table.name, &target.name));
        transfers.push(converter.transfer(table, all.iter().find(applies)).await?);
    }
    if all.iter().flat_map(|one| one.statement.actions()).any(|action| action.effect == Effect::Restart) {
        converter.object("RESTART of an identity", "cannot be combined with a rewrite", APART);
    }
    converter.refuse_full_tables(&transfers);
    let risky_keys = converter.risky_keys().await?;
    converter.refuse_cascades().await?;
    let survives = |oid: u32| before.sequences().any(|(object, ..)| object.oid == oid);
    let last_statements = all.iter().filter(|one| matches!(one.statement.kind, Kind::AlterSequence));
    let mut blueprint = Blueprint {
        request: rehearsal.request.clone(),
        source: source.clone(),
        target: after.clone(),
        transfers,
        surviving_sequences: after
            .sequences()
            .filter(|(o, ..)| survives(o.oid))
            .map(|(_, name, _)| name.clone())
            .collect(),
        risky_keys,
        last_statements: last_statements
            .map(|one| one.statement.retarget(|mention| rehearsal.real_name(one, mention)))
            .collect(),
        constants: converter.constants.clone(),
        uses: Vec::new(),
    };
    blueprint.uses = Use::find(session, &blueprint.expressions()).await?;
    Ok(blueprint)
}

struct Converter<'a> {
    session: &'a mut Session,
    rehearsal: &'a Rehearsal,
    constants: &'a mut Constants,
    obstacles: &'a mut Vec<Obstacle>,
    /// Whether each expression that has been asked about is volatile.
    known: Vec<(String, bool)>,
    /// The columns whose values may not equal what they were.
    altered: Vec<(Name, Ident)>,
}

impl Converter<'_> {
    async fn transfer(&mut self, table: &Table, change: Option<&Resolved<'_>>) -> Result<Transfer> {
        let old_table = self.rehearsal.before.table(&table.name);
        let alias = &change.and_then(Resolved::target).map_or(&table.name, |target| &target.name).name;
        let actions = change.map(|one| one.statement.actions()).unwrap_or_default();
        let (mut columns, mut recomputed) = (Vec::new(), Vec::new());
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
                self.altered.push((table.name.clone(), column.name.clone()));
                if column.generated.is_some() && old.is_some_and(|old| old.type_name != column.type_name) {
                    let object = format!("generated column {} of {}", column.name.as_str(), table.name.plain());
                    self.object(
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
                    self.object(&object, "is added in a form that the parser does not know", APART);
                    continue;
                }
            };
            columns.push(Conversion { column: column.name.clone(), type_name: column.type_name.clone(), value });
        }
        if change.is_some_and(|one| !one.statement.understood) {
            self.object("the statement", "has syntax that the parser does not know", "Write it in a simpler form.");
        }
        let key = self.key(table);
        Ok(Transfer { table: table.name.clone(), alias: alias.clone(), columns, recomputed, key, filter: None })
    }

    /// The primary key, if it stays the primary key and keeps its values.
    fn key(&self, table: &Table) -> Vec<KeyPart> {
        let Some(old) = self.rehearsal.source.table(&table.name).filter(|old| old.key == table.key) else {
            return Vec::new();
        };
        let part = |key: &crate::model::KeyColumn| {
            let column = old.column(&key.column).filter(|_| !self.is_altered(&table.name, &key.column))?;
            Some(KeyPart {
                column: key.column.clone(),
                declared_type: column.declared_type(),
                equals: key.equals.clone(),
            })
        };
        old.key.iter().map(part).collect::<Option<_>>().unwrap_or_default()
    }

    fn is_altered(&self, table: &Name, column: &Ident) -> bool {
        self.altered.iter().any(|(leaf, name)| name == column && self.rehearsal.after.descends(leaf, table))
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
        let volatile = self
            .session
            .rows_as_user::<(String,)>(&probe)
            .await?
            .iter()
            .any(|(line,)| line.contains("CTE Scan on probe"));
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

    /// The valid foreign keys that are new, or that have a column whose values change.
    async fn risky_keys(&mut self) -> Result<Vec<(Name, ForeignKey)>> {
        let Rehearsal { before, after, .. } = self.rehearsal;
        let (mut risky, mut rights) = (Vec::new(), Vec::new());
        for (object, table, key) in after.foreign_keys() {
            let is_old = before.foreign_keys().any(|(old, _, was)| old.create == object.create && was.valid);
            let is_altered =
                key.pairs.iter().any(|p| self.is_altered(table, &p.child) || self.is_altered(&key.parent, &p.parent));
            let is_risky = key.valid && (is_altered || !is_old);
            if is_risky && (key.temporal || (key.full && key.pairs.len() > 1)) {
                let form = if key.temporal { "has a PERIOD" } else { "is MATCH FULL" };
                self.object(
                    &object.label,
                    &format!("{form}, and the change could break it"),
                    "Drop it, and add it again afterwards.",
                );
            }
            let columns: Vec<_> = key.pairs.iter().map(|pair| &pair.parent).collect();
            if after.neighbours.iter().any(|neighbour| neighbour.name == key.parent) {
                rights.push(json!({"table": key.parent.to_string(), "columns": columns, "watched": is_risky}));
            }
            risky.extend(is_risky.then(|| (table.clone(), key.clone())));
        }
        self.obstacles.extend(self.session.json::<Obstacle>(include_str!("referenced.sql"), rights.into()).await?);
        Ok(risky)
    }

    /// Where a table has no key, each shadow of its tree gets one more column, for the rows' positions.
    fn refuse_full_tables(&mut self, transfers: &[Transfer]) {
        let after = &self.rehearsal.after;
        let is_keyless =
            |root: &&Table| transfers.iter().any(|t| t.key.is_empty() && after.descends(&t.table, &root.name));
        let is_full = |table: &&Table| table.columns.last().is_some_and(|column| column.number >= MOST_COLUMNS);
        for root in after.roots().filter(is_keyless) {
            for table in after.tables.iter().filter(is_full).filter(|table| after.descends(&table.name, &root.name)) {
                self.object(
                    &format!("table {}", table.name.plain()),
                    &format!("has {MOST_COLUMNS} columns, dropped ones included, and its copy needs one more in place of a key"),
                    "Give it a primary key whose values the change keeps.",
                );
            }
        }
    }

    /// What the swap only repoints, it cannot drop: more may rest on that than the replica shows.
    async fn refuse_cascades(&mut self) -> Result<()> {
        let Rehearsal { source, after, .. } = self.rehearsal;
        let is_gone = |object: &&Object| after.objects.iter().all(|other| other.label != object.label);
        let is_free = |object: &&Object| matches!(object.detail, Some(Detail::View { .. } | Detail::Function { .. }));
        let repointed = source.objects.iter().filter(|object| object.in_place).filter(is_free);
        let mut labels: Vec<String> = repointed.filter(is_gone).map(|object| object.label.clone()).collect();

        let sequences = source.sequences().map(|(object, ..)| object).filter(is_gone);
        let sequences: Vec<u32> = sequences.map(|object| object.oid).collect();
        if !sequences.is_empty() {
            let input = json!({"sequences": sequences, "known": source.oids()});
            labels.extend(self.session.json::<String>(include_str!("sequence_users.sql"), input).await?);
        }
        labels.iter().for_each(|label| self.object(label, "depends on something that the statement drops", APART));
        Ok(())
    }

    fn object(&mut self, object: &str, cause: &str, remedy: &str) {
        let obstacle = Obstacle::new(object, cause, remedy);
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
    }
}

/// Whether each new value equals the old one, if it converts at all.
fn keeps_values(old: &Column, new: &Column, using: Option<&str>) -> bool {
    let is_plain_cast = |using: &str| {
        let words: Vec<_> = crate::sql::significant(using);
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
    same_source
        && if between_integers {
            using.is_none_or(is_plain_cast)
        } else {
            using.is_none() && old.declared_type() == new.declared_type()
        }
}
