//! The command as people meet it: input, errors and exit statuses.

use nix::sys::signal::Signal;

use crate::support::{Db, IS_WIDE, Process, SMALL_TABLE, WIDEN};

#[tokio::test]
async fn bad_input_gets_one_clear_error_and_its_status() {
    let db = Db::new(SMALL_TABLE).await;
    for verb in ["plan", "apply"] {
        db.run(&[verb, "ALTER TABEL t ADD x int"]).await.failed(1, &["42601", "hint:"]);
        db.run(&[verb, "ALTER TABLE t ALTER n TYPE"]).await.failed(1, &["42601"]);
        db.run(&[verb, "ALTER TABLE missing ALTER n TYPE bigint"]).await.failed(1, &["42P01", "missing", "hint:"]);
        db.run(&[verb, "ALTER TABLE t ALTER missing TYPE bigint"]).await.failed(1, &["42703"]);
        db.run(&[verb, "--file", "/no/such/file.sql"]).await.failed(2, &["/no/such/file.sql"]);
        db.run(&[verb, WIDEN, "--jobs", "0"]).await.failed(2, &["jobs"]);
        db.run(&[verb]).await.failed(2, &["Usage"]);
        Process::spawn(&db.url_as("app_reader"), &[verb, WIDEN], &[]).wait().await.failed(1, &["42501", "hint:"]);
    }
    db.run(&["cutover", "t"]).await.failed(1, &["no transform"]);
    assert!(db.is("to_regnamespace('recast') IS NULL").await);
}

#[tokio::test]
async fn no_output_holds_the_password() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let urls = [
        (format!("postgres://me:s3cret@{closed}/db"), 1),
        (format!("postgres://me@{closed}/db?password=s3cret&pasword=s3cret"), 2),
        (format!("mysql://me:s3cret@{closed}/db"), 2),
        (format!("postgres://me:s3cret/x@{closed}/db"), 2),
        (format!("postgres://me:1#s3cret@{closed}/db"), 1),
        (format!("postgres://me:x@s3cret@{closed}/db"), 1),
        (format!("postgres://me:1/?s3cret=x@{closed}/db"), 2),
        (format!("postgres://me@{closed}/db?password=x&s3cret=y"), 2),
        (format!("postgres://me@{closed}/db?password=x&sslmode=s3cret"), 2),
        (format!("host=127.0.0.1 port={} password=s3cret", closed.port()), 1),
        (format!("host=127.0.0.1 port={} password=x s3cret=y", closed.port()), 2),
    ];
    for (url, status) in urls {
        let ended = Process::spawn(&url, &["status"], &[("RUST_LOG", "trace")]).wait().await;
        ended.failed(status, &["hint:"]);
        let help = Process::spawn(&url, &["apply", "--help"], &[]).wait().await.succeeded();
        assert!(!(ended.out + &ended.err + &help).contains("s3cret"), "{url}");
    }
}

#[tokio::test]
async fn files_as_people_save_them_give_the_same_result() {
    let db = Db::new("").await;
    let script = "\u{feff}/* a /* nested; */ comment */\r\ncreate TABLE Größe (id int);;\r\n-- note;\r\nInsert into Größe VALUES (length($x$;$x$));\r\n\
                  alter table U&\"gr\\00F6\\00DFe\" alter ID type BIGINT -- no semicolon";
    let outcomes = db.spawn(&["apply", "--json", "--file", "-"]).feed(script.as_bytes()).await.json();
    assert_eq!(
        outcomes.as_array().unwrap().iter().map(|outcome| outcome["class"].as_str().unwrap()).collect::<Vec<_>>(),
        ["direct", "direct", "transform"]
    );
    assert_eq!(db.text("SELECT id || ' ' || pg_typeof(id) FROM größe").await, "1 bigint");
}

#[tokio::test]
async fn input_that_cannot_be_run_is_refused_with_its_line() {
    let db = Db::new("").await;
    let inputs: [(&[u8], &str); 4] = [
        (b"CREATE TABLE a ();\n-- caf\xe9", "UTF-8"),
        (b"CREATE TABLE a ();\n\\connect other", "backslash"),
        (b"CREATE TABLE a (n int);\nCOPY a FROM stdin;\n1\n\\.", "COPY"),
        (b"CREATE TABLE a ();\nBEGIN; CREATE TABLE b ()", "COMMIT"),
    ];
    for (input, cause) in inputs {
        db.spawn(&["apply", "--file", "-"]).feed(input).await.failed(3, &[cause, "stdin:2"]);
    }
    db.spawn(&["apply", "--file", "-"]).feed(&vec![b' '; 65 << 20]).await.failed(3, &["64 MB"]);
    assert!(db.is("to_regclass('a') IS NULL").await);
}

#[tokio::test]
async fn a_row_that_does_not_convert_leaves_the_table_as_it_was() {
    let db = Db::new(SMALL_TABLE).await;
    let before = db.dump().await;
    db.run(&["apply", "ALTER TABLE t ALTER note TYPE int USING note::int"]).await.failed(1, &["22P02", "\"row 1\""]);
    assert_eq!(db.dump().await, before);
    assert!(db.is("SELECT state = 'failed' AND error LIKE '%22P02%' FROM recast.transforms").await);
}

#[tokio::test]
async fn ctrl_c_says_how_to_go_on_and_the_same_apply_does() {
    let db = Db::new(SMALL_TABLE).await;
    let apply = db.spawn(&["apply", WIDEN, "--max-rate", "1"]);
    apply.says("copying").await;
    apply.signal(Signal::SIGINT);
    apply.wait().await.failed(130, &["still capturing", "pgrecast resume", "pgrecast cancel"]);
    assert_eq!(db.text("SELECT count(*) FROM recast.locks").await, "0");

    db.run(&["throttle", "t", "--max-rate", "0"]).await.succeeded();
    db.run(&["apply", &WIDEN.to_lowercase()]).await.succeeded();
    assert!(db.is(IS_WIDE).await);
    assert_eq!(db.run(&["status", "--json"]).await.json().as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn simultaneous_first_uses_install_the_catalog_once() {
    let db = Db::new("").await;
    let names: Vec<String> = (0..8).map(|number| format!("lock {number}")).collect();
    let runs: Vec<_> = names.iter().map(|name| db.spawn(&["lock", "run", name, "--", "true"])).collect();
    for run in runs {
        run.wait().await.succeeded();
    }
    assert!(db.is("SELECT count(*) = max(version) FROM recast.schema_history").await);
}

#[tokio::test]
async fn a_newer_catalog_is_refused() {
    let db = Db::new(SMALL_TABLE).await;
    db.client().await.locks().await.map(drop).unwrap();
    db.sql("INSERT INTO recast.schema_history VALUES (9999, 'future', '2030-01-01T00:00:00Z', '1')").await;
    db.run(&["apply", WIDEN]).await.failed(3, &["newer"]);
    db.run(&["status"]).await.failed(3, &["newer"]);
}

#[tokio::test]
async fn uninstall_waits_its_turn_and_then_leaves_no_trace() {
    let db = Db::new(SMALL_TABLE).await;
    let before = db.dump().await;
    let client = db.hold(WIDEN).await;
    db.sql("SELECT recast.guard_rows('t'); CREATE VIEW mine AS SELECT id FROM recast.transforms").await;
    db.run(&["uninstall"]).await.failed(3, &["public.t is ready", "public.mine"]);
    client.cancel("t").await.unwrap();
    db.sql("DROP VIEW mine").await;
    db.run(&["uninstall"]).await.succeeded();
    assert!(db.is("to_regnamespace('recast') IS NULL").await);
    assert_eq!(db.dump().await, before);
}

#[tokio::test]
async fn the_demo_measures_both_ways() {
    let table = Process::spawn("", &["demo", "--rows", "20000"], &[]).wait().await.succeeded();
    for way in ["plain ALTER", "pgrecast"] {
        let row: Vec<_> = table.lines().find(|line| line.starts_with(way)).unwrap().split_whitespace().rev().collect();
        assert_eq!(row[..2], ["0", "0"], "{table}");
        assert!(row[2].parse::<u32>().unwrap() > 0, "{table}");
    }
}

#[tokio::test]
async fn completions_need_no_server() {
    assert!(Process::spawn("", &["completions", "bash"], &[]).wait().await.succeeded().contains("--rebuild-views"));
}
