//! An UPDATE or DELETE in batches.

mod joins;
mod keys;
mod reruns;

use nix::sys::signal::Signal;

use crate::support::{Db, folder, path};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, parent int);
    INSERT INTO t SELECT generate_series(1, 3000); ANALYZE t;";
const COUNT_UP: &str = "UPDATE t SET n = n + 1";
const EACH_ONCE: &str = "SELECT bool_and(n = 1) FROM t WHERE id <= 3000";

#[tokio::test]
async fn each_row_is_changed_once_however_often_the_worker_dies() {
    let db = Db::new(TABLE).await;
    let command = ["apply", "--batch", COUNT_UP, "--lease-ttl", "500ms"];
    for _ in 0..3 {
        db.spawn_failing(&command, "batch:SIGKILL").wait().await.was_killed();
    }
    assert!(db.is("SELECT (kind, state, rows_copied) = ('batch', 'writing', 300) FROM recast.transforms").await);
    db.sql("INSERT INTO t VALUES (5000); UPDATE t SET parent = 1 WHERE id IN (1, 2999)").await;
    db.run(&["apply", "ALTER TABLE t ALTER n TYPE bigint"]).await.failed(4, &["batch"]);
    assert!(db.run(&command).await.succeeded().contains("completed (online)"));
    assert!(db.is(EACH_ONCE).await);
    assert_eq!(db.text("SELECT n FROM t WHERE id = 5000").await, "0");
    assert_eq!(db.text("SELECT rows_copied FROM recast.transforms").await, "3000");
}

#[tokio::test]
async fn it_waits_at_a_locked_row_and_holds_no_other_meanwhile() {
    let db = Db::new(TABLE).await;
    let apply = db.spawn_failing(&["apply", "--batch", COUNT_UP], "writing:SIGSTOP");
    apply.frozen().await;
    let mut holder = db.session("BEGIN; UPDATE t SET parent = 7 WHERE id = 2000").await;
    let pid = holder.text("pg_backend_pid()").await;
    apply.signal(Signal::SIGCONT);
    db.until_change(&format!("rows_copied = 1999 AND blocker_pid = {pid}")).await;
    holder.sql("SELECT FROM t FOR UPDATE NOWAIT").await;

    db.run(&["pause", "t"]).await.succeeded();
    db.until_change("worker IS NULL").await;
    holder.sql("COMMIT").await;
    db.run(&["resume", "t"]).await.succeeded();
    apply.wait().await.succeeded();
    assert!(db.is(EACH_ONCE).await);
    assert_eq!(db.text("SELECT parent FROM t WHERE id = 2000").await, "7");
}

#[tokio::test]
async fn after_an_error_or_a_cancellation_the_same_update_goes_on() {
    let db = Db::new(&format!("{TABLE} ALTER TABLE t ADD CONSTRAINT stop CHECK (id <> 1500 OR n = 0)")).await;
    let command = ["apply", "--batch", COUNT_UP];
    db.run(&command).await.failed(1, &["23514", "Its batches have updated"]);
    db.sql("ALTER TABLE t DROP CONSTRAINT stop").await;

    let mut holder = db.session("BEGIN; SELECT FROM t WHERE id = 2500 FOR UPDATE").await;
    let apply = db.spawn(&command);
    db.until_change("rows_copied = 2499").await;
    db.sql("SELECT recast.cancel('t')").await;
    db.until("SELECT bool_and(spec -> 'is_watched' = 'false') FROM recast.registry").await;
    holder.sql("COMMIT").await;
    apply.wait().await.failed(1, &["cancelled", "have updated 2499 rows"]);
    db.assert_nothing_left().await;

    assert!(db.run(&command).await.succeeded().contains("goes on after the 2499 rows"));
    assert!(db.is(EACH_ONCE).await);
    db.run(&command).await.succeeded();
    assert!(db.is("SELECT bool_and(n = 2) FROM t").await);
}

#[tokio::test]
async fn a_rerun_repeats_no_earlier_statement_and_asks_where_it_cannot_tell() {
    let db = Db::new(TABLE).await;
    let script = "UPDATE t SET parent = coalesce(parent, 0) + 1; UPDATE t SET n = n + 1 + 0 / (2999 - id)";
    for _ in 0..2 {
        db.run(&["apply", "--batch", script]).await.failed(1, &["22012"]);
    }
    assert!(db.is("SELECT bool_and(parent = 1) FROM t").await);

    let done = db.text("SELECT max(id) FROM t WHERE n = 1").await;
    let rest = format!("(\"id\") > ('{done}')");
    db.run(&["apply", "--batch", COUNT_UP]).await.failed(3, &["would take them again", &rest]);
    db.sql("VACUUM FULL t").await;
    db.run(&["apply", "--batch", script]).await.failed(1, &["emptied, rewritten", &rest]);
    db.run(&["apply", "--batch", &format!("{COUNT_UP} WHERE {rest}")]).await.succeeded();
    assert!(db.is(EACH_ONCE).await);
}

#[tokio::test]
async fn what_batches_would_give_another_meaning_is_refused() {
    let db = Db::new(&format!(
        "{TABLE} CREATE TABLE keyless (n int UNIQUE);
         CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree, place int UNIQUE DEFERRABLE);
         CREATE TABLE loose (id int PRIMARY KEY DEFERRABLE, n int);
         CREATE TABLE child (t_id int REFERENCES t ON DELETE CASCADE);
         CREATE FUNCTION most() RETURNS int LANGUAGE sql AS 'SELECT max(n) FROM t';
         CREATE FUNCTION over() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN most() + 1; END'"
    ))
    .await;
    for (sql, cause) in [
        ("UPDATE keyless SET n = 1", "has no primary key"),
        ("UPDATE loose SET n = 1", "two rows may share it"),
        ("CREATE TEMP TABLE few AS SELECT 1 id; DELETE FROM t WHERE id IN (TABLE few)", "temporary object few"),
        ("CREATE TEMP TABLE keyless (n int); DELETE FROM t USING keyless k WHERE k.n = id", "temporary object keyless"),
        ("SELECT 1 id INTO TEMP few; DELETE FROM t WHERE id IN (TABLE few)", "temporary object few"),
        (
            "CREATE TEMP TABLE few AS SELECT 1 id; CREATE FUNCTION pick() RETURNS int STABLE LANGUAGE sql AS 'TABLE few';
             DELETE FROM t WHERE id = pick()",
            "temporary object few",
        ),
        ("UPDATE t SET (n, id) = (1, 2)", "changes the key"),
        ("UPDATE t SET n = o.n FROM t o WHERE o.id = t.id - 1", "reads other rows"),
        ("UPDATE t SET n = public.over()", "function public.most"),
        ("UPDATE t SET n = (SELECT random() * 9)", "function random"),
        ("UPDATE t SET n = 1 WHERE id IN (SELECT n FROM keyless LIMIT 5)", "other rows in each batch"),
        ("DELETE FROM t WHERE id + 1 IN (TABLE child)", "reads public.child"),
        ("DELETE FROM tree", "tree_parent_fkey"),
        ("UPDATE tree SET place = place + 1", "is deferrable"),
        ("WITH one AS (SELECT 1) DELETE FROM t", "no plain UPDATE or DELETE"),
        ("DELETE FROM t RETURNING id", "RETURNING"),
        ("BEGIN; UPDATE t SET n = 1; COMMIT", "is to run in batches"),
        ("BEGIN; UPDATE t SET n = 1; UPDATE t SET n = 2; COMMIT", "is to run in batches"),
        ("ALTER TABLE t ADD x int; UPDATE t SET x = (SELECT max(n) FROM public.t)", "reads other rows"),
        ("ALTER TABLE t ADD x int", "there is no UPDATE or DELETE"),
    ] {
        db.run(&["apply", "--batch", sql]).await.failed(3, &[cause]);
    }
    db.run(&["apply", "--batch", "--hold", COUNT_UP]).await.failed(2, &["--hold"]);
    assert!(db.is("SELECT count(*) = 3000 AND bool_and(n = 0) AND to_regnamespace('recast') IS NULL FROM t").await);
}

#[tokio::test]
async fn a_migration_asks_by_a_comment_and_is_recorded_after_its_last_batch() {
    let db = Db::new(TABLE).await;
    let files =
        folder(&[("1_fill.sql", &format!("ALTER TABLE t ADD x int;\n-- pgrecast: batch\n{COUNT_UP}, x = id;"))]);
    let command = ["migrate", path(&files), "--lease-ttl", "500ms"];
    db.spawn_failing(&command, "batch:SIGKILL").wait().await.was_killed();
    assert!(db.is("to_regclass('_sqlx_migrations') IS NULL").await);
    db.run(&command).await.succeeded();
    assert!(db.is("SELECT bool_and(n = 1 AND x = id) AND (SELECT count(*) = 1 FROM _sqlx_migrations) FROM t").await);
}

#[tokio::test]
async fn a_monitor_runs_batches_that_are_detached_or_asked_for_in_sql() {
    let db = Db::new(TABLE).await;
    db.run(&["apply", "--batch", "--detach", COUNT_UP]).await.succeeded();
    let _monitor = db.spawn(&["monitor"]);
    db.until_change("state = 'completed'").await;
    db.psql("\\set ON_ERROR_STOP on\nCALL recast.apply('DELETE FROM t WHERE id > 9', '{\"batch\": true}')")
        .await
        .succeeded();
    assert_eq!(db.text("SELECT sum(n) FROM t").await, "9");
    assert_eq!(db.text("SELECT count(*) FROM recast.transforms WHERE kind = 'batch'").await, "2");
}

#[tokio::test]
async fn plan_warns_of_a_big_statement_and_says_what_batches_mean() {
    let db = Db::new(&format!("{TABLE} INSERT INTO t SELECT generate_series(3001, 40000)")).await;
    let plan = db.run(&["plan", COUNT_UP]).await.succeeded();
    assert!(plan.contains("--batch") && plan.contains("--rewrite"), "{plan}");
    assert!(!db.run(&["plan", "UPDATE t SET n = 1 WHERE id = 5"]).await.succeeded().contains("--batch"));
    let plan = db.run(&["plan", "--batch", COUNT_UP]).await.succeeded();
    assert!(plan.contains("not atomic") && plan.contains("are left alone"), "{plan}");
}
