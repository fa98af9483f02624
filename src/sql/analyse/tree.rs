//! Reads names, keywords and children from a syntax tree.

use std::ops::Range;

use squawk_syntax::ast::{self, AstNode};
use squawk_syntax::{SyntaxKind as S, SyntaxNode};

use crate::sql::lex::stream;
use crate::sql::{Ident, Path};

pub(super) fn path(name: &SyntaxNode) -> Option<Path> {
    let segments = name.descendants().filter(|node| matches!(node.kind(), S::PATH_SEGMENT | S::PATH_SEGMENT_REF));
    let mut parts = segments.map(|segment| ident(&segment)).collect::<Option<Vec<_>>>()?;
    Some(Path { name: parts.pop()?, schema: parts.pop() })
}

pub(super) fn ident(name: &SyntaxNode) -> Option<Ident> {
    let text = name.to_string();
    // Only the U&"…" form needs the parser's help.
    let decoded = || ast::AnyName::cast(name.clone()).map(|name| Ident::new(ast::NameLike::text(&name)));
    stream(&text).next()?.ident().or_else(decoded)
}

pub(super) fn is_name(node: &SyntaxNode) -> bool {
    matches!(node.kind(), S::PATH_SEGMENT | S::PATH_SEGMENT_REF) || ast::AnyName::can_cast(node.kind())
}

/// The start of each token that is a keyword by its spelling, and a name by its place.
pub(super) fn keyword_names(statement: &SyntaxNode) -> Vec<usize> {
    let tokens = statement.descendants_with_tokens().filter_map(|element| element.into_token());
    let names = tokens.filter(|token| token.kind() != S::IDENT && token.parent().is_some_and(|node| is_name(&node)));
    names.map(|token| token.text_range().start().into()).collect()
}

pub(super) fn child(node: &SyntaxNode, kind: S) -> Option<SyntaxNode> {
    node.children().find(|child| child.kind() == kind)
}

pub(super) fn descendant(node: &SyntaxNode, kind: S) -> Option<SyntaxNode> {
    node.descendants().find(|descendant| descendant.kind() == kind)
}

pub(super) fn keyword(node: &SyntaxNode, kind: S) -> Option<Range<usize>> {
    let token = node.children_with_tokens().find(|child| child.kind() == kind)?;
    Some(token.text_range().into())
}

pub(super) fn span(node: &SyntaxNode) -> Range<usize> {
    node.text_range().into()
}

/// Whether an option in parentheses has a value that turns it off.
pub(super) fn is_off(option: &SyntaxNode) -> bool {
    stream(&option.to_string()).nth(1).is_some_and(|value| value.is_any(&["false", "off", "0", "'false'", "'off'"]))
}
