//! Several changes that reach for one table.

use std::time::Duration;

use nix::sys::signal::Signal;
use pgrecast::lease::Terms;
use pgrecast::{Class, Options};

use crate::support::{Db, IS_WIDE, SMALL_TABLE, WIDEN, assert_same};

const RESTARTS: &str = "event = 'planned again' AND detail LIKE '%starts again'";

#[tokio::test]
async fn only_a_rewrite_takes_the_transform_lock() {
    let db =
        Db::new(&format!("{SMALL_TABLE} CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other SELECT n FROM t"))
            .await;
    let client = db.client().await;
    let _held = client.lock_table("t", &Terms::new()).await.unwrap();
    let statements = [
        ("ALTER TABLE t ADD a varchar(5) DEFAULT 'x'", false),
        ("ALTER TABLE t ALTER a TYPE varchar(9)", false),
        ("ALTER TABLE t RENAME a TO b", false),
        ("ALTER TABLE t SET (fillfactor = 90)", false),
        ("GRANT SELECT ON t TO app_reader", false),
        ("COMMENT ON TABLE t IS 'x'", false),
        ("CREATE INDEX i ON t (n)", false),
        ("REINDEX TABLE t", false),
        ("DROP INDEX i", false),
        (
            "ALTER TABLE t ADD CHECK (n > 0), ALTER n SET NOT NULL, ADD UNIQUE (n), ADD FOREIGN KEY (n) REFERENCES other",
            false,
        ),
        ("CREATE VIEW v AS SELECT id FROM t", false),
        ("ALTER TABLE t DROP b", false),
        (WIDEN, true),
        ("ALTER TABLE t ADD c float DEFAULT random()", true),
        ("ALTER TABLE t ADD c serial", true),
        ("ALTER TABLE t ADD c int GENERATED ALWAYS AS (n) STORED", true),
        ("ALTER TABLE t SET UNLOGGED", true),
        ("VACUUM FULL t", true),
        ("CLUSTER t USING t_pkey", true),
    ];
    for (sql, takes_lock) in statements {
        let result = client.apply(sql, &Options::new().allow_blocking(true)).await;
        assert_eq!(
            result.as_ref().err().and_then(|error| error.sqlstate()),
            takes_lock.then_some("42Z25"),
            "{sql}: {result:?}"
        );
    }
}

#[tokio::test]
async fn of_two_rewrites_one_wins_and_the_other_fails_or_waits() {
    let db = Db::new(SMALL_TABLE).await;
    let (client, other) = (db.hold(WIDEN).await, "ALTER TABLE t ALTER id TYPE bigint");
    let id = client.status("t").await.unwrap().id.to_string();
    db.run(&["apply", other]).await.failed(4, &["42Z25", &id, "--wait"]);

    let waiter = db.spawn(&["apply", other, "--wait", "60s"]);
    db.until("SELECT count(*) >= 3 FROM recast.events WHERE event = 'lock granted' AND detail LIKE 'transform%'").await;
    client.cutover("t", &Options::new()).await.unwrap();
    waiter.wait().await.succeeded();
    assert_eq!(db.text("SELECT pg_typeof(id) || ' ' || pg_typeof(n) FROM t LIMIT 1").await, "bigint bigint");
}

#[tokio::test]
async fn the_same_rewrite_started_twice_is_done_once() {
    let db = Db::new(SMALL_TABLE).await;
    let runs = [(); 3]
        .map(|()| db.spawn(&["apply", "--hold", "--wait", "60s", "ALTER TABLE t ALTER n TYPE bigint USING n * 2"]));
    for run in runs {
        run.wait().await.succeeded();
    }
    db.run(&["cutover", "t"]).await.succeeded();
    assert!(db.is("SELECT max(n) = 2000 AND (SELECT count(*) = 1 FROM recast.transforms) FROM t").await);
}

#[tokio::test]
async fn a_change_between_classification_and_the_lock_is_caught() {
    for (slipped, expected) in [(WIDEN, Ok(Class::Direct)), ("ALTER TABLE t DROP n", Err("42703".to_owned()))] {
        let db = Db::new(SMALL_TABLE).await;
        let client = db.client().await;
        let held = client.lock_table("t", &Terms::new()).await.unwrap();
        let apply =
            tokio::spawn(async move { client.apply(WIDEN, &Options::new().wait(Duration::from_secs(60))).await });
        db.until("SELECT bool_or(awaited) FROM recast.mutex").await;
        db.sql(slipped).await;
        held.release().await.unwrap();
        assert_eq!(
            apply
                .await
                .unwrap()
                .map(|outcomes| outcomes[0].class)
                .map_err(|error| error.sqlstate().unwrap().to_owned()),
            expected
        );
        assert_eq!(db.text("SELECT count(*) FROM recast.transforms").await, "0");
    }
}

#[tokio::test]
async fn a_table_lock_that_ends_before_the_registration_is_taken_again() {
    let db = Db::new(SMALL_TABLE).await;
    db.client().await.locks().await.unwrap();
    let mut gate = db.session("BEGIN; LOCK recast.registry IN SHARE MODE").await;
    let apply = db.spawn(&["apply", WIDEN]);
    db.until("EXISTS (SELECT FROM pg_locks WHERE relation = 'recast.registry'::regclass AND NOT granted)").await;
    assert!(db.is("recast.break_lock('public.t', 'transform')").await);
    gate.sql("COMMIT").await;
    apply.wait().await.succeeded();
    assert_eq!(db.events("event = 'lock granted' AND detail LIKE 'transform%'").await, 2);
    assert!(db.is(&format!("SELECT {IS_WIDE} AND count(*) = 1 FROM recast.transforms")).await);
}

#[tokio::test]
async fn a_direct_statement_that_has_become_a_rewrite_is_planned_again() {
    let db = Db::new("CREATE TABLE t (code varchar(5))").await;
    let mut holder = db.session("BEGIN; INSERT INTO t VALUES ('a')").await;
    let apply = db.spawn(&["apply", "--json", "ALTER TABLE t ALTER code TYPE varchar(9)"]);
    apply.says("waiting for session").await;
    holder.sql("ALTER TABLE t ALTER code TYPE text; COMMIT").await;
    assert_eq!(apply.wait().await.json()[0]["class"], "transform");
}

#[tokio::test]
async fn a_view_waits_for_the_transform() {
    let db = Db::new(SMALL_TABLE).await;
    let (client, view) = (db.hold(WIDEN).await, "CREATE VIEW v AS SELECT n FROM t");
    db.run(&["apply", view]).await.failed(4, &["42Z25"]);
    let waiter = db.spawn(&["apply", view, "--wait", "60s"]);
    client.cutover("t", &Options::new()).await.unwrap();
    waiter.wait().await.succeeded();
    assert_eq!(db.text("SELECT pg_typeof(n) FROM v LIMIT 1").await, "bigint");
}

#[tokio::test]
async fn other_ddl_survives_the_swap_without_a_new_copy() {
    let ddl = "ALTER TABLE t ADD a int NOT NULL DEFAULT 7; UPDATE t SET a = 8 WHERE id = 1; ALTER TABLE t ADD b text[] DEFAULT '{\"x y\"}', ADD c date;
               ALTER TABLE t SET (fillfactor = 80); GRANT SELECT ON t TO app_reader; COMMENT ON COLUMN t.n IS 'wide';
               CREATE UNIQUE INDEX ON t (n, a); ALTER TABLE t ADD CHECK (a > 0); DROP INDEX old;";
    let setup = format!("{SMALL_TABLE} CREATE INDEX old ON t (note);");
    let (plain, db) = (Db::new(&format!("{setup} {ddl} {WIDEN}")).await, Db::new(&setup).await);
    let client = db.hold(WIDEN).await;
    client.apply(ddl, &Options::new()).await.unwrap();
    let id = db.text("SELECT id FROM recast.transforms WHERE kind = 'transform'").await;
    client.cutover(&id, &Options::new()).await.unwrap();
    assert_same(&plain.dump().await, &db.dump().await);
    let rows = "SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM t";
    assert_eq!(db.text(rows).await, plain.text(rows).await);
    assert_eq!((db.events("event = 'planned again'").await, db.events(RESTARTS).await), (1, 0));
}

#[tokio::test]
async fn ddl_that_would_break_the_pending_change_is_busy() {
    let db = Db::new(SMALL_TABLE).await;
    let client = db.hold(WIDEN).await;
    for sql in [
        "ALTER TABLE t DROP n",
        "ALTER TABLE t RENAME n TO m",
        "ALTER TABLE t RENAME TO u",
        "DROP TABLE t",
        "ALTER TABLE t DROP id",
        "CREATE POLICY p ON t USING (n > 0)",
    ] {
        let error = client.apply(sql, &Options::new()).await.unwrap_err();
        assert_eq!(error.sqlstate(), Some("42Z25"), "{sql}: {error}");
    }
    client.cutover("t", &Options::new()).await.unwrap();
}

#[tokio::test]
async fn what_happens_behind_our_back_is_never_lost() {
    let scripts = [
        "TRUNCATE t; INSERT INTO t (n) VALUES (1)",
        "DELETE FROM t WHERE id < 500; VACUUM FULL t; UPDATE t SET n = 0 WHERE id = 999",
        "ALTER TABLE t DISABLE TRIGGER ALL; DELETE FROM t WHERE id = 1; ALTER TABLE t ENABLE TRIGGER ALL",
        "ALTER TABLE t RENAME id TO key; UPDATE t SET n = 0 WHERE key = 1; ALTER TABLE t RENAME key TO id",
        "ALTER TABLE t DROP note; ALTER TABLE t ADD note text DEFAULT 'new'",
        "ALTER TABLE t ALTER note TYPE varchar(3) USING 'new'",
        "ALTER TABLE t DROP id CASCADE; INSERT INTO t (n) VALUES (0); ALTER TABLE t ADD id int",
        "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 1, 'twin')",
        "CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (1, 1, 'heir')",
    ];
    for script in scripts {
        let (plain, db) = (Db::new(SMALL_TABLE).await, Db::new(SMALL_TABLE).await);
        let client = db.hold(WIDEN).await;
        for (db, rest) in [(&plain, WIDEN), (&db, "")] {
            db.psql(&format!("\\set ON_ERROR_STOP on\n{script}; {rest};")).await.succeeded();
        }
        client.cutover("t", &Options::new()).await.unwrap_or_else(|error| panic!("{script}: {error}"));
        assert_same(&plain.dump().await, &db.dump().await);
        let rows = "SELECT md5(string_agg(t::text, '' ORDER BY t::text)) FROM t";
        assert_eq!(db.text(rows).await, plain.text(rows).await, "{script}");
    }
}

#[tokio::test]
async fn a_connection_that_has_written_goes_on_after_the_key_is_renamed() {
    let db = Db::new(SMALL_TABLE).await;
    let client = db.hold(WIDEN).await;
    let mut writer =
        db.session("UPDATE t SET n = 0 WHERE id = 1; INSERT INTO t (n) VALUES (0); DELETE FROM t WHERE id = 2").await;
    db.sql("ALTER TABLE t RENAME id TO key; ALTER TABLE t RENAME note TO id").await;
    writer
        .sql("UPDATE t SET n = 0, key = -3 WHERE key = 3; INSERT INTO t (n) VALUES (0); DELETE FROM t WHERE key = 4")
        .await;
    db.sql("ALTER TABLE t RENAME id TO note; ALTER TABLE t RENAME key TO id").await;
    writer.sql("UPDATE t SET n = 0 WHERE id = 5").await;
    client.cutover("t", &Options::new()).await.unwrap();
    assert_eq!(db.text("SELECT array_agg(id ORDER BY id) FROM t WHERE n < 6").await, "{-3,1,5,1001,1002}");
    assert_eq!(db.events(RESTARTS).await, 0);
}

#[tokio::test]
async fn a_change_that_no_longer_applies_fails_with_the_source_intact() {
    for (script, sqlstate) in [
        ("CREATE VIEW v AS SELECT n FROM t", "0A000"),
        ("ALTER TABLE t DROP n", "42703"),
        ("ALTER TABLE t RENAME TO u", "42P01"),
    ] {
        let (plain, db) = (Db::new(&format!("{SMALL_TABLE} {script}")).await, Db::new(SMALL_TABLE).await);
        let id = db.hold(WIDEN).await.status("t").await.unwrap().id.to_string();
        db.sql(script).await;
        db.run(&["cutover", &id]).await.failed(1, &[sqlstate]);
        assert_same(&plain.dump().await, &db.dump().await);
    }
}

#[tokio::test]
async fn a_table_truncated_in_mid_copy_is_copied_afresh() {
    let db = Db::new(SMALL_TABLE).await;
    let apply = db.spawn_failing(&["apply", WIDEN, "--max-rate", "1000000"], "chunk:SIGSTOP");
    apply.frozen().await;
    db.sql("TRUNCATE t; INSERT INTO t (n) SELECT generate_series(1, 2000)").await;
    apply.signal(Signal::SIGCONT);
    apply.wait().await.succeeded();
    assert!(db.is(&format!("SELECT {IS_WIDE} AND count(*) = 2000 AND count(note) = 0 FROM t")).await);
    assert_eq!(db.events(RESTARTS).await, 1);
}

#[tokio::test]
async fn transforms_of_a_parent_and_its_child_can_overlap() {
    let setup = format!(
        "{SMALL_TABLE} CREATE TABLE child (id int PRIMARY KEY, t_id int REFERENCES t); INSERT INTO child SELECT id, id FROM t;"
    );
    let other = "ALTER TABLE child ALTER t_id TYPE bigint";
    let (plain, db) = (Db::new(&format!("{setup} {WIDEN}; {other}")).await, Db::new(&setup).await);
    db.hold(WIDEN).await;
    db.hold(other).await;
    for cutover in [db.spawn(&["cutover", "t"]), db.spawn(&["cutover", "child"])] {
        cutover.wait().await.succeeded();
    }
    assert_same(&plain.dump().await, &db.dump().await);
    assert_eq!(db.events(RESTARTS).await, 0);
}
