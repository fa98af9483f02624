//! The order of Prisma's files, and their transactions.

use pgrecast::Tool;

use super::{migrate, migrate_in, written_for};
use crate::support::{Db, folder};

const KINDS: &str = "CREATE TYPE kind AS ENUM ('user'); CREATE TABLE a (id int PRIMARY KEY, k kind, word text);
    INSERT INTO a SELECT g, 'user', 'guest' FROM generate_series(1, 40000) g;";
const ADD: &str = "ALTER TYPE \"kind\" ADD VALUE 'guest';";
const LABELS: &str = "SELECT enum_range(NULL::kind)";

#[tokio::test]
async fn subfolders_run_in_the_order_of_locale_compare() {
    // As Node sorts them.
    let names = [
        "10_x",
        "2_add",
        "2_Add",
        "2_add_a",
        "2_add-a",
        "2_add2",
        "2_addb",
        "2_Fill",
        "2_zé",
        "20240101_first",
        "20240101120000_second",
        "3_é",
    ];
    let file = |name| (format!("{name}/migration.sql"), format!("INSERT INTO log.ran (name) VALUES ('{name}')"));
    let files = names.map(file);
    let db = Db::new("CREATE SCHEMA log; CREATE TABLE log.ran (at serial, name text)").await;
    migrate(&db, &folder(&files.each_ref().map(|(name, sql)| (name.as_str(), sql.as_str()))), &[]).await.succeeded();
    assert_eq!(db.text("SELECT string_agg(name, ' ' ORDER BY at) FROM log.ran").await, names.join(" "));

    let by_locale = folder(&[("4_ä/migration.sql", "SELECT"), ("4_b/migration.sql", "SELECT")]);
    migrate(&db, &by_locale, &[]).await.failed(3, &["4_ä", "4_b"]);
}

#[tokio::test]
async fn a_file_may_use_a_label_that_it_adds() {
    for (using, value) in [
        ("ALTER TABLE a ALTER k SET DEFAULT 'guest'; INSERT INTO a VALUES (0)", "SELECT k FROM a WHERE id = 0"),
        ("BEGIN; UPDATE a SET k = word::kind WHERE id = 1; COMMIT", "SELECT k FROM a WHERE id = 1"),
        ("ALTER TABLE a ALTER word TYPE kind USING word::kind", "SELECT DISTINCT word FROM a"),
        ("ALTER TABLE a ALTER id TYPE bigint; ALTER TABLE a ADD n kind DEFAULT 'guest'", "SELECT DISTINCT n FROM a"),
    ] {
        let (db, files) = (Db::new("").await, written_for(Tool::Prisma, &[KINDS, &format!("{ADD} {using}")]));
        migrate(&db, &files, &["--target", "1"]).await.succeeded();
        migrate(&db, &files, &["--dry-run"]).await.succeeded();
        migrate(&db, &files, &[]).await.succeeded();
        assert_eq!(db.text(&format!("({value}) || ' ' || (SELECT count(*) FROM _prisma_migrations)")).await, "guest 2");
    }
}

#[tokio::test]
async fn a_file_commits_only_for_a_label_that_it_uses() {
    let db = Db::new("").await;
    for (rest, labels) in
        [("ADD guests kind DEFAULT 'user'", "{user}"), ("ADD guests kind DEFAULT 'guest'", "{user,guest}")]
    {
        let file = format!("{ADD} DELETE FROM a WHERE id = 1; ALTER TABLE a {rest}; SELECT 1 / 0");
        migrate(&db, &written_for(Tool::Prisma, &[KINDS, &file]), &[]).await.failed(1, &["22012"]);
        assert_eq!((db.text(LABELS).await, db.text("SELECT min(id) FROM a").await), (labels.into(), "1".into()));
    }
    let mended = format!("{ADD} ALTER TABLE a ADD guests kind DEFAULT 'guest'");
    migrate(&db, &written_for(Tool::Prisma, &[KINDS, &mended]), &[]).await.succeeded();
}

#[tokio::test]
async fn a_table_in_any_schema_of_the_data_source_keeps_the_first_file_from_running() {
    let db = Db::new("CREATE SCHEMA auth; CREATE TABLE auth.users ()").await;
    let project = folder(&[
        ("prisma/schema.prisma", "datasource db {\n  schemas = [\"public\", \"auth\"]\n}"),
        ("prisma/migrations/1_a/migration.sql", "DROP TABLE auth.users"),
    ]);
    migrate_in(&project, &db.url, &["prisma/migrations"], &[]).await.failed(3, &["schema auth is not empty"]);
}
