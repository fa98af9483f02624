//! Tokens with their place in the text.

use std::ops::Range;

use squawk_lexer::{LiteralKind, TokenKind};

use super::{Ident, Path};

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn span(&self) -> Range<usize> {
        self.start..self.end()
    }

    /// Whether this is the given keyword or punctuation, in any letter case.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// How it changes the number of open brackets.
    pub fn nesting(&self) -> i32 {
        i32::from(self.is_any(&["(", "["])) - i32::from(self.is_any(&[")", "]"]))
    }

    /// The name that the server would read here.
    pub fn ident(&self) -> Option<Ident> {
        match self.kind {
            TokenKind::Ident => Some(Ident::new(self.text.to_ascii_lowercase())),
            TokenKind::QuotedIdent { terminated: true, .. } => unquote(self.text, "\"").map(Ident::new),
            _ => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.kind, TokenKind::Literal { .. })
    }

    /// The value of a plain string constant.
    pub fn string(&self) -> Option<String> {
        let plain = matches!(self.kind, TokenKind::Literal { kind: LiteralKind::Str { terminated: true } });
        unquote(self.text, "'").filter(|_| plain)
    }

    /// The value of a plain or dollar-quoted string constant.
    pub(super) fn body(&self) -> Option<String> {
        if !matches!(self.kind, TokenKind::Literal { kind: LiteralKind::DollarQuotedString { terminated: true } }) {
            return self.string();
        }
        let quote = self.text.get(..self.text.get(1..)?.find('$')? + 2)?;
        Some(self.text.strip_prefix(quote)?.strip_suffix(quote)?.to_owned())
    }

    /// A character of a bare word that passes for a space or a quote, as pasted text often has.
    pub fn impostor(&self) -> Option<char> {
        let is_impostor = |c: &char| c.is_whitespace() || "\u{200b}\u{feff}‘’“”".contains(*c);
        (self.kind == TokenKind::Ident).then(|| self.text.chars().find(is_impostor))?
    }

    /// What it is, if it is a string, quoted name or comment that the text ends in the middle of.
    pub(super) fn left_open(&self) -> Option<&'static str> {
        use LiteralKind::{BitStr, ByteStr, DollarQuotedString, EscStr, NationalStr, Str, UnicodeEscStr};
        match self.kind {
            TokenKind::BlockComment { terminated: false } => Some("comment"),
            TokenKind::QuotedIdent { terminated: false, .. } => Some("quoted name"),
            TokenKind::Literal { kind: DollarQuotedString { terminated: false } } => Some("dollar-quoted string"),
            TokenKind::Literal {
                kind:
                    Str { terminated: false }
                    | NationalStr { terminated: false }
                    | EscStr { terminated: false }
                    | UnicodeEscStr { terminated: false }
                    | BitStr { terminated: false }
                    | ByteStr { terminated: false },
            } => Some("string"),
            _ => None,
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        use TokenKind::{BlockComment, Eof, LineComment, Whitespace};
        matches!(self.kind, Whitespace | LineComment | BlockComment { terminated: true } | Eof)
    }
}

fn unquote(text: &str, quote: &str) -> Option<String> {
    Some(text.strip_prefix(quote)?.strip_suffix(quote)?.replace(&quote.repeat(2), quote))
}

/// Every token, read as far as the caller asks.
pub(super) fn all_tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut start = 0;
    squawk_lexer::tokenize(sql).filter_map(move |token| {
        let text = sql.get(start..start + token.len as usize)?;
        let token = Token { kind: token.kind, text, start };
        start = token.end();
        Some(token)
    })
}

/// Every token but white space and comments, read as far as the caller asks.
pub(super) fn stream(sql: &str) -> impl Iterator<Item = Token<'_>> {
    all_tokens(sql).filter(|token| !token.is_blank())
}

/// Every token but white space and comments.
pub(super) fn significant(sql: &str) -> Vec<Token<'_>> {
    stream(sql).collect()
}

/// The keywords that join or test values, as a symbol such as `=` does.
pub(super) const OPERATORS: [&str; 11] =
    ["and", "or", "not", "is", "isnull", "notnull", "in", "like", "ilike", "similar", "at"];

pub(super) type Tokens<'a, 'b> = &'a [Token<'b>];

/// Each token with the ones before and after it.
pub(super) fn places<'a, 'b>(
    tokens: Tokens<'a, 'b>,
) -> impl Iterator<Item = (Tokens<'a, 'b>, &'a Token<'b>, Tokens<'a, 'b>)> {
    (0..tokens.len()).filter_map(|index| {
        let (before, rest) = tokens.split_at(index);
        rest.split_first().map(|(token, after)| (before, token, after))
    })
}

pub(super) fn is_next(tokens: Tokens<'_, '_>, words: &[&str]) -> bool {
    tokens.first().is_some_and(|token| token.is_any(words))
}

pub(super) fn is_last(tokens: Tokens<'_, '_>, words: &[&str]) -> bool {
    tokens.last().is_some_and(|token| token.is_any(words))
}

pub(super) fn starts_with(tokens: Tokens<'_, '_>, phrase: &[&str]) -> bool {
    tokens.len() >= phrase.len() && tokens.iter().zip(phrase).all(|(token, word)| token.is(word))
}

pub(super) fn ends_with(tokens: Tokens<'_, '_>, phrase: &[&str]) -> bool {
    starts_with(tokens.split_at(tokens.len().saturating_sub(phrase.len())).1, phrase)
}

/// The dotted name at the start of the tokens, and what follows it. A database's name is passed over.
pub(super) fn path_at<'a, 'b>(tokens: Tokens<'a, 'b>) -> Option<(Path, Tokens<'a, 'b>)> {
    let (first, mut rest) = tokens.split_first()?;
    let mut path = Path { schema: None, name: first.ident()? };
    while let [dot, part, after @ ..] = rest
        && dot.is(".")
    {
        path = Path { schema: Some(path.name), name: part.ident()? };
        rest = after;
    }
    Some((path, rest))
}

/// Each token after which no bracket is open, with its place. A closing bracket is one of them.
pub(super) fn outside_brackets<'a, 'b>(tokens: Tokens<'a, 'b>) -> impl Iterator<Item = (usize, &'a Token<'b>)> {
    let mut depth = 0;
    tokens.iter().enumerate().filter(move |(_, token)| {
        depth += token.nesting();
        depth == 0
    })
}

/// Where the word stands outside all brackets, and is not the end of a qualified name.
pub(super) fn outermost(tokens: Tokens<'_, '_>, word: &str) -> impl Iterator<Item = usize> {
    let found = outside_brackets(tokens).filter(move |(_, token)| token.is(word)).map(|(place, _)| place);
    found.filter(|place| !is_last(tokens.split_at(*place).0, &["."]))
}

/// The tokens between the places, without those at the places themselves.
pub(super) fn cut_at<'a, 'b>(tokens: Tokens<'a, 'b>, places: impl IntoIterator<Item = usize>) -> Vec<Tokens<'a, 'b>> {
    let (mut start, ends) = (0, places.into_iter().chain([tokens.len()]));
    ends.filter_map(|end| tokens.get(std::mem::replace(&mut start, end + 1)..end)).collect()
}

pub(super) fn split_at_commas<'a, 'b>(tokens: Tokens<'a, 'b>) -> Vec<Tokens<'a, 'b>> {
    cut_at(tokens, outermost(tokens, ","))
}

/// The part of `sql` that the tokens cover, if there are any.
pub(super) fn covered<'a>(sql: &'a str, tokens: Tokens<'_, '_>) -> Option<&'a str> {
    sql.get(tokens.first()?.start..tokens.last()?.end())
}

/// `sql` with each range replaced. Of ranges that overlap, the first wins.
pub(crate) fn splice(sql: &str, edits: impl IntoIterator<Item = (Range<usize>, String)>) -> String {
    let mut edits = Vec::from_iter(edits);
    edits.sort_by_key(|(range, _)| range.start);
    let mut result = String::with_capacity(sql.len());
    let mut done = 0;
    for (range, text) in edits {
        if let Some(kept) = sql.get(done..range.start) {
            result.push_str(kept);
            result.push_str(&text);
            done = range.end;
        }
    }
    result + sql.get(done..).unwrap_or_default()
}
