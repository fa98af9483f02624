//! Later DDL is carried over to the kept tables or is busy, and never costs their rows.

use nix::sys::signal::Signal;

use super::{PRICES, ROUND, keep};
use crate::support::{Db, WIDEN, assert_same, folder, path};

/// The old table of the one way back that is frozen, as its error names it.
async fn frozen_table(db: &Db) -> String {
    db.text(r"SELECT substring(error FROM 'recast_\w+\.\w+') FROM recast.transforms WHERE error LIKE 'the old rows can be%'")
        .await
}

#[tokio::test]
async fn ddl_that_fits_the_old_table_outlasts_the_revert() {
    let setup = format!(
        "{PRICES} CREATE INDEX early ON p (note); GRANT SELECT (note) ON p TO app_writer; GRANT DELETE ON p TO app_writer;
         COMMENT ON CONSTRAINT p_pkey ON p IS 'early'; COMMENT ON COLUMN p.note IS 'early';"
    );
    let later = [
        "GRANT SELECT, UPDATE (amount) ON p TO app_reader",
        "REVOKE ALL ON p FROM app_writer",
        "COMMENT ON TABLE p IS 'it IS late'",
        "COMMENT ON COLUMN p.amount IS 'late'",
        "COMMENT ON CONSTRAINT p_pkey ON p IS NULL",
        "CREATE INDEX late ON p (id, amount)",
        "COMMENT ON INDEX late IS 'late'",
        "DROP INDEX early",
        "ALTER TABLE p ALTER note SET DEFAULT 'none'",
        "CREATE VIEW notes AS SELECT id, note FROM p",
        "DROP VIEW cheap",
        "ALTER TABLE p ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON p USING (id > 0)",
        "CREATE TABLE tags (p int REFERENCES p)",
        "ALTER TABLE lines ADD n serial",
    ];
    let (db, plain) = (Db::new(&setup).await, Db::new(&(setup.clone() + &later.join(";"))).await);
    keep(&db, &["apply", &format!("{ROUND}, ADD tag int")]).await;
    for sql in later.iter().chain(&["CREATE INDEX ON p (tag)", "COMMENT ON COLUMN p.tag IS 'goes'"]) {
        db.run(&["apply", sql]).await.succeeded();
    }
    db.run(&["revert", "p"]).await.succeeded();
    assert_same(&plain.dump().await, &db.dump().await);
    assert_eq!(db.text("SELECT p::text FROM p WHERE id = 1").await, "(1,1.2345,,f1)");
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_new_index_is_carried_to_a_tree_from_a_tree_and_to_a_table_with_no_key() {
    let tree = "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);";
    let changes: [(&str, &[&str]); 3] = [
        (tree, &["apply", WIDEN]),
        ("CREATE TABLE t (id int PRIMARY KEY, n int);", &["partition", "t", "--hash", "id", "--partitions", "2"]),
        ("CREATE TABLE t (id int, n int);", &["apply", WIDEN]),
    ];
    for (tables, change) in changes {
        let (setup, index) = (format!("{tables} INSERT INTO t VALUES (1, 1);"), "CREATE INDEX ON t (n)");
        let (db, plain) = (Db::new(&setup).await, Db::new(&format!("{setup} {index}")).await);
        keep(&db, change).await;
        db.run(&["apply", index]).await.succeeded();
        db.run(&["revert", "t"]).await.succeeded();
        assert_same(&plain.dump().await, &db.dump().await);
    }
}

#[tokio::test]
async fn a_table_that_a_kept_view_reads_is_not_copied() {
    let db = Db::new(&format!("{PRICES} CREATE VIEW sold AS SELECT amount FROM p JOIN lines ON lines.p = p.id")).await;
    keep(&db, &["apply", ROUND, "--rebuild-views"]).await;
    db.run(&["apply", "ALTER TABLE lines ADD n serial"]).await.failed(4, &["--discard"]);
}

#[tokio::test]
async fn other_ddl_is_busy_by_every_route() {
    let setup = format!("{PRICES} CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE p ADD mood mood DEFAULT 'ok'");
    let db = Db::new(&setup).await;
    let old_schema = db.dump().await;
    keep(&db, &["apply", &format!("{ROUND}, DROP mood")]).await;
    for sql in [
        "ALTER TABLE p ADD m int",
        "ALTER TABLE p RENAME TO q",
        "ALTER TABLE p ADD CHECK (amount > 0)",
        "BEGIN; ALTER TABLE p DROP note; COMMENT ON TABLE p IS 'x'; COMMIT",
        "DO $$ BEGIN EXECUTE 'ALTER TABLE p DROP note'; END $$",
        "DO $$ BEGIN COMMIT; ALTER TABLE p DROP note; END $$",
        "BEGIN; ALTER TABLE p DISABLE TRIGGER USER; ALTER TABLE p ENABLE TRIGGER USER; COMMIT",
        "TRUNCATE p, lines",
        "DROP TABLE p CASCADE",
        "DROP TYPE mood",
        "DROP TYPE mood CASCADE",
        "CREATE VIEW amounts AS SELECT amount FROM p",
        "CREATE MATERIALIZED VIEW ids AS SELECT id FROM p",
    ] {
        db.run(&["apply", sql]).await.failed(4, &["pgrecast revert --discard public.p"]);
    }
    db.run(&["revert", "p"]).await.succeeded();
    assert_same(&old_schema, &db.dump().await);

    keep(&db, &["apply", ROUND]).await;
    let files = folder(&[("1_drop.sql", "ALTER TABLE p DROP note;")]);
    db.run(&["migrate", path(&files), "--tool", "sqlx"]).await.failed(4, &["--discard"]);
}

#[tokio::test]
async fn ddl_from_elsewhere_that_does_not_fit_blocks_the_revert_until_it_is_undone() {
    let db = Db::new(PRICES).await;
    keep(&db, &["apply", ROUND]).await;
    db.sql("ALTER TABLE p ADD CONSTRAINT positive CHECK (amount > 0); UPDATE p SET note = 'late' WHERE id = 1").await;
    db.run(&["revert", "p"]).await.failed(1, &["positive", "Undo that DDL"]);
    db.sql("ALTER TABLE p DROP CONSTRAINT positive").await;
    db.run(&["revert", "p"]).await.succeeded();
    assert_eq!(db.text("SELECT p::text FROM p WHERE id = 1").await, "(1,1.2345,late,f1)");
}

#[tokio::test]
async fn a_table_that_can_no_longer_be_swapped_in_stays_readable_until_it_is_discarded() {
    for ddl in
        ["ALTER TABLE p ADD m int", "TRUNCATE p, lines", "ALTER TABLE p DISABLE TRIGGER USER", "DROP TABLE p CASCADE"]
    {
        let db = Db::new(PRICES).await;
        keep(&db, &["apply", "ALTER TABLE p ALTER amount TYPE numeric, DROP fax"]).await;
        db.sql("UPDATE p SET amount = 1e20 WHERE id = 1").await;
        assert_eq!(db.run(&["status", "p", "--json"]).await.json()[0]["misfits"], 1);
        db.sql(ddl).await;
        db.run(&["revert", "public.p"]).await.failed(1, &["can be read in recast_", "cannot be swapped back"]);
        db.run(&["status"]).await.succeeded();
        let faxes = format!("SELECT count(fax) FROM {}", frozen_table(&db).await);
        assert_eq!(db.text(&faxes).await, "100", "{ddl}");
        db.sql("DROP VIEW IF EXISTS cheap; DROP TABLE IF EXISTS lines, p").await;
        assert_eq!(db.text(&faxes).await, "100", "{ddl}");
        db.run(&["revert", "public.p", "--discard"]).await.succeeded();
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn a_backlog_past_its_cap_freezes_the_old_table_and_the_next_change_can_keep_another() {
    let db = Db::new(PRICES).await;
    keep(&db, &["apply", ROUND, "--max-backlog", "10"]).await;
    db.psql("UPDATE p SET note = 'late'").await.succeeded();
    db.until_change("backlog > 10").await;
    let monitor = db.spawn(&["monitor"]);
    db.until_change("error LIKE '%cannot be swapped back%outgrew its cap'").await;
    drop(monitor);
    keep(&db, &["apply", "ALTER TABLE p DROP note"]).await;
    db.run(&["revert", "p"]).await.succeeded();
    assert_eq!(db.text("SELECT count(note) FROM p").await, "100");
    assert_eq!(db.text(&format!("SELECT count(fax) FROM {}", frozen_table(&db).await)).await, "100");
}

#[tokio::test]
async fn ddl_between_the_swap_and_the_end_of_the_change_costs_no_old_row() {
    let apply_with = async |db: &Db, ddl: &str| {
        let apply = db.spawn_failing(&["apply", ROUND, "--keep-old", "1h"], "validating:SIGSTOP");
        apply.frozen().await;
        db.run(&["apply", "ALTER TABLE p ADD busy int"]).await.failed(4, &["has taken effect"]);
        db.sql(ddl).await;
        apply.signal(Signal::SIGCONT);
        apply.wait().await.succeeded()
    };
    let (setup, ddl) = (
        format!("{PRICES} GRANT ALL ON p TO app_reader;"),
        "CREATE INDEX ON p (note); REVOKE ALL ON p FROM app_reader",
    );
    let (db, plain) = (Db::new(&setup).await, Db::new(&format!("{setup} {ddl}")).await);
    apply_with(&db, ddl).await;
    db.run(&["revert", "p"]).await.succeeded();
    assert_same(&plain.dump().await, &db.dump().await);

    let said = apply_with(&db, "ALTER TABLE p ADD m int").await;
    assert!(said.contains("The change cannot be reverted") && !said.contains("goes back to them"), "{said}");
    assert_eq!(db.text(&format!("SELECT count(fax) FROM {}", frozen_table(&db).await)).await, "100");
    db.run(&["revert", "p", "--discard"]).await.succeeded();
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_change_that_fails_after_its_swap_keeps_its_old_table() {
    let db = Db::new(PRICES).await;
    let apply = db.spawn_failing(&["apply", ROUND, "--keep-old", "1h"], "validating:SIGSTOP");
    apply.frozen().await;
    db.psql("SET session_replication_role = replica; INSERT INTO lines VALUES (-1)").await.succeeded();
    apply.signal(Signal::SIGCONT);
    apply.wait().await.failed(1, &["23503"]);
    db.sql("DELETE FROM lines").await;
    db.run(&["revert", "p"]).await.succeeded();
    assert_eq!(db.text("SELECT count(fax) FROM p").await, "100");
}

#[tokio::test]
async fn a_change_whose_old_table_cannot_be_kept_fails_before_its_swap() {
    let block = format!("BEGIN; {ROUND}; CREATE VIEW ids AS SELECT id FROM p; COMMIT");
    let add_column = "IF to_regclass('public.ids') IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = 'public.p'::regclass AND attname = 'fax') THEN
        ALTER TABLE public.p ADD IF NOT EXISTS audited int; END IF;";
    for (tag, body, cause) in
        [("ALTER SCHEMA", "RAISE 'not here';", "not here"), ("CREATE VIEW", add_column, "cannot keep the old tables")]
    {
        let db = Db::new(&format!(
            "{PRICES} CREATE FUNCTION meddle() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$;
             CREATE EVENT TRIGGER meddle ON ddl_command_end WHEN TAG IN ('{tag}') EXECUTE FUNCTION meddle()"
        ))
        .await;
        db.run(&["apply", "--assume-large", "--keep-old", "1h", &block]).await.failed(1, &[cause]);
        assert_eq!(db.text("SELECT p::text FROM p WHERE id = 1").await, "(1,1.2345,,f1)");
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn ddl_that_is_written_for_recomputed_values_is_not_carried() {
    let db = Db::new("CREATE TABLE c (id int PRIMARY KEY, cents int, n int); INSERT INTO c VALUES (1, 999, 1)").await;
    let change = "ALTER TABLE c ALTER cents TYPE numeric USING cents / 100.0, ALTER n TYPE numeric(12, 2)";
    keep(&db, &["apply", "--down", "cents=cents * 100", change]).await;
    for sql in [
        "ALTER TABLE c ALTER cents SET DEFAULT 9.99",
        "ALTER TABLE c ADD CHECK (cents < 100)",
        "ALTER TABLE c ADD CHECK (cents < 100) NOT VALID",
        "CREATE INDEX ON c (id) WHERE cents > 5",
        "CREATE INDEX ON c (round(cents))",
        "CREATE UNIQUE INDEX ON c (cents)",
        "DO $$ BEGIN CREATE INDEX ON c (id) WHERE cents > 5; END $$",
    ] {
        db.run(&["apply", sql]).await.failed(4, &["kept"]);
    }
    for sql in ["CREATE INDEX ON c (cents) WHERE n > 0", "ALTER TABLE c ALTER n SET DEFAULT 7"] {
        db.run(&["apply", sql]).await.succeeded();
    }
    db.run(&["revert", "c"]).await.succeeded();
    db.sql("INSERT INTO c VALUES (2)").await;
    assert_eq!(db.text("SELECT string_agg(c::text, ' ' ORDER BY id) FROM c").await, "(1,999,1) (2,,7)");
}
