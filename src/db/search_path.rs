//! Keeps users' functions and operators out of our own SQL.
//!
//! A session has its user's search path. The user's statements need it, and so does any statement
//! that reads a user's table or is DDL, since index expressions and event triggers may rely on it.
//! But under that path `public.unnest(int[])` is a better match than the server's own function,
//! and would run with our rights. So a query of ours runs *pinned*, and a statement that cannot
//! names each function and operator with its schema.

use crate::sql::{Ident, Literal};

/// While a path is pinned, the user's is kept in this setting.
const USERS: &str = "pg_catalog.current_setting('recast.search_path')";
pub(super) const PINNED: &str = "pg_catalog, pg_temp";

/// A statement that pins the path, and returns no row.
pub(super) fn pin(is_local: bool) -> String {
    let keep =
        format!("pg_catalog.set_config('recast.search_path', pg_catalog.current_setting('search_path'), {is_local})");
    format!("SELECT WHERE {keep} IS NULL; SET {} search_path = {PINNED}", if is_local { "LOCAL" } else { "SESSION" })
}

/// A statement that undoes [`pin`] for the transaction, and returns no row.
fn unpin() -> String {
    format!("SELECT WHERE pg_catalog.set_config('search_path', {USERS}, true) IS NULL")
}

/// `sql`, run pinned. It must not end the transaction, nor hold another call's result.
pub(crate) fn pinned(sql: &str) -> String {
    format!("{}; {sql}\n; {}", pin(true), unpin())
}

/// The same for PL/pgSQL statements, each of which ends with its semicolon.
pub(crate) fn pinned_plpgsql(statements: &str) -> String {
    let perform = |sql: String| sql.replacen("SELECT", "PERFORM", 1);
    format!("{}; {statements} {};", perform(pin(true)), perform(unpin()))
}

/// A statement that runs each statement which a pinned query gives.
pub(crate) fn run_each(query: &str) -> String {
    let find = pinned_plpgsql(&format!("statements := ARRAY({query});"));
    let block = format!(
        "DECLARE statements text[]; statement text;
         BEGIN {find} FOREACH statement IN ARRAY statements LOOP EXECUTE statement; END LOOP; END"
    );
    format!("DO {}", Literal(&block))
}

/// For a pinned query: the text of `expression`, which looks a name up as the user means it.
pub(crate) fn on_users_path(expression: &str) -> String {
    // An array's elements are evaluated in order.
    format!(
        "(ARRAY[set_config('search_path', {USERS}, true), ({expression})::text, set_config('search_path', '{PINNED}', true)])[2]"
    )
}

/// `sql`, with one more schema at the front of the user's path.
pub(crate) fn with_schema_first(schema: &Ident, sql: &str) -> String {
    let keep = "pg_catalog.set_config('recast.search_path', pg_catalog.current_setting('search_path'), true)";
    let path = format!("pg_catalog.concat_ws(', ', {}, {keep})", Literal(&schema.to_string()));
    format!("SELECT WHERE pg_catalog.set_config('search_path', {path}, true) IS NULL; {sql}\n; {}", unpin())
}
