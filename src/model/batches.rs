//! A statement that runs in ranges of a key, and how far it has come. It is stored in the registry.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::sql::{Ident, Literal, Name, list};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Batches {
    pub table: Name,
    pub oid: u32,
    pub only: bool,
    /// The name by which the statement knows the row.
    pub alias: Ident,
    /// The statement up to its `WHERE`. Here and in the condition, the clock is stopped.
    pub head: String,
    pub condition: String,
    /// The columns that it sets. A DELETE has none.
    pub columns: Vec<Ident>,
    /// It is set for an `INSERT … SELECT`, whose `table` is the one that it reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub into: Option<Filled>,
    /// Whether it reads other tables too.
    #[serde(default)]
    pub has_query: bool,
    /// The files that hold the rows, by which a rewrite or a TRUNCATE shows.
    pub files: BTreeSet<u32>,
    /// The columns of a unique index, each with its type.
    pub key: Vec<(Ident, String)>,
    /// The schema of their operators, if they have the same.
    pub operators: Option<Ident>,
    /// About how many rows the table had.
    pub size: f64,
    pub cursor: Cursor,
    /// The numbers of the columns that it sets, which outlast their names.
    #[serde(default)]
    pub numbers: Vec<i16>,
    /// Whether it is known that a row which it changes twice ends as one that it changes once.
    #[serde(default)]
    pub is_repeatable: bool,
    /// Whether a trigger logs the changes of key.
    #[serde(default)]
    pub is_watched: bool,
    /// Of a stopped run, the keys of the moved rows about which the cursor is wrong, and whether each is due.
    #[serde(default)]
    pub strays: Vec<(Vec<String>, bool)>,
    /// Whether the run has stopped, and may go on only if its census still holds.
    #[serde(default)]
    pub needs_census: bool,
    pub census: Option<Census>,
}

/// The table that an INSERT fills.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filled {
    pub table: Name,
    pub oid: u32,
    /// The statement's `ON CONFLICT` clause.
    pub ending: String,
}

/// Digests of the rows that a stopped run had yet to look at, and of all others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Census {
    /// The first transaction that it cannot have seen.
    horizon: String,
    due: Tally,
    others: Tally,
    /// How many rows the table has that an INSERT fills.
    #[serde(default)]
    filled: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Tally {
    rows: i64,
    keys: Option<String>,
    /// The digest of the columns that the statement sets.
    values: Option<String>,
    /// How many rows have been written since the horizon of an earlier census.
    written: i64,
}

impl Census {
    /// A row that crosses the cursor changes the keys on both sides. A statement that finishes or
    /// undoes the work writes about as many rows as the batches would have, or did.
    pub fn doubt(&self, now: &Self, cursor: &Cursor) -> Option<&'static str> {
        let is_rewritten = |then: &Tally, now: &Tally, expected: f64| {
            then.values != now.values && now.written as f64 > (expected / 2.0).max(1.0)
        };
        let share = cursor.changed as f64 / cursor.passed.max(1) as f64;
        if now.filled < self.filled {
            Some("the table that it fills has since lost rows")
        } else if (now.filled - self.filled) as f64 > (share * self.due.rows as f64 / 2.0).max(1.0) {
            Some("the table that it fills has since gained so many rows that its work may have been finished")
        } else if self.due.keys != now.due.keys && self.others.keys != now.others.keys {
            Some("keys have since come and gone on both sides of that point, so rows may have moved across it")
        } else if self.due.values != now.due.values && self.all_values() == now.all_values() {
            Some("rows on both sides of that point seem to have exchanged their keys since")
        } else if is_rewritten(&self.due, &now.due, share * self.due.rows as f64)
            || is_rewritten(&self.others, &now.others, cursor.changed as f64)
        {
            Some("so many rows have since got other values that its work may have been finished or undone")
        } else {
            None
        }
    }

    fn all_values(&self) -> i128 {
        [&self.due, &self.others].iter().filter_map(|tally| tally.values.as_ref()?.parse::<i128>().ok()).sum()
    }
}

/// A key is the text of each of its columns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The greatest key when the work began. Rows beyond it are left alone, so that writers cannot make it endless.
    pub last: Option<Vec<String>>,
    /// The end of the last batch that has committed.
    pub done: Option<Vec<String>>,
    /// About how many rows the batches have looked at.
    pub passed: i64,
    pub changed: i64,
}

impl Batches {
    /// The table, as a `FROM` clause names it.
    pub fn own_rows(&self) -> String {
        format!("{}{}", if self.only { "ONLY " } else { "" }, self.table)
    }

    pub fn key_columns(&self) -> String {
        list(self.key.iter().map(|(column, _)| column))
    }

    /// The key of the row that has this name.
    pub fn key_of(&self, row: &str) -> String {
        list(self.key.iter().map(|(column, _)| format!("{row}.{column}")))
    }

    /// The key of the statement's row.
    pub fn row_key(&self) -> String {
        self.key_of(&self.alias.to_string())
    }

    /// The same as an array of texts.
    pub fn key_text(&self) -> String {
        let texts = self.key.iter().map(|(column, _)| format!("pg_catalog.concat({}.{column})", self.alias));
        format!("ARRAY[{}]", list(texts))
    }

    pub fn values(&self, key: &[String]) -> String {
        list(key.iter().zip(&self.key).map(|(text, (_, kind))| format!("{}::{kind}", Literal(text))))
    }

    /// The operator of this name that compares keys.
    pub fn operator(&self, name: &str) -> String {
        self.operators.as_ref().map_or(name.to_owned(), |schema| format!("OPERATOR({schema}.{name})"))
    }

    /// The condition that the row's key stands to `key` as the operator says.
    pub fn compare(&self, operator: &str, key: &[String]) -> String {
        format!("({}) {} ({})", self.row_key(), self.operator(operator), self.values(key))
    }

    /// The condition that the row comes after those that are done, and no later than `end`.
    pub fn up_to(&self, end: &[String]) -> String {
        let start = self.cursor.done.iter().map(|done| self.compare(">", done));
        start.chain([self.compare("<=", end)]).collect::<Vec<_>>().join(" AND ")
    }

    /// The condition that the cursor has yet to pass the row's key.
    pub fn is_ahead(&self) -> String {
        self.cursor.last.as_ref().map_or("false".to_owned(), |last| self.up_to(last))
    }

    /// The condition that a stopped run had yet to look at the row.
    pub fn is_due(&self) -> String {
        format!("({} AND NOT {} OR {})", self.is_ahead(), self.is_stray(false), self.is_stray(true))
    }

    /// The condition that a stopped run may have changed the row.
    pub fn is_passed(&self) -> String {
        let is_behind = self.cursor.done.as_ref().map_or("false".to_owned(), |done| self.compare("<=", done));
        format!("({is_behind} AND NOT {} OR {})", self.is_stray(true), self.is_stray(false))
    }

    fn is_stray(&self, is_due: bool) -> String {
        match list(self.strays(is_due).map(|key| format!("({})", self.values(key)))) {
            keys if keys.is_empty() => "false".to_owned(),
            keys => format!("({}) {} ANY (VALUES {keys})", self.row_key(), self.operator("=")),
        }
    }

    fn strays(&self, is_due: bool) -> impl Iterator<Item = &Vec<String>> {
        self.strays.iter().filter(move |stray| stray.1 == is_due).map(|(key, _)| key)
    }

    /// A query for a [`Census`]. Rows past the last key count only with their keys.
    pub fn census_query(&self) -> String {
        let alias = &self.alias;
        let hash = |columns: String| format!("pg_catalog.hashtextextended(ROW({columns})::pg_catalog.text, 0)");
        let is_new = self.census.as_ref().map_or("false".to_owned(), |Census { horizon, .. }| {
            let horizon = Literal(horizon);
            format!("pg_catalog.age({alias}.xmin) OPERATOR(pg_catalog.<=) pg_catalog.age({horizon}::pg_catalog.xid)")
        });
        let tally = |side: &str| {
            format!(
                "pg_catalog.jsonb_build_object(
                     'rows', pg_catalog.count(*) FILTER (WHERE {side}),
                     'keys', (pg_catalog.sum(key) FILTER (WHERE {side}))::pg_catalog.text,
                     'values', (pg_catalog.sum(value) FILTER (WHERE {side} AND is_old_key))::pg_catalog.text,
                     'written', pg_catalog.count(*) FILTER (WHERE {side} AND is_old_key AND is_new))"
            )
        };
        format!(
            "SELECT pg_catalog.jsonb_build_object(
                 'horizon', pg_catalog.xid(pg_catalog.pg_snapshot_xmax(pg_catalog.pg_current_snapshot()))::pg_catalog.text,
                 'due', {}, 'others', {}, 'filled', {})
             FROM (SELECT {}, {}, {}, {}, {is_new} FROM {} AS {alias}) counted (is_due, key, value, is_old_key, is_new)",
            tally("is_due"),
            tally("NOT is_due"),
self.into.as_ref().map_or("0".to_owned(), |into| format!("(SELECT pg_catalog.count(*) FROM {})", into.table)),
            self.is_due(),
            hash(self.row_key()),
            hash(list(self.columns.iter().map(|column| format!("{alias}.{column}")))),
            self.cursor.last.as_ref().map_or("false".to_owned(), |last| self.compare("<=", last)),
            self.own_rows()
        )
    }

    pub fn only_deletes(&self) -> bool {
        self.columns.is_empty() && self.into.is_none()
    }

    /// Its verb, and the same as a participle.
    pub fn verb(&self) -> (&'static str, &'static str) {
        match &self.into {
            Some(_) => ("INSERT", "inserted"),
            None if self.only_deletes() => ("DELETE", "deleted"),
            None => ("UPDATE", "updated"),
        }
    }

    /// Whether both set one of the same columns, or fill the same table.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.into
            .as_ref()
            .zip(other.into.as_ref())
            .is_some_and(|(own, other)| own.oid == other.oid || own.table == other.table)
            || self.columns.iter().any(|column| other.columns.contains(column))
            || (self.oid == other.oid && self.numbers.iter().any(|number| other.numbers.contains(number)))
    }

    /// The refusal to guess whether a statement is to go on after this stopped run. Later runs have done the rows of `shares`.
    pub fn in_doubt(&self, cause: &str, shares: &[String]) -> Error {
        let (key, Cursor { done, changed, .. }) = (self.key_columns(), &self.cursor);
        let spelt = |key: &Vec<String>| format!("({})", list(key.iter().map(|part| Literal(part))));
        let mut rest = format!("({key}) > {}", list(done.iter().map(spelt)));
        if self.strays(false).next().is_some() {
            rest = format!("{rest} AND ({key}) NOT IN ({})", list(self.strays(false).map(spelt)));
        }
        if self.strays(true).next().is_some() {
            rest = format!("({rest} OR ({key}) IN ({}))", list(self.strays(true).map(spelt)));
        }
        rest.extend(shares.iter().map(|share| format!(" AND NOT ({share})")));
        let (verb, done) = self.verb();
        Error::refused(format!("cannot tell whether to go on after an earlier {verb} that has stopped half way"))
            .with_detail(format!("It has {done} {} of {}, but {cause}.", crate::words::rows(changed), self.table.plain()))
            .with_hint(format!(
                "Add a condition on the key with AND: {rest} goes on after those rows, and ({key}) IS NOT NULL takes all."
            ))
    }

    /// What an error or a cancellation leaves behind, as a sentence.
    pub fn aftermath(&self) -> String {
        let (_, done) = self.verb();
        let rows = crate::words::rows(self.cursor.changed);
        match (self.cursor.changed, !self.only_deletes()) {
            (0, _) => "No row has been changed.".to_owned(),
            (_, true) => format!(
                "Its batches have {done} {rows}, and those changes stay. The same statement goes on with the others \
                 if it can still tell them apart, and is otherwise refused with a condition to add."
            ),
            (_, false) => format!("Its batches have deleted {rows}, and those changes stay."),
        }
    }
}
