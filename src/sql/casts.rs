//! What an expression over one row reads, as far as its words show.

use squawk_lexer::{LiteralKind, TokenKind};

use super::lex::{Token, significant, splice};
use super::{Ident, qualified};

/// The words with which a cast is written or printed.
const CAST_WORDS: [&str; 7] = ["cast", "pg_catalog", "varchar", "bpchar", "bit", "varbit", "false"];
/// The words that make more of a cast than a cast.
const OPERATORS: [&str; 12] =
    ["and", "or", "not", "is", "isnull", "notnull", "in", "between", "like", "ilike", "similar", "at"];

/// The expression without the names of the row before its columns.
pub(crate) fn unqualified(sql: &str, aliases: &[&Ident]) -> String {
    let own = qualified(sql).into_iter().filter(|one| !one.is_call_or_type && aliases.contains(&&one.name.schema));
    splice(sql, own.map(|one| (one.span, one.name.name.to_string())).collect())
}

/// Those of the columns that an [`unqualified`] expression may read, in their own order.
pub(crate) fn columns_read<'a>(sql: &str, columns: impl Iterator<Item = &'a Ident>) -> Vec<Ident> {
    let tokens = significant(sql);
    let is_call_or_type = |index: usize| {
        let before = index.checked_sub(1).and_then(|before| tokens.get(before));
        before.is_some_and(|token| token.is("."))
            || tokens.get(index + 1).is_some_and(|next| next.is_any(&["(", "."]))
            || tokens
                .get(index.saturating_sub(2)..index)
                .is_some_and(|pair| pair.len() == 2 && pair.iter().all(|one| one.is(":")))
    };
    let values = tokens.iter().enumerate().filter(|(index, _)| !is_call_or_type(*index));
    let names: Vec<Ident> = values.filter_map(|(_, token)| token.ident()).collect();
    columns.filter(|column| names.contains(column)).cloned().collect()
}

/// Whether an [`unqualified`] expression is the column and nothing but casts of it.
pub(crate) fn only_casts(sql: &str, column: &Ident) -> bool {
    let (mut has_column, tokens) = (false, significant(sql));
    let is_number = |token: &Token<'_>| matches!(token.kind, TokenKind::Literal { kind: LiteralKind::Int { .. } });
    for (index, token) in tokens.iter().enumerate() {
        let is_allowed = match token.ident() {
            Some(name) if !has_column && name == *column => !std::mem::replace(&mut has_column, true),
            Some(name) if !has_column => CAST_WORDS.contains(&name.as_str()),
            // What follows the column names types and collations.
            Some(_) => !token.is_any(&OPERATORS),
            None if token.is("[") => tokens.get(index + 1).is_some_and(|next| next.is("]")),
            None => token.is_any(&["(", ")", ":", ".", ",", "]"]) || (has_column && is_number(token)),
        };
        let selects_field = token.is(")") && tokens.get(index + 1).is_some_and(|next| next.is("."));
        if !is_allowed || selects_field {
            return false;
        }
    }
    has_column
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn casts_are_told_from_computations() {
        let n = Ident::new("n");
        for sql in [
            "n",
            r#"(("n")::numeric(12,4))::numeric(12, 2)"#,
            "CAST(n AS text)::s.mood[]",
            r#""varchar"(n, 14, false)"#,
        ] {
            assert!(only_casts(sql, &n), "{sql}");
        }
        for sql in
            ["n * 100", "round(n)", "n::int + 1", "n::bool IS TRUE", "n[1]", "(n).first", "m::int", "n || 'x'", "7"]
        {
            assert!(!only_casts(sql, &n), "{sql}");
        }
    }

    #[test]
    fn a_type_or_a_function_is_no_column() {
        let (columns, t) = (["date", "text", "n", "lower"].map(Ident::new), Ident::new("t"));
        let sql = unqualified("lower(t.n::text) || date::text", &[&t]);
        assert_eq!(columns_read(&sql, columns.iter()), ["date", "n"].map(Ident::new));
    }
}
