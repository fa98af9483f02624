//! A partition as a table by itself, and its place in the tree.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Definition, Detail, Lock, Object, Stage};
use crate::sql::{Ident, LockMode, Name};

/// The constraint that spares a shadow the scan when it is attached.
pub(crate) const BOUNDS: &str = "recast_bounds";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub table: Name,
    pub parent: Name,
    /// Its `FOR VALUES` clause.
    pub bound: String,
    /// What each of its rows meets, if anything.
    pub condition: Option<String>,
    /// The default partition beside it.
    pub default: Option<Name>,
    /// The definitions of the foreign keys that the partition inherits, by their names.
    #[serde(default)]
    pub foreign_keys: BTreeMap<Ident, String>,
}

impl Place {
    /// What it takes to detach and attach the partition, beside its own lock.
    pub fn locks(&self) -> impl Iterator<Item = Lock> {
        let default = self.default.iter().map(|default| Lock::table(default, LockMode::AccessExclusive, false));
        std::iter::once(Lock::table(&self.parent, LockMode::AccessExclusive, true)).chain(default)
    }

    /// The tree's definition, cut down to the partition, which the swap is to detach.
    pub fn source(&self, tree: &Definition) -> Definition {
        let mut alone = tree.with_only(&self.table, &[]);
        self.add_attachment(&mut alone, "");
        alone
    }

    /// The same for the shadow, which the swap is to attach, and for the `new` tables that are filled from it.
    pub fn target(&self, tree: &Definition, new: &[&Name]) -> Definition {
        let (table, mut alone) = (&self.table, tree.with_only(&self.table, new));
        alone.tables.iter_mut().for_each(|table| table.bound = None);
        let drop = format!("ALTER TABLE {table} DROP CONSTRAINT {BOUNDS}");
        let condition = self.condition.as_deref().unwrap_or("true");
        let create = format!("ALTER TABLE {table} ADD CONSTRAINT {BOUNDS} CHECK ({condition})");
        self.add_attachment(&mut alone, &format!("; {drop}"));
        let position = alone.objects.partition_point(|object| object.stage <= Stage::Early);
        alone.objects.insert(position, self.object(BOUNDS, Stage::Early, create, drop));
        alone
    }

    /// It comes after the constraints that the parent demands, and before the triggers that the parent gives.
    fn add_attachment(&self, alone: &mut Definition, then: &str) {
        let Self { table, parent, bound, .. } = self;
        let mut create = format!("ALTER TABLE {parent} ATTACH PARTITION {table} {bound}{then}");
        let mut drop = format!("ALTER TABLE {parent} DETACH PARTITION {table}");
        // The parent adopts only valid keys. The old table would keep its keys, and its rows would block deletions.
        // PostgreSQL 14 removes a key to a partitioned table as it detaches.
        for (name, definition) in &self.foreign_keys {
            create = format!("ALTER TABLE {table} ADD CONSTRAINT {name} {definition}; {create}");
            drop = format!("{drop}; ALTER TABLE {table} DROP CONSTRAINT IF EXISTS {name}");
        }
        alone.objects.retain(|object| {
            !(object.kind == Object::FOREIGN_KEY && object.stage == Stage::Swap && object.is_on(table))
                || object.detail.is_some()
        });
        let is_before = |object: &Object| {
            let is_demanded = matches!(object.detail, Some(Detail::Check { .. } | Detail::NotNull { .. }));
            object.stage < Stage::Swap || is_demanded
        };
        let position = alone.objects.iter().rposition(is_before).map_or(0, |last| last + 1);
        alone.objects.insert(position, self.object("attachment", Stage::Swap, create, drop));
    }

    fn object(&self, what: &str, stage: Stage, create: String, drop: String) -> Object {
        Object {
            oid: 0,
            label: format!("{what} of {}", self.table.plain()),
            name: None,
            host: Some(self.table.clone()),
            stage,
            kind: 0,
            rank: 0,
            create: Some(create),
            drop: Some(drop),
            in_place: false,
            detail: None,
        }
    }
}

impl Definition {
    /// Without the other tables of the tree but the `new` ones, and with what the partition inherits as its own.
    pub fn with_only(&self, partition: &Name, new: &[&Name]) -> Self {
        let is_kept = |name: &Name| name == partition || new.contains(&name);
        let mut tables = Vec::from_iter(self.tables.iter().filter(|table| is_kept(&table.name)).cloned());
        for table in &mut tables {
            table.parents.clear();
            table.columns.iter_mut().for_each(|column| column.local = true);
        }
        let others = self.tables.iter().map(|table| &table.name).filter(|name| !is_kept(name));
        let other_sequences = self.sequences().filter(|(.., sequence)| !is_kept(&sequence.table));
        let hosts: BTreeSet<&Name> = others.chain(other_sequences.map(|(_, name, _)| name)).collect();
        let stays = |object: &&Object| !object.host.as_ref().is_some_and(|host| hosts.contains(host));
        // Such a statement only has a partition's `NOT NULL` constraints count as inherited, as any `ATTACH` does.
        let attaches_again = |object: &Object| object.kind == Object::NOT_NULL && object.detail.is_none();
        let objects = self.objects.iter().filter(stays).filter(|object| !attaches_again(object));
        let objects = objects.map(|object| object.not_inherited(partition)).collect();
        Self { tables, neighbours: self.neighbours.clone(), objects }
    }
}

impl Object {
    /// With a statement of its own, if it is a constraint that the partition would get from its parent.
    fn not_inherited(&self, partition: &Name) -> Self {
        let action = match self.detail.as_ref().filter(|_| self.is_on(partition)) {
            Some(Detail::Check { name, definition }) => format!("ADD CONSTRAINT {name} {definition}"),
            Some(Detail::NotNull { column, constraint: Some(name) }) => {
                let validity = if self.stage == Stage::Swap { " NOT VALID" } else { "" };
                format!("ADD CONSTRAINT {name} NOT NULL {column}{validity}")
            }
            Some(Detail::NotNull { column, constraint: None }) => format!("ALTER {column} SET NOT NULL"),
            _ => return self.clone(),
        };
        let create = self.create.clone().unwrap_or_else(|| format!("ALTER TABLE {partition} {action}"));
        Self { create: Some(create), ..self.clone() }
    }
}
