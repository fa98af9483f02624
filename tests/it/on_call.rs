//! What somebody who has just been woken is told.

use crate::support::{Db, SMALL_TABLE, WIDEN};

const CODES: &str = "CREATE TABLE t (shop text, id int, a text, code text, PRIMARY KEY (shop, id));
    INSERT INTO t SELECT 'north', g, g, g FROM generate_series(1, 5000) g";
const TO_NUMBERS: &str = "ALTER TABLE t ALTER a TYPE int USING a::int, ALTER code TYPE int USING code::int";

#[tokio::test]
async fn a_wait_shows_its_blocker_and_how_to_end_it() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let mut reader = db.session("BEGIN; SELECT count(*) FROM t").await;
    let pid = reader.text("pg_backend_pid()").await;
    let remedy = format!("SELECT pg_terminate_backend({pid});");

    let cutover = db.spawn(&["cutover", "t"]);
    db.until_change(&format!("blocker_pid = {pid} AND waiting_since < now() - interval '1 s'")).await;
    let shown = db.run(&["status"]).await.succeeded();
    for words in ["is idle in transaction, and its transaction is", "so far)", &remedy, "started"] {
        assert!(shown.contains(words), "no {words:?} in {shown}");
    }
    let status = &db.run(&["status", "--json"]).await.json()[0];
    assert!(status["seconds_waited"].as_f64() >= Some(1.0), "{status}");
    assert!(status["blocker"]["transaction_seconds"].as_f64() > status["seconds_waited"].as_f64(), "{status}");

    assert_eq!(cutover.says(&remedy).await.matches("\nwaiting for").count(), 1);
    db.sql(&remedy).await;
    cutover.wait().await.succeeded();
    assert!(db.is("SELECT blocker_pid IS NULL AND waiting_since IS NULL FROM recast.transforms").await);
}

#[tokio::test]
async fn a_statement_that_gives_up_names_its_blocker() {
    let db = Db::new(SMALL_TABLE).await;
    let mut reader = db.session("BEGIN; SELECT count(*) FROM t").await;
    let ended = db.run(&["apply", "ALTER TABLE t ADD c int", "--retry-for", "1ms"]).await;
    let remedy = format!("SELECT pg_terminate_backend({});", reader.text("pg_backend_pid()").await);
    ended.failed(4, &["gave up after", "is idle in transaction", &remedy]);
}

#[tokio::test]
async fn unfinished_changes_are_listed_last() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE TABLE u (n int)")).await;
    db.hold(WIDEN).await;
    db.run(&["apply", "ALTER TABLE u ALTER n TYPE bigint"]).await.succeeded();
    let shown = db.run(&["status"]).await.succeeded();
    let (ended, unfinished) = shown.split_once("1 unfinished").unwrap();
    assert!(ended.contains("TABLE u") && ended.contains("and took") && unfinished.contains(WIDEN), "{shown}");
}

#[tokio::test]
async fn a_conversion_error_names_the_column_and_the_key() {
    let db = Db::new(&format!("{CODES}; UPDATE t SET code = 'N/A' WHERE id = 4321")).await;
    let words = ["22P02", "column \"code\" of public.t, in the row with (shop, id)=(north, 4321)"];
    db.run(&["apply", TO_NUMBERS]).await.failed(1, &words);
    db.run(&["resume", &db.text("SELECT id::text FROM recast.transforms").await]).await.failed(1, &words);

    let ended = db.run(&["cutover", "t"]).await;
    ended.failed(1, &["nothing is pending", "has ended as failed"]);
    assert!(!ended.err.contains("N/A"), "{}", ended.err);

    db.sql("DELETE FROM t WHERE id = 4321").await;
    db.hold(TO_NUMBERS).await;
    db.sql("UPDATE t SET a = a || '0' WHERE id < 9; UPDATE t SET a = 'x' WHERE id = 7").await;
    db.run(&["cutover", "t"]).await.failed(1, &["column \"a\" of public.t, in the row with (shop, id)=(north, 7)"]);

    db.sql("CREATE TABLE keyless (v text); INSERT INTO keyless VALUES ('ab'), ('abcd')").await;
    db.run(&["apply", "ALTER TABLE keyless ALTER v TYPE varchar(3)"]).await.failed(1, &["22001", "(ctid)=((0,2))"]);
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn an_error_from_an_index_or_a_view_names_it() {
    let db =
        Db::new(&format!("{CODES}; CREATE INDEX plain ON t (code); CREATE INDEX lowered ON t (lower(code))")).await;
    db.run(&["apply", TO_NUMBERS]).await.failed(1, &["42883", "index public.lowered"]);

    db.sql("CREATE TABLE n (v numeric); INSERT INTO n VALUES (0.2); CREATE INDEX inverse ON n ((1 / v))").await;
    let round = ["apply", "ALTER TABLE n ALTER v TYPE numeric(5, 0)", "--rebuild-views"];
    db.run(&round).await.failed(1, &["22012", "index public.inverse"]);

    db.sql("DROP INDEX inverse; CREATE MATERIALIZED VIEW inverses AS SELECT 1 / v FROM n").await;
    db.run(&round).await.failed(1, &["22012", "view public.inverses"]);
}

#[tokio::test]
async fn a_role_without_access_is_told_of_the_status_level() {
    let db = Db::new(SMALL_TABLE).await;
    db.hold(WIDEN).await;
    let url = db.url_as("app_owner");
    db.run(&["status", "--database-url", &url]).await.failed(1, &["recast.grant_access('ROLE', 'status')"]);
    db.sql("SELECT recast.grant_access('app_owner', 'status')").await;
    assert!(db.run(&["status", "--database-url", &url]).await.succeeded().contains(WIDEN));
}

#[tokio::test]
async fn status_tells_of_a_submission_that_no_monitor_has_taken() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["install"]).await.succeeded();
    db.sql(&format!("SELECT recast.submit('{WIDEN}')")).await;
    db.run(&["status"]).await.failed(0, &["submissions that wait for a monitor: 1"]);
}
