//! One round of upkeep for a ready transform that has no worker to itself.

use super::Transform;
use super::workspace::Workspace;
use crate::Result;
use crate::runtime::Job;

/// Replays the backlog, and plans again if the table has changed.
pub(crate) async fn visit(job: Job<'_>) -> Result<()> {
    let space = Workspace::new(job.change.id, job.change.spec(job.db.pool()).await?);
    let mut session = job.session().await?;
    let mut transform = Transform { job, space };
    let round = async {
        transform.catch_up(&mut session).await?;
        transform.ensure_current(&mut session).await
    };
    match round.await {
        Ok(()) => Ok(()),
        Err(error) => transform.recover(&mut session, error).await,
    }
}
