//! The table `recast.journal`, which says of each program what is done, under way or in doubt.

use serde::Deserialize;
use sha2::{Digest, Sha256};
use sqlx::PgPool;
use sqlx::types::Json;
use uuid::Uuid;

use crate::Result;
use crate::db::ask;
use crate::model::{ChangeKind, State};
use crate::sql::{Ident, Literal, Statement, list, text_of};

/// A condition on the entries that are those of migration files.
pub(crate) const IS_MIGRATION: &str = "program !~ '^(apply|script|key) '";

/// The name of a program's entry.
#[derive(Debug, Clone)]
pub(crate) struct Program {
    pub name: String,
    pub number: i64,
    pub lifetime: Lifetime,
}

/// How long an entry stays in the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lifetime {
    /// From the script's first registered change until its caller has the result. So a script that registers
    /// nothing needs no catalog, and one that has failed starts from the top, as it would in psql.
    UntilReported,
    UntilCompleted,
    Forever,
}

impl Program {
    /// A migration file, which its tool's history table and its version name.
    pub fn file(history: &str, version: i64) -> Self {
        Self { name: history.to_owned(), number: version, lifetime: Lifetime::UntilCompleted }
    }

    /// A script that runs step by step. Only its beginning counts, so that its later statements may be edited.
    pub fn steps(schema: &Ident, statements: &[Statement]) -> Self {
        let first = statements.iter().position(Statement::is_change).unwrap_or(0);
        let digest = Sha256::digest(text_of(statements.get(..=first).unwrap_or_default()));
        let number = digest.iter().take(7).fold(0, |number, byte| number << 8 | i64::from(*byte));
        Self { name: format!("script {schema}"), number, lifetime: Lifetime::UntilCompleted }
    }

    pub fn key(schema: &Ident, key: &str) -> Self {
        Self { name: format!("key {schema} {key}"), number: 0, lifetime: Lifetime::Forever }
    }

    /// Any other script. Each run of it has a number of its own, since tenants run one script side by side.
    pub fn script(statements: &[Statement]) -> Self {
        let digest = statements.iter().fold(Sha256::new(), |all, next| all.chain_update(&next.sql).chain_update([0]));
        let name = format!("apply {}", hex::encode(digest.finalize()));
        Self { name, number: fastrand::i64(..), lifetime: Lifetime::UntilReported }
    }

    /// Its entry, with those of the entry's changes that have not failed or been cancelled.
    pub async fn read(&self, pool: &PgPool) -> Result<Option<(Entry, Vec<Begun>)>> {
        const SQL: &str = "
            SELECT jsonb_build_array(j, ARRAY(
                SELECT jsonb_build_object('id', id, 'kind', kind, 'state', state, 'statement', statement)
                FROM unnest(changes) WITH ORDINALITY listed (id, place) JOIN recast.registry USING (id)
                WHERE state NOT IN ('failed', 'cancelled') ORDER BY place))
            FROM recast.journal j WHERE program = $1 AND number = $2";
        let query = sqlx::query_scalar(SQL).bind(&self.name).bind(self.number);
        Ok(ask!(pool, |connection| query.fetch_optional(connection))?.map(|Json(found)| found))
    }

    /// The statement that gives it this entry.
    pub fn write_sql(&self, Entry { done, digest, changes, is_under_way, doubt }: &Entry) -> String {
        let text = |value: &Option<String>| value.as_ref().map_or("NULL".to_owned(), |text| Literal(text).to_string());
        let (name, number, changes) = (Literal(&self.name), self.number, list(changes));
        let values = format!("{done}, {}, '{{{changes}}}', {is_under_way}, {}", text(digest), text(doubt));
        format!(
            "INSERT INTO recast.journal VALUES ({name}, '{number}', {values})
             ON CONFLICT (program, number) DO UPDATE SET (done, digest, changes, is_under_way, doubt) = ({values})"
        )
    }

    pub fn delete_sql(&self) -> String {
        format!("DELETE FROM recast.journal WHERE program = {} AND number = '{}'", Literal(&self.name), self.number)
    }
}

/// How far a program has come. Only its own statements count, and not those that a migration's runner implies.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Entry {
    /// How many statements are done.
    pub done: usize,
    /// The digest of those statements, which shows whether they have been edited.
    pub digest: Option<String>,
    /// The changes that the program has registered or joined, in order.
    pub changes: Vec<Uuid>,
    /// Whether the last of those changes stands for the next statements.
    pub is_under_way: bool,
    /// The digest of the next statement, if that has begun and commits by itself.
    pub doubt: Option<String>,
}

/// A change that an entry lists.
#[derive(Debug, Deserialize)]
pub(crate) struct Begun {
    pub id: Uuid,
    pub kind: ChangeKind,
    pub state: State,
    pub statement: String,
}

/// The versions of the files that are begun and not finished.
pub(crate) async fn begun_files(pool: &PgPool, history: &str) -> Result<Vec<i64>> {
    let query = sqlx::query_scalar("SELECT number FROM recast.journal WHERE program = $1").bind(history);
    ask!(pool, |connection| query.fetch_all(connection))
}
