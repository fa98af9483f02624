//! Faults under live writers. Each test ends with no differing row, no failed write that we caused,
//! and nothing left behind.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::sandbox::Sandbox;
use crate::support::{Db, Fault, Process, Proxy, SMALL_TABLE, WIDEN};
use crate::workload::{self, Writers};

const ROWS: i32 = 20_000;
const PHASES: [&str; 11] = [
    "registered",
    "copying",
    "chunk",
    "indexing",
    "verifying",
    "ready",
    "cutting_over",
    "mirror",
    "clear",
    "locked",
    "validating",
];

pub struct Live {
    pub db: Db,
    writers: Writers,
    rounds: usize,
}

impl Live {
    pub async fn start(db: Db) -> Self {
        workload::create(&db.pool, ROWS, true).await.unwrap();
        Self { writers: Writers::start(&db.url, ROWS, 200).await.unwrap(), db, rounds: 0 }
    }

    /// The arguments of a rewrite, which is another one in each round.
    pub fn next_change(&mut self) -> Vec<&'static str> {
        self.rounds += 1;
        let change =
            if self.rounds % 2 == 1 { workload::CHANGE } else { "ALTER TABLE orders ALTER id TYPE int USING id + 0" };
        vec!["apply", change, "--lease-ttl", "1s"]
    }

    /// Carries the round's change on, if it is unfinished, and checks the result.
    pub async fn finish(&self) {
        self.db.run(&["resume", "orders"]).await.succeeded();
        let kind = self.db.text("SELECT pg_typeof(id) FROM orders LIMIT 1").await;
        assert_eq!(kind, if self.rounds % 2 == 1 { "bigint" } else { "integer" });
        assert_eq!(self.db.events("event = 'completed'").await, self.rounds);
        assert_eq!(workload::differing_rows(&self.db.pool).await.unwrap(), 0);
        self.db.assert_nothing_left().await;
    }

    /// A server that was stopped on purpose cuts connections, which is not our doing.
    pub async fn stop(self, server_went_down: bool) {
        let report = self.writers.stop().await;
        let is_outage = |error: &sqlx::Error| {
            error.as_database_error().and_then(|error| error.code()).is_none_or(|code| code.starts_with("57P"))
        };
        assert!(
            report.writes > 0 && report.errors.iter().all(|error| server_went_down && is_outage(error)),
            "{:?}",
            report.errors
        );
    }
}

pub fn crash_and_restart(server: &Sandbox) {
    server.control(&["restart", "--mode", "immediate"]).unwrap();
}

/// The test's own pool has to notice a restart too.
pub async fn reconnect(db: &Db) {
    db.until("true").await;
}

#[tokio::test]
async fn a_worker_killed_at_any_phase_is_carried_on() {
    let mut live = Live::start(Db::new("").await).await;
    for phase in PHASES {
        let change = live.next_change();
        live.db.spawn_failing(&change, &format!("{phase}:SIGKILL")).wait().await.was_killed();
        live.finish().await;
    }
    assert_eq!(live.db.events("event = 'copying'").await, PHASES.len(), "a copy began again");
    live.stop(false).await;
}

#[tokio::test]
async fn a_restart_repeats_no_chunk_that_was_committed() {
    let counted = "CREATE SEQUENCE calls; CREATE FUNCTION counted(n int) RETURNS int LANGUAGE sql RETURN n + 0 * nextval('calls');";
    let db = Db::new(&format!("{counted} CREATE TABLE t AS SELECT generate_series(1, 100000) AS n")).await;
    let apply = ["apply", "ALTER TABLE t ALTER n TYPE bigint USING counted(n)", "--lease-ttl", "1s", "--jobs", "1"];
    for _ in 0..3 {
        db.spawn_failing(&apply, "chunk:SIGKILL").wait().await.was_killed();
    }
    db.run(&apply).await.succeeded();
    assert_eq!(db.text("SELECT last_value FROM calls").await, "100000");
}

#[tokio::test]
async fn a_frozen_worker_changes_nothing_when_it_wakes() {
    let mut live = Live::start(Db::new("").await).await;
    for phase in ["chunk", "indexing", "cutting_over", "mirror", "dressed"] {
        let change = live.next_change();
        let stale = live.db.spawn_failing(&change, &format!("{phase}:SIGSTOP"));
        stale.frozen().await;
        live.finish().await;
        let events = live.db.events("true").await;
        stale.signal(Signal::SIGCONT);
        stale.wait().await.succeeded();
        assert_eq!(live.db.events("true").await, events);
        live.finish().await;
    }
    live.stop(false).await;
}

#[tokio::test]
async fn a_worker_frozen_while_it_records_an_error_does_not_keep_its_lease() {
    let db = Db::new(SMALL_TABLE).await;
    let change = ["apply", "ALTER TABLE t ALTER n TYPE bigint USING 1 / (id - 500)", "--lease-ttl", "1s"];
    let stale = db.spawn_failing(&change, "fenced:SIGSTOP");
    stale.frozen().await;
    db.run(&["resume", "t"]).await.failed(1, &["22012"]);
    db.assert_nothing_left().await;
    stale.signal(Signal::SIGCONT);
    stale.wait().await.failed(1, &["22012"]);
}

#[tokio::test]
async fn the_server_frees_the_table_from_a_worker_frozen_under_the_lock() {
    let mut live = Live::start(Db::new("").await).await;
    let change = [&live.next_change()[..2], &["--lease-ttl", "1h"]].concat();
    let apply = live.db.spawn_failing(&change, "locked:SIGSTOP");
    apply.frozen().await;
    // This waits for the lock, which the frozen worker cannot release.
    assert_eq!(live.db.text("SELECT pg_typeof(id) FROM orders LIMIT 1").await, "integer");
    let ours = "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
                WHERE application_name = 'pgrecast worker' AND datname = current_database()";
    live.db.until(&format!("({ours}) = 0")).await;
    assert!(live.db.is("SELECT state = 'cutting_over' AND worker IS NOT NULL FROM recast.transforms").await);
    live.db.session("BEGIN; LOCK orders; COMMIT").await;
    assert_eq!(workload::differing_rows(&live.db.pool).await.unwrap(), 0);
    apply.signal(Signal::SIGCONT);
    apply.wait().await.succeeded();
    live.finish().await;
    live.stop(false).await;
}

#[tokio::test]
async fn a_connection_cut_around_the_swaps_commit_swaps_once() {
    let mut live = Live::start(Db::new("").await).await;
    for fault in [Fault::DropRequest, Fault::DropReply, Fault::DeliverLate(Duration::from_millis(300))] {
        let proxy = Proxy::to(&live.db.url).await;
        proxy.once("SET SCHEMA", fault);
        // No worker dies here, so the leases keep their default TTL.
        Process::spawn(&proxy.url, &live.next_change()[..2], &[]).wait().await.succeeded();
        assert_eq!(proxy.settled().await, 1);
        assert_eq!(live.db.events("event = 'validating'").await, live.rounds);
        live.finish().await;
    }
    live.stop(false).await;
}

#[tokio::test]
async fn a_server_crash_in_any_phase_is_outlasted() {
    let server = Sandbox::start("fsync = off").unwrap();
    let mut live = Live::start(Db::on(&server, "").await).await;
    for phase in PHASES {
        let change = live.next_change();
        let apply = live.db.spawn_failing(&change, &format!("{phase}:SIGSTOP"));
        apply.frozen().await;
        crash_and_restart(&server);
        apply.signal(Signal::SIGCONT);
        apply.wait().await.succeeded();
        reconnect(&live.db).await;
        live.finish().await;
    }
    live.stop(true).await;
}

#[tokio::test]
async fn slow_queries_an_idle_transaction_and_autovacuum_only_delay_it() {
    let server = Sandbox::start("fsync = off\nautovacuum_naptime = 1").unwrap();
    let mut live = Live::start(Db::on(&server, "").await).await;
    let crawl = "autovacuum_vacuum_threshold = 1, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_cost_limit = 1, autovacuum_vacuum_cost_delay = 100";
    live.db.sql(&format!("ALTER TABLE orders SET ({crawl})")).await;
    live.db.until("EXISTS (SELECT FROM pg_stat_progress_vacuum WHERE relid = 'orders'::regclass)").await;
    let stop = crate::cutover::traffic(
        &live.db,
        &["SELECT pg_sleep(0.5) FROM orders LIMIT 1", "SELECT pg_sleep(0.7) FROM orders LIMIT 1"],
    )
    .await;
    let mut idle = live.db.session("BEGIN; SELECT FROM orders LIMIT 1").await;
    let change = live.next_change();
    let apply = live.db.spawn(&change);
    live.db.until_change("state = 'cutting_over' AND waiting_for LIKE '%holds a lock on%'").await;
    stop().await;
    idle.sql("COMMIT").await;
    apply.wait().await.succeeded();
    live.finish().await;
    live.stop(false).await;
}

#[tokio::test]
async fn a_run_that_has_taken_over_a_key_outlasts_a_lost_connection() {
    let db = Db::new(SMALL_TABLE).await;
    let arguments = ["apply", WIDEN, "--key", "once", "--lease-ttl", "1s"];
    db.spawn_failing(&arguments, "copying:SIGKILL").wait().await.was_killed();
    let second = db.spawn_failing(&arguments, "indexing:SIGSTOP");
    second.frozen().await;
    let ours = "FROM pg_stat_activity WHERE application_name LIKE 'pgrecast%' AND datname = current_database()";
    db.sql(&format!("SELECT pg_terminate_backend(pid) {ours}")).await;
    second.signal(Signal::SIGCONT);
    second.wait().await.succeeded();
    db.run(&arguments).await.succeeded();
    assert_eq!(db.events("event = 'completed'").await, 1);
}
