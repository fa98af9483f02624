//! Changes that are asked for in SQL.

use nix::sys::signal::Signal;
use sqlx::postgres::PgDatabaseError;
use tokio::task::JoinHandle;

use crate::support::{Db, IS_WIDE, Process, SMALL_TABLE, Session, WIDEN};

const SCALE: &str = "ALTER TABLE t ALTER n TYPE bigint USING n * 100";
const FIRST: &str = "SELECT n FROM t WHERE id = 1";
const SLOW: &str = r#"{"max_rate": 1}"#;
const HELD: &str = r#"{"hold": true}"#;
const SHORT_LEASE: &str = r#"{"lease_ttl": "1s"}"#;
const CALLER: &str =
    "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'CALL recast.%' AND state = 'active'";

async fn installed(setup: &str) -> Db {
    let db = Db::new(setup).await;
    db.client().await.install().await.unwrap();
    db
}

/// It would not poll in time, so it must wake on a notification.
async fn monitor(url: &str) -> Process {
    let monitor = Process::spawn(url, &["monitor", "--poll-interval", "1h"], &[]);
    monitor.says("monitoring").await;
    monitor
}

/// Calls `recast.apply` with bound values, as drivers do. An error comes as its code, message, detail and hint.
async fn apply(session: &mut Session, sql: &str, options: &str) -> Result<(), String> {
    let call = sqlx::query("CALL recast.apply($1, $2::jsonb)").bind(sql).bind(options);
    call.execute(&mut session.0).await.map(drop).map_err(|error| {
        let error: &PgDatabaseError = error.as_database_error().unwrap().downcast_ref();
        [error.code(), error.message(), error.detail().unwrap_or("-"), error.hint().unwrap_or("-")].join(" | ")
    })
}

fn apply_meanwhile(mut session: Session, sql: &'static str, options: &'static str) -> JoinHandle<Result<(), String>> {
    tokio::spawn(async move { apply(&mut session, sql, options).await })
}

async fn submit(db: &Db, sql: &str, options: &str) -> String {
    let query = sqlx::query_scalar("SELECT recast.submit($1, $2::jsonb)::text").bind(sql).bind(options);
    query.fetch_one(&db.pool).await.unwrap()
}

/// Waits for a submission's end, and returns its state and its error's code.
async fn ending(db: &Db, id: &str) -> String {
    db.until(&format!("SELECT finished_at IS NOT NULL FROM recast.submissions WHERE id = '{id}'")).await;
    db.text(&format!("SELECT concat_ws(' ', state, sqlstate) FROM recast.submissions WHERE id = '{id}'")).await
}

#[track_caller]
fn assert_fails(result: Result<(), String>, parts: &[&str]) {
    let error = result.unwrap_err();
    parts.iter().for_each(|part| assert!(error.contains(part), "no {part:?} in: {error}"));
}

#[tokio::test]
async fn the_install_command_makes_the_catalog_and_can_be_repeated() {
    let db = Db::new("").await;
    for _ in 0..2 {
        db.run(&["install"]).await.succeeded();
        assert!(db.is("SELECT count(*) = 0 FROM recast.submissions").await);
    }
}

#[tokio::test]
async fn a_waiting_caller_holds_no_snapshot_that_its_change_waits_for() {
    let db = Db::new(SMALL_TABLE).await;
    let _monitor = monitor(&db.url).await;
    let mut caller = db.session("SET default_transaction_isolation = serializable").await;
    apply(&mut caller, &format!("{SCALE}; CREATE INDEX CONCURRENTLY ON t (n)"), "{}").await.unwrap();
    assert_eq!(db.text(FIRST).await, "100");
    caller.sql("DO $$ BEGIN CALL recast.apply('CREATE INDEX ON t (note)'); END $$").await;
    assert_eq!(
        db.text("SELECT array_agg(kind || ' ' || state ORDER BY created_at) FROM recast.transforms").await,
        r#"{"transform completed","recipe completed","recipe completed"}"#
    );
    assert_eq!(db.events("event = 'guarded swap'").await, 0);
}

#[tokio::test]
async fn a_call_raises_the_error_of_its_change() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE VIEW v AS SELECT note FROM t")).await;
    let _monitor = monitor(&db.url).await;
    let caller = &mut db.session("").await;
    let raise = "DO $$ BEGIN RAISE 'no' USING ERRCODE = 'ZZ123', DETAIL = 'Why.', HINT = 'How.'; END $$";
    assert_eq!(apply(caller, raise, "{}").await.unwrap_err(), "ZZ123 | no | Why. | How.");
    assert_fails(apply(caller, &format!("{WIDEN} USING 1 / (n - 500)"), "{}").await, &["22012 | division by zero"]);
    assert_fails(apply(caller, "ALTER TABLE t ALTER", "{}").await, &["42601 | syntax error"]);
    assert_fails(apply(caller, WIDEN, r#"{"fast": true}"#).await, &["22023 | there is no option \"fast\""]);
    assert_fails(apply(caller, "CALL recast.apply('SELECT 1')", "{}").await, &["0A000", "within another"]);
    assert_fails(
        apply(caller, "ALTER TABLE t ADD x int;\nINSERT INTO t (id) VALUES (1)", "{}").await,
        &["23505", "already exists", "at line 2", "before this one have been applied"],
    );
    assert!(!db.is(IS_WIDE).await);

    let retype = "ALTER TABLE t ALTER note TYPE varchar(50)";
    assert_fails(apply(caller, retype, "{}").await, &["0A000", r#"{"rebuild_views": true}"#]);
    apply(caller, retype, r#"{"rebuild_views": true}"#).await.unwrap();
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn an_option_that_a_refusal_advises_can_be_given_as_it_is_printed() {
    let db = installed(r#"CREATE TABLE u (id int PRIMARY KEY, "It's" int)"#).await;
    let (_monitor, mut session) = (monitor(&db.url).await, db.session("").await);
    let sql = r#"ALTER TABLE u ALTER "It's" TYPE bigint USING "It's" * 2"#;
    let refusal = apply(&mut session, sql, r#"{"keep_old": "1h"}"#).await.unwrap_err();
    let advice = refusal.split_once("with {").unwrap().1.split_once("}.").unwrap().0.replace("EXPRESSION", "1");
    apply(&mut session, sql, &format!(r#"{{"keep_old": "1h", {advice}}}"#)).await.unwrap();
}

#[tokio::test]
async fn a_block_takes_effect_whole_or_not_at_all() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE migrations (version int PRIMARY KEY)")).await;
    let _monitor = monitor(&db.url).await;
    let caller = &mut db.session("").await;
    let block = format!("BEGIN; {SCALE}; INSERT INTO migrations VALUES (1); COMMIT");
    let large = r#"{"assume_large": true}"#;
    apply(caller, &block, large).await.unwrap();
    assert_fails(apply(caller, &block, large).await, &["23505"]);
    assert_eq!(db.text(FIRST).await, "100");
    assert_eq!(
        db.text("SELECT array_agg(state ORDER BY created_at) FROM recast.transforms").await,
        "{completed,failed}"
    );
    apply(caller, "BEGIN READ ONLY; SELECT 1; COMMIT; BEGIN; DELETE FROM t; ROLLBACK; VACUUM t", "{}").await.unwrap();
    assert_eq!(db.text(FIRST).await, "100");
}

#[tokio::test]
async fn a_submission_runs_under_its_callers_settings_and_not_the_monitors() {
    let db = installed(
        "CREATE SCHEMA tenant AUTHORIZATION app_owner; SET ROLE app_owner;
         CREATE TABLE tenant.t (id int PRIMARY KEY, at timestamp); INSERT INTO tenant.t VALUES (1, '2020-01-01');
         CREATE FUNCTION tenant.shift() RETURNS interval LANGUAGE sql STABLE RETURN current_setting('app.shift')::interval;
         RESET ROLE",
    )
    .await;
    db.sql("SELECT recast.grant_access('app_owner', 'operator')").await;
    let own = [("PGTZ", "America/Lima"), ("PGOPTIONS", "-c array_nulls=off")];
    let _monitor = Process::spawn(&db.url, &["monitor"], &own);
    let settings = "SET ROLE app_owner; SET search_path = tenant; SET TimeZone = 'Asia/Tokyo';
                    SET app.shift = '1 day'; SET app.who = 'me'";
    let script = "ALTER TABLE t ALTER at TYPE timestamptz USING at + shift();
                  BEGIN; SET LOCAL TimeZone = 'UTC'; SELECT 1; COMMIT;
                  CREATE TABLE seen AS SELECT concat_ws(' ', current_user, current_setting('TimeZone'),
                                                        current_setting('array_nulls'), current_setting('app.who')) AS all_of_it";
    apply(&mut db.session(settings).await, script, "{}").await.unwrap();
    assert!(db.is("SELECT at = '2020-01-02 00:00+09' FROM tenant.t").await);
    assert_eq!(db.text("TABLE tenant.seen").await, "app_owner Asia/Tokyo on me");
}

#[tokio::test]
async fn what_cannot_work_is_refused_and_never_runs() {
    let db = installed(SMALL_TABLE).await;
    assert_fails(apply(&mut db.session("BEGIN").await, WIDEN, "{}").await, &["25001", "inside a transaction block"]);
    assert_fails(
        apply(&mut db.session("CREATE TEMP TABLE t (n int)").await, WIDEN, "{}").await,
        &["0A000", "temporary"],
    );
    assert_eq!(db.text("SELECT count(*) FROM recast.submissions").await, "0");

    // The lock keeps the call away from its COMMIT, where no procedure can catch the timeout.
    let mut holder = db.session("BEGIN; LOCK recast.mutex").await;
    let hurried = &mut db.session("SET statement_timeout = '1s'").await;
    assert_fails(apply(hurried, WIDEN, "{}").await, &["57014", "statement timeout", "Nothing was changed"]);
    holder.sql("COMMIT").await;
    let waiting = submit(&db, "ALTER TABLE t ADD x int", "{}").await;
    let (mut caller, mut waiter) = (db.session("").await, db.session("").await);
    let wait = format!("CALL recast.wait('{waiting}')");
    let (called, waited) = tokio::join!(apply(&mut caller, WIDEN, "{}"), waiter.sqlstate(&wait));
    assert_fails(called, &["55000 | no monitor is running as role \"postgres\"", "Nothing was changed"]);
    assert_eq!(waited, "55000");

    let gone = apply_meanwhile(caller, WIDEN, "{}");
    db.until("SELECT count(*) = 2 FROM recast.submissions WHERE state = 'queued'").await;
    db.sql(&format!("SELECT pg_terminate_backend(pid, 10000) {CALLER}")).await;
    gone.await.unwrap().unwrap_err();

    let _monitor = monitor(&db.url).await;
    waiter.sql(&wait).await;
    assert_eq!(
        db.text("SELECT array_agg(state ORDER BY created_at) FROM recast.submissions").await,
        "{cancelled,completed,cancelled,cancelled}"
    );
    assert!(!db.is(IS_WIDE).await);
}

#[tokio::test]
async fn a_change_ends_with_the_call_that_waits_for_it() {
    let db = Db::new(SMALL_TABLE).await;
    let _monitor = monitor(&db.url).await;
    for end in ["pg_cancel_backend", "pg_terminate_backend"] {
        let call = apply_meanwhile(db.session("").await, WIDEN, SLOW);
        db.until_change("state = 'copying'").await;
        db.sql(&format!("SELECT {end}(pid) {CALLER}")).await;
        call.await.unwrap().unwrap_err();
        db.until("SELECT bool_and(state = 'cancelled') FROM recast.submissions").await;
        db.assert_nothing_left().await;
    }
    assert!(!db.is(IS_WIDE).await);
}

#[tokio::test]
async fn a_submission_is_followed_and_steered_by_its_id() {
    let db = Db::new(SMALL_TABLE).await;
    let _monitor = monitor(&db.url).await;
    let held = submit(&db, SCALE, HELD).await;
    let (dropped, sleeping) =
        (submit(&db, "DROP TABLE t", "{}").await, submit(&db, "SELECT pg_sleep(600)", "{}").await);
    let waits = "SELECT array_agg(waiting_for ORDER BY created_at) FROM recast.submissions";
    db.until(&format!("({waits}) = ARRAY['cutover', 'submission {held}', 'submission {held}']")).await;
    db.run(&["uninstall"]).await.failed(3, &[&format!("submission {dropped} is queued")]);
    db.sql(&format!("SELECT recast.cancel_submission('{dropped}'), recast.cutover('{held}')")).await;
    assert_eq!(ending(&db, &held).await, "completed");
    assert_eq!(db.session("").await.sqlstate(&format!("SELECT recast.cancel_submission('{held}')")).await, "55000");

    let sleepers =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    db.until(&format!("({sleepers}) = 1")).await;
    db.sql(&format!("SELECT recast.cancel_submission('{sleeping}')")).await;
    assert_eq!(ending(&db, &sleeping).await, "cancelled 57014");
    db.until(&format!("({sleepers}) = 0")).await;

    let slow = submit(&db, SCALE, SLOW).await;
    db.until_change("state = 'copying'").await;
    db.run(&["cancel", &slow]).await.succeeded();
    assert_eq!(ending(&db, &slow).await, "cancelled 57014");
    assert_eq!(db.text(FIRST).await, "100");
    db.run(&["uninstall"]).await.succeeded();
}

#[tokio::test]
async fn several_monitors_run_each_submission_once_and_in_order() {
    let db = Db::new("CREATE TABLE log (id serial, n int)").await;
    let _monitors = [monitor(&db.url).await, monitor(&db.url).await];
    db.sql("SELECT recast.submit(format('INSERT INTO log (n) VALUES (%s)', n)) FROM generate_series(1, 8) n").await;
    db.session("CALL recast.apply('')").await;
    assert_eq!(db.text("SELECT array_agg(n ORDER BY id) FROM log").await, "{1,2,3,4,5,6,7,8}");
}

#[tokio::test]
async fn the_next_monitor_goes_on_where_one_has_died() {
    const SCRIPT: &str = "SET app.more = 3; UPDATE t SET n = n + 1; ALTER TABLE t ALTER n TYPE bigint USING n * 100;
                          UPDATE t SET n = n + current_setting('app.more')::int";
    let db = installed(SMALL_TABLE).await;
    let call = apply_meanwhile(db.session("").await, SCRIPT, SHORT_LEASE);
    for point in ["statement 2", "registered", "statement 4"] {
        db.spawn_failing(&["monitor"], &format!("{point}:SIGKILL")).wait().await.was_killed();
    }
    let _monitor = monitor(&db.url).await;
    call.await.unwrap().unwrap();
    assert_eq!(db.text(FIRST).await, "203");
}

#[tokio::test]
async fn the_next_monitor_does_not_take_a_real_table_for_a_temporary_one() {
    let db = installed(SMALL_TABLE).await;
    let id = submit(&db, "CREATE TEMP TABLE t (n int); DELETE FROM t", SHORT_LEASE).await;
    db.spawn_failing(&["monitor"], "statement 1:SIGKILL").wait().await.was_killed();
    let _monitor = monitor(&db.url).await;
    assert_eq!(ending(&db, &id).await, "failed 55000");
    assert_eq!(db.text(FIRST).await, "1");
}

#[tokio::test]
async fn a_call_outlasts_the_restart_of_its_monitor() {
    let db = Db::new(SMALL_TABLE).await;
    let first = monitor(&db.url).await;
    let call = apply_meanwhile(db.session("").await, SCALE, HELD);
    db.until_change("state = 'ready'").await;
    first.signal(Signal::SIGTERM);
    first.wait().await.succeeded();
    db.sql("SELECT recast.cutover('t')").await;
    let _second = monitor(&db.url).await;
    call.await.unwrap().unwrap();
    assert_eq!(db.text(FIRST).await, "100");
}

#[tokio::test]
async fn a_submission_is_part_of_the_transaction_that_makes_it() {
    let db = Db::new(SMALL_TABLE).await;
    let _monitor = monitor(&db.url).await;
    let mut caller = db.session("BEGIN; SELECT recast.submit('DROP TABLE t'); ROLLBACK").await;
    let id = caller.text(&format!("SELECT recast.submit('{SCALE}')")).await;
    caller.sql(&format!("CALL recast.wait('{id}')")).await;
    assert_eq!(db.text(FIRST).await, "100");
    assert_eq!(db.text("SELECT count(*) FROM recast.submissions").await, "1");
}

#[tokio::test]
async fn a_monitor_that_wakes_after_its_lease_repeats_nothing() {
    let db = installed(SMALL_TABLE).await;
    let id = submit(&db, &format!("UPDATE t SET n = n + 1; {SCALE}"), SHORT_LEASE).await;
    let stale = db.spawn_failing(&["monitor"], "statement 1:SIGSTOP");
    stale.frozen().await;
    let _monitor = monitor(&db.url).await;
    assert_eq!(ending(&db, &id).await, "completed");
    stale.signal(Signal::SIGCONT);
    stale.says("has ended").await;
    assert_eq!(db.text(FIRST).await, "200");
}

#[tokio::test]
async fn an_interrupted_statement_runs_again_unless_it_commits_by_itself() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE SEQUENCE tries")).await;
    let _monitor = monitor(&db.url).await;
    let caller = &mut db.session("").await;
    let (add, die) = ("UPDATE t SET n = n + 1", "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(600)");
    let rolled_back = format!("DO $$ BEGIN {add}; IF nextval('tries') = 1 THEN {die}; END IF; END $$");
    apply(caller, &rolled_back, "{}").await.unwrap();
    assert_eq!(db.text(FIRST).await, "2");
    let committing = format!("DO $$ BEGIN {add}; COMMIT; {die}; END $$");
    assert_fails(apply(caller, &committing, "{}").await, &["40003", "not run again"]);
    assert_eq!(db.text(FIRST).await, "3");
}

#[tokio::test]
async fn nobody_gets_sql_run_with_the_rights_of_another() {
    let db = installed(&format!("{SMALL_TABLE} GRANT CREATE ON SCHEMA public TO app_owner")).await;
    db.sql(
        "SELECT recast.grant_access('app_owner', 'operator'), recast.grant_access('app_writer', 'locks'),
                recast.grant_access('app_reader', 'status')",
    )
    .await;
    let theirs = submit(&db, "SELECT 'secret'", "{}").await;
    for role in ["app_reader", "app_writer"] {
        let mut session = Session::open(&db.url_as(role), "").await;
        assert_eq!(session.sqlstate("SELECT recast.submit('SELECT 1')").await, "42501");
        assert_fails(apply(&mut session, "SELECT 1", "{}").await, &["42501"]);
    }
    let mut reader = Session::open(&db.url_as("app_reader"), "").await;
    assert_eq!(reader.text("SELECT concat(state, sql) FROM recast.submissions").await, "queued");

    let definer = "CREATE FUNCTION ask() RETURNS uuid SECURITY DEFINER LANGUAGE sql RETURN recast.submit('RESET ROLE')";
    let mut operator = Session::open(&db.url_as("app_owner"), definer).await;
    assert_eq!(db.session("").await.sqlstate("SELECT ask()").await, "42501");
    operator.sql("SELECT recast.submit('CREATE TABLE mine ()')").await;
    for (sql, sqlstate) in [
        ("SELECT FROM recast.queue", "42501"),
        ("UPDATE recast.own_queue SET login = 'postgres'", "42501"),
        (
            "INSERT INTO recast.own_queue (login, sql, options, settings, origin) VALUES ('postgres', '', '{}', '{}', '{}')",
            "42501",
        ),
        (&format!("SELECT recast.cancel_submission('{theirs}')"), "42704"),
    ] {
        assert_eq!(operator.sqlstate(sql).await, sqlstate, "{sql}");
    }

    let _monitor = monitor(&db.url_as("app_owner")).await;
    assert_fails(apply(&mut operator, "DROP TABLE t", "{}").await, &["42501 | must be owner"]);
    assert_eq!(db.text("SELECT relowner::regrole FROM pg_class WHERE relname = 'mine'").await, "app_owner");
    assert_eq!(db.text(&format!("SELECT state FROM recast.submissions WHERE id = '{theirs}'")).await, "queued");
}

#[tokio::test]
async fn a_submission_in_a_restored_dump_does_not_run() {
    let db = installed(SMALL_TABLE).await;
    let id = submit(&db, "DROP TABLE t", "{}").await;
    let (dump, copy) = (db.tool("pg_dump", &[], "").await.succeeded(), Db::new("").await);
    copy.psql(&format!("\\set ON_ERROR_STOP on\n{dump}")).await.succeeded();
    let _monitor = monitor(&copy.url).await;
    assert_eq!(ending(&copy, &id).await, "cancelled 57014");
    copy.session(&format!("CALL recast.apply('{WIDEN}')")).await;
    assert!(copy.is(IS_WIDE).await);
}
