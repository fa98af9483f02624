//! pg_dump, while changes run.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::mirror::Mirroring;
use crate::support::{Db, IS_WIDE, SMALL_TABLE, WIDEN};

#[tokio::test]
async fn dumps_that_follow_each_other_neither_fail_nor_keep_a_change_off() {
    let db =
        Db::new(&format!("{SMALL_TABLE} CREATE VIEW v AS SELECT id FROM t; CREATE TABLE child (id int REFERENCES t)"))
            .await;
    db.run(&["apply", WIDEN]).await.succeeded();
    let is_done = AtomicBool::new(false);
    let dump = async {
        while !is_done.load(Ordering::Relaxed) {
            assert!(db.tool("pg_dump", &[], "").await.succeeded().contains("1000\trow 1000"));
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
