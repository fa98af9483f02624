//! Keeps the code that runs for a tenant from changing, further along the search path, what all tenants share.
//!
//! A statement's words do not show what a function or dynamic SQL will find. A transaction is therefore
//! judged by its own locks just before it commits. Code that commits elsewhere must be plain enough to read.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::db::{Database, Session, ask, on_users_path};
use crate::sql::{Ident, Name, Statement, Verb};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Held {
    id: u32,
    is_written: bool,
}

#[derive(Deserialize, PartialEq)]
struct Shared {
    id: u32,
    name: Name,
    has_rows: bool,
    digest: String,
}

#[derive(Deserialize)]
struct Code {
    text: String,
    /// Whether it has a search path of its own, and so finds the same for every tenant.
    has_path: bool,
}

impl Code {
    fn of(text: &str) -> Self {
        Self { text: text.to_owned(), has_path: false }
    }

    /// Whether the text has these words with no schema before them, in its strings too.
    fn spells(&self, words: &str) -> bool {
        let spaced = |text: &str| {
            let text = text.replace('"', "").to_lowercase();
            format!(" {} ", text.replace(|c: char| !c.is_alphanumeric() && c != '_' && c != '.', " "))
        };
        spaced(&self.text).contains(&spaced(words))
    }

    fn means(&self, name: &Name) -> bool {
        self.spells(&name.to_string()) || (self.has_path && self.spells(name.name.as_str()))
    }
}

/// A tenant whose search path leads on to other schemas.
struct Confinement<'a> {
    tenant: &'a Ident,
    path: Vec<Ident>,
    shared: Vec<Ident>,
}

impl<'a> Confinement<'a> {
    async fn of(db: &'a Database, session: &mut Session) -> Result<Option<Self>> {
        let Some(tenant) = db.tenant() else { return Ok(None) };
        let query = format!("SELECT to_jsonb(unnest({}::name[]))", on_users_path("current_schemas(false)"));
        let path: Vec<Ident> = session.json(&query, Value::Null).await?;
        let is_shared =
            |schema: &&Ident| *schema != tenant && schema.as_str() != "recast" && !schema.as_str().starts_with("pg_");
        let shared: Vec<Ident> = path.iter().filter(is_shared).cloned().collect();
        Ok((!shared.is_empty()).then_some(Self { tenant, path, shared }))
    }

    async fn code(&self, session: &mut Session, text: &str, tables: &[u32]) -> Result<Vec<Code>> {
        session
            .json(include_str!("confinement/code.sql"), json!({"text": text, "tables": tables, "path": self.path}))
            .await
    }
}

/// Refuses the open transaction if it has changed a shared object that nothing in it names with its schema.
pub(super) async fn check_effect(db: &Database, session: &mut Session, statements: &[Statement]) -> Result<()> {
    const SHARED: &str = include_str!("confinement/shared.sql");
    const BOUND: &str = include_str!("confinement/bound.sql");
    let Some(confinement) = Confinement::of(db, session).await? else { return Ok(()) };
    let held: Vec<Held> = session.json(include_str!("confinement/held.sql"), Value::Null).await?;
    let ids: Vec<u32> = held.iter().map(|one| one.id).collect();
    let input = json!({"ids": ids, "schemas": confinement.shared});
    // Only another session still sees what this one has dropped.
    let before: Vec<Shared> = committed(db, SHARED, &input).await?;
    if before.is_empty() {
        return Ok(());
    }
    let after: Vec<Shared> = session.json(SHARED, input).await?;
    let text: String = statements.iter().map(|one| format!("{}\n", one.sql)).collect();
    let mut code = confinement.code(session, &text, &ids).await?;
    code.push(Code::of(&text));

    let written: Vec<u32> = held.iter().filter(|one| one.is_written).map(|one| one.id).collect();
    let own = written.iter().copied().filter(|id| before.iter().all(|shared| shared.id != *id));
    let named = before.iter().filter(|shared| code.iter().any(|code| code.means(&shared.name)));
    let meant = json!(own.chain(named.map(|shared| shared.id)).collect::<Vec<_>>());
    let meant: Vec<u32> = [committed(db, BOUND, &meant).await?, session.json(BOUND, meant).await?].concat();
    let is_changed = |shared: &&Shared| (shared.has_rows && written.contains(&shared.id)) || !after.contains(shared);
    let Some(Shared { name, .. }) = before.iter().filter(is_changed).find(|shared| !meant.contains(&shared.id)) else {
        return Ok(());
    };
    let error =
        Error::refused(format!("cannot run for schema {}, where it would change {}", confinement.tenant, name.plain()))
            .with_detail(
                "The search path has led to an object that all schemas share. The transaction was rolled back.",
            )
            .with_hint("If that object is meant, write its name with its schema, also in functions and triggers.");
    Err(statements.iter().fold(error, |error, first| error.at(&first.location)))
}

/// Refuses statements that commit by themselves or in a worker, if the code that they run may find a shared table.
pub(super) async fn check_code(db: &Database, session: &mut Session, statements: &[Statement]) -> Result<()> {
    for statement in statements.iter().filter(|one| !one.is_implied && (one.verb.runs_code() || one.verb.is_dml())) {
        let Some(confinement) = Confinement::of(db, session).await? else { return Ok(()) };
        let is_routine =
            |statement: &&Statement| statement.bare_names().iter().any(|bare| bare.is_made && bare.space == "function");
        // The catalog does not have the routines that these statements make.
        let inline = statements.iter().filter(is_routine).chain((statement.verb == Verb::Do).then_some(statement));
        let mut code: Vec<Code> = inline.map(|one| Code::of(&one.sql)).collect();
        let text = code.iter().fold(statement.sql.clone(), |text, code| text + "\n" + &code.text);
        code.extend(confinement.code(session, &text, &[]).await?.into_iter().filter(|code| !code.has_path));
        if code.is_empty() {
            continue;
        }
        let spells = |word: &str| code.iter().any(|code| code.spells(word));
        let input = json!({"tenant": confinement.tenant, "schemas": confinement.shared});
        let exposed: Vec<(Name, bool)> = session.json(include_str!("confinement/exposed.sql"), input).await?;
        let may_lose_own = spells("drop") || spells("rename");
        let found = exposed.iter().find(|(table, has_own)| (may_lose_own || !has_own) && spells(table.name.as_str()));
        let cause = match found {
            Some((table, _)) => format!("{} may stand for {}", table.name, table.plain()),
            None if spells("execute") && !exposed.is_empty() => "it puts SQL together at run time".to_owned(),
            None => continue,
        };
        return Err(Error::refused(format!("cannot tell that the statement stays in schema {}", confinement.tenant))
            .with_detail(format!("Its effect cannot be checked before it commits, and {cause}."))
            .with_hint("Run it as a transaction of its own with no COMMIT inside, or write its SQL out with each shared table's schema.")
            .at(&statement.location));
    }
    Ok(())
}

/// The rows of a query as all other sessions see them.
async fn committed<T: DeserializeOwned>(db: &Database, sql: &'static str, input: &Value) -> Result<Vec<T>> {
    let query = sqlx::query_scalar(sql).bind(input);
    let rows: Vec<Value> = ask!(db.pool(), |connection| query.fetch_all(connection))?;
    Ok(serde_json::from_value(rows.into())?)
}
