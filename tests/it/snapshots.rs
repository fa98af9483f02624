//! Transactions that begin before the swap and go on after it.

use nix::sys::signal::Signal;

use crate::mirror::{LEVELS, Mirroring, logged, snapshot};
use crate::sandbox::Sandbox;
use crate::servers::standby_of;
use crate::support::{Db, IS_WIDE, SMALL_TABLE, WIDEN};

const SUM: &str = "SELECT sum(n) FROM t";

#[tokio::test]
async fn a_writer_with_an_older_snapshot_fails_only_where_it_would_have_anyway() {
    for level in LEVELS {
        let db = Db::new(SMALL_TABLE).await;
        let mirroring = Mirroring::start(&db, WIDEN).await;
        db.sql("INSERT INTO t VALUES (5000, 1)").await;
        let begin = format!("BEGIN ISOLATION LEVEL {level}; SELECT 1");
        let (mut apart, mut clashing) = (db.session(&begin).await, db.session(&begin).await);
        db.sql("UPDATE t SET n = 0 WHERE id = 1").await;
        mirroring.go_on().wait().await.succeeded();

        apart.sql("UPDATE t SET n = n + 1 WHERE id = 5000; DELETE FROM t WHERE id = 2; COMMIT").await;
        assert_eq!(db.text("SELECT n FROM t WHERE id = 5000").await, "2");
        let expected = if level == "READ COMMITTED" { "00000" } else { "40001" };
        assert_eq!(clashing.sqlstate("UPDATE t SET n = n + 1 WHERE id = 1").await, expected);
    }
}

#[tokio::test]
async fn mirroring_takes_no_predicate_lock() {
    for change in [WIDEN, "ALTER TABLE t ALTER id TYPE bigint USING id + 0"] {
        let db = Db::new(&format!("{SMALL_TABLE} DELETE FROM t WHERE id > 9")).await;
        let mirroring = Mirroring::start(&db, change).await;
        let begin =
            "BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off";
        let mut writers = [db.session(begin).await, db.session(begin).await];
        for round in 0..2 {
            for (number, writer) in writers.iter_mut().enumerate() {
                writer.sql(&format!("UPDATE t SET n = n + 1 WHERE id = {}", 1 + number)).await;
                let id = 3 + 2 * round + number;
                writer.sql(&format!("UPDATE t SET n = 0 WHERE id = {id}; DELETE FROM t WHERE id = {id}")).await;
            }
        }
        let on_shadows = "
            SELECT string_agg(concat(locktype, ' ', relation::regclass), ', ')
            FROM pg_locks JOIN pg_class c ON c.oid = relation JOIN pg_database d ON d.oid = database
            WHERE mode = 'SIReadLock' AND datname = current_database() AND relnamespace::regnamespace::text LIKE 'recast%'";
        assert_eq!((db.text(on_shadows).await.as_str(), logged(&db).await), ("", 0), "{change}");
        drop(writers);
        mirroring.go_on().wait().await.succeeded();
    }
}

#[tokio::test]
async fn serializable_writers_of_one_page_both_commit_while_mirroring() {
    let db = Db::new(SMALL_TABLE).await;
    db.sql("ALTER TABLE t SET (fillfactor = 50); CLUSTER t USING t_pkey").await;
    let mirroring = Mirroring::start(&db, WIDEN).await;
    let begin = "BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off";
    let mut writers = [db.session(begin).await, db.session(begin).await];
    for round in 0..5 {
        for (number, writer) in writers.iter_mut().enumerate() {
            writer.sql(&format!("UPDATE t SET n = 0 WHERE id = {}", 1 + 2 * round + number)).await;
        }
    }
    for writer in &mut writers {
        writer.sql("COMMIT").await;
    }
    assert_eq!(logged(&db).await, 0);
    mirroring.go_on().wait().await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM t WHERE n = 0").await, "10");
}

#[tokio::test]
async fn write_skew_across_the_swap_is_still_detected() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE other AS SELECT 1 AS n")).await;
    let mirroring = Mirroring::start(&db, WIDEN).await;
    let mut late = db.session("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT n FROM other").await;
    db.session("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT sum(n) FROM t; UPDATE other SET n = 0; COMMIT").await;
    let cutover = mirroring.go_on();
    db.until_change("state <> 'cutting_over' OR waiting_for LIKE 'an old snapshot%'").await;
    assert_eq!(late.sqlstate("UPDATE t SET n = 0 WHERE id = 1; COMMIT").await, "40001");
    drop(late);
    cutover.wait().await.succeeded();
}

#[tokio::test]
async fn write_skew_is_prevented_where_serializable_transactions_leave_no_break() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE other AS SELECT 1 AS n")).await;
    let overlap = async || {
        let mut late = db.session("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT n FROM other").await;
        db.session("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT sum(n) FROM t; UPDATE other SET n = n + 1; COMMIT")
            .await;
        (late.text("pg_backend_pid()").await, late)
    };
    let mirroring = Mirroring::start(&db, WIDEN).await;
    let (mut pid, mut late) = overlap().await;
    let cutover = mirroring.go_on();
    for _ in 0..3 {
        db.until_change(&format!("waiting_for ~ 'session {pid} '")).await;
        let next = overlap().await;
        late.sql("ROLLBACK").await;
        (pid, late) = next;
    }
    db.until_change("state <> 'cutting_over'").await;
    assert_eq!(late.sqlstate("UPDATE t SET n = 0 WHERE id = 1; COMMIT").await, "40001");
    drop(late);
    cutover.wait().await.succeeded();
}

#[tokio::test]
async fn a_write_that_was_logged_makes_the_swap_wait_for_the_snapshots_that_saw_it() {
    let db =
        Db::new("CREATE TABLE t (id int PRIMARY KEY, n int UNIQUE DEFERRABLE); INSERT INTO t VALUES (1, 1), (2, 2)")
            .await;
    let mirroring = Mirroring::start(&db, WIDEN).await;
    db.sql("UPDATE t SET n = 3 - n").await;
    assert_ne!(logged(&db).await, 0);
    let mut old = snapshot(&db).await;
    let cutover = mirroring.go_on();
    db.until_change("state = 'cutting_over' AND waiting_for LIKE 'an old snapshot%'").await;
    // Its snapshot misses what the replay has written, so this is logged too.
    old.sql("DELETE FROM t WHERE id = 1; COMMIT").await;
    cutover.wait().await.succeeded();
    assert_eq!((db.text("SELECT t FROM t").await.as_str(), db.events("event = 'guarded swap'").await), ("(2,1)", 0));
}

#[tokio::test]
async fn writes_that_can_never_be_mirrored_end_in_a_guarded_swap() {
    let db =
        Db::new("CREATE TABLE t (id int PRIMARY KEY, n int UNIQUE DEFERRABLE); INSERT INTO t VALUES (1, 1), (2, 2)")
            .await;
    let stop = crate::cutover::traffic(&db, &["UPDATE t SET n = 3 - n"]).await;
    db.run(&["apply", WIDEN]).await.succeeded();
    let commits = stop().await[0];
    assert_eq!(db.text("SELECT n FROM t WHERE id = 1").await, (1 + commits % 2).to_string());
}

#[tokio::test]
async fn a_conversion_that_reads_the_session_is_not_mirrored_and_the_guard_turns_stale_writers_away() {
    let db = Db::new(SMALL_TABLE).await;
    let change =
        "ALTER TABLE t ALTER n TYPE bigint USING n + coalesce(nullif(current_setting('app.bonus', true), '')::int, 0)";
    let mirroring = Mirroring::start(&db, change).await;
    db.session("SET app.bonus = 100; INSERT INTO t VALUES (5000, 1)").await;
    let mut stale = snapshot(&db).await;
    let cutover = mirroring.go_on();
    db.until_change("state = 'validating' AND waiting_for LIKE 'an old snapshot%'").await;
    assert_eq!(stale.sqlstate("UPDATE t SET n = 2 WHERE id = 5000").await, "40001");
    stale.sql("ROLLBACK").await;
    cutover.wait().await.succeeded();
    assert_eq!(db.text("SELECT n FROM t WHERE id = 5000").await, "1");
    assert_eq!(db.events("event = 'guarded swap' AND detail LIKE '%current_setting%'").await, 1);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn copy_that_waits_for_the_swap_succeeds() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--hold", WIDEN]).await.succeeded();
    let cutover = db.spawn(&["cutover", "t"]);
    let load: String = (2000..4000).map(|key| format!("COPY t (id) FROM stdin;\n{key}\n\\.\n")).collect();
    assert_eq!(db.psql(&format!("\\set ON_ERROR_STOP on\n{load}")).await.succeeded(), "");
    cutover.wait().await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM t").await, "3000");
}

#[tokio::test]
async fn snapshots_on_a_standby_with_feedback_read_their_own_rows() {
    let primary = Sandbox::start("fsync = off\nwal_receiver_status_interval = 1\nhot_standby_feedback = on").unwrap();
    let db = Db::on(&primary, SMALL_TABLE).await;
    let standby = standby_of(&primary);
    let replica = Db::on(&standby, "").await;
    let mut oldest = snapshot(&replica).await;
    db.until("SELECT backend_xmin IS NOT NULL FROM pg_stat_replication").await;
    let apply = db.spawn_failing(&["apply", WIDEN], "clear:SIGSTOP");
    db.until_change("waiting_for LIKE 'an old snapshot on the standby%'").await;
    assert_eq!(oldest.text(SUM).await, "500500");
    oldest.sql("COMMIT").await;

    apply.frozen().await;
    let mut straddling = snapshot(&replica).await;
    db.sql("UPDATE t SET n = 0 WHERE id <= 400").await;
    apply.signal(Signal::SIGCONT);
    apply.wait().await.succeeded();
    replica.until(IS_WIDE).await;
    assert_eq!((straddling.text(SUM).await.as_str(), replica.text(SUM).await.as_str()), ("500500", "420300"));
}

#[tokio::test]
async fn a_session_that_has_cached_the_row_type_goes_on_working() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE FUNCTION total() RETURNS bigint LANGUAGE plpgsql AS $$
         DECLARE a t[]; one t; BEGIN a := ARRAY(SELECT t FROM t WHERE id <= 3); one := a[3]; RETURN one.n; END $$"
    ))
    .await;
    let mut session = db.session("SELECT total()").await;
    db.run(&["apply", WIDEN]).await.succeeded();
    assert_eq!(session.text("total()").await, "3");

    db.sql("CREATE FUNCTION twice(n bigint) RETURNS int LANGUAGE plpgsql AS 'DECLARE one t; BEGIN RETURN n * 2; END'")
        .await;
    db.run(&["apply", "ALTER TABLE t ALTER n TYPE int USING twice(n)"]).await.succeeded();
    assert_eq!(session.text("total()").await, "6");
}
