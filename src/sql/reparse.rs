//! Makes deparsed SQL parse back to the very tree that it was printed from.
//!
//! The parser changes some shapes that the server itself prints. The result means the same, but
//! `pg_dump` would show the difference. Each is kept by a phrase that leaves no trace in the tree,
//! such as a cast to the type that a term already has.

use super::Ident;
use super::lex::{Token, significant, splice, split_at_commas};

/// What may follow the list of a `SELECT`.
const AFTER_TARGETS: [&str; 16] = [
    ";",
    "from",
    "where",
    "group",
    "having",
    "window",
    "union",
    "intersect",
    "except",
    "order",
    "limit",
    "offset",
    "fetch",
    "for",
    "on",
    "returning",
];

/// `type_of` gives the type of a column that `sql` may name without its table.
pub(crate) fn preserve_shape(sql: &str, type_of: &dyn Fn(&Ident) -> Option<String>) -> String {
    let tokens = significant(sql);
    let phrases = [nested_junctions(&tokens), cast_arrays(&tokens, type_of), nameless_constants(&tokens)].concat();
    splice(sql, phrases.into_iter().map(|(place, phrase)| (place..place, phrase)))
}

/// `a BETWEEN 1 AND 2 AND b` prints as `((… AND …) AND b)`, which the parser flattens.
fn nested_junctions(tokens: &[Token<'_>]) -> Vec<(usize, String)> {
    let mut phrases = Vec::new();
    // For each open bracket, the AND or OR that joins its terms.
    let mut joiners: Vec<Option<&Token<'_>>> = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        if token.is("(") {
            joiners.push(None);
        } else if let (true, Some(joiner)) = (token.is_any(&["and", "or"]), joiners.last_mut()) {
            *joiner = Some(token);
        } else if token.is(")") {
            let inner = joiners.pop().flatten();
            if inner.zip(tokens.get(index + 1)).is_some_and(|(inner, next)| next.is(inner.text)) {
                phrases.push((token.end(), "::boolean".to_owned()));
            }
        }
    }
    phrases
}

/// `n IN (1, 2)` can print as `(ARRAY[1, 2])::numeric[]`, whose cast the parser moves inside.
fn cast_arrays(tokens: &[Token<'_>], type_of: &dyn Fn(&Ident) -> Option<String>) -> Vec<(usize, String)> {
    let phrase = |start: usize| {
        let [array, bracket, rest @ ..] = tokens.get(start..)? else { return None };
        (array.is("array") && bracket.is("[")).then_some(())?;
        let (elements, after) = items(rest, &[]);
        let [end, next, third, ..] = after else { return None };
        // Statistics objects are printed with fewer brackets.
        let is_bracketed = next.is(")") && tokens.get(start.checked_sub(1)?)?.is("(");
        (if is_bracketed { third } else { next }).is(":").then_some(())?;
        let types: Vec<Option<String>> = elements.iter().map(|element| element_type(element, type_of)).collect();
        Some((end.end(), format!("::{}", own_type(&types)?)))
    };
    (0..tokens.len()).filter_map(phrase).collect()
}

/// A name for the type of an array of such elements. `anyarray` fits any but one whose elements
/// share a modifier, which it would take away.
fn own_type(elements: &[Option<String>]) -> Option<String> {
    let known: Vec<&String> = elements.iter().flatten().collect();
    let first = known.first()?;
    if known.iter().any(|kind| !kind.contains('(') || kind != first) {
        return Some("anyarray".to_owned());
    }
    (known.len() == elements.len()).then(|| format!("{first}[]"))
}

/// The type of an element, as far as its text shows a modifier or the lack of one.
fn element_type(element: &[Token<'_>], type_of: &dyn Fn(&Ident) -> Option<String>) -> Option<String> {
    const UNMODIFIED: &str = "";
    let (_, cast) = items(element, &[":"]);
    match (element, cast) {
        (_, [_, _, kind @ ..]) => Some(kind.iter().map(|token| token.text).collect::<Vec<_>>().join(" ")),
        ([only], _) => match only.ident() {
            Some(column) if !only.is_any(&["true", "false"]) => type_of(&column),
            _ => Some(UNMODIFIED.to_owned()),
        },
        ([array, bracket, rest @ ..], _) if array.is("array") && bracket.is("[") => {
            element_type(items(rest, &[]).0.first()?, type_of)
        }
        // The result of an operator, which is printed in brackets.
        ([open, .., close], _) if open.is("(") && close.is(")") => Some(UNMODIFIED.to_owned()),
        _ => None,
    }
}

/// `SELECT 'a'` prints as `SELECT 'a'::text`, which the parser names after its type.
fn nameless_constants(tokens: &[Token<'_>]) -> Vec<(usize, String)> {
    let is_nameless = |target: &&[Token<'_>]| match target {
        [_, colon, ..] if colon.is(":") => !target.iter().any(|token| token.is("as")),
        _ => false,
    };
    let mut phrases = Vec::new();
    for (index, _) in tokens.iter().enumerate().filter(|(_, token)| token.is("select")) {
        let targets = match tokens.get(index + 1..).unwrap_or_default() {
            [distinct, on, _, rest @ ..] if distinct.is("distinct") && on.is("on") => {
                items(rest, &[]).1.get(1..).unwrap_or_default()
            }
            [distinct, rest @ ..] if distinct.is("distinct") => rest,
            all => all,
        };
        let nameless = items(targets, &AFTER_TARGETS).0.into_iter().filter(is_nameless);
        phrases.extend(nameless.filter_map(<[_]>::last).map(|last| (last.end(), " AS \"?column?\"".to_owned())));
    }
    phrases
}

/// The items of a list, and the tokens after it. The list goes up to the bracket that closes it, or one of `ends`.
fn items<'a>(tokens: &'a [Token<'a>], ends: &[&str]) -> (Vec<&'a [Token<'a>]>, &'a [Token<'a>]) {
    let mut depth = 0;
    let end = tokens.iter().position(|token| {
        depth += token.nesting();
        depth < 0 || (depth == 0 && token.is_any(ends))
    });
    let (list, rest) = tokens.split_at(end.unwrap_or(tokens.len()));
    (split_at_commas(list), rest)
}

#[cfg(test)]
mod tests {
    use super::preserve_shape;

    #[test]
    fn phrases_go_only_where_the_parser_would_change_the_shape() {
        let shaped = |sql| preserve_shape(sql, &|_| Some("character varying(5)".to_owned()));
        assert_eq!(shaped("(((a) AND (b)) AND ((c) OR (d)))"), "(((a) AND (b))::boolean AND ((c) OR (d)))");
        assert_eq!(shaped("(ARRAY[1, 2])::numeric[], (ARRAY[3])"), "(ARRAY[1, 2]::anyarray)::numeric[], (ARRAY[3])");
        assert_eq!(shaped("(ARRAY[a, b])::text[]"), "(ARRAY[a, b]::character varying(5)[])::text[]");
        assert_eq!(
            shaped("SELECT 'a'::text, 'b'::text AS b, c FROM t"),
            "SELECT 'a'::text AS \"?column?\", 'b'::text AS b, c FROM t"
        );
    }
}
