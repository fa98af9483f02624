//! Makes sure before the swap that the foreign keys will validate after it.
//!
//! A key that is new, or whose values change, is not enforced on the shadow by the source's own
//! constraints. It is checked once in full. From then on triggers log the values that are written
//! on either side of it, and each replay checks those *suspects*. Any other key stays enforced, but
//! may have orphans from writes that bypassed its triggers.

use super::Transform;
use super::recorder::{Logged, Recorder};
use super::workspace::{Workspace, plpgsql};
use crate::Result;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{ForeignKey, KeyPair};
use crate::sql::{Ident, Literal, Name, list};

const OLD_ORPHAN: &str = "The row was written while the key's triggers were off, and a copy must validate the key again. \
    Mend the row, or drop the key and add it again NOT VALID.";

/// One table at one end of a risky key.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Side {
    pub recorder: Recorder,
    /// Whether it is a neighbour, rather than a shadow.
    pub is_real: bool,
    is_parent: bool,
    key: usize,
}

impl Transform<'_> {
    /// Looks for orphans in the real tables, while it is not too late to leave them as they are.
    pub(super) async fn check_kept_keys(&self, session: &mut Session) -> Result<()> {
        for (table, key) in self.space.blueprint.kept_keys() {
            self.job.await_calm().await?;
            // A foreign key needs no right to read the other table.
            let check = self.space.reject_orphans(table, key, Name::clone, "", "");
            let body = format!("{check} EXCEPTION WHEN insufficient_privilege THEN NULL;");
            let checked = self.job.transact(session, &format!("DO {}", plpgsql("recast_orphan text;", &body))).await;
            checked.map_err(|error| {
                if error.is(SqlState::ForeignKeyViolation) { error.with_hint(OLD_ORPHAN) } else { error }
            })?;
        }
        Ok(())
    }
}

impl Workspace {
    pub(super) fn suspects(&self) -> Vec<Side> {
        let target = &self.blueprint.target;
        let mut sides = Vec::new();
        for (number, (child, key)) in self.blueprint.risky_keys.iter().enumerate() {
            for (end, is_parent) in [(child, false), (&key.parent, true)] {
                let is_partitioned = target.table(end).is_some_and(|table| !table.holds_rows());
                let tables = target.tables.iter().chain(&target.neighbours).filter(|table| table.holds_rows());
                for table in
                    tables.filter(|table| table.name == *end || (is_partitioned && target.descends(&table.name, end)))
                {
                    let part = |pair: &KeyPair| {
                        let column = table.column(if is_parent { &pair.parent } else { &pair.child })?;
                        Some(Logged {
                            column: column.name.clone(),
                            declared_type: column.declared_type(),
                            equals: None,
                        })
                    };
                    let (log, columns) = (format!("suspects_{}", sides.len()), key.pairs.iter().filter_map(part));
                    let recorder = self.recorder(&log, self.place(&table.name), columns.collect());
                    sides.push(Side { is_real: recorder.table == table.name, recorder, is_parent, key: number });
                }
            }
        }
        sides
    }

    /// Where a table's rows will come from after the swap.
    fn place(&self, table: &Name) -> Name {
        if self.shadows.contains(table) { self.shadow(table) } else { table.clone() }
    }

    fn rows_of(&self, table: &Name, place: impl Fn(&Name) -> Name) -> String {
        self.blueprint.target.table(table).map(|found| found.own_rows(&place(table))).unwrap_or_default()
    }

    /// Starts to log the shadows' sides. The copy would only have filled their logs.
    pub(super) fn watch_shadows(&self) -> String {
        self.suspects().iter().filter(|side| !side.is_real).map(|side| side.recorder.attach()).collect()
    }

    /// Checks every risky key in full. It must follow a replay in the same snapshot.
    pub(super) fn check_keys(&self) -> String {
        if self.blueprint.risky_keys.is_empty() {
            return String::new();
        }
        let forget: String = self.suspects().iter().map(|side| format!("DELETE FROM {};", side.recorder.log)).collect();
        let place = |table: &Name| self.place(table);
        let checks =
            self.blueprint.risky_keys.iter().map(|(table, key)| self.reject_orphans(table, key, place, "", ""));
        let free = "SET LOCAL enable_seqscan = on; SET LOCAL enable_hashjoin = on; SET LOCAL enable_mergejoin = on";
        format!("{free}; {forget} DO {}", plpgsql("recast_orphan text;", &checks.collect::<String>()))
    }

    /// The function that checks and empties the suspects' logs. Its argument only orders it after the replay.
    pub(super) fn check_function(&self) -> String {
        let place = |table: &Name| self.place(table);
        let check = |side: &Side| {
            let (table, key) = self.blueprint.risky_keys.get(side.key)?;
            let (log, parent) = (&side.recorder.log, self.rows_of(&key.parent, place));
            let (has_parent, is_child) = match side.is_parent {
                true => (
                    matches(key, |i, p| format!("p.{} {} s.k{i}", p.parent, p.equals)),
                    matches(key, |i, p| format!("s.k{i} {} c.{}", p.equals, p.child)),
                ),
                false => (
                    matches(key, |i, p| format!("p.{} {} s.k{i}", p.parent, p.equals)),
                    matches(key, |i, p| format!("c.{} {} s.k{i}", p.child, p.equals)),
                ),
            };
            let present = matches(key, |i, _| format!("s.k{i} IS NOT NULL"));
            let with = format!(
                "WITH recast_taken AS (DELETE FROM {log} RETURNING *), recast_lost AS MATERIALIZED (
                     SELECT * FROM recast_taken s WHERE {present} AND NOT EXISTS (SELECT FROM {parent} p WHERE {has_parent}))"
            );
            let only =
                format!("AND EXISTS (SELECT FROM recast_lost) AND EXISTS (SELECT FROM recast_lost s WHERE {is_child})");
            Some(format!(
                "IF EXISTS (SELECT FROM {log}) THEN {} END IF;",
                self.reject_orphans(table, key, place, &with, &only)
            ))
        };
        let body = plpgsql("recast_orphan text;", &self.suspects().iter().filter_map(check).collect::<String>());
        format!(
            "CREATE OR REPLACE FUNCTION {}(bigint) RETURNS void LANGUAGE plpgsql AS {body}",
            self.own("check_suspects")
        )
    }

    /// Raises the error that `ALTER TABLE` gives for a row without its parent.
    fn reject_orphans(
        &self,
        table: &Name,
        key: &ForeignKey,
        place: impl Fn(&Name) -> Name,
        with: &str,
        only: &str,
    ) -> String {
        let (child, parent) = (self.rows_of(table, &place), self.rows_of(&key.parent, &place));
        let values = list(key.pairs.iter().map(|pair| format!("c.{}", pair.child)));
        let present = matches(key, |_, pair| format!("c.{} IS NOT NULL", pair.child));
        let has_parent = matches(key, |_, pair| {
            format!("p.{} {} c.{}{}", pair.parent, pair.equals, pair.child, self.collation(key, pair))
        });
        let message = format!("insert or update on table {} violates foreign key constraint {}", table.name, key.name);
        let columns = list(key.pairs.iter().map(|pair| Ident::as_str(&pair.child)));
        let (before, after) = (format!("Key ({columns})=("), format!(") is not present in table {}.", key.parent.name));
        format!(
            "{with} SELECT pg_catalog.min(pg_catalog.concat_ws(', ', {values})) INTO recast_orphan FROM {child} c
             WHERE {present} AND NOT EXISTS (SELECT FROM {parent} p WHERE {has_parent}) {only};
             IF recast_orphan IS NOT NULL THEN
                 RAISE foreign_key_violation USING MESSAGE = {}, DETAIL = pg_catalog.concat({}, recast_orphan, {});
             END IF;",
            Literal(&message),
            Literal(&before),
            Literal(&after)
        )
    }

    /// The referenced column's collation decides, as it does for the constraint.
    fn collation(&self, key: &ForeignKey, pair: &KeyPair) -> String {
        let column = self.blueprint.target.table(&key.parent).and_then(|table| table.column(&pair.parent));
        column.and_then(|column| column.collation.as_ref()).map(|name| format!(" COLLATE {name}")).unwrap_or_default()
    }
}

fn matches(key: &ForeignKey, condition: impl Fn(usize, &KeyPair) -> String) -> String {
    key.pairs.iter().enumerate().map(|(index, pair)| condition(index, pair)).collect::<Vec<_>>().join(" AND ")
}
