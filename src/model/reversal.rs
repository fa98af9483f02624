//! How a transform is undone. Reversed, the same data says how its revert is undone.

use serde::{Deserialize, Serialize};

use crate::sql::{Ident, Name, ObjectKind, list};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reversal {
    /// One for each transfer.
    pub pairings: Vec<Pairing>,
    /// The functions that the formulas call, each from its parameters on. The server binds them to
    /// their types when they are made, so they hold whatever is renamed later.
    pub routines: Vec<String>,
    /// What the change does beside its tables, in order.
    pub edits: Vec<Edit>,
    /// Whether old values go with a row that moves to another partition.
    #[serde(default)]
    pub follows_partitions: bool,
    /// Of a way back, whether its replay takes a value that would be rounded or cut for one that does not fit.
    #[serde(default)]
    pub is_exact: bool,
    /// Of a way back, why its old tables are only kept to be read, if they are.
    pub frozen_because: Option<String>,
}

/// How one table's old and new rows follow from each other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pairing {
    /// Each new column from the old row.
    pub ahead: Vec<Formula>,
    /// Each old column from the new row.
    pub back: Vec<Formula>,
    /// Whether one of the tables has rows that the other lacks, because the change has deleted them.
    #[serde(default)]
    pub drops_rows: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Formula {
    pub column: Ident,
    pub reads: Vec<Ident>,
    /// The number of its routine. Without one, it is the one column that it reads.
    pub routine: Option<usize>,
    pub is_repeatable: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    Make(Thing),
    /// It is only moved aside, since the old tables may need it.
    Drop(Thing),
    Rename(Thing, Ident),
    Alter {
        sql: String,
        undo: String,
    },
    /// It writes a migration tool's history.
    History(Name),
}

/// An object that can be moved between schemas.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Thing {
    pub kind: ObjectKind,
    pub name: Name,
}

impl Thing {
    pub fn move_to(&self, schema: &Ident) -> String {
        format!("ALTER {} {} SET SCHEMA {schema}", self.kind, self.name)
    }
}

impl Edit {
    fn reversed(&self) -> Self {
        match self.clone() {
            Self::Make(thing) => Self::Drop(thing),
            Self::Drop(thing) => Self::Make(thing),
            Self::Rename(Thing { kind, name }, to) => {
                Self::Rename(Thing { kind, name: Name { schema: name.schema, name: to } }, name.name)
            }
            Self::Alter { sql, undo } => Self::Alter { sql: undo, undo: sql },
            Self::History(table) => Self::History(table),
        }
    }
}

impl Formula {
    /// Its value for a row, where the routines are in `schema`.
    pub fn call(&self, schema: &Ident, row: &str) -> String {
        self.call_with(schema, &self.reads.iter().map(|column| format!("{row}.{column}")).collect::<Vec<_>>())
    }

    /// Its value, given one expression for each column that it reads.
    pub fn call_with(&self, schema: &Ident, arguments: &[String]) -> String {
        let arguments = list(arguments);
        match self.routine {
            Some(number) => format!("{}({arguments})", Reversal::routine(schema, number)),
            None => arguments,
        }
    }
}

impl Pairing {
    pub fn reversed(&self) -> Self {
        Self { ahead: self.back.clone(), back: self.ahead.clone(), drops_rows: self.drops_rows }
    }

    /// Whether the old column's value is the new one's, and the other way round.
    pub fn is_plain(&self, back: &Formula) -> bool {
        let is_plain = |ahead: &Formula| ahead.routine.is_none() && back.reads.contains(&ahead.column);
        back.routine.is_none() && self.ahead.iter().any(is_plain)
    }
}

impl Reversal {
    pub fn routine(schema: &Ident, number: usize) -> Name {
        Name::new(schema, format!("formula_{number}"))
    }

    pub fn define_routine(schema: &Ident, number: usize, routine: &str) -> String {
        format!("CREATE FUNCTION {}{routine}", Self::routine(schema, number))
    }

    pub fn reversed(&self) -> Self {
        let pairings = self.pairings.iter().map(Pairing::reversed).collect();
        let edits = self.edits.iter().rev().map(Edit::reversed).collect();
        Self { pairings, edits, is_exact: true, frozen_because: None, ..self.clone() }
    }
}
