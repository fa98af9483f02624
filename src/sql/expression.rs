//! What an expression over one row reads, as far as its words show.

use squawk_lexer::{LiteralKind, TokenKind};

use super::lex::{OPERATORS, Token, ends_with, is_last, is_next, places, significant, splice, starts_with, stream};
use super::{Ident, qualified};

/// The words with which a cast is written or printed.
const CAST_WORDS: [&str; 7] = ["cast", "pg_catalog", "varchar", "bpchar", "bit", "varbit", "false"];

/// The expression without the names of the row before its columns.
pub(crate) fn unqualified(sql: &str, aliases: &[&Ident]) -> String {
    let own =
        qualified(sql).into_iter().filter(|field| !field.is_call_or_type && aliases.contains(&&field.name.schema));
    splice(sql, own.map(|field| (field.span, field.name.name.to_string())))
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
            Some(_) => !token.is_any(&OPERATORS) && !token.is("between"),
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

/// One value that an UPDATE assigns, or one term of its condition.
pub(crate) struct Term<'a>(Vec<Token<'a>>);

impl<'a> Term<'a> {
    pub fn new(sql: &'a str) -> Self {
        Self(significant(sql))
    }

    pub fn is_constant(&self) -> bool {
        self.names_only(&["null", "true", "false"], |_| false)
    }

    /// Whether it does no more than compare the known names with constants.
    pub fn only_compares(&self, is_known: impl Fn(Ident) -> bool) -> bool {
        self.names_only(&["and", "or", "not", "in", "between", "is", "null"], is_known)
    }

    /// Whether it is `DEFAULT`, or reads one of the columns, or the whole row that goes by `alias`.
    pub fn may_depend_on(&self, columns: &[Ident], alias: &Ident) -> bool {
        places(&self.0).any(|(_, token, after)| {
            let has_field = matches!(after, [dot, field, ..] if dot.is(".") && !field.is("*"));
            token.is("default")
                || token.ident().is_some_and(|name| columns.contains(&name) || (name == *alias && !has_field))
        })
    }

    /// Whether it begins by putting a lower bound on these columns together.
    pub fn bounds_below<'c>(&self, columns: impl Iterator<Item = &'c Ident>) -> bool {
        self.begins_with(columns, &[">"])
    }

    /// Whether it says only that these columns are not null.
    pub fn only_requires<'c>(&self, columns: impl Iterator<Item = &'c Ident>) -> bool {
        self.begins_with(columns, &["is", "not", "null"]) && !self.0.iter().any(|token| token.is_any(&["and", "or"]))
    }

    /// Whether it begins with the columns and then the phrase, apart from brackets and the names of tables.
    fn begins_with<'c>(&self, mut columns: impl Iterator<Item = &'c Ident>, phrase: &[&str]) -> bool {
        let words =
            places(&self.0).filter(|(_, token, after)| !token.is_any(&["(", ")", ",", "."]) && !is_next(after, &["."]));
        let mut words = words.map(|(_, token, _)| *token);
        columns.all(|column| words.next().and_then(|word| word.ident()).as_ref() == Some(column))
            && starts_with(&words.collect::<Vec<_>>(), phrase)
    }

    /// Whether each word is one of `keywords`, a known name, or the type of a cast.
    fn names_only(&self, keywords: &[&str], is_known: impl Fn(Ident) -> bool) -> bool {
        places(&self.0).all(|(before, token, _)| {
            is_last(before, &[":"]) || token.is_any(keywords) || token.ident().is_none_or(&is_known)
        })
    }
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
