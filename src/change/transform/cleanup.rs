//! Removes what a transform has made. It goes by the catalog, so it needs no blueprint and copes
//! with tables that have been renamed or dropped.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::recorder::trigger_function;
use super::workspace::schema_of;
use crate::Result;
use crate::db::{Contender, Database, Reason, Session, ask};
use crate::error::SqlState;
use crate::model::{Lock, State};
use crate::runtime::Job;
use crate::sql::{Ident, LockMode, Name, list};

/// A user's table with triggers of ours.
#[derive(Deserialize)]
struct Host {
    table: Name,
    triggers: Vec<Ident>,
    functions: Vec<Name>,
}

impl Host {
    fn lock(&self) -> [Lock; 1] {
        [Lock::table(&self.table, LockMode::AccessExclusive, true)]
    }

    fn drop_triggers(&self) -> String {
        self.triggers.iter().map(|trigger| format!("DROP TRIGGER IF EXISTS {trigger} ON {};", self.table)).collect()
    }
}

async fn hosts(session: &mut Session, schema: &Ident) -> Result<Vec<Host>> {
    session.json(include_str!("hosts.sql"), json!(schema)).await
}

/// The statement that drops the workspace, but for the schemas that hold old tables.
async fn drop_schemas(session: &mut Session, schema: &Ident) -> Result<String> {
    const SQL: &str =
        "SELECT to_jsonb(nspname) FROM pg_namespace WHERE nspname ~ ('^' || ($1 #>> '{}') || '(_new_[0-9]+)?$')";
    let schemas: Vec<Ident> = session.json(SQL, json!(schema)).await?;
    Ok(if schemas.is_empty() { String::new() } else { format!("DROP SCHEMA {} CASCADE", list(schemas)) })
}

/// Ends a transform that has not swapped.
pub(super) async fn abandon(mut job: Job<'_>) -> Result<()> {
    if !job.change.ours {
        // Nothing that another login has stored may take effect in this one's session.
        job.change.settings = job.db.settings().clone();
    }
    let mut session = job.session().await?;
    discard(&job, &mut session).await?;
    remove(&job, &mut session).await?;
    let ending = job.change.ending.clone().unwrap_or(State::Cancelled);
    job.enter(&mut session, ending, "").await
}

/// Drops the shadows of a transform that has not swapped. That takes no lock on a user's table and
/// adds no row to any, so it works on a full disk.
///
/// The table of watched triggers goes with them, so that no worker can take the copy for intact.
pub(crate) async fn discard(job: &Job<'_>, session: &mut Session) -> Result<()> {
    const SHADOWS: &str =
        "SELECT to_jsonb(nspname) FROM pg_namespace WHERE nspname ~ ('^' || ($1 #>> '{}') || '_new_[0-9]+$')";
    let (id, schema) = (job.change.id, schema_of(job.change.id));
    let shadows: Vec<Ident> = session.json(SHADOWS, json!(schema)).await?;
    if shadows.is_empty() {
        return Ok(());
    }
    let unswapped = job.on_catalog(&format!(
        "SELECT recast.expect(horizon IS NULL, '{}') FROM recast.registry WHERE id = '{id}'",
        SqlState::Steered
    ));
    let drop = format!("DROP TABLE IF EXISTS {schema}.watched; DROP SCHEMA {} CASCADE", list(shadows));
    job.transact(session, &format!("{drop}; {unswapped}")).await
}

/// Frees the space of logs that are no longer written, unless a transaction still holds one.
async fn empty_logs(job: &Job<'_>, session: &mut Session, schema: &Ident) -> Result<()> {
    const LOGS: &str = "
        SELECT jsonb_build_object('schema', nspname, 'name', relname)
        FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
        WHERE nspname = $1 #>> '{}' AND relkind = 'r' AND starts_with(relname, 'log_')";
    for log in session.json::<Name>(LOGS, json!(schema)).await? {
        if job.transact(session, &format!("LOCK {log} NOWAIT; TRUNCATE {log}")).await.is_err() {
            session.rollback().await?;
        }
    }
    Ok(())
}

pub(super) async fn remove(job: &Job<'_>, session: &mut Session) -> Result<()> {
    let schema = schema_of(job.change.id);
    let hosts = hosts(session, &schema).await?;
    if !hosts.is_empty() {
        // This takes no lock on a table, so the logs stop growing even if a trigger cannot go yet.
        let functions: std::collections::BTreeSet<&Name> = hosts.iter().flat_map(|host| &host.functions).collect();
        let idle =
            functions.into_iter().map(|function| trigger_function(function, "VOLATILE", "BEGIN RETURN NULL; END"));
        job.transact(session, &idle.collect::<String>()).await?;
        if job.change.ending.is_some() {
            empty_logs(job, session, &schema).await?;
        }
    }
    for host in &hosts {
        job.transact_briefly(session, &host.lock(), "remove triggers", &host.drop_triggers()).await?;
    }
    let drop = drop_schemas(session, &schema).await?;
    job.transact(session, &drop).await
}

/// Drops every trigger whose function is in `schema`, outside any change.
pub(crate) async fn remove_triggers(session: &mut Session, schema: &Ident) -> Result<()> {
    for host in hosts(session, schema).await? {
        let contender =
            Contender::new(Duration::from_millis(200), &Reason::default()).for_at_most(Duration::from_secs(10));
        contender.run(session, "BEGIN", &host.lock(), &host.drop_triggers()).await?;
    }
    Ok(())
}

/// Removes workspaces that belong to no unfinished change, as after a restore of a backup, and
/// returns their number.
pub(crate) async fn sweep(db: &Database) -> Result<usize> {
    const ORPHANS: &str = "
        SELECT DISTINCT left(nspname, 19) FROM pg_namespace
        WHERE nspname ~ '^recast_[0-9a-f]{12}(_new_[0-9]+)?$' AND pg_has_role(nspowner, 'USAGE')
          AND NOT EXISTS (SELECT FROM recast.registry WHERE finished_at IS NULL AND right(id::text, 12) = substr(nspname, 8, 12))";
    let orphans: Vec<String> = ask!(db.pool(), |connection| sqlx::query_scalar(ORPHANS).fetch_all(connection))?;
    for schema in orphans.iter().map(Ident::new) {
        tracing::info!(schema = schema.as_str(), "removing an orphaned workspace");
        let mut session = db.session().await?;
        remove_triggers(&mut session, &schema).await?;
        let drop = drop_schemas(&mut session, &schema).await?;
        session.execute(&format!("SET lock_timeout = '2s'; {drop}")).await?;
    }
    let restored = sqlx::query_scalar::<_, Vec<String>>(include_str!("restored.sql"));
    for schemas in ask!(db.pool(), |connection| restored.fetch_all(connection))? {
        let schemas = list(schemas.iter().map(Ident::new));
        db.session().await?.execute(&format!("SET lock_timeout = '200ms'; DROP SCHEMA {schemas} CASCADE")).await?;
    }
    Ok(orphans.len())
}
