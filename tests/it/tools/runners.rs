//! A tool's own runner that starts during a run.

use pgrecast::Tool;

use super::{FIRST, SECOND, THIRD, migrate, versions, written_for};
use crate::support::{Db, Process, Session, path, until};

const FLYWAYS_TRY: &str = "SELECT pg_try_advisory_xact_lock(77433833903597)";
const AT_GATE: &str = "DO $$ BEGIN WHILE NOT EXISTS (TABLE gates.gate) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$";
const GATE: &str = "CREATE SCHEMA gates; CREATE TABLE gates.gate (); GRANT USAGE ON SCHEMA gates TO PUBLIC;
    GRANT SELECT ON gates.gate TO PUBLIC; GRANT CREATE ON SCHEMA public TO PUBLIC;";
const IS_AT_GATE: &str =
    "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";

#[tokio::test]
async fn flyways_polling_runner_is_turned_away_from_an_index_build() {
    // The second role may not see the runner's query.
    for role in ["postgres", "app_owner"] {
        let db = Db::new(GATE).await;
        let files = written_for(Tool::Flyway, &[FIRST, AT_GATE, "CREATE INDEX ON big (n)", THIRD]);
        let run = Process::spawn(&db.url_as(role), &["migrate", path(&files)], &[]);
        db.until(IS_AT_GATE).await;
        // The driver's open portal keeps a snapshot, as this isolation level does.
        let mut runner: Session = db.session("BEGIN ISOLATION LEVEL REPEATABLE READ").await;
        assert_eq!(runner.text(FLYWAYS_TRY).await, "false");
        db.sql("INSERT INTO gates.gate DEFAULT VALUES").await;
        until("the runner has the lock", async || runner.text(FLYWAYS_TRY).await == "true").await;
        assert!(db.is("SELECT count(*) = 1 FROM flyway_schema_history WHERE NOT success").await, "{role}");
        runner.sql("ROLLBACK").await;

        run.wait().await.succeeded();
        assert_eq!(db.text(&versions(Tool::Flyway)).await, "1234");
        assert!(db.is("SELECT bool_and(success) FROM flyway_schema_history").await);
    }
}

#[tokio::test]
async fn flyways_mark_of_a_run_that_died_is_removed_by_the_next() {
    let (db, files) = (Db::new("").await, written_for(Tool::Flyway, &[FIRST, THIRD]));
    migrate(&db, &files, &["--target", "1"]).await.succeeded();
    db.sql(
        "INSERT INTO flyway_schema_history VALUES (3, NULL, 'mark', 'SQL', 'pgrecast', NULL, 'app', now(), 0, false)",
    )
    .await;
    migrate(&db, &files, &[]).await.succeeded();
    assert_eq!(db.text("SELECT array_agg(installed_rank ORDER BY 1) FROM flyway_schema_history").await, "{1,2}");
}

#[tokio::test]
async fn a_runner_is_let_in_once_the_last_file_has_taken_effect() {
    const PRISMAS_TRY: &str = "SELECT pg_try_advisory_xact_lock(72707369)";
    let (db, files) = (Db::new(GATE).await, written_for(Tool::Prisma, &[FIRST, AT_GATE, SECOND]));
    migrate(&db, &files, &["--target", "1"]).await.succeeded();
    let planned = migrate(&db, &files, &["--dry-run"]).await;
    planned.failed(0, &["gives up after 10 s"]);
    // The old table is dropped after the swap, and that waits here.
    db.sql(
        "CREATE TABLE gates.last (); CREATE FUNCTION gates.hold() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             WHILE EXISTS (SELECT FROM public._prisma_migrations WHERE migration_name = '3_x' AND finished_at < now())
                   AND NOT EXISTS (TABLE gates.last) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$;
         CREATE EVENT TRIGGER hold ON ddl_command_start WHEN TAG IN ('DROP TABLE') EXECUTE FUNCTION gates.hold()",
    )
    .await;
    let run = db.spawn(&["migrate", path(&files)]);
    run.says("gives up after 10 s").await;
    assert!(!db.is(PRISMAS_TRY).await);
    db.sql("INSERT INTO gates.gate DEFAULT VALUES").await;
    db.until(PRISMAS_TRY).await;
    assert_eq!(db.text(&versions(Tool::Prisma)).await, "123");
    assert_eq!(db.text("SELECT state FROM recast.transforms").await, "validating");
    db.sql("INSERT INTO gates.last DEFAULT VALUES").await;
    run.wait().await.succeeded();
}
