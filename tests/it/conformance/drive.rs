//! Makes a case's change through pgrecast, with its writes in flight.

use std::pin::pin;

use super::case::{Case, Expectation, Moment};
use super::failure::{Failure, Fault};
use crate::support::{Db, Ended, Process, Session};

/// How the writes and the change have ended.
pub struct Outcome {
    pub writes: Ended,
    pub change: Ended,
}

pub async fn drive(db: &Db, case: &Case) -> Result<Outcome, Failure> {
    let (plan, class) = if case.header("command").is_empty() {
        let plan = plan(db, case).await;
        let class = check_plan(case, &plan)?;
        (plan, class)
    } else {
        (dry_run(db, case).await, Some("transform"))
    };
    let outcome = if class == Some("transform") && case.moment != Moment::Before {
        transform(db, case).await?
    } else {
        let writes = write(db, case).await;
        Outcome { writes, change: pgrecast(db, case, &["apply"]).await }
    };
    if plan.status != Some(0) && plan.status != outcome.change.status {
        return Err(Fault::WrongPlan.because(format!("plan alone said: {}", plan.err)));
    }
    Ok(outcome)
}

/// The heaviest class in the plan, unless `plan` has failed.
fn check_plan(case: &Case, plan: &Ended) -> Result<Option<&'static str>, Failure> {
    if plan.status != Some(0) {
        return Ok(None);
    }
    let class = heaviest_class(plan);
    let is_right = match &case.expectation {
        Expectation::Success(_) => class.is_some_and(|class| case.allows_class(class)),
        Expectation::Error => true,
        Expectation::Refusal(_) => class == Some("blocking"),
    };
    if is_right { Ok(class) } else { Err(Fault::WrongPlan.because(format!("classified as {class:?}: {}", plan.out))) }
}

pub fn heaviest_class(plan: &Ended) -> Option<&'static str> {
    let has = |class: &&str| plan.out.contains(&format!("\"class\": \"{class}\""));
    ["blocking", "transform", "online", "direct"].into_iter().find(has)
}

async fn transform(db: &Db, case: &Case) -> Result<Outcome, Failure> {
    let held = pgrecast(db, case, &["apply", "--hold"]).await;
    if held.status != Some(0) {
        return Ok(Outcome { writes: write(db, case).await, change: held });
    }
    let id = db.text("SELECT id FROM recast.transforms WHERE state = 'ready'").await;
    let cutover = async { Process::spawn(&db.url_as(case.role()), &["cutover", &id], &[]).wait().await };
    if case.moment == Moment::Cutover {
        return write_during(cutover, db, case).await;
    }
    let writes = write(db, case).await;
    Ok(Outcome { writes, change: cutover.await })
}

/// Writes with the mirror on. The cutover waits for old snapshots before it starts the mirror, and
/// again afterwards. The second snapshot begins during the first wait, so only the second wait is for it.
async fn write_during(cutover: impl Future<Output = Ended>, db: &Db, case: &Case) -> Result<Outcome, Failure> {
    let mut first = Snapshot::take(db).await;
    let hold = async {
        first.until_awaited(db).await;
        let second = Snapshot::take(db).await;
        first.session.sql("COMMIT").await;
        second.until_awaited(db).await;
        second
    };
    let mut cutover = pin!(cutover);
    let mut second = tokio::select! {
        second = hold => second,
        ended = &mut cutover => {
            return Err(Fault::WrongOutcome.because(format!("the cutover ended before the writes: {ended:?}")));
        }
    };
    if !db.is("SELECT bool_or(state = 'cutting_over') FROM recast.transforms").await {
        return Err(Fault::WrongOutcome.because("the swap came before the writes, so it had no mirror"));
    }
    let writes = write(db, case).await;
    second.session.sql("COMMIT").await;
    Ok(Outcome { writes, change: cutover.await })
}

struct Snapshot {
    session: Session,
    pid: String,
}

impl Snapshot {
    async fn take(db: &Db) -> Self {
        let mut session = db.session("BEGIN ISOLATION LEVEL REPEATABLE READ").await;
        let pid = session.text("pg_backend_pid()").await;
        Self { session, pid }
    }

    async fn until_awaited(&self, db: &Db) {
        db.until_change(&format!("waiting_for ~ '^an old snapshot.* session {}\\M'", self.pid)).await;
    }
}

pub async fn plan(db: &Db, case: &Case) -> Ended {
    pgrecast(db, case, &["plan", "--json"]).await
}

pub async fn dry_run(db: &Db, case: &Case) -> Ended {
    pgrecast(db, case, &["apply", "--dry-run"]).await
}

/// A case's own command stands in for the verb and the change.
async fn pgrecast(db: &Db, case: &Case, verb: &[&str]) -> Ended {
    let words = |header| case.header(header).split_whitespace().collect::<Vec<_>>();
    let arguments = match words("command").as_slice() {
        [] => [verb, &words("flags"), &["--file", "-"]].concat(),
        command => [command, &verb[1..], &words("flags")].concat(),
    };
    Process::spawn(&db.url_as(case.role()), &arguments, &[]).feed(case.sql("change").as_bytes()).await
}

pub async fn write(db: &Db, case: &Case) -> Ended {
    strictly(db, &case.sql("writes")).await
}

/// Runs a script up to its first error.
pub async fn strictly(db: &Db, script: &str) -> Ended {
    if script.trim().is_empty() {
        return Ended { status: Some(0), out: String::new(), err: String::new() };
    }
    db.psql(&format!("\\set ON_ERROR_STOP on\n{script}")).await
}
