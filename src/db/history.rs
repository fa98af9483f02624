//! Lets refinery keep its history table through one of our sessions.

use refinery_core::traits::r#async::{AsyncQuery, AsyncTransaction};
use refinery_core::{AsyncMigrate, Migration};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::Session;
use crate::{Error, Result};

/// Runs refinery's statements in whatever transaction the session has open.
pub(crate) struct RefineryHistory<'a> {
    session: &'a mut Session,
    reads: bool,
}

impl<'a> RefineryHistory<'a> {
    pub fn new(session: &'a mut Session) -> Self {
        Self { session, reads: true }
    }

    /// Shows refinery an empty history, so that recording one file does not check all the others again.
    pub fn write_only(session: &'a mut Session) -> Self {
        Self { session, reads: false }
    }
}

impl AsyncTransaction for RefineryHistory<'_> {
    type Error = Error;

    async fn execute<'a, T: Iterator<Item = &'a str> + Send + 'a>(&'a mut self, queries: T) -> Result<usize> {
        let queries: Vec<&str> = queries.collect();
        self.session.execute(&queries.join("\n;")).await?;
        Ok(queries.len())
    }
}

impl AsyncQuery<Vec<Migration>> for RefineryHistory<'_> {
    async fn query<'a>(&'a mut self, query: &'a str) -> Result<Vec<Migration>> {
        let applied = |(version, name, applied_on, checksum): (i32, String, String, String)| {
            let parsed = OffsetDateTime::parse(&applied_on, &Rfc3339).ok().zip(checksum.parse().ok());
            let (applied_on, checksum) =
                parsed.ok_or_else(|| Error::refused(format!("cannot read the history's row for version {version}")))?;
            Ok(Migration::applied(version, name, applied_on, checksum))
        };
        let rows = if self.reads { self.session.rows(query).await? } else { Vec::new() };
        rows.into_iter().map(applied).collect()
    }
}

impl AsyncMigrate for RefineryHistory<'_> {}

impl From<refinery_core::Error> for Error {
    fn from(error: refinery_core::Error) -> Self {
        match error.kind() {
            refinery_core::error::Kind::Connection(_, cause) => {
                cause.downcast_ref::<Self>().cloned().unwrap_or_else(|| Self::failed(cause.to_string()))
            }
            other => Self::refused(other.to_string()),
        }
    }
}
