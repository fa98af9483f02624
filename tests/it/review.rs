//! `plan` as a check on a pull request.

use serde_json::json;

use crate::support::{Db, SMALL_TABLE, folder, path};

const SCRIPT: &str = "CREATE TABLE old (a int);\n\n-- Gone for good.\nDROP TABLE old;\n\
    ALTER TABLE t RENAME note TO remark;\nALTER TABLE t ALTER n TYPE bigint;\nCOMMENT ON TABLE t IS 'drop';\n";

#[tokio::test]
async fn only_the_kinds_named_are_denied_and_each_with_its_line() {
    let db = Db::new(SMALL_TABLE).await;
    let files = folder(&[("a.sql", SCRIPT)]);
    let file = format!("{}/a.sql", path(&files));

    let text = db.run(&["plan", "-f", &file]).await.succeeded();
    assert!(text.contains("drop (loses data") && text.contains("rename (breaks an application"), "{text}");
    let plans = db.run(&["plan", "-f", &file, "--format", "json", "--deny", "dml,blocking"]).await.json();
    let risks: Vec<_> = plans.as_array().unwrap().iter().map(|plan| &plan["risks"]).collect();
    assert_eq!(json!(risks), json!([[], ["drop"], ["rename"], ["retype"], []]));

    let denied = db.run(&["plan", "-f", &file, "--deny", "drop,transform"]).await;
    denied.failed(3, &["a.sql:4 is denied by --deny drop", "a.sql:6 is denied by --deny transform"]);
    assert!(!denied.err.contains("rename"), "{}", denied.err);
    db.run(&["plan", "-f", &file, "--deny", "dorp"]).await.failed(2, &["dorp"]);
}

#[tokio::test]
async fn findings_in_a_folder_name_the_path_and_the_line() {
    let db = Db::new(SMALL_TABLE).await;
    let files =
        folder(&[("1_a,b.sql", "SELECT set_config('a.b', '', true);\nALTER TABLE t\n  DROP note;\nDELETE FROM t")]);
    let check =
        async |format| db.run(&["migrate", path(&files), "--dry-run", "--deny", "drop", "--format", format]).await;

    let github = check("github").await;
    github.failed(3, &[]);
    let file = format!("{}/1_a%2Cb.sql", path(&files));
    let heads: Vec<_> = github.out.lines().map(|line| line.rsplit_once("::").unwrap().0).collect();
    let drop = format!("::error file={file},line=2,title=pgrecast drop");
    assert_eq!(heads, [drop, format!("::warning file={file},line=4,title=pgrecast dml")]);

    let sarif: serde_json::Value = serde_json::from_str(&check("sarif").await.out).unwrap();
    let first = &sarif["runs"][0]["results"][0];
    assert_eq!((&first["ruleId"], &first["level"]), (&json!("drop"), &json!("error")));
    let place = json!({"artifactLocation": {"uri": file}, "region": {"startLine": 2}});
    assert_eq!(first["locations"][0]["physicalLocation"], place);

    db.run(&["migrate", path(&files), "--format", "sarif"]).await.failed(2, &["--dry-run"]);
    assert_eq!(db.text("SELECT count(note) FROM t").await, "1000");
}

#[tokio::test]
async fn a_script_that_cannot_be_planned_is_a_finding_too() {
    let db = Db::new(SMALL_TABLE).await;
    let files = folder(&[("a.sql", "\nALTER TABLE t ALTER missing TYPE bigint;")]);
    let ended = db.run(&["plan", "-f", &format!("{}/a.sql", path(&files)), "--format", "github"]).await;
    assert_ne!(ended.status, Some(0));
    assert!(ended.out.starts_with("::error file=") && ended.out.contains("a.sql,line=2,"), "{}", ended.out);
    assert_eq!(ended.out.lines().count(), 1);
}

#[tokio::test]
async fn each_sarif_result_has_a_location_even_if_no_statement_is_at_fault() {
    let db = Db::new(SMALL_TABLE).await;
    let place = async |arguments: &[&str]| {
        let ended = db.run(&[arguments, &["--format", "sarif"]].concat()).await;
        let log: serde_json::Value = serde_json::from_str(&ended.out).unwrap();
        log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].clone()
    };
    assert_eq!(place(&["plan", "DROP TABLE t"]).await, "command-line");

    let files = folder(&[("V1__a.sql", "CREATE TABLE a ()"), ("V2__b.sql", "CREATE TABLE b ()")]);
    db.run(&["migrate", "--tool", "refinery", path(&files)]).await.succeeded();
    let edited = format!("{}/V2__b.sql", path(&files));
    std::fs::write(&edited, "CREATE TABLE c ()").unwrap();
    assert_eq!(place(&["migrate", "--tool", "refinery", "--dry-run", path(&files)]).await, edited);
}
