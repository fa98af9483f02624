//! The PL/pgSQL with which a writer repeats its own write on the copy.
//!
//! Any error in it makes the writer log the row instead, so it has only to be right when it does
//! not raise. Three things shape it:
//!
//! - Triggers can fire out of order, when another trigger writes the row again. So the new row is
//!   read back by its `ctid`, which finds nothing once the row has been superseded.
//! - A snapshot may be older than the copy's row. `ON CONFLICT` finds that row all the same, and raises.
//! - A search takes predicate locks, which would fail SERIALIZABLE writers of neighbouring rows.
//!   `ON CONFLICT` takes at most the row's, and a read by `ctid` of a row that the transaction wrote takes none.

use crate::model::{POSITION, Value};
use crate::sql::{Ident, Name, list, qualified};
use crate::sync::link::{Link, Mapped};
use crate::sync::plpgsql;

/// What the trigger passes, and what the function calls it.
pub(super) const ARGUMENTS: &str = "TG_OP, OLD, NEW, OLD.ctid, NEW.ctid";
pub(super) const PARAMETERS: &str = "recast_operation text, recast_old anyelement, recast_new anyelement, \
    recast_old_place pg_catalog.tid, recast_new_place pg_catalog.tid";

const IS_SERIALIZABLE: &str =
    "pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable'";
/// Set for the rest of a SERIALIZABLE transaction that has inserted a row or changed a key.
const HAS_ADDED: &str = "recast.has_added";

pub(super) struct Writer<'a> {
    pub link: &'a Link,
    /// The function that stands in for `nextval`.
    pub draw: &'a Name,
}

impl Writer<'_> {
    pub fn body(&self) -> String {
        let is = |operation: &str| format!("recast_operation OPERATOR(pg_catalog.=) '{operation}'");
        let check_now = match self.link.deferrable.as_slice() {
            [] => String::new(),
            // A check at the commit would be beyond our handler, and fail the writer.
            names => format!("SET CONSTRAINTS {} IMMEDIATE;", list(names)),
        };
        let (is_insert, is_delete) = (is("INSERT"), is("DELETE"));
        let body = format!(
            "{check_now}
             IF {is_delete} OR {is_insert} OR NOT ({}) THEN
                 IF NOT {is_insert} THEN {} END IF;
                 IF {is_delete} THEN RETURN true; END IF;
                 IF {IS_SERIALIZABLE} THEN PERFORM pg_catalog.set_config('{HAS_ADDED}', 'on', true); END IF;
             END IF;
             {}
             RETURN true;",
            self.keeps_its_copy(),
            self.remove(),
            self.put()
        );
        plpgsql("recast_place pg_catalog.tid; recast_kept record; recast_has_kept boolean := false;", &body)
    }

    /// The condition that an UPDATE can be repeated on the same row of the copy.
    fn keeps_its_copy(&self) -> String {
        if self.link.key.is_empty() || self.link.filter.is_some() || self.link.keeps_old_values() {
            return "false".to_owned();
        }
        let parts = self.link.key.iter().map(|key| format!("recast_old.{0} {1} recast_new.{0}", key.from, key.equals));
        parts.collect::<Vec<_>>().join(" AND ")
    }

    /// Deletes the copy of the old row.
    fn remove(&self) -> String {
        let link = self.link;
        // With no conflict to find it, a copy that is newer than the snapshot would be missed.
        let by_key = format!(
            "{} IF NOT FOUND AND pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.<>) 'read committed'
             THEN RAISE no_data_found; END IF; {}",
            self.delete_by_key("recast_old"),
            self.read_by_key("recast_old")
        );
        let Some((conflict, touched)) = self.conflict().zip(self.updatable().next()) else { return by_key };
        let find = link.insert_from("(SELECT recast_old.*)", "recast_old_place", |mapped| self.value(mapped), "true");
        // Once the transaction has added a key, a copy that it has written may be that of a later row.
        let is_safe = match link.key.is_empty() {
            true => "true".to_owned(),
            false => format!(
                "pg_catalog.age(recast_row.xmin) OPERATOR(pg_catalog.>) 0 OR ({IS_SERIALIZABLE}
                 AND coalesce(pg_catalog.current_setting('{HAS_ADDED}', true), '') OPERATOR(pg_catalog.<>) 'on')"
            ),
        };
        // Each partition has a row in that place.
        let in_its_table = match link.is_routed {
            true => format!("AND {}", link.copy_matches(|part| self.key_of("recast_old", part))),
            false => String::new(),
        };
        format!(
            "{find} {conflict} DO UPDATE SET {touched} = recast_row.{touched} WHERE {is_safe}
             RETURNING recast_row.ctid INTO recast_place;
             IF FOUND THEN
                 DELETE FROM {} AS recast_row WHERE recast_row.ctid OPERATOR(pg_catalog.=) recast_place {in_its_table} {};
             ELSE {}
             END IF;",
            link.copy_rows(),
            self.keep_invented(),
            if link.key.is_empty() { "" } else { &by_key }
        )
    }

    /// Makes the copy of the new row.
    fn put(&self) -> String {
        let by_key = format!("{} {}", self.delete_by_key("recast_new"), self.read_by_key("recast_new"));
        let Some(conflict) = self.conflict() else { return by_key };
        let assignments = list(
            self.updatable()
                .filter(|column| !self.is_invented(column))
                .map(|column| format!("{column} = excluded.{column}")),
        );
        let is_key = |column: &Ident| self.link.key.iter().any(|key| key.to == *column);
        let fixed = self.link.columns.iter().filter(|one| one.is_identity && !one.is_added && !is_key(&one.column));
        let unchanged: String =
            fixed.map(|one| format!(" AND recast_row.{0} OPERATOR(pg_catalog.=) excluded.{0}", one.column)).collect();
        let action = match assignments.is_empty() {
            true => "NOTHING".to_owned(),
            false => format!("UPDATE SET {assignments} WHERE true{unchanged}"),
        };
        let is_new = format!("{}.ctid OPERATOR(pg_catalog.=) recast_new_place", self.link.alias);
        let upsert = self.insert(&is_new, &format!("{conflict} DO {action}"));
        if unchanged.is_empty() || self.link.key.is_empty() {
            return upsert;
        }
        let is_current =
            format!("EXISTS (SELECT FROM ONLY {} AS {} WHERE {is_new})", self.link.from.name, self.link.alias);
        format!("{upsert} IF NOT FOUND AND {is_current} THEN {by_key} END IF;")
    }

    fn delete_by_key(&self, row: &str) -> String {
        let matches = self.link.copy_matches(|part| self.key_of(row, part));
        format!("DELETE FROM {} AS recast_row WHERE {matches} {};", self.link.copy_rows(), self.keep_invented())
    }

    /// The lock raises for a row that only an old snapshot still sees.
    fn read_by_key(&self, row: &str) -> String {
        self.insert(&self.link.source_matches(|part| self.key_of(row, part)), "FOR KEY SHARE")
    }

    fn key_of(&self, row: &str, part: usize) -> String {
        self.link.key.get(part).map_or(format!("{row}_place"), |key| format!("{row}.{}", key.from))
    }

    /// Converts the rows that meet the condition, with the values that were made up for the deleted copy.
    fn insert(&self, condition: &str, ending: &str) -> String {
        let fresh = format!("{} {ending};", self.link.insert_with(|mapped| self.value(mapped), condition));
        if self.invented().next().is_none() && !self.link.keeps_old_values() {
            return fresh;
        }
        let kept = |mapped: &Mapped| match self.is_invented(&mapped.column) {
            true => format!("recast_kept.{}", mapped.column),
            false => mapped.keeping(&self.value(mapped)).unwrap_or_else(|| self.value(mapped)),
        };
        format!("IF recast_has_kept THEN {} {ending}; ELSE {fresh} END IF;", self.link.insert_with(kept, condition))
    }

    /// The clause with which a DELETE remembers the values that [`insert`](Self::insert) carries over.
    fn keep_invented(&self) -> String {
        let invented = list(self.invented().map(|column| format!("recast_row.{column}")));
        let columns = if self.link.keeps_old_values() { "recast_row.*".to_owned() } else { invented };
        if columns.is_empty() {
            columns
        } else {
            format!("RETURNING {columns} INTO recast_kept; recast_has_kept := FOUND")
        }
    }

    /// The new columns whose values owe nothing to the row, and would come out differently a second time.
    fn invented(&self) -> impl Iterator<Item = &Ident> {
        let reads_row =
            |mapped: &Mapped| qualified(&mapped.expression()).iter().any(|one| one.name.schema == self.link.alias);
        let added = self.link.columns.iter().filter(move |mapped| mapped.is_added && !reads_row(mapped));
        added.filter(|mapped| !matches!(mapped.value, Value::Repeatable(_))).map(|mapped| &mapped.column)
    }

    fn is_invented(&self, column: &Ident) -> bool {
        self.invented().any(|one| one == column)
    }

    fn value(&self, mapped: &Mapped) -> String {
        match &mapped.value {
            Value::Drawn(sequence) => format!("{}({})", self.draw, sequence.regclass()),
            _ => mapped.expression(),
        }
    }

    fn conflict(&self) -> Option<String> {
        match self.link.key.is_empty() {
            true => (!self.link.is_routed).then(|| format!("ON CONFLICT ({POSITION})")),
            false => self.link.arbiter.as_ref().map(|name| format!("ON CONFLICT ON CONSTRAINT {name}")),
        }
    }

    fn updatable(&self) -> impl Iterator<Item = Ident> {
        let position = self.link.key.is_empty().then(|| Ident::new(POSITION));
        let columns = self.link.columns.iter().filter(|mapped| !mapped.is_identity);
        position.into_iter().chain(columns.map(|mapped| mapped.column.clone()))
    }
}
