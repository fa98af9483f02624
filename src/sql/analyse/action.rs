//! Reads the subcommands of `ALTER TABLE`.

use squawk_syntax::{SyntaxKind as S, SyntaxNode};

use super::clause::clauses;
use super::tree::{child, descendant, ident, is_name, keyword, span};
use crate::sql::gaps::Safeguard;
use crate::sql::{Action, Effect, Ident, LockMode, TablePart, splice};

pub(super) fn actions(alter: &SyntaxNode) -> impl Iterator<Item = SyntaxNode> {
    alter.children().skip_while(|node| node.kind() != S::TABLE_RELATION_NAME).skip(1)
}

pub(super) fn action(node: SyntaxNode) -> Action {
    let name = |kind: S| child(&node, kind).and_then(|name| ident(&name));
    let column = name(S::COLUMN_NAME_REF).map(TablePart::Column);
    let part = column.or_else(|| name(S::CONSTRAINT_NAME_REF).map(TablePart::Constraint));
    let new_name = name(S::COLUMN_NAME).or_else(|| name(S::CONSTRAINT_NAME));
    Action {
        sql: node.to_string(),
        effect: effect(&node),
        parts: parts(&node),
        dropped: part.clone().filter(|_| matches!(node.kind(), S::DROP_COLUMN | S::DROP_CONSTRAINT)),
        renamed: part.zip(new_name),
        safeguard: safeguard(&node),
        clauses: clauses(&node, true),
    }
}

fn effect(action: &SyntaxNode) -> Effect {
    let has = |kind: S| descendant(action, kind).is_some();
    let column = |kind: S| child(action, kind).and_then(|name| ident(&name));
    match action.kind() {
        S::ADD_COLUMN if let Some(column) = column(S::COLUMN_NAME) => {
            let mut parts = child(action, S::DEFAULT_CONSTRAINT).into_iter().flat_map(|default| default.children());
            let default = parts.find(|node| node.kind() != S::CONSTRAINT_NAME_CLAUSE);
            Effect::AddColumn { column, default: default.map(|expression| expression.to_string()) }
        }
        S::ALTER_COLUMN => match (child(action, S::SET_TYPE), column(S::COLUMN_NAME_REF)) {
            (Some(set), Some(column)) => {
                let using = child(&set, S::USING_EXPR).and_then(|using| using.first_child());
                Effect::SetType { column, using: using.map(|expression| expression.to_string()) }
            }
            (None, Some(column)) if has(S::SET_EXPRESSION) => Effect::SetExpression { column },
            _ if has(S::SET_NOT_NULL) => Effect::Constrain,
            _ if has(S::RESTART) || has(S::OPTION_RESTART) => Effect::Restart,
            _ if has(S::SET_EXPRESSION) || has(S::SET_TYPE) => Effect::Unknown,
            _ => Effect::Catalog,
        },
        S::ADD_CONSTRAINT if has(S::USING_INDEX_NAME) => Effect::AdoptIndex,
        S::ADD_CONSTRAINT if has(S::NOT_VALID) => Effect::Catalog,
        S::ADD_CONSTRAINT => Effect::Constrain,
        S::VALIDATE_CONSTRAINT => Effect::Validate,
        S::ATTACH_PARTITION => Effect::Attach,
        S::DETACH_PARTITION => Effect::Detach { finalize: has(S::DETACH_FINALIZE) },
        S::ALTER_CONSTRAINT if has(S::ENFORCED) || has(S::INHERIT) => Effect::Unknown,
        S::SET_TABLESPACE | S::SET_ACCESS_METHOD | S::SET_LOGGED | S::SET_UNLOGGED => Effect::Unknown,
        S::ADD_COLUMN | S::MERGE_PARTITIONS | S::SPLIT_PARTITION | S::ERROR => Effect::Unknown,
        _ => Effect::Catalog,
    }
}

fn safeguard(action: &SyntaxNode) -> Option<Safeguard> {
    let name = |kind: S| ident(&descendant(action, kind)?);
    let change = if action.kind() == S::ALTER_COLUMN { action.last_child()? } else { action.clone() };
    let (kind, name) = match change.kind() {
        S::SET_DEFAULT | S::DROP_DEFAULT => ("the default of column", name(S::COLUMN_NAME_REF)),
        S::SET_NOT_NULL | S::DROP_NOT_NULL => ("NOT NULL on column", name(S::COLUMN_NAME_REF)),
        S::ADD_CONSTRAINT => ("constraint", name(S::CONSTRAINT_NAME)),
        S::DROP_CONSTRAINT => ("constraint", name(S::CONSTRAINT_NAME_REF)),
        S::ENABLE_TRIGGER | S::ENABLE_ALWAYS_TRIGGER | S::ENABLE_REPLICA_TRIGGER | S::DISABLE_TRIGGER => {
            ("trigger", ident(&change.last_child()?))
        }
        S::ENABLE_RLS | S::DISABLE_RLS => ("row", Some(Ident::new("security"))),
        _ => return None,
    };
    let is_added = keyword(&change, S::DROP_KW).or(keyword(&change, S::DISABLE_KW)).is_none();
    Some(Safeguard { kind, name, is_added })
}

/// For `ADD COLUMN`: the same without the constraints that read rows, and a subcommand for each of those.
fn parts(action: &SyntaxNode) -> Vec<String> {
    let Some(column) = child(action, S::COLUMN_NAME).filter(|_| action.kind() == S::ADD_COLUMN) else {
        return Vec::new();
    };
    // The constraints of a column that is already there are passed over with it.
    let is_conditional = child(action, S::IF_NOT_EXISTS).is_some();
    let (mut bare, mut constraints) = (String::new(), Vec::new());
    for part in action.children_with_tokens() {
        match part.as_node().filter(|_| !is_conditional).and_then(|node| as_table_constraint(node, &column)) {
            Some(constraint) => constraints.push(format!("ADD {}", constraint.trim_end_matches(' '))),
            None => bare += &part.to_string(),
        }
    }
    [vec![bare], constraints].concat()
}

fn as_table_constraint(constraint: &SyntaxNode, column: &SyntaxNode) -> Option<String> {
    let find = |kind: S| constraint.descendants().filter(|node| !is_name(node)).find_map(|node| keyword(&node, kind));
    let (place, addition) = match constraint.kind() {
        S::CHECK_CONSTRAINT => return Some(constraint.to_string()),
        S::REFERENCES_CONSTRAINT => (find(S::REFERENCES_KW)?.start, format!("FOREIGN KEY ({column}) ")),
        S::PRIMARY_KEY_CONSTRAINT => (find(S::KEY_KW)?.end, format!(" ({column})")),
        S::UNIQUE_CONSTRAINT => (find(S::DISTINCT_KW).or(find(S::UNIQUE_KW))?.end, format!(" ({column})")),
        _ => return None,
    };
    let place = place - span(constraint).start;
    Some(splice(&constraint.to_string(), [(place..place, addition)]))
}

/// The lock that a subcommand takes on its table, if that lock blocks the application.
pub(super) fn action_lock(action: &SyntaxNode) -> Option<LockMode> {
    let has = |kind: S| child(action, kind).is_some();
    match action.kind() {
        S::VALIDATE_CONSTRAINT | S::SET_OPTIONS | S::RESET_OPTIONS | S::CLUSTER_ON | S::SET_WITHOUT_CLUSTER => None,
        S::ATTACH_PARTITION => None,
        S::ALTER_COLUMN if has(S::SET_STATISTICS) || has(S::SET_OPTIONS) || has(S::RESET_OPTIONS) => None,
        S::ADD_CONSTRAINT if has(S::FOREIGN_KEY_CONSTRAINT) => Some(LockMode::ShareRowExclusive),
        S::ENABLE_TRIGGER | S::ENABLE_ALWAYS_TRIGGER | S::ENABLE_REPLICA_TRIGGER | S::DISABLE_TRIGGER => {
            Some(LockMode::ShareRowExclusive)
        }
        _ => Some(LockMode::AccessExclusive),
    }
}
