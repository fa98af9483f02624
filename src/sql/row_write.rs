//! Reads a statement that can be narrowed to some rows of one table: an UPDATE, a DELETE or an `INSERT … SELECT`.

use std::ops::Range;

use super::lex::{Tokens, covered, cut_at, is_last, outermost, path_at, significant, split_at_commas, stream};
use super::{Ident, Kind, Mention, Path, RowQuery, Source, Statement, Verb};

/// As much of such a statement as it takes to narrow it. The table of an INSERT is the first that it reads.
#[derive(Debug, PartialEq)]
pub(crate) struct RowWrite<'a> {
    pub table: Path,
    span: Range<usize>,
    pub only: bool,
    /// The name by which it knows the row.
    pub alias: Ident,
    /// The columns that it sets, whole or in part. A DELETE has none.
    pub columns: Vec<Ident>,
    /// All that comes before its `WHERE`.
    pub head: &'a str,
    pub condition: Option<&'a str>,
    /// The table that an INSERT fills, and its `ON CONFLICT` clause.
    pub into: Option<(Path, &'a str)>,
    /// Whether it has a `FROM` or `USING` list, or a subquery.
    pub has_query: bool,
    pub returns: bool,
    /// Whether its condition is `CURRENT OF`.
    pub uses_cursor: bool,
    /// Its `FROM` or `USING` list.
    pub(super) joined: Option<&'a str>,
    /// What follows an UPDATE's `SET`.
    pub(super) set_list: Option<&'a str>,
}

impl RowWrite<'_> {
    /// The parts of its condition that must all hold, without the brackets around each.
    pub fn terms(&self) -> Vec<String> {
        let condition = self.condition.unwrap_or_default();
        let text = |term: Tokens<'_, '_>| covered(condition, term).map(str::to_owned);
        terms(&significant(condition)).into_iter().filter_map(text).collect()
    }

    /// Whether its new values may depend on its old ones. `derived` are the columns that the server computes from others.
    pub fn may_accumulate(&self, derived: &[Ident]) -> bool {
        // Beside another table, the condition chooses the row from which the values come.
        let text = format!("{}\n{}", self.head, self.condition.filter(|_| self.has_query).unwrap_or_default());
        let tokens = significant(&text);
        let count = |name: &Ident| tokens.iter().filter(|token| token.ident().as_ref() == Some(name)).count();
        let fields = tokens.array_windows().filter(|[row, dot, field]| {
            row.ident().as_ref() == Some(&self.alias) && dot.is(".") && field.ident().is_some()
        });
        let reads_whole_row = count(&self.alias) > fields.count() + 1;
        reads_whole_row || self.columns.iter().any(|name| count(name) > 1) || derived.iter().any(|name| count(name) > 0)
    }
}

pub(super) fn terms<'a, 'b>(tokens: Tokens<'a, 'b>) -> Vec<Tokens<'a, 'b>> {
    let (mut depth, mut in_between, mut outer, mut cuts) = (0, false, 0, Vec::new());
    for (place, token) in tokens.iter().enumerate() {
        depth += i32::from(token.is_any(&["(", "[", "case"])) - i32::from(token.is_any(&[")", "]", "end"]));
        if depth > 0 {
            continue;
        }
        if token.is_any(&["or", "select", "with", "values", "table"]) {
            return vec![tokens];
        }
        outer += 1;
        in_between |= token.is("between");
        if token.is("and") && !std::mem::take(&mut in_between) {
            cuts.push(place);
        }
    }
    match tokens {
        [open, inside @ .., _] if open.is("(") && outer == 1 => terms(inside),
        _ if cuts.is_empty() => vec![tokens],
        _ => cut_at(tokens, cuts).into_iter().flat_map(terms).collect(),
    }
}

impl Statement {
    /// Whether the user has written it to update or delete rows, in any form.
    pub fn changes_rows(&self) -> bool {
        let holds_verb = || stream(&self.sql).any(|token| token.is_any(&["update", "delete"]));
        !self.is_implied && self.verb.is_dml() && self.verb != Verb::Insert && holds_verb()
    }

    /// Whether a subquery samples a table, or has a limit and no order.
    pub fn picks_rows_by_chance(&self) -> bool {
        let count = |words: &[&str]| stream(&self.sql).filter(|token| token.is_any(words)).count();
        count(&["tablesample"]) > 0 || count(&["limit", "fetch"]) > count(&["order"])
    }

    /// The names of the relations that it mentions.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.relations.iter().map(|mention| &mention.path)
    }

    /// The table that it is about, even if it is DML.
    pub fn table(&self) -> Option<Path> {
        self.target().map(|target| target.path.clone()).or_else(|| Some(self.row_write()?.table))
    }

    /// The same statement, to be run in batches.
    pub fn in_batches(self) -> Self {
        let target = self.in_ranges().map(|write| (write.table, write.span, write.only));
        let mention = |(path, span, only)| Mention { path, span, lock: None, only, referenced: false };
        let relations = Vec::from_iter(target.map(mention));
        Self { kind: Kind::Batch, relations, ..self }
    }

    /// The same statement, to be run whole.
    pub fn at_once(self) -> Self {
        match self.kind {
            Kind::Batch => Self { kind: Kind::NotAnalysed, relations: Vec::new(), ..self },
            _ => self,
        }
    }

    /// The statement as batches would take it, if it has a form that they can.
    pub fn in_ranges(&self) -> Option<RowWrite<'_>> {
        self.row_write().or_else(|| RowWrite::of_insert(self))
    }

    /// `None` if it is no UPDATE or DELETE, or begins with `WITH`.
    pub fn row_write(&self) -> Option<RowWrite<'_>> {
        RowWrite::read(&self.sql).filter(|_| matches!(self.verb, Verb::Update | Verb::Delete))
    }
}

impl<'a> RowWrite<'a> {
    pub(super) fn read(sql: &'a str) -> Option<Self> {
        let tokens = if stream(sql).next()?.is_any(&["update", "delete"]) { significant(sql) } else { Vec::new() };
        let (rest, returning) = split_at_word(&tokens, "returning");
        let (head, condition) = split_at_word(rest, "where");
        let (target, set_list, joined) = match head {
            [verb, rest @ ..] if verb.is("update") => {
                let (target, Some(rest)) = split_at_word(rest, "set") else { return None };
                let from = outermost(rest, "from").find(|place| !is_last(rest.split_at(*place).0, &["distinct"]));
                (
                    target,
                    Some(covered(sql, rest.get(..from.unwrap_or(rest.len()))?)?),
                    from.and_then(|from| rest.get(from + 1..)),
                )
            }
            [_delete, from, rest @ ..] if from.is("from") => {
                let (target, using) = split_at_word(rest, "using");
                (target, None, using)
            }
            _ => return None,
        };
        let (only, target) = strip(target, "only");
        // Only the server can tell whether a database's name, before the schema's, is the right one.
        let (table, after) = path_at(target).filter(|(_, after)| target.len() - after.len() <= 3)?;
        let alias = match strip(strip(after, "*").1, "as").1 {
            [] => table.name.clone(),
            [alias] => alias.ident()?,
            _ => return None,
        };
        Some(RowWrite {
            span: target.first()?.start..target.get(target.len() - after.len() - 1)?.end(),
            table,
            only,
            alias,
            columns: assigned_columns(set_list.unwrap_or_default()),
            head: covered(sql, head)?,
            condition: condition.map_or(Some(None), |tokens| covered(sql, tokens).map(Some))?,
            uses_cursor: matches!(condition, Some([current, of, _]) if current.is("current") && of.is("of")),
            joined: joined.map_or(Some(None), |tokens| covered(sql, tokens).map(Some))?,
            set_list,
            has_query: joined.is_some() || tokens.iter().any(|token| token.is_any(&["select", "table"])),
            returns: returning.is_some(),
            into: None,
        })
    }

    fn of_insert(statement: &'a Statement) -> Option<Self> {
        let (sql, moved) = (statement.sql.as_str(), statement.row_move().filter(|_| statement.verb == Verb::Insert)?);
        let query = RowQuery::read(moved.query).filter(|query| !query.is_ordered)?;
        let all = significant(sql);
        let end = sql.rfind(query.rest)? + query.rest.len();
        let (own, ending) = all.split_at(all.partition_point(|token| token.start < end));
        let (head, condition) = split_at_word(own, "where");
        let from = head.get(head.partition_point(|token| token.start <= end - query.rest.len())..)?;
        let (only, target) = strip(from, "only");
        let (table, after) = path_at(target)?;
        let alias =
            strip(after, "as").1.first().filter(|token| !token.is_any(&["cross", "inner", "join", "left", "natural"]));
        Some(Self {
            span: target.first()?.start..target.get(target.len() - after.len() - 1)?.end(),
            alias: alias.and_then(|alias| alias.ident()).unwrap_or(table.name.clone()),
            table,
            only,
            columns: Vec::new(),
            head: covered(sql, head)?,
            condition: condition.and_then(|tokens| covered(sql, tokens)),
            into: Some((moved.into, moved.ending.unwrap_or_default())),
            uses_cursor: false,
            joined: None,
            set_list: None,
            has_query: Source::new(moved.query).relations().len() > 1,
            returns: outermost(ending, "returning").next().is_some(),
        })
    }
}

/// The columns on the left of the assignments.
fn assigned_columns(set_list: &str) -> Vec<Ident> {
    let tokens = significant(set_list);
    let sides = split_at_commas(&tokens).into_iter().map(|assignment| strip(split_at_word(assignment, "=").0, "(").1);
    sides.flat_map(split_at_commas).filter_map(|column| column.first()?.ident()).collect()
}

pub(super) fn strip<'a, 'b>(tokens: Tokens<'a, 'b>, word: &str) -> (bool, Tokens<'a, 'b>) {
    match tokens {
        [first, rest @ ..] if first.is(word) => (true, rest),
        _ => (false, tokens),
    }
}

pub(super) fn in_brackets<'a, 'b>(tokens: Tokens<'a, 'b>) -> Option<Tokens<'a, 'b>> {
    match tokens {
        [open, inside @ .., close] if open.is("(") && close.is(")") => Some(inside),
        _ => None,
    }
}

pub(super) fn split_at_word<'a, 'b>(tokens: Tokens<'a, 'b>, word: &str) -> (Tokens<'a, 'b>, Option<Tokens<'a, 'b>>) {
    match outermost(tokens, word).next() {
        Some(index) => (tokens.get(..index).unwrap_or_default(), tokens.get(index + 1..)),
        None => (tokens, None),
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::{list, parse};

    #[test]
    fn a_condition_is_cut_only_where_all_parts_must_hold() {
        let terms = |condition: &str| {
            parse(&format!("DELETE FROM t WHERE {condition}"), None).unwrap()[0].row_write().unwrap().terms()
        };
        assert_eq!(
            terms("((a) > (1) AND b BETWEEN 1 AND 2) AND (c OR d)"),
            ["(a) > (1)", "b BETWEEN 1 AND 2", "c OR d"]
        );
        assert_eq!(terms("a AND b OR c"), ["a AND b OR c"]);
        assert_eq!(terms("CASE WHEN a AND b THEN c END AND (SELECT d AND e)").len(), 2);
    }

    #[test]
    fn any_update_or_delete_is_cut_at_its_own_where() {
        for (sql, expected) in [
            ("delete from T", r#"T "t" [] delete from T | None false"#),
            (
                "DELETE FROM ONLY s.t x USING u JOIN v USING (id) WHERE a OR b",
                r#"s.t "x" [] DELETE FROM ONLY s.t x USING u JOIN v USING (id) | Some("a OR b") true"#,
            ),
            (
                "UPDATE t SET a[1] = 2, (b.f, c) = (SELECT 1, 2 FROM u WHERE d) -- note\nWHERE e RETURNING *",
                r#"t "t" ["a", "b", "c"] UPDATE t SET a[1] = 2, (b.f, c) = (SELECT 1, 2 FROM u WHERE d) | Some("e") true"#,
            ),
            (
                "UPDATE t AS x SET a = b IS DISTINCT FROM c FROM u, v",
                r#"t "x" ["a"] UPDATE t AS x SET a = b IS DISTINCT FROM c FROM u, v | None true"#,
            ),
        ] {
            let statement = parse(sql, None).unwrap().remove(0);
            let write = statement.row_write().unwrap();
            let (table, columns) = (&sql[write.span], list(&write.columns));
            let (alias, head, condition) = (write.alias, write.head, write.condition);
            assert_eq!(format!("{table} {alias} [{columns}] {head} | {condition:?} {}", write.has_query), expected);
        }
    }
}
