//! Reads from a statement's syntax tree what the planner needs.

mod action;
mod clause;
mod kind;
mod mention;
mod object;
mod tree;

use squawk_syntax::{SourceFile, SyntaxKind as S};

use self::clause::{clauses, clauses_by_keyword};
use self::kind::{kind_by_keyword, kind_of, verb_of};
use self::mention::{created, relation};
use self::object::{alteration, object_kind, subject};
use self::tree::keyword_names;
use super::chain::longest_chain;
use super::lex::stream;
use super::split::{Piece, split};
use super::{Location, Statement, Verb};
use crate::{Error, Result};

/// The most tokens in a DDL statement. DML is never parsed, so it has no such limit.
const MAX_TOKENS: usize = 100_000;
/// The longest chain of operators in a DDL statement.
const MAX_CHAIN: usize = 10_000;
/// The parser recurses once for each operator of a chain, so its stack grows with the statement.
const STACK_PER_TOKEN: usize = 8 << 10;
const BASE_STACK: usize = 8 << 20;

/// Splits and analyses a script. `file` names it in messages.
pub(crate) fn parse(script: &str, file: Option<&str>) -> Result<Vec<Statement>> {
    let pieces = split(script, file)?;
    let locate = |piece: &Piece<'_>| Location { file: file.map(str::to_owned), line: piece.line };
    let mut most_tokens = 0;
    for piece in pieces.iter().filter(|piece| is_ddl(verb_of(piece.sql))) {
        check_length(piece).map_err(|error| error.at(locate(piece)))?;
        most_tokens = most_tokens.max(piece.tokens);
    }
    let stack = BASE_STACK + STACK_PER_TOKEN * most_tokens;
    let analyse_all = || pieces.iter().map(|piece| analyse(piece, locate(piece))).collect();
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(stack).spawn_scoped(scope, analyse_all) {
        Ok(parser) => parser.join().map_err(|_| Error::refused("cannot parse the input")),
        Err(error) => {
            Err(Error::failed("could not start the parser").with_detail(error.to_string()).with_source(error))
        }
    })
}

fn check_length(ddl: &Piece<'_>) -> Result<()> {
    if ddl.tokens > MAX_TOKENS {
        return Err(Error::refused(format!("cannot read a DDL statement of more than {MAX_TOKENS} tokens"))
            .with_hint("Split it into several statements."));
    }
    if ddl.tokens > MAX_CHAIN && longest_chain(ddl.sql) > MAX_CHAIN {
        return Err(Error::refused(format!("cannot read an expression that chains more than {MAX_CHAIN} operators"))
            .with_hint("Write it as an IN list, or group its terms in brackets."));
    }
    Ok(())
}

fn is_ddl(verb: Verb) -> bool {
    verb.defines() || matches!(verb, Verb::Reindex | Verb::Vacuum | Verb::Truncate)
}

fn analyse(piece: &Piece<'_>, location: Location) -> Statement {
    let verb = verb_of(piece.sql);
    let sql = piece.sql.to_owned();
    let mut statement = Statement { sql, location, verb, understood: true, ..Statement::default() };
    if !is_ddl(verb) {
        statement.clauses = clauses_by_keyword(verb, piece.sql);
        statement.kind = kind_by_keyword(verb, &stream(piece.sql).take(8).collect::<Vec<_>>());
        return if piece.asks_for_batches { statement.in_batches() } else { statement };
    }
    let parsed = SourceFile::parse(piece.sql);
    let root = parsed.syntax_node();
    let has_stray_text = root.descendants().any(|node| node.kind() == S::ERROR);
    statement.understood = !has_stray_text && root.children().count() == 1;
    if let Some(node) = root.first_child() {
        statement.object = object_kind(&node);
        statement.kind = kind_of(&node, verb, statement.object);
        statement.named = statement.object.and_then(|kind| subject(&node, kind));
        statement.alteration = alteration(&node).filter(|_| verb == Verb::Alter);
        statement.clauses = clauses(&node, statement.understood);
        statement.relations = node.descendants().filter_map(|name| relation(&node, &name)).collect();
        statement.creates = created(&node);
        statement.keyword_names = keyword_names(&node);
    }
    statement
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::{Alteration, Clause, Effect, Ident, Kind, LockMode};

    fn first(sql: &str) -> Statement {
        parse(sql, None).unwrap().remove(0)
    }

    #[test]
    fn subcommands_keep_their_expressions() {
        let statement = first(
            "alter table only S.\"T\" alter \"A\" type int using (a, 1)::text::int, ADD b int CONSTRAINT d DEFAULT 1 + 2 NOT NULL REFERENCES p",
        );
        let effects: Vec<_> = statement.actions().iter().map(|action| action.effect.clone()).collect();
        assert_eq!(
            effects,
            [
                Effect::SetType { column: Ident::new("A"), using: Some("(a, 1)::text::int".into()) },
                Effect::AddColumn { column: Ident::new("b"), default: Some("1 + 2".into()) }
            ]
        );
        let names: Vec<_> = statement.relations.iter().map(|m| (m.path.to_string(), m.lock)).collect();
        assert_eq!(
            names,
            [
                ("\"s\".\"T\"".into(), Some(LockMode::AccessExclusive)),
                ("\"p\"".into(), Some(LockMode::ShareRowExclusive))
            ]
        );
    }

    #[test]
    fn a_name_is_not_taken_for_the_keyword_that_it_spells() {
        let facts = |sql: String| {
            let statement = first(&sql);
            assert!(statement.understood, "{sql}");
            let clauses: Vec<Clause> = statement.clauses.keys().copied().collect();
            (clauses, statement.new_name().is_some(), statement.risks())
        };
        for form in [
            "ALTER TABLE @ ALTER COLUMN @ TYPE bigint USING @ + 1, DROP CONSTRAINT @",
            "ALTER TABLE @ ADD COLUMN @ int NOT NULL",
            "ALTER TABLE @ RENAME COLUMN @ TO b",
            "CREATE TABLE @ (id int REFERENCES @ (@))",
            "DROP INDEX @",
        ] {
            for name in ["rename", "cascade", "trigger", "temp", "exclude", "generated", "of", "drop", "\"unique\""] {
                assert_eq!(facts(form.replace('@', name)), facts(form.replace('@', "plain")), "{form}: {name}");
            }
        }
    }

    #[test]
    fn what_is_altered_comes_from_the_tree() {
        let name = || Ident::new("b");
        for (sql, alteration) in [
            ("ALTER TYPE s.a RENAME TO b;", Alteration::RenameTo(name())),
            ("ALTER FUNCTION s.a SET SCHEMA b", Alteration::SetSchema(name())),
            ("ALTER TYPE a ADD VALUE IF NOT EXISTS 'x' AFTER 'y'", Alteration::AddLabel(Some("x".into()))),
            ("ALTER SEQUENCE IF EXISTS a AS bigint", Alteration::SequenceType("bigint".into())),
        ] {
            assert_eq!(
                (first(sql).altered().unwrap().path.name, first(sql).alteration),
                (Ident::new("a"), Some(alteration))
            );
        }
        assert!(first("ALTER TABLE t ADD a bigserial").actions()[0].has(Clause::Generated));
        assert_eq!(first("CREATE EXTENSION \"uuid-ossp\"").made().unwrap().path.name.as_str(), "uuid-ossp");
    }

    #[test]
    fn a_clause_that_calls_for_caution_is_seen_where_the_parser_gives_up() {
        let statement = first("DROP TYPE a NEW SYNTAX CASCADE");
        assert!(!statement.understood && statement.has(Clause::Cascade) && statement.dropped().is_some());
    }

    #[test]
    fn only_a_full_vacuum_is_a_rewrite() {
        for sql in ["VACUUM FULL t", "vacuum (analyze, full) t", "VACUUM (FULL true) a, b"] {
            assert!(matches!(first(sql).kind, Kind::VacuumFull), "{sql}");
        }
        for sql in ["VACUUM t", "VACUUM (FULL off) t"] {
            assert!(matches!(first(sql).kind, Kind::NotAnalysed), "{sql}");
        }
    }

    #[test]
    fn repack_is_a_full_vacuum_or_with_an_index_a_cluster() {
        for sql in ["REPACK t", "repack (concurrently, analyze) s.t (a, b)"] {
            let statement = first(sql);
            assert!(matches!(statement.kind, Kind::VacuumFull) && statement.understood, "{sql}");
            assert_eq!(statement.target().unwrap().path.name.as_str(), "t");
        }
        for (sql, expected) in [
            ("REPACK t USING INDEX i", Some("i")),
            ("REPACK (CONCURRENTLY) t USING INDEX", None),
            ("CLUSTER (VERBOSE) s.t USING \"I\"", Some("I")),
            ("CLUSTER i ON t", Some("i")),
            ("CLUSTER VERBOSE t", None),
        ] {
            let statement = first(sql);
            assert!(matches!(&statement.kind, Kind::Cluster { index } if *index == expected.map(Ident::new)), "{sql}");
            assert_eq!(statement.target().unwrap().path.name.as_str(), "t");
        }
        for sql in ["REPACK USING INDEX", "REPACK", "CLUSTER"] {
            assert!(matches!(first(sql).kind, Kind::Blocking { .. }), "{sql}");
        }
    }

    #[test]
    fn long_and_deep_input_never_overflows_the_stack() {
        let check = |expression: String| parse(&format!("ALTER TABLE t ADD CHECK ({expression})"), None);
        assert!(check(format!("1{}", "+1".repeat(8000))).is_ok());
        assert!(check(format!("{}true", "NOT ".repeat(8000))).is_ok());
        assert!(check(format!("{}1{}", "(".repeat(490), ")".repeat(490))).is_ok());
        assert!(check(format!("1{}", "+1".repeat(60_000))).unwrap_err().message().contains("tokens"));
        assert!(check("(".repeat(100_000)).unwrap_err().message().contains("nests"));
    }
}
