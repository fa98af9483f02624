//! A blueprint, and the names that its objects have while a transform works on them.

use uuid::Uuid;

use super::{Blueprint, Object, Reversal, Stage, Table, reword_json, schemas};
use crate::Result;
use crate::sql::{Ident, Name, Renamer, with_schema_for};

/// The shadow's column for a row's place in the source, where no key can identify it.
pub(crate) const POSITION: &str = "recast_position";

/// Whether a transform makes a change or undoes one.
pub(crate) enum Direction {
    Forward,
    /// It is a way back: its shadows are the old tables that the change has kept.
    Back(Reversal),
}

pub(crate) struct Workspace {
    pub blueprint: Blueprint,
    pub direction: Direction,
    /// Holds the logs, functions and checkpoints.
    pub schema: Ident,
    pub shadows: Renamer,
    /// Where the old tables go at the swap.
    pub retired: Renamer,
}

impl Workspace {
    pub fn new(id: Uuid, mut blueprint: Blueprint) -> Result<Self> {
        let schema = schemas::workspace(id);
        if blueprint.block.is_some() {
            blueprint = with_own_schemas(&blueprint, &schema)?;
        }
        let shadows = renamer(schemas::shadow_prefix(&schema), blueprint.objects());
        let retired = renamer(schemas::retired_prefix(&schema), blueprint.source.objects.iter());
        let direction = blueprint.reverts.and(blueprint.reversal.clone()).map_or(Direction::Forward, Direction::Back);
        Ok(Self { blueprint, direction, schema, shadows, retired })
    }

    /// For a script that sets the old tables aside in schemas whose names begin with `prefix`, and has no shadows.
    pub fn of_script(prefix: &str, blueprint: Blueprint) -> Self {
        let retired = renamer(prefix.to_owned(), blueprint.source.objects.iter());
        let (schema, shadows) = (Ident::new(prefix), Renamer::new(String::new()));
        Self { blueprint, direction: Direction::Forward, schema, shadows, retired }
    }

    /// One of the transform's own tables or functions.
    pub fn own(&self, name: &str) -> Name {
        Name::new(&self.schema, name)
    }

    /// Its own schema, if the work is done on the nodes of a Citus cluster.
    pub fn on_nodes(&self) -> Option<&Ident> {
        self.blueprint.source.is_distributed().then_some(&self.schema)
    }

    pub fn shadow(&self, table: &Name) -> Name {
        self.shadows.scratch(table)
    }

    /// The table's shadow if it has one, and else the table itself.
    pub fn shadow_or_real(&self, table: &Name) -> Name {
        if self.shadows.contains(table) { self.shadow(table) } else { table.clone() }
    }

    /// Parents come before their children.
    pub fn shadow_tables(&self) -> Vec<Name> {
        self.blueprint.target.tables.iter().map(|table| self.shadow(&table.name)).collect()
    }

    /// Statements that hold real names, aimed at the shadows.
    pub fn on_shadows(&self, statements: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        statements.into_iter().map(|sql| self.shadows.to_scratch(sql.as_ref()) + "\n;").collect()
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Table> {
        self.blueprint.target.tables.iter().filter(|table| table.holds_rows())
    }

    /// The statements that give the shadows of keyless tables their position column, under the real names.
    pub fn add_positions(&self) -> impl Iterator<Item = String> {
        self.blueprint.positioned_roots().map(|root| add_position(&root.name))
    }

    /// The table that lists what has been made on the shadows, and how to undo it.
    pub fn create_journal(&self) -> String {
        let journal = self.own("made");
        format!("CREATE TABLE {journal} (position serial PRIMARY KEY, stage jsonb, statement text, undo text)")
    }

    /// The target's objects that the shadows do not have to begin with.
    pub fn objects_to_make(&self) -> impl Iterator<Item = &Object> {
        let is_forward = matches!(self.direction, Direction::Forward);
        self.blueprint.objects().filter(move |object| is_forward || self.makes_again(object))
    }

    /// Whether a way back makes the object again, as it does the indexes of a keyless table.
    pub fn makes_again(&self, object: &Object) -> bool {
        let is_positioned = |host| self.blueprint.is_positioned(host);
        object.stage == Stage::Index && !object.in_place && object.host.as_ref().is_some_and(is_positioned)
    }

    /// Gives the shadows their storage parameters, and keeps autovacuum off them.
    pub fn working_options(&self) -> String {
        let no_vacuum =
            |table: &Table| format!("ALTER TABLE ONLY {} SET ({VACUUM} = off, toast.{VACUUM} = off)", table.name);
        self.on_shadows(self.leaves().flat_map(|table| table.set_options().into_iter().chain([no_vacuum(table)])))
    }

    pub fn no_options(&self) -> String {
        let vacuum = |table: &Table| format!("ALTER TABLE ONLY {} RESET ({VACUUM}, toast.{VACUUM})", table.name);
        self.on_shadows(self.leaves().flat_map(|table| table.reset_options().into_iter().chain([vacuum(table)])))
    }

    pub fn final_options(&self) -> String {
        self.no_options() + &self.on_shadows(self.leaves().filter_map(Table::set_options))
    }
}

const VACUUM: &str = "autovacuum_enabled";

pub(crate) fn add_position(table: &Name) -> String {
    format!("ALTER TABLE {table} ADD {POSITION} pg_catalog.tid")
}

/// Puts the workspace's own schemas in place of [`schemas::MADE`] and [`schemas::GONE`], in each name and piece of SQL.
fn with_own_schemas(blueprint: &Blueprint, workspace: &Ident) -> Result<Blueprint> {
    let (made, gone) = (schemas::made(workspace), schemas::gone(workspace));
    let named = |sql: &str| with_schema_for(&with_schema_for(sql, schemas::MADE, &made), schemas::GONE, &gone);
    let mut stored = serde_json::to_value(blueprint)?;
    reword_json(&mut stored, &named);
    // The keys of the constants are expressions.
    let constants = blueprint.constants.iter().map(|(sql, value)| (named(sql), named(value))).collect();
    Ok(Blueprint { constants, ..serde_json::from_value(stored)? })
}

fn renamer<'a>(prefix: String, objects: impl Iterator<Item = &'a Object>) -> Renamer {
    let mut renamer = Renamer::new(prefix);
    for (space, name) in objects.filter(|object| !object.in_place).filter_map(|object| object.name.as_ref()) {
        renamer.add(*space, name);
    }
    renamer
}
