//! Compares each shadow with its source, by the count and a sum of row hashes.

use super::Transform;
use super::replay::BY_INDEX;
use super::workspace::Workspace;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Transfer, Value};
use crate::sql::{Ident, Literal, list};
use crate::{Error, Result};

/// Types that are hashed as they are, which is twice as fast as by their text.
const HASHABLE: [&str; 9] =
    ["smallint", "integer", "bigint", "boolean", "date", "timestamp", "uuid", "bytea", "numeric"];

/// The number of rows, the hash of the copied values, and the hash of the recomputed ones.
type Digest = (i64, Option<String>, Option<String>);

impl Transform<'_> {
    /// A replay makes the shadows equal to the sources at its snapshot, and only this worker writes
    /// them. So one connection reads the sources in that snapshot, while another reads the shadows.
    pub(super) async fn verify(&self, session: &mut Session) -> Result<()> {
        self.job.await_calm().await?;
        self.job.transact(session, &self.space.watch_shadows()).await?;
        let replay = format!("{BY_INDEX}; SELECT {}(); {}", self.space.own("replay"), self.space.check_keys());
        if !self.job.change.tuning.verify {
            session.execute(&format!("{}; {replay}; COMMIT", self.job.begin_snapshot())).await?;
        } else {
            let mut reader = self.job.session().await?;
            let snapshot: String = session
                .scalar_as_user(&format!("{}; SELECT pg_catalog.pg_export_snapshot()", self.job.begin_snapshot()))
                .await?;
            reader
                .execute(&format!(
                    "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT {}",
                    Literal(&snapshot)
                ))
                .await?;
            let limit = format!(
                "SET LOCAL max_parallel_workers_per_gather = {}",
                self.job.change.tuning.jobs.saturating_sub(1) / 2
            );
            let (sources, shadows) = self.space.digests();
            let (sources, shadows) =
                (format!("{limit}; {sources} COMMIT"), format!("BEGIN; {limit}; {shadows} COMMIT"));
            let read_shadows = async {
                session.execute(&format!("{replay}; COMMIT")).await?;
                session.rows_as_user::<Digest>(&shadows).await
            };
            let (expected, found) = tokio::try_join!(reader.rows_as_user::<Digest>(&sources), read_shadows)?;
            let mut pairs = self.space.blueprint.transfers.iter().zip(expected.iter().zip(&found));
            if let Some((transfer, (expected, found))) = pairs.find(|(_, (expected, found))| expected != found) {
                return Err(mismatch(transfer, expected, found));
            }
        }
        self.job.status.set_percent(99.0);
        Ok(())
    }
}

fn mismatch(transfer: &Transfer, (expected, wanted, _): &Digest, (found, copied, _): &Digest) -> Error {
    if (expected, wanted) == (found, copied) {
        let (table, columns) = (transfer.table.plain(), list(transfer.recomputed.iter().map(Ident::as_str)));
        return Error::failed(format!("generated values in {table} differ from what their expression gives now"))
            .with_detail(format!(
                "Plain DDL would keep the values of {columns}, and a copy cannot. The table is unchanged."
            ))
            .with_hint(
                "Update the columns that they are computed from, or pass --no-verify to accept the new values.",
            );
    }
    let detail = match expected == found {
        true => "They have the same number of rows, but some values differ.".to_owned(),
        false => format!("The table has {expected} rows, and the copy {found}."),
    };
    Error::failed(format!("the copy of {} does not match the table", transfer.table.plain()))
        .with_sqlstate(SqlState::DataCorrupted)
        .with_detail(format!("{detail} The table is unchanged."))
        .with_hint("A USING expression must give the same result each time that it sees the same row.")
}

impl Workspace {
    /// The queries for the sources and for the shadows, one for each transfer.
    fn digests(&self) -> (String, String) {
        let pair = |transfer: &Transfer| {
            let recomputed =
                sum_of_hashes(transfer.recomputed.iter().map(|column| as_text(&column.to_string())).collect());
            let digest = |from: String, values: Vec<String>| {
                format!("SELECT pg_catalog.count(*), {}, {recomputed} FROM ONLY {from};", sum_of_hashes(values))
            };
            let columns = transfer.columns.iter().filter_map(|conversion| {
                let (Value::Repeatable(expression), kind) = (&conversion.value, conversion.type_name.as_str()) else {
                    return None;
                };
                Some((
                    hashable(&format!("CAST({expression} AS {kind})"), kind),
                    hashable(&conversion.column.to_string(), kind),
                ))
            });
            let (expected, found) = columns.unzip();
            let source = format!("{} AS {}", transfer.table, transfer.alias);
            (digest(source, expected), digest(self.shadow(&transfer.table).to_string(), found))
        };
        self.blueprint.transfers.iter().map(pair).unzip()
    }
}

/// A record's hash is linear in its fields, so a plain sum would miss values that trade rows.
fn sum_of_hashes(values: Vec<String>) -> String {
    if values.is_empty() {
        return "NULL::text".to_owned();
    }
    format!(
        "pg_catalog.sum(pg_catalog.hashint8extended(pg_catalog.hash_record_extended(ROW({}), 0), 0))::text",
        list(values)
    )
}

fn hashable(value: &str, type_name: &str) -> String {
    let base = type_name.split([' ', '(']).next().unwrap_or_default();
    if HASHABLE.contains(&base) { value.to_owned() } else { as_text(value) }
}

fn as_text(value: &str) -> String {
    format!("({value})::text COLLATE \"C\"")
}
