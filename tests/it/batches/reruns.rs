//! Statements that follow an UPDATE which has stopped half way.

use crate::support::{Db, Ended};

/// A division by `d` fails in the middle of the first tenant.
const COUNTERS: &str =
    "CREATE TABLE t (tenant int, id int, n int DEFAULT 0, d int DEFAULT 1, PRIMARY KEY (tenant, id));
    INSERT INTO t SELECT 1, generate_series(1, 2000); UPDATE t SET d = 0 WHERE id = 1000";
const UPDATE: &str = "UPDATE t SET n = n + 1 / d WHERE tenant = 1";
const VALUES: &str = "SELECT array_agg(DISTINCT n) FROM t WHERE tenant = 1";

async fn apply(db: &Db, sql: &str) -> Ended {
    db.run(&["apply", "--batch", sql, "--lease-ttl", "500ms"]).await
}

/// The cause of the failure is mended.
async fn stopped() -> Db {
    let db = Db::new(COUNTERS).await;
    apply(&db, UPDATE).await.failed(1, &["22012"]);
    db.sql("UPDATE t SET d = 1 WHERE d = 0").await;
    db
}

/// The condition that a refusal offers for the rows that are left.
fn rest(refusal: &Ended) -> &str {
    refusal.failed(3, &["cannot tell whether to go on"]);
    refusal.err.split_once("with AND: ").unwrap().1.split_once(" goes on").unwrap().0
}

#[tokio::test]
async fn an_edited_update_must_leave_out_the_rows_that_are_done() {
    let db = stopped().await;
    db.sql("INSERT INTO t VALUES (2, 1)").await;
    apply(&db, "UPDATE t SET d = d + 0").await.succeeded();
    apply(&db, "UPDATE t SET n = n + 1 WHERE tenant = 2").await.succeeded();
    let edited = "UPDATE t SET n = n + 1 WHERE tenant = 1";
    for sql in [&format!("{edited} AND id > 0"), "UPDATE t SET n = (to_jsonb(t) ->> 'n')::int + 1", UPDATE] {
        rest(&apply(&db, sql).await);
    }
    let refusal = apply(&db, edited).await;
    apply(&db, &format!("{edited} AND {}", rest(&refusal))).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{1}");

    apply(&db, UPDATE).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{2}");
}

#[tokio::test]
async fn all_rows_are_taken_on_request_or_if_twice_is_as_once() {
    let db = stopped().await;
    apply(&db, &format!("{UPDATE} AND (tenant, id) IS NOT NULL")).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{1,2}");

    let db = stopped().await;
    apply(&db, "UPDATE t SET n = 5").await.succeeded();
    apply(&db, UPDATE).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{6}");
}

#[tokio::test]
async fn a_checkpoint_is_not_trusted_once_the_work_has_been_finished_or_undone_by_hand() {
    for by_hand in ["UPDATE t SET n = 1 WHERE n = 0", "UPDATE t SET n = 0 WHERE n = 1"] {
        let db = stopped().await;
        db.sql(by_hand).await;
        apply(&db, UPDATE).await.failed(3, &["finished or undone"]);
    }
}

#[tokio::test]
async fn a_checkpoint_outlasts_ordinary_writes_but_no_move_across_it() {
    let db = stopped().await;
    db.sql("UPDATE t SET id = 0 WHERE id = 1999").await;
    apply(&db, UPDATE).await.failed(3, &["may have moved"]);
    db.sql("UPDATE t SET id = 1999 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 0").await;
    apply(&db, UPDATE).await.failed(3, &["exchanged their keys"]);
    db.sql("UPDATE t SET id = 0 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 1999").await;
    db.sql("UPDATE t SET id = 1999 WHERE id = 0; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (2, 1)").await;
    apply(&db, UPDATE).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{1}");
}

#[tokio::test]
async fn rows_that_moved_before_the_stop_are_remembered() {
    for is_edited in [false, true] {
        let db = Db::new(COUNTERS).await;
        db.spawn_failing(&["apply", "--batch", UPDATE, "--lease-ttl", "500ms"], "batch:SIGKILL")
            .wait()
            .await
            .was_killed();
        db.sql("UPDATE t SET id = 0 WHERE id = 1999; UPDATE t SET id = 1999 WHERE id = 1").await;
        apply(&db, UPDATE).await.failed(1, &["22012"]);
        db.sql("UPDATE t SET d = 1").await;
        let edited = "UPDATE t SET n = n + 1 WHERE tenant = 1";
        let sql =
            if is_edited { format!("{edited} AND {}", rest(&apply(&db, edited).await)) } else { UPDATE.to_owned() };
        apply(&db, &sql).await.succeeded();
        assert_eq!(db.text(VALUES).await, "{1}");
        apply(&db, UPDATE).await.succeeded();
        assert_eq!(db.text(VALUES).await, "{2}");
    }
}

#[tokio::test]
async fn a_checkpoint_stands_until_all_of_the_rest_is_done() {
    let db = stopped().await;
    apply(&db, &format!("{UPDATE} AND (tenant, id) > (1, 1500)")).await.succeeded();
    rest(&apply(&db, &format!("{UPDATE} AND id >= 1000")).await);
    let refusal = apply(&db, UPDATE).await;
    apply(&db, &format!("{UPDATE} AND {}", rest(&refusal))).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{1}");
    apply(&db, UPDATE).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{2}");
}

#[tokio::test]
async fn a_batch_that_mends_a_row_leaves_the_checkpoint_alone() {
    let db =
        Db::new(&format!("{COUNTERS}; UPDATE t SET d = 1, n = CASE id WHEN 2000 THEN 2147483647 ELSE 0 END")).await;
    apply(&db, UPDATE).await.failed(1, &["22003"]);
    apply(&db, "UPDATE t SET n = 0 WHERE tenant = 1 AND id = 2000").await.succeeded();
    assert!(apply(&db, UPDATE).await.succeeded().contains("goes on after"));
    assert_eq!(db.text(VALUES).await, "{1}");
}

#[tokio::test]
async fn an_update_goes_on_if_its_condition_leaves_out_the_rows_that_it_has_changed() {
    for (update, goes_on) in [
        ("UPDATE t SET u = 10 / d WHERE u IS NULL", true),
        ("UPDATE t x SET u = coalesce(u, 0) + 1 / d, is_done = true WHERE NOT x.is_done", true),
        ("UPDATE t SET u = nullif(id / d, 7) WHERE u IS NULL", false),
        ("UPDATE t SET u = coalesce(u, 0) + 1 / d WHERE coalesce(u, 0) < 2", false),
    ] {
        let db = Db::new(&format!(
            "{COUNTERS}; ALTER TABLE t ADD u int, ADD is_done bool DEFAULT false;
             CREATE FUNCTION count_up() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := NEW.n + 1; RETURN NEW; END';
             CREATE TRIGGER count_up BEFORE UPDATE OF u ON t FOR EACH ROW EXECUTE FUNCTION count_up()"
        ))
        .await;
        apply(&db, update).await.failed(1, &["22012", "otherwise refused"]);
        db.sql("INSERT INTO t VALUES (1, 0); DELETE FROM t WHERE id IN (5, 1000)").await;
        let rerun = apply(&db, update).await;
        if goes_on {
            rerun.succeeded();
            assert_eq!(db.text(VALUES).await, "{1}");
        } else {
            rest(&rerun);
        }
    }
}

#[tokio::test]
async fn a_refusal_says_that_a_table_which_was_made_again_may_need_all_rows() {
    let db = stopped().await;
    let edited = "UPDATE t SET n = n + 1";
    assert!(!apply(&db, edited).await.err.contains("replaced"));
    db.sql(&format!("DROP TABLE t; {COUNTERS}")).await;
    apply(&db, edited).await.failed(3, &["replaced", "use the second"]);
    apply(&db, &format!("{edited} WHERE (tenant, id) IS NOT NULL")).await.succeeded();
    assert_eq!(db.text(VALUES).await, "{1}");
}

#[tokio::test]
async fn rows_that_have_kept_the_change_can_be_left_out_after_one_partition_was_filled_anew() {
    let db = Db::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 0, d int DEFAULT 1) PARTITION BY RANGE (id);
         CREATE TABLE a PARTITION OF t FOR VALUES FROM (1) TO (51); CREATE TABLE b PARTITION OF t DEFAULT;
         INSERT INTO t SELECT generate_series(1, 2000); UPDATE t SET d = 0 WHERE id = 1000",
    )
    .await;
    let update = "UPDATE t SET n = n + 1 / d";
    apply(&db, update).await.failed(1, &["22012"]);
    db.sql("TRUNCATE a; INSERT INTO t SELECT generate_series(1, 50); UPDATE t SET d = 1 WHERE d = 0").await;
    let refusal = apply(&db, update).await;
    refusal.failed(3, &["leave out any rows that have kept it"]);
    apply(&db, &format!("{update} WHERE (id) IS NOT NULL AND (id <= 50 OR {})", rest(&refusal))).await.succeeded();
    assert!(db.is("SELECT bool_and(n = 1) FROM t").await);
}
