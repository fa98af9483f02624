//! Reads a statement that fills one table from a query on another: `INSERT … SELECT` or `CREATE TABLE … AS`.

use super::lex::{
    Tokens, covered, ends_with, is_last, is_next, outermost, outside_brackets, path_at, significant, split_at_commas,
};
use super::row_write::{in_brackets, split_at_word, strip};
use super::{Clause, Ident, ObjectKind, Path, Statement, Verb, list};

/// Outside brackets, each of these makes a row of the result depend on more than one row of the first table.
const COMBINING: [&str; 11] =
    ["distinct", "group", "having", "limit", "offset", "fetch", "union", "intersect", "except", "window", "for"];

pub(crate) struct RowMove<'a> {
    pub into: Path,
    /// The columns that it names. Without any, it fills the table's first columns.
    pub columns: Vec<Ident>,
    pub query: &'a str,
    /// Its `ON CONFLICT` and `RETURNING` clauses.
    pub ending: Option<&'a str>,
}

/// A `SELECT` whose rows each come from one row of the first table after its `FROM`, unless it calls an aggregate.
pub(crate) struct RowQuery<'a> {
    pub source: Path,
    pub items: Vec<&'a str>,
    /// All from its `FROM` on.
    pub rest: &'a str,
    /// The same up to its `WHERE` or `ORDER BY`.
    from: &'a str,
    pub is_ordered: bool,
}

impl Statement {
    /// A `CREATE … AS` in a form that reads no row.
    pub fn without_data(&self) -> String {
        let tokens = significant(&self.sql);
        let kept = tokens.len() - if ends_with(&tokens, &["with", "data"]) { 2 } else { 0 };
        match tokens.get(..kept).and_then(|kept| covered(&self.sql, kept)).filter(|_| self.fills_new_relation()) {
            Some(sql) => format!("{sql} WITH NO DATA"),
            None => self.sql.clone(),
        }
    }

    pub fn row_move(&self) -> Option<RowMove<'_>> {
        let is_new = self.is(Verb::Create, ObjectKind::Table) && self.has(Clause::AsQuery) && !self.has(Clause::NoData);
        let tokens = if is_new || self.verb == Verb::Insert { significant(&self.sql) } else { Vec::new() };
        let (into, columns, query) = if is_new {
            let query = split_at_word(&tokens, "as").1?;
            let end = query.len() - if ends_with(query, &["with", "data"]) { 2 } else { 0 };
            (self.creates.as_ref()?.path.clone(), Vec::new(), query.get(..end)?)
        } else {
            let (into, rest) = path_at(tokens.get(2..)?)?;
            let (head, query) = rest.split_at(outermost(rest, "select").next()?);
            (into, named_columns(head)?, query)
        };
        let is_ending = |(place, _): &(usize, _)| match query.get(*place..) {
            Some([on, conflict, ..]) if on.is("on") && conflict.is("conflict") => true,
            rest => rest.is_some_and(|rest| is_next(rest, &["returning"])),
        };
        let (query, ending) =
            query.split_at(outside_brackets(query).find(is_ending).map_or(query.len(), |(place, _)| place));
        let query = in_brackets(query).filter(|_| outside_brackets(query).count() == 1).unwrap_or(query);
        Some(RowMove { into, columns, query: covered(&self.sql, query)?, ending: covered(&self.sql, ending) })
    }
}

/// The column list among the tokens between an INSERT's table and its `SELECT`, unless other things stand there.
fn named_columns(head: Tokens<'_, '_>) -> Option<Vec<Ident>> {
    let (head, overriding) = split_at_word(head, "overriding");
    if overriding.is_some_and(|kind| !is_next(kind, &["system"])) {
        return None;
    }
    let head = if is_next(head, &["as"]) { head.get(2..)? } else { head };
    if head.is_empty() {
        return Some(Vec::new());
    }
    let name = |column: Tokens<'_, '_>| if let [name] = column { name.ident() } else { None };
    split_at_commas(in_brackets(head)?).into_iter().map(name).collect()
}

impl<'a> RowQuery<'a> {
    /// A query that says whether it calls an aggregate. Nothing else gives a row where it has read none.
    pub fn has_aggregate(&self) -> String {
        format!("SELECT EXISTS (SELECT {}\n {}\n WHERE false)", list(&self.items), self.from)
    }

    pub fn read(query: &'a str) -> Option<Self> {
        let tokens = significant(query);
        let (true, body) = strip(&tokens, "select") else { return None };
        let is_comparison = |place: usize| is_last(body.split_at(place).0, &["is", "not"]);
        let combines = outside_brackets(body).any(|(place, token)| token.is_any(&COMBINING) && !is_comparison(place));
        let is_outer =
            body.array_windows().any(|[side, join]| side.is_any(&["right", "full"]) && join.is_any(&["join", "outer"]));
        if combines || is_outer || body.iter().any(|token| token.is_any(&["over", "tablesample"])) {
            return None;
        }
        let from = outermost(body, "from").find(|place| !is_last(body.split_at(*place).0, &["distinct"]))?;
        let (items, rest) = body.split_at(from);
        let start = rest.iter().skip(1).position(|token| !token.is_any(&["(", "only"]))? + 1;
        let (source, after) =
            path_at(rest.get(start..).filter(|first| !is_next(first, &["select", "values", "with"]))?)?;
        let items = split_at_commas(items).into_iter().map(|item| covered(query, item)).collect::<Option<_>>()?;
        let from = covered(query, split_at_word(split_at_word(rest, "order").0, "where").0)?;
        (!is_next(after, &["("])).then_some(Self {
            source,
            items,
            from,
            rest: covered(query, rest)?,
            is_ordered: outermost(rest, "order").next().is_some(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::parse;

    #[test]
    fn the_query_is_found_in_either_form() {
        for (sql, expected) in [
            (
                "INSERT INTO s.n (a, \"B\") OVERRIDING SYSTEM VALUE SELECT 1, 2 FROM t",
                r#""s"."n" ["a", "B"] SELECT 1, 2 FROM t None"#,
            ),
            (
                "insert into n select * from t join u on true on conflict do nothing",
                r#""n" [] select * from t join u on true Some("on conflict do nothing")"#,
            ),
            ("CREATE TABLE n (x) AS (SELECT a FROM t) WITH DATA", r#""n" [] SELECT a FROM t None"#),
        ] {
            let statement = parse(sql, None).unwrap().remove(0);
            let RowMove { into, columns, query, ending } = statement.row_move().unwrap();
            assert_eq!(format!("{into} [{}] {query} {ending:?}", list(columns)), expected);
        }
    }

    #[test]
    fn only_a_query_that_takes_its_first_table_row_by_row_is_read() {
        let source = |query: &str| RowQuery::read(query).map(|query| query.source.to_string());
        assert_eq!(
            source("SELECT a IS DISTINCT FROM b FROM (ONLY s.t LEFT JOIN u USING (id)) ORDER BY 1").unwrap(),
            r#""s"."t""#
        );
        for query in [
            "SELECT DISTINCT a FROM t",
            "SELECT a FROM t GROUP BY a",
            "SELECT f(rank() OVER ()) FROM t",
            "SELECT a FROM t RIGHT JOIN u ON true",
            "SELECT a FROM t UNION TABLE u",
            "SELECT a FROM (SELECT a FROM t) q",
            "SELECT a FROM unnest(x) a, t",
            "SELECT a FROM t LIMIT 5",
        ] {
            assert_eq!(source(query), None, "{query}");
        }
    }
}
