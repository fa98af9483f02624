//! Compares each copy with its source, a piece at a time.
//!
//! Each piece is a range of keys with its own snapshot and checkpoint. A table that outgrows the cache, and lies in
//! no order of its key, is read in one scan.

mod digest;
mod lots;

use serde_json::json;
use tokio::time::Instant;

pub(crate) use digest::digests;

use super::link::Link;
use super::replay::BY_ANY_PLAN;
use super::{SyncSet, catch_up, placement, replay_to_snapshot};
use crate::db::{Session, Work};
use crate::error::SqlState;
use crate::failpoint::failpoint;
use crate::model::State;
use crate::registry::Progress;
use crate::runtime::Job;
use crate::runtime::forecast::{INDEXED, VERIFIED};
use crate::sql::{Ident, Literal, list};
use crate::{Error, Result};
use lots::Span;

/// The lots in the first piece.
const FIRST_PIECE: f64 = 16.0;
/// A piece writes next to no WAL, so it may take as long as this many chunks of a copy.
const CHUNKS_IN_A_PIECE: u32 = 3;

/// The number of rows, the hash of the copied values, and the hash of the recomputed ones.
type Digest = (i64, Hash, Hash);
type Hash = Option<String>;

/// Checks the risky foreign keys in full and, unless the change says not to, compares all rows.
pub(crate) async fn verify(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    if job.change.checkpoint.is_none() {
        let _turn = job.await_turn(session).await?;
        catch_up(job, session, set).await?;
        job.transact(session, &set.suspects.watch_copies()).await?;
        session.execute(&job.begin_snapshot()).await?;
        replay_to_snapshot(session, set).await?;
        session.execute(&format!("{}; COMMIT", set.suspects.check_all())).await?;
    }
    if job.change.tuning.verify { placement::compare(job, session, set).await } else { Ok(()) }
}

/// Each piece has a snapshot of its own, and the checkpoint after it names the next lot.
pub(super) async fn compare_tables(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    let start = job.change.checkpoint.clone().map(serde_json::from_value).transpose()?;
    let (all, mut size) = (lots::deal(session, set, start).await?, FIRST_PIECE);
    let (mut left, start) = (all.as_slice(), Instant::now());
    while !left.is_empty() {
        let turn = job.await_turn(session).await?;
        catch_up(job, session, set).await?;
        let (count, began) = ((size as usize).clamp(1, left.len()), Instant::now());
        let workers = if turn.is_sparing() { 0 } else { job.change.tuning.jobs - 1 };
        compare_spans(job, session, set, &lots::spans(set, left, count), workers).await?;
        size = count as f64
            * (job.change.tuning.chunk_time * CHUNKS_IN_A_PIECE).div_duration_f64(began.elapsed()).min(8.0);
        left = left.split_at(count).1;
        report(job, left.len() as f64 / all.len() as f64, start);
        if let Some(next) = left.first() {
            job.transact(session, &job.update_sql(&format!("checkpoint = {}", Literal(&json!(next).to_string()))))
                .await?;
            failpoint!("compared");
        }
    }
    Ok(())
}

/// A revert compares its tables too, but is ready by then.
fn report(job: &Job<'_>, share_left: f64, start: Instant) {
    if job.change.state == State::Verifying {
        job.status.set_progress(Progress {
            percent: Some(VERIFIED - (VERIFIED - INDEXED) * share_left),
            seconds_left: Some(start.elapsed().as_secs_f64() * share_left / (1.0 - share_left)),
            ..job.status.progress()
        });
    }
}

/// A replay makes the copies equal to the sources at its snapshot, so both are then read in that snapshot.
async fn compare_spans(
    job: &Job<'_>,
    session: &mut Session,
    set: &SyncSet,
    spans: &[Span<'_>],
    workers: usize,
) -> Result<()> {
    let read = |span: &Span<'_>| {
        let (in_source, in_copy) = span.conditions();
        let (source, copy) = digest::digests_where(span.link, (&in_source, &in_copy));
        format!("SET LOCAL enable_seqscan = {}; {source}; {copy};", span.is_whole())
    };
    let reads: String = spans.iter().map(read).collect();
    session.execute(&job.begin_snapshot()).await?;
    replay_to_snapshot(session, set).await?;
    let sql = format!("{BY_ANY_PLAN}; SET LOCAL max_parallel_workers_per_gather = {workers}; {reads} COMMIT");
    let digests: Vec<Digest> = session.rows_as_user(&sql).await?;
    let mut pairs = spans.iter().zip(digests.as_chunks::<2>().0);
    pairs.try_for_each(|(span, [source, copy])| ensure_equal(span.link, source, copy))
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
    let _turn = job.await_turn(session).await?;
    session.execute(&job.begin_snapshot()).await?;
    replay_to_snapshot(session, set).await?;
    let rows: Vec<(String, i64, Hash, Hash, i64, Hash, Hash)> =
        session.rows_as_user(&format!("{query}; COMMIT")).await?;
    for link in set.parts().iter().flat_map(|own| &own.links) {
        let row = rows.iter().find(|row| row.0 == link.recorder.log.name.as_str());
        let (_, count, hash, generated, copies, copied, recomputed) = row.cloned().ok_or(sqlx::Error::RowNotFound)?;
        ensure_equal(link, &(count, hash, generated), &(copies, copied, recomputed))?;
    }
    Ok(())
}

fn ensure_equal(link: &Link, source: &Digest, copy: &Digest) -> Result<()> {
    if source == copy { Ok(()) } else { Err(mismatch(link, source, copy)) }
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
        false => format!("Where the table has {}, the copy has {found}.", crate::words::rows(expected)),
    };
    Error::failed(format!("the copy of {} does not match the table", link.from.name.plain()))
        .with_sqlstate(SqlState::DataCorrupted)
        .with_detail(format!("{detail} The table is unchanged."))
        .with_hint(
            "An expression in USING or in an UPDATE must give the same result each time that it sees the same row.",
        )
}
