//! A statement gets one answer, alone, in a block, in a file and in a dry run.

use crate::support::{Db, Ended, IS_WIDE, SMALL_TABLE, WIDEN, folder, path};

/// What `plan` says of the text as a script, and what a dry run says of it as a file.
async fn planned(db: &Db, text: &str) -> [Ended; 2] {
    let files = folder(&[("1_x.sql", text)]);
    [
        db.run(&["plan", "--assume-large", text]).await,
        db.run(&["migrate", path(&files), "--assume-large", "--dry-run"]).await,
    ]
}

#[tokio::test]
async fn a_plan_fails_where_the_schema_alone_fails_the_run() {
    let db = Db::new(SMALL_TABLE).await;
    for (text, sqlstate) in [
        ("CREATE TABLE t (id int)", "42P07"),
        ("CREATE TABLE u (id int REFERENCES nowhere)", "42P01"),
        ("DROP TABLE nowhere", "42P01"),
        ("CREATE VIEW v AS SELECT nn FROM t", "42703"),
        ("UPDATE t SET nn = 1", "42703"),
        ("ALTER TABLE t RENAME n TO m; DELETE FROM t WHERE id = 1 AND n = 1", "42703"),
        ("CREATE TYPE e AS ENUM (); CREATE TYPE e AS ENUM ()", "42710"),
        ("TRUNCATE t, nowhere", "42P01"),
        ("GRANT SELECT ON t TO nobody_at_all", "42704"),
        ("ALTER TABLE t RENAME n TO m; COMMENT ON COLUMN public.t.n IS 'x'", "42703"),
        ("ALTER TABLE t DROP CONSTRAINT nothing", "42704"),
        ("ALTER TYPE nothing ADD VALUE 'a'", "42704"),
        ("DROP FUNCTION nothing()", "42883"),
        ("DROP VIEW t", "42809"),
        ("CREATE TABLE u (a nothing)", "42704"),
        ("CREATE TABLE nowhere.u ()", "3F000"),
        ("CREATE TRIGGER g AFTER INSERT ON t EXECUTE FUNCTION nothing()", "42883"),
        ("CREATE SCHEMA public", "42P06"),
        ("CREATE VIEW v AS SELECT n FROM t; ALTER TABLE t DROP n", "2BP01"),
    ] {
        planned(&db, text).await.iter().for_each(|ended| ended.failed(1, &[sqlstate]));
    }
}

#[tokio::test]
async fn a_plan_passes_what_depends_on_earlier_statements() {
    let views = "CREATE VIEW low AS SELECT id FROM t; CREATE MATERIALIZED VIEW middle AS TABLE low; CREATE VIEW high AS TABLE middle";
    let db = Db::new(&format!("{SMALL_TABLE} {views}")).await;
    for text in [
        "DROP VIEW low CASCADE; CREATE VIEW high AS SELECT 1",
        "CREATE SEQUENCE public.s; CREATE TABLE public.u (id int DEFAULT nextval('public.s'::regclass));
         INSERT INTO public.u VALUES (nextval('s')); SELECT setval('public.s', max(public.u.id)) FROM public.u",
        "CREATE SEQUENCE s; ALTER TABLE t ADD no bigint DEFAULT nextval('s')",
        "CREATE TABLE u (id int); CREATE FUNCTION f(x public.u.id%TYPE) RETURNS SETOF public.u LANGUAGE sql AS 'TABLE u'",
        "DO 'BEGIN CREATE TABLE u (id int); END'; INSERT INTO u VALUES (1); CREATE VIEW v AS TABLE u",
        "CREATE TABLE public.u (id serial); CREATE INDEX i ON u (id); COMMENT ON INDEX public.i IS 'x';
         GRANT ALL ON public.u, u_id_seq, t TO PUBLIC; CREATE TABLE w (whole public.u); TRUNCATE u, t",
        "CREATE TYPE e AS ENUM (); COMMENT ON TYPE e IS 'x'; DROP TYPE IF EXISTS other; DROP TYPE e",
        "CREATE TEMP TABLE ids (id int); INSERT INTO ids VALUES (1); DROP TABLE ids",
        "CREATE SCHEMA a; CREATE TABLE a.u (id int); SET search_path = a; INSERT INTO u VALUES (1); CREATE VIEW v AS TABLE u",
    ] {
        for ended in planned(&db, text).await {
            assert_eq!(ended.status, Some(0), "{text}\n{ended:?}");
        }
    }
}

#[tokio::test]
async fn a_dry_run_forgets_a_files_settings_where_the_run_does() {
    let db = Db::new(&format!("{SMALL_TABLE} CREATE SCHEMA other")).await;
    let files = folder(&[("1_a.sql", "SET search_path = other, pg_catalog; SELECT 1"), ("2_b.sql", WIDEN)]);
    db.run(&["migrate", path(&files), "--dry-run"]).await.succeeded();
}

#[tokio::test]
async fn a_plan_has_the_same_notes_and_locks_on_every_route() {
    let db = Db::new(&format!(
        "{SMALL_TABLE} CREATE TABLE notes (id int REFERENCES t); CREATE VIEW recent AS SELECT n FROM t"
    ))
    .await;
    for (text, expected) in [
        ("ALTER TABLE t ALTER id TYPE bigint", "still runs out of values"),
        ("DROP TABLE notes", "ACCESS EXCLUSIVE on public.t,"),
        ("ALTER TABLE notes DROP CONSTRAINT notes_id_fkey", "ACCESS EXCLUSIVE on public.t,"),
        ("DROP TABLE t CASCADE", "drops constraint notes_id_fkey on table public.notes, view public.recent."),
        ("ALTER TABLE t DROP n CASCADE", "CASCADE also drops view public.recent."),
    ] {
        for ended in planned(&db, text).await {
            assert!(ended.out.contains(expected), "{text}\n{ended:?}");
        }
    }
}

#[tokio::test]
async fn a_namesake_in_another_schema_does_not_make_a_view_new() {
    let db = Db::new(
        "CREATE SCHEMA archive; CREATE MATERIALIZED VIEW report AS SELECT 1 AS id; CREATE UNIQUE INDEX ON report (id)",
    )
    .await;
    let script = "CREATE TABLE archive.report (id int); REFRESH MATERIALIZED VIEW public.report";
    assert_eq!(db.run(&["plan", "--json", script]).await.json()[1]["class"], "online");
}

#[tokio::test]
async fn what_is_denied_does_not_run() {
    let db = Db::new(SMALL_TABLE).await;
    let script = format!("{WIDEN}; ALTER TABLE t DROP note");
    let files = folder(&[("1_x.sql", &script)]);
    for command in [["apply", &script], ["migrate", path(&files)]] {
        db.run(&[&command[..], &["--deny", "drop"]].concat()).await.failed(3, &["denied by --deny drop"]);
    }
    assert!(!db.is(IS_WIDE).await);
    let late = "DO 'BEGIN ALTER TABLE t ADD z int; END'; ALTER TABLE t ALTER z TYPE bigint";
    db.run(&["apply", late, "--deny", "transform"]).await.failed(1, &["denied by --deny transform"]);
    db.run(&["migrate", path(&files), "--deny", "rename"]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
}

#[tokio::test]
async fn a_column_may_be_named_like_a_keyword() {
    let db = Db::new("CREATE TABLE t (rename serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES").await;
    db.run(&["widen", "t.rename"]).await.succeeded();
    assert_eq!(db.text("SELECT pg_typeof(rename) FROM t").await, "bigint");
}
