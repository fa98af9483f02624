//! The PL/pgSQL that runs in the application's transactions. `tests/snapshots/README.md` describes the files.

use std::time::Duration;

use expect_test::expect_file;
use regex::{Captures, Regex};
use uuid::Uuid;

use super::mirror::install::Installation;
use super::shards::Shard;
use super::{Quota, SyncSet};
use crate::db::{Node, Settings};
use crate::model::{Blueprint, Distribution, Spread, Value, Workspace};
use crate::sql::{Ident, Name};

pub(crate) fn orders() -> Blueprint {
    serde_json::from_str(include_str!("../../tests/snapshots/orders.json")).unwrap()
}

pub(crate) fn distributed() -> Blueprint {
    let mut blueprint = orders();
    let (spread, placements) = (Spread::Hash(1), "digest".to_owned());
    let distribution = Distribution { spread, colocation: 1, shards: 1, placements, is_regrouped: false };
    blueprint.source.tables[0].distribution = Some(distribution.clone());
    blueprint.target.tables[0].distribution = Some(distribution);
    blueprint
}

pub(crate) fn workspace(blueprint: Blueprint) -> Workspace {
    Workspace::new(Uuid::nil(), blueprint).unwrap()
}

/// The same SQL with each function's body in dollar quotes, and each statement on a line of its own.
pub(crate) fn readable(sql: &str) -> String {
    let sql = Regex::new(r";\s*").unwrap().replace_all(sql, ";\n");
    let unquote = |literal: &Captures| match literal[1].contains("BEGIN") {
        true => format!("$body$\n{}$body$", indented(&literal[1].replace("''", "'"))),
        false => literal[0].to_owned(),
    };
    Regex::new("'((?:[^']|'')*)'").unwrap().replace_all(&sql, unquote).into_owned()
}

fn indented(body: &str) -> String {
    const STATEMENT: &str = r"IF |INSERT |DELETE |PERFORM |RETURN |RAISE |LOCK |BEGIN|DECLARE|END\b|NULL;";
    let body = Vec::from_iter(body.split_whitespace()).join(" ");
    let body = Regex::new(&format!("(THEN|ELSE) ({STATEMENT})")).unwrap().replace_all(&body, "$1\n$2");
    let body = Regex::new("(;|BEGIN|use_column) ").unwrap().replace_all(&body, "$1\n");
    let (mut depth, mut text) = (0, String::new());
    for line in body.lines() {
        depth -= usize::from(["END", "ELS", "EXCEPTION"].iter().any(|word| line.starts_with(word)));
        text += &format!("{}{line}\n", "    ".repeat(depth));
        depth += usize::from(["THEN", "ELSE", "BEGIN"].iter().any(|word| line.ends_with(word)));
    }
    text
}

fn capture_and_mirror(blueprint: Blueprint) -> String {
    let set = SyncSet::of(&workspace(blueprint), false);
    let (settings, lock_timeout) = (&Settings::default(), Duration::from_millis(200));
    let mirror =
        Installation { set: &set, settings, lock_timeout, switch: 42, quota: Quota::DearRows, locks_conflicts: true };
    let (recorder, mirror) = (&set.links[0].recorder, mirror.sql(&[(3, "digest".to_owned())]));
    readable(&format!("-- capture\n{}{}\n-- mirror\n{mirror}", recorder.create(), recorder.attach()))
}

#[test]
fn writers_find_a_copy_by_its_key() {
    expect_file!["../../tests/snapshots/triggers/keyed.sql"].assert_eq(&capture_and_mirror(orders()));
}

#[test]
fn writers_of_a_keyless_table_find_a_copy_by_its_position() {
    let mut blueprint = orders();
    blueprint.transfers[0].key.clear();
    blueprint.transfers[0].columns[1].value = Value::Drawn(Name::new(&Ident::new("public"), "orders_number_seq"));
    expect_file!["../../tests/snapshots/triggers/keyless.sql"].assert_eq(&capture_and_mirror(blueprint));
}

#[test]
fn writers_of_a_partition_with_a_way_back_log_their_moves() {
    let mut blueprint = orders();
    blueprint.reversal = serde_json::from_str(include_str!("../../tests/snapshots/reversal.json")).unwrap();
    blueprint.target.tables[0].bound = Some("DEFAULT".to_owned());
    let way_back = blueprint.way_back(Uuid::max(), blueprint.target.clone()).unwrap();
    expect_file!["../../tests/snapshots/triggers/way_back.sql"].assert_eq(&capture_and_mirror(way_back));
}

#[test]
fn the_work_on_shards_is_sent_to_their_nodes() {
    let space = workspace(distributed());
    let (mut set, source) = (SyncSet::of(&space, false), space.blueprint.source.tables[0].clone());
    set.divide(&space, &[Shard { node: Node(1), transfer: 0, copy: space.shadow(&source.name), source }]);
    let statements =
        [set.create(), set.intact(), set.replay_locked_shards(), set.forget_replay(), set.let_go().concat()];
    expect_file!["../../tests/snapshots/shards.sql"].assert_eq(&statements.join(";\n"));
}
