//! Keeps a transaction that moves to a clone from changing a sequence twice.
//!
//! The rollback before that move undoes neither `nextval` nor `setval`, and the block would call both again. So the
//! values that were drawn are given back, and a `setval` is left out of the block.
//!
//! Values go back only if no other session has drawn one in between. The server counts each time that this session
//! fetches a sequence's page, which `nextval` does once. If the sequence has moved by just so many steps since its
//! mark, all of them were ours. A sequence that others use has no values on which a migration could rely.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::Deserialize;

use super::backend::{Backend, OPEN};
use super::must_split;
use super::transcript::Step;
use super::values::acting_calls;
use crate::Result;
use crate::db::millis;
use crate::sql::{Ident, Literal, Statement, Verb, list};

/// A `SELECT` from a sequence fetches its page too, and counts as a scan.
const TALLIES: &str = "
    SELECT pg_catalog.to_json(ARRAY(
        SELECT pg_catalog.json_build_array(seqrelid::bigint, pg_catalog.json_build_object(
            'file', coalesce(pg_catalog.pg_relation_filenode(seqrelid)::bigint, 0),
            'calls', pg_catalog.pg_stat_get_xact_blocks_fetched(seqrelid) - pg_catalog.pg_stat_get_xact_numscans(seqrelid)))
        FROM pg_catalog.pg_sequence))";

/// These fetch a sequence's page without a scan, which would pass for a draw.
const PEEKS: [&str; 3] = ["pg_get_sequence_data", "pg_sequence_last_value", "pg_sequences"];

#[derive(Clone, Copy, Deserialize)]
struct Tally {
    /// `CREATE`, `RESTART` and the like make a new file, and a rollback undoes all that was done in that.
    file: u32,
    /// This session's calls of `nextval` and `setval`. Only a difference within one transaction has a meaning.
    calls: i64,
}

type Tallies = BTreeMap<u32, Tally>;

#[derive(Deserialize)]
struct Position {
    /// It is quoted, and has its schema.
    name: String,
    last: i64,
    is_called: bool,
    increment: i64,
    cache: i64,
}

impl Position {
    fn next(&self) -> i128 {
        i128::from(self.last) + if self.is_called { i128::from(self.increment) } else { 0 }
    }

    /// How far one fetch of its page moves it.
    fn stride(&self) -> i128 {
        i128::from(self.increment) * i128::from(self.cache)
    }
}

/// Where a sequence stood before the transaction could draw from it, or after it has last set it.
struct Mark {
    position: Position,
    tally: Tally,
    /// The draws before that `setval`, which cannot go back.
    earlier_draws: i64,
}

/// The sequences that a statement has set.
#[derive(Default)]
pub(super) struct Sets {
    files: Vec<u32>,
    does_more: bool,
}

impl Sets {
    /// Once the transaction is rolled back, whether all that the statement has done is still in effect.
    pub fn is_spent(&self) -> bool {
        !self.files.is_empty()
    }
}

/// What was known before a statement that may call `setval`.
pub(super) struct Before {
    tallies: Tallies,
    does_more: bool,
}

/// What one transaction has done to sequences on the real server.
#[derive(Default)]
pub(super) struct Sequences {
    marks: BTreeMap<u32, Mark>,
    has_marked_all: bool,
    has_peeked: bool,
    /// Whether it has rolled back to a savepoint.
    pub has_undone_a_part: bool,
}

impl Sequences {
    /// Marks the sequences that the statement could move.
    pub async fn before(&mut self, real: &mut Backend, statement: &Statement) -> Result<Option<Before>> {
        let words = statement.all_words();
        let says = |word: &str| words.contains(&Ident::new(word));
        self.has_peeked |= PEEKS.into_iter().any(says);
        if self.has_marked_all && !says("setval") {
            return Ok(None);
        }
        // Every migration writes its history, and that must not cost a look at every sequence.
        if let Some(history) = statement.written_table().filter(|_| statement.keeps_history()) {
            let columns = format!("attrelid = pg_catalog.to_regclass({})", Literal(&history.to_string()));
            let serials = serials(real, &columns).await?;
            return self.mark_new(real, serials).await.map(|()| None);
        }
        let is_read = statement.only_reads();
        let calls = if is_read { acting_calls(real, statement).await? } else { Vec::new() };
        let may_draw = match statement.verb {
            _ if is_read => !calls.is_empty(),
            Verb::Alter => says("nextval"),
            verb => statement.is_query() || verb.runs_routine(),
        };
        if !may_draw {
            return Ok(None);
        }
        let tallies = tallies(real).await?;
        if !std::mem::replace(&mut self.has_marked_all, true) {
            self.mark_new(real, tallies.keys().copied().collect()).await?;
        }
        let does_more = !is_read || calls.iter().any(|call| call != "setval" && call != "nextval");
        Ok(says("setval").then_some(Before { tallies, does_more }))
    }

    /// Finds what the statement has set, and marks that anew.
    pub async fn after(&mut self, real: &mut Backend, before: Option<Before>) -> Result<Sets> {
        let Some(before) = before.filter(|_| real.status == OPEN) else { return Ok(Sets::default()) };
        let calls_before = |sequence: &u32| before.tallies.get(sequence).map_or(0, |tally| tally.calls);
        let mut set = tallies(real).await?;
        set.retain(|sequence, tally| tally.calls != calls_before(sequence));
        for (sequence, position) in positions(real, set.keys()).await? {
            if let Some((mark, tally)) = self.marks.get_mut(&sequence).zip(set.get(&sequence)) {
                let earlier_draws = mark.earlier_draws + calls_before(&sequence) - mark.tally.calls;
                *mark = Mark { position, tally: *tally, earlier_draws };
            }
        }
        Ok(Sets { files: set.values().map(|tally| tally.file).collect(), does_more: before.does_more })
    }

    async fn mark_new(&mut self, real: &mut Backend, mut sequences: Vec<u32>) -> Result<()> {
        sequences.retain(|sequence| !self.marks.contains_key(sequence));
        if sequences.is_empty() {
            return Ok(());
        }
        let tallies = tallies(real).await?;
        for (sequence, position) in positions(real, &sequences).await? {
            let mark = tallies.get(&sequence).map(|tally| Mark { position, tally: *tally, earlier_draws: 0 });
            self.marks.extend(mark.map(|mark| (sequence, mark)));
        }
        Ok(())
    }

    /// Rolls the transaction back, and returns the names of the sequences whose values it has given back.
    pub async fn roll_back(&self, real: &mut Backend, steps: &mut [Step], patience: Duration) -> Result<Vec<String>> {
        // The server may clear its counts as soon as the session is outside a transaction.
        real.execute("ROLLBACK AND CHAIN").await?;
        let now = tallies(real).await;
        real.execute("ROLLBACK").await?;
        let now = now?;

        let lasting = Vec::from_iter(now.values().map(|tally| tally.file).sorted());
        let mut refusal = None;
        for Step { sets, .. } in steps.iter_mut() {
            let all = sets.files.len();
            sets.files.retain(|file| lasting.binary_search(file).is_ok());
            if sets.is_spent() && (sets.does_more || sets.files.len() < all) {
                refusal = Some(must_split("call setval from a statement that does more, before the DDL,"));
            }
        }

        let (seen, mut returned) = (seen_draws(real, steps).await?, Vec::new());
        for (sequence, mark) in &self.marks {
            let Some(tally) = now.get(sequence).filter(|tally| tally.file == mark.tally.file) else { continue };
            let (draws, seen) = (tally.calls - mark.tally.calls, seen.get(sequence).copied().unwrap_or(0));
            // The block has the values that the command has seen written in, which holds however long it takes.
            // It would not draw those again that a part has drawn which was undone.
            if self.has_peeked || mark.earlier_draws + draws == seen || (self.has_undone_a_part && seen > 0) {
                continue;
            }
            if mark.earlier_draws > 0 {
                refusal = Some(must_split("draw from a sequence and then set it, before the DDL,"));
            } else if draws > 0 && give_back(real, *sequence, &mark.position, draws, patience).await? {
                returned.push(mark.position.name.clone());
            }
        }
        refusal.map_or(Ok(returned), Err)
    }
}

async fn tallies(real: &mut Backend) -> Result<Tallies> {
    Ok(real.json::<Vec<_>>(TALLIES).await?.into_iter().collect())
}

/// It must be called inside a transaction.
async fn positions(real: &mut Backend, sequences: impl IntoIterator<Item = &u32>) -> Result<Vec<(u32, Position)>> {
    real.execute(&include_str!("positions.sql").replace("@SEQUENCES@", &list(sequences))).await?;
    real.json("SELECT pg_catalog.current_setting('recast.positions')").await
}

async fn serials(real: &mut Backend, columns: &str) -> Result<Vec<u32>> {
    real.json(&include_str!("serials.sql").replace("@COLUMNS@", columns)).await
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

/// Sets a sequence back to its mark, if these draws are all that has moved it. Says whether it has done so.
async fn give_back(real: &mut Backend, sequence: u32, mark: &Position, draws: i64, patience: Duration) -> Result<bool> {
    let expected = mark.stride().saturating_mul(draws.into()).saturating_add(mark.next() - i128::from(mark.increment));
    let sql = include_str!("give_back.sql")
        .replace("@SEQUENCE@", &sequence.to_string())
        .replace("@EXPECTED@", &expected.to_string())
        .replace("@STRIDE@", &mark.stride().abs().to_string())
        .replace("@PATIENCE@", &millis(patience).to_string())
        .replace("@LAST@", &mark.last.to_string())
        .replace("@IS_CALLED@", &mark.is_called.to_string());
    real.execute(&sql).await?;
    real.json("SELECT pg_catalog.current_setting('recast.is_returned')").await
}
