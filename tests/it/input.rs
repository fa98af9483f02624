//! Input that is not what it seems or has no end, and names that would disturb a terminal.

use pgrecast::{ErrorKind, Folder, Options, Tool};

use crate::support::{Db, SMALL_TABLE, WIDEN};

#[tokio::test]
async fn another_tools_markers_are_refused_by_name() {
    let db = Db::new("CREATE TABLE users (id int)").await;
    let (client, options, folder) = (db.client().await, Options::new(), tempfile::tempdir().unwrap());
    let layouts = [
        ("goose", "-- +goose Up", "-- +goose Down"),
        ("goose", "", "  --+GOOSE   down  "),
        ("dbmate", "-- migrate:up transaction:false", "-- migrate:down"),
        ("dbmate", "", "--\tMigrate: Down"),
        ("sql-migrate", "-- +migrate Up notransaction", "-- +migrate Down"),
        ("tern", "", "---- create above / drop below ----"),
        ("MyBatis", "-- // create users", "-- //@UNDO"),
        ("Liquibase", "--liquibase formatted sql", "--rollback"),
        ("Liquibase", "--changeset ann:1 runInTransaction:false", ""),
        ("Play", "# --- !Ups", "# --- !Downs"),
        ("Play", "", "-- !Downs"),
        ("Atlas", "-- atlas:txmode none", ""),
        ("Graphile", "--! Previous: -", ""),
        ("node-pg-migrate", "-- Up Migration", "-- Down Migration"),
        ("\"Down\" section", "-- ==== UP ====", "-- ==== DOWN ===="),
        ("Flyway", "GRANT ALL ON users TO ${reader};", ""),
        ("Flyway", "CREATE TABLE t_${suffix} ();", ""),
        ("Flyway", "CREATE SCHEMA \"${flyway:defaultSchema}\";", ""),
    ];
    for (tool, up, down) in layouts {
        let plain = format!("{up}\nCREATE TABLE made ();\n{down}\nDROP TABLE users;\n");
        for sql in [format!("\u{feff}{}", plain.replace('\n', "\r\n")), plain] {
            std::fs::write(folder.path().join("1_a.sql"), &sql).unwrap();
            let errors = [
                client.plan(&sql, &options).await.unwrap_err(),
                client.apply(&sql, &options).await.unwrap_err(),
                client.migrate(&Folder::new(folder.path()).tool(Tool::Sqlx), &options).await.unwrap_err(),
            ];
            for error in errors {
                assert!(error.kind() == ErrorKind::Refused && error.to_string().contains(tool), "{sql}: {error}");
            }
        }
    }
    assert!(db.is("to_regclass('users') IS NOT NULL AND to_regclass('made') IS NULL").await);
}

#[tokio::test]
async fn a_marker_in_a_string_or_in_prose_is_no_marker() {
    let db = Db::new("").await;
    let sql = "-- Up migration\n-- migrate: up to 100 rows\n-- atlas: the maps\n-- changeset for notes: first\n\
        CREATE TABLE notes (body text); /* -- +goose Down */\n\
        INSERT INTO notes VALUES ('\n-- migrate:down\n'), ('${name}'), ($${}$$);\n\
        DO $$ BEGIN\n-- +goose StatementBegin\nINSERT INTO notes VALUES ('x'); END $$;--> statement-breakpoint\n\
        -- Down\n-- DROP TABLE notes;";
    db.client().await.apply(sql, &Options::new()).await.unwrap();
    assert_eq!(db.text("SELECT string_agg(body, '|') FROM notes").await, "\n-- migrate:down\n|${name}|{}|x");
}

#[tokio::test]
async fn endless_input_gets_a_short_refusal() {
    let db = Db::new("CREATE TABLE t (n int)").await;
    let filler = "some words; ".repeat(100_000);
    let check = |terms: String| format!("\nALTER TABLE t ADD CHECK ({terms} > 0)");
    let inputs = [
        (format!("\n{}", "a;".repeat(30_000_000)), "not SQL"),
        (format!("\n{}", "end;".repeat(1_000_001)), "1000000 statements"),
        (check(format!("n{}", " + 1".repeat(45_000))), "operators"),
        (check(format!("{}n{}", "(".repeat(9), format!("{})", " + 1".repeat(5000)).repeat(9))), "operators"),
        (check(format!("n{}1", "+-".repeat(40_000))), "operators"),
        (format!("\nDO $x$ {filler}"), "dollar-quoted string"),
        (format!("\nSELECT '{filler}"), "string"),
        (format!("\nSELECT E'\\'{filler}"), "string"),
        (format!("\nSELECT \"{filler}"), "quoted name"),
        (format!("\n/* /* */ {filler}"), "comment"),
    ];
    for (sql, cause) in inputs {
        let ended = db.spawn(&["apply", "--file", "-"]).feed(sql.as_bytes()).await;
        ended.failed(3, &[cause, "stdin:2"]);
        assert!(ended.err.len() < 300, "{}", ended.err);
    }
}

#[tokio::test]
async fn no_error_or_notice_echoes_all_of_a_long_value() {
    let (db, long) = (Db::new("").await, "é".repeat(500_000));
    let raise = |level: &str| format!("DO $$ BEGIN RAISE {level} '{long}' USING DETAIL = '{long}'; END $$");
    for (sql, status) in [(format!("SELECT '{long}'::int"), 1), (raise("EXCEPTION"), 1), (raise("NOTICE"), 0)] {
        let ended = db.spawn(&["apply", "--file", "-"]).feed(sql.as_bytes()).await;
        ended.failed(status, &["éé..."]);
        assert!(ended.err.len() < 20_000);
    }
}

#[tokio::test]
async fn long_lists_still_run() {
    let db = Db::new("").await;
    let list = |count: i32, item: fn(i32) -> String| (1..=count).map(item).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "CREATE TABLE t (n int CHECK (n IN ({}))); CREATE TABLE u (n int); INSERT INTO u VALUES {}; INSERT INTO t VALUES (-20000)",
        list(20_000, |n| format!("-{n}")),
        list(100_000, |n| format!("({n} + 1)")),
    );
    db.client().await.apply(&sql, &Options::new()).await.unwrap();
    assert_eq!(db.text("SELECT count(*) || ' ' || (TABLE t) FROM u").await, "100000 -20000");
}

#[tokio::test]
async fn control_characters_in_names_are_escaped_on_output() {
    const NAME: &str = "a\u{1b}[2J\nforged\u{202e}\u{2028}\u{9b}z";
    // The logger has its own spelling for the first and the last of them.
    const SHOWN: &str = r"[2J\nforged\u202e\u2028\u";
    let db = Db::new(&format!(
        "CREATE TABLE \"{NAME}\" (id serial PRIMARY KEY, n int); INSERT INTO \"{NAME}\" DEFAULT VALUES"
    ))
    .await;
    let (change, missing) = (format!("ALTER TABLE \"{NAME}\" ALTER n TYPE bigint"), format!("DROP TABLE \"{NAME}s\""));
    let notice = format!("CREATE TABLE IF NOT EXISTS \"{NAME}\" ()");
    let commands: [&[&str]; 9] = [
        &["plan", &change],
        &["apply", "--hold", &change],
        &["status"],
        &["status", "--json"],
        &["widen", "--check"],
        &["uninstall"],
        &["apply", &notice],
        &["apply", &missing],
        &["apply", &missing, "--log-format", "json"],
    ];
    for command in commands {
        let ended = db.run(command).await;
        let output = ended.out + &ended.err;
        assert!(output.contains(SHOWN), "{command:?}: {output}");
        assert!(
            !output.contains(['\u{1b}', '\u{202e}', '\u{2028}', '\u{9b}']) && !output.contains("\nforged"),
            "{output:?}"
        );
    }
    assert_eq!(db.run(&["status", "--json"]).await.json()[0]["table_name"], format!("public.\"{NAME}\""));
}

#[tokio::test]
async fn an_unknown_zone_is_a_usage_error_before_anything_changes() {
    let db = Db::new(SMALL_TABLE).await;
    let (script, window) = (format!("CREATE TABLE made (); {WIDEN}"), "--cutover-window=01:00-02:00 Nowhere/Land");
    for verb in ["plan", "apply"] {
        db.run(&[verb, &script, window]).await.failed(2, &["Nowhere/Land"]);
    }
    assert!(db.is("to_regclass('made') IS NULL AND to_regnamespace('recast') IS NULL").await);
    db.hold(WIDEN).await;
    db.run(&["throttle", "t", "--max-rate", "5", window]).await.failed(2, &["Nowhere/Land"]);
    assert!(db.is("SELECT max_rate IS NULL FROM recast.registry").await);
}

#[tokio::test]
async fn uninstall_says_what_it_did() {
    let db = Db::new("").await;
    db.client().await.locks().await.unwrap();
    assert!(db.run(&["uninstall"]).await.succeeded().starts_with("Removed schema recast"));
    assert!(db.run(&["uninstall"]).await.succeeded().starts_with("Nothing to remove"));
    db.client().await.locks().await.unwrap();
    for removed in [true, false] {
        assert_eq!(db.run(&["uninstall", "--json"]).await.json(), serde_json::json!({ "removed": removed }));
    }
}

#[tokio::test]
async fn an_error_gives_the_one_behind_it_as_its_source() {
    use std::error::Error as _;
    fn can_cross_threads_and_panics<T: Send + Sync + std::panic::UnwindSafe + std::panic::RefUnwindSafe>(_: &T) {}

    let db = Db::new("").await;
    let error = db.client().await.apply("SELECT 1 / 0", &pgrecast::Options::new()).await.unwrap_err();
    can_cross_threads_and_panics(&error);
    let driver: &sqlx::Error = error.source().unwrap().downcast_ref().unwrap();
    assert_eq!(driver.as_database_error().unwrap().code().unwrap(), "22012");

    let stored: pgrecast::Error = serde_json::from_value(serde_json::to_value(&error).unwrap()).unwrap();
    assert!(stored.source().is_none());
    assert_eq!(stored, error);
}
