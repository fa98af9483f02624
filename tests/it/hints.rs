//! A hint offers only what would work, and no flag that was given.

use nix::sys::signal::Signal;

use crate::support::{Db, Process, SMALL_TABLE, WIDEN, folder, path};

const UNWHOLE: &str = "BEGIN; INSERT INTO t (n) VALUES (1); ALTER TABLE t ALTER n TYPE bigint USING n * 2; COMMIT";

#[tokio::test]
async fn a_refusal_offers_only_the_flags_that_would_run_it() {
    let db = Db::new(SMALL_TABLE).await;
    let locked = UNWHOLE.replace("BEGIN;", "BEGIN; LOCK t;");
    for (flags, sql, offered) in [
        (&[][..], UNWHOLE, [true, true]),
        (&[], &locked, [true, false]),
        (&["--hold"], UNWHOLE, [false, false]),
        (&["--hold", "--allow-blocking", "--step-by-step"], UNWHOLE, [false, false]),
    ] {
        let ended = db.run(&[&["apply", "--assume-large", sql], flags].concat()).await;
        ended.failed(3, &["cannot keep this transaction whole"]);
        assert_eq!(["--allow-blocking", "--step-by-step"].map(|flag| ended.err.contains(flag)), offered, "{ended:?}");
    }
}

#[tokio::test]
async fn a_held_change_is_found_by_each_of_its_tables_and_its_hint_says_to_cut_over() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE u (id int)")).await;
    db.run(&["apply", "--hold", &format!("BEGIN; {WIDEN}; ALTER TABLE u ALTER id TYPE bigint; COMMIT")])
        .await
        .succeeded();
    let other = "ALTER TABLE u ALTER id TYPE numeric";
    db.run(&["apply", other]).await.failed(4, &["pgrecast cutover", "--wait"]);
    let waited = db.run(&["apply", "--wait", "10ms", other]).await;
    assert!(waited.status == Some(4) && !waited.err.contains("--wait"), "{waited:?}");
    assert!(db.run(&["status", "u"]).await.succeeded().contains("ready"));
    db.run(&["cutover", "u"]).await.succeeded();
}

#[tokio::test]
async fn a_frozen_table_is_named_by_its_place_however_often_it_is_asked_for() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--keep-old", "1h", WIDEN]).await.succeeded();
    db.sql("TRUNCATE t").await;
    for _ in 0..2 {
        db.run(&["revert", "t"]).await.failed(1, &["can be read in recast_"]);
    }
}

#[tokio::test]
async fn a_worker_that_waits_for_its_own_lost_lease_blames_no_other_process() {
    let db = Db::new(SMALL_TABLE).await;
    let apply = db.spawn_failing(&["apply", WIDEN], "indexing:SIGSTOP");
    apply.frozen().await;
    db.sql("UPDATE recast.mutex SET holder = gen_random_uuid() WHERE kind = 'work'").await;
    apply.signal(Signal::SIGCONT);
    apply.says("this process's earlier lease").await;
}

/// Runs what a text has between two marks in a shell, after `prefix`.
async fn follow(db: &Db, text: &str, [open, close]: [&str; 2], prefix: &str) {
    let advice = text.split(open).skip(1).map(|rest| format!("{open}{}", rest.split(close).next().unwrap()));
    let advice = advice.collect::<Vec<_>>().join(" ").replace("`pgrecast", "").replace("EXPRESSION", "1");
    let mut shell = tokio::process::Command::new("sh");
    shell.args(["-c", &format!("{} {prefix} {advice}", env!("CARGO_BIN_EXE_pgrecast"))]).env("DATABASE_URL", &db.url);
    Process::start(shell).wait().await.succeeded();
}

#[tokio::test]
async fn a_printed_argument_can_be_pasted_into_a_shell() {
    let db =
        Db::new(r#"CREATE TABLE "It's" (id int PRIMARY KEY, "N n" int); CREATE TABLE u (LIKE "It's" INCLUDING ALL)"#)
            .await;
    let retype = r#"ALTER "N n" TYPE bigint USING "N n" * 2"#;
    let files = folder(&[("a.sql", &format!(r#"BEGIN; ALTER TABLE "It's" {retype}; ALTER TABLE u {retype}; COMMIT"#))]);
    let apply = format!("apply --keep-old 1h --file {}/a.sql", path(&files));
    let refused = db.run(&Vec::from_iter(apply.split(' '))).await;
    follow(&db, &refused.err, ["--down ", ".\n"], &apply).await;
    db.run(&["revert", "u", "--discard"]).await.succeeded();

    let kept = db.run(&["apply", "--keep-old", "1h", r#"ALTER TABLE "It's" ALTER id TYPE bigint"#]).await.succeeded();
    follow(&db, &kept, ["`pgrecast revert ", "`"], "").await;
    assert!(db.is(r#"SELECT atttypid = 'int'::regtype FROM pg_attribute WHERE attrelid = '"It''s"'::regclass AND attname = 'id'"#).await);
}

#[tokio::test]
async fn a_file_that_is_to_be_held_or_kept_is_offered_no_flag_that_would_undo_that() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM t")).await;
    let unwhole = UNWHOLE.replace("BEGIN;", "").replace("COMMIT", "");
    for sql in [&unwhole, WIDEN] {
        let files = folder(&[("V1__a.sql", sql)]);
        for flags in [&["--hold"][..], &["--hold", "--allow-blocking"], &["--keep-old", "1h"]] {
            let ended = db.run(&[&["migrate", path(&files), "--assume-large"], flags].concat()).await;
            ended.failed(3, &["Only a transform"]);
            assert!(!ended.err.contains("--allow-blocking") && !ended.err.contains("--step-by-step"), "{ended:?}");
        }
    }
}

#[tokio::test]
async fn a_revert_with_nothing_kept_is_refused_and_offers_only_statements_that_it_has() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["revert", "t"]).await.failed(3, &[]);
    db.run(&["partition", "t", "--hash", "id", "--partitions", "2"]).await.succeeded();
    db.run(&["revert", "t"]).await.failed(3, &["Only --keep-old"]);
}

#[tokio::test]
async fn a_block_that_runs_as_written_shows_no_lock_of_a_swap() {
    let plan = Db::new(SMALL_TABLE).await.run(&["plan", &format!("BEGIN; {WIDEN}; COMMIT")]).await.succeeded();
    assert!(plan.contains("ACCESS EXCLUSIVE on public.t, for a moment\n") && !plan.contains("to swap"), "{plan}");
}

#[tokio::test]
async fn run_makes_views_again_outside_a_transaction_and_says_so_inside_one() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE VIEW v AS SELECT * FROM t")).await;
    let run = async |size: &[&str], sql: &str| {
        let command = ["--", "sh", "-c", r#"psql -X -c "$0""#, sql];
        db.run(&[&["run", "--rebuild-views"], size, &command].concat()).await
    };
    for size in [&[][..], &["--assume-large"]] {
        run(size, &format!("BEGIN; {WIDEN}; COMMIT")).await.failed(1, &["run without a transaction"]);
    }
    run(&[], WIDEN).await.succeeded();
    assert_eq!(db.text("SELECT min(pg_typeof(n)::text) FROM v").await, "bigint");
}

#[tokio::test]
async fn run_does_not_take_its_own_catalog_for_a_frameworks_history() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["install"]).await.succeeded();
    db.run(&["run", "--assume-large", "--keep-old", "1h", "--", "psql", "-Xc", WIDEN]).await.succeeded();
    db.run(&["revert", "t"]).await.succeeded();
}

#[tokio::test]
async fn run_offers_no_flag_and_no_update_where_it_cannot_count_rows() {
    let db = Db::new(crate::run::SETUP).await;
    for update in ["UPDATE t SET x = to_jsonb(t)::text", "UPDATE t SET x = 'a' WHERE id = 1"] {
        let sql = format!("BEGIN; ALTER TABLE t ADD x text; {update}; COMMIT");
        let ended = db.run(&["run", "--allow-blocking", "--", "psql", "-Xc", &sql]).await;
        ended.failed(1, &["Split the migration"]);
        assert!(!ended.err.contains("--allow-blocking") && !ended.err.contains("as one UPDATE"), "{ended:?}");
    }
}

#[tokio::test]
async fn a_view_that_would_stop_plain_ddl_too_is_named_in_the_hint() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE MATERIALIZED VIEW m AS SELECT sum(n) FROM t")).await;
    let ended = db.run(&["apply", "ALTER TABLE t ALTER n TYPE numeric"]).await;
    ended.failed(3, &["drop any view that uses a retyped column and pass --allow-blocking"]);
}

#[tokio::test]
async fn a_plan_fails_where_a_materialized_view_would_make_the_statement_fail() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE MATERIALIZED VIEW m AS SELECT sum(n) FROM t")).await;
    let retype = "ALTER TABLE t ALTER n TYPE numeric";
    for (command, sql) in [("plan", retype), ("apply", &format!("CREATE TABLE u (); {retype}"))] {
        db.run(&[command, "--allow-blocking", sql]).await.failed(1, &["0A000", "materialized view public.m"]);
    }
    assert!(db.is("to_regclass('u') IS NULL").await);
    db.run(&["plan", "ALTER TABLE t ALTER n TYPE int"]).await.failed(1, &["0A000"]);
    db.run(&["plan", "--allow-blocking", "ALTER TABLE t ALTER id TYPE numeric"]).await.succeeded();
    db.run(&["plan", "--allow-blocking", "--rebuild-views", retype]).await.succeeded();
    let hidden_drop = format!("DO 'BEGIN DROP MATERIALIZED VIEW m; END'; {retype}");
    db.run(&["apply", "--allow-blocking", &hidden_drop]).await.succeeded();
}

#[tokio::test]
async fn a_plan_passes_over_a_view_that_the_statement_drops_or_does_not_reach() {
    let db = Db::new(
        "CREATE TABLE p (); CREATE TABLE a (n int, s text) INHERITS (p); CREATE TABLE b (n int) INHERITS (p);
         CREATE MATERIALIZED VIEW m AS SELECT n, s FROM a",
    )
    .await;
    for sql in ["ALTER TABLE b ALTER n TYPE bigint", "ALTER TABLE a DROP s CASCADE, ALTER n TYPE bigint"] {
        for command in ["plan", "apply"] {
            db.run(&[command, "--allow-blocking", "--assume-large", sql]).await.succeeded();
        }
    }
}

#[tokio::test]
async fn a_file_may_block_where_no_catalog_can_be_installed() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE PUBLICATION everything FOR ALL TABLES")).await;
    let files = folder(&[("V1__a.sql", WIDEN)]);
    let migrate = ["migrate", path(&files), "--assume-large"];
    db.run(&migrate).await.failed(3, &["pass --allow-blocking"]);
    db.run(&[&migrate[..], &["--allow-blocking"]].concat()).await.succeeded();
    assert_eq!(db.text("SELECT min(pg_typeof(n)::text) FROM t").await, "bigint");
    assert!(db.is("SELECT count(*) = 1 AND to_regnamespace('recast') IS NULL FROM refinery_schema_history").await);
}
