//! Where a transform keeps its things, and what they are called.
//!
//! `recast_ID` holds the logs, functions and checkpoints. For each real schema, `recast_ID_new_N`
//! holds the shadows under their final names, and `recast_ID_old_N` takes the old tables at the swap.

use uuid::Uuid;

use crate::db::pinned_plpgsql;
use crate::error::SqlState;
use crate::model::{Blueprint, SHAPE, Table, Transfer};
use crate::sql::{Ident, Literal, Name, Renamer};

/// The shadow's column for a row's place in the source, where no key can identify it.
pub(super) const POSITION: &str = "recast_position";

pub(super) struct Workspace {
    pub blueprint: Blueprint,
    pub schema: Ident,
    pub shadows: Renamer,
    pub retired: Renamer,
}

/// The last part of a version 7 UUID is its random one.
pub(super) fn schema_of(id: Uuid) -> Ident {
    Ident::new(format!("recast_{:012x}", id.as_u128() & 0xffff_ffff_ffff))
}

impl Workspace {
    pub fn new(id: Uuid, blueprint: Blueprint) -> Self {
        let schema = schema_of(id);
        let renamer = |part: &str, objects: &mut dyn Iterator<Item = &crate::model::Object>| {
            let mut renamer = Renamer::new(format!("{}_{part}", schema.as_str()));
            let names = objects.filter(|object| !object.in_place).filter_map(|object| object.name.as_ref());
            names.for_each(|(space, name)| renamer.add(*space, name));
            renamer
        };
        let shadows = renamer("new", &mut blueprint.objects());
        let retired = renamer("old", &mut blueprint.source.objects.iter());
        Self { blueprint, schema, shadows, retired }
    }

    /// One of the transform's own tables or functions.
    pub fn own(&self, name: &str) -> Name {
        Name::new(&self.schema, name)
    }

    pub fn shadow(&self, table: &Name) -> Name {
        self.shadows.scratch(table)
    }

    pub fn shadow_schemas(&self) -> Vec<&Ident> {
        self.shadows.schemas().map(|(_, scratch)| scratch).collect()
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
        target
            .roots()
            .filter(|root| transfers.iter().any(|t| t.key.is_empty() && target.descends(&t.table, &root.name)))
    }

    /// Gives the shadows their storage parameters, and keeps autovacuum off them.
    pub fn working_options(&self) -> String {
        let no_vacuum =
            |table: &Table| format!("ALTER TABLE ONLY {} SET ({NO_VACUUM} = off, toast.{NO_VACUUM} = off)", table.name);
        self.on_shadows(self.leaves().flat_map(|table| table.set_options().into_iter().chain([no_vacuum(table)])))
    }

    pub fn no_options(&self) -> String {
        let vacuum = |table: &Table| format!("ALTER TABLE ONLY {} RESET ({NO_VACUUM}, toast.{NO_VACUUM})", table.name);
        self.on_shadows(self.leaves().flat_map(|table| table.reset_options().into_iter().chain([vacuum(table)])))
    }

    pub fn final_options(&self) -> String {
        self.no_options() + &self.on_shadows(self.leaves().filter_map(Table::set_options))
    }

    /// A PL/pgSQL statement that stops the transaction if the table's file or columns have changed.
    /// It comes after the work, when the table is locked.
    pub fn guard(&self, transfer: &Transfer) -> String {
        let (oid, shape) =
            self.blueprint.source.table(&transfer.table).map_or((0, ""), |table| (table.oid, &table.shape));
        let current = format!(
            "SELECT ({SHAPE}) FROM (SELECT {}::pg_catalog.oid) c (oid) WHERE c.oid = {oid}",
            transfer.table.regclass()
        );
        moved_unless(&format!("({current}) = {}", Literal(shape)))
    }

    /// A condition that holds while no write can have been missed: every trigger is as it was
    /// installed, and no crash has emptied an unlogged table.
    pub fn intact(&self) -> String {
        let Blueprint { source, target, .. } = &self.blueprint;
        let is_unlogged = source.tables.iter().chain(&target.tables).any(|table| table.unlogged);
        format!(
            "({} OR EXISTS (SELECT FROM {})) AND NOT EXISTS (
                 SELECT FROM {} w WHERE NOT EXISTS (
                     SELECT FROM pg_catalog.pg_trigger t WHERE t.oid = w.trigger AND t.xmin = w.version))",
            !is_unlogged,
            self.own("sentinel"),
            self.own("watched")
        )
    }
}

const NO_VACUUM: &str = "autovacuum_enabled";

/// A PL/pgSQL statement that sends the worker back to look at the table again.
pub(super) fn moved_unless(condition: &str) -> String {
    pinned_plpgsql(&format!(
        "IF ({condition}) IS NOT TRUE THEN RAISE 'the table has changed' USING ERRCODE = '{}'; END IF;",
        SqlState::TableChanged
    ))
}

/// PL/pgSQL source as a constant. A user's column wins over a variable of the same name.
pub(super) fn plpgsql(declarations: &str, body: &str) -> String {
    Literal(&format!("#variable_conflict use_column\nDECLARE {declarations}\nBEGIN {body} END")).to_string()
}
