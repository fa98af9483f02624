//! What can be known beforehand, without a superuser, of the disk that a long change takes and of what will get in its way.

use bytesize::ByteSize;
use serde::Deserialize;
use serde_json::json;

use super::report::Plan;
use crate::db::{ReaderKind, Session, TRANSACTIONS_LEFT, WalReader};
use crate::model::Options;
use crate::{Error, Result};

/// The bytes that a paced change gets through in a second, on the slow side.
const SPEED: f64 = 10e6;
/// A change that takes fewer seconds is over before the rate of transactions can matter.
const BRIEF: f64 = 60.0;
const TRANSACTIONS_PER_SECOND: &str = "
    SELECT (age(split_part(next_xid, ':', 2)::xid) / greatest(60, date_part('epoch', now() - checkpoint_time)))::float8
    FROM pg_control_checkpoint()";

#[derive(Deserialize)]
struct Outlook {
    /// A table, and the transactions that are left until its vacuum to prevent wraparound.
    closest_to_wraparound: Option<(String, f64)>,
    freeze_max_age: f64,
    largest_index: u64,
    sort_memory: u64,
    temp_file_limit: Option<u64>,
    slot_limit: Option<u64>,
    may_read_checkpoint: bool,
}

/// Completes the plan of a transform that copies `tables`, which take `bytes`, and writes about as much WAL.
pub(super) async fn add(
    session: &mut Session,
    plan: &mut Plan,
    options: &Options,
    (tables, bytes): (&[u32], u64),
) -> Result<()> {
    let outlook = Outlook::of(session, tables).await?;
    let readers = WalReader::seen_by(session).await?;
    let kept = readers.iter().map(|reader| outlook.kept_by(reader, bytes)).max().filter(|kept| *kept > 0);
    (plan.extra_disk_bytes, plan.kept_wal_bytes) = (Some(bytes), kept);
    plan.notes.extend(readers.iter().filter_map(|reader| outlook.warn_of_reader(reader, bytes)));
    plan.notes.extend(outlook.warn_of_sorts());
    plan.notes.extend(outlook.warn_of_wraparound(session, bytes as f64 / SPEED).await?);
    if let Some(most) = options.throttle.disk().filter(|most| bytes + kept.unwrap_or(0) > *most) {
        plan.refusal.get_or_insert_with(|| too_big(most, bytes, kept));
    }
    Ok(())
}

/// Completes the plan of a recipe on `tables`, whose steps wait for a vacuum as a transform's do.
pub(super) async fn add_to_recipe(session: &mut Session, plan: &mut Plan, tables: &[u32]) -> Result<()> {
    plan.notes.extend(Outlook::of(session, tables).await?.warn_of_wraparound(session, 0.0).await?);
    Ok(())
}

impl Outlook {
    async fn of(session: &mut Session, tables: &[u32]) -> Result<Self> {
        let query = include_str!("outlook.sql").replace("@TRANSACTIONS_LEFT@", TRANSACTIONS_LEFT);
        Ok(session.json(&query, json!(tables)).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }

    /// How much of `wal` stays on the disk for the reader's sake.
    fn kept_by(&self, reader: &WalReader, wal: u64) -> u64 {
        match reader.kind {
            ReaderKind::Slot if reader.is_stuck => self.slot_limit.map_or(wal, |limit| limit.min(wal)),
            ReaderKind::Archive if reader.is_stuck => wal,
            _ => 0,
        }
    }

    fn warn_of_reader(&self, reader: &WalReader, wal: u64) -> Option<String> {
        let (label, size) = (reader.label(), ByteSize(wal));
        let is_lost = self.slot_limit.is_some_and(|limit| reader.backlog() + wal > limit);
        Some(match reader.kind {
            _ if !reader.is_stuck => return None,
            ReaderKind::Archive => format!(
                "The archive is failing, so the disk would keep all the WAL of this change, about {size}. Mend the archive first."
            ),
            _ if is_lost => format!(
                "Nobody reads {label}, and the WAL of this change, about {size}, would take it past max_slot_wal_keep_size. \
                 Its reader would then have to start afresh."
            ),
            _ => format!(
                "Nobody reads {label}, so the disk would keep all the WAL of this change, about {size}. Start its reader, or drop it."
            ),
        })
    }

    fn warn_of_sorts(&self) -> Option<String> {
        let limit = self.temp_file_limit.filter(|limit| self.largest_index > self.sort_memory.max(*limit))?;
        Some(format!(
            "Building the largest index takes about {} of temporary files, and would fail under the temp_file_limit of {}.",
            ByteSize(self.largest_index),
            ByteSize(limit)
        ))
    }

    /// Such a vacuum is likely if the transactions that are left are few, or would be used up at the present rate.
    async fn warn_of_wraparound(&self, session: &mut Session, seconds: f64) -> Result<Option<String>> {
        let Some((table, left)) = &self.closest_to_wraparound else { return Ok(None) };
        if *left < 0.0 {
            return Ok(Some(format!(
                "A vacuum to prevent wraparound is running on {table}, or is about to. Such a vacuum does not give way, so the change would wait for it."
            )));
        }
        let is_rate_needed = seconds > BRIEF && self.may_read_checkpoint;
        let rate: f64 = if is_rate_needed { session.scalar(TRANSACTIONS_PER_SECOND).await? } else { 0.0 };
        Ok((*left < (rate * seconds).max(self.freeze_max_age / 20.0)).then(|| {
            format!(
                "A vacuum to prevent wraparound is likely to run on {table} during the change, since it is due in {left:.0} transactions. \
                 Such a vacuum does not give way, so the change would wait for it. Run VACUUM (FREEZE) on the table first."
            )
        }))
    }
}

fn too_big(most: u64, tables: u64, wal: Option<u64>) -> Error {
    let wal = wal.map(|wal| format!(", and a slot or the archive would keep {} of its WAL", ByteSize(wal)));
    Error::refused(format!("cannot make this change within the {} that --max-disk allows", ByteSize(most)))
        .with_detail(format!("Its copy would take about {}{}.", ByteSize(tables), wal.unwrap_or_default()))
        .with_hint("Make room on the disk, and raise the limit.")
}
