//! What an expression over one row reads, as far as its words show.

use squawk_lexer::{LiteralKind, TokenKind};

use super::lex::{Token, ends_with, is_last, is_next, places, significant, splice, stream};
use super::{Ident, qualified};

/// The words with which a cast is written or printed.
const CAST_WORDS: [&str; 7] = ["cast", "pg_catalog", "varchar", "bpchar", "bit", "varbit", "false"];
/// The words that make more of a cast than a cast.
const OPERATORS: [&str; 12] =
    ["and", "or", "not", "is", "isnull", "notnull", "in", "between", "like", "ilike", "similar", "at"];

/// The expression without the names of the row before its columns.
pub(crate) fn unqualified(sql: &str, aliases: &[&Ident]) -> String {
    let own =
        qualified(sql).into_iter().filter(|field| !field.is_call_or_type && aliases.contains(&&field.name.schema));
    splice(sql, own.map(|field| (field.span, field.name.name.to_string())).collect())
}

/// Those of the columns that an [`unqualified`] expression may read, in their own order.
pub(crate) fn columns_read<'a>(sql: &str, columns: impl Iterator<Item = &'a Ident>) -> Vec<Ident> {
    let tokens = significant(sql);
    let values = places(&tokens).filter(|(before, _, after)| {
        !is_last(before, &["."]) && !ends_with(before, &[":", ":"]) && !is_next(after, &["(", "."])
    });
    let names: Vec<Ident> = values.filter_map(|(_, token, _)| token.ident()).collect();
    columns.filter(|column| names.contains(column)).cloned().collect()
}

/// Whether an [`unqualified`] expression is the column and nothing but casts of it.
pub(crate) fn only_casts(sql: &str, column: &Ident) -> bool {
    let (mut has_column, tokens) = (false, significant(sql));
    let is_number = |token: &Token<'_>| matches!(token.kind, TokenKind::Literal { kind: LiteralKind::Int { .. } });
    for (_, token, after) in places(&tokens) {
        let is_allowed = match token.ident() {
            Some(name) if !has_column && name == *column => !std::mem::replace(&mut has_column, true),
            Some(name) if !has_column => CAST_WORDS.contains(&name.as_str()),
            // What follows the column names types and collations.
            Some(_) => !token.is_any(&OPERATORS),
            None if token.is("[") => is_next(after, &["]"]),
            None => token.is_any(&["(", ")", ":", ".", ",", "]"]) || (has_column && is_number(token)),
        };
        let selects_field = token.is(")") && is_next(after, &["."]);
        if !is_allowed || selects_field {
            return false;
        }
    }
    has_column
}

/// Whether an [`unqualified`] expression is the column itself. An integer stays the same through casts to other integers.
pub(crate) fn is_bare_column(sql: &str, column: &Ident, is_integer: bool) -> bool {
    const INTEGERS: [&str; 7] = ["smallint", "int2", "integer", "int", "int4", "bigint", "int8"];
    let is_column = |token: &Token<'_>| token.ident().as_ref() == Some(column);
    let is_inert = |token: &Token<'_>| token.is_any(&["(", ")", ":"]) || (is_integer && token.is_any(&INTEGERS));
    stream(sql).filter(is_column).count() == 1 && stream(sql).all(|token| is_column(&token) || is_inert(&token))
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
