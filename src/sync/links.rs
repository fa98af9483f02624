//! The links of a blueprint: from the real tables to their shadows, which for a way back are the old tables.

use std::collections::BTreeMap;

use super::backward::turn_back;
use super::key::RowKey;
use super::link::{Link, Mapped, SourceTable};
use super::lookups::Watch;
use super::recorder::{Logged, Recorder};
use super::shards::Shard;
use super::suspects::{Reference, Side, Suspects};
use super::{Placement, SyncSet};
use crate::db::Node;
use crate::model::{
    Assertion, Column, Conversion, Definition, Direction, Index, KeyPair, KeyPart, Table, Transfer, Value, Workspace,
};
use crate::sql::{Ident, Literal, Name, names};

impl SyncSet {
    pub fn of(space: &Workspace, is_published: bool) -> Self {
        let (source, target) = (&space.blueprint.source, &space.blueprint.target);
        let mut links =
            links(space, space.blueprint.numbered_transfers().map(|(number, transfer)| (number, transfer, None)));
        let mut routines = Vec::new();
        if let Direction::Back(reversal) = &space.direction {
            turn_back(&mut links, space, reversal);
            routines.clone_from(&reversal.routines);
        }
        let placement = Placement::of(source);
        let published = match placement {
            Placement::Shards { .. } => space.shadow_tables(),
            _ => links.iter().filter(|_| is_published).map(|link| link.to.clone()).collect(),
        };
        Self {
            placement,
            routines,
            premises: space.blueprint.premises.clone(),
            schema: space.schema.clone(),
            links,
            suspects: suspects(space),
            is_unlogged: source.tables.iter().chain(&target.tables).any(|table| table.unlogged),
            published,
            guarded_by: source
                .tables
                .iter()
                .chain(&source.neighbours)
                .chain(space.blueprint.looked_up())
                .map(|table| table.oid)
                .collect(),
        }
    }

    /// The set of the shards that one node has. Each is numbered by its place among all.
    pub(super) fn of_node(&self, space: &Workspace, node: Node, all: &[Shard]) -> Self {
        let own = || all.iter().enumerate().filter(|(_, shard)| shard.node == node);
        let ends = own()
            .filter_map(|(number, shard)| Some((number, space.blueprint.transfers.get(shard.transfer)?, Some(shard))));
        Self {
            schema: self.schema.clone(),
            links: links(space, ends),
            suspects: Suspects::default(),
            is_unlogged: self.is_unlogged,
            published: Vec::new(),
            guarded_by: own().map(|(_, shard)| shard.source.oid).collect(),
            routines: Vec::new(),
            premises: Vec::new(),
            placement: Placement::Node(node),
        }
    }
}

/// Takes each link's number and transfer, and the shard to which that applies if it is not a whole table.
fn links<'a>(space: &Workspace, ends: impl Iterator<Item = (usize, &'a Transfer, Option<&'a Shard>)>) -> Vec<Link> {
    let mut evicted_by_types = BTreeMap::new();
    let links = ends.map(|(number, transfer, shard)| {
        let types: Vec<&String> = transfer.key.iter().map(|part| &part.declared_type).collect();
        let evicted = evicted_by_types.entry(types).or_insert_with(|| space.own(&format!("log_{number}_evicted")));
        link(space, (transfer, shard), number, evicted.clone())
    });
    links.collect()
}

fn link(space: &Workspace, (transfer, shard): (&Transfer, Option<&Shard>), number: usize, evicted: Name) -> Link {
    let (old, target) = (space.blueprint.source.table(&transfer.table), &space.blueprint.target);
    let (holder, destination) = (shard.map(|shard| &shard.source).or(old), transfer.destination());
    let (name, new) = (holder.map_or(&transfer.table, |holder| &holder.name), target.table(destination));
    let from = SourceTable {
        name: name.clone(),
        oid: holder.map_or(0, |holder| holder.oid),
        shape: holder.map(|holder| holder.shape.clone()).unwrap_or_default(),
    };
    let (deferrable, immediate): (Vec<_>, Vec<_>) =
        indexes(target, destination).partition(|(_, index)| !index.deferral.is_empty());
    let primary = immediate.into_iter().find(|(_, index)| index.primary);
    // A table that takes back its partitions' rows has a shorter key, in which other rows can be alike.
    let primary = primary.filter(|_| transfer.route.into.is_none());
    let logged = |KeyPart { column, declared_type, equals }| Logged { column, declared_type, equals: Some(equals) };
    let logged = transfer.key.iter().cloned().map(logged).collect();
    let rejection = |Assertion { condition, sqlstate, message }: &Assertion| {
        format!("WHEN NOT ({condition}) THEN {}({}, {}) ", space.own("reject"), Literal(sqlstate), Literal(message))
    };
    let columns: Vec<Mapped> =
        transfer.columns.iter().map(|conversion| mapped(space, transfer, old, conversion)).collect();
    let is_old = |index: &Index| indexes(&space.blueprint.source, &transfer.table).any(|(_, old)| old == index);
    let is_exclusive = |index: &Index| index.unique || index.body.is_none();
    let has_new_exclusion = indexes(target, destination).any(|(_, index)| is_exclusive(index) && !is_old(index));
    let is_routed = new.is_some_and(|new| !new.holds_rows());
    let has_generated = new.is_some_and(|new| new.columns.len() > transfer.columns.len());
    let has_same_rows = transfer.filter.is_none() && transfer.joined.is_none() && transfer.route.fills.is_none();
    let is_free = |mapped: &Mapped| {
        let may_judge = |index: &Index| index.body.as_ref().is_none_or(|body| names(body).contains(&mapped.column));
        !mapped.is_identity && !indexes(target, destination).any(|(_, index)| is_exclusive(index) && may_judge(index))
    };
    let looked_up = Vec::from_iter(columns.iter().filter(|mapped| mapped.is_looked_up()));
    Link {
        refills_in_place: has_same_rows
            && !is_routed
            && !has_generated
            && !looked_up.is_empty()
            && looked_up.into_iter().all(is_free),
        may_collide: has_new_exclusion || !deferrable.is_empty() || columns.iter().any(|mapped| !mapped.is_unconverted),
        from,
        to: shard.map_or_else(|| space.shadow(destination), |shard| shard.copy.clone()),
        is_routed,
        compared: match &transfer.route.into {
            None => Some(format!("ONLY {name}")),
            Some(root) => (number == 0).then(|| root.to_string()),
        },
        route: transfer.route.clone(),
        alias: transfer.alias.clone(),
        columns,
        joined: transfer.joined.clone(),
        lookups: transfer.lookups.iter().enumerate().map(|lookup| Watch::of(space, number, lookup)).collect(),
        filter: transfer.filter.clone(),
        rejections: transfer.assertions.iter().map(rejection).collect(),
        key: RowKey::of(transfer),
        arbiter: primary.map(|(name, _)| name.name.clone()),
        deferrable: deferrable.into_iter().map(|(name, _)| space.shadow(name)).collect(),
        recomputed: transfer.recomputed.clone(),
        has_generated,
        recorder: Recorder::new(space.own(&format!("log_{number}")), name.clone(), logged, holder),
        evicted,
        stash: None,
        old_columns: Vec::new(),
    }
}

fn indexes<'a>(definition: &'a Definition, table: &'a Name) -> impl Iterator<Item = (&'a Name, &'a Index)> {
    let own = definition.objects.iter().filter(move |object| object.is_on(table));
    own.filter_map(|object| Some((&object.name.as_ref()?.1, object.index()?)))
}

fn mapped(space: &Workspace, transfer: &Transfer, old_table: Option<&Table>, conversion: &Conversion) -> Mapped {
    let (target, Conversion { column, type_name, value }) = (&space.blueprint.target, conversion);
    let new = target.table(transfer.destination()).and_then(|table| table.column(column));
    // A column that one statement drops and adds again has another number.
    let old =
        old_table.and_then(|table| table.column(column)).filter(|old| new.is_some_and(|new| new.number == old.number));
    let is_alike = |(old, new): (&Column, &Column)| {
        old.type_name == new.type_name || (old.integer_bytes().is_some() && new.integer_bytes().is_some())
    };
    let is_bare = *value == Value::Repeatable(format!("{}.{column}", transfer.alias));
    let mut identities = target.sequences().map(|(.., sequence)| sequence).filter(|sequence| sequence.identity);
    Mapped {
        column: column.clone(),
        type_name: type_name.clone(),
        value: match value {
            Value::Drawn(sequence) => Value::Drawn(space.shadow(sequence)),
            other => other.clone(),
        },
        is_added: old.is_none(),
        join: transfer.found.iter().position(|found| found == column).map(|place| format!("recast_found_{place}")),
        kept_if: None,
        fit: None,
        is_unconverted: is_bare && old.zip(new).is_some_and(is_alike),
        is_identity: identities.any(|own| own.column == *column && target.descends(transfer.destination(), &own.table)),
    }
}

fn suspects(space: &Workspace) -> Suspects {
    let target = &space.blueprint.target;
    let place = |table: &Name| space.shadow_or_real(table);
    let logged =
        |column: &Column| Logged { column: column.name.clone(), declared_type: column.declared_type(), equals: None };
    let mut suspects = Suspects::default();
    for (number, (child, key)) in space.blueprint.risky_keys.iter().enumerate() {
        suspects.references.push(Reference::new(target, child, key, place));
        for (end, is_parent) in [(child, false), (&key.parent, true)] {
            let names: Vec<&Ident> =
                key.pairs.iter().map(|KeyPair { parent, child, .. }| if is_parent { parent } else { child }).collect();
            for table in tables_with_rows_of(target, end) {
                let columns = names.iter().filter_map(|name| table.column(name)).map(logged).collect();
                let (log, watched) = (space.own(&format!("suspects_{}", suspects.sides.len())), place(&table.name));
                let is_real = watched == table.name;
                let real = space.blueprint.source.table(&watched);
                let recorder = Recorder::new(log, watched, columns, real);
                suspects.sides.push(Side { recorder, is_real, is_parent, reference: number });
            }
        }
    }
    suspects
}

/// The table, or its partitions. A foreign key does not reach the children of an ordinary table.
fn tables_with_rows_of<'a>(definition: &'a Definition, end: &'a Name) -> impl Iterator<Item = &'a Table> {
    let is_partitioned = definition.table(end).is_some_and(|table| !table.holds_rows());
    let tables = definition.tables.iter().chain(&definition.neighbours).filter(|table| table.holds_rows());
    tables.filter(move |table| table.name == *end || (is_partitioned && definition.descends(&table.name, end)))
}
