//! One table whose rows go to another, and the pieces of SQL that every way of moving them shares.

use std::collections::BTreeSet;
use std::ops::Range;

use super::changed_unless;
use super::key::{KeyValue, RowKey};
use super::lookups::Watch;
use super::recorder::Recorder;
use crate::model::{Route, SHAPE, Value};
use crate::sql::{Ident, Literal, Name, has_subquery, list};

pub(crate) struct Link {
    pub(super) from: SourceTable,
    pub(super) to: Name,
    /// Whether `to` is partitioned, and so passes each row on.
    pub(super) is_routed: bool,
    /// The rows that verification compares with all of `to`, unless another link's take these in.
    pub(super) compared: Option<String>,
    pub(super) route: Route,
    /// The name by which the expressions know a row of `from`.
    pub(super) alias: Ident,
    /// The columns of `to`, other than generated ones.
    pub(super) columns: Vec<Mapped>,
    /// A `FROM` item that gives the rows of `to` for one of `from`, if those can be none or several.
    pub(super) joined: Option<String>,
    pub(super) lookups: Vec<Watch>,
    /// Whether a write to a table that is looked up can be followed by an UPDATE of `to`. It can if it brings no row
    /// into `to`, takes none out, and changes no value that must be unique.
    pub(super) refills_in_place: bool,
    /// The condition that a row must meet to be in `to`.
    pub(super) filter: Option<String>,
    /// The `WHEN` clauses that raise an error for a row which fails the change.
    pub(super) rejections: String,
    pub(super) key: RowKey,
    /// The constraint on the key in `to`, unless there is none or it is deferrable.
    pub(super) arbiter: Option<Ident>,
    /// The constraints of `to` that could put their check off until the commit.
    pub(super) deferrable: Vec<Name>,
    /// Whether two rows can meet in a unique index of `to` although their writers have not waited for each other on `from`.
    pub(super) may_collide: bool,
    /// The stored generated columns that should be equal at both ends.
    pub(super) recomputed: Vec<Ident>,
    /// Whether `to` has any generated column.
    pub(super) has_generated: bool,
    pub(super) recorder: Recorder,
    /// The keys whose rows are missing from `to` until a later replay. Links with like keys share it.
    pub(super) evicted: Name,
    /// A way back's [stash](super::stash), which it uses instead.
    pub(super) stash: Option<Name>,
    /// All columns of `to` in their order, if it is an old table.
    pub(super) old_columns: Vec<Ident>,
}

/// A table as it was when the mapping was made.
pub(super) struct SourceTable {
    pub name: Name,
    pub oid: u32,
    pub shape: String,
}

pub(super) struct Mapped {
    pub column: Ident,
    pub type_name: String,
    pub value: Value,
    /// Whether `from` has no such column.
    pub is_added: bool,
    /// Whether the value is the old one, so that no setting has a say in it.
    pub is_unconverted: bool,
    /// An identity column may refuse any UPDATE.
    pub is_identity: bool,
    /// The alias under which the source's rows are joined to its subquery, so that the server may hash the other table.
    pub join: Option<String>,
    /// The condition on which it keeps the value that it has in the row `recast_kept`.
    pub kept_if: Option<String>,
    /// Set if it is an old column that must not round or cut a new value.
    pub fit: Option<Fit>,
}

/// The conditions that an old column holds all of the new row's value.
pub(super) struct Fit {
    /// For the value that it is about to get.
    pub of_fresh_row: String,
    /// For the value that it has in the row `recast_row`.
    pub of_stored_row: String,
    /// A call that raises the error for a value which it does not hold.
    pub rejection: String,
}

impl Mapped {
    pub fn is_looked_up(&self) -> bool {
        has_subquery(&self.expression())
    }

    /// Its value in a row that `to` had before, if that can be another than `fresh`.
    pub fn keeping(&self, fresh: &str) -> Option<String> {
        Some(format!("CASE WHEN {} THEN recast_kept.{} ELSE {fresh} END", self.kept_if.as_ref()?, self.column))
    }

    /// `value`, unless that would lose part of the source's, in which case it raises.
    pub fn checked(&self, value: String) -> String {
        match &self.fit {
            Some(Fit { of_fresh_row, rejection, .. }) => {
                format!("CASE WHEN CASE WHEN {of_fresh_row} THEN true ELSE {rejection} END THEN {value} END")
            }
            None => value,
        }
    }

    /// The same as its expression, in a query over [`Link::rows_of`].
    pub fn value_in_rows(&self) -> String {
        self.join.as_ref().map_or_else(|| self.expression(), |join| format!("{join}.recast_value"))
    }

    pub fn expression(&self) -> String {
        match &self.value {
            Value::Repeatable(sql) | Value::Volatile(sql) => sql.clone(),
            Value::Drawn(sequence) => format!("pg_catalog.nextval({})", sequence.regclass()),
        }
    }
}

impl Link {
    pub fn keeps_old_values(&self) -> bool {
        self.recorder.moves.is_some()
    }

    /// `to`, as a `FROM` item.
    pub fn copy_rows(&self) -> String {
        format!("{}{}", if self.is_routed { "" } else { "ONLY " }, self.to)
    }

    /// The `FROM` and `WHERE` of a query for the rows that [`insert`](Self::insert) takes.
    pub fn source_rows(&self, condition: &str) -> String {
        format!("FROM {}", self.rows_of(&format!("ONLY {}", self.from.name), condition))
    }

    /// The same without its first word, for any rows of the source's type.
    pub(super) fn rows_of(&self, rows: &str, condition: &str) -> String {
        let joined = self.joined.as_ref().map(|joined| format!(", {joined}")).unwrap_or_default();
        let join = |mapped: &Mapped| {
            let alias = mapped.join.as_ref()?;
            Some(format!(" LEFT JOIN LATERAL {} AS {alias} (recast_value) ON true", mapped.expression()))
        };
        let joins: String = self.columns.iter().filter_map(join).collect();
        format!("{rows} AS {}{joins}{joined} WHERE {}", self.alias, self.filtered(condition))
    }

    pub fn in_blocks(&self, Range { start, end }: &Range<i64>) -> String {
        let ctid = format!("{}.ctid", self.alias);
        format!("{ctid} OPERATOR(pg_catalog.>=) '({start},0)' AND {ctid} OPERATOR(pg_catalog.<) '({end},0)'")
    }

    /// Whether any of these columns may get other values than its old ones.
    pub fn converts_any(&self, columns: &BTreeSet<Ident>) -> bool {
        self.columns.iter().any(|mapped| !mapped.is_unconverted && columns.contains(&mapped.column))
    }

    /// The statement that converts the rows which meet `condition`.
    pub fn insert(&self, condition: &str) -> String {
        self.insert_with(|mapped| mapped.checked(mapped.value_in_rows()), condition)
    }

    pub(super) fn insert_with(&self, value: impl Fn(&Mapped) -> String, condition: &str) -> String {
        let (rows, position) = (format!("ONLY {}", self.from.name), format!("{}.ctid", self.alias));
        self.insert_from(&rows, &position, value, condition)
    }

    /// `INSERT` applies the same assignment casts as `ALTER TABLE`, so a value that plain DDL
    /// rejects fails here with the same error.
    pub(super) fn insert_from(
        &self,
        rows: &str,
        position: &str,
        value: impl Fn(&Mapped) -> String,
        condition: &str,
    ) -> String {
        let mut columns: Vec<String> = self.columns.iter().map(|mapped| mapped.column.to_string()).collect();
        let mut values: Vec<String> = self.columns.iter().map(value).collect();
        if let Some(hidden) = self.key.hidden_column() {
            columns.push(hidden.to_owned());
            values.push(position.to_owned());
        }
        format!(
            "INSERT INTO {} AS recast_row ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
            self.to,
            list(columns),
            list(values),
            self.rows_of(rows, condition)
        )
    }

    pub fn filtered(&self, condition: &str) -> String {
        match (&self.filter, self.rejections.as_str()) {
            (None, "") => condition.to_owned(),
            (Some(filter), "") => format!("{condition} AND ({filter}\n)"),
            (filter, rejections) => {
                format!("{condition} AND CASE {rejections} ELSE {}\n END", filter.as_deref().unwrap_or("true"))
            }
        }
    }

    /// The condition that a row of `from` has the key that the log entry `entry` holds.
    pub fn source_matches(&self, entry: &str) -> String {
        self.source_has_key(|number, _| format!("{entry}.k{number}"))
    }

    /// The same for a row of `to`, which is called `recast_row`.
    pub fn copy_matches(&self, entry: &str) -> String {
        self.copy_has_key(|number, _| format!("{entry}.k{number}"))
    }

    /// The condition that a row of `from` has the key whose values `wanted` gives.
    pub(super) fn source_has_key(&self, wanted: impl Fn(usize, &KeyValue<'_>) -> String) -> String {
        let alias = &self.alias;
        self.key.all(|number, value| format!("{alias}.{} {} {}", value.source, value.equals, wanted(number, value)))
    }

    /// The same for a row of `to`.
    pub(super) fn copy_has_key(&self, wanted: impl Fn(usize, &KeyValue<'_>) -> String) -> String {
        self.key.all(|number, value| format!("recast_row.{} {} {}", value.copy, value.equals, wanted(number, value)))
    }

    /// A PL/pgSQL statement that stops the transaction if the file or the columns of `from` have
    /// changed. It comes after the work, when the table is locked.
    pub fn check_shape(&self) -> String {
        changed_unless(&self.has_its_shape())
    }

    /// The condition that it checks, for a pinned query.
    pub fn has_its_shape(&self) -> String {
        self.from.has_its_shape()
    }
}

impl SourceTable {
    pub fn has_its_shape(&self) -> String {
        let Self { name, oid, shape } = self;
        let current =
            format!("SELECT ({SHAPE}) FROM (SELECT {}::pg_catalog.oid) c (oid) WHERE c.oid = {oid}", name.regclass());
        format!("({current}) = {}", Literal(shape))
    }
}
