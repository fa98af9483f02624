//! One command on many schemas, databases or servers.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::sandbox::Sandbox;
use crate::support::{Db, Ended, IS_WIDE, Process, SMALL_TABLE, WIDEN, folder, path};

/// Running it twice shows in the values.
const CENTS: &str = "ALTER TABLE t ALTER n TYPE bigint USING n * 100";

async fn tenants(count: usize) -> Db {
    let one = |n| format!("CREATE SCHEMA tenant_{n}; SET LOCAL search_path = tenant_{n}; {SMALL_TABLE}");
    Db::new(&format!("{SMALL_TABLE} {}", (1..=count).map(one).collect::<String>())).await
}

fn column(ended: &Ended, field: &str) -> String {
    let rows: Vec<Value> = serde_json::from_str(&ended.out).unwrap_or_else(|_| panic!("{ended:?}"));
    rows.iter().map(|row| row[field].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
}

async fn second_rows(db: &Db, count: usize) -> String {
    let values: Vec<String> = (1..=count).map(|n| format!("(SELECT n FROM tenant_{n}.t WHERE id = 2)")).collect();
    db.text(&format!("concat_ws(' ', {})", values.join(", "))).await
}

#[tokio::test]
async fn a_failure_stops_the_rest_or_not_as_asked_and_no_target_runs_twice() {
    let db = tenants(3).await;
    db.sql("UPDATE tenant_1.t SET n = 2000000000 WHERE id = 1").await;
    let run = async |pace: &[&str]| {
        db.run(&[&["apply", "--schemas", "tenant_*", "--key", "cents", "--json", CENTS], pace].concat()).await
    };
    for pace in [["--canary", "1", "--keep-going"].as_slice(), &["--parallel", "1"]] {
        let ended = run(pace).await;
        assert_eq!(column(&ended, "state"), "failed not_started not_started");
        ended.failed(1, &["tenant_1", "out of range"]);
    }
    let ended = run(&["--keep-going"]).await;
    assert_eq!((column(&ended, "state").as_str(), ended.status), ("failed done done", Some(1)));
    db.sql("UPDATE tenant_1.t SET n = 1 WHERE id = 1").await;
    run(&[]).await.succeeded();
    assert_eq!(second_rows(&db, 3).await, "200 200 200");
    assert!(!db.is(IS_WIDE).await);
    db.run(&["apply", "--schemas", "tenant_*", "--key", "cents", WIDEN]).await.failed(3, &["cents"]);
}

#[tokio::test]
async fn a_plan_shows_drift_and_a_missing_table_is_not_found_elsewhere() {
    let db = tenants(11).await;
    db.sql("CREATE VIEW tenant_2.v AS SELECT n FROM tenant_2.t; DROP TABLE tenant_10.t").await;
    db.sql("INSERT INTO tenant_3.t (n) SELECT generate_series(1, 5000)").await;
    let ended = db.run(&["plan", "--schemas", "tenant_[123]*", "--json", WIDEN]).await;
    assert_eq!(column(&ended, "target"), "tenant_1 tenant_2 tenant_3 tenant_10 tenant_11");
    assert_eq!(column(&ended, "state"), "done failed done failed done");
    assert_eq!(column(&ended, "group"), "1 null 1 null 1");
    ended.failed(1, &["tenant_10", "would stand for public.t"]);

    let ended = db.run(&["plan", "--schemas", "tenant_[4-6]", "--json", "ALTER TABLE t ALTER n SET NOT NULL"]).await;
    assert_eq!(column(&ended, "group"), "1 1 1");
    for sql in ["ALTER TABLE public.t ADD x int", "SET search_path = public; ALTER TABLE t ADD x int"] {
        assert_eq!(db.run(&["apply", "--schemas", "tenant_4", sql]).await.status, Some(3), "{sql}");
    }
    db.run(&["plan", "--schemas", "nobody_*", WIDEN]).await.failed(2, &["no schema matches"]);
}

#[tokio::test]
async fn each_schema_has_its_own_history() {
    let db = tenants(2).await;
    let files = folder(&[("1_cents.sql", CENTS), ("2_more.sql", "CREATE TABLE u (id int)")]);
    let migrate = ["migrate", "--tool", "sqlx", "--schemas", "tenant_*", path(&files)];
    db.run(&migrate).await.succeeded();
    db.sql(&format!("CREATE SCHEMA tenant_3; SET LOCAL search_path = tenant_3; {SMALL_TABLE}")).await;
    db.run(&migrate).await.succeeded();
    assert_eq!(second_rows(&db, 3).await, "200 200 200");
    assert_eq!(db.text("SELECT count(*) FROM pg_class WHERE relname IN ('u', '_sqlx_migrations')").await, "6");

    db.sql("UPDATE tenant_2._sqlx_migrations SET checksum = 'other'").await;
    let ended = db.run(&[&migrate[..], &["--json", "--keep-going"]].concat()).await;
    assert_eq!(column(&ended, "state"), "done failed done");
}

#[tokio::test]
async fn one_cutover_swaps_all_that_are_held_or_none() {
    let db = tenants(3).await;
    db.run(&["apply", "--schemas", "tenant_*", "--hold", CENTS]).await.succeeded();
    db.run(&["pause", "--schemas", "tenant_3", "t"]).await.succeeded();
    let cutover = ["cutover", "--schemas", "tenant_*", "--parallel", "2", "t"];
    db.run(&cutover).await.failed(4, &["tenant_3", "paused"]);
    assert_eq!(second_rows(&db, 3).await, "2 2 2");
    db.run(&["resume", "--schemas", "tenant_3", "t"]).await.succeeded();
    let ended = db.run(&cutover).await;
    assert!(ended.err.contains("not atomic"), "{ended:?}");
    assert_eq!(second_rows(&db, 3).await, "200 200 200");
    assert_eq!(db.run(&["status", "--schemas", "tenant_*"]).await.succeeded().matches("completed").count(), 3);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn one_monitor_serves_many_databases_and_labels_their_metrics() {
    let (east, west) = (Db::new(SMALL_TABLE).await, Db::new(SMALL_TABLE).await);
    let gone = west.url.replace("pgrecast_test_", "missing_");
    let files =
        folder(&[("all", &format!("\u{feff}# shards\r\neast {}\r\nwest={}\r\ngone {gone}", east.url, west.url))]);
    let targets = format!("{}/all", path(&files));
    let monitor = east.spawn(&["monitor", "--targets", &targets, "--listen", "127.0.0.1:0"]);
    let ended = east.run(&["apply", "--targets", &targets, "--detach", "--json", "--keep-going", WIDEN]).await;
    assert!(column(&ended, "state").starts_with("done done") && ended.status == Some(1), "{ended:?}");
    for db in [&east, &west] {
        db.until_change("state = 'completed'").await;
    }
    let page = monitor.get("/metrics").await;
    for line in [r#"pgrecast_target_up{target="west"} 1"#, r#"pgrecast_target_up{target="gone"} 0"#] {
        assert!(page.contains(line), "{page}");
    }
}

#[tokio::test]
async fn a_fleet_on_three_servers_outlasts_a_stopped_server_and_a_kill() {
    let servers = [(); 3].map(|()| Sandbox::start("").unwrap());
    let (mut dbs, mut list) = (Vec::new(), String::new());
    for (number, server) in servers.iter().enumerate() {
        dbs.push(Db::on(server, SMALL_TABLE).await);
        list += &format!("shard_{number} {}\n", server.url("postgres:${SECRET}", "postgres"));
    }
    let files = folder(&[("shards", &list)]);
    let targets = format!("{}/shards", path(&files));
    let start = |more: &[&str]| {
        let arguments = ["apply", "--targets", &targets, "--key", "cents", "--lease-ttl", "2s", "--json", CENTS];
        Process::spawn("", &[&arguments, more].concat(), &[("SECRET", "s3cr3t@/")])
    };
    let first = start(&["--max-rate", "1"]);
    for db in &dbs {
        db.until_change("rows_copied > 0").await;
    }
    servers[1].control(&["stop", "-m", "immediate"]).unwrap();
    dbs[0].sql("SELECT recast.throttle('t', 0)").await;
    dbs[0].until_change("state = 'completed'").await;
    first.signal(Signal::SIGKILL);
    first.wait().await.was_killed();

    dbs[2].sql("SELECT recast.throttle('t', 0)").await;
    let second = start(&[]).wait().await;
    assert_eq!(column(&second, "state"), "done unreachable done");
    second.failed(1, &["shard_1"]);
    assert!(!format!("{second:?}").contains("s3cr3t"));

    servers[1].control(&["start"]).unwrap();
    dbs[1].until("recast.throttle('t', 0) IS NOT NULL").await;
    start(&[]).wait().await.succeeded();
    for db in &dbs {
        assert_eq!(db.text("SELECT count(*) || ' ' || sum(n) FROM t").await, "1000 50050000");
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn a_tenant_keeps_the_connections_path_and_compares_as_its_application_does() {
    let db = tenants(1).await;
    db.sql("CREATE EXTENSION citext; ALTER TABLE tenant_1.t ALTER note TYPE citext").await;
    db.run(&["apply", "--schemas", "tenant_*", "DELETE FROM t WHERE note NOT LIKE 'ROW 1%'"]).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM tenant_1.t").await, "112");
}

#[tokio::test]
async fn no_name_leads_out_of_a_tenant() {
    let db = tenants(1).await;
    db.sql(
        "CREATE TABLE shared (id int PRIMARY KEY); INSERT INTO shared VALUES (1); CREATE TYPE mood AS ENUM ();
         CREATE INDEX by_n ON t (n); CREATE INDEX by_n ON tenant_1.t (n)",
    )
    .await;
    let before = db.dump().await;
    for (sql, outside) in [
        ("DELETE FROM shared", "shared"),
        ("ALTER TABLE t ADD x int; UPDATE t SET x = 1 FROM t o, shared", "shared"),
        ("DO $$ BEGIN EXECUTE 'TRUNCATE shared'; END $$", "shared"),
        ("DROP TABLE t; DROP TABLE IF EXISTS t", "t"),
        ("BEGIN; ALTER TABLE t DROP n; DROP INDEX IF EXISTS by_n; COMMIT", "by_n"),
        ("DROP TYPE IF EXISTS mood", "mood"),
    ] {
        for mode in [&[][..], &["--assume-large"]] {
            let ended = db.run(&[&["apply", "--schemas", "tenant_*", sql], mode].concat()).await;
            ended.failed(3, &[&format!("would stand for public.{outside}")]);
        }
    }
    assert_eq!(db.dump().await, before);

    let own =
        "CREATE TABLE shared (id int PRIMARY KEY REFERENCES public.shared); INSERT INTO shared TABLE public.shared;
               ALTER INDEX shared_pkey RENAME TO own_key; UPDATE t SET n = 0 FROM shared";
    db.run(&["apply", "--schemas", "tenant_*", own]).await.succeeded();
    assert!(db.is("(SELECT max(n) = 0 FROM tenant_1.t) AND to_regclass('shared_pkey') IS NOT NULL").await);
}

#[tokio::test]
async fn a_history_in_the_shared_schema_is_not_a_tenants() {
    let db = tenants(1).await;
    let files = folder(&[("1_cents.sql", CENTS)]);
    db.run(&["migrate", "--tool", "sqlx", path(&files)]).await.succeeded();
    db.run(&["migrate", "--tool", "sqlx", "--schemas", "tenant_*", path(&files)]).await.succeeded();
    assert_eq!(
        (second_rows(&db, 1).await, db.text("SELECT n FROM t WHERE id = 2").await),
        ("200".into(), "200".into())
    );
}

#[tokio::test]
async fn watching_a_change_that_fails_gives_its_error() {
    let db = tenants(1).await;
    let doomed = "ALTER TABLE t ALTER note TYPE int USING note::int";
    db.run(&["apply", "--detach", doomed]).await.succeeded();
    let id = db.text("SELECT id FROM recast.transforms").await;
    let watch = db.spawn(&["status", "--watch", &id]);
    db.run(&["apply", "--schemas", "tenant_*", "--detach", doomed]).await.succeeded();
    let _monitor = db.spawn(&["monitor"]);
    watch.wait().await.failed(1, &["has failed", "22P02"]);
    let fleet = db.run(&["status", "--watch", "--schemas", "tenant_*", "t"]).await;
    assert!(fleet.status == Some(1) && fleet.out.contains("22P02"), "{fleet:?}");
    db.run(&["status", &id]).await.succeeded();
    db.run(&["status", "--watch"]).await.succeeded();
}

#[tokio::test]
async fn no_code_leads_out_of_a_tenant() {
    let db = tenants(1).await;
    db.sql(
        "CREATE TABLE legacy (id int PRIMARY KEY); INSERT INTO legacy VALUES (1); CREATE TYPE mood AS ENUM ();
         CREATE TABLE audit (id serial PRIMARY KEY); CREATE TABLE tenant_1.child (id int REFERENCES legacy);
         CREATE VIEW tenant_1.entries AS TABLE audit;
         CREATE PROCEDURE tenant_1.purge() LANGUAGE sql AS 'DELETE FROM legacy';
         CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit DEFAULT VALUES; RETURN NULL; END';
         CREATE TRIGGER log AFTER UPDATE ON tenant_1.t EXECUTE FUNCTION log()",
    )
    .await;
    let apply = async |sql: &str| db.run(&["apply", "--schemas", "tenant_*", sql]).await;
    let dynamic = |sql: &str, name: &str| format!("DO $$ BEGIN EXECUTE format('{sql}', '{name}'); END $$");
    let before = db.dump().await;
    for (sql, cause) in [
        (dynamic("DROP TABLE IF EXISTS %I CASCADE", "legacy").as_str(), "would change public.legacy"),
        (&dynamic("ALTER TABLE %I ADD x int", "legacy"), "would change public.legacy"),
        (&dynamic("DROP TYPE %I", "mood"), "would change public.mood"),
        ("CALL purge()", "would change public.legacy"),
        ("DO $$ BEGIN IF false THEN CREATE TABLE legacy (); END IF; DELETE FROM legacy; END $$", "public.legacy"),
        ("DO $$ BEGIN COMMIT; CALL purge(); END $$", "may stand for public.legacy"),
        ("DO $$ BEGIN COMMIT; EXECUTE 'TRUNCATE leg' || 'acy CASCADE'; END $$", "at run time"),
    ] {
        apply(sql).await.failed(3, &[cause]);
    }
    assert_eq!(db.dump().await, before);
    let block = format!("BEGIN; CREATE INDEX ON t (n); {}; COMMIT", dynamic("DELETE FROM %I", "legacy"));
    assert_eq!(apply(&block).await.status, Some(3));
    for sql in [
        "UPDATE t SET n = 0",
        "DO $$ BEGIN UPDATE t SET n = 1; COMMIT; END $$",
        "INSERT INTO entries VALUES (9)",
        "DROP TABLE child",
        "ANALYZE",
    ] {
        apply(sql).await.succeeded();
    }
    assert_eq!(db.text("(SELECT count(*) FROM legacy) || ' ' || (SELECT count(*) FROM audit)").await, "1 3");
}

#[tokio::test]
async fn what_is_denied_runs_for_no_tenant() {
    let (db, files) = (tenants(2).await, folder(&[("1_x.sql", "ALTER TABLE t DROP n")]));
    let before = db.dump().await;
    for command in [["apply", "ALTER TABLE t DROP n"], ["migrate", path(&files)]] {
        db.run(&[&command[..], &["--schemas", "tenant_*", "--deny", "drop"]].concat())
            .await
            .failed(3, &["--deny drop"]);
    }
    assert_eq!(db.dump().await, before);

    db.sql("ALTER TABLE tenant_1.t ALTER n TYPE bigint").await;
    let (before, script) = (db.dump().await, format!("ALTER TABLE t ADD z int; {WIDEN}"));
    db.run(&["apply", "--schemas", "tenant_*", "--deny", "transform", &script]).await.failed(3, &["tenant_2"]);
    assert_eq!(db.dump().await, before);
}

#[tokio::test]
async fn tenants_whose_columns_differ_get_plans_of_their_own() {
    let db = tenants(3).await;
    db.sql("ALTER TABLE tenant_2.t ALTER n TYPE smallint").await;
    let rows = db.run(&["plan", "--json", "--schemas", "tenant_*", "ALTER TABLE t ALTER n TYPE numeric"]).await.json();
    assert_eq!([0, 1, 2].map(|tenant| rows[tenant]["group"].as_u64().unwrap()), [1, 2, 1]);
}
