//! Moves of data, beside what the conformance cases cannot show: kills, batches and other features.

use nix::sys::signal::Signal;

use crate::pacing::BIG_TABLE;
use crate::support::{Db, SMALL_TABLE};

const PARENT: &str = "CREATE TABLE p AS SELECT g AS n, g * 10 AS rate FROM generate_series(1, 1000) g";
const FILL: &str = "BEGIN; ALTER TABLE t ADD rate int; UPDATE t SET rate = p.rate FROM p WHERE p.n = t.n; COMMIT";
const SPLIT: &str = "BEGIN; CREATE TABLE notes (id int PRIMARY KEY, note varchar(7));
    INSERT INTO notes SELECT id, note FROM t; ALTER TABLE t DROP note; COMMIT";

#[tokio::test]
async fn a_killed_fill_hears_of_the_writes_meanwhile_and_leaves_no_index() {
    let db = Db::new(&format!("{SMALL_TABLE} {PARENT}")).await;
    let apply = ["apply", "--assume-large", "--lease-ttl", "1s", FILL];
    db.spawn_failing(&apply, "verifying:SIGKILL").wait().await.was_killed();
    db.sql("UPDATE p SET rate = -1 WHERE n < 3; UPDATE p SET n = 5000 WHERE n = 3; UPDATE t SET n = 5000 WHERE id = 4")
        .await;
    db.run(&apply).await.succeeded();
    assert_eq!(db.text("SELECT array_agg(rate ORDER BY id) FROM t WHERE id <= 5").await, "{-1,-1,NULL,30,50}");
    assert_eq!(
        db.text("SELECT string_agg(indexname, ',') FROM pg_indexes WHERE schemaname = 'public'").await,
        "t_pkey"
    );
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_table_that_is_read_whole_and_keeps_changing_is_named() {
    let db = Db::new(&format!("{SMALL_TABLE} {PARENT}")).await;
    let sql = FILL.replace("p.rate FROM p WHERE p.n = t.n", "(SELECT max(rate) FROM p)");
    let write = async {
        loop {
            db.sql("UPDATE p SET rate = rate + 1 WHERE n = 1000").await;
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    };
    let apply = ["apply", "--assume-large", &sql];
    tokio::select! { ended = db.run(&apply) => ended.failed(1, &["table public.p keeps changing"]), () = write => {} }
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_last_write_that_reaches_many_rows_only_puts_the_swap_off() {
    let db = Db::new(&format!("{BIG_TABLE} UPDATE t SET n = 1; {PARENT}")).await;
    let apply = db.spawn_failing(&["apply", "--lock-timeout", "20ms", FILL], "dressed:SIGSTOP");
    apply.frozen().await;
    db.sql("UPDATE p SET rate = -1 WHERE n = 1").await;
    apply.signal(Signal::SIGCONT);
    let ended = apply.wait().await;
    assert!(ended.status == Some(0) && !ended.err.contains("statement timeout"), "{ended:?}");
    assert!(db.is("SELECT bool_and(rate = -1) FROM t").await);
}

#[tokio::test]
async fn the_rows_of_a_new_table_are_checked_and_no_old_one_is_kept() {
    let db = Db::new(SMALL_TABLE).await;
    let checked = db.run(&["plan", "--assume-large", "--check-rows", SPLIT]).await;
    assert!(checked.status == Some(1) && checked.out.contains("(id)=(1000)"), "{checked:?}");
    db.run(&["apply", "--keep-old", "1h", SPLIT]).await.failed(3, &["moves data"]);
}

#[tokio::test]
async fn batches_insert_each_row_once_through_a_failure() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} {PARENT}; CREATE TABLE u (id int CONSTRAINT early CHECK (id < 700), rate int)"
    ))
    .await;
    let insert = ["apply", "--batch", "INSERT INTO u SELECT x.id, rate FROM t x JOIN p USING (n) WHERE x.id > 10"];
    db.run(&insert).await.failed(1, &["23514", "those changes stay"]);
    db.sql("ALTER TABLE u DROP CONSTRAINT early; CREATE TABLE first AS SELECT * FROM u WHERE id = 11; DELETE FROM u WHERE id = 11").await;
    db.run(&insert).await.failed(3, &["has since lost rows"]);
    db.sql("INSERT INTO u TABLE first").await;
    db.run(&insert).await.succeeded();
    assert_eq!(db.text("SELECT (count(*), count(DISTINCT id), min(id)) FROM u").await, "(990,990,11)");
    for (sql, cause) in [
        ("INSERT INTO u SELECT max(id) FROM t", "one by one"),
        ("INSERT INTO u SELECT id FROM t WHERE NOT EXISTS (SELECT FROM u WHERE u.id = t.id)", "ON CONFLICT DO NOTHING"),
        ("CREATE TEMP TABLE few (id int); INSERT INTO u SELECT id FROM t JOIN few USING (id)", "temporary object few"),
    ] {
        db.run(&["apply", "--batch", sql]).await.failed(3, &[cause]);
    }
}
