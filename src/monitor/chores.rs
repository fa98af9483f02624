//! What a monitor does beside its changes: it warns of long waits, tells its hook, and keeps partitions up.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use super::Monitor;
use crate::db::Database;
use crate::model::{State, Status};
use crate::partition::upkeep;
use crate::registry::{self, Selection};

/// How often the partitions are looked at.
const UPKEEP: Duration = Duration::from_secs(3600);

/// What a monitor remembers of one database's chores.
#[derive(Default)]
pub(super) struct Chores {
    last_upkeep: Option<Instant>,
    stuck: HashSet<Uuid>,
}

impl Chores {
    /// Does each of them once.
    pub async fn do_once(&mut self, monitor: &Monitor, db: &Database) {
        keep_up(&mut self.last_upkeep, monitor, db).await;
        if let Some(hook) = &monitor.hook {
            hook.tell(db, None).await;
        }
    }

    /// It never returns. Only a monitor that `keeps_up` makes partitions.
    pub async fn keep_doing(&mut self, monitor: &Monitor, db: &Database, keeps_up: bool) {
        let upkeep = async {
            loop {
                if keeps_up {
                    keep_up(&mut self.last_upkeep, monitor, db).await;
                }
                tokio::time::sleep(UPKEEP).await;
            }
        };
        let warnings = async {
            loop {
                tokio::time::sleep((monitor.stuck_after / 10).max(monitor.poll_interval)).await;
                warn_of_waits(&mut self.stuck, monitor, db).await;
            }
        };
        let telling = futures_util::future::OptionFuture::from(monitor.hook.as_ref().map(|hook| hook.keep_telling(db)));
        tokio::join!(upkeep, warnings, telling);
    }
}

async fn keep_up(last: &mut Option<Instant>, monitor: &Monitor, db: &Database) {
    if last.is_none_or(|at| at.elapsed() >= UPKEEP) {
        *last = Some(Instant::now());
        if let Err(error) = Box::pin(upkeep::keep_all(db, monitor.allow_publish_all)).await {
            tracing::warn!("could not look for partitioned tables: {}", error.message());
        }
    }
}

/// Warns once of each long wait. The look for work reports a catalog that cannot be read.
async fn warn_of_waits(stuck: &mut HashSet<Uuid>, monitor: &Monitor, db: &Database) {
    let Ok(mut statuses) = registry::statuses(db.pool(), Selection::Recent(None)).await else { return };
    statuses.retain(|status| {
        status.seconds_waited > Some(monitor.stuck_after.as_secs_f64())
            && !(status.held && status.state == State::Ready)
    });
    for Status { id, table_name, waiting_for, .. } in statuses.iter().filter(|status| !stuck.contains(&status.id)) {
        tracing::warn!(%id, table = table_name, waiting_for, "a change is stuck");
    }
    *stuck = statuses.iter().map(|status| status.id).collect();
}
