//! Runs SQL on the nodes of a Citus cluster, inside the coordinator's transaction.
//!
//! Work reaches a node as a row that is inserted into a small distributed table, whose trigger runs it. So the work
//! is part of the coordinator's fenced transaction, and the swap's last replay commits with the swap.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Session, Settings, pinned, search_path};
use crate::Result;
use crate::error::SqlState;
use crate::sql::{Ident, Literal, Name, list};

/// A node, by the number of its group. The coordinator's is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Node(pub i32);

impl Node {
    /// The number of the node on which it is evaluated.
    pub const HERE: &str = "(SELECT groupid FROM pg_catalog.pg_dist_local_group)";
}

/// Statements, and then perhaps a query.
#[derive(Debug, Clone, Default)]
pub(crate) struct Work {
    statements: String,
    query: Option<String>,
    is_pinned: bool,
}

impl Work {
    pub fn run(statements: impl Into<String>) -> Self {
        Self { statements: statements.into(), ..Self::default() }
    }

    /// A query of ours, which runs pinned.
    pub fn ask(query: impl Into<String>) -> Self {
        Self { statements: search_path::pin(true), query: Some(query.into()), is_pinned: true }
    }

    pub fn then(self, query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..self }
    }

    /// As SQL for the server that the session is connected to.
    pub fn here(self) -> String {
        match self.query {
            None => self.statements,
            Some(query) if self.is_pinned => pinned(&query),
            Some(query) => format!("{}; {query}", self.statements),
        }
    }
}

/// The tables and functions, in one workspace, that carry work to the nodes. Several nodes work side by side.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch<'a>(pub &'a Ident);

impl Dispatch<'_> {
    /// Makes them anew, for the nodes that there are now. The work will run under the session's settings.
    pub fn create(&self, settings: &Settings) -> String {
        let (table, nodes) = (Name::new(self.0, "dispatch"), Name::new(self.0, "nodes"));
        let seat = format!(
            "SET LOCAL citus.shard_replication_factor = 1;
             SELECT create_distributed_table({name}, 'key', colocate_with => 'none', shard_count => count(*)::int)
             FROM pg_dist_node WHERE noderole = 'primary' AND isactive AND shouldhaveshards;
             INSERT INTO {nodes} SELECT groupid, min(key) FROM generate_series(1, 20 * (SELECT count(*)::int FROM pg_dist_node)) key
             JOIN pg_dist_placement ON shardid = get_shard_id_for_distribution_column({name}, key)
             WHERE groupid <> 0 GROUP BY groupid;
             INSERT INTO {table} (key, id, node) SELECT key, '00000000-0000-0000-0000-000000000000', node FROM {nodes}",
            name = table.regclass()
        );
        include_str!("dispatch.sql")
            .replace("@SETTINGS@", &settings.for_function().0)
            .replace("@CHANGED@", SqlState::TableChanged.code())
            .replace("@PINNED@", &pinned(&seat))
            .replace("@OWN@", &self.0.to_string())
    }

    pub async fn exists(&self, session: &mut Session) -> Result<bool> {
        Ok(session.is_citus() && session.has(&Name::new(self.0, "dispatch")).await?)
    }

    /// A query that does each node's work, and gives the rows of all. `types` are those of their columns.
    pub fn on(&self, work: impl IntoIterator<Item = (Node, Work)>, types: &[&str]) -> String {
        self.query(work.into_iter().map(|(node, work)| (node.0.to_string(), work)), types)
    }

    /// The same with one piece of work for the coordinator, and one for every worker.
    pub fn on_all(&self, coordinator: Option<Work>, workers: Work, types: &[&str]) -> String {
        let coordinator = coordinator.map(|work| ("0".to_owned(), work));
        self.query(coordinator.into_iter().chain([("workers".to_owned(), workers)]), types)
    }

    fn query(&self, work: impl Iterator<Item = (String, Work)>, types: &[&str]) -> String {
        let names = list((0..types.len()).map(|number| format!("c{number}")));
        let as_json = |query: String| format!("SELECT pg_catalog.jsonb_agg(answer) FROM ({query}\n) answer ({names})");
        let work: BTreeMap<String, _> =
            work.map(|(node, work)| (node, (work.statements, work.query.map(as_json)))).collect();
        let call = format!("{}({})", Name::new(self.0, "on_nodes"), Literal(&json!(work).to_string()));
        if types.is_empty() {
            return format!("SELECT FROM {call}");
        }
        let columns = list(types.iter().enumerate().map(|(number, kind)| format!("c{number} pg_catalog.{kind}")));
        format!("SELECT answer.* FROM {call} one, pg_catalog.jsonb_to_record(one) answer ({columns})")
    }
}
