//! Scripts that stop half way, or are run again.

use crate::support::{Db, IS_WIDE, SMALL_TABLE, WIDEN};

#[tokio::test]
async fn a_script_that_is_run_again_goes_on_at_its_unfinished_change() {
    for point in ["registered", "ready", "validating"] {
        let db = Db::new(SMALL_TABLE).await;
        let script = format!(
            "SET app.step = 5; UPDATE t SET n = n + 1; ALTER TABLE t ADD extra int; {WIDEN};
             UPDATE t SET extra = current_setting('app.step')::int"
        );
        let apply = ["apply", &script, "--lease-ttl", "1s"];
        db.spawn_failing(&apply, &format!("{point}:SIGKILL")).wait().await.was_killed();
        db.run(&apply).await.succeeded();
        assert!(db.is(&format!("SELECT bool_and(n = id + 1 AND extra = 5) AND {IS_WIDE} FROM t")).await, "{point}");
    }
}

#[tokio::test]
async fn joining_a_change_applies_the_hold_and_the_limits() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--detach", WIDEN]).await.succeeded();
    db.run(&["apply", "--hold", "--max-rate", "90000", WIDEN]).await.succeeded();
    assert!(db.is("SELECT state = 'ready' AND held AND max_rate = 90000 FROM recast.transforms").await);
    assert!(!db.is(IS_WIDE).await);
    db.run(&["apply", WIDEN]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
}

#[tokio::test]
async fn an_error_says_whether_earlier_statements_have_been_applied() {
    let db = Db::new(SMALL_TABLE).await;
    let unforeseen = format!("DO $$ BEGIN CREATE MATERIALIZED VIEW m AS SELECT id FROM t; END $$; {WIDEN}");
    db.run(&["apply", &unforeseen]).await.failed(1, &["materialized view", "before this one have been applied"]);

    db.sql("DROP MATERIALIZED VIEW m").await;
    let before = db.dump().await;
    db.run(&["apply", "ALTER TABLE t ADD x int; DISCARD ALL"]).await.failed(3, &["prepared statements"]);
    db.run(&["apply", "--hold", &format!("{WIDEN}; ALTER TABLE t ADD x int")]).await.failed(3, &["cannot hold"]);
    assert_eq!(db.dump().await, before);
}

#[tokio::test]
async fn an_error_after_a_resumed_change_says_once_what_has_been_applied() {
    for rest in ["SELECT 1 / 0", "UPDATE t SET n = 0; SELECT 1 / 0"] {
        let db = Db::new(SMALL_TABLE).await;
        let script = format!("{WIDEN}; {rest}");
        let apply = ["apply", &script, "--lease-ttl", "1s"];
        db.spawn_failing(&apply, "registered:SIGKILL").wait().await.was_killed();
        let ended = db.run(&apply).await;
        assert_eq!(ended.err.matches("before this one have been applied").count(), 1, "{}", ended.err);
        ended.failed(1, &["division by zero"]);
    }
}

#[tokio::test]
async fn the_servers_notices_are_shown_for_the_users_statements_only() {
    let db = Db::new(SMALL_TABLE).await;
    let script = format!("DO $$ BEGIN RAISE WARNING 'mind the gap'; END $$; {WIDEN}");
    let ended = db.run(&["apply", &script]).await;
    let notices: Vec<&str> = ended.err.lines().filter(|line| !line.contains("Z public.t: ")).collect();
    assert_eq!(notices, ["server: mind the gap"]);
    assert!(!ended.err.contains("waiting for a monitor"), "{}", ended.err);
}

#[tokio::test]
async fn new_columns_share_a_lock_and_a_failure_leaves_those_that_psql_would() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE FUNCTION veto() RETURNS event_trigger LANGUAGE plpgsql AS
         'BEGIN ASSERT NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = ''public.t''::regclass AND attname = ''d3''); END';
         CREATE EVENT TRIGGER veto ON ddl_command_end EXECUTE FUNCTION veto()"
    ))
    .await;
    let script = |prefix| (0..6).map(|n| format!("ALTER TABLE t ADD {prefix}{n} int;")).collect::<String>();
    let added = |prefix| format!("FROM pg_attribute WHERE attrelid = 't'::regclass AND attname ~ '^{prefix}[0-9]'");
    db.run(&["apply", &script("c")]).await.succeeded();
    assert_eq!(db.text(&format!("SELECT (count(*), count(DISTINCT xmin::text)) {}", added("c"))).await, "(6,2)");
    db.run(&["apply", &script("d")]).await.failed(1, &["P0004", "before this one have been applied"]);
    assert_eq!(db.text(&format!("SELECT array_agg(attname ORDER BY attnum) {}", added("d"))).await, "{d0,d1,d2}");
}
