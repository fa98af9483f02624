//! The ranges of blocks that are still to be copied.

use std::collections::VecDeque;
use std::ops::Range;

use tokio::time::Instant;

use super::SyncSet;
use crate::Result;
use crate::db::{Session, Work};
use crate::registry::Progress;
use crate::runtime::forecast::COPIED;

/// Some blocks of one link's table.
pub(super) struct Chunk {
    pub link: usize,
    pub blocks: Range<i64>,
    /// How many the table has.
    pub size: i64,
}

/// The work that is left, and the tally of what is done.
pub(super) struct ChunkLedger {
    /// For each of the set's parts.
    gaps: Vec<VecDeque<Chunk>>,
    pub blocks: i64,
    now: CopyCount,
    /// When this worker began, and the tally then.
    start: (Instant, CopyCount),
    /// The seconds that this worker's chunks have taken, which a throttle does not lengthen.
    busy: f64,
}

#[derive(Clone, Copy)]
struct CopyCount {
    blocks_left: i64,
    rows: i64,
}

impl ChunkLedger {
    pub async fn read(session: &mut Session, set: &SyncSet) -> Result<Self> {
        let sizes = |own: &SyncSet| Work::ask(format!("SELECT log::text, blocks FROM {}", own.own("watched")));
        let sizes: Vec<(String, i64)> = session.rows_as_user(&set.gather(&["text", "int8"], sizes)).await?;
        let done =
            |own: &SyncSet| Work::ask(format!("SELECT log::text, first, beyond, rows FROM {}", own.own("chunks")));
        let mut done: Vec<(String, i64, i64, i64)> =
            session.rows_as_user(&set.gather(&["text", "int8", "int8", "int8"], done)).await?;
        done.sort();

        let (mut gaps, mut blocks) = (Vec::new(), 0);
        for part in set.parts() {
            let mut own = VecDeque::new();
            for (number, link) in part.links.iter().enumerate() {
                let log = link.recorder.log.name.as_str();
                let size = sizes.iter().find(|(name, _)| name == log).ok_or(sqlx::Error::RowNotFound)?.1;
                let copied = done.iter().filter(|(name, ..)| name == log).map(|(_, first, beyond, _)| *first..*beyond);
                own.extend(gaps_between(copied, size).map(|blocks| Chunk { link: number, blocks, size }));
                blocks += size;
            }
            gaps.push(own);
        }
        let blocks_left = gaps.iter().flatten().map(Chunk::len).sum();
        let now = CopyCount { blocks_left, rows: done.iter().map(|(.., rows)| rows).sum() };
        Ok(Self { gaps, blocks, now, start: (Instant::now(), now), busy: 0.0 })
    }

    pub fn blocks_left(&self, part: usize) -> i64 {
        self.gaps.get(part).into_iter().flatten().map(Chunk::len).sum()
    }

    pub fn take(&mut self, part: usize, most: i64) -> Option<Chunk> {
        let gaps = self.gaps.get_mut(part)?;
        let Chunk { link, blocks, size } = gaps.pop_front()?;
        let end = blocks.end.min(blocks.start + most);
        if end < blocks.end {
            gaps.push_front(Chunk { link, blocks: end..blocks.end, size });
        }
        Some(Chunk { link, blocks: blocks.start..end, size })
    }

    pub fn credit(&mut self, chunk: &Chunk, rows: i64, seconds: f64) {
        self.busy += seconds;
        self.now.blocks_left -= chunk.len();
        self.now.rows += rows;
    }

    /// The seconds that all blocks take, unthrottled.
    pub fn pace(&self) -> Option<f64> {
        let done = self.start.1.blocks_left - self.now.blocks_left;
        (done > 0).then(|| self.busy * self.blocks as f64 / done as f64)
    }

    /// `later` is the work that follows the copy, in copies.
    pub fn progress(&self, later: f64) -> Progress {
        let (began, then) = self.start;
        let seconds = began.elapsed().as_secs_f64();
        let all = self.blocks.max(1) as f64;
        let left = self.now.blocks_left as f64;
        let done = (then.blocks_left - self.now.blocks_left) as f64;
        Progress {
            percent: Some(COPIED * (1.0 - left / all)),
            rows_copied: Some(self.now.rows),
            rows_per_second: (done > 0.0).then(|| (self.now.rows - then.rows) as f64 / seconds),
            seconds_left: self.pace().map(|pace| left * seconds / done + later * pace),
            waiting_for: None,
        }
    }
}

/// What the ranges, which must be in order, leave out of the first `size` blocks.
fn gaps_between(ranges: impl Iterator<Item = Range<i64>>, size: i64) -> impl Iterator<Item = Range<i64>> {
    let ends = ranges.chain(std::iter::once(size..size));
    ends.scan(0, |next, range| Some(std::mem::replace(next, range.end)..range.start)).filter(|gap| !gap.is_empty())
}

impl Chunk {
    pub fn len(&self) -> i64 {
        self.blocks.end - self.blocks.start
    }
}
