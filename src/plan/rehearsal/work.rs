//! Tells from two looks at a replica what a statement did to it in between.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::Definition;
use crate::sql::{Literal, Name, Renamer};

/// What some statements did that takes longer the more rows there are.
#[derive(Debug, Default)]
pub(in crate::plan) struct Work {
    pub rewritten: Vec<Name>,
    pub built: Vec<Name>,
    pub scanned: bool,
}

/// A table or an index of the replica, at one moment.
#[derive(Debug, Deserialize)]
pub(in crate::plan) struct Observed {
    oid: u32,
    name: Name,
    /// Itself, or the table of an index.
    pub table: u32,
    file: Option<String>,
    scans: i64,
    bounds: Option<String>,
}

pub(in crate::plan) async fn observe(session: &mut Session, renamer: &Renamer) -> Result<Vec<Observed>> {
    session.json(include_str!("observe.sql"), json!(renamer.schemas().collect::<Vec<_>>())).await
}

impl Work {
    pub fn between(before: &[Observed], after: &[Observed]) -> Self {
        let files: BTreeSet<_> = before.iter().map(|relation| &relation.file).collect();
        let scans: BTreeMap<_, _> = before.iter().map(|relation| (relation.oid, relation.scans)).collect();
        let mut work = Self::default();
        for relation in after.iter().filter(|relation| scans.contains_key(&relation.table)) {
            work.scanned |= relation.scans > scans.get(&relation.oid).copied().unwrap_or(0);
            if relation.file.is_some() && !files.contains(&relation.file) {
                let list = if relation.table == relation.oid { &mut work.rewritten } else { &mut work.built };
                list.push(relation.name.clone());
            }
        }
        work
    }

    /// Completes a sentence that begins with the statement. `None` if there is no such work.
    pub fn describe(&self) -> Option<String> {
        match (self.rewritten.as_slice(), self.built.as_slice()) {
            ([_], _) => Some("rewrites the table".to_owned()),
            ([_, ..], _) => Some(format!("rewrites {} tables", self.rewritten.len())),
            ([], [index]) => Some(format!("builds index {} under lock", index.plain())),
            ([], [_, ..]) => Some(format!("builds {} indexes under lock", self.built.len())),
            ([], []) => self.scanned.then(|| "scans the table under lock".to_owned()),
        }
    }
}

/// What the rows must meet in each partition whose bounds were set or narrowed.
pub(super) fn new_bounds(before: &[Observed], after: &[Observed], result: &Definition) -> BTreeMap<Name, String> {
    let old: BTreeMap<u32, &Option<String>> = before.iter().map(|relation| (relation.oid, &relation.bounds)).collect();
    let bounded = || after.iter().filter_map(|relation| Some((relation, relation.bounds.as_ref()?)));
    let newcomer = bounded().find(|(relation, _)| old.get(&relation.oid).is_none_or(|bounds| bounds.is_none()));
    let changed = bounded().filter(|(relation, _)| old.get(&relation.oid).is_some_and(|was| **was != relation.bounds));
    let condition = |(relation, bounds): (&Observed, &String)| match newcomer {
        // The server cannot tell from a default partition's bounds that they exclude the newcomer's.
        Some((other, theirs)) if !result.descends(&relation.name, &other.name) => {
            (relation.name.clone(), format!("{bounds} AND NOT {theirs}"))
        }
        _ => (relation.name.clone(), bounds.clone()),
    };
    changed.map(condition).map(|(table, bounds)| (table, with_names(bounds, after))).collect()
}

/// The bounds of a hash partition hold its parent's OID, which is good only for the replica.
fn with_names(bounds: String, relations: &[Observed]) -> String {
    relations.iter().fold(bounds, |bounds, Observed { oid, name, .. }| {
        let call = |parent: &str| format!("satisfies_hash_partition({parent}");
        bounds.replace(&call(&format!("'{oid}'")), &call(&format!("{}::regclass", Literal(&name.to_string()))))
    })
}
