//! A hint offers only what would work, and no flag that was given.

use nix::sys::signal::Signal;

use crate::support::{Db, SMALL_TABLE, WIDEN};

const UNWHOLE: &str = "BEGIN; INSERT INTO t (n) VALUES (1); ALTER TABLE t ALTER n TYPE bigint USING n * 2; COMMIT";

#[tokio::test]
async fn a_refusal_offers_only_the_flags_that_would_run_it() {
    let db = Db::new(SMALL_TABLE).await;
    let locked = UNWHOLE.replace("BEGIN;", "BEGIN; LOCK t;");
    for (flags, sql, offered) in [
        (&[][..], UNWHOLE, [true, true]),
        (&[], &locked, [true, false]),
        (&["--hold"], UNWHOLE, [false, false]),
        (&["--hold", "--allow-blocking", "--step-by-step"], UNWHOLE, [false, false]),
    ] {
        let ended = db.run(&[&["apply", "--assume-large", sql], flags].concat()).await;
        ended.failed(3, &["cannot keep this transaction whole"]);
        assert_eq!(["--allow-blocking", "--step-by-step"].map(|flag| ended.err.contains(flag)), offered, "{ended:?}");
    }
}

#[tokio::test]
async fn a_held_change_is_found_by_each_of_its_tables_and_its_hint_says_to_cut_over() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE u (id int)")).await;
    db.run(&["apply", "--hold", &format!("BEGIN; {WIDEN}; ALTER TABLE u ALTER id TYPE bigint; COMMIT")])
        .await
        .succeeded();
    let other = "ALTER TABLE u ALTER id TYPE numeric";
    db.run(&["apply", other]).await.failed(4, &["pgrecast cutover", "--wait"]);
    let waited = db.run(&["apply", "--wait", "10ms", other]).await;
    assert!(waited.status == Some(4) && !waited.err.contains("--wait"), "{waited:?}");
    assert!(db.run(&["status", "u"]).await.succeeded().contains("ready"));
    db.run(&["cutover", "u"]).await.succeeded();
}

#[tokio::test]
async fn a_frozen_table_is_named_by_its_place_however_often_it_is_asked_for() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--keep-old", "1h", WIDEN]).await.succeeded();
    db.sql("TRUNCATE t").await;
    for _ in 0..2 {
        db.run(&["revert", "t"]).await.failed(1, &["can be read in recast_"]);
    }
}

#[tokio::test]
async fn a_worker_that_waits_for_its_own_lost_lease_blames_no_other_process() {
    let db = Db::new(SMALL_TABLE).await;
    let apply = db.spawn_failing(&["apply", WIDEN], "indexing:SIGSTOP");
    apply.frozen().await;
    db.sql("UPDATE recast.mutex SET holder = gen_random_uuid() WHERE kind = 'work'").await;
    apply.signal(Signal::SIGCONT);
    apply.says("this process's earlier lease").await;
}
