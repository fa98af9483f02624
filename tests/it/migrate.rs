//! Migration folders, and the real refinery and sqlx that share their history.

use std::path::Path;

use pgrecast::{Folder, Options};
use sqlx::migrate::{MigrateError, Migrator, ResolveConfig, ResolveWith};
use tempfile::TempDir;

use crate::support::{Db, Process, assert_same, folder, path};

const BIG: &str =
    "CREATE TABLE big (id int PRIMARY KEY, n int); INSERT INTO big SELECT g, g FROM generate_series(1, 40000) g;";

/// Each file appends its number, so one that runs twice or not at all shows.
fn counting(names: [&str; 4]) -> TempDir {
    let first = format!("CREATE TABLE ran (at serial, n int); {BIG} INSERT INTO ran (n) VALUES (1);\r\n");
    let second = "INSERT INTO ran (n) VALUES (2); ALTER TABLE big ALTER n TYPE bigint";
    let (third, fourth) =
        ("INSERT INTO ran (n) VALUES (3) -- é", "SET search_path = ''; INSERT INTO public.ran (n) VALUES (4)");
    folder(&[(names[0], &first), (names[1], second), (names[2], third), (names[3], fourth)])
}

async fn ran(db: &Db) -> String {
    db.text("SELECT string_agg(n::text, '' ORDER BY at) FROM ran").await
}

async fn run_refinery(db: &Db, folder: &Path, target: i32) {
    let (mut client, connection) = tokio_postgres::connect(&db.url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    let migrations = refinery::load_sql_migrations(folder).unwrap();
    refinery::Runner::new(&migrations)
        .set_target(refinery::Target::Version(target))
        .run_async(&mut client)
        .await
        .unwrap();
}

#[tokio::test]
async fn refinery_and_pgrecast_take_turns() {
    let (db, files) = (Db::new("").await, counting(["V1__a.sql", "V2__b.sql", "V3__c.sql", "V10__d.sql"]));
    run_refinery(&db, files.path(), 1).await;
    db.run(&["migrate", path(&files), "--target", "2"]).await.succeeded();
    run_refinery(&db, files.path(), 3).await;
    db.run(&["migrate", path(&files)]).await.succeeded();
    run_refinery(&db, files.path(), 10).await;
    assert_eq!((ran(&db).await, db.events("event = 'completed'").await), ("1234".to_owned(), 1));
}

#[tokio::test]
async fn sqlx_and_pgrecast_take_turns() {
    let (db, files) = (
        Db::new("").await,
        counting(["20240101_a.up.sql", "20240102_b.up.sql", "20240103_c.up.sql", "20240104_d.up.sql"]),
    );
    std::fs::write(files.path().join("20240103_c.down.sql"), "DROP TABLE ran").unwrap();
    let sqlx = sqlx::migrate::Migrator::new(files.path()).await.unwrap();
    db.run(&["migrate", path(&files), "--target", "20240102"]).await.succeeded();
    sqlx.run_to(20240103, &db.pool).await.unwrap();
    let applied = db.client().await.migrate(&Folder::new(files.path()), &Options::new()).await.unwrap();
    assert_eq!(
        applied.iter().map(|file| (file.name.as_str(), file.atomic)).collect::<Vec<_>>(),
        [("20240104_d.up.sql", true)]
    );
    sqlx.run(&db.pool).await.unwrap();
    assert_eq!(ran(&db).await, "1234");
}

#[tokio::test]
async fn runners_started_together_apply_each_file_once() {
    let (db, files) = (Db::new("").await, counting(["V1__a.sql", "V2__b.sql", "V3__c.sql", "V4__d.sql"]));
    for runner in [(); 4].map(|()| db.spawn(&["migrate", path(&files)])) {
        runner.wait().await.succeeded();
    }
    assert_eq!(ran(&db).await, "1234");
}

#[tokio::test]
async fn an_edited_missing_or_misnamed_file_is_an_error() {
    for [first, second, twin, odd] in
        [["V1__a.sql", "V2__b.sql", "V2__c.sql", "V3_c.sql"], ["1_a.sql", "2_b.sql", "2_c.sql", "3-c.sql"]]
    {
        let db = Db::new("").await;
        let good = [(first, "CREATE TABLE a ()"), (second, "CREATE TABLE b ()")];
        db.run(&["migrate", path(&folder(&good))]).await.succeeded();
        let broken: [(&[(&str, &str)], &str); 5] = [
            (&[(first, "CREATE TABLE a (n int)"), good[1]], "edited"),
            (&[good[1]], "missing"),
            (&[good[0], good[1], (odd, "SELECT")], odd),
            (&[good[0], good[1], (&second.replace("b.sql", "c.SQL").replace('2', "3"), "SELECT")], "c.SQL"),
            (&[good[0], good[1], (twin, "SELECT")], "same version"),
        ];
        for (files, cause) in broken {
            db.run(&["migrate", path(&folder(files))]).await.failed(3, &[cause]);
        }
    }
}

#[tokio::test]
async fn a_file_on_small_tables_is_one_transaction_and_needs_no_catalog() {
    let db = Db::new("CREATE TABLE small (n int); INSERT INTO small VALUES (1)").await;
    let change = "ALTER TABLE small ALTER n TYPE bigint; CREATE TABLE new (n int); CREATE INDEX ON new (n);";
    let before = db.dump().await;
    db.run(&["migrate", path(&folder(&[("1_a.sql", &format!("{change}\nSELECT 1 / 0"))]))])
        .await
        .failed(1, &["22012", "1_a.sql:2"]);
    assert_same(&before, &db.dump().await);
    db.run(&["migrate", path(&folder(&[("1_a.sql", &format!("\u{feff}BEGIN; {change} COMMIT;"))]))]).await.succeeded();
    assert!(db.is("to_regclass('new_n_idx') IS NOT NULL AND to_regnamespace('recast') IS NULL").await);
}

#[tokio::test]
async fn a_file_resumes_at_its_unfinished_statement() {
    let sql = "-- no-transaction\nSET search_path = s; INSERT INTO ran VALUES (1); ALTER TABLE big ALTER n TYPE bigint USING n * 2; INSERT INTO ran VALUES (2);
               CREATE INDEX ON big (n); INSERT INTO ran VALUES (3)";
    let files = folder(&[("V1__a.sql", sql)]);
    let try_point = async |point: &str| {
        let db = Db::new(&format!(
            "CREATE SCHEMA s; SET search_path = s; CREATE TABLE ran (n int); {BIG} RESET search_path"
        ))
        .await;
        let migrate = ["migrate", path(&files), "--lease-ttl", "1s"];
        db.spawn_failing(&migrate, &format!("{point}:SIGKILL")).wait().await.was_killed();
        db.run(&["migrate", path(&folder(&[("V1__a.sql", &sql.replace("(1)", "(9)"))]))]).await.failed(3, &["edited"]);
        db.run(&migrate).await.succeeded();
        let found = "SELECT (SELECT array_agg(n) FROM s.ran), max(n), (SELECT count(*) FROM pg_indexes WHERE tablename = 'big') FROM s.big";
        assert_eq!(db.text(&format!("SELECT found FROM ({found}) found")).await, "(\"{1,2,3}\",80000,2)", "{point}");
        assert!(db.is("SELECT count(*) = 1 AND NOT EXISTS (TABLE recast.journal) FROM refinery_schema_history").await);
    };
    for points in [["statement 2", "chunk"], ["validating", "statement 3"], ["step 0", "statement 6"]] {
        futures_util::future::join_all(points.map(try_point)).await;
    }
}

#[tokio::test]
async fn an_online_change_inside_a_files_own_transaction_runs_online() {
    let db = Db::new(BIG).await;
    let files = folder(&[
        ("1_a.sql", "BEGIN; ALTER TABLE big ADD c int; CREATE INDEX ON big (c); COMMIT;"),
        ("2_b.sql", "-- no-transaction\nCREATE INDEX CONCURRENTLY ON big (id, n)"),
    ]);
    db.run(&["migrate", path(&files)]).await.succeeded();
    assert_eq!(db.events("event = 'completed'").await, 2);
}

#[tokio::test]
async fn a_concurrent_index_of_a_small_table_needs_no_catalog_unless_the_server_would_reject_it() {
    let db = Db::new("CREATE TABLE t (n int); CREATE TABLE p (n int) PARTITION BY LIST (n)").await;
    let files = folder(&[
        ("1_a.sql", "-- no-transaction\nCREATE INDEX CONCURRENTLY ON t (n)"),
        ("2_b.sql", "-- no-transaction\nCREATE INDEX CONCURRENTLY ON p (n)"),
    ]);
    db.run(&["migrate", path(&files)]).await.failed(1, &["2_b.sql:2", "0A000"]);
    let found = "SELECT concat_ws(' ', to_regclass('t_n_idx'), to_regclass('p_n_idx'), to_regnamespace('recast'))";
    assert_eq!(db.text(found).await, "t_n_idx");
}

#[tokio::test]
async fn a_dry_run_sees_each_file_after_the_ones_before() {
    let db = Db::new(BIG).await;
    let files = folder(&[
        ("V1__a.sql", "ALTER TABLE big RENAME TO large; CREATE TABLE new (n int)"),
        ("V2__b.sql", "ALTER TABLE new ALTER n TYPE bigint"),
        ("V3__c.sql", "ALTER TABLE large ALTER n TYPE bigint"),
    ]);
    let summary = |files: serde_json::Value| {
        files.as_array().unwrap().iter().map(|file| file.to_string().contains("swap the shadow in")).collect::<Vec<_>>()
    };
    let before = db.dump().await;
    assert_eq!(summary(db.run(&["migrate", path(&files), "--dry-run", "--json"]).await.json()), [false, false, true]);
    assert!(db.dump().await == before && db.is("to_regclass('refinery_schema_history') IS NULL").await);
    db.run(&["migrate", path(&files)]).await.succeeded();
    assert_eq!(db.text("SELECT string_agg(table_name, ',') FROM recast.transforms").await, "public.large");
}

#[tokio::test]
async fn a_dry_run_that_assumes_large_takes_an_earlier_files_table_for_big_as_the_run_does() {
    let first = ("V1__a.sql", "CREATE TABLE a (id int PRIMARY KEY, n int); ALTER TABLE a ALTER id TYPE bigint");
    let (db, files) = (
        Db::new("").await,
        folder(&[first, ("V2__b.sql", "ALTER TABLE a ALTER n TYPE bigint; CREATE INDEX ON a (n)")]),
    );
    let planned = db.run(&["migrate", path(&files), "--assume-large", "--dry-run", "--json"]).await.json();
    assert_eq!([0, 1].map(|file| planned[file].to_string().contains("swap the shadow in")), [false, true]);
    db.run(&["migrate", path(&files), "--assume-large"]).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM recast.transforms").await, "1");

    let split = "ALTER TABLE a ALTER n TYPE bigint; SAVEPOINT s; ALTER TABLE a ALTER n TYPE numeric";
    let (db, files) = (Db::new("").await, folder(&[first, ("V2__b.sql", split)]));
    db.run(&["migrate", path(&files), "--dry-run"]).await.succeeded();
    db.run(&["migrate", path(&files), "--assume-large", "--dry-run"]).await.failed(3, &["V2__b.sql"]);
    db.run(&["migrate", path(&files), "--assume-large"]).await.failed(3, &["V2__b.sql"]);
}

#[tokio::test]
async fn a_long_history_gives_the_same_schema_as_psql() {
    let (plain, db, files) = (Db::new("").await, Db::new("").await, tempfile::tempdir().unwrap());
    let paths = crate::history::generate(files.path(), 300);
    plain
        .psql(
            &paths.iter().fold("\\set ON_ERROR_STOP on\n".to_owned(), |script, path| {
                format!("{script}\\i {}\n", path.display())
            }),
        )
        .await
        .succeeded();
    db.run(&["migrate", path(&files)]).await.succeeded();
    assert_same(&plain.dump().await, &db.dump().await);
}

#[tokio::test]
async fn a_file_that_relies_on_its_transaction_is_not_taken_apart() {
    let db = Db::new(BIG).await;
    for (first, what) in [
        ("LOCK big", "a lock"),
        ("SELECT pg_advisory_xact_lock(1)", "a lock"),
        ("SELECT FROM big FOR UPDATE", "a lock"),
        ("SAVEPOINT s", "a savepoint"),
        ("CREATE TEMP TABLE ids (id int) ON COMMIT DROP", "a temporary table"),
        ("SET CONSTRAINTS ALL DEFERRED", "a transaction mode"),
    ] {
        let files = folder(&[(
            "V1__a.sql",
            &format!("UPDATE big SET n = (SELECT -count(*) FROM pg_class);\n{first}; CREATE INDEX ON big (n)"),
        )]);
        db.run(&["migrate", path(&files), "--step-by-step", "--dry-run"]).await.failed(3, &[what, "V1__a.sql:2"]);
        db.run(&["migrate", path(&files), "--step-by-step"]).await.failed(3, &[what, "V1__a.sql:2"]);
    }
    assert!(db.is("SELECT min(n) = 1 FROM big").await);

    let files = folder(&[
        ("V1__a.sql", "LOCK big; ALTER TABLE big ADD note text"),
        ("V2__b.sql", "BEGIN; LOCK big; DELETE FROM big WHERE id = 1; COMMIT; CREATE INDEX ON big (n)"),
    ]);
    db.run(&["migrate", path(&files), "--dry-run"]).await.succeeded();
    db.run(&["migrate", path(&files)]).await.succeeded();
}

#[tokio::test]
async fn a_local_setting_lasts_as_long_as_in_one_transaction() {
    let db = Db::new(&format!("{BIG} ALTER TABLE big ADD a timestamp DEFAULT '2020-01-01', ADD b timestamp DEFAULT '2020-01-01', ADD c timestamp DEFAULT '2020-01-01'")).await;
    let files = folder(&[
        ("V1__a.sql", "SELECT set_config('timezone', 'Asia/Tokyo', true); TABLE gate; ALTER TABLE big ALTER a TYPE timestamptz"),
        ("V2__b.sql", "SET timezone = 'Etc/GMT-1'; BEGIN; SET LOCAL timezone = 'Etc/GMT-2'; ALTER TABLE big ALTER b TYPE timestamptz; COMMIT;
                       ALTER TABLE big ALTER c TYPE timestamptz"),
    ]);
    db.run(&["migrate", path(&files)]).await.failed(1, &["gate"]);
    db.sql("CREATE TABLE gate ()").await;
    db.run(&["migrate", path(&files)]).await.succeeded();
    assert_eq!(
        db.text("SELECT DISTINCT concat_ws(' ', a::time, b::time, c::time) FROM big").await,
        "15:00:00 22:00:00 23:00:00"
    );
}

#[tokio::test]
async fn a_small_table_is_not_small_if_a_big_one_must_be_checked_against_it() {
    let db = Db::new(&format!("{BIG} CREATE TABLE kinds (id int PRIMARY KEY, name int); INSERT INTO kinds VALUES (1); ALTER TABLE big ADD kind int DEFAULT 1 REFERENCES kinds")).await;
    let files = folder(&[
        ("V1__a.sql", "ALTER TABLE kinds ALTER name TYPE text"),
        ("V2__b.sql", "ALTER TABLE kinds ALTER id TYPE bigint"),
    ]);
    let applied = db.client().await.migrate(&Folder::new(files.path()), &Options::new()).await.unwrap();
    assert_eq!(applied.iter().map(|file| file.outcomes[0].id.is_some()).collect::<Vec<_>>(), [false, true]);
}

#[tokio::test]
async fn a_half_applied_file_keeps_the_catalog_from_being_removed() {
    let db = Db::new(BIG).await;
    let files = folder(&[("V1__a.sql", "CREATE INDEX CONCURRENTLY ON big (n); INSERT INTO later VALUES (1)")]);
    db.run(&["migrate", path(&files)]).await.failed(1, &["later", "before this one have been applied"]);
    db.run(&["uninstall"]).await.failed(3, &["half applied"]);
    db.sql("CREATE TABLE later (n int)").await;
    db.run(&["migrate", path(&files)]).await.succeeded();
    db.run(&["uninstall"]).await.succeeded();
}

const CENTS: &str = "CREATE TABLE p (cents int); INSERT INTO p VALUES (5);";
const SCALE: &str = "UPDATE public.p SET cents = cents * 100";

#[tokio::test]
async fn the_files_of_a_tool_that_is_not_supported_are_refused_by_name() {
    let db = Db::new("").await;
    for (names, tool) in [
        (["1_a.sql", "tern.conf"], "tern"),
        (["1.sql", "2.sql"], "Play"),
        (["1.do.a.sql", "1.undo.a.sql"], "Postgrator"),
        (["20240101_a.rb", "20240102_b.rb"], "Rails"),
    ] {
        db.run(&["migrate", path(&folder(&names.map(|name| (name, "CREATE TABLE made ()"))))]).await.failed(3, &[tool]);
    }
    assert!(db.is("to_regclass('made') IS NULL").await);
}

#[tokio::test]
async fn another_tools_history_is_refused_until_it_is_declared_unrelated() {
    let (db, refinery, sqlx) =
        (Db::new(CENTS).await, folder(&[("V1__cents.sql", SCALE)]), folder(&[("1_cents.sql", SCALE)]));
    let histories = [
        ("Flyway", "flyway_schema_history", "'1' AS version, 'V1__cents.sql' AS script", &refinery),
        ("Flyway", "meta.flyway_schema_history", "'3' AS version, '<< Flyway Baseline >>' AS script", &refinery),
        ("Flyway", "app.flyway_schema_history", "'1' AS version, 'V1__cents.sql' AS script", &refinery),
        ("golang-migrate", "schema_migrations", "7 AS version, false AS dirty", &sqlx),
        ("golang-migrate", "meta.renamed", "7 AS version, false AS dirty", &sqlx),
        ("dbmate", "schema_migrations", "'1' AS version", &sqlx),
        ("goose", "goose_db_version", "1 AS version_id", &sqlx),
        ("sql-migrate", "app.gorp_migrations", "'1_cents.sql' AS id, now() AS applied_at", &sqlx),
        ("Diesel", "__diesel_schema_migrations", "'20240101' AS version", &sqlx),
        ("Prisma", "_prisma_migrations", "'20240101_other' AS migration_name", &sqlx),
        ("Liquibase", "databasechangelog", "'db/1_cents.sql' AS filename", &sqlx),
        ("tern", "schema_version", "1 AS version", &sqlx),
        ("Atlas", "meta.atlas_schema_revisions", "'1' AS version, 'cents' AS description", &sqlx),
        ("sqlx", "_sqlx_migrations", "1 AS version, 'cents' AS description", &refinery),
        ("refinery", "refinery_schema_history", "1 AS version, 'cents' AS name", &sqlx),
    ];
    db.sql("CREATE SCHEMA meta; CREATE SCHEMA app; CREATE TABLE app.things ()").await;
    for (tool, table, row, files) in histories {
        db.sql(&format!("CREATE TABLE {table} AS SELECT {row}")).await;
        db.run(&["migrate", path(files)]).await.failed(3, &[tool, table, "--ignore-history"]);
        db.run(&["migrate", path(files), "--dry-run"]).await.failed(3, &[tool]);
        db.run(&["migrate", path(files), "--history-table", table]).await.failed(3, &[tool, table]);
        db.run(&["migrate", path(files), "--dry-run", "--ignore-history", table]).await.succeeded();
        db.sql(&format!("DROP TABLE {table}")).await;
    }
    assert_eq!(db.text("TABLE p").await, "5");
}

#[tokio::test]
async fn an_unrelated_history_stops_nothing() {
    let db = Db::new(&format!(
        "{CENTS} CREATE SCHEMA app; CREATE TABLE app.things (); CREATE TABLE changelog AS SELECT 1 AS id;
         CREATE TABLE app.schema_migrations AS SELECT 9 AS version, false AS dirty;
         CREATE TABLE goose_db_version AS SELECT 0 AS version_id; CREATE TABLE flyway_schema_history (version text, script text)"
    ))
    .await;
    let files = folder(&[("V1__a.sql", SCALE), ("V2__b.sql", SCALE), ("V3__c.sql", SCALE)]);
    db.run(&["migrate", path(&files), "--target", "1"]).await.succeeded();
    db.sql("INSERT INTO flyway_schema_history VALUES ('1', 'V1__a.sql'), ('2', 'V2__other.sql'), ('3', 'V3__c.sql')")
        .await;
    db.run(&["migrate", path(&files), "--target", "2"]).await.succeeded();
    db.run(&["migrate", path(&files)]).await.failed(3, &["Flyway", "V3__c.sql"]);
    assert_eq!(db.text("TABLE p").await, "50000");
}

#[tokio::test]
async fn a_renamed_history_is_noticed_and_a_tenants_is_not_in_the_way() {
    let db = Db::new("CREATE SCHEMA one; CREATE SCHEMA two").await;
    let files = folder(&[("1_a.sql", CENTS)]);
    let migrate = async |schema: &str, flags: &[&str]| {
        let search_path = format!("-c search_path={schema}");
        Process::spawn(&db.url, &[&["migrate", path(&files)], flags].concat(), &[("PGOPTIONS", &search_path)])
            .wait()
            .await
    };
    migrate("one", &["--history-table", "applied"]).await.succeeded();
    migrate("one", &[]).await.failed(3, &["--history-table one.applied"]);
    migrate("two", &[]).await.succeeded();
    assert_eq!(db.text("SELECT (TABLE one.p) + (TABLE two.p)").await, "10");
}

#[tokio::test]
async fn sqlx_toml_is_honoured() {
    let config = "[common]\ndatabase-url-var = 'SHOP_URL'\n[macros.preferred-crates]\ndate-time = 'time'\n[migrate]\n\
        create-schemas = ['meta', '\"App\"']\ntable-name = 'meta.applied'\nmigrations-dir = 'db/sql'\n\
        ignored-chars = [\"\\r\"]\nunrecognized-sql-files = 'ignore'\n[migrate.defaults]\nmigration-type = 'simple'";
    let project = folder(&[
        ("sqlx.toml", config),
        (
            "db/sql/1_first_one.sql",
            "CREATE TABLE \"App\".p (n int);\r\nCREATE INDEX ON \"App\".p (n);\r\nINSERT INTO \"App\".p VALUES (5)",
        ),
        ("db/sql/seed.sql", "SELECT 1 / 0"),
    ]);
    let (db, other, files) = (Db::new("").await, Db::new("").await, project.path().join("db/sql"));
    let run = async |arguments: &[&str]| Process::spawn(&other.url, arguments, &[("SHOP_URL", &db.url)]).wait().await;
    other.run(&["migrate", path(&project)]).await.failed(2, &["SHOP_URL"]);
    assert_eq!(
        run(&["migrate", path(&project), "--dry-run", "--json"]).await.json()[0]["plans"].as_array().unwrap().len(),
        3
    );
    assert!(db.is("to_regnamespace('meta') IS NULL").await);
    run(&["migrate", files.to_str().unwrap()]).await.succeeded();
    run(&["migrate", path(&project)]).await.succeeded();

    std::fs::remove_file(files.join("seed.sql")).unwrap();
    let mut resolve = ResolveConfig::new();
    resolve.ignore_char('\r');
    let mut sqlx = Migrator::new(ResolveWith(files, resolve)).await.unwrap();
    sqlx.dangerous_set_table_name("meta.applied").run(&db.pool).await.unwrap();
    assert_eq!(db.text("SELECT (TABLE \"App\".p) || description FROM meta.applied").await, "5first one");
    assert!(other.is("to_regnamespace('meta') IS NULL").await);

    std::fs::write(project.path().join("sqlx.toml"), "[migrate]\ntable_name = 'applied'").unwrap();
    run(&["migrate", path(&project)]).await.failed(3, &["table_name", "sqlx.toml:2"]);
}

/// The checksums are those that refinery computes when it is built with `int8-versions`.
#[tokio::test]
async fn refinerys_64_bit_versions_get_its_table_and_checksums() {
    const HISTORY: &str = "SELECT string_agg(concat_ws(' ', pg_typeof(version), version, checksum), ', ' ORDER BY version) FROM refinery_schema_history";
    let (small, large) = (("V1__a.sql", "SELECT 1"), ("V20240101120000__b.sql", "SELECT 2"));
    let db = Db::new("").await;
    db.run(&["migrate", path(&folder(&[small, large])), "--target", "1"]).await.succeeded();
    db.run(&["migrate", path(&folder(&[small, large]))]).await.succeeded();
    assert_eq!(db.text(HISTORY).await, "bigint 1 4385366822353524254, bigint 20240101120000 5689867687019280449");

    db.sql("DROP TABLE refinery_schema_history").await;
    let manifest = ("Cargo.toml", "[dependencies]\nrefinery = { version = '0.10', features = ['int8-versions'] }");
    db.run(&["migrate", path(&folder(&[small, manifest]))]).await.succeeded();
    assert_eq!(db.text(HISTORY).await, "bigint 1 4385366822353524254");

    db.sql("DROP TABLE refinery_schema_history").await;
    run_refinery(&db, folder(&[small]).path(), 1).await;
    db.run(&["migrate", path(&folder(&[small, large]))]).await.failed(3, &["does not fit", "TYPE int8"]);
    db.sql("ALTER TABLE refinery_schema_history ALTER version TYPE int8").await;
    db.run(&["migrate", path(&folder(&[small, large]))]).await.succeeded();
    assert!(db.text(HISTORY).await.ends_with("bigint 20240101120000 5689867687019280449"));
}

#[tokio::test]
async fn the_catalogs_history_is_what_refinery_writes() {
    let db = Db::new("").await;
    db.client().await.locks().await.unwrap();
    let mut migrations = refinery::load_sql_migrations(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap();
    migrations.sort();
    let row = |one: &refinery::Migration| format!("integer {} {} {}", one.version(), one.name(), one.checksum());
    let found = "SELECT string_agg(concat_ws(' ', pg_typeof(version), version, name, checksum), ', ' ORDER BY version) FROM recast.schema_history";
    assert_eq!(db.text(found).await, migrations.iter().map(row).collect::<Vec<_>>().join(", "));
}

/// Runs the files while two applications boot, and returns what sqlx's runner told each.
async fn migrate_while_booting(db: &Db, files: &[(&str, &str)]) -> Vec<Result<(), MigrateError>> {
    const WAITERS: &str =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    let files = folder(
        &[
            &[(
                "1_gate.sql",
                "DO $$ BEGIN WHILE NOT EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$",
            )],
            files,
        ]
        .concat(),
    );
    db.sql("CREATE TABLE gate (); CREATE TABLE ran (by text DEFAULT current_setting('application_name'))").await;
    let run = db.spawn(&["migrate", path(&files), "--max-active", "1"]);
    db.until("SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")
        .await;
    let boot = async || Migrator::new(files.path()).await.unwrap().run(&mut db.session("").await.0).await;
    let open = async {
        db.until(&format!("({WAITERS}) = 2")).await;
        db.sql("INSERT INTO gate DEFAULT VALUES").await;
        run.wait().await.succeeded();
    };
    let (first, second, ()) = tokio::join!(boot(), boot(), open);
    boot().await.unwrap();
    assert_eq!(db.text("SELECT string_agg(by, ' ') FROM ran").await, "pgrecast");
    db.assert_nothing_left().await;
    vec![first, second]
}

const LAST: (&str, &str) = ("9_last.sql", "INSERT INTO ran DEFAULT VALUES");

#[tokio::test]
async fn a_booting_runner_waits_for_a_transform_that_does_not_wait_for_it() {
    let db = Db::new(BIG).await;
    let boots = migrate_while_booting(&db, &[("2_wide.sql", "ALTER TABLE big ALTER n TYPE bigint"), LAST]).await;
    assert!(boots.iter().all(Result::is_ok), "{boots:?}");
    assert_eq!(db.events("event = 'completed'").await, 1);
}

#[tokio::test]
async fn a_booting_runner_is_turned_away_from_a_concurrent_step_and_applies_nothing() {
    let partitions = "CREATE TABLE p (n int) PARTITION BY LIST (n); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        INSERT INTO p SELECT 1 FROM generate_series(1, 40000)";
    for change in [
        "CREATE INDEX ON big (n)",
        "REINDEX TABLE big",
        "ALTER TABLE p DETACH PARTITION p1; ALTER TABLE big ADD UNIQUE (n)",
    ] {
        let db = Db::new(&format!("{BIG} {partitions}")).await;
        let boots = migrate_while_booting(&db, &[("2_change.sql", change), LAST]).await;
        assert!(boots.iter().any(Result::is_err), "{change}");
        assert!(boots.iter().all(|boot| matches!(boot, Ok(()) | Err(MigrateError::Dirty(-1)))), "{boots:?}");
    }
}

#[tokio::test]
async fn the_barrier_of_a_run_that_died_is_removed_by_the_next() {
    let (db, files) = (Db::new(CENTS).await, folder(&[("1_a.sql", SCALE), ("2_b.sql", SCALE)]));
    db.run(&["migrate", path(&files), "--target", "1"]).await.succeeded();
    db.sql("INSERT INTO _sqlx_migrations VALUES (-1, 'pgrecast is applying migrations', now(), false, '', -1)").await;
    db.run(&["migrate", path(&files)]).await.succeeded();
    Migrator::new(files.path()).await.unwrap().run(&db.pool).await.unwrap();
    assert_eq!(db.text("TABLE p").await, "50000");
}

#[tokio::test]
async fn a_file_that_takes_on_a_role_is_recorded_by_the_login() {
    let db = Db::new("GRANT CREATE ON SCHEMA public TO app_owner").await;
    let files = folder(&[
        ("V1__small.sql", "SET ROLE app_owner; CREATE TABLE small (id int)"),
        ("V2__index.sql", "SET LOCAL ROLE app_owner; CREATE INDEX ON small (id)"),
    ]);
    db.run(&["migrate", path(&files), "--tool", "refinery"]).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM refinery_schema_history").await, "2");
    assert_eq!(db.text("SELECT tableowner FROM pg_tables WHERE tablename = 'small'").await, "app_owner");
}
