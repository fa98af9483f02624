//! Finds out beforehand whether an event trigger rejects the DDL that an online change needs.
//!
//! Only running a trigger tells what it does. So a miniature of the change is made and cleaned up,
//! under names like the real ones, and then rolled back.

use serde_json::json;
use uuid::Uuid;

use crate::Result;
use crate::db::Session;
use crate::model::{Obstacle, schemas};
use crate::sql::{Ident, list};

const REMEDY: &str =
    "Let it pass objects whose schema or name begins with recast, or disable it until the change has ended.";

/// What a change does beyond the user's statement.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Needs {
    /// Makes a schema and a table, as every rehearsal does.
    Rehearsal,
    Transform,
    /// Builds an index under a working name, which a failure must drop.
    Index,
    /// Adds a constraint that it, or a failure, drops again.
    Constraint,
}

/// The event triggers that are on. With a command's tag, only those that fire for it.
pub(crate) async fn names(session: &mut Session, tag: Option<&str>) -> Result<Vec<String>> {
    const SQL: &str = "
        SELECT to_jsonb(quote_ident(evtname)) FROM pg_event_trigger
        WHERE evtenabled <> 'D' AND evtevent <> 'login' AND evtname <> 'citus_cascade_to_partition'
          AND coalesce($1 #>> '{}' = ANY (evttags), true) ORDER BY evtname";
    session.json(SQL, json!(tag)).await
}

/// Must run in a transaction. `table` is the name of the table that changes.
pub(crate) async fn rejections(session: &mut Session, needs: Needs, table: &Ident) -> Result<Option<Obstacle>> {
    // A role that may not make a schema is told so by the rehearsal.
    let may_create = "SELECT has_database_privilege(current_database(), 'CREATE')";
    if names(session, None).await?.is_empty() || !session.scalar::<bool>(may_create).await? {
        return Ok(None);
    }
    session.execute("SAVEPOINT miniature").await?;
    for (tag, sql) in miniature(needs, table) {
        let Err(error) = session.execute(&sql).await else { continue };
        session.undo("miniature").await?;
        if error.is_transient() {
            return Err(error);
        }
        let triggers = names(session, Some(tag)).await?;
        let cause = format!("rejects {tag}, which an online change needs: {}", error.message());
        let obstacle = Obstacle::new(format!("event trigger {}", list(&triggers)), cause, REMEDY);
        return Ok((!triggers.is_empty()).then_some(obstacle));
    }
    session.undo("miniature").await.map(|()| None)
}

/// Each statement with its command's tag.
fn miniature(needs: Needs, table: &Ident) -> Vec<(&'static str, String)> {
    let own = schemas::workspace(Uuid::new_v4()).as_str().to_owned();
    let function = format!("{own}.append() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN END'");
    let mut statements = vec![
        ("CREATE SCHEMA", format!("CREATE SCHEMA {own}")),
        ("CREATE TABLE", format!("CREATE TABLE {own}.{table} (k0 int)")),
    ];
    statements.extend(match needs {
        Needs::Rehearsal => Vec::new(),
        Needs::Index => vec![
            ("CREATE INDEX", format!("CREATE INDEX recast_1 ON {own}.{table} (k0)")),
            ("ALTER INDEX", format!("ALTER INDEX {own}.recast_1 RENAME TO recast_2")),
            ("DROP INDEX", format!("DROP INDEX {own}.recast_2")),
        ],
        Needs::Constraint => vec![
            ("ALTER TABLE", format!("ALTER TABLE {own}.{table} ADD CONSTRAINT recast_1 CHECK (true) NOT VALID")),
            ("ALTER TABLE", format!("ALTER TABLE {own}.{table} DROP CONSTRAINT recast_1")),
        ],
        Needs::Transform => vec![
            ("CREATE SCHEMA", format!("CREATE SCHEMA {own}_old_0")),
            ("CREATE TABLE AS", format!("CREATE UNLOGGED TABLE {own}.recast_sentinel AS SELECT")),
            ("CREATE INDEX", format!("CREATE INDEX ON {own}.{table} (k0)")),
            ("CREATE FUNCTION", format!("CREATE FUNCTION {function}")),
            ("GRANT", format!("GRANT USAGE ON SCHEMA {own} TO PUBLIC")),
            ("REVOKE", format!("REVOKE ALL ON SCHEMA {own} FROM PUBLIC")),
            (
                "CREATE TRIGGER",
                format!("CREATE TRIGGER {own} AFTER INSERT ON {own}.{table} EXECUTE FUNCTION {own}.append()"),
            ),
            ("DROP TRIGGER", format!("DROP TRIGGER {own} ON {own}.{table}")),
            ("ALTER TABLE", format!("ALTER TABLE {own}.{table} SET SCHEMA {own}_old_0")),
            ("DROP TABLE", format!("DROP TABLE {own}_old_0.{table}")),
            ("DROP SCHEMA", format!("DROP SCHEMA {own}_old_0, {own} CASCADE")),
        ],
    });
    statements
}
