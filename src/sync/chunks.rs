//! The ranges of blocks that are still to be copied.

use std::collections::VecDeque;
use std::ops::Range;

use tokio::time::Instant;

use super::{COPIED, SyncSet};
use crate::Result;
use crate::db::Session;
use crate::registry::Progress;

/// Some blocks of one link's table.
pub(super) struct Chunk {
    pub link: usize,
    pub blocks: Range<i64>,
}

/// The work that is left, and the tally of what is done.
pub(super) struct Ledger {
    gaps: VecDeque<Chunk>,
    blocks: i64,
    now: Tally,
    /// When this worker began, and the tally then.
    start: (Instant, Tally),
    /// The seconds that this worker's chunks have taken, which a throttle does not lengthen.
    busy: f64,
}

#[derive(Clone, Copy)]
struct Tally {
    blocks_left: i64,
    rows: i64,
}

impl Ledger {
    pub async fn read(session: &mut Session, set: &SyncSet) -> Result<Self> {
        let sizes = format!("SELECT log::text, blocks FROM {}", set.own("watched"));
        let sizes: Vec<(String, i64)> = session.rows(&sizes).await?;
        let done = format!("SELECT log::text, first, beyond, rows FROM {} ORDER BY first", set.own("chunks"));
        let done: Vec<(String, i64, i64, i64)> = session.rows(&done).await?;

        let (mut gaps, mut blocks) = (VecDeque::new(), 0);
        for (number, link) in set.links.iter().enumerate() {
            let log = link.recorder.log.name.as_str();
            let size = sizes.iter().find(|(name, _)| name == log).ok_or(sqlx::Error::RowNotFound)?.1;
            let copied = done.iter().filter(|(name, ..)| name == log).map(|(_, first, beyond, _)| *first..*beyond);
            let mut next = 0;
            for range in copied.chain(std::iter::once(size..size)) {
                if next < range.start {
                    gaps.push_back(Chunk { link: number, blocks: next..range.start });
                }
                next = range.end;
            }
            blocks += size;
        }
        let now =
            Tally { blocks_left: gaps.iter().map(Chunk::len).sum(), rows: done.iter().map(|(.., rows)| rows).sum() };
        Ok(Self { gaps, blocks, now, start: (Instant::now(), now), busy: 0.0 })
    }

    pub fn blocks_left(&self) -> i64 {
        self.now.blocks_left
    }

    pub fn take(&mut self, most: i64) -> Option<Chunk> {
        let Chunk { link, blocks } = self.gaps.pop_front()?;
        let end = blocks.end.min(blocks.start + most);
        if end < blocks.end {
            self.gaps.push_front(Chunk { link, blocks: end..blocks.end });
        }
        Some(Chunk { link, blocks: blocks.start..end })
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

impl Chunk {
    pub fn len(&self) -> i64 {
        self.blocks.end - self.blocks.start
    }
}
