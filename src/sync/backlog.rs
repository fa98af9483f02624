//! Works the logs off while only the worker writes the copies.

use std::time::Duration;

use tokio::time::Instant;

use super::SyncSet;
use super::lookups::UNINDEXED;
use super::placement::vacuum;
use super::replay::{BY_INDEX, Replayed};
use crate::Result;
use crate::db::{Session, Work};
use crate::failpoint::failpoint;
use crate::runtime::Job;
use crate::sql::list;

/// The most entries in one statement, which takes about a second.
const PIECE: i64 = 50_000;
/// A replay this quick leaves next to nothing for the next.
const CAUGHT_UP: Duration = Duration::from_millis(10);

/// Replays until the backlog is as small as it will get. Each piece commits.
pub(crate) async fn catch_up(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    work_off(job, session, set, &set.piece(|own| Work::run(BY_INDEX).then(own.replay_and_check(PIECE)))).await
}

/// The same for a way back that is held, which neither a misfit nor an orphan stops.
pub(crate) async fn keep_up(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    work_off(job, session, set, &format!("{} {BY_INDEX}; {}", set.suspects.forget(), set.replay(PIECE))).await
}

async fn work_off(job: &Job<'_>, session: &mut Session, set: &SyncSet, piece: &str) -> Result<()> {
    let mut previous = i64::MAX;
    loop {
        let began = Instant::now();
        let entries = pass(job, session, set, piece).await?;
        let took = began.elapsed();
        // Now and then even small replays have left enough dead entries to slow the next.
        if entries > fastrand::i64(0..2000) {
            vacuum(session, set).await?;
        }
        if entries == 0 || took < CAUGHT_UP || entries >= previous {
            return Ok(());
        }
        previous = entries;
    }
}

/// Makes the copies equal to the sources at one snapshot, while they may lack their indexes.
///
/// Each piece then scans a copy, so the pieces are larger, and the planner needs the logs' true sizes.
pub(crate) async fn catch_up_unindexed(job: &Job<'_>, session: &mut Session, set: &SyncSet) -> Result<()> {
    if set.links.is_empty() {
        return Ok(());
    }
    let rows =
        total(session, set, |own| format!("SELECT coalesce(sum(rows), 0)::bigint FROM {}", own.own("chunks"))).await?;
    let piece =
        set.piece(|own| Work::run(format!("ANALYZE {}", list(own.logs()))).then(own.replay(PIECE.max(rows / 8))));
    let piece = format!("{piece}; {}", set.everywhere(|_| "DISCARD PLANS".to_owned()));
    session.execute(&job.begin_snapshot()).await?;
    session.execute(&format!("SET LOCAL {UNINDEXED} = on")).await?;
    finish(session, &piece).await?;
    session.execute("COMMIT").await?;
    vacuum(session, set).await
}

/// Makes the copies equal to the sources at the snapshot of the open transaction.
pub(crate) async fn replay_to_snapshot(session: &mut Session, set: &SyncSet) -> Result<()> {
    finish(session, &set.piece(|own| Work::run(BY_INDEX).then(own.replay(PIECE)))).await
}

async fn finish(session: &mut Session, piece: &str) -> Result<()> {
    while let (_, false) = session.last_row_as_user::<Replayed>(piece).await? {}
    Ok(())
}

/// Replays as many entries as were waiting when it began, and returns their number. Writers that
/// outpace it cannot make it endless.
async fn pass(job: &Job<'_>, session: &mut Session, set: &SyncSet, piece: &str) -> Result<i64> {
    let sql = format!("{}; {piece}; COMMIT", job.begin_snapshot());
    let (first, is_last) = session.last_row_as_user::<Replayed>(&sql).await?;
    if is_last {
        return Ok(first);
    }
    let count = |own: &SyncSet| {
        let counts = own.backlogs().into_iter().map(|log| format!("(SELECT count(*) FROM {log})"));
        format!("SELECT sum(n)::bigint FROM unnest(ARRAY[{}]) n", list(counts))
    };
    let waiting = total(session, set, count).await?;
    // An entry that is evicted passes twice.
    let mut done = 0;
    while done < 2 * waiting {
        failpoint!("piece");
        let (entries, false) = session.last_row_as_user::<Replayed>(&sql).await? else { break };
        done += entries;
    }
    Ok(first + waiting)
}

/// The sum of the numbers that a query gives for each part.
async fn total(session: &mut Session, set: &SyncSet, query: impl Fn(&SyncSet) -> String) -> Result<i64> {
    let numbers: Vec<(i64,)> = session.rows_as_user(&set.gather(&["int8"], |own| Work::ask(query(own)))).await?;
    Ok(numbers.into_iter().map(|(number,)| number).sum())
}
