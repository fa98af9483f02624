//! Reads from a statement's syntax tree what the planner needs.

use std::ops::Range;

use squawk_syntax::ast::{self, AstNode};
use squawk_syntax::{SourceFile, SyntaxKind as S, SyntaxNode};

use super::chain::longest_chain;
use super::lex::{Token, stream};
use super::split::{Piece, split};
use super::{Action, AlterTable, Effect, Ident, Kind, Location, LockMode, Mention, Path, ReindexTarget, Statement};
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
            .map_err(|error| Error::failed("could not start the parser").with_detail(error.to_string()))?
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
        understood: true,
    };
    if !is_ddl(piece.sql) {
        statement.kind = kind_by_keyword(&stream(piece.sql).take(8).collect::<Vec<_>>());
        return statement;
    }
    let parsed = SourceFile::parse(piece.sql);
    let root = parsed.syntax_node();
    let has_stray_text = root.descendants().any(|node| node.kind() == S::ERROR);
    statement.understood = !has_stray_text && root.children().count() == 1;
    if let Some(node) = root.first_child() {
        statement.kind = kind_of(&node);
        statement.relations = node.descendants().filter_map(|name| relation(&node, &name)).collect();
        statement.creates = created(&node);
    }
    statement
}

fn kind_by_keyword(tokens: &[Token<'_>]) -> Kind {
    let [first, rest @ ..] = tokens else { return Kind::NotAnalysed };
    let has = |word: &str| rest.iter().any(|token| token.is(word));
    if first.is_any(&["set", "reset"]) && !has("constraints") && !has("transaction") {
        let words = rest.iter().skip_while(|token| token.is_any(&["local", "session"]));
        let name = words.take_while(|token| !token.is_any(&["=", "to"])).map(|token| token.text).collect::<String>();
        Kind::Setting { name: Some(name.replace('"', "")) }
    } else if first.is("select") && rest.iter().take(3).any(|token| token.is("set_config")) {
        Kind::Setting { name: rest.iter().find_map(Token::string) }
    } else if first.is_any(&["begin", "start"]) {
        Kind::Begin
    } else if first.is_any(&["commit", "end"]) && !has("prepared") {
        Kind::Commit
    } else if first.is_any(&["rollback", "abort"]) && !has("to") && !has("prepared") {
        Kind::Rollback
    } else if first.is_any(&["comment", "grant", "revoke"]) {
        Kind::Definition { rehearsable: false }
    } else {
        Kind::NotAnalysed
    }
}

fn kind_of(node: &SyntaxNode) -> Kind {
    const SORTS: &str = "sorts the table under a lock that blocks reads and writes";
    let has = |kind: S| node.descendants().any(|child| child.kind() == kind);
    let blocking = |reason, rewrites| Kind::Blocking { reason, rewrites };
    let change_type = |name: S, reason| {
        child(node, name)
            .and_then(|name| path(&name))
            .map_or(Kind::NotAnalysed, |name| Kind::ChangeType { name, reason })
    };
    match node.kind() {
        _ if has(S::ALL_IN_TABLESPACE) => blocking("moves every relation of a tablespace under one lock", false),
        S::ALTER_TABLE => Kind::AlterTable(AlterTable {
            only: child(node, S::TABLE_RELATION_NAME).is_some_and(|name| keyword(&name, S::ONLY_KW).is_some()),
            concurrently: child(node, S::DETACH_PARTITION)
                .and_then(|detach| detach.descendants().find_map(|n| keyword(&n, S::CONCURRENTLY_KW))),
            actions: actions(node).map(|action| Action { sql: action.to_string(), effect: effect(&action) }).collect(),
        }),
        S::CREATE_INDEX => Kind::CreateIndex { concurrently: keyword(node, S::CONCURRENTLY_KW) },
        S::CREATE_TABLE if has(S::PARTITION_OF) => Kind::CreatePartition,
        S::CREATE_VIEW | S::CREATE_MATERIALIZED_VIEW => Kind::CreateView,
        S::DROP_INDEX => Kind::DropIndex,
        S::REINDEX => reindex(node),
        S::ALTER_INDEX => match child(node, S::SET_TABLESPACE).and_then(|set| ident(&set.first_child()?)) {
            Some(tablespace) => Kind::MoveIndex { tablespace },
            None => Kind::Definition { rehearsable: true },
        },
        S::ALTER_SEQUENCE => Kind::AlterSequence,
        S::VACUUM if !is_full(node) => Kind::NotAnalysed,
        S::CLUSTER => blocking(SORTS, true),
        S::REPACK if has(S::USING_INDEX) => blocking(SORTS, true),
        S::VACUUM | S::REPACK if has(S::TABLE_AND_COLUMNS) => Kind::VacuumFull,
        S::VACUUM | S::REPACK => blocking("rewrites every table of the database; name the tables instead", false),
        S::REFRESH if keyword(node, S::CONCURRENTLY_KW).is_none() && !has(S::WITH_NO_DATA) => {
            blocking("blocks readers until the view is filled; use REFRESH ... CONCURRENTLY", false)
        }
        S::ALTER_MATERIALIZED_VIEW if has(S::SET_TABLESPACE) || has(S::SET_ACCESS_METHOD) => {
            blocking("copies a materialized view under a lock that blocks its readers", false)
        }
        S::ALTER_DOMAIN
            if has(S::SET_NOT_NULL)
                || has(S::VALIDATE_CONSTRAINT)
                || (has(S::ADD_CONSTRAINT) && !has(S::NOT_VALID)) =>
        {
            let reason = "scans every column of the domain under a lock that blocks writes; add the constraint NOT VALID instead";
            change_type(S::DOMAIN_REF, reason)
        }
        S::ALTER_TYPE if has(S::CASCADE) && (has(S::ALTER_ATTRIBUTE) || has(S::ADD_ATTRIBUTE)) => {
            let reason = "may rewrite every table of the type under lock; make each NOT OF it, and alter it by itself";
            change_type(S::TYPE_NAME_REF, reason)
        }
        S::REFRESH | S::TRUNCATE | S::ERROR => Kind::NotAnalysed,
        kind => Kind::Definition { rehearsable: REHEARSABLE.contains(&kind) },
    }
}

/// DDL that touches nothing but the relations that it names and the objects that it makes.
const REHEARSABLE: [S; 20] = [
    S::CREATE_TABLE,
    S::CREATE_TABLE_AS,
    S::CREATE_SEQUENCE,
    S::CREATE_SCHEMA,
    S::CREATE_TYPE,
    S::CREATE_DOMAIN,
    S::CREATE_COLLATION,
    S::CREATE_EXTENSION,
    S::CREATE_FUNCTION,
    S::CREATE_PROCEDURE,
    S::CREATE_TRIGGER,
    S::CREATE_POLICY,
    S::CREATE_RULE,
    S::DROP_TABLE,
    S::DROP_VIEW,
    S::DROP_MATERIALIZED_VIEW,
    S::DROP_TRIGGER,
    S::DROP_POLICY,
    S::DROP_RULE,
    S::ALTER_VIEW,
];

fn is_full(vacuum: &SyntaxNode) -> bool {
    let is_on = |option: SyntaxNode| {
        let text = option.to_string();
        let mut words = stream(&text);
        words.next().is_some_and(|word| word.is("full"))
            && !words.next().is_some_and(|value| value.is_any(&["false", "off", "0", "'false'", "'off'"]))
    };
    keyword(vacuum, S::FULL_KW).is_some() || vacuum.descendants().filter(|n| n.kind() == S::VACUUM_OPTION).any(is_on)
}

fn reindex(node: &SyntaxNode) -> Kind {
    let options = child(node, S::REINDEX_OPTION_LIST).into_iter().flat_map(|list| list.children());
    let options = options.map(|option| option.to_string());
    let options = options.filter(|option| !stream(option).next().is_some_and(|word| word.is("concurrently")));
    let target = node.children().find_map(|target| match target.kind() {
        S::REINDEX_TARGET_INDEX => Some(ReindexTarget::Index),
        S::REINDEX_TARGET_TABLE => Some(ReindexTarget::Table),
        S::REINDEX_TARGET_SCHEMA => ident(&target.first_child()?).map(ReindexTarget::Schema),
        S::REINDEX_TARGET_DATABASE => Some(ReindexTarget::Database),
        _ => None,
    });
    match target {
        Some(target) => Kind::Reindex { target, options: super::list(options) },
        None => Kind::Blocking {
            reason: "rebuilds the catalog's indexes, which the server cannot do concurrently",
            rewrites: false,
        },
    }
}

fn actions(alter: &SyntaxNode) -> impl Iterator<Item = SyntaxNode> {
    alter.children().skip_while(|node| node.kind() != S::TABLE_RELATION_NAME).skip(1)
}

fn effect(action: &SyntaxNode) -> Effect {
    let has = |kind: S| action.descendants().any(|node| node.kind() == kind);
    let column = |kind: S| child(action, kind).and_then(|name| ident(&name));
    match action.kind() {
        S::ADD_COLUMN => {
            let default = child(action, S::DEFAULT_CONSTRAINT)
                .and_then(|default| default.children().find(|node| node.kind() != S::CONSTRAINT_NAME_CLAUSE));
            column(S::COLUMN_NAME)
                .map_or(Effect::Unknown, |column| Effect::AddColumn { column, default: default.map(|e| e.to_string()) })
        }
        S::ALTER_COLUMN => match (child(action, S::SET_TYPE), column(S::COLUMN_NAME_REF)) {
            (Some(set), Some(column)) => {
                let using = child(&set, S::USING_EXPR).and_then(|using| using.first_child());
                Effect::SetType { column, using: using.map(|expression| expression.to_string()) }
            }
            (None, Some(column)) if has(S::SET_EXPRESSION) => Effect::SetExpression { column },
            _ if has(S::SET_NOT_NULL) => Effect::Constrain,
            _ if has(S::RESTART) || has(S::OPTION_RESTART) => Effect::Restart,
            _ if has(S::SET_EXPRESSION) || has(S::SET_TYPE) => Effect::Unknown,
            _ => Effect::Catalog,
        },
        S::ADD_CONSTRAINT if has(S::USING_INDEX_NAME) => Effect::AdoptIndex,
        S::ADD_CONSTRAINT if has(S::NOT_VALID) => Effect::Catalog,
        S::ADD_CONSTRAINT => Effect::Constrain,
        S::VALIDATE_CONSTRAINT => Effect::Validate,
        S::ATTACH_PARTITION => Effect::Attach,
        S::DETACH_PARTITION => Effect::Detach { finalize: has(S::DETACH_FINALIZE) },
        S::ALTER_CONSTRAINT if has(S::ENFORCED) || has(S::INHERIT) => Effect::Unknown,
        S::SET_TABLESPACE | S::SET_ACCESS_METHOD | S::SET_LOGGED | S::SET_UNLOGGED => Effect::Unknown,
        S::MERGE_PARTITIONS | S::SPLIT_PARTITION | S::ERROR => Effect::Unknown,
        _ => Effect::Catalog,
    }
}

/// The lock that a subcommand takes on its table, if that lock blocks the application.
fn action_lock(action: &SyntaxNode) -> Option<LockMode> {
    let has = |kind: S| child(action, kind).is_some();
    match action.kind() {
        S::VALIDATE_CONSTRAINT | S::SET_OPTIONS | S::RESET_OPTIONS | S::CLUSTER_ON | S::SET_WITHOUT_CLUSTER => None,
        S::ATTACH_PARTITION => None,
        S::ALTER_COLUMN if has(S::SET_STATISTICS) || has(S::SET_OPTIONS) || has(S::RESET_OPTIONS) => None,
        S::ADD_CONSTRAINT if has(S::FOREIGN_KEY_CONSTRAINT) => Some(LockMode::ShareRowExclusive),
        S::ENABLE_TRIGGER | S::ENABLE_ALWAYS_TRIGGER | S::ENABLE_REPLICA_TRIGGER | S::DISABLE_TRIGGER => {
            Some(LockMode::ShareRowExclusive)
        }
        _ => Some(LockMode::AccessExclusive),
    }
}

/// The mention that `name` is, if it names an existing relation.
fn relation(statement: &SyntaxNode, name: &SyntaxNode) -> Option<Mention> {
    use LockMode::{AccessExclusive, ShareRowExclusive};
    let parent = name.parent()?;
    let is_relation = matches!(name.kind(), S::TABLE_NAME_REF | S::RELATION_NAME_REF | S::VIEW_REF | S::SEQUENCE_REF)
        || (name.kind() == S::INDEX_REF && !matches!(statement.kind(), S::ALTER_TABLE | S::CLUSTER | S::REPACK));
    if !is_relation {
        return None;
    }
    let referenced = matches!(parent.kind(), S::REFERENCES_CONSTRAINT | S::FOREIGN_KEY_CONSTRAINT);
    let is_subject = name.ancestors().all(|node| node.kind() != S::FROM_CLAUSE);
    let lock = match (statement.kind(), parent.kind()) {
        _ if referenced => Some(ShareRowExclusive),
        (_, S::PARTITION_OF | S::ATTACH_PARTITION | S::DETACH_PARTITION) => Some(AccessExclusive),
        (S::ALTER_TABLE, S::TABLE_RELATION_NAME) => actions(statement).filter_map(|a| action_lock(&a)).max(),
        (S::CREATE_TRIGGER, S::ON_RELATION) => Some(ShareRowExclusive),
        (S::CREATE_POLICY | S::ALTER_POLICY | S::DROP_POLICY | S::DROP_TRIGGER | S::DROP_RULE, _) if is_subject => {
            Some(AccessExclusive)
        }
        (S::DROP_TABLE | S::TRUNCATE, _) => Some(AccessExclusive),
        _ => None,
    };
    let only = keyword(&parent, S::ONLY_KW).is_some()
        || parent.kind() == S::PARTITION_OF
        || (parent.kind() == S::TABLE_RELATION_NAME && child(statement, S::DETACH_PARTITION).is_some());
    Some(Mention { path: path(name)?, span: span(name), lock, only, referenced })
}

fn created(statement: &SyntaxNode) -> Option<Mention> {
    let is_new = |node: &SyntaxNode| matches!(node.kind(), S::TABLE_NAME | S::VIEW | S::SEQUENCE);
    let name = statement.descendants().find(is_new)?;
    Some(Mention { path: path(&name)?, span: span(&name), lock: None, only: false, referenced: false })
}

fn path(name: &SyntaxNode) -> Option<Path> {
    let segments = name.descendants().filter(|node| matches!(node.kind(), S::PATH_SEGMENT | S::PATH_SEGMENT_REF));
    let mut parts = segments.map(|segment| ident(&segment)).collect::<Option<Vec<_>>>()?;
    Some(Path { name: parts.pop()?, schema: parts.pop() })
}

fn ident(name: &SyntaxNode) -> Option<Ident> {
    let text = name.to_string();
    // Only the U&"…" form needs the parser's help.
    let decoded = || ast::AnyName::cast(name.clone()).map(|name| Ident::new(ast::NameLike::text(&name)));
    stream(&text).next()?.ident().or_else(decoded)
}

fn child(node: &SyntaxNode, kind: S) -> Option<SyntaxNode> {
    node.children().find(|child| child.kind() == kind)
}

fn keyword(node: &SyntaxNode, kind: S) -> Option<Range<usize>> {
    let token = node.children_with_tokens().find(|child| child.kind() == kind)?;
    Some(token.text_range().into())
}

fn span(node: &SyntaxNode) -> Range<usize> {
    node.text_range().into()
}

#[cfg(test)]
mod tests {
    use super::*;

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
        for sql in ["REPACK t USING INDEX i", "REPACK (CONCURRENTLY) t USING INDEX", "REPACK USING INDEX", "REPACK"] {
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
