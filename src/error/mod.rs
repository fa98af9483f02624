//! The one error type, shaped like the server's own: code, message, detail and hint.

mod convert;
mod sqlstate;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use sqlstate::{SqlClass, SqlState};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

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
///
/// Its [`source`](std::error::Error::source) is the driver's or the system's error, if the call met one
/// itself. An error that a worker has stored in the catalog has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Report>);

#[derive(derive_more::Debug, Clone, derive_more::PartialEq, derive_more::Eq, Serialize, Deserialize)]
struct Report {
    kind: ErrorKind,
    sqlstate: Option<String>,
    message: String,
    detail: Option<String>,
    hint: Option<String>,
    location: Option<String>,
    /// The constraint that the server says was violated.
    #[serde(skip)]
    constraint: Option<String>,
    /// The error behind this one. It is only ever read, so no panic can leave it half changed.
    /// It is not printed, since our own texts say the same and are of a bounded length.
    #[serde(skip)]
    #[debug(skip)]
    #[partial_eq(skip)]
    source: Option<Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>>,
}

impl Error {
    /// An error of the given kind, for implementations of [`LeaseStore`](crate::lease::LeaseStore).
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            kind,
            sqlstate: None,
            message: abridged(message.into(), LONGEST_MESSAGE),
            detail: None,
            hint: None,
            location: None,
            constraint: None,
            source: None,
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
        Self::new(ErrorKind::Busy, message).with_sqlstate(SqlState::Busy)
    }

    pub(crate) fn lock_timeout(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Busy, message).with_sqlstate(SqlState::LockNotAvailable)
    }

    pub(crate) fn lease_lost(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::LeaseLost, message).with_sqlstate(SqlState::LeaseLost)
    }

    pub(crate) fn with_sqlstate(self, sqlstate: SqlState) -> Self {
        self.with_code(sqlstate.code())
    }

    /// For a code that a server has sent.
    pub(crate) fn with_code(mut self, sqlstate: &str) -> Self {
        self.0.sqlstate = Some(sqlstate.to_owned());
        self
    }

    pub(crate) fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(Box::new(source))));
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

    /// The same error, with one more line of detail.
    pub(crate) fn noting(self, line: &str) -> Self {
        let detail = self.detail().map_or(line.to_owned(), |detail| format!("{detail}\n{line}"));
        self.with_detail(detail)
    }

    /// The same error, with one more sentence in its hint.
    pub(crate) fn also_hinting(self, sentence: &str) -> Self {
        let hint = self.hint().map_or(sentence.to_owned(), |hint| format!("{hint} {sentence}"));
        self.with_hint(hint)
    }

    /// The same error, naming the object whose definition raised it.
    pub(crate) fn raised_by(self, label: &str) -> Self {
        if self.is_transient() { self } else { self.noting(&format!("It comes from the {label}.")) }
    }

    /// The same error, for a statement that follows others which have already been applied.
    pub(crate) fn in_mid_script(self) -> Self {
        let kind = if self.kind() == ErrorKind::Refused { ErrorKind::Failed } else { self.kind() };
        self.with_kind(kind).noting("The statements before this one have been applied.")
    }

    pub(crate) fn state(&self) -> Option<SqlState> {
        self.sqlstate()?.parse().ok()
    }

    pub(crate) fn class(&self) -> Option<SqlClass> {
        self.sqlstate()?.get(..2)?.parse().ok()
    }

    /// Whether a statement is wrong in itself, or names what is not there. Its rights play no part.
    pub(crate) fn is_about_names(&self) -> bool {
        self.class() == Some(SqlClass::SyntaxOrAccess) && !self.is(SqlState::InsufficientPrivilege)
    }

    pub(crate) fn is(&self, sqlstate: SqlState) -> bool {
        self.state() == Some(sqlstate)
    }

    pub(crate) fn constraint(&self) -> Option<&str> {
        self.0.constraint.as_deref()
    }

    /// Whether another change holds what the call wanted.
    pub(crate) fn is_taken(&self) -> bool {
        self.is(SqlState::Busy)
    }

    /// Whether we gave way to another session: a lock timeout, or a deadlock that we lost.
    pub(crate) fn gave_way(&self) -> bool {
        self.is(SqlState::LockNotAvailable) || self.is(SqlState::DeadlockDetected)
    }

    /// Whether the same work may succeed when tried again unchanged.
    pub(crate) fn is_transient(&self) -> bool {
        use SqlClass::{InsufficientResources, OperatorIntervention, System, TransactionRollback};
        matches!(self.kind(), ErrorKind::Busy | ErrorKind::Connection | ErrorKind::LeaseLost)
            || matches!(self.class(), Some(TransactionRollback | InsufficientResources | OperatorIntervention | System))
            || self.is(SqlState::ReadOnlyTransaction)
    }
}

/// The text, without its middle if it is longer than `limit`.
fn abridged(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        let middle = text.floor_char_boundary(limit / 2)..text.ceil_char_boundary(text.len() - limit / 2);
        text.replace_range(middle, "...");
        text.shrink_to_fit();
    }
    text
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(sqlstate) = self.sqlstate() {
            write!(f, " ({sqlstate})")?;
        }
        for (label, text) in [("at", self.location()), ("detail", self.detail()), ("hint", self.hint())] {
            if let Some(text) = text {
                write!(f, "\n{label}: {text}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?.0.as_ref())
    }
}
