//! DDL that would upset an unfinished change is busy, whichever way it comes.

use crate::support::{Db, folder, path};

const BACKFILL: &str = "CREATE TABLE t (id int PRIMARY KEY, total int, kind int, cents int, spare int);
    INSERT INTO t SELECT g, g, 1 FROM generate_series(1, 5000) g;
    CREATE TABLE rates (kind int PRIMARY KEY, rate int); INSERT INTO rates VALUES (1, 100);
    CREATE FUNCTION rate_of(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT rate FROM rates WHERE kind = $1';";

#[tokio::test]
async fn what_an_unfinished_batch_reads_cannot_be_taken_away() {
    let db = Db::new(BACKFILL).await;
    let batch = ["apply", "--batch", "--lease-ttl", "1s", "UPDATE t SET cents = total * rate_of(kind)"];
    db.spawn_failing(&batch, "batch:SIGKILL").wait().await.was_killed();
    for sql in [
        "ALTER TABLE t DROP total",
        "ALTER TABLE t RENAME total TO old_total",
        "ALTER TABLE t DROP total, ADD CHECK (id > 0)",
        "BEGIN; ALTER TABLE t DROP total; ALTER TABLE t ADD total int; COMMIT",
        "DO $$ BEGIN ALTER TABLE t DROP total; END $$",
        "DO $$ BEGIN COMMIT; ALTER TABLE t DROP total; END $$",
        "DROP TABLE rates",
        "ALTER TABLE rates ALTER rate TYPE bigint USING rate * 2",
        "DROP FUNCTION rate_of",
        "DROP SCHEMA public CASCADE",
    ] {
        db.run(&["apply", sql]).await.failed(4, &["batch"]);
    }
    let files = folder(&[("1_contract.sql", "ALTER TABLE t DROP total;")]);
    db.run(&["migrate", path(&files), "--tool", "sqlx"]).await.failed(4, &["batch"]);
    for sql in ["ALTER TABLE t DROP spare", "ALTER TABLE t ADD note text", "CREATE INDEX ON t (total)"] {
        db.run(&["apply", sql]).await.succeeded();
    }
    let deploy = db.spawn(&["migrate", path(&files), "--tool", "sqlx", "--wait", "80s"]);
    db.run(&batch).await.succeeded();
    deploy.wait().await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM t WHERE cents = id * 100").await, "5000");
}

#[tokio::test]
async fn a_batch_that_has_failed_half_way_is_defended_until_it_is_given_up() {
    let db = Db::new(&format!("{BACKFILL} UPDATE t SET total = 0 WHERE id = 4900")).await;
    db.run(&["apply", "--batch", "UPDATE t SET cents = 10000 / total"]).await.failed(1, &["22012"]);
    db.run(&["apply", "ALTER TABLE t ALTER cents TYPE bigint"]).await.succeeded();
    db.run(&["apply", "ALTER TABLE t DROP total"]).await.failed(4, &["has failed", "pgrecast cancel"]);
    db.run(&["apply", "ALTER TABLE t DROP total, ALTER kind TYPE bigint"]).await.failed(4, &["has failed"]);
    db.run(&["cancel", &db.text("SELECT id FROM recast.transforms WHERE kind = 'batch'").await]).await.succeeded();
    db.run(&["apply", "ALTER TABLE t DROP total"]).await.succeeded();
}

#[tokio::test]
async fn a_foreign_key_that_awaits_validation_guards_both_its_ends() {
    for (changed, other, column) in [("child", "parent", "id"), ("parent", "child", "parent")] {
        let db = Db::new(
            "CREATE TABLE parent (id int PRIMARY KEY, n int); INSERT INTO parent SELECT generate_series(1, 100);
             CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent, n int);
             INSERT INTO child SELECT id, id FROM parent",
        )
        .await;
        let change = format!("ALTER TABLE {changed} ALTER n TYPE bigint");
        db.spawn_failing(&["apply", "--lease-ttl", "1s", &change], "validating:SIGKILL").wait().await.was_killed();
        let remap = format!("ALTER TABLE {other} ALTER {column} TYPE bigint USING {column} + 50");
        for sql in [
            remap.clone(),
            format!("BEGIN; {remap}; COMMENT ON TABLE {other} IS 'x'; COMMIT"),
            format!("DO $$ BEGIN {remap}; END $$"),
        ] {
            db.run(&["apply", &sql]).await.failed(4, &["still validating"]);
        }
        db.run(&["resume", changed]).await.succeeded();
        db.run(&["apply", &remap]).await.failed(1, &["23503"]);
    }
}

#[tokio::test]
async fn a_transaction_that_runs_as_written_spares_a_held_transform() {
    let db = Db::new(BACKFILL).await;
    db.hold("ALTER TABLE t ALTER cents TYPE bigint USING total * 100").await;
    let contract = "BEGIN; ALTER TABLE t DROP total; ALTER TABLE t DROP spare; COMMIT";
    db.run(&["apply", contract]).await.failed(4, &["pending transform"]);
}

#[tokio::test]
async fn what_the_steps_of_a_recipe_rely_on_cannot_be_taken_away() {
    let db = Db::new(
        "CREATE TABLE p (id int PRIMARY KEY, spare int); INSERT INTO p SELECT generate_series(1, 100);
         CREATE TABLE c (id int PRIMARY KEY, p int); INSERT INTO c SELECT id, id FROM p;
         CREATE TABLE other (p int CONSTRAINT old CHECK (p > 0)); INSERT INTO other VALUES (1)",
    )
    .await;
    let recipe = ["apply", "--lease-ttl", "1s", "ALTER TABLE c ADD FOREIGN KEY (p) REFERENCES p"];
    db.spawn_failing(&recipe, "step 0:SIGKILL").wait().await.was_killed();
    let remap = "ALTER TABLE p ALTER id TYPE bigint USING id + 1000";
    for sql in [
        remap,
        &format!("DO $$ BEGIN {remap}; END $$"),
        "ALTER TABLE c ALTER p TYPE bigint USING p + 1000",
        "ALTER TABLE c DROP CONSTRAINT c_p_fkey",
        "ALTER TABLE c RENAME TO d",
        "ALTER TABLE p DROP id CASCADE, ADD CHECK (spare > 0)",
        "DROP TABLE p CASCADE",
    ] {
        db.run(&["apply", sql]).await.failed(4, &["recipe"]);
    }
    for sql in ["ALTER TABLE p DROP spare", "ALTER TABLE other DROP CONSTRAINT old, ADD FOREIGN KEY (p) REFERENCES p"] {
        db.run(&["apply", sql]).await.succeeded();
    }
    db.run(&recipe).await.succeeded();
    db.run(&["apply", remap]).await.failed(1, &["23503"]);
}
