//! The definition of a set of tables, as statements that make it again.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Table, Transfer};
use crate::sql::{Ident, Name, Space, mentions};

/// When a transform makes an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// With the shadow. If one of these changes, the copy starts again.
    Table,
    /// Before the copy, so that it checks each row as it goes.
    Early,
    /// After the copy.
    Index,
    /// After the indexes: views and functions over the shadow, which move in with it.
    Derived,
    /// When the cutover begins: defaults, grants and comments.
    #[serde(rename = "dress")]
    Outfit,
    /// Under the strong locks: triggers, and all else that a write to the shadow must not meet.
    Swap,
    /// After the swap: scans that block nobody.
    Validate,
    /// Last, under a short lock of their own.
    Settle,
}

/// All names in it are the real ones, also when it was read from a replica.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    /// Parents come before their children, here and among the neighbours.
    pub tables: Vec<Table>,
    pub neighbours: Vec<Table>,
    /// In the order in which they can be made.
    pub objects: Vec<Object>,
}

/// Something on the tables or depending on them, or one step in making it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Object {
    pub oid: u32,
    /// Its type and name, as in `index public.orders_pkey`.
    pub label: String,
    pub name: Option<(Space, Name)>,
    /// The relation that it is, or is part of.
    pub host: Option<Name>,
    pub stage: Stage,
    /// The place, in the list of kinds, of the catalog query that has found it.
    pub kind: u32,
    #[serde(default)]
    pub rank: i32,
    /// `None` if it comes with another object.
    pub create: Option<String>,
    /// `None` if it goes with another object.
    pub drop: Option<String>,
    /// Whether the real one keeps its OID: it is replaced in place, or only its stub is ever made.
    #[serde(default)]
    pub in_place: bool,
    pub detail: Option<Detail>,
}

/// What recipes and the swap need to know of some kinds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Detail {
    Index(Index),
    Check { name: Ident, definition: String },
    NotNull { column: Ident, constraint: Option<Ident> },
    ForeignKey(ForeignKey),
    Sequence(Sequence),
    View { owner: Ident, materialized: bool, populated: bool },
    Function { signature: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Index {
    /// Its `CREATE INDEX` statement, unless only `ADD CONSTRAINT` can make it exactly.
    pub build: Option<String>,
    /// What follows its name in a `CREATE INDEX`, if its constraint can take over an index at all.
    pub body: Option<String>,
    /// The quick statements that come after a `CREATE INDEX`.
    pub finish: String,
    pub partitioned: bool,
    pub unique: bool,
    pub primary: bool,
    /// `PRIMARY KEY` or `UNIQUE`, if such a constraint takes it over.
    pub constraint: Option<String>,
    pub deferral: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ForeignKey {
    pub name: Ident,
    pub parent: Name,
    pub pairs: Vec<KeyPair>,
    pub valid: bool,
    /// Whether it is `MATCH FULL`.
    pub full: bool,
    /// Whether its last column is a `PERIOD`.
    pub temporal: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyPair {
    pub child: Ident,
    pub parent: Ident,
    /// Takes the parent's value on its left.
    pub equals: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sequence {
    pub table: Name,
    pub column: Ident,
    pub identity: bool,
    #[serde(rename = "type")]
    pub type_name: String,
    pub owner: Ident,
    pub unlogged: bool,
}

/// What to find the scope of.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Request {
    pub tables: Vec<u32>,
    /// Tables that a new foreign key is to reference.
    pub neighbours: Vec<u32>,
    /// Views that are wanted although they may not depend on the tables.
    pub views: Vec<u32>,
    /// The columns whose type changes.
    pub retyped: Vec<Ident>,
    /// Whether materialized views, and views that use a retyped column, are made again.
    pub rebuild_views: bool,
    /// Whether every view over the tables is made again, so that a new materialized view can rest on the shadows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remakes_all_views: bool,
}

impl Definition {
    /// A table of the set, or a neighbour.
    pub fn table(&self, name: &Name) -> Option<&Table> {
        self.tables.iter().chain(&self.neighbours).find(|table| table.name == *name)
    }

    pub fn roots(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| table.parents.is_empty())
    }

    pub fn root_of(&self, table: &Name) -> Option<&Table> {
        self.roots().find(|root| self.descends(table, &root.name))
    }

    /// The root of the transfer's tree, if the transfer's key is unique in all of it, and known before a row is written.
    pub fn root_with_key_of(&self, transfer: &Transfer) -> Option<&Table> {
        let root = self.root_of(&transfer.table)?;
        let key = || transfer.key.iter().map(|part| &part.column);
        let is_written = |name: &Ident| root.column(name).is_some_and(|column| column.generated.is_none());
        (root.key.iter().map(|part| &part.column).eq(key()) && key().all(is_written)).then_some(root)
    }

    pub fn table_oids(&self) -> Vec<u32> {
        self.tables.iter().map(|table| table.oid).collect()
    }

    /// Whether `table` is `ancestor` or inherits from it.
    pub fn descends(&self, table: &Name, ancestor: &Name) -> bool {
        table == ancestor
            || self.table(table).is_some_and(|t| t.parents.iter().any(|parent| self.descends(parent, ancestor)))
    }

    pub fn sequences(&self) -> impl Iterator<Item = (&Object, &Name, &Sequence)> {
        self.objects.iter().filter_map(|object| match (&object.host, &object.detail) {
            (Some(name), Some(Detail::Sequence(sequence))) => Some((object, name, sequence)),
            _ => None,
        })
    }

    pub fn sequence(&self, name: &Name) -> Option<&Sequence> {
        self.sequences().find_map(|(_, other, sequence)| (other == name).then_some(sequence))
    }

    /// Each foreign key with its table, without the copies that partitions have.
    pub fn foreign_keys(&self) -> impl Iterator<Item = (&Object, &Name, &ForeignKey)> {
        self.objects.iter().filter_map(|object| match (&object.host, &object.detail) {
            (Some(table), Some(Detail::ForeignKey(key))) => Some((object, table, key)),
            _ => None,
        })
    }

    /// The statements that comment on an object.
    pub fn comments_on(&self, object: &Object) -> impl Iterator<Item = &String> {
        let comments = self.objects.iter().filter(|other| other.oid == object.oid && other.kind == Object::COMMENT);
        comments.filter_map(|comment| comment.create.as_ref())
    }

    /// The OIDs of all that it describes.
    pub fn oids(&self) -> Vec<u32> {
        self.objects.iter().map(|object| object.oid).sorted().dedup().collect()
    }

    /// The OIDs that a swap replaces with new ones. A serial column's sequence keeps its own.
    pub fn remade_relations(&self) -> impl Iterator<Item = u32> {
        let is_remade = |object: &&Object| match &object.detail {
            Some(Detail::Sequence(sequence)) => sequence.identity,
            _ => !object.in_place && matches!(object.name, Some((Space::Relation, _))),
        };
        self.objects.iter().filter(is_remade).map(|object| object.oid)
    }

    /// The first table or object that `other` does not have in the same form.
    pub fn first_missing_from(&self, other: &Self, considered: impl Fn(&Object) -> bool) -> Option<String> {
        let form = |table: &Table| {
            let columns: Vec<_> = table.columns.iter().map(|column| (column.definition(), column.local)).collect();
            let storage =
                (table.unlogged, table.access_method.clone(), table.tablespace.clone(), table.options.clone());
            (columns, storage, table.parents.clone(), table.bound.clone(), table.partitioned_by.clone())
        };
        if let Some(table) = self.tables.iter().find(|table| other.table(&table.name).map(form) != Some(form(table))) {
            return Some(format!("table {}", table.name.plain()));
        }
        let theirs: BTreeSet<_> = other.objects.iter().filter_map(Object::form).collect();
        let is_missing = |object: &&Object| object.form().is_some_and(|form| !theirs.contains(&form));
        let missing = self.objects.iter().filter(|object| considered(object)).find(is_missing)?;
        tracing::debug!(missing.create, "two definitions differ");
        Some(missing.label.clone())
    }
}

impl Object {
    // Blueprints store these kinds, so the list of kinds may only grow at its end.
    pub const NOT_NULL: u32 = 2;
    pub const FOREIGN_KEY: u32 = 13;
    pub const TRIGGER: u32 = 14;
    pub const GRANT: u32 = 19;
    pub const COMMENT: u32 = 1000;

    /// The statements that make it, if it has any of its own.
    pub fn sql(&self) -> &str {
        self.create.as_deref().unwrap_or_default()
    }

    /// Whether those statements name any object for which `is_wanted` holds.
    pub fn names(&self, is_wanted: impl Fn(&Name) -> bool) -> bool {
        mentions(self.sql()).iter().any(|(_, name)| is_wanted(name))
    }

    pub fn is_on(&self, relation: &Name) -> bool {
        self.host.as_ref() == Some(relation)
    }

    pub fn index(&self) -> Option<&Index> {
        if let Some(Detail::Index(index)) = &self.detail { Some(index) } else { None }
    }

    /// Whether it is made only in a rehearsal, to stand in for part of a neighbour.
    pub fn is_stub(&self) -> bool {
        self.in_place && self.stage < Stage::Swap
    }

    /// Whether it is a function whose body the server has parsed, or whose signature has a row type.
    pub fn is_function(&self) -> bool {
        matches!(self.detail, Some(Detail::Function { .. }))
    }

    pub fn is_view(&self) -> bool {
        matches!(self.detail, Some(Detail::View { .. }))
    }

    /// Whether it stands by itself, and is no part of a table.
    pub fn is_free(&self) -> bool {
        self.is_view() || self.is_function()
    }

    pub fn is_filled_view(&self) -> bool {
        matches!(self.detail, Some(Detail::View { materialized: true, populated: true, .. }))
    }

    /// What two equal objects have in common. An index is the same whichever way it is best made.
    fn form(&self) -> Option<String> {
        match &self.detail {
            Some(Detail::Index(Index { body: Some(body), unique, finish, .. })) => {
                Some(format!("{} {unique} {body}; {finish}", self.label))
            }
            Some(Detail::Check { definition, .. }) if self.create.is_some() => {
                Some(format!("{} {definition}", self.label))
            }
            Some(Detail::NotNull { column, .. }) if self.create.is_some() => Some(format!("{} {column}", self.label)),
            _ => self.create.clone(),
        }
    }
}
