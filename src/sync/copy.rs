//! Copies the rows on the server, by ranges of blocks, on several connections.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::chunks::{Chunk, ChunkLedger};
use super::stash::ROW_ERRORS;
use super::{SyncSet, do_block, order};
use crate::db::{Session, Work};
use crate::failpoint::failpoint;
use crate::runtime::Job;
use crate::sql::Literal;
use crate::{Error, Result};

/// The blocks in a connection's first chunk.
const FIRST_CHUNK: i64 = 64;

pub(crate) struct Copier<'a> {
    job: &'a Job<'a>,
    set: &'a SyncSet,
    ledger: Mutex<ChunkLedger>,
    /// The part of the set that each connection works on.
    parts: Vec<usize>,
    is_ordered: bool,
    /// The most blocks in a chunk.
    largest: i64,
    later: f64,
}

impl<'a> Copier<'a> {
    /// `later` is the work that follows the copy, for the [forecast](crate::runtime::forecast).
    pub async fn open(job: &'a Job<'a>, session: &mut Session, set: &'a SyncSet, later: f64) -> Result<Self> {
        let is_even = order::deal(job, session, set).await?;
        let ledger = ChunkLedger::read(session, set).await?;
        job.status.set_progress(ledger.progress(later));
        let is_ordered = set.links.iter().any(|link| link.route.order.is_some());
        let largest = if is_ordered { (ledger.blocks / order::SHARES).max(FIRST_CHUNK) } else { i64::MAX };
        let mut parts = Vec::new();
        for part in 0..set.parts().len() {
            let chunks = ledger.blocks_left(part) / FIRST_CHUNK;
            let worthwhile = if is_ordered && (chunks < order::SHARES || !is_even) { 1 } else { chunks.max(1) };
            parts.extend(vec![part; job.change.tuning.jobs.min(usize::try_from(worthwhile).unwrap_or(1))]);
        }
        Ok(Self { job, set, ledger: Mutex::new(ledger), parts, is_ordered, largest, later })
    }

    /// The connections that it needs beside the worker's own.
    pub async fn helpers(&self) -> Result<Vec<Session>> {
        try_join_all((1..self.parts.len()).map(|_| self.job.session())).await
    }

    /// Copies for about `time`, and says whether any block is left.
    ///
    /// A copy in index order does not stop, since a vacuum would let its later rows fill the gaps in earlier pages.
    pub async fn copy_for(&self, time: Duration, session: &mut Session, helpers: &mut [Session]) -> Result<bool> {
        let end = Instant::now().checked_add(time).filter(|_| !self.is_ordered);
        let sessions = helpers.iter_mut().chain([session]);
        try_join_all(sessions.zip(&self.parts).map(|(session, part)| self.run(session, *part, end))).await?;
        Ok(self.parts.iter().any(|part| self.ledger.lock().blocks_left(*part) > 0))
    }

    async fn run(&self, session: &mut Session, part: usize, end: Option<Instant>) -> Result<()> {
        let (job, Some(set)) = (self.job, self.set.parts().get(part)) else { return Ok(()) };
        let ledger = || self.ledger.lock();
        let first = if job.max_rate().is_some() { 1.0 } else { FIRST_CHUNK as f64 };
        // The blocks and the time of the last chunk.
        let mut last: Option<(f64, Duration)> = None;
        loop {
            if ledger().blocks_left(part) == 0 || (last.is_some() && end.is_some_and(|end| Instant::now() >= end)) {
                return Ok(());
            }
            let turn = job.await_turn(session).await?;
            let size = last.map_or(first, |(blocks, took)| blocks * turn.length.div_duration_f64(took).min(4.0));
            let size = size.min(turn.room(self.blocks_taken()) / self.parts.len() as f64).max(1.0);
            let Some(chunk) = ledger().take(part, self.largest.min(size as i64)) else { return Ok(()) };
            let sharers = if turn.is_sparing() { 1.0 } else { self.parts.len() as f64 };
            let began = Instant::now();
            let sql = format!("{}; {}; COMMIT", job.begin(), set.gather(&["int8"], |own| own.copy(&chunk)));
            let rows: i64 = match session.scalar_as_user(&sql).await {
                Ok(rows) => rows,
                Err(error) => return Err(self.name_misfit(session, &chunk, error).await),
            };
            ledger().credit(&chunk, rows, began.elapsed().as_secs_f64() / sharers);
            job.status.set_progress(ledger().progress(self.later));
            job.status.forecast.lock().pace = Some(ledger().pace().unwrap_or_default());
            failpoint!("chunk");
            job.keep_rate(rows as f64, began, sharers).await;

            // The end of a table cuts a chunk short, which says nothing against its size.
            last = Some((size, began.elapsed().mul_f64(size / chunk.len() as f64)));
        }
    }

    fn blocks_taken(&self) -> f64 {
        let ledger = self.ledger.lock();
        (ledger.blocks - (0..self.set.parts().len()).map(|part| ledger.blocks_left(part)).sum::<i64>()) as f64
    }

    async fn name_misfit(&self, session: &mut Session, chunk: &Chunk, error: Error) -> Error {
        let Some(link) = self.set.local_link(chunk.link) else { return error };
        let rows = match &link.route.order {
            Some(order) => format!("({})", order::in_lots(link, order, chunk).join(" OR ")),
            None => link.in_blocks(&chunk.blocks),
        };
        match link.find_misfit(self.job, session, &rows, &error).await {
            Some(misfit) => error.noting(&misfit),
            None => error,
        }
    }
}

impl SyncSet {
    /// Copies the blocks, writes their checkpoint, and returns their number of rows.
    fn copy(&self, chunk: &Chunk) -> Work {
        let Some(link) = self.links.get(chunk.link) else { return Work::default() };
        let Range { start, end } = chunk.blocks;
        let (chunks, log) = (self.own("chunks"), Literal(link.recorder.log.name.as_str()));
        let logged = link.recorder.append_rows(&link.alias, &link.in_blocks(&chunk.blocks));
        let inserts = match &link.route.order {
            _ if link.route.is_latecomer => vec![logged.clone()],
            Some(order) => {
                let insert = |rows: &String| format!("{} ORDER BY {}", link.insert(rows), order.list);
                order::in_lots(link, order, chunk).iter().map(insert).collect()
            }
            None => vec![link.insert(&link.in_blocks(&chunk.blocks))],
        };
        let tally =
            "GET DIAGNOSTICS recast_rows = ROW_COUNT; recast_all := recast_all OPERATOR(pg_catalog.+) recast_rows;";
        let inserts: String = inserts.iter().map(|insert| format!("{insert}; {tally}")).collect();
        // A way back leaves a row that does not fit to its replay.
        let inserts = match link.stash {
            Some(_) => format!("BEGIN {inserts} EXCEPTION WHEN {ROW_ERRORS} THEN {logged}; END;"),
            None => inserts,
        };
        let checkpoint = format!("INSERT INTO {chunks} VALUES ({log}, {start}, {end}, recast_all)");
        let body = format!("{inserts} {checkpoint}; {}", link.check_shape());
        let count = format!(
            "SELECT rows FROM {chunks} WHERE log OPERATOR(pg_catalog.=) {log} AND first OPERATOR(pg_catalog.=) {start}"
        );
        let copy = do_block("recast_rows bigint; recast_all bigint := 0;", &body);
        Work::run(format!("SET LOCAL enable_seqscan = off; {copy}")).then(count)
    }
}
