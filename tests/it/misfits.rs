//! Rows that plain DDL lets pass, and that the online way cannot.

use crate::support::{Db, assert_same};

const RETYPE: &str = "ALTER TABLE t ALTER id TYPE bigint";

/// The change must fail with these words and change nothing, and succeed after the remedy.
async fn fails_until(db: &Db, change: &str, words: &[&str], remedy: &str) {
    let before = db.dump().await;
    db.run(&["apply", change]).await.failed(1, words);
    assert_same(&before, &db.dump().await);
    db.assert_nothing_left().await;
    db.sql(remedy).await;
    db.run(&["apply", change]).await.succeeded();
}

#[tokio::test]
async fn stored_generated_values_are_never_changed_unasked() {
    let db = Db::new(
        "CREATE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1';
         CREATE TABLE t (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (scale(n)) STORED);
         INSERT INTO t VALUES (1, 1);
         CREATE OR REPLACE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2'",
    )
    .await;
    fails_until(&db, RETYPE, &["generated values in public.t", "values of g"], "UPDATE t SET n = n").await;
}

#[tokio::test]
async fn a_check_that_old_rows_no_longer_meet_is_explained() {
    let db = Db::new(
        "CREATE FUNCTION fits(int) RETURNS bool LANGUAGE sql AS 'SELECT true';
         CREATE TABLE t (id int PRIMARY KEY, n int CONSTRAINT fitting CHECK (fits(n)));
         INSERT INTO t VALUES (1, 1);
         CREATE OR REPLACE FUNCTION fits(int) RETURNS bool LANGUAGE sql AS 'SELECT $1 > 1'",
    )
    .await;
    let remedy = "ALTER TABLE t DROP CONSTRAINT fitting, ADD CONSTRAINT fitting CHECK (fits(n)) NOT VALID";
    fails_until(&db, RETYPE, &["23514", "NOT VALID"], remedy).await;
}

#[tokio::test]
async fn an_orphan_under_a_valid_key_is_found_before_the_copy() {
    let db = Db::new(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (t_id int REFERENCES t);
         SET session_replication_role = replica; INSERT INTO child VALUES (99); RESET session_replication_role",
    )
    .await;
    fails_until(&db, RETYPE, &["23503", "(t_id)=(99)", "triggers were off"], "DELETE FROM child").await;
}

#[tokio::test]
async fn a_new_partition_whose_rows_refer_to_each_other_is_explained() {
    let db = Db::new(
        "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE high (id int NOT NULL, parent int);
         INSERT INTO t VALUES (1, NULL); INSERT INTO high VALUES (11, 1), (12, 11)",
    )
    .await;
    let attach = "ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)";
    fails_until(&db, attach, &["23503", "refer to each other"], "UPDATE high SET parent = 1").await;
}
