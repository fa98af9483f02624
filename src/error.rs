//! The one error type, shaped like the server's own: code, message, detail and hint.

use std::fmt;

use serde::{Deserialize, Serialize};
use sqlx::postgres::PgDatabaseError;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// SQLSTATE of a table or lock that another change holds.
const BUSY: &str = "42Z25";
/// SQLSTATE that `recast.fence` raises for a lease that is no longer the caller's.
const LEASE_LOST: &str = "42Z26";
const LOCK_NOT_AVAILABLE: &str = "55P03";
/// In bytes. The server quotes a faulty value or token whole, however long it is.
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_DETAIL: usize = 16_000;

/// What a caller can do about an [`Error`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument, URL or path is wrong.
    Usage,
    /// The change cannot be made safely. Nothing was changed.
    Refused,
    /// Another change or session is in the way. The same call may succeed later.
    Busy,
    /// The server could not be reached, or the connection broke.
    Connection,
    /// A lease ran out or was broken, so its holder must stop.
    LeaseLost,
    /// The change failed or was cancelled.
    Failed,
}

/// Why a call did not succeed. It never holds a password.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(transparent)]
#[error("{0}")]
pub struct Error(Box<Report>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Report {
    kind: ErrorKind,
    sqlstate: Option<String>,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
    location: Option<String>,
}

impl Error {
    /// SQLSTATE of a worker's transaction that found its change paused or cancelled.
    pub(crate) const STEERED: &str = "42Z27";
    /// SQLSTATE of a worker's transaction that found its table changed.
    pub(crate) const MOVED: &str = "42Z28";

    /// An error of the given kind, for implementations of [`LeaseStore`](crate::lease::LeaseStore).
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            kind,
            sqlstate: None,
            message: abridged(message.into(), LONGEST_MESSAGE),
            detail: None,
            hint: None,
            location: None,
        }))
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The code that plain DDL would give, or `42Z25` when another change holds the table.
    pub fn sqlstate(&self) -> Option<&str> {
        self.0.sqlstate.as_deref()
    }

    /// What went wrong, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The facts behind the message.
    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    /// What to do next.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The file and line of the statement at fault.
    pub fn location(&self) -> Option<&str> {
        self.0.location.as_deref()
    }

    /// Sets the facts behind the message.
    #[must_use]
    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(abridged(detail.into(), LONGEST_DETAIL));
        self
    }

    /// Sets what to do next.
    #[must_use]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub(crate) fn busy(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Busy, message).with_sqlstate(BUSY)
    }

    pub(crate) fn lock_timeout(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Busy, message).with_sqlstate(LOCK_NOT_AVAILABLE)
    }

    pub(crate) fn lease_lost(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::LeaseLost, message).with_sqlstate(LEASE_LOST)
    }

    pub(crate) fn with_sqlstate(mut self, sqlstate: &str) -> Self {
        self.0.sqlstate = Some(sqlstate.to_owned());
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// The same error, with `reword` applied to its texts.
    pub(crate) fn reworded(mut self, reword: impl Fn(&str) -> String) -> Self {
        let Report { message, detail, hint, .. } = &mut *self.0;
        for text in [Some(message), detail.as_mut(), hint.as_mut()].into_iter().flatten() {
            *text = reword(text);
        }
        self
    }

    /// Names the statement at fault, unless a closer caller already has.
    pub(crate) fn at(mut self, location: impl fmt::Display) -> Self {
        self.0.location.get_or_insert_with(|| location.to_string());
        self
    }

    /// The same error, for statements that the caller did not write.
    pub(crate) fn unplaced(mut self) -> Self {
        self.0.location = None;
        self
    }

    /// The same error, for a statement that follows others which have already been applied.
    pub(crate) fn in_mid_script(self) -> Self {
        const APPLIED: &str = "The statements before this one have been applied.";
        let kind = if self.kind() == ErrorKind::Refused { ErrorKind::Failed } else { self.kind() };
        let detail = self.detail().map_or(APPLIED.to_owned(), |detail| format!("{detail}\n{APPLIED}"));
        self.with_kind(kind).with_detail(detail)
    }

    pub(crate) fn is(&self, sqlstate: &str) -> bool {
        self.sqlstate() == Some(sqlstate)
    }

    /// Whether another change holds what the call wanted.
    pub(crate) fn is_taken(&self) -> bool {
        self.is(BUSY)
    }

    /// Whether we gave way to another session: a lock timeout, or a deadlock that we lost.
    pub(crate) fn gave_way(&self) -> bool {
        self.is(LOCK_NOT_AVAILABLE) || self.is("40P01")
    }

    /// Whether the same work may succeed when tried again unchanged.
    pub(crate) fn is_passing(&self) -> bool {
        let passing_class = |code: &str| ["40", "53", "57", "58", "25006"].iter().any(|c| code.starts_with(c));
        match self.kind() {
            ErrorKind::Busy | ErrorKind::Connection | ErrorKind::LeaseLost => true,
            _ => self.sqlstate().is_some_and(passing_class),
        }
    }

    fn from_server(error: &PgDatabaseError) -> Self {
        let (kind, hint) = match error.code() {
            BUSY | LOCK_NOT_AVAILABLE => (ErrorKind::Busy, None),
            LEASE_LOST => (ErrorKind::LeaseLost, None),
            "57P01" | "57P02" | "57P03" | "57P05" | "25P03" | "53300" => (ErrorKind::Connection, None),
            code if code.starts_with("08") && code != "08P01" => (ErrorKind::Connection, None),
            "42601" => (ErrorKind::Failed, Some("Check the statement's syntax.")),
            "42P01" => (ErrorKind::Failed, Some("Check the name, the database and the search path.")),
            "42501" if error.message().contains("recast") => (
                ErrorKind::Failed,
                Some("The owner of schema recast can grant access: SELECT recast.grant_access('ROLE', 'operator')."),
            ),
            "42501" => (ErrorKind::Failed, Some("Connect as the owner, or as a member of the owning role.")),
            "25006" => (ErrorKind::Failed, Some("Connect to the primary server.")),
            _ => (ErrorKind::Failed, None),
        };
        let mut this = Self::new(kind, error.message()).with_sqlstate(error.code());
        this.0.detail = error.detail().map(|detail| abridged(detail.to_owned(), LONGEST_DETAIL));
        this.0.hint = error.hint().or(hint).map(|hint| abridged(hint.to_owned(), LONGEST_DETAIL));
        this
    }
}

/// The text, without its middle if it is longer than `limit`.
fn abridged(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        let middle = text.floor_char_boundary(limit / 2)..text.ceil_char_boundary(text.len() - limit / 2);
        text.replace_range(middle, "…");
        text.shrink_to_fit();
    }
    text
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(sqlstate) = &self.sqlstate {
            write!(f, " ({sqlstate})")?;
        }
        for (label, text) in [("at", &self.location), ("detail", &self.detail), ("hint", &self.hint)] {
            if let Some(text) = text {
                write!(f, "\n{label}: {text}")?;
            }
        }
        Ok(())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        if let Some(server) = error.as_database_error().and_then(|e| e.try_downcast_ref()) {
            return Self::from_server(server);
        }
        match error {
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => {
                Self::new(ErrorKind::Connection, "lost the connection to the server").with_detail(error.to_string())
            }
            _ => Self::failed(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed("cannot read what the catalog holds").with_detail(error.to_string())
    }
}
