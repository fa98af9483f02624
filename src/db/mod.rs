//! Connections, their settings, short lock waits, and the catalog's installation.

mod ask;
mod backoff;
pub(crate) mod catalog;
pub(crate) mod citus;
mod connect;
mod dispatch;
pub(crate) mod dumps;
mod encoding;
mod history;
mod locks;
mod pooler;
mod reason;
mod search_path;
mod session;
mod settings;
mod signals;
mod site;
mod snapshots;
mod strip;
mod tenant;
mod wal;
mod zone;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, Connection, Executor, PgPool};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

pub(crate) use ask::{ANSWER_LIMIT, ask};
pub(crate) use backoff::Backoff;
pub(crate) use connect::{Stream, Target};
pub(crate) use dispatch::{Dispatch, Node, Work};
pub(crate) use history::{RefineryEntry, Width, create_refinery_history};
pub(crate) use locks::{Contender, SHORTEST_WORK, TRANSACTIONS_LEFT, blockers_of, outlast_writers};
pub(crate) use reason::{Reason, Wait};
pub(crate) use search_path::{on_users_path, pinned, pinned_plpgsql, run_each, with_schema_first};
pub(crate) use session::{Relation, Session};
pub(crate) use settings::Settings;
pub(crate) use signals::Signal;
pub(crate) use site::Site;
pub(crate) use snapshots::{OldSnapshots, WAITING_RUNNERS, give_way_to_snapshots};
pub(crate) use strip::{strip_attachments, strip_grants, strip_owners};

pub(crate) use wal::{ReaderKind, WalReader};

use self::connect::Relay;
use crate::Result;
use crate::sql::Ident;

/// One database, and this process's ways into it.
///
/// Work runs in [`Session`]s of its own, and leases and status use a small private pool. So a
/// caller's pool is never held for hours, left with our settings, or able to starve a heartbeat.
#[derive(Clone)]
pub(crate) struct Database {
    shared: Arc<Shared>,
    /// The one schema that a fleet works on in the database.
    tenant: Option<Ident>,
    settings: Arc<Settings>,
}

struct Shared {
    /// What it was opened with.
    origin: (Target, Settings),
    relay: Arc<Relay>,
    pool: PgPool,
    /// Those of the whole database.
    settings: Arc<Settings>,
    /// The session that checked the server, kept so that a short command need not connect again.
    spare: Mutex<Option<Session>>,
    signals: signals::Signals,
    /// A reading of the server's clock, and when it arrived here.
    clock: Mutex<Option<(f64, Instant)>>,
    background: TaskTracker,
}

impl Target {
    /// The search path that a driver would set after the login.
    pub fn given_search_path(&self) -> Option<String> {
        self.schema.as_ref().map(|schema| Ident::new(schema).to_string()).or_else(|| self.current_schema.clone())
    }
}

impl Database {
    /// `inherited` are settings that the caller's own connections have made.
    pub async fn connect(target: Target, inherited: Settings) -> Result<Self> {
        let origin = (target.clone(), inherited.clone());
        // The path is set after the login, as Prisma does. A pooler would refuse or drop it as a part of the login.
        let given = inherited.with_search_path(target.given_search_path());
        let relay = Arc::new(Relay::start(target)?);
        let mut session = Session::connect_and_vet(&relay).await?;
        let settings = Arc::new(Settings::learn(&mut session, given).await?);
        settings.apply(&mut session).await?;
        let pool = PgPoolOptions::new()
            .max_connections(8)
            .acquire_timeout(Duration::from_secs(5))
            .idle_timeout(Duration::from_secs(60))
            .test_before_acquire(false)
            .before_acquire(|connection, seen| {
                Box::pin(async move { Ok(seen.idle_for < Duration::from_secs(1) || connection.ping().await.is_ok()) })
            })
            .after_connect(|connection, _| {
                let setup = AssertSqlSafe(format!("{POOL_SETTINGS}; {KEEPALIVES}; {}", search_path::pin(false)));
                Box::pin(async { connection.execute(setup).await.map(drop) })
            })
            .connect_lazy_with(relay.pool_options());
        let signals = signals::Signals::new(relay.pool_options());
        let spare = Mutex::new(Some(session));
        let (clock, background) = (Mutex::new(None), TaskTracker::new());
        let shared = Shared { origin, relay, pool, settings: Arc::clone(&settings), spare, signals, clock, background };
        Ok(Self { shared: Arc::new(shared), tenant: None, settings })
    }

    /// The same database and pool, with `schema` in front of the search path.
    pub fn for_tenant(&self, schema: &Ident) -> Self {
        let settings = Arc::new(Settings::clone(&self.shared.settings).with_schema_first(schema));
        Self { shared: Arc::clone(&self.shared), tenant: Some(schema.clone()), settings }
    }

    /// The same database, for all its schemas.
    pub fn whole(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), tenant: None, settings: Arc::clone(&self.shared.settings) }
    }

    /// The schema that all work must stay in, if there is one.
    pub fn tenant(&self) -> Option<&Ident> {
        self.tenant.as_ref()
    }

    /// The parameters of its URL that are meant for golang-migrate, such as `x-migrations-table`.
    pub fn golang_migrate_parameters(&self) -> &BTreeMap<&'static str, String> {
        &self.shared.origin.0.golang_migrate
    }

    pub fn target(&self) -> &Target {
        &self.shared.origin.0
    }

    /// For single short statements.
    pub fn pool(&self) -> &PgPool {
        &self.shared.pool
    }

    /// The settings that psql would have here.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A connection of its own, with the settings that psql would have.
    pub async fn session(&self) -> Result<Session> {
        let spare = self.shared.spare.lock().take_if(|_| self.tenant.is_none());
        if let Some(mut session) = spare
            && session.execute("").await.is_ok()
        {
            return Ok(session);
        }
        self.session_with(self.settings()).await
    }

    pub async fn session_with(&self, settings: &Settings) -> Result<Session> {
        let mut session = Session::connect(&self.shared.relay).await?;
        settings.apply(&mut session).await?;
        session.tenant = self.tenant().cloned();
        Ok(session)
    }

    /// Seconds since the epoch that the server's clock has at least reached.
    pub async fn clock(&self, read_again: bool) -> Result<f64> {
        let known = *self.shared.clock.lock();
        if let Some((reading, at)) = known.filter(|(_, at)| !read_again && at.elapsed() < Duration::from_secs(60)) {
            return Ok(reading + at.elapsed().as_secs_f64());
        }
        let query = sqlx::query_scalar("SELECT date_part('epoch', clock_timestamp())");
        let reading = ask!(self.pool(), |connection| query.fetch_one(connection))?;
        *self.shared.clock.lock() = Some((reading, Instant::now()));
        Ok(reading)
    }

    /// The tasks that renew leases, and release them when they are dropped.
    pub fn background(&self) -> &TaskTracker {
        &self.shared.background
    }

    /// Waits until every lease has been dropped and released.
    pub async fn settle(&self) {
        self.background().close();
        self.background().wait().await;
    }

    /// Wakes on every later change to a lease that is awaited, or to a change's state.
    pub fn signal(&self) -> Signal {
        self.shared.signals.subscribe()
    }
}

/// The pool runs none of the user's statements, and reads values alike whatever the login's settings.
/// Its transactions hold fences, which a frozen process must not keep from its successor.
const POOL_SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed'; SET lock_timeout = '1s'; SET jit = off;
    SET idle_in_transaction_session_timeout = '5s';
    SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'; SET extra_float_digits = 3";

/// The server frees the locks of a client that has silently gone after 30 seconds, not after hours.
const KEEPALIVES: &str = "
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = '30s'";

/// A duration as the server's timeout settings take it, where zero would mean no limit.
pub(crate) fn millis(duration: Duration) -> u128 {
    duration.as_millis().clamp(1, i32::MAX as u128)
}
