//! Counts what a transaction on the real server does to sequences.
//!
//! The server counts each time that a session fetches a sequence's page, which `nextval` does once. If a sequence has
//! moved by just so many steps since its mark, no other session has drawn from it. Other statements fetch that page
//! too, so a sequence is marked anew after each of those that touches it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::Result;
use crate::run::backend::{Backend, OPEN};
use crate::run::must_split;
use crate::run::values::acting_calls;
use crate::sql::{Ident, Literal, Statement, Verb, list};

/// A `SELECT` from a sequence fetches its page too, and counts as a scan.
const TALLIES: &str = "
    SELECT pg_catalog.to_json(ARRAY(
        SELECT pg_catalog.json_build_array(seqrelid::bigint, pg_catalog.json_build_object(
            'file', coalesce(pg_catalog.pg_relation_filenode(seqrelid)::bigint, 0),
            'calls', pg_catalog.pg_stat_get_xact_blocks_fetched(seqrelid) - pg_catalog.pg_stat_get_xact_numscans(seqrelid)))
        FROM pg_catalog.pg_sequence))";

/// These let a query fetch a sequence's page with neither a scan nor a draw.
const OTHER_FETCHES: [&str; 4] = ["pg_get_sequence_data", "pg_sequence_last_value", "pg_sequences", "setval"];

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Tally {
    /// `CREATE`, `RESTART` and the like make a new file, and a rollback undoes all that was done in that.
    pub file: u32,
    /// This session's fetches of the page. Only a difference within one transaction has a meaning.
    calls: i64,
}

type Tallies = BTreeMap<u32, Tally>;

#[derive(Deserialize)]
pub(super) struct Position {
    pub name: String,
    pub last: i64,
    pub is_called: bool,
    /// Whether this role may act as its owner.
    pub is_own: bool,
    increment: i64,
    cache: i64,
}

impl Position {
    pub fn next(&self) -> i128 {
        i128::from(self.last) + if self.is_called { i128::from(self.increment) } else { 0 }
    }

    /// How far one fetch of its page moves it.
    pub fn stride(&self) -> i128 {
        i128::from(self.increment) * i128::from(self.cache)
    }

    pub fn steps_to(&self, later: &Self) -> i128 {
        (later.next() - self.next()).checked_div(self.stride()).unwrap_or(0)
    }
}

/// Where a sequence stood before the transaction could draw from it, or after it has last touched it in another way.
pub(super) struct Mark {
    /// It is unknown if the sequence was locked, or if this role may not read it.
    pub position: Option<Position>,
    tally: Tally,
    /// The file that it had at its first mark. Draws from any later file do not outlast the rollback.
    file: u32,
    /// The draws from that file before this mark, which cannot go back.
    pub earlier_draws: i64,
}

impl Mark {
    /// The draws since this mark, given the session's count of fetches now.
    fn draws(&self, calls: i64) -> i64 {
        if self.tally.file == self.file { calls - self.tally.calls } else { 0 }
    }
}

/// The files of the sequences that a statement has set.
#[derive(Default)]
pub(in crate::run) struct Sets {
    files: Vec<u32>,
    does_more: bool,
}

impl Sets {
    /// Forgets what the rollback has undone, and says whether the statement is spent.
    pub(super) fn keep_lasting(&mut self, lasting: &BTreeSet<u32>) -> Result<bool> {
        let all = self.files.len();
        self.files.retain(|file| lasting.contains(file));
        if self.is_spent() && (self.does_more || self.files.len() < all) {
            return Err(must_split("call setval from a statement that does more, before the DDL,"));
        }
        Ok(self.is_spent())
    }

    /// Once the transaction is rolled back, whether all that the statement has done is still in effect.
    pub fn is_spent(&self) -> bool {
        !self.files.is_empty()
    }
}

/// What was known before a statement whose fetches need not be draws.
pub(in crate::run) struct Before {
    tallies: Tallies,
    calls_setval: bool,
    does_more: bool,
}

#[derive(Default)]
pub(in crate::run) struct Marks {
    all: BTreeMap<u32, Mark>,
    covers_every_sequence: bool,
}

impl Marks {
    /// Marks the sequences that the statement could move.
    pub async fn before(&mut self, real: &mut Backend, statement: &Statement) -> Result<Option<Before>> {
        let words = statement.all_words();
        let says = |word: &str| words.contains(&Ident::new(word));
        let (is_read, fetches) = (statement.only_reads(), OTHER_FETCHES.into_iter().any(says));
        let must_ask = is_read && (fetches || !self.covers_every_sequence);
        let calls = if must_ask { acting_calls(real, statement).await? } else { Vec::new() };
        let may_draw = match statement.verb {
            _ if is_read => !calls.is_empty(),
            Verb::Alter => says("nextval"),
            verb => statement.is_query() || verb.runs_routine(),
        };
        if may_draw && !self.covers_every_sequence {
            self.mark_for(real, statement).await?;
        }
        let calls_setval = may_draw && says("setval");
        let alters = !may_draw && (statement.verb.defines() || statement.verb == Verb::Truncate);
        let must_watch = calls_setval || (!self.all.is_empty() && (fetches || alters));
        if !must_watch {
            return Ok(None);
        }
        let does_more = !is_read || calls.iter().any(|call| call != "setval" && call != "nextval");
        Ok(Some(Before { tallies: tallies(real).await?, calls_setval, does_more }))
    }

    async fn mark_for(&mut self, real: &mut Backend, statement: &Statement) -> Result<()> {
        // Every migration writes its history, so for that only the positions of its own sequences are read.
        let of_history = match statement.written_table().filter(|_| statement.keeps_history()) {
            Some(table) => {
                let columns = format!("attrelid = pg_catalog.to_regclass({})", Literal(&table.to_string()));
                Some(serials(real, &columns).await?)
            }
            None => None,
        };
        if of_history.as_ref().is_some_and(|serials| serials.iter().all(|serial| self.all.contains_key(serial))) {
            return Ok(());
        }
        self.covers_every_sequence = of_history.is_none();
        let mut new = tallies(real).await?;
        new.retain(|sequence, _| {
            !self.all.contains_key(sequence) && of_history.as_ref().is_none_or(|serials| serials.contains(sequence))
        });
        let mut positions = positions(real, new.keys()).await?;
        for (sequence, tally) in new {
            let position = positions.remove(&sequence);
            self.all.insert(sequence, Mark { position, tally, file: tally.file, earlier_draws: 0 });
        }
        Ok(())
    }

    /// Finds what the statement has touched, and marks that anew.
    pub async fn after(&mut self, real: &mut Backend, before: Option<Before>) -> Result<Sets> {
        let Some(before) = before.filter(|_| real.status == OPEN) else { return Ok(Sets::default()) };
        let calls_before = |sequence: &u32| before.tallies.get(sequence).map_or(0, |tally| tally.calls);
        let mut touched = tallies(real).await?;
        touched.retain(|sequence, tally| tally.calls != calls_before(sequence));
        let mut positions = positions(real, touched.keys()).await?;
        for (sequence, tally) in &touched {
            if let Some(mark) = self.all.get_mut(sequence) {
                mark.earlier_draws += mark.draws(calls_before(sequence));
                (mark.position, mark.tally) = (positions.remove(sequence), *tally);
            }
        }
        let files = touched.values().filter(|_| before.calls_setval).map(|tally| tally.file).collect();
        Ok(Sets { files, does_more: before.does_more })
    }

    /// The sequences whose draws have outlasted the rollback, each with the number of those since its mark.
    pub(super) fn drawn(&self, now: &Tallies) -> BTreeMap<u32, (&Mark, i64)> {
        let lasting = self.all.iter().filter_map(|(sequence, mark)| {
            let draws = mark.draws(now.get(sequence).filter(|tally| tally.file == mark.file)?.calls);
            (mark.earlier_draws + draws > 0).then_some((*sequence, (mark, draws)))
        });
        lasting.collect()
    }
}

pub(super) async fn tallies(backend: &mut Backend) -> Result<Tallies> {
    Ok(backend.json::<Vec<_>>(TALLIES).await?.into_iter().collect())
}

pub(super) async fn positions(
    backend: &mut Backend,
    sequences: impl IntoIterator<Item = &u32>,
) -> Result<BTreeMap<u32, Position>> {
    let sequences = list(sequences);
    if sequences.is_empty() {
        return Ok(BTreeMap::new());
    }
    backend.execute(&include_str!("positions.sql").replace("@SEQUENCES@", &sequences)).await?;
    Ok(backend.json::<Vec<_>>("SELECT pg_catalog.current_setting('recast.positions')").await?.into_iter().collect())
}

/// The sequences of the columns that a condition on `pg_attribute` picks.
pub(super) async fn serials(backend: &mut Backend, columns: &str) -> Result<Vec<u32>> {
    backend.json(&include_str!("serials.sql").replace("@COLUMNS@", columns)).await
}
