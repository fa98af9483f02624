//! Stops keeping old tables in step, and leaves them for the user to read until their time is up.

use super::{Transform, cleanup};
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Blueprint, Stage, Workspace};
use crate::runtime::Job;
use crate::sql::{Literal, list};
use crate::sync::SyncSet;
use crate::{Error, Result};

impl Transform<'_> {
    pub(super) fn is_frozen(&self) -> bool {
        self.space.blueprint.frozen_because().is_some()
    }

    /// It records that last, so a successor finds the capture broken and does it all again.
    pub(super) async fn freeze(&mut self, session: &mut Session, cause: &str) -> Result<()> {
        let (job, id) = (&self.job, self.job.change.id);
        cleanup::stop_capture(job, session, &self.space.schema).await?;
        tidy(job, session, &self.space, &self.set).await?;
        let space = Workspace::new(id, frozen(self.space.blueprint.clone(), cause))?;
        let (error, spec) = (explain(&space, id), serde_json::to_string(&space.blueprint)?);
        tracing::warn!("{}. {}", error.message(), error.detail().unwrap_or_default());
        let assignments = format!(
            "state = 'ready', hold = true, paused_in = NULL, ending = nullif(ending, 'failed'), misfits = NULL, spec = {}",
            Literal(&spec)
        );
        let release = job.on_catalog(&format!("DELETE FROM recast.claims WHERE id = '{id}'"));
        let sql = format!("{release}; {}", job.event_sql("frozen", error.message()));
        self.stop_with(session, &assignments, &error, &sql).await
    }
}

pub(super) fn frozen(mut blueprint: Blueprint, cause: &str) -> Blueprint {
    blueprint.reversal.iter_mut().for_each(|reversal| reversal.frozen_because = Some(cause.to_owned()));
    blueprint
}

/// The error for whoever asks about the frozen way back `id`.
pub(super) fn explain(space: &Workspace, id: uuid::Uuid) -> Error {
    let cause = space.blueprint.frozen_because().unwrap_or_default();
    let tables = list(space.blueprint.target.roots().map(|root| space.shadow(&root.name).plain()));
    Error::failed(format!("the old rows can be read in {tables}, but cannot be swapped back, since {cause}"))
        .with_detail("They get no more writes, and may lack the last ones.")
        .with_hint(format!(
            "They are kept until their time is up, or until `pgrecast revert --discard {id}` drops them."
        ))
}

/// Frees the logs, and unties the old tables from the sequences and functions of their defaults.
/// A full disk or an event trigger may refuse either, which costs no old row.
pub(super) async fn tidy(job: &Job<'_>, session: &mut Session, space: &Workspace, set: &SyncSet) -> Result<()> {
    let defaults = space.blueprint.objects().filter(|object| object.stage == Stage::Outfit);
    for sql in [set.put_away(), space.on_shadows(defaults.filter_map(|object| object.drop.as_ref()))] {
        match job.transact_between_dumps(session, &space.shadow_tables(), &sql).await {
            Err(error) if !error.is_transient() || error.is(SqlState::DiskFull) => {
                tracing::debug!(%error, "could not tidy the old tables");
                session.rollback().await?;
            }
            result => result?,
        }
    }
    Ok(())
}
