//! Statements in the form in which a Citus coordinator passes them on as they are meant.

use super::lex::{Token, splice, stream};
use super::{Literal, split};

const DDL: [&str; 8] = ["create", "alter", "drop", "comment", "grant", "revoke", "reindex", "security"];
/// They would have Citus take our own schemas and tables for the application's.
const ADOPTING: [&str; 2] = ["citus.enable_schema_based_sharding", "citus.use_citus_managed_tables"];

/// The same statements, for one round trip.
pub(crate) fn for_citus(sql: &str) -> String {
    let spans = split::spans(sql);
    let is_alone = spans.len() == 1;
    let edits = spans.into_iter().filter_map(|span| Some((span.clone(), recast(sql.get(span)?, is_alone)?)));
    splice(sql, edits)
}

fn recast(statement: &str, is_alone: bool) -> Option<String> {
    let words: Vec<Token<'_>> = stream(statement).filter(|word| !word.is("unlogged")).take(3).collect();
    let execute = format!("EXECUTE {};", Literal(statement));
    let body = match words.as_slice() {
        [set, local, name] if set.is("set") && local.is("local") && name.is("lock_timeout") => {
            with_settings(&["citus.propagate_set_commands"], "local", &execute)
        }
        [create, kind, name] if create.is("create") && kind.is_any(&["schema", "table"]) => {
            name.ident().filter(|name| name.as_str() == "recast" || name.as_str().starts_with("recast_"))?;
            with_settings(&ADOPTING, "off", &execute)
        }
        // For most DDL it sends the workers the whole query string, unless a block has given the statement its own.
        [first, ..] if first.is_any(&DDL) && !is_alone => format!("BEGIN {execute} END"),
        _ => return None,
    };
    Some(format!("DO {}", Literal(&body)))
}

/// A block that runs `statement` while the settings have another value.
fn with_settings(names: &[&str], value: &str, statement: &str) -> String {
    let (mut keep, mut set, mut restore) = (String::new(), String::new(), String::new());
    for (number, name) in names.iter().enumerate() {
        keep += &format!("old_{number} pg_catalog.text := pg_catalog.current_setting('{name}', true); ");
        set += &format!("PERFORM pg_catalog.set_config('{name}', '{value}', true); ");
        restore += &format!(" PERFORM pg_catalog.set_config('{name}', old_{number}, true);");
    }
    format!("DECLARE {keep}BEGIN {set}{statement}{restore} END")
}

#[cfg(test)]
mod tests {
    use super::for_citus;

    #[test]
    fn only_ddl_that_has_company_gets_a_block() {
        let alone = "CREATE INDEX CONCURRENTLY ON t (n); -- no more";
        assert_eq!(for_citus(alone), alone);
        assert_eq!(
            for_citus("BEGIN; LOCK t; CREATE TABLE u (); ALTER TABLE t ADD c text DEFAULT ';'; COMMIT"),
            "BEGIN; LOCK t; CREATE TABLE u (); DO 'BEGIN EXECUTE ''ALTER TABLE t ADD c text DEFAULT '''';''''''; END'; COMMIT"
        );
    }

    #[test]
    fn a_function_body_stays_whole() {
        let sql = for_citus("SELECT 1; CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END");
        assert_eq!(sql.matches("DO ").count(), 1);
        assert!(sql.contains("SELECT 1; SELECT 2; END''"));
    }
}
