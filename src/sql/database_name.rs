//! Lets a query that asks for the database's name run in a database of another name.

use std::ops::Range;

use squawk_syntax::ast::{self, AstNode};
use squawk_syntax::{SourceFile, SyntaxNode};

use super::lex::{Token, covered, significant, splice};
use super::{Ident, Literal};

/// Matches the first part of a name that has three.
const QUALIFIER: &str = r#"^(("[^"]*")+|[^."]+)[.](?=(("[^"]*")+|[^."]+)[.])"#;

/// The query, with `own` turned into `assumed` wherever it reads the database's name. It gives `None` if it never does.
pub(crate) fn with_database_renamed(sql: &str, own: &str, assumed: &str) -> Option<String> {
    let tokens = significant(sql);
    let has = |wanted: &str| tokens.iter().any(|token| token.ident().is_some_and(|name| name.as_str() == wanted));
    // The row in pg_database goes by the true name.
    if !tokens.first()?.is_any(&["select", "with", "values", "(", "insert", "update", "delete"]) || has("datname") {
        return None;
    }
    let (reads_views, own, assumed) = (has("information_schema"), Literal(own), Literal(assumed));
    let rename = |place: usize| {
        let (span, name) = name_at(&tokens, place, reads_views)?;
        let operand = tokens.get(span.clone()).filter(|_| may_be_expression(tokens.split_at(span.start).0))?;
        // A subquery gives the result's column the name that it would have had.
        let renamed = format!(
            "(SELECT pg_catalog.replace({}::pg_catalog.text, {own}, {assumed})::pg_catalog.name AS {name})",
            covered(sql, operand)?
        );
        Some((operand.first()?.start..operand.last()?.end(), renamed))
    };
    let edits = Vec::from_iter((0..tokens.len()).filter_map(rename));
    (!edits.is_empty()).then(|| splice(sql, [unqualify(sql, &edits), edits].concat()))
}

/// The server looks an object up under its true name only. So where a query builds `database.schema.table` from a
/// renamed value, as TypeORM does, these edits cut the database off again.
fn unqualify(sql: &str, renamed: &[(Range<usize>, String)]) -> Vec<(Range<usize>, String)> {
    let names = SourceFile::parse(sql).syntax_node().descendants().filter_map(name_looked_up_by);
    let spans = names.map(|name| Range::<usize>::from(name.text_range()));
    let wrap = |Range { start, end }| {
        let closing = format!(")::pg_catalog.text, {}, '')", Literal(QUALIFIER));
        [(start..start, " pg_catalog.regexp_replace((".to_owned()), (end..end, closing)]
    };
    spans.filter(|span| renamed.iter().any(|(edit, _)| span.contains(&edit.start))).flat_map(wrap).collect()
}

/// The expression that a cast or a call takes for the name of a table or a type.
fn name_looked_up_by(node: SyntaxNode) -> Option<SyntaxNode> {
    let is_named = |node: &SyntaxNode, names: &[&str]| {
        let last = significant(&node.to_string()).last().and_then(Token::ident);
        last.is_some_and(|last| names.contains(&last.as_str()))
    };
    match ast::Expr::cast(node)? {
        ast::Expr::CastExpr(cast) if is_named(cast.ty()?.syntax(), &["regclass", "regtype"]) => {
            Some(cast.expr()?.syntax().clone())
        }
        ast::Expr::CallExpr(call)
            if is_named(call.expr()?.syntax(), &["to_regclass", "to_regtype", "pg_get_serial_sequence"]) =>
        {
            Some(call.arg_list()?.args().next()?.syntax().clone())
        }
        _ => None,
    }
}

/// The tokens that stand for the database's name, with their qualifiers, if the word at `place` does.
fn name_at(tokens: &[Token<'_>], place: usize, reads_views: bool) -> Option<(Range<usize>, Ident)> {
    let name = tokens.get(place)?.ident()?;
    let is_followed_by = |text: &str| tokens.get(place + 1).is_some_and(|next| next.is(text));
    let length = match name.as_str() {
        "current_database" if is_followed_by("(") => 3,
        "current_catalog" => 1,
        "pg_catalog" => return None,
        column if reads_views && !is_followed_by(".") && (column == "catalog_name" || column.ends_with("_catalog")) => {
            1
        }
        _ => return None,
    };
    let qualifiers =
        tokens.get(..place)?.rchunks_exact(2).take_while(|pair| pair.last().is_some_and(|dot| dot.is(".")));
    Some((place - 2 * qualifiers.count()..place + length, name))
}

/// Whether what follows these tokens is a value, and neither an alias, nor a table, nor one of the columns of a `USING`.
fn may_be_expression(before: &[Token<'_>]) -> bool {
    let mut beyond_list = before.iter().rev().skip_while(|token| token.is(",") || token.ident().is_some());
    let is_in_using = beyond_list.next().is_some_and(|bracket| bracket.is("("))
        && beyond_list.next().is_some_and(|word| word.is("using"));
    !is_in_using && !before.last().is_some_and(|word| word.is_any(&["as", "from", "join"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_changed_wherever_it_is_a_value() {
        let count = |sql: &str| with_database_renamed(sql, "a", "b").map_or(0, |sql| sql.matches("replace(").count());
        assert_eq!(
            count("SELECT upper(current_database()) FROM information_schema.tables t WHERE t.table_catalog = $1"),
            2
        );
        assert_eq!(count("SELECT 1 AS x_catalog FROM information_schema.tables JOIN c USING (a, table_catalog)"), 0);
        assert_eq!(count("SELECT * FROM current_database(), product_catalog"), 0);
        assert_eq!(count("SELECT FROM pg_database WHERE datname = current_database()"), 0);
    }
}
