//! Reads from a statement's syntax tree what the planner needs.

mod action;
mod kind;
mod mention;
mod tree;

use squawk_syntax::{SourceFile, SyntaxKind as S};

use self::kind::{kind_by_keyword, kind_of};
use self::mention::{created, relation};
use self::tree::keyword_names;
use super::chain::longest_chain;
use super::lex::stream;
use super::split::{Piece, split};
use super::{Kind, Location, Statement};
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
    for piece in pieces.iter().filter(|piece| is_ddl(piece.sql)) {
        check_length(piece).map_err(|error| error.at(locate(piece)))?;
        most_tokens = most_tokens.max(piece.tokens);
    }
    let stack = BASE_STACK + STACK_PER_TOKEN * most_tokens;
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(stack)
            .spawn_scoped(scope, || pieces.iter().map(|piece| analyse(piece, locate(piece))).collect())
            .map_err(|error| {
                Error::failed("could not start the parser").with_detail(error.to_string()).with_source(error)
            })?
            .join()
            .map_err(|_| Error::refused("cannot parse the input"))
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

fn is_ddl(sql: &str) -> bool {
    let verbs = ["alter", "create", "drop", "reindex", "vacuum", "cluster", "repack", "refresh", "truncate"];
    stream(sql).next().is_some_and(|token| token.is_any(&verbs))
}

fn analyse(piece: &Piece<'_>, location: Location) -> Statement {
    let mut statement = Statement {
        sql: piece.sql.to_owned(),
        location,
        kind: Kind::NotAnalysed,
        relations: Vec::new(),
        creates: None,
        keyword_names: Vec::new(),
        understood: true,
        is_implied: false,
    };
    if !is_ddl(piece.sql) {
        statement.kind = kind_by_keyword(&stream(piece.sql).take(8).collect::<Vec<_>>());
        return if piece.asks_for_batches { statement.in_batches() } else { statement };
    }
    let parsed = SourceFile::parse(piece.sql);
    let root = parsed.syntax_node();
    let has_stray_text = root.descendants().any(|node| node.kind() == S::ERROR);
    statement.understood = !has_stray_text && root.children().count() == 1;
    if let Some(node) = root.first_child() {
        statement.kind = kind_of(&node);
        statement.relations = node.descendants().filter_map(|name| relation(&node, &name)).collect();
        statement.creates = created(&node);
        statement.keyword_names = keyword_names(&node);
    }
    statement
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::{Effect, Ident, LockMode};

    fn one(sql: &str) -> Statement {
        parse(sql, None).unwrap().remove(0)
    }

    #[test]
    fn subcommands_keep_their_expressions() {
        let statement = one(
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
        let statement =
            one("ALTER TABLE cascade ALTER COLUMN rename TYPE bigint USING rename + 1, DROP CONSTRAINT trigger");
        assert!(!statement.moves_or_renames() && !statement.says(&["cascade"]) && !statement.says(&["trigger"]));
        assert_eq!(statement.actions()[1].dropped, Some(crate::sql::Dropped::Constraint(Ident::new("trigger"))));
        assert!(one("ALTER TABLE t RENAME rename TO b").moves_or_renames());
    }

    #[test]
    fn only_a_full_vacuum_is_a_rewrite() {
        for sql in ["VACUUM FULL t", "vacuum (analyze, full) t", "VACUUM (FULL true) a, b"] {
            assert!(matches!(one(sql).kind, Kind::VacuumFull), "{sql}");
        }
        for sql in ["VACUUM t", "VACUUM (FULL off) t"] {
            assert!(matches!(one(sql).kind, Kind::NotAnalysed), "{sql}");
        }
    }

    #[test]
    fn repack_is_a_full_vacuum_or_with_an_index_a_cluster() {
        for sql in ["REPACK t", "repack (concurrently, analyze) s.t (a, b)"] {
            let statement = one(sql);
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
            let statement = one(sql);
            assert!(matches!(&statement.kind, Kind::Cluster { index } if *index == expected.map(Ident::new)), "{sql}");
            assert_eq!(statement.target().unwrap().path.name.as_str(), "t");
        }
        for sql in ["REPACK USING INDEX", "REPACK", "CLUSTER"] {
            assert!(matches!(one(sql).kind, Kind::Blocking { .. }), "{sql}");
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
