//! The folders of Flyway, golang-migrate, goose, dbmate, Diesel and Prisma.
//!
//! Checksums and lock keys are worked out from each tool's source, with Java's and Python's own libraries.
//! `scripts/test-frameworks` runs the real dbmate and Diesel.

mod flyway;
mod prisma;
mod projects;
mod runners;

use pgrecast::{FileState, Folder, Options, Tool};
use tempfile::TempDir;

use crate::sandbox::Sandbox;
use crate::support::{Db, Ended, Process, folder, path};

const TOOLS: [Tool; 6] = [Tool::Flyway, Tool::GolangMigrate, Tool::Goose, Tool::Dbmate, Tool::Diesel, Tool::Prisma];
const FIRST: &str = "CREATE TABLE ran (at serial, n int); INSERT INTO ran (n) VALUES (1);
    CREATE TABLE big (id int PRIMARY KEY, n int); INSERT INTO big SELECT g, g FROM generate_series(1, 40000) g;";
const SECOND: &str = "ALTER TABLE big ALTER n TYPE bigint; INSERT INTO ran (n) VALUES (2);";
const THIRD: &str = "INSERT INTO ran (n) VALUES (3);";
const DOWN: &str = "DROP TABLE ran;";
const RAN: &str = "SELECT string_agg(n::text, '' ORDER BY at) FROM ran";

/// The scripts as versions 1, 2 and so on, each with a way back that must never run.
fn written_for(tool: Tool, scripts: &[&str]) -> TempDir {
    let files_of = |(n, up): (usize, &&str)| match tool {
        Tool::Flyway => vec![(format!("V{n}__x.sql"), up.to_string()), (format!("U{n}__x.sql"), DOWN.into())],
        Tool::GolangMigrate => {
            vec![(format!("{n}_x.up.sql"), up.to_string()), (format!("{n}_x.down.sql"), DOWN.into())]
        }
        Tool::Goose => vec![(format!("{n}_x.sql"), format!("-- +goose Up\n{up}\n-- +goose Down\n{DOWN}\n"))],
        Tool::Dbmate => vec![(format!("{n}_x.sql"), format!("-- migrate:up\n{up}\n-- migrate:down\n{DOWN}\n"))],
        Tool::Diesel => vec![(format!("{n}_x/up.sql"), up.to_string()), (format!("{n}_x/down.sql"), DOWN.into())],
        _ => vec![(format!("{n}_x/migration.sql"), up.to_string())],
    };
    let files: Vec<(String, String)> = (1..).zip(scripts).flat_map(files_of).collect();
    folder(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>())
}

/// A query for the versions that the tool would take for applied.
fn versions(tool: Tool) -> String {
    let query = match tool {
        Tool::Flyway => "SELECT version FROM flyway_schema_history WHERE success",
        Tool::GolangMigrate => "SELECT generate_series(1, version)::text FROM schema_migrations WHERE NOT dirty",
        Tool::Goose => "SELECT version_id::text FROM goose_db_version WHERE is_applied AND version_id > 0",
        Tool::Dbmate => "TABLE schema_migrations",
        Tool::Diesel => "SELECT version FROM __diesel_schema_migrations",
        _ => "SELECT left(migration_name, 1) FROM _prisma_migrations WHERE finished_at IS NOT NULL",
    };
    format!("SELECT string_agg(version, '' ORDER BY version) FROM ({query}) applied (version)")
}

async fn migrate(db: &Db, files: &TempDir, flags: &[&str]) -> Ended {
    db.run(&[&["migrate", path(files)], flags].concat()).await
}

/// Runs `migrate` in the project's directory, as a user whose home directory is the project's `home`.
async fn migrate_in(project: &TempDir, url: &str, arguments: &[&str], environment: &[(&str, &str)]) -> Ended {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_pgrecast"));
    command.arg("migrate").args(arguments).current_dir(project.path());
    command.env("DATABASE_URL", url).env("HOME", project.path().join("home")).envs(environment.iter().copied());
    Process::start(command).wait().await
}

fn url_with(db: &Db, query: &str) -> String {
    format!("{}{}{query}", db.url, if db.url.contains('?') { '&' } else { '?' })
}

#[tokio::test]
async fn each_tools_files_run_once_and_its_history_commits_with_the_swap() {
    for tool in TOOLS {
        let (db, files) = (Db::new("").await, written_for(tool, &[FIRST, SECOND, THIRD]));
        // Only its history can tell golang-migrate's folder from sqlx's.
        let named: &[&str] = if tool == Tool::GolangMigrate { &["--tool", "golang-migrate"] } else { &[] };
        migrate(&db, &files, &[named, &["--target", "1"]].concat()).await.succeeded();

        db.spawn_failing(&["migrate", path(&files), "--lease-ttl", "1s"], "verifying:SIGKILL")
            .wait()
            .await
            .was_killed();
        assert_eq!((db.text(RAN).await, db.text(&versions(tool)).await), ("1".into(), "1".into()), "{tool}");
        let status = db.client().await.migration_status(&Folder::new(files.path())).await.unwrap();
        let states: Vec<FileState> = status.files.iter().map(|file| file.state).collect();
        assert_eq!((status.tool, states), (tool, vec![FileState::Applied, FileState::Begun, FileState::Pending]));

        let ended = migrate(&db, &files, &[]).await;
        assert_eq!(format!("{}{}", ended.out, ended.err).matches("applied ").count(), 2, "{ended:?}");
        ended.succeeded();
        assert_eq!(migrate(&db, &files, &["--json"]).await.json(), serde_json::json!([]));
        assert_eq!((db.text(RAN).await, db.text(&versions(tool)).await), ("123".into(), "123".into()), "{tool}");
        assert!(db.is("SELECT count(*) = 1 AND bool_and(state = 'completed') FROM recast.transforms").await);
    }
}

#[tokio::test]
async fn a_file_that_fails_leaves_nothing_and_can_be_mended() {
    for tool in TOOLS {
        let (db, flags) = (Db::new("").await, ["--tool", &tool.to_string()]);
        let broken = format!("{THIRD}\nSELECT 1 / 0;");
        migrate(&db, &written_for(tool, &[FIRST, &broken]), &flags).await.failed(1, &["22012"]);
        assert_eq!((db.text(RAN).await, db.text(&versions(tool)).await), ("1".into(), "1".into()), "{tool}");
        migrate(&db, &written_for(tool, &[FIRST, THIRD]), &flags).await.succeeded();
        assert_eq!(db.text(RAN).await, "13");
    }
}

#[tokio::test]
async fn a_file_that_its_tool_applied_meanwhile_does_not_take_effect_twice() {
    for (tool, record) in [
        (Tool::Goose, "INSERT INTO goose_db_version (version_id, is_applied) VALUES (2, true)"),
        (Tool::GolangMigrate, "UPDATE schema_migrations SET version = 2"),
        (Tool::Prisma, "INSERT INTO _prisma_migrations (id, checksum, migration_name) VALUES ('a', '', '2_x')"),
    ] {
        let (db, files, name) = (Db::new("").await, written_for(tool, &[FIRST, SECOND]), tool.to_string());
        db.spawn_failing(&["migrate", path(&files), "--tool", &name, "--lease-ttl", "1s"], "verifying:SIGKILL")
            .wait()
            .await
            .was_killed();
        db.sql(record).await;
        db.run(&["resume", "big"]).await.failed(1, &[]);
        assert_eq!(db.text(RAN).await, "1", "{tool}");
    }
}

#[tokio::test]
async fn each_tools_own_lock_keeps_pgrecast_out() {
    // golang-migrate's key depends on the database's name.
    let server = Sandbox::start("").unwrap();
    let db = Db::on(&server, "").await;
    for (tool, key) in [
        (Tool::Flyway, 77_433_833_903_597_i64),
        (Tool::GolangMigrate, 143_310_882),
        (Tool::GolangMigrate, 3_280_485_947),
        (Tool::Goose, 4_097_083_626),
        (Tool::Goose, 5_887_940_537_704_921_958),
        (Tool::Prisma, 72_707_369),
    ] {
        let mut runner = db.session(&format!("SELECT pg_advisory_lock({key})")).await;
        let flags = ["--tool", &tool.to_string(), "--wait", "50ms"];
        migrate(&db, &written_for(tool, &[FIRST]), &flags).await.failed(4, &["another run"]);
        runner.sql("SELECT pg_advisory_unlock_all()").await;
    }
    assert!(db.is("to_regclass('ran') IS NULL").await);
}

#[tokio::test]
async fn a_dirty_or_failed_history_is_refused_with_the_tools_own_remedy() {
    for (tool, damage, remedy) in [
        (Tool::Flyway, "UPDATE flyway_schema_history SET success = false", "flyway repair"),
        (Tool::GolangMigrate, "UPDATE schema_migrations SET dirty = true", "migrate force"),
        (Tool::Prisma, "UPDATE _prisma_migrations SET finished_at = NULL", "prisma migrate resolve"),
    ] {
        let (db, files) = (Db::new("").await, written_for(tool, &[FIRST, THIRD]));
        migrate(&db, &files, &["--tool", &tool.to_string(), "--target", "1"]).await.succeeded();
        db.sql(damage).await;
        migrate(&db, &files, &[]).await.failed(3, &[remedy]);
        assert_eq!(db.text(RAN).await, "1");
    }
}

#[tokio::test]
async fn flyway_gets_its_order_checksums_and_repeatable_files() {
    const HISTORY: &str = "SELECT string_agg(concat_ws('|', installed_rank, version, description, type, script), E'\n'
        ORDER BY installed_rank) FROM flyway_schema_history";
    let db = Db::new("").await;
    let files = folder(&[
        ("V1__make_a.sql", "\u{feff}CREATE TABLE a (id int);\r\n-- é\r\n"),
        ("later/V1_10__fill.sql", "INSERT INTO a VALUES (${first}, 0)"),
        ("V1.9__add.sql", "ALTER TABLE a ADD n int"),
        ("R__the_view.sql", "CREATE OR REPLACE VIEW v AS SELECT 1 AS n"),
    ]);
    migrate(&db, &files, &[]).await.failed(3, &["${first}", "V1_10__fill.sql:1", "FLYWAY_PLACEHOLDERS_FIRST"]);
    assert!(db.is("to_regclass('a') IS NULL").await);
    Process::spawn(&db.url, &["migrate", path(&files)], &[("FLYWAY_PLACEHOLDERS_FIRST", "7")]).wait().await.succeeded();
    assert_eq!(db.text("SELECT id FROM a").await, "7");
    assert_eq!(
        db.text(HISTORY).await,
        "1|1|make a|SQL|V1__make_a.sql\n2|1.9|add|SQL|V1.9__add.sql\n3|1.10|fill|SQL|later/V1_10__fill.sql\n4|the view|SQL|R__the_view.sql"
    );
    let checksums =
        "SELECT array_agg(checksum ORDER BY installed_rank) FROM flyway_schema_history WHERE installed_rank IN (1, 4)";
    assert_eq!(db.text(checksums).await, "{-39499734,1461229560}");

    let write = |name: &str, text: &str| std::fs::write(files.path().join(name), text).unwrap();
    write("V1__make_a.sql", "CREATE TABLE a (id int);\n-- é");
    write("R__the_view.sql", "CREATE OR REPLACE VIEW v AS SELECT 2 AS n");
    migrate(&db, &files, &[]).await.succeeded();
    assert_eq!(db.text("SELECT (TABLE v) || ' ' || count(*) FROM flyway_schema_history").await, "2 5");

    write("V1.5__late.sql", "DROP VIEW v");
    migrate(&db, &files, &[]).await.failed(3, &["V1.5__late.sql", "FLYWAY_OUT_OF_ORDER"]);
    write("flyway.conf", "flyway.outOfOrder=true\r\n");
    migrate(&db, &files, &[]).await.succeeded();
    write("V1.9__add.sql", "ALTER TABLE a ADD m int");
    migrate(&db, &files, &[]).await.failed(3, &["V1.9__add.sql has been edited"]);
}

#[tokio::test]
async fn flyways_baseline_stands_for_the_files_up_to_it() {
    let (db, files) = (Db::new("").await, written_for(Tool::Flyway, &[FIRST, SECOND, THIRD]));
    db.sql(FIRST).await;
    migrate(&db, &files, &[]).await.failed(3, &["not empty", "Baseline"]);
    db.sql(
        "CREATE TABLE flyway_schema_history (installed_rank int PRIMARY KEY, version varchar(50), description text NOT NULL,
             type text NOT NULL, script text NOT NULL, checksum int, installed_by text NOT NULL,
             installed_on timestamp NOT NULL DEFAULT now(), execution_time int NOT NULL, success bool NOT NULL);
         INSERT INTO flyway_schema_history
         VALUES (1, '2', '<< Flyway Baseline >>', 'BASELINE', '<< Flyway Baseline >>', NULL, 'app', now(), 0, true)",
    )
    .await;
    migrate(&db, &files, &[]).await.succeeded();
    assert_eq!(db.text(RAN).await, "13");
}

#[tokio::test]
async fn prisma_gets_its_checksum_and_takes_either_line_ending() {
    let db = Db::new("").await;
    migrate(&db, &written_for(Tool::Prisma, &["CREATE TABLE a (id int);\n"]), &[]).await.succeeded();
    assert_eq!(
        db.text("SELECT concat_ws(' ', migration_name, applied_steps_count, checksum) FROM _prisma_migrations").await,
        "1_x 1 c2de7559380e5ebf65caa7d59e166558e80243cf7e70006cc98d1593d94203c1"
    );
    let ended = migrate(&db, &written_for(Tool::Prisma, &["CREATE TABLE a (id int);\r\n"]), &[]).await;
    assert_eq!((ended.status, ended.err.contains("edited")), (Some(0), false), "{ended:?}");
    migrate(&db, &written_for(Tool::Prisma, &["CREATE TABLE b (id int);\n"]), &[]).await.failed(0, &["edited"]);
}

#[tokio::test]
async fn a_directive_takes_a_file_out_of_its_transaction() {
    const HALF: &str = "CREATE TABLE made ();\nSELECT 1 / 0;\n";
    let goose = format!("-- +goose NO TRANSACTION\r\n-- +goose Up\r\n{HALF}");
    for files in
        [&[("1_a.sql", goose.as_str())][..], &[("V1__a.sql", HALF), ("V1__a.sql.conf", "executeInTransaction=false")]]
    {
        let db = Db::new("").await;
        migrate(&db, &folder(files), &[]).await.failed(1, &["22012"]);
        assert!(db.is("to_regclass('made') IS NOT NULL").await, "{files:?}");
    }
    for files in [
        &[("1_a.sql", "-- migrate:up transaction:false\nVACUUM;\n-- migrate:down\n")][..],
        &[("1_a/up.sql", "VACUUM;"), ("1_a/metadata.toml", "run_in_transaction = false")],
    ] {
        let applied = migrate(&Db::new("").await, &folder(files), &["--json"]).await.json();
        assert_eq!(applied[0]["atomic"], false, "{files:?}");
    }
}

#[tokio::test]
async fn goose_runs_a_block_as_one_statement_and_reads_an_old_rollback() {
    let function = "-- +goose StatementBegin\nCREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE plpgsql AS $$\nBEGIN RETURN 1; END; $$\n-- +goose StatementEnd\nINSERT INTO ran (n) VALUES (f() + 1);";
    let (db, files) = (Db::new("").await, written_for(Tool::Goose, &[FIRST, function]));
    migrate(&db, &files, &[]).await.succeeded();
    db.sql("INSERT INTO goose_db_version (version_id, is_applied) VALUES (2, false)").await;
    migrate(&db, &files, &[]).await.succeeded();
    assert_eq!(db.text(RAN).await, "122");
}

#[tokio::test]
async fn what_pgrecast_lacks_is_refused_by_name_before_any_file_runs() {
    const MAKE: &str = "CREATE TABLE made ();";
    let (goose, dbmate) = (format!("-- +goose Up\n{MAKE}"), format!("-- migrate:up\n{MAKE}\n-- migrate:down\n"));
    let db = Db::new("").await;
    for (files, cause) in [
        ([("V1__a.sql", MAKE), ("V2__b.java", "class B {}")], "Java"),
        ([("V1__a.sql", MAKE), ("afterMigrate.sql", MAKE)], "callback"),
        ([("V1__a.sql", MAKE), ("flyway.conf", "flyway.group=true")], "setting group"),
        ([("V1.0__a.sql", MAKE), ("V1__b.sql", MAKE)], "same version"),
        ([("1_a.sql", &goose), ("2_b.go", "package migrations")], "Go"),
        ([("1_a.sql", &goose), ("2_b.sql", "-- +goose Up\n-- +goose ENVSUB ON\nSELECT '${A}';")], "ENVSUB"),
        ([("1_a.sql", &goose), ("2_b.sql", "-- +goose Up\n-- +goose Dwon\nDROP TABLE made;")], "dwon"),
        ([("1_a.sql", &dbmate), ("2_b.sql", "-- migrate:up\n-- migrate:dwon\nDROP TABLE made;")], "migrate:down"),
        ([("1_a.sql", &dbmate), ("2_b.sql", &goose)], "--tool dbmate or --tool goose"),
        ([("1_a/up.sql", MAKE), ("2_b/down.sql", MAKE)], "2_b has no up.sql"),
        ([("1_a/migration.sql", MAKE), ("migration_lock.toml", "provider = \"mysql\"")], "mysql"),
    ] {
        migrate(&db, &folder(&files), &[]).await.failed(3, &[cause]);
    }
    assert!(db.is("to_regclass('made') IS NULL").await);
}

#[tokio::test]
async fn a_folder_with_no_marks_stays_refinerys_or_sqlxs_until_a_history_says_otherwise() {
    for (names, usual, other) in [
        (["V1__a.sql", "V2__b.sql"], Tool::Refinery, Tool::Flyway),
        (["1_a.up.sql", "2_b.up.sql"], Tool::Sqlx, Tool::GolangMigrate),
    ] {
        let (db, files) = (Db::new("").await, folder(&[(names[0], FIRST), (names[1], THIRD)]));
        let (client, folder) = (db.client().await, Folder::new(files.path()));
        assert_eq!(client.migration_status(&folder).await.unwrap().tool, usual);
        client.migrate(&folder.clone().tool(other).target(1), &Options::new()).await.unwrap();
        assert_eq!(client.migration_status(&folder).await.unwrap().tool, other);

        let listed = migrate(&db, &files, &["--status"]).await.succeeded();
        let rows: Vec<Vec<&str>> = listed.lines().skip(1).take(2).map(|row| row.split_whitespace().collect()).collect();
        assert_eq!(rows, [["applied", names[0]], ["pending", names[1]]]);
        assert_eq!(db.text(RAN).await, "1");
    }
}

#[tokio::test]
async fn an_empty_history_or_flyways_settings_in_the_working_directory_tell_the_tool() {
    let db = Db::new("CREATE TABLE schema_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL)").await;
    migrate(&db, &written_for(Tool::GolangMigrate, &[FIRST]), &[]).await.succeeded();
    assert_eq!(db.text(&versions(Tool::GolangMigrate)).await, "1");

    let db = Db::new("").await;
    let project = folder(&[("flyway.conf", "flyway.table=applied"), ("m/V1__a.sql", FIRST), ("m/U2__b.sql", DOWN)]);
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_pgrecast"));
    command.args(["migrate", "m", "--database-url", &db.url]).current_dir(project.path());
    Process::start(command).wait().await.succeeded();
    assert_eq!(db.text(&format!("SELECT script || ' ' || ({RAN}) FROM applied")).await, "V1__a.sql 1");
}

#[tokio::test]
async fn a_target_may_be_spelt_as_its_folder_is() {
    for (script, target) in [("up.sql", "2024-01-01-000000"), ("migration.sql", "2024-01-01-000000_a")] {
        let (first, second) = (format!("2024-01-01-000000_a/{script}"), format!("2024-01-02-000000_b/{script}"));
        let db = Db::new("").await;
        migrate(&db, &folder(&[(&first, FIRST), (&second, THIRD)]), &["--target", target]).await.succeeded();
        assert_eq!(db.text(RAN).await, "1");
    }
}

#[tokio::test]
async fn golang_migrates_url_names_the_schema_and_the_history() {
    let files = folder(&[("1_a.up.sql", "RESET search_path; CREATE TABLE a AS SELECT current_setting('TimeZone')")]);
    for (query, history) in [
        ("x-migrations-table=My.versions&x-statement-timeout=5000", r#"app."My.versions""#),
        ("x-migrations-table=%22meta%22.%22v%22&x-migrations-table-quoted=1", "meta.v"),
    ] {
        let db = Db::new("CREATE SCHEMA app; CREATE SCHEMA meta").await;
        let url = url_with(&db, &format!("search_path=app,+public&TimeZone=Asia/Tokyo&{query}"));
        for url in [url.clone(), url.replacen("postgres:", "pgx5:", 1)] {
            migrate_in(&files, &url, &["."], &[("PGTZ", "UTC")]).await.succeeded();
        }
        let found = format!("SELECT concat_ws(' ', version, dirty, (TABLE app.a)) FROM {history}");
        assert_eq!(db.text(&found).await, "1 f Asia/Tokyo");
    }
}

#[tokio::test]
async fn golang_migrates_url_can_end_a_files_transaction_and_cannot_choose_another_lock() {
    let (db, files) = (Db::new("").await, folder(&[("1_a.up.sql", "CREATE TABLE made (); SELECT 1 / 0")]));
    migrate_in(&files, &url_with(&db, "x-lock-strategy=table"), &["."], &[]).await.failed(3, &["x-lock-strategy"]);
    for (is_split, made) in [("false", "false"), ("true", "true")] {
        let url = url_with(&db, &format!("x-multi-statement={is_split}"));
        migrate_in(&files, &url, &["."], &[]).await.failed(1, &["22012"]);
        assert_eq!(db.is("to_regclass('made') IS NOT NULL").await.to_string(), made);
    }
}

#[tokio::test]
async fn a_files_only_statement_may_commit_if_its_tool_opens_no_transaction() {
    let commits = "DO $$ BEGIN INSERT INTO ran (n) VALUES (2); COMMIT; INSERT INTO ran (n) VALUES (3); END $$;";
    for tool in [Tool::Prisma, Tool::GolangMigrate] {
        let db = Db::new("").await;
        migrate(&db, &written_for(tool, &[FIRST, commits]), &["--tool", &tool.to_string()]).await.succeeded();
        assert_eq!((db.text(RAN).await, db.text(&versions(tool)).await), ("123".into(), "12".into()), "{tool}");
    }
}
