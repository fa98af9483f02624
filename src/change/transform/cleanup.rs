//! Removes what a transform has made. It goes by the catalog, so it copes with tables that have been renamed or dropped.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use sqlx::AssertSqlSafe;
use sqlx::types::Json;

use crate::Result;
use crate::change::recipe;
use crate::db::{Contender, Database, Dispatch, Node, Reason, Session, Work, ask, citus, dumps};
use crate::error::SqlState;
use crate::model::{ChangeKind, Lock, Prelude, State, schemas};
use crate::runtime::Job;
use crate::sql::{Ident, Literal, LockMode, Name, list};
use crate::sync::trigger_function;

/// A user's table with triggers of ours.
#[derive(Deserialize)]
struct WatchedTable {
    table: Name,
    triggers: Vec<Ident>,
    functions: Vec<Name>,
}

impl WatchedTable {
    fn lock(&self) -> [Lock; 1] {
        [Lock::table(&self.table, LockMode::AccessExclusive, true)]
    }

    fn drop_triggers(&self) -> String {
        self.triggers.iter().map(|trigger| format!("DROP TRIGGER IF EXISTS {trigger} ON {};", self.table)).collect()
    }
}

async fn hosts(session: &mut Session, schema: &Ident) -> Result<Vec<WatchedTable>> {
    session.json(&schemas::expand(include_str!("hosts.sql")), json!(schema)).await
}

/// The schemas whose names are the workspace's, followed by what `suffix` matches.
async fn schemas_of(session: &mut Session, workspace: &Ident, suffix: &str) -> Result<Vec<Ident>> {
    let pattern = schemas::expand(&format!("^{}{suffix}$", workspace.as_str()));
    session.json("SELECT to_jsonb(nspname) FROM pg_namespace WHERE nspname ~ ($1 #>> '{}')", json!(pattern)).await
}

/// The workspace and the shadows' schemas. Those of the old tables are never dropped with CASCADE.
const DISPOSABLE: &str = "(@SHADOW@)?";

fn drop_schemas(schemas: &[Ident]) -> String {
    if schemas.is_empty() { String::new() } else { format!("DROP SCHEMA {} CASCADE", list(schemas)) }
}

/// The tables that this role may lock in the schemas. Autovacuum may be working on them.
pub(super) async fn tables_in(session: &mut Session, schemas: &[&Ident]) -> Result<Vec<Name>> {
    const TABLES: &str = "
        SELECT jsonb_build_object('schema', nspname, 'name', relname)
        FROM pg_namespace n
        JOIN pg_depend d ON d.refclassid = 'pg_namespace'::regclass AND d.refobjid = n.oid AND d.classid = 'pg_class'::regclass
        JOIN pg_class c ON c.oid = d.objid
        WHERE $1 ? nspname AND relkind = 'r' AND has_table_privilege(c.oid, 'UPDATE, DELETE, TRUNCATE')";
    session.json(TABLES, json!(schemas)).await
}

/// Whether the change is a way back that nobody has given up. Its shadows are the user's old rows.
pub(super) fn must_freeze(job: &Job<'_>) -> bool {
    job.change.kind == ChangeKind::Revert && job.change.ending != Some(State::Cancelled)
}

/// The one part of a blueprint that says what to undo.
#[derive(Deserialize)]
struct Undone {
    prelude: Option<Prelude>,
}

/// Ends a transform that has not swapped.
pub(super) async fn abandon(mut job: Job<'_>) -> Result<()> {
    let Undone { prelude } = job.change.spec(job.db.pool()).await?;
    if !job.change.ours {
        if prelude.is_some() {
            return Err(job.change.needs_its_login());
        }
        // Nothing that another login has stored may take effect in this one's session.
        job.change.settings = job.db.settings().clone();
    }
    let mut session = job.session().await?;
    // Without this, a lock on a user's table would be all that keeps the space taken.
    if dumps::outlast(&mut session, &job.status.reason, Duration::ZERO).await? {
        match discard(&job, &mut session, &dumps::give_way()).await {
            // An event trigger may reject DROP TABLE, which the rest of the cleanup does without.
            Err(error) if !error.is_transient() && !error.is(SqlState::Steered) => session.rollback().await?,
            result => result?,
        }
    }
    remove(&job, &mut session).await?;
    if let Some(prelude) = prelude {
        recipe::undo_prelude(&job, &prelude.recipe).await?;
    }
    let ending = job.change.ending.clone().unwrap_or(State::Cancelled);
    job.enter(&mut session, ending, "").await
}

/// Drops the shadows of a transform that has not swapped. That takes no lock on a user's table and
/// adds no row to any, so it works on a full disk.
///
/// The table of watched triggers goes with them, so that no worker can take the copy for intact.
/// `last` ends the transaction's work.
pub(crate) async fn discard(job: &Job<'_>, session: &mut Session, last: &str) -> Result<()> {
    if must_freeze(job) {
        return Ok(());
    }
    let (id, schema) = (job.change.id, schemas::workspace(job.change.id));
    let shadows = schemas_of(session, &schema, "@SHADOW@").await?;
    if shadows.is_empty() {
        return Ok(());
    }
    let unswapped = format!(
        "SELECT recast.expect(horizon IS NULL, '{}') FROM recast.registry WHERE id = '{id}'",
        SqlState::Steered
    );
    let drop = format!("DROP TABLE IF EXISTS {schema}.watched, {schema}.shards; DROP SCHEMA {} CASCADE", list(shadows));
    job.transact(session, &format!("{drop}; {}; {last}", job.on_catalog(&unswapped))).await
}

/// Frees the space of logs that are no longer written, unless a transaction still holds one.
async fn empty_logs(job: &Job<'_>, session: &mut Session, schema: &Ident) -> Result<()> {
    for log in tables_in(session, &[schema]).await?.iter().filter(|table| table.name.as_str().starts_with("log_")) {
        if job.transact(session, &format!("LOCK {log} NOWAIT; TRUNCATE {log}")).await.is_err() {
            session.rollback().await?;
        }
    }
    Ok(())
}

pub(super) async fn remove(job: &Job<'_>, session: &mut Session) -> Result<()> {
    let schema = &schemas::workspace(job.change.id);
    stop_capture(job, session, schema).await?;
    super::lookups::drop_indexes(job, session, schema).await?;
    if renew_dispatch(job, session, schema).await? {
        remove_triggers_from_shards(job, session, schema).await?;
    }
    let schemas = schemas_of(session, schema, DISPOSABLE).await?;
    if schemas.is_empty() {
        return Ok(());
    }
    // Our triggers on the old tables go too, so autovacuum must yield there as well.
    let retired = schemas_of(session, schema, "@RETIRED@").await?;
    let tables = tables_in(session, &schemas.iter().chain(&retired).collect::<Vec<_>>()).await?;
    job.transact_between_dumps(session, &tables, &drop_schemas(&schemas)).await
}

/// Takes all triggers of a workspace off the users' tables.
pub(super) async fn stop_capture(job: &Job<'_>, session: &mut Session, schema: &Ident) -> Result<()> {
    let hosts = hosts(session, schema).await?;
    if !hosts.is_empty() {
        // This takes no lock on a table, so the logs stop growing even if a trigger cannot go yet.
        let functions: BTreeSet<&Name> = hosts.iter().flat_map(|host| &host.functions).collect();
        let idle = |function| trigger_function(function, "VOLATILE", "BEGIN RETURN NEW; END");
        job.transact(session, &functions.into_iter().map(idle).collect::<String>()).await?;
        if job.change.ending.is_some() {
            empty_logs(job, session, schema).await?;
        }
    }
    remove_triggers_except(job, session, schema, &BTreeSet::new()).await
}

/// Takes our triggers off the users' tables, one short lock at a time.
pub(super) async fn remove_triggers_except(
    job: &Job<'_>,
    session: &mut Session,
    schema: &Ident,
    kept: &BTreeSet<Ident>,
) -> Result<()> {
    for mut host in hosts(session, schema).await? {
        host.triggers.retain(|trigger| !kept.contains(trigger));
        if !host.triggers.is_empty() {
            dumps::outlast(session, &job.status.reason, Duration::MAX).await?;
            let sql = host.drop_triggers() + &dumps::give_way();
            job.transact_briefly(session, &host.lock(), "remove triggers", &sql).await?;
        }
    }
    Ok(())
}

/// Says whether the workspace has a [`Dispatch`]. It is made anew, since its own shards may have moved.
pub(super) async fn renew_dispatch(job: &Job<'_>, session: &mut Session, schema: &Ident) -> Result<bool> {
    let exists = Dispatch(schema).exists(session).await?;
    if exists {
        let create = Dispatch(schema).create(&job.change.settings);
        job.transact(session, &format!("{} {create}", citus::ONE_CONNECTION)).await?;
    }
    Ok(exists)
}

async fn remove_triggers_from_shards(job: &Job<'_>, session: &mut Session, schema: &Ident) -> Result<()> {
    let input = format!("{}::jsonb", Literal(&json!(schema).to_string()));
    let hosts = schemas::expand(include_str!("hosts.sql")).replace("$1", &input);
    let work = Work::ask(format!("SELECT {}, * FROM ({hosts}) host", Node::HERE));
    let query = Dispatch(schema).on_all(Some(work.clone()), work, &["int4", "jsonb"]);
    for (node, Json(host)) in session.rows_as_user::<(i32, Json<WatchedTable>)>(&query).await? {
        job.transact_briefly_on(session, (Dispatch(schema), Node(node)), &host.lock(), &host.drop_triggers()).await?;
    }
    Ok(())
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
        SELECT DISTINCT substring(nspname FROM '^(@WORKSPACE@)') FROM pg_namespace
        WHERE nspname ~ '^@WORKSPACE@(@SHADOW@)?$' AND pg_has_role(nspowner, 'USAGE')
          AND NOT EXISTS (SELECT FROM recast.registry
                          WHERE finished_at IS NULL AND substr(id::text, 25, 8) = left(substring(nspname FROM '^@WORKSPACE@'), 8))";
    let orphans = sqlx::query_scalar(AssertSqlSafe(schemas::expand(ORPHANS)));
    let orphans: Vec<String> = ask!(db.pool(), |connection| orphans.fetch_all(connection))?;
    for schema in orphans.iter().map(Ident::new) {
        tracing::info!(schema = schema.as_str(), "removing an orphaned workspace");
        let mut session = db.session().await?;
        remove_triggers(&mut session, &schema).await?;
        let drop = drop_schemas(&schemas_of(&mut session, &schema, DISPOSABLE).await?);
        session.execute(&format!("SET lock_timeout = '2s'; {drop}")).await?;
    }
    let restored = sqlx::query_scalar::<_, Vec<String>>(AssertSqlSafe(schemas::expand(include_str!("restored.sql"))));
    for schemas in ask!(db.pool(), |connection| restored.fetch_all(connection))? {
        let schemas = list(schemas.iter().map(Ident::new));
        db.session().await?.execute(&format!("SET lock_timeout = '200ms'; DROP SCHEMA {schemas} CASCADE")).await?;
    }
    Ok(orphans.len())
}
