//! The replay of a way back, which keeps old values and gets past rows that do not fit.
//!
//! A logged key's row leaves the old table for a *stash*, and comes back with the new row's values.
//! An old value that still converts to the new one is kept, and so is one of a dropped column. A row
//! that does not fit stays in the stash with its error, where it collides with no other.

use std::collections::BTreeMap;

use super::backward::ROUNDED;
use super::key::RowKey;
use super::link::{Link, Mapped};
use super::moves::{self, Follower, HAS_OLD_ROW};
use super::recorder::LOG_OPTIONS;
use super::{SyncSet, do_block, on_all};
use crate::sql::{Literal, Name, list};

/// The errors for which a row is to blame.
pub(crate) const ROW_ERRORS: &str =
    "data_exception OR integrity_constraint_violation OR raise_exception OR program_limit_exceeded";
pub(super) const VARIABLES: &str = "recast_places pg_catalog.tid[]; recast_place pg_catalog.tid;";
/// How many of a table's rows an error names.
const NAMED: usize = 10;
/// How many rows that have collided with another are tried again after each write.
const RETRIED: usize = 100;

impl SyncSet {
    fn stashes(&self) -> impl Iterator<Item = (&Link, &Name)> {
        self.links.iter().filter_map(|link| Some((link, link.stash.as_ref()?)))
    }

    fn followers(&self) -> impl Iterator<Item = Follower<'_>> {
        self.stashes().filter_map(|(link, stash)| Some(Follower { link, stash, moves: link.recorder.moves.as_ref()? }))
    }

    /// The tables in which a row with a `code` blocks the revert. They all have a stash's columns.
    fn misfit_tables(&self) -> impl Iterator<Item = (&Link, &Name)> {
        let displaced =
            self.followers().filter_map(|Follower { link, moves, .. }| Some((link, moves.displaced.as_ref()?)));
        self.stashes().chain(displaced)
    }

    /// Uses up `recast_room`, or else leaves nothing of the backlog but its misfits. A row can move
    /// from one link to another, so all links take each step before any takes the next.
    pub(super) fn replay_stashes(&self) -> String {
        let mut trees: BTreeMap<&Name, Vec<Follower<'_>>> = BTreeMap::new();
        self.followers().for_each(|follower| trees.entry(&follower.moves.log).or_default().push(follower));
        let evictions = self.stashes().map(|(link, stash)| evict(link, stash));
        let refills = self.stashes().map(|(link, stash)| refill(link, stash));
        let returns = self.followers().filter_map(|follower| return_displaced(&follower));
        evictions.chain(trees.values().map(|tree| moves::follow(tree))).chain(refills).chain(returns).collect()
    }

    /// Statements that log each row whose old copy has a rounded or cut value, so that it becomes a misfit.
    pub fn log_rounded_rows(&self) -> String {
        let log = |link: &Link| {
            let fits: Vec<&str> =
                link.columns.iter().flat_map(|mapped| &mapped.fit).map(|fit| &*fit.of_stored_row).collect();
            let is_its = link.copy_has_key(|_, value| format!("{}.{}", link.alias, value.source));
            let (copies, fit) = (link.copy_rows(), fits.join(" AND "));
            let is_rounded = format!("EXISTS (SELECT FROM {copies} AS recast_row WHERE {is_its} AND NOT ({fit}))");
            (!fits.is_empty()).then(|| link.recorder.append_rows(&link.alias, &is_rounded) + ";")
        };
        self.links.iter().filter_map(log).collect()
    }

    /// Statements that leave the old rows in the old tables for good, and free the logs' space. No trigger must be left.
    ///
    /// An old row that collides with another there stays in its stash.
    pub fn put_away(&self) -> String {
        let kept: Vec<&Name> = self.misfit_tables().map(|(_, table)| table).collect();
        let logs = self.logs().into_iter().filter(|log| !kept.contains(&log));
        let anchors = self.recorders().map(|recorder| recorder.helper("anchor"));
        let tables = self.misfit_tables().filter(|(link, _)| link.keeps_old_values());
        let returns: String = tables.map(|(link, table)| return_old_rows(link, table, "true", "OTHERS")).collect();
        let returns = do_block(VARIABLES, &format!("SET CONSTRAINTS ALL IMMEDIATE; {returns}"));
        [on_all("DROP FUNCTION IF EXISTS", anchors), on_all("DROP TABLE IF EXISTS", logs), returns].join(" ")
    }

    /// It must run while the old tables have the real names, since it uses their row types.
    pub fn create_stashes(&self) -> String {
        let create = |(link, stash): (&Link, &Name)| {
            let kept = if link.keeps_old_values() { link.from.name.to_string() } else { "boolean".to_owned() };
            let (columns, keys) = (link.recorder.log_columns(), link.key.in_log());
            format!(
                "CREATE TABLE {stash} ({columns}, kept {kept}, code pg_catalog.text, error pg_catalog.text, UNIQUE ({keys})) {LOG_OPTIONS};
                 CREATE INDEX ON {stash} (code);"
            )
        };
        self.misfit_tables().map(create).collect()
    }

    /// An expression for the number of rows that do not fit.
    pub fn count_misfits(&self) -> String {
        let count =
            |(_, stash): (&Link, &Name)| format!("(SELECT pg_catalog.count(*) FROM {stash} WHERE code IS NOT NULL)");
        let counts = self.misfit_tables().map(count);
        counts.fold("0::bigint".to_owned(), |all, count| format!("{all} OPERATOR(pg_catalog.+) {count}"))
    }

    /// Has the next replay try every row that did not fit.
    pub fn retry_misfits(&self) -> String {
        self.stashes().map(|(_, stash)| format!("UPDATE {stash} SET code = NULL WHERE code IS NOT NULL;")).collect()
    }

    /// PL/pgSQL that raises if a row does not fit, and names the first ones.
    pub(super) fn reject_misfits(&self) -> String {
        let reject = |(link, stash): (&Link, &Name)| {
            let (misfits, table) =
                (format!("FROM {stash} WHERE code IS NOT NULL"), Literal(&link.from.name.plain()).to_string());
            let key = match link.key {
                RowKey::Position => format!(
                    "(SELECT ROW({0}.*)::pg_catalog.text FROM ONLY {1} {0} WHERE {2})",
                    link.alias,
                    link.from.name,
                    link.source_has_key(|_, _| "k0".to_owned())
                ),
                RowKey::Columns(_) => format!(
                    "pg_catalog.format('(%s)=(%s)', {}, pg_catalog.concat_ws(', ', {}))",
                    Literal(&link.key.names()),
                    link.key.in_log()
                ),
            };
            format!(
                "IF EXISTS (SELECT {misfits}) THEN RAISE USING
                     ERRCODE = (SELECT code {misfits} LIMIT 1),
                     MESSAGE = pg_catalog.format('could not revert: rows of %s do not fit the old table, %s in all', {table}, {}),
                     DETAIL = (SELECT pg_catalog.string_agg(pg_catalog.concat({key}, ': ', error), E'\\n')
                               FROM (SELECT * {misfits} ORDER BY {} LIMIT {NAMED}) recast_first),
                     HINT = pg_catalog.concat('Change or delete those rows, and revert again.',
                         (SELECT ' To lose what the old types round or cut, pass --allow-rounding.'
                          {misfits} AND code OPERATOR(pg_catalog.=) '{ROUNDED}' LIMIT 1));
                 END IF;",
                self.count_misfits(),
                link.key.in_log()
            )
        };
        self.misfit_tables().map(reject).collect()
    }
}

fn evict(link: &Link, stash: &Name) -> String {
    let (log, copy, keys) = (&link.recorder.log, &link.to, link.key.in_log());
    let columns = link.key.list(|number, value| format!("recast_row.{} AS k{number}", value.copy));
    let kept = if link.keeps_old_values() { "recast_row" } else { "NULL::boolean" };
    format!(
        "IF recast_room OPERATOR(pg_catalog.>) 0 AND EXISTS (SELECT FROM {log}) THEN
             UPDATE {stash} SET code = NULL WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(
                 SELECT ctid FROM {stash} WHERE code OPERATOR(pg_catalog.=) ANY ('{{23505,23P01}}') LIMIT {RETRIED}));
             WITH recast_log AS (
                 DELETE FROM {log} WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM {log} LIMIT recast_room)) RETURNING *
             ), recast_gone AS (
                 DELETE FROM ONLY {copy} AS recast_row WHERE EXISTS (SELECT FROM recast_log WHERE {}) RETURNING {columns}, {kept} AS kept
             ), recast_stashed AS (
                 INSERT INTO {stash} AS recast_old ({keys}, kept)
                 SELECT DISTINCT ON ({keys}) {keys}, kept
                 FROM (SELECT {keys}, kept, 0 FROM recast_gone UNION ALL SELECT {keys}, NULL, 1 FROM recast_log) recast_all ({keys}, kept, rank)
                 ORDER BY {keys}, rank
                 ON CONFLICT ({keys}) DO UPDATE SET kept = coalesce(recast_old.kept, excluded.kept), code = NULL)
             SELECT pg_catalog.count(*) INTO recast_count FROM recast_log;
             recast_room := recast_room OPERATOR(pg_catalog.-) recast_count;
         END IF;",
        link.copy_matches("recast_log")
    )
}

/// A row that the change has deleted comes back to the old table once no new row has its key.
fn return_displaced(Follower { link, stash, moves }: &Follower<'_>) -> Option<String> {
    let is_free = format!(
        "NOT EXISTS (SELECT FROM ONLY {} AS recast_row WHERE {}) AND NOT EXISTS (SELECT FROM {stash} WHERE {})",
        link.to,
        link.copy_matches("recast_old"),
        link.key.all(|number, value| format!("k{number} {} recast_old.k{number}", value.equals))
    );
    let returns = return_old_rows(link, moves.displaced.as_ref()?, &is_free, ROW_ERRORS);
    Some(format!("IF recast_room OPERATOR(pg_catalog.>) 0 THEN SET CONSTRAINTS ALL IMMEDIATE; {returns} END IF;"))
}

/// Moves the old rows that meet `condition` from a stash to the old table, as they are. One that raises one of the `errors` stays.
fn return_old_rows(link: &Link, stash: &Name, condition: &str, errors: &str) -> String {
    let columns = || link.columns.iter().map(|mapped| &mapped.column);
    format!(
        "FOREACH recast_place IN ARRAY ARRAY(SELECT ctid FROM {stash} AS recast_old WHERE {HAS_OLD_ROW} AND {condition}) LOOP
             BEGIN
                 WITH recast_batch AS (DELETE FROM {stash} WHERE ctid OPERATOR(pg_catalog.=) recast_place RETURNING kept)
                 INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM recast_batch;
             EXCEPTION WHEN {errors} THEN NULL;
             END;
         END LOOP;",
        link.to,
        list(columns()),
        list(columns().map(|column| format!("(kept).{column}")))
    )
}

/// All at once, and only if that fails one by one.
fn refill(link: &Link, stash: &Name) -> String {
    format!(
        "recast_places := ARRAY(SELECT ctid FROM {stash} WHERE code IS NULL LIMIT recast_room);
         IF pg_catalog.cardinality(recast_places) OPERATOR(pg_catalog.>) 0 THEN
             SET CONSTRAINTS ALL IMMEDIATE;
             BEGIN {}
             EXCEPTION WHEN {ROW_ERRORS} THEN
                 FOREACH recast_place IN ARRAY recast_places LOOP
                     BEGIN {}
                     EXCEPTION WHEN {ROW_ERRORS} THEN
                         UPDATE {stash} SET code = SQLSTATE, error = SQLERRM WHERE ctid OPERATOR(pg_catalog.=) recast_place;
                     END;
                 END LOOP;
             END;
             recast_room := recast_room OPERATOR(pg_catalog.-) pg_catalog.cardinality(recast_places);
             {}
         END IF;",
        put_back(link, stash, "ANY (recast_places)"),
        put_back(link, stash, "recast_place"),
        link.check_shape()
    )
}

/// A writer may have mirrored the row since it was stashed, so that copy goes first.
fn put_back(link: &Link, stash: &Name, places: &str) -> String {
    let value = |mapped: &Mapped| {
        let fresh = mapped.checked(mapped.expression());
        match mapped.keeping(&fresh) {
            Some(kept) => format!("CASE pg_catalog.num_nulls(recast_batch.kept) WHEN 0 THEN {kept} ELSE {fresh} END"),
            None => fresh,
        }
    };
    let old = if link.keeps_old_values() { "LATERAL (SELECT (recast_batch.kept).*) recast_kept," } else { "" };
    let (rows, position) = (format!("recast_batch, {old} ONLY {}", link.from.name), format!("{}.ctid", link.alias));
    let matches = link.source_matches("recast_batch");
    let condition = format!("(SELECT pg_catalog.count(*) FROM recast_gone) IS NOT NULL AND {matches}");
    let insert = link.insert_from(&rows, &position, value, &condition);
    format!(
        "WITH recast_batch AS (DELETE FROM {stash} WHERE ctid OPERATOR(pg_catalog.=) {places} RETURNING *),
              recast_gone AS (DELETE FROM ONLY {} AS recast_row WHERE EXISTS (SELECT FROM recast_batch WHERE {}) RETURNING true)
         {insert};",
        link.to,
        link.copy_matches("recast_batch")
    )
}
