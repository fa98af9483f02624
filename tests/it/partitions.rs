//! Trees that change during a transform, and tables that become trees.

use crate::support::{Db, SMALL_TABLE, WIDEN, assert_same};

const EVENTS: &str = "CREATE TABLE e (id serial PRIMARY KEY, at date NOT NULL, n int);
    INSERT INTO e (at, n) SELECT current_date - g % 60, g FROM generate_series(1, 1000) g;";
const BY_MONTH: [&str; 7] = ["partition", "e", "--range", "at", "--every", "month", "--extend-key"];
const ROWS: &str = "SELECT count(*) || ' ' || sum(hashtext(e::text)) FROM e";

#[tokio::test]
async fn restarts_are_counted_shown_and_backed_off() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let _monitor = db.spawn(&["monitor", "--poll-interval", "100ms"]);
    db.sql("VACUUM FULL t").await;
    db.until_change("restarts = 1 AND state = 'ready'").await;
    db.sql("UPDATE recast.registry SET restarts = 20").await;
    db.sql("VACUUM FULL t").await;
    db.until_change("waiting_for = 'a pause of 10m, after 21 restarts' AND state = 'pending'").await;
    assert!(db.run(&["status", "t"]).await.succeeded().contains("restarts 21"));
    db.run(&["cancel", "t"]).await.succeeded();
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_partitions_key_cannot_be_retyped_under_its_trigger_even_once_it_is_detached() {
    let db = Db::new(EVENTS).await;
    db.run(&["partition", "e", "--hash", "id", "--partitions", "2"]).await.succeeded();
    db.hold("ALTER TABLE e ALTER n TYPE bigint").await;
    let mut session = db.session("ALTER TABLE e DETACH PARTITION e_p0").await;
    for table in ["e", "e_p0"] {
        assert_ne!(session.sqlstate(&format!("ALTER TABLE {table} ALTER id TYPE text")).await, "00000");
    }
    db.run(&["cutover", "e"]).await.succeeded();
    session.sql("ALTER TABLE e_p0 ALTER id TYPE text").await;
    assert!(db.is("SELECT bool_and(restarts = 0) FROM recast.transforms").await);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn partitioning_outlasts_a_kill_and_is_done_only_once() {
    let db = Db::new(EVENTS).await;
    let (rows, command) = (db.text(ROWS).await, [&BY_MONTH[..], &["--lease-ttl", "500ms"]].concat());
    for point in ["chunk:SIGKILL", "validating:SIGKILL"] {
        db.spawn_failing(&command, point).wait().await.was_killed();
    }
    assert!(db.run(&command).await.succeeded().contains("Nothing to do"));
    assert_eq!(db.text(ROWS).await, rows);
    let ahead = "INSERT INTO e (at) VALUES (current_date + interval '4 months') RETURNING tableoid::regclass";
    assert!(db.psql(ahead).await.succeeded().starts_with("e_p2"));
    db.assert_nothing_left().await;
    db.run(&["partition", "e", "--hash", "at", "--partitions", "2"]).await.failed(3, &["in another way"]);
}

#[tokio::test]
async fn partitioning_can_be_reverted_once_the_old_key_holds_again() {
    let db = Db::new(EVENTS).await;
    let before = db.dump().await;
    db.run(&[&BY_MONTH[..], &["--keep-old", "1h"]].concat()).await.succeeded();
    db.sql(
        "UPDATE e SET at = at + 45 WHERE id < 99; DELETE FROM e WHERE id = 100; INSERT INTO e VALUES (5, '2000-01-01')",
    )
    .await;
    db.run(&["revert", "e"]).await.failed(1, &["23505", "(id, at)=(5, "]);
    db.sql("UPDATE e SET id = 0 WHERE at = '2000-01-01'").await;
    let rows = db.text(ROWS).await;
    db.run(&["revert", "e"]).await.succeeded();
    assert_eq!(db.text(ROWS).await, rows);
    assert_same(&before, &db.dump().await);
    db.assert_nothing_left().await;
}

#[tokio::test]
#[ignore = "needs pg_partman"]
async fn pg_partman_takes_a_table_over_and_maintains_it_throughout_a_transform() {
    let db = Db::new(
        "CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman;
         CREATE TABLE e (id serial PRIMARY KEY, n int); INSERT INTO e (n) SELECT generate_series(1, 2999)",
    )
    .await;
    db.run(&["partition", "e", "--range", "id", "--every", "1000"]).await.succeeded();
    let take_over = match db.is("SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman'").await {
        true => {
            "ALTER TABLE e DETACH PARTITION e_default; DROP TABLE e_default; SELECT partman.create_parent('public.e', 'id', 'native', '1000')"
        }
        false => "SELECT partman.create_parent('public.e', 'id', '1000', p_default_table => false)",
    };
    db.sql(&format!("{take_over}; UPDATE partman.part_config SET retention = '4000', retention_keep_table = false"))
        .await;
    let night = "INSERT INTO e (n) SELECT generate_series(1, 1000); SELECT partman.run_maintenance()";
    let newest = "SELECT max(oid) FROM pg_class WHERE relname = 'e_p6000'";

    let command = ["apply", "ALTER TABLE e ALTER n TYPE bigint", "--lease-ttl", "500ms"];
    let mut shadows = Vec::new();
    for point in ["chunk", "indexing", "verifying", "ready", "mirror"] {
        db.spawn_failing(&command, &format!("{point}:SIGKILL")).wait().await.was_killed();
        db.sql(night).await;
        shadows.push(db.text(newest).await);
    }
    let rows = db.text(ROWS).await;
    db.run(&command).await.succeeded();
    assert_eq!(db.text(ROWS).await, rows);
    assert!(db.is("to_regclass('e_p0') IS NULL AND to_regclass('e_p11000') IS NOT NULL").await);
    assert!(shadows.iter().all(|shadow| *shadow == shadows[0]) && db.text(newest).await == shadows[0]);
    assert!(db.is("SELECT bool_and(restarts = 0) FROM recast.transforms").await);
    db.sql(night).await;
    assert_eq!(db.text("pg_typeof((NULL::e_p12000).n)").await, "bigint");
    db.assert_nothing_left().await;
}

#[tokio::test]
#[ignore = "needs pg_partman"]
async fn the_documented_handover_to_pg_partman_works_for_each_unit_of_time() {
    let manual = include_str!("../../docs/partitions.md");
    let call = manual.split_once("```text").unwrap().1.split_once("```").unwrap().0;
    let scripts = [call, include_str!("../../examples/pg_partman_4.sql")];
    let db = Db::new("CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman").await;
    let is_old = db.is("SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman'").await;
    let intervals = manual.split_once("The interval is ").unwrap().1.split('`').skip(1).step_by(2);
    for (unit, interval) in ["day", "week", "month", "quarter", "year"].into_iter().zip(intervals) {
        let row = scripts[1].lines().find(|line| line.starts_with(&format!("--   {unit} "))).unwrap();
        let [_, _, word, pattern] = row.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{row}") };
        let table = format!("by_{unit}");
        db.sql(&format!(
            "CREATE TABLE {table} (at timestamptz);
             INSERT INTO {table} VALUES (NULL), (now()), (now() - 2 * interval '{interval}')"
        ))
        .await;
        db.run(&["partition", &table, "--range", "at", "--every", unit]).await.succeeded();
        let mut handover = scripts[usize::from(is_old)].replace("events", &table);
        for (example, own) in [("1 week", interval), ("week", unit), ("weekly", word), ("IYYY\"w\"IW", pattern)] {
            handover = handover.replace(&format!("'{example}'"), &format!("'{own}'"));
        }
        db.sql(&handover).await;
        db.sql("UPDATE partman.part_config SET premake = 8; SELECT partman.run_maintenance()").await;
        db.sql(&format!("INSERT INTO {table} SELECT now() + n * interval '{interval}' FROM generate_series(1, 7) n"))
            .await;
        let counts = format!("SELECT count(*) || ' ' || (SELECT count(*) FROM {table}_default) FROM {table}");
        assert_eq!(db.text(&counts).await, "10 1", "{unit}");
    }
}
