//! Compares each copy with its source, by the count and a sum of row hashes.

use super::link::Link;
use super::{SyncSet, catch_up, placement, replay_to_snapshot};
use crate::db::{Session, Work};
use crate::error::SqlState;
use crate::model::Value;
use crate::runtime::Job;
use crate::sql::{Ident, Literal, list};
use crate::{Error, Result};

/// The number of rows, the hash of the copied values, and the hash of the recomputed ones.
type Digest = (i64, Hash, Hash);
type Hash = Option<String>;

/// Checks the risky foreign keys in full and, unless the change says not to, compares all rows.
pub(crate) async fn verify(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    job.await_calm().await?;
    catch_up(job, session, set).await?;
    job.transact(session, &set.suspects.watch_copies()).await?;
    if !job.change.tuning.verify {
        session.execute(&job.begin_snapshot()).await?;
        return replay_and_commit(session, set).await;
    }
    placement::compare(job, session, set).await
}

/// A replay makes the copies equal to the sources at its snapshot, and only this worker writes
/// them. So one connection reads the sources in that snapshot, while another reads the copies.
pub(super) async fn compare_tables(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    let mut reader = job.session().await?;
    let export = format!("{}; SELECT pg_catalog.pg_export_snapshot()", job.begin_snapshot());
    let snapshot: String = session.scalar_as_user(&export).await?;
    let import = format!("BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT {}", Literal(&snapshot));
    reader.execute(&import).await?;

    let workers = job.change.tuning.jobs.saturating_sub(1) / 2;
    let limit = format!("SET LOCAL max_parallel_workers_per_gather = {workers}");
    let links = || set.links.iter().filter(|link| link.compared.is_some());
    let (sources, copies): (String, String) =
        links().map(digests).map(|(source, copy)| (source + ";", copy + ";")).unzip();
    let read_sources = async { reader.rows_as_user::<Digest>(&format!("{limit}; {sources} COMMIT")).await };
    let read_copies = async {
        replay_and_commit(session, set).await?;
        session.rows_as_user::<Digest>(&format!("BEGIN; {limit}; {copies} COMMIT")).await
    };
    let (expected, found) = tokio::try_join!(read_sources, read_copies)?;
    let wrong = links().zip(expected.iter().zip(&found)).find(|(_, (expected, found))| expected != found);
    wrong.map_or(Ok(()), |(link, (expected, found))| Err(mismatch(link, expected, found)))
}

/// Each node reads both ends of its shards in the snapshot of its own replay.
pub(super) async fn compare_shards(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    let compare = |link: &Link| {
        let (source, copy) = digests(link);
        format!("SELECT {}, * FROM ({source}) source, ({copy}) copy", Literal(link.recorder.log.name.as_str()))
    };
    let query = set.gather(&["text", "int8", "text", "text", "int8", "text", "text"], |own| {
        let comparisons: Vec<String> = own.links.iter().map(compare).collect();
        Work::run("SET LOCAL enable_seqscan = on").then(comparisons.join(" UNION ALL "))
    });
    session.execute(&job.begin_snapshot()).await?;
    replay_to_snapshot(session, set).await?;
    let rows: Vec<(String, i64, Hash, Hash, i64, Hash, Hash)> =
        session.rows_as_user(&format!("{query}; COMMIT")).await?;
    for link in set.parts().iter().flat_map(|own| &own.links) {
        let row = rows.iter().find(|row| row.0 == link.recorder.log.name.as_str());
        let (_, count, hash, generated, copies, copied, recomputed) = row.cloned().ok_or(sqlx::Error::RowNotFound)?;
        let (source, copy) = ((count, hash, generated), (copies, copied, recomputed));
        if source != copy {
            return Err(mismatch(link, &source, &copy));
        }
    }
    Ok(())
}

async fn replay_and_commit(session: &mut Session, set: &SyncSet) -> Result<()> {
    replay_to_snapshot(session, set).await?;
    session.execute(&format!("{}; COMMIT", set.suspects.check_all())).await.map(drop)
}

fn mismatch(link: &Link, (expected, wanted, _): &Digest, (found, copied, _): &Digest) -> Error {
    if (expected, wanted) == (found, copied) {
        let (table, columns) = (link.from.name.plain(), list(link.recomputed.iter().map(Ident::as_str)));
        let detail =
            format!("Plain DDL would keep the values of {columns}, and a copy cannot. The table is unchanged.");
        let hint = "Update the columns that they are computed from, or pass --no-verify to accept the new values.";
        let message = format!("generated values in {table} differ from what their expression gives now");
        return Error::failed(message).with_detail(detail).with_hint(hint);
    }
    let detail = match expected == found {
        true => "They have the same number of rows, but some values differ.".to_owned(),
        false => format!("The table has {expected} rows, and the copy {found}."),
    };
    Error::failed(format!("the copy of {} does not match the table", link.from.name.plain()))
        .with_sqlstate(SqlState::DataCorrupted)
        .with_detail(format!("{detail} The table is unchanged."))
        .with_hint("A USING expression must give the same result each time that it sees the same row.")
}

/// The query for the source, and the one for the copy.
pub(crate) fn digests(link: &Link) -> (String, String) {
    let (mut expected, mut found) = (Vec::new(), Vec::new());
    for (seed, mapped) in link.columns.iter().enumerate() {
        if let Value::Repeatable(expression) = &mapped.value {
            let kind = &mapped.type_name;
            expected.push(hash(&format!("CAST({expression} AS {kind})"), kind, seed));
            found.push(hash(&mapped.column.to_string(), kind, seed));
        }
    }
    let recomputed = link.recomputed.iter().enumerate().map(|(seed, column)| hash(&column.to_string(), "text", seed));
    let recomputed = sum_of_hashes(&recomputed.collect::<Vec<_>>());
    let digest = |rows: String, values: Vec<String>| {
        format!("SELECT pg_catalog.count(*), {}, {recomputed} FROM {rows}", sum_of_hashes(&values))
    };
    let source =
        format!("{} AS {} WHERE {}", link.compared.as_deref().unwrap_or_default(), link.alias, link.filtered("true"));
    (digest(source, expected), digest(link.copy_rows(), found))
}

/// Each row's hashes are mixed once more, or the sum would miss values that trade rows.
fn sum_of_hashes(hashes: &[String]) -> String {
    match hashes {
        [] => "NULL::text".to_owned(),
        _ => format!("pg_catalog.sum(pg_catalog.hashint8extended({}, 0))::text", combined(hashes)),
    }
}

/// In halves, so that the expression of a wide table is not deep.
fn combined(hashes: &[String]) -> String {
    match hashes.split_at(hashes.len() / 2) {
        ([], single) => single.concat(),
        (left, right) => format!("({} OPERATOR(pg_catalog.#) {})", combined(left), combined(right)),
    }
}

/// Each column has its own seed. Common types are hashed as they are, which is twice as fast as by their text.
fn hash(value: &str, type_name: &str, seed: usize) -> String {
    let as_text = format!("({value})::text COLLATE \"C\"");
    let (function, argument) = match type_name.split([' ', '(']).next().unwrap_or_default() {
        _ if type_name.ends_with("[]") => ("hashtextextended", as_text),
        "smallint" | "integer" | "bigint" => ("hashint8extended", value.to_owned()),
        "numeric" => ("hash_numeric_extended", value.to_owned()),
        "uuid" => ("uuid_hash_extended", value.to_owned()),
        "timestamp" if type_name.ends_with("without time zone") => ("timestamp_hash_extended", value.to_owned()),
        "timestamp" => ("timestamp_hash_extended", format!("pg_catalog.timezone(interval '0', {value})")),
        "boolean" | "date" | "bytea" => ("hash_record_extended", format!("ROW({value})")),
        _ => ("hashtextextended", as_text),
    };
    format!("coalesce(pg_catalog.{function}({argument}, {seed}), {seed})")
}
