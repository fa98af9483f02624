//! Takes the way back from a change, discards it, or says what would go back without it.

use std::time::Duration;

use uuid::Uuid;

use crate::db::{Database, catalog};
use crate::error::SqlState;
use crate::model::{Blueprint, ChangeKind, Definition, Options, Recipe, Request, State, Status};
use crate::plan::Undo;
use crate::registry::{self, Change, Command};
use crate::schema::Scope;
use crate::sql::Path;
use crate::worker::{self, Role};
use crate::{Error, ErrorKind, Result};

/// How long a call that is about something else spends on the ways back.
const TENDING: Duration = Duration::from_secs(3);

pub(crate) async fn take(db: &Database, target: &str, options: &Options) -> Result<Status> {
    let id = steer(db, target, Command::Revert(options.tuning.keep_old)).await?;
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
    if !db.is_catalog_current().await? {
        return Err(Error::refused("cannot revert in a catalog of an older release").with_hint(catalog::UPGRADE_REMEDY));
    }
    let is_not_kept = |error: &Error| error.is(SqlState::UndefinedObject);
    let steered = registry::steer(db.pool(), target, command).await;
    steered.map_err(|error| if is_not_kept(&error) { error.with_kind(ErrorKind::Refused) } else { error })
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
    let paths: Vec<Path> = old.tables.iter().map(|table| Path::from(&table.name)).collect();
    let tables = session.resolve(&paths.iter().collect::<Vec<_>>()).await?.into_iter().flatten().map(|table| table.oid);
    session.execute("BEGIN").await?;
    let scope = Scope::find(&mut session, &Request { tables: tables.collect(), ..Request::default() }).await?;
    let mut undo = Undo::between(&Definition::read(&mut session, &scope, None).await?, &old);
    undo.losses.extend(losses);
    undo.redoes = change.kind == ChangeKind::Revert;
    Ok(undo)
}
