//! The steps of a transform that differ between ordinary tables and those that Citus distributes.

use super::{Transform, cleanup};
use crate::Result;
use crate::db::{Dispatch, OldSnapshots, Session, citus};
use crate::model::{Stage, distribute};
use crate::schema::{close_schemas, open_schemas};
use crate::sync::{self, Link, Placement};

impl Transform<'_> {
    /// Runs `create`, which makes the shadows, and starts to capture the writes to their tables.
    pub(super) async fn create_and_capture(&mut self, session: &mut Session, create: &str) -> Result<()> {
        let job = &self.job;
        let Placement::Shards { .. } = self.set.placement else {
            job.transact(session, create).await?;
            return sync::start_capture(job, session, &self.set).await;
        };
        // Citus would refuse some defaults later, and sets the sequences up by them.
        job.transact(session, &format!("{create}; {}", self.make_stage(Stage::Outfit))).await?;
        // It registers a sequence through a connection of its own, which must find the schema committed.
        job.transact(session, &self.distribute()).await?;
        sync::start_on_shards(job, session, &self.space, &mut self.set).await
    }

    fn distribute(&self) -> String {
        let (space, schemas) = (&self.space, self.space.shadows.scratch_schemas());
        let shadows = distribute(&space.blueprint.target.tables, |table| space.shadow(table));
        let dispatch = Dispatch(&space.schema).create(&self.job.change.settings);
        let (open, close) = (open_schemas(&schemas), close_schemas(&schemas));
        format!("{} {open}; {shadows} {close}; {dispatch}", citus::ONE_CONNECTION)
    }

    /// How many connections build this many indexes. Citus builds one index on all shards at once.
    pub(super) fn index_builders(&self, indexes: usize) -> usize {
        match self.set.placement {
            Placement::Shards { .. } => 1,
            _ => self.job.change.tuning.jobs.min(indexes),
        }
    }

    /// Whether the shadows can be altered to fit a new plan, so that the copy need not start again.
    pub(super) fn can_adapt_shadows(&self) -> bool {
        matches!(self.set.placement, Placement::Local)
            && !self.space.blueprint.moves_data()
            && self.space.blueprint.premises.is_empty()
    }

    /// No writer mirrors on shards, so their backlog is replayed once more just before the swap takes its locks.
    pub(super) async fn replay_before_locks(&self, session: &mut Session) -> Result<()> {
        match self.set.placement {
            Placement::Shards { .. } => session.execute(&self.set.replay_shards()).await.map(drop),

            _ => Ok(()),
        }
    }

    fn is_never_mirrored(&self) -> bool {
        self.set.links.iter().any(Link::reads_other_rows)
    }

    /// A swap of shards, or one that moves data, is always guarded, and its plan has said so.
    pub(super) fn warn_of_guarded_swap(&self, shortfall: Option<String>) {
        if let (Placement::Local, Some(shortfall)) = (&self.set.placement, shortfall)
            && !self.is_never_mirrored()
        {
            tracing::warn!("the swap was guarded: {shortfall}");
        }
    }

    /// Has `snapshots` include those on the nodes, if the workspace can still reach them.
    pub(super) async fn on_all_nodes(&self, session: &mut Session, snapshots: OldSnapshots) -> Result<OldSnapshots> {
        let workspace = &self.space.schema;
        Ok(match self.set.placement {
            Placement::Shards { .. } if cleanup::renew_dispatch(&self.job, session, workspace).await? => {
                snapshots.with_workers(Some(workspace))
            }
            _ => snapshots,
        })
    }
}
