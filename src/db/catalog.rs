//! Installs and upgrades the schema `recast`.

use sqlx::PgExecutor;

use super::{Database, RefineryHistory, Session, Settings, Width};
use crate::{Error, Result};

mod embedded {
    refinery::embed_migrations!("migrations");
}

const HISTORY: &str = "recast.schema_history";
/// refinery takes no lock of its own. The key spells "recast".
pub(crate) const INSTALL_LOCK: &str = "SELECT pg_catalog.pg_advisory_xact_lock(x'726563617374'::bigint)";

/// The advice that goes with every refusal under a `FOR ALL TABLES` publication.
pub(crate) const PUBLISH_ALL_REMEDY: &str = "Native subscribers halt on tables that they lack. Publish a list of tables \
    instead, or pass --allow-publish-all if every subscriber ignores the schemas recast and recast_*.";

/// Whether the catalog exists. It is found without any right on it.
pub(crate) async fn exists(executor: impl PgExecutor<'_>) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                              WHERE n.nspname = 'recast' AND c.relname = 'schema_history')";
    Ok(sqlx::query_scalar(sql).fetch_one(executor).await?)
}

/// A publication that would publish our own tables.
pub(crate) async fn publication_of_all(session: &mut Session) -> Result<Option<String>> {
    session.scalar("SELECT min(pubname::text) FROM pg_catalog.pg_publication WHERE puballtables").await
}

/// Refuses if the catalog is yet to be installed, and its tables would be published.
pub(crate) async fn check_installable(session: &mut Session) -> Result<()> {
    match publication_of_all(session).await? {
        Some(name) if !exists(session.connection()).await? => {
            Err(Error::refused(format!("cannot install the catalog: publication \"{name}\" is FOR ALL TABLES"))
                .with_hint(PUBLISH_ALL_REMEDY))
        }
        _ => Ok(()),
    }
}

impl Database {
    /// Makes sure that the catalog is there and current. Any number of processes may do so at once.
    pub async fn install(&self, allow_publish_all: bool) -> Result<()> {
        if !self.has_current_catalog().await? {
            install(&mut self.session_with(&Settings::default()).await?, allow_publish_all).await?;
        }
        Ok(())
    }

    /// Whether there is a catalog. An older one is upgraded, and a newer one is refused.
    pub async fn open_catalog(&self) -> Result<bool> {
        let found = exists(self.pool()).await?;
        if found {
            self.install(true).await?;
        }
        Ok(found)
    }

    async fn has_current_catalog(&self) -> Result<bool> {
        if !exists(self.pool()).await? {
            return Ok(false);
        }
        let sql = "SELECT coalesce(max(version), 0)::int8 FROM recast.schema_history";
        let found: i64 = sqlx::query_scalar(sql).fetch_one(self.pool()).await?;
        let known =
            embedded::migrations::runner().get_migrations().iter().map(|m| m.version().into()).max().unwrap_or(0);
        if found > known {
            return Err(Error::refused("cannot use a catalog that is newer than this pgrecast")
                .with_detail(format!(
                    "Schema recast is at version {found}, and this release knows versions up to {known}."
                ))
                .with_hint("Upgrade pgrecast."));
        }
        Ok(found == known)
    }
}

async fn install(session: &mut Session, allow_publish_all: bool) -> Result<()> {
    session.execute(&format!("BEGIN; SET LOCAL search_path = pg_catalog; {INSTALL_LOCK}")).await?;
    if !exists(session.connection()).await? {
        if !allow_publish_all {
            check_installable(session).await?;
        }
        session.execute("CREATE SCHEMA recast").await.map_err(|error| match error.sqlstate() {
            Some("42501") => error.with_kind(crate::ErrorKind::Refused).with_hint(CREATE_REMEDY),
            Some("42P06") => Error::refused("cannot install the catalog: another schema is named recast"),
            _ => error,
        })?;
    }
    let history = RefineryHistory { table: HISTORY, width: Width::Int4 };
    history.upgrade(session, embedded::migrations::runner().get_migrations()).await?;
    session.execute("COMMIT").await.map(drop)
}

/// The advice for a role that may not create schemas.
pub(crate) const CREATE_REMEDY: &str =
    "pgrecast works in schemas of its own. Ask the database's owner for GRANT CREATE ON DATABASE.";
