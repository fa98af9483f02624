//! Under `--hold`, nothing takes effect before the cutover.

use crate::support::{Db, IS_WIDE, SMALL_TABLE, WIDEN, assert_same};

#[tokio::test]
async fn what_cannot_be_held_is_refused() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE u (n int)")).await;
    let before = db.dump().await;
    for sql in [
        "DROP TABLE t",
        "DELETE FROM t",
        "CREATE INDEX ON t (n)",
        "BEGIN; ALTER TABLE t DROP note; DROP TABLE u; COMMIT",
        "BEGIN; ALTER TABLE t DROP note; CREATE INDEX ON t (n); COMMIT",
        "CLUSTER",
        &format!("ALTER TABLE t DROP note; {WIDEN}"),
    ] {
        for flags in [&["plan"][..], &["apply"], &["apply", "--key", "k"], &["apply", "--detach"]] {
            let ended = db.run(&[flags, &["--hold", "--allow-blocking", sql]].concat()).await;
            assert!(ended.status == Some(3) && ended.err.contains("--hold"), "{flags:?} {sql}: {ended:?}");
        }
    }
    db.run(&["apply", "--hold", "--together", "ALTER TABLE t DROP note"]).await.failed(3, &["cannot hold"]);
    assert_same(&before, &db.dump().await);
    assert_eq!(db.text("SELECT count(*) FROM t").await, "1000");
}

#[tokio::test]
async fn a_block_holds_its_quick_statements_with_its_transform() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE u (n int)")).await;
    db.run(&["apply", "--hold", &format!("BEGIN; DROP TABLE u; ALTER TABLE t DROP note; {WIDEN}; COMMIT")])
        .await
        .succeeded();
    assert!(db.is("SELECT count(note) = 1000 AND to_regclass('u') IS NOT NULL FROM t").await);
    db.run(&["cutover", "t"]).await.succeeded();
    assert!(db.is(&format!("{IS_WIDE} AND to_regclass('u') IS NULL")).await);
}
