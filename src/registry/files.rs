//! The table `recast.files`: how far each file that runs step by step has come, and each script that has a key.

use sha2::{Digest, Sha256};
use sqlx::PgPool;
use uuid::Uuid;

use crate::Result;
use crate::sql::{Ident, Literal, Statement, list, text_of};

/// Names a file's row.
#[derive(Debug, Clone)]
pub(crate) struct FileKey {
    /// The history table of its tool. For a script of `apply`, that is `script` or `key`, and its schema.
    pub history: String,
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

impl FileKey {
    /// A condition on the rows that are those of migration files.
    pub const IS_MIGRATION: &str = "history !~ '^(script|key) '";

    /// For a script of `apply`. Only its beginning counts, so that its later statements may be edited.
    pub fn of_script(schema: &Ident, statements: &[Statement]) -> Self {
        let first = statements.iter().position(Statement::is_change).unwrap_or(0);
        let digest = Sha256::digest(text_of(statements.get(..=first).unwrap_or_default()));
        let version = digest.iter().take(7).fold(0, |version, byte| version << 8 | i64::from(*byte));
        Self { history: format!("script {schema}"), version }
    }

    /// For a script that runs once under this name. Its row stays when it has completed.
    pub fn of_name(schema: &Ident, name: &str) -> Self {
        Self { history: format!("key {schema} {name}"), version: 0 }
    }

    pub fn is_named(&self) -> bool {
        self.history.starts_with("key ")
    }

    /// Only the statements that the file itself holds count, here and in [`advance_sql`](Self::advance_sql).
    pub async fn read(&self, pool: &PgPool, statements: &[Statement]) -> Result<Option<FileProgress>> {
        const SQL: &str = "
            SELECT cardinality(done), change_id, done = ARRAY(
                SELECT encode(sha256(convert_to(sql, 'UTF8')), 'hex') FROM unnest(($3::text[])[:cardinality(done)]) sql)
            FROM recast.files WHERE history = $1 AND version = $2";
        let texts: Vec<&str> = own(statements).map(|statement| statement.sql.as_str()).collect();
        let query = sqlx::query_as(SQL).bind(&self.history).bind(self.version).bind(texts);
        let row: Option<(i32, Option<Uuid>, bool)> = query.fetch_optional(pool).await?;
        Ok(row.map(|(done, change, is_unedited)| FileProgress {
            done: done.try_into().unwrap_or(0),
            is_unedited,
            change,
        }))
    }

    /// The statement that records `next` as done, after the `known` statements that the row has.
    pub fn advance_sql(&self, known: &[Statement], next: &[Statement], change: Option<Uuid>) -> String {
        let known = own(known).count();
        let hash = |one: &Statement| format!("encode(sha256(convert_to({}, 'UTF8')), 'hex')", Literal(&one.sql));
        let hashes = list(own(next).map(hash));
        let change = change.map_or("NULL".to_owned(), |id| format!("'{id}'"));
        format!(
            "INSERT INTO recast.files AS f VALUES ({}, {}, ARRAY[{hashes}]::text[], {change})
             ON CONFLICT (history, version) DO UPDATE SET done = f.done[:{known}] || excluded.done, change_id = excluded.change_id",
            Literal(&self.history),
            self.version
        )
    }

    pub fn delete_sql(&self) -> String {
        format!("DELETE FROM recast.files WHERE history = {} AND version = {}", Literal(&self.history), self.version)
    }
}

fn own(statements: &[Statement]) -> impl Iterator<Item = &Statement> {
    statements.iter().filter(|one| !one.is_implied)
}
