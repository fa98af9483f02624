//! Runs one case twice, as plain DDL and through pgrecast, and compares the databases.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::sync::Semaphore;

use super::case::{Case, Expectation};
use super::drive::{drive, dry_run, strictly, write};
use super::failure::{Failure, Fault};
use crate::support::{Db, Ended, first_difference};

/// How many cases run at once, over all tests. A case spends part of its time waiting on a worker's timers.
pub const AT_ONCE: usize = 4;

pub async fn judge(case: &Case) -> Result<(), Failure> {
    static TURNS: Semaphore = Semaphore::const_new(AT_ONCE);
    let _turn = TURNS.acquire().await.unwrap();
    AssertUnwindSafe(Box::pin(compare(case))).catch_unwind().await.unwrap_or_else(|panic| {
        Err(Fault::Panicked.because(panic.downcast_ref::<String>().map_or("see the output", String::as_str)))
    })
}

async fn compare(case: &Case) -> Result<(), Failure> {
    let plain = set_up(case).await?;
    let plain_writes = write(&plain, case).await;
    if plain_writes.status != Some(0) {
        return Err(Fault::BadCase.because(format!("the writes fail: {}", plain_writes.err)));
    }
    let (status, text) = change_plainly(&plain, case).await?;

    let actual = set_up(case).await?;
    let outcome = drive(&actual, case).await?;
    if let Some(difference) = first_difference(&transcript(&plain_writes), &transcript(&outcome.writes)) {
        return Err(Fault::WriterNoticed.because(difference));
    }
    let Ended { status: found, err, .. } = outcome.change;
    if found != Some(status) || !err.contains(&text) {
        let detail = format!("expected exit status {status} with {text:?}, found {found:?}: {err}");
        return Err(Fault::WrongOutcome.because(detail));
    }
    match first_difference(&state(&plain, case).await, &state(&actual, case).await) {
        Some(difference) => Err(Fault::DatabasesDiffer.because(difference)),
        None => Ok(()),
    }
}

async fn set_up(case: &Case) -> Result<Db, Failure> {
    let db = Db::new("").await;
    let setup = strictly(&db, &case.sql("setup")).await;
    match setup.status {
        Some(0) => Ok(db),
        _ => Err(Fault::BadCase.because(format!("the setup fails: {}", setup.err))),
    }
}

/// Returns the exit status that pgrecast must give, and a text that it must print.
async fn change_plainly(db: &Db, case: &Case) -> Result<(i32, String), Failure> {
    if let Expectation::Refusal(cause) = &case.expectation {
        return Ok((3, cause.clone()));
    }
    let printed = if case.wants_dry_run() { dry_run(db, case).await.succeeded() } else { String::new() };
    let ended = strictly(db, &(case.plain() + &printed)).await;
    match (&case.expectation, ended.err.split("ERROR:").nth(1)) {
        (Expectation::Error, Some(sqlstate)) => Ok((1, sqlstate.trim().to_owned())),
        (Expectation::Success(_), None) if ended.status == Some(0) => Ok((0, String::new())),
        _ => Err(Fault::BadCase.because(format!("plain DDL ends with {:?}: {}", ended.status, ended.err))),
    }
}

/// What a script has printed, and the SQLSTATEs of its errors.
fn transcript(ended: &Ended) -> String {
    let errors: Vec<&str> = ended.err.lines().filter(|line| line.contains("ERROR")).collect();
    format!("{}{}\nexit status {:?}", ended.out, errors.join("\n"), ended.status)
}

/// The schema, every row, every sequence's position, and what `[after]` prints.
async fn state(db: &Db, case: &Case) -> String {
    let schema = db.dump().await;
    let (unordered, contents, after) = (case.header("unordered"), include_str!("contents.sql"), case.sql("after"));
    let script = format!("\\set unordered '{unordered}'\n{contents}\\set ON_ERROR_STOP off\n{after}");
    let ended = strictly(db, &script).await;
    assert_eq!(ended.status, Some(0), "{}", ended.err);
    schema + &transcript(&ended)
}

#[tokio::test]
async fn a_case_fails_unless_all_that_it_expects_comes_true() {
    let _server = Db::new("").await;
    let (success, refusal) = ("transform", "refusal\n-- refusal: is a catalog");
    let view = "CREATE MATERIALIZED VIEW v AS SELECT id FROM t;";
    let other_rows = "-- [plain]\nALTER TABLE t ALTER n TYPE bigint USING n + 1;";
    let sees_change = "-- [writes]\nSELECT count(*) FROM pg_trigger;";
    for (expect, rest, fault) in [
        (refusal, "", Fault::WrongPlan),
        (success, view, Fault::WrongOutcome),
        ("direct", "", Fault::WrongPlan),
        (refusal, view, Fault::WrongOutcome),
        ("error", "", Fault::BadCase),
        (success, other_rows, Fault::DatabasesDiffer),
        (success, sees_change, Fault::WriterNoticed),
    ] {
        let text = format!(
            "-- group: rows\n-- expect: {expect}\n-- [change]\nALTER TABLE t ALTER n TYPE bigint;\n\
             -- [setup]\nCREATE TABLE t AS SELECT 1 AS id, 1 AS n;\n{rest}"
        );
        let failure = judge(&Case::parse(&text).unwrap()).await.expect_err(&text);
        assert_eq!(failure.fault, fault, "{failure}\n{text}");
    }
}
