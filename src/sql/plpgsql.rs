//! Reads the two forms of PL/pgSQL that stand for plain SQL: a `DO` block that only guards statements, and a trigger
//! that only sets columns of its row. Anything else in a body makes it unreadable.

use super::lex::{Tokens, covered, is_next, outermost, places, significant, splice, starts_with};
use super::row_write::{split_at_word, strip};
use super::{Ident, Path, Source, Statement, Verb, parse};

/// The errors that say no more than that an object is there already, or is missing.
const HARMLESS: [(&str, &str); 8] = [
    ("duplicate_column", "42701"),
    ("duplicate_function", "42723"),
    ("duplicate_object", "42710"),
    ("duplicate_schema", "42P06"),
    ("duplicate_table", "42P07"),
    ("undefined_column", "42703"),
    ("undefined_object", "42704"),
    ("undefined_table", "42P01"),
];

/// One of a body's statements, or a choice between two lists of them.
#[derive(Debug, Clone)]
pub(crate) enum Branch<T> {
    Plain(T),
    If { condition: String, then: Vec<Self>, otherwise: Vec<Self> },
}

/// A `DO` block that does nothing but choose which of some plain statements run.
#[derive(Debug, Clone)]
pub(crate) struct Guarded {
    pub body: Vec<Branch<Statement>>,
    /// The SQLSTATEs at which it undoes its statements, and goes on.
    pub swallows: Vec<&'static str>,
}

/// A statement of a trigger.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stamp {
    /// Gives a column of `NEW` a value.
    Set(Ident, String),
    ReturnNew,
}

impl<T> Branch<T> {
    /// Every statement and every condition, whichever way the choices go.
    pub fn flatten(all: &[Self]) -> (Vec<&T>, Vec<&str>) {
        let (mut statements, mut conditions) = (Vec::new(), Vec::new());
        for branch in all {
            match branch {
                Self::Plain(statement) => statements.push(statement),
                Self::If { condition, then, otherwise } => {
                    conditions.push(condition.as_str());
                    for (inner, nested) in [Self::flatten(then), Self::flatten(otherwise)] {
                        statements.extend(inner);
                        conditions.extend(nested);
                    }
                }
            }
        }
        (statements, conditions)
    }
}

impl Statement {
    pub fn guarded(&self) -> Option<Guarded> {
        let source = self.plpgsql_body()?;
        let tokens = significant(&source);
        let plain = |tokens: Tokens<'_, '_>| {
            let statement = parse(covered(&source, tokens)?, None).ok()?.pop()?;
            let is_plain = statement.verb.defines() || statement.verb.annotates() || statement.verb.is_dml();
            (is_plain && statement.understood && outermost(tokens, "returning").next().is_none())
                .then(|| Self { location: self.location.clone(), ..statement })
        };
        let (body, rest) =
            branches(&source, strip(&tokens, "begin").1, &plain).filter(|_| is_next(&tokens, &["begin"]))?;
        let (swallows, rest) = handlers(rest)?;
        let (statements, conditions) = Branch::flatten(&body);
        let can_be_tried = conditions.is_empty() && statements.iter().all(|statement| !statement.verb.is_dml());
        (is_end(rest) && (swallows.is_empty() || can_be_tried)).then_some(Guarded { body, swallows })
    }

    /// The statements that it may run, if it is a [`Guarded`] block.
    pub fn guarded_statements(&self) -> Vec<Self> {
        let guarded = (self.verb == Verb::Do).then(|| self.guarded()).flatten();
        guarded.map(|guarded| Branch::flatten(&guarded.body).0.into_iter().cloned().collect()).unwrap_or_default()
    }

    /// Whether it is a [`Guarded`] block that may run DDL which takes the longer, the more rows a table has.
    pub fn guards_slow_ddl(&self) -> bool {
        self.guarded_statements().iter().any(Self::may_read_rows)
    }
}

/// The statements of a trigger's function, if all that it does is set columns of `NEW` and return that.
pub(crate) fn stamps(source: &str) -> Option<Vec<Branch<Stamp>>> {
    let tokens = significant(source);
    let plain = |tokens: Tokens<'_, '_>| match tokens {
        [verb, row] if verb.is("return") && row.is("new") => Some(Stamp::ReturnNew),
        [row, dot, column, rest @ ..] if row.is("new") && dot.is(".") => {
            let (true, value) = strip(strip(rest, ":").1, "=") else { return None };
            Some(Stamp::Set(column.ident()?, covered(source, value)?.to_owned()))
        }
        _ => None,
    };
    let (true, body) = strip(strip(&tokens, "declare").1, "begin") else { return None };
    branches(source, body, &plain).filter(|(_, rest)| is_end(rest)).map(|(body, _)| body)
}

/// Reads statements up to the word that ends their list, and returns the tokens from that word on.
fn branches<'a, 'b, T>(
    source: &str,
    mut tokens: Tokens<'a, 'b>,
    plain: &impl Fn(Tokens<'_, '_>) -> Option<T>,
) -> Option<(Vec<Branch<T>>, Tokens<'a, 'b>)> {
    let mut body = Vec::new();
    while !is_next(tokens, &["end", "else", "elsif", "exception"]) {
        if let (true, rest) = strip(tokens, "if") {
            let (branch, rest) = choice(source, rest, plain)?;
            body.push(branch);
            tokens = rest.get(3..).filter(|_| starts_with(rest, &["end", "if", ";"]))?;
        } else {
            let (statement, rest) = split_at_word(tokens, ";");
            if !does_nothing(statement) {
                body.push(Branch::Plain(plain(statement)?));
            }
            tokens = rest?;
        }
    }
    Some((body, tokens))
}

/// Reads from after an `IF` or `ELSIF` up to the `END IF`.
fn choice<'a, 'b, T>(
    source: &str,
    tokens: Tokens<'a, 'b>,
    plain: &impl Fn(Tokens<'_, '_>) -> Option<T>,
) -> Option<(Branch<T>, Tokens<'a, 'b>)> {
    let (condition, rest) = split_at_word(tokens, "then");
    let (then, rest) = branches(source, rest?, plain)?;
    let (otherwise, rest) = match rest.split_first()? {
        (word, rest) if word.is("else") => branches(source, rest, plain)?,
        (word, rest) if word.is("elsif") => choice(source, rest, plain).map(|(next, rest)| (vec![next], rest))?,
        _ => (Vec::new(), rest),
    };
    Some((Branch::If { condition: covered(source, condition)?.to_owned(), then, otherwise }, rest))
}

/// The SQLSTATEs of an `EXCEPTION` section whose handlers do nothing, and the tokens after it.
fn handlers<'a, 'b>(tokens: Tokens<'a, 'b>) -> Option<(Vec<&'static str>, Tokens<'a, 'b>)> {
    let (mut rest, mut codes) = (strip(tokens, "exception").1, Vec::new());
    while let (true, handler) = strip(rest, "when") {
        let (names, statements) = split_at_word(handler, "then");
        for name in names.iter().filter(|name| !name.is("or")) {
            codes.push(HARMLESS.iter().find(|(known, _)| name.is(known))?.1);
        }
        rest = statements?;
        while let (statement, Some(after)) = split_at_word(rest, ";")
            && does_nothing(statement)
        {
            rest = after;
        }
    }
    Some((codes, rest))
}

fn does_nothing(statement: Tokens<'_, '_>) -> bool {
    match statement {
        [null] => null.is("null"),
        [raise, level, message] => {
            raise.is("raise") && level.is_any(&["notice", "info", "log"]) && message.body().is_some()
        }
        _ => false,
    }
}

fn is_end(tokens: Tokens<'_, '_>) -> bool {
    is_next(tokens, &["end"]) && tokens.iter().skip(1).all(|token| token.is(";"))
}

/// A trigger's expression as plain SQL. `field` gives a column of `NEW`, if its first argument is true, or of `OLD`.
/// Without a column, it gives the list of all.
pub(crate) fn without_trigger_variables(
    expression: &str,
    mut field: impl FnMut(bool, Option<&Ident>) -> Option<String>,
) -> Option<String> {
    let (tokens, mut edits) = (significant(expression), Vec::new());
    for (_, token, after) in places(&tokens).filter(|(before, ..)| before.last().is_none_or(|last| !last.is("."))) {
        let (is_new, is_row) = (token.is("new"), token.is_any(&["new", "old"]));
        edits.push(match after {
            _ if token.is("tg_op") => (token.span(), "'UPDATE'::pg_catalog.text".to_owned()),
            _ if !is_row => continue,
            [dot, star, ..] if dot.is(".") && star.is("*") => {
                (token.start..star.end(), format!("ROW({})", field(is_new, None)?))
            }
            [dot, column, ..] if dot.is(".") => (token.start..column.end(), field(is_new, Some(&column.ident()?))?),
            _ => (token.span(), format!("ROW({})", field(is_new, None)?)),
        });
    }
    Source::new(expression).relations().is_empty().then(|| splice(expression, edits))
}

/// The condition in the `WHEN` clause of a trigger's definition, as the server prints it.
pub(crate) fn trigger_condition(definition: &str) -> Option<&str> {
    let tokens = significant(definition);
    covered(definition, split_at_word(split_at_word(&tokens, "when").1?, "execute").0)
}

/// `query` with what `view` gives in the place of each relation that it reads, or `None` if that gives nothing for one.
pub(crate) fn with_relations(query: &str, view: impl Fn(&Path) -> Option<String>) -> Option<String> {
    const AFTER_A_RELATION: [&str; 13] = [
        "where", "join", "inner", "left", "cross", "natural", "on", "using", "group", "order", "limit", "union",
        "having",
    ];
    let (tokens, mut edits) = (significant(query), Vec::new());
    for (path, span) in Source::new(query).placed_relations() {
        let next = tokens.iter().find(|token| token.start >= span.end);
        let has_alias = next.is_some_and(|next| next.ident().is_some() && !next.is_any(&AFTER_A_RELATION));
        edits.push((
            span,
            format!("({}) {}", view(&path)?, if has_alias { String::new() } else { path.name.to_string() }),
        ));
    }
    Some(splice(query, edits))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guarded(body: &str) -> Option<(usize, usize, Vec<&'static str>)> {
        let guarded = parse(&format!("DO $$ {body} $$"), None).unwrap()[0].guarded()?;
        let (statements, conditions) = Branch::flatten(&guarded.body);
        Some((statements.len(), conditions.len(), guarded.swallows))
    }

    #[test]
    fn a_block_is_guarded_only_if_all_of_it_is_known() {
        let nested = "BEGIN IF EXISTS (SELECT CASE WHEN a THEN 1 END) THEN DROP TABLE a; ELSIF b THEN RAISE NOTICE 'x';
            ELSE IF c THEN UPDATE t SET n = CASE WHEN d THEN 1 END; END IF; END IF; END;";
        assert_eq!(guarded(nested), Some((2, 3, Vec::new())));
        let swallowing =
            "BEGIN ALTER TABLE t ADD n int; EXCEPTION WHEN duplicate_column OR duplicate_object THEN null; END";
        assert_eq!(guarded(swallowing), Some((1, 0, vec!["42701", "42710"])));
        for body in [
            "DECLARE n int; BEGIN DROP TABLE a; END",
            "BEGIN EXECUTE 'DROP TABLE a'; END",
            "BEGIN IF a THEN RAISE 'stop'; END IF; END",
            "BEGIN DROP TABLE a; EXCEPTION WHEN OTHERS THEN NULL; END",
            "BEGIN DROP TABLE a; EXCEPTION WHEN undefined_table THEN DROP TABLE b; END",
            "BEGIN DELETE FROM a RETURNING n INTO m; END",
            "BEGIN IF a THEN",
        ] {
            assert_eq!(guarded(body), None, "{body}");
        }
    }

    #[test]
    fn a_trigger_is_read_only_if_it_sets_nothing_but_its_row() {
        assert!(
            stamps("BEGIN IF NEW IS DISTINCT FROM OLD THEN NEW.at := now(); END IF; new.n = 1; RETURN NEW; END;")
                .is_some()
        );
        for body in
            ["BEGIN RETURN NULL; END", "BEGIN PERFORM f(); RETURN NEW; END", "BEGIN NEW.a[1] := 2; RETURN NEW; END"]
        {
            assert!(stamps(body).is_none(), "{body}");
        }
    }
}
