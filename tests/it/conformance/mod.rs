//! Judges each file in `tests/cases` against plain DDL.
//!
//! `tests/cases/README.md` gives the format. `CASE=part-of-a-name` runs only some, and `ROUTE=file` only one route.
//! `SHARE=2/4` takes only the second of each four cases.

mod case;
mod database;
mod drive;
mod failure;
mod forecast;
mod judge;
mod route;
mod send;

use std::io::Write;

use futures_util::{StreamExt, stream};

use crate::support::Db;
pub use case::{Case, Moment};
pub use failure::{Failure, Fault};
pub use judge::{AT_ONCE, judge};
pub use route::Route;

/// Every case with its file's name, in order.
fn read_cases() -> Vec<(String, Case)> {
    let mut cases = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "sql") {
            let name = path.file_name().unwrap().to_string_lossy().into_owned();
            let case = Case::parse(&std::fs::read_to_string(&path).unwrap());
            let case = case.unwrap_or_else(|error| panic!("{name}: {error}"));
            cases.push((name, case));
        }
    }
    cases.sort_by(|(a, _), (b, _)| a.cmp(b));
    cases
}

async fn run_group(group: &str) {
    run_cases(|case| case.header("group") == group, &[Route::Alone]).await;
}

async fn run_cases(is_wanted: impl Fn(&Case) -> bool, routes: &[Route]) {
    let only = std::env::var("CASE").unwrap_or_default();
    let is_named = |name: &str| only.split(',').any(|part| name.contains(part));
    let mut cases = read_cases();
    assert!(cases.iter().any(|(name, _)| is_named(name)), "no case's name holds {only:?}");
    cases.retain(|(_, case)| is_wanted(case));
    assert!(!cases.is_empty());
    let share = std::env::var("SHARE").unwrap_or("1/1".to_owned());
    let (part, parts) = share.split_once('/').expect("SHARE is written as 2/4");
    let (part, parts): (usize, usize) = (part.parse().unwrap(), parts.parse().unwrap());
    // A group with fewer cases than there are shares gives one to each share.
    let parts = parts.min(cases.len());
    let mut places = (0..parts).cycle();
    cases.retain(|_| places.next() == Some((part - 1) % parts));
    cases.retain(|(name, _)| is_named(name));

    let server = Db::new("").await;
    let major: u32 = server.text("current_setting('server_version_num')::int / 10000").await.parse().unwrap();
    cases.iter_mut().for_each(|(_, case)| case.major = major);
    let run = async |(name, case): &(String, Case)| {
        if major < case.since {
            // The test harness hides what `eprintln!` prints in a test that passes.
            let line = format!("not run: {name} needs PostgreSQL {}, and this is {major}\n", case.since);
            std::io::stderr().write_all(line.as_bytes()).unwrap();
            return None;
        }
        judge(case, routes).await.err().map(|failure| format!("{name}: {failure}"))
    };
    let verdicts: Vec<_> = stream::iter(&cases).map(run).buffer_unordered(AT_ONCE).collect().await;
    let failures: Vec<String> = verdicts.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn rows_end_up_as_after_plain_ddl() {
    run_group("rows").await;
}

#[tokio::test]
async fn moves_of_data_end_up_as_after_plain_ddl() {
    run_group("moves").await;
}

#[tokio::test]
async fn keyless_tables_end_up_as_after_plain_ddl() {
    run_group("keyless").await;
}

#[tokio::test]
async fn dependent_objects_end_up_as_after_plain_ddl() {
    run_group("objects").await;
}

#[tokio::test]
async fn partitions_end_up_as_after_plain_ddl() {
    run_group("partitions").await;
}

#[tokio::test]
async fn rows_and_their_layout_end_up_as_after_the_blocking_form() {
    run_group("layout").await;
}

#[tokio::test]
async fn recipes_end_up_as_after_plain_ddl() {
    run_group("recipes").await;
}

#[tokio::test]
async fn what_lies_outside_the_table_ends_up_as_after_plain_ddl() {
    run_group("borders").await;
}

#[tokio::test]
async fn transactions_end_up_as_after_plain_ddl() {
    run_group("transactions").await;
}

#[tokio::test]
async fn every_other_route_ends_as_plain_ddl_does() {
    let only = std::env::var("ROUTE").ok();
    let is_wanted = |route: &Route| only.as_ref().map_or(*route != Route::Alone, |name| name == route.name());
    let routes: Vec<Route> = Route::ALL.into_iter().filter(is_wanted).collect();
    assert!(!routes.is_empty(), "there is no route {only:?}");
    run_cases(|_| true, &routes).await;
}
