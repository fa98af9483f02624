//! Runs the manual's examples, each page in a database of its own.
//!
//! An `sh` block runs in a shell and an `sql` block in psql. The commands of a `console` block must print what it shows,
//! but for figures, progress and the lines that `...` stands for. A `rust` block must be part of an example, which runs here.

use std::path::Path;

use crate::support::{Db, Process};
use crate::workload;

#[allow(dead_code, reason = "its main function reads the environment")]
#[path = "../../examples/apply.rs"]
mod apply;
#[allow(dead_code, reason = "its main function reads the environment")]
#[path = "../../examples/lock.rs"]
mod lock;

const EXAMPLES: &str = include_str!("../../examples/apply.rs");
const SCHEMA: &str = "
    CREATE TABLE coupons (code text PRIMARY KEY, percent int); CREATE TABLE redemptions (code text REFERENCES coupons);
    INSERT INTO coupons VALUES ('7d0f3c9a-0000-4000-8000-000000000001', 10); INSERT INTO redemptions SELECT code FROM coupons";

async fn shop() -> Db {
    let db = Db::new(SCHEMA).await;
    workload::create(&db.pool, 10_000, false).await.unwrap();
    db.sql(
        "CREATE TABLE customers AS SELECT DISTINCT customer_id AS id, 'customer ' || customer_id AS name FROM orders",
    )
    .await;
    db
}

/// Runs a script in `directory`, with the command on the path, and returns what it prints.
async fn shell(script: &str, directory: &Path, [db, other]: [&Db; 2]) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_pgrecast")).parent().unwrap();
    let mut command = tokio::process::Command::new("sh");
    command
        .args(["-ec", script])
        .current_dir(directory)
        .env("DATABASE_URL", &db.url)
        .env("NEW_DATABASE_URL", &other.url);
    command.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
    Process::start(command).wait().await.succeeded()
}

/// The lines that are the same in every run, without their figures and ids.
fn steady_lines<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let progress = regex::Regex::new(r"\d{4}-\d\d-\d\dT\S+Z ").unwrap();
    let figure = regex::Regex::new(r#"[^\s"]*\d[^\s"]*( [KM]?i?B\b)?"#).unwrap();
    let steady = |line: &str| figure.replace_all(line, "#").split_whitespace().collect::<Vec<_>>().join(" ");
    lines.filter(|line| !progress.is_match(line)).map(steady).filter(|line| !line.is_empty()).collect()
}

/// Runs each command of a `console` block. Its further lines begin with `>`, and its output follows it.
async fn check_console(block: &str, directory: &Path, databases: [&Db; 2]) {
    for part in format!("\n{block}").split("\n$ ").skip(1) {
        let (first, rest) = part.split_once('\n').unwrap_or((part, ""));
        let (further, shown): (Vec<&str>, Vec<&str>) = rest.lines().partition(|line| line.starts_with("> "));
        let command: String = further.iter().fold(first.to_owned(), |all, line| format!("{all}\n{}", &line[2..]));
        let printed = shell(&format!("exec 2>&1; set +e; {command}\ntrue"), directory, databases).await;
        let printed = printed.replace(&databases[0].text("SELECT current_database()::text").await, "shop");
        let (mut shown, mut printed) = (steady_lines(shown.into_iter()), steady_lines(printed.lines()));
        if shown.pop_if(|last| last == "...").is_some() {
            printed.truncate(shown.len());
        }
        assert_eq!(printed, shown, "{command}");
    }
}

#[tokio::test]
async fn every_example_in_the_manual_works() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());

    let (other, mut blocks) = (Db::new("").await, 0);
    for path in pages.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([root.join("README.md")]) {
        let (page, directory, db) =
            (std::fs::read_to_string(&path).unwrap(), tempfile::tempdir().unwrap(), shop().await);
        for (language, block) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
            println!("{}:\n{block}", path.display());
            let _monitor = block.contains("CALL recast.").then(|| Process::spawn(&db.url, &["monitor"], &[]));
            match language {
                // The scripts build the project and run these very tests.
                "sh" if block.starts_with("scripts/") => continue,
                "sh" => drop(shell(block, directory.path(), [&db, &other]).await),
                "sql" => drop(db.psql(&format!("\\set ON_ERROR_STOP on\n{block}")).await.succeeded()),
                "console" => check_console(block, directory.path(), [&db, &other]).await,
                "rust" => assert!(EXAMPLES.replace("\n    ", "\n").contains(block)),
                // scripts/test-frameworks runs the `bash` blocks, which need programs from npm.
                "text" | "bash" => continue,
                other => panic!("no way to run a block of {other:?}"),
            }
            blocks += 1;
        }
    }
    assert!(blocks > 15);
}

#[tokio::test]
async fn the_library_examples_work() {
    let db = shop().await;
    apply::widen_customer_id(&db.pool).await.unwrap();
    lock::archive_orders(&db.pool).await.unwrap();
    assert_eq!(
        db.text("SELECT pg_typeof(customer_id) || ' ' || status FROM orders WHERE id = 2").await,
        "bigint archived"
    );
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (links, mut count) = (regex::Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap(), 0);
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain(["README.md", "CONTRIBUTING.md"].map(|name| root.join(name))) {
        for link in links.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if link[1].is_empty() { page.clone() } else { page.with_file_name("").join(&link[1]) };
            let text = std::fs::read_to_string(&target).unwrap_or_else(|_| panic!("{page:?}: {}", &link[0]));
            let anchor = |heading: &str| heading.to_lowercase().replace(' ', "-").replace(['`', ',', '?', '\''], "");
            let mut anchors = text.lines().filter_map(|line| Some(anchor(line.strip_prefix('#')?.split_once(' ')?.1)));
            assert!(
                link.get(2).is_none_or(|wanted| anchors.any(|one| one == wanted.as_str())),
                "{page:?}: {}",
                &link[0]
            );
            count += 1;
        }
    }
    assert!(count > 50);
}
