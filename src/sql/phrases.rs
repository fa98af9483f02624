//! Finds a few phrases in SQL without parsing it.

use std::ops::Range;

use super::row_change::path_at;
use super::{Ident, Path, Token, significant};

/// Where an expression reads the time at which its transaction or statement began.
pub(crate) fn clock_readings(expression: &str) -> Vec<Range<usize>> {
    const CALLS: [&str; 3] = ["now", "transaction_timestamp", "statement_timestamp"];
    const KEYWORDS: [&str; 5] = ["current_timestamp", "current_date", "current_time", "localtimestamp", "localtime"];
    let tokens = significant(expression);
    let reading = |index: usize| {
        let (before, [word, after @ ..]) = tokens.split_at_checked(index)? else { return None };
        let start = match before {
            [.., schema, dot] if dot.is(".") => schema.is("pg_catalog").then_some(schema.start)?,
            _ => word.start,
        };
        match after {
            [open, close, ..] if word.is_any(&CALLS) && open.is("(") && close.is(")") => Some(start..close.end()),
            [open, _, close, ..] if word.is_any(&KEYWORDS) && open.is("(") && close.is(")") => Some(start..close.end()),
            _ => word.is_any(&KEYWORDS).then(|| start..word.end()),
        }
    };
    (0..tokens.len()).filter_map(reading).collect()
}

/// The name that follows the first `CONSTRAINT`, and where it stands.
pub(crate) fn constraint_name(sql: &str) -> Option<(Ident, Range<usize>)> {
    let name = significant(sql).into_iter().skip_while(|token| !token.is("constraint")).nth(1)?;
    Some((name.ident()?, name.start..name.end()))
}

/// The relations that string constants name, as in `nextval('s')` and `'t'::regclass`, each with where it stands.
pub(crate) fn relation_constants(sql: &str) -> Vec<(Path, Range<usize>)> {
    let tokens = significant(sql);
    let constant = |(index, token): (usize, &Token<'_>)| {
        let (before, rest) = tokens.split_at(index);
        let is_drawn =
            matches!(before, [.., call, open] if call.is_any(&["currval", "nextval", "setval"]) && open.is("("));
        let is_cast = matches!(rest, [_, colon, _, kind, ..] if colon.is(":") && kind.is("regclass"));
        let text = token.string().filter(|_| is_drawn || is_cast)?;
        Some((path_at(&significant(&text))?.0, token.start..token.end()))
    };
    tokens.iter().enumerate().filter_map(constant).collect()
}

/// Whether two texts differ only in spacing, comments, quoting and the case of unquoted words.
pub(crate) fn same_words(first: &str, second: &str) -> bool {
    let (first, second) = (significant(first), significant(second));
    first.len() == second.len()
        && first.iter().zip(&second).all(|(a, b)| a.text == b.text || (a.ident().is_some() && a.ident() == b.ident()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_clock_functions_count() {
        let sql = "coalesce(t.now, NOW(), app.now(), pg_catalog.now(), localtime(3), current_date, 'now()', \"now\")";
        let found: Vec<_> = clock_readings(sql).into_iter().map(|span| &sql[span]).collect();
        assert_eq!(found, ["NOW()", "pg_catalog.now()", "localtime(3)", "current_date"]);
    }
}
