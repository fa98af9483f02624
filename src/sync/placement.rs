//! Where a set's rows are, and all that a set does differently because of that.

use std::collections::BTreeSet;

use super::link::Link;
use super::replay::BY_INDEX;
use super::shards::{Shard, find_shards};
use super::{SyncSet, capture, on_all, verify};
use crate::Result;
use crate::db::{Dispatch, Node, Session, Work};
use crate::model::{Definition, PLACEMENTS, Table, Workspace};
use crate::runtime::Job;
use crate::sql::Literal;

pub(crate) enum Placement {
    /// The tables are ordinary ones, on the server that the worker is connected to.
    Local,
    /// Citus distributes the tables. The set's own links move no rows; each node has a set that does.
    Shards {
        /// A condition that holds while each shard is where it was planned.
        are_in_place: String,
        /// It is `None` until the shards have been paired with those of the shadows.
        by_node: Option<Vec<SyncSet>>,
    },
    /// The tables are the shards that one node has.
    Node(Node),
}

impl Placement {
    pub(super) fn of(source: &Definition) -> Self {
        let is_in_place = |table: &Table| {
            let planned = Literal(&table.distribution.as_ref()?.placements);
            Some(format!("(SELECT ({PLACEMENTS}) FROM (SELECT {}::oid) c (oid)) = {planned}", table.oid))
        };
        let conditions: Vec<String> = source.tables.iter().filter_map(is_in_place).collect();
        match conditions.is_empty() {
            true => Self::Local,
            false => Self::Shards { are_in_place: conditions.join(" AND "), by_node: None },
        }
    }

    /// Why writers cannot mirror their writes here, if they cannot.
    pub(super) fn mirror_obstacle(&self) -> Option<&'static str> {
        matches!(self, Self::Shards { .. }).then_some("the table is distributed")
    }
}

/// Takes over from an earlier worker.
pub(crate) async fn resume(job: &Job<'_>, session: &mut Session, space: &Workspace, set: &mut SyncSet) -> Result<()> {
    match set.placement {
        Placement::Shards { .. } => find_shards(session, space, set).await,
        _ => capture::take_over(job, session, set).await,
    }
}

/// Starts to capture the writes to the tables that have joined the tree. Shards start again instead.
pub(crate) async fn finish_capture(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    match set.placement {
        Placement::Shards { .. } => Ok(()),
        _ => capture::watch_latecomers(job, session, set).await,
    }
}

/// Fails unless each copy has the rows of its source.
pub(super) async fn compare(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    match set.placement {
        Placement::Shards { .. } => verify::compare_shards(job, session, set).await,
        _ => verify::compare_tables(job, session, set).await,
    }
}

/// Vacuums the logs. Those on the nodes are left to autovacuum.
pub(super) async fn vacuum(session: &mut Session, set: &SyncSet) -> Result<()> {
    match set.placement {
        Placement::Shards { .. } => Ok(()),
        _ => session.execute(&on_all("VACUUM", set.logs())).await.map(drop),
    }
}

impl SyncSet {
    /// Gives each node a set of its own shards.
    pub(super) fn divide(&mut self, space: &Workspace, all: &[Shard]) {
        let nodes: BTreeSet<Node> = all.iter().map(|shard| shard.node).collect();
        let sets = nodes.into_iter().map(|node| self.of_node(space, node, all)).collect();
        if let Placement::Shards { by_node, .. } = &mut self.placement {
            *by_node = Some(sets);
        }
    }

    /// The sets whose links move the rows: one for each node, or else itself.
    pub(super) fn parts(&self) -> &[Self] {
        match &self.placement {
            Placement::Shards { by_node, .. } => by_node.as_deref().unwrap_or_default(),
            _ => std::slice::from_ref(self),
        }
    }

    /// The link with this number, if the worker's own session can query its rows.
    pub(super) fn local_link(&self, number: usize) -> Option<&Link> {
        self.links.get(number).filter(|_| matches!(self.placement, Placement::Local))
    }

    /// SQL that does each part's work where its tables are, and gives the rows of all. `types` are those of their columns.
    pub(super) fn gather(&self, types: &[&str], work: impl Fn(&Self) -> Work) -> String {
        let on_its_node = |own: &Self| match own.placement {
            Placement::Node(node) => Some((node, work(own))),
            _ => None,
        };
        match self.placement {
            Placement::Local => work(self).here(),
            _ => Dispatch(&self.schema).on(self.parts().iter().filter_map(on_its_node), types),
        }
    }

    /// The same for statements.
    pub fn everywhere(&self, statements: impl Fn(&Self) -> String) -> String {
        self.gather(&[], |own| Work::run(statements(own)))
    }

    /// SQL that replays one piece in each part, and gives one row for all of them.
    pub(super) fn piece(&self, work: impl Fn(&Self) -> Work) -> String {
        let sql = self.gather(&["int8", "bool"], work);
        match self.placement {
            Placement::Shards { .. } => format!(
                "SELECT coalesce(pg_catalog.sum(c0), 0)::bigint, pg_catalog.bool_and(c1) IS NOT FALSE FROM ({sql}) piece"
            ),
            _ => sql,
        }
    }

    /// Makes all that belongs in its schema, which must exist. The nodes get theirs once the shadows have shards.
    pub fn create(&self) -> String {
        match self.placement {
            Placement::Shards { .. } => String::new(),
            _ => self.create_logs(),
        }
    }

    /// A condition that holds while no write can have been missed. A TRUNCATE on a node shows only in the shards.
    pub fn intact(&self) -> String {
        let Placement::Shards { are_in_place, by_node } = &self.placement else {
            return self.intact_where("true") + &self.lookups_are_followed();
        };
        let answers = self.gather(&["bool"], |own| {
            let shapes: String = own.links.iter().map(|link| format!(" AND {}", link.has_its_shape())).collect();
            Work::ask(format!("SELECT ({}{shapes}) IS TRUE", own.intact()))
        });
        format!(
            "CASE WHEN {} AND {are_in_place} THEN NOT EXISTS (SELECT FROM ({answers}) answer WHERE NOT c0) ELSE false END",
            by_node.is_some()
        )
    }

    /// Statements that leave nothing of ours on any table but the sources, and nothing that depends on those.
    pub fn let_go(&self) -> Vec<String> {
        match self.placement {
            Placement::Shards { .. } => vec![self.everywhere(|own| own.drop_ties().join(";"))],
            _ => self.drop_ties(),
        }
    }

    /// Statements that empty the replay's function, and have the session free its plans. `DISCARD PLANS` only marks them as stale.
    pub fn forget_replay(&self) -> String {
        match self.placement {
            Placement::Shards { .. } => String::new(),
            _ => format!("{}; {}", self.replay_function("'BEGIN END'"), self.replay(0)),
        }
    }

    /// Replays all on each node. A prepared transaction has locks on the shards alone, so those are locked first.
    pub fn replay_locked_shards(&self) -> String {
        self.everywhere(|own| {
            let lock = on_all("LOCK", own.links.iter().map(|link| format!("ONLY {}", link.from.name)));
            format!("{lock} {BY_INDEX}; {}; DISCARD PLANS; SET LOCAL enable_seqscan = on", own.replay_all())
        })
    }

    /// The same with no lock, to leave the last replay little to do, and its statements planned.
    pub fn replay_shards(&self) -> String {
        self.everywhere(|own| format!("{BY_INDEX}; {}", own.replay_all()))
    }
}
