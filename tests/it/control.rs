//! Steering a transform, and seeing where it stands.

use pgrecast::{Options, State, Throttle};
use sqlx::Connection;

use crate::support::{Db, IS_WIDE, Process, SMALL_TABLE, Session, WIDEN};

#[tokio::test]
async fn pause_resume_and_throttle_work_from_sql_while_it_runs() {
    let db = Db::new(SMALL_TABLE).await;
    let apply = db.spawn(&["apply", WIDEN, "--max-rate", "10"]);
    db.until_change("rows_copied > 0 AND rows_per_second > 0 AND time_left > '0' AND worker IS NOT NULL AND heartbeat_at IS NOT NULL").await;
    db.sql("SELECT recast.pause('t')").await;
    db.until_change("state = 'paused' AND worker IS NULL AND waiting_for = 'resume' AND rows_copied < 1000").await;
    db.session("UPDATE t SET n = 0").await.0.close().await.unwrap();
    db.until_change("backlog = 1000").await;
    db.sql("SELECT recast.resume('t')").await;
    db.until_change("state = 'copying' AND worker IS NOT NULL").await;
    db.sql("SELECT recast.throttle('t', max_rate => 0)").await;
    apply.wait().await.succeeded();
    assert!(db.is(&format!("SELECT {IS_WIDE} AND max(n) = 0 FROM t")).await);
    let timeline = "SELECT string_agg(event, ' ' ORDER BY id) FROM recast.events WHERE event NOT LIKE 'lock%'";
    assert_eq!(
        db.text(timeline).await,
        "pending copying paused copying indexing verifying ready cutting_over validating completed"
    );
}

#[tokio::test]
async fn cancel_stops_the_worker_and_removes_everything() {
    let db = Db::new(SMALL_TABLE).await;
    let before = db.dump().await;
    let apply = db.spawn(&["apply", WIDEN, "--max-rate", "1"]);
    db.until_change("state = 'copying'").await;
    assert_eq!(db.run(&["cancel", "t", "--json"]).await.json()["state"], "cancelled");
    apply.wait().await.failed(1, &["cancelled"]);
    assert_eq!(db.dump().await, before);
    db.run(&["cutover", "t"]).await.failed(1, &["cancelled"]);
}

#[tokio::test]
async fn a_backlog_past_its_cap_cancels_the_transform() {
    let db = Db::new(SMALL_TABLE).await;
    let apply = db.spawn(&["apply", WIDEN, "--max-rate", "1", "--max-backlog", "500"]);
    db.until_change("state = 'copying'").await;
    db.session("UPDATE t SET n = 0").await.0.close().await.unwrap();
    apply.wait().await.failed(1, &["backlog", "--max-backlog"]);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn the_swap_waits_for_its_window() {
    let db = Db::new(SMALL_TABLE).await;
    let window = async |from: i32, to: i32| {
        let time = |hours: i32| format!("to_char(now() AT TIME ZONE 'Asia/Tokyo' + '{hours} h', 'HH24:MI')");
        db.text(&format!("{} || '-' || {} || ' Asia/Tokyo'", time(from), time(to))).await
    };
    db.run(&["apply", WIDEN, "--cutover-window", "01:00-02:00 Nowhere/Land"]).await.failed(2, &["Nowhere/Land"]);
    let apply = db.spawn(&["apply", WIDEN, "--cutover-window", &window(2, -2).await]);
    db.until_change("state = 'ready' AND waiting_for = 'the cutover window'").await;
    db.run(&["throttle", "t", "--cutover-window", &window(-1, 1).await]).await.succeeded();
    apply.wait().await.succeeded();
    assert!(db.is(IS_WIDE).await);
}

#[tokio::test]
async fn the_library_steers_as_the_command_does() {
    let db = Db::new(SMALL_TABLE).await;
    let client = db.client().await;
    let id = client
        .apply(WIDEN, &Options::new().detach(true).hold(true).throttle(Throttle::new().max_rate(1)))
        .await
        .unwrap()[0]
        .id
        .unwrap();
    assert!(client.status("t").await.unwrap().waiting_for.unwrap().contains("monitor"));
    assert_eq!(client.pause("public.t").await.unwrap().state, State::Paused);
    client.throttle(&id.to_string(), &Throttle::new().max_rate(0)).await.unwrap();
    let (sender, states) = std::sync::mpsc::channel();
    let options = Options::new().on_progress(move |status| sender.send(status.state.to_string()).unwrap());
    assert_eq!(client.resume("t", &options).await.unwrap().state, State::Ready);
    assert_eq!(client.cutover("t", &options).await.unwrap().rows_copied, 1000);
    let mut states: Vec<String> = states.try_iter().skip_while(|state| state == "pending").collect();
    states.dedup();
    assert_eq!(states.join(" "), "copying indexing verifying ready cutting_over validating completed");
}

#[tokio::test]
async fn watch_follows_a_change_to_its_end() {
    let db = Db::new(SMALL_TABLE).await;
    let client = db.hold(WIDEN).await;
    let watch = db.spawn(&["status", "--watch", "t"]);
    client.cutover("t", &Options::new()).await.unwrap();
    assert!(watch.wait().await.succeeded().contains("public.t: completed 100%"));
}

#[tokio::test]
async fn one_grant_shows_status_and_nothing_else() {
    let db = Db::new(&format!("ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app_reader; {SMALL_TABLE}")).await;
    db.hold(WIDEN).await;
    let mut reader = Session::open(&db.url_as("app_reader"), "").await;
    assert_eq!(reader.sqlstate("TABLE recast.transforms").await, "42501");
    db.sql("SELECT recast.grant_access('app_reader', 'status')").await;
    reader.sql("TABLE recast.transforms; TABLE recast.events").await;
    assert!(Process::spawn(&db.url_as("app_reader"), &["status", "t"], &[]).wait().await.succeeded().contains("ready"));
    let shadow = db.text("SELECT oid::regclass FROM pg_class WHERE relname = 't' AND oid <> 't'::regclass").await;
    for sql in [
        "TABLE recast.registry",
        "TABLE recast.locks",
        "SELECT recast.cancel('t')",
        "DELETE FROM recast.events",
        &format!("TABLE {shadow}"),
    ] {
        assert_eq!(reader.sqlstate(sql).await, "42501", "{sql}");
    }
    assert!(!db.is("SELECT bool_or(has_function_privilege('app_reader', tgfoid, 'EXECUTE')) FROM pg_trigger WHERE tgrelid = 't'::regclass").await);
}

#[tokio::test]
async fn a_waiting_worker_takes_up_a_new_lock_timeout() {
    const HOLDERS: &str = "waiting_for LIKE '%holds a lock%'";
    for raise in [&["apply", WIDEN][..], &["cutover", "t"], &["resume", "t"], &["throttle", "t"], &["cancel", "t"]] {
        let db = Db::new(SMALL_TABLE).await;
        db.run(&["apply", "--hold", "--lock-timeout", "1ms", WIDEN]).await.succeeded();
        let stop = crate::cutover::traffic(&db, &["SELECT pg_sleep(0.05) FROM t LIMIT 1"; 4]).await;
        let mut reader = db.session("BEGIN; SELECT FROM t").await;
        let first = if raise[0] == "cancel" { raise } else { &["apply", WIDEN] };
        let worker = db.spawn(first);
        db.until_change(&format!("{HOLDERS} AND lock_timeout = '1 ms'")).await;
        let raiser = db.spawn(&[raise, &["--lock-timeout", "900ms"]].concat());
        db.until_change("lock_timeout = '900 ms'").await;
        reader.sql("COMMIT").await;
        raiser.wait().await.succeeded();
        worker.wait().await.succeeded();
        stop().await;
        assert_eq!(db.is(IS_WIDE).await, raise[0] != "cancel");
    }
}

#[tokio::test]
async fn a_pending_cancel_is_shown_and_nothing_else_carries_it_out() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let mut session = db.session("SELECT recast.cancel('t')").await;
    assert_eq!(db.run(&["status", "t", "--json"]).await.json()[0]["ending"], "cancelled");
    assert!(db.run(&["status"]).await.succeeded().contains("to be cancelled"));
    for verb in ["resume", "cutover"] {
        db.run(&[verb, "t"]).await.failed(3, &["being cancelled", "pgrecast cancel"]);
        assert_eq!(session.sqlstate(&format!("SELECT recast.{verb}('t')")).await, "55000");
    }
    assert_eq!(session.sqlstate("SELECT recast.set_lock_timeout('t', '0')").await, "22023");
    assert!(db.is("SELECT state = 'ready' AND ending = 'cancelled' FROM recast.transforms").await);
    assert!(db.run(&["cancel", "t", "--json"]).await.json()["ending"].is_null());
    db.assert_nothing_left().await;
}
