//! Reads which object a `CREATE`, `ALTER` or `DROP` statement is about, and what an `ALTER` does to it.

use squawk_syntax::{SyntaxKind as S, SyntaxNode};

use super::tree::{child, ident, is_name, keyword, path, span};
use crate::sql::lex::stream;
use crate::sql::{Alteration, ObjectKind, Path, Subject};

pub(super) fn object_kind(statement: &SyntaxNode) -> Option<ObjectKind> {
    Some(match statement.kind() {
        S::CREATE_COLLATION | S::ALTER_COLLATION | S::DROP_COLLATION => ObjectKind::Collation,
        S::ALTER_DEFAULT_PRIVILEGES => ObjectKind::DefaultPrivileges,
        S::CREATE_DOMAIN | S::ALTER_DOMAIN | S::DROP_DOMAIN => ObjectKind::Domain,
        S::CREATE_EXTENSION | S::ALTER_EXTENSION | S::DROP_EXTENSION => ObjectKind::Extension,
        S::CREATE_FUNCTION | S::ALTER_FUNCTION | S::DROP_FUNCTION => ObjectKind::Function,
        S::CREATE_INDEX | S::ALTER_INDEX | S::DROP_INDEX => ObjectKind::Index,
        S::CREATE_MATERIALIZED_VIEW | S::ALTER_MATERIALIZED_VIEW | S::DROP_MATERIALIZED_VIEW => {
            ObjectKind::MaterializedView
        }
        S::CREATE_POLICY | S::ALTER_POLICY | S::DROP_POLICY => ObjectKind::Policy,
        S::CREATE_PROCEDURE | S::ALTER_PROCEDURE | S::DROP_PROCEDURE => ObjectKind::Procedure,
        S::CREATE_PUBLICATION | S::ALTER_PUBLICATION | S::DROP_PUBLICATION => ObjectKind::Publication,
        S::CREATE_ROLE | S::ALTER_ROLE | S::DROP_ROLE | S::CREATE_USER | S::ALTER_USER | S::DROP_USER => {
            ObjectKind::Role
        }
        S::CREATE_RULE | S::ALTER_RULE | S::DROP_RULE => ObjectKind::Rule,
        S::CREATE_SCHEMA | S::ALTER_SCHEMA | S::DROP_SCHEMA => ObjectKind::Schema,
        S::CREATE_SEQUENCE | S::ALTER_SEQUENCE | S::DROP_SEQUENCE => ObjectKind::Sequence,
        S::CREATE_STATISTICS | S::ALTER_STATISTICS | S::DROP_STATISTICS => ObjectKind::Statistics,
        S::CREATE_TABLE | S::CREATE_TABLE_AS | S::ALTER_TABLE | S::DROP_TABLE => ObjectKind::Table,
        S::CREATE_TRIGGER | S::ALTER_TRIGGER | S::DROP_TRIGGER => ObjectKind::Trigger,
        S::CREATE_TYPE | S::ALTER_TYPE | S::DROP_TYPE => ObjectKind::Type,
        S::CREATE_VIEW | S::ALTER_VIEW | S::DROP_VIEW => ObjectKind::View,
        _ => return None,
    })
}

/// The first name within `node`, taken for that of an object of this kind.
pub(super) fn subject(node: &SyntaxNode, kind: ObjectKind) -> Option<Subject> {
    let name = node.descendants().find(|part| matches!(part.kind(), S::PATH | S::PATH_REF) || is_name(part))?;
    let path = path(&name).or_else(|| Some(Path { schema: None, name: ident(&name)? }))?;
    Some(Subject { kind, path, span: span(&name) })
}

pub(super) fn alteration(alter: &SyntaxNode) -> Option<Alteration> {
    let action = alter.last_child()?;
    let operand = action.last_child()?;
    let is_alone = || action.prev_sibling().is_some_and(|name| name.kind() == S::SEQUENCE_REF);
    match action.kind() {
        S::SET_SCHEMA => ident(&operand).map(Alteration::SetSchema),
        S::ADD_VALUE => Some(Alteration::AddLabel(stream(&child(&action, S::LITERAL)?.to_string()).next()?.string())),
        S::OPTION_AS_TYPE if is_alone() => Some(Alteration::SequenceType(operand.to_string().to_lowercase())),
        // The renaming of a column, a constraint or a label has the old name as a second operand.
        _ if keyword(&action, S::RENAME_KW).is_some() && action.children().count() == 1 => {
            ident(&operand).map(Alteration::RenameTo)
        }
        _ => None,
    }
}
