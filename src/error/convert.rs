//! Turns the errors of the driver, the server and serde into ours.

use sqlx::postgres::PgDatabaseError;

use super::{Error, ErrorKind, LONGEST_DETAIL, SqlClass, SqlState, abridged};

impl Error {
    fn from_server(error: &PgDatabaseError) -> Self {
        use SqlState::*;
        let mut ours = Self::failed(error.message()).with_code(error.code());
        ours.0.kind = match ours.state() {
            Some(Busy | LockNotAvailable) => ErrorKind::Busy,
            Some(LeaseLost) => ErrorKind::LeaseLost,
            Some(AdminShutdown | CrashShutdown | CannotConnectNow | TooManyConnections) => ErrorKind::Connection,
            Some(IdleSessionTimeout | IdleInTransactionTimeout) => ErrorKind::Connection,
            Some(ProtocolViolation) => ErrorKind::Failed,
            _ if ours.class() == Some(SqlClass::Connection) => ErrorKind::Connection,
            Some(InternalError) if has_lost_worker(error) => ErrorKind::Connection,
            _ => ErrorKind::Failed,
        };
        let hint = match ours.state() {
            Some(SyntaxError) => Some("Check the statement's syntax."),
            Some(UndefinedTable) => Some("Check the name, the database and the search path."),
            Some(InsufficientPrivilege) => Some(
                "Connect as the owner, or as a member of the owning role. If what the role lacks is access to schema \
                 recast, that schema's owner can grant it: SELECT recast.grant_access('ROLE', 'status') to read the status, or 'operator' to make changes.",
            ),
            Some(LockNotAvailable) => {
                Some("Another session holds a lock, which pg_locks shows. Try again when that has ended.")
            }
            Some(ReadOnlyTransaction) => Some("Connect to the primary server."),
            _ => None,
        };
        ours.0.constraint = error.constraint().map(str::to_owned);
        ours.0.detail = error.detail().map(|detail| abridged(detail.to_owned(), LONGEST_DETAIL));
        ours.0.hint = error.hint().or(hint).map(|hint| abridged(hint.to_owned(), LONGEST_DETAIL));
        ours
    }
}

/// Citus gives no code of its own when a worker goes away in mid-transaction.
fn has_lost_worker(error: &PgDatabaseError) -> bool {
    let file = error.file().unwrap_or_default();
    file.ends_with("remote_transaction.c")
        || (file.ends_with("remote_commands.c") && error.message().contains("connection"))
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        if let Some(server) = error.as_database_error().and_then(|e| e.try_downcast_ref()) {
            return Self::from_server(server).with_source(error);
        }
        let ours = match error {
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => {
                Self::new(ErrorKind::Connection, "lost the connection to the server").with_detail(error.to_string())
            }
            _ => Self::failed(error.to_string()),
        };
        ours.with_source(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed("cannot read what the catalog holds").with_detail(error.to_string()).with_source(error)
    }
}
