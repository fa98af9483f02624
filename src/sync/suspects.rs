//! Makes sure that foreign keys will validate on the copies.
//!
//! A key that is new, or whose values change, is not enforced on a copy by the source's own
//! constraints. It is checked once in full. From then on triggers log the values that are written
//! on either side of it, and each replay checks those *suspects*. Any other key stays enforced, but
//! may have orphans from writes that bypassed its triggers.

use super::recorder::Recorder;
use super::replay::BY_ANY_PLAN;
use super::{SyncSet, do_block, plpgsql};
use crate::Result;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Definition, ForeignKey, KeyPair};
use crate::runtime::Job;
use crate::sql::{Ident, Literal, Name, list};

const OLD_ORPHAN: &str = "The row was written while the key's triggers were off, and a copy must validate the key again. \
    Mend the row, or drop the key and add it again NOT VALID.";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Suspects {
    pub references: Vec<Reference>,
    pub sides: Vec<Side>,
}

/// A foreign key, and where the rows at its ends are.
#[derive(Debug, PartialEq)]
pub(crate) struct Reference {
    table: Name,
    key: ForeignKey,
    child_rows: String,
    parent_rows: String,
    /// A `COLLATE` clause for each pair. The referenced column's decides, as it does for the constraint.
    collations: Vec<String>,
}

/// One table at one end of a reference.
#[derive(Debug, PartialEq)]
pub(super) struct Side {
    pub recorder: Recorder,
    /// Whether it is a user's table, rather than a copy.
    pub is_real: bool,
    pub is_parent: bool,
    pub reference: usize,
}

/// Looks for orphans under a key that the server enforces.
pub(crate) async fn check_enforced(job: &Job<'_>, session: &mut Session, reference: &Reference) -> Result<()> {
    let _turn = job.await_turn(session).await?;
    // A foreign key needs no right to read the other table.
    let body = format!("{} EXCEPTION WHEN insufficient_privilege THEN NULL;", reference.reject_orphans("", ""));
    match job.transact(session, &do_block("recast_orphan text;", &body)).await {
        Err(error) if error.is(SqlState::ForeignKeyViolation) => Err(error.with_hint(OLD_ORPHAN)),
        result => result,
    }
}

impl SyncSet {
    /// Whether the two sets watch the same values.
    pub fn has_suspects_of(&self, other: &Self) -> bool {
        self.suspects.sides == other.suspects.sides
    }

    /// The statement that checks the suspects, while both ends are equal.
    pub fn check_suspects(&self) -> String {
        format!("SELECT {}(true)", self.own("check_suspects"))
    }

    pub fn unwatch_copies(&self) -> Vec<String> {
        let lookups = self.watches().map(|watch| &watch.recorder);
        self.suspects.recorders(false).chain(lookups).map(Recorder::detach).collect()
    }
}

impl Suspects {
    pub fn recorders(&self, on_real_tables: bool) -> impl Iterator<Item = &Recorder> {
        self.sides.iter().filter(move |side| side.is_real == on_real_tables).map(|side| &side.recorder)
    }

    /// Starts to log the copies' sides. The first copy would only have filled their logs.
    pub fn watch_copies(&self) -> String {
        self.recorders(false).map(Recorder::attach).collect()
    }

    pub fn forget(&self) -> String {
        self.sides.iter().map(|side| format!("DELETE FROM {};", side.recorder.log)).collect()
    }

    /// Checks every key in full. It must follow a replay in the same snapshot.
    pub fn check_all(&self) -> String {
        if self.references.is_empty() {
            return String::new();
        }

        let checks: String = self.references.iter().map(|reference| reference.reject_orphans("", "")).collect();
        format!("{BY_ANY_PLAN}; {} {}", self.forget(), do_block("recast_orphan text;", &checks))
    }

    /// Makes the function that checks and empties the logs, if its argument is true. It runs `first` before that.
    pub fn define_check(&self, function: &Name, first: &str) -> String {
        let check = |side: &Side| Some(self.references.get(side.reference)?.check(side));
        let checks: String = self.sides.iter().filter_map(check).collect();
        let body = plpgsql("recast_orphan text;", &format!("IF $1 THEN {first} {checks} END IF;"));
        format!("CREATE OR REPLACE FUNCTION {function}(boolean) RETURNS void LANGUAGE plpgsql AS {body}")
    }
}

impl Reference {
    /// `place` says where a table of the definition has its rows.
    pub fn new(definition: &Definition, table: &Name, key: &ForeignKey, place: impl Fn(&Name) -> Name) -> Self {
        let rows = |name: &Name| definition.table(name).map(|table| table.own_rows(&place(name))).unwrap_or_default();
        let collation = |pair: &KeyPair| definition.table(&key.parent)?.column(&pair.parent)?.collation.as_ref();
        let clause = |pair: &KeyPair| collation(pair).map(|name| format!(" COLLATE {name}")).unwrap_or_default();
        Self {
            table: table.clone(),
            key: key.clone(),
            child_rows: rows(table),
            parent_rows: rows(&key.parent),
            collations: key.pairs.iter().map(clause).collect(),
        }
    }

    /// Takes one side's log, and looks only at the children of the values in it that have no parent.
    fn check(&self, side: &Side) -> String {
        let (log, parent) = (&side.recorder.log, &self.parent_rows);
        let present = self.all(|i, _| format!("s.k{i} IS NOT NULL"));
        let has_parent = self.all(|i, pair| format!("p.{} {} s.k{i}", pair.parent, pair.equals));
        let is_child = match side.is_parent {
            true => self.all(|i, pair| format!("s.k{i} {} c.{}", pair.equals, pair.child)),
            false => self.all(|i, pair| format!("c.{} {} s.k{i}", pair.child, pair.equals)),
        };
        let with = format!(
            "WITH recast_taken AS (DELETE FROM {log} RETURNING *), recast_lost AS MATERIALIZED (
                 SELECT * FROM recast_taken s WHERE {present} AND NOT EXISTS (SELECT FROM {parent} p WHERE {has_parent}))"
        );
        let only =
            format!("AND EXISTS (SELECT FROM recast_lost) AND EXISTS (SELECT FROM recast_lost s WHERE {is_child})");
        format!("IF EXISTS (SELECT FROM {log}) THEN {} END IF;", self.reject_orphans(&with, &only))
    }

    /// The `FROM` and `WHERE` of a query for the rows `c` that have no parent.
    pub fn orphans(&self) -> String {
        let Self { child_rows, parent_rows, collations, .. } = self;
        let present = self.all(|_, pair| format!("c.{} IS NOT NULL", pair.child));
        let has_parent = self.all(|i, pair| {
            let collation = collations.get(i).map_or("", String::as_str);
            format!("p.{} {} c.{}{collation}", pair.parent, pair.equals, pair.child)
        });
        format!("FROM {child_rows} c WHERE {present} AND NOT EXISTS (SELECT FROM {parent_rows} p WHERE {has_parent})")
    }

    /// Raises the error that `ALTER TABLE` gives for a row without its parent.
    fn reject_orphans(&self, with: &str, only: &str) -> String {
        let (Self { table, key, .. }, orphans) = (self, self.orphans());
        let values = list(key.pairs.iter().map(|pair| format!("c.{}", pair.child)));
        let message = format!("insert or update on table {} violates foreign key constraint {}", table.name, key.name);
        let before = format!("Key ({})=(", list(key.pairs.iter().map(|pair| Ident::as_str(&pair.child))));
        let after = format!(") is not present in table {}.", key.parent.name);
        format!(
            "{with} SELECT pg_catalog.min(pg_catalog.concat_ws(', ', {values})) INTO recast_orphan {orphans} {only};
             IF recast_orphan IS NOT NULL THEN
                 RAISE foreign_key_violation USING MESSAGE = {}, DETAIL = pg_catalog.concat({}, recast_orphan, {});
             END IF;",
            Literal(&message),
            Literal(&before),
            Literal(&after)
        )
    }

    /// A condition for each pair of columns, joined by AND.
    fn all(&self, condition: impl Fn(usize, &KeyPair) -> String) -> String {
        let pairs = self.key.pairs.iter().enumerate();
        pairs.map(|(index, pair)| condition(index, pair)).collect::<Vec<_>>().join(" AND ")
    }
}
