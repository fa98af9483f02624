//! Runs each file in `tests/cases` twice, as plain DDL and through pgrecast, and compares the databases.
//!
//! `tests/cases/README.md` gives the format. `CASE=part-of-a-name` runs only some.

use std::collections::HashMap;

use crate::support::{Db, Ended, Process, first_difference};

struct Case {
    headers: HashMap<String, String>,
    sections: HashMap<String, String>,
}

impl Case {
    fn parse(text: &str) -> Self {
        let mut parts = text.split("\n-- [");
        let headers = parts.next().unwrap().lines().filter_map(|line| line.strip_prefix("-- ")?.split_once(": "));
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        Self {
            headers: headers.map(owned).collect(),
            sections: parts.filter_map(|part| part.split_once(']')).map(owned).collect(),
        }
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    fn sql(&self, section: &str) -> String {
        self.sections.get(section).map_or("", String::as_str).to_owned() + "\n"
    }

    fn role(&self) -> &str {
        self.headers.get("role").map_or("postgres", String::as_str)
    }

    /// The script that a person would run by hand, which is the change itself unless the case gives another.
    fn plain(&self) -> String {
        let role = if self.role() == "postgres" { "NONE" } else { self.role() };
        format!(
            "\\set ON_ERROR_STOP on\nSET ROLE {role};{}",
            self.sql(if self.sections.contains_key("plain") { "plain" } else { "change" })
        )
    }
}

/// The schema, every row, and every sequence's position.
async fn snapshot(db: &Db, case: &Case) -> String {
    let queries = format!(
        "SELECT format('SELECT %L', c.oid::regclass), CASE c.relkind
             WHEN 'S' THEN format('SELECT last_value, is_called FROM %s WHERE {}', c.oid::regclass)
             ELSE format('SELECT ROW(%s)::text COLLATE \"C\" FROM ONLY %s ORDER BY 1',
                 (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
                  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND strpos('{}', c.relname || '.' || attname) = 0),
                 c.oid::regclass) END
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE c.relkind IN ('r', 'm', 'S') AND c.relispopulated AND n.nspname !~ '^(pg_|information_schema$|recast$)'
         ORDER BY n.nspname, c.relname \\gexec
         SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid ORDER BY 1;",
        case.header("unordered").is_empty(),
        case.header("unordered")
    );
    db.dump().await + &db.psql(&format!("\\set ON_ERROR_STOP on\n{queries}")).await.succeeded()
}

async fn write(db: &Db, case: &Case) {
    db.psql(&format!("\\set ON_ERROR_STOP on\n{}", case.sql("writes"))).await.succeeded();
}

/// Makes the change with the writes in flight where they can be.
async fn drive(db: &Db, case: &Case) -> Result<Ended, String> {
    let pgrecast = async |verb: &[&str]| {
        let arguments: Vec<&str> =
            verb.iter().copied().chain(case.header("flags").split_whitespace()).chain(["--file", "-"]).collect();
        Process::spawn(&db.url_as(case.role()), &arguments, &[]).feed(case.sql("change").as_bytes()).await
    };
    let plan = pgrecast(&["plan", "--json"]).await;
    let has = |class: &&str| plan.out.contains(&format!("\"class\": \"{class}\""));
    let (class, expected) =
        (["blocking", "transform", "online", "direct"].into_iter().find(has), case.header("expect"));
    let may_copy = expected == "online" && case.header("copy") != "never";
    if plan.status == Some(0)
        && expected != "error"
        && class != Some(expected)
        && !(may_copy && class == Some("transform"))
    {
        return Err(format!("classified as {class:?}"));
    }
    if plan.status != Some(0) || class != Some("transform") || case.header("hold") == "never" {
        write(db, case).await;
        let applied = pgrecast(&["apply"]).await;
        return if plan.status == Some(0) || plan.status == applied.status {
            Ok(applied)
        } else {
            Err(format!("plan alone said: {}", plan.err))
        };
    }
    let held = pgrecast(&["apply", "--hold"]).await;
    write(db, case).await;
    if held.status != Some(0) {
        return Ok(held);
    }
    let id = db.text("SELECT id FROM recast.transforms WHERE state = 'ready'").await;
    Ok(Process::spawn(&db.url_as(case.role()), &["cutover", &id], &[]).wait().await)
}

async fn judge(case: &Case) -> Result<(), String> {
    let (plain, actual) = (Db::new("").await, Db::new("").await);
    if plain.is(&format!("current_setting('server_version_num')::int / 10000 < 0{}", case.header("since"))).await {
        return Ok(());
    }
    for db in [&plain, &actual] {
        let name = db.text("current_database()").await;
        db.psql(&format!("\\set ON_ERROR_STOP on\n{}", case.sql("setup").replace(":DBNAME", &name))).await.succeeded();
    }
    write(&plain, case).await;
    let ended = drive(&actual, case).await?;
    let refusal =
        case.headers.get("refusal").is_some_and(|cause| ended.err.to_lowercase().contains(&cause.to_lowercase()));
    match (case.header("expect"), ended.status) {
        ("error", Some(1)) => {
            let rejection = plain.psql(&case.plain()).await.err;
            let sqlstate = rejection.split("ERROR:").nth(1).ok_or("plain DDL accepts it")?.trim();
            ended.err.contains(sqlstate).then_some(()).ok_or(format!("no {sqlstate} in: {}", ended.err))?;
        }
        (_, Some(3)) if refusal => {}
        (expected, Some(0)) if expected != "error" => drop(plain.psql(&case.plain()).await.succeeded()),
        (_, status) => return Err(format!("exit status {status:?}: {}", ended.err)),
    }
    let after = async |db: &Db| {
        let state = snapshot(db, case).await;
        let Ended { out, err, .. } = db.psql(&case.sql("after")).await;
        state + &out + &err.lines().filter(|line| line.contains("ERROR")).collect::<String>()
    };
    first_difference(&after(&plain).await, &after(&actual).await).map_or(Ok(()), Err)
}

async fn run_group(group: &str) {
    let _server = Db::new("").await;
    let only = std::env::var("CASE").unwrap_or_default();
    let (mut cases, mut failures) = (0, Vec::new());
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap().map(Result::unwrap) {
        let (name, case) =
            (entry.file_name().into_string().unwrap(), Case::parse(&std::fs::read_to_string(entry.path()).unwrap()));
        cases += usize::from(case.header("group") == group);
        if case.header("group") == group && name.contains(&only) {
            println!("{name}");
            failures.extend(judge(&case).await.err().map(|failure| format!("{name}: {failure}")));
        }
    }
    assert!(cases > 0 && failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn rows_end_up_as_after_plain_ddl() {
    run_group("rows").await;
}

#[tokio::test]
async fn keyless_tables_end_up_as_after_plain_ddl() {
    run_group("keyless").await;
}

#[tokio::test]
async fn dependent_objects_end_up_as_after_plain_ddl() {
    run_group("objects").await;
}

#[tokio::test]
async fn partitions_end_up_as_after_plain_ddl() {
    run_group("partitions").await;
}

#[tokio::test]
async fn recipes_end_up_as_after_plain_ddl() {
    run_group("recipes").await;
}

#[tokio::test]
async fn what_lies_outside_the_table_ends_up_as_after_plain_ddl() {
    run_group("borders").await;
}
