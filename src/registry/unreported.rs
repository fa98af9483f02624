//! Changes whose result no command has reported, so that the same command may run again.

use std::collections::BTreeSet;

use serde::Deserialize;
use sqlx::PgConnection;
use uuid::Uuid;

use super::register::if_readable;
use crate::Result;
use crate::db::{Database, ask};
use crate::model::ChangeKind;
use crate::sql::list;

/// A change at which an earlier command may have been interrupted.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Unreported {
    pub id: Uuid,
    pub kind: ChangeKind,
    pub table_name: String,
    pub statement: String,
    pub search_path: Option<String>,
    pub is_completed: bool,
    /// The number of the entry that lists it, if that is one of the program which was asked about.
    pub entry: Option<i64>,
    /// Whether its script has run other statements before it.
    pub follows_statements: bool,
    /// The columns, indexes and constraints that it has made, and that are still there.
    #[serde(default)]
    pub effect: BTreeSet<String>,
}

impl Unreported {
    /// This login's, newest first. One that has completed counts only while its table is the same one,
    /// and shows some of its effect.
    pub async fn all(db: &Database, program: &str) -> Result<Vec<Self>> {
        let read = async {
            db.install(true).await?;
            let sql = include_str!("unreported.sql");
            ask!(db.pool(), |connection| sqlx::query_scalar(sql).bind(program).fetch_all(connection))
        };
        let rows = if_readable(db.pool(), read).await?;
        Ok(rows.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?)
    }

    /// The ids and statements of those of this login that were registered under a setting, oldest first.
    pub async fn with_setting(db: &Database, name: &str) -> Result<Vec<(Uuid, String)>> {
        const SQL: &str = "
            SELECT id, statement FROM recast.registry
            WHERE unreported AND login = session_user AND settings -> 'values' ? $1 ORDER BY created_at";
        let read = async {
            db.install(true).await?;
            ask!(db.pool(), |connection| sqlx::query_as(SQL).bind(name).fetch_all(connection))
        };
        if_readable(db.pool(), read).await
    }

    /// Notes that a command now owes the change's result.
    pub async fn mark(connection: &mut PgConnection, id: Uuid) -> Result<()> {
        sqlx::query("UPDATE recast.registry SET unreported = true WHERE id = $1").bind(id).execute(connection).await?;
        Ok(())
    }

    /// The same for a change that an earlier command has reported as held or detached. A swap may hold its row for a while.
    pub async fn mark_again(db: &Database, id: Uuid) -> Result<()> {
        loop {
            match ask!(db.pool(), |connection| Self::mark(connection, id)) {
                Err(error) if error.gave_way() => {}
                result => return result,
            }
        }
    }

    /// Notes that the command has its result, and deletes the entries of scripts that owe no result any more.
    /// A command that `failed` has no result for a change that is unfinished.
    pub async fn clear(db: &Database, ids: &[Uuid], failed: bool) -> Result<()> {
        const SQL: &str = "
            WITH reported AS (
                UPDATE recast.registry SET unreported = false
                WHERE id = ANY ($1) AND unreported AND login = session_user AND (NOT $2 OR finished_at IS NOT NULL) RETURNING id)
            DELETE FROM recast.journal WHERE program ^@ 'apply ' AND NOT EXISTS (
                SELECT FROM recast.registry
                WHERE id = ANY (changes) AND (finished_at IS NULL OR unreported AND id NOT IN (TABLE reported)))";
        ask!(db.pool(), |connection| sqlx::query(SQL).bind(ids).bind(failed).execute(connection)).map(drop)
    }

    /// The statement that records which of the changes' tables their own script has dropped, renamed or made again.
    pub fn track_tables_sql(ids: &[Uuid]) -> String {
        format!(
            "UPDATE recast.registry SET relation = recast.named_table(table_name)
             WHERE id = ANY ('{{{}}}') AND relation IS DISTINCT FROM recast.named_table(table_name)",
            list(ids)
        )
    }
}
