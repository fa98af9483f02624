//! Finds the tables in which somebody keeps a table's identity. The server records no dependency
//! for such a row, so a swap would leave it pointing at the old table.

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::{Obstacle, schemas};
use crate::schema::Scope;
use crate::sql::list;

/// A column that can refer to a table.
#[derive(Deserialize)]
pub(super) struct Register {
    pub table: String,
    /// Gives the OIDs that a row refers to, as an array.
    oids: String,
    /// The extension that it belongs to. Without one, it is the application's.
    extension: Option<String>,
    /// Whether the tables that it lists keep their rows where we cannot see them.
    holds_rows: bool,
    /// Whether this role may read all of it, and can do so at once.
    is_readable: bool,
}

impl Register {
    async fn of_extensions(session: &mut Session) -> Result<Vec<Self>> {
        Self::find(session, true).await
    }

    pub(super) async fn of_application(session: &mut Session) -> Result<Vec<Self>> {
        Self::find(session, false).await
    }

    async fn find(session: &mut Session, of_extensions: bool) -> Result<Vec<Self>> {
        let input = json!({"of_extensions": of_extensions, "ours": schemas::expand("^(recast$|@ANY@)")});
        session.json(include_str!("registers.sql"), input).await
    }

    /// The names of those of the tables that it lists, or `None` if it cannot be read.
    pub(super) async fn listed(&self, session: &mut Session, tables: &[u32]) -> Result<Option<Vec<String>>> {
        if !self.is_readable {
            return Ok(None);
        }
        let Self { table, oids, .. } = self;
        let sql = format!(
            "SELECT DISTINCT to_jsonb((pg_identify_object('pg_class'::regclass, listed, 0)).identity)
             FROM {table} register, unnest({oids}) listed WHERE $1 @> to_jsonb(listed::bigint)"
        );
        session.json(&sql, json!(tables)).await.map(Some)
    }

    async fn obstacle(&self, session: &mut Session, tables: &[u32]) -> Result<Option<Obstacle>> {
        let (register, Some(extension)) = (&self.table, &self.extension) else { return Ok(None) };
        let (cause, remedy) = match self.holds_rows {
            true => ("which keeps its rows in other tables", "Run the statement as written, at a quiet time."),
            false => ("which would lose it at the swap", "Take it out first, and put it back afterwards."),
        };
        Ok(match self.listed(session, tables).await? {
            Some(names) if names.is_empty() => None,
            Some(names) => Some(Obstacle::new(
                format!("table {}", list(names)),
                format!("is registered in {register} with {extension}, {cause}"),
                remedy,
            )),
            None => Some(Obstacle::new(
                format!("table {register}"),
                format!("cannot be read, and says whether {extension} has registered the table"),
                "Grant this role SELECT on it, and USAGE on its schema.",
            )),
        })
    }
}

/// The extensions that have registered a table which is remade, or which holds the rows at the
/// far end of a foreign key.
pub(super) async fn obstacles(session: &mut Session, scope: &Scope) -> Result<Vec<Obstacle>> {
    let remade: Vec<u32> = scope.tables.union(&scope.remade_views).copied().collect();
    let touched: Vec<u32> = remade.iter().chain(&scope.neighbours).copied().collect();
    let mut obstacles = Vec::new();
    for register in Register::of_extensions(session).await? {
        obstacles.extend(register.obstacle(session, if register.holds_rows { &touched } else { &remade }).await?);
    }
    Ok(obstacles)
}

/// The extensions that keep the rows of any of the tables, so that neither its size nor a
/// rehearsal tells what a statement will do.
pub(crate) async fn rows_elsewhere(session: &mut Session, tables: &[u32]) -> Result<Vec<Obstacle>> {
    let mut obstacles = Vec::new();
    for register in Register::of_extensions(session).await?.iter().filter(|register| register.holds_rows) {
        obstacles.extend(register.obstacle(session, tables).await?);
    }
    Ok(obstacles)
}
