//! Brings a dropped table back, or drops it for good.
//!
//! A dropped table needs no replay, so its way back only moves it between schemas.

use itertools::Itertools;

use crate::db::Session;
use crate::error::SqlState;
use crate::model::{CutKey, Dropped, Lock, Moved, State};
use crate::runtime::Job;
use crate::sql::{Literal, LockMode};
use crate::swap::History;
use crate::{Error, Result};

pub(crate) async fn run(mut job: Job<'_>) -> Result<()> {
    let spec: Dropped = job.change.spec(job.db.pool()).await?;
    let session = &mut job.session().await?;
    match (job.change.ending.clone(), job.change.state.has_taken_effect()) {
        (Some(ending), true) => return job.enter(session, ending, "").await,
        (Some(State::Cancelled), false) => return discard(job, session, &spec).await,
        (Some(_), false) => return hold_again(&job, session, job.change.error.as_ref()).await,
        (None, false) if job.change.hold => return Ok(()),
        (None, false) => match restore(&job, session, &spec).await {
            Err(error) if !error.is_transient() && !error.is(SqlState::Steered) => {
                return hold_again(&job, session, Some(&error)).await;
            }
            restored => job.entered(restored.map(|()| State::Validating)?).await?,
        },
        (None, true) => {}
    }
    for CutKey { child, name, .. } in spec.keys.iter().filter(|key| key.is_valid) {
        job.transact(session, &format!("ALTER TABLE {child} VALIDATE CONSTRAINT {name}")).await?;
    }
    job.enter(session, State::Completed, "").await
}

/// Without CASCADE, since somebody may have made something else depend on what is kept.
async fn discard(mut job: Job<'_>, session: &mut Session, spec: &Dropped) -> Result<()> {
    let id = job.change.id;
    let drop = |Moved { name, kind }: &Moved| {
        let kind = match kind {
            'v' => "VIEW",
            'm' => "MATERIALIZED VIEW",
            'f' => "FOREIGN TABLE",
            _ => "TABLE",
        };
        format!("DROP {kind} IF EXISTS {}", spec.place(id, name))
    };
    let schemas = spec.schemas(id).map(|schema| format!("DROP SCHEMA IF EXISTS {schema}"));
    let copies = History::of_drop(spec, id).into_iter().map(|history| history.drop_copies());
    let sql = spec.moved.iter().rev().map(drop).chain(copies).chain(schemas).join(";");
    job.transact_between_dumps(session, &[], &sql).await?;
    job.enter(session, State::Cancelled, "").await
}

async fn restore(job: &Job<'_>, session: &mut Session, spec: &Dropped) -> Result<()> {
    let id = job.change.id;
    if job.change.tuning.keep_old.is_some() {
        return Err(Error::refused("cannot keep the tables that this revert replaces")
            .with_hint("Revert without --keep-old. The table can then be dropped again."));
    }
    let histories = History::of_drop(spec, id);
    for history in &histories {
        if session.scalar(&format!("SELECT {}", history.has_moved())).await? {
            return Err(history.refusal());
        }
    }
    if let Some(namesake) =
        session.resolve(spec.moved.iter().map(|moved| &moved.name)).await?.into_iter().flatten().next()
    {
        return Err(Error::failed(format!("cannot revert, since relation {} already exists", namesake.name.plain()))
            .with_sqlstate(SqlState::DuplicateTable)
            .with_hint("The table is still kept. Rename or drop the one that has its name, and revert again."));
    }
    for key in spec.keys.iter().filter(|key| key.is_valid) {
        ensure_no_orphan(job, session, spec, key).await?;
    }
    let moves = spec
        .moved
        .iter()
        .map(|Moved { name, .. }| format!("ALTER TABLE {} SET SCHEMA {}", spec.place(id, name), name.schema));
    let schemas = spec.schemas(id).map(|schema| format!("DROP SCHEMA {schema}"));
    let add = |CutKey { name, child, definition, comment, is_valid, .. }: &CutKey| {
        let comment = comment.as_deref().map_or("NULL".to_owned(), |text| Literal(text).to_string());
        let unchecked = if *is_valid { " NOT VALID" } else { "" };
        format!(
            "ALTER TABLE {child} ADD CONSTRAINT {name} {definition}{unchecked}; COMMENT ON CONSTRAINT {name} ON {child} IS {comment}"
        )
    };
    let decide = job.on_catalog(&job.change.cutover_sql("state = 'validating'"));
    let unrecord = histories.iter().flat_map(|history| [history.take_back(), history.drop_copies()]);
    let sql =
        [decide].into_iter().chain(unrecord).chain(moves).chain(schemas).chain(spec.keys.iter().map(add)).join(";\n");
    let ends = spec.keys.iter().flat_map(|key| [&key.parent, &key.child]).sorted().dedup();
    let locks = Vec::from_iter(ends.map(|end| Lock::table(&spec.place(id, end), LockMode::ShareRowExclusive, false)));
    job.transact_briefly(session, &locks, "bring the table back", &sql).await
}

async fn ensure_no_orphan(job: &Job<'_>, session: &mut Session, spec: &Dropped, key: &CutKey) -> Result<()> {
    let [child, parent] = [&key.child, &key.parent].map(|end| spec.place(job.change.id, end));
    let refers = key.pairs.iter().map(|(own, _)| format!("child.{own} IS NOT NULL")).join(" AND ");
    let matches = key.pairs.iter().map(|(own, other)| format!("parent.{other} = child.{own}")).join(" AND ");
    let sql = format!(
        "SELECT EXISTS (SELECT FROM {child} child WHERE {refers} AND NOT EXISTS (SELECT FROM {parent} parent WHERE {matches}))"
    );
    if !session.scalar_as_user::<bool>(&sql).await? {
        return Ok(());
    }
    Err(Error::failed(format!("cannot revert, since rows of {} would break foreign key {}", child.plain(), key.name))
        .with_sqlstate(SqlState::ForeignKeyViolation)
        .with_hint(format!("The table is still kept. Put the missing rows back in {}, or delete those that refer to them, and revert again.", parent.plain())))
}

async fn hold_again(job: &Job<'_>, session: &mut Session, error: Option<&Error>) -> Result<()> {
    session.rollback().await?;
    let stored = serde_json::to_string(&error)?;
    let held =
        job.update_sql(&format!("hold = true, ending = NULL, error = nullif({}, 'null')::jsonb", Literal(&stored)));
    job.transact(session, &format!("{held}; {}", job.event_sql("not reverted", error.map_or("", Error::message)))).await
}
