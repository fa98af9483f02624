//! What runs as written, and the limits that planning keeps to.

use nix::sys::signal::Signal;

use crate::sandbox::Sandbox;
use crate::support::{Db, IS_WIDE, Process, SMALL_TABLE, WIDEN, assert_same};

/// It is never analysed, so only its real size shows that it is big.
const BIG_TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, n int) WITH (autovacuum_enabled = off);
    INSERT INTO t SELECT g, g FROM generate_series(1, 40000) g;";
const SLEEPER: &str = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
const REFUSAL: &str = "cannot block the writers of public.t";

#[tokio::test]
async fn nothing_that_runs_as_written_holds_a_big_table() {
    let setup = format!(
        "{BIG_TABLE} CREATE TABLE log (n int);
         CREATE FUNCTION hold() RETURNS void LANGUAGE plpgsql AS 'BEGIN LOCK t IN SHARE MODE; PERFORM pg_sleep(600); END';
         CREATE PROCEDURE stubborn() LANGUAGE plpgsql AS 'BEGIN {WIDEN};
             LOOP BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END';
         CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM hold(); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON log INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late();"
    );
    let many = format!("BEGIN; ALTER TABLE t ADD c int; {} COMMIT", "SELECT pg_sleep(0.1);".repeat(100));
    let refuse = async |(sql, lock): (&str, &str)| {
        let db = Db::new(&setup).await;
        let before = db.dump().await;
        db.run(&["apply", sql]).await.failed(3, &[REFUSAL, lock, "--allow-blocking"]);
        assert_same(&before, &db.dump().await);
        assert_eq!(db.text("SELECT count(*) FROM log").await, "0");
    };
    let cases = [
        ("DO $$ BEGIN ALTER TABLE t ALTER n TYPE bigint; PERFORM pg_sleep(600); END $$", "ACCESS EXCLUSIVE lock"),
        ("SELECT hold()", "SHARE lock"),
        ("CALL stubborn()", "ACCESS EXCLUSIVE lock"),
        ("INSERT INTO log VALUES (1)", "SHARE lock"),
        (&many, "ACCESS EXCLUSIVE lock"),
    ];
    for case in cases {
        refuse(case).await;
    }
}

#[tokio::test]
async fn a_stopped_migration_file_is_not_recorded() {
    let (db, folder) = (Db::new(BIG_TABLE).await, tempfile::tempdir().unwrap());
    let before = db.dump().await;
    std::fs::write(folder.path().join("1_slow.sql"), "ALTER TABLE t ADD c int; SELECT pg_sleep(2)").unwrap();
    let folder = folder.path().to_str().unwrap();
    db.run(&["migrate", folder]).await.failed(3, &[REFUSAL]);
    assert_same(&before, &db.dump().await);
    db.run(&["migrate", folder, "--allow-blocking"]).await.succeeded();
    assert_eq!(db.text("SELECT count(c) FROM t").await, "0");
}

#[tokio::test]
async fn a_tree_counts_as_a_whole_and_small_or_new_tables_do_not_count() {
    let db = Db::new(
        "CREATE TABLE tree (id int) PARTITION BY HASH (id); CREATE TABLE small (id int);
         CREATE TABLE a PARTITION OF tree FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE b PARTITION OF tree FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO tree SELECT generate_series(1, 40000)",
    )
    .await;
    assert!(db.is("pg_table_size('a') < 2 ^ 20").await);
    db.run(&["apply", "DO $$ BEGIN LOCK a; PERFORM pg_sleep(600); END $$"]).await.failed(3, &["writers of public.a"]);
    let harmless = "DO $$ BEGIN LOCK small; CREATE TABLE new AS TABLE tree; PERFORM pg_sleep(1.5); END $$";
    db.run(&["apply", harmless]).await.succeeded();

    let grown = "INSERT INTO small TABLE tree; DO $$ BEGIN LOCK small; PERFORM pg_sleep(600); END $$";
    db.run(&["apply", grown]).await.failed(1, &["writers of public.small", "have been applied"]);
}

#[tokio::test]
async fn row_locks_count_only_while_a_writer_waits() {
    let db = Db::new(BIG_TABLE).await;
    db.run(&["apply", "BEGIN; UPDATE t SET n = 1; SELECT pg_sleep(1.5); COMMIT"]).await.succeeded();

    let apply = db.spawn(&["apply", "BEGIN; UPDATE t SET n = 2; SELECT pg_sleep(600); COMMIT"]);
    db.until(&format!("EXISTS ({SLEEPER})")).await;
    db.sql("UPDATE t SET n = n - 1 WHERE id = 1").await;
    apply.wait().await.failed(3, &[REFUSAL, "row lock"]);
    assert_eq!(db.text("SELECT sum(n) FROM t").await, "39999");
}

#[tokio::test]
async fn the_guard_holds_while_the_process_is_frozen() {
    let db = Db::new(&format!("{BIG_TABLE} ALTER TABLE t OWNER TO app_owner")).await;
    let sql = format!("DO $$ BEGIN {WIDEN}; PERFORM pg_sleep(600); END $$");
    let apply = Process::spawn(&db.url_as("app_owner"), &["apply", &sql], &[]);
    db.until(&format!("EXISTS ({SLEEPER})")).await;
    apply.signal(Signal::SIGSTOP);
    db.until(&format!("NOT EXISTS ({SLEEPER})")).await;
    db.sql("UPDATE t SET n = 0 WHERE id = 1").await;
    apply.signal(Signal::SIGCONT);
    apply.wait().await.failed(3, &[REFUSAL]);
    assert!(!db.is(IS_WIDE).await);
}

#[tokio::test]
async fn a_statement_does_not_outlive_its_guard() {
    let db = Db::new(BIG_TABLE).await;
    let apply = db.spawn(&["apply", "DO $$ BEGIN DELETE FROM t; PERFORM pg_sleep(600); END $$"]);
    db.until(&format!("EXISTS ({SLEEPER})")).await;
    db.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND application_name = 'pgrecast guard'",
    )
    .await;
    apply.wait().await.failed(1, &["could not watch", "rolled back"]);
    db.until(&format!("NOT EXISTS ({SLEEPER})")).await;
    assert_eq!(db.text("SELECT count(*) FROM t").await, "40000");
}

#[tokio::test]
async fn what_has_committed_by_itself_is_not_called_refused() {
    let db = Db::new(BIG_TABLE).await;
    let batches = "DO $$ BEGIN FOR i IN 1..15 LOOP LOCK t; PERFORM pg_sleep(0.1); COMMIT; END LOOP; END $$";
    db.run(&["apply", batches]).await.succeeded();
    let sql = "DO $$ BEGIN DELETE FROM t WHERE id = 1; COMMIT; LOCK t; PERFORM pg_sleep(600); END $$";
    db.run(&["apply", sql]).await.failed(1, &[REFUSAL, "what it had committed stays"]);
    assert_eq!(db.text("SELECT count(*) FROM t").await, "39999");
}

#[tokio::test]
async fn only_work_that_has_written_little_is_tried_again() {
    let db = Db::new(&format!("{BIG_TABLE} CREATE SEQUENCE calls")).await;
    let mut holder = db.session("BEGIN; SELECT FROM t WHERE id = 40000 FOR UPDATE").await;
    db.run(&["apply", "UPDATE t SET n = nextval('calls')"]).await.failed(4, &["55P03", "39999 rows"]);
    assert_eq!(db.text("SELECT last_value FROM calls").await, "40000");

    let apply = db.spawn(&["apply", "UPDATE t SET n = 0 * nextval('calls') WHERE id = 40000"]);
    db.until("SELECT last_value > 40002 FROM calls").await;
    holder.sql("COMMIT").await;
    apply.wait().await.succeeded();
    assert_eq!(db.text("SELECT n FROM t WHERE id = 40000").await, "0");
}

#[tokio::test]
async fn code_that_commits_by_itself_does_its_first_part_once() {
    let body = "BEGIN UPDATE t SET n = nextval('calls'); COMMIT; END";
    let db = Db::new(&format!(
        "{BIG_TABLE} CREATE SEQUENCE calls; CREATE PROCEDURE fill() LANGUAGE plpgsql AS $x$ {body} $x$"
    ))
    .await;
    db.run(&["apply", &format!("DO $x$ {body} $x$; CALL public.fill()")]).await.succeeded();
    assert_eq!(db.text("SELECT last_value FROM calls").await, "80000");
}

#[tokio::test]
async fn a_script_sees_what_its_queries_make() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE FUNCTION run(sql text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE sql; END'"
    ))
    .await;
    for script in [
        "SELECT run('CREATE TABLE a (n int)'); CREATE INDEX made_a ON a (n)",
        "SELECT run('ALTER TABLE t ADD b int'); CREATE INDEX made_b ON t (b)",
        "SELECT n INTO c FROM t; CREATE INDEX made_c ON c (n)",
        "BEGIN; SELECT run('CREATE TABLE d (n int)'); CREATE INDEX made_d ON d (n); COMMIT",
    ] {
        db.run(&["apply", script]).await.succeeded();
    }
    assert_eq!(db.text("SELECT count(*) FROM pg_class WHERE relname LIKE 'made\\_%'").await, "4");

    db.run(&["apply", "UPDATE t SET n = 0; CREATE INDEX ON t (misspelt)"]).await.failed(1, &["42703"]);
    assert_eq!(db.text("SELECT min(n) FROM t").await, "1");
}

#[tokio::test]
async fn views_are_rebuilt_in_scripts_and_migrations_and_the_hint_lists_them_all() {
    let setup = format!(
        "{SMALL_TABLE} CREATE VIEW v AS SELECT n FROM t;
         CREATE MATERIALIZED VIEW m AS TABLE v; CREATE MATERIALIZED VIEW nested AS TABLE m"
    );
    let (script, folder) = (format!("{WIDEN}; CREATE INDEX made ON t (n)"), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("1_widen.sql"), &script).unwrap();
    for [verb, input] in [["apply", &script], ["migrate", folder.path().to_str().unwrap()]] {
        let db = Db::new(&setup).await;
        db.run(&["plan", WIDEN]).await.failed(1, &["view public.v", "view public.m", "view public.nested"]);
        db.run(&[verb, input, "--rebuild-views"]).await.succeeded();
        assert_eq!(db.text("SELECT pg_typeof(n) FROM nested LIMIT 1").await, "bigint");
        assert!(db.is("to_regclass('made') IS NOT NULL").await);
    }
}

#[tokio::test]
async fn a_script_is_rid_only_of_the_obstacles_that_it_drops() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE MATERIALIZED VIEW ids AS SELECT id FROM t; CREATE SCHEMA other; CREATE TABLE other.ids ();
         CREATE TABLE report (); CREATE TABLE w (n int); CREATE MATERIALIZED VIEW report_of_w AS TABLE w"
    ))
    .await;
    db.run(&["plan", &format!("DROP TABLE other.ids; {WIDEN}")]).await.failed(3, &["public.ids"]);
    db.run(&["plan", "DROP TABLE report; VACUUM FULL w"]).await.failed(3, &["report_of_w"]);
    db.run(&["apply", "DROP MATERIALIZED VIEW report_of_w; VACUUM FULL w"]).await.succeeded();
    db.run(&["apply", &format!("DROP MATERIALIZED VIEW ids; {WIDEN}")]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
}

#[tokio::test]
async fn what_a_copy_cannot_carry_is_refused_by_name() {
    let columns: Vec<String> = (1..=1600).map(|number| format!("c{number} smallint")).collect();
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE FUNCTION f(t) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1.id';
         CREATE INDEX by_row ON t (f(t)); CREATE TABLE wide ({})",
        columns.join(", ")
    ))
    .await;
    db.run(&["plan", WIDEN]).await.failed(3, &["index public.by_row", "function of the table's row type"]);
    let retype = "ALTER TABLE wide ALTER c2 TYPE int";
    db.run(&["plan", retype]).await.failed(3, &["table public.wide has 1600 columns"]);
    db.sql("ALTER TABLE wide ADD PRIMARY KEY (c1)").await;
    db.run(&["plan", retype]).await.succeeded();
}

#[tokio::test]
async fn many_tables_stay_within_the_lock_table() {
    let settings = "fsync = off\nmax_locks_per_transaction = 10\nmax_connections = 20\nmax_wal_senders = 0";
    let server = Sandbox::start(settings).unwrap();
    let db = Db::on(&server, "CREATE TABLE t (id int, n int, note text) PARTITION BY LIST (id)").await;
    let mut script = String::new();
    for number in 0..150 {
        db.sql(&format!("CREATE TABLE t{number} PARTITION OF t FOR VALUES IN ({number})")).await;
        db.sql(&format!("CREATE TABLE u{number} (id int PRIMARY KEY, note text)")).await;
        script += &format!("ALTER TABLE u{number} RENAME note TO c;");
    }
    for verb in ["plan", "apply"] {
        db.run(&[verb, WIDEN]).await.failed(3, &["151 tables", "max_locks_per_transaction to"]);
    }
    db.run(&["apply", "ALTER TABLE t ALTER n SET DEFAULT 1; ALTER TABLE t ADD m int"]).await.succeeded();
    db.run(&["apply", &script]).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM pg_attribute WHERE attname IN ('c', 'm')").await, "301");
    assert!(!std::fs::read_to_string(server.directory.join("log")).unwrap().contains("out of shared memory"));
}
