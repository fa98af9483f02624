//! From a blueprint to the named steps that put the shadows in place of the tables. It does no I/O.

mod adopt;
mod after;
mod by_hand;
mod carry;
mod guard;
mod history;
mod rest;
mod sequences;
mod shard_names;
mod tables;
#[cfg(test)]
mod tests;
mod way_back;

use std::fmt;
use std::time::Duration;

pub(crate) use adopt::{adopt, rename_schemas};
pub(crate) use after::{drop_retired, validation};
pub(crate) use by_hand::by_hand;
pub(crate) use carry::{Drift, carries_index, carry, is_trait};
pub(crate) use guard::guard_function;
pub(crate) use history::History;
pub(crate) use rest::create_unvalidated;
pub(crate) use shard_names::reserve_shard_names;
pub(crate) use way_back::Successor;

use crate::db::{millis, strip_grants};
use crate::model::{Lock, Stage, Workspace};
use crate::schema::{close_schemas, open_schemas};
use crate::sql::{LockMode, list};
use crate::sync::{BY_INDEX, Placement, SyncSet};

/// How much longer than the lock timeout one of the user's statements may take, as under the guard.
pub(crate) const AS_WRITTEN: Duration = Duration::from_secs(1);

/// One transaction. All that can be done before the strong locks is, and the rest is one round trip.
pub(crate) struct Swap {
    /// They take no lock that a reader or a mirroring writer needs.
    pub before: Vec<SwapStep>,
    /// On the users' relations, in the order in which a query takes them.
    pub locks: Vec<Lock>,
    /// Whoever holds one of these holds one of the others too, so they come last.
    pub shadow_locks: Vec<Lock>,
    pub under_locks: Vec<SwapStep>,
    /// The rest of a transaction, which needs the user's own settings.
    pub as_user: Vec<SwapStep>,
}

pub(crate) struct SwapStep {
    pub name: &'static str,
    pub statements: Vec<String>,
    /// The limit on each statement, if their time depends on the data.
    pub timeout: Option<Duration>,
}

/// What the swap does for snapshots that are older than it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SwapMode {
    /// Nothing, since they find the shadows equal to the tables. It fails if there is a backlog.
    Exact,
    /// The same, but it turns their writes away, since they could not be checked against what others have read.
    ExactForReaders,
    /// It replays the backlog, which they will not see, and so turns their writes away.
    Guarded,
}

impl Swap {
    /// `limit` bounds each piece of work whose time depends on the data.
    pub fn new(space: &Workspace, set: &SyncSet, mode: SwapMode, limit: Duration) -> Self {
        let shadow_schemas = space.shadows.scratch_schemas();
        let retired_schemas =
            space.retired.scratch_schemas().into_iter().map(|schema| format!("CREATE SCHEMA {schema}"));
        let mut before = vec![
            SwapStep::new("make the old tables' schemas", retired_schemas),
            SwapStep::new("make a schema for what is dropped", way_back::create_gone(space)),
            SwapStep::new("let the owners into the shadows' schemas", [open_schemas(&shadow_schemas)]),
            SwapStep::new("take away what others have granted", [strip_grants(&shadow_schemas)]),
            SwapStep::new("take away the old columns' privileges", way_back::strip_column_grants(space)),
            SwapStep::new("set the storage parameters", [space.final_options()]),
            SwapStep::new("grant, comment and mark", tables::outfit(space)),
            SwapStep::new("note where the identities stand", sequences::note(space)),
        ];
        let mut guard = SwapStep::new("guard the new tables", guard::reject_stale_writers(space, mode));
        let catch_up = match (&set.placement, mode) {
            (Placement::Shards { .. }, _) => {
                // No writer mirrors, so the many shards can get their triggers before the application waits.
                before.push(SwapStep::new(guard.name, std::mem::take(&mut guard.statements)));
                before.push(SwapStep::new("free the new shards' names", [shard_names::release_shard_names(space)]));
                SwapStep::new("replay the backlog", [set.replay_locked_shards()])
            }
            (_, SwapMode::Exact | SwapMode::ExactForReaders) => SwapStep::new(
                "require an empty backlog",
                [BY_INDEX.to_owned(), guard::require_exact(set), set.check_suspects()],
            ),
            (_, SwapMode::Guarded) => SwapStep::new("replay the backlog", [BY_INDEX.to_owned(), set.replay_all()]),
        };
        let under_locks = vec![
            SwapStep { timeout: Some(limit), ..catch_up },
            // Each catalog change searches every plan of the session, and a replay leaves several for each partition.
            SwapStep::new(
                "forget the replay's plans",
                [set.forget_replay(), "DISCARD PLANS; SET LOCAL enable_seqscan = on".to_owned()],
            ),
            SwapStep::new("detach what depends on the old tables", tables::detach(space)),
            SwapStep::new("close the old tables to running functions", guard::close_old_tables(space, set)),
            guard,
            SwapStep::new("take our own things off the shadows", tables::uncover(space, set)),
            SwapStep::new("take the sequences", sequences::take(space)),
            SwapStep::new("move the old tables out", tables::retire(space)),
            SwapStep::new("undo what the change did beside its tables", way_back::undo_edits(space)),
            SwapStep::new("move the shadows in", tables::move_in(space)),
            SwapStep::new("give the sequences to the new tables", sequences::give(space)),
            SwapStep::new("attach what depends on the new tables", space.blueprint.statements(Stage::Swap)),
            SwapStep::new("run the last statements", space.blueprint.last_statements.clone()),
            SwapStep::new("close the shadows' schemas", [close_schemas(&shadow_schemas)]),
            SwapStep::new("retire the old identities", sequences::retire_identities(space)),
        ];
        let shadow = |name| Lock::table(&space.shadow(name), LockMode::AccessExclusive, false);
        let shadow_locks = space.blueprint.target.roots().map(|root| shadow(&root.name)).collect();
        let as_user = space.blueprint.block.iter().flat_map(|block| rest::steps(space, set, block));
        let mut as_user: Vec<SwapStep> =
            as_user.map(|step| SwapStep { timeout: Some(limit + AS_WRITTEN), ..step }).collect();
        as_user.push(SwapStep::new("require that nothing uses what is dropped", way_back::require_unused(space)));
        Self { before, locks: space.blueprint.swap_locks(), shadow_locks, under_locks, as_user }
    }

    /// Has it begin the way back too.
    pub fn followed_by(mut self, space: &Workspace, successor: &Successor) -> Self {
        self.before.extend(successor.before(space));
        self.under_locks.extend(successor.under_locks(space));
        let (first, last) = History::copy(space, &successor.space.schema);
        self.before.push(first);
        self.as_user.extend([last, successor.require_shapes()]);
        self
    }
}

impl SwapStep {
    pub fn new(name: &'static str, statements: impl IntoIterator<Item = String>) -> Self {
        let statements = statements.into_iter().filter(|sql| !sql.is_empty()).collect();
        Self { name, statements, timeout: None }
    }
}

/// The steps as SQL, each under a comment with its name.
pub(crate) fn script(steps: &[SwapStep]) -> String {
    steps.iter().filter(|step| !step.statements.is_empty()).map(SwapStep::to_string).collect()
}

impl fmt::Display for SwapStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "-- {}", self.name)?;
        if let Some(timeout) = self.timeout {
            writeln!(f, "SET LOCAL statement_timeout = {};", millis(timeout))?;
        }
        for statement in &self.statements {
            // A user's statement may end in a comment.
            let statement = statement.trim_end_matches([';', '\n']).trim_start();
            let gap = if statement.contains("--") { "\n" } else { "" };
            writeln!(f, "{statement}{gap};")?;
        }
        self.timeout.map_or(Ok(()), |_| writeln!(f, "SET LOCAL statement_timeout = 0;"))
    }
}

impl fmt::Display for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let locks = list(self.locks.iter().chain(&self.shadow_locks).map(|lock| &lock.relation));
        write!(f, "{}-- lock {locks}\n{}{}", script(&self.before), script(&self.under_locks), script(&self.as_user))
    }
}
