//! The library's entry point.

mod changes;
mod control;
mod locks;

use sqlx::PgPool;
use uuid::Uuid;

use crate::db::{Database, Settings, Target};
use crate::hook::Hook;
use crate::sql::Name;
use crate::{Monitor, Result, uninstall};

/// One database. Clones share its connections.
///
/// Wherever a method takes a `target`, that is a change's id or the name of its table.
///
/// Any call may return [`Connection`](crate::ErrorKind::Connection), and one that takes [`Options`](crate::Options)
/// returns [`Usage`](crate::ErrorKind::Usage) if they contradict each other. The methods list their other errors.
///
/// Every future may be dropped. The server then ends the statement that was running, and a change
/// that was already registered stays so until [`resume`](Self::resume), a [`Monitor`] or the same
/// [`apply`](Self::apply) carries it on.
#[derive(Clone, derive_more::Debug)]
#[debug("Client {{ .. }}")]
pub struct Client {
    pub(crate) db: Database,
    pub(crate) allow_publish_all: bool,
}

impl Client {
    /// Connects as psql would, to a `postgres://` URL or a `host=... dbname=...` string. Its service
    /// and the `PG*` variables supply what it leaves out.
    ///
    /// # Errors
    ///
    /// - [`Usage`](crate::ErrorKind::Usage) if the string is not valid.
    /// - [`Refused`](crate::ErrorKind::Refused) if it has a parameter that cannot be honoured.
    /// - [`Connection`](crate::ErrorKind::Connection) if the server cannot be reached.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::new(Target::resolve(Some(url.trim()))?, Settings::default()).await
    }

    setters! {
        /// Lets the locks and the monitor install the catalog under a `FOR ALL TABLES` publication.
        pub fn allow_publish_all(allow: bool) => allow_publish_all = allow;
    }

    /// Connects as `DATABASE_URL` says, or else as the `PG*` variables say.
    pub async fn from_env() -> Result<Self> {
        match std::env::var("DATABASE_URL") {
            Ok(url) if !url.trim().is_empty() => Self::connect(&url).await,
            _ => Self::new(Target::resolve(None)?, Settings::default()).await,
        }
    }

    /// Connects as the pool does, with the settings that its connections have made.
    ///
    /// The client opens connections of its own, so long work never takes any from the pool.
    pub async fn from_pool(pool: &PgPool) -> Result<Self> {
        Self::new(Target::of_pool(&pool.connect_options())?, Settings::of_pool(pool).await?).await
    }

    async fn new(target: Target, settings: Settings) -> Result<Self> {
        Ok(Self { db: Database::connect(target, settings).await?, allow_publish_all: false })
    }

    /// A monitor of this database, which does nothing until it is run.
    pub fn monitor(&self) -> Monitor {
        Monitor::new(self.db.clone(), self.allow_publish_all)
    }

    #[doc(hidden)]
    pub async fn telling<T>(&self, hook: &Hook, changes: impl Fn() -> Vec<Uuid>, work: impl Future<Output = T>) -> T {
        hook.beside(&self.db, changes, work).await
    }

    /// Makes the catalog, or brings it up to date. Every call that needs it does so too.
    ///
    /// # Errors
    ///
    /// It returns [`Refused`](crate::ErrorKind::Refused) if the catalog is newer than this release, if it is older and another role owns it, or if a
    /// `FOR ALL TABLES` publication would publish it.
    pub async fn install(&self) -> Result<()> {
        self.db.install(self.allow_publish_all).await
    }

    /// Whether the database holds the catalog.
    pub async fn is_installed(&self) -> Result<bool> {
        crate::db::catalog::exists(self.db.pool()).await
    }

    /// Removes the catalog and every other trace.
    ///
    /// # Errors
    ///
    /// It returns [`Refused`](crate::ErrorKind::Refused) while a change, a submission or a migration file is unfinished, or a lock is held.
    pub async fn uninstall(&self) -> Result<()> {
        uninstall::run(&self.db).await
    }

    /// Waits until every lease of this client has been dropped and released. Call it before the
    /// process ends, as on SIGINT or SIGTERM, so that others need not wait for a TTL.
    pub async fn close(self) {
        self.db.settle().await;
    }

    async fn resolve(&self, table: &str) -> Result<(u32, Name)> {
        self.db.session().await?.find_table(table).await
    }

    /// Whether a table, named with its schema, is this client's concern. A fleet's client has one schema.
    fn is_within(&self, table: &str) -> bool {
        self.db.tenant().is_none_or(|schema| table.starts_with(&schema.as_qualifier()))
    }
}
