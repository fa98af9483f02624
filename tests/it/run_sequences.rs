//! A transaction that `pgrecast run` moves to a clone leaves each sequence as psql alone would.

use nix::sys::signal::Signal;

use crate::run::{SETUP, run, spawn};
use crate::sandbox::Sandbox;
use crate::support::{Db, IS_WIDE, WIDEN};

const ROLES: &str = "CREATE TABLE roles (id serial PRIMARY KEY, name text);
    CREATE TABLE tags (id int GENERATED ALWAYS AS IDENTITY (INCREMENT -3 START -5 CACHE 4), role int REFERENCES roles);
    CREATE TABLE audit (id bigserial, role int);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit (role) VALUES (NEW.id); RETURN NULL; END';
    CREATE TRIGGER note AFTER INSERT ON roles FOR EACH ROW EXECUTE FUNCTION note();
    CREATE FUNCTION seed() RETURNS void LANGUAGE sql AS $$ INSERT INTO roles (name) VALUES ('seeded') $$";
const STATE: &str =
    "SELECT concat_ws(' ', ARRAY(SELECT roles FROM roles ORDER BY id), ARRAY(SELECT tags FROM tags ORDER BY id),
    ARRAY(SELECT audit FROM audit ORDER BY id), ARRAY(SELECT id FROM migrations ORDER BY id),
    ARRAY(SELECT (sequencename, last_value) FROM pg_sequences WHERE schemaname = 'public' ORDER BY 1))";
const IDS: &str = "SELECT string_agg(id || name, ' ' ORDER BY id) FROM roles";
const TWO: &str = "INSERT INTO roles (name) VALUES ('a'), ('b')";
const ONE: &str = "INSERT INTO roles (name) VALUES ('c') RETURNING id";
const ADD: &str = "ALTER TABLE t ADD m int";

async fn with_roles() -> Db {
    Db::new(&format!("{SETUP}; {ROLES}")).await
}

#[tokio::test]
async fn what_comes_before_the_change_moves_a_sequence_once() {
    for steps in [
        &[TWO, "INSERT INTO tags (role) VALUES (1), (2)", ADD, ONE][..],
        &["INSERT INTO audit (role) VALUES (7), (8)", WIDEN, ONE],
        &["INSERT INTO migrations (version) VALUES (2)", ONE, TWO, ONE, ADD],
        &[ONE, ONE, ADD, TWO],
        &["SELECT seed()", "DO $$ BEGIN PERFORM seed(); END $$", ADD],
        &["SELECT nextval('roles_id_seq')", "SELECT last_value FROM roles_id_seq", TWO, ADD],
        &["SELECT setval('roles_id_seq', (SELECT last_value FROM roles_id_seq) + 1000)", TWO, ADD],
        &[ONE, "SELECT setval('roles_id_seq', 50, false)", ADD, ONE],
        &[
            "DELETE FROM audit",
            "TRUNCATE audit RESTART IDENTITY",
            "SELECT count(*) FROM pg_sequences WHERE last_value < 0",
            TWO,
            ADD,
        ],
        &[TWO, "INSERT INTO audit (role) VALUES (currval('roles_id_seq'))", ADD],
        &[TWO, "SELECT currval('roles_id_seq')", ADD, TWO, "SELECT lastval()"],
        &["CREATE SEQUENCE fresh", "SELECT setval('fresh', 7)", ADD],
        &["ALTER SEQUENCE roles_id_seq RESTART 20", TWO, "SELECT setval('roles_id_seq', 40)", ADD],
    ] {
        let (db, plain, script) = (with_roles().await, with_roles().await, [&["BEGIN"], steps, &["COMMIT"]].concat());
        let ended = run(&db, &script).await;
        assert_eq!(ended.status, Some(0), "{steps:?} {ended:?}");
        plain.sql(&script.join("; ")).await;
        assert_eq!(db.text(STATE).await, plain.text(STATE).await, "{steps:?}");
    }
}

#[tokio::test]
async fn values_go_back_also_when_a_lock_sends_the_transaction_to_a_clone() {
    let db = with_roles().await;
    let mut reader = db.session("BEGIN; LOCK migrations IN ACCESS SHARE MODE").await;
    let deploy =
        spawn(&db.url, &[], &["BEGIN", TWO, "ALTER TABLE migrations ADD m int", "\\warn moved", "COMMIT"], &[]);
    deploy.says("moved").await;
    reader.sql("COMMIT").await;
    deploy.wait().await.succeeded();
    assert_eq!(db.text(IDS).await, "1a 2b");
}

#[tokio::test]
async fn no_value_that_another_session_has_drawn_is_issued_again() {
    let draw = "\\! psql -Xc \"SELECT nextval('roles_id_seq')\"";
    for steps in [[TWO, draw, TWO], [TWO, TWO, draw]] {
        let db = with_roles().await;
        run(&db, &[&["BEGIN"][..], &steps, &[ADD, "COMMIT"]].concat()).await.succeeded();
        assert_eq!(db.text(IDS).await, "6a 7b 8a 9b");
    }
}

#[tokio::test]
async fn an_id_that_the_command_has_seen_stays_its_own_during_the_copy() {
    let db = with_roles().await;
    db.sql("DROP TRIGGER note ON roles").await;
    let deploy = spawn(&db.url, &[], &["BEGIN", ONE, WIDEN, "COMMIT"], &[("PGRECAST_FAILPOINT", "copying:SIGSTOP")]);
    deploy.frozen().await;
    db.sql("INSERT INTO roles (name) VALUES ('live')").await;
    deploy.signal(Signal::SIGCONT);
    deploy.wait().await.succeeded();
    assert_eq!(db.text(IDS).await, "1c 2live");
}

#[tokio::test]
async fn what_the_block_could_not_do_with_the_same_values_is_refused() {
    let (db, again) = (with_roles().await, "draw the same values again from sequence public.");
    for (steps, cause) in [
        (&[TWO, "SELECT setval('roles_id_seq', 100)"][..], again),
        (&[TWO, "ALTER SEQUENCE roles_id_seq RESTART 500"], again),
        (&[TWO, "SAVEPOINT s", TWO, "ROLLBACK TO s", ONE], again),
        (&["INSERT INTO tags DEFAULT VALUES", "INSERT INTO tags (role) VALUES (NULL) RETURNING id"], again),
        (&["DO $$ BEGIN PERFORM setval('roles_id_seq', 200); PERFORM seed(); END $$"], "call setval"),
        (&[ONE, "INSERT INTO migrations (version) VALUES (lastval())"], "currval or lastval"),
    ] {
        run(&db, &[&["BEGIN"], steps, &[WIDEN, "COMMIT"]].concat()).await.failed(3, &[cause, "Split the"]);
    }
    assert!(!db.is(IS_WIDE).await && !db.is("EXISTS (TABLE roles)").await);
}

#[tokio::test]
async fn values_that_cannot_go_back_are_refused_and_leave_no_silent_gap() {
    let (script, again) = (["BEGIN", TWO, WIDEN, "COMMIT"], "draw the same values again from sequence public.");
    let db = with_roles().await;
    let mut reader = db.session("BEGIN; TABLE roles_id_seq").await;
    run(&db, &script).await.failed(3, &[again]);
    reader.sql("COMMIT").await;

    db.sql(
        "CREATE FUNCTION object() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
         CREATE EVENT TRIGGER object ON ddl_command_start WHEN TAG IN ('ALTER SEQUENCE') EXECUTE FUNCTION object()",
    )
    .await;
    run(&db, &script).await.failed(3, &[again]);
    assert!(!db.is(IS_WIDE).await && !db.is("EXISTS (TABLE roles)").await);
}

#[tokio::test]
async fn a_draw_from_a_sequence_that_could_not_be_read_is_refused() {
    let db = with_roles().await;
    let mut owner = db.session("BEGIN; ALTER SEQUENCE roles_id_seq OWNER TO CURRENT_USER").await;
    let deploy = spawn(&db.url, &[], &["BEGIN", TWO, WIDEN, "COMMIT"], &[]);
    db.until("EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation' AND query LIKE 'INSERT%')").await;
    owner.sql("COMMIT").await;
    deploy.wait().await.failed(3, &["draw the same values again from sequence roles_id_seq"]);
    assert!(!db.is(IS_WIDE).await);
}

#[tokio::test]
async fn an_id_that_was_read_with_currval_is_the_rows_or_the_commit_fails() {
    let (draw, ask) = ("\\! psql -Xc \"SELECT nextval('roles_id_seq')\"", "SELECT currval('roles_id_seq')");
    for steps in [[TWO, ask, draw, ADD], [ADD, TWO, "SELECT lastval()", draw]] {
        let db = with_roles().await;
        db.sql("DROP TRIGGER note ON roles").await;
        let ended = run(&db, &[&["BEGIN"][..], &steps, &["COMMIT"]].concat()).await;
        ended.failed(3, &["40001", "no longer holds"]);
        assert!(!db.is("EXISTS (TABLE roles)").await);
    }
}

#[tokio::test]
async fn a_sequence_that_the_role_may_not_read_stops_only_what_draws_from_it() {
    let server = Sandbox::start("fsync = off").unwrap();
    let rights = "CREATE ROLE app LOGIN CREATEDB; GRANT CREATE ON DATABASE postgres TO app;
        GRANT CREATE ON SCHEMA public TO app;
        ALTER TABLE t OWNER TO app; GRANT SELECT, INSERT ON tags, roles TO app";
    let db = Db::on(&server, &format!("{SETUP}; {ROLES}; {rights}")).await;
    let run = async |script: &[&str]| spawn(&db.url_as("app"), &[], script, &[]).wait().await;
    let refused = run(&["BEGIN", "INSERT INTO tags DEFAULT VALUES", WIDEN, "COMMIT"]).await;
    refused.failed(3, &["draw the same values again from sequence tags_id_seq"]);
    run(&["BEGIN", WIDEN, "COMMIT"]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
}
