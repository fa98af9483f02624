//! A block, or a migration file, takes effect entirely or not at all.

use crate::support::{Db, IS_WIDE, SMALL_TABLE, WIDEN, assert_same, folder, path};

const BIG_KEYS: &str = include_str!("../django/big_keys.sql");
const BIG: &str =
    "CREATE TABLE big (id int PRIMARY KEY, n int); INSERT INTO big SELECT g, g FROM generate_series(1, 40000) g;";
/// No copy can take the UPDATE in, since it reads another table.
const UNFOLDABLE: &str = "ALTER TABLE big ADD m int; UPDATE big SET m = (SELECT max(id) FROM t) WHERE random() < 2;";

async fn shop() -> Db {
    let db = Db::new(include_str!("../django/initial.sql")).await;
    db.sql(&format!("SET shop.orders = 100; {}", include_str!("../django/rows.sql"))).await;
    db
}

/// The application's schema, without what a change under way adds to it.
async fn shape(db: &Db) -> String {
    let columns = "SELECT attrelid::regclass || ' ' || attname || ' ' || atttypid::regtype FROM pg_attribute
                   JOIN pg_class c ON c.oid = attrelid WHERE relname LIKE 'shop%' AND relkind = 'r' AND attnum > 0
                   AND relnamespace = 'public'::regnamespace";
    let keys = "SELECT conname FROM pg_constraint WHERE contype = 'f' AND connamespace = 'public'::regnamespace";
    db.text(&format!("SELECT string_agg(line, E'\\n' ORDER BY line) FROM ({columns} UNION {keys}) lines (line)")).await
}

#[tokio::test]
async fn a_file_that_is_killed_anywhere_is_wholly_old_or_wholly_new_with_its_history_row() {
    let plain = shop().await;
    let old = shape(&plain).await;
    plain.sql(BIG_KEYS).await;
    let (new, files) = (shape(&plain).await, folder(&[("2_big_keys.sql", BIG_KEYS)]));
    let migrate = ["migrate", path(&files), "--assume-large", "--lease-ttl", "1s"];

    // Each run goes on from where the one before it died.
    let db = shop().await;
    for point in ["registered", "chunk", "indexing", "verifying", "mirror", "dressed", "locked", "validating"] {
        db.spawn_failing(&migrate, &format!("{point}:SIGKILL")).wait().await.was_killed();
        let expected = if point == "validating" { (&new, "1") } else { (&old, "0") };
        assert_eq!((&shape(&db).await, &*db.text("SELECT count(*) FROM _sqlx_migrations").await), expected, "{point}");
    }
    db.run(&migrate).await.succeeded();
    assert_same(&plain.dump().await, &db.dump().await);
    assert_eq!(db.text("SELECT count(*) FROM recast.transforms").await, "1");
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_held_block_leaves_the_old_schema_in_force_and_can_be_cancelled() {
    let db = shop().await;
    let before = db.dump().await;
    db.run(&["apply", "--hold", "--", BIG_KEYS]).await.succeeded();
    let orphan = "INSERT INTO shop_payment (amount, order_id) VALUES (1, -1)";
    assert_eq!(db.session("").await.sqlstate(orphan).await, "23503");
    db.run(&["cancel", "shop_line"]).await.succeeded();
    assert_same(&before, &db.dump().await);
}

#[tokio::test]
async fn plan_shows_a_block_as_one_change_after_a_summary() {
    let db = shop().await;
    let text = db.run(&["plan", "--assume-large", "--", BIG_KEYS]).await.succeeded();
    assert_eq!(text.matches("class:").count(), 1, "{text}");
    assert!(text.lines().take(3).any(|line| line.contains("public.shop_line")), "{text}");
    let plans = db.run(&["plan", "--assume-large", "--json", "--", BIG_KEYS]).await.json();
    let plans = plans.as_array().unwrap();
    assert_eq!((plans[0]["class"].as_str(), plans[0]["copies"].as_array().unwrap().len()), (Some("transform"), 5));
    assert!(plans[1..].iter().all(|plan| plan["continues"] == true));
}

#[tokio::test]
async fn an_empty_database_gives_productions_answer_when_it_is_assumed_large() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE big (id int PRIMARY KEY, n int)")).await;
    let block = format!("BEGIN; {UNFOLDABLE} COMMIT");
    db.run(&["plan", &block]).await.succeeded();
    db.run(&["plan", "--assume-large", &block]).await.failed(3, &["cannot keep this transaction whole", "UPDATE big"]);
}

#[tokio::test]
async fn a_recipe_that_is_killed_keeps_its_drops_and_its_version_for_the_end() {
    let db = Db::new(&format!("{BIG} CREATE TABLE alembic_version (v text); INSERT INTO alembic_version VALUES ('a')"))
        .await;
    let block = "BEGIN; ALTER TABLE big ADD flag bool DEFAULT false NOT NULL; ALTER TABLE big ALTER flag DROP DEFAULT;
        CREATE INDEX ON big (flag); ALTER TABLE big DROP n; UPDATE alembic_version SET v = 'b' WHERE v = 'a'; COMMIT";
    let apply = ["apply", block, "--lease-ttl", "1s"];
    db.spawn_failing(&apply, "step 1:SIGKILL").wait().await.was_killed();
    db.sql("INSERT INTO big (id, n) VALUES (0, 0)").await;
    assert_eq!(db.text("TABLE alembic_version").await, "a");
    db.run(&apply).await.succeeded();
    assert_eq!(db.text("TABLE alembic_version").await, "b");
    assert_eq!(db.session("").await.sqlstate("INSERT INTO big (id) VALUES (-1)").await, "23502");
    assert_eq!(db.text("SELECT string_agg(kind, ',') FROM recast.transforms").await, "recipe");
}

#[tokio::test]
async fn step_by_step_names_its_gaps_and_goes_on_at_the_statement_that_failed() {
    let db = Db::new(&format!("{SMALL_TABLE} {BIG} ALTER TABLE big ADD CONSTRAINT small CHECK (n < 50000)")).await;
    let block = format!(
        "BEGIN;\nALTER TABLE big DROP CONSTRAINT small;\n{UNFOLDABLE}\nALTER TABLE big ADD CONSTRAINT small CHECK (n < 40000);\nCOMMIT"
    );
    let (before, gap) = (db.dump().await, "constraint small of big is missing from line 2 until line 4");
    db.run(&["apply", &block]).await.failed(3, &["line 3", gap, "--step-by-step"]);
    let files = folder(&[("1_check.sql", block.trim_start_matches("BEGIN;").trim_end_matches("COMMIT"))]);
    db.run(&["migrate", path(&files)]).await.failed(3, &["constraint small of big is missing"]);
    assert_same(&before, &db.dump().await);

    assert!(db.run(&["plan", "--step-by-step", &block]).await.succeeded().contains(gap));
    db.run(&["apply", "--step-by-step", &block]).await.failed(1, &["23514", "have been applied"]);
    db.sql("DELETE FROM big WHERE n = 40000").await;
    db.run(&["apply", "--step-by-step", &block]).await.succeeded();
    assert!(db.is("SELECT convalidated FROM pg_constraint WHERE conname = 'small'").await);
}

#[tokio::test]
async fn a_file_that_cannot_be_kept_whole_is_split_only_on_request() {
    let db = Db::new(&format!("{SMALL_TABLE} {BIG}")).await;
    let before = db.dump().await;
    for text in [
        UNFOLDABLE,
        "ALTER TABLE big ALTER n TYPE bigint USING n * 100; CREATE VIEW v AS SELECT nn FROM big",
        "ALTER TABLE big RENAME TO old; CREATE TABLE big (LIKE old); INSERT INTO big SELECT DISTINCT * FROM old; DROP TABLE old",
    ] {
        let files = folder(&[("1_change.sql", text)]);
        db.run(&["migrate", path(&files)]).await.failed(3, &["cannot keep this transaction whole", "--step-by-step"]);
    }
    assert_same(&before, &db.dump().await);

    let files = folder(&[("1_fill.sql", UNFOLDABLE)]);
    let ended = db.run(&["migrate", path(&files), "--step-by-step", "--json"]).await;
    assert!(ended.err.contains("sees every state in between"), "{ended:?}");
    assert_eq!(ended.json()[0]["atomic"], false);
    assert!(db.is("SELECT bool_and(m = 1000) FROM big").await);
}

#[tokio::test]
async fn a_begin_does_not_commit_what_the_file_has_done_before_it() {
    let db = Db::new(&format!("{SMALL_TABLE} {BIG}")).await;
    let before = db.dump().await;
    for change in ["ALTER TABLE big ALTER n TYPE smallint", "ALTER TABLE t ADD CHECK (n < 0)"] {
        let files = folder(&[("1_x.sql", &format!("ALTER TABLE t DROP note; BEGIN; {change}; COMMIT;"))]);
        db.run(&["migrate", path(&files)]).await.failed(1, &[]);
        assert_same(&before, &db.dump().await);
    }
}

#[tokio::test]
async fn a_step_that_fails_on_later_rows_says_how_to_repeat_the_fill() {
    let db = Db::new(&format!("{SMALL_TABLE} {BIG}")).await;
    let files = folder(&[("1_fill.sql", &format!("{UNFOLDABLE}\nALTER TABLE big ALTER m SET NOT NULL"))]);
    let migrate = ["migrate", path(&files), "--step-by-step"];
    db.spawn_failing(&migrate, "statement 3:SIGKILL").wait().await.was_killed();
    db.sql("INSERT INTO big VALUES (0, 0)").await;
    db.run(&migrate).await.failed(1, &["23502", "earlier step (1_fill.sql:1)", "repeat it by hand"]);
    db.run(&["apply", "UPDATE big SET m = 1000 WHERE m IS NULL"]).await.succeeded();
    db.run(&migrate).await.succeeded();
}

#[tokio::test]
async fn a_file_may_leave_its_runners_transaction() {
    let db = Db::new("CREATE TYPE kind AS ENUM ('a'); CREATE TABLE items (kind kind)").await;
    let files = folder(&[("1_b.sql", "COMMIT; ALTER TYPE kind ADD VALUE 'b'; BEGIN; INSERT INTO items VALUES ('b');")]);
    db.run(&["migrate", path(&files)]).await.succeeded();
    assert_eq!(db.text("SELECT kind::text || version FROM items, _sqlx_migrations").await, "b1");
}

#[tokio::test]
async fn only_independent_changes_can_be_detached_together() {
    let db = Db::new(&format!("{SMALL_TABLE} {BIG}")).await;
    db.run(&["apply", "--detach", &format!("{WIDEN}; CREATE INDEX ON t (n)")])
        .await
        .failed(3, &["other statements follow"]);
    let script = format!("{WIDEN}; BEGIN; ALTER TABLE big ADD m int; UPDATE big SET m = n; COMMIT");
    db.run(&["apply", "--detach", &script]).await.succeeded();
    assert_eq!(db.text("SELECT string_agg(state, ',') FROM recast.transforms").await, "pending,pending");
    let _monitor = db.spawn(&["monitor"]);
    db.until("SELECT bool_and(state = 'completed') FROM recast.transforms").await;
    assert!(db.is(&format!("SELECT bool_and(m = n) AND {IS_WIDE} FROM big")).await);
}

#[tokio::test]
async fn what_allows_no_transaction_fails_inside_one_as_in_psql() {
    let db = Db::new(crate::support::SMALL_TABLE).await;
    let before = db.dump().await;
    for sql in
        ["CREATE INDEX CONCURRENTLY ON t (n)", "VACUUM FULL t", "ALTER TABLE t ADD z int; REINDEX TABLE CONCURRENTLY t"]
    {
        let block = format!("BEGIN; {sql}; COMMIT");
        let files = crate::support::folder(&[("V1__a.sql", &block)]);
        for command in [["plan", &block], ["apply", &block], ["migrate", crate::support::path(&files)]] {
            for size in [&[][..], &["--assume-large"]] {
                db.run(&[&command, size].concat()).await.failed(1, &["25001"]);
            }
        }
    }
    crate::support::assert_same(&before, &db.dump().await);
    db.run(&["apply", "BEGIN; COMMIT AND CHAIN; CREATE INDEX CONCURRENTLY ON t (n); COMMIT"])
        .await
        .failed(1, &["25001"]);
    db.run(&["apply", "BEGIN; ANALYZE t; REINDEX (CONCURRENTLY false) TABLE t; COMMIT"]).await.succeeded();
}

#[tokio::test]
async fn a_file_may_step_out_of_its_runners_transaction_and_back_in() {
    let db = Db::new(crate::support::SMALL_TABLE).await;
    let files = crate::support::folder(&[(
        "1_a.sql",
        "-- +goose Up\nCOMMIT;\nCREATE INDEX CONCURRENTLY i ON t (n);\nBEGIN;\n",
    )]);
    db.run(&["migrate", crate::support::path(&files), "--assume-large"]).await.succeeded();
    assert!(db.is("SELECT max(version_id) = 1 AND to_regclass('i') IS NOT NULL FROM goose_db_version").await);
}
