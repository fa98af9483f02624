//! Which tool a folder is taken for, when its names suit several.

use super::migrate_in;
use crate::support::{Db, folder};

type Files<'a> = &'a [(&'a str, &'a str)];

const MAKE: &str = "CREATE TABLE made ()";
const VERSIONED: (&str, &str) = ("db/m/V1__a.sql", MAKE);
const NUMBERED: (&str, &str) = ("db/m/1_a.up.sql", MAKE);

#[tokio::test]
async fn the_project_around_a_folder_tells_its_tool() {
    let db = Db::new("").await;
    let projects: [(Files<'_>, &str); 14] = [
        (&[VERSIONED], "refinery"),
        (&[NUMBERED], "sqlx"),
        (&[VERSIONED, ("pom.xml", "<project/>")], "flyway"),
        (&[VERSIONED, ("backend/build.gradle.kts", "")], "flyway"),
        (&[VERSIONED, ("docker-compose.yml", "image: flyway/flyway")], "flyway"),
        (&[VERSIONED, ("db/flyway.conf", "")], "flyway"),
        (&[VERSIONED, ("package.json", "{}"), ("db/Cargo.toml", "")], "refinery"),
        (&[NUMBERED, ("go.mod", "github.com/golang-migrate/migrate/v4\ngithub.com/jmoiron/sqlx")], "golang-migrate"),
        (&[NUMBERED, ("go.mod", ""), ("Makefile", "docker run migrate/migrate up")], "golang-migrate"),
        (&[NUMBERED, ("package.json", "{}"), ("Cargo.toml", "[dependencies]\nsqlx = '0.9'")], "sqlx"),
        (&[NUMBERED, (".git", ""), ("go.work", ""), ("services/api/go.mod", "golang-migrate")], "golang-migrate"),
        (&[NUMBERED, (".git", ""), ("services/api/go.mod", "golang-migrate")], "golang-migrate"),
        (
            &[NUMBERED, ("package.json", "{}"), ("Cargo.toml", "[workspace]"), ("server/Cargo.toml", "sqlx = '0.9'")],
            "sqlx",
        ),
        (&[NUMBERED, ("Cargo.toml", ""), ("web/package.json", "{}"), ("vendor/a/go.mod", "golang-migrate")], "sqlx"),
    ];
    for (files, tool) in projects {
        let status = migrate_in(&folder(files), &db.url, &["db/m", "--status", "--json"], &[]).await.json();
        assert_eq!(status["tool"], tool, "{files:?}");
    }
}

#[tokio::test]
async fn a_project_that_leaves_a_doubt_or_has_another_tool_is_refused() {
    let db = Db::new("").await;
    let projects: [(Files<'_>, &[&str]); 8] = [
        (&[NUMBERED, (".git", ""), ("services/api/go.mod", "")], &["go.mod", "--tool golang-migrate"]),
        (&[NUMBERED, ("go.mod", "github.com/jmoiron/sqlx")], &["go.mod", "--tool golang-migrate or --tool sqlx"]),
        (&[VERSIONED, ("package.json", "{}")], &["Node", "--tool flyway or --tool refinery"]),
        (&[("db/m/1_a.sql", MAKE), ("package.json", "{}")], &["Node", "Pass --tool sqlx.", "`pgrecast run`"]),
        (&[("db/m/1_a/up.sql", MAKE), ("package.json", "{}")], &["Node", "--tool diesel"]),
        (&[VERSIONED, ("Cargo.toml", "refinery = '0.10'"), ("Makefile", "flyway migrate")], &["Makefile names Flyway"]),
        (&[("db/m/0000_a.sql", MAKE), ("db/m/meta/_journal.json", "{}")], &["Drizzle"]),
        (&[("db/m/1_a/migration.sql", MAKE), ("db/m/1_a/snapshot.json", "{}")], &["Drizzle"]),
    ];
    for (files, mentions) in projects {
        migrate_in(&folder(files), &db.url, &["db/m"], &[]).await.failed(3, mentions);
    }
    let supabase = folder(&[("supabase/migrations/1_a.sql", MAKE), ("supabase/config.toml", "")]);
    migrate_in(&supabase, &db.url, &["supabase/migrations"], &[]).await.failed(3, &["Supabase"]);
    assert!(db.is("SELECT count(*) = 0 FROM pg_tables WHERE schemaname = 'public'").await);
}

#[tokio::test]
async fn a_folder_stays_with_the_tool_that_has_begun_it() {
    let db = Db::new("").await;
    let first = "-- no-transaction\nCREATE TABLE made (); TABLE gate";
    let project = folder(&[("m/V1__a.sql", first), ("m/V2__b.sql", "SELECT"), ("pom.xml", "<project/>")]);
    migrate_in(&project, &db.url, &["m", "--tool", "refinery"], &[]).await.failed(1, &["gate"]);
    db.sql("CREATE TABLE gate ()").await;
    migrate_in(&project, &db.url, &["m", "--target", "1"], &[]).await.succeeded();
    migrate_in(&project, &db.url, &["m"], &[]).await.succeeded();
    assert_eq!(db.text("SELECT count(*) FROM refinery_schema_history").await, "2");
}
