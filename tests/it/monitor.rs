//! Monitors.

use nix::sys::signal::Signal;

use crate::support::{Db, IS_WIDE, Process, SMALL_TABLE, WIDEN};

fn tables(count: usize) -> String {
    (0..count).map(|n| format!("CREATE TABLE t{n} AS SELECT generate_series(1, 1000) AS n;")).collect()
}

#[tokio::test]
async fn monitors_share_the_work_and_each_keeps_to_its_bound() {
    let db = Db::new(&tables(3)).await;
    // They would not poll in time, so they must wake on a notification.
    let monitors = [(); 2].map(|()| db.spawn(&["monitor", "--max-changes", "1", "--poll-interval", "1h"]));
    for monitor in &monitors {
        monitor.says("monitoring").await;
    }
    for n in 0..3 {
        db.run(&["apply", "--detach", "--max-rate", "1", &format!("ALTER TABLE t{n} ALTER n TYPE bigint USING n * 2")])
            .await
            .succeeded();
    }
    db.until("SELECT count(DISTINCT worker) = 2 AND array_agg(state ORDER BY state) = '{copying,copying,pending}' FROM recast.transforms").await;
    db.sql("SELECT recast.throttle(id::text, 0) FROM recast.transforms").await;
    db.run(&["apply", "--detach", "CREATE INDEX ON t0 (n)"]).await.succeeded();
    db.until("SELECT bool_and(state = 'completed') FROM recast.transforms").await;
    assert!(db.is("SELECT (SELECT max(n) FROM t0) + (SELECT max(n) FROM t1) + (SELECT max(n) FROM t2) = 6000 AND to_regclass('t0_n_idx') IS NOT NULL").await);
}

#[tokio::test]
async fn a_monitor_keeps_a_held_transform_caught_up() {
    let db = Db::new(SMALL_TABLE).await;
    let _monitor = db.spawn(&["monitor"]);
    db.run(&["apply", "--detach", "--hold", WIDEN]).await.succeeded();
    db.until_change("state = 'ready' AND waiting_for = 'cutover'").await;
    db.sql("UPDATE t SET n = 0").await;
    let shadow = db.text("SELECT oid::regclass FROM pg_class WHERE relname = 't' AND oid <> 't'::regclass").await;
    db.until(&format!("SELECT max(n) = 0 FROM {shadow}")).await;
    db.sql("SELECT recast.cutover('t')").await;
    db.until_change("state = 'completed'").await;
}

#[tokio::test]
async fn sigterm_releases_the_work_for_the_next_monitor() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--detach", "--max-rate", "1", "--lease-ttl", "1h", WIDEN]).await.succeeded();
    let first = db.spawn(&["monitor", "--log-format", "json"]);
    db.until_change("rows_copied > 0").await;
    first.signal(Signal::SIGTERM);
    let ended = first.wait().await;
    assert!(
        ended.status == Some(0)
            && ended.err.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()),
        "{ended:?}"
    );
    db.sql("SELECT recast.throttle('t', 0)").await;
    let _second = db.spawn(&["monitor"]);
    db.until_change("state = 'completed' AND rows_copied = 1000").await;
}

#[tokio::test]
async fn passing_errors_are_retried_a_bounded_number_of_times() {
    let flaky = "CREATE SEQUENCE calls; CREATE FUNCTION flaky(n int, failures int) RETURNS int LANGUAGE plpgsql AS $$
                 BEGIN IF nextval('calls') <= failures THEN RAISE 'not now' USING ERRCODE = '53200'; END IF; RETURN n; END $$";
    let db = Db::new(&format!("{SMALL_TABLE} {flaky}")).await;
    db.run(&["apply", &format!("{WIDEN} USING flaky(n, 2)")]).await.succeeded();
    assert_eq!(db.events("event = 'error'").await, 2);

    db.run(&["apply", "--detach", "ALTER TABLE t ALTER n TYPE int USING flaky(n::int, 1000000)"]).await.succeeded();
    let _monitor = db.spawn(&["monitor"]);
    db.until_change("state = 'copying' AND error LIKE 'not now%'").await;
    db.sql("UPDATE recast.registry SET failures = 10 WHERE state = 'copying'").await;
    db.until_change("state = 'failed' AND error = 'not now (53200)'").await;
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn what_a_later_release_wrote_is_left_alone() {
    let db = Db::new(&tables(4)).await;
    for n in 0..4 {
        db.run(&["apply", "--detach", &format!("ALTER TABLE t{n} ALTER n TYPE bigint")]).await.succeeded();
    }
    for (n, change) in ["state = 'teleporting'", "kind = 'teleport'", "format = 99"].iter().enumerate() {
        db.sql(&format!("UPDATE recast.registry SET {change} WHERE table_name = 'public.t{n}'")).await;
    }
    let monitor = db.spawn(&["monitor"]);
    db.until_change("state = 'completed'").await;
    assert_eq!(monitor.says("leaving alone").await.matches("leaving alone").count(), 3);
    assert_eq!(
        db.text("SELECT array_agg(state ORDER BY table_name) FROM recast.transforms").await,
        "{teleporting,pending,pending,completed}"
    );
    assert_eq!(db.run(&["status", "t0", "--json"]).await.json()[0]["state"], "teleporting");
    db.run(&["resume", "t2"]).await.failed(3, &["later release"]);
}

#[tokio::test]
async fn a_monitor_takes_only_what_its_own_login_registered() {
    let db = Db::new(&format!("{SMALL_TABLE} GRANT CREATE ON SCHEMA public TO app_owner; CREATE TABLE theirs (n int); ALTER TABLE theirs OWNER TO app_owner")).await;
    let _monitor = db.spawn(&["monitor"]);
    db.until("to_regclass('recast.transforms') IS NOT NULL").await;
    db.sql("SELECT recast.grant_access('app_owner', 'operator')").await;
    let as_owner = async |arguments: &[&str]| Process::spawn(&db.url_as("app_owner"), arguments, &[]).wait().await;
    as_owner(&["apply", "--detach", "ALTER TABLE theirs ALTER n TYPE bigint"]).await.succeeded();
    db.run(&["apply", "--detach", "--hold", WIDEN]).await.succeeded();
    db.until_change("state = 'ready'").await;
    assert_eq!(db.text("SELECT state FROM recast.transforms WHERE login = 'app_owner'").await, "pending");
    as_owner(&["cancel", "t"]).await.failed(1, &["belongs to role"]);
    as_owner(&["resume", "theirs"]).await.succeeded();
    assert!(!db.is(IS_WIDE).await);
}

#[tokio::test]
async fn a_monitor_sweeps_orphans_and_reaps_leases() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    db.sql("DELETE FROM recast.registry; UPDATE recast.mutex SET renewed_at = now() - interval '1 day'").await;
    let _monitor = db.spawn(&["monitor"]);
    db.until("NOT EXISTS (SELECT FROM recast.mutex)").await;
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn metrics_and_health_are_served_on_request() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let monitor = db.spawn(&["monitor", "--listen", "127.0.0.1:0"]);
    let metrics = monitor.get("/metrics").await;
    assert!(
        metrics.contains("pgrecast_changes{state=\"ready\"} 1") && metrics.contains("table=\"public.t\"} 1000"),
        "{metrics}"
    );
    assert!(monitor.get("/health").await.contains("200 OK"));
    db.sql("ALTER SCHEMA recast RENAME TO elsewhere").await;
    assert!(monitor.get("/health").await.contains("503"));
}

#[tokio::test]
async fn a_monitor_keeps_many_held_transforms_caught_up_on_few_connections() {
    const HELD: usize = 10;
    let db = Db::new(&tables(HELD)).await;
    for n in 0..HELD {
        db.hold(&format!("ALTER TABLE t{n} ALTER n TYPE bigint")).await;
    }
    let _monitor = db.spawn(&["monitor", "--poll-interval", "1h"]);
    for value in [0, -1] {
        db.sql(&(0..HELD).map(|n| format!("UPDATE t{n} SET n = {value};")).collect::<String>()).await;
        for n in 0..HELD {
            let shadow =
                format!("SELECT oid::regclass FROM pg_class WHERE relname = 't{n}' AND oid <> 't{n}'::regclass");
            db.until(&format!("SELECT max(n) = {value} FROM {}", db.text(&shadow).await)).await;
            assert!(db.is("SELECT count(*) <= 4 FROM recast.locks WHERE kind = 'work'").await);
        }
    }
    db.until("SELECT count(*) <= 4 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgrecast worker'").await;
    db.sql("SELECT recast.cutover(id::text) FROM recast.transforms").await;
    db.until("SELECT bool_and(state = 'completed') FROM recast.transforms").await;
}
