//! Reads an UPDATE or DELETE of the plain form, which has no `WITH`, `FROM` or `USING`.

use super::lex::{Tokens, covered, is_last, significant};
use super::{Ident, Path, RowWrite, Statement};

#[derive(Debug, PartialEq)]
pub(crate) struct RowChange<'a> {
    pub table: Path,
    pub only: bool,
    /// The name by which its expressions know the row.
    pub alias: Ident,
    /// Each column with its new value. A DELETE has none.
    pub assignments: Vec<(Ident, &'a str)>,
    pub condition: Option<&'a str>,
}

impl Statement {
    pub fn row_change(&self) -> Option<RowChange<'_>> {
        let write = self.row_write().filter(|write| !write.joins && !write.uses_cursor)?;
        let RowWrite { table, only, alias, set_list, condition, .. } = write;
        let assignments = set_list.map_or(Some(Vec::new()), assignments)?;
        Some(RowChange { table, only, alias, assignments, condition })
    }
}

fn assignments(set_list: &str) -> Option<Vec<(Ident, &str)>> {
    let mut assignments = Vec::new();
    for assignment in split_at_commas(&significant(set_list)) {
        let (columns, values) = split_at_word(assignment, "=");
        if let [column] = columns {
            assignments.push((column.ident()?, covered(set_list, values?)?));
            continue;
        }
        let values = in_brackets(strip(values?, "row").1)?;
        let (columns, values) = (split_at_commas(in_brackets(columns)?), split_at_commas(values));
        if columns.len() != values.len() || values.first()?.first()?.is_any(&["select", "with", "values", "table"]) {
            return None;
        }
        for (column, value) in columns.into_iter().zip(values) {
            let [column] = column else { return None };
            assignments.push((column.ident()?, covered(set_list, value)?));
        }
    }
    Some(assignments)
}

/// Where an UPDATE's assignments end, if a `FROM` follows them.
pub(super) fn from_clause(tokens: Tokens<'_, '_>) -> Option<usize> {
    outermost(tokens, "from").find(|index| !is_last(tokens.split_at(*index).0, &["distinct"]))
}

pub(super) fn strip<'a, 'b>(tokens: Tokens<'a, 'b>, word: &str) -> (bool, Tokens<'a, 'b>) {
    match tokens {
        [first, rest @ ..] if first.is(word) => (true, rest),
        _ => (false, tokens),
    }
}

fn in_brackets<'a, 'b>(tokens: Tokens<'a, 'b>) -> Option<Tokens<'a, 'b>> {
    match tokens {
        [open, inside @ .., close] if open.is("(") && close.is(")") => Some(inside),
        _ => None,
    }
}

/// Where the word stands outside all brackets, and is not the end of a qualified name.
pub(super) fn outermost(tokens: Tokens<'_, '_>, word: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut follows_dot) = (0, false);
    tokens.iter().enumerate().filter_map(move |(index, token)| {
        depth += i32::from(token.is_any(&["(", "["])) - i32::from(token.is_any(&[")", "]"]));
        let is_qualified = std::mem::replace(&mut follows_dot, token.is("."));
        (depth == 0 && !is_qualified && token.is(word)).then_some(index)
    })
}

pub(super) fn split_at_word<'a, 'b>(tokens: Tokens<'a, 'b>, word: &str) -> (Tokens<'a, 'b>, Option<Tokens<'a, 'b>>) {
    match outermost(tokens, word).next() {
        Some(index) => (tokens.get(..index).unwrap_or_default(), tokens.get(index + 1..)),
        None => (tokens, None),
    }
}

pub(super) fn split_at_commas<'a, 'b>(tokens: Tokens<'a, 'b>) -> Vec<Tokens<'a, 'b>> {
    let (mut parts, mut rest) = (Vec::new(), Some(tokens));
    while let Some(tokens) = rest {
        let part;
        (part, rest) = split_at_word(tokens, ",");
        parts.push(part);
    }
    parts
}

#[cfg(test)]
mod tests {
    use crate::sql::parse;

    fn read(sql: &str) -> Option<String> {
        let statement = parse(sql, None).unwrap().remove(0);
        let change = statement.row_change()?;
        let assignments: Vec<_> =
            change.assignments.iter().map(|(column, value)| format!("{column}:={value}")).collect();
        Some(format!(
            "{} {} {} [{}] {:?}",
            change.only,
            change.table,
            change.alias,
            assignments.join("|"),
            change.condition
        ))
    }

    #[test]
    fn only_the_plain_forms_are_read() {
        assert_eq!(
            read("UPDATE ONLY s.t AS x SET a = b IS DISTINCT FROM f(1, 2), (c, d) = (ARRAY[1, 2], x.where) WHERE a = 1 RETURNING *").unwrap(),
            r#"true "s"."t" "x" ["a":=b IS DISTINCT FROM f(1, 2)|"c":=ARRAY[1, 2]|"d":=x.where] Some("a = 1")"#
        );
        assert_eq!(read("delete from T").unwrap(), r#"false "t" "t" [] None"#);
        for sql in [
            "UPDATE t SET a = u.a FROM u",
            "UPDATE t SET a[1] = 2",
            "UPDATE t SET a.field = 2",
            "UPDATE t SET (a, b) = (SELECT 1, 2)",
            "DELETE FROM t WHERE",
            "DELETE FROM t USING u WHERE true",
            "DELETE FROM t WHERE CURRENT OF c",
            "WITH w AS (SELECT) DELETE FROM t",
        ] {
            assert_eq!(read(sql), None, "{sql}");
        }
    }
}
