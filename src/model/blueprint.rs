//! All that a worker needs in order to carry out a transform. It is stored in the registry.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Column, Definition, Detail, ForeignKey, Lock, Lookup, LookupIndex, Object, Place, Prelude, Request, Reversal,
    Sequence, Stage, Table, Use,
};
use crate::sql::{Ident, LockMode, Name, names, only_casts, unqualified};

/// Expressions that are evaluated once for the whole table, each with its value as a constant.
pub(crate) type Constants = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blueprint {
    /// Finds the source again, to see whether it has changed.
    pub request: Request,
    pub source: Definition,
    /// What plain DDL made of the replica.
    pub target: Definition,
    /// One for each table that holds rows.
    pub transfers: Vec<Transfer>,
    /// The target's sequences that go on from where the source's stand.
    pub surviving_sequences: Vec<Name>,
    /// The foreign keys that the change could break, each with its table.
    pub risky_keys: Vec<(Name, ForeignKey)>,
    /// Statements that run as written, last in the swap.
    #[serde(rename = "finale")]
    pub last_statements: Vec<String>,
    pub constants: Constants,
    /// What [`Blueprint::expressions`] relied on when it was planned.
    #[serde(default)]
    pub uses: Vec<Use>,
    /// The rest of the transaction, if it is one that the transform keeps whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<Rest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prelude: Option<Prelude>,
    /// How it is undone, if its old tables may be kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversal: Option<Reversal>,
    /// The change that it undoes, if it is a way back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverts: Option<Uuid>,
    /// Where its one table belongs, if that is a partition which is copied alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookup_indexes: Vec<LookupIndex>,
    /// Conditions that its conversions rest on. They are quick, and name everything with its schema.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub premises: Vec<String>,
}

/// What a transaction does beside changing the tables that are copied.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rest {
    /// Make the new types and the like that the shadows need, in the schema [`MADE`](super::schemas::MADE).
    pub early: Vec<String>,
    /// Run in the swap, once the shadows are in place.
    pub statements: Vec<String>,
    /// How many of them run before the old tables are dropped, if one needs those gone.
    pub before_drop: Option<usize>,
    /// What they lock.
    pub locks: Vec<Lock>,
    /// The tables that counted as big, so that a second plan sorts the statements alike.
    pub big_tables: BTreeSet<u32>,
    /// The event triggers that the `early` statements were tried against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_triggers: Option<Vec<String>>,
    /// Whether an UPDATE or DELETE is part of the copy, so that no logical reader is sent its rows.
    #[serde(default)]
    pub folds_rows: bool,
    /// Whether a snapshot from before the swap must not see the shadows. It would read their new values beside the old
    /// rows of every other table.
    #[serde(default)]
    pub hides_from_old_snapshots: bool,
    /// The materialized views that it makes, each with whether it fills that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_views: Vec<(Name, bool)>,
}

/// How one table's rows become its shadow's.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transfer {
    pub table: Name,
    /// The name by which the expressions know the table.
    pub alias: Ident,
    /// The target's columns, other than generated ones.
    pub columns: Vec<Conversion>,
    /// The stored generated columns whose values plain DDL keeps. A shadow can only compute them again.
    pub recomputed: Vec<Ident>,
    /// What identifies a row in both tables. If it is empty, that is the row's place in the source.
    pub key: Vec<KeyPart>,
    /// The condition that a row must meet to be kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assertions: Vec<Assertion>,
    #[serde(default, skip_serializing_if = "Route::is_usual")]
    pub route: Route,
    /// A `FROM` item that gives any number of rows for each of the table's. The expressions can read those too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joined: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<Lookup>,
    /// The columns whose value is a subquery for one column of the one row that a unique key finds. A join can stand in
    /// for such a subquery. It could not for one that computes, which might then fail on a row that has no match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<Ident>,
}

/// By default, the rows go to the table of the same name, as they lie.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Route {
    pub order: Option<Order>,
    /// The one table that takes them, together with those of other partitions.
    pub into: Option<Name>,
    /// The table that takes them, if the transaction makes that or gives it another name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fills: Option<Name>,
    /// The number in the names of its log and functions, if that is not the transfer's place in the list.
    pub number: Option<usize>,
    /// Whether its table has joined the tree during the transform. Its shadow has had its indexes from the start, so
    /// only a replay can fill it.
    pub is_latecomer: bool,
}

/// The order of an index, in which rows are copied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Order {
    /// As `ORDER BY` takes it.
    pub list: String,
    /// Its first expression, with the collation.
    pub first: String,
    /// The operators that say whether one value of that comes before another.
    pub before: String,
    pub not_before: String,
    pub nulls_first: bool,
}

impl Route {
    fn is_usual(&self) -> bool {
        *self == Self::default()
    }
}

impl Transfer {
    /// It has no key, and takes every row to the table of the same name.
    pub fn new(table: &Name, alias: &Ident, columns: Vec<Conversion>) -> Self {
        let (recomputed, key, filter, assertions, route, joined, lookups, found) = Default::default();
        Self {
            table: table.clone(),
            alias: alias.clone(),
            columns,
            recomputed,
            key,
            filter,
            assertions,
            route,
            joined,
            lookups,
            found,
        }
    }

    pub fn is_keyless(&self) -> bool {
        self.key.is_empty()
    }

    /// The target's table that takes the rows.
    pub fn destination(&self) -> &Name {
        self.route.into.as_ref().or(self.route.fills.as_ref()).unwrap_or(&self.table)
    }

    /// All its SQL.
    pub fn texts(&self) -> impl Iterator<Item = &String> + Clone {
        let values = self.columns.iter().filter_map(|conversion| match &conversion.value {
            Value::Repeatable(sql) | Value::Volatile(sql) => Some(sql),
            Value::Drawn(_) => None,
        });
        values
            .chain(&self.filter)
            .chain(self.assertions.iter().map(|assertion| &assertion.condition))
            .chain(&self.joined)
    }
}

/// A condition that every old row must meet, whether or not it is kept, and the error for one that does not.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assertion {
    pub condition: String,
    pub sqlstate: String,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conversion {
    pub column: Ident,
    pub type_name: String,
    pub value: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Value {
    /// Gives the same result whenever it is evaluated for the same row.
    Repeatable(String),
    Volatile(String),
    /// The next value of a sequence that the change makes.
    Drawn(Name),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyPart {
    pub column: Ident,
    /// Its type and collation in the source.
    pub declared_type: String,
    pub equals: String,
}

impl Conversion {
    pub fn new(column: &Column, value: Value) -> Self {
        Self { column: column.name.clone(), type_name: column.type_name.clone(), value }
    }
}

impl KeyPart {
    pub fn new(column: &Column, equals: &str) -> Self {
        Self { column: column.name.clone(), declared_type: column.declared_type(), equals: equals.to_owned() }
    }
}

impl Blueprint {
    /// Each transfer, with the number in the names of its log and functions.
    pub fn numbered_transfers(&self) -> impl Iterator<Item = (usize, &Transfer)> {
        self.transfers.iter().enumerate().map(|(place, transfer)| (transfer.route.number.unwrap_or(place), transfer))
    }

    /// Whether a row of a shadow can rest on more than the row of the same table.
    pub fn moves_data(&self) -> bool {
        self.transfers.iter().any(|transfer| !transfer.lookups.is_empty() || transfer.route.fills.is_some())
            || self.block.as_ref().is_some_and(|rest| !rest.new_views.is_empty())
    }

    /// The tables that its conversions read, each as often as it is looked up.
    pub fn looked_up(&self) -> impl Iterator<Item = &Table> {
        self.transfers.iter().flat_map(|transfer| &transfer.lookups).map(|lookup| &lookup.table)
    }

    pub fn hides_from_old_snapshots(&self) -> bool {
        self.block.as_ref().is_some_and(|rest| rest.hides_from_old_snapshots)
    }

    /// The sequences of serial columns. Others may use them too, so the real ones stay.
    pub fn kept_sequences(&self) -> impl Iterator<Item = (&Name, &Sequence)> {
        self.survivors().filter(|(_, sequence)| self.source.can_hand_over(sequence))
    }

    /// The other sequences, from each of which a new one takes over.
    pub fn inherited_sequences(&self) -> impl Iterator<Item = (&Name, &Sequence)> {
        self.survivors().filter(|(_, sequence)| !self.source.can_hand_over(sequence))
    }

    fn survivors(&self) -> impl Iterator<Item = (&Name, &Sequence)> {
        let survivors = self.target.sequences().filter(|(_, name, _)| self.surviving_sequences.contains(name));
        survivors.map(|(_, name, sequence)| (name, sequence))
    }

    /// The valid foreign keys that the change leaves alone, each with its table.
    pub fn kept_keys(&self) -> impl Iterator<Item = (&Name, &ForeignKey)> {
        let keys = self.target.foreign_keys().map(|(_, table, key)| (table, key));
        keys.filter(|&(table, key)| key.valid && !self.risky_keys.contains(&(table.clone(), key.clone())))
    }

    /// The tables that no other transform may touch: its own, and those that it watches.
    pub fn claims(&self) -> Vec<u32> {
        let ends: Vec<&Name> = self.risky_keys.iter().flat_map(|(table, key)| [table, &key.parent]).collect();
        let watched =
            self.source.neighbours.iter().filter(|table| ends.iter().any(|end| self.source.descends(&table.name, end)));
        let altered = self.prelude.iter().flat_map(|prelude| &prelude.tables).copied();
        self.source
            .tables
            .iter()
            .chain(watched)
            .chain(self.looked_up())
            .map(|table| table.oid)
            .chain(altered)
            .sorted()
            .dedup()
            .collect()
    }

    /// The locks of the swap, in the order in which a query through a view or a child takes them.
    pub fn swap_locks(&self) -> Vec<Lock> {
        let views = self.source.objects.iter().rev().filter_map(|object| match (&object.host, &object.detail) {
            (Some(view), Some(Detail::View { owner, .. })) => Some(Lock::view_or_sequence(view, owner)),
            _ => None,
        });
        let neighbours = self.source.neighbours.iter().filter(|table| table.parents.is_empty() && table.lockable);
        let is_child =
            |table: &&Table| self.source.foreign_keys().any(|(_, host, _)| self.source.descends(host, &table.name));
        let (children, parents): (Vec<&Table>, Vec<&Table>) = neighbours.partition(is_child);
        let tables = children.into_iter().chain(self.source.roots()).chain(parents);
        let tables = tables.map(|table| Lock::table(&table.name, LockMode::AccessExclusive, false));
        let sequences =
            self.source.sequences().map(|(_, name, sequence)| Lock::view_or_sequence(name, &sequence.owner));
        let mut locks: Vec<Lock> = views.chain(self.place.iter().flat_map(Place::locks)).chain(tables).collect();
        let of_prelude = self.prelude.iter().flat_map(|prelude| &prelude.locks);
        let of_lookups = self.looked_up().filter(|table| self.source.tables.iter().all(|own| own.oid != table.oid));
        let of_lookups =
            Vec::from_iter(of_lookups.map(|table| Lock::table(&table.name, LockMode::AccessExclusive, true)));
        for lock in of_lookups.iter().chain(self.block.iter().flat_map(|rest| &rest.locks)).chain(of_prelude) {
            if locks.iter().all(|other| other.relation != lock.relation) {
                locks.push(lock.clone());
            }
        }
        locks.extend(sequences);
        locks
    }

    /// The target's objects that the transform makes.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.target.objects.iter().filter(|object| self.makes(object))
    }

    /// The statements that make the objects of one stage.
    pub fn statements(&self, stage: Stage) -> Vec<String> {
        self.objects().filter(|object| object.stage == stage).filter_map(|object| object.create.clone()).collect()
    }

    /// Whether the target's table is in a tree that has a table with no key, and so needs the position column.
    pub fn is_positioned(&self, table: &Name) -> bool {
        self.positioned_roots().any(|root| self.target.descends(table, &root.name))
    }

    /// The roots that need the position column, which their descendants inherit.
    pub fn positioned_roots(&self) -> impl Iterator<Item = &Table> {
        let keyless = || self.transfers.iter().filter(|transfer| transfer.is_keyless());
        let roots = self.target.roots();
        roots.filter(move |root| keyless().any(|transfer| self.target.descends(transfer.destination(), &root.name)))
    }

    /// Whether one of the target's objects is neither a stub nor part of a sequence that stays.
    pub fn makes(&self, object: &Object) -> bool {
        let is_kept = |host: &Name| {
            self.surviving_sequences.contains(host) && self.kept_sequences().any(|(name, _)| name == host)
        };
        !object.is_stub() && !object.host.as_ref().is_some_and(is_kept)
    }

    /// The expressions that compute new values, and the types that those go from and to.
    pub fn expressions(&self) -> Vec<String> {
        let mut texts: BTreeSet<String> = self.constants.keys().cloned().collect();
        for transfer in &self.transfers {
            let tables = self
                .source
                .table(&transfer.table)
                .zip(self.target.table(transfer.route.fills.as_ref().unwrap_or(&transfer.table)));
            let Some((old, new)) = tables else { continue };
            texts.extend(new.columns.iter().filter_map(|column| column.generated.clone()));
            texts.extend(transfer.filter.iter().chain(&transfer.joined).cloned());
            texts.extend(transfer.assertions.iter().map(|assertion| assertion.condition.clone()));
            for Conversion { column, type_name, value } in &transfer.columns {
                let (Value::Repeatable(sql) | Value::Volatile(sql)) = value else { continue };
                let keeps_type = old.column(column).is_some_and(|old| old.type_name == *type_name);
                if keeps_type && *sql == format!("{}.{column}", transfer.alias) {
                    continue;
                }
                let names = names(sql);
                let reads_whole_row = sql.starts_with('(') && names.contains(&transfer.alias);
                let read = old.columns.iter().filter(|old| reads_whole_row || names.contains(&old.name));
                texts.extend(read.map(|old| old.type_name.clone()));
                texts.insert(type_name.clone());
                texts.extend(sql.starts_with('(').then(|| sql.clone()));
            }
        }
        texts.into_iter().collect()
    }

    /// What no change of the definition can take back, each as a sentence.
    pub fn losses(&self) -> Vec<String> {
        let mut losses = BTreeSet::new();
        for Transfer { table, alias, columns, filter, .. } in &self.transfers {
            let old = self.source.table(table);
            let name = self.source.root_of(table).map_or(table, |root| &root.name).plain();
            if filter.is_some() {
                losses.insert(format!("The rows that the change has deleted from {name} are gone."));
            }
            for Conversion { column, value, .. } in columns {
                let is_cast =
                    matches!(value, Value::Repeatable(sql) if only_casts(&unqualified(sql, &[alias]), column));
                if !is_cast && old.is_some_and(|old| old.column(column).is_some()) {
                    let column = column.as_str();
                    losses.insert(format!("The values that an expression has given column {column} of {name} stay."));
                }
            }
        }
        let others = self.block.iter().flat_map(|rest| &rest.statements);
        losses.into_iter().chain(others.map(|sql| format!("This statement may need undoing by hand: {sql}"))).collect()
    }

    /// Whether a comparison with the source would notice any wrong value in the shadows.
    pub fn is_verifiable(&self) -> bool {
        let mut conversions = self.transfers.iter().flat_map(|transfer| &transfer.columns);
        let mut columns = self.target.tables.iter().flat_map(|table| &table.columns);
        conversions.all(|conversion| !matches!(conversion.value, Value::Volatile(_)))
            && columns.all(|column| column.generated.is_none())
    }
}
