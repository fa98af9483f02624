//! The table `recast.files`: how far each migration file that runs step by step has come.

use sqlx::PgPool;
use uuid::Uuid;

use crate::Result;
use crate::sql::{Literal, Statement, list};

/// Names a file's row.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FileKey<'a> {
    /// The history table of its tool.
    pub history: &'a str,
    pub version: i64,
}

#[derive(Debug)]
pub(crate) struct FileProgress {
    /// How many of its statements are done.
    pub done: usize,
    /// Whether the file still begins with those statements.
    pub is_unedited: bool,
    /// The change that the next statement was, or was about to be, registered as.
    pub change: Option<Uuid>,
}

/// The versions of the files that are begun and not finished.
pub(crate) async fn begun_files(pool: &PgPool, history: &str) -> Result<Vec<i64>> {
    let query = sqlx::query_scalar("SELECT version FROM recast.files WHERE history = $1").bind(history);
    Ok(query.fetch_all(pool).await?)
}

impl FileKey<'_> {
    pub async fn read(&self, pool: &PgPool, statements: &[Statement]) -> Result<FileProgress> {
        const SQL: &str = "
            SELECT cardinality(done), change_id, done = ARRAY(
                SELECT encode(sha256(convert_to(sql, 'UTF8')), 'hex') FROM unnest(($3::text[])[:cardinality(done)]) sql)
            FROM recast.files WHERE history = $1 AND version = $2";
        let texts: Vec<&str> = statements.iter().map(|statement| statement.sql.as_str()).collect();
        let query = sqlx::query_as(SQL).bind(self.history).bind(self.version).bind(texts);
        let (done, change, is_unedited): (i32, Option<Uuid>, bool) = query.fetch_one(pool).await?;
        Ok(FileProgress { done: done.try_into().unwrap_or(0), is_unedited, change })
    }

    /// The statement that records `next` as done, after the `known` statements that the row has.
    pub fn advance_sql(&self, known: usize, next: &[Statement], change: Option<Uuid>) -> String {
        let hash = |one: &Statement| format!("encode(sha256(convert_to({}, 'UTF8')), 'hex')", Literal(&one.sql));
        let hashes = list(next.iter().map(hash));
        let change = change.map_or("NULL".to_owned(), |id| format!("'{id}'"));
        format!(
            "INSERT INTO recast.files AS f VALUES ({}, {}, ARRAY[{hashes}]::text[], {change})
             ON CONFLICT (history, version) DO UPDATE SET done = f.done[:{known}] || excluded.done, change_id = excluded.change_id",
            Literal(self.history),
            self.version
        )
    }

    pub fn delete_sql(&self) -> String {
        format!("DELETE FROM recast.files WHERE history = {} AND version = {}", Literal(self.history), self.version)
    }
}
