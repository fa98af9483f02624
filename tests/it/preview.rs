//! What can be known before a change: its bad rows, its cost, and what `widen` leaves narrow.

use pgrecast::{Options, RowCheck};

use crate::support::{Db, SMALL_TABLE, WIDEN};

const CODES: &str = "CREATE TABLE shops (id int PRIMARY KEY); INSERT INTO shops VALUES (1);
    CREATE TABLE c (id int PRIMARY KEY, code text UNIQUE, price numeric(12,4), shop int, name text);
    INSERT INTO c SELECT g, g, g, 1, 'abc' FROM generate_series(1, 30000) g;
    UPDATE c SET code = 'N/A' || id WHERE id IN (417, 29883); UPDATE c SET code = '07' WHERE id = 20000;
    UPDATE c SET price = 1.005, shop = 9, name = 'abcd' WHERE id = 5; UPDATE c SET price = NULL WHERE id BETWEEN 11 AND 25;
    CREATE SEQUENCE tickets";

async fn check(db: &Db, sql: &str) -> RowCheck {
    let plans = db.client().await.plan(sql, &Options::new().check_rows(true)).await.unwrap();
    plans.into_iter().find_map(|plan| plan.rows).unwrap()
}

/// Each group as its code, count and first key.
fn groups(check: &RowCheck) -> String {
    let all = check.failing.iter().chain(&check.rounded);
    let group = |one: &pgrecast::RowGroup| {
        format!("{} {} {}", one.sqlstate.as_deref().unwrap_or("rounded"), one.count, one.keys[0])
    };
    all.map(group).collect::<Vec<_>>().join("; ")
}

#[tokio::test]
async fn each_kind_of_bad_row_is_counted_and_named() {
    let db = Db::new(CODES).await;
    let schema = db.dump().await;
    for (change, expected) in [
        ("ALTER TABLE c ALTER code TYPE int USING code::int", "22P02 2 (id)=(417); 23505 1 (id)=(20000)"),
        ("ALTER TABLE c ALTER price SET NOT NULL", "23502 15 (id)=(11)"),
        ("CREATE INDEX ON c ((code::int))", "22P02 2 (id)=(417)"),
        ("ALTER TABLE c ADD CHECK (id <> 3)", "23514 1 (id)=(3)"),
        ("ALTER TABLE c ADD FOREIGN KEY (shop) REFERENCES shops", "23503 1 (id)=(5)"),
        ("CREATE UNIQUE INDEX CONCURRENTLY ON c (shop) WHERE id < 4", "23505 2 (id)=(2)"),
        ("ALTER TABLE c ALTER price TYPE numeric(12,2)", "rounded 1 (id)=(5)"),
        ("ALTER TABLE c ALTER name TYPE varchar(3)", "22001 1 (id)=(5)"),
        ("ALTER TABLE c ALTER name TYPE varchar(3) USING name::varchar(3)", "rounded 1 (id)=(5)"),
        (
            "ALTER TABLE c ADD n int; UPDATE c SET n = nullif(shop, 9); ALTER TABLE c ALTER n SET NOT NULL",
            "23502 1 (id)=(5)",
        ),
        ("ALTER TABLE c ALTER id TYPE bigint, ADD ticket int DEFAULT nextval('tickets')", ""),
    ] {
        let check = check(&db, change).await;
        assert_eq!((groups(&check).as_str(), check.rows), (expected, 30_000), "{change}");
    }
    assert_eq!(db.dump().await, schema);
    assert!(db.is("to_regnamespace('recast') IS NULL AND nextval('tickets') = 1").await);
}

#[tokio::test]
async fn the_command_exits_1_only_for_rows_that_would_fail() {
    let db = Db::new(CODES).await;
    let _writer = db.session("BEGIN; UPDATE c SET name = 'held' WHERE id = 417").await;
    let ended = db.run(&["plan", "--check-rows", "ALTER TABLE c ALTER code TYPE int USING code::int"]).await;
    assert_eq!(ended.status, Some(1));
    assert!(ended.out.contains("3 would fail") && ended.out.contains("(id)=(417), (id)=(29883)"), "{}", ended.out);
    let shown = db.run(&["plan", "--check-rows", "ALTER TABLE c ALTER price TYPE numeric(12,2)"]).await.succeeded();
    assert!(shown.contains("1 in public.c: column price would be rounded to numeric(12,2)"), "{shown}");
}

#[tokio::test]
async fn an_estimate_has_the_size_that_the_change_gives() {
    let db = Db::new(CODES).await;
    for (change, measure) in [
        ("ALTER TABLE c ALTER id TYPE bigint", "pg_total_relation_size('c')"),
        ("CREATE INDEX named ON c (name, id)", "pg_relation_size('named')"),
    ] {
        let plan = &db.run(&["plan", "--estimate", "--json", change]).await.json()[0];
        db.sql(change).await;
        let ratio = plan["extra_disk_bytes"].as_f64().unwrap() / db.text(measure).await.parse::<f64>().unwrap();
        assert!(
            (0.8..1.25).contains(&ratio) && plan["estimated_wal_bytes"].as_u64() > Some(500_000),
            "{ratio}: {plan}"
        );
        assert!(plan["estimated_seconds"].as_f64() > Some(0.0));
    }
}

#[tokio::test]
async fn the_time_left_is_known_while_indexes_are_built() {
    let gate = "CREATE FUNCTION gate(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END'; CREATE INDEX ON t (gate(n))";
    let db = Db::new(&format!("{SMALL_TABLE} {gate}")).await;
    let mut keeper = db.session("SELECT pg_advisory_lock(1)").await;
    let apply = db.spawn(&["apply", WIDEN]);
    db.until_change("state = 'indexing' AND time_left > '0'").await;
    keeper.sql("SELECT pg_advisory_unlock(1)").await;
    apply.wait().await.succeeded();
}

#[tokio::test]
async fn widen_names_what_it_leaves_narrow() {
    let db = Db::new(
        "CREATE TABLE films (id serial PRIMARY KEY); CREATE TABLE stock (film_id int REFERENCES films, shelf_id int);
         CREATE TABLE views (\"filmId\" int, n int); CREATE TABLE shorts (number int DEFAULT nextval('films_id_seq'));
         CREATE FUNCTION in_stock(wanted int) RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM stock WHERE film_id = wanted';
         CREATE FUNCTION newest() RETURNS text LANGUAGE plpgsql AS 'DECLARE n integer; BEGIN SELECT max(id) INTO n FROM films; RETURN n; END';
         CREATE FUNCTION twice(n int) RETURNS int RETURN n * 2",
    )
    .await;
    let expected = [
        "Column public.shorts.number stays integer, and draws on sequence public.films_id_seq.",
        "Column public.views.\"filmId\" stays integer, and is named like a reference to the key.",
        "Function public.in_stock(integer) uses a widened column, and has a narrow type in its arguments.",
        "Function public.newest() uses a widened column, and has a narrow type in its variables.",
    ];
    assert_eq!(
        db.run(&["widen", "films.id", "--dry-run", "--json"]).await.json()[0]["notes"],
        serde_json::json!(expected)
    );
    assert_eq!(db.run(&["widen", "films.id", "--json"]).await.json()[0]["notes"], serde_json::json!(expected));
}

#[tokio::test]
async fn widen_all_takes_the_full_keys_and_copies_each_table_once() {
    let db = Db::new(
        "CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE b (id serial PRIMARY KEY); CREATE TABLE c (id serial PRIMARY KEY);
         CREATE TABLE ab (a int REFERENCES a, b int REFERENCES b, c int REFERENCES c);
         SELECT setval('a_id_seq', 2000000000), setval('b_id_seq', 1100000000), setval('c_id_seq', 1000)",
    )
    .await;
    db.run(&["widen", "--all", "--threshold", "50"]).await.succeeded();
    let types = "SELECT string_agg(atttypid::regtype::text, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'ab'::regclass AND attnum BETWEEN 1 AND 3";
    assert_eq!(db.text(types).await, "bigint bigint integer");
    assert_eq!(db.text("SELECT count(*) FROM recast.transforms").await, "1");
    assert!(db.run(&["widen", "--all"]).await.succeeded().starts_with("Nothing to do"));
}
