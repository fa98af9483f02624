//! Commits a batch, under the guard if a join may make it long.

use async_trait::async_trait;

use crate::db::Session;
use crate::guard::{Guard, Stopped, Watch, Work};
use crate::{Error, ErrorKind, Result};

/// The number of rows that a batch has changed, and whether any move awaits a fold.
type Done = (i64, bool);

/// A batch without a watch is one round trip, so that a frozen worker holds no row.
pub(super) async fn commit(
    guard: &mut Guard,
    watch: Option<Watch>,
    session: &mut Session,
    batch: &str,
) -> Result<Result<Done>, Stopped> {
    if watch.is_none() {
        return Ok(session.last_row_as_user(&format!("{batch}; COMMIT")).await);
    }
    Ok(match guard.run(watch, session, Uncommitted(batch)).await? {
        Ok(done) => session.execute("COMMIT").await.map(|_| done),
        Err(error) => Err(error),
    })
}

/// The guard's own words are about a statement that runs as written, and can be refused whole.
pub(super) fn explain(Stopped(error): Stopped) -> Error {
    match error.kind() {
        ErrorKind::Refused => error
            .with_kind(ErrorKind::Failed)
            .with_detail("A batch blocked them and was rolled back. Smaller batches would hardly advance.")
            .with_hint("Add an index by which the statement's join or subquery finds its rows, and run it again."),
        // The worker begins again from its checkpoint, with a new guard.
        _ => error.with_kind(ErrorKind::Connection).with_hint("Run the statement again."),
    }
}

struct Uncommitted<'a>(&'a str);

#[async_trait]
impl Work for Uncommitted<'_> {
    type Output = Result<Done>;

    fn may_write_rows(&self) -> bool {
        true
    }

    async fn perform(self, session: &mut Session) -> Result<Done> {
        let done = session.last_row_as_user(self.0).await;
        if done.is_err() {
            session.rollback().await?;
        }
        done
    }
}
