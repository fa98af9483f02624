//! What the planner needs to know about a statement.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::lex::{Token, significant, splice, stream};
use super::{Ident, Name, Path};

#[derive(Debug, Clone)]
pub(crate) struct Statement {
    pub sql: String,
    pub location: Location,
    pub kind: Kind,
    /// Every relation that the statement names, other than one that it creates.
    pub relations: Vec<Mention>,
    /// The name of what it creates, or the new name of what it renames.
    pub creates: Option<Mention>,
    /// Where a keyword serves as a name, as in `ALTER COLUMN rename`, in order.
    pub(super) keyword_names: Vec<usize>,
    /// Whether the parser understood all of it. The server alone judges whether it is valid.
    pub understood: bool,
    /// Whether a migration's runner issues it, and the file does not hold it.
    pub is_implied: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Location {
    pub file: Option<String>,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{file}:{}", self.line),
            None => write!(f, "line {}", self.line),
        }
    }
}

/// A name and where it stands in the statement.
#[derive(Debug, Clone)]
pub(crate) struct Mention {
    pub path: Path,
    pub span: Range<usize>,
    /// The lock that the statement takes on it, if that lock blocks the application.
    pub lock: Option<LockMode>,
    /// Whether the lock leaves the relation's partitions and children alone.
    pub only: bool,
    /// Whether it is named only as the far end of a foreign key, or as a sequence's owner.
    pub referenced: bool,
}

/// The locks that block an application.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LockMode {
    /// Blocks writes.
    ShareRowExclusive,
    /// Blocks reads and writes.
    AccessExclusive,
}

impl fmt::Display for LockMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ShareRowExclusive => "SHARE ROW EXCLUSIVE",
            Self::AccessExclusive => "ACCESS EXCLUSIVE",
        })
    }
}

/// Where a variant speaks of "the relation", that is the first of [`Statement::relations`].
#[derive(Debug, Clone)]
pub(crate) enum Kind {
    /// `SET`, `RESET`, or the `set_config` call that opens a dump.
    Setting {
        name: Option<String>,
    },
    Begin,
    Commit,
    Rollback,
    AlterTable(AlterTable),
    CreateIndex {
        concurrently: Option<Range<usize>>,
    },
    /// `CREATE TABLE … PARTITION OF` the relation.
    CreatePartition,
    CreateView,
    DropIndex,
    Reindex {
        target: ReindexTarget,
        options: String,
    },
    MoveIndex {
        tablespace: Ident,
    },
    AlterSequence,
    VacuumFull,
    /// Sorts the relation by this index, or else by the one that it is marked with.
    Cluster {
        index: Option<Ident>,
    },
    /// Fills a materialized view again, without `CONCURRENTLY`.
    Refresh,
    /// An UPDATE or DELETE that is to run in batches.
    Batch,
    /// Changes a type in a way that has no online form if any table uses it.
    ChangeType {
        name: Path,
        reason: &'static str,
    },
    /// Has no online form.
    Blocking {
        reason: &'static str,
        rewrites: bool,
    },
    /// Other DDL. It changes only the catalog.
    Definition {
        rehearsable: bool,
    },
    /// DML, DO blocks and whatever else runs as written.
    NotAnalysed,
}

impl Kind {
    /// Whether it writes a table anew, and keeps every value.
    pub fn repacks(&self) -> bool {
        matches!(self, Self::VacuumFull | Self::Cluster { .. })
    }

    /// Whether the statements after it can be planned as if it had not run.
    pub fn leaves_definitions(&self) -> bool {
        self.repacks() || matches!(self, Self::Reindex { .. } | Self::Refresh | Self::Batch | Self::Blocking { .. })
    }
}

#[derive(Debug, Clone)]
pub(crate) enum ReindexTarget {
    Index,
    Table,
    Schema(Ident),
    Database,
}

#[derive(Debug, Clone)]
pub(crate) struct AlterTable {
    pub only: bool,
    /// Where `DETACH PARTITION` says `CONCURRENTLY`.
    pub concurrently: Option<Range<usize>>,
    pub actions: Vec<Action>,
}

/// One subcommand of `ALTER TABLE`.
#[derive(Debug, Clone)]
pub(crate) struct Action {
    pub sql: String,
    pub effect: Effect,
    /// For `ADD COLUMN`, subcommands with the same effect: the column, and then its constraints.
    pub parts: Vec<String>,
    pub dropped: Option<Dropped>,
}

/// What a subcommand drops from its table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Dropped {
    Column(Ident),
    Constraint(Ident),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Effect {
    AddColumn {
        column: Ident,
        default: Option<String>,
    },
    SetType {
        column: Ident,
        using: Option<String>,
    },
    SetExpression {
        column: Ident,
    },
    /// Adds a constraint, which a recipe can prove beforehand.
    Constrain,
    Validate,
    /// Makes a constraint of an index that already exists.
    AdoptIndex,
    /// Sets an identity's next value.
    Restart,
    Attach,
    Detach {
        finalize: bool,
    },
    /// May rewrite or scan: only a rehearsal can tell.
    Unknown,
    /// Never reads a row.
    Catalog,
}

impl Effect {
    pub fn changes_tree(&self) -> bool {
        matches!(self, Self::Attach | Self::Detach { .. })
    }
}

impl Statement {
    /// The relation that the statement is about.
    pub fn target(&self) -> Option<&Mention> {
        self.relations.first()
    }

    pub fn actions(&self) -> &[Action] {
        match &self.kind {
            Kind::AlterTable(alter) => &alter.actions,
            _ => &[],
        }
    }

    /// The columns whose type it sets.
    pub fn retyped_columns(&self) -> impl Iterator<Item = &Ident> {
        self.actions().iter().filter_map(|action| match &action.effect {
            Effect::SetType { column, .. } => Some(column),
            _ => None,
        })
    }

    pub fn only_adds_columns(&self) -> bool {
        !self.actions().is_empty()
            && self.actions().iter().all(|action| matches!(action.effect, Effect::AddColumn { .. }))
    }

    pub fn retypes(&self) -> bool {
        self.retyped_columns().next().is_some()
    }

    /// Whether it holds these keywords in a row.
    pub fn says(&self, keywords: &[&str]) -> bool {
        let is_keyword =
            |token: &Token<'_>, word| token.is(word) && self.keyword_names.binary_search(&token.start).is_err();
        let is_phrase = |tokens: &[Token<'_>]| tokens.iter().zip(keywords).all(|(token, word)| is_keyword(token, word));
        significant(&self.sql).windows(keywords.len()).any(is_phrase)
    }

    pub fn begins_with(&self, verbs: &[&str]) -> bool {
        stream(&self.sql).next().is_some_and(|token| token.is_any(verbs))
    }

    /// Whether `IF EXISTS` comes before the relation's name.
    pub fn tolerates_missing_target(&self) -> bool {
        let before = self.target().and_then(|target| self.sql.get(..target.span.start)).unwrap_or_default();
        significant(before).array_windows().any(|[first, second]| first.is("if") && second.is("exists"))
    }

    pub fn moves_or_renames(&self) -> bool {
        self.begins_with(&["alter"]) && (self.says(&["rename"]) || self.says(&["set", "schema"]))
    }

    /// Whether it is more than a setting, or the start or end of a transaction.
    pub fn is_change(&self) -> bool {
        !matches!(self.kind, Kind::Setting { .. } | Kind::Begin | Kind::Commit | Kind::Rollback)
    }

    /// Whether it is a `DO` or a `CALL`, either of which may commit by itself.
    pub fn runs_routine(&self) -> bool {
        self.begins_with(&["do", "call"])
    }

    pub fn makes_temporary(&self) -> bool {
        stream(&self.sql).take(4).any(|token| token.is_any(&["temp", "temporary"]))
    }

    /// Whether the server refuses to run it inside a transaction.
    pub fn needs_no_transaction(&self) -> bool {
        let on_indexes = matches!(
            self.kind,
            Kind::CreateIndex { .. } | Kind::DropIndex | Kind::Reindex { .. } | Kind::AlterTable(_)
        );
        let on_many =
            matches!(self.kind, Kind::Reindex { target: ReindexTarget::Schema(_) | ReindexTarget::Database, .. });
        on_many || self.begins_with(&["vacuum", "repack"]) || (on_indexes && self.says(&["concurrently"]))
    }

    /// Whether it can block for longer the more rows a table has, or take a recipe to avoid that.
    pub fn may_read_rows(&self) -> bool {
        match &self.kind {
            Kind::AlterTable(alter) => !self.understood || alter.actions.iter().any(|a| a.effect != Effect::Catalog),
            Kind::CreateIndex { .. }
            | Kind::CreatePartition
            | Kind::DropIndex
            | Kind::Reindex { .. }
            | Kind::MoveIndex { .. }
            | Kind::VacuumFull
            | Kind::Cluster { .. }
            | Kind::Refresh
            | Kind::Batch
            | Kind::ChangeType { .. }
            | Kind::Blocking { .. } => true,
            _ => false,
        }
    }

    /// Whether the rows that are there may have other values afterwards. Only plain DDL is known to leave them.
    pub fn may_change_values(&self) -> bool {
        self.retypes()
            || (self.is_change() && !self.begins_with(&["alter", "comment", "create", "drop", "grant", "revoke"]))
    }

    /// Whether it runs a query, of which the server can show the plan.
    pub fn is_query(&self) -> bool {
        let is_dml = self.begins_with(&["select", "insert", "update", "delete", "merge", "with", "table", "values"]);
        self.fills_new_relation() || (is_dml && !matches!(self.kind, Kind::Setting { .. }))
    }

    /// Whether it is a query that writes, and may read a whole table to do so.
    pub fn may_scan_as_query(&self) -> bool {
        let inserts_selection = || self.begins_with(&["insert"]) && (self.says(&["select"]) || self.says(&["table"]));
        let scans = self.begins_with(&["update", "delete", "merge", "with"])
            || inserts_selection()
            || self.fills_new_relation();
        // A runner's statement reads only its history.
        scans && !self.is_implied
    }

    /// The statement in the form that can run inside a transaction, with the names that `rename`
    /// gives in place of those that it mentions or creates.
    pub fn retarget(&self, rename: impl Fn(&Mention) -> Option<Name>) -> String {
        let mentions = self.relations.iter().chain(&self.creates);
        let mut edits: Vec<_> = mentions.filter_map(|m| Some((m.span.clone(), rename(m)?.to_string()))).collect();
        if let Kind::CreateIndex { concurrently: Some(span) }
        | Kind::AlterTable(AlterTable { concurrently: Some(span), .. }) = &self.kind
        {
            edits.push((span.clone(), String::new()));
        }
        splice(&self.sql, edits)
    }
}
