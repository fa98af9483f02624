//! A command that runs again does nothing twice, skips nothing, and takes no object for another.

use crate::support::{Db, SMALL_TABLE, WIDEN, folder, path};

const SCALE: &str = "ALTER TABLE t ALTER n TYPE bigint USING n * 100";
const FIRST: &str = "SELECT n FROM t WHERE id = 1";

#[tokio::test]
async fn a_rerun_does_not_take_a_real_table_for_its_temporary_one() {
    let db = Db::new(
        "CREATE TABLE orders AS SELECT generate_series(1, 100) id; CREATE TABLE archive (id int CONSTRAINT odd CHECK (id <> 3));
         CREATE PROCEDURE pick() LANGUAGE plpgsql AS 'BEGIN CREATE TEMP TABLE orders AS SELECT 3 AS id; END'",
    )
    .await;
    let make = "CREATE TEMP TABLE orders AS SELECT * FROM public.orders WHERE id < 10;";
    let rest = "INSERT INTO archive TABLE orders; DROP TABLE orders;";
    let file = |text: &str| folder(&[("1_x.sql", &format!("-- no-transaction\n{text}"))]);
    let (files, by_call) = (file(&format!("{make} {rest}")), format!("CALL pick(); {rest}"));
    let commands =
        [&["migrate", path(&files)][..], &["apply", "--key", "k", &by_call], &["apply", "--step-by-step", &by_call]];
    for command in commands {
        db.run(command).await.failed(1, &["23514"]);
    }
    db.sql("ALTER TABLE archive DROP CONSTRAINT odd").await;
    for command in commands {
        db.run(command).await.failed(1, &["temporary object \"orders\""]);
    }
    db.run(&["migrate", path(&file(&format!("{make} {make} {rest}")))]).await.succeeded();
    assert_eq!(db.text("SELECT (count(*), (SELECT count(*) FROM archive)) FROM orders").await, "(100,9)");
}

#[tokio::test]
async fn a_worker_does_not_take_a_real_table_for_the_scripts_temporary_one() {
    let make = "CREATE TEMP TABLE orders (id int)";
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE TABLE orders (id int); CREATE PROCEDURE pick() LANGUAGE plpgsql AS 'BEGIN {make}; END'"
    ))
    .await;
    for (script, status) in [
        (format!("{make}; BEGIN; {WIDEN}; DROP TABLE orders; COMMIT"), 3),
        (format!("BEGIN; {WIDEN}; {make}; COMMIT; DROP TABLE orders"), 3),
        (format!("CALL pick(); BEGIN; {WIDEN}; DROP TABLE orders; COMMIT"), 1),
    ] {
        db.run(&["apply", "--assume-large", &script]).await.failed(status, &["temporary object \"orders\""]);
    }
    assert!(db.is("to_regclass('public.orders') IS NOT NULL").await);
}

#[tokio::test]
async fn a_change_is_joined_only_under_its_own_settings() {
    let db = Db::new("CREATE TABLE t (id int PRIMARY KEY, at timestamp); INSERT INTO t VALUES (1, '2024-01-01 12:00')")
        .await;
    let change = |zone: &str| format!("SET TimeZone = '{zone}'; ALTER TABLE t ALTER at TYPE timestamptz");
    db.run(&["apply", "--hold", &change("America/New_York")]).await.succeeded();
    db.run(&["apply", &change("Asia/Tokyo")]).await.failed(4, &["'America/New_York' for timezone"]);
    db.run(&["apply", &format!("SET work_mem = '9MB'; {}", change("America/New_York"))]).await.succeeded();
    assert!(db.is("SELECT at = '2024-01-01 17:00+00' FROM t").await);
}

#[tokio::test]
async fn another_script_neither_skips_nor_repeats_an_interrupted_conversion() {
    let db = Db::new(SMALL_TABLE).await;
    db.spawn_failing(&["apply", SCALE, "--lease-ttl", "1s"], "registered:SIGKILL").wait().await.was_killed();
    db.run(&["resume", "t"]).await.succeeded();
    let other = format!("UPDATE t SET n = 7; {SCALE}");
    db.run(&["apply", &other]).await.failed(3, &["a second time", "apply it alone"]);
    db.run(&["apply", &format!("SET TimeZone = 'Asia/Tokyo'; {SCALE}")]).await.failed(3, &["for timezone"]);
    db.run(&["apply", SCALE]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "100");
    db.run(&["apply", &other]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "700");
}

#[tokio::test]
async fn an_edited_script_repeats_neither_an_interrupted_conversion_nor_what_came_before_it() {
    let db = Db::new(SMALL_TABLE).await;
    let start = format!("CREATE TEMP TABLE u (); UPDATE t SET n = n + 1; {SCALE}");
    let script = format!("{start}; DROP TABLE u");
    db.spawn_failing(&["apply", &script, "--lease-ttl", "1s"], "registered:SIGKILL").wait().await.was_killed();
    for _ in 0..2 {
        db.run(&["apply", &script]).await.failed(1, &["temporary object"]);
    }
    db.run(&["apply", &start]).await.failed(3, &["a second time", "is unfinished"]);
    db.run(&["apply", SCALE]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "200");
}

#[tokio::test]
async fn a_rerun_does_not_go_on_without_a_setting_that_code_has_made() {
    let db = Db::new("CREATE TABLE log (); CREATE SCHEMA a; CREATE TABLE a.log ()").await;
    let script =
        |setting: &str| format!("DO 'BEGIN SET search_path = a, public; END'; {setting} TABLE gate; DROP TABLE log");
    db.run(&["apply", "--key", "k", &script("")]).await.failed(1, &["gate"]);
    db.sql("CREATE TABLE gate ()").await;
    db.run(&["apply", "--key", "k", &script("")]).await.failed(1, &["the setting search_path"]);
    db.run(&["apply", "--key", "k", &script("SET search_path = a, public;")]).await.succeeded();
    assert!(db.is("to_regclass('public.log') IS NOT NULL AND to_regclass('a.log') IS NULL").await);
}

#[tokio::test]
async fn a_routine_that_has_committed_a_part_is_repeated_only_on_request() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE divisor AS SELECT 0 AS d")).await;
    let routine = "DO 'BEGIN UPDATE t SET n = n + 1 WHERE id = 1; COMMIT; PERFORM 1 / d FROM divisor; END'";
    let files = folder(&[("1_x.sql", &format!("-- no-transaction\n{routine}"))]);
    let commands = [&["apply", "--key", "k", routine][..], &["migrate", path(&files)]];
    for command in commands {
        db.run(command).await.failed(1, &["22012"]);
    }
    db.sql("UPDATE divisor SET d = 1").await;
    for command in commands {
        db.run(command).await.failed(3, &["cannot tell how far", "--allow-repeat"]);
    }
    assert_eq!(db.text(FIRST).await, "3");
    for command in commands {
        db.run(&[command, &["--allow-repeat"]].concat()).await.succeeded();
        db.run(command).await.succeeded();
    }
    assert_eq!(db.text(FIRST).await, "5");
}

#[tokio::test]
async fn sql_under_a_key_runs_once_whoever_asks_and_however_the_call_ends() {
    let db = Db::new(SMALL_TABLE).await;
    db.client().await.install().await.unwrap();
    let script = format!("UPDATE t SET n = n + 1; {SCALE}");
    let call = |sql: &str| format!(r#"CALL recast.apply('{sql}', '{{"key": "cents", "lease_ttl": "1s"}}')"#);
    let (mut caller, first_call) = (db.session("").await, call(&script));
    let pid = caller.text("pg_backend_pid()").await;

    // The deploy dies after the swap, and before it hears of it.
    let dying = db.spawn_failing(&["monitor"], "validating:SIGKILL");
    dying.says("monitoring").await;
    let deploy = tokio::spawn(async move { caller.sqlstate(&first_call).await });
    dying.wait().await.was_killed();
    db.sql(&format!("SELECT pg_cancel_backend({pid})")).await;
    assert_eq!(deploy.await.unwrap(), "57014");

    let monitor = db.spawn(&["monitor"]);
    monitor.says("monitoring").await;
    let mut caller = db.session(&call(&script)).await;
    caller.sql(&call(&script)).await;
    db.run(&["apply", "--key", "cents", &script]).await.succeeded();
    assert_eq!(caller.sqlstate(&call("DELETE FROM t")).await, "0A000");
    assert_eq!(db.text(FIRST).await, "200");
}

#[tokio::test]
async fn a_rerun_that_gains_or_loses_a_key_or_its_steps_repeats_nothing() {
    let script = format!("UPDATE t SET n = n + 1; {SCALE}");
    let (plain, keyed, stepwise) = (&[][..], &["--key", "k"][..], &["--step-by-step"][..]);
    for (first, second) in [(plain, keyed), (plain, stepwise), (keyed, plain), (stepwise, plain)] {
        let db = Db::new(SMALL_TABLE).await;
        let apply = |flags: &[&'static str]| [&["apply", script.as_str(), "--lease-ttl", "1s"], flags].concat();
        db.spawn_failing(&apply(first), "statement 2:SIGKILL").wait().await.was_killed();
        db.run(&apply(second)).await.failed(3, &["a second time"]);
        db.run(&apply(first)).await.succeeded();
        assert_eq!(db.text(FIRST).await, "200");
        db.run(&apply(plain)).await.succeeded();
        assert_eq!(db.text(FIRST).await, "20100");
    }
}

#[tokio::test]
async fn a_script_that_detaches_its_changes_goes_on_only_with_independent_ones() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE u (n int)")).await;
    let independent = format!("{SCALE}; ALTER TABLE u ALTER n TYPE bigint");
    db.spawn_failing(&["apply", "--detach", &independent], "registered:SIGKILL").wait().await.was_killed();
    db.run(&["apply", "--detach", &independent]).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM recast.transforms").await, "2");

    let (db, dependent) = (Db::new(SMALL_TABLE).await, format!("{SCALE}; UPDATE t SET n = n + 1"));
    db.spawn_failing(&["apply", &dependent], "registered:SIGKILL").wait().await.was_killed();
    db.run(&["apply", "--detach", &dependent]).await.failed(3, &["other statements follow"]);
}
