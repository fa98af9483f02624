//! Batches that must each set up a slow join.

use nix::sys::signal::Signal;

use crate::support::Db;

/// `set_up` stands for a join that costs the same for any number of rows. The trigger stands for a plan that holds
/// its rows while it reads the other table, and does so for as long as `slow` has a row.
const TABLES: &str = "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, other int);
    INSERT INTO t SELECT generate_series(1, 40000); ANALYZE t;
    CREATE SEQUENCE setups; CREATE TABLE slow (); CREATE TABLE one AS SELECT 1 AS step;
    CREATE FUNCTION set_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM nextval('setups');
        PERFORM pg_sleep(0.2);
        WHILE EXISTS (SELECT FROM slow) LOOP PERFORM pg_sleep(0.02); END LOOP;
        RETURN NULL;
    END $$;
    CREATE TRIGGER set_up AFTER UPDATE OF n ON t EXECUTE FUNCTION set_up();";
/// The join takes a hundred times as long as a batch aims at.
const COUNT_UP: [&str; 5] = ["apply", "--batch", "UPDATE t SET n = n + step FROM one", "--chunk-time", "20ms"];
const EACH_ONCE: &str = "SELECT bool_and(n = 1) FROM t";
const GUARD: &str = "pg_stat_activity WHERE datname = current_database() AND application_name = 'pgrecast guard'";
/// Only a batch of one row has no time limit.
const ONE_ROW_IS_HELD: &str = "EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
    AND wait_event = 'PgSleep' AND query_start < now() - interval '500ms')";

#[tokio::test]
async fn a_slow_join_is_set_up_for_many_rows_at_once() {
    let db = Db::new(TABLES).await;
    db.run(&COUNT_UP).await.succeeded();
    assert!(db.is(EACH_ONCE).await);
    assert!(db.is("SELECT last_value < 400 FROM setups").await);
}

#[tokio::test]
async fn a_small_batch_that_blocks_a_writer_fails_the_change_even_if_the_worker_is_frozen() {
    let db = Db::new(&format!("{TABLES} INSERT INTO slow DEFAULT VALUES")).await;
    let apply = db.spawn(&COUNT_UP);
    db.until(ONE_ROW_IS_HELD).await;
    apply.signal(Signal::SIGSTOP);
    db.sql("UPDATE t SET other = 7 WHERE id = 1").await;
    apply.signal(Signal::SIGCONT);
    apply.wait().await.failed(1, &["cannot block the writers of public.t", "Add an index", "No row has been changed"]);
    db.assert_nothing_left().await;

    db.sql("DROP TRIGGER set_up ON t").await;
    db.run(&COUNT_UP).await.succeeded();
    assert!(db.is(EACH_ONCE).await);
    assert_eq!(db.text("SELECT other FROM t WHERE id = 1").await, "7");
}

#[tokio::test]
async fn a_batch_whose_guard_has_ended_is_rolled_back_and_runs_again() {
    let db = Db::new(&format!("{TABLES} INSERT INTO slow DEFAULT VALUES")).await;
    let apply = db.spawn(&COUNT_UP);
    db.until(ONE_ROW_IS_HELD).await;
    assert!(
        db.is(&format!("SELECT bool_or(pg_terminate_backend(pid, 60000)) FROM {GUARD} AND state = 'active'")).await
    );
    db.sql("DELETE FROM slow").await;
    apply.wait().await.succeeded();
    assert!(db.is(EACH_ONCE).await);
}

#[tokio::test]
async fn the_writers_of_a_table_that_is_being_filled_count_while_it_is_small() {
    let filled = "CREATE TABLE filled (id int PRIMARY KEY); INSERT INTO slow DEFAULT VALUES;
        CREATE TRIGGER set_up AFTER INSERT ON filled FOR EACH ROW EXECUTE FUNCTION set_up()";
    let db = Db::new(&format!("{TABLES} {filled}")).await;
    let apply = db.spawn(&["apply", "--batch", "INSERT INTO filled SELECT id FROM t, one", "--chunk-time", "20ms"]);
    db.until(ONE_ROW_IS_HELD).await;
    db.sql("BEGIN; SET LOCAL session_replication_role = replica; INSERT INTO filled VALUES (1); COMMIT").await;
    apply.wait().await.failed(1, &["cannot block the writers of public.filled"]);
    assert_eq!(db.text("SELECT count(*) FROM filled").await, "1");
}
