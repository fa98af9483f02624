//! What stands in the way of a swap, whenever it is made, and what others do to our tables.

use nix::sys::signal::Signal;

use crate::sandbox::Sandbox;
use crate::support::{Db, Ended, IS_WIDE, Process, SMALL_TABLE, WIDEN};

const OWNED: &str = "GRANT CREATE ON SCHEMA public TO app_owner; SET ROLE app_owner;";
const SHADOW: &str = "SELECT oid::regclass FROM pg_class WHERE relname = 't' AND oid <> 't'::regclass";

fn event_trigger(when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION meddle() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ DECLARE made record; BEGIN {body} END $$;
         CREATE EVENT TRIGGER meddler ON {when} EXECUTE FUNCTION meddle();"
    )
}

fn on_each_new_table(action: &str) -> String {
    let each = "FOR made IN SELECT * FROM pg_event_trigger_ddl_commands() JOIN pg_class c ON c.oid = objid
                WHERE command_tag = 'CREATE TABLE' AND relpersistence = 'p'";
    let body = format!("{each} LOOP EXECUTE format($f${action}$f$, made.object_identity); END LOOP;");
    event_trigger("ddl_command_end WHEN TAG IN ('CREATE TABLE')", &body)
}

async fn as_owner(db: &Db, arguments: &[&str]) -> Ended {
    Process::spawn(&db.url_as("app_owner"), arguments, &[]).wait().await
}

/// Each obstacle, which a superuser makes, and a word of its refusal.
fn obstacles() -> Vec<(String, &'static str)> {
    let plain = [
        ("SET ROLE app_owner; CREATE MATERIALIZED VIEW m AS SELECT id FROM t", "materialized view"),
        ("CREATE VIEW theirs AS SELECT id FROM t", "belongs to role postgres"),
        ("CREATE TABLE child (id int REFERENCES t)", "public.child"),
        ("CREATE PUBLICATION everything FOR ALL TABLES", "FOR ALL TABLES"),
        ("CREATE PUBLICATION feed FOR TABLE t", "feed"),
        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY", "BYPASSRLS"),
        ("ALTER EXTENSION plpgsql ADD TABLE t", "extension plpgsql"),
        ("INSERT INTO pg_seclabel VALUES ('t'::regclass, 'pg_class'::regclass, 0, 'selinux', 'secret')", "security label"),
        ("SET ROLE app_owner; CREATE AGGREGATE last(t) (sfunc = array_append, stype = t[])", "last("),
        ("REVOKE CREATE ON SCHEMA public FROM app_owner, PUBLIC", "does not let role app_owner create"),
        (
            "CREATE TABLE tracked (relation regclass); INSERT INTO tracked VALUES ('t'); GRANT SELECT ON tracked TO PUBLIC;
             ALTER EXTENSION plpgsql ADD TABLE tracked",
            "registered in public.tracked",
        ),
        ("CREATE TABLE tracked (relation regclass); ALTER EXTENSION plpgsql ADD TABLE tracked", "cannot be read"),
    ];
    let ban = event_trigger("ddl_command_start WHEN TAG IN ('DROP TABLE')", "RAISE 'not here';");
    plain.into_iter().map(|(sql, word)| (sql.to_owned(), word)).chain([(ban, "event trigger meddler")]).collect()
}

#[tokio::test]
async fn each_obstacle_stops_the_swap_when_it_is_made_during_a_hold_and_is_then_refused() {
    for (obstacle, word) in obstacles() {
        let db = Db::new(&format!("{OWNED} {SMALL_TABLE} RESET ROLE")).await;
        as_owner(&db, &["apply", "--hold", WIDEN]).await.succeeded();
        db.sql(&format!("{obstacle}; RESET ROLE")).await;
        as_owner(&db, &["cutover", "t"]).await.failed(1, &[word, "intact"]);
        assert!(!db.is(IS_WIDE).await, "{obstacle}");
        db.assert_nothing_left().await;
        as_owner(&db, &["plan", WIDEN]).await.failed(3, &[word]);
    }
}

#[tokio::test]
async fn a_statement_that_plain_ddl_has_come_to_reject_fails_with_the_servers_error() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    db.sql("CREATE TABLE holder (whole t)").await;
    db.run(&["cutover", "t"]).await.failed(1, &["holder.whole", "intact"]);
    assert!(!db.is(IS_WIDE).await);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_subscription_made_during_a_hold_or_just_before_the_locks_keeps_its_table() {
    let server = Sandbox::start("fsync = off\nwal_level = logical").unwrap();
    let db = Db::on(&server, SMALL_TABLE).await;
    db.sql("CREATE PUBLICATION feed FOR TABLE t").await;
    let subscribe = format!(
        "CREATE SUBSCRIPTION feed CONNECTION '{}' PUBLICATION feed
         WITH (create_slot = false, slot_name = NONE, copy_data = false, enabled = false)",
        db.url
    );
    for point in ["cutting_over", "dressed"] {
        db.hold(WIDEN).await;
        let cutover = db.spawn_failing(&["cutover", "t"], &format!("{point}:SIGSTOP"));
        cutover.frozen().await;
        db.sql(&subscribe).await;
        cutover.signal(Signal::SIGCONT);
        cutover.wait().await.failed(1, &["subscription"]);
        assert_eq!(db.text("SELECT srrelid::regclass FROM pg_subscription_rel").await, "t");
        db.sql("DROP SUBSCRIPTION feed").await;
    }
}

#[tokio::test]
async fn a_function_replaced_just_before_the_locks_converts_every_row() {
    let factor = |n: u32| format!("CREATE OR REPLACE FUNCTION factor() RETURNS int LANGUAGE sql RETURN {n};");
    let db = Db::new(&format!("{SMALL_TABLE} {}", factor(2))).await;
    db.hold(&format!("{WIDEN} USING n * factor()")).await;
    let cutover = db.spawn_failing(&["cutover", "t"], "dressed:SIGSTOP");
    cutover.frozen().await;
    db.sql(&factor(3)).await;
    cutover.signal(Signal::SIGCONT);
    cutover.wait().await.succeeded();
    assert!(db.is("SELECT bool_and(n = 3 * id) FROM t").await);
    assert_eq!(db.events("detail LIKE 'function public.factor() has changed%'").await, 1);
}

#[tokio::test]
async fn what_leaves_the_conversion_alone_keeps_the_copied_rows() {
    let function = "CREATE OR REPLACE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN 2 * n;";
    let db =
        Db::new(&format!("{SMALL_TABLE} {function} CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE t ADD m mood")).await;
    db.hold(&format!("{WIDEN} USING twice(n)")).await;
    db.sql(&format!("{function} ALTER TYPE mood ADD VALUE 'sad'; CREATE FUNCTION other() RETURNS int RETURN 1")).await;
    db.run(&["cutover", "t"]).await.succeeded();
    assert!(db.is("SELECT bool_and(n = 2 * id) FROM t").await);
    assert_eq!(db.events("event = 'copying'").await, 1);
}

#[tokio::test]
async fn a_hold_or_a_window_set_at_the_last_moment_stops_the_swap() {
    let closed = "SELECT recast.set_window('t', (now() AT TIME ZONE 'UTC')::time + '2 h', (now() AT TIME ZONE 'UTC')::time + '3 h')";
    for steering in ["UPDATE recast.registry SET hold = true", closed] {
        let db = Db::new(SMALL_TABLE).await;
        let apply = db.spawn_failing(&["apply", WIDEN], "clear:SIGSTOP");
        apply.frozen().await;
        db.sql(steering).await;
        apply.signal(Signal::SIGCONT);
        db.until_change("state NOT IN ('cutting_over', 'validating')").await;
        assert!(!db.is(IS_WIDE).await, "{steering}");
    }
}

#[tokio::test]
async fn neither_the_catalog_nor_a_working_table_joins_a_publication() {
    let publish = on_each_new_table("ALTER PUBLICATION feed ADD TABLE %s");
    let db = Db::new(&format!("{SMALL_TABLE} CREATE PUBLICATION feed; {publish}")).await;
    db.hold(WIDEN).await;
    assert_eq!(db.text("SELECT string_agg(prrelid::regclass::text, ' ') FROM pg_publication_rel").await, "");
}

#[tokio::test]
async fn an_event_trigger_whose_work_cannot_be_undone_is_refused() {
    let db = Db::new(SMALL_TABLE).await;
    db.sql(&on_each_new_table("ALTER TABLE %s ADD created_at timestamptz")).await;
    db.run(&["apply", WIDEN]).await.failed(3, &["public.t"]);
    assert!(db.is("to_regnamespace('recast') IS NULL").await);
}

#[tokio::test]
async fn an_event_trigger_that_rejects_our_ddl_is_named_and_plain_ddl_can_be_asked_for() {
    for (tag, change) in [("CREATE SCHEMA", WIDEN), ("DROP TRIGGER", WIDEN), ("DROP INDEX", "CREATE INDEX ON t (n)")] {
        let ban = event_trigger(&format!("ddl_command_start WHEN TAG IN ('{tag}')"), "RAISE 'not here';");
        let db = Db::new(&format!("{SMALL_TABLE} {ban}")).await;
        db.run(&["apply", change]).await.failed(3, &["event trigger meddler", tag, "not here"]);
        assert!(db.is("to_regnamespace('recast') IS NULL").await);
        db.run(&["apply", "--allow-blocking", change]).await.succeeded();
    }
}

#[tokio::test]
async fn a_shadow_that_somebody_has_changed_is_mended_or_never_swapped_in() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let shadow = db.text(SHADOW).await;
    db.sql(&format!("GRANT ALL ON {shadow} TO app_reader; ALTER TABLE {shadow} ENABLE ROW LEVEL SECURITY")).await;
    db.run(&["cutover", "t"]).await.succeeded();
    assert!(db.is("SELECT NOT relrowsecurity AND NOT has_table_privilege('app_reader', oid, 'SELECT') FROM pg_class WHERE oid = 't'::regclass").await);

    for damage in ["ALTER TABLE @ ADD extra int", "CREATE INDEX ON @ (note)", "ALTER TABLE @ DROP CONSTRAINT t_pkey"] {
        db.hold("VACUUM FULL t").await;
        db.sql(&damage.replace('@', &db.text(SHADOW).await)).await;
        db.run(&["cutover", "t"]).await.failed(1, &["not as it was planned"]);
    }
}

#[tokio::test]
async fn the_shadow_and_the_log_hide_what_row_security_hides() {
    let server = Sandbox::start("fsync = off").unwrap();
    let policy = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON t USING (id = 1)";
    let db = Db::on(&server, &format!("{SMALL_TABLE} {policy}; CREATE ROLE analyst IN ROLE pg_read_all_data")).await;
    db.hold(WIDEN).await;
    db.sql("UPDATE t SET n = 0").await;
    let (shadow, log) =
        (db.text(SHADOW).await, db.text("SELECT oid::regclass FROM pg_class WHERE relname = 'log_0'").await);
    let counts =
        format!("SET ROLE analyst; SELECT count(*) FROM t; SELECT count(*) FROM {shadow}; SELECT count(*) FROM {log}");
    assert_eq!(db.psql(&counts).await.succeeded(), "1\n0\n0\n");
    db.run(&["cutover", "t"]).await.succeeded();
    assert_eq!(db.psql("SET ROLE analyst; SELECT count(*) FROM t").await.succeeded(), "1\n");
}

#[tokio::test]
async fn readers_that_a_swap_may_upset_are_pointed_out() {
    let server = Sandbox::start("fsync = off\nwal_level = logical").unwrap();
    let db = Db::on(&server, SMALL_TABLE).await;
    db.sql("SELECT pg_create_logical_replication_slot('everything', 'test_decoding'), pg_create_logical_replication_slot('listed', 'pgoutput')").await;
    let notes = db.run(&["plan", "--json", WIDEN]).await.json()[0]["notes"].clone();
    let notes: Vec<&str> = notes.as_array().unwrap().iter().map(|note| note.as_str().unwrap()).collect();
    assert!(
        matches!(notes[..], [slot, conversion, ..] if slot.contains("slot everything") && conversion.contains("slot everything")),
        "{notes:?}"
    );
}

#[tokio::test]
async fn a_stored_regclass_is_found_in_any_type_and_for_any_relation_that_is_remade() {
    let db = Db::new(
        r#"CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, counter serial, n int);
           CREATE TABLE other (id int PRIMARY KEY REFERENCES t); CREATE VIEW seen AS SELECT id FROM t;
           CREATE DOMAIN one AS regclass; CREATE DOMAIN deep AS one; CREATE DOMAIN many AS deep[];
           CREATE TYPE pair AS (gone int, "The table" many, size int); ALTER TYPE pair DROP ATTRIBUTE gone; CREATE DOMAIN wrapped AS pair"#,
    )
    .await;
    let cases = [
        ("deep", "'t'", Some("table public.t")),
        ("many", "'{other, t}'", Some("table public.t")),
        ("wrapped[]", "ARRAY[NULL, ROW('{t}', 1)::pair]", Some("table public.t")),
        ("regclass", "'t_pkey'", Some("index public.t_pkey")),
        ("regclass", "'t_id_seq'", Some("sequence public.t_id_seq")),
        ("regclass", "'t_counter_seq'", None),
        ("pair", "ROW('{other, other_pkey, seen}', 1)", None),
    ];
    for (kind, value, found) in cases {
        db.sql(&format!("CREATE TABLE list (v {kind}); INSERT INTO list VALUES ({value}), (NULL)")).await;
        for (cause, next) in
            [("is named by a regclass value in", "ALTER EXTENSION plpgsql ADD TABLE list"), ("is registered in", "")]
        {
            let planned = db.run(&["plan", WIDEN]).await;
            match found {
                Some(label) => planned.failed(3, &[&format!("{label} {cause} public.list")]),
                None => drop(planned.succeeded()),
            }
            db.sql(next).await;
        }
        db.sql("ALTER EXTENSION plpgsql DROP TABLE list; DROP TABLE list").await;
    }
}

#[tokio::test]
async fn a_reindex_heeds_stored_regclass_values_unless_it_is_written_as_concurrent() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE list AS SELECT 't_pkey'::regclass")).await;
    let plan = async |sql| db.run(&["plan", "--assume-large", sql]).await;
    plan("REINDEX TABLE t").await.failed(3, &["index public.t_pkey is named by a regclass value"]);
    db.sql("ALTER EXTENSION plpgsql ADD TABLE list").await;
    db.run(&["apply", "REINDEX INDEX t_pkey"]).await.failed(3, &["index public.t_pkey is registered"]);
    plan("REINDEX INDEX CONCURRENTLY t_pkey").await.succeeded();
}

#[tokio::test]
async fn a_table_that_a_catalog_like_timescaledbs_lists_is_refused() {
    let catalog = "CREATE SCHEMA _timescaledb_catalog;
                   CREATE TABLE _timescaledb_catalog.hypertable AS SELECT 'elsewhere'::name AS schema_name, 't'::name AS table_name";
    let db = Db::new(&format!("{SMALL_TABLE} {catalog}")).await;
    db.run(&["plan", WIDEN]).await.succeeded();
    db.sql("UPDATE _timescaledb_catalog.hypertable SET schema_name = 'public'").await;
    for sql in [WIDEN, "CREATE INDEX ON t (n)"] {
        db.run(&["plan", "--assume-large", sql]).await.failed(3, &["table public.t is registered", "TimescaleDB"]);
    }
}

#[tokio::test]
async fn an_applications_list_of_tables_is_read_only_if_that_is_quick() {
    let list = "CREATE TABLE list (k int, relation regclass) PARTITION BY LIST (k); CREATE TABLE rest PARTITION OF list DEFAULT";
    let db = Db::new(&format!("{SMALL_TABLE} {list}")).await;
    let notes = async || db.run(&["plan", "--json", WIDEN]).await.json()[0]["notes"].to_string();
    assert_eq!(notes().await, "[]");
    let mut holder = db.session("BEGIN; LOCK rest").await;
    assert!(notes().await.contains("public.list may hold"));
    holder.sql("INSERT INTO list VALUES (1, 't'); COMMIT").await;
    db.run(&["plan", WIDEN]).await.failed(3, &["regclass value in public.list"]);
    db.sql("INSERT INTO list SELECT generate_series(1, 300000)").await;
    assert!(notes().await.contains("public.list may hold"));
    db.sql("CREATE TABLE parent (LIKE list); ALTER TABLE list DETACH PARTITION rest; ALTER TABLE rest INHERIT parent")
        .await;
    assert!(notes().await.contains("public.parent may hold"));
}

#[tokio::test]
#[ignore = "needs pglogical, which .ci/run installs"]
async fn a_table_in_a_pglogical_replication_set_is_refused_and_stays_in_it() {
    let server = Sandbox::start("fsync = off\nwal_level = logical\nshared_preload_libraries = pglogical").unwrap();
    let db = Db::on(&server, &format!("{SMALL_TABLE} CREATE EXTENSION pglogical")).await;
    db.sql("SELECT pglogical.create_node('origin', 'dbname=postgres')").await;
    db.hold(WIDEN).await;
    db.sql("SELECT pglogical.replication_set_add_table('default', 't')").await;
    db.run(&["cutover", "t"]).await.failed(1, &["pglogical"]);
    db.run(&["plan", WIDEN]).await.failed(3, &["pglogical", "--allow-blocking"]);
    db.run(&["apply", "CREATE INDEX ON t (n)"]).await.succeeded();
    db.run(&["apply", "--allow-blocking", WIDEN]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
    assert_eq!(db.text("SELECT set_reloid FROM pglogical.replication_set_table").await, "t");
}
