//! Rows whose keys change while the batches run.

use super::{COUNT_UP, TABLE};
use crate::support::Db;

const COMMAND: [&str; 5] = ["apply", "--batch", COUNT_UP, "--lease-ttl", "500ms"];
const WRONG: &str = "SELECT string_agg(id || ':' || n, ' ' ORDER BY id) FROM t WHERE n <> 1";
const TREE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, parent int) PARTITION BY HASH (id);
    CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO t SELECT generate_series(1, 3000);";

/// Leaves the change unfinished, with at most the first hundred rows changed.
async fn begin(db: &Db, command: &[&str]) {
    db.spawn_failing(command, "batch:SIGKILL").wait().await.was_killed();
}

#[tokio::test]
async fn a_row_is_changed_once_wherever_its_key_moves() {
    for setup in [TABLE, TREE] {
        let db = Db::new(&format!("{setup} GRANT ALL ON t TO app_owner; DELETE FROM t WHERE id BETWEEN 2000 AND 2020"))
            .await;
        begin(&db, &COMMAND).await;
        let mut application = db.session("SET ROLE app_owner").await;
        for moves in [
            &[(1, 2000), (2999, 1)][..],
            &[(2998, 9000), (2997, -1)],
            &[(2, 2001), (2001, 2002), (2996, 2001)],
            &[(2995, -2), (-2, 2995)],
            &[(3, 0), (2994, 3), (0, 2994)],
        ] {
            let sql: String =
                moves.iter().map(|(from, to)| format!("UPDATE t SET id = {to} WHERE id = {from};")).collect();
            application.sql(&sql).await;
        }
        application.sql("UPDATE t SET id = id + 5000 WHERE id BETWEEN 1500 AND 1800").await;
        application.sql("DELETE FROM t WHERE id = 1000; INSERT INTO t VALUES (9001)").await;
        db.run(&COMMAND).await.succeeded();
        assert_eq!(db.text(WRONG).await, "9001:0");
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn a_row_that_moves_while_a_batch_waits_for_it_is_neither_deleted_late_nor_missed() {
    let db = Db::new(TABLE).await;
    let command = ["apply", "--batch", "DELETE FROM t WHERE id <> 1", "--lease-ttl", "500ms"];
    begin(&db, &command).await;
    let mut mover = db.session("BEGIN ISOLATION LEVEL REPEATABLE READ; UPDATE t SET id = -1 WHERE id = 2000").await;
    let apply = db.spawn(&command);
    db.until_change("rows_copied = 1998 AND blocker_pid IS NOT NULL").await;
    mover.sql("COMMIT").await;
    apply.wait().await.succeeded();
    assert_eq!(db.text("SELECT array_agg(id) FROM t").await, "{1}");
}

#[tokio::test]
async fn each_row_is_changed_once_while_keys_keep_moving() {
    for setup in [TABLE, TREE] {
        let db = Db::new(setup).await;
        let apply = db.spawn(&["apply", "--batch", COUNT_UP, "--max-rate", "3000"]);
        db.until_change("rows_copied > 0").await;
        let mover = async |url| {
            let mut session = crate::support::Session::open(url, "").await;
            loop {
                let (from, to) = (fastrand::i32(-300..3300), fastrand::i32(-300..3300));
                let sql = format!(
                    "UPDATE t SET id = (SELECT min(g) FROM generate_series({to}, 9999) g WHERE NOT EXISTS (SELECT FROM t WHERE id = g))
                     WHERE id = {from}"
                );
                session.sqlstate(&sql).await;
            }
        };
        tokio::select! {
            _ = async { tokio::join!(mover(&db.url), mover(&db.url)) } => {}
            ended = apply.wait() => drop(ended.succeeded()),
        }
        assert_eq!(db.text(WRONG).await, "");
    }
}

#[tokio::test]
async fn a_row_that_its_own_trigger_moves_ahead_is_not_met_again() {
    let db = Db::new(&format!(
        "{TABLE} DELETE FROM t WHERE id = 2900;
         CREATE FUNCTION jump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := 2900; RETURN NEW; END';
         CREATE TRIGGER jump BEFORE UPDATE ON t FOR EACH ROW WHEN (OLD.id = 5) EXECUTE FUNCTION jump()"
    ))
    .await;
    db.run(&COMMAND).await.succeeded();
    assert_eq!(db.text(WRONG).await, "");
}

#[tokio::test]
async fn batches_stop_if_a_move_may_have_gone_unseen() {
    let db = Db::new(TABLE).await;
    begin(&db, &COMMAND).await;
    db.sql("ALTER TABLE t DISABLE TRIGGER USER; UPDATE t SET id = 0 WHERE id = 999; ALTER TABLE t ENABLE TRIGGER USER")
        .await;
    db.run(&COMMAND).await.failed(1, &["could not follow"]);
    db.assert_nothing_left().await;
    db.run(&COMMAND).await.failed(3, &["could not follow"]);
}

#[tokio::test]
async fn only_the_owner_can_follow_keys() {
    let db = Db::new(&format!("{TABLE} GRANT ALL ON t TO app_owner")).await;
    let script = format!("SET ROLE app_owner; {COUNT_UP}");
    db.run(&["apply", "--batch", &script]).await.failed(3, &["does not belong to role app_owner"]);
    db.sql("ALTER TABLE t OWNER TO app_owner").await;
    db.run(&["apply", "--batch", &script]).await.succeeded();
    assert_eq!(db.text(WRONG).await, "");
}

#[tokio::test]
async fn batches_leave_a_kept_table_fit_for_its_revert() {
    let db = Db::new(TABLE).await;
    db.run(&["apply", "--keep-old", "1h", "ALTER TABLE t ALTER n TYPE bigint"]).await.succeeded();
    db.run(&COMMAND).await.succeeded();
    db.run(&["revert", "t"]).await.succeeded();
    assert!(db.is("SELECT bool_and(n = 1 AND pg_typeof(n) = 'int'::regtype) FROM t").await);
}

#[tokio::test]
async fn a_new_row_does_not_inherit_the_turn_of_one_that_had_its_key() {
    for setup in [TABLE, TREE] {
        let db = Db::new(setup).await;
        begin(&db, &COMMAND).await;
        db.sql("UPDATE t SET id = -1 WHERE id = 2901; DELETE FROM t WHERE id = -1; INSERT INTO t VALUES (-1)").await;
        db.sql("UPDATE t SET id = -2 WHERE id = 2902; UPDATE t SET id = -3 WHERE id = -2; INSERT INTO t VALUES (-2)")
            .await;
        db.sql("UPDATE t SET id = -4 WHERE id = 2903").await;
        begin(&db, &COMMAND).await;
        db.sql("DELETE FROM t WHERE id = -4").await;
        db.sql("INSERT INTO t VALUES (-4)").await;
        db.run(&COMMAND).await.succeeded();
        assert_eq!(db.text(WRONG).await, "-4:0 -2:0 -1:0");
    }
}
