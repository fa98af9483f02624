//! Tells what kind of statement a tree, or its first words, make.

use squawk_syntax::{SyntaxKind as S, SyntaxNode};

use super::action::{action, actions};
use super::tree::{child, descendant, ident, is_off, keyword, path};
use crate::sql::lex::{Token, stream};
use crate::sql::{AlterTable, Kind, ObjectKind, ReindexTarget, Verb, list};

pub(super) fn verb_of(sql: &str) -> Verb {
    let mut words = stream(sql);
    let verb = words.next().map_or(Verb::Other, |first| Verb::named(first.text));
    match words.find(|word| !word.is_any(&["local", "session"])).filter(|_| verb == Verb::Set) {
        Some(word) if word.is("constraints") => Verb::SetConstraints,
        Some(word) if word.is_any(&["transaction", "characteristics"]) => Verb::SetTransaction,
        _ => verb,
    }
}

pub(super) fn kind_by_keyword(verb: Verb, tokens: &[Token<'_>]) -> Kind {
    let [first, rest @ ..] = tokens else { return Kind::NotAnalysed };
    let has = |word: &str| rest.iter().any(|token| token.is(word));
    match verb {
        Verb::Set | Verb::Reset => Kind::Setting { name: Some(setting_name(rest)) },
        Verb::Select if rest.iter().take(3).any(|token| token.is("set_config")) => {
            Kind::Setting { name: rest.iter().find_map(Token::string) }
        }
        Verb::Begin => Kind::Begin,
        _ if first.is_any(&["commit", "end"]) && !has("prepared") => Kind::Commit,
        _ if first.is_any(&["rollback", "abort"]) && !has("to") && !has("prepared") => Kind::Rollback,
        _ if verb.annotates() => Kind::Definition { rehearsable: false },
        _ => Kind::NotAnalysed,
    }
}

/// The setting that the words after `SET` or `RESET` mean. Some settings have a syntax of their own.
fn setting_name(tokens: &[Token<'_>]) -> String {
    const SPELLINGS: [(&str, &str); 6] = [
        ("authorization", "session_authorization"),
        ("names", "client_encoding"),
        ("role", "role"),
        ("schema", "search_path"),
        ("time", "timezone"),
        ("xml", "xmloption"),
    ];
    let words = tokens.iter().skip_while(|token| token.is_any(&["local", "session"]));
    let words = Vec::from_iter(words.take_while(|token| !token.is_any(&["=", "to", "from"])));
    let is_custom = words.iter().take(2).any(|token| token.is("."));
    match SPELLINGS.iter().find(|(word, _)| !is_custom && words.first().is_some_and(|first| first.is(word))) {
        Some((_, name)) => (*name).to_owned(),
        None => words.iter().map(|token| token.text).collect::<String>().replace('"', ""),
    }
}

pub(super) fn kind_of(node: &SyntaxNode, verb: Verb, object: Option<ObjectKind>) -> Kind {
    let has = |kind: S| descendant(node, kind).is_some();
    let index = || Some(path(&descendant(node, S::INDEX_REF)?)?.name);
    let change_type = |name: S, reason| match child(node, name).and_then(|name| path(&name)) {
        Some(name) => Kind::ChangeType { name, reason },
        None => Kind::NotAnalysed,
    };
    match node.kind() {
        _ if has(S::ALL_IN_TABLESPACE) => Kind::Blocking("moves every relation of a tablespace under one lock"),
        S::ALTER_TABLE => Kind::AlterTable(AlterTable {
            only: child(node, S::TABLE_RELATION_NAME).is_some_and(|name| keyword(&name, S::ONLY_KW).is_some()),
            actions: actions(node).map(action).collect(),
        }),
        S::CREATE_INDEX => Kind::CreateIndex,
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
        S::CLUSTER if has(S::TABLE_NAME_REF) => Kind::Cluster { index: index() },
        S::REPACK if has(S::TABLE_AND_COLUMNS) && has(S::USING_INDEX) => Kind::Cluster { index: index() },
        S::VACUUM | S::REPACK if has(S::TABLE_AND_COLUMNS) => Kind::VacuumFull,
        S::VACUUM | S::REPACK | S::CLUSTER => {
            Kind::Blocking("rewrites tables all over the database; name each instead")
        }
        S::REFRESH if keyword(node, S::CONCURRENTLY_KW).is_none() && !has(S::WITH_NO_DATA) => Kind::Refresh,
        S::ALTER_MATERIALIZED_VIEW if has(S::SET_TABLESPACE) || has(S::SET_ACCESS_METHOD) => {
            Kind::Blocking("copies a materialized view under a lock that blocks its readers")
        }
        S::ALTER_DOMAIN
            if has(S::SET_NOT_NULL)
                || has(S::VALIDATE_CONSTRAINT)
                || (has(S::ADD_CONSTRAINT) && !has(S::NOT_VALID)) =>
        {
            let reason = "scans every column of the domain under a lock that blocks writes; a CHECK that is added NOT VALID, and left so, scans nothing";
            change_type(S::DOMAIN_REF, reason)
        }
        S::ALTER_TYPE if has(S::CASCADE) && (has(S::ALTER_ATTRIBUTE) || has(S::ADD_ATTRIBUTE)) => {
            let reason = "may rewrite every table of the type under lock; make each NOT OF it, and alter it by itself";
            change_type(S::TYPE_NAME_REF, reason)
        }
        S::REFRESH | S::TRUNCATE | S::ERROR => Kind::NotAnalysed,
        _ => Kind::Definition { rehearsable: object.is_some_and(|object| is_rehearsable(verb, object)) },
    }
}

/// Whether the DDL touches nothing but the relations that it names and the objects that it makes.
fn is_rehearsable(verb: Verb, object: ObjectKind) -> bool {
    use ObjectKind::{MaterializedView, Policy, Publication, Role, Rule, Statistics, Table, Trigger, View};
    match verb {
        Verb::Create => !matches!(object, Publication | Role | Statistics),
        Verb::Drop => matches!(object, Table | View | MaterializedView | Trigger | Policy | Rule),
        _ => object == View,
    }
}

fn is_full(vacuum: &SyntaxNode) -> bool {
    let is_on =
        |option: SyntaxNode| stream(&option.to_string()).next().is_some_and(|word| word.is("full")) && !is_off(&option);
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
        Some(target) => Kind::Reindex { target, options: list(options) },
        None => Kind::Blocking("rebuilds the catalog's indexes, which the server cannot do concurrently"),
    }
}
