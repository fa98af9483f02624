//! Finds, from a statement's words, what loses data or breaks a running application.

use serde::Serialize;

use super::lex::{Token, outside_brackets, significant};
use super::{Statement, Verb};

/// What an application can miss, as opposed to an index or a constraint.
const USED_BY_NAME: [&str; 14] = [
    "table",
    "view",
    "materialized",
    "foreign",
    "schema",
    "database",
    "sequence",
    "type",
    "domain",
    "function",
    "procedure",
    "routine",
    "extension",
    "owned",
];

/// A kind of statement that a review should not miss.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Risk {
    /// Drops a table, a column or another object that an application uses, or empties or detaches a table.
    Drop,
    /// Renames or moves such an object, or renames an enum's label.
    Rename,
    /// Changes a column's type.
    Retype,
    /// Makes a column required, or takes its default away.
    Require,
    /// Inserts, updates or deletes rows.
    Dml,
    /// Runs a `DO` block, a procedure or a query, whose functions may do anything.
    Code,
}

impl Risk {
    /// What may come of it, as a phrase that follows "it".
    pub fn consequence(self) -> &'static str {
        match self {
            Self::Drop => "loses data, or takes away what a running application may use",
            Self::Rename => "breaks an application that uses the old name",
            Self::Retype => "may change values, and breaks prepared statements that return the column",
            Self::Require => "breaks an application that writes no value for the column",
            Self::Dml => "changes rows",
            Self::Code => "runs code that is not analysed",
        }
    }
}

impl Statement {
    /// Its risks in order, with those of the statements that a `DO` block spells out.
    pub fn risks(&self) -> Vec<Risk> {
        let tokens = self.keywords();
        let mut risks = match self.verb == Verb::Do {
            true => [vec![Risk::Code], in_strings(&tokens, 2)].concat(),
            false if self.is_change() && !self.is_implied => of_statement(&tokens),
            false => Vec::new(),
        };
        risks.sort();
        risks.dedup();
        risks
    }
}

/// Takes each string for PL/pgSQL, in which the strings `depth - 1` levels down may be run too.
fn in_strings(tokens: &[Token<'_>], depth: u8) -> Vec<Risk> {
    let mut risks = Vec::new();
    for body in tokens.iter().filter(|_| depth > 0).filter_map(Token::body) {
        let tokens = significant(&body);
        risks.extend(in_strings(&tokens, depth - 1));
        for statement in tokens.split(|token| token.is(";")) {
            let is_opener = |token: &Token<'_>| token.is_any(&["begin", "then", "else", "loop"]);
            let starts = statement.iter().enumerate().filter(|(_, token)| is_opener(token)).map(|(index, _)| index + 1);
            risks.extend(starts.take(16).chain([0]).filter_map(|start| statement.get(start..)).flat_map(of_statement));
        }
    }
    risks
}

fn of_statement(tokens: &[Token<'_>]) -> Vec<Risk> {
    let [verb, object, rest @ ..] = tokens else { return Vec::new() };
    if verb.is("truncate") {
        vec![Risk::Drop, Risk::Dml]
    } else if verb.is_any(&["insert", "update", "delete", "merge"])
        || (verb.is("copy") && !rest.iter().any(|word| word.is("to")))
    {
        vec![Risk::Dml]
    } else if runs_a_query(tokens) {
        vec![if tokens.array_windows().any(begins_a_write) { Risk::Dml } else { Risk::Code }]
    } else if verb.is("drop") && (object.is_any(&USED_BY_NAME) || rest.last().is_some_and(|last| last.is("cascade"))) {
        vec![Risk::Drop]
    } else if verb.is("alter") && object.is_any(&USED_BY_NAME) {
        let by_check = rest.array_windows().any(is_null_check).then_some(Risk::Require);
        let outer: Vec<_> = outside_brackets(rest).map(|(_, token)| *token).collect();
        outer.split(|token| token.is(",")).filter_map(of_subcommand).chain(by_check).collect()
    } else {
        Vec::new()
    }
}

fn runs_a_query(tokens: &[Token<'_>]) -> bool {
    const VERBS: [&str; 11] =
        ["select", "values", "with", "(", "call", "explain", "prepare", "execute", "declare", "refresh", "for"];
    let [verb, object, ..] = tokens else { return false };
    let makes_rows = tokens.iter().take(4).any(|word| word.is_any(&["table", "materialized"]))
        && outside_brackets(tokens).any(|(_, word)| word.is("as"));
    verb.is_any(&VERBS) || (verb.is("copy") && object.is("(")) || (verb.is("create") && makes_rows)
}

fn begins_a_write([before, verb, next]: &[Token<'_>; 3]) -> bool {
    (verb.is_any(&["insert", "merge"]) && next.is("into"))
        || (verb.is("delete") && next.is("from"))
        || (verb.is("update") && !before.is_any(&["for", "key", "."]))
}

/// `CHECK (column IS NOT NULL`
fn is_null_check([check, _, _, is, not, null]: &[Token<'_>; 6]) -> bool {
    check.is("check") && is.is("is") && not.is("not") && null.is("null")
}

/// The tokens are those outside brackets. The first subcommand begins with the object's name.
fn of_subcommand(tokens: &[Token<'_>]) -> Option<Risk> {
    const VERBS: [&str; 6] = ["add", "drop", "alter", "rename", "detach", "set"];
    let words: Vec<_> = tokens.iter().skip_while(|word| !word.is_any(&VERBS)).collect();
    let says = |first: &str, second: &str| words.array_windows().any(|[a, b]| a.is(first) && b.is(second));
    let has = |wanted: &[&str]| words.iter().any(|word| word.is_any(wanted));
    let [verb, next, rest @ ..] = words.as_slice() else { return None };
    let column_action = if next.is_any(&["column", "attribute"]) { rest.get(1..)? } else { rest };
    let has_default = has(&["default"]) && !says("default", "null") && !says("set", "default");
    let is_filled = has_default || has(&["generated", "serial", "bigserial", "smallserial"]);
    let loses_value = ["default", "identity", "expression"].iter().any(|what| says("drop", what));
    match verb.text.to_ascii_lowercase().as_str() {
        "drop" if next.is_any(&["constraint", "default", "not"]) && !has(&["cascade"]) => None,
        "drop" | "detach" => Some(Risk::Drop),
        "rename" if !next.is("constraint") => Some(Risk::Rename),
        "set" if next.is("schema") => Some(Risk::Rename),
        "alter" if column_action.first().is_some_and(|word| word.is("type")) || says("data", "type") => {
            Some(Risk::Retype)
        }
        "alter" | "set" if says("set", "not") || says("default", "null") || loses_value => Some(Risk::Require),
        "add" if (says("not", "null") || says("primary", "key")) && !is_filled => Some(Risk::Require),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::sql::parse;

    #[test]
    fn what_loses_data_or_breaks_an_application_is_found() {
        for (sql, expected) in [
            ("DROP TABLE IF EXISTS a, b", "drop"),
            ("DROP INDEX i; ALTER INDEX i RENAME TO j; ALTER TABLE t DROP CONSTRAINT k, ALTER a DROP NOT NULL", ""),
            ("ALTER TABLE t ADD c int CHECK (c > 0), ADD d int NOT NULL DEFAULT 0, ALTER type SET DEFAULT 1", ""),
            ("ALTER TABLE ONLY s.t ADD c numeric(4, 2) NOT NULL, DROP COLUMN IF EXISTS d", "drop require"),
            ("ALTER TABLE t ALTER COLUMN type TYPE text; ALTER TABLE t ALTER a SET DATA TYPE int", "retype retype"),
            (
                "ALTER TABLE t RENAME a TO b; ALTER TYPE e RENAME VALUE 'a' TO 'b'; ALTER VIEW v SET SCHEMA s",
                "rename rename rename",
            ),
            ("TRUNCATE t; WITH gone AS (DELETE FROM t RETURNING *) TABLE gone", "drop dml dml"),
            ("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'DROP TABLE t'; COMMENT ON TABLE t IS 'drop table'", ""),
            (
                "DO $$ BEGIN IF true THEN ALTER TABLE t DROP c; END IF; EXECUTE 'UPDATE t SET a = 1'; END $$",
                "drop dml code",
            ),
            (
                "CREATE TABLE old AS WITH x AS (DELETE FROM t RETURNING *) TABLE x; EXPLAIN ANALYZE UPDATE t SET a = 1",
                "dml dml",
            ),
            ("PREPARE q AS DELETE FROM t; EXECUTE q; COPY (DELETE FROM t RETURNING a) TO '/f'", "dml code dml"),
            ("(SELECT purge()); VALUES (purge()); CREATE TABLE c AS SELECT purge() FOR UPDATE OF t", "code code code"),
            (
                "CREATE TABLE c (a int GENERATED ALWAYS AS (1) STORED REFERENCES t ON UPDATE CASCADE); CREATE VIEW v AS SELECT",
                "",
            ),
            ("DO $$ BEGIN FOR r IN DELETE FROM t RETURNING * LOOP END LOOP; END $$", "dml code"),
            ("ALTER TABLE t DROP CONSTRAINT k CASCADE, ALTER b SET DEFAULT NULL", "drop require"),
            (
                "ALTER TABLE t ADD CHECK (a IS NOT NULL) NOT VALID; ALTER TABLE t ALTER g DROP EXPRESSION",
                "require require",
            ),
            ("ALTER TABLE t ADD z int NOT NULL REFERENCES t ON DELETE SET DEFAULT", "require"),
            ("SELECT set_config('a.b', '', false); SELECT purge()", "code"),
        ] {
            let risks = parse(sql, None).unwrap().into_iter().flat_map(|statement| statement.risks());
            let risks: Vec<String> = risks.map(|risk| risk.to_string()).collect();
            assert_eq!(risks.join(" "), expected, "{sql}");
        }
    }
}
