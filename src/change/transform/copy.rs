//! Copies the rows on the server, by ranges of blocks, on several connections.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::workspace::{POSITION, Workspace, plpgsql};
use super::{COPIED, Transform};
use crate::Result;
use crate::db::{Session, pinned};
use crate::failpoint::failpoint;
use crate::model::{Transfer, Value};
use crate::registry::Progress;
use crate::sql::{Literal, list};

/// The work that is left, and the tally of what is done.
struct Ledger {
    /// The transfer's number, and its blocks.
    gaps: VecDeque<(usize, Range<i64>)>,
    blocks: i64,
    blocks_left: i64,
    rows: i64,
    /// When this worker began, and the blocks left and rows copied then.
    start: (Instant, i64, i64),
}

impl Ledger {
    fn take(&mut self, most: i64) -> Option<(usize, Range<i64>)> {
        let (number, gap) = self.gaps.pop_front()?;
        let end = gap.end.min(gap.start + most);
        if end < gap.end {
            self.gaps.push_front((number, end..gap.end));
        }
        Some((number, gap.start..end))
    }

    fn credit(&mut self, blocks: i64, rows: i64) -> Progress {
        (self.blocks_left, self.rows) = (self.blocks_left - blocks, self.rows + rows);
        let (began, blocks_then, rows_then) = self.start;
        let seconds = began.elapsed().as_secs_f64();
        let (all, left, done) =
            (self.blocks.max(1) as f64, self.blocks_left as f64, (blocks_then - self.blocks_left) as f64);
        // The later phases take about as long as their share of the progress figure says.
        let ahead = left + all * (100.0 - COPIED) / COPIED;
        Progress {
            percent: Some(COPIED * (1.0 - left / all)),
            rows_copied: Some(self.rows),
            rows_per_second: (done > 0.0).then(|| (self.rows - rows_then) as f64 / seconds),
            seconds_left: (done > 0.0).then(|| ahead * seconds / done),
            waiting_for: None,
        }
    }
}

impl Transform<'_> {
    pub(super) async fn copy(&self, session: &mut Session) -> Result<()> {
        let mut ledger = self.read_ledger(session).await?;
        self.job.status.set_progress(ledger.credit(0, 0));
        let helpers =
            self.job.change.tuning.jobs.min(usize::try_from(ledger.blocks_left / 64).unwrap_or(0)).saturating_sub(1);
        let mut helpers = try_join_all((0..helpers).map(|_| self.job.session())).await?;
        let (ledger, sharers) = (Mutex::new(ledger), helpers.len() as f64 + 1.0);
        try_join_all(helpers.iter_mut().chain([session]).map(|session| self.copy_chunks(session, &ledger, sharers)))
            .await?;
        Ok(())
    }

    async fn read_ledger(&self, session: &mut Session) -> Result<Ledger> {
        let sizes: Vec<(String, i64)> =
            session.rows(&format!("SELECT log::text, blocks FROM {}", self.space.own("watched"))).await?;
        let done = format!("SELECT log::text, first, beyond, rows FROM {} ORDER BY first", self.space.own("chunks"));
        let done: Vec<(String, i64, i64, i64)> = session.rows(&done).await?;
        let (mut gaps, mut blocks) = (VecDeque::new(), 0);
        for (number, (_, recorder)) in self.space.captures().enumerate() {
            let log = recorder.log.name.as_str();
            let size = sizes.iter().find(|(name, _)| name == log).ok_or(sqlx::Error::RowNotFound)?.1;
            let mut next = 0;
            for (first, beyond) in
                done.iter().filter(|chunk| chunk.0 == log).map(|chunk| (chunk.1, chunk.2)).chain([(size, size)])
            {
                gaps.extend((next < first).then_some((number, next..first)));
                next = beyond;
            }
            blocks += size;
        }
        let (blocks_left, rows) =
            (gaps.iter().map(|(_, gap)| gap.end - gap.start).sum(), done.iter().map(|chunk| chunk.3).sum());
        Ok(Ledger { gaps, blocks, blocks_left, rows, start: (Instant::now(), blocks_left, rows) })
    }

    async fn copy_chunks(&self, session: &mut Session, ledger: &Mutex<Ledger>, sharers: f64) -> Result<()> {
        let ledger = || ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let mut size: f64 = if self.job.max_rate().is_some() { 1.0 } else { 64.0 };
        loop {
            self.job.await_calm().await?;
            let Some((number, blocks)) = ledger().take(size as i64) else { return Ok(()) };
            let began = Instant::now();
            let sql =
                format!("{}; SET LOCAL enable_seqscan = off; {}", self.job.begin(), self.space.chunk(number, &blocks));
            let rows: i64 = session.scalar_as_user(&sql).await?;
            self.job.status.set_progress(ledger().credit(blocks.end - blocks.start, rows));
            failpoint!("chunk");
            self.job.keep_rate(rows as f64, began, sharers).await;

            let fit = self.job.change.tuning.chunk_time.as_secs_f64() / began.elapsed().as_secs_f64();
            size = ((blocks.end - blocks.start) as f64 * fit).min(size * 4.0).max(1.0);
        }
    }
}

impl Workspace {
    /// Copies the blocks, commits them with their checkpoint, and returns their number of rows.
    fn chunk(&self, number: usize, Range { start, end }: &Range<i64>) -> String {
        let Some((transfer, recorder)) = self.captures().nth(number) else { return String::new() };
        let (chunks, log, alias) = (self.own("chunks"), Literal(recorder.log.name.as_str()), &transfer.alias);
        let body = format!(
            "{} WHERE {alias}.ctid OPERATOR(pg_catalog.>=) '({start},0)' AND {alias}.ctid OPERATOR(pg_catalog.<) '({end},0)';
             GET DIAGNOSTICS recast_rows = ROW_COUNT;
             INSERT INTO {chunks} VALUES ({log}, {start}, {end}, recast_rows); {}",
            self.insert(transfer),
            self.guard(transfer)
        );
        let count = pinned(&format!("SELECT rows FROM {chunks} WHERE log = {log} AND first = {start}"));
        format!("DO {}; {count}; COMMIT", plpgsql("recast_rows bigint;", &body))
    }

    /// The statement that converts rows, up to its `WHERE`. `INSERT` applies the same assignment
    /// casts as `ALTER TABLE`, so a value that plain DDL rejects fails here with the same error.
    pub(super) fn insert(&self, transfer: &Transfer) -> String {
        let pairs = transfer.columns.iter().map(|conversion| {
            let value = match &conversion.value {
                Value::Repeatable(sql) | Value::Volatile(sql) => sql.clone(),
                Value::Drawn(sequence) => format!("pg_catalog.nextval({})", self.shadow(sequence).regclass()),
            };
            (conversion.column.to_string(), value)
        });
        let position = transfer.key.is_empty().then(|| (POSITION.to_owned(), format!("{}.ctid", transfer.alias)));
        let (columns, values): (Vec<_>, Vec<_>) = pairs.chain(position).unzip();
        format!(
            "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM ONLY {} AS {}",
            self.shadow(&transfer.table),
            list(columns),
            list(values),
            transfer.table,
            transfer.alias
        )
    }
}
