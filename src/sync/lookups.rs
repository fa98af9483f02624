//! Hears of the writes to the rows that a conversion looks up, and has the rows that they matter to converted again.

use super::SyncSet;
use super::link::{Link, SourceTable};
use super::recorder::{Logged, Recorder};
use crate::Result;
use crate::db::Session;
use crate::model::{FOUND, Join, Lookup, Workspace};
use crate::sql::{Literal, list};

/// The setting under which a replay leaves nothing to its [refills](Link::refill), each of which would scan a copy that has no index yet.
pub(super) const UNINDEXED: &str = "recast.unindexed";

/// A table that a link's conversion reads, with the log of its writes.
pub(super) struct Watch {
    pub recorder: Recorder,
    table: SourceTable,
    pub join: Option<Join>,
}

impl Watch {
    pub fn of(space: &Workspace, link: usize, (number, lookup): (usize, &Lookup)) -> Self {
        let Lookup { table, columns, has_all_columns, join } = lookup;
        let logged = |name| {
            let column = table.column(name)?;
            Some(Logged { column: column.name.clone(), declared_type: column.declared_type(), equals: None })
        };
        let log = space.own(&format!("log_{link}_lookup_{number}"));
        let mut recorder =
            Recorder::new(log, table.name.clone(), columns.iter().filter_map(logged).collect(), Some(table));
        recorder.passes_over_other_columns = *has_all_columns;
        let table = SourceTable { name: table.name.clone(), oid: table.oid, shape: table.shape.clone() };
        Self { recorder, table, join: join.clone() }
    }

    /// PL/pgSQL that takes entries off its log if that `is_due`, and runs a statement for the rows that they matter to.
    /// `statement` gets the condition that those rows meet.
    fn work_off(&self, is_due: &str, statement: impl Fn(&str) -> String) -> Option<String> {
        let (Join { condition, .. }, log) = (self.join.as_ref()?, &self.recorder.log);
        let columns = list(self.recorder.columns.iter().map(|logged| &logged.column));
        let matters = format!("EXISTS (SELECT FROM recast_taken AS {FOUND} ({columns}) WHERE {condition})");
        Some(format!(
            "IF recast_room OPERATOR(pg_catalog.>) 0 AND {is_due} AND EXISTS (SELECT FROM {log}) THEN
                 WITH recast_taken AS (
                     DELETE FROM {log} WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM {log} LIMIT recast_room))
                     RETURNING *),
                      recast_followed AS ({})
                 SELECT pg_catalog.count(*) INTO recast_count FROM recast_taken;
                 recast_room := recast_room OPERATOR(pg_catalog.-) recast_count;
             END IF;",
            statement(&matters)
        ))
    }

    fn has_no_entry(&self) -> String {
        format!("NOT EXISTS (SELECT FROM {})", self.recorder.log)
    }
}

impl Link {
    pub fn reads_other_rows(&self) -> bool {
        !self.lookups.is_empty() || self.route.fills.is_some()
    }

    /// PL/pgSQL that moves the entries of the joins' logs on to the link's own, as the keys of the rows that they
    /// matter to. It uses up `recast_room`, or else leaves none. A row whose own side of a join has changed is in
    /// that log already, so the source as it is now shows all the others.
    pub(super) fn forward_lookups(&self) -> String {
        let is_unindexed = format!("pg_catalog.current_setting('{UNINDEXED}', true) OPERATOR(pg_catalog.=) 'on'");
        let forward = |watch: &Watch| {
            let Join { alias, through, .. } = watch.join.as_ref()?;
            let (next, is_due) = match through {
                Some(earlier) => (&self.lookups.get(*earlier)?.recorder, "true"),
                None => (&self.recorder, if self.refills_in_place { &is_unindexed } else { "true" }),
            };
            watch.work_off(is_due, |matters| next.append_rows(alias, matters))
        };
        self.lookups.iter().rev().filter_map(forward).collect()
    }

    /// PL/pgSQL that gives those rows their looked-up values again, which costs a fraction of a delete and an insert.
    /// It must follow the replay of the link's own log, which has then left the rows' other values as they should be.
    pub(super) fn refill(&self) -> String {
        let columns = Vec::from_iter(self.columns.iter().filter(|mapped| mapped.is_looked_up()).enumerate());
        let keys = self.key.list(|number, value| format!("{}.{} AS k{number}", self.alias, value.source));
        let values = list(columns.iter().map(|(number, mapped)| format!("{} AS v{number}", mapped.value_in_rows())));
        let assignments =
            list(columns.iter().map(|(number, mapped)| format!("{} = recast_new.v{number}", mapped.column)));
        let update = |matters: &str| {
            let (rows, is_same_row) = (self.source_rows(matters), self.copy_matches("recast_new"));
            format!(
                "UPDATE {} AS recast_row SET {assignments} FROM (SELECT {keys}, {values} {rows}) recast_new WHERE {is_same_row}",
                self.copy_rows()
            )
        };
        let is_direct = |watch: &&Watch| watch.join.as_ref().is_some_and(|join| join.through.is_none());
        let watches = self.lookups.iter().filter(|watch| self.refills_in_place && is_direct(watch));
        watches.filter_map(|watch| watch.work_off("true", update)).collect()
    }
}

impl SyncSet {
    pub(super) fn watches(&self) -> impl Iterator<Item = &Watch> {
        self.links.iter().flat_map(|link| &link.lookups)
    }

    /// Conditions, each after `AND`, that hold while the logs of the joins tell of all that has happened to the lookups.
    pub(super) fn lookups_are_followed(&self) -> String {
        let shapes = self.watches().map(|watch| watch.table.has_its_shape());
        let unjoined = self.watches().filter(|watch| watch.join.is_none()).map(Watch::has_no_entry);
        shapes
            .chain(unjoined)
            .chain(self.premises.iter().cloned())
            .map(|condition| format!(" AND ({condition})"))
            .collect()
    }

    /// A table that has been written, and that a conversion reads with no join.
    pub async fn written_lookup(&self, session: &mut Session) -> Result<Option<String>> {
        let unjoined = self.watches().filter(|watch| watch.join.is_none());
        let cases: String = unjoined
            .map(|watch| format!("WHEN NOT {} THEN {} ", watch.has_no_entry(), Literal(&watch.table.name.plain())))
            .collect();
        if cases.is_empty() { Ok(None) } else { session.scalar(&format!("SELECT CASE {cases} END")).await }
    }
}
