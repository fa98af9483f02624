//! `pgrecast run`, with psql and pgbench in the part of a framework.

use std::time::Duration;

use nix::sys::signal::Signal;

use crate::sandbox;
use crate::support::{Db, Ended, IS_WIDE, Process, WIDEN, folder, path};

pub const SETUP: &str = "CREATE TABLE t (id serial PRIMARY KEY, n int, note text);
    INSERT INTO t (n, note) SELECT g, 'row ' || g FROM generate_series(1, 30000) g;
    CREATE TABLE migrations (id serial, version int PRIMARY KEY, at timestamptz DEFAULT clock_timestamp());
    INSERT INTO migrations (version) VALUES (1)";
const SCALE: &str = "ALTER TABLE t ALTER n TYPE bigint USING n * 100";
const VERSIONS: &str = "SELECT string_agg(version::text, ',' ORDER BY version) FROM migrations";

fn program(name: &str) -> String {
    sandbox::programs().unwrap().join(name).display().to_string()
}

/// Each item is one message of psql's, or one of its own commands.
pub fn spawn(url: &str, flags: &[&str], script: &[&str], environment: &[(&str, &str)]) -> Process {
    let psql = format!("printf '%s\\n' \"$@\" | {} -XAt -v ON_ERROR_STOP=1 -v VERBOSITY=verbose", program("psql"));
    let script = Vec::from_iter(script.iter().map(|line| {
        if line.contains("\\gset") || line.starts_with('\\') { line.to_string() } else { format!("{line};") }
    }));
    let script = Vec::from_iter(script.iter().map(String::as_str));
    Process::spawn(
        url,
        &[&["run", "--lease-ttl", "1s"], flags, &["--", "sh", "-c", &psql, "sh"], &script].concat(),
        environment,
    )
}

pub async fn run(db: &Db, script: &[&str]) -> Ended {
    spawn(&db.url, &[], script, &[]).wait().await
}

async fn kinds(db: &Db) -> String {
    db.text("SELECT string_agg(kind, ',' ORDER BY created_at) FROM recast.transforms").await
}

#[tokio::test]
async fn a_transaction_reads_its_own_changes_and_becomes_one_transform() {
    let db = Db::new(SETUP).await;
    let out = run(
        &db,
        &[
            "SET TimeZone = 'Asia/Tokyo'",
            "BEGIN",
            "INSERT INTO migrations (version) VALUES (2) RETURNING id || ' ' || version",
            "ROLLBACK",
            "BEGIN",
            "INSERT INTO migrations (version) VALUES (2) RETURNING id, at",
            "SAVEPOINT s",
            WIDEN,
            "ALTER TABLE t DROP note",
            "ROLLBACK TO s",
            "ALTER TABLE t ADD day timestamptz",
            "UPDATE t SET day = '2030-01-01' WHERE n > 100",
            "SELECT count(*) + :ROW_COUNT AS version FROM information_schema.columns WHERE table_name = 't' \\gset",
            "INSERT INTO migrations (version) VALUES (:version)",
            "COMMIT",
        ],
    )
    .await
    .succeeded();
    assert!(out.contains("UPDATE 29900") && out.ends_with("COMMIT\n"), "{out}");
    assert!(
        out.contains(
            &db.session("SET TimeZone = 'Asia/Tokyo'")
                .await
                .text("SELECT id || '|' || at FROM migrations WHERE version = 2")
                .await
        )
    );
    assert_eq!((db.text(VERSIONS).await.as_str(), kinds(&db).await.as_str()), ("1,2,29904", "transform"));
    assert!(db.is("SELECT day = '2029-12-31 15:00Z' AND pg_typeof(n) = 'int'::regtype FROM t WHERE id = 101").await);
}

#[tokio::test]
async fn small_tables_need_no_catalog_and_an_error_keeps_its_sqlstate() {
    let db = Db::new(SETUP).await;
    let copy = "\\copy migrations (version) FROM PROGRAM 'echo 5'";
    run(&db, &["BEGIN", "ALTER TABLE migrations ALTER version TYPE bigint", copy, "COMMIT"]).await.succeeded();
    run(&db, &["INSERT INTO migrations (version) VALUES (6)\\; SELECT 1 / 0"]).await.failed(3, &["22012"]);
    assert!(db.is("to_regnamespace('recast') IS NULL").await);
    let failing = [
        "BEGIN",
        "ALTER TABLE t ALTER note TYPE int USING note::int",
        "INSERT INTO migrations (version) VALUES (7)",
        "COMMIT",
    ];
    run(&db, &failing).await.failed(3, &["22P02"]);
    assert_eq!(db.text(VERSIONS).await, "1,5");
}

#[tokio::test]
async fn no_answer_rests_on_the_empty_copy_of_a_big_table() {
    let function =
        "CREATE FUNCTION total() RETURNS bigint LANGUAGE sql AS 'SELECT sum(n) FROM t'; CREATE VIEW v AS TABLE t";
    let db = Db::new(&format!(
        "{SETUP}; {function}; CREATE TABLE child AS SELECT 1 AS id; ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t"
    ))
    .await;
    for read in [
        "SELECT total()\\; SELECT 1",
        "TABLE child",
        "UPDATE t SET n = 1 RETURNING id",
        "CREATE TABLE u AS SELECT id FROM t\\; SELECT max(id) FROM u",
        "INSERT INTO migrations (version) SELECT max(id) FROM v",
        "COPY t TO STDOUT",
        "SELECT pg_relation_size('t')",
    ] {
        run(&db, &["BEGIN", WIDEN, read, "COMMIT"]).await.failed(3, &["0A000"]);
    }
    let before =
        ["BEGIN", "SELECT n FROM t WHERE id = 1 FOR UPDATE", "UPDATE t SET n = 2 WHERE id = 1", WIDEN, "COMMIT"];
    run(&db, &before).await.failed(3, &["Split the migration"]);
    assert!(!db.is(IS_WIDE).await);
}

#[tokio::test]
async fn what_was_read_of_a_small_table_must_still_hold() {
    let db = Db::new(SETUP).await;
    let script = [
        "BEGIN",
        WIDEN,
        "SELECT max(version) + 1 AS next FROM migrations \\gset",
        "INSERT INTO migrations (version) VALUES (:next)",
        "COMMIT",
    ];
    let deploy = spawn(&db.url, &[], &script, &[("PGRECAST_FAILPOINT", "copying:SIGSTOP")]);
    deploy.frozen().await;
    db.sql("INSERT INTO migrations (version) VALUES (9)").await;
    deploy.signal(Signal::SIGCONT);
    deploy.wait().await.failed(3, &["40001"]);
    run(&db, &script).await.succeeded();
    assert_eq!(db.text(VERSIONS).await, "1,9,10");
}

#[tokio::test]
async fn prepared_statements_and_pipelines_follow_a_transaction_to_the_clone() {
    let db = Db::new(SETUP).await;
    let script = format!(
        "\\set v 2\n\\startpipeline\nINSERT INTO migrations (version) VALUES (:v);\n{SCALE};\nINSERT INTO migrations (version) VALUES (:v + 1);\n\\endpipeline\n\
         SELECT max(version) AS v FROM migrations \\gset\nINSERT INTO migrations (version) VALUES (:v + 1);\nCREATE INDEX ON t (n);"
    );
    let files = folder(&[("script", &script)]);
    let script = format!("{}/script", path(&files));
    db.run(&[
        "run",
        "--",
        &program("pgbench"),
        "--no-vacuum",
        "--transactions=1",
        "--protocol=extended",
        "--file",
        &script,
    ])
    .await
    .succeeded();
    assert_eq!((db.text(VERSIONS).await.as_str(), kinds(&db).await.as_str()), ("1,2,3,4", "transform,recipe"));
}

#[tokio::test]
async fn a_killed_deploy_converts_once_whether_or_not_it_had_recorded_the_migration() {
    let record = "INSERT INTO migrations (version) VALUES (2)";
    let ask = ["SELECT count(*) = 1 AS is_due FROM migrations \\gset", "\\if :is_due"];
    for steps in [
        &["BEGIN", SCALE, record, "COMMIT"][..],
        &["BEGIN", "ALTER TABLE t ADD m int", SCALE, "COMMIT", record],
        &[SCALE, record],
    ] {
        let (db, script) = (Db::new(SETUP).await, [&ask[..], steps, &["\\endif"]].concat());
        spawn(&db.url, &[], &script, &[("PGRECAST_FAILPOINT", "copying:SIGKILL")]).wait().await.was_killed();
        let (first, second) = (spawn(&db.url, &[], &script, &[]), spawn(&db.url, &[], &script, &[]));
        first.wait().await.succeeded();
        second.wait().await.succeeded();
        assert_eq!(
            (db.text(VERSIONS).await.as_str(), db.text("SELECT min(n) FROM t").await.as_str()),
            ("1,2", "100"),
            "{steps:?}"
        );
    }
}

#[tokio::test]
async fn a_clone_is_closed_to_others_and_goes_after_a_kill() {
    let server = sandbox::Sandbox::start("fsync = off").unwrap();
    let db = Db::on(&server, &format!("{SETUP}; CREATE ROLE stranger LOGIN; CREATE EXTENSION dblink")).await;
    let clone = "(SELECT datname FROM pg_database WHERE datname ^@ 'pgrecast_clone')";
    let deploy = spawn(
        &db.url,
        &[],
        &["BEGIN", WIDEN, "SELECT extname FROM pg_extension", "\\warn rehearsing", "SELECT pg_sleep(600)"],
        &[],
    );
    deploy.says("rehearsing").await;
    assert!(!db.is(&format!("has_database_privilege('stranger', {clone}, 'CONNECT')")).await);
    deploy.signal(Signal::SIGKILL);
    assert!(!deploy.wait().await.out.contains("dblink"));
    db.until(&format!("{clone} IS NULL")).await;
}

#[tokio::test]
async fn a_role_that_may_not_create_databases_gets_a_local_clone() {
    let db =
        Db::new(&format!("GRANT CREATE ON SCHEMA public TO app_owner; SET ROLE app_owner; {SETUP}; RESET ROLE")).await;
    spawn(&db.url_as("app_owner"), &[], &["BEGIN", WIDEN, "TABLE migrations", "COMMIT"], &[]).wait().await.succeeded();
    assert!(db.is(IS_WIDE).await);
}

#[tokio::test]
async fn code_that_blocks_a_big_table_is_stopped() {
    let db = Db::new(SETUP).await;
    let script = ["DO $$ BEGIN EXECUTE 'LOCK t'; PERFORM pg_sleep(600); END $$"];
    let ended = tokio::time::timeout(Duration::from_secs(120), run(&db, &script)).await.unwrap();
    ended.failed(2, &["cannot block the writers of"]);
}

#[tokio::test]
async fn a_dry_run_plans_and_denies_and_changes_nothing() {
    let db = Db::new(SETUP).await;
    let script = ["BEGIN", WIDEN, "INSERT INTO migrations (version) VALUES (2)", "COMMIT", "ALTER TABLE t DROP note"];
    let plans = spawn(&db.url, &["--dry-run", "--json", "--deny", "dml"], &script, &[]).wait().await.json();
    assert_eq!(
        Vec::from_iter(plans.as_array().unwrap().iter().map(|plan| plan["class"].as_str().unwrap())),
        ["direct", "transform", "direct", "direct"],
        "{plans}"
    );
    spawn(&db.url, &["--dry-run", "--deny", "drop"], &script, &[]).wait().await.failed(3, &["drop"]);
    assert!(!db.is(IS_WIDE).await && db.text(VERSIONS).await == "1");
}

#[tokio::test]
async fn only_the_command_gets_in_and_it_must_come() {
    let db = Db::new(SETUP).await;
    let psql = program("psql");
    db.run(&["run", "--", &psql, "-Xc", "SELECT 1", &db.url]).await.failed(1, &["did not connect through pgrecast"]);
    db.run(&["run", "--", "env", "PGPASSWORD=guess", &psql, "-Xc", "SELECT 1"])
        .await
        .failed(2, &["password authentication failed"]);
}

#[tokio::test]
async fn old_tables_are_kept_of_a_change_that_copies_them() {
    let db = Db::new(SETUP).await;
    spawn(&db.url, &["--keep-old", "1h"], &[WIDEN], &[])
        .wait()
        .await
        .failed(3, &["leave its migration in the history"]);
    let script = [
        "ALTER TABLE t ADD m int",
        "BEGIN",
        "TABLE migrations",
        WIDEN,
        "INSERT INTO migrations (version) VALUES (2)",
        "COMMIT",
    ];
    spawn(&db.url, &["--keep-old", "1h"], &script, &[]).wait().await.succeeded();
    db.run(&["revert", "t"]).await.succeeded();
    assert!(!db.is(IS_WIDE).await && db.text(VERSIONS).await == "1");
}

#[tokio::test]
async fn a_migration_is_detached_only_with_its_record_and_nothing_passes_it() {
    let db = Db::new(SETUP).await;
    spawn(&db.url, &["--detach"], &[SCALE], &[]).wait().await.failed(3, &["must see its result"]);
    let script = ["BEGIN", SCALE, "INSERT INTO migrations (version) VALUES (2)", "COMMIT", "ALTER TABLE t ADD m int"];
    for _ in 0..2 {
        spawn(&db.url, &["--detach"], &script, &[]).wait().await.failed(4, &["once"]);
    }
    assert_eq!((db.text(VERSIONS).await.as_str(), kinds(&db).await.as_str()), ("1", "transform"));
    db.run(&["resume", "t"]).await.succeeded();
    spawn(&db.url, &["--detach"], &script[4..], &[]).wait().await.succeeded();
    assert_eq!(
        (db.text(VERSIONS).await.as_str(), db.text("SELECT (min(n), count(m)) FROM t").await.as_str()),
        ("1,2", "(100,0)")
    );
}

#[tokio::test]
async fn the_name_of_a_temporary_table_never_comes_to_mean_a_real_one() {
    let db = Db::new(SETUP).await;
    let (hide, delete) = ("CREATE TEMP TABLE migrations (n int)", "DELETE FROM migrations");
    for script in [
        &[hide, "BEGIN", WIDEN, delete, "COMMIT"][..],
        &["BEGIN", WIDEN, hide, "COMMIT", delete],
        &["CREATE TEMP TABLE t (note text)", "ALTER TABLE t DROP note"],
        &["CREATE TEMP TABLE few (n int)", "BEGIN", WIDEN, "DROP TABLE IF EXISTS few", "COMMIT"],
    ] {
        run(&db, script).await.failed(3, &["temporary object"]);
    }
    assert!(db.text(VERSIONS).await == "1" && db.is("SELECT count(note) > 0 FROM t").await && !db.is(IS_WIDE).await);
    run(&db, &["CREATE TEMP TABLE few (n int)", "BEGIN", WIDEN, "COMMIT", "TABLE few"]).await.succeeded();
}

#[tokio::test]
async fn a_clone_answers_to_the_real_name() {
    let db = Db::new(&format!("{SETUP}; CREATE TABLE seen (name text, columns int)")).await;
    let name = db.text("SELECT current_database()").await;
    let count = format!(
        "SELECT lower(upper(current_database())) AS name, count(*) FROM information_schema.columns c
         WHERE c.table_catalog::text ILIKE '{name}' AND table_name = 't' \\gset"
    );
    run(&db, &["BEGIN", WIDEN, &count, "INSERT INTO seen VALUES (:'name', :count)", "COMMIT"]).await.succeeded();
    assert_eq!(db.text("SELECT name || columns FROM seen").await, format!("{name}3"));
}

#[tokio::test]
async fn a_clone_finds_a_table_by_a_name_that_begins_with_the_database() {
    let db = Db::new(SETUP).await;
    let look = r#"SELECT ('"' || table_catalog || '"."' || table_schema || '"."' || table_name || '"')::"regclass"::text,
            CAST(format('%I.%I.%I', udt_catalog, udt_schema, udt_name) AS pg_catalog.regtype),
            to_regclass(current_database() || '.public.t'),
            (SELECT 'public.t' WHERE current_database() = table_catalog)::regclass
        FROM information_schema.columns WHERE table_name = 't' AND column_name = 'n'"#;
    let through = run(&db, &["BEGIN", WIDEN, look, "COMMIT"]).await.succeeded();
    assert!(through.contains("t|bigint|t|t"), "{through}");
}

#[tokio::test]
async fn a_dry_run_changes_nothing_that_all_databases_share() {
    let db = Db::new(SETUP).await;
    let alter = format!("ALTER DATABASE {} SET work_mem = '7MB'", db.text("SELECT current_database()").await);
    let hidden = format!("DO $$ BEGIN {alter}; END $$");
    for script in [&[alter.as_str()][..], &["BEGIN", &hidden, "COMMIT"], &["DO 'BEGIN COMMIT; END'"]] {
        spawn(&db.url, &["--dry-run"], script, &[]).wait().await.failed(3, &["--scratch-url"]);
    }
    spawn(&db.url, &["--dry-run", "--scratch-url", &db.url], &[&alter], &[])
        .wait()
        .await
        .failed(3, &["another server"]);
    assert!(!db.is("EXISTS (SELECT FROM pg_db_role_setting WHERE 'work_mem=7MB' = ANY (setconfig))").await);
}

#[tokio::test]
async fn a_clone_has_the_real_owners_and_grants_or_says_that_it_lacks_them() {
    let rights = "ALTER TABLE t OWNER TO app_owner; GRANT SELECT ON t TO app_reader; CREATE TABLE seen (fact text);
        GRANT ALL ON seen TO app_owner; GRANT CREATE ON SCHEMA public TO app_owner";
    let (db, elsewhere) = (Db::new(&format!("{SETUP}; {rights}")).await, sandbox::Sandbox::start("").unwrap());
    let look =
        "SELECT concat_ws(' ', current_user, tableowner, has_table_privilege('app_reader', 't', 'SELECT')) AS fact
        FROM pg_tables WHERE tablename = 't' \\gset";
    let script = ["BEGIN", "SET LOCAL ROLE app_owner", WIDEN, look, "INSERT INTO seen VALUES (:'fact')", "COMMIT"];
    let scratch = ["--scratch-url", &elsewhere.url("postgres", "postgres")];
    spawn(&db.url, &scratch, &["BEGIN", WIDEN, look], &[]).wait().await.failed(3, &["roles, owners or grants"]);
    spawn(&db.url, &scratch, &["BEGIN", WIDEN, "SET ROLE app_owner"], &[]).wait().await.failed(3, &["roles, owners"]);
    run(&db, &script).await.succeeded();
    assert_eq!(db.text("TABLE seen").await, "app_owner app_owner t");
}

#[tokio::test]
async fn an_id_that_follows_a_rollback_to_a_savepoint_is_the_real_one() {
    let db = Db::new(SETUP).await;
    let insert = "INSERT INTO migrations (version) VALUES (2) RETURNING id";
    let out = run(&db, &["BEGIN", WIDEN, "SAVEPOINT s", insert, "ROLLBACK TO s", insert, "COMMIT"]).await.succeeded();
    let id = db.text("SELECT id FROM migrations WHERE version = 2").await;
    assert!(out.ends_with(&format!("{id}\nINSERT 0 1\nCOMMIT\n")), "{out}");
}

#[tokio::test]
async fn a_change_that_would_block_does_not_go_without_its_old_tables() {
    let db = Db::new(SETUP).await;
    let script =
        ["BEGIN", "INSERT INTO t (n) VALUES (1)", SCALE, "INSERT INTO migrations (version) VALUES (2)", "COMMIT"];
    spawn(&db.url, &["--allow-blocking", "--keep-old", "1h"], &script, &[]).wait().await.failed(3, &["--keep-old out"]);
    assert_eq!(db.text(VERSIONS).await, "1");
}
