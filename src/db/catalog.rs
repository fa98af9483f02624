//! Installs and upgrades the schema `recast`.

use std::time::Duration;

use itertools::Itertools;
use sqlx::PgPool;

use super::{
    Backoff, Database, RefineryEntry, Session, Settings, Width, ask, citus, create_refinery_history, strip_attachments,
    strip_grants, strip_owners,
};
use crate::error::SqlState;
use crate::model::schemas;
use crate::sql::Ident;
use crate::{Error, ErrorKind, Result};

mod embedded {
    refinery::embed_migrations!("migrations");
}

const HISTORY: &str = "recast.schema_history";
/// How often an upgrade tries for its locks.
const UPGRADE_TRIES: u32 = 10;
/// The version that the catalog's objects show, which a schema-only dump keeps. No right is needed to read it.
const VERSION_BY_OBJECTS: &str = "
    SELECT coalesce(
        (SELECT max(substring(typname FROM '^version_([0-9]+)$')::int) FROM pg_type WHERE typnamespace = n.oid),
        (SELECT max(4) FROM pg_proc WHERE pronamespace = n.oid AND proname = 'grant_access'), 0)
    FROM pg_namespace n WHERE nspname = 'recast'";
/// refinery takes no lock of its own. The key spells "recast".
pub(crate) const INSTALL_LOCK: &str = "SELECT pg_catalog.pg_advisory_xact_lock(x'726563617374'::bigint)";

/// The advice that goes with every refusal under a `FOR ALL TABLES` publication.
pub(crate) fn publish_all_remedy() -> String {
    format!(
        "Native subscribers halt on tables that they lack. Publish a list of tables instead, \
         or pass --allow-publish-all if every subscriber ignores the schemas recast and {}.",
        schemas::GLOB
    )
}

/// Whether the catalog exists. It is found without any right on it.
const EXISTS: &str = "
    SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                   WHERE n.nspname = 'recast' AND c.relname = 'schema_history')";

pub(crate) async fn exists(pool: &PgPool) -> Result<bool> {
    ask!(pool, |connection| sqlx::query_scalar(EXISTS).fetch_one(connection))
}

/// A publication that would publish our own tables.
pub(crate) async fn publication_of_all(session: &mut Session) -> Result<Option<String>> {
    session.scalar("SELECT min(pubname::text) FROM pg_catalog.pg_publication WHERE puballtables").await
}

/// The same, if the catalog is yet to be installed.
pub(crate) async fn publication_against_install(session: &mut Session) -> Result<Option<String>> {
    match publication_of_all(session).await? {
        Some(name) if !session.scalar::<bool>(EXISTS).await? => Ok(Some(name)),
        _ => Ok(None),
    }
}

/// Refuses if the catalog is yet to be installed, and its tables would be published.
pub(crate) async fn check_installable(session: &mut Session) -> Result<()> {
    let Some(name) = publication_against_install(session).await? else { return Ok(()) };
    Err(Error::refused(format!("cannot install the catalog: publication \"{name}\" is FOR ALL TABLES"))
        .with_hint(publish_all_remedy()))
}

/// The newest version. The versions count from 1, with no gap.
fn latest() -> i32 {
    embedded::migrations::runner().get_migrations().len().try_into().unwrap_or(i32::MAX)
}

impl Database {
    /// Makes sure that the catalog is there and current. Any number of processes may do so at once.
    pub async fn install(&self, allow_publish_all: bool) -> Result<()> {
        let ((number, is_recorded), latest) = (self.catalog_version().await?, latest());
        if number > latest {
            return Err(Error::refused("cannot use a catalog that is newer than this pgrecast")
                .with_detail(format!(
                    "Schema recast is at version {number}, and this release knows versions up to {latest}."
                ))
                .with_hint("Upgrade pgrecast."));
        }
        if is_recorded && number == latest {
            return Ok(());
        }
        let may_not_write =
            |error: &Error| error.is(SqlState::InsufficientPrivilege) || error.is(SqlState::ReadOnlyTransaction);
        match install_patiently(&mut self.session_with(&Settings::default()).await?, allow_publish_all).await {
            Err(error) if number > 0 && may_not_write(&error) => Err(self.awaits_upgrade(number).await?),
            Err(error) if error.kind() == ErrorKind::Failed && !error.is_transient() => {
                Err(self.blame_event_triggers(error).await?)
            }
            result => result,
        }
    }

    /// The error for a role that does not own the catalog, or that has connected to a standby.
    async fn awaits_upgrade(&self, number: i32) -> Result<Error> {
        let owner = sqlx::query_scalar("SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'recast'");
        let owner: String = ask!(self.pool(), |connection| owner.fetch_one(connection))?;
        Ok(Error::refused("cannot use the catalog of an older release until its owner has upgraded it")
            .with_detail(format!("Schema recast is at version {number}, and this release needs version {}.", latest()))
            .with_hint(format!("Run `pgrecast install` once on the primary, as role {owner}.")))
    }

    /// Nothing else makes the same migrations fail in one database and not in another.
    async fn blame_event_triggers(&self, error: Error) -> Result<Error> {
        let names = sqlx::query_scalar(
            "SELECT string_agg(quote_ident(evtname), ', ') FROM pg_event_trigger WHERE evtenabled <> 'D'",
        );
        let Some(names): Option<String> = ask!(self.pool(), |connection| names.fetch_one(connection))? else {
            return Ok(error);
        };
        Ok(Error::refused(format!("cannot install the catalog past event trigger {names}"))
            .with_detail(format!("It failed with: {}.", error.message()))
            .with_hint("Let it pass the schema recast, and give its function a search path of its own."))
    }

    /// Whether there is a catalog. An older one is upgraded, and a newer one is refused.
    pub async fn open_catalog(&self) -> Result<bool> {
        let found = exists(self.pool()).await?;
        if found {
            self.install(true).await?;
        }
        Ok(found)
    }

    /// Its number, and whether the history records it. That of a restored schema-only dump has no rows.
    async fn catalog_version(&self) -> Result<(i32, bool)> {
        if !exists(self.pool()).await? {
            return Ok((0, false));
        }
        let recorded = sqlx::query_scalar::<_, Option<i32>>("SELECT max(version)::int FROM recast.schema_history");
        if let Some(number) = ask!(self.pool(), |connection| recorded.fetch_one(connection))? {
            return Ok((number, true));
        }
        let number = ask!(self.pool(), |connection| sqlx::query_scalar(VERSION_BY_OBJECTS).fetch_one(connection))?;
        Ok((number, false))
    }
}

/// Workers queue behind an upgrade's locks, some while they block the application, so it waits briefly.
async fn install_patiently(session: &mut Session, allow_publish_all: bool) -> Result<()> {
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
    for _ in 1..UPGRADE_TRIES {
        match install(session, allow_publish_all).await {
            Err(error) if error.gave_way() => session.rollback().await?,
            result => return result,
        }
        backoff.pause().await;
    }
    install(session, allow_publish_all).await
}

async fn install(session: &mut Session, allow_publish_all: bool) -> Result<()> {
    let here_only = session.on_citus(citus::HERE_ONLY);
    session.execute(&format!("BEGIN; {here_only} SET LOCAL search_path = pg_catalog, pg_temp; {INSTALL_LOCK}")).await?;
    let is_new = !session.scalar::<bool>(EXISTS).await?;
    let mut restored = 0;
    if !is_new {
        // What an upgrade adds must belong to the owner of the rest.
        const AS_OWNER: &str = "
            SET LOCAL lock_timeout = '100ms';
            SELECT set_config('role', pg_get_userbyid(nspowner), true) FROM pg_namespace WHERE nspname = 'recast'";
        session.execute(AS_OWNER).await?;
        restored = restored_version(session).await?;
    } else {
        if !allow_publish_all {
            check_installable(session).await?;
        }
        session.execute("CREATE SCHEMA recast").await.map_err(|error| match error.state() {
            Some(SqlState::InsufficientPrivilege) => error.with_kind(ErrorKind::Refused).with_hint(CREATE_REMEDY),
            Some(SqlState::DuplicateSchema) => {
                Error::refused("cannot install the catalog: another schema is named recast")
            }
            _ => error,
        })?;
    }
    let schema = [&Ident::new("recast")];
    session.execute(&create_refinery_history(HISTORY, Width::Int4)).await?;
    session.execute(&strip_attachments(&schema)).await?;
    upgrade(session, restored).await?;
    let grants = if is_new { format!("{}; {}", strip_owners(&schema), strip_grants(&schema)) } else { String::new() };
    session.execute(&format!("{}; {grants}; COMMIT", strip_attachments(&schema))).await.map(drop)
}

/// The version that the objects of a restored schema-only dump show, or 0 if the history has rows.
async fn restored_version(session: &mut Session) -> Result<i32> {
    if session.scalar::<bool>("SELECT EXISTS (SELECT FROM recast.schema_history)").await? {
        return Ok(0);
    }
    let version: i32 = session.scalar(VERSION_BY_OBJECTS).await?;
    if version == 0 {
        return Err(Error::refused("cannot tell the version of the catalog")
            .with_detail("Table recast.schema_history is empty, and schema recast is incomplete.")
            .with_hint("Restore the whole schema, or drop it."));
    }
    Ok(version)
}

/// Runs and records the migrations that the history lacks. Those up to the `restored` version are only recorded.
async fn upgrade(session: &mut Session, restored: i32) -> Result<()> {
    let applied: Vec<(i64, String)> =
        session.rows(&format!("SELECT version::int8, coalesce(checksum, '') FROM {HISTORY}")).await?;
    for migration in embedded::migrations::runner().get_migrations().iter().sorted() {
        let (version, sql) = (migration.version().into(), migration.sql().unwrap_or_default());
        let entry = RefineryEntry { version, name: migration.name(), sql };
        match applied.iter().find(|(applied, _)| *applied == version) {
            Some((_, checksum)) if entry.has_checksum(checksum) => continue,
            Some(_) => return Err(Error::refused(format!("{HISTORY} records another {migration}"))),
            None if version <= restored.into() => {}
            None => drop(session.execute(sql).await?),
        }
        session.execute(&entry.record_sql(HISTORY, Width::Int4)?).await?;
    }
    Ok(())
}

/// The advice for a role that may not create schemas.
pub(crate) const CREATE_REMEDY: &str =
    "pgrecast works in schemas of its own. Ask the database's owner for GRANT CREATE ON DATABASE.";
