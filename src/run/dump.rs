//! Fills a clone, by `pg_dump` and `pg_restore`. Both connect through the endpoint, and so need no password of the user's.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;
use sqlx::types::Json;
use uuid::Uuid;

use super::Shared;
use super::backend::Backend;
use crate::db::Target;
use crate::model::schemas;
use crate::sql::{Literal, Name, list};
use crate::{Error, Result};

/// The kinds of entry in a dump that a clone gets, by their first words. None of them acts by itself, as a subscription
/// or an event trigger would, or holds a login to another server.
const RESTORED: [&str; 31] = [
    "ACCESS METHOD",
    "ACL",
    "DEFAULT ACL",
    "AGGREGATE",
    "CAST",
    "CHECK CONSTRAINT",
    "COLLATION",
    "COMMENT",
    "CONSTRAINT",
    "DEFAULT",
    "DOMAIN",
    "EXTENSION",
    "FK CONSTRAINT",
    "FUNCTION",
    "INDEX",
    "MATERIALIZED VIEW",
    "OPERATOR",
    "POLICY",
    "PROCEDURE",
    "RULE",
    "SCHEMA",
    "SEQUENCE",
    "SHELL TYPE",
    "STATISTICS",
    "TABLE",
    "TEXT SEARCH",
    "TRIGGER",
    "TYPE",
    "VIEW",
    "FOREIGN TABLE",
    "SERVER",
];

/// The kinds of object that a clone lacks, although their entries or their comments begin like those above.
const LEFT_OUT: [&str; 7] = [
    "COMMENT - EVENT TRIGGER",
    "COMMENT - EXTENSION",
    "COMMENT - PUBLICATION",
    "COMMENT - SCHEMA public",
    "COMMENT - SUBSCRIPTION",
    "MATERIALIZED VIEW DATA",
    "STATISTICS DATA",
];

/// Such a sequence starts afresh on the clone, where its values would collide with its table's rows.
const WITH_UNREADABLE_SEQUENCE: &str = "
    SELECT to_json(ARRAY(
        SELECT refobjid::bigint FROM pg_sequence JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, seqrelid)
        WHERE refclassid = classid AND deptype IN ('a', 'i') AND NOT has_table_privilege(seqrelid, 'SELECT')))";

#[derive(Deserialize)]
struct Contents {
    /// The tables that come without their rows, and those that this role may not read at all.
    hollow: Vec<Name>,
    unreadable: Vec<Name>,
    /// Those that the server does not trust, and that no object needs. They could call out.
    spare_extensions: Vec<String>,
    /// What the database gives each session of this role, which the clone would not.
    settings: Vec<(String, String)>,
}

/// A query for some tables and all whose rows may refer to theirs, as JSON.
pub(super) fn with_referrers(tables: &[u32]) -> String {
    include_str!("referrers.sql").replace("@TABLES@", &list(tables))
}

/// Returns the clone's hollow tables, and whether its objects have their real owners and grants.
/// That is tried only if it `shares_roles` with the real database.
pub(super) async fn copy(shared: &Shared, clone: &Target, shares_roles: bool) -> Result<(BTreeSet<u32>, bool)> {
    let mut big = shared.sizes(true).await?.big.clone();
    let contents = {
        let mut session = shared.keeper.lock().await;
        big.extend(session.scalar::<Json<Vec<u32>>>(WITH_UNREADABLE_SEQUENCE).await?.0);
        let Json(hollow): Json<Vec<u32>> = session.scalar(&with_referrers(&big)).await?;
        session.json::<Contents>(include_str!("contents.sql"), json!(hollow)).await?.pop()
    };
    let Contents { hollow, unreadable, spare_extensions, settings } = contents.ok_or_else(|| failed("no answer"))?;
    let folder = tempfile::Builder::new().prefix("pgrecast-").tempdir().map_err(failed)?;
    let (archive, chosen) = (folder.path().join("archive"), folder.path().join("list"));
    let path = |path: &Path| path.to_string_lossy().into_owned();

    let mut arguments = Vec::from(
        [
            "--format=custom",
            "--compress=0",
            "--no-sync",
            "--lock-wait-timeout=30s",
            "--no-blobs",
            "--exclude-schema=recast",
        ]
        .map(String::from),
    );
    arguments.push(format!("--exclude-schema=recast_{}*", "[0-9a-f]".repeat(12)));
    // A sequence comes with the table that owns it, even if it is excluded.
    arguments.extend(hollow.iter().chain(&unreadable).map(|table| format!("--exclude-table-data={table}")));
    arguments.extend(unreadable.iter().map(|table| format!("--exclude-table={table}")));
    arguments.push(format!("--file={}", path(&archive)));
    run(shared, shared.db.target(), "pg_dump", &arguments).await?;

    let entries = run(shared, clone, "pg_restore", &["--list".to_owned(), path(&archive)]).await?;
    let ours = regex::Regex::new(&schemas::expand(" ~?@ANY@")).map_err(failed)?;
    let entries =
        entries.lines().filter(|entry| is_restored(entry, &spare_extensions) && !ours.is_match(entry)).join("\n");
    tokio::fs::write(&chosen, entries).await.map_err(failed)?;
    let restore = async |options: &[&str]| {
        let options =
            ["--single-transaction", "--no-tablespaces"].iter().chain(options).map(|option| option.to_string());
        let files = [format!("--dbname={}", clone.database()), format!("--use-list={}", path(&chosen)), path(&archive)];
        run(shared, clone, "pg_restore", &Vec::from_iter(options.chain(files))).await
    };
    // The login may not be able to give an object to its owner.
    let has_rights = shares_roles && restore(&[]).await.is_ok();
    if !has_rights {
        restore(&["--no-owner", "--no-acl"]).await?;
    }

    let (mut session, _) = Backend::open(clone).await?;
    for (name, value) in settings {
        session
            .execute(&format!("SELECT pg_catalog.set_config({}, {}, false)", Literal(&name), Literal(&value)))
            .await?;
        session.execute(&format!("ALTER DATABASE {} SET {name} FROM CURRENT", clone.database())).await?;
    }
    let names = list(hollow.iter().map(|table| Literal(&table.to_string()).to_string()));
    let hollow = format!(
        "SELECT to_json(array_remove(ARRAY(SELECT to_regclass(unnest(ARRAY[{names}]::text[]))::oid::bigint), NULL))"
    );
    Ok((session.json(&hollow).await?, has_rights))
}

/// An entry reads as in `215; 1259 16385 TABLE public orders postgres`.
fn is_restored(entry: &str, spare_extensions: &[String]) -> bool {
    let what = entry.splitn(4, ' ').nth(3).filter(|_| !entry.starts_with(';')).unwrap_or_default();
    let begins = |kind: &&str| what.strip_prefix(kind).is_some_and(|rest| rest.starts_with(' '));
    RESTORED.iter().any(begins)
        && !LEFT_OUT.iter().any(begins)
        && !spare_extensions.iter().any(|name| begins(&&*format!("EXTENSION - {name}")))
}

async fn run(shared: &Shared, target: &Target, program: &str, arguments: &[String]) -> Result<String> {
    let password = Uuid::new_v4().simple().to_string();
    shared.passages.lock().insert(password.clone(), target.clone());
    let beside_server = crate::sandbox::programs().map(|folder| folder.join(program)).ok().filter(|path| path.exists());
    let mut command = tokio::process::Command::new(beside_server.unwrap_or(program.into()));
    super::aim(&mut command, target, shared.port, &password);
    let output = command.args(arguments).stdin(std::process::Stdio::null()).kill_on_drop(true).output().await;
    shared.passages.lock().remove(&password);
    let output = output.map_err(|error| failed(format!("{program} could not be run: {error}")))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(failed(String::from_utf8_lossy(&output.stderr).trim())),
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::refused("cannot make a clone of the schema, on which to rehearse the transaction")
        .with_detail(cause.to_string())
        .with_hint("It takes pg_dump and pg_restore of the server's version or a later one, on the PATH or in PG_BIN. If this role may not create all that the schema has, pass --scratch-url with a role that may.")
}
