//! Reads from the tokens of an expression, or of a routine's body, what it calls, reads and does.

use std::collections::BTreeSet;
use std::ops::Range;

use super::lex::{Token, ends_with, is_last, is_next, path_at, places, significant, starts_with};
use super::{Ident, Path};

/// The words that begin a statement of SQL or PL/pgSQL which only computes, reads or reports.
const COMPUTING: &str = "; ( < # assert atomic begin case close continue declare else elseif elsif end exception exit \
    fetch for foreach get if loop move null open perform raise return select table values when while with";
/// The functions whose arguments are separated by `FROM`.
const TAKING_FROM: [&str; 4] = ["extract", "overlay", "substring", "trim"];
const AFTER_FROM: [&str; 8] = [";", "group", "having", "into", "loop", "order", "select", "where"];

pub(crate) struct Source<'a>(Vec<Token<'a>>);

/// A sequence that some code draws from or sets.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SequenceUse {
    Named(Ident),
    /// The code works the name out when it runs.
    Any,
}

impl<'a> Source<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(significant(text))
    }

    /// The names that a list of arguments follows, other than those of tables with their columns.
    pub fn calls(&self) -> BTreeSet<Ident> {
        let calls = places(&self.0).filter(|(before, _, after)| {
            is_next(after, &["("]) && !is_last(before, &["index", "into", "references", "table"])
        });
        calls.filter_map(|(_, name, _)| name.ident()).collect()
    }

    /// The names of the objects that its `CREATE` statements make.
    pub fn declared(&self) -> Vec<Ident> {
        let made = places(&self.0).filter(|(before, ..)| is_last(before, &["create"]));
        made.filter_map(|(.., after)| Some(path_at(after)?.0.name)).collect()
    }

    pub fn sequences(&self) -> BTreeSet<SequenceUse> {
        let calls = places(&self.0).filter(|(_, name, _)| name.is_any(&["currval", "lastval", "nextval", "setval"]));
        let sequence = |after: &[Token<'_>]| {
            let [_, argument, end, ..] = after else { return None };
            let text = argument.body().filter(|_| end.is_any(&[")", ",", ":"]))?;
            significant(&text).last()?.ident()
        };
        let calls = calls.filter(|(.., after)| is_next(after, &["("]));
        calls.map(|(.., after)| sequence(after).map_or(SequenceUse::Any, SequenceUse::Named)).collect()
    }

    /// The names that stand where a query takes a relation.
    pub fn relations(&self) -> Vec<Path> {
        self.placed_relations().into_iter().map(|(path, _)| path).collect()
    }

    pub fn placed_relations(&self) -> Vec<(Path, Range<usize>)> {
        #[derive(Clone, Copy, Default)]
        struct Brackets {
            takes_from: bool,
            is_in_from: bool,
        }
        let (mut relations, mut expects_relation) = (Vec::new(), false);
        let (mut current, mut outer) = (Brackets::default(), Vec::new());
        for (before, token, _) in places(&self.0) {
            let is_in_place = std::mem::take(&mut expects_relation);
            if token.is("(") {
                outer.push(current);
                current = Brackets { takes_from: is_last(before, &TAKING_FROM), is_in_from: is_in_place };
                expects_relation = is_in_place;
            } else if token.is(")") {
                current = outer.pop().unwrap_or_default();
            } else if token.is("from") {
                expects_relation = !current.takes_from && !is_last(before, &["distinct"]);
                current.is_in_from |= expects_relation;
            } else if token.is_any(&["join", "only", "table"]) || (token.is(",") && current.is_in_from) {
                expects_relation = true;
            } else if token.is_any(&AFTER_FROM) {
                current.is_in_from = false;
            } else if is_in_place && let Some((path, after)) = self.0.get(before.len()..).and_then(path_at) {
                let end = self.0.get(self.0.len() - after.len() - 1).map_or(token.end(), Token::end);
                relations.extend((!is_next(after, &["("])).then_some((path, token.start..end)));
            }
        }
        relations
    }

    /// The types of a PL/pgSQL body's variables and casts. What is inside a string, as for `EXECUTE`, does not count.
    pub fn types(&self) -> Vec<Path> {
        let mut types = Vec::new();
        let mut is_declaring = false;
        // For each open parenthesis, whether it is that of a `CAST`.
        let mut parentheses = Vec::new();
        for (before, token, _) in places(&self.0) {
            if token.is_any(&["declare", "begin"]) {
                is_declaring = token.is("declare");
            } else if token.is("(") {
                parentheses.push(is_last(before, &["cast"]));
            } else if token.is(")") {
                parentheses.pop();
            } else if let Some((path, after)) = self.0.get(before.len()..).and_then(path_at) {
                let is_in_cast = parentheses.last() == Some(&true);
                let is_cast = ends_with(before, &[":", ":"]) || (is_in_cast && ends_with(before, &["as"]));
                let is_declared = is_declaring && ends_with_variable(before) && !starts_with(after, &["%", "type"]);
                let has_suffix = starts_with(after, &["[", "]"]) || starts_with(after, &["%", "rowtype"]);
                if (is_cast || is_declared || has_suffix) && !ends_with(before, &["."]) {
                    types.push(path);
                }
            }
        }
        types
    }

    /// The first word of the first statement in a body that is not known only to compute, read or report.
    pub fn command(&self) -> Option<String> {
        self.commands().first().map(|(verb, _)| verb.to_uppercase())
    }

    pub fn commits(&self) -> bool {
        self.commands().iter().any(|(verb, next)| verb == "commit" && [";", "and"].contains(&next.as_str()))
    }

    /// Whether it reads only the catalog, and makes nothing but types, roles and schemas, as a guard against a second
    /// run does. The catalogs that describe tables do not count, since a copy changes those.
    pub fn only_declares(&self) -> bool {
        const CATALOGS: [&str; 6] = ["pg_authid", "pg_namespace", "pg_roles", "pg_type", "pg_user", "schemata"];
        let declares = |(verb, object): &(String, String)| {
            verb == "create" && ["domain", "role", "schema", "type", "user"].contains(&object.as_str())
        };
        self.commands().iter().all(declares)
            && self.relations().iter().all(|path| CATALOGS.contains(&path.name.as_str()))
    }

    /// The first two words, in lower case, of each statement that is not known only to compute, read or report.
    fn commands(&self) -> Vec<(String, String)> {
        let (mut is_start, mut is_declaring, mut open_cases) = (true, false, 0_usize);
        let mut commands = Vec::new();
        for (before, token, after) in places(&self.0) {
            // These can also stand in the middle of a query or a loop.
            let is_inner = token.is_any(&["execute", "insert", "update"])
                || (token.is_any(&["delete", "merge"]) && is_next(after, &["from", "into"]));
            let is_known =
                COMPUTING.split_whitespace().any(|word| token.is(word)) || is_next(after, &[":", "=", ".", "["]);
            if (is_inner && !is_last(before, &["."])) || (is_start && !is_declaring && !is_known) {
                commands.push((token.text.to_lowercase(), after.first().map_or("", |next| next.text).to_lowercase()));
            }
            let is_closing = is_last(before, &["end"]);
            if token.is_any(&["declare", "begin"]) {
                is_declaring = token.is("declare");
            } else if token.is("case") && !is_start && !is_closing {
                open_cases += 1;
            } else if token.is("end") {
                open_cases = open_cases.saturating_sub(1);
            }
            is_start = token.is_any(&[";", "atomic", "begin"])
                || (token.is("loop") && !is_closing)
                || (token.is_any(&["then", "else"]) && open_cases == 0);
        }
        commands
    }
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
    use crate::sql::list;

    #[test]
    fn a_relation_is_found_wherever_a_query_takes_one() {
        for (body, expected) in [
            ("SELECT n * r FROM rate", r#""rate""#),
            ("SELECT r FROM shop.public.rate", r#""public"."rate""#),
            (
                r#"select 1 from unnest(a) u, s."Day rates" join (b cross join only c) on true"#,
                r#""s"."Day rates", "b", "c""#,
            ),
            ("x := (SELECT max(r) FROM (TABLE a) q, b WHERE f(y, z));", r#""a", "b""#),
            ("SELECT extract(year FROM day), a IS DISTINCT FROM b, trim(x from y)", ""),
        ] {
            assert_eq!(list(Source::new(body).relations()), expected, "{body}");
        }
    }

    #[test]
    fn only_statements_that_compute_are_no_commands() {
        let computing = "DECLARE x int := CASE WHEN a THEN b ELSE c END; BEGIN <<l>> FOR i IN 1..2 LOOP x := x + 1; END LOOP l;
            CASE x WHEN 1 THEN r.f = delete(h, 'k'); ELSE PERFORM 1; END CASE; RETURN x; EXCEPTION WHEN OTHERS THEN RETURN NULL; END";
        assert_eq!(Source::new(computing).command(), None);
        for (body, command) in [
            ("BEGIN IF a THEN truncate t; END IF; END", "TRUNCATE"),
            ("BEGIN x := CASE WHEN a THEN b END; SET TimeZone = utc; END", "SET"),
            ("WITH gone AS (DELETE FROM t RETURNING 1) SELECT 1", "DELETE"),
            ("BEGIN RETURN QUERY EXECUTE q; END", "EXECUTE"),
        ] {
            assert_eq!(Source::new(body).command().as_deref(), Some(command));
        }
    }

    #[test]
    fn a_sequence_is_known_only_by_a_constant_name() {
        let found = Source::new("nextval('app.S'::regclass) + setval('a' || b, 1)").sequences();
        assert_eq!(found, BTreeSet::from([SequenceUse::Named(Ident::new("s")), SequenceUse::Any]));
        assert_eq!(Source::new("nextval($$s$$)").sequences(), BTreeSet::from([SequenceUse::Named(Ident::new("s"))]));
    }

    fn names_t(source: &str) -> bool {
        Source::new(source).types().iter().any(|path| path.name.as_str() == "t")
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
