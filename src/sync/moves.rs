//! The ordered log by which a way back follows each old row through deletions and changes of key.
//!
//! A row that moves to another partition fires only a DELETE's and an INSERT's triggers. So a trigger
//! before the UPDATE notes its *departure*, with the new key, and the replay joins that to the deletion.
//!
//! A tree has one such log. A writer does not mirror a write while a logged move of one of its keys awaits the
//! replay.

use super::link::Link;
use super::recorder::{LOG_OPTIONS, Logged};
use crate::sql::{Ident, Name, list};

pub(super) const VARIABLES: &str =
    "recast_move record; recast_departure record; recast_carried record; recast_is_carried boolean;";
/// Stands in a stashed row's `error` once its old values have come from another partition.
const ARRIVED: &str = "'arrived'";
/// The error of an old row that the change has deleted, and whose key a new row has taken.
const DISPLACED: &str = "'23505', 'the key belongs to a row which the change has deleted, and which would come back'";

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Moves {
    /// Its columns are `position`, `k0`, … and `to0`, …. A tree's partitions share one, which also has `link`.
    pub log: Name,
    /// The number of the link, and the tree's log of departures.
    pub tree: Option<(usize, Name)>,
    /// Holds the old rows whose keys new rows have taken, if the old table has rows that the new one lacks.
    pub displaced: Option<Name>,
}

impl Moves {
    pub fn tables(&self) -> impl Iterator<Item = &Name> {
        std::iter::once(&self.log).chain(self.departures()).chain(&self.displaced)
    }

    pub fn departures(&self) -> Option<&Name> {
        self.tree.as_ref().map(|(_, departures)| departures)
    }

    pub fn create(&self, key: &[Logged]) -> String {
        let end = |prefix: &str| {
            list(key.iter().enumerate().map(|(part, logged)| format!("{prefix}{part} {}", logged.declared_type)))
        };
        let (log, columns) = (&self.log, format!("position pg_catalog.pg_lsn, {}, {}", end("k"), end("to")));
        let Some(departures) = self.departures() else {
            return format!("CREATE TABLE {log} ({columns}) {LOG_OPTIONS};");
        };
        format!(
            "CREATE TABLE IF NOT EXISTS {log} ({columns}, link int) {LOG_OPTIONS};
             CREATE TABLE IF NOT EXISTS {departures} ({columns}) {LOG_OPTIONS};
             CREATE INDEX IF NOT EXISTS {} ON {departures} ({});",
            Ident::new(format!("index_of_{}", departures.name.as_str())),
            list((0..key.len()).map(|number| format!("k{number}")))
        )
    }

    /// The sequence that puts the moves in order.
    pub fn clock(&self) -> Name {
        Name::new(&self.log.schema, "clock")
    }

    /// An expression that is greater for the later of two writes of one key.
    ///
    /// `nextval` would change the writer's `lastval`, and some servers withhold their WAL position.
    /// The time alone could be set back, and `setval` alone could race, so each covers for the other.
    /// Its type is that of a stored log, whose positions in the WAL are all below the time in microseconds.
    fn position(&self) -> String {
        let clock = self.clock().regclass();
        format!(
            "'0/0'::pg_catalog.pg_lsn OPERATOR(pg_catalog.+) pg_catalog.setval({clock}, greatest(
                 pg_catalog.pg_sequence_last_value({clock}) OPERATOR(pg_catalog.+) 1,
                 (pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1e6)::bigint))::numeric"
        )
    }

    /// The statement that logs a move. One of the keys is NULL if the row is deleted or inserted.
    pub fn append(&self, old: &str, new: &str) -> String {
        let link = self.tree.as_ref().map(|(number, _)| format!(", {number}")).unwrap_or_default();
        format!("INSERT INTO {} VALUES ({}, {old}, {new}{link});", self.log, self.position())
    }

    pub fn append_departure(&self, old: &str, new: &str) -> Option<String> {
        Some(format!("INSERT INTO {} VALUES ({}, {old}, {new});", self.departures()?, self.position()))
    }

    /// A trigger's condition that a move from or to the key of `row` awaits the replay.
    pub fn is_pending(&self, link: &Link, row: &str) -> String {
        let is =
            |end: &str| link.key.all(|number, value| format!("{end}{number} {} {row}.{}", value.equals, value.source));
        let (from, to) = (is("k"), is("to"));
        let logs = std::iter::once(&self.log).chain(self.departures());
        let logged = logs.map(|log| format!("EXISTS (SELECT FROM {log} WHERE {from} OR {to})"));
        let stashed = link.stash.iter().map(|stash| format!("EXISTS (SELECT FROM {stash} WHERE {from})"));
        logged.chain(stashed).collect::<Vec<_>>().join(" OR ")
    }
}

/// One link that follows its rows.
pub(super) struct Follower<'a> {
    pub link: &'a Link,
    pub stash: &'a Name,
    pub moves: &'a Moves,
}

/// PL/pgSQL that moves the old values between the stashed rows of the links which share one log.
///
/// Old values go with a row whose key changes, and are lost with one that is deleted. The links'
/// other logs are empty by now, so both ends of each move are in a stash.
pub(super) fn follow(tree: &[Follower<'_>]) -> String {
    let Some(first) = tree.first() else { return String::new() };
    let log = &first.moves.log;
    let (step, leftovers) = match first.moves.departures() {
        None => (first.move_within() + &first.vacate(), String::new()),
        Some(departures) => (
            move_in_tree(first, tree, departures),
            // Another trigger has kept these rows from moving.
            format!("IF recast_room OPERATOR(pg_catalog.>) 0 THEN DELETE FROM {departures}; END IF;"),
        ),
    };
    format!(
        "IF recast_room OPERATOR(pg_catalog.>) 0 AND EXISTS (SELECT FROM {log}) THEN
             FOR recast_move IN
                 WITH recast_taken AS (
                     DELETE FROM {log} WHERE ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM {log} ORDER BY position LIMIT recast_room))
                     RETURNING *, xmin AS writer)
                 SELECT * FROM recast_taken ORDER BY position
             LOOP
                 {step}
                 recast_room := recast_room OPERATOR(pg_catalog.-) 1;
             END LOOP;
         END IF;
         {leftovers}"
    )
}

fn move_in_tree(first: &Follower<'_>, tree: &[Follower<'_>], departures: &Name) -> String {
    let by_link = |statements: fn(&Follower<'_>) -> String| {
        let case = |follower: &Follower<'_>| {
            let (number, _) = follower.moves.tree.as_ref()?;
            Some(format!("ELSIF recast_move.link OPERATOR(pg_catalog.=) {number} THEN {}", statements(follower)))
        };
        format!("IF false THEN {} END IF;", tree.iter().filter_map(case).collect::<String>())
    };
    format!(
        "WITH recast_taken AS (
             DELETE FROM {departures} WHERE {} AND xmin OPERATOR(pg_catalog.=) recast_move.writer
                                        AND position OPERATOR(pg_catalog.<) recast_move.position RETURNING *)
         SELECT * INTO recast_departure FROM recast_taken ORDER BY position DESC LIMIT 1;
         IF FOUND AND {} THEN {} {} {} ELSE {} END IF;
         {}",
        first.is("k"),
        lacks("to"),
        first.link.key.join("", |number, _| format!("recast_move.to{number} := recast_departure.to{number};")),
        by_link(|follower| follower.pick_up()),
        tree.iter().map(Follower::put_down).collect::<String>(),
        by_link(|follower| follower.move_within()),
        by_link(|follower| follower.vacate())
    )
}

impl Follower<'_> {
    /// The condition that a stashed row has the key at one end of the move.
    fn is(&self, end: &str) -> String {
        self.link.key.all(|number, value| format!("k{number} {} recast_move.{end}{number}", value.equals))
    }

    fn move_within(&self) -> String {
        let (stash, from, to) = (self.stash, self.is("k"), self.is("to"));
        format!(
            "{} UPDATE {stash} SET kept = (SELECT kept FROM {stash} WHERE {from}) WHERE {to} AND NOT {};",
            self.displace(),
            lacks("k")
        )
    }

    fn vacate(&self) -> String {
        format!("UPDATE {} SET kept = NULL, error = NULL WHERE {};", self.stash, self.is("k"))
    }

    fn pick_up(&self) -> String {
        format!(
            "SELECT (kept).* INTO recast_carried FROM {} WHERE {} AND {HAS_OLD_ROW}; recast_is_carried := FOUND;",
            self.stash,
            self.is("k")
        )
    }

    /// The key is unique in the tree, so only one of its stashes has it. Their columns may be in any order.
    fn put_down(&self) -> String {
        let row = list(self.link.old_columns.iter().map(|column| format!("recast_carried.{column}")));
        format!(
            "{} IF recast_is_carried THEN UPDATE {} SET kept = ROW({row}), error = {ARRIVED} WHERE {}; END IF;",
            self.displace(),
            self.stash,
            self.is("to")
        )
    }

    /// A row that had the key in the new table has left it with its values, so any that remain are a deleted row's.
    fn displace(&self) -> String {
        let Some(displaced) = &self.moves.displaced else { return String::new() };
        let (stash, keys) = (self.stash, self.link.key.in_log());
        let rows =
            format!("{} AND {HAS_OLD_ROW} AND coalesce(error OPERATOR(pg_catalog.<>) {ARRIVED}, true)", self.is("to"));
        format!(
            "INSERT INTO {displaced} SELECT {keys}, kept, {DISPLACED} FROM {stash} WHERE {rows};
             UPDATE {stash} SET kept = NULL WHERE {rows};"
        )
    }
}

/// `IS NOT NULL` would look at the row's fields.
pub(super) const HAS_OLD_ROW: &str = "pg_catalog.num_nulls(kept) OPERATOR(pg_catalog.=) 0";

/// The condition that the move has no key at one end.
fn lacks(end: &str) -> String {
    format!("(pg_catalog.num_nulls(recast_move.{end}0) OPERATOR(pg_catalog.=) 1)")
}
