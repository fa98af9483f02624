//! What a change yields to without being told, and the bounds on what it adds to the disk.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::sandbox::Sandbox;
use crate::servers::standby_of;
use crate::support::{Db, IS_WIDE, WIDEN};

/// About 9 MB with its index.
pub const BIG_TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int, note text);
    INSERT INTO t SELECT g, g, md5(g::text) || md5((-g)::text) FROM generate_series(1, 70000) g;";

/// A server that no other test uses.
async fn alone(settings: &str) -> (Sandbox, Db) {
    let server = Sandbox::start(&format!("fsync = off\n{settings}")).unwrap();
    let db = Db::on(&server, &format!("{BIG_TABLE} CREATE TABLE other (n int)")).await;
    (server, db)
}

#[tokio::test]
async fn a_standby_that_has_stopped_answering_is_waited_for_and_named() {
    let (server, db) = alone("").await;
    let standby = standby_of(&server);
    let replica = Db::on(&standby, "").await;
    db.until("SELECT replay_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication").await;
    let receiver = Pid::from_raw(replica.text("SELECT pid FROM pg_stat_wal_receiver").await.parse().unwrap());
    kill(receiver, Signal::SIGSTOP).unwrap();
    db.until("SELECT reply_time < now() - interval '1 s' FROM pg_stat_replication").await;
    let apply = db.spawn(&["apply", "--max-lag", "500ms", WIDEN]);
    db.until_change("waiting_for LIKE 'standby \"%' AND rows_copied = 0").await;
    kill(receiver, Signal::SIGCONT).unwrap();
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn a_slow_synchronous_standby_is_yielded_to_with_no_flag() {
    let (server, db) = alone("").await;
    let standby = standby_of(&server);
    let replica = Db::on(&standby, "").await;
    db.sql("ALTER SYSTEM SET synchronous_standby_names = '*'").await;
    db.sql("SELECT pg_reload_conf()").await;
    db.until("SELECT sync_state = 'sync' FROM pg_stat_replication").await;
    let receiver = Pid::from_raw(replica.text("SELECT pid FROM pg_stat_wal_receiver").await.parse().unwrap());
    let apply = db.spawn(&["apply", "--max-rate", "5000", WIDEN]);
    db.until_change("state = 'copying'").await;
    let stutter = async {
        loop {
            for (signal, milliseconds) in [(Signal::SIGSTOP, 400), (Signal::SIGCONT, 100)] {
                kill(receiver, signal).unwrap();
                tokio::time::sleep(Duration::from_millis(milliseconds)).await;
            }
        }
    };
    tokio::select! { _ = apply.says("commits on the synchronous standby to speed up") => {}, () = stutter => {} }
    kill(receiver, Signal::SIGSTOP).unwrap();
    db.until_change("waiting_for = 'a synchronous standby, which confirms no commit'").await;
    kill(receiver, Signal::SIGCONT).unwrap();
    db.run(&["throttle", "t", "--max-rate", "0", "--max-commit-delay", "0"]).await.succeeded();
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn a_delayed_standby_with_feedback_does_not_keep_the_swap_off() {
    let (server, db) = alone("wal_receiver_status_interval = 1\nhot_standby_feedback = on").await;
    db.sql("SELECT pg_create_physical_replication_slot('delayed')").await;
    let standby = standby_of(&server);
    let replica = Db::on(&standby, "").await;
    for setting in ["recovery_min_apply_delay = '1h'", "primary_slot_name = delayed"] {
        replica.sql(&format!("ALTER SYSTEM SET {setting}")).await;
    }
    replica.sql("SELECT pg_reload_conf()").await;
    db.until("SELECT xmin IS NOT NULL FROM pg_replication_slots").await;
    let apply = db.spawn(&["apply", "--max-lag", "0", WIDEN]);
    for seconds in ["2_", "4_"] {
        db.until_change(&format!("waiting_for LIKE '%standby of slot delayed, which lags by {seconds} s'")).await;
    }
    apply.says("so the swap does not wait for its snapshots").await;
    apply.says("slot \"delayed\" keeps the new table's rows from being frozen").await;
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn a_failing_archive_is_warned_of_counted_and_waited_for() {
    let (_server, db) = alone("archive_mode = on\narchive_command = 'false'").await;
    db.sql("SELECT pg_switch_wal()").await;
    db.until("SELECT failed_count > 0 FROM pg_stat_archiver").await;
    let plan = &db.run(&["plan", "--json", WIDEN]).await.json()[0];
    assert_eq!(plan["kept_wal_bytes"], plan["extra_disk_bytes"]);
    assert!(plan["notes"].to_string().contains("The archive is failing"), "{plan}");

    let apply = db.spawn(&["apply", "--max-archive-backlog", "1MB", WIDEN]);
    db.until_change("waiting_for LIKE 'the archive, which is failing%'").await;
    db.sql("SELECT recast.throttle('t', max_archive_backlog => 0)").await;
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn max_disk_counts_the_copy_and_the_wal_that_a_slot_would_keep() {
    let (_server, db) = alone("").await;
    db.run(&["apply", "--max-disk", "5MB", WIDEN]).await.failed(3, &["--max-disk", "Its copy would take about"]);
    db.sql("SELECT pg_create_physical_replication_slot('forgotten', true)").await;
    assert!(db.run(&["plan", WIDEN]).await.succeeded().contains("Nobody reads slot \"forgotten\""));
    db.run(&["apply", "--max-disk", "12MB", WIDEN]).await.failed(3, &["would keep"]);

    let apply = db.spawn(&["apply", "--max-disk", "30MB", "--max-rate", "1000", WIDEN]);
    db.until_change("state = 'copying'").await;
    db.sql("INSERT INTO other SELECT generate_series(1, 600000); SELECT recast.throttle('t', max_rate => 0)").await;
    db.until_change("waiting_for LIKE 'slot \"forgotten\" to free%'").await;
    db.sql("SELECT pg_drop_replication_slot('forgotten')").await;
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn a_change_that_outgrows_max_disk_is_cancelled_and_gives_its_space_back() {
    let db = Db::new(BIG_TABLE).await;
    let grows = "ALTER TABLE t ALTER n TYPE text USING repeat(note, 12)";
    db.run(&["apply", "--max-disk", "12MiB", grows]).await.failed(1, &["outgrew the disk", "It had added 12 MB"]);
    db.assert_nothing_left().await;
    assert!(!db.is(IS_WIDE).await);

    db.run(&["apply", "--max-disk", "1MB", "CREATE INDEX i ON t (note)"]).await.failed(1, &["outgrew the disk"]);
    assert!(db.is("to_regclass('i') IS NULL").await);

    let size = "SELECT pg_total_relation_size('t')";
    let before = db.text(size).await;
    let batches = ["apply", "--batch", "--max-disk", "2MiB", "UPDATE t SET note = repeat(note, 10)"];
    db.run(&batches).await.failed(1, &["outgrew the disk", "rows"]);
    assert!(db.is(&format!("({size}) - {before} BETWEEN 1.5e6 AND 2.3e6")).await);
}

#[tokio::test]
async fn an_index_counts_toward_max_disk_while_it_is_built() {
    let db = Db::new(BIG_TABLE).await;
    db.sql(
        "CREATE FUNCTION long_key(id int, note text) RETURNS text IMMUTABLE LANGUAGE sql
         AS 'SELECT pg_sleep(600) WHERE id > 69000; SELECT repeat(note, 10)'",
    )
    .await;
    let block = format!("BEGIN; {WIDEN}; CREATE INDEX ON t USING spgist (long_key(id, note)); COMMIT");
    db.run(&["apply", "--max-disk", "20MB", "--jobs", "1", &block]).await.failed(1, &["outgrew the disk"]);
    db.assert_nothing_left().await;
    assert!(!db.is(IS_WIDE).await);
}

async fn start_slow_vacuum(db: &Db) {
    db.sql("DO $$ BEGIN FOR i IN 1..101000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$").await;
    db.sql("ALTER TABLE t SET (autovacuum_freeze_max_age = 100000, autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)").await;
    db.until("EXISTS (SELECT FROM pg_stat_activity WHERE query ~ '^autovacuum.*public.t .to prevent')").await;
}

#[tokio::test]
async fn an_index_build_names_a_vacuum_to_prevent_wraparound() {
    let (_server, db) = alone("autovacuum_naptime = 1").await;
    db.sql("ALTER TABLE t SET (autovacuum_enabled = off)").await;
    start_slow_vacuum(&db).await;
    let index = "CREATE INDEX ON t (n)";
    assert!(db.run(&["plan", index]).await.succeeded().contains("A vacuum to prevent wraparound is running"));
    let _apply = db.spawn(&["apply", index]);
    db.until_change(
        "waiting_for LIKE 'a vacuum to prevent wraparound of %t in session %, at %' AND blocker_pid IS NULL",
    )
    .await;
}

#[tokio::test]
async fn a_vacuum_to_prevent_wraparound_is_warned_of_and_named_with_the_mirror_off() {
    let (_server, db) = alone("autovacuum_naptime = 1").await;
    db.sql("CREATE ROLE owner LOGIN; GRANT ALL ON DATABASE postgres TO owner; GRANT ALL ON SCHEMA public TO owner")
        .await;
    db.sql("ALTER TABLE t OWNER TO owner, SET (autovacuum_enabled = off)").await;
    let as_owner = |arguments: &[&str]| crate::support::Process::spawn(&db.url_as("owner"), arguments, &[]);
    as_owner(&["apply", "--hold", WIDEN]).wait().await.succeeded();
    start_slow_vacuum(&db).await;
    assert!(db.run(&["plan", WIDEN]).await.succeeded().contains("A vacuum to prevent wraparound is running"));

    let _cutover = as_owner(&["cutover", "t"]);
    db.until_change("waiting_for LIKE 'a vacuum to prevent wraparound of public.t in session % does not give way'")
        .await;
    db.sql("GRANT pg_read_all_stats TO owner").await;
    db.until_change("waiting_for LIKE '%and is scanning heap, at %'").await;
    assert!(!db.is(crate::mirror::IS_ON).await);
}

#[tokio::test]
async fn the_new_table_is_frozen_although_a_snapshot_was_older_than_its_copy() {
    let (_server, db) = alone("autovacuum = off").await;
    let mut old = crate::mirror::snapshot(&db).await;
    let apply = db.spawn(&["apply", WIDEN]);
    db.until_change("waiting_for LIKE 'an old snapshot in session % (postgres, idle in transaction)'").await;
    old.sql("COMMIT").await;
    apply.wait().await.succeeded();
    db.sql("CREATE EXTENSION pg_visibility").await;
    assert!(db.is("SELECT all_frozen = pg_relation_size('t') / 8192 FROM pg_visibility_map_summary('t')").await);
    assert!(db.is("EXISTS (SELECT FROM pg_stats WHERE tablename = 't')").await);
}

#[tokio::test]
async fn rows_are_frozen_while_the_copy_is_under_way() {
    let (_server, db) = alone("autovacuum = off").await;
    db.sql("CREATE EXTENSION pg_visibility").await;
    let arguments = ["apply", "--chunk-time", "1ms", "--max-rate", "2000", "--lease-ttl", "1s", WIDEN];
    db.spawn_failing(&arguments, "stretch:SIGKILL").wait().await.was_killed();
    let shadow = db.text("SELECT oid::regclass FROM pg_class WHERE relname = 't' AND oid <> 't'::regclass").await;
    assert!(db.is("SELECT state = 'copying' FROM recast.transforms").await);
    assert!(db.is(&format!("SELECT all_frozen > 0 FROM pg_visibility_map_summary('{shadow}')")).await);
    db.run(&["apply", "--max-rate", "0", WIDEN]).await.succeeded();
}

#[tokio::test]
async fn verification_goes_on_where_it_was_killed_and_misses_no_piece() {
    for (damaged, status) in [(1, 0), (70000, 1)] {
        let db = Db::new(&format!("{BIG_TABLE} ALTER TABLE t SET (fillfactor = 20)")).await;
        let arguments = ["apply", "--lease-ttl", "1s", WIDEN];
        db.spawn_failing(&arguments, "compared:SIGKILL").wait().await.was_killed();
        // Only a row that is yet to be compared can show this damage.
        let shadow = db.text("SELECT oid::regclass FROM pg_class WHERE relname = 't' AND oid <> 't'::regclass").await;
        db.sql(&format!("UPDATE {shadow} SET n = 0 WHERE id = {damaged}")).await;
        let ended = db.run(&arguments).await;
        assert_eq!(ended.status, Some(status), "{}", ended.err);
    }
}
