//! Measures chains of operators, on which the parser spends time that grows with their square.

use squawk_lexer::TokenKind;

use super::lex::{OPERATORS, Token, stream};

/// The parser nests what these keywords join, as it does for the operators of an expression.
const JOINERS: [&str; 5] = ["collate", "join", "union", "intersect", "except"];

/// What stands between one pair of brackets.
#[derive(Default)]
struct Level {
    /// The operators of the current list item, and the longest chain in brackets within it.
    operators: usize,
    inner: usize,
    /// The longest chain of the earlier items.
    earlier: usize,
}

impl Level {
    fn longest(&self) -> usize {
        self.earlier.max(self.operators + self.inner)
    }
}

/// The most operators that apply one to the result of another. The items of a list count apart.
pub(super) fn longest_chain(sql: &str) -> usize {
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for token in stream(sql) {
        if token.is_any(&["(", "["]) {
            level.operators += 1;
            outer.push(std::mem::take(&mut level));
        } else if token.is_any(&[")", "]"]) {
            let inner = level.longest();
            level = outer.pop().unwrap_or_default();
            level.inner = level.inner.max(inner);
        } else if token.is_any(&[",", ";", "when", "then", "else"]) {
            level = Level { earlier: level.longest(), ..Level::default() };
        } else if is_symbol(token) || token.is_any(&OPERATORS) || token.is_any(&JOINERS) {
            level.operators += 1;
        }
    }
    level.longest() + outer.iter().map(Level::longest).sum::<usize>()
}

/// Each character counts, since `+-` is two operators though `||` is one.
fn is_symbol(token: Token<'_>) -> bool {
    use TokenKind::{Ident, Literal, PositionalParam, QuotedIdent};
    !matches!(token.kind, Ident | Literal { .. } | PositionalParam { .. } | QuotedIdent { .. })
}
