//! Reads the subqueries and conditions in SQL that the server has printed. It puts each operation in brackets, and its
//! keywords in upper case.

use std::ops::Range;

use super::lex::{
    Token, Tokens, covered, is_last, is_next, outside_brackets, path_at, significant, splice, starts_with,
};
use super::row_write::terms;
use super::{Ident, qualified};

/// The edit that puts a query in the place of the relation at `span`, and whether that relation has `ONLY`.
pub(crate) struct RelationPlace {
    pub span: Range<usize>,
    pub only: bool,
    pub has_alias: bool,
    pub has_column_aliases: bool,
}

/// Where the relation whose name has this span stands in a `FROM` list.
pub(crate) fn relation_place(sql: &str, name: &Range<usize>) -> RelationPlace {
    let tokens = significant(sql);
    let only = tokens.iter().rfind(|token| token.end() <= name.start).filter(|token| token.is("only"));
    let is_alias = |token: &Token<'_>| token.is("as") || token.ident().is_some_and(|_| !is_keyword(token));
    let mut after = tokens.iter().filter(|token| token.start >= name.end);
    let has_alias = after.next().is_some_and(is_alias);
    RelationPlace {
        span: only.map_or(name.start, |only| only.start)..name.end,
        only: only.is_some(),
        has_alias,
        has_column_aliases: has_alias && after.next().is_some_and(|token| token.is("(")),
    }
}

fn is_keyword(token: &Token<'_>) -> bool {
    token.text.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// The query of an `EXISTS` expression.
pub(crate) fn inside_exists(sql: &str) -> Option<&str> {
    let tokens = significant(sql);
    let open = tokens.iter().position(|token| token.is("exists"))? + 1;
    let brackets = enclosing(&tokens, open + 1)?;
    covered(sql, tokens.get(brackets.start + 1..brackets.end - 1)?)
}

/// `sql` with another name for the row in each of its references to a column.
pub(crate) fn with_alias(sql: &str, old: &Ident, new: &Ident) -> String {
    let references = qualified(sql).into_iter().filter(|found| !found.is_call_or_type && found.name.schema == *old);
    splice(sql, references.map(|found| (found.span, format!("{new}.{}", found.name.name))))
}

/// `(value IN (query))`, with a single value.
pub(crate) struct Membership<'a> {
    pub span: Range<usize>,
    pub value: &'a str,
    pub query: &'a str,
    /// Whether it only takes part in a condition, through `AND` and `OR`, so that NULL has the effect of false.
    pub is_positive: bool,
}

/// Those that stand inside no other.
pub(crate) fn memberships(sql: &str) -> Vec<Membership<'_>> {
    let (tokens, mut found) = (significant(sql), Vec::<Membership<'_>>::new());
    for place in
        (0..tokens.len()).filter(|place| tokens.get(*place..).is_some_and(|rest| starts_with(rest, &["in", "("])))
    {
        let membership = membership_at(sql, &tokens, place);
        found.extend(membership.filter(|new| found.last().is_none_or(|last| last.span.end <= new.span.start)));
    }
    found
}

fn membership_at<'a>(sql: &'a str, tokens: Tokens<'_, '_>, place: usize) -> Option<Membership<'a>> {
    let brackets = enclosing(tokens, place)?;
    let (value, query) = (tokens.get(brackets.start + 1..place)?, tokens.get(place + 2..brackets.end - 2)?);
    let is_row = value
        .get(1..value.len().saturating_sub(1))
        .is_some_and(|inside| is_next(value, &["("]) && outside_brackets(inside).any(|(_, token)| token.is(",")));
    (is_next(query, &["select", "with"]) && !is_row).then_some(Membership {
        span: tokens.get(brackets.start)?.start..tokens.get(brackets.end - 1)?.end(),
        value: covered(sql, value)?,
        query: covered(sql, query)?,
        is_positive: is_positive(tokens, brackets),
    })
}

fn is_positive(tokens: Tokens<'_, '_>, part: Range<usize>) -> bool {
    let (before, after) = (tokens.split_at(part.start).0, tokens.split_at(part.end).1);
    if starts_with(after, &["is", "not", "true"]) || is_last(before, &["where", "when"]) {
        return true;
    }
    let is_operand = is_last(before, &["(", "and", "or"]) && is_next(after, &[")", "and", "or"]);
    is_operand && enclosing(tokens, part.start).is_some_and(|outer| is_positive(tokens, outer))
}

/// The places of the innermost brackets around the token at `place`, and of all between them.
fn enclosing(tokens: Tokens<'_, '_>, place: usize) -> Option<Range<usize>> {
    let (before, after) = tokens.split_at_checked(place)?;
    let mut depth = 0;
    let open = before.iter().rposition(|token| {
        depth += token.nesting();
        depth > 0
    })?;
    let close = after.iter().position(|token| {
        depth += token.nesting();
        depth == 0
    })?;
    Some(open..place + close + 1)
}

/// One side of an equality in a plan: an expression over the columns of a single row.
pub(crate) struct Operand {
    pub sql: String,
    /// Whether it is a column, with no cast and no function.
    pub is_bare: bool,
    pub row: Ident,
    pub columns: Vec<Ident>,
    /// The function around its column, or an empty text, if it is no more than that and casts.
    pub indexed_as: Option<&'static str>,
}

/// The sides of each equality that a plan's condition requires.
pub(crate) fn equalities(condition: &str) -> Vec<[Operand; 2]> {
    let tokens = significant(condition);
    let equality = |term: Tokens<'_, '_>| {
        let is_symbol = |token: &&Token<'_>| token.text.bytes().all(|byte| b"+-*/<>=~!@#%^&|`?".contains(&byte));
        let mut symbols = outside_brackets(term).filter(|(_, token)| is_symbol(token));
        let (place, _) = symbols.next().filter(|(_, symbol)| symbol.is("=") && symbols.next().is_none())?;
        let (left, right) = (term.get(..place)?, term.get(place + 1..)?);
        Some([operand(condition, left)?, operand(condition, right)?])
    };
    terms(&tokens).into_iter().filter_map(equality).collect()
}

fn operand(sql: &str, tokens: Tokens<'_, '_>) -> Option<Operand> {
    // A plan stands for the result of another of its parts in these ways.
    if tokens.iter().any(|token| token.text.starts_with('$') || token.is_any(&["subplan", "initplan", "any", "all"])) {
        return None;
    }
    let sql = covered(sql, tokens)?.to_owned();
    let fields = Vec::from_iter(qualified(&sql).into_iter().filter(|found| !found.is_call_or_type));
    let row = fields.first()?.name.schema.clone();
    let plain = Vec::from_iter(tokens.iter().filter(|token| token.nesting() == 0).take_while(|token| !token.is(":")));
    let indexed_as = match plain.as_slice() {
        _ if fields.len() > 1 => None,
        [_row, _dot, _column] if is_last(tokens, &["bigint"]) => Some("int8"),
        [_row, _dot, _column] => Some(""),
        [function, _row, _dot, _column] => ["lower", "upper", "btrim"].into_iter().find(|name| function.is(name)),
        _ => None,
    };
    let columns = fields.iter().map(|found| found.name.name.clone()).collect();
    let is_bare = matches!(tokens, [_row, _dot, _column]);
    fields.iter().all(|found| found.name.schema == row).then_some(Operand { sql, is_bare, row, columns, indexed_as })
}

/// Whether a query's result may depend on the order in which it meets the rows, or on more of them than named columns.
pub(crate) fn may_depend_on_placement(sql: &str) -> bool {
    let tokens = significant(sql);
    let count = |word: &str| tokens.iter().filter(|token| token.is(word)).count();
    let is_sensitive =
        |token: &Token<'_>| token.is_any(&["ctid", "\"ctid\"", "distinct", "over"]) || token.text.ends_with("_agg");
    count("limit") > count("order")
        || tokens.iter().any(is_sensitive)
        || tokens.array_windows().any(|[dot, star]| dot.is(".") && star.is("*"))
}

/// The name in each `COLLATE` clause, as it is written.
pub(crate) fn collations_in(sql: &str) -> Vec<&str> {
    let tokens = significant(sql);
    let name = |place: usize| {
        let (name, after) = (tokens.get(place + 1..)?, path_at(tokens.get(place + 1..)?)?.1);
        covered(sql, name.get(..name.len() - after.len())?)
    };
    tokens.iter().enumerate().filter(|(_, token)| token.is("collate")).filter_map(|(place, _)| name(place)).collect()
}

pub(crate) fn has_subquery(sql: &str) -> bool {
    super::lex::stream(sql).any(|token| token.is_any(&["select", "table"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_membership_is_positive_only_where_null_acts_as_false() {
        let read = |sql: &str| {
            Vec::from_iter(memberships(sql).iter().map(|it| format!("{}|{}|{}", it.value, it.query, it.is_positive)))
        };
        assert_eq!(read("(((a > 1) AND (f(t.x) IN ( SELECT 1))) IS NOT TRUE)"), ["f(t.x)|SELECT 1|true"]);
        assert_eq!(
            read("CASE WHEN (NOT (t.x IN ( SELECT (2 IN ( SELECT 3))))) THEN 1 END"),
            ["t.x|SELECT (2 IN ( SELECT 3))|false"]
        );
        assert_eq!(read("((t.x, t.y) IN ( SELECT 1, 2))"), [""; 0]);
    }

    #[test]
    fn only_an_equality_between_two_rows_counts() {
        let found = equalities(
            "((lower((b.sku)::text) = a.sku) AND (b.id <= a.id) AND (b.n = $1) AND ((b.x + a.x) = c.y) AND (b.k = (a.k + 1)))",
        );
        let sides = Vec::from_iter(found.iter().map(|[left, right]| (left.indexed_as, right.indexed_as)));
        assert_eq!(sides, [(Some("lower"), Some("")), (Some(""), None)]);
    }
}
