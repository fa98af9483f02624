//! A dry run changes nothing, and says what the run then does.

use super::database::state;
use super::drive::heaviest_class;
use super::failure::{Failure, Fault};
use crate::support::{Db, Ended, first_difference};

/// What a dump leaves out.
const TRACES: &str = "SELECT to_regnamespace('recast'), to_regclass('_sqlx_migrations');";

/// Fails if `dry_runs` changes the schema, a row or a sequence, or makes a catalog or a history table.
pub async fn without_a_trace<T>(db: &Db, dry_runs: impl Future<Output = T>) -> Result<T, Failure> {
    let before = state(db, "", TRACES).await;
    let forecasts = dry_runs.await;
    match first_difference(&before, &state(db, "", TRACES).await) {
        Some(difference) => Err(Fault::DryRunWrote.because(difference)),
        None => Ok(forecasts),
    }
}

/// `class` is that of the run, and `sqlstate` that of plain DDL's error, if it has one.
pub fn check_forecast(forecast: &Ended, run: &Ended, class: &str, sqlstate: &str) -> Result<(), Failure> {
    let foretold = heaviest_class(forecast);
    let agrees = match (forecast.status, run.status) {
        (Some(0), Some(0)) => foretold == Some(class),
        // A dry run reads no rows, so it cannot foresee a bad value or a broken constraint.
        (Some(0), Some(1)) => sqlstate.starts_with("22") || sqlstate.starts_with("23"),
        (Some(1), Some(1)) => forecast.err.contains(sqlstate),
        (foreseen, found) => foreseen == found,
    };
    if agrees {
        return Ok(());
    }
    Err(Fault::WrongPlan.because(format!(
        "the dry run ends with {:?} as {foretold:?}, and the run with {:?} as {class}: {}{}",
        forecast.status, run.status, forecast.err, run.err
    )))
}

#[tokio::test]
async fn a_dry_run_that_leaves_any_trace_fails() {
    let db = Db::new("CREATE TABLE t (id serial)").await;
    without_a_trace(&db, db.sql("TABLE t")).await.unwrap();
    for sql in [
        "SELECT nextval('t_id_seq')",
        "INSERT INTO t VALUES (7)",
        "ALTER TABLE t ADD n int",
        "CREATE SCHEMA recast",
        "CREATE TABLE _sqlx_migrations ()",
    ] {
        assert_eq!(without_a_trace(&db, db.sql(sql)).await.expect_err(sql).fault, Fault::DryRunWrote);
    }
}

#[test]
fn a_dry_run_may_miss_only_an_error_that_the_rows_cause() {
    let ended = |status| Ended { status: Some(status), out: r#""class": "online""#.into(), err: "42P01".into() };
    for (foreseen, found, class, sqlstate, agrees) in [
        (0, 0, "online", "", true),
        (0, 0, "transform", "", false),
        (0, 3, "online", "", false),
        (3, 0, "online", "", false),
        (0, 1, "online", "23505", true),
        (0, 1, "online", "42P01", false),
        (1, 1, "online", "42P01", true),
        (1, 1, "online", "42703", false),
    ] {
        let verdict = check_forecast(&ended(foreseen), &ended(found), class, sqlstate);
        assert_eq!(verdict.is_ok(), agrees, "{foreseen} {found} {class} {sqlstate}");
    }
}
