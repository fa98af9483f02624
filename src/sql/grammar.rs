//! The typed vocabulary in which a statement is described: its verb, the kind of its object, and its clauses.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The command with which a statement begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub(crate) enum Verb {
    Alter,
    Analyze,
    #[strum(serialize = "begin", serialize = "start")]
    Begin,
    Call,
    Comment,
    Commit,
    Copy,
    Create,
    Delete,
    Do,
    Drop,
    Grant,
    Insert,
    Lock,
    Merge,
    Notify,
    #[strum(serialize = "reindex", serialize = "cluster", serialize = "refresh")]
    Reindex,
    Reset,
    Revoke,
    /// Any statement that controls a transaction, other than `BEGIN` and `COMMIT`.
    #[strum(serialize = "savepoint", serialize = "release", serialize = "rollback", serialize = "prepare")]
    Savepoint,
    Select,
    Set,
    SetConstraints,
    SetTransaction,
    Truncate,
    Update,
    #[strum(serialize = "vacuum", serialize = "repack")]
    Vacuum,
    #[strum(serialize = "values", serialize = "table")]
    Values,
    With,
    #[default]
    Other,
}

impl Verb {
    /// The verb that a statement's first word stands for.
    pub(super) fn named(word: &str) -> Self {
        word.parse().unwrap_or_default()
    }

    pub fn defines(self) -> bool {
        matches!(self, Self::Create | Self::Alter | Self::Drop)
    }

    /// Whether it changes only an object's comment or privileges.
    pub fn annotates(self) -> bool {
        matches!(self, Self::Comment | Self::Grant | Self::Revoke)
    }

    /// Whether it writes rows, or may do so in a `WITH` query.
    pub fn is_dml(self) -> bool {
        matches!(self, Self::Insert | Self::Update | Self::Delete | Self::Merge | Self::With)
    }

    /// Whether it is `DO` or `CALL`, either of which may commit by itself.
    pub fn runs_routine(self) -> bool {
        matches!(self, Self::Do | Self::Call)
    }

    /// Whether it is there to run the user's code, which a `SELECT` does through functions.
    pub fn runs_code(self) -> bool {
        self.runs_routine() || self == Self::Select
    }

    pub fn sets(self) -> bool {
        matches!(self, Self::Set | Self::SetConstraints | Self::SetTransaction)
    }
}

/// The kinds of object whose DDL is understood. The planner takes DDL on any of them, other than an extension or a
/// schema, to change only what it names. Each is displayed and stored as `DROP` spells it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum ObjectKind {
    Collation,
    #[serde(rename = "DEFAULT PRIVILEGES")]
    #[strum(serialize = "DEFAULT PRIVILEGES")]
    DefaultPrivileges,
    Domain,
    Extension,
    Function,
    Index,
    #[serde(rename = "MATERIALIZED VIEW")]
    #[strum(serialize = "MATERIALIZED VIEW")]
    MaterializedView,
    Policy,
    Procedure,
    Publication,
    Role,
    Rule,
    Schema,
    Sequence,
    Statistics,
    Table,
    Trigger,
    Type,
    View,
}

impl ObjectKind {
    pub fn is_type(self) -> bool {
        matches!(self, Self::Type | Self::Domain)
    }

    /// Whether a column, an index or a constraint can need such an object.
    pub(super) fn can_be_needed(self) -> bool {
        self.is_type()
            || matches!(self, Self::Function | Self::Sequence | Self::Table | Self::Collation | Self::Extension)
    }
}

/// Something that a statement, or a subcommand of `ALTER TABLE`, holds at any depth. No name counts as a clause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Clause {
    /// A table or a materialized view is made `AS` a query.
    AsQuery,
    AsRange,
    /// A new table takes its columns from elsewhere, by `LIKE`, `INHERITS` or `OF`.
    Borrows,
    Cascade,
    Check,
    /// `SET CONSTRAINTS` makes some constraints immediate by name.
    ChecksNow,
    Concurrently,
    /// `SET DEFAULT` or `DROP DEFAULT`.
    Default,
    Drop,
    Exclude,
    /// A foreign key is written as a constraint of the table, and not of a column.
    ForeignKey,
    /// A column is generated, an identity or a serial.
    Generated,
    /// `IF EXISTS` is said of its own object, and not only in a subcommand.
    IfExists,
    IfNotExists,
    /// A table gains or loses a parent.
    Inherit,
    Into,
    /// A unique index, a unique constraint or a primary key.
    Key,
    /// `SET LOGGED` or `SET UNLOGGED`.
    Logging,
    NoData,
    /// `SET NOT NULL` or `DROP NOT NULL`.
    NotNull,
    NotValid,
    OrReplace,
    OwnedBy,
    OwnerTo,
    ReadOnly,
    References,
    Rename,
    Restart,
    Select,
    /// The statement lists several objects.
    Several,
    Temporary,
    TriggerOrRule,
    Using,
}

/// Each clause with the place in the statement where it first stands.
pub(super) type Clauses = BTreeMap<Clause, Range<usize>>;
