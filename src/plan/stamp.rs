//! Notices DDL that commits while a plan is being made.
//!
//! The server prints definitions from its newest catalog, whatever the snapshot. A plan that meets
//! another change's swap half way would mix two tables, and fail or refuse for no lasting reason.

use std::collections::BTreeSet;

use crate::Result;
use crate::db::Session;
use crate::schema::Fingerprint;
use crate::sql::{Path, Statement};

/// Under a stream of DDL the last plan stands. It is checked again before it takes effect.
const MOST_TRIES: u32 = 5;

pub(super) struct Stamp<'a> {
    paths: BTreeSet<&'a Path>,
    seen: Option<Fingerprint>,
    tries: u32,
}

impl<'a> Stamp<'a> {
    pub async fn take(session: &mut Session, statements: &'a [Statement]) -> Result<Self> {
        let rehearsed = statements.iter().filter(|statement| statement.may_read_rows());
        let mut stamp = Self { paths: rehearsed.flat_map(Statement::paths).collect(), seen: None, tries: 1 };
        stamp.seen = stamp.look(session).await?;
        Ok(stamp)
    }

    /// Ends the transaction in which the plan was made. Gives nothing if it must be made again.
    pub async fn accept<T>(&mut self, session: &mut Session, planned: Result<T>) -> Result<Option<T>> {
        if let Err(error) = session.rollback().await {
            return planned.and(Err(error));
        }
        if self.holds(session).await? { planned.map(Some) } else { Ok(None) }
    }

    /// Whether a plan that was made since the last look can stand.
    async fn holds(&mut self, session: &mut Session) -> Result<bool> {
        let now = self.look(session).await?;
        self.tries += 1;
        Ok(std::mem::replace(&mut self.seen, now) == self.seen || self.tries > MOST_TRIES)
    }

    async fn look(&self, session: &mut Session) -> Result<Option<Fingerprint>> {
        let relations = match session.resolve(&self.paths).await {
            Err(error) if error.is_transient() => return Err(error),
            // Planning reports a name that cannot be looked up, and says where it stands.
            relations => relations.unwrap_or_default(),
        };
        if relations.is_empty() {
            return Ok(None);
        }
        Fingerprint::take(session, relations.iter().flatten().map(|relation| relation.table_oid)).await.map(Some)
    }
}
