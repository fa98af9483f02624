//! Changes on a Citus cluster. They need the extension, so they are ignored unless they are asked for.

mod faults;
mod results;

use crate::cluster::Cluster;
use crate::support::Db;

struct Citus {
    cluster: Cluster,
    /// The coordinator comes first.
    nodes: Vec<Db>,
}

impl Citus {
    async fn start() -> Self {
        let cluster =
            Cluster::start("fsync = off\ncitus.shard_count = 4").await.unwrap().expect("Citus is not installed");
        let mut nodes = Vec::new();
        for (number, node) in cluster.nodes.iter().enumerate() {
            // Its pool stays a superuser's.
            let mut db = Db::on(node, "").await;
            db.url = cluster.url(number);
            nodes.push(db);
        }
        Self { cluster, nodes }
    }

    fn db(&self) -> &Db {
        &self.nodes[0]
    }

    /// Each statement is sent by itself, as Citus needs.
    async fn psql(&self, script: &str) {
        let script = format!("\\set ON_ERROR_STOP on\n\\set VERBOSITY default\n{script}");
        self.db().psql(&script).await.succeeded();
    }

    async fn assert_nothing_left(&self) {
        for node in &self.nodes {
            let left = "SET citus.override_table_visibility = off; SELECT nspname FROM pg_namespace WHERE nspname LIKE 'recast\\_%'
                UNION ALL SELECT tgname FROM pg_trigger WHERE tgname LIKE 'recast%'
                UNION ALL SELECT relname FROM pg_class WHERE relname LIKE 'recast%'";
            assert_eq!(node.psql(left).await.succeeded(), "");
        }
    }
}
