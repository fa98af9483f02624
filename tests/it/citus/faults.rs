//! A transform under writers on two nodes, while workers crash and shards move.

use nix::sys::signal::Signal;
use sqlx::postgres::PgDatabaseError;

use super::Citus;
use crate::cluster::{self, CHANGE};
use crate::support::Process;
use crate::workload::{Report, differing_rows};

const ROWS: i32 = 40_000;
const IS_WIDE: &str = "SELECT pg_typeof(customer_id) = 'bigint'::regtype FROM orders LIMIT 1";

impl Citus {
    /// Freezes the change at a fail point, and lets it go on after `meanwhile`.
    async fn interrupt(&self, point: &str, meanwhile: impl AsyncFnOnce()) -> Report {
        self.cluster.create_orders(ROWS, 4).await.unwrap();
        let writers = self.cluster.start_writers(ROWS, 200).await.unwrap();
        let change: Process = self.db().spawn_failing(&["apply", CHANGE], &format!("{point}:SIGSTOP"));
        change.frozen().await;
        meanwhile().await;
        change.signal(Signal::SIGCONT);
        change.wait().await.succeeded();
        let report = cluster::stop(writers).await;

        self.db()
            .until(
                "SELECT bool_and(result = '0') FROM run_command_on_workers('SELECT count(*) FROM pg_prepared_xacts')",
            )
            .await;
        assert_eq!(differing_rows(&self.db().pool).await.unwrap(), 0, "{point}");
        assert!(report.writes > 0 && self.nodes[2].is(IS_WIDE).await);
        self.assert_nothing_left().await;
        report
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn no_write_through_either_node_fails_or_is_lost() {
    let citus = Citus::start().await;
    let report = citus.interrupt("verifying", async || ()).await;
    assert!(report.errors.is_empty(), "{:?}", report.errors);
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_query_that_reaches_a_worker_before_the_swaps_commit_does_waits_for_it() {
    let citus = Citus::start().await;
    citus.cluster.create_orders(1000, 4).await.unwrap();
    let change = citus.db().spawn_failing(&["apply", CHANGE], "dressed:SIGSTOP");
    change.frozen().await;
    let on_worker = "SELECT min(shardid) FROM pg_dist_shard JOIN pg_dist_placement USING (shardid)
                     WHERE logicalrelid::text LIKE 'recast%.orders' AND groupid = 2";
    let query = format!("SELECT count(*) FROM public.orders_{}", citus.db().text(on_worker).await);
    let mut early = citus.nodes[2].session("").await;
    let let_commit = async {
        citus.nodes[2].until("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted").await;
        change.signal(Signal::SIGCONT);
    };
    assert_ne!(tokio::join!(early.text(&query), let_commit).0, "0");
    change.wait().await.succeeded();
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_worker_may_crash_in_any_phase() {
    let citus = Citus::start().await;
    for point in
        ["registered", "copying", "chunk", "indexing", "verifying", "ready", "clear", "dressed", "locked", "validating"]
    {
        let crash = async || citus.cluster.nodes[2].control(&["restart", "--mode=immediate"]).unwrap();
        let report = citus.interrupt(point, crash).await;
        // A lost connection, a server that shuts down or starts up, and a failure to write to the other node.
        // libpq gives no SQLSTATE to a connection that breaks in mid-result, so Citus passes that on as an internal error.
        let on_worker = format!(":{}", citus.cluster.nodes[2].port);
        let is_the_crash = |error: &&sqlx::Error| {
            error.as_database_error().map(|error| error.downcast_ref::<PgDatabaseError>()).is_none_or(|error| {
                ["08", "57P", "58030"].iter().any(|start| error.code().starts_with(start))
                    || (error.code() == "XX000" && error.r#where().is_some_and(|place| place.ends_with(&on_worker)))
            })
        };
        assert!(report.errors.iter().find(|error| !is_the_crash(error)).is_none(), "{point}: {:?}", report.errors);
        assert!(citus.db().is("SELECT bool_and(restarts = 0) FROM recast.transforms").await, "{point}");
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_shard_that_moves_makes_the_copy_start_again() {
    let citus = Citus::start().await;
    let (from, to) = (citus.cluster.nodes[1].port, citus.cluster.nodes[2].port);
    let shift = |table: &str| {
        format!(
            "SELECT citus_move_shard_placement(min(shardid), 'localhost', {from}, 'localhost', {to})
             FROM citus_shards WHERE table_name::text LIKE '{table}' AND nodeport = {from};"
        )
    };
    for (point, table) in [("chunk", "orders"), ("clear", "orders"), ("indexing", "recast%dispatch")] {
        let report = citus.interrupt(point, async || citus.psql(&shift(table)).await).await;
        assert!(report.errors.is_empty(), "{point}: {:?}", report.errors);
        citus.db().until_change("restarts = 1").await;
    }
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_truncate_through_a_worker_is_not_undone() {
    let citus = Citus::start().await;
    citus.cluster.create_orders(1000, 4).await.unwrap();
    citus.db().run(&["apply", "--hold", CHANGE]).await.succeeded();
    citus.nodes[1].sql("TRUNCATE orders").await;
    citus.db().run(&["apply", CHANGE]).await.succeeded();
    assert_eq!(citus.db().text("SELECT count(*) FROM orders").await, "0");
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn a_cancelled_change_leaves_nothing_and_a_bad_value_fails_as_in_plain_ddl() {
    let citus = Citus::start().await;
    citus.cluster.create_orders(1000, 4).await.unwrap();
    citus.db().run(&["apply", "--hold", CHANGE]).await.succeeded();
    citus.db().run(&["cancel", "orders"]).await.succeeded();
    citus.assert_nothing_left().await;
    citus.db().run(&["apply", "ALTER TABLE orders ALTER customer_id TYPE smallint"]).await.failed(1, &["22003"]);
    citus.assert_nothing_left().await;
}

#[tokio::test]
#[ignore = "needs Citus"]
async fn the_swap_waits_for_a_snapshot_on_a_worker_and_a_later_one_cannot_lose_a_write() {
    let citus = Citus::start().await;
    citus.cluster.create_orders(1000, 4).await.unwrap();
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM control";
    let old = citus.nodes[1].session(begin).await;
    let change = citus.db().spawn_failing(&["apply", CHANGE], "clear:SIGSTOP");
    citus.db().until_change("waiting_for LIKE 'an old snapshot%on the worker%'").await;
    drop(old);
    change.frozen().await;
    let mut late = citus.nodes[1].session(begin).await;
    citus.db().sql("UPDATE orders SET total = 0").await;
    change.signal(Signal::SIGCONT);
    citus.db().until_change("state = 'validating'").await;
    assert_eq!(late.sqlstate("UPDATE orders SET total = total + 1 WHERE id = 1").await, "40001");
    drop(late);
    change.wait().await.succeeded();
}
