//! Writes that are made while the mirror is on.

use nix::sys::signal::Signal;
use pgrecast::Options;

use crate::support::{Db, IS_WIDE, Process, SMALL_TABLE, Session, WIDEN};

pub const LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];

/// The worker holds an advisory lock for as long as the mirror is on.
pub const IS_ON: &str = "EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
    WHERE datname = current_database() AND locktype = 'advisory' AND mode = 'ExclusiveLock')";

/// A cutover that is frozen with the mirror on, when it has waited out all snapshots.
pub struct Mirroring(Process);

impl Mirroring {
    pub async fn start(db: &Db, change: &str) -> Self {
        let together = Options::new().hold(true).together(change.contains(';'));
        db.client().await.apply(change, &together).await.unwrap();
        let cutover = db.spawn_failing(&["cutover", "t"], "clear:SIGSTOP");
        cutover.frozen().await;
        Self(cutover)
    }

    pub fn go_on(self) -> Process {
        self.0.signal(Signal::SIGCONT);
        self.0
    }
}

/// The number of writes that were logged rather than mirrored.
pub async fn logged(db: &Db) -> usize {
    let logs = "SELECT string_agg(format('(SELECT count(*) FROM %s)', oid::regclass), ' + ') FROM pg_class WHERE relname ~ '^log_[0-9]+$'";
    db.text(&db.text(logs).await).await.parse().unwrap()
}

pub async fn snapshot(db: &Db) -> Session {
    db.session("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await
}

fn digest(rows: &str) -> String {
    format!("SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM ({rows}) r")
}

/// Makes each write with the mirror on and takes a snapshot after it. When the tables have been
/// swapped, each snapshot must find in `after` what `before` gave at its time.
async fn every_snapshot_is_exact(setup: &str, change: &str, writes: &[&str], before: &str, after: &str) {
    for level in LEVELS {
        let db = Db::new(setup).await;
        let mirroring = Mirroring::start(&db, change).await;
        let mut snapshots = vec![("nothing", snapshot(&db).await, db.text(&digest(before)).await)];
        for write in writes {
            db.session(&format!("BEGIN ISOLATION LEVEL {level}; {write}; COMMIT")).await;
            assert_eq!(logged(&db).await, 0, "{level}: {write}");
            snapshots.push((write, snapshot(&db).await, db.text(&digest(before)).await));
        }
        let cutover = mirroring.go_on();
        db.until_change("state IN ('validating', 'completed')").await;
        for (write, mut session, expected) in snapshots {
            assert_eq!(session.text(&digest(after)).await, expected, "{level}: after {write}");
        }
        cutover.wait().await.succeeded();
        assert_eq!(db.events("event = 'guarded swap'").await, 0);
        db.assert_nothing_left().await;
    }
}

const ROWS: &str = "INSERT INTO t SELECT g, g, 'row ' || g FROM generate_series(1, 20) g;";
const WRITES: [&str; 8] = [
    "UPDATE t SET n = n + 100 WHERE id <= 3",
    "INSERT INTO t VALUES (50, 50, 'new')",
    "DELETE FROM t WHERE id = 4",
    "UPDATE t SET id = id + 60 WHERE id IN (5, 15)",
    "UPDATE t SET note = 'a' WHERE id = 6; UPDATE t SET note = 'b' WHERE id = 6; DELETE FROM t WHERE id = 6",
    "DELETE FROM t WHERE id = 7; INSERT INTO t VALUES (7, 77, 'again')",
    "SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; UPDATE t SET n = -n WHERE id = 8",
    "UPDATE t SET note = (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 500) g) WHERE id = 9; UPDATE t SET n = 0 WHERE id = 9",
];

#[tokio::test]
async fn a_table_is_mirrored_whatever_identifies_its_rows() {
    for columns in [
        "id int PRIMARY KEY, n int UNIQUE, note text",
        "id int, n int UNIQUE, note text",
        "id int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, n int, note text",
        "id int, n int, note text, PRIMARY KEY (note, id)",
    ] {
        let writes = if columns.contains("(note") { &WRITES[..7] } else { &WRITES };
        every_snapshot_is_exact(&format!("CREATE TABLE t ({columns}); {ROWS}"), WIDEN, writes, "TABLE t", "TABLE t")
            .await;
    }
}

#[tokio::test]
async fn a_partition_tree_is_mirrored_and_rows_move_in_it() {
    let setup = format!(
        "CREATE TABLE t (id int, n int, note text) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t (PRIMARY KEY (id)) FOR VALUES FROM (0) TO (10);
         CREATE TABLE rest (note text, n int, id int); ALTER TABLE t ATTACH PARTITION rest DEFAULT; {ROWS}"
    );
    let rows = "SELECT tableoid::regclass, * FROM t";
    every_snapshot_is_exact(&setup, WIDEN, &WRITES, rows, rows).await;
}

#[tokio::test]
async fn tables_that_change_together_are_mirrored_through_their_cascades() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 9);
        CREATE TABLE child (id int PRIMARY KEY, t_id int REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE);
        INSERT INTO child SELECT id, id FROM t";
    let change =
        "ALTER TABLE t ALTER id TYPE bigint USING id * 2; ALTER TABLE child ALTER t_id TYPE bigint USING t_id * 2";
    let writes =
        ["UPDATE t SET id = 11 WHERE id = 1", "DELETE FROM t WHERE id = 2", "INSERT INTO child VALUES (20, 3)"];
    let join = "FROM t FULL JOIN child c ON c.t_id = t.id";
    let (before, after) =
        (format!("SELECT t.id * 2, c.id, t_id * 2 {join}"), format!("SELECT t.id, c.id, t_id {join}"));
    every_snapshot_is_exact(setup, change, &writes, &before, &after).await;
}

#[tokio::test]
async fn triggers_that_write_the_row_again_do_not_confuse_the_mirror() {
    let setup = format!(
        "CREATE TABLE t (id int PRIMARY KEY, n int, note text); {ROWS}
         CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             CASE WHEN TG_OP = 'DELETE' AND OLD.note <> 'revived' AND OLD.id < 10 THEN INSERT INTO t VALUES (OLD.id, 0, 'revived');
                  WHEN NEW.note = 'doomed' THEN DELETE FROM t WHERE id = NEW.id;
                  WHEN NEW.note = 'touch' THEN UPDATE t SET note = 'touched' WHERE id = NEW.id;
                  WHEN NEW.note = 'move' THEN UPDATE t SET id = id + 100, note = 'moved' WHERE id = NEW.id;
                  ELSE END CASE;
             RETURN NULL; END $$;
         CREATE TRIGGER first AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle()"
    );
    let writes = [
        "DELETE FROM t WHERE id IN (1, 2)",
        "UPDATE t SET note = 'doomed' WHERE id = 11; INSERT INTO t VALUES (30, 0, 'doomed')",
        "UPDATE t SET note = 'touch' WHERE id = 3; INSERT INTO t VALUES (31, 0, 'touch')",
        "UPDATE t SET note = 'move', id = id + 40 WHERE id IN (4, 5)",
    ];
    every_snapshot_is_exact(&setup, WIDEN, &writes, "TABLE t", "TABLE t").await;
}

#[tokio::test]
async fn identity_columns_are_mirrored_although_they_refuse_an_update() {
    let setup = "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, other int GENERATED ALWAYS AS IDENTITY, n int);
                 INSERT INTO t (n) VALUES (1), (2), (3)";
    let writes =
        ["UPDATE t SET n = 5", "UPDATE t SET other = DEFAULT WHERE id = 1", "UPDATE t SET id = DEFAULT WHERE id = 2"];
    every_snapshot_is_exact(setup, WIDEN, &writes, "TABLE t", "TABLE t").await;
    let bare = "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY); INSERT INTO t DEFAULT VALUES";
    let writes = ["INSERT INTO t DEFAULT VALUES", "DELETE FROM t WHERE id = 1"];
    every_snapshot_is_exact(bare, "ALTER TABLE t ALTER id TYPE bigint", &writes, "TABLE t", "TABLE t").await;
}

#[tokio::test]
async fn the_conversion_has_the_changes_settings_and_rights_and_not_the_writers() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, at timestamp, day text); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
                 CREATE POLICY anything ON t USING (true); GRANT ALL ON t TO app_reader;
                 CREATE FUNCTION parsed(text) RETURNS date LANGUAGE sql AS 'SELECT $1::date'";
    let change = "ALTER TABLE t ALTER at TYPE timestamptz, ALTER day TYPE date USING parsed(day)";
    let write = "SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL DateStyle = 'German, DMY'; SET LOCAL search_path = '';
                 SET LOCAL standard_conforming_strings = off; SET LOCAL ROLE app_reader; CREATE TEMP TABLE date ();
                 INSERT INTO public.t VALUES (1, '2027-01-01', '01/02/2027')";
    every_snapshot_is_exact(setup, change, &[write], "SELECT id, at::timestamptz, day::date FROM t", "TABLE t").await;
}

#[tokio::test]
async fn a_volatile_column_has_one_value_for_every_snapshot_and_leaves_lastval_alone() {
    for key in ["PRIMARY KEY", ""] {
        let db = Db::new(&format!("CREATE TABLE t (id serial {key}, n int); INSERT INTO t (n) VALUES (1), (2)")).await;
        let change = "ALTER TABLE t ADD token uuid NOT NULL DEFAULT gen_random_uuid(), ADD number bigserial UNIQUE";
        let mirroring = Mirroring::start(&db, change).await;
        let mut old = snapshot(&db).await;
        let mut writer =
            db.session("SELECT setval('t_id_seq', 70); INSERT INTO t (n) VALUES (3); UPDATE t SET n = n + 1").await;
        writer.sql("UPDATE t SET id = 9 WHERE id = 2").await;
        assert_eq!((writer.text("lastval()").await.as_str(), logged(&db).await), ("71", 0));
        mirroring.go_on().wait().await.succeeded();
        let values = "SELECT string_agg(concat(token, number), ' ' ORDER BY id) FROM t WHERE id < 10";
        assert_eq!(old.text(values).await, db.text(values).await);
        db.sql("INSERT INTO t DEFAULT VALUES").await;
        assert_eq!(db.text("SELECT count(DISTINCT number) FROM t").await, "4");
    }
}

#[tokio::test]
async fn a_value_that_does_not_convert_fails_the_change_and_not_the_writer() {
    for (change, write, code) in [
        ("ALTER TABLE t ALTER n TYPE smallint", "UPDATE t SET n = 100000 WHERE id = 1", "22003"),
        (
            "ALTER TABLE t ALTER n TYPE bigint, ADD UNIQUE (note) DEFERRABLE INITIALLY DEFERRED",
            "UPDATE t SET note = 'row 2' WHERE id = 1",
            "23505",
        ),
    ] {
        let db = Db::new(SMALL_TABLE).await;
        let mirroring = Mirroring::start(&db, change).await;
        db.sql(write).await;
        mirroring.go_on().wait().await.failed(1, &[code]);
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn a_writer_does_not_wait_long_for_another_on_the_shadow() {
    let db = Db::new(SMALL_TABLE).await;
    let mirroring = Mirroring::start(&db, &format!("{WIDEN}, ADD UNIQUE (note)")).await;
    let mut first = db.session("BEGIN; UPDATE t SET note = 'same' WHERE id = 1").await;
    db.sql("UPDATE t SET note = 'same' WHERE id = 2").await;
    first.sql("ROLLBACK").await;
    mirroring.go_on().wait().await.succeeded();
    assert_eq!(db.text("SELECT id FROM t WHERE note = 'same'").await, "2");
}

#[tokio::test]
async fn a_column_that_is_added_under_the_mirror_keeps_its_values() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["apply", "--hold", "--no-verify", WIDEN]).await.succeeded();
    let cutover = db.spawn_failing(&["cutover", "t"], "clear:SIGSTOP");
    cutover.frozen().await;
    let mut writer = db.session("UPDATE t SET n = 0 WHERE id = 1").await;
    db.sql("ALTER TABLE t ADD late int").await;
    writer.sql("UPDATE t SET late = 7 WHERE id = 1").await;
    cutover.signal(Signal::SIGCONT);
    cutover.wait().await.succeeded();
    assert_eq!(
        (db.text("SELECT late FROM t WHERE id = 1").await.as_str(), db.events("event = 'copying'").await),
        ("7", 1)
    );
}

#[tokio::test]
async fn the_mirror_goes_off_with_its_worker() {
    let db = Db::new(SMALL_TABLE).await;
    db.spawn_failing(&["apply", WIDEN, "--lease-ttl", "1s"], "clear:SIGKILL").wait().await.was_killed();
    db.until("NOT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'pgrecast%')").await;
    db.sql("UPDATE t SET n = 0 WHERE id = 1").await;
    assert_eq!(logged(&db).await, 1);
    db.run(&["resume", "t"]).await.succeeded();
    assert!(db.is(&format!("SELECT {IS_WIDE} AND n = 0 FROM t WHERE id = 1")).await);
}

#[tokio::test]
async fn a_successor_waits_for_a_writer_that_has_mirrored() {
    let db = Db::new(SMALL_TABLE).await;
    let frozen = db.spawn_failing(&["apply", WIDEN, "--lease-ttl", "1s"], "clear:SIGSTOP");
    frozen.frozen().await;
    let mut writer = db.session("BEGIN; DELETE FROM t WHERE id = 1").await;
    let successor = db.spawn(&["resume", "t"]);
    db.until_change("waiting_for LIKE '%which has written to the table%'").await;
    writer.sql("DELETE FROM t WHERE id = 2; COMMIT").await;
    successor.wait().await.succeeded();
    assert_eq!(db.text("SELECT min(id) FROM t").await, "3");
}

#[tokio::test]
async fn a_row_that_a_prepared_transaction_has_deleted_stays_deleted_under_the_next_worker() {
    let server = crate::sandbox::Sandbox::start("fsync = off\nmax_prepared_transactions = 1").unwrap();
    let db = Db::on(&server, SMALL_TABLE).await;
    let apply = db.spawn_failing(&["apply", "--lease-ttl", "1s", WIDEN], "mirror:SIGSTOP");
    apply.frozen().await;
    db.sql("BEGIN; SET LOCAL recast.only_logs = on; INSERT INTO t (id) VALUES (2000); COMMIT").await;
    db.sql("BEGIN; DELETE FROM t WHERE id = 2000; PREPARE TRANSACTION 'late'").await;
    apply.signal(Signal::SIGKILL);
    let resume = db.spawn(&["resume", "t"]);
    db.until_change("waiting_for LIKE '%prepared transaction%'").await;
    db.sql("COMMIT PREPARED 'late'").await;
    resume.wait().await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM t WHERE id = 2000").await, "0");
}

#[tokio::test]
async fn the_mirror_goes_off_while_a_snapshot_lasts_and_the_swap_is_exact_all_the_same() {
    let db = Db::new(SMALL_TABLE).await;
    let apply = db.spawn_failing(&["apply", "--max-mirror", "200ms", WIDEN], "mirror:SIGSTOP");
    apply.frozen().await;
    let mut report = snapshot(&db).await;
    apply.signal(Signal::SIGCONT);
    db.until(&format!("EXISTS (SELECT FROM recast.events WHERE event = 'mirror off') AND NOT {IS_ON}")).await;
    db.sql("UPDATE t SET n = 0 WHERE id = 1").await;
    assert_eq!(report.text("SELECT n FROM t WHERE id = 1").await, "1");
    report.sql("COMMIT").await;
    apply.wait().await.succeeded();
    assert!(db.is("SELECT n = 0 FROM t WHERE id = 1").await);
    assert_eq!(db.events("event = 'guarded swap'").await, 0);
}

#[tokio::test]
async fn a_transaction_mirrors_a_few_hundred_rows_and_logs_the_rest() {
    let hot_row = "DO $$ BEGIN FOR i IN 1..1000 LOOP UPDATE t SET n = n + 1 WHERE id = 1; END LOOP; END $$";
    for write in [hot_row, "UPDATE t SET n = n + 1"] {
        let db = Db::new(SMALL_TABLE).await;
        let mirroring = Mirroring::start(&db, WIDEN).await;
        db.sql(write).await;
        assert_eq!(logged(&db).await, 500);
        mirroring.go_on().wait().await.succeeded();
        assert_eq!(db.text("SELECT sum(n - id) FROM t").await, "1000");
        assert_eq!(db.events("event = 'guarded swap'").await, 0);
    }
}

#[tokio::test]
async fn a_wait_on_the_shadow_makes_no_deadlock() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} ALTER TABLE t ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED; CREATE TABLE o AS SELECT 1 n"
    ))
    .await;
    db.sql(&format!("ALTER DATABASE {} SET deadlock_timeout = '60s'", db.text("current_database()").await)).await;
    db.run(&["apply", "--hold", "--lock-timeout", "20s", "ALTER TABLE t ALTER id TYPE bigint"]).await.succeeded();
    let cutover = db.spawn_failing(&["cutover", "t"], "clear:SIGSTOP");
    cutover.frozen().await;
    let mut first = db.session("BEGIN; UPDATE t SET n = 5000 WHERE id = 1").await;
    let mut second = db.session("BEGIN; UPDATE o SET n = 2").await;
    // The first looks for a deadlock just when the second would be waiting for its copy.
    let collides = "SELECT pg_sleep(0.5); UPDATE t SET n = 5000 WHERE id = 2; UPDATE t SET n = 2 WHERE id = 2; COMMIT";
    tokio::join!(first.sql("SET deadlock_timeout = '2s'; UPDATE o SET n = 3; ROLLBACK"), second.sql(collides));
    cutover.signal(Signal::SIGCONT);
    cutover.wait().await.succeeded();
}
