//! How long a request for a lock can keep the application waiting.

use crate::support::{Db, Process, SMALL_TABLE, WIDEN, until};

const OUR_TIMEOUT: &str = "1s";
/// The server runs both timers and ours starts first, so no slow client eats into the margin.
const WRITERS_TIMEOUT: &str = "2s";
/// Attempts begin with a part of the lock timeout. The tenth is the first that has all of it.
const UP_TO_THE_LONGEST_ATTEMPT: u32 = 10;

/// Writes only if it must queue for the table, so `n` counts the times that it has.
const WRITE_IF_QUEUED: &str = "DO $$ BEGIN
    LOCK t IN ROW EXCLUSIVE MODE NOWAIT;
EXCEPTION WHEN lock_not_available THEN
    UPDATE t SET n = n + 1 WHERE id = 1;
END $$";

async fn table() -> Db {
    let db = Db::new(&format!("{SMALL_TABLE} UPDATE t SET n = 0 WHERE id = 1")).await;
    // A request also ends just before `deadlock_timeout`, which would hide a lock timeout that does nothing.
    db.sql(&format!("ALTER DATABASE {} SET deadlock_timeout = '30s'", db.text("current_database()").await)).await;
    db
}

/// Makes the requests of the command that `start` runs time out, until a writer has queued `times` times.
///
/// Two sessions hand a lock in `mode` to each other. So the table is never free, and yet each holder
/// looks short and draws a request. The request then keeps the next holder out, the present one
/// stays, and the writer gets through only when the request is withdrawn.
async fn queue_behind(db: &Db, mode: &str, times: u32, start: impl FnOnce() -> Process) {
    let take = format!("BEGIN; LOCK t IN {mode} MODE NOWAIT");
    let mut holder = db.session(&take).await;
    let mut next = db.session("").await;
    let mut writer = db.session(&format!("SET lock_timeout = '{WRITERS_TIMEOUT}'")).await;

    let command = start();
    for count in 1..=times {
        until("a writer that queues behind a request", async || {
            if next.sqlstate(&take).await == "00000" {
                std::mem::swap(&mut holder, &mut next);
            }
            next.sql("ROLLBACK").await;
            assert_eq!(writer.sqlstate(WRITE_IF_QUEUED).await, "00000", "a writer waited past the lock timeout");
            writer.sqlstate(&format!("SELECT 1 / (n >= {count})::int FROM t WHERE id = 1")).await == "00000"
        })
        .await;
    }
    holder.sql("COMMIT").await;
    command.wait().await.succeeded();
    assert_eq!(db.text("SELECT n FROM t WHERE id = 1").await, times.to_string());
}

#[tokio::test]
async fn no_writer_waits_past_the_lock_timeout_behind_the_swap() {
    let db = table().await;
    db.run(&["apply", WIDEN, "--hold", "--lock-timeout", OUR_TIMEOUT]).await.succeeded();
    queue_behind(&db, "ACCESS SHARE", UP_TO_THE_LONGEST_ATTEMPT, || db.spawn(&["cutover", "t"])).await;
}

#[tokio::test]
async fn no_writer_waits_past_the_lock_timeout_behind_the_start_of_capture() {
    let db = table().await;
    queue_behind(&db, "ROW EXCLUSIVE", 3, || db.spawn(&["apply", WIDEN, "--lock-timeout", OUR_TIMEOUT])).await;
}

#[tokio::test]
async fn no_writer_waits_past_the_lock_timeout_behind_direct_ddl() {
    let db = table().await;
    let apply = ["apply", "ALTER TABLE t ADD extra int", "--lock-timeout", OUR_TIMEOUT, "--retry-for", "10m"];
    queue_behind(&db, "ACCESS SHARE", 3, || db.spawn(&apply)).await;
}
