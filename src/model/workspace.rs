//! A blueprint, and the names that its objects have while a transform works on them.

use uuid::Uuid;

use super::{Blueprint, Object, Stage, Table, schemas};
use crate::Result;
use crate::sql::{Ident, Name, Renamer};

/// The shadow's column for a row's place in the source, where no key can identify it.
pub(crate) const POSITION: &str = "recast_position";

pub(crate) struct Workspace {
    pub blueprint: Blueprint,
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
            let placed = serde_json::to_string(&blueprint)?.replace(schemas::MADE, schemas::made(&schema).as_str());
            blueprint = serde_json::from_str(&placed.replace(schemas::GONE, schemas::gone(&schema).as_str()))?;
        }
        let shadows = renamer(schemas::shadow_prefix(&schema), blueprint.objects());
        let retired = renamer(schemas::retired_prefix(&schema), blueprint.source.objects.iter());
        Ok(Self { blueprint, schema, shadows, retired })
    }

    /// For a script that sets the old tables aside in schemas whose names begin with `prefix`, and has no shadows.
    pub fn of_script(prefix: &str, blueprint: Blueprint) -> Self {
        let retired = renamer(prefix.to_owned(), blueprint.source.objects.iter());
        Self { blueprint, schema: Ident::new(prefix), shadows: Renamer::new(String::new()), retired }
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

    /// Parents come before their children.
    pub fn shadow_tables(&self) -> Vec<Name> {
        self.blueprint.target.tables.iter().map(|table| self.shadow(&table.name)).collect()
    }

    pub fn shadow_schemas(&self) -> Vec<&Ident> {
        self.shadows.schemas().map(|(_, scratch)| scratch).collect()
    }

    pub fn retired_schemas(&self) -> Vec<&Ident> {
        self.retired.schemas().map(|(_, scratch)| scratch).collect()
    }

    /// Statements that hold real names, aimed at the shadows.
    pub fn on_shadows(&self, statements: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        statements.into_iter().map(|sql| self.shadows.to_scratch(sql.as_ref()) + "\n;").collect()
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Table> {
        self.blueprint.target.tables.iter().filter(|table| table.holds_rows())
    }

    /// The roots that need the position column, which their descendants inherit.
    pub fn positioned_roots(&self) -> impl Iterator<Item = &Table> {
        let Blueprint { target, transfers, .. } = &self.blueprint;
        let keyless = || transfers.iter().filter(|transfer| transfer.key.is_empty());
        target.roots().filter(move |root| keyless().any(|transfer| target.descends(&transfer.table, &root.name)))
    }

    /// Whether a way back makes the object again. Its shadows have all others already.
    pub fn makes_again(&self, object: &Object) -> bool {
        let is_in = |host: &Name| self.positioned_roots().any(|root| self.blueprint.target.descends(host, &root.name));
        object.stage == Stage::Index && !object.in_place && object.host.as_ref().is_some_and(is_in)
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

fn renamer<'a>(prefix: String, objects: impl Iterator<Item = &'a Object>) -> Renamer {
    let mut renamer = Renamer::new(prefix);
    for (space, name) in objects.filter(|object| !object.in_place).filter_map(|object| object.name.as_ref()) {
        renamer.add(*space, name);
    }
    renamer
}
