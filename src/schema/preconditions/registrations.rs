//! Finds the tables in which somebody keeps a relation's identity. The server records no dependency
//! for such a row, so a swap would leave it pointing at the old relation.

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::{Definition, Obstacle, schemas};
use crate::schema::Scope;

/// Whether the table, with its descendants, is on this server and under 8 MB.
const IS_SMALL: &str = "
    WITH RECURSIVE tree (oid) AS (
        SELECT ($1 #>> '{}')::regclass::oid UNION SELECT inhrelid FROM tree JOIN pg_inherits ON inhparent = oid)
    SELECT to_jsonb(sum(pg_relation_size(oid)) < 8 << 20 AND bool_and(relkind <> 'f')) FROM tree JOIN pg_class USING (oid)";

/// A column that can refer to a relation.
#[derive(Deserialize)]
struct Register {
    table: String,
    /// Gives the OIDs that its rows refer to.
    query: String,
    /// The extension that it belongs to. Without one, it is the application's.
    extension: Option<String>,
    /// Whether the tables that it lists keep their rows where we cannot see them.
    holds_rows: bool,
    /// Whether this role may read all of it.
    is_readable: bool,
}

impl Register {
    async fn of_extensions(session: &mut Session) -> Result<Vec<Self>> {
        Self::find(session, true).await
    }

    async fn of_application(session: &mut Session) -> Result<Vec<Self>> {
        Self::find(session, false).await
    }

    async fn find(session: &mut Session, of_extensions: bool) -> Result<Vec<Self>> {
        let input = json!({"of_extensions": of_extensions, "ours": schemas::expand("^(recast$|@ANY@)")});
        session.json(include_str!("registers.sql"), input).await
    }

    /// The types and names of those of the relations that it lists.
    async fn listed(&self, session: &mut Session, relations: &[u32]) -> Result<Vec<String>> {
        let Self { table, query, .. } = self;
        let sql = format!(
            "SELECT DISTINCT to_jsonb(type || ' ' || identity)
             FROM ({query}) register (listed), pg_identify_object('pg_class'::regclass, listed, 0)
             WHERE $1 @> to_jsonb(listed::oid::bigint)"
        );
        let listed = session.json(&sql, json!(relations)).await;
        listed.map_err(|error| error.noting(&format!("It was reading {table}, which may list the table.")))
    }

    /// The same for an application's table, or `None` if it is hidden or would take a long scan or a wait for a lock.
    async fn listed_at_once(&self, session: &mut Session, relations: &[u32]) -> Result<Option<Vec<String>>> {
        if !self.is_readable {
            return Ok(None);
        }
        let lock = format!("SAVEPOINT register; LOCK {} IN ACCESS SHARE MODE NOWAIT", self.table);
        let is_quick = match session.execute(&lock).await {
            Ok(_) => session.json::<bool>(IS_SMALL, json!(self.table)).await? == [true],
            Err(error) if error.gave_way() => false,
            Err(error) => return Err(error),
        };
        let listed = if is_quick { Some(self.listed(session, relations).await?) } else { None };
        session.undo("register").await.map(|()| listed)
    }

    async fn obstacles(&self, session: &mut Session, relations: &[u32]) -> Result<Vec<Obstacle>> {
        let (register, Some(extension)) = (&self.table, &self.extension) else { return Ok(Vec::new()) };
        if !self.is_readable {
            let cause = format!("cannot be read, and says whether {extension} has registered the table");
            let remedy = "Grant this role USAGE on its schema and SELECT on it, with no row security in the way.";
            return Ok(vec![Obstacle::new(format!("table {register}"), cause, remedy)]);
        }
        let (loss, remedy) = match self.holds_rows {
            true => ("which keeps its rows in other tables", "Run the statement with psql, at a quiet time."),
            false => ("which would lose it when it gets a new OID", "Take it out first, and put it back afterwards."),
        };
        let cause = format!("is registered in {register} with {extension}, {loss}");
        Ok(self.listed(session, relations).await?.into_iter().map(|name| Obstacle::new(name, &cause, remedy)).collect())
    }
}

/// The extensions that have registered a relation which is remade, or which holds the rows at the
/// far end of a foreign key, and the application's tables that name a relation which is remade.
pub(super) async fn obstacles(session: &mut Session, scope: &Scope, source: &Definition) -> Result<Vec<Obstacle>> {
    let remade: Vec<u32> = scope.tables.iter().copied().chain(source.remade_relations()).collect();
    let touched: Vec<u32> = remade.iter().chain(&scope.neighbours).copied().collect();
    let mut obstacles = Vec::new();
    for register in Register::of_extensions(session).await? {
        obstacles.extend(register.obstacles(session, if register.holds_rows { &touched } else { &remade }).await?);
    }
    obstacles.extend(stored_identities(session, &remade).await?);
    Ok(obstacles)
}

/// The extensions that keep the rows of any of the tables, so that neither its size nor a
/// rehearsal tells what a statement will do.
pub(crate) async fn rows_elsewhere(session: &mut Session, tables: &[u32]) -> Result<Vec<Obstacle>> {
    let mut obstacles = Vec::new();
    for register in Register::of_extensions(session).await?.iter().filter(|register| register.holds_rows) {
        obstacles.extend(register.obstacles(session, tables).await?);
    }
    Ok(obstacles)
}

/// The extensions and the application's tables that are seen to have registered any of the indexes. Few list indexes, so one that hides its list is no obstacle.
pub(crate) async fn registered_indexes(session: &mut Session, indexes: &[u32]) -> Result<Vec<Obstacle>> {
    let mut obstacles = Vec::new();
    for register in Register::of_extensions(session).await?.iter().filter(|register| register.is_readable) {
        obstacles.extend(register.obstacles(session, indexes).await?);
    }
    obstacles.extend(stored_identities(session, indexes).await?);
    Ok(obstacles)
}

/// The relations whose OIDs are seen in one of the application's tables, where they would go stale.
async fn stored_identities(session: &mut Session, relations: &[u32]) -> Result<Vec<Obstacle>> {
    let mut obstacles = Vec::new();
    for register in Register::of_application(session).await? {
        let cause =
            format!("is named by a regclass value in {}, which would not follow it to its new OID", register.table);
        let remedy = "Store its name as text, or take the value out first and put it back afterwards.";
        let names = register.listed_at_once(session, relations).await?.unwrap_or_default();
        obstacles.extend(names.into_iter().map(|name| Obstacle::new(name, &cause, remedy)));
    }
    Ok(obstacles)
}

/// A note for each of the application's tables that has `regclass` values and cannot be read at once.
/// It must run in a transaction.
pub(crate) async fn unread_identities(session: &mut Session, relations: &[u32]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for register in Register::of_application(session).await? {
        if register.listed_at_once(session, relations).await?.is_none() {
            notes.push(format!(
                "Table {} may hold regclass values for the table or its indexes. \
                 The change gives them new OIDs, so set the values again afterwards.",
                register.table
            ));
        }
    }
    notes.dedup();
    Ok(notes)
}
