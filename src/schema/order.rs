//! Puts tables and objects in an order in which they can be made, the same for a replica as for
//! its source.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::model::{Object, Table};
use crate::sql::{Name, mentions};

pub(super) fn tables(mut tables: Vec<Table>) -> Vec<Table> {
    tables.sort_by(|a, b| a.name.cmp(&b.name));
    let index: HashMap<&Name, usize> = tables.iter().enumerate().map(|(index, table)| (&table.name, index)).collect();
    let parents = |table: &Table| table.parents.iter().filter_map(|parent| index.get(parent).copied()).collect();
    let needs: Vec<Vec<usize>> = tables.iter().map(parents).collect();
    topological(tables, &needs)
}

pub(super) fn objects(mut objects: Vec<Object>) -> Vec<Object> {
    objects.sort_by(|a, b| {
        (a.stage, a.kind, a.rank, &a.label, &a.create).cmp(&(b.stage, b.kind, b.rank, &b.label, &b.create))
    });
    // Views and functions can use each other, so their order comes from what each one names.
    let free = objects.iter().enumerate().filter(|(_, object)| object.is_free());
    let makers = free.filter_map(|(index, object)| Some((object.name.as_ref()?, index))).into_group_map();
    let needs_of = |object: &Object| -> Vec<usize> {
        let named = object.create.iter().filter(|_| object.is_free()).flat_map(|sql| mentions(sql));
        let makers = named.filter_map(|name| makers.get(&name)).flatten().copied();
        makers.filter(|&maker| objects[maker].stage == object.stage).collect()
    };
    let needs: Vec<Vec<usize>> = objects.iter().map(needs_of).collect();
    topological(objects, &needs)
}

/// `items` in their own order, except that each follows those that it needs.
fn topological<T>(items: Vec<T>, needs: &[Vec<usize>]) -> Vec<T> {
    let mut items: Vec<Option<T>> = items.into_iter().map(Some).collect();
    let mut sorted = Vec::with_capacity(items.len());
    let mut seen = BTreeSet::new();
    let mut stack: Vec<usize> = (0..items.len()).rev().collect();
    while let Some(&index) = stack.last() {
        if seen.insert(index) {
            stack.extend(needs[index].iter().rev().filter(|need| !seen.contains(*need)));
        } else {
            stack.pop();
            sorted.extend(items[index].take());
        }
    }
    sorted
}
