//! What a transaction does before its copy is done once, and undone if the copy does not swap.

use crate::support::{Db, SMALL_TABLE, WIDEN, assert_same};

const OTHER: &str = "CREATE TABLE u AS TABLE t;";
const INDEXED: &str =
    "BEGIN; ALTER TABLE u ADD m int DEFAULT 1, DROP note; CREATE INDEX ON u (m); ALTER TABLE u ADD UNIQUE (n);
    ALTER TABLE t ALTER n TYPE smallint; ALTER TABLE u ALTER id SET NOT NULL; COMMIT";
const EXTENDED: &str = "BEGIN; CREATE EXTENSION citext; CREATE DOMAIN label AS citext;
    ALTER TABLE t ALTER note TYPE label USING upper(note), ALTER n TYPE smallint; COMMIT";

#[tokio::test]
async fn a_table_that_only_gains_indexes_and_constraints_is_not_copied_wherever_the_worker_dies() {
    let setup = format!("{SMALL_TABLE} {OTHER}");
    let (db, plain) = (Db::new(&setup).await, Db::new(&setup).await);
    let file = db.text("pg_relation_filenode('u')").await;
    let apply = ["apply", "--assume-large", "--lease-ttl", "1s", INDEXED];
    for point in ["step 0", "step 1", "copying", "locked"] {
        db.spawn_failing(&apply, &format!("{point}:SIGKILL")).wait().await.was_killed();
        assert_eq!(db.text("SELECT count(note) FROM u").await, "1000");
    }
    db.run(&["apply", "VACUUM FULL u"]).await.failed(4, &["42Z25"]);
    // It has the transform planned again.
    db.sql("COMMENT ON TABLE t IS 'changed'").await;
    db.run(&apply).await.succeeded();
    plain.sql(&format!("COMMENT ON TABLE t IS 'changed'; {INDEXED}")).await;
    assert_same(&plain.dump().await, &db.dump().await);
    assert_eq!(db.text("pg_relation_filenode('u')").await, file);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_copy_that_fails_or_is_cancelled_takes_its_prelude_back() {
    let db = Db::new(&format!("{SMALL_TABLE} {OTHER} UPDATE t SET n = 100000 WHERE id = 500")).await;
    let before = db.dump().await;
    for sql in [INDEXED, EXTENDED] {
        assert!(db.run(&["plan", "--assume-large", "--check-rows", sql]).await.out.contains("22003"));
        db.run(&["apply", "--assume-large", sql]).await.failed(1, &["22003"]);
        assert_same(&before, &db.dump().await);
        db.spawn_failing(&["apply", "--assume-large", "--lease-ttl", "1s", sql], "copying:SIGKILL")
            .wait()
            .await
            .was_killed();
        db.run(&["cancel", "t"]).await.succeeded();
        assert_same(&before, &db.dump().await);
    }
}

#[tokio::test]
async fn a_held_block_adds_no_constraint_before_its_cutover() {
    let db = Db::new(&format!("{SMALL_TABLE} {OTHER}")).await;
    db.run(&["apply", "--hold", &format!("BEGIN; ALTER TABLE u ADD CHECK (n > 0); {WIDEN}; COMMIT")]).await.succeeded();
    assert_eq!(db.session("").await.sqlstate("INSERT INTO u (n) VALUES (0)").await, "00000");
}
