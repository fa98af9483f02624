//! Makes deparsed SQL parse back to the very tree that it was printed from.
//!
//! The parser simplifies two shapes that the server itself prints. The result means the same, but
//! `pg_dump` would show the difference. A cast to the type that a term already has leaves no trace
//! in the tree, and stops both simplifications.

use super::lex::{Token, significant, splice};

pub(crate) fn preserve_shape(sql: &str) -> String {
    let tokens = significant(sql);
    let mut edits = Vec::new();
    // For each open bracket, the AND or OR that joins its terms.
    let mut joiners: Vec<Option<&Token<'_>>> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let mut cast = |kind: &str| edits.push((token.end()..token.end(), format!("::{kind}")));
        if token.is("(") {
            joiners.push(None);
        } else if let (true, Some(joiner)) = (token.is_any(&["and", "or"]), joiners.last_mut()) {
            *joiner = Some(token);
        } else if token.is(")") {
            // `a BETWEEN 1 AND 2 AND b` prints as `((… AND …) AND b)`, which the parser flattens.
            let inner = joiners.pop().flatten();
            if inner.zip(tokens.get(index + 1)).is_some_and(|(inner, next)| next.is(inner.text)) {
                cast("boolean");
            }
        } else if index >= 1 && spells(&tokens[index - 1..], "varying ] ) : : text [ ]") {
            // `v IN ('a', 'b')` prints as `(ARRAY[…])::text[]`, whose cast the parser moves inside.
            cast("character varying[]");
        }
    }
    splice(sql, edits)
}

fn spells(tokens: &[Token<'_>], words: &str) -> bool {
    let mut tokens = tokens.iter();
    words.split(' ').all(|word| tokens.next().is_some_and(|token| token.is(word)))
}

#[cfg(test)]
mod tests {
    use super::preserve_shape;

    #[test]
    fn casts_go_only_where_the_parser_would_simplify() {
        assert_eq!(preserve_shape("(((a) AND (b)) AND ((c) OR (d)))"), "(((a) AND (b))::boolean AND ((c) OR (d)))");
        assert_eq!(
            preserve_shape("(ARRAY['a'::character varying])::text[]"),
            "(ARRAY['a'::character varying]::character varying[])::text[]"
        );
    }
}
