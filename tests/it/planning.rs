//! What `plan` says, and what it refuses.

use pgrecast::{Class, Client, Options};

use crate::support::{Db, Process, SMALL_TABLE, WIDEN};

async fn classes(client: &Client, script: &str) -> Vec<Class> {
    client.plan(script, &Options::new()).await.unwrap().iter().map(|plan| plan.class).collect()
}

#[tokio::test]
async fn plan_changes_nothing_and_blocks_nobody() {
    let db =
        Db::new(&format!("{SMALL_TABLE} CREATE TABLE child (id int REFERENCES t); CREATE VIEW v AS SELECT id FROM t"))
            .await;
    let before = db.dump().await;
    // Any lock that would block the application conflicts with these, and would make the plan fail.
    let _writer = db.session("BEGIN; UPDATE t SET n = 0; INSERT INTO child VALUES (1); SELECT FROM v").await;
    let script = format!(
        "{WIDEN}; DROP VIEW v; ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t; DROP TABLE child; CREATE INDEX ON t (n)"
    );
    let plans = db.run(&["plan", "--json", "--retry-for", "1s", &script]).await.json();
    assert!(plans.as_array().unwrap().iter().all(|plan| plan["analysed"] == true), "{plans:#}");
    assert!(plans[0]["extra_disk_bytes"].as_u64().unwrap() > 50_000);
    assert!(db.is("to_regnamespace('recast') IS NULL").await);
    assert_eq!(db.dump().await, before);
}

#[tokio::test]
async fn later_statements_are_classified_against_what_earlier_ones_make() {
    use Class::{Direct, Online, Transform};
    let db =
        Db::new(&format!("{SMALL_TABLE} CREATE VIEW v AS SELECT n FROM t; CREATE TABLE times (at timestamp)")).await;
    let client = db.client().await;
    let scripts: [(&str, &[Class]); 7] = [
        (
            "ALTER TABLE t ADD c varchar(5); ALTER TABLE t ALTER c TYPE varchar(9); ALTER TABLE t ALTER c TYPE varchar(2)",
            &[Direct, Direct, Transform],
        ),
        (
            "DROP VIEW v; ALTER TABLE t ALTER n TYPE bigint; CREATE VIEW v AS SELECT n FROM t",
            &[Direct, Transform, Direct],
        ),
        ("ALTER TABLE t RENAME TO u; CREATE INDEX i ON u (n); DROP INDEX i", &[Direct, Online, Online]),
        (
            "CREATE SCHEMA s; CREATE TABLE s.new (a int); SET search_path = s; ALTER TABLE new ALTER a TYPE text",
            &[Direct, Direct, Direct, Transform],
        ),
        ("ALTER TABLE t ADD CHECK (n IS NOT NULL); ALTER TABLE t ALTER n SET NOT NULL", &[Online, Direct]),
        ("SET TIME ZONE 'UTC'; ALTER TABLE times ALTER at TYPE timestamptz", &[Direct, Direct]),
        ("SET TIME ZONE 'Asia/Tokyo'; ALTER TABLE times ALTER at TYPE timestamptz", &[Direct, Transform]),
    ];
    for (script, expected) in scripts {
        assert_eq!(classes(&client, script).await, expected, "{script}");
    }
}

#[tokio::test]
async fn what_is_not_analysed_says_so() {
    let db = Db::new(SMALL_TABLE).await;
    let script =
        "DO $$ BEGIN CREATE TABLE hidden (a int); END $$; UPDATE t SET n = 0; ALTER TABLE hidden ALTER a TYPE bigint";
    let plans = db.client().await.plan(script, &Options::new()).await.unwrap();
    assert!(plans.iter().all(|plan| !plan.analysed && plan.reason.contains("not analysed")), "{plans:#?}");
    assert_eq!(db.client().await.apply(script, &Options::new()).await.unwrap()[2].class, Class::Transform);
}

#[tokio::test]
async fn a_script_with_a_blocking_statement_changes_nothing() {
    let db = Db::new(SMALL_TABLE).await;
    let script = "ALTER TABLE t ADD c int;\n\nCLUSTER;";
    for verb in ["plan", "apply"] {
        db.spawn(&[verb, "--file", "-"]).feed(script.as_bytes()).await.failed(3, &["stdin:3", "--allow-blocking"]);
    }
    assert!(!db.dump().await.contains("c integer"));
    db.run(&["apply", "--allow-blocking", script]).await.succeeded();
    assert!(db.dump().await.contains("c integer"));
}

#[tokio::test]
async fn a_refusal_lists_every_obstacle_with_its_remedy() {
    let db = Db::new(&format!(
        "GRANT CREATE ON SCHEMA public TO app_owner; SET ROLE app_owner; {SMALL_TABLE}
         CREATE MATERIALIZED VIEW totals AS SELECT count(id) FROM t;
         ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         RESET ROLE; CREATE VIEW report AS SELECT id FROM t; CREATE TABLE child (id int REFERENCES t); CREATE PUBLICATION feed FOR TABLE t"
    ))
    .await;
    let refused = Process::spawn(&db.url_as("app_owner"), &["apply", WIDEN], &[]).wait().await;
    refused.failed(3, &["public.totals", "--rebuild-views", "public.report", "public.child", "feed", "BYPASSRLS"]);
    assert!(db.is("to_regnamespace('recast') IS NULL").await);
}

#[tokio::test]
async fn a_publication_of_all_tables_is_refused_before_the_catalog_is_installed() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE PUBLICATION everything FOR ALL TABLES")).await;
    for arguments in
        [&["apply", WIDEN][..], &["plan", "CREATE INDEX ON t (n)"], &["apply", "CREATE INDEX ON t (n)"], &["monitor"]]
    {
        db.run(arguments).await.failed(3, &["everything", "--allow-publish-all"]);
    }
    assert!(db.is("to_regnamespace('recast') IS NULL").await);
}

#[tokio::test]
async fn hidden_scan_counts_are_refused() {
    let db = Db::new(SMALL_TABLE).await;
    db.run(&["plan", "SET track_counts = off; ALTER TABLE t ADD CHECK (n > 0)"]).await.failed(3, &["track_counts"]);
}

#[tokio::test]
async fn a_callers_pool_lends_its_settings() {
    let db = Db::new("CREATE SCHEMA s; CREATE TABLE s.t (at timestamp); INSERT INTO s.t VALUES ('2024-01-01')").await;
    let pool = sqlx::postgres::PgPoolOptions::new().max_connections(1).connect(&db.url).await.unwrap();
    sqlx::raw_sql("SET search_path = s; SET TIME ZONE 'America/Lima'").execute(&pool).await.unwrap();
    let client = Client::from_pool(&pool).await.unwrap();
    tokio::spawn(async move { client.apply("ALTER TABLE t ALTER at TYPE timestamptz", &Options::new()).await })
        .await
        .unwrap()
        .unwrap();
    assert!(db.is("SELECT at = '2024-01-01 00:00-05' FROM s.t").await);
}

#[tokio::test]
async fn widening_a_serial_column_points_out_its_sequence() {
    let db = Db::new(SMALL_TABLE).await;
    for verb in ["plan", "apply"] {
        assert!(
            db.run(&[verb, "ALTER TABLE t ALTER id TYPE bigint"])
                .await
                .succeeded()
                .contains("ALTER SEQUENCE public.t_id_seq AS bigint")
        );
    }
}

#[tokio::test]
async fn a_dump_of_many_tables_runs_as_with_psql() {
    let table = |n: usize| {
        format!(
            "CREATE TABLE public.t{n} (id int NOT NULL);\nALTER TABLE ONLY public.t{n} ADD PRIMARY KEY (id);\nCREATE INDEX ON public.t{n} (id);\n"
        )
    };
    let dump = format!(
        "SET lock_timeout = 0;\nSELECT pg_catalog.set_config('search_path', '', false);\n{}",
        (0..150).map(table).collect::<String>()
    );
    let (plain, db) = (Db::new("").await, Db::new("").await);
    plain.psql(&dump).await.succeeded();
    db.spawn(&["apply", "--file", "-"]).feed(dump.as_bytes()).await.succeeded();
    crate::support::assert_same(&plain.dump().await, &db.dump().await);
}

#[tokio::test]
async fn plan_names_the_routines_that_cache_the_row_type_and_cannot_be_refreshed() {
    let db = Db::new(&format!(
        "{SMALL_TABLE}
         CREATE FUNCTION theirs(int) RETURNS void LANGUAGE plpgsql AS 'DECLARE a public.t[]; BEGIN END';
         CREATE PROCEDURE their_procedure() LANGUAGE plpgsql AS 'DECLARE a t%ROWTYPE; BEGIN END';
         CREATE FUNCTION only_reads() RETURNS void LANGUAGE plpgsql AS 'BEGIN PERFORM FROM t; END';
         CREATE FUNCTION ours() RETURNS void LANGUAGE plpgsql AS 'DECLARE a t[]; BEGIN END';
         CREATE ROLE row_type_owner;
         DO $$ BEGIN EXECUTE format('GRANT CREATE ON DATABASE %I TO row_type_owner', current_database()); END $$;
         GRANT ALL ON SCHEMA public TO row_type_owner;
         ALTER TABLE t OWNER TO row_type_owner;
         ALTER FUNCTION ours OWNER TO row_type_owner"
    ))
    .await;
    let client = db.client().await;
    for earlier in ["", "ALTER TABLE t ADD c int;"] {
        let script = format!("SET ROLE row_type_owner; {earlier} {WIDEN}");
        let plan = client.plan(&script, &Options::new()).await.unwrap().pop().unwrap();
        let routines = plan.notes.iter().filter_map(|note| note.strip_prefix("Routine ")?.split(' ').next());
        assert_eq!(routines.collect::<Vec<_>>(), ["public.theirs(integer)", "public.their_procedure()"], "{plan:#?}");
    }
}
