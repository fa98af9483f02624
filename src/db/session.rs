//! A connection that belongs to one piece of work.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use sqlx::postgres::{PgDatabaseError, PgRow};
use sqlx::{AssertSqlSafe, Connection, Decode, Executor, FromRow, PgConnection, Postgres, SqlSafeStr, Type};
use uuid::Uuid;

use super::connect::Relay;
use super::{KEEPALIVES, encoding, on_users_path, pinned, pooler};
use crate::error::SqlState;
use crate::sql::{Ident, Literal, Name, Path, for_citus, name_parts};
use crate::{Error, ErrorKind, Result};

const OLDEST_SERVER: u32 = 14_00_00;
const NEWEST_TESTED_MAJOR: u32 = 18;

/// Limits that a role or database sets for its application, and that would cut our work short.
const BASELINE: &str = "
    SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0;
    SET idle_in_transaction_session_timeout = '30s'; SET jit = off; SET standard_conforming_strings = on;
    SET default_transaction_isolation = 'read committed'; SET client_encoding = 'UTF8'";

/// Dropping a session closes its socket. The server then ends its query and rolls back, within
/// `client_connection_check_interval`.
pub(crate) struct Session {
    connection: PgConnection,
    relay: Arc<Relay>,
    /// As `server_version_num`.
    version: u32,
    pid: i32,
    is_citus: bool,
    /// The schema that all work must stay in, if there is one.
    pub tenant: Option<Ident>,
    /// The name of each query that [`json`](Self::json) has prepared.
    prepared: HashMap<String, String>,
}

impl Session {
    pub(super) async fn connect(relay: &Arc<Relay>) -> Result<Self> {
        let mut session = Self::open(relay).await?;
        session.identify().await?;
        session.set_baseline().await?;
        Ok(session)
    }

    /// Refuses an old server, and a pooler that would hand our settings and locks to other clients.
    pub(super) async fn connect_and_vet(relay: &Arc<Relay>) -> Result<Self> {
        let (mut session, mut witness) = tokio::try_join!(Self::open(relay), Self::open(relay))?;
        if session.version < OLDEST_SERVER {
            return Err(Error::refused(format!("cannot work with PostgreSQL {}", session.version / 10_000))
                .with_hint("pgrecast needs PostgreSQL 14 or later."));
        }
        untested(session.version).inspect(|warning| tracing::warn!("{warning}"));
        session.identify().await?;
        pooler::refuse_unless_in_session_mode(relay, &mut session, &mut witness).await?;
        session.set_baseline().await?;
        Ok(session)
    }

    async fn open(relay: &Arc<Relay>) -> Result<Self> {
        let connection = PgConnection::connect_with(&relay.options).await;
        let connection = connection.map_err(|error| Error::from(error).with_kind(ErrorKind::Connection))?;
        let (version, relay) = (connection.server_version_num().unwrap_or(0), Arc::clone(relay));
        Ok(Self { connection, relay, version, pid: 0, is_citus: false, tenant: None, prepared: HashMap::new() })
    }

    async fn identify(&mut self) -> Result<()> {
        const SQL: &str =
            "SELECT pg_catalog.pg_backend_pid(), pg_catalog.current_setting('citus.version', true) IS NOT NULL";
        (self.pid, self.is_citus) = self.last_row_as_user(SQL).await?;
        Ok(())
    }

    pub(super) async fn set_baseline(&mut self) -> Result<()> {
        let no_deadline = if self.version >= 17_00_00 { "; SET transaction_timeout = 0" } else { "" };
        // Our own `SET LOCAL`s would reach the workers, and the calls that undo them would not.
        let citus = self.on_citus("SET citus.propagate_set_commands = none;");
        self.execute(&format!("{citus} {BASELINE}; {KEEPALIVES}{no_deadline}")).await?;
        match self.execute("SET client_connection_check_interval = '250ms'").await {
            // Servers on Windows cannot watch a socket while they run a query.
            Err(error) if error.is(SqlState::InvalidParameterValue) => Ok(()),
            result => result.map(drop),
        }
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// Whether the server has loaded Citus. This database may still lack the extension.
    pub fn is_citus(&self) -> bool {
        self.is_citus
    }

    /// `sql` where the server has loaded Citus, and nothing elsewhere.
    pub fn on_citus<'a>(&self, sql: &'a str) -> &'a str {
        if self.is_citus { sql } else { "" }
    }

    fn in_dialect<'a>(&self, sql: &'a str) -> Cow<'a, str> {
        if self.is_citus { for_citus(sql).into() } else { sql.into() }
    }

    /// For queries with bound values.
    pub fn connection(&mut self) -> &mut PgConnection {
        &mut self.connection
    }

    /// Runs any number of statements in one round trip, and returns the rows that they touched.
    pub async fn execute(&mut self, sql: &str) -> Result<u64> {
        let sql = self.in_dialect(sql);
        Ok(self.connection.execute(AssertSqlSafe(&*sql)).await?.rows_affected())
    }

    /// The rows of a query of ours, which runs [`pinned`].
    pub async fn rows<T: for<'r> FromRow<'r, PgRow>>(&mut self, sql: &str) -> Result<Vec<T>> {
        self.rows_as_user(&pinned(sql)).await
    }

    /// The first column of the last row of a query of ours, which runs [`pinned`].
    pub async fn scalar<T: for<'r> Decode<'r, Postgres> + Type<Postgres>>(&mut self, sql: &str) -> Result<T> {
        self.scalar_as_user(&pinned(sql)).await
    }

    /// The rows of any number of statements, in one round trip, under the user's search path.
    pub async fn rows_as_user<T: for<'r> FromRow<'r, PgRow>>(&mut self, sql: &str) -> Result<Vec<T>> {
        let sql = self.in_dialect(sql);
        let rows = self.connection.fetch_all(AssertSqlSafe(&*sql)).await?;
        Ok(rows.iter().map(T::from_row).collect::<Result<_, _>>()?)
    }

    /// The first column of the last row that the statements return, under the user's search path.
    pub async fn scalar_as_user<T: for<'r> Decode<'r, Postgres> + Type<Postgres>>(&mut self, sql: &str) -> Result<T> {
        Ok(self.last_row_as_user::<(T,)>(sql).await?.0)
    }

    /// The last row that the statements return, under the user's search path.
    pub async fn last_row_as_user<T: for<'r> FromRow<'r, PgRow>>(&mut self, sql: &str) -> Result<T> {
        let sql = self.in_dialect(sql);
        let rows = self.connection.fetch_all(AssertSqlSafe(&*sql)).await?;
        Ok(T::from_row(rows.last().ok_or(sqlx::Error::RowNotFound)?)?)
    }

    /// Runs a query of ours, pinned, that takes one JSON value and returns one for each row.
    ///
    /// It is prepared by name, so that pinning the path and running it take one round trip.
    pub async fn json<T: DeserializeOwned>(&mut self, sql: &str, input: serde_json::Value) -> Result<Vec<T>> {
        let (name, prepare) = match self.prepared.get(sql) {
            Some(name) => (name.clone(), String::new()),
            // A query that fails may have taken its name all the same, so none is tried twice.
            None => {
                let name = format!("recast_{}", Uuid::new_v4().simple());
                (name.clone(), format!("PREPARE {name} (jsonb) AS {sql}\n;"))
            }
        };
        let input = input.to_string();
        let rows: Vec<(serde_json::Value,)> =
            match self.rows(&format!("{prepare} EXECUTE {name} ({})", Literal(&input))).await {
                Err(error) if error.is(SqlState::CharacterNotInRepertoire) => {
                    return Err(Box::pin(encoding::name_objects(&self.relay, error, &input)).await);
                }
                rows => rows?,
            };
        if !prepare.is_empty() {
            self.prepared.insert(sql.to_owned(), name);
        }
        Ok(rows.into_iter().map(|(row,)| serde_json::from_value(row)).collect::<Result<_, _>>()?)
    }

    /// Ends the transaction, if there is one, without committing.
    pub async fn rollback(&mut self) -> Result<()> {
        self.execute("ROLLBACK").await.map(drop)
    }

    /// Undoes all since the savepoint, and forgets it.
    pub async fn undo(&mut self, savepoint: &'static str) -> Result<()> {
        self.execute(&format!("ROLLBACK TO {savepoint}; RELEASE {savepoint}")).await.map(drop)
    }

    /// Fails if the server's grammar rejects the statement, which is not run.
    pub async fn check_syntax(&mut self, sql: &str) -> Result<()> {
        let Err(error) = self.connection.prepare(AssertSqlSafe(sql).into_sql_str()).await else { return Ok(()) };
        let server = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
        match server.map(PgDatabaseError::routine) {
            Some(routine) if routine != Some("scanner_yyerror") => Ok(()),
            _ => Err(error.into()),
        }
    }

    /// What each [`Name`] or [`Path`] stands for on the current search path. It takes no lock.
    ///
    /// The names are read at once, since a future that held a caller's closures would not be `Send`.
    pub fn resolve(&mut self, names: impl IntoIterator<Item: Display>) -> BoxFuture<'_, Result<Vec<Option<Relation>>>> {
        let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
        Box::pin(async move {
            if names.is_empty() { Ok(Vec::new()) } else { self.json(&resolve_query(), names.into()).await }
        })
    }

    /// The relation that a person has named as SQL would. For a tenant, a name without a schema is one of its own.
    pub async fn resolve_text(&mut self, name: &str) -> Result<Option<Relation>> {
        let found: Option<Relation> = self.json(&resolve_query(), serde_json::json!([name])).await?.pop().flatten();
        let tenant = self.tenant.as_ref().filter(|_| name_parts(name).len() < 2);
        Ok(found.filter(|relation| tenant.is_none_or(|schema| relation.name.schema == *schema)))
    }

    /// The same for a table that must exist.
    pub async fn find_table(&mut self, name: &str) -> Result<(u32, Name)> {
        let table = self.resolve_text(name).await?.filter(Relation::is_table);
        let missing =
            || Error::failed(format!("table \"{name}\" does not exist")).with_sqlstate(SqlState::UndefinedTable);
        table.map(|table| (table.oid, table.name)).ok_or_else(missing)
    }

    /// The schema in which a new object goes unless its name has one. The name is empty if the search path has none.
    pub async fn current_schema(&mut self) -> Result<Ident> {
        Ok(Ident::new(self.scalar_as_user::<String>("SELECT pg_catalog.concat(pg_catalog.current_schema())").await?))
    }

    /// Whether a relation of ours exists.
    pub async fn has(&mut self, name: &Name) -> Result<bool> {
        self.scalar(&format!("SELECT to_regclass({}) IS NOT NULL", Literal(&name.to_string()))).await
    }

    pub async fn resolve_one(&mut self, path: &Path) -> Result<Option<Relation>> {
        Ok(self.resolve([path]).await?.pop().flatten())
    }
}

fn resolve_query() -> String {
    include_str!("resolve.sql").replace("@OID@", &on_users_path("to_regclass(name)::oid"))
}

/// The warning for a server that is newer than those that this release was tested with.
fn untested(version: u32) -> Option<String> {
    let major = version / 10_000;
    (major > NEWEST_TESTED_MAJOR).then(|| {
        format!("PostgreSQL {major} is newer than {NEWEST_TESTED_MAJOR}, the last that this pgrecast was tested with; try the change on a copy first")
    })
}

/// A table, view, index or sequence.
#[derive(Debug, Clone, serde::Deserialize)]
pub(crate) struct Relation {
    pub oid: u32,
    pub name: Name,
    /// As `pg_class.relkind`.
    pub kind: char,
    pub temporary: bool,
    pub owned: bool,
    /// Whether `LOCK TABLE` is allowed in any mode.
    pub lockable: bool,
    /// The table of an index.
    pub table: Option<Name>,
    /// Its own OID, or for an index that of its table.
    pub table_oid: u32,
    table_kind: char,
}

impl Relation {
    pub fn is_index_of_table(&self) -> bool {
        self.table.is_some() && matches!(self.table_kind, 'r' | 'p')
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, 'r' | 'p') && !self.temporary
    }
}

#[cfg(test)]
mod tests {
    use super::untested;

    #[test]
    fn only_a_newer_major_is_warned_of() {
        assert_eq!(untested(18_00_99), None);
        assert!(untested(19_00_00).unwrap().contains("PostgreSQL 19"));
    }
}
