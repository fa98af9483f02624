//! Native recipes, and direct statements that meet a lock.

use pgrecast::{Options, State};

use crate::support::{Db, SMALL_TABLE, assert_same};

const OTHER: &str = "CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other SELECT generate_series(1, 1000);";
/// Its steps: build an index, add three constraints, validate each, and take effect.
const SEVERAL: &str = "ALTER TABLE t ADD UNIQUE (n), ADD CHECK (n > 0), ALTER note SET NOT NULL, ADD FOREIGN KEY (n) REFERENCES other, ADD c int";

#[tokio::test]
async fn a_recipe_killed_after_any_step_is_finished_or_undone() {
    let setup = format!("{SMALL_TABLE} {OTHER}");
    let (before, after) =
        (Db::new(&setup).await.dump().await, Db::new(&format!("{setup} {SEVERAL}")).await.dump().await);
    let try_step = async |step: usize| {
        let db = Db::new(&setup).await;
        let apply = ["apply", SEVERAL, "--lease-ttl", "1s"];
        db.spawn_failing(&apply, &format!("step {step}:SIGKILL")).wait().await.was_killed();
        if step < 5 {
            db.run(&["cancel", "t"]).await.succeeded();
            assert_same(&before, &db.dump().await);
            db.spawn_failing(&apply, &format!("step {step}:SIGKILL")).wait().await.was_killed();
        }
        db.run(&apply).await.succeeded();
        assert_same(&after, &db.dump().await);
        assert_eq!(db.events("detail LIKE 'transform lock%'").await, 0);
    };
    for steps in [[0, 1], [2, 3], [4, 5]] {
        futures_util::future::join_all(steps.map(try_step)).await;
    }
}

#[tokio::test]
async fn a_statement_with_several_subcommands_fails_as_a_whole() {
    let damages =
        [("SET n = 2", "23505"), ("SET n = -1", "23514"), ("SET note = NULL", "23502"), ("SET n = 5000", "23503")];
    for (damage, sqlstate) in damages {
        let db = Db::new(&format!("{SMALL_TABLE} {OTHER} UPDATE t {damage} WHERE id = 1")).await;
        let before = db.dump().await;
        let ended = db.run(&["apply", SEVERAL]).await;
        ended.failed(1, &[sqlstate]);
        assert!(!ended.err.contains("recast_"), "{}", ended.err);
        assert_same(&before, &db.dump().await);
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn an_index_build_cut_short_leaves_no_invalid_index() {
    for sql in ["CREATE INDEX ON t (n)", "REINDEX TABLE t"] {
        for (verb, state) in [("cancel", State::Cancelled), ("resume", State::Completed)] {
            let db = Db::new(SMALL_TABLE).await;
            let mut writer = db.session("BEGIN; UPDATE t SET n = 0 WHERE id = 1").await;
            let apply = db.spawn(&["apply", sql, "--lease-ttl", "1s"]);
            db.until_change("kind = 'recipe' AND state = 'indexing' AND waiting_for LIKE 'session%'").await;
            assert!(db.is("EXISTS (SELECT FROM pg_index WHERE NOT indisvalid)").await);
            drop(apply);
            db.until_change("worker IS NULL").await;
            writer.sql("COMMIT").await;
            db.run(&[verb, "t"]).await.succeeded();
            assert_eq!(db.client().await.status("t").await.unwrap().state, state);
            db.assert_nothing_left().await;
        }
    }
}

#[tokio::test]
async fn not_null_on_only_a_parent_leaves_its_childrens_nulls_alone() {
    let setup = "CREATE TABLE t (id int, n int); CREATE TABLE child () INHERITS (t); CREATE TABLE grandchild () INHERITS (child);
                 CREATE TABLE strict (n int NOT NULL) INHERITS (t);
                 INSERT INTO t VALUES (1, 1); INSERT INTO child VALUES (2, NULL); INSERT INTO grandchild VALUES (3, NULL)";
    let (plain, db) = (Db::new(setup).await, Db::new(setup).await);
    let changes =
        [("ALTER TABLE ONLY t ALTER n SET NOT NULL", "online"), ("ALTER TABLE t ALTER id TYPE bigint", "transform")];
    for (sql, class) in changes {
        plain.sql(sql).await;
        assert_eq!(db.run(&["apply", "--json", sql]).await.json()[0]["class"], class);
        assert_same(&plain.dump().await, &db.dump().await);
        let not_null = "SELECT array_agg(attrelid::regclass::text ORDER BY attrelid::regclass::text) FROM pg_attribute
                        WHERE attname = 'n' AND attnotnull AND attrelid >= 16384";
        assert_eq!(db.text(not_null).await, "{strict,t}");
    }
    db.run(&["apply", "ALTER TABLE ONLY child ALTER n SET NOT NULL"]).await.failed(1, &["23502", "child"]);
}

const PARTITIONED: &str = "CREATE TABLE t (id int) PARTITION BY LIST (id);
    CREATE TABLE one PARTITION OF t FOR VALUES IN (1); CREATE TABLE two PARTITION OF t FOR VALUES IN (2);";
const DETACH: &str = "ALTER TABLE t DETACH PARTITION one";

#[tokio::test]
async fn a_detach_leaves_the_partition_to_a_transaction_that_is_using_its_parent() {
    let (plain, db) = (Db::new(&format!("{PARTITIONED} {DETACH}")).await, Db::new(PARTITIONED).await);
    let mut writer = db.session("BEGIN; INSERT INTO t VALUES (2)").await;
    let apply = db.spawn(&["apply", DETACH]);
    db.until_change("waiting_for LIKE '%holds a lock on%'").await;
    writer.sql("INSERT INTO t VALUES (1); COMMIT").await;
    apply.wait().await.succeeded();
    assert_eq!(db.text("SELECT id FROM one").await, "1");
    assert_same(&plain.dump().await, &db.dump().await);
}

#[tokio::test]
async fn an_interrupted_detach_finishes_once_the_readers_of_the_parent_have_gone() {
    let (plain, db) = (Db::new(&format!("{PARTITIONED} {DETACH}")).await, Db::new(PARTITIONED).await);
    db.run(&["apply", DETACH, "--detach"]).await.succeeded();
    let mut reader = db.session("BEGIN; SELECT FROM ONLY t").await;
    let mut worker = db.session("SET lock_timeout = 50").await;
    assert_eq!(worker.sqlstate(&format!("{DETACH} CONCURRENTLY")).await, "55P03");

    let resume = db.spawn(&["resume", "t"]);
    db.until_change("waiting_for LIKE '%holds a lock on%'").await;
    assert!(db.is("SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = 'one'::regclass").await);
    reader.sql("COMMIT").await;
    resume.wait().await.succeeded();
    assert_same(&plain.dump().await, &db.dump().await);
}

#[tokio::test]
async fn a_direct_statement_names_its_blocker_and_gives_up_or_gets_through() {
    let db = Db::new(SMALL_TABLE).await;
    let mut reader = db.session("SET application_name = 'report'; BEGIN; SELECT FROM t").await;
    db.run(&["apply", "ALTER TABLE t ADD c int", "--retry-for", "300ms"])
        .await
        .failed(4, &["55P03", "report, idle in transaction"]);
    db.run(&["apply", "DO $$ BEGIN ALTER TABLE t ADD c int; END $$", "--retry-for", "300ms"])
        .await
        .failed(4, &["55P03"]);

    let apply = db.spawn(&["apply", "SET lock_timeout = 0; ALTER TABLE t ADD c int"]);
    apply.says("waiting for session").await;
    db.session("BEGIN; LOCK t IN ROW EXCLUSIVE MODE NOWAIT; COMMIT").await;
    reader.sql("COMMIT").await;
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn a_transaction_block_stays_atomic() {
    let db = Db::new(SMALL_TABLE).await;
    let (client, before) = (db.client().await, db.dump().await);
    let error = client
        .apply("BEGIN; ALTER TABLE t ADD c int; CREATE INDEX ON t (c); SELECT 1 / 0; COMMIT", &Options::new())
        .await
        .unwrap_err();
    assert_eq!(error.sqlstate(), Some("22012"));
    client.apply("BEGIN; DROP TABLE t; ROLLBACK", &Options::new()).await.unwrap();
    assert_same(&before, &db.dump().await);
}

#[tokio::test]
async fn statements_that_allow_no_transaction_run_as_written() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "VACUUM ANALYZE t; DO $$ BEGIN UPDATE t SET n = n + 1; COMMIT; UPDATE t SET n = n + 1; END $$"])
        .await
        .succeeded();
    assert_eq!(db.text("SELECT min(n) FROM t").await, "3");
}

#[tokio::test]
async fn a_constraint_that_old_rows_break_fails_before_it_is_added() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} {OTHER} {}
         UPDATE t SET n = NULL, note = 'row 2' WHERE id = 1; UPDATE t SET n = 5000 WHERE id = 3;
         CREATE TABLE heir () INHERITS (other); INSERT INTO heir VALUES (-1);
         CREATE TABLE stray (id int); INSERT INTO stray VALUES (7); INSERT INTO one VALUES (1);
         CREATE TABLE pairs (a int, b int, UNIQUE (a, b)); INSERT INTO pairs VALUES (1, 1), (1, NULL), (2, 2), (2, 3);",
        PARTITIONED.replace(" t ", " tree ")
    ))
    .await;
    let before = db.dump().await;
    // Nothing can be added or built while this transaction lasts.
    let mut writer = db.session("BEGIN; LOCK t, other, tree, stray, pairs IN ROW EXCLUSIVE MODE").await;
    for (sql, mentions) in [
        ("ALTER TABLE t ALTER n SET NOT NULL", ["23502", "column \"n\" of relation \"t\""]),
        ("ALTER TABLE t ADD CHECK (n < 2000)", ["23514", "t_n_check"]),
        ("ALTER TABLE other ADD CHECK (id > 0)", ["23514", "relation \"heir\""]),
        ("ALTER TABLE t ADD FOREIGN KEY (n) REFERENCES other", ["23503", "Key (n)=(5000)"]),
        ("ALTER TABLE tree ADD FOREIGN KEY (id, id) REFERENCES pairs (a, b), ADD CHECK (id > 1)", ["23514", "\"one\""]),
        ("ALTER TABLE pairs ADD FOREIGN KEY (a, b) REFERENCES pairs (a, b) MATCH FULL", ["23503", "pairs_a_b_fkey"]),
        ("ALTER TABLE pairs ADD PRIMARY KEY (b)", ["23502", "column \"b\""]),
        ("ALTER TABLE t ADD UNIQUE (note), ALTER n SET NOT NULL", ["23505", "t_note_key"]),
        ("ALTER TABLE tree ATTACH PARTITION stray FOR VALUES IN (3)", ["23514", "partition constraint"]),
    ] {
        db.run(&["apply", sql]).await.failed(1, &mentions);
    }
    writer.sql("COMMIT").await;
    assert_same(&before, &db.dump().await);
}

#[tokio::test]
async fn a_row_that_arrives_after_the_first_look_still_fails_the_recipe() {
    let db = Db::new(SMALL_TABLE).await;
    let before = db.dump().await;
    let mut writer = db.session("BEGIN; UPDATE t SET n = NULL WHERE id = 1").await;
    let apply = db.spawn(&["apply", "ALTER TABLE t ALTER n SET NOT NULL"]);
    db.until_change("waiting_for LIKE '%holds a lock on%'").await;
    writer.sql("COMMIT").await;
    apply.wait().await.failed(1, &["23502"]);
    assert_same(&before, &db.dump().await);
}

#[tokio::test]
async fn a_recipe_that_was_stored_without_probes_still_runs() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--detach", "ALTER TABLE t ALTER n SET NOT NULL"]).await.succeeded();
    db.sql("UPDATE recast.registry SET spec = spec::jsonb - 'probes' - 'index_probes'").await;
    db.run(&["resume", "t"]).await.succeeded();
    assert!(db.is("SELECT attnotnull FROM pg_attribute WHERE attrelid = 't'::regclass AND attname = 'n'").await);
}

#[tokio::test]
async fn a_statement_that_overruns_its_limit_under_lock_is_tried_once() {
    let db = Db::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1); CREATE SEQUENCE tries;
         CREATE FUNCTION linger() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             IF EXISTS (SELECT FROM pg_constraint WHERE conrelid = 'public.t'::regclass AND contype = 'c') THEN
                 PERFORM nextval('public.tries'), pg_sleep(60);
             END IF;
         END $$;
         CREATE EVENT TRIGGER linger ON ddl_command_end EXECUTE FUNCTION linger()",
    )
    .await;
    db.run(&["apply", "ALTER TABLE t ADD CHECK (n > 0)"]).await.failed(1, &["42Z40", "was stopped"]);
    assert_eq!(db.text("SELECT last_value FROM tries").await, "1");
    assert!(db.is("NOT EXISTS (SELECT FROM pg_constraint WHERE conname = 't_n_check')").await);
}

#[tokio::test]
async fn a_period_that_is_written_before_the_key_is_added_must_be_covered_too() {
    let db = Db::new("").await;
    if db.is("current_setting('server_version_num')::int < 180000").await {
        return;
    }
    db.sql(
        "CREATE TABLE lease (room int4range, days int4range, PRIMARY KEY (room, days WITHOUT OVERLAPS));
         CREATE TABLE stay (room int4range, days int4range);
         INSERT INTO lease VALUES ('[1,2)', '[1,5)'), ('[1,2)', '[5,9)'); INSERT INTO stay VALUES ('[1,2)', '[2,8)'), (NULL, '[0,1)')",
    )
    .await;
    let add = "ALTER TABLE stay ADD FOREIGN KEY (room, PERIOD days) REFERENCES lease (room, PERIOD days)";
    let block = format!("BEGIN; ALTER TABLE stay ADD note text; {add}; COMMIT");
    for sql in [add, &block] {
        let command = ["apply", "--assume-large", sql];
        let mut writer = db.session("BEGIN; INSERT INTO stay VALUES ('[1,2)', '[7,12)')").await;
        let apply = db.spawn(&command);
        db.until_change("blocker_pid IS NOT NULL").await;
        writer.sql("COMMIT").await;
        apply.wait().await.failed(1, &["23503"]);
        db.run(&command).await.failed(1, &["23503", "[7,12)"]);
        db.sql("DELETE FROM stay WHERE upper(days) = 12").await;
        assert!(db.run(&command).await.succeeded().contains("online"));
        assert!(db.is("SELECT convalidated FROM pg_constraint WHERE confrelid = 'lease'::regclass").await);
        db.sql("ALTER TABLE stay DROP CONSTRAINT stay_room_days_fkey").await;
    }
}
