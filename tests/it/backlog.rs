//! Backlogs that are too long for one statement, and writers that outpace the replay.

use crate::cutover::traffic;
use crate::support::{Db, IS_WIDE, WIDEN};

const ROWS: &str = "SELECT concat(count(*), ' ', sum(n * id::bigint)) FROM t";

#[tokio::test]
async fn an_update_of_the_whole_table_is_replayed_in_pieces_that_outlast_a_kill() {
    for key in ["PRIMARY KEY", ""] {
        let db = Db::new(&format!(
            "CREATE TABLE t (id int {key}, n int UNIQUE DEFERRABLE); INSERT INTO t SELECT g, g FROM generate_series(1, 60000) g"
        ))
        .await;
        db.run(&["apply", "--hold", "--lease-ttl", "1s", WIDEN]).await.succeeded();
        // Each row takes the unique value of one at the other end of the log.
        db.sql("UPDATE t SET n = 60001 - n").await;
        let expected = db.text(ROWS).await;
        db.spawn_failing(&["cutover", "t"], "piece:SIGKILL").wait().await.was_killed();
        let shadow = db.text("SELECT oid::regclass FROM pg_class WHERE relname = 't' AND oid <> 't'::regclass").await;
        assert!(db.is(&format!("SELECT count(*) BETWEEN 1 AND 59999 FROM {shadow}")).await);
        db.run(&["resume", "t"]).await.succeeded();
        assert_eq!((db.text(ROWS).await, db.is(IS_WIDE).await), (expected, true));
    }
}

#[tokio::test]
async fn writers_that_outpace_the_replay_do_not_keep_the_swap_off() {
    let db = Db::new(
        "CREATE TABLE t (id serial PRIMARY KEY, n int);
         CREATE FUNCTION slowly(n int) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
             IF is_worker() THEN PERFORM pg_sleep(0.002); END IF; RETURN n; END $$;
         CREATE FUNCTION is_worker() RETURNS boolean RETURN pg_trigger_depth() = 0",
    )
    .await;
    db.hold("ALTER TABLE t ALTER n TYPE bigint USING slowly(n)").await;
    let stop = traffic(&db, &["INSERT INTO t (n) SELECT generate_series(1, 4)"]).await;
    db.run(&["cutover", "t"]).await.succeeded();
    let commits = stop().await[0];
    assert_eq!(db.text("SELECT sum(n) FROM t").await, (commits * 10).to_string());
    assert_eq!(db.events("event = 'guarded swap'").await, 0);
}

/// No statement plans a filter yet, so the stored blueprint is given one.
#[tokio::test]
async fn a_filter_holds_in_the_copy_the_replay_and_the_mirror() {
    let db =
        Db::new("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT g, g FROM generate_series(1, 6) g")
            .await;
    db.spawn_failing(&["apply", "--hold", "--lease-ttl", "1s", WIDEN], "registered:SIGKILL").wait().await.was_killed();
    db.sql(r#"UPDATE recast.registry SET spec = jsonb_set(spec::jsonb, '{transfers,0,filter}', '"n % 2 = 0"')"#).await;
    db.run(&["resume", "t"]).await.succeeded();
    db.sql("UPDATE t SET n = n + 1 WHERE id IN (1, 2)").await;
    let cutover = db.spawn_failing(&["cutover", "t"], "clear:SIGSTOP");
    cutover.frozen().await;
    db.sql("UPDATE t SET n = n + 1 WHERE id IN (3, 4)").await;
    assert_eq!(crate::mirror::logged(&db).await, 0);
    cutover.signal(nix::sys::signal::Signal::SIGCONT);
    cutover.wait().await.succeeded();
    assert_eq!(db.text("SELECT array_agg(id ORDER BY id) FROM t").await, "{1,3,6}");
}
