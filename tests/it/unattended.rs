//! Deploys that outlive a change, hooks, and drops that can be undone.

use nix::sys::signal::Signal;

use crate::support::{Db, IS_WIDE, WIDEN, assert_same, folder, path, until};

const BIG: &str = "CREATE TABLE t (id serial PRIMARY KEY, n int, note text);
    INSERT INTO t (n, note) SELECT g, 'row ' || g FROM generate_series(1, 30000) g;";
const VERSIONS: &str = "SELECT concat(string_agg(version::text, ',' ORDER BY version)) FROM _sqlx_migrations";

/// A file to which a hook adds each event.
struct Ear(tempfile::TempDir);

impl Ear {
    fn new() -> Self {
        Self(folder(&[("heard", "")]))
    }

    fn command(&self) -> String {
        format!("cat >> {}/heard", path(&self.0))
    }

    fn events(&self) -> Vec<serde_json::Value> {
        let text = std::fs::read_to_string(self.0.path().join("heard")).unwrap();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    async fn hears(&self, event: &str) -> serde_json::Value {
        let find = || self.events().into_iter().find(|heard| heard["event"] == event);
        until(event, async || find().is_some()).await;
        find().unwrap()
    }
}

#[tokio::test]
async fn a_deploy_outlives_a_killed_monitor_and_a_held_swap() {
    let (db, ear) = (Db::new(BIG).await, Ear::new());
    let scale = "ALTER TABLE t ALTER n TYPE bigint USING n * 10";
    let files =
        folder(&[("1_a.sql", "ALTER TABLE t ADD a int"), ("2_b.sql", scale), ("3_c.sql", "ALTER TABLE t ADD c int")]);
    let deploy = ["migrate", path(&files), "--tool", "sqlx", "--detach", "--hold", "--lease-ttl", "1s"];
    db.run(&deploy).await.failed(4, &["3_c.sql, which waits behind 2_b.sql"]);
    let monitor = ["monitor", "--on-event", &ear.command()];
    db.spawn_failing(&monitor, "indexing:SIGKILL").wait().await.was_killed();
    let second = db.spawn(&monitor);
    assert_eq!(ear.hears("ready").await["table_name"], "public.t");
    second.signal(Signal::SIGTERM);
    second.wait().await.succeeded();
    db.run(&deploy).await.failed(4, &["waits behind"]);
    assert_eq!(db.text(VERSIONS).await, "1");
    db.run(&["cutover", "t"]).await.succeeded();
    let _third = db.spawn(&monitor);
    ear.hears("completed").await;
    db.run(&deploy).await.succeeded();
    assert_eq!(
        (db.text(VERSIONS).await.as_str(), db.text("SELECT (min(n), count(c)) FROM t").await.as_str()),
        ("1,2,3", "(10,0)")
    );
}

#[tokio::test]
async fn a_detached_file_without_a_transaction_is_recorded_by_the_next_deploy() {
    let db = Db::new(BIG).await;
    let files = folder(&[("1_a.sql", "-- no-transaction\nCREATE INDEX CONCURRENTLY ON t (n)")]);
    let deploy = ["migrate", path(&files), "--tool", "sqlx", "--detach"];
    for _ in 0..2 {
        assert!(db.run(&deploy).await.succeeded().contains("began 1_a.sql"));
    }
    db.run(&["resume", "t"]).await.succeeded();
    assert!(db.run(&deploy).await.succeeded().contains("applied 1_a.sql"));
    assert_eq!(
        (
            db.text(VERSIONS).await.as_str(),
            db.text("SELECT count(*) FROM pg_indexes WHERE tablename = 't'").await.as_str()
        ),
        ("1", "2")
    );
}

#[tokio::test]
async fn a_revert_takes_the_history_back_unless_a_later_file_is_applied() {
    for (tool, names, header, history) in [
        ("sqlx", ["1_a.sql", "2_b.sql", "3_c.sql"], "", "_sqlx_migrations"),
        ("golang-migrate", ["1_a.up.sql", "2_b.up.sql", "3_c.up.sql"], "SELECT 1;", "schema_migrations"),
    ] {
        let (db, widen) = (Db::new(BIG).await, format!("{header}{WIDEN}"));
        let files = folder(&[(names[0], "CREATE TABLE a ()"), (names[1], &widen), (names[2], "CREATE TABLE c ()")]);
        let deploy = ["migrate", path(&files), "--tool", tool, "--keep-old", "1h"];
        let newest = format!("SELECT max(version) FROM {history}");
        db.run(&[&deploy[..], &["--target", "2"]].concat()).await.succeeded();
        assert!(db.run(&["status", "t"]).await.succeeded().contains("public.t: kept\n"));
        db.run(&["revert", "t"]).await.succeeded();
        assert!(!db.is(IS_WIDE).await && db.text(&newest).await == "1", "{tool}");
        db.run(&deploy).await.succeeded();
        db.run(&["revert", "t"]).await.failed(3, &["later migrations are applied"]);
        assert!(db.is(IS_WIDE).await && db.text(&newest).await == "3", "{tool}");
    }
}

#[tokio::test]
async fn a_hook_that_hangs_or_fails_holds_nothing_up_and_hears_again() {
    let (db, ear) = (Db::new(&format!("{BIG} ALTER TABLE t RENAME TO \"$(exit 1)\"; {BIG}")).await, Ear::new());
    db.run(&["apply", "--detach", "--hold", WIDEN]).await.succeeded();
    let hanging = db.spawn(&["monitor", "--on-event", "echo hanging; sleep 600"]);
    hanging.says("hanging").await;
    db.sql("SELECT recast.cutover('t')").await;
    db.until(IS_WIDE).await;
    hanging.signal(Signal::SIGTERM);
    hanging.wait().await.succeeded();

    let fails_once = format!("mkdir {}/once 2>/dev/null && exit 1; {}", path(&ear.0), ear.command());
    let monitor = db.spawn(&["monitor", "--on-event", &fails_once, "--stuck-after", "1s"]);
    let reader = db.session("BEGIN; LOCK \"$(exit 1)\" IN ROW EXCLUSIVE MODE").await;
    db.run(&["apply", "--detach", "--keep-old", "20s", "ALTER TABLE \"$(exit 1)\" ALTER n TYPE bigint"])
        .await
        .succeeded();
    let stuck = ear.hears("stuck").await;
    assert!(
        stuck["table_name"] == "public.\"$(exit 1)\"" && stuck["detail"].as_str().unwrap().contains("session"),
        "{stuck}"
    );
    monitor.says("a change is stuck").await;
    drop(reader);
    ear.hears("expiring").await;
}

#[tokio::test]
async fn a_monitor_tells_of_a_way_back_that_is_lost() {
    let (db, ear) = (Db::new(BIG).await, Ear::new());
    let _monitor = db.spawn(&["monitor", "--on-event", &ear.command()]);
    db.run(&["apply", "--keep-old", "1h", WIDEN]).await.succeeded();
    db.sql("ALTER TABLE t ADD later int").await;
    assert!(ear.hears("frozen").await["detail"].as_str().unwrap().contains("DDL has changed table public.t"));
    db.run(&["revert", "t", "--discard"]).await.succeeded();
    let shown = db.run(&["status"]).await.succeeded();
    assert!(shown.contains("public.t: no longer kept") && !shown.contains("cancelled"), "{shown}");
}

#[tokio::test]
async fn a_command_tells_of_its_own_changes() {
    let (db, ear) = (Db::new(BIG).await, Ear::new());
    db.run(&["apply", "--on-event", &ear.command(), "--detach", WIDEN]).await.failed(2, &["pgrecast monitor"]);
    db.run(&["apply", WIDEN]).await.succeeded();
    db.run(&["apply", "--on-event", &ear.command(), "ALTER TABLE t ALTER note TYPE int USING note::int"])
        .await
        .failed(1, &["22P02"]);
    assert_eq!(Vec::from_iter(ear.events().iter().map(|heard| heard["event"].to_string())), ["\"failed\""]);
}

const RELATED: &str = "CREATE TABLE p (n int PRIMARY KEY); INSERT INTO p SELECT generate_series(1, 30000);
    ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES p ON DELETE CASCADE; COMMENT ON CONSTRAINT t_n_fkey ON t IS 'it''s';
    CREATE TABLE child (id int REFERENCES t DEFERRABLE); CREATE SCHEMA other; CREATE VIEW other.t AS SELECT id FROM t JOIN p USING (n);
    CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM other.t; GRANT SELECT ON t TO app_owner;";

#[tokio::test]
async fn a_dropped_table_looks_dropped_and_comes_back_whole() {
    let (db, plain) =
        (Db::new(&format!("{BIG} {RELATED}")).await, Db::new(&format!("{BIG} {RELATED} DROP TABLE t CASCADE")).await);
    let (before, drop) = (db.dump().await, ["apply", "--keep-old", "1h", "DROP TABLE t CASCADE"]);
    assert!(db.run(&["plan", "DROP TABLE t CASCADE"]).await.succeeded().contains("used:    Table public.t "));
    db.run(&["apply", "--keep-old", "1h", "DROP TABLE t"]).await.failed(1, &["2BP01"]);
    db.run(&drop).await.succeeded();
    for later in
        ["ALTER TABLE p ADD r float DEFAULT random()", "ALTER TABLE child RENAME TO c", "ALTER TABLE child DROP id"]
    {
        db.run(&["apply", later]).await.failed(4, &["revert --discard public.t"]);
    }
    db.run(&["apply", "--keep-old", "1h", "DROP TABLE nowhere"]).await.failed(1, &["42P01"]);
    db.run(&["apply", "--keep-old", "1h", "DROP TABLE IF EXISTS nowhere"]).await.succeeded();
    db.sql("DELETE FROM p WHERE n = 1").await;
    db.run(&["revert", "t"]).await.failed(1, &["t_n_fkey", "still kept"]);
    db.sql("INSERT INTO p VALUES (1); CREATE TABLE t ()").await;
    db.run(&["revert", "t"]).await.failed(1, &["42P07"]);
    db.sql("DROP TABLE t").await;
    db.spawn_failing(&["revert", "t"], "validating:SIGKILL").wait().await.was_killed();
    db.sql("DELETE FROM recast.mutex").await;
    db.run(&["revert", "t"]).await.succeeded();
    assert_same(&before, &db.dump().await);
    assert_eq!(db.text("SELECT (count(*), (TABLE m)) FROM other.t").await, "(30000,30000)");

    db.run(&["apply", "--keep-old", "1s", "DROP TABLE t CASCADE"]).await.succeeded();
    let _monitor = db.spawn(&["monitor"]);
    db.until("NOT EXISTS (SELECT FROM recast.transforms WHERE finished_at IS NULL)").await;
    db.assert_nothing_left().await;
    assert_same(&plain.dump().await, &db.dump().await);
}

#[tokio::test]
async fn a_drop_is_refused_if_something_could_not_come_back() {
    for (setup, cause) in [
        ("CREATE FUNCTION f(t) RETURNS int LANGUAGE sql RETURN 1", "function public.f(public.t)"),
        ("CREATE TABLE u (id int DEFAULT nextval('t_id_seq'))", "default value for column id of table public.u"),
        ("CREATE TABLE u () INHERITS (t)", "table public.u"),
        ("CREATE PUBLICATION feed FOR TABLE t", "publication feed"),
    ] {
        let db = Db::new(&format!("CREATE TABLE t (id serial); {setup}")).await;
        db.run(&["apply", "--keep-old", "1h", "DROP TABLE t CASCADE"]).await.failed(3, &[cause]);
    }
}

#[tokio::test]
async fn a_migration_that_drops_a_table_is_reverted_with_its_row_in_the_history() {
    let db = Db::new("CREATE TABLE t AS SELECT 7 AS id").await;
    let files = folder(&[("1_drop.sql", "DROP TABLE t"), ("2_later.sql", "CREATE TABLE u ()")]);
    let migrate = ["migrate", path(&files), "--tool", "sqlx", "--keep-old", "1h"];
    db.run(&[&migrate[..], &["--target", "1"]].concat()).await.succeeded();
    assert!(db.is("to_regclass('t') IS NULL AND EXISTS (TABLE _sqlx_migrations)").await);
    db.run(&["revert", "t"]).await.succeeded();
    assert_eq!(db.text("SELECT id + (SELECT count(*) FROM _sqlx_migrations) FROM t").await, "7");

    db.run(&migrate).await.succeeded();
    db.run(&["revert", "t"]).await.failed(3, &["later migrations are applied"]);
    db.run(&["revert", "t", "--discard"]).await.succeeded();
    db.assert_nothing_left().await;
}
