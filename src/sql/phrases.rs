//! Finds names and a few phrases in expressions and other text that is not parsed.

use std::collections::BTreeSet;
use std::ops::Range;

use super::lex::{Token, Tokens, is_last, is_next, path_at, places, significant, splice, starts_with, stream};
use super::{Ident, Path};

/// Every name and keyword of `sql`, outside strings.
pub(crate) fn names(sql: &str) -> BTreeSet<Ident> {
    stream(sql).filter_map(|token| token.ident()).collect()
}

/// The text of every token that is no name or keyword. A plain string is given without its quotes.
pub(crate) fn constants(sql: &str) -> impl Iterator<Item = String> {
    let others = stream(sql).filter(|token| token.ident().is_none());
    others.map(|token| token.string().unwrap_or_else(|| token.text.to_owned()))
}

/// `sql` with each name replaced by the one that `rename` gives for it.
pub(crate) fn with_names(sql: &str, rename: impl Fn(&Ident) -> Ident) -> String {
    let names = stream(sql).filter_map(|token| Some((token.span(), token.ident()?)));
    let renamed = names.filter(|(_, name)| rename(name) != *name);
    splice(sql, renamed.map(|(span, name)| (span, rename(&name).to_string())))
}

/// The parts of a name such as `schema.table.column`. There are none if the text is anything else.
pub(crate) fn name_parts(text: &str) -> Vec<Ident> {
    let part = |tokens: Tokens<'_, '_>| if let [name] = tokens { name.ident() } else { None };
    significant(text).split(|token| token.is(".")).map(part).collect::<Option<_>>().unwrap_or_default()
}

/// Whether the text is neither empty nor more than one statement.
pub(crate) fn is_one_phrase(sql: &str) -> bool {
    stream(sql).next().is_some() && !stream(sql).any(|token| token.is(";"))
}

/// Where the name in `word` begins, with its schema, unless that schema shows it to be the user's own.
fn start_of_builtin(before: Tokens<'_, '_>, word: &Token<'_>) -> Option<usize> {
    match before {
        [.., schema, dot] if dot.is(".") => schema.is("pg_catalog").then_some(schema.start),
        _ => Some(word.start),
    }
}

/// `sql` with another function called in place of one of the server's own.
pub(crate) fn with_calls_to(sql: &str, builtin: &str, other: &str) -> String {
    let tokens = significant(sql);
    let calls = places(&tokens).filter(|(_, word, after)| word.is(builtin) && is_next(after, &["("]));
    let spans = calls.filter_map(|(before, word, _)| Some(start_of_builtin(before, word)?..word.end()));
    splice(sql, spans.map(|span| (span, other.to_owned())))
}

/// Where an expression reads the time at which its transaction or statement began.
pub(crate) fn clock_readings(expression: &str) -> Vec<Range<usize>> {
    const CALLS: [&str; 3] = ["now", "transaction_timestamp", "statement_timestamp"];
    const KEYWORDS: [&str; 5] = ["current_timestamp", "current_date", "current_time", "localtimestamp", "localtime"];
    let tokens = significant(expression);
    let reading = |(before, word, after): (Tokens<'_, '_>, &Token<'_>, Tokens<'_, '_>)| {
        let start = start_of_builtin(before, word)?;
        match after {
            [open, close, ..] if word.is_any(&CALLS) && open.is("(") && close.is(")") => Some(start..close.end()),
            [open, _, close, ..] if word.is_any(&KEYWORDS) && open.is("(") && close.is(")") => Some(start..close.end()),
            _ => word.is_any(&KEYWORDS).then(|| start..word.end()),
        }
    };
    places(&tokens).filter_map(reading).collect()
}

/// The relations that string constants name, as in `nextval('s')` and `'t'::regclass`, each with where it stands.
pub(crate) fn relation_constants(sql: &str) -> Vec<(Path, Range<usize>)> {
    let tokens = significant(sql);
    let constants = places(&tokens).filter(|(before, _, after)| {
        let is_drawn =
            matches!(before, [.., call, open] if call.is_any(&["currval", "nextval", "setval", "to_regclass"]) && open.is("("));
        is_drawn || starts_with(after, &[":", ":", "regclass"])
    });
    constants.filter_map(|(_, token, _)| Some((path_at(&significant(&token.body()?))?.0, token.span()))).collect()
}

/// Whether a statement hands on whole rows, by `*` or by the `alias` of its table.
pub(crate) fn passes_whole_rows(sql: &str, alias: &Ident) -> bool {
    places(&significant(sql)).any(|(before, token, after)| {
        (token.is("*") && is_last(before, &[".", "select"]))
            || (token.ident().as_ref() == Some(alias) && is_next(after, &[")", ",", ":"]))
    })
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
