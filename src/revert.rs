//! Takes the way back from a change, discards it, or says what would go back without it.

use std::time::Duration;

use uuid::Uuid;

use crate::db::{Database, ask};
use crate::error::SqlState;
use crate::model::{Blueprint, ChangeKind, Definition, Options, Recipe, Request, State, Status};
use crate::plan::Undo;
use crate::registry::{self, Change, Command, Unreported};
use crate::schema::Scope;
use crate::worker::{self, Role};
use crate::{Error, ErrorKind, Result};

/// How long a call that is about something else spends on the ways back.
const TENDING: Duration = Duration::from_secs(3);

/// A revert is unreported until a call has returned its result. With `keep_old`, a call that took the next
/// way back instead would undo it.
pub(crate) async fn take(db: &Database, target: &str, options: &Options) -> Result<Status> {
    let id = match find_unreported(db, target, options).await? {
        Some(id) => id,
        None => steer(db, target, Command::Revert(&options.tuning)).await?,
    };
    let result = see_through(db, id, options).await;
    if !result.as_ref().is_err_and(Error::is_transient) {
        Unreported::clear(db, &[id], false).await?;
    }
    result
}

/// The table's last revert, if an interrupted call like this one has begun it, and nobody has stopped it.
async fn find_unreported(db: &Database, target: &str, options: &Options) -> Result<Option<Uuid>> {
    const SQL: &str = "
        SELECT id FROM recast.registry r
        WHERE kind = 'revert' AND unreported AND NOT hold AND ending IS NULL AND state <> 'paused' AND login = session_user
          AND (tuning -> 'keep_old' <> 'null') = $2
          AND (finished_at IS NOT NULL OR (tuning -> 'allow_rounding' = 'true') = $3)
          AND (lower($1) IN (id::text, reverts::text) OR table_name = $1 OR EXISTS (
                SELECT FROM jsonb_array_elements(spec #> '{source,tables}') own
                WHERE format('%I.%I', own #>> '{name,schema}', own #>> '{name,name}') = to_regclass($1)::text))
          AND NOT EXISTS (
                SELECT FROM recast.registry later
                WHERE later.table_name = r.table_name AND later.created_at > r.created_at
                  AND later.kind IN ('transform', 'revert') AND NOT (later.reverts IS NOT DISTINCT FROM r.id AND later.hold))";
    let query = sqlx::query_scalar(SQL).bind(target).bind(options.tuning.keep_old.is_some());
    let query = query.bind(options.tuning.allow_rounding);
    let id = ask!(db.pool(), |connection| query.fetch_optional(connection))?;
    Ok(id.inspect(|id| tracing::info!(%id, "joining the revert of an earlier command, which was interrupted")))
}

async fn see_through(db: &Database, id: Uuid, options: &Options) -> Result<Status> {
    registry::follow_lock_timeout(db, id, options).await?;
    let status = worker::follow(db, id, options).await?;
    if status.state == State::Completed || options.detach {
        return Ok(status);
    }
    let stopped = || Error::failed(format!("revert {id} was cancelled")).with_detail("The old tables are still kept.");
    Err(Change::read(db.pool(), id).await?.error.unwrap_or_else(stopped))
}

pub(crate) async fn discard(db: &Database, target: &str) -> Result<Status> {
    let id = steer(db, target, Command::Discard).await?;
    Box::pin(worker::attend(db, id, Role::Caller, None)).await
}

async fn steer(db: &Database, target: &str, command: Command<'_>) -> Result<Uuid> {
    registry::steer(db.pool(), target, command).await.map_err(refuse_unkept)
}

/// Makes a refusal of the error that says that nothing is kept for a target.
pub(crate) fn refuse_unkept(error: Error) -> Error {
    if error.is(SqlState::UndefinedObject) { error.with_kind(ErrorKind::Refused) } else { error }
}

/// Does for a moment what a monitor would: replays, counts the misfits, and drops what is no longer wanted.
pub(crate) async fn tend(db: &Database) {
    let tend = async {
        let ways_back = registry::unattended(db.pool()).await?;
        if !ways_back.is_empty() {
            registry::expire(db).await?;
        }
        for id in ways_back {
            Box::pin(worker::attend(db, id, Role::Visitor, None)).await?;
        }
        Ok::<_, Error>(())
    };
    if let Ok(Err(error)) = tokio::time::timeout(TENDING, tend).await {
        tracing::debug!(%error, "could not look after the kept tables");
    }
}

/// From the tables as they are now, so that it also undoes any DDL that has followed the change.
pub(crate) async fn plan(db: &Database, id: Uuid) -> Result<Undo> {
    let change = Change::read(db.pool(), id).await?;
    let mut losses = Vec::new();
    let old = match change.kind {
        _ if change.tuning.is_aside => {
            return Err(Error::refused(format!("nothing is kept of {}, which is back already", change.table_name)));
        }
        ChangeKind::Batch => {
            return Err(Error::refused(format!("cannot undo batch {id}, which has changed rows in place")));
        }
        ChangeKind::Recipe => change.spec::<Recipe>(db.pool()).await?.old,
        _ => {
            let blueprint: Blueprint = change.spec(db.pool()).await?;
            losses = blueprint.losses();
            Some(blueprint.source)
        }
    };
    let old =
        old.ok_or_else(|| Error::refused(format!("an older release has recorded no definition for recipe {id}")))?;
    let mut session = db.session().await?;
    let tables = session.resolve(old.tables.iter().map(|table| &table.name)).await?;
    let tables = tables.iter().flatten().map(|table| table.oid).collect();
    session.execute("BEGIN").await?;
    let scope = Scope::find(&mut session, &Request { tables, ..Request::default() }).await?;
    let mut undo = Undo::between(&Definition::read(&mut session, &scope, None).await?, &old);
    undo.losses.extend(losses);
    undo.redoes = change.kind == ChangeKind::Revert;
    Ok(undo)
}
