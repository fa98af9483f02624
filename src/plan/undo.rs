//! The statements that would take tables back to an old definition, where no old table is kept.

use serde::Serialize;

use crate::model::{Column, Definition, Object, Stage, Table};
use crate::sql::{Ident, columns_read};

/// The way back from a change whose old tables are gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Undo {
    /// They give the tables the definition that they had before the change.
    pub statements: Vec<String>,
    /// What they cannot restore, each as a sentence.
    pub losses: Vec<String>,
    /// Whether the change was itself a revert, so that they would make the first change again.
    pub redoes: bool,
}

impl Undo {
    pub(crate) fn between(now: &Definition, old: &Definition) -> Self {
        let mut undo = Self::default();
        let is_partitioned =
            |table: &&Table| table.holds_rows() && now.table(&table.name).is_some_and(|new| !new.holds_rows());
        if let Some(table) = old.tables.iter().find(is_partitioned) {
            let name = table.name.plain();
            undo.losses.push(format!("Table {name} stays partitioned, since no statement takes that back."));
            return undo;
        }
        let retyped = retyped_columns(now, old);
        let lacking = |side: &Definition, object: &Object| {
            is_in_the_way(object, old, &retyped) || side.objects.iter().all(|other| other.create != object.create)
        };
        let is_piece = |object: &&Object| object.stage > Stage::Table && !object.is_stub() && object.create.is_some();
        let extra = now.objects.iter().rev().filter(is_piece).filter(|object| lacking(old, object));
        let is_replaced =
            |object: &Object| object.in_place && old.objects.iter().any(|other| other.label == object.label);
        let views = old.objects.iter().rev().filter(|object| object.is_view() && is_in_the_way(object, old, &retyped));
        undo.statements.extend(views.filter_map(|view| view.drop.clone()));
        let extra = extra.filter(|object| !is_of_remade_view(object, old));
        undo.statements.extend(extra.filter(|object| !is_replaced(object)).filter_map(|object| object.drop.clone()));
        for table in &old.tables {
            match now.table(&table.name) {
                Some(current) => undo.add_table(current, table, old),
                None => undo.losses.push(format!("Table {} is no longer there.", table.name.plain())),
            }
        }
        undo.add_sequences(now, old);
        let missing = old.objects.iter().filter(is_piece).filter(|object| lacking(now, object));
        undo.statements.extend(missing.filter_map(|object| object.create.clone()));
        undo
    }

    fn add_table(&mut self, now: &Table, old: &Table, definition: &Definition) {
        let is_own = |column: &&Column| column.local && old.bound.is_none();
        let (name, mut actions, mut renames) = (old.name.plain(), Vec::new(), Vec::new());
        // A column keeps its number when it is renamed.
        for added in now.columns.iter().filter(is_own).filter(|column| old.column_numbered(column.number).is_none()) {
            actions.push(format!("DROP COLUMN {}", added.name));
            self.losses.push(format!("The values of the new column {} of {name} are dropped.", added.name.as_str()));
        }
        for column in old.columns.iter().filter(is_own) {
            let label = format!("column {} of {name}", column.name.as_str());
            let Some(current) = now.column_numbered(column.number) else {
                let add = format!("ADD COLUMN {} {}", column.definition().trim_end(), filling(definition, old, column));
                actions.push(add.trim_end().to_owned());
                self.losses.push(format!("The values of {label} are gone, and it comes back as the last column."));
                continue;
            };
            if current.declared_type() != column.declared_type() {
                actions.push(retype(current, column));
                if current.integer_bytes().and(column.integer_bytes()).is_none() {
                    self.losses.push(format!("What the change has rounded, cut or computed in {label} stays so."));
                }
            }
            if current.name != column.name {
                renames.push(format!("ALTER TABLE {name} RENAME COLUMN {} TO {}", current.name, column.name));
            }
        }
        if now.unlogged != old.unlogged {
            actions.push(format!("SET {}LOGGED", if old.unlogged { "UN" } else { "" }));
        }
        if now.tablespace != old.tablespace {
            let tablespace = old.tablespace.as_ref().map_or("pg_default".into(), ToString::to_string);
            actions.push(format!("SET TABLESPACE {tablespace}"));
        }
        self.statements.extend((!actions.is_empty()).then(|| format!("ALTER TABLE {name} {}", actions.join(", "))));
        self.statements.extend(renames);
        if now.options != old.options {
            self.statements.extend(now.reset_options().into_iter().chain(old.set_options()));
        }
        if (&now.parents, &now.bound) != (&old.parents, &old.bound) {
            self.losses.push(format!("Table {name} keeps its place in its tree."));
        }
    }

    fn add_sequences(&mut self, now: &Definition, old: &Definition) {
        for (object, name, sequence) in old.sequences() {
            match now.sequences().find(|(_, other, _)| *other == name) {
                Some((.., current)) if current.type_name != sequence.type_name && !sequence.identity => {
                    self.statements.push(format!("ALTER SEQUENCE {} AS {}", name.plain(), sequence.type_name));
                }
                Some(_) => {}
                None => {
                    let (table, column) = (sequence.table.plain(), &sequence.column);
                    self.statements.push(format!("ALTER TABLE {table} ALTER {column} DROP IDENTITY IF EXISTS"));
                    self.statements.extend(object.create.clone());
                    self.statements.push(format!("SELECT setval({}, max({column})) FROM {table}", name.regclass()));
                    self.losses
                        .push(format!("Sequence {} goes on from the greatest value in its column.", name.plain()));
                }
            }
        }
    }
}

/// The clause that gives the rows a value in a column that comes back.
fn filling(definition: &Definition, table: &Table, column: &Column) -> String {
    if definition.sequences().any(|(.., sequence)| sequence.table == table.name && sequence.column == column.name) {
        return "GENERATED BY DEFAULT AS IDENTITY".to_owned();
    }
    let is_its = |object: &&Object| object.is_on(&table.name) && usize::try_from(object.rank) == Ok(column.number);
    let mut statements = definition.objects.iter().filter(is_its).filter_map(|object| object.create.as_ref());
    statements.find_map(|sql| Some(format!("DEFAULT {}", sql.split_once(" SET DEFAULT ")?.1))).unwrap_or_default()
}

fn retyped_columns<'a>(now: &'a Definition, old: &Definition) -> Vec<&'a Ident> {
    let is_retyped = |table: &Table, column: &Column| {
        let was = old.table(&table.name).and_then(|old| old.column_numbered(column.number));
        was.is_some_and(|was| was.declared_type() != column.declared_type())
    };
    let columns =
        now.tables.iter().flat_map(|table| table.columns.iter().filter(move |column| is_retyped(table, column)));
    columns.map(|column| &column.name).collect()
}

/// Whether the server would refuse to change a column's type while it is there.
fn is_in_the_way(object: &Object, old: &Definition, retyped: &[&Ident]) -> bool {
    let is_on_table = ["policy ", "trigger ", "rule "].iter().any(|kind| object.label.starts_with(kind));
    let uses_column = |sql: &String| !columns_read(sql, retyped.iter().copied()).is_empty();
    is_of_remade_view(object, old) || (is_on_table && object.create.as_ref().is_some_and(uses_column))
}

fn is_of_remade_view(object: &Object, old: &Definition) -> bool {
    object.host.is_some() && old.objects.iter().any(|view| view.is_view() && !view.in_place && view.host == object.host)
}

/// A cast to a type with a length would cut a value that is too long, where an assignment fails.
fn retype(now: &Column, old: &Column) -> String {
    let is_assigned = old.type_name.starts_with("character") || now.integer_bytes().and(old.integer_bytes()).is_some();
    let using = if is_assigned { String::new() } else { format!(" USING {}::{}", now.name, old.type_name) };
    format!("ALTER COLUMN {} TYPE {}{using}", now.name, old.declared_type())
}
