//! Changes on a Citus cluster. Where the extension is not installed, each test says that it did not run.

mod faults;
mod results;

use std::io::Write;

use crate::cluster::Cluster;
use crate::support::Db;

struct Citus {
    cluster: Cluster,
    /// The coordinator comes first.
    nodes: Vec<Db>,
}

impl Citus {
    async fn start() -> Option<Self> {
        let Some(cluster) = Cluster::start("fsync = off\ncitus.shard_count = 4").await.unwrap() else {
            // The harness would swallow what `eprintln!` writes.
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            writeln!(std::io::stderr().lock(), "{test} DID NOT RUN: Citus is not installed").unwrap();
            return None;
        };
        let mut nodes = Vec::new();
        for (number, node) in cluster.nodes.iter().enumerate() {
            // Its pool stays a superuser's.
            let mut db = Db::on(node, "").await;
            db.url = cluster.url(number);
            nodes.push(db);
        }
        Some(Self { cluster, nodes })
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
