//! Finds the schemas or the databases that a pattern names.

use glob::Pattern;
use serde_json::json;

use crate::db::{Database, Site};
use crate::model::schemas;
use crate::sql::Ident;
use crate::{Error, Result};

const SCHEMAS: &str = "
    SELECT to_jsonb(nspname) FROM pg_namespace n
    WHERE nspname !~ '^(pg_|information_schema$|recast$|@ANY@|@REHEARSAL@)'
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_namespace'::regclass AND objid = n.oid AND deptype = 'e')";
const DATABASES: &str = "SELECT to_jsonb(datname) FROM pg_database WHERE datallowconn AND NOT datistemplate";

pub(super) async fn schemas(db: &Database, pattern: &str) -> Result<Vec<Site>> {
    let names = matching(db, "schema", &schemas::expand(SCHEMAS), pattern).await?;
    Ok(names.into_iter().map(|name| Site::schema(db, &Ident::new(name))).collect())
}

pub(super) async fn databases(db: &Database, pattern: &str) -> Result<Vec<Site>> {
    let names = matching(db, "database", DATABASES, pattern).await?;
    Ok(names.into_iter().map(|name| Site::database(db, name)).collect())
}

/// In the order in which a person would count them, with `tenant_9` before `tenant_10`.
async fn matching(db: &Database, kind: &str, query: &str, pattern: &str) -> Result<Vec<String>> {
    let mut names: Vec<String> = db.session().await?.json(query, json!(null)).await?;
    let glob = Pattern::new(pattern)
        .map_err(|error| Error::usage(format!("cannot read the pattern \"{pattern}\": {}", error.msg)))?;
    names.retain(|name| glob.matches(name));
    if names.is_empty() {
        return Err(Error::usage(format!("no {kind} matches \"{pattern}\""))
            .with_hint("The pattern takes *, ? and [a-z], and tells upper from lower case. Quote it for the shell."));
    }
    names.sort_by_cached_key(|name| {
        (name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(), name.len(), name.clone())
    });
    Ok(names)
}
