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
//!
//! Where `ON CONFLICT` does lock the row, three such locks would become one on their page. A write frees
//! the row's lock, but not from inside an exception block. So there the copy is only *claimed* inside
//! one, and then [replaced](Writer::replace).

use crate::model::{POSITION, Value};
use crate::sql::{Ident, Name, list, qualified};
use crate::sync::key::{KeyValue, RowKey};
use crate::sync::link::{Link, Mapped};
use crate::sync::plpgsql;

/// What the trigger passes, and what the function calls it.
pub(super) const ARGUMENTS: &str = "TG_OP, OLD, NEW, OLD.ctid, NEW.ctid";
pub(super) const PARAMETERS: &str = "recast_operation text, recast_old anyelement, recast_new anyelement, \
    recast_old_place pg_catalog.tid, recast_new_place pg_catalog.tid";

const IS_INSERT: &str = "recast_operation OPERATOR(pg_catalog.=) 'INSERT'";
const IS_DELETE: &str = "recast_operation OPERATOR(pg_catalog.=) 'DELETE'";
/// Whether an earlier transaction has written the copy.
const IS_ANOTHERS: &str = "pg_catalog.age(recast_row.xmin) OPERATOR(pg_catalog.>) 0";
const IS_SERIALIZABLE: &str =
    "pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'serializable'";
const IS_READ_COMMITTED: &str =
    "pg_catalog.current_setting('transaction_isolation') OPERATOR(pg_catalog.=) 'read committed'";
/// Set for the rest of a SERIALIZABLE transaction that has inserted a row or changed a key.
const HAS_ADDED: &str = "recast.has_added";
/// The `ctid` of the copy that has just been claimed.
const CLAIMED: &str = "recast.claimed";
const VARIABLES: &str = "recast_place pg_catalog.tid; recast_kept record; recast_has_kept boolean := false;";

pub(super) struct Writer<'a> {
    pub link: &'a Link,
    /// The function that stands in for `nextval`.
    pub draw: &'a Name,
    /// Whether a SERIALIZABLE writer must claim a copy.
    pub claims: bool,
}

impl Writer<'_> {
    /// It returns false if it has only claimed the copy.
    pub fn body(&self) -> String {
        // A writer may wait for a replay, which waits for nobody. But a wait for another writer's copy could close a
        // cycle of waits that the table itself does not have, and make a third session the victim of a deadlock.
        let impatience = match self.link.may_collide {
            true => format!("LOCK {} IN ROW EXCLUSIVE MODE; SET LOCAL lock_timeout = 1;", self.link.copy_rows()),
            false => String::new(),
        };
        let check_now = match self.link.deferrable.as_slice() {
            [] => String::new(),
            // A check at the commit would be beyond our handler, and fail the writer.
            names => format!("SET CONSTRAINTS {} IMMEDIATE;", list(names)),
        };
        let body = format!(
            "{impatience} {check_now} {} {}
             IF {IS_DELETE} OR {IS_INSERT} OR NOT ({}) THEN
                 IF NOT {IS_INSERT} THEN {} END IF;
                 IF {IS_DELETE} THEN RETURN true; END IF;
                 IF {IS_SERIALIZABLE} THEN PERFORM pg_catalog.set_config('{HAS_ADDED}', 'on', true); END IF;
             END IF;
             {}
             RETURN true;",
            self.await_moves().unwrap_or_default(),
            self.claim().unwrap_or_default(),
            self.keeps_its_copy(),
            self.remove(),
            match self.link.keeps_old_values() {
                // A copy under the key is another row's, whose old values an upsert would overwrite.
                true => format!("IF {IS_INSERT} THEN {} ELSE {} END IF;", self.insert(&self.is_new(), ""), self.put()),
                false => self.put(),
            }
        );
        plpgsql(VARIABLES, &body)
    }

    /// Raises if the old values under either key are not yet where the logged moves will put them.
    ///
    /// The lock keeps a replay from stashing the row after the look. An old snapshot sees every move
    /// of the row that it writes, but not those of the key that it gives that row.
    fn await_moves(&self) -> Option<String> {
        let (link, moves) = (self.link, self.link.recorder.moves.as_ref()?);
        let sees_new_key = if moves.displaced.is_some() { "false" } else { IS_READ_COMMITTED };
        Some(format!(
            "LOCK {} IN ROW EXCLUSIVE MODE;
             IF NOT ({}) AND NOT ({sees_new_key}) THEN RAISE no_data_found; END IF;
             IF NOT {IS_INSERT} THEN IF {} THEN RAISE no_data_found; END IF; END IF;
             IF NOT {IS_DELETE} AND ({1}) IS NOT TRUE THEN IF {} THEN RAISE no_data_found; END IF; END IF;",
            link.copy_rows(),
            self.keeps_its_key(),
            moves.is_pending(link, "recast_old"),
            moves.is_pending(link, "recast_new")
        ))
    }

    /// Locks a copy that another transaction has written, and returns. It also takes the tables' locks for the delete.
    fn claim(&self) -> Option<String> {
        let find = self.find().filter(|_| self.claims)?;
        let note = format!("pg_catalog.set_config('{CLAIMED}', recast_row.ctid::pg_catalog.text, true)");
        Some(format!(
            "IF {IS_SERIALIZABLE} AND NOT {IS_INSERT} THEN
                 LOCK {} IN ROW EXCLUSIVE MODE;
                 PERFORM pg_catalog.set_config('{CLAIMED}', '', true);
                 {find} WHERE CASE WHEN {IS_ANOTHERS} THEN {note} IS NULL END RETURNING {note} INTO recast_place;
                 IF pg_catalog.current_setting('{CLAIMED}') OPERATOR(pg_catalog.<>) '' THEN RETURN false; END IF;
             END IF;",
            self.link.copy_rows()
        ))
    }

    /// Deletes the claimed copy, makes the new one, and says whether it could.
    ///
    /// It runs outside any exception block. The delete computes nothing and has its locks, so it cannot fail.
    pub fn replace(&self) -> String {
        let patience = if self.link.may_collide { "'1'" } else { "pg_catalog.current_setting('lock_timeout')" };
        let variables = format!("{VARIABLES} recast_patience pg_catalog.text := {patience};");
        let body = format!(
            "SET LOCAL lock_timeout = 0;
             recast_place := pg_catalog.current_setting('{CLAIMED}');
             {}
             IF {IS_DELETE} THEN RETURN true; END IF;
             PERFORM pg_catalog.set_config('lock_timeout', recast_patience, true);
             BEGIN
                 IF NOT ({}) THEN PERFORM pg_catalog.set_config('{HAS_ADDED}', 'on', true); END IF;
                 {}
                 RETURN true;
             EXCEPTION WHEN OTHERS OR assert_failure THEN RETURN false;
             END;",
            self.delete_by_place(),
            self.keeps_its_copy(),
            self.put()
        );
        plpgsql(&variables, &body)
    }

    /// The condition that an UPDATE can be repeated on the same row of the copy.
    fn keeps_its_copy(&self) -> String {
        match self.link.key {
            RowKey::Columns(_) if self.link.filter.is_none() && !self.link.keeps_old_values() => self.keeps_its_key(),
            _ => "false".to_owned(),
        }
    }

    /// It is NULL for an INSERT and for a DELETE.
    fn keeps_its_key(&self) -> String {
        self.link.key.all(|_, value| format!("recast_old.{0} {1} recast_new.{0}", value.source, value.equals))
    }

    /// Deletes the copy of the old row.
    fn remove(&self) -> String {
        let link = self.link;
        // With no conflict to find it, a copy that is newer than the snapshot would be missed.
        let by_key = format!(
            "{} IF NOT FOUND AND NOT ({IS_READ_COMMITTED}) THEN RAISE no_data_found; END IF; {}",
            self.delete_by_key("recast_old"),
            self.read_by_key("recast_old")
        );
        let Some(find) = self.find() else { return by_key };
        // Once the transaction has added a key, a copy that it has written may be that of a later row.
        let has_not_added =
            format!("coalesce(pg_catalog.current_setting('{HAS_ADDED}', true), '') OPERATOR(pg_catalog.<>) 'on'");
        let (is_safe, otherwise) = match link.key {
            RowKey::Position => ("true".to_owned(), String::new()),
            RowKey::Columns(_) => (format!("{IS_ANOTHERS} OR ({IS_SERIALIZABLE} AND {has_not_added})"), by_key),
        };
        format!(
            "{find} WHERE {is_safe} RETURNING recast_row.ctid INTO recast_place;
             IF FOUND THEN {} ELSE {otherwise} END IF;",
            self.delete_by_place()
        )
    }

    /// The start of a statement that comes upon the copy of the old row without a search, or else makes one.
    fn find(&self) -> Option<String> {
        let (conflict, touched) = self.conflict().zip(self.updatable().next())?;
        let value = |mapped: &Mapped| self.value(mapped);
        let insert = self.link.insert_from("(SELECT recast_old.*)", "recast_old_place", value, "true");
        Some(format!("{insert} {conflict} DO UPDATE SET {touched} = recast_row.{touched}"))
    }

    fn delete_by_place(&self) -> String {
        // Each partition has a row in that place.
        let in_its_table = match self.link.is_routed {
            true => format!("AND {}", self.link.copy_has_key(|_, value| self.key_of("recast_old", value))),
            false => String::new(),
        };
        format!(
            "DELETE FROM {} AS recast_row WHERE recast_row.ctid OPERATOR(pg_catalog.=) recast_place {in_its_table} {};",
            self.link.copy_rows(),
            self.keep_invented()
        )
    }

    /// Makes the copy of the new row.
    fn put(&self) -> String {
        let by_key = format!("{} {}", self.delete_by_key("recast_new"), self.read_by_key("recast_new"));
        let Some(conflict) = self.conflict() else { return by_key };
        let assigned = self.updatable().filter(|column| !self.is_invented(column));
        let assignments = list(assigned.map(|column| format!("{column} = excluded.{column}")));
        let is_key = |column: &Ident| self.link.key.values().iter().any(|value| value.copy == column.to_string());
        let fixed =
            self.link.columns.iter().filter(|mapped| mapped.is_identity && !mapped.is_added && !is_key(&mapped.column));
        let unchanged: String = fixed
            .map(|mapped| format!(" AND recast_row.{0} OPERATOR(pg_catalog.=) excluded.{0}", mapped.column))
            .collect();
        let action = match assignments.is_empty() {
            true => "NOTHING".to_owned(),
            false => format!("UPDATE SET {assignments} WHERE true{unchanged}"),
        };
        let is_new = self.is_new();
        let upsert = self.insert(&is_new, &format!("{conflict} DO {action}"));
        if unchanged.is_empty() || self.link.key == RowKey::Position {
            return upsert;
        }
        let is_current =
            format!("EXISTS (SELECT FROM ONLY {} AS {} WHERE {is_new})", self.link.from.name, self.link.alias);
        format!("{upsert} IF NOT FOUND AND {is_current} THEN {by_key} END IF;")
    }

    fn is_new(&self) -> String {
        format!("{}.ctid OPERATOR(pg_catalog.=) recast_new_place", self.link.alias)
    }

    fn delete_by_key(&self, row: &str) -> String {
        let matches = self.link.copy_has_key(|_, value| self.key_of(row, value));
        format!("DELETE FROM {} AS recast_row WHERE {matches} {};", self.link.copy_rows(), self.keep_invented())
    }

    /// The lock raises for a row that only an old snapshot still sees.
    fn read_by_key(&self, row: &str) -> String {
        self.insert(&self.link.source_has_key(|_, value| self.key_of(row, value)), "FOR KEY SHARE")
    }

    /// A record that is passed to a function has no `ctid`, so that comes as a parameter of its own.
    fn key_of(&self, row: &str, value: &KeyValue<'_>) -> String {
        match self.link.key {
            RowKey::Columns(_) => format!("{row}.{}", value.source),
            RowKey::Position => format!("{row}_place"),
        }
    }

    /// Converts the rows that meet the condition, with the values that were made up for the deleted copy.
    fn insert(&self, condition: &str, ending: &str) -> String {
        let value = |mapped: &Mapped| mapped.checked(self.value(mapped));
        let fresh = format!("{} {ending};", self.link.insert_with(value, condition));
        if self.invented().next().is_none() && !self.link.keeps_old_values() {
            return fresh;
        }
        let kept = |mapped: &Mapped| match self.is_invented(&mapped.column) {
            true => format!("recast_kept.{}", mapped.column),
            false => mapped.keeping(&value(mapped)).unwrap_or_else(|| value(mapped)),
        };
        format!("IF recast_has_kept THEN {} {ending}; ELSE {fresh} END IF;", self.link.insert_with(kept, condition))
    }

    /// The clause with which a DELETE remembers the values that [`insert`](Self::insert) carries over.
    fn keep_invented(&self) -> String {
        let columns = match list(self.invented().map(|column| format!("recast_row.{column}"))) {
            _ if self.link.keeps_old_values() => "recast_row.*".to_owned(),
            invented if invented.is_empty() => return invented,
            invented => invented,
        };
        format!("RETURNING {columns} INTO recast_kept; recast_has_kept := FOUND")
    }

    /// The new columns whose values owe nothing to the row, and would come out differently a second time.
    fn invented(&self) -> impl Iterator<Item = &Ident> {
        let reads_row = |mapped: &Mapped| {
            qualified(&mapped.expression()).iter().any(|mention| mention.name.schema == self.link.alias)
        };
        let added = self.link.columns.iter().filter(move |mapped| mapped.is_added && !reads_row(mapped));
        added.filter(|mapped| !matches!(mapped.value, Value::Repeatable(_))).map(|mapped| &mapped.column)
    }

    fn is_invented(&self, column: &Ident) -> bool {
        self.invented().any(|invented| invented == column)
    }

    fn value(&self, mapped: &Mapped) -> String {
        match &mapped.value {
            Value::Drawn(sequence) => format!("{}({})", self.draw, sequence.regclass()),
            _ => mapped.expression(),
        }
    }

    fn conflict(&self) -> Option<String> {
        match self.link.key {
            RowKey::Position => (!self.link.is_routed).then(|| format!("ON CONFLICT ({POSITION})")),
            RowKey::Columns(_) => self.link.arbiter.as_ref().map(|name| format!("ON CONFLICT ON CONSTRAINT {name}")),
        }
    }

    fn updatable(&self) -> impl Iterator<Item = Ident> {
        let position = self.link.key.hidden_column().map(Ident::new);
        let columns = self.link.columns.iter().filter(|mapped| !mapped.is_identity);
        position.into_iter().chain(columns.map(|mapped| mapped.column.clone()))
    }
}
