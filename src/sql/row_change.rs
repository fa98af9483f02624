//! Reads an UPDATE or a DELETE as what it makes of one row.

use super::lex::{Token, covered, is_next, outside_brackets, significant, split_at_commas, stream};
use super::row_write::{RowWrite, in_brackets, split_at_word, strip};
use super::{Ident, Path, Statement, Verb, list, name_parts};

#[derive(Debug, PartialEq)]
pub(crate) struct RowChange {
    pub table: Path,
    pub only: bool,
    /// The name by which its expressions know the row.
    pub alias: Ident,
    /// Each column with its new value. A DELETE has none.
    pub assignments: Vec<(Ident, String)>,
    condition: Option<String>,
    /// Its `FROM` or `USING` list.
    joined: Option<String>,
    /// Its `WITH` clause, in which nothing writes.
    with: Option<String>,
}

impl RowChange {
    /// An expression over the row alone, which is `value` if the statement changes the row, and else `otherwise`.
    ///
    /// Where a join finds several rows, any may be taken. The one whose `ties` come first is, so that all columns
    /// take the same one each time. Without `ties`, a second row is an error.
    pub fn value_for_row(&self, value: &str, otherwise: &str, ties: &[&str]) -> String {
        let first = match ties {
            // It makes the server test a condition on the row alone first, which may guard a cast in the join.
            [] => "OFFSET 0".to_owned(),
            ties => format!("ORDER BY ROW({})::pg_catalog.text USING OPERATOR(pg_catalog.~<~) LIMIT 1", list(ties)),
        };
        self.with_its_queries(match (&self.joined, &self.condition) {
            (None, None) => value.to_owned(),
            (None, Some(condition)) => format!("CASE WHEN ({condition}\n) THEN {value} ELSE {otherwise} END"),
            (Some(_), _) => format!(
                "(SELECT CASE WHEN recast_is_found THEN recast_new ELSE {otherwise} END FROM (SELECT) recast_always LEFT JOIN (
                     SELECT true AS recast_is_found, {value} AS recast_new {} {first}) recast_match ON true)",
                self.matches()
            ),
        })
    }

    /// The same for a join that finds one row at most, where `otherwise` is NULL.
    pub fn value_of_match(&self, value: &str) -> String {
        self.with_its_queries(format!("(SELECT {value} {})", self.matches()))
    }

    /// The condition that the statement leaves the row alone.
    pub fn spares_row(&self) -> String {
        self.with_its_queries(match &self.joined {
            None => format!("({}\n) IS NOT TRUE", self.condition.as_deref().unwrap_or("true")),
            Some(_) => format!("NOT EXISTS (SELECT {} OFFSET 0)", self.matches()),
        })
    }

    /// The opposite, in a form that suits a query over all rows.
    pub fn takes_row(&self) -> String {
        self.with_its_queries(match &self.joined {
            None => format!("({}\n)", self.condition.as_deref().unwrap_or("true")),
            Some(_) => format!("EXISTS (SELECT {})", self.matches()),
        })
    }

    /// A query whose plan has no join if the server knows that no row has more than one match. It is `None` without a join.
    pub fn unused_join(&self) -> Option<String> {
        let (with, Self { table, alias, .. }) = (self.with.as_deref().unwrap_or_default(), self);
        let join = || format!("LEFT JOIN LATERAL (SELECT {}) recast_match ON true", self.matches());
        self.joins().then(|| format!("{with}\n SELECT FROM {table} AS {alias} {}", join()))
    }

    /// Whether it sets the column to a column of a table, and computes nothing there or in its join.
    pub fn copies_into(&self, column: &Ident) -> bool {
        let is_plain = |token: Token<'_>| {
            token.ident().is_some() || token.is_constant() || token.is_any(&[".", ",", "=", "<", ">"])
        };
        let only_compares =
            self.with.is_none() && self.joined.iter().chain(&self.condition).flat_map(|sql| stream(sql)).all(is_plain);
        only_compares && self.assignments.iter().any(|(target, value)| target == column && name_parts(value).len() > 1)
    }

    pub fn joins(&self) -> bool {
        self.joined.is_some()
    }

    fn matches(&self) -> String {
        let condition = self.condition.as_deref().unwrap_or("true");
        format!("FROM {}\n WHERE ({condition}\n)", self.joined.as_deref().unwrap_or_default())
    }

    fn with_its_queries(&self, expression: String) -> String {
        self.with.iter().fold(expression, |expression, with| format!("({with}\n SELECT {expression})"))
    }
}

impl Statement {
    pub fn row_change(&self) -> Option<RowChange> {
        let (with, sql) = self.split_off_with()?;
        let write = RowWrite::read(sql).filter(|write| !write.uses_cursor)?;
        Some(RowChange {
            assignments: write.set_list.map_or(Some(Vec::new()), assignments)?,
            condition: write.condition.map(str::to_owned),
            joined: write.joined.map(str::to_owned),
            with: with.map(str::to_owned),
            table: write.table,
            only: write.only,
            alias: write.alias,
        })
    }

    /// The `WITH` clause and the rest, if it is an UPDATE or DELETE and that clause only reads.
    fn split_off_with(&self) -> Option<(Option<&str>, &str)> {
        if matches!(self.verb, Verb::Update | Verb::Delete) {
            return Some((None, &self.sql));
        }
        let tokens = if self.changes_rows() { significant(&self.sql) } else { Vec::new() };
        let (start, _) = outside_brackets(&tokens).find(|(_, token)| token.is_any(&["update", "delete"]))?;
        let (with, rest) = tokens.split_at(start);
        let writes = with.iter().any(|token| token.is_any(&["insert", "update", "delete", "merge"]));
        (is_next(with, &["with"]) && !writes).then_some((covered(&self.sql, with), covered(&self.sql, rest)?))
    }
}

/// Each column with its new value, unless the list sets a part of a column.
fn assignments(set_list: &str) -> Option<Vec<(Ident, String)>> {
    let mut assignments = Vec::new();
    for assignment in split_at_commas(&significant(set_list)) {
        let (columns, values) = split_at_word(assignment, "=");
        if let [column] = columns {
            assignments.push((column.ident()?, covered(set_list, values?)?.to_owned()));
            continue;
        }
        let (columns, row) = (split_at_commas(in_brackets(columns)?), in_brackets(strip(values?, "row").1)?);
        let values: Vec<String> = if is_next(row, &["select", "with", "values", "table"]) {
            let (query, names) = (covered(set_list, row)?, list((0..columns.len()).map(|place| format!("c{place}"))));
            (0..columns.len()).map(|place| format!("(SELECT c{place} FROM ({query}\n) recast_all ({names}))")).collect()
        } else {
            split_at_commas(row).into_iter().filter_map(|value| Some(covered(set_list, value)?.to_owned())).collect()
        };
        if columns.len() != values.len() {
            return None;
        }
        for (column, value) in columns.into_iter().zip(values) {
            let [column] = column else { return None };
            assignments.push((column.ident()?, value));
        }
    }
    Some(assignments)
}

#[cfg(test)]
mod tests {
    use crate::sql::parse;

    fn read(sql: &str) -> Option<String> {
        let change = parse(sql, None).unwrap()[0].row_change()?;
        let assignments = Vec::from_iter(change.assignments.iter().map(|(column, value)| format!("{column}:={value}")));
        let super::RowChange { table, only, alias, condition, joined, with, .. } = &change;
        Some(format!("{only} {table} {alias} [{}] {condition:?} {joined:?} {with:?}", assignments.join("|")))
    }

    #[test]
    fn a_statement_is_read_unless_it_sets_part_of_a_column_or_writes_elsewhere() {
        assert_eq!(
            read("UPDATE ONLY s.t AS x SET a = b IS DISTINCT FROM f(1, 2), (c, d) = (ARRAY[1, 2], x.where) WHERE a = 1 RETURNING *").unwrap(),
            r#"true "s"."t" "x" ["a":=b IS DISTINCT FROM f(1, 2)|"c":=ARRAY[1, 2]|"d":=x.where] Some("a = 1") None None"#
        );
        assert_eq!(
            read("WITH w AS (SELECT 1) delete from T USING u, w").unwrap(),
            r#"false "t" "t" [] None Some("u, w") Some("WITH w AS (SELECT 1)")"#
        );
        for sql in [
            "UPDATE t SET a[1] = 2",
            "UPDATE t SET a.field = 2",
            "DELETE FROM t WHERE",
            "DELETE FROM t WHERE CURRENT OF c",
            "WITH w AS (DELETE FROM u RETURNING *) DELETE FROM t",
            "WITH w AS (SELECT) INSERT INTO t TABLE w ON CONFLICT (a) DO UPDATE SET b = 1",
        ] {
            assert_eq!(read(sql), None, "{sql}");
        }
    }
}
