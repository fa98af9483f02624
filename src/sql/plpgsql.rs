//! Finds the names that PL/pgSQL source uses as types.

use super::Path;
use super::lex::{Token, ends_with, is_last, significant, starts_with};

/// The types of its variables and casts. What is inside a string, as for `EXECUTE`, does not count.
pub(crate) fn type_mentions(source: &str) -> Vec<Path> {
    let tokens = significant(source);
    let mut mentions = Vec::new();
    let mut is_declaring = false;
    // For each open parenthesis, whether it is that of a `CAST`.
    let mut parentheses = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let (before, rest) = tokens.split_at(index);
        if token.is_any(&["declare", "begin"]) {
            is_declaring = token.is("declare");
        } else if token.is("(") {
            parentheses.push(is_last(before, &["cast"]));
        } else if token.is(")") {
            parentheses.pop();
        } else if let Some((path, after)) = leading_path(rest) {
            let is_in_cast = parentheses.last() == Some(&true);
            let is_cast = ends_with(before, &[":", ":"]) || (is_in_cast && ends_with(before, &["as"]));
            let is_declared = is_declaring && ends_with_variable(before) && !starts_with(after, &["%", "type"]);
            let has_suffix = starts_with(after, &["[", "]"]) || starts_with(after, &["%", "rowtype"]);
            if (is_cast || is_declared || has_suffix) && !ends_with(before, &["."]) {
                mentions.push(path);
            }
        }
    }
    mentions
}

/// The dotted name with which the tokens begin, and what follows it.
fn leading_path<'a, 'b>(tokens: &'a [Token<'b>]) -> Option<(Path, &'a [Token<'b>])> {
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

/// Whether a declaration has come as far as its type.
fn ends_with_variable(tokens: &[Token<'_>]) -> bool {
    match tokens {
        [.., constant] if constant.is("constant") => true,
        [.., start, variable] => start.is_any(&["declare", ";"]) && variable.ident().is_some(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_t(source: &str) -> bool {
        type_mentions(source).iter().any(|path| path.name.as_str() == "t")
    }

    #[test]
    fn declarations_and_casts_name_a_type() {
        for source in [
            "DECLARE a t[]; BEGIN END",
            "DECLARE n int; a public.T; BEGIN END",
            "DECLARE a CONSTANT \"t\" := NULL; BEGIN END",
            "DECLARE a t ARRAY; BEGIN END",
            "DECLARE a t%ROWTYPE; BEGIN END",
            "BEGIN DECLARE a t NOT NULL DEFAULT f(); BEGIN END; END",
            "BEGIN RETURN NULL::public.t; END",
            "BEGIN RETURN CAST(ROW(1, 2) AS t); END",
        ] {
            assert!(names_t(source), "{source}");
        }
    }

    #[test]
    fn queries_of_a_table_name_no_type() {
        for source in [
            "BEGIN NULL; TRUNCATE t; UPDATE t SET n = 1; INSERT INTO t SELECT * FROM t; END",
            "BEGIN RETURN (SELECT count(*) FROM u AS t); END",
            "DECLARE t int; n t.n%TYPE; c CURSOR FOR SELECT * FROM t; BEGIN END",
            "BEGIN EXECUTE 'SELECT NULL::t'; /* a t[] */ END",
        ] {
            assert!(!names_t(source), "{source}");
        }
    }
}
