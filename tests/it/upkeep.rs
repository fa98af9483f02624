//! `partition --maintain`.

use crate::support::{Db, Process};

const MAINTAIN: [&str; 3] = ["partition", "events", "--maintain"];
const COUNT: &str = "SELECT count(*) FROM pg_inherits WHERE inhparent = 'events'::regclass";

/// A month passes for a number as the rows arrive, so a year needs no clock.
#[tokio::test]
async fn a_year_with_missed_months_under_live_writes_loses_no_row() {
    let db = Db::new(
        "CREATE TABLE events (id bigserial, month int, n int NOT NULL DEFAULT 0, twice int GENERATED ALWAYS AS (n * 2) STORED, PRIMARY KEY (id, month));
         CREATE TABLE tally AS SELECT 0 AS month, 1::bigint AS rows, 0::bigint AS sum; INSERT INTO events (month) VALUES (0);
         CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''a trigger has fired''; END';
         CREATE TRIGGER no AFTER DELETE ON events FOR EACH ROW EXECUTE FUNCTION no()",
    )
    .await;
    assert!(
        db.run(&["partition", "events", "--range", "month", "--every", "1"])
            .await
            .succeeded()
            .contains("TG_TABLE_NAME")
    );
    let first = db.text("'events_p0'::regclass::oid").await;
    let write = async {
        let mut session = db.session("").await;
        loop {
            session.sql("WITH new AS (INSERT INTO events (month) SELECT month FROM tally RETURNING 1),
                              old AS (UPDATE events SET n = n + 1 WHERE id = (SELECT max(id) FROM events) RETURNING 1)
                         UPDATE tally SET rows = rows + (SELECT count(*) FROM new), sum = sum + (SELECT count(*) FROM old)").await;
            assert_eq!(
                session.text("SELECT (count(*), sum(twice)) = (SELECT rows, sum * 2 FROM tally) FROM events").await,
                "true"
            );
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    let year = async {
        for month in 1..=12 {
            db.sql(&format!("UPDATE tally SET month = {month}")).await;
            db.until(&format!("EXISTS (SELECT FROM events WHERE month = {month})")).await;
            if !(4..=7).contains(&month) {
                let command = [&MAINTAIN[..], &["--ahead", "1"]].concat();
                let (first, second) = (db.spawn(&command), db.spawn(&command));
                first.wait().await.succeeded();
                second.wait().await.succeeded();
            }
        }
    };
    tokio::select! { () = year => {}, () = write => {} }
    assert_eq!(
        (db.text(COUNT).await.as_str(), db.text("SELECT count(*) FROM events_default").await.as_str()),
        ("15", "0")
    );
    assert!(db.is("SELECT count(*) > 1 FROM recast.transforms WHERE kind = 'transform'").await);
    assert!(db.is("SELECT bool_and(tgenabled = 'O') AND count(*) = 16 FROM pg_trigger WHERE tgname = 'no'").await);
    assert_eq!(db.text("'events_p0'::regclass::oid").await, first, "only the default partition is copied");
    db.assert_nothing_left().await;
}

#[tokio::test]
async fn months_are_made_filled_and_dropped_as_the_dry_run_says() {
    let setup = "CREATE TABLE kinds (id int PRIMARY KEY); INSERT INTO kinds VALUES (1);
        CREATE TABLE events (at timestamptz, kind int DEFAULT 1 REFERENCES kinds) PARTITION BY RANGE (at); CREATE INDEX ON events (at);
        CREATE TABLE events_default PARTITION OF events DEFAULT;
        DO $$ BEGIN FOR ago IN 5..6 LOOP EXECUTE format('CREATE TABLE old_%s PARTITION OF events FOR VALUES FROM (%L) TO (%L)', ago,
            date_trunc('month', now()) - ago * interval '1 month', date_trunc('month', now()) - (ago - 1) * interval '1 month'); END LOOP; END $$;
        INSERT INTO events SELECT date_trunc('month', now()) - ago * interval '1 month' FROM generate_series(0, 6) ago;
        INSERT INTO events VALUES ('9999-01-01'), (NULL); ALTER TABLE events_default ADD CONSTRAINT own CHECK (kind = 1)";
    let (db, plain) = (Db::new(setup).await, Db::new(setup).await);
    let command = [&MAINTAIN[..], &["--retain", "126days"]].concat();
    plain.psql(&db.run(&[&command[..], &["--dry-run"]].concat()).await.succeeded()).await.succeeded();
    db.spawn_failing(&[&command[..], &["--lease-ttl", "1s"]].concat(), "verifying:SIGKILL").wait().await.was_killed();
    db.run(&command).await.succeeded();
    crate::support::assert_same(&plain.dump().await, &db.dump().await);
    assert!(db.is("to_regclass('old_6') IS NULL AND (SELECT count(*) FROM events_default) = 2").await);
    assert!(db.is("SELECT count(*) = 5 FROM events WHERE at BETWEEN date_trunc('month', now()) - interval '4 months' AND now()").await);
    assert!(db.run(&command).await.succeeded().contains("Nothing to do"));
    assert_eq!(db.text("SELECT count(*) FROM pg_constraint WHERE conname = 'own'").await, "1");
    db.run(&[&MAINTAIN[..], &["--retain", "3m"]].concat()).await.failed(2, &["minutes"]);
}

#[tokio::test]
async fn a_monitor_keeps_up_what_partition_has_made_and_a_stray_gets_nothing() {
    let db = Db::new("CREATE TABLE events AS SELECT unnest(ARRAY[current_date, '9999-01-01']) AS day").await;
    db.run(&["partition", "events", "--range", "day", "--every", "year"]).await.succeeded();
    assert_eq!(db.text(COUNT).await, "6");
    db.sql(&format!("DROP TABLE {}", db.text("SELECT max(inhrelid::regclass::text) FROM pg_inherits").await)).await;
    let _monitor = db.spawn(&["monitor"]);
    db.until(&format!("({COUNT}) = 6")).await;
}

#[tokio::test]
async fn what_cannot_be_kept_up_is_named() {
    const TABLE: &str = "CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE a PARTITION OF events FOR VALUES FROM (0) TO (10); CREATE TABLE d PARTITION OF events DEFAULT;";
    for (setup, cause) in [
        ("CREATE TABLE b PARTITION OF events FOR VALUES FROM (10) TO (30)", "not all of one width"),
        (
            "INSERT INTO events VALUES (15); CREATE TABLE c (id int REFERENCES events ON DELETE CASCADE)",
            "past foreign key c_id_fkey",
        ),
    ] {
        Db::new(&format!("{TABLE} {setup}")).await.run(&MAINTAIN).await.failed(3, &[cause]);
    }
}

#[tokio::test]
async fn days_go_on_in_the_zone_that_cut_them() {
    let db = Db::new("CREATE TABLE events AS SELECT now() AS at").await;
    let in_zone = async |zone, arguments: &[&str]| Process::spawn(&db.url, arguments, &[("PGTZ", zone)]).wait().await;
    in_zone("Europe/Berlin", &["partition", "events", "--range", "at", "--every", "day"]).await.succeeded();
    in_zone("UTC", &[&MAINTAIN[..], &["--ahead", "6"]].concat()).await.succeeded();
    let in_berlin =
        "SELECT count(*) FROM pg_class WHERE relkind = 'r' AND pg_get_expr(relpartbound, oid) ~ '00:00:00.*00:00:00'";
    assert_eq!(db.session("SET TimeZone = 'Europe/Berlin'").await.text(in_berlin).await, "7");
    db.sql("ALTER TABLE events RENAME TO others").await;
    in_zone("UTC", &["partition", "others", "--maintain"]).await.failed(3, &["time zone"]);
}

const STRAYS: &str = "CREATE TABLE events (id int PRIMARY KEY, kind int) PARTITION BY RANGE (id);
    CREATE TABLE a PARTITION OF events FOR VALUES FROM (0) TO (10); CREATE TABLE d PARTITION OF events DEFAULT;
    INSERT INTO events VALUES (1, 1), (15, 2), (-1000, 3);";

#[tokio::test]
async fn a_foreign_key_does_not_make_upkeep_copy_the_other_partitions() {
    for layout in
        ["", "PARTITION BY HASH (id); CREATE TABLE kinds_0 PARTITION OF kinds FOR VALUES WITH (MODULUS 1, REMAINDER 0)"]
    {
        let setup = format!(
            "{STRAYS} CREATE TABLE kinds (id int PRIMARY KEY) {layout}; INSERT INTO kinds VALUES (1), (2), (3);
             ALTER TABLE d ADD CONSTRAINT adopted FOREIGN KEY (kind) REFERENCES kinds;
             ALTER TABLE events ADD FOREIGN KEY (kind) REFERENCES kinds; COMMENT ON CONSTRAINT adopted ON d IS 'stays'"
        );
        let (db, plain) = (Db::new(&setup).await, Db::new(&setup).await);
        let sibling = db.text("'a'::regclass::oid").await;
        plain.psql(&db.run(&[&MAINTAIN[..], &["--dry-run"]].concat()).await.succeeded()).await.succeeded();
        let upkeep = db.spawn_failing(&MAINTAIN, "validating:SIGSTOP");
        upkeep.frozen().await;
        for db in [&db, &plain] {
            // The old default partition is still there, and has these rows.
            db.sql("DELETE FROM events WHERE kind = 2; DELETE FROM kinds WHERE id = 2").await;
        }
        upkeep.signal(nix::sys::signal::Signal::SIGCONT);
        upkeep.wait().await.succeeded();

        assert_eq!(db.text("'a'::regclass::oid").await, sibling);
        crate::support::assert_same(&plain.dump().await, &db.dump().await);
        let keys = "SELECT string_agg(concat_ws(' ', conname, convalidated, conparentid <> 0, obj_description(oid)), ',' ORDER BY conname)
                    FROM pg_constraint WHERE conrelid = 'd'::regclass AND contype = 'f'";
        assert_eq!(db.text(keys).await, plain.text(keys).await);
        let mut session = db.session("").await;
        for sql in [
            "DELETE FROM kinds WHERE id = 3",
            "INSERT INTO events VALUES (-999, 9)",
            "INSERT INTO events VALUES (16, 9)",
        ] {
            assert_eq!(session.sqlstate(sql).await, "23503", "{sql}");
        }
        db.assert_nothing_left().await;
    }
}

#[tokio::test]
async fn a_partition_that_outgrows_the_check_of_its_foreign_key_is_not_swapped() {
    let db = Db::new(&format!(
        "{STRAYS} CREATE TABLE kinds (id int PRIMARY KEY); INSERT INTO kinds VALUES (1), (2), (3);
         ALTER TABLE events ADD FOREIGN KEY (kind) REFERENCES kinds; ALTER TABLE events ADD pad text; ALTER TABLE events ALTER pad SET STORAGE PLAIN"
    ))
    .await;
    let upkeep = db.spawn_failing(&MAINTAIN, "verifying:SIGSTOP");
    upkeep.frozen().await;
    db.sql("INSERT INTO events SELECT -2000 - n, 1, repeat('x', 5000) FROM generate_series(1, 1100) n").await;
    upkeep.signal(nix::sys::signal::Signal::SIGCONT);
    let cause = ["past foreign key events_kind_fkey", "more than 8 MB"];
    upkeep.wait().await.failed(1, &cause);
    assert_eq!(db.text("SELECT count(*) FROM d").await, "1102");
    db.assert_nothing_left().await;
    db.run(&[&MAINTAIN[..], &["--dry-run"]].concat()).await.failed(3, &cause);
}

#[tokio::test]
async fn a_materialized_view_is_named_and_the_flag_for_it_works() {
    let db = Db::new(&format!("{STRAYS} CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM events")).await;
    db.run(&MAINTAIN).await.failed(3, &["materialized view public.m", "--rebuild-views"]);
    db.run(&[&MAINTAIN[..], &["--rebuild-views"]].concat()).await.succeeded();
    db.run(&["apply", "--rebuild-views", "VACUUM FULL d"]).await.succeeded();
    assert!(db.is("SELECT (SELECT count(*) FROM d) = 1 AND count = 3 FROM m").await);
}
