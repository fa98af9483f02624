//! Going back to the old tables, or saying what would go back without them.

mod later_ddl;
mod lockout;
mod losses;

use nix::sys::signal::Signal;
use pgrecast::{Options, State};

use crate::support::{Db, SMALL_TABLE, WIDEN, assert_same};
use crate::workload::{self, Writers};

const PRICES: &str = "CREATE TABLE p (id serial PRIMARY KEY, amount numeric(12,4), note text, fax text);
    INSERT INTO p (amount, fax) SELECT g + 0.2345, 'f' || g FROM generate_series(1, 100) g;
    CREATE VIEW cheap AS SELECT id FROM p WHERE id < 5; CREATE TABLE lines (p int REFERENCES p ON UPDATE CASCADE);";
const ROUND: &str = "ALTER TABLE p ALTER amount TYPE numeric(12,2), DROP fax";
const WRITES: &str = "UPDATE p SET note = 'seen' WHERE id = 1; UPDATE p SET amount = 7 WHERE id = 2;
    DELETE FROM p WHERE id IN (3, 4); INSERT INTO p (id, amount) VALUES (4, 4.23);
    UPDATE p SET id = -5 WHERE id = 5; UPDATE p SET id = 5 WHERE id = 6;";
const WRITTEN: &str = "(-5,5.2345,,f5) (1,1.2345,seen,f1) (2,7.0000,,f2) (4,4.2300,,) (5,6.2345,,f6) (7,7.2345,,f7)";
const FIRST_PRICES: &str = "SELECT string_agg(p::text, ' ' ORDER BY id) FROM p WHERE id < 8";

async fn keep(db: &Db, arguments: &[&str]) {
    let ended = db.run(&[arguments, &["--keep-old", "1h"]].concat()).await;
    assert!(!ended.err.contains("cannot be swapped back"), "{}", ended.err);
    ended.succeeded();
}

/// Makes the change, writes, reverts, and requires the old schema.
async fn there_and_back(setup: &str, change: &[&str], writes: &str, table: &str) -> Db {
    let db = Db::new(setup).await;
    let schema = db.dump().await;
    keep(&db, change).await;
    db.sql(writes).await;
    db.run(&["revert", table]).await.succeeded();
    assert_same(&schema, &db.dump().await);
    db.assert_nothing_left().await;
    db
}

#[tokio::test]
async fn old_values_come_back_with_their_rows_and_later_writes_stay() {
    let db =
        there_and_back(PRICES, &["apply", ROUND], &format!("{WRITES} INSERT INTO p (amount) VALUES (9)"), "p").await;
    assert_eq!(db.text(FIRST_PRICES).await, WRITTEN);
    assert_eq!(db.text("SELECT max(id) || ' ' || nextval('p_id_seq') FROM p").await, "101 102");
}

#[tokio::test]
async fn writers_that_mirror_keep_old_values_too() {
    let db = Db::new(PRICES).await;
    keep(&db, &["apply", ROUND]).await;
    let revert = db.spawn_failing(&["revert", "p"], "mirror:SIGSTOP");
    revert.frozen().await;
    db.sql(WRITES).await;
    revert.signal(Signal::SIGCONT);
    revert.wait().await.succeeded();
    assert_eq!((db.text(FIRST_PRICES).await.as_str(), db.events("event = 'guarded swap'").await), (WRITTEN, 0));
}

#[tokio::test]
async fn a_row_that_does_not_fit_blocks_only_the_revert() {
    let db =
        Db::new("CREATE TABLE t (id int PRIMARY KEY, n int, fax text); INSERT INTO t VALUES (1, 1, 'f'), (2, 2, 'g')")
            .await;
    keep(&db, &["apply", "ALTER TABLE t ALTER id TYPE bigint, ALTER n TYPE bigint, DROP fax"]).await;
    db.sql("INSERT INTO t VALUES (5000000000, 1), (3, 3); UPDATE t SET n = 6000000000 WHERE id = 1").await;
    assert_eq!(db.run(&["status", "t", "--json"]).await.json()[0]["misfits"], 2);
    db.run(&["revert", "t"]).await.failed(1, &["2 in all", "(id)=(1): integer out of range", "(id)=(5000000000)"]);
    assert!(
        db.is("SELECT held AND misfits = 2 AND state = 'ready' FROM recast.transforms WHERE kind = 'revert'").await
    );

    db.sql("DELETE FROM t WHERE id = 5000000000; UPDATE t SET n = 6 WHERE id = 1").await;
    assert!(db.run(&["status"]).await.succeeded().contains("0 of the rows do not fit"));
    db.run(&["revert", "t"]).await.succeeded();
    assert_eq!(db.text("SELECT string_agg(t::text, ' ' ORDER BY id) FROM t").await, "(1,6,f) (2,2,g) (3,3,)");
}

#[tokio::test]
async fn a_duplicate_or_an_orphan_under_a_dropped_constraint_blocks_the_revert_until_it_is_mended() {
    let db = Db::new(
        "CREATE TABLE teams (id int PRIMARY KEY); INSERT INTO teams VALUES (1);
         CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, team int REFERENCES teams); INSERT INTO t VALUES (1, 1, 1)",
    )
    .await;
    let schema = db.dump().await;
    keep(&db, &["apply", "ALTER TABLE t DROP CONSTRAINT t_code_key, DROP CONSTRAINT t_team_fkey"]).await;
    db.sql("INSERT INTO t VALUES (2, 1, 9)").await;
    db.run(&["revert", "t"]).await.failed(1, &["23505", "(id)=(2)"]);
    db.sql("DELETE FROM t WHERE id = 1").await;
    db.run(&["revert", "t"]).await.failed(1, &["23503", "(team)=(9)"]);
    db.sql("INSERT INTO teams VALUES (9)").await;
    db.run(&["revert", "t"]).await.succeeded();
    assert_same(&schema, &db.dump().await);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn widen_goes_back_with_its_sequences_views_and_keyless_references() {
    let setup = format!(
        "{PRICES} INSERT INTO lines SELECT id FROM p; CREATE INDEX ON lines (p); GRANT SELECT ON p, cheap TO PUBLIC;
         CREATE TABLE notes (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, p int REFERENCES p); INSERT INTO notes (p) VALUES (1);
         COMMENT ON TABLE notes IS 'kept'; ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON notes USING (p > 0);"
    );
    let writes = "INSERT INTO p DEFAULT VALUES; INSERT INTO notes (p) VALUES (101); INSERT INTO lines VALUES (101); DELETE FROM lines WHERE p < 3";
    let db = there_and_back(&setup, &["widen", "p.id", "notes.id", "--rebuild-views"], writes, "notes").await;
    db.sql("INSERT INTO p DEFAULT VALUES; INSERT INTO notes (p) VALUES (102)").await;
    assert_eq!(db.text("SELECT count(*) || ' ' || max(p) FROM lines").await, "99 101");
    assert_eq!(db.text("SELECT string_agg(notes::text, ' ' ORDER BY id) FROM notes").await, "(1,1) (2,101) (3,102)");
}

#[tokio::test]
async fn a_partition_tree_goes_back() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, n numeric(6,3)) PARTITION BY RANGE (id); CREATE INDEX ON t (n);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF t DEFAULT;
        INSERT INTO t VALUES (1, 1.111), (2, 2.222), (11, 3.333)";
    let writes = "UPDATE t SET n = 5 WHERE id = 2; INSERT INTO t VALUES (12, 4)";
    let db = there_and_back(setup, &["apply", "ALTER TABLE t ALTER n TYPE numeric(6,1)"], writes, "t").await;
    assert_eq!(db.text("SELECT string_agg(n::text, ' ' ORDER BY id) FROM t").await, "1.111 5.000 3.333 4.000");
}

#[tokio::test]
async fn partitions_go_back_with_their_foreign_keys() {
    let plain = "CREATE TABLE c (id int PRIMARY KEY); INSERT INTO c VALUES (1), (2);
        CREATE TABLE t (id int PRIMARY KEY, c int REFERENCES c, note text)";
    let tree = format!(
        "{plain} PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE high (LIKE t, FOREIGN KEY (c) REFERENCES c); ALTER TABLE t ATTACH PARTITION high DEFAULT"
    );
    let looped = format!("{plain}; ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES t");
    let referred = format!(
        "{tree}; CREATE TABLE notes (t int REFERENCES t) PARTITION BY LIST (t); CREATE TABLE rest PARTITION OF notes DEFAULT"
    );
    let partition = ["partition", "t", "--hash", "id", "--partitions", "2"];
    let changes: [(&str, &[&str]); 6] = [
        (&tree, &["apply", "ALTER TABLE t DROP note"]),
        (&tree, &["widen", "c.id"]),
        (&tree, &["apply", "ALTER TABLE t ADD parent int REFERENCES t"]),
        (&referred, &["apply", "ALTER TABLE t DROP note"]),
        (plain, &partition),
        (&looped, &partition),
    ];
    for (tables, change) in changes {
        let setup = format!("{tables}; INSERT INTO t VALUES (1, 1, 'a'), (11, 1, 'b')");
        let db = there_and_back(&setup, change, "UPDATE t SET c = 2 WHERE id = 11", "t").await;
        assert_eq!(db.text("SELECT string_agg(t::text, ' ' ORDER BY id) FROM t").await, "(1,1,a) (11,2,b)");
    }
}

#[tokio::test]
async fn keys_that_change_together_go_back_by_their_down() {
    let setup = "CREATE TABLE c (code text PRIMARY KEY); CREATE TABLE r (code text REFERENCES c); INSERT INTO c VALUES ('7'); INSERT INTO r VALUES ('7')";
    let change = "ALTER TABLE c ALTER code TYPE int USING code::int; ALTER TABLE r ALTER code TYPE int USING code::int";
    let apply = ["apply", "--together", change, "--down", "code=code::text"];
    let db = there_and_back(setup, &apply, "INSERT INTO c VALUES (8); INSERT INTO r VALUES (8)", "r").await;
    assert_eq!(db.text("SELECT string_agg(code, ' ' ORDER BY code) FROM r").await, "7 8");

    db.sql("INSERT INTO c VALUES ('009')").await;
    db.run(&[&apply[..], &["--keep-old", "1h"]].concat()).await.failed(1, &["would not come back as it is"]);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn a_block_goes_back_whole() {
    let setup = "CREATE TYPE mood AS ENUM ('new', 'old');
        CREATE TABLE t (id int PRIMARY KEY, total numeric(8,3) NOT NULL, mood mood DEFAULT 'new', name text);
        INSERT INTO t VALUES (1, 1.234, 'new', 'a'), (2, 2.345, 'old', 'b'), (3, 0, 'old', 'c'); CREATE VIEW v AS SELECT id, total FROM t";
    let change = "BEGIN; DROP VIEW v; DELETE FROM t WHERE total = 0;
        ALTER TYPE mood RENAME TO mood_old; CREATE TYPE mood AS ENUM ('new', 'old', 'odd');
        ALTER TABLE t ALTER mood DROP DEFAULT, ALTER mood TYPE mood USING mood::text::mood; DROP TYPE mood_old;
        ALTER TABLE t ADD cents bigint; UPDATE t SET cents = total * 100; ALTER TABLE t DROP total; ALTER TABLE t RENAME name TO title;
        CREATE VIEW v AS SELECT id, cents FROM t; CREATE TABLE extra (id serial, t int REFERENCES t); COMMIT";
    let writes = "UPDATE t SET title = 'z' WHERE id = 1; UPDATE t SET cents = 500 WHERE id = 2; INSERT INTO t VALUES (4, 'old', 'd', 50)";
    let db = there_and_back(setup, &["apply", change, "--down", "total=cents / 100.0"], writes, "t").await;
    let rows = "SELECT string_agg(t::text, ' ' ORDER BY id) FROM t";
    assert_eq!(db.text(rows).await, "(1,1.234,new,z) (2,5.000,old,b) (3,0.000,old,c) (4,0.500,old,d)");
}

#[tokio::test]
async fn djangos_widening_goes_back() {
    let setup = format!(
        "{} SET shop.orders = 200; {}",
        include_str!("../django/initial.sql"),
        include_str!("../django/rows.sql")
    );
    let (db, change) = (Db::new(&setup).await, include_str!("../django/big_keys.sql"));
    let schema = db.dump().await;
    db.run(&["apply", "--keep-old", "1h", "--", change]).await.succeeded();
    db.sql("INSERT INTO shop_customer (name) VALUES ('later')").await;
    db.run(&["revert", "shop_order"]).await.succeeded();
    assert_same(&schema, &db.dump().await);
    assert!(db.is("SELECT count(*) = 1 FROM shop_customer WHERE name = 'later'").await);
}

#[tokio::test]
async fn a_second_revert_says_that_its_statements_would_make_the_change_again() {
    let db = Db::new(PRICES).await;
    keep(&db, &["apply", ROUND]).await;
    db.run(&["revert", "p"]).await.succeeded();
    let again = db.run(&["revert", "p"]).await;
    again.failed(3, &["already reverted"]);
    assert!(
        again.out.starts_with("-- The change is already reverted.") && !again.err.contains("To go back"),
        "{again:?}"
    );
    assert!(db.client().await.plan_revert("p").await.unwrap().redoes);
}

#[tokio::test]
async fn a_revert_can_be_reverted() {
    let db = Db::new(PRICES).await;
    keep(&db, &["apply", &format!("{ROUND}, ADD tag serial")]).await;
    let changed = db
        .text("SELECT string_agg(attname, ' ') FROM pg_attribute WHERE attrelid = 'p'::regclass AND NOT attisdropped")
        .await;
    db.sql("UPDATE p SET tag = -1 WHERE id = 1").await;
    keep(&db, &["revert", "p"]).await;
    db.sql("UPDATE p SET amount = 8.8888 WHERE id = 1; INSERT INTO p (id, amount) VALUES (0, 0.005)").await;
    keep(&db, &["revert", "p", "--allow-rounding"]).await;
    assert_eq!(
        db.text(
            "SELECT string_agg(attname, ' ') FROM pg_attribute WHERE attrelid = 'p'::regclass AND NOT attisdropped"
        )
        .await,
        changed
    );
    assert_eq!(
        db.text("SELECT string_agg(p::text, ' ' ORDER BY id) FROM p WHERE id < 2").await,
        "(0,0.01,,101) (1,8.89,,-1)"
    );
    db.run(&["revert", "p"]).await.succeeded();
    assert_eq!(db.text("SELECT p::text FROM p WHERE id = 1").await, "(1,8.8888,,f1)");
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn what_cannot_be_reverted_is_refused_before_it_starts() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} ALTER TABLE t ALTER note SET NOT NULL; CREATE TABLE bare (n numeric); CREATE TABLE log (n int)"
    ))
    .await;
    let schema = db.dump().await;
    for (change, cause) in [
        ("ALTER TABLE t ALTER n TYPE bigint USING n * 100", "--down 'n=EXPRESSION'"),
        ("ALTER TABLE t DROP note", "a new row would need a value"),
        (
            "BEGIN; ALTER TABLE t ADD m int; UPDATE t SET m = n * 2; ALTER TABLE t DROP n; COMMIT",
            "its values go into another column",
        ),
        ("ALTER TABLE bare ALTER n TYPE int", "primary key"),
        (&format!("BEGIN; {WIDEN}; INSERT INTO log VALUES (1); COMMIT"), "INSERT INTO log"),
        ("CREATE INDEX ON t (n)", "copies no table"),
        (&format!("{WIDEN}; ALTER TABLE t ADD m int"), "one change"),
    ] {
        for command in ["plan", "apply"] {
            db.run(&[command, "--keep-old", "1h", change]).await.failed(3, &[cause]);
        }
    }
    db.run(&["apply", "--keep-old", "1h", "--down", "m=1", WIDEN]).await.failed(2, &["no old column"]);
    db.run(&["apply", "--keep-old", "1h", "--down", "n=nope", WIDEN]).await.failed(3, &["\"nope\" does not exist"]);
    assert_same(&schema, &db.dump().await);
}

#[tokio::test]
async fn the_old_tables_go_for_a_cause_that_the_events_give() {
    let db = Db::new(SMALL_TABLE).await;
    let has_gone = async |cause: &str| {
        db.run(&["status"]).await.succeeded();
        assert_eq!(db.events(&format!("event = 'cancelled' AND detail LIKE '%{cause}%'")).await, 1, "{cause}");
        db.assert_nothing_left().await;
    };
    keep(&db, &["apply", WIDEN]).await;
    db.run(&["apply", "ALTER TABLE t ALTER n TYPE numeric"]).await.failed(4, &["pgrecast revert --discard public.t"]);
    db.run(&["apply", "DROP TABLE t"]).await.failed(4, &["--discard"]);
    db.run(&["cutover", "t"]).await.succeeded();
    let id = db.text("SELECT id FROM recast.transforms WHERE kind = 'revert'").await;
    db.run(&["cancel", &id]).await.failed(1, &["revert --discard"]);
    db.run(&["revert", "t", "--discard"]).await.succeeded();
    has_gone("on request").await;

    db.run(&["apply", "ALTER TABLE t ALTER n TYPE int", "--keep-old", "1s"]).await.succeeded();
    db.until_change("kept_until < now()").await;
    db.run(&["revert", "t"]).await.failed(3, &["no old table is kept"]);
    has_gone("time").await;
}

#[tokio::test]
async fn a_monitor_keeps_the_old_tables_in_step_and_reverts_when_asked_in_sql() {
    let db = Db::new(PRICES).await;
    db.run(&["install"]).await.succeeded();
    let _monitor = db.spawn(&["monitor"]);
    db.sql(r#"CALL recast.apply('ALTER TABLE p ALTER amount TYPE bigint USING amount * 100', '{"keep_old": "1h", "down": {"amount": "amount / 100.0"}}')"#).await;
    db.sql("UPDATE p SET amount = 1e15 WHERE id = 2; ALTER TABLE lines ADD note text").await;
    db.until_change("misfits = 1").await;
    let id = db.text("SELECT id FROM recast.transforms WHERE kind = 'revert'").await;
    assert_eq!(db.session("").await.sqlstate(&format!("SELECT recast.cutover('{id}')")).await, "22023");
    db.sql("UPDATE p SET amount = 50 WHERE id = 2").await;
    db.until_change("misfits = 0").await;
    db.sql("SELECT recast.revert('p')").await;
    db.until_change("state = 'completed'").await;
    assert_eq!(db.text("SELECT string_agg(amount::text, ' ' ORDER BY id) FROM p WHERE id < 3").await, "1.2345 0.5000");
}

#[tokio::test]
async fn the_printed_statements_make_views_again_and_fill_the_columns_that_come_back() {
    let db = Db::new(
        "CREATE TABLE t (id int PRIMARY KEY, a int GENERATED ALWAYS AS IDENTITY, b serial, c text NOT NULL DEFAULT 'x');
         INSERT INTO t VALUES (1), (2); CREATE VIEW v AS SELECT id FROM t; CREATE VIEW w AS TABLE v;
         GRANT SELECT ON w TO PUBLIC; CREATE POLICY own ON t USING (id > 0)",
    )
    .await;
    let schema = db.dump().await;
    db.run(&["apply", "--rebuild-views", "ALTER TABLE t ALTER id TYPE bigint, DROP a, DROP b, DROP c"])
        .await
        .succeeded();
    db.sql(&db.run(&["revert", "t"]).await.out).await;
    assert_same(&schema, &db.dump().await);
    assert_eq!(db.psql("INSERT INTO t VALUES (3) RETURNING *").await.succeeded(), "3|3|3|x\n");
}

#[tokio::test]
async fn without_a_kept_table_the_printed_statements_restore_the_definition() {
    for (change, loss) in [
        (
            "ALTER TABLE p ALTER amount TYPE numeric(12,2), DROP fax, ADD tag int DEFAULT 1",
            "column fax of public.p are gone",
        ),
        ("ALTER TABLE p ADD UNIQUE (amount), ALTER fax SET NOT NULL", ""),
    ] {
        let db = Db::new(PRICES).await;
        let schema = db.dump().await;
        db.run(&["apply", change]).await.succeeded();
        let ended = db.run(&["revert", "p"]).await;
        ended.failed(3, &["no old table is kept"]);
        assert!(ended.out.contains(loss), "{}", ended.out);
        db.run(&["apply", "--", &ended.out]).await.succeeded();
        assert_same(&schema, &db.dump().await);
    }
}

#[tokio::test]
async fn ten_rounds_with_kills_under_live_writes_lose_nothing() {
    const ROWS: i32 = 10_000;
    const POINTS: [&str; 8] =
        ["chunk", "verifying", "cutting_over", "mirror", "clear", "locked", "validating", "completed"];
    let (db, seed) = (Db::new("").await, fastrand::u64(..));
    println!("seed {seed}");
    workload::create(&db.pool, ROWS, true).await.unwrap();
    db.sql("ALTER TABLE orders ADD origin int; UPDATE orders SET origin = id").await;
    let (schema, mut random) = (db.dump().await, fastrand::Rng::with_seed(seed));
    let (writers, client) = (Writers::start(&db.url, ROWS, 200).await.unwrap(), db.client().await);
    let change = "ALTER TABLE orders ALTER id TYPE bigint, ALTER total TYPE numeric(14,3), DROP origin";
    for _ in 0..10 {
        let apply = ["apply", change, "--keep-old", "1h", "--lease-ttl", "1s"];
        db.spawn_failing(&apply, &format!("{}:SIGKILL", random.choice(POINTS).unwrap())).wait().await.was_killed();
        db.run(&apply).await.succeeded();
        let point = format!("{}:SIGKILL", random.choice(&POINTS[2..7]).unwrap());
        db.spawn_failing(&["revert", "orders"], &point).wait().await.was_killed();
        assert_eq!(client.revert("orders", &Options::new()).await.unwrap().state, State::Completed);
    }
    let report = writers.stop().await;
    assert!(report.errors.is_empty() && report.writes > 0, "{report:?}");
    assert_eq!(workload::differing_rows(&db.pool).await.unwrap(), 0);
    let lost = format!(
        "SELECT count(*) FROM orders WHERE origin IS DISTINCT FROM CASE WHEN abs(id) <= {ROWS} THEN abs(id) END"
    );
    assert_eq!(db.text(&lost).await, "0");
    assert_same(&schema, &db.dump().await);
}
