//! Keeps a transaction that moves to a clone from changing a sequence twice.
//!
//! The rollback before that move undoes neither `nextval` nor `setval`, and the block would call both again. So a
//! `setval` is left out of the block, and each sequence from which the transaction has drawn meets one of three ends:
//!
//! - It is *returned*: it gets its values back, and the block draws them again.
//! - It is *kept* where it is. The block has the values that the command has seen written in, and the transaction is
//!   refused if the replay on the clone draws any other.
//! - Another session has drawn from it too. It then has no values on which a migration could rely, and keeps its gap.

mod marks;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use itertools::Itertools;

pub(super) use marks::{Marks, Sets};
use marks::{Position, positions, serials, tallies};

use super::backend::Backend;
use super::must_split;
use super::transcript::{Step, Transcript};
use crate::db::millis;
use crate::sql::list;
use crate::{Error, Result};

/// What has become of the sequences. Each name is quoted, and has its schema.
#[derive(Default)]
pub(super) struct Settled {
    pub returned: Vec<String>,
    pub kept: Vec<String>,
    /// Whether the block lacks a call that the transaction has made, and so has another `lastval()`.
    pub omits_a_call: bool,
}

/// Rolls the real transaction back, and settles what it has done to sequences.
pub(super) async fn roll_back(real: &mut Backend, transcript: &mut Transcript, patience: Duration) -> Result<Settled> {
    // The server may clear its counts as soon as the session is outside a transaction.
    real.execute("ROLLBACK AND CHAIN").await?;
    let now = tallies(real).await;
    real.execute("ROLLBACK").await?;
    let (now, Transcript { steps, marks, has_undone_a_part, .. }) = (now?, transcript);

    let lasting = BTreeSet::from_iter(now.values().map(|tally| tally.file));
    let mut settled = Settled::default();
    for step in &mut steps.items {
        settled.omits_a_call |= step.sets.keep_lasting(&lasting)?;
    }
    let drawn = marks.drawn(&now);
    let seen = if drawn.is_empty() { BTreeMap::new() } else { seen_draws(real, &steps.items).await? };
    let ends = positions(real, drawn.keys()).await?;
    for (sequence, (mark, draws)) in drawn {
        let seen = seen.get(&sequence).copied().unwrap_or(0);
        let Some((start, end)) = mark.position.as_ref().zip(ends.get(&sequence)) else {
            // This role could not read the sequence, so only values that are written in are sure to be the same.
            if mark.earlier_draws + draws != seen {
                let name = format!("SELECT pg_catalog.to_json({sequence}::pg_catalog.regclass::pg_catalog.text)");
                return Err(cannot_draw_again(&real.json::<String>(&name).await?));
            }
            settled.omits_a_call = true;
            continue;
        };
        // A value that is written in holds however long the change takes. One that is drawn again may be taken by then,
        // and it would be another if a part that has drawn before it was rolled back.
        let is_written_in = draws == seen || (*has_undone_a_part && seen > 0);
        let can_go_back = mark.earlier_draws == 0 && end.is_own && !is_written_in;
        let has_other_users = match start.steps_to(end).cmp(&draws.into()) {
            Ordering::Equal if can_go_back => {
                if give_back(real, sequence, start, end, patience).await? {
                    settled.returned.push(end.name.clone());
                    continue;
                }
                positions(real, [&sequence]).await?.get(&sequence).is_some_and(|now| now.next() != end.next())
            }
            order => order.is_gt() && mark.earlier_draws == 0,
        };
        settled.omits_a_call |= seen > 0;
        settled.kept.extend((!has_other_users).then(|| end.name.clone()));
    }
    Ok(settled)
}

/// Where the kept sequences stand on a clone.
pub(super) struct Kept(BTreeMap<u32, Position>);

impl Kept {
    pub async fn of(clone: &mut Backend, sequences: &BTreeSet<u32>) -> Result<Self> {
        positions(clone, sequences).await.map(Self)
    }

    pub async fn ensure_unmoved(&self, clone: &mut Backend) -> Result<()> {
        let now = positions(clone, self.0.keys()).await?;
        match self.0.iter().find(|(sequence, then)| now.get(sequence).is_some_and(|now| now.next() != then.next())) {
            Some((_, moved)) => Err(cannot_draw_again(&moved.name)),
            None => Ok(()),
        }
    }
}

fn cannot_draw_again(sequence: &str) -> Error {
    must_split(&format!("draw the same values again from sequence {sequence}"))
}

/// For each sequence, how many of its values an `INSERT` of one row has returned.
async fn seen_draws(real: &mut Backend, steps: &[Step]) -> Result<BTreeMap<u32, i64>> {
    let has_one_row = |step: &Step| step.reply.frames.iter().filter(|frame| frame.tag() == b'D').count() == 1;
    let inserts = steps.iter().filter(|step| step.statement.filled_table().is_some() && has_one_row(step));
    let mut seen = BTreeMap::new();
    for ((sql, types), times) in inserts.map(|step| (&step.statement.sql, &step.binding.arguments.types)).counts() {
        // It fails if it uses something that the transaction has made. Its values then go back like any others.
        let Ok((_, columns)) = real.describe(sql, types).await else { continue };
        let columns = list(columns.iter().map(|column| format!("({}, {})", column.table_id as u32, column.column_id)));
        for sequence in serials(real, &format!("(attrelid, attnum) IN ({columns})")).await? {
            *seen.entry(sequence).or_default() += i64::try_from(times).unwrap_or(i64::MAX);
        }
    }
    Ok(seen)
}

/// Sets a sequence back from `end` to `mark`, and says whether it has done so.
///
/// It has not if another session has drawn from it since or holds a lock on it, or if an event trigger objects.
async fn give_back(
    real: &mut Backend,
    sequence: u32,
    mark: &Position,
    end: &Position,
    patience: Duration,
) -> Result<bool> {
    let sql = include_str!("give_back.sql")
        .replace("@SEQUENCE@", &sequence.to_string())
        .replace("@END@", &end.last.to_string())
        .replace("@STRIDE@", &mark.stride().abs().to_string())
        .replace("@PATIENCE@", &millis(patience).to_string())
        .replace("@LAST@", &mark.last.to_string())
        .replace("@IS_CALLED@", &mark.is_called.to_string());
    real.execute(&sql).await?;
    real.json("SELECT pg_catalog.current_setting('recast.is_returned')").await
}
