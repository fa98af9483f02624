//! Lets a query that compares the database's name with a constant run in a database of another name.

use super::Literal;
use super::lex::{Token, covered, significant, splice};

/// The query, with `own` turned into `assumed` wherever it compares the database's name with a constant or a parameter.
/// It gives `None` if the query has no such comparison.
pub(crate) fn with_database_renamed(sql: &str, own: &str, assumed: &str) -> Option<String> {
    let tokens = significant(sql);
    if !tokens.first()?.is_any(&["select", "with", "("]) {
        return None;
    }
    let reads_views = tokens.iter().any(|token| is_named(token, |name| name == "information_schema"));
    let rename = |place: usize| {
        let span = name_at(&tokens, place, reads_views)?;
        let (before, operand, after) = (tokens.get(..span.start)?, tokens.get(span.clone())?, tokens.get(span.end..)?);
        if !leads_to_constant(after.iter()) && !leads_to_constant(before.iter().rev()) {
            return None;
        }
        let (own, assumed) = (Literal(own), Literal(assumed));
        let renamed = format!("pg_catalog.replace({}::pg_catalog.text, {own}, {assumed})", covered(sql, operand)?);
        Some((operand.first()?.start..operand.last()?.end(), renamed))
    };
    let edits = Vec::from_iter((0..tokens.len()).filter_map(rename));
    (!edits.is_empty()).then(|| splice(sql, edits))
}

fn is_named(token: &Token<'_>, is_wanted: impl Fn(&str) -> bool) -> bool {
    token.ident().is_some_and(|name| is_wanted(name.as_str()))
}

/// The tokens that stand for the database's name, with their qualifiers, if that expression has its word at `place`.
fn name_at(tokens: &[Token<'_>], place: usize, reads_views: bool) -> Option<std::ops::Range<usize>> {
    let word = tokens.get(place)?;
    let is_column = |name: &str| name == "catalog_name" || (name.ends_with("_catalog") && name != "pg_catalog");
    let length = match () {
        () if word.is("current_database") && tokens.get(place + 1)?.is("(") => 3,
        () if word.is("current_catalog") || (reads_views && is_named(word, is_column)) => 1,
        () => return None,
    };
    let qualifiers =
        tokens.get(..place)?.rchunks_exact(2).take_while(|pair| pair.last().is_some_and(|dot| dot.is(".")));
    Some(place - 2 * qualifiers.count()..place + length)
}

/// Whether these tokens, which lead away from an operand, are a comparison and then a string or a parameter.
fn leads_to_constant<'a>(tokens: impl Iterator<Item = &'a Token<'a>>) -> bool {
    const COMPARISON: [&str; 7] = ["=", "<", ">", "!", "not", "in", "like"];
    let mut tokens = tokens.peekable();
    let compares = tokens.peek().is_some_and(|first| first.is_any(&COMPARISON));
    let operand = tokens.find(|token| !token.is_any(&COMPARISON) && !token.is_any(&["(", "any", "cast"]));
    compares && operand.is_some_and(|token| token.string().is_some() || token.text.starts_with('$'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_comparison_with_a_constant_is_renamed() {
        let renamed = |condition: &str| {
            let sql =
                with_database_renamed(&format!("SELECT FROM information_schema.tables t WHERE {condition}"), "a", "b");
            Some(sql?.split_once("WHERE ")?.1.replace("pg_catalog.", ""))
        };
        assert_eq!(renamed("t.table_catalog = $1").unwrap(), "replace(t.table_catalog::text, 'a', 'b') = $1");
        assert_eq!(renamed("'b' <> current_database()").unwrap(), "'b' <> replace(current_database()::text, 'a', 'b')");
        assert_eq!(renamed("table_catalog = current_database() AND table_name = 'b'"), None);
    }
}
