//! Reads the clauses of a statement or a subcommand.

use squawk_syntax::{SyntaxKind as S, SyntaxNode};

use super::tree::{is_name, is_off, span};
use crate::sql::grammar::Clauses;
use crate::sql::lex::stream;
use crate::sql::{Clause, Verb};

/// The clauses within `node`. Where the parser has lost its way, a name may really be a keyword, and so counts as one.
pub(super) fn clauses(node: &SyntaxNode, understood: bool) -> Clauses {
    let mut clauses = Clauses::new();
    let scope = node.parent().filter(|_| !understood).unwrap_or_else(|| node.clone());
    for element in scope.descendants_with_tokens() {
        let Some(parent) = element.parent().filter(|parent| !understood || !is_name(parent)) else { continue };
        if parent.parent().is_some_and(|list| list.kind() == S::REINDEX_OPTION_LIST) && is_off(&parent) {
            continue;
        }
        if let Some(clause) = clause(element.kind(), parent == *node) {
            clauses.entry(clause).or_insert(element.text_range().into());
        }
    }
    let is_serial = |part: &SyntaxNode| {
        let serials = ["smallserial", "serial", "bigserial", "serial2", "serial4", "serial8"];
        part.kind() == S::PATH_TYPE && stream(&part.to_string()).any(|word| word.is_any(&serials))
    };
    clauses.extend(node.children().find(is_serial).map(|serial| (Clause::Generated, span(&serial))));
    clauses
}

/// A clause that calls for caution is known by its keyword, which is there even in text that the parser has given up on.
fn clause(kind: S, is_outermost: bool) -> Option<Clause> {
    Some(match kind {
        S::CREATE_TABLE_AS | S::CREATE_MATERIALIZED_VIEW => Clause::AsQuery,
        S::RANGE_TYPE => Clause::AsRange,
        S::LIKE_KW | S::INHERITS_KW | S::OF_KW => Clause::Borrows,
        S::CASCADE_KW => Clause::Cascade,
        S::CHECK_KW => Clause::Check,
        S::CONCURRENTLY_KW => Clause::Concurrently,
        S::SET_DEFAULT | S::DROP_DEFAULT => Clause::Default,
        S::DROP_KW => Clause::Drop,
        S::EXCLUDE_KW => Clause::Exclude,
        S::FOREIGN_KEY_CONSTRAINT => Clause::ForeignKey,
        S::GENERATED_KW => Clause::Generated,
        S::IF_EXISTS if is_outermost => Clause::IfExists,
        S::IF_NOT_EXISTS => Clause::IfNotExists,
        S::INHERIT_TABLE | S::NO_INHERIT_TABLE => Clause::Inherit,
        S::UNIQUE_KW | S::PRIMARY_KW => Clause::Key,
        S::SET_LOGGED | S::SET_UNLOGGED => Clause::Logging,
        S::WITH_NO_DATA => Clause::NoData,
        S::SET_NOT_NULL | S::DROP_NOT_NULL => Clause::NotNull,
        S::NOT_VALID => Clause::NotValid,
        S::OR_REPLACE => Clause::OrReplace,
        S::OWNED_KW => Clause::OwnedBy,
        S::OWNER_TO => Clause::OwnerTo,
        S::REFERENCES_KW => Clause::References,
        S::RENAME_KW => Clause::Rename,
        S::RESTART_KW => Clause::Restart,
        S::SELECT_KW => Clause::Select,
        S::COMMA if is_outermost => Clause::Several,
        S::TEMP => Clause::Temporary,
        S::TRIGGER_KW | S::RULE_KW => Clause::TriggerOrRule,
        S::USING_KW => Clause::Using,
        _ => return None,
    })
}

/// The clauses of a statement that is not parsed. Only reserved words are looked for, which no bare name can spell.
pub(super) fn clauses_by_keyword(verb: Verb, sql: &str) -> Clauses {
    let find = |word: &str| stream(sql).find(|token| token.is(word));
    let (clause, token) = match verb {
        Verb::Begin => (Clause::ReadOnly, find("only")),
        Verb::Select => (Clause::Into, find("into")),
        Verb::Update | Verb::Delete | Verb::Merge | Verb::With => (Clause::Using, find("using")),
        Verb::SetConstraints if find("all").is_none() => {
            (Clause::ChecksNow, stream(sql).last().filter(|mode| mode.is("immediate")))
        }
        _ => return Clauses::new(),
    };
    token.map(|token| (clause, token.span())).into_iter().collect()
}
