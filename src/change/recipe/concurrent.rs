//! The steps that run outside a transaction. Each is safe to repeat after an interruption.

use serde_json::json;

use crate::Result;
use crate::db::{Contender, Session, millis};
use crate::model::{Lock, Step};
use crate::runtime::Job;
use crate::sql::{Ident, LockMode, Name};

pub(super) async fn perform(job: &Job<'_>, session: &mut Session, step: &Step) -> Result<()> {
    if let Step::Detach { parent, child, constraints } = step {
        detach(job, session, parent, child).await?;
        return match constraints {
            Some(known) => drop_bounds(job, session, child, known).await,
            None => Ok(()),
        };
    }
    drop_leftovers(job, session, step).await?;
    run_alone(job, session, &step.to_string()).await
}

/// Checks the lease as late as it can, since the statement itself cannot be fenced.
async fn run_alone(job: &Job<'_>, session: &mut Session, sql: &str) -> Result<()> {
    job.transact(session, "").await?;
    session.execute(sql).await.map(drop)
}

pub(super) async fn drop_leftovers(job: &Job<'_>, session: &mut Session, step: &Step) -> Result<()> {
    const UNFINISHED: &str = "
        SELECT to_jsonb(relname) FROM pg_index JOIN pg_class ON oid = indexrelid
        WHERE indrelid = to_regclass($1 #>> '{}') AND NOT indisvalid AND relname ~ '_cc(new|old)[0-9]*$'";
    let leftovers: Vec<Name> = match step {
        Step::BuildIndex { index, .. } => vec![index.clone()],
        Step::Reindex { table, spared, .. } => {
            let found: Vec<Ident> = session.json(UNFINISHED, json!(table.to_string())).await?;
            let ours = found.into_iter().filter(|name| !spared.contains(name));
            ours.map(|name| Name { schema: table.schema.clone(), name }).collect()
        }
        _ => Vec::new(),
    };
    for index in leftovers {
        run_alone(job, session, &Step::DropIndex { index }.to_string()).await?;
    }
    Ok(())
}

/// Its second half locks the partition against everybody, so it runs under the lock timeout.
///
/// The parent's users get their turn first, as they would before a plain detach. The server hides
/// the partition from them in the first half, and `FINALIZE` waits only for those with a snapshot.
async fn detach(job: &Job<'_>, session: &mut Session, parent: &Name, child: &Name) -> Result<()> {
    const PENDING: &str = "
        SELECT to_jsonb(inhdetachpending) FROM pg_inherits WHERE inhparent = ($1 ->> 0)::regclass AND inhrelid = ($1 ->> 1)::regclass";
    let locks =
        [Lock::table(parent, LockMode::AccessExclusive, true), Lock::table(child, LockMode::AccessExclusive, false)];
    let mut contender = job.contender();
    while let Some(pending) = session.json::<bool>(PENDING, json!([parent.to_string(), child.to_string()])).await?.pop()
    {
        contender.await_turn(session, &locks).await?;
        job.transact(session, &Contender::prelude(&locks)).await?;
        session.execute(&format!("SET lock_timeout = {}", millis(job.change.tuning.lock_timeout))).await?;
        let how = if pending { "FINALIZE" } else { "CONCURRENTLY" };
        let result = run_alone(job, session, &format!("ALTER TABLE {parent} DETACH PARTITION {child} {how}")).await;
        session.execute("SET lock_timeout = 0").await?;
        if let Err(error) = result {
            contender.retry(session, error).await?;
        }
    }
    Ok(())
}

/// A concurrent detach leaves the partition's bounds on it as a CHECK, which a plain one does not.
async fn drop_bounds(job: &Job<'_>, session: &mut Session, table: &Name, known: &[Ident]) -> Result<()> {
    const CHECKS: &str =
        "SELECT to_jsonb(conname) FROM pg_constraint WHERE conrelid = ($1 #>> '{}')::regclass AND contype = 'c'";
    let checks: Vec<Ident> = session.json(CHECKS, json!(table.to_string())).await?;
    for name in checks.iter().filter(|name| !known.contains(name)) {
        let locks = [Lock::table(table, LockMode::AccessExclusive, false)];
        let drop = format!("ALTER TABLE {table} DROP CONSTRAINT {name}");
        job.transact_briefly(session, &locks, "drop a helper constraint", &drop).await?;
    }
    Ok(())
}
