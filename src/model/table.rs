//! Tables as data, and the statements that create them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Distribution, Spread};
use crate::sql::{Ident, Name, list, names};

/// An expression over `c.oid` that changes when rows move or columns change. A stored `ctid` or a
/// copy statement is good for as long as it stays the same.
pub(crate) const SHAPE: &str = "
    SELECT concat(pg_catalog.pg_relation_filepath(c.oid), ' ', md5(concat(string_agg(
        concat_ws(' ', a.attnum, a.attname, a.atttypid, a.atttypmod, a.attcollation), ',' ORDER BY a.attnum))))
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub oid: u32,
    pub name: Name,
    pub partitioned_by: Option<String>,
    /// Its `FOR VALUES` clause, if it is a partition.
    pub bound: Option<String>,
    pub parents: Vec<Name>,
    pub unlogged: bool,
    pub access_method: Option<Ident>,
    pub tablespace: Option<Ident>,
    /// Storage parameters, each as `name = value`.
    pub options: Vec<String>,
    pub lockable: bool,
    pub columns: Vec<Column>,
    pub key: Vec<KeyColumn>,
    pub shape: String,
    /// Set if Citus has it in its charge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distribution: Option<Distribution>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub number: usize,
    pub name: Ident,
    #[serde(rename = "type")]
    pub type_name: String,
    pub collation: Option<String>,
    /// Its `GENERATED ALWAYS AS` clause.
    pub generated: Option<String>,
    /// Whether its table declares it, rather than only inherits it.
    pub local: bool,
    /// The default of its domain.
    pub type_default: Option<String>,
    /// The value of rows older than the column, as an array of one element.
    pub missing: Option<String>,
}

/// A column of the primary key, and the operator by which its index compares it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyColumn {
    pub column: Ident,
    pub equals: String,
}

impl Column {
    /// Its type with its collation.
    pub fn declared_type(&self) -> String {
        match &self.collation {
            Some(collation) => format!("{} COLLATE {collation}", self.type_name),
            None => self.type_name.clone(),
        }
    }

    /// Its width, if it is of an integer type.
    pub fn integer_bytes(&self) -> Option<u8> {
        let widths = [("smallint", 2), ("integer", 4), ("bigint", 8)];
        widths.into_iter().find_map(|(name, bytes)| (name == self.type_name).then_some(bytes))
    }

    pub fn is_stored_generated(&self) -> bool {
        self.generated.as_ref().is_some_and(|clause| clause.ends_with("STORED"))
    }

    pub fn is_virtual(&self) -> bool {
        self.generated.is_some() && !self.is_stored_generated()
    }

    pub fn definition(&self) -> String {
        format!("{} {} {}", self.name, self.declared_type(), self.generated.as_deref().unwrap_or_default())
    }
}

impl Table {
    pub fn holds_rows(&self) -> bool {
        self.partitioned_by.is_none()
    }

    pub fn is_foreign(&self) -> bool {
        self.holds_rows() && self.file().is_empty()
    }

    pub fn column(&self, name: &Ident) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == *name)
    }

    pub fn column_numbered(&self, number: usize) -> Option<&Column> {
        self.columns.iter().find(|column| column.number == number)
    }

    pub fn distribution_column(&self) -> Option<&Column> {
        let Spread::Hash(number) = self.distribution.as_ref()?.spread else { return None };
        self.column_numbered(number)
    }

    /// The file that holds its rows.
    pub fn file(&self) -> &str {
        self.shape.split(' ').next().unwrap_or_default()
    }

    /// The table as a `FROM` item: its partitions' rows count as its own, its children's do not.
    pub fn own_rows(&self, name: &Name) -> String {
        format!("{}{name}", if self.holds_rows() { "ONLY " } else { "" })
    }

    /// Whether it inherits, and is no partition.
    fn is_heir(&self) -> bool {
        self.bound.is_none() && !self.parents.is_empty()
    }

    /// The columns that a generated column before them uses.
    fn late_inputs(&self) -> impl Iterator<Item = &Ident> {
        let mut used = BTreeSet::new();
        self.columns.iter().filter_map(move |column| {
            let is_used = used.contains(&column.name);
            used.extend(column.generated.iter().flat_map(|clause| names(clause)));
            is_used.then_some(&column.name)
        })
    }

    fn create(&self, columns: &str, inherits: &str) -> String {
        let unlogged = if self.unlogged { "UNLOGGED " } else { "" };
        let mut sql = format!("CREATE {unlogged}TABLE {} ({columns}){inherits}", self.name);
        sql.extend(self.partitioned_by.iter().map(|key| format!(" PARTITION BY {key}")));
        sql.extend(self.access_method.iter().map(|method| format!(" USING {method}")));
        sql.extend(self.tablespace.iter().map(|tablespace| format!(" TABLESPACE {tablespace}")));
        sql
    }

    /// Creates the table with its columns at their old numbers, which some tools use as their ids.
    fn create_whole(&self) -> Vec<String> {
        let gap = |number: usize| Ident::new(format!("recast_dropped_{number}"));
        let by_number: BTreeMap<_, _> = self.columns.iter().map(|column| (column.number, column)).collect();
        let numbers = 1..=self.columns.last().map_or(0, |column| column.number);
        let columns =
            numbers.clone().map(|n| by_number.get(&n).map_or_else(|| format!("{} int", gap(n)), |c| c.definition()));
        let gaps = list(numbers.filter(|n| !by_number.contains_key(n)).map(|n| format!("DROP {}", gap(n))));

        let mut statements = vec![self.create(&list(columns), "")];
        if !gaps.is_empty() {
            statements.push(format!("ALTER TABLE {} {gaps}", self.name));
        }
        if let (Some(bound), [parent]) = (&self.bound, self.parents.as_slice()) {
            statements.push(format!("ALTER TABLE {parent} ATTACH PARTITION {} {bound}", self.name));
        }
        statements
    }

    pub fn set_options(&self) -> Option<String> {
        (!self.options.is_empty()).then(|| format!("ALTER TABLE ONLY {} SET ({})", self.name, list(&self.options)))
    }

    pub fn reset_options(&self) -> Option<String> {
        let names = self.options.iter().filter_map(|option| Some(option.split_once(" = ")?.0));
        (!self.options.is_empty()).then(|| format!("ALTER TABLE ONLY {} RESET ({})", self.name, list(names)))
    }
}

/// The statements that create the tables, which must be listed parents first, with no options.
pub(crate) fn create_tables(tables: &[Table]) -> Vec<String> {
    let heirs = || tables.iter().filter(|table| table.is_heir());
    let parents: BTreeSet<&Name> = heirs().flat_map(|heir| &heir.parents).collect();
    let (kin, others): (Vec<&Table>, Vec<&Table>) =
        tables.iter().partition(|table| table.is_heir() || parents.contains(&table.name));
    let mut statements: Vec<String> = others.into_iter().flat_map(Table::create_whole).collect();
    let first = first_columns(&kin);
    for (table, count) in kin.iter().zip(&first) {
        let parents = || kin.iter().filter(|parent| table.parents.contains(&parent.name));
        let declare = |column: &Column| match parents().any(|parent| parent.column(&column.name).is_some()) {
            true => format!("{} {}", column.name, column.declared_type()),
            false => column.definition(),
        };
        let columns = list(table.columns.iter().take(*count).filter(|column| column.local).map(declare));
        let inherits = if table.is_heir() { format!(" INHERITS ({})", list(&table.parents)) } else { String::new() };
        statements.push(table.create(&columns, &inherits));
    }
    statements.extend(add_inherited_columns(&kin, first));
    statements
}

/// How many columns each table must be created with. Only there can a generated column use a later one.
fn first_columns(tables: &[&Table]) -> Vec<usize> {
    let mut names: BTreeSet<&Ident> = tables.iter().flat_map(|table| table.late_inputs()).collect();
    loop {
        let count = |table: &&Table| {
            table.columns.iter().rposition(|column| names.contains(&column.name)).map_or(0, |last| last + 1)
        };
        let counts: Vec<usize> = tables.iter().map(count).collect();
        let columns = tables.iter().zip(&counts).flat_map(|(table, count)| table.columns.iter().take(*count));
        let reached: BTreeSet<&Ident> = columns.map(|column| &column.name).collect();
        if reached == names {
            return counts;
        }
        names = reached;
    }
}

/// Adds columns one at a time, in an order that could have been the tree's history. `INHERITS`
/// alone would put a column that a parent gained late before the child's own.
fn add_inherited_columns(tables: &[&Table], mut added: Vec<usize>) -> Vec<String> {
    let mut statements = Vec::new();
    loop {
        let ready = tables.iter().enumerate().find_map(|(index, table)| {
            let column = table.columns.get(added[index]).filter(|column| column.local)?;
            let lacks = |other: usize| tables[other].columns.iter().take(added[other]).all(|c| c.name != column.name);
            let mut reached = vec![index];
            for (other, heir) in tables.iter().enumerate() {
                if lacks(other) && reached.iter().any(|&parent| heir.parents.contains(&tables[parent].name)) {
                    heir.columns.get(added[other]).filter(|next| next.name == column.name && !next.local)?;
                    reached.push(other);
                }
            }
            Some((format!("ALTER TABLE {} ADD {}", table.name, column.definition()), reached))
        });
        let Some((statement, reached)) = ready else { return statements };
        statements.push(statement);
        reached.into_iter().for_each(|index| added[index] += 1);
    }
}
