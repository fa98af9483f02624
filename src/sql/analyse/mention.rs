//! Finds the relations that a statement names, and the lock that it takes on each.

use squawk_syntax::{SyntaxKind as S, SyntaxNode};

use super::action::{action_lock, actions};
use super::tree::{child, keyword, path, span};
use crate::sql::lex::{path_at, significant};
use crate::sql::{LockMode, Mention};

/// The mention that `name` is, if it names an existing relation.
pub(super) fn relation(statement: &SyntaxNode, name: &SyntaxNode) -> Option<Mention> {
    use LockMode::{AccessExclusive, ShareRowExclusive};
    let parent = name.parent()?;
    if parent.kind() == S::OPTION_OWNED_BY {
        return owner(name);
    }
    let is_relation = matches!(name.kind(), S::TABLE_NAME_REF | S::RELATION_NAME_REF | S::VIEW_REF | S::SEQUENCE_REF)
        || (name.kind() == S::INDEX_REF && !matches!(statement.kind(), S::ALTER_TABLE | S::CLUSTER | S::REPACK));
    if !is_relation {
        return None;
    }
    let referenced = matches!(parent.kind(), S::REFERENCES_CONSTRAINT | S::FOREIGN_KEY_CONSTRAINT);
    let is_subject = name.ancestors().all(|node| node.kind() != S::FROM_CLAUSE);
    let lock = match (statement.kind(), parent.kind()) {
        _ if referenced => Some(ShareRowExclusive),
        (_, S::PARTITION_OF | S::ATTACH_PARTITION | S::DETACH_PARTITION) => Some(AccessExclusive),
        (S::ALTER_TABLE, S::TABLE_RELATION_NAME) => actions(statement).filter_map(|a| action_lock(&a)).max(),
        (S::CREATE_TRIGGER, S::ON_RELATION) => Some(ShareRowExclusive),
        (S::CREATE_POLICY | S::ALTER_POLICY | S::DROP_POLICY | S::DROP_TRIGGER | S::DROP_RULE, _) if is_subject => {
            Some(AccessExclusive)
        }
        (S::DROP_TABLE | S::TRUNCATE, _) => Some(AccessExclusive),
        _ => None,
    };
    let only = keyword(&parent, S::ONLY_KW).is_some()
        || parent.kind() == S::PARTITION_OF
        || (parent.kind() == S::TABLE_RELATION_NAME && child(statement, S::DETACH_PARTITION).is_some());
    Some(Mention { path: path(name)?, span: span(name), lock, only, referenced })
}

/// The table of the column that a sequence is `OWNED BY`.
fn owner(column: &SyntaxNode) -> Option<Mention> {
    let (text, start) = (column.to_string(), span(column).start);
    let tokens = significant(&text);
    let [table @ .., _dot, _column] = tokens.as_slice() else { return None };
    let span = start + table.first()?.start..start + table.last()?.end();
    Some(Mention { path: path_at(table)?.0, span, lock: None, only: false, referenced: true })
}

pub(super) fn created(statement: &SyntaxNode) -> Option<Mention> {
    let is_new = |node: &SyntaxNode| matches!(node.kind(), S::TABLE_NAME | S::VIEW | S::SEQUENCE);
    let name = statement.descendants().find(is_new)?;
    Some(Mention { path: path(&name)?, span: span(&name), lock: None, only: false, referenced: false })
}
