//! A revert loses neither a later value nor an old one.

use nix::sys::signal::Signal;

use super::{PRICES, ROUND, keep, there_and_back};
use crate::support::{Db, Process};

const ROWS: &str = "SELECT string_agg(t::text, ' ' ORDER BY id) FROM t";

#[tokio::test]
async fn a_value_that_the_old_type_would_round_or_cut_blocks_the_revert_until_that_is_allowed() {
    for (key, old, new, fits, too_fine, rounded) in [
        ("PRIMARY KEY", "numeric(12,1)", "numeric", "7", "1.25", "1.3"),
        ("", "numeric(12,1)", "numeric(12,4)", "7", "1.25", "1.3"),
        ("PRIMARY KEY", "date", "timestamp", "2027-01-02", "2027-01-01 13:14", "2027-01-01"),
        ("PRIMARY KEY", "varchar(2)", "text", "ab", "cd   ", "cd"),
        ("PRIMARY KEY", "real", "float8", "0.5", "0.1234567890123", "0.12345679"),
        ("PRIMARY KEY", "int[]", "numeric[]", "{1.0}", "{1.5}", "{2}"),
    ] {
        let db = Db::new(&format!("CREATE TABLE t (id int {key}, v {old}); INSERT INTO t VALUES (1), (2)")).await;
        let down = format!("v=v::{old}");
        let down = if key.is_empty() { vec!["--down", &down] } else { Vec::new() };
        keep(&db, &[&["apply", &format!("ALTER TABLE t ALTER v TYPE {new}")], &*down].concat()).await;
        db.sql(&format!("UPDATE t SET v = '{fits}' WHERE id = 1; UPDATE t SET v = '{too_fine}' WHERE id = 2")).await;
        db.run(&["revert", "t"]).await.failed(1, &["1 in all", "column v", "round or cut", "--allow-rounding"]);
        assert!(db.is(&format!("SELECT v = '{too_fine}' FROM t WHERE id = 2")).await);
        db.run(&["revert", "t", "--allow-rounding"]).await.succeeded();
        assert_eq!(db.text("SELECT v FROM t WHERE id = 2").await, rounded);
    }
}

#[tokio::test]
async fn a_down_that_loses_part_of_a_value_blocks_the_revert_and_one_that_keeps_it_does_not() {
    let db =
        Db::new("CREATE TABLE t (id int PRIMARY KEY, n int, mail varchar(9)); INSERT INTO t VALUES (1, 1, 'A')").await;
    let change = "ALTER TABLE t ALTER n TYPE bigint USING n * 100, ALTER mail TYPE text USING lower(mail)";
    keep(&db, &["apply", change, "--down", "n=n / 100", "--down", "mail=mail"]).await;
    db.sql("INSERT INTO t VALUES (2, 250, 'b'), (3, 300, 'C')").await;
    db.run(&["revert", "t"]).await.failed(1, &["1 in all", "(id)=(2): column n"]);
    db.sql("UPDATE t SET n = 200 WHERE id = 2").await;
    db.run(&["revert", "t"]).await.succeeded();
    assert_eq!(db.text(ROWS).await, "(1,1,A) (2,2,b) (3,3,C)");
}

#[tokio::test]
async fn rounding_is_allowed_for_one_revert_only() {
    let db = Db::new("CREATE TABLE t (id int PRIMARY KEY, v numeric(3,1))").await;
    keep(&db, &["apply", "ALTER TABLE t ALTER v TYPE numeric"]).await;
    db.sql("INSERT INTO t VALUES (1, 1.25), (2, 1000)").await;
    db.run(&["revert", "t", "--allow-rounding"]).await.failed(1, &["1 in all", "(id)=(2)"]);
    db.sql("DELETE FROM t WHERE id = 2").await;
    db.run(&["revert", "t"]).await.failed(1, &["1 in all", "(id)=(1)"]);
}

/// Starts a revert, and stops it while the writers mirror.
async fn mirroring(db: &Db, table: &str) -> Process {
    let revert = db.spawn_failing(&["revert", table], "mirror:SIGSTOP");
    revert.frozen().await;
    revert
}

#[tokio::test]
async fn a_mirrored_write_is_not_rounded_either() {
    let db = Db::new("CREATE TABLE t (id int PRIMARY KEY, v numeric(3,1))").await;
    keep(&db, &["apply", "ALTER TABLE t ALTER v TYPE numeric"]).await;
    let revert = mirroring(&db, "t").await;
    db.sql("INSERT INTO t VALUES (1, 1.25)").await;
    revert.signal(Signal::SIGCONT);
    revert.wait().await.failed(1, &["round or cut"]);
}

#[tokio::test]
async fn a_mirrored_write_does_not_overtake_a_logged_change_of_key() {
    let db = Db::new(PRICES).await;
    keep(&db, &["apply", ROUND]).await;
    let revert = mirroring(&db, "p").await;
    let mut old = db.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM lines").await;
    db.sql("BEGIN; SET LOCAL recast.only_logs = on; UPDATE p SET id = -id WHERE id <= 5; COMMIT").await;
    old.sql("INSERT INTO p (id) VALUES (5); COMMIT").await;
    for write in [
        "INSERT INTO p (id) VALUES (1)",
        "UPDATE p SET id = -200 WHERE id = -2",
        "DELETE FROM p WHERE id = -3",
        "INSERT INTO p (id) VALUES (-3)",
        "UPDATE p SET id = 4 WHERE id = 6",
    ] {
        db.sql(write).await;
    }
    revert.signal(Signal::SIGCONT);
    revert.wait().await.succeeded();
    let faxes = db.text("SELECT string_agg(concat(id, ':', fax), ' ' ORDER BY id) FROM p WHERE id < 7").await;
    assert_eq!(faxes, "-200:f2 -5:f5 -4:f4 -3: -1:f1 1: 4:f6 5:");
}

#[tokio::test]
async fn old_values_follow_a_row_to_another_partition() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n numeric(6,3), fax text) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE high (fax text, n numeric(6,3), id int NOT NULL); ALTER TABLE t ATTACH PARTITION high DEFAULT;
        INSERT INTO t SELECT g, g + 0.111, 'f' || g FROM generate_series(1, 6) g";
    let change = ["apply", "ALTER TABLE t ALTER n TYPE numeric(6,1), DROP fax"];
    let writes = "UPDATE t SET id = id + 10 WHERE id <= 2; UPDATE t SET id = 7 WHERE id = 12; UPDATE t SET id = 1 WHERE id = 3;
        WITH gone AS (DELETE FROM t WHERE id = 4 RETURNING n) INSERT INTO t SELECT 14, n FROM gone; DELETE FROM t WHERE id = 6";
    let written = "(1,3.111,f3) (5,5.111,f5) (7,2.111,f2) (11,1.111,f1) (14,4.100,)";
    assert_eq!(there_and_back(setup, &change, writes, "t").await.text(ROWS).await, written);

    let db = Db::new(setup).await;
    keep(&db, &change).await;
    let revert = mirroring(&db, "t").await;
    for write in writes.split(';') {
        db.sql(write).await;
    }
    revert.signal(Signal::SIGCONT);
    revert.wait().await.succeeded();
    assert_eq!(db.text(ROWS).await, written);
}

#[tokio::test]
async fn a_tree_whose_rows_cannot_be_followed_is_refused() {
    let db = Db::new(
        "CREATE TABLE t (id int, part int, fax text) PARTITION BY LIST (part);
         CREATE TABLE rest PARTITION OF t (PRIMARY KEY (id)) DEFAULT",
    )
    .await;
    db.run(&["apply", "--keep-old", "1h", "ALTER TABLE t DROP fax"]).await.failed(3, &["between partitions"]);
}

#[tokio::test]
async fn a_new_row_does_not_take_the_place_of_one_that_the_change_has_deleted() {
    let plain = "CREATE TABLE t (id int PRIMARY KEY, n int, fax text)";
    let tree = format!(
        "{plain} PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (3);
         CREATE TABLE high PARTITION OF t DEFAULT"
    );
    for tables in [plain, &tree] {
        let db = Db::new(&format!("{tables}; INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'b'), (3, 3, 'c')")).await;
        keep(&db, &["apply", "BEGIN; DELETE FROM t WHERE n = 0; ALTER TABLE t DROP fax; COMMIT"]).await;
        db.sql("INSERT INTO t VALUES (1, 9); UPDATE t SET id = 2 WHERE id = 3").await;
        db.run(&["revert", "t"]).await.failed(1, &["2 in all", "a row which the change has deleted"]);
        db.sql("UPDATE t SET id = id + 10").await;
        db.run(&["revert", "t"]).await.succeeded();
        assert_eq!(db.text(ROWS).await, "(1,0,a) (2,0,b) (11,9,) (12,3,c)");
    }
}

#[tokio::test]
async fn the_applications_writes_need_no_wal_function_and_keep_their_lastval() {
    let db = Db::new(&format!(
        "REVOKE EXECUTE ON FUNCTION pg_current_wal_lsn, pg_current_wal_insert_lsn, pg_current_wal_flush_lsn FROM PUBLIC;
         GRANT CREATE ON SCHEMA public TO app_owner; SET ROLE app_owner; {PRICES} RESET ROLE"
    ))
    .await;
    let run =
        async |arguments: &[&str]| Process::spawn(&db.url_as("app_owner"), arguments, &[]).wait().await.succeeded();
    run(&["apply", ROUND, "--keep-old", "1h"]).await;
    let writes = "INSERT INTO p DEFAULT VALUES; DELETE FROM p WHERE id = 1; UPDATE p SET id = 1 WHERE id = 2";
    assert_eq!(db.session(writes).await.text("lastval()").await, "101");
    run(&["revert", "p"]).await;
    assert_eq!(db.text("SELECT fax FROM p WHERE id = 1").await, "f2");
}

#[tokio::test]
async fn an_interrupted_revert_that_is_run_again_does_not_undo_itself() {
    let db = Db::new(PRICES).await;
    keep(&db, &["apply", ROUND, "--lease-ttl", "1s"]).await;
    let (revert, is_reverted) = (["revert", "p", "--keep-old", "1h"], "SELECT to_jsonb(p) ? 'fax' FROM p LIMIT 1");
    db.spawn_failing(&revert, "mirror:SIGKILL").wait().await.was_killed();
    db.run(&["resume", "p"]).await.succeeded();
    db.run(&revert).await.succeeded();
    assert!(db.is(is_reverted).await);
    db.run(&revert).await.succeeded();
    assert!(!db.is(is_reverted).await, "a revert that was reported can be reverted");
}
