//! What the planner needs to know about a statement.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::gaps::Safeguard;
use super::grammar::Clauses;
use super::lex::{Token, significant, splice, starts_with};
use super::{Alteration, Clause, Ident, Name, ObjectKind, Path, Subject, Verb};

#[derive(Debug, Clone, Default)]
pub(crate) struct Statement {
    pub sql: String,
    pub location: Location,
    pub kind: Kind,
    pub verb: Verb,
    /// The kind of object that it creates, alters or drops.
    pub object: Option<ObjectKind>,
    /// The first name that it gives, which is that object's if the object has one.
    pub named: Option<Subject>,
    pub alteration: Option<Alteration>,
    pub(super) clauses: Clauses,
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

#[derive(Debug, Clone, Default)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LockMode {
    /// Blocks writes.
    #[display("SHARE ROW EXCLUSIVE")]
    ShareRowExclusive,
    /// Blocks reads and writes.
    #[display("ACCESS EXCLUSIVE")]
    AccessExclusive,
}

/// Where a variant speaks of "the relation", that is the first of [`Statement::relations`].
#[derive(Debug, Clone, Default)]
pub(crate) enum Kind {
    /// `SET`, `RESET`, or the `set_config` call that opens a dump.
    Setting {
        name: Option<String>,
    },
    Begin,
    Commit,
    Rollback,
    AlterTable(AlterTable),
    CreateIndex,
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
    /// Has no online form, for this reason.
    Blocking(&'static str),
    /// Other DDL. It changes only the catalog.
    Definition {
        rehearsable: bool,
    },
    /// DML, DO blocks and whatever else runs as written.
    #[default]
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
    pub actions: Vec<Action>,
}

/// One subcommand of `ALTER TABLE`.
#[derive(Debug, Clone)]
pub(crate) struct Action {
    pub sql: String,
    pub effect: Effect,
    /// For `ADD COLUMN`, subcommands with the same effect: the column, and then its constraints.
    pub parts: Vec<String>,
    pub dropped: Option<TablePart>,
    /// What it renames, with the new name.
    pub renamed: Option<(TablePart, Ident)>,
    pub(super) safeguard: Option<Safeguard>,
    pub(super) clauses: Clauses,
}

impl Action {
    pub fn has(&self, clause: Clause) -> bool {
        self.clauses.contains_key(&clause)
    }

    /// The column or constraint that no longer goes by its name afterwards.
    pub fn lost(&self) -> Option<&TablePart> {
        self.dropped.as_ref().or(self.renamed.as_ref().map(|(old, _)| old))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum TablePart {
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

    /// Whether it adds a column whose default may call a function.
    pub fn has_computed_default(&self) -> bool {
        matches!(self, Self::AddColumn { default: Some(default), .. } if default.contains('('))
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

    pub fn has(&self, clause: Clause) -> bool {
        self.clauses.contains_key(&clause)
    }

    pub fn has_any(&self, clauses: &[Clause]) -> bool {
        clauses.iter().any(|clause| self.has(*clause))
    }

    pub fn is(&self, verb: Verb, object: ObjectKind) -> bool {
        self.verb == verb && self.object == Some(object)
    }

    /// Its tokens, without the text of the names that are spelt like keywords.
    pub(super) fn keywords(&self) -> Vec<Token<'_>> {
        let mut tokens = significant(&self.sql);
        let names = tokens.iter_mut().filter(|token| self.keyword_names.binary_search(&token.start).is_ok());
        names.for_each(|name| name.text = "");
        tokens
    }

    /// Whether it holds these keywords in a row.
    pub(super) fn says(&self, phrase: &[&str]) -> bool {
        self.keywords().windows(phrase.len()).any(|tokens| starts_with(tokens, phrase))
    }

    pub fn moves_or_renames(&self) -> bool {
        matches!(self.alteration, Some(Alteration::SetSchema(_)))
            || (self.verb == Verb::Alter && self.has(Clause::Rename))
    }

    /// Whether it drops more than defaults and `NOT NULL`.
    pub fn drops_objects(&self) -> bool {
        let drops =
            |action: &Action| action.has(Clause::Drop) && !action.has(Clause::Default) && !action.has(Clause::NotNull);
        self.has(Clause::Drop) && (!self.understood || self.actions().is_empty() || self.actions().iter().any(drops))
    }

    /// Whether it is more than a setting, or the start or end of a transaction.
    pub fn is_change(&self) -> bool {
        !matches!(self.kind, Kind::Setting { .. } | Kind::Begin | Kind::Commit | Kind::Rollback)
    }

    /// Whether the server refuses to run it inside a transaction.
    pub fn needs_no_transaction(&self) -> bool {
        let on_indexes =
            matches!(self.kind, Kind::CreateIndex | Kind::DropIndex | Kind::Reindex { .. } | Kind::AlterTable(_));
        let on_many =
            matches!(self.kind, Kind::Reindex { target: ReindexTarget::Schema(_) | ReindexTarget::Database, .. });
        on_many || self.verb == Verb::Vacuum || (on_indexes && self.has(Clause::Concurrently))
    }

    /// Whether, as written, it takes a lock that blocks the application on a relation that it names.
    pub fn takes_locks(&self) -> bool {
        self.relations.iter().any(|mention| mention.lock.is_some())
    }

    /// Whether it can block for longer the more rows a table has, or take a recipe to avoid that.
    pub fn may_read_rows(&self) -> bool {
        match &self.kind {
            Kind::AlterTable(alter) => !self.understood || alter.actions.iter().any(|a| a.effect != Effect::Catalog),
            Kind::CreateView | Kind::AlterSequence | Kind::Definition { .. } | Kind::NotAnalysed => false,
            _ => self.is_change(),
        }
    }

    /// Whether the rows that are there may have other values afterwards. Only plain DDL is known to leave them.
    pub fn may_change_values(&self) -> bool {
        self.retypes() || (self.is_change() && !self.verb.defines() && !self.verb.annotates())
    }

    /// Whether it runs a query, of which the server can show the plan.
    pub fn is_query(&self) -> bool {
        let is_dml = self.verb.is_dml() || matches!(self.verb, Verb::Select | Verb::Values);
        self.fills_new_relation() || (is_dml && !matches!(self.kind, Kind::Setting { .. }))
    }

    /// Whether it is a query that writes, and may read a whole table to do so.
    pub fn may_scan_as_query(&self) -> bool {
        let scans = match self.verb {
            Verb::Insert => self.says(&["select"]) || self.says(&["table"]),
            verb => verb.is_dml() || self.fills_new_relation(),
        };
        // A runner's statement reads only its history.
        scans && !self.is_implied
    }

    /// The statement in the form that can run inside a transaction, with the names that `rename`
    /// gives in place of those that it mentions or creates.
    pub fn retarget(&self, rename: impl Fn(&Mention) -> Option<Name>) -> String {
        let mentions = self.relations.iter().chain(&self.creates);
        let mut edits: Vec<_> = mentions.filter_map(|m| Some((m.span.clone(), rename(m)?.to_string()))).collect();
        if matches!(self.kind, Kind::CreateIndex | Kind::AlterTable(_)) {
            edits.extend(self.removal_of(Clause::Concurrently));
        }
        splice(&self.sql, edits)
    }

    /// The edit that takes a clause out of the text.
    pub(super) fn removal_of(&self, clause: Clause) -> Option<(Range<usize>, String)> {
        Some((self.clauses.get(&clause)?.clone(), String::new()))
    }
}
