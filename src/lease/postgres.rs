//! Leases in the table `recast.mutex`, through the catalog's SQL functions.
//!
//! A request that gets no answer may still land. Each one therefore carries a deadline after which the server ignores
//! it, and the client then reads the row back to learn who holds it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::QueryAs;
use sqlx::{AssertSqlSafe, FromRow, Postgres};
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::{Attempt, Grant, LeaseStore, Locks};
use crate::db::{Database, ask, on_users_path};
use crate::{ErrorKind, Result};

/// How often one acquisition sends its request before it gives up on the connection.
const TRIES: usize = 4;
const PATIENCE: Duration = Duration::from_secs(2);

/// Locks of different kinds never conflict.
#[derive(Debug, Clone, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Kind {
    Application,
    /// Held while a rewrite of a table is checked and registered.
    Transform,
    /// Held while a view on a table is created, and while a rewrite of it is registered.
    View,
    /// Held by whoever works on a change.
    Work,
    /// Held while a change swaps its tables.
    Cutover,
    Row(Arc<(String, Vec<String>)>),
}

/// The store in a database's `recast` catalog. [`Client::lease_store`](crate::Client::lease_store) gives one.
#[derive(Clone, derive_more::Debug)]
#[debug("PostgresStore {{ kind: {:?}, .. }}", self.kind())]
pub struct PostgresStore {
    db: Database,
    kind: Kind,
}

type GrantRow = (String, String, Uuid, i64, String, f64);

const GRANTS: &str = "
    SELECT kind, key, holder, token, owner, date_part('epoch', expires_at - clock_timestamp()) FROM recast.locks
    WHERE ($1::text IS NULL OR kind = $1) AND ($2::text IS NULL OR key = $2) ORDER BY kind, key";

impl PostgresStore {
    pub(crate) fn new(db: &Database, kind: Kind) -> Self {
        Self { db: db.clone(), kind }
    }

    /// Its locks, whose releases the database's owner can wait for.
    pub(crate) fn locks(self) -> Locks {
        Locks { heartbeats: self.db.background().clone(), store: Arc::new(self) }
    }

    /// The live leases, of one kind and key if those are given.
    pub(crate) async fn grants(&self, kind: Option<&str>, key: Option<&str>) -> Result<Vec<Grant>> {
        let query = sqlx::query_as(GRANTS).bind(kind).bind(key);
        let rows: Vec<GrantRow> = ask!(self.db.pool(), PATIENCE, |connection| query.fetch_all(connection))?;
        let grant = |(kind, key, holder, token, owner, left): GrantRow| {
            let expires_in = Duration::try_from_secs_f64(left).unwrap_or_default();
            Grant { kind, key, holder, token, owner, expires_in }
        };
        Ok(rows.into_iter().map(grant).collect())
    }

    /// Ends a lease whoever holds it, and says whether there was one.
    pub(crate) async fn break_lock(&self, key: &str) -> Result<bool> {
        self.ask_one(sqlx::query_as("SELECT recast.break_lock($1, $2)").bind(key).bind(self.kind()), PATIENCE).await
    }

    async fn ask_one<T>(&self, query: QueryAs<'_, Postgres, (T,), PgArguments>, patience: Duration) -> Result<T>
    where
        (T,): Send + Unpin + for<'r> FromRow<'r, PgRow>,
    {
        let mut rows = ask!(self.db.pool(), patience, |connection| query.fetch_all(connection))?;
        Ok(rows.pop().ok_or(sqlx::Error::RowNotFound)?.0)
    }

    /// One request, which the server ignores if it arrives after `not_after` on its own clock.
    async fn try_lock(&self, wanted: &Grant, not_after: f64, patience: Duration) -> Result<Option<i64>> {
        const LOCK_ROW: &str =
            "(recast.lock_row($1::regclass, $2, $4 * interval '1 s', $3, $5, to_timestamp($6))).token";
        let sql = AssertSqlSafe(match self.kind {
            // The table's policies and indexes may rely on the user's search path.
            Kind::Row(_) => format!("SELECT {}::bigint", on_users_path(LOCK_ROW)),
            _ => "SELECT recast.try_lock($1, $3, $4 * interval '1 s', $2, $5, to_timestamp($6))".to_owned(),
        });
        let query = match &self.kind {
            Kind::Row(row) => sqlx::query_as(sql).bind(&row.0).bind(&row.1),
            _ => sqlx::query_as(sql).bind(&wanted.key).bind(self.kind()),
        };
        let query = query.bind(wanted.holder).bind(wanted.expires_in.as_secs_f64()).bind(&wanted.owner).bind(not_after);
        self.ask_one(query, patience).await
    }
}

#[async_trait]
impl LeaseStore for PostgresStore {
    async fn acquire(&self, wanted: &Grant) -> Result<Attempt> {
        let patience = PATIENCE.min(wanted.expires_in / 4);
        let mut unanswered = None;
        for attempt in 0..TRIES {
            let clock = self.db.clock(attempt > 0).await?;
            let not_after = clock + patience.as_secs_f64();
            let too_late = Instant::now() + patience;
            let mut fenced = false;
            match self.try_lock(wanted, not_after, patience).await {
                Ok(Some(token)) => return Ok(Attempt::Granted(token)),
                Ok(None) => {}
                Err(error) if error.kind() == ErrorKind::Busy => fenced = true,
                Err(error) if error.kind() == ErrorKind::Connection => {
                    // It may have landed, or may still land. A read tells the truth only once it cannot.
                    sleep_until(too_late).await;
                    unanswered = Some(error);
                }
                Err(error) => return Err(error),
            }
            match self.grants(Some(self.kind()), Some(&wanted.key)).await.map(|mut grants| grants.pop()) {
                Ok(Some(grant)) if grant.holder == wanted.holder => return Ok(Attempt::Granted(grant.token)),
                Ok(None) if !fenced => {}
                Ok(grant) => return Ok(Attempt::Held(grant)),
                Err(_) => {
                    // A failed read counts as another's lock. If it is ours after all, it must not dangle.
                    let _ = self.release(&wanted.key, wanted.holder).await;
                    return Ok(Attempt::Held(None));
                }
            }
        }
        match unanswered {
            Some(error) if self.release(&wanted.key, wanted.holder).await.is_err() => Err(error),
            _ => Ok(Attempt::Held(None)),
        }
    }

    async fn renew(&self, key: &str, holder: Uuid, ttl: Duration) -> Result<bool> {
        let query = sqlx::query_as("SELECT recast.renew_lock($1, $2, $3 * interval '1 s', $4)");
        self.ask_one(query.bind(key).bind(holder).bind(ttl.as_secs_f64()).bind(self.kind()), PATIENCE.min(ttl / 5))
            .await
    }

    async fn release(&self, key: &str, holder: Uuid) -> Result<()> {
        let query = sqlx::query_as("SELECT recast.release_lock($1, $2, $3)").bind(key).bind(holder).bind(self.kind());
        self.ask_one::<bool>(query, PATIENCE / 2).await.map(drop)
    }

    async fn list(&self) -> Result<Vec<Grant>> {
        self.grants(Some(self.kind()), None).await
    }

    async fn import(&self, grant: &Grant) -> Result<bool> {
        let query = sqlx::query_as(include_str!("import.sql")).bind(self.kind()).bind(&grant.key).bind(grant.holder);
        let query = query.bind(grant.token).bind(&grant.owner).bind(grant.expires_in.as_secs_f64());
        self.ask_one(query, PATIENCE.min(grant.expires_in / 4).max(Duration::from_millis(100))).await
    }

    async fn raise_tokens(&self, token: i64) -> Result<i64> {
        let sql = "SELECT greatest($1, (SELECT max(token) FROM recast.mutex), (SELECT last_value FROM recast.tokens))
                   FROM recast.raise_tokens($1)";
        self.ask_one(sqlx::query_as(sql).bind(token), PATIENCE).await
    }

    async fn wait(&self, key: &str, limit: Duration) {
        let mut signal = self.db.signal();
        let sql =
            "UPDATE recast.mutex SET awaited = true WHERE kind = $1 AND key = $2 AND expires_at > clock_timestamp()
                   RETURNING date_part('epoch', expires_at - clock_timestamp())";
        let left = match self.ask_one::<f64>(sqlx::query_as(sql).bind(self.kind()).bind(key), PATIENCE).await {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            Err(_) => Duration::from_millis(5),
        };
        signal.wait(limit.min(left).min(PATIENCE)).await;
    }

    fn kind(&self) -> &'static str {
        (&self.kind).into()
    }
}
