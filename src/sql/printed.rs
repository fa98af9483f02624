//! Cuts up the definitions that the server prints. Their form is fixed, and a name that spells a reserved word is quoted.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Ident;
use super::lex::{covered, outermost, significant, splice, split_at_commas, starts_with, stream};
use super::split::spans;

/// The name that follows the first `CONSTRAINT`, and where it stands.
pub(crate) fn constraint_name(sql: &str) -> Option<(Ident, Range<usize>)> {
    let name = stream(sql).skip_while(|token| !token.is("constraint")).nth(1)?;
    Some((name.ident()?, name.span()))
}

/// Where the name would go in the first `ADD CHECK` that has none.
pub(crate) fn unnamed_check(sql: &str) -> Option<usize> {
    let tokens = significant(sql);
    tokens.array_windows().find(|[add, check]| add.is("add") && check.is("check")).map(|[add, _]| add.end())
}

/// Whether a foreign key ends in a `PERIOD` column.
pub(crate) fn has_period(key: &str) -> bool {
    let tokens = significant(key);
    tokens.array_windows().any(|[comma, word, column]| comma.is(",") && word.is("period") && column.ident().is_some())
}

/// A `COMMENT` statement up to its `IS`.
pub(crate) fn comment_head(sql: &str) -> &str {
    stream(sql).filter(|token| token.is("is")).last().and_then(|token| sql.get(..token.start)).unwrap_or(sql)
}

/// The column that a `COMMENT` statement is about, if it is about one.
pub(crate) fn commented_column(sql: &str) -> Option<Ident> {
    let tokens = significant(comment_head(sql));
    tokens.last().filter(|_| starts_with(&tokens, &["comment", "on", "column"]))?.ident()
}

/// What follows `RETURN` in the definition of a function whose body is one expression.
pub(crate) fn returned_expression(routine: &str) -> Option<&str> {
    routine.get(stream(routine).find(|token| token.text == "RETURN")?.end()..)
}

/// The expression that a view selects first, given the name of its column.
pub(crate) fn selected_as<'a>(view: &'a str, column: &str) -> Option<&'a str> {
    let tokens = significant(view);
    covered(view, tokens.get(1..tokens.windows(2).rposition(|end| starts_with(end, &["as", column]))?)?)
}

/// A type's name without its length or precision.
pub(crate) fn without_length(type_name: &str) -> String {
    let brackets = type_name.find('(').zip(type_name.find(')'));
    splice(type_name, brackets.map(|(open, close)| (open..close + 1, String::new())))
}

/// The statements that make an index, other than those that attach its partitions' indexes to it.
pub(crate) fn without_attachments(sql: &str) -> Vec<&str> {
    let attaches = |statement: &str| stream(statement).any(|token| token.text == "ATTACH");
    spans(sql).into_iter().filter_map(|span| sql.get(span)).filter(|statement| !attaches(statement)).collect()
}

/// The options of a sequence or an identity, from `INCREMENT` to `CYCLE`.
pub(crate) fn sequence_options(sql: &str) -> Option<&str> {
    let find = |keyword: &str| stream(sql).find(|token| token.text == keyword);
    covered(sql, &[find("INCREMENT")?, find("CYCLE")?])
}

/// The names with which a `CREATE INDEX` does more than keep their values in order: all of them if it is unique, and
/// otherwise those in its expressions and its predicate.
pub(crate) fn names_judged_by_index(sql: &str) -> BTreeSet<Ident> {
    let (mut all_count, mut depth) = (stream(sql).nth(1).is_some_and(|token| token.is("unique")), 0);
    let judged = stream(sql).filter(|token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        all_count |= token.is("where");
        all_count || depth > 1
    });
    judged.filter_map(|token| token.ident()).collect()
}

/// An index's definition, cut around its key columns.
pub(crate) struct IndexKey<'a> {
    pub head: &'a str,
    pub columns: &'a str,
    pub tail: &'a str,
}

impl<'a> IndexKey<'a> {
    pub const EQUAL_NULLS: &'static str = " NULLS NOT DISTINCT";

    pub fn of(body: &'a str) -> Option<Self> {
        let tokens = significant(body);
        let (open, close) = (tokens.iter().find(|token| token.is("("))?, tokens.get(outermost(&tokens, ")").next()?)?);
        let (head, tail) = (body.get(..open.start)?, body.get(close.end()..)?);
        Some(Self { head, columns: body.get(open.end()..close.start)?, tail })
    }

    /// Whether it has the column by itself, and not only in an expression.
    pub fn has(&self, column: &Ident) -> bool {
        let tokens = significant(self.columns);
        split_at_commas(&tokens).iter().filter_map(|part| part.first()?.ident()).any(|name| name == *column)
    }

    pub fn has_equal_nulls(&self) -> bool {
        self.tail.contains(Self::EQUAL_NULLS)
    }
}

/// What an `ALTER TABLE` sets that a partition does not inherit.
pub(crate) enum OwnSetting<'a> {
    ClusterOn(Ident),
    IdentityIndex(Ident),
    /// The subcommand that sets the owner, or another replica identity.
    Other(&'a str),
}

impl<'a> OwnSetting<'a> {
    pub fn of(sql: &'a str) -> Option<Self> {
        let tokens: Vec<_> = stream(sql).filter(|token| !token.is("only")).collect();
        // The subcommand follows `ALTER TABLE schema.name`.
        match tokens.get(5..).filter(|_| starts_with(&tokens, &["alter", "table"]))? {
            [verb, _on, index] if verb.is("cluster") => index.ident().map(Self::ClusterOn),
            [verb, _identity, _using, _index, index] if verb.is("replica") => index.ident().map(Self::IdentityIndex),
            [verb, ..] if verb.is_any(&["replica", "owner"]) => sql.get(verb.start..).map(Self::Other),
            _ => None,
        }
    }
}
