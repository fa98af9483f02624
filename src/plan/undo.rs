//! The statements that would take tables back to an old definition, where no old table is kept.

use serde::Serialize;

use crate::model::{Column, Definition, Object, Stage, Table};

/// The way back from a change whose old tables are gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Undo {
    /// They give the tables the definition that they had before the change.
    pub statements: Vec<String>,
    /// What they cannot restore, each as a sentence.
    pub losses: Vec<String>,
}

impl Undo {
    pub(crate) fn between(now: &Definition, old: &Definition) -> Self {
        let mut undo = Self::default();
        let lacking =
            |side: &Definition, object: &Object| side.objects.iter().all(|other| other.create != object.create);
        let is_piece = |object: &&Object| object.stage > Stage::Table && !object.is_stub() && object.create.is_some();
        let extra = now.objects.iter().rev().filter(is_piece).filter(|object| lacking(old, object));
        let is_replaced =
            |object: &Object| object.in_place && old.objects.iter().any(|other| other.label == object.label);
        undo.statements.extend(extra.filter(|object| !is_replaced(object)).filter_map(|object| object.drop.clone()));
        for table in &old.tables {
            match now.table(&table.name) {
                Some(current) => undo.add_table(current, table),
                None => undo.losses.push(format!("Table {} is no longer there.", table.name.plain())),
            }
        }
        undo.add_sequences(now, old);
        let missing = old.objects.iter().filter(is_piece).filter(|object| lacking(now, object));
        undo.statements.extend(missing.filter_map(|object| object.create.clone()));
        undo
    }

    fn add_table(&mut self, now: &Table, old: &Table) {
        let is_own = |column: &&Column| column.local && old.bound.is_none();
        // A column keeps its number when it is renamed.
        let heir = |column: &Column| now.columns.iter().find(|other| other.number == column.number);
        let (name, mut actions, mut renames) = (old.name.plain(), Vec::new(), Vec::new());
        for added in
            now.columns.iter().filter(is_own).filter(|one| old.columns.iter().all(|other| other.number != one.number))
        {
            actions.push(format!("DROP COLUMN {}", added.name));
            self.losses.push(format!("The values of the new column {} of {name} are dropped.", added.name.as_str()));
        }
        for column in old.columns.iter().filter(is_own) {
            let label = format!("column {} of {name}", column.name.as_str());
            let Some(current) = heir(column) else {
                actions.push(format!("ADD COLUMN {}", column.definition().trim_end()));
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
        actions.extend(
            (now.unlogged != old.unlogged).then(|| format!("SET {}LOGGED", if old.unlogged { "UN" } else { "" })),
        );
        if now.tablespace != old.tablespace {
            actions.push(format!(
                "SET TABLESPACE {}",
                old.tablespace.as_ref().map_or("pg_default".into(), ToString::to_string)
            ));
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
                    self.statements.extend(object.create.clone());
                    self.losses.push(format!("Sequence {} starts again.", name.plain()));
                }
            }
        }
    }
}

/// A cast to a type with a length would cut a value that is too long, where an assignment fails.
fn retype(now: &Column, old: &Column) -> String {
    let is_assigned = old.type_name.starts_with("character") || now.integer_bytes().and(old.integer_bytes()).is_some();
    let using = if is_assigned { String::new() } else { format!(" USING {}::{}", now.name, old.type_name) };
    format!("ALTER COLUMN {} TYPE {}{using}", now.name, old.declared_type())
}
