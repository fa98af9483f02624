//! The lock service.

use std::time::Duration;

use nix::sys::signal::Signal;
use pgrecast::ErrorKind;
use pgrecast::lease::{DualStore, Locks, Mode, Mover, Terms};

use crate::support::{Db, SMALL_TABLE, WIDEN};

const MINUTE: Duration = Duration::from_secs(60);
const EXPIRE: &str = "UPDATE recast.mutex SET expires_at = clock_timestamp() WHERE isfinite(expires_at)";

async fn locks(db: &Db) -> Locks {
    db.client().await.locks().await.unwrap()
}

#[tokio::test]
async fn a_held_lock_is_busy_until_it_is_released() {
    let db = Db::new("").await;
    let locks = locks(&db).await;
    let first = locks.acquire("job", &Terms::new().owner("alpha")).await.unwrap();
    let error = locks.acquire("job", &Terms::new()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Busy
            && error.sqlstate() == Some("42Z25")
            && error.detail().unwrap().contains("alpha"),
        "{error}"
    );
    let (_other, token) = (locks.acquire("other job", &Terms::new()).await.unwrap(), first.token());
    first.release().await.unwrap();
    assert!(locks.acquire("job", &Terms::new()).await.unwrap().token() > token);
    // That last one was dropped.
    db.until("SELECT array_agg(key) = '{other job}' FROM recast.locks").await;
}

#[tokio::test]
async fn more_waiters_than_connections_all_get_their_turn() {
    let db = Db::new("").await;
    let locks = locks(&db).await;
    let first = locks.acquire("job", &Terms::new().ttl(10 * MINUTE)).await.unwrap();
    let wait = |locks: Locks| {
        tokio::spawn(async move { locks.acquire("job", &Terms::new().wait(MINUTE)).await.unwrap().token() })
    };
    let waiters: Vec<_> = (0..30).map(|_| wait(locks.clone())).collect();
    db.until("SELECT awaited FROM recast.mutex").await;
    let mut listener = sqlx::postgres::PgListener::connect(&db.url).await.unwrap();
    listener.listen("recast").await.unwrap();
    first.release().await.unwrap();
    assert_eq!(listener.recv().await.unwrap().payload(), "lock");
    let tokens: std::collections::BTreeSet<i64> =
        futures_util::future::try_join_all(waiters).await.unwrap().into_iter().collect();
    assert_eq!(tokens.len(), 30);
}

#[tokio::test]
async fn a_heartbeat_keeps_a_lease_past_its_ttl_and_reports_its_loss() {
    let db = Db::new("").await;
    let client = db.client().await;
    let lease = client.locks().await.unwrap().acquire("job", &Terms::new().ttl(Duration::from_secs(2))).await.unwrap();
    db.until("SELECT renewed_at > acquired_at + '2 s' FROM recast.locks").await;
    assert!(!lease.is_lost());
    assert!(client.break_lock("job").await.unwrap());
    lease.lost().await;
    assert!(lease.is_lost());
}

#[tokio::test]
async fn stale_holder_cannot_write_or_release_successor() {
    let db = Db::new("").await;
    let locks = locks(&db).await;
    let stale = locks.acquire("job", &Terms::new()).await.unwrap();
    db.sql(EXPIRE).await;
    let successor = locks.acquire("job", &Terms::new()).await.unwrap();
    assert!(successor.token() > stale.token());
    let mut session = db.session("").await;
    assert_eq!(stale.fence(&mut session.0).await.unwrap_err().kind(), ErrorKind::LeaseLost);
    assert!(!db.is(&format!("recast.renew_lock('job', '{}', '1 hour')", stale.holder())).await);
    stale.release().await.unwrap();
    successor.fence(&mut session.0).await.unwrap();
}

#[tokio::test]
async fn a_fenced_transaction_delays_a_takeover_but_not_a_heartbeat() {
    let db = Db::new("").await;
    let locks = locks(&db).await;
    let lease = locks.acquire("job", &Terms::new()).await.unwrap();
    let mut work = db.session("BEGIN").await;
    lease.fence(&mut work.0).await.unwrap();
    assert!(db.is(&format!("recast.renew_lock('job', '{}', '1 hour')", lease.holder())).await);
    db.sql(EXPIRE).await;
    assert_eq!(locks.acquire("job", &Terms::new()).await.unwrap_err().kind(), ErrorKind::Busy);
    work.sql("COMMIT").await;
    drop(locks.acquire("job", &Terms::new()).await.unwrap());
}

#[tokio::test]
async fn an_abandoned_lease_expires_and_tokens_rise_across_reaping() {
    let db = Db::new("").await;
    let locks = locks(&db).await;
    db.sql("SELECT recast.try_lock('job', gen_random_uuid(), '200 ms'); UPDATE recast.mutex SET token = 5000").await;
    let lease = locks.acquire("job", &Terms::new().wait(MINUTE)).await.unwrap();
    assert_eq!(lease.token(), 5001);
    lease.release().await.unwrap();
    assert_eq!(db.text("recast.reap_locks('0')").await, "1");
    assert!(locks.acquire("job", &Terms::new()).await.unwrap().token() > 5001);
}

#[tokio::test]
async fn lock_run_gives_the_command_a_token_and_takes_its_status() {
    let db = Db::new("").await;
    let ended = db.run(&["lock", "run", "job", "--", "sh", "-c", "echo $PGRECAST_TOKEN; exit 7"]).await;
    assert_eq!((ended.status, ended.out.trim()), (Some(7), &*db.text("SELECT token FROM recast.mutex").await));

    let holder = db.spawn(&["lock", "run", "job", "--", "sh", "-c", "echo running >&2; exec sleep 600"]);
    holder.says("running").await;
    db.run(&["lock", "run", "job", "--", "true"]).await.failed(4, &["42Z25"]);
    assert_eq!(db.run(&["lock", "list", "--json"]).await.json()[0]["key"], "job");
    holder.signal(Signal::SIGTERM);
    holder.wait().await.failed(143, &[]);
    assert_eq!(db.text("SELECT count(*) FROM recast.locks").await, "0");
}

#[tokio::test]
async fn lock_run_stops_its_command_when_the_table_lock_is_broken() {
    let db = Db::new(SMALL_TABLE).await;
    let holder = db.spawn(&[
        "lock",
        "run",
        "--table",
        "t",
        "--lease-ttl",
        "4s",
        "--",
        "sh",
        "-c",
        "trap 'echo stopped >&2' TERM; echo running >&2; sleep 600 & wait",
    ]);
    holder.says("running").await;
    db.run(&["apply", WIDEN]).await.failed(4, &["42Z25", "public.t"]);
    db.run(&["lock", "break", "--table", "t"]).await.succeeded();
    holder.wait().await.failed(1, &["lost the lease", "stopped\n"]);

    db.sql("SELECT recast.try_lock('public.t', gen_random_uuid(), '1 ms', 'transform', 'a dead host')").await;
    db.run(&["apply", WIDEN, "--detach"]).await.succeeded();
    let events = "SELECT string_agg(event, ', ' ORDER BY id) FROM recast.events WHERE table_name = 'public.t' AND event LIKE 'lock %'";
    assert_eq!(db.text(events).await, "lock granted, lock broken, lock granted, lock taken over");
}

#[tokio::test]
async fn a_locked_row_is_written_only_by_whoever_presents_its_lease() {
    let db = Db::new(SMALL_TABLE).await;
    let client = db.client().await;
    let mut early = db.session("").await;
    let _catalog = client.locks().await.unwrap();
    db.sql("SELECT recast.guard_rows('t')").await;
    early.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    let lease = client.lock_row("t", &["7"], &Terms::new()).await.unwrap();
    assert_eq!(client.lock_row("public.t", &["07"], &Terms::new()).await.unwrap_err().sqlstate(), Some("42Z25"));
    assert_eq!(early.sqlstate("UPDATE t SET n = 0 WHERE id = 7").await, "40001");
    early.sql("ROLLBACK").await;

    // The lease and the guard outlast a rewrite of the table.
    db.run(&["apply", "ALTER TABLE t ALTER id TYPE bigint"]).await.succeeded();
    let mut other = db.session("UPDATE t SET n = 0 WHERE id = 8").await;
    for write in ["UPDATE t SET n = 0 WHERE id = 7", "DELETE FROM t", "TRUNCATE t"] {
        assert_eq!(other.sqlstate(write).await, "42Z25", "{write}");
    }
    for _ in 0..2 {
        let mut holder = db.session("BEGIN").await;
        lease.fence(&mut holder.0).await.unwrap();
        holder.sql("UPDATE t SET n = n + 1 WHERE id = 7; COMMIT").await;
    }
    db.sql(EXPIRE).await;
    assert_eq!(lease.fence(&mut other.0).await.unwrap_err().sqlstate(), Some("42Z26"));
    other.sql("UPDATE t SET n = n + 1 WHERE id = 7").await;
    assert_eq!(db.text("SELECT n FROM t WHERE id = 7").await, "10");
}

pub async fn in_mode(old: &str, new: &str, mode: Mode) -> Locks {
    let store = async |url| pgrecast::Client::connect(url).await.unwrap().lease_store().await.unwrap();
    Locks::new(DualStore::new(store(old).await, store(new).await, mode))
}

#[tokio::test]
async fn neighbouring_modes_exclude_each_other_and_tokens_keep_rising() {
    let (old, new) = (Db::new("").await, Db::new("").await);
    let mut modes = Vec::new();
    for mode in [Mode::Old, Mode::Dual, Mode::New] {
        modes.push(in_mode(&old.url, &new.url, mode).await);
    }
    old.sql("SELECT recast.raise_tokens(100)").await;
    let mut token = 0;
    for (holder, rival) in [(0, 1), (1, 0), (1, 2), (2, 1), (1, 2), (0, 1)] {
        let lease = modes[holder].acquire("job", &Terms::new()).await.unwrap();
        assert!(std::mem::replace(&mut token, lease.token()) < lease.token());
        assert_eq!(modes[rival].acquire("job", &Terms::new()).await.unwrap_err().kind(), ErrorKind::Busy);
        lease.release().await.unwrap();
    }
}

#[tokio::test]
async fn a_move_copies_live_leases_and_reports_conflicts() {
    let (old, new) = (Db::new("").await, Db::new("").await);
    let store = async |db: &Db| db.client().await.lease_store().await.unwrap();
    let mover = Mover::new(store(&old).await, store(&new).await);
    old.sql("SELECT recast.raise_tokens(100); SELECT recast.try_lock(key, gen_random_uuid(), '1 hour') FROM unnest('{a,b}'::text[]) key").await;
    let rival = locks(&new).await.acquire("b", &Terms::new()).await.unwrap();
    let report = mover.run(Duration::ZERO, |_| {}).await.unwrap();
    assert_eq!((report.moved, report.failed, report.finished), (1, vec!["b".to_owned()], false));

    rival.release().await.unwrap();
    assert_eq!(old.run(&["lock", "move", "--to", &new.url, "--json"]).await.json()["finished"], true);
    let leases = "SELECT array_agg((key, holder, token, expires_at > now() + '59 min') ORDER BY key) FROM recast.locks";
    assert_eq!(new.text(leases).await, old.text(leases).await);
    assert!(locks(&new).await.acquire("c", &Terms::new()).await.unwrap().token() > 102);
}

#[tokio::test]
async fn a_row_lock_outwaits_a_writer_only_if_it_may_wait() {
    const WAITING: &str =
        "SELECT max(query_start) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()";
    let db = Db::new(SMALL_TABLE).await;
    let client = db.client().await;
    let mut writer = db.session("BEGIN; UPDATE t SET n = 0 WHERE id = 7").await;
    assert_eq!(client.lock_row("t", &["7"], &Terms::new()).await.unwrap_err().kind(), pgrecast::ErrorKind::Busy);

    let terms = Terms::new().wait(Duration::from_secs(60));
    let waiter = tokio::spawn(async move { client.lock_row("t", &["7"], &terms).await });
    db.until(&format!("({WAITING}) IS NOT NULL")).await;
    db.until(&format!("({WAITING}) > '{}'", db.text("clock_timestamp()").await)).await;
    writer.sql("COMMIT").await;
    assert_eq!(waiter.await.unwrap().unwrap().key(), "public.t [7]");
}
