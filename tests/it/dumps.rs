//! pg_dump, while changes run.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::mirror::Mirroring;
use crate::support::{Db, Fault, IS_WIDE, Proxy, SMALL_TABLE, WIDEN};

/// A commit that had looked for dumps before this one connected cannot give way to it. Every later one must.
const OUTLAST_COMMITS: &str = "DO $$ BEGIN
    WHILE EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND state = 'active'
                  AND backend_xid IS NOT NULL AND query_start < statement_timestamp())
    LOOP PERFORM pg_sleep(0.001), pg_stat_clear_snapshot(); END LOOP; END $$";

#[tokio::test]
async fn dumps_that_follow_each_other_neither_fail_nor_keep_a_change_off() {
    let db =
        Db::new(&format!("{SMALL_TABLE} CREATE VIEW v AS SELECT id FROM t; CREATE TABLE child (id int REFERENCES t)"))
            .await;
    db.run(&["apply", WIDEN]).await.succeeded();
    let (proxy, is_done) = (Proxy::to(&db.url).await, AtomicBool::new(false));
    let dump = async {
        while !is_done.load(Ordering::Relaxed) {
            proxy.once("set_config('search_path'", Fault::Precede(OUTLAST_COMMITS));
            assert!(Db::tool_at(&proxy.url, "pg_dump", &[], "").await.succeeded().contains("1000\trow 1000"));
        }
    };
    let change = async {
        for kind in ["int", "bigint", "int"] {
            db.run(&["apply", &format!("ALTER TABLE t ALTER n TYPE {kind}")]).await.succeeded();
        }
        is_done.store(true, Ordering::Relaxed);
    };
    tokio::join!(dump, change);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn the_swap_waits_for_a_dump_that_has_not_yet_locked_the_table() {
    let db = Db::new(SMALL_TABLE).await;
    let mirroring = Mirroring::start(&db, WIDEN).await;
    let dump = db.session("SET application_name = pg_dump; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    let cutover = mirroring.go_on();
    db.until_change("waiting_for LIKE 'pg_dump in session%'").await;
    assert!(!db.is(IS_WIDE).await);
    drop(dump);
    cutover.wait().await.succeeded();
}

#[tokio::test]
async fn a_swap_that_has_its_locks_gives_way_to_a_dump_that_has_begun_meanwhile() {
    let db = Db::new(SMALL_TABLE).await;
    let mirroring = Mirroring::start(&db, WIDEN).await;
    let mut dump = db.session("BEGIN; LOCK t IN ACCESS SHARE MODE").await;
    let cutover = mirroring.go_on();
    dump.sql(
        "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid)) AND NOT granted)
         LOOP PERFORM pg_sleep(0.001); END LOOP; END $$;
         SET application_name = pg_dump; COMMIT",
    )
    .await;
    db.until_change("waiting_for LIKE 'pg_dump in session%'").await;
    assert!(!db.is(IS_WIDE).await);
    drop(dump);
    cutover.wait().await.succeeded();
}
