//! The swap, and the sessions that meet it.

use std::time::Duration;

use nix::sys::signal::Signal;
use pgrecast::{Options, State};
use tokio_util::sync::CancellationToken;

use crate::support::{Db, IS_WIDE, SMALL_TABLE, WIDEN};
use crate::workload::{self, Writers};

#[tokio::test]
async fn a_snapshot_older_than_the_shadow_is_waited_for() {
    let db = Db::new(SMALL_TABLE).await;
    let mut old = db.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    let apply = db.spawn(&["apply", WIDEN]);
    db.until_change("state = 'cutting_over' AND waiting_for LIKE 'an old snapshot%'").await;
    old.sql("SELECT 1 / (count(*) = 1000)::int FROM t; COMMIT").await;
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn the_last_write_survives_a_default_of_repeatable_read() {
    let db = Db::new(SMALL_TABLE).await;
    db.sql(&format!(
        "ALTER DATABASE {} SET default_transaction_isolation = 'repeatable read'",
        db.text("current_database()").await
    ))
    .await;
    db.hold(WIDEN).await;
    let cutover = db.spawn_failing(&["cutover", "t"], "dressed:SIGSTOP");
    cutover.frozen().await;
    db.sql("UPDATE t SET note = 'last' WHERE id = 1").await;
    cutover.signal(Signal::SIGCONT);
    cutover.wait().await.succeeded();
    assert_eq!(db.text("SELECT note FROM t WHERE id = 1").await, "last");
}

#[tokio::test]
async fn ddl_that_slips_in_just_before_the_locks_is_not_lost() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let cutover = db.spawn_failing(&["cutover", "t"], "dressed:SIGSTOP");
    cutover.frozen().await;
    db.sql("GRANT SELECT ON t TO app_reader; CREATE VIEW late AS SELECT id FROM t").await;
    cutover.signal(Signal::SIGCONT);
    cutover.wait().await.succeeded();
    db.sql("DELETE FROM t WHERE id > 1").await;
    assert!(db.is("SELECT has_table_privilege('app_reader', 't', 'SELECT') AND count(*) = 1 FROM late").await);
}

#[tokio::test]
async fn a_long_transaction_delays_the_swap_and_not_the_writers() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let mut idle = db.session("BEGIN; SELECT FROM t").await;
    let cutover = db.spawn(&["cutover", "t"]);
    db.until_change("waiting_for LIKE 'session % idle in transaction%'").await;
    // It is not in the lock queue, or this would fail.
    let mut writer = db.session("").await;
    for _ in 0..50 {
        writer.sql("BEGIN; LOCK t IN ROW EXCLUSIVE MODE NOWAIT; UPDATE t SET n = n + 1 WHERE id = 1; COMMIT").await;
    }
    idle.sql("COMMIT").await;
    cutover.wait().await.succeeded();
    assert_eq!(db.text("SELECT n FROM t WHERE id = 1").await, "51");
}

#[tokio::test]
async fn a_corrupted_shadow_is_caught_and_never_swapped_in() {
    for damage in [
        "UPDATE @ SET note = 'wrong' WHERE id = 7",
        "DELETE FROM @ WHERE id = 7",
        "UPDATE @ SET n = 15 - n WHERE id IN (7, 8)",
    ] {
        let db = Db::new(SMALL_TABLE).await;
        let apply = db.spawn_failing(&["apply", WIDEN], "verifying:SIGSTOP");
        apply.frozen().await;
        let shadow = db.text("SELECT oid::regclass FROM pg_class WHERE relname = 't' AND oid <> 't'::regclass").await;
        db.sql(&damage.replace('@', &shadow)).await;
        apply.signal(Signal::SIGCONT);
        apply.wait().await.failed(1, &["does not match"]);
        assert!(!db.is(IS_WIDE).await);
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn live_writers_lose_nothing_with_either_row_identity() {
    let db = Db::new("").await;
    workload::create(&db.pool, 20_000, true).await.unwrap();
    let (writers, client) = (Writers::start(&db.url, 20_000, 400).await.unwrap(), db.client().await);
    for change in [workload::CHANGE, "ALTER TABLE orders ALTER id TYPE int USING id + 0", "VACUUM FULL orders"] {
        assert_eq!(client.apply(change, &Options::new()).await.unwrap()[0].state, State::Completed);
    }
    let report = writers.stop().await;
    assert!(report.errors.is_empty() && report.writes > 0 && report.worst > Duration::ZERO, "{report:?}");
    assert_eq!(workload::differing_rows(&db.pool).await.unwrap(), 0);
    assert_eq!(db.events("detail LIKE '%to swap' AND waited IS NOT NULL AND held > '0'").await, 3);
}

/// Runs each transaction over and over until stopped, and returns how often each committed.
pub async fn traffic(db: &Db, transactions: &[&'static str]) -> impl AsyncFnOnce() -> Vec<u64> + use<> {
    let (stop, mut tasks) = (CancellationToken::new(), Vec::new());
    for &sql in transactions {
        let (mut session, stop) = (db.session("").await, stop.clone());
        tasks.push(tokio::spawn(async move {
            let mut commits = 0;
            while commits == 0 || !stop.is_cancelled() {
                session.sql(sql).await;
                commits += 1;
                tokio::time::sleep(Duration::from_millis(3)).await;
            }
            commits
        }));
    }
    async move || {
        stop.cancel();
        futures_util::future::try_join_all(tasks).await.unwrap()
    }
}

#[tokio::test]
async fn traffic_through_a_view_and_a_child_sees_no_deadlock_and_no_error() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE VIEW inner_view AS SELECT id, note FROM t; CREATE VIEW outer_view AS TABLE inner_view;
         CREATE TABLE child (id int GENERATED ALWAYS AS IDENTITY, t_id int REFERENCES t)"
    ))
    .await;
    let stop = traffic(&db, &[
        "UPDATE outer_view SET note = note || '.' WHERE id = 1",
        "INSERT INTO child (t_id) VALUES (2)",
        "UPDATE t SET n = n + 1 WHERE id = 3",
        "BEGIN; UPDATE t SET n = n + 1 WHERE id = 4; INSERT INTO child (t_id) VALUES (4); SELECT FROM outer_view LIMIT 1; COMMIT",
    ])
    .await;
    for change in [WIDEN, "ALTER TABLE child ALTER id TYPE bigint", "ALTER TABLE t ALTER n TYPE int"] {
        db.run(&["apply", change]).await.succeeded();
    }
    let commits = stop().await;
    let found = "SELECT ARRAY[length(note) - 5, (SELECT count(*) FROM child WHERE t_id = 2), (SELECT n - 3 FROM t WHERE id = 3),
                              (SELECT count(DISTINCT id) FROM child WHERE t_id = 4)] FROM t WHERE id = 1";
    assert_eq!(db.text(found).await, format!("{{{},{},{},{}}}", commits[0], commits[1], commits[2], commits[3]));
}

#[tokio::test]
async fn an_identity_value_drawn_during_the_swap_is_not_issued_again() {
    let db = Db::new("CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, n int); INSERT INTO t (n) VALUES (1); CREATE TABLE drawn (id int)").await;
    db.hold(WIDEN).await;
    let stop = traffic(&db, &["INSERT INTO drawn VALUES (nextval('t_id_seq'))"; 3]).await;
    for _ in 0..3 {
        db.run(&["apply", WIDEN]).await.succeeded();
        db.run(&["apply", "ALTER TABLE t ALTER n TYPE int"]).await.succeeded();
    }
    stop().await;
    assert!(db.is("SELECT count(*) = count(DISTINCT id) FROM drawn").await);
}

#[tokio::test]
async fn an_orphan_that_arrives_after_the_check_fails_the_change_before_the_swap() {
    let setup = format!(
        "{SMALL_TABLE} CREATE TABLE parent (id bigint PRIMARY KEY); INSERT INTO parent SELECT generate_series(1, 1000)"
    );
    for write in ["INSERT INTO t (n) VALUES (-1)", "DELETE FROM parent WHERE id = 5"] {
        let db = Db::new(&setup).await;
        db.hold(&format!("{WIDEN}, ADD FOREIGN KEY (n) REFERENCES parent")).await;
        let cutover = db.spawn_failing(&["cutover", "t"], "dressed:SIGSTOP");
        cutover.frozen().await;
        db.sql(write).await;
        cutover.signal(Signal::SIGCONT);
        cutover.wait().await.failed(1, &["23503", "t_n_fkey"]);
        assert!(!db.is(IS_WIDE).await);
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn validation_after_the_swap_resumes() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE child (id int REFERENCES t)")).await;
    db.spawn_failing(&["apply", WIDEN, "--lease-ttl", "1s"], "validating:SIGKILL").wait().await.was_killed();
    let is_valid = "SELECT convalidated FROM pg_constraint WHERE conname = 'child_id_fkey'";
    assert!(db.is(IS_WIDE).await && !db.is(is_valid).await);
    db.run(&["cancel", "t"]).await.failed(1, &["validating"]);
    db.run(&["resume", "t"]).await.succeeded();
    assert!(db.is(is_valid).await);
    db.assert_nothing_left().await;
}
