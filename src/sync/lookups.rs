//! Hears of the writes to the rows that a conversion looks up, and has the rows that they matter to converted again.
//!
//! The replay converts the rows that join a logged write, in place unless that could break a unique index. Where
//! there is no such join, a write has the copy verified again.

use super::link::{Link, SourceTable};
use super::recorder::{Logged, Recorder};
use super::{SyncSet, plpgsql};
use crate::Result;
use crate::db::Session;
use crate::model::{FOUND, Join, Lookup, Workspace};
use crate::sql::{Ident, Literal, Name, list};

/// The setting under which a replay leaves nothing to its [refills](Link::refill), each of which would scan a copy that has no index yet.
pub(super) const UNINDEXED: &str = "recast.unindexed";

/// What a cast, a domain or a user's function raises for a value that it does not take.
const ERRORS_OF_VALUES: &str = "data_exception OR integrity_constraint_violation OR raise_exception";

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
        let (join, log) = (self.join.as_ref()?, &self.recorder.log);
        let take = |passes_over_errors: bool| {
            format!(
                "WITH recast_taken AS (
                     DELETE FROM {log} WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM {log} LIMIT recast_room))
                     RETURNING *),
                      recast_followed AS ({})
                 SELECT pg_catalog.count(*) INTO recast_count FROM recast_taken;",
                statement(&self.matters(join, passes_over_errors))
            )
        };
        // Without an index and a hash, the source would be read once for each entry.
        let work = match join.computes {
            false => take(false),
            true => format!(
                "DECLARE recast_setting text := pg_catalog.current_setting('enable_hashjoin');
                 BEGIN
                     SET LOCAL enable_hashjoin = on;
                     BEGIN {} EXCEPTION WHEN {ERRORS_OF_VALUES} THEN {} END;
                     PERFORM pg_catalog.set_config('enable_hashjoin', recast_setting, true);
                 END;",
                take(false),
                take(true)
            ),
        };
        Some(format!(
            "IF recast_room OPERATOR(pg_catalog.>) 0 AND {is_due} AND EXISTS (SELECT FROM {log}) THEN
                 {work}
                 recast_room := recast_room OPERATOR(pg_catalog.-) recast_count;
             END IF;"
        ))
    }

    /// The condition that a row joins one of the entries in `recast_taken`.
    ///
    /// It also meets rows that the conversion never joins: those that it deletes or that a condition keeps out, and
    /// old versions. A row whose side raises an error joins nothing, but it is slow to find those out.
    fn matters(&self, join: &Join, passes_over_errors: bool) -> String {
        let equality = |sides: &[String; 2]| {
            let side = |(sql, (row, probe)): (&String, (Ident, Name))| match passes_over_errors {
                true => format!("CASE WHEN {probe}({row}.*) THEN {sql} END"),
                false => format!("({sql})"),
            };
            Vec::from_iter(sides.iter().zip(self.probes(join)).map(side)).join(" = ")
        };
        let columns = list(self.recorder.columns.iter().map(|logged| &logged.column));
        let condition = Vec::from_iter(join.equalities.iter().map(equality)).join(" AND ");
        format!("EXISTS (SELECT FROM recast_taken AS {FOUND} ({columns}) WHERE {condition})")
    }

    /// For each side of the join, its row and the function that says whether it can be computed for that.
    fn probes(&self, join: &Join) -> [(Ident, Name); 2] {
        [(Ident::new(FOUND), self.recorder.helper("found")), (join.alias.clone(), self.recorder.helper("other"))]
    }

    pub fn define_probes(&self) -> String {
        let Some(join) = self.join.as_ref().filter(|join| join.computes) else { return String::new() };
        let define = |(side, (row, probe)): (usize, (Ident, Name))| {
            let values = list(join.equalities.iter().filter_map(|sides| sides.get(side)));
            let body = format!(
                "RETURN pg_catalog.num_nulls({values}) IS NOT NULL; EXCEPTION WHEN {ERRORS_OF_VALUES} THEN RETURN false;"
            );
            format!(
                "CREATE OR REPLACE FUNCTION {probe}({row} record) RETURNS boolean LANGUAGE plpgsql STABLE AS {};",
                plpgsql("", &body)
            )
        };
        self.probes(join).into_iter().enumerate().map(define).collect()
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
