//! What a released build left unfinished, which every later build must finish.

use pgrecast::ErrorKind;
use pgrecast::lease::Terms;

use crate::support::{Db, assert_same};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
const WRITES: &str =
    "UPDATE orders SET total = 40 WHERE id = 4; INSERT INTO orders (total) VALUES (6); DELETE FROM orders WHERE id = 3;
    UPDATE readings SET level = 7 WHERE level = 2; INSERT INTO people VALUES (3, 'c');";
const ROWS: &str =
    "SELECT * FROM orders ORDER BY 1; SELECT * FROM readings ORDER BY 1; SELECT * FROM people ORDER BY 1;
    SELECT * FROM prices ORDER BY 1; SELECT * FROM notes ORDER BY 1";

async fn run(db: &Db, script: &str) -> String {
    db.psql(&format!("\\set ON_ERROR_STOP on\n\\cd '{FOLDER}'\n{script}")).await.succeeded()
}

async fn restored(release: &str) -> Db {
    let db = Db::new("").await;
    run(&db, &format!("\\i {release}/catalog.sql")).await;
    run(&db, "\\i addresses.sql\n\\i rebind.sql").await;
    db
}

#[tokio::test]
async fn the_unfinished_work_of_catalog_v4_ends_as_plain_ddl_would() {
    let (db, plain) = (restored("v4").await, Db::new("").await);
    db.sql(WRITES).await;
    for command in [["cutover", "orders"], ["cutover", "readings"], ["resume", "people"]] {
        db.run(&command).await.succeeded();
    }
    db.run(&["migrate", &format!("{FOLDER}/v4/migrations")]).await.succeeded();

    let by_hand = format!(
        "\\i v4/setup.sql
         UPDATE orders SET total = 50 WHERE id = 5; INSERT INTO readings VALUES (3); {WRITES}
         ALTER TABLE orders ALTER total TYPE bigint USING total * 100;
         ALTER TABLE readings ALTER level TYPE numeric USING level / 2.0;
         ALTER TABLE people ADD UNIQUE (email), ALTER id SET NOT NULL;
         \\i v4/migrations/V1__cents.sql"
    );
    run(&plain, &by_hand).await;
    assert_same(&(plain.dump().await + &run(&plain, ROWS).await), &(db.dump().await + &run(&db, ROWS).await));
    assert_eq!(
        db.text("SELECT array_agg(state) FROM recast.transforms").await,
        "{completed,completed,completed,completed}"
    );
    db.assert_nothing_left().await;
    // Another major version prints definitions in another way, which counts as a change of the table.
    if db.is("current_setting('server_version_num')::int / 10000 = 15").await {
        assert_eq!(db.events("event = 'copying'").await, 3, "a copy began again");
    }
}

#[tokio::test]
async fn the_unfinished_work_of_catalog_v4_can_be_cancelled() {
    let (db, plain) = (restored("v4").await, Db::new("").await);
    for table in ["orders", "readings", "people", "prices"] {
        db.run(&["cancel", table]).await.succeeded();
    }
    run(&plain, "\\i v4/setup.sql").await;
    assert_same(&plain.dump().await, &db.dump().await);
}

#[tokio::test]
async fn a_lease_of_catalog_v4_stays_with_its_holder() {
    let db = restored("v4").await;
    let locks = db.client().await.locks().await.unwrap();
    assert_eq!(locks.acquire("report", &Terms::new()).await.unwrap_err().kind(), ErrorKind::Busy);
    let token: i64 = db.text("SELECT token FROM recast.locks WHERE key = 'report'").await.parse().unwrap();
    assert!(db.is("recast.release_lock('report', '0b9d6e52-5c1f-4f0e-9f5a-3f1c2d7e8a41')").await);
    assert!(locks.acquire("report", &Terms::new()).await.unwrap().token() > token);
}

#[tokio::test]
async fn the_unfinished_work_of_catalog_v7_ends_as_plain_ddl_would() {
    const WRITES: &str = "INSERT INTO orders (total) VALUES (6); INSERT INTO people (id, age) VALUES (3, 50);
        UPDATE counters SET step = 1 WHERE step = 0;";
    const ROWS: &str =
        "SELECT * FROM orders ORDER BY 1; SELECT * FROM units ORDER BY 1; SELECT * FROM people ORDER BY 1;
        SELECT * FROM counters ORDER BY 1; SELECT * FROM prices ORDER BY 1; SELECT * FROM readings ORDER BY 1";
    let (db, plain) = (restored("v7").await, Db::new("").await);
    db.sql(WRITES).await;
    db.run(&["cutover", "orders"]).await.succeeded();
    // Another major version prints definitions in another way, which counts as DDL that a revert cannot take along.
    let reverts = db.is("current_setting('server_version_num')::int / 10000 = 15").await;
    db.run(&[&["revert", "people"][..], if reverts { &[] } else { &["--discard"] }].concat()).await.succeeded();
    db.run(&["apply", "--batch", "UPDATE counters SET n = n + 1 / step"]).await.succeeded();
    db.run(&["apply", "--key", "cents", "UPDATE prices SET cents = cents * 10"]).await.succeeded();
    let _monitor = db.spawn(&["monitor"]);
    db.until("SELECT finished_at IS NOT NULL FROM recast.submissions").await;

    let by_hand = format!(
        "\\i v7/setup.sql
         UPDATE orders SET total = 2 WHERE id = 5; UPDATE people SET age = 31 WHERE id = 1; {WRITES}
         \\i v7/block.sql
         UPDATE counters SET n = n + 1 / step; UPDATE prices SET cents = cents * 10;
         ALTER TABLE readings ALTER level TYPE bigint USING level * 2;"
    );
    run(&plain, &by_hand).await;
    if !reverts {
        plain.sql("ALTER TABLE people ALTER age TYPE bigint, DROP fax").await;
    }
    assert_same(&(plain.dump().await + &run(&plain, ROWS).await), &(db.dump().await + &run(&db, ROWS).await));
    db.assert_nothing_left().await;
}
