//! A transaction's statements keep their order, and its new objects are seen by all who would see them after plain DDL.

use crate::sandbox::Sandbox;
use crate::support::{Db, SMALL_TABLE, WIDEN, assert_same};

const CONVERT: &str = "ALTER TABLE t ALTER n TYPE bigint USING n * 100";
const PURGE: &str = "DELETE FROM t WHERE n > 500; ALTER TABLE t ADD CHECK (n <= 500)";
const NUMBER: &str = "ALTER TABLE t ADD no bigint DEFAULT nextval('s')";
const LOOKUP: &str = "CREATE TABLE tags (id int PRIMARY KEY); INSERT INTO tags VALUES (1);
    ALTER TABLE t ADD tag int DEFAULT 1 REFERENCES tags, ALTER n TYPE bigint";
const OBJECTS: &str =
    "CREATE SEQUENCE s; CREATE TABLE attic (LIKE t); CREATE TABLE rate (r int); INSERT INTO rate VALUES (2);
    CREATE DOMAIN numbered AS bigint DEFAULT nextval('s'); CREATE TABLE tickets (id bigint DEFAULT nextval('s'));
    CREATE FUNCTION fix() RETURNS void LANGUAGE sql AS 'UPDATE t SET n = 5 WHERE id = 1';
    CREATE FUNCTION current_rate() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT r FROM generate_series(1, 1), rate';
    CREATE FUNCTION converted(n int) RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN n * current_rate(); END';
    CREATE FUNCTION dynamic(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'SELECT 1' INTO n; RETURN n; END $$;
    CREATE FUNCTION twice(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN n * 2; END';
    CREATE FUNCTION forgiving(x text) RETURNS text LANGUAGE plpgsql
        AS 'BEGIN RETURN helper(x); EXCEPTION WHEN OTHERS THEN RETURN NULL; END';
    CREATE OPERATOR ## (RIGHTARG = int, FUNCTION = converted);
    CREATE VIEW front AS SELECT 1 AS n;
    CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM fix(); RETURN NEW; END';
    CREATE TRIGGER pass_on INSTEAD OF INSERT ON front FOR EACH ROW EXECUTE FUNCTION pass_on();";

fn block(body: &str) -> String {
    format!("BEGIN; {body}; COMMIT")
}

async fn assert_refused(db: &Db, sql: &str, cause: &str) {
    let ended = db.run(&["apply", "--assume-large", sql]).await;
    assert!(ended.status == Some(3) && ended.err.contains(cause), "{sql}\nshould be refused for: {cause}\n{ended:?}");
}

#[tokio::test]
async fn a_statement_waits_for_the_swap_only_if_its_effects_are_known_and_apart() {
    let db = Db::new(&format!("{SMALL_TABLE} {OBJECTS}")).await;
    let before = db.dump().await;
    let new_trigger = "CREATE TABLE u (n int); CREATE TRIGGER g AFTER INSERT ON u EXECUTE FUNCTION pass_on()";
    for (first, slow, cause) in [
        ("DO 'BEGIN PERFORM fix(); END'", CONVERT, "calls function fix"),
        ("DO 'BEGIN NOTIFY ready; END'", "ALTER TABLE t ADD CHECK (n > 0)", "effects that pgrecast does not know"),
        ("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC", LOOKUP, "sets the privileges"),
        ("SELECT fix()", CONVERT, "calls function fix, which runs UPDATE"),
        ("SELECT query_to_xml('TABLE ' || chr(116), true, true, '')", CONVERT, "calls function query_to_xml"),
        ("INSERT INTO front VALUES (1)", CONVERT, "writes to front through a trigger"),
        (&format!("{new_trigger}; INSERT INTO u VALUES (1)"), CONVERT, "writes to u through a trigger"),
        ("CREATE TABLE saved AS TABLE t", PURGE, "CREATE TABLE saved"),
        ("SELECT setval('s', 9)", NUMBER, "uses a sequence"),
        ("SELECT setval('s', 9)", "ALTER TABLE t ADD no numbered", "uses a sequence"),
        ("ALTER SEQUENCE s RESTART WITH 9", NUMBER, "uses a sequence"),
        ("INSERT INTO tickets DEFAULT VALUES", NUMBER, "uses a sequence"),
        (
            "UPDATE rate SET r = 3",
            &format!("ALTER TABLE t ADD r int DEFAULT current_rate(); {WIDEN}"),
            "reads table public.rate, which the copy changes",
        ),
    ] {
        assert_refused(&db, &block(&format!("{first}; {slow}")), cause).await;
    }
    assert_same(&before, &db.dump().await);
    assert_eq!(db.text("SELECT sum(n) FROM t").await, "500500");
}

#[tokio::test]
async fn statements_that_are_apart_or_come_last_still_run_in_one_transform() {
    let setup = format!("{SMALL_TABLE} {OBJECTS}");
    let (db, plain) = (Db::new(&setup).await, Db::new(&setup).await);
    let sql = block(&format!(
        "DO 'BEGIN CREATE TYPE mood AS ENUM (); EXCEPTION WHEN duplicate_object THEN NULL; END'; DROP SCHEMA IF EXISTS gone;
         ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;
         SELECT setval('s', 9); INSERT INTO tickets DEFAULT VALUES; UPDATE rate SET r = twice(r); {CONVERT}; SELECT fix()"
    ));
    db.run(&["apply", "--assume-large", &sql]).await.succeeded();
    plain.sql(&sql).await;
    let state = "SELECT (sum(n), (TABLE rate), (TABLE tickets)) FROM t";
    assert_eq!(db.text(state).await, plain.text(state).await);
    assert_eq!(db.text("SELECT kind FROM recast.transforms").await, "transform");
}

#[tokio::test]
async fn a_name_that_spells_a_keyword_changes_no_decision() {
    let setup = format!(
        "{SMALL_TABLE} ALTER TABLE t ADD rename int, ADD trigger int, ADD transaction int;
         CREATE TABLE temp (id int); CREATE SCHEMA cascade"
    );
    for body in [
        format!("DROP SCHEMA cascade; {CONVERT}"),
        format!("UPDATE t SET transaction = 1 WHERE id = 1; {WIDEN}"),
        format!("ALTER TABLE temp ADD rule int; INSERT INTO temp VALUES (1); {CONVERT}"),
        format!("ALTER TABLE t RENAME COLUMN rename TO exclude; ALTER TABLE t ALTER trigger TYPE text; {CONVERT}"),
    ] {
        let (db, plain) = (Db::new(&setup).await, Db::new(&setup).await);
        db.run(&["apply", "--assume-large", &block(&body)]).await.succeeded();
        plain.sql(&block(&body)).await;
        assert_same(&plain.dump().await, &db.dump().await);
        let rows = "SELECT string_agg(t::text, '' ORDER BY id) FROM t";
        assert_eq!(db.text(rows).await, plain.text(rows).await, "{body}");
        assert_eq!(db.text("SELECT kind FROM recast.transforms").await, "transform", "{body}");
    }
}

#[tokio::test]
async fn a_conversion_may_do_no_more_than_read_tables() {
    let db = Db::new(&format!("{SMALL_TABLE} {OBJECTS}")).await;
    for (sql, cause) in [
        ("ALTER TABLE t ALTER n TYPE bigint USING dynamic(n)", "dynamic, which runs EXECUTE"),
        ("ALTER TABLE t ALTER n TYPE bytea USING lo_get(n)", "lo_get"),
    ] {
        assert_refused(&db, sql, cause).await;
    }
    db.run(&["apply", "ALTER TABLE t ALTER n TYPE bigint USING twice(n), ADD r int DEFAULT current_rate()"])
        .await
        .succeeded();
    assert_eq!(db.text("SELECT (sum(n), sum(r)) FROM t").await, "(1001000,2000)");
    let client = db.hold("ALTER TABLE t ALTER n TYPE numeric USING ## n::int").await;
    db.sql("UPDATE rate SET r = 3").await;
    client.cutover("t", &pgrecast::Options::new()).await.unwrap();
    assert_eq!(db.text("SELECT sum(n) FROM t").await, "3003000");
}

#[tokio::test]
async fn a_function_never_runs_before_what_it_looks_for_is_there() {
    let db = Db::new(&format!("{SMALL_TABLE} {OBJECTS}")).await;
    let helper = "CREATE FUNCTION helper(x text) RETURNS text RETURN upper(x)";
    let using = |expression: &str| format!("ALTER TABLE t ALTER note TYPE varchar(20) USING {expression}");
    let temporary = "CREATE FUNCTION pg_temp.f(x text) RETURNS text RETURN upper(x)";
    for (sql, cause) in [
        (
            block(&format!("{helper}; {}; REVOKE ALL ON FUNCTION helper FROM PUBLIC", using("forgiving(note)"))),
            "looks for helper",
        ),
        (block(&format!("{temporary}; {}", using("pg_temp.f(note)"))), "temporary object"),
        (format!("{temporary}; {}", using("pg_temp.f(note)")), "temporary object"),
    ] {
        assert_refused(&db, &sql, cause).await;
    }
    db.run(&["apply", "--assume-large", &block(&format!("{helper}; {}", using("forgiving(note)")))]).await.succeeded();
    assert_eq!(db.text("SELECT note FROM t WHERE id = 1").await, "ROW 1");
}

#[tokio::test]
async fn a_new_table_does_not_slip_past_an_event_trigger_that_acts_on_it() {
    let trigger = |action: &str| {
        format!(
            "CREATE OR REPLACE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE name text; BEGIN
             FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
                         WHERE object_type = 'table' AND schema_name = 'public' LOOP {action}; END LOOP; END $$;"
        )
    };
    let db = Db::new(&format!(
        "{SMALL_TABLE} {} CREATE EVENT TRIGGER watch ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION watch()",
        trigger("EXECUTE 'ALTER TABLE ' || name || ' ENABLE ROW LEVEL SECURITY'")
    ))
    .await;
    db.run(&["apply", "--keep-old", "1h", &block(LOOKUP)]).await.failed(3, &["event trigger watch"]);
    db.run(&["apply", "--assume-large", &block(LOOKUP)]).await.succeeded();
    assert!(db.is("SELECT relrowsecurity FROM pg_class WHERE oid = 'tags'::regclass").await);

    // A trigger that changes nothing is no reason to show a new table before the cutover.
    db.sql(&format!("ALTER TABLE t DROP tag, ALTER n TYPE int; DROP TABLE tags; {}", trigger("NOTIFY schema_changed")))
        .await;
    db.run(&["apply", "--hold", &block(LOOKUP)]).await.succeeded();
    assert!(db.is("to_regclass('tags') IS NULL").await);
    db.sql("CREATE EVENT TRIGGER later ON ddl_command_end EXECUTE FUNCTION watch()").await;
    db.run(&["cutover", "t"]).await.failed(1, &["event trigger later"]);
}

#[tokio::test]
async fn no_row_is_written_behind_the_back_of_a_logical_reader() {
    let server = Sandbox::start("fsync = off\nwal_level = logical").unwrap();
    let db =
        Db::on(&server, &format!("{SMALL_TABLE} CREATE TABLE u (n int); CREATE PUBLICATION feed FOR TABLE u")).await;
    let fill = block("ALTER TABLE t ADD c int; UPDATE t SET c = n * 2");
    let note = "does not reach the subscribers of publication feed";
    assert!(db.run(&["plan", "ALTER TABLE u ALTER n TYPE bigint USING n * 2"]).await.succeeded().contains(note));
    assert!(!db.run(&["plan", "VACUUM FULL u"]).await.succeeded().contains(note));

    db.run(&["apply", "--hold", &fill]).await.succeeded();
    db.sql("SELECT pg_create_logical_replication_slot('reader', 'test_decoding')").await;
    db.run(&["cutover", "t"]).await.failed(1, &["logical slot reader"]);
    assert_refused(&db, &fill, "logical slot reader").await;
    db.run(&["apply", "--assume-large", &block(LOOKUP)]).await.succeeded();
    let sent = "SELECT count(*) FROM pg_logical_slot_get_changes('reader', NULL, NULL) WHERE data ^@ 'table public.tags: INSERT'";
    assert_eq!(db.text(sent).await, "1");
}

#[tokio::test]
async fn a_snapshot_from_the_cutover_sees_nothing_of_a_block_that_writes_rows() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE unit AS SELECT 'dollars' AS name")).await;
    let snapshot = async || db.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    let sql = block("ALTER TABLE t ADD m int; UPDATE t SET n = n * 100; UPDATE unit SET name = 'cents'");
    let mut reader = snapshot().await;
    let apply = db.spawn(&["apply", "--assume-large", &sql]);
    // Each snapshot begins during the wait for the one before it. The third is younger than the mirror's last wait.
    for round in 0..3 {
        db.until_change(&format!("waiting_for ~ 'session {} '", reader.text("pg_backend_pid()").await)).await;
        assert_eq!(reader.text("SELECT (n, name) FROM t, unit WHERE id = 1").await, "(1,dollars)");
        let next = if round < 2 { snapshot().await } else { db.session("").await };
        std::mem::replace(&mut reader, next).sql("COMMIT").await;
    }
    apply.wait().await.succeeded();
    assert_eq!(db.text("SELECT (n, name) FROM t, unit WHERE id = 1").await, "(100,cents)");
    db.assert_nothing_left().await;
}
