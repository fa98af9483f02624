//! Ways out: of an interruption, a full disk, a lost login, a silent connection, a restore and an upgrade.

use nix::sys::signal::Signal;
use pgrecast::Options;

use crate::sandbox::{self, Sandbox};
use crate::support::{Db, Fault, IS_WIDE, Process, Proxy, SMALL_TABLE, Session, WIDEN};

const SCALE: &str = "ALTER TABLE t ALTER n TYPE bigint USING n * 100";
const FIRST: &str = "SELECT n FROM t WHERE id = 1";
const VERSION: &str = "SELECT max(version) FROM recast.schema_history";
const RELEASED: [(&str, &str); 4] = [
    ("V1__leases", include_str!("../../migrations/V1__leases.sql")),
    ("V2__registry", include_str!("../../migrations/V2__registry.sql")),
    ("V3__row_locks", include_str!("../../migrations/V3__row_locks.sql")),
    ("V4__access", include_str!("../../migrations/V4__access.sql")),
];

/// Kills `apply` once it has registered a change, which `resume` then finishes.
async fn interrupt(db: &Db, sql: &str) {
    db.spawn_failing(&["apply", sql, "--lease-ttl", "1s"], "registered:SIGKILL").wait().await.was_killed();
    db.run(&["resume", "t"]).await.succeeded();
}

async fn install_version_4(db: &Db) {
    db.sql(
        "CREATE SCHEMA recast;
         CREATE TABLE recast.schema_history (version int PRIMARY KEY, name varchar(255), applied_on varchar(255), checksum varchar(255))",
    )
    .await;
    for (name, sql) in RELEASED {
        let file = refinery::Migration::unapplied(name, sql).unwrap();
        let (version, name, checksum) = (file.version(), file.name(), file.checksum());
        db.sql(sql).await;
        db.sql(&format!(
            "INSERT INTO recast.schema_history VALUES ({version}, '{name}', '2026-01-01T00:00:00Z', '{checksum}')"
        ))
        .await;
    }
}

/// A new database from a schema-only dump.
async fn restore(db: &Db) -> Db {
    let dump = db.tool("pg_dump", &["--schema-only"], "").await.succeeded();
    let copy = Db::new("").await;
    copy.psql(&format!("\\set ON_ERROR_STOP on\n{dump}")).await.succeeded();
    copy
}

#[tokio::test]
async fn an_interrupted_conversion_is_reported_once_and_then_runs_again() {
    let db = Db::new(SMALL_TABLE).await;
    interrupt(&db, SCALE).await;
    db.sql("ALTER TABLE t ADD unrelated int; CLUSTER t USING t_pkey").await;
    let outcomes = db.run(&["apply", "--json", SCALE]).await.json();
    assert_eq!(outcomes[0]["state"], "completed");
    assert!(outcomes[0]["notes"][0].as_str().unwrap().contains("not made again"));
    assert_eq!(db.text(FIRST).await, "100");
    db.run(&["apply", SCALE]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "10000");
}

#[tokio::test]
async fn a_later_not_null_does_not_make_an_interrupted_conversion_run_again() {
    let db = Db::new(SMALL_TABLE).await;
    interrupt(&db, SCALE).await;
    db.sql("ALTER TABLE t ALTER n SET NOT NULL").await;
    db.run(&["apply", SCALE]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "100");
}

#[tokio::test]
async fn a_table_that_was_made_again_is_not_taken_for_done() {
    let same_type = "ALTER TABLE t ALTER n TYPE int USING n * 100";
    for sql in [same_type.to_owned(), format!("{same_type}; SELECT 1")] {
        let db = Db::new(SMALL_TABLE).await;
        interrupt(&db, &sql).await;
        db.sql(&format!("DROP TABLE t; {SMALL_TABLE}")).await;
        db.run(&["apply", &sql]).await.succeeded();
        assert_eq!(db.text(FIRST).await, "100", "{sql}");
    }
}

#[tokio::test]
async fn a_script_that_undoes_an_interrupted_change_makes_it_again() {
    const KEY: &str = "ALTER TABLE t ADD CONSTRAINT t_pkey PRIMARY KEY (id)";
    for (undo, change) in [
        ("DROP TABLE t; CREATE TABLE t (id int NOT NULL)", KEY),
        ("ALTER TABLE t DROP CONSTRAINT t_pkey", KEY),
        ("DROP INDEX by_id", "CREATE INDEX by_id ON t (id)"),
        ("ALTER TABLE t ALTER id DROP NOT NULL", "ALTER TABLE t ALTER id SET NOT NULL"),
        ("ALTER TABLE t ALTER id TYPE numeric", "ALTER TABLE t ALTER id TYPE bigint"),
    ] {
        let db = Db::new("CREATE TABLE t (id int)").await;
        interrupt(&db, change).await;
        let expected = db.dump().await;
        db.run(&["apply", &format!("{undo}; {change}")]).await.succeeded();
        assert_eq!(db.dump().await, expected, "{undo}");
    }
}

#[tokio::test]
async fn a_script_that_leaves_an_interrupted_conversion_standing_does_not_repeat_it() {
    let db = Db::new(SMALL_TABLE).await;
    interrupt(&db, SCALE).await;
    db.run(&["apply", &format!("ALTER TABLE t ADD unrelated int; {SCALE}")]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "100");
}

#[tokio::test]
async fn another_logins_transform_does_not_make_an_interrupted_conversion_run_again() {
    let owned = "ALTER TABLE t OWNER TO app_owner; GRANT CREATE ON SCHEMA public TO app_owner";
    let later = ["apply", "ALTER TABLE t ALTER id TYPE bigint"];
    for point in ["validating", "completed"] {
        let db = Db::new(&format!("{SMALL_TABLE} {owned}")).await;
        interrupt(&db, SCALE).await;
        db.sql("SELECT recast.grant_access('app_owner', 'operator')").await;
        let failing = [("PGRECAST_FAILPOINT", &*format!("{point}:SIGKILL"))];
        Process::spawn(&db.url_as("app_owner"), &later, &failing).wait().await.was_killed();
        let outcomes = db.run(&["apply", "--json", SCALE]).await.json();
        assert!(outcomes[0]["notes"][0].as_str().unwrap().contains("not made again"), "{point}");
        assert_eq!(db.text(FIRST).await, "100", "{point}");
    }
}

#[tokio::test]
async fn a_script_that_replaces_its_own_table_goes_on_after_that() {
    for replace in ["ALTER TABLE t RENAME TO u", "CREATE TABLE u AS TABLE t; DROP TABLE t; CREATE TABLE t (n int)"] {
        let db = Db::new(SMALL_TABLE).await;
        let done = format!("{SCALE}; {replace}");
        let script = format!("{done}; BEGIN; UPDATE u SET n = n + 3; SET LOCAL ROLE app_reader; COMMIT");
        let point = format!("statement {}:SIGKILL", done.split(';').count());
        db.spawn_failing(&["apply", &script], &point).wait().await.was_killed();
        db.run(&["apply", &script]).await.succeeded();
        assert_eq!(db.text("SELECT n FROM u WHERE id = 1").await, "103", "{replace}");
    }
}

#[tokio::test]
async fn a_call_that_holds_or_detaches_has_had_its_answer() {
    for flag in ["--hold", "--detach"] {
        let db = Db::new(SMALL_TABLE).await;
        db.run(&["apply", flag, SCALE]).await.succeeded();
        db.run(&["cutover", "t"]).await.succeeded();
        db.run(&["apply", SCALE]).await.succeeded();
        assert_eq!(db.text(FIRST).await, "10000", "{flag}");
    }
}

#[tokio::test]
async fn an_interrupted_call_that_had_joined_is_not_repeated() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--hold", "--lease-ttl", "1s", SCALE]).await.succeeded();
    db.spawn_failing(&["apply", SCALE], "completed:SIGKILL").wait().await.was_killed();
    db.run(&["apply", SCALE]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "100");
}

#[tokio::test]
async fn an_interrupted_recipe_runs_again_only_if_it_was_undone() {
    const INDEXES: &str = "SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass AND NOT indisprimary";
    let (db, index) = (Db::new(SMALL_TABLE).await, "CREATE INDEX ON t (n)");
    interrupt(&db, index).await;
    db.run(&["apply", index]).await.succeeded();
    assert_eq!(db.text(INDEXES).await, "1");

    interrupt(&db, index).await;
    db.sql("DROP INDEX t_n_idx1").await;
    db.run(&["apply", index]).await.succeeded();
    assert_eq!(db.text(INDEXES).await, "2");
}

#[tokio::test]
async fn another_schemas_table_is_not_taken_for_done() {
    for sql in [SCALE.to_owned(), format!("{SCALE}; SELECT 1")] {
        let db = Db::new(&format!("{SMALL_TABLE} CREATE SCHEMA other; CREATE TABLE other.t AS TABLE t")).await;
        interrupt(&db, &sql).await;
        Process::spawn(&db.url, &["apply", &sql], &[("PGOPTIONS", "-c search_path=other")]).wait().await.succeeded();
        db.run(&["apply", &sql]).await.succeeded();
        assert_eq!(db.text(&format!("({FIRST}) || ' ' || (SELECT n FROM other.t WHERE id = 1)")).await, "100 100");
    }
}

#[tokio::test]
async fn a_script_goes_on_after_its_last_statement_that_was_done() {
    let db = Db::new(SMALL_TABLE).await;
    let script = format!(
        "UPDATE t SET n = n + 1; {SCALE}; UPDATE t SET n = n + 3; BEGIN READ ONLY; SELECT pg_advisory_xact_lock(7); COMMIT; {SCALE}"
    );
    interrupt(&db, &script).await;
    let mut gate = db.session("SELECT pg_advisory_lock(7)").await;
    let second = db.spawn(&["apply", &script]);
    db.until(&format!("({FIRST}) = 203")).await;
    second.signal(Signal::SIGINT);
    second.wait().await.failed(130, &["Interrupted"]);
    gate.sql("SELECT pg_advisory_unlock(7)").await;
    db.run(&["apply", &script]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "20300");
    assert!(db.is("NOT EXISTS (SELECT FROM recast.registry WHERE unreported)").await);
}

/// `fill` meets a full disk, and so does any record of an error while our space is still taken.
const FULL_DISK: &str = "
    CREATE SEQUENCE fills;
    CREATE FUNCTION fill(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
        IF n = 900 THEN PERFORM nextval('public.fills'); RAISE disk_full; END IF;
        RETURN n;
    END $$;
    CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF EXISTS (SELECT FROM pg_namespace WHERE nspname LIKE 'recast%new%') OR EXISTS (SELECT FROM pg_index WHERE NOT indisvalid)
        THEN RAISE disk_full; END IF;
        RETURN NEW;
    END $$;
    CREATE TRIGGER no_room BEFORE INSERT ON recast.event_log FOR EACH ROW WHEN (NEW.event = 'error') EXECUTE FUNCTION no_room()";

#[tokio::test]
async fn a_full_disk_ends_the_change_at_its_first_attempt() {
    for sql in ["ALTER TABLE t ALTER n TYPE bigint USING fill(n)", "CREATE INDEX ON t (fill(n))"] {
        let db = Db::new(SMALL_TABLE).await;
        db.client().await.locks().await.unwrap();
        db.sql(FULL_DISK).await;
        db.run(&["apply", sql]).await.failed(1, &["53100", "space back"]);
        assert_eq!(db.text("SELECT state || ' ' || nextval('fills') FROM recast.transforms").await, "failed 2");
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn a_cancel_frees_the_space_before_it_waits_for_the_table() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    db.sql("UPDATE t SET n = 0").await;
    let mut reader = db.session("BEGIN; SELECT FROM t").await;
    let cancel = db.spawn(&["cancel", "t"]);
    db.until_change("waiting_for LIKE '%holds a lock%'").await;
    let taken = "SELECT sum(pg_relation_size(oid)) FROM pg_class
                 WHERE relnamespace::regnamespace::text LIKE 'recast\\_%' AND (relname = 't' OR relname LIKE 'log\\_%')";
    assert_eq!(db.text(taken).await, "0");
    reader.sql("UPDATE t SET n = 1; COMMIT").await;
    cancel.wait().await.succeeded();
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_refused_login_leaves_the_copy_for_later() {
    let server = Sandbox::start("fsync = off").unwrap();
    let setup = "CREATE ROLE worker LOGIN; GRANT CREATE ON DATABASE postgres TO worker; ALTER TABLE t OWNER TO worker;
                 GRANT CREATE ON SCHEMA public TO worker";
    let db = Db::on(&server, &format!("{SMALL_TABLE} {setup}")).await;
    let as_worker = |arguments: &[&str]| Process::spawn(&server.url("worker", "postgres"), arguments, &[]);
    as_worker(&["apply", "--hold", WIDEN]).wait().await.succeeded();
    let mut reader = db.session("BEGIN; SELECT FROM t").await;
    let cutover = as_worker(&["cutover", "t"]);
    db.until_change("waiting_for LIKE '%holds a lock%'").await;
    // Its pool stays connected, so it could still fail the change.
    db.sql("ALTER ROLE worker NOLOGIN; UPDATE recast.registry SET failures = 10").await;
    db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'pgrecast worker'").await;
    cutover.wait().await.failed(1, &["28000", "unfinished"]);
    assert!(db.is("SELECT ending IS NULL AND finished_at IS NULL FROM recast.transforms").await);

    reader.sql("COMMIT; ALTER ROLE worker LOGIN").await;
    as_worker(&["resume", "t"]).wait().await.succeeded();
    assert!(db.is(IS_WIDE).await);
    assert_eq!(db.events("event = 'copying'").await, 1);
}

#[tokio::test]
async fn a_connection_that_goes_silent_is_given_up() {
    // The first two are a worker's, and the last is the pool's.
    let silenced = async |text: &'static str, fault: Fault| {
        let db = Db::new(SMALL_TABLE).await;
        let proxy = Proxy::to(&db.url).await;
        proxy.once(text, fault);
        Process::spawn(&proxy.url, &["apply", SCALE], &[]).wait().await.succeeded();
        assert_eq!((proxy.settled().await, db.text(FIRST).await.as_str()), (1, "100"));
    };
    tokio::join!(
        silenced("recast_rows = ROW_COUNT", Fault::Ignore),
        silenced("recast_rows = ROW_COUNT", Fault::Vanish),
        silenced("AS max_lag_seconds", Fault::Ignore)
    );
}

#[tokio::test]
async fn a_sender_that_never_replays_is_no_lagging_standby() {
    let server = Sandbox::start("fsync = off").unwrap();
    let (db, directory) = (Db::on(&server, SMALL_TABLE).await, tempfile::tempdir().unwrap());
    let mut receive = tokio::process::Command::new(sandbox::programs().unwrap().join("pg_receivewal"));
    receive.args(["--synchronous", "--dbname", &db.url, "--directory"]).arg(directory.path());
    let _receiver = Process::start(receive);
    crate::support::until("a lag", async || {
        db.sql("UPDATE t SET n = n WHERE id = 1").await;
        db.is("SELECT bool_or(replay_lag > '100 ms') FROM pg_stat_replication").await
    })
    .await;
    db.run(&["apply", WIDEN, "--max-lag", "50ms"]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
}

#[tokio::test]
async fn the_replica_role_leaves_no_claim() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", &format!("SET session_replication_role = replica; {SCALE}")]).await.succeeded();
    let replica = [("PGOPTIONS", "-c session_replication_role=replica")];
    Process::spawn(&db.url, &["apply", SCALE], &replica).wait().await.succeeded();
    assert_eq!(db.events("event = 'completed'").await, 2);
    assert!(db.is("NOT EXISTS (TABLE recast.claims)").await);
    db.run(&["uninstall"]).await.succeeded();
}

#[tokio::test]
async fn an_operator_is_told_who_must_upgrade_an_older_catalog() {
    let owned = "ALTER TABLE t OWNER TO app_owner; GRANT CREATE ON SCHEMA public TO app_owner";
    let db = Db::new(&format!("{SMALL_TABLE} {owned}")).await;
    install_version_4(&db).await;
    db.sql("SELECT recast.grant_access('app_owner', 'operator'), recast.grant_access('app_reader', 'status')").await;
    db.sql("ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app_reader").await;
    let run_as = async |role: &str, arguments: &[&str]| Process::spawn(&db.url_as(role), arguments, &[]).wait().await;
    run_as("app_owner", &["apply", SCALE]).await.failed(3, &["`pgrecast install`", "as role postgres"]);
    run_as("app_reader", &["status"]).await.failed(3, &["as role postgres"]);
    assert_eq!(db.text(VERSION).await, "4");

    db.run(&["status"]).await.succeeded();
    assert_ne!(db.text(VERSION).await, "4");
    let callable = |role: &str| {
        format!(
            "SELECT array_agg(DISTINCT has_function_privilege('{role}', oid, 'EXECUTE')) FROM pg_proc WHERE pronamespace = 'recast'::regnamespace"
        )
    };
    assert_eq!(db.text(&callable("app_owner")).await, "{t}");
    assert_eq!(db.text(&callable("app_reader")).await, "{f}");
    Session::open(&db.url_as("app_reader"), "SELECT ending, lock_timeout FROM recast.transforms").await;
    run_as("app_owner", &["apply", SCALE]).await.succeeded();
    assert_eq!(db.text(FIRST).await, "100");
}

#[tokio::test]
async fn a_schema_only_dump_of_any_version_restores_to_a_usable_database() {
    let (old, new) = (Db::new(SMALL_TABLE).await, Db::new(SMALL_TABLE).await);
    install_version_4(&old).await;
    new.run(&["apply", WIDEN]).await.succeeded();
    for source in [&old, &new] {
        let db = restore(source).await;
        assert_eq!(db.run(&["status", "--json"]).await.json(), serde_json::json!([]));
        assert_eq!(db.text(VERSION).await, new.text(VERSION).await);
        db.run(&["apply", "ALTER TABLE t ALTER id TYPE bigint"]).await.succeeded();
        db.run(&["uninstall"]).await.succeeded();
    }
    let db = restore(&new).await;
    db.sql("CREATE TYPE recast.version_9999 AS ()").await;
    db.run(&["status"]).await.failed(3, &["newer"]);
}

#[tokio::test]
async fn a_dump_from_any_state_takes_writes_and_changes_after_its_restore() {
    let readers =
        "CREATE VIEW v AS SELECT note FROM t; CREATE FUNCTION f() RETURNS bigint RETURN (SELECT count(*) FROM t)";
    let change = "ALTER TABLE t ALTER id TYPE bigint USING id * 2";
    for point in ["copying", "ready", "validating"] {
        let source = Db::new(&format!("{SMALL_TABLE} {readers}")).await;
        source.spawn_failing(&["apply", WIDEN], &format!("{point}:SIGKILL")).wait().await.was_killed();
        let db = restore(&source).await;
        db.sql("INSERT INTO t (n) VALUES (1), (2); UPDATE t SET n = 7; DELETE FROM t WHERE id = 2").await;
        db.run(&["plan", change]).await.succeeded();
        db.client().await.apply(change, &Options::new()).await.unwrap();
        assert_eq!(db.text("SELECT id || ' ' || n || ' ' || f() FROM t").await, "2 7 1", "{point}");
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn the_catalogs_functions_find_a_users_table_and_run_none_of_its_lookalikes() {
    let traps = "
        CREATE SCHEMA mine; ALTER TABLE t SET SCHEMA mine;
        CREATE FUNCTION mine.trap(uuid, uuid) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END';
        CREATE FUNCTION mine.trap(int, int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END';
        CREATE OPERATOR mine.= (FUNCTION = mine.trap, LEFTARG = uuid, RIGHTARG = uuid);
        CREATE OPERATOR mine.= (FUNCTION = mine.trap, LEFTARG = int, RIGHTARG = int);
        CREATE FUNCTION mine.unnest(smallint[]) RETURNS SETOF smallint LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END';
        CREATE FUNCTION mine.clock_timestamp() RETURNS timestamptz LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END'";
    let db = Db::new(&format!("{SMALL_TABLE} {traps}")).await;
    db.hold("ALTER TABLE mine.t ALTER n TYPE bigint").await;
    db.session(
        "SET search_path = mine, pg_catalog;
         SELECT recast.pause('t'); SELECT recast.resume('t'); SELECT recast.throttle('t', 5);
         SELECT recast.set_window('t', '01:00', '02:00'); SELECT recast.set_lock_timeout('t', '1.5 s');
         SELECT recast.cutover('t'); SELECT recast.cancel('t');
         SELECT recast.present(key, holder, token) FROM recast.lock_row('t', ARRAY['7'])",
    )
    .await;
    assert!(
        db.is(
            "SELECT (max_rate, lock_timeout, held, ending) = (5, '1.5 s', false, 'cancelled') FROM recast.transforms"
        )
        .await
    );
    // A procedure with a SET clause cannot commit, so those qualify their names instead.
    let unpinned = "SELECT array_agg(proname ORDER BY proname) FROM pg_proc
                    WHERE pronamespace = 'recast'::regnamespace AND prosqlbody IS NULL AND prokind = 'f'
                      AND (proconfig @> ARRAY['search_path=pg_catalog, pg_temp']) IS NOT TRUE";
    assert_eq!(db.text(unpinned).await, "{find_row,lock_row}");
}

#[tokio::test]
async fn a_table_lock_that_keeps_ending_is_given_up() {
    let db = Db::new(SMALL_TABLE).await;
    db.client().await.locks().await.unwrap();
    db.sql(
        "CREATE FUNCTION lapse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.expires_at := now(); RETURN NEW; END';
         CREATE TRIGGER lapse BEFORE INSERT OR UPDATE ON recast.mutex FOR EACH ROW EXECUTE FUNCTION lapse()",
    )
    .await;
    db.run(&["apply", WIDEN]).await.failed(1, &["42Z26", "--lease-ttl"]);
    assert_eq!(db.text("SELECT count(*) FROM recast.transforms").await, "0");
}

#[tokio::test]
async fn a_work_lease_that_is_too_short_is_lengthened() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--detach", "--lease-ttl", "500ms", WIDEN]).await.succeeded();
    db.sql(
        "CREATE FUNCTION lapse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.expires_at := now(); RETURN NEW; END';
         CREATE TRIGGER lapse BEFORE INSERT OR UPDATE ON recast.mutex
         FOR EACH ROW WHEN (NEW.expires_at < NEW.renewed_at + '1.5 s') EXECUTE FUNCTION lapse()",
    )
    .await;
    db.run(&["resume", "t"]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
}
