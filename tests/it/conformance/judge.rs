//! Runs one case as plain DDL and by routes through pgrecast, and compares the databases.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tokio::sync::Semaphore;

use super::case::{Case, Expectation};
use super::database::{copy, discard, set_up, state, transcript};
use super::drive::{drive, dry_run, plan, strictly, write};
use super::failure::{Failure, Fault};
use super::forecast::{check_forecast, without_a_trace};
use super::route::{Route, may_forbid_a_block};
use super::send::{Sender, class_of_run};
use crate::support::{Db, Ended, first_difference};

/// How many cases run at once, over all tests. A case spends part of its time waiting on a worker's timers.
pub const AT_ONCE: usize = 4;

/// Takes the case by those of the routes that it can take. The failure names each route that went wrong.
pub async fn judge(case: &Case, routes: &[Route]) -> Result<(), Failure> {
    static TURNS: Semaphore = Semaphore::const_new(AT_ONCE);
    let _turn = TURNS.acquire().await.unwrap();
    AssertUnwindSafe(Box::pin(compare(case, routes))).catch_unwind().await.unwrap_or_else(|panic| {
        Err(Fault::Panicked.because(panic.downcast_ref::<String>().map_or("see the output", String::as_str)))
    })
}

async fn compare(case: &Case, routes: &[Route]) -> Result<(), Failure> {
    if !routes.iter().any(|route| route.takes(case, true)) {
        return Ok(());
    }
    let plain = set_up(case).await?;
    let writes = write(&plain, case).await;
    if writes.status != Some(0) {
        return Err(Fault::BadCase.because(format!("the writes fail: {}", writes.err)));
    }
    let has_other_routes = routes.iter().any(|route| *route != Route::Alone);
    let start = if has_other_routes { Some(copy(&plain).await) } else { None };
    let expected = Expected::of(&plain, case).await?;

    let mut failures = Vec::new();
    if routes.contains(&Route::Alone) {
        failures.extend(go_alone(case, &writes, &expected).await.err().map(|failure| failure.by("alone")));
    }
    if let Some(start) = start {
        failures.extend(go_by_other_routes(case, routes, &start, &plain, &expected).await);
        discard(start, &plain).await;
    }
    failures.into_iter().reduce(Failure::and).map_or(Ok(()), Err)
}

/// The one result that every route must give.
struct Expected {
    status: i32,
    /// A text that pgrecast must print: plain DDL's SQLSTATE, or the cause of a refusal.
    text: String,
    state: String,
    /// The state that a refusal must leave, if the case allows a refusal beside its expectation.
    untouched: Option<String>,
}

impl Expected {
    async fn of(plain: &Db, case: &Case) -> Result<Self, Failure> {
        let untouched =
            if case.may_be_refused || case.may_be_refused_whole() { Some(state(plain, "", "").await) } else { None };
        let (status, text) = change_plainly(plain, case).await?;
        Ok(Self { status, text, state: final_state(plain, case).await, untouched })
    }

    async fn check(&self, db: &Db, case: &Case, ended: &Ended, route: Route) -> Result<(), Failure> {
        let (Self { status, text, .. }, Ended { status: found, err, .. }) = (self, ended);
        let difference = match &self.untouched {
            Some(untouched)
                if *found == Some(3) && (case.may_be_refused || matches!(route, Route::Block | Route::File)) =>
            {
                first_difference(untouched, &state(db, "", "").await)
            }
            _ if *found == Some(*status) && err.contains(text) => {
                first_difference(&self.state, &final_state(db, case).await)
            }
            _ => {
                let detail = format!("expected exit status {status} with {text:?}, found {found:?}: {err}");
                return Err(Fault::WrongOutcome.because(detail));
            }
        };
        difference.map_or(Ok(()), |difference| Err(Fault::DatabasesDiffer.because(difference)))
    }
}

async fn final_state(db: &Db, case: &Case) -> String {
    state(db, case.header("unordered"), &case.sql("after")).await
}

async fn go_alone(case: &Case, plain_writes: &Ended, expected: &Expected) -> Result<(), Failure> {
    let db = set_up(case).await?;
    let outcome = drive(&db, case).await?;
    if let Some(difference) = first_difference(&transcript(plain_writes), &transcript(&outcome.writes)) {
        return Err(Fault::WriterNoticed.because(difference));
    }
    expected.check(&db, case, &outcome.change, Route::Alone).await
}

/// `start` has had the setup and the writes. Each run gets a copy of it.
async fn go_by_other_routes(
    case: &Case,
    routes: &[Route],
    start: &Db,
    plain: &Db,
    expected: &Expected,
) -> Vec<Failure> {
    let sender = Sender { case, is_transactional: is_transactional(case, start, plain).await };
    let takes = |route: Route| route.takes(case, sender.is_transactional);
    // `plan` foretells the block, or the script as it is written if that cannot be put into one.
    let planned = if takes(Route::Block) { Route::Block } else { Route::Sql };
    let is_foretold =
        |route| routes.contains(&Route::DryRun) && takes(route) && [planned, Route::File].contains(&route);

    let mut forecasts = Vec::new();
    if is_foretold(planned) {
        let dry_runs = async {
            let forecast = match planned {
                Route::Block => sender.as_block(start, "plan").await,
                _ => plan(start, case).await,
            };
            forecasts.push((planned, forecast));
            if is_foretold(Route::File) {
                forecasts.push((Route::File, sender.migrate(start, &["--dry-run"]).await));
            }
        };
        if let Err(failure) = without_a_trace(start, dry_runs).await {
            return vec![failure.by("dry-run")];
        }
    }

    sender.install(start).await.succeeded();
    let mut failures = Vec::new();
    for route in [Route::Block, Route::File, Route::Sql] {
        if !(is_foretold(route) || routes.contains(&route) && takes(route)) {
            continue;
        }
        let db = copy(start).await;
        let verdict = async {
            let ended = match route {
                Route::Block => sender.as_block(&db, "apply").await,
                Route::File => sender.as_file(&db).await?,
                _ => sender.through_sql(&db).await,
            };
            let class = class_of_run(&db).await;
            if let Some((_, forecast)) = forecasts.iter().find(|(foretold, _)| *foretold == route) {
                let verdict = check_forecast(forecast, &ended, class, &expected.text);
                failures.extend(verdict.err().map(|failure| failure.by(&format!("dry-run of {}", route.name()))));
            }
            expected.check(&db, case, &ended, route).await?;
            if ended.status == Some(0) && !case.allows_class(class) {
                return Err(Fault::WrongPlan.because(format!("it ran as {class}")));
            }
            Ok(())
        };
        let verdict = verdict.await;
        failures.extend(verdict.err().map(|failure| failure.by(route.name())));
        discard(db, plain).await;
    }
    failures
}

/// PostgreSQL itself says whether the change may stand in a transaction block.
async fn is_transactional(case: &Case, start: &Db, neighbour: &Db) -> bool {
    if !may_forbid_a_block(&case.sql("change")) {
        return true;
    }
    let db = copy(start).await;
    let ended = strictly(&db, &format!("BEGIN;{}", case.sql("change"))).await;
    discard(db, neighbour).await;
    !ended.err.contains("ERROR:  25001")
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

/// Judges a small case that cannot come true, and returns why it fails.
async fn failure_of(expect: &str, rest: &str, may_be_refused: bool, route: Route) -> Failure {
    let text = format!(
        "-- group: rows\n-- expect: {expect}\n-- [change]\nALTER TABLE t ALTER n TYPE bigint;\n\
         -- [setup]\nCREATE TABLE t AS SELECT 1 AS id, 1 AS n;\n{rest}"
    );
    let mut case = Case::parse(&text).unwrap();
    case.may_be_refused = may_be_refused;
    judge(&case, &[route]).await.expect_err(&format!("{route:?}\n{text}"))
}

const REFUSAL: &str = "refusal\n-- refusal: is a catalog";
const REFUSED_VIEW: &str = "CREATE MATERIALIZED VIEW v AS SELECT id FROM t;";
const OTHER_ROWS: &str = "-- [plain]\nALTER TABLE t ALTER n TYPE bigint USING n + 1;";

#[tokio::test]
async fn a_case_fails_unless_all_that_it_expects_comes_true() {
    let _server = Db::new("").await;
    let sees_change = "-- [writes]\nSELECT count(*) FROM pg_trigger;";
    for (expect, rest, fault) in [
        (REFUSAL, "", Fault::WrongPlan),
        ("transform", REFUSED_VIEW, Fault::WrongOutcome),
        ("direct", "", Fault::WrongPlan),
        (REFUSAL, REFUSED_VIEW, Fault::WrongOutcome),
        ("error", "", Fault::BadCase),
        ("transform", OTHER_ROWS, Fault::DatabasesDiffer),
        ("transform", sees_change, Fault::WriterNoticed),
    ] {
        let failure = failure_of(expect, rest, false, Route::Alone).await;
        assert_eq!(failure.fault, fault, "{failure}\n{expect}\n{rest}");
    }
}

#[tokio::test]
async fn a_case_can_fail_by_each_of_the_other_routes() {
    let _server = Db::new("").await;
    let forgetful_history = "CREATE TABLE _sqlx_migrations (version bigint PRIMARY KEY, description text,
            installed_on timestamptz DEFAULT now(), success boolean, checksum bytea, execution_time bigint);
        CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.version := 2; RETURN NEW; END';
        CREATE TRIGGER spoil BEFORE INSERT ON _sqlx_migrations FOR EACH ROW EXECUTE FUNCTION spoil();";
    let mut trials = vec![
        (Route::File, "transform", forgetful_history, false, Fault::WrongHistory),
        (Route::DryRun, "transform", OTHER_ROWS, false, Fault::DatabasesDiffer),
    ];
    for route in [Route::Block, Route::File, Route::Sql] {
        trials.extend([
            (route, "transform", REFUSED_VIEW, false, Fault::WrongOutcome),
            (route, REFUSAL, REFUSED_VIEW, false, Fault::WrongOutcome),
            (route, "direct", "", false, Fault::WrongPlan),
            // Leave to refuse is no leave to give other rows.
            (route, "transform", OTHER_ROWS, true, Fault::DatabasesDiffer),
        ]);
    }
    for (route, expect, rest, may_be_refused, fault) in trials {
        let failure = failure_of(expect, rest, may_be_refused, route).await;
        assert_eq!(failure.fault, fault, "{failure}\n{expect}\n{rest}");
    }
}
