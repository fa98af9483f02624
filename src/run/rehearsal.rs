//! A transaction that runs on a clone, and the block that is to do the same on the real tables.
//!
//! A table that is big has no rows there, and is called *hollow*. The server's counters tell which statement has read
//! one. No result that rests on such a read reaches the command, and any other that rests on rows is checked again
//! when the block runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use pgwire::messages::response::CommandComplete;

use super::backend::{Arguments, Backend, OPEN, Reply};
use super::clone::Clone;
use super::commit::SessionSettings;
use super::conversation::Request;
use super::disguise::Disguise;
use super::frames::Frame;
use super::sequences::{Kept, Settled};
use super::temporary::Temporaries;
use super::transcript::{Step, Transcript, Undoable};
use super::values::{Drawn, Outcome, acting_calls, with_arguments};
use super::{SPLIT, Shared, cannot_rebuild_views, must_split};
use crate::coordinator::Coordinator;
use crate::error::SqlState;
use crate::sql::{Clause, Kind, Literal, ObjectKind, SavepointStep, Statement, Verb, list, parse};
use crate::{Error, ErrorKind, Result};

/// The real run leaves out what is rolled back to a savepoint, so the clone's sequences must give those values again.
/// The mark is a local setting, which that rollback brings back.
const MARK_SEQUENCES: &str = include_str!("mark_sequences.sql");
const REWIND_SEQUENCES: &str =
    "DO $$ BEGIN EXECUTE coalesce(pg_catalog.current_setting('recast.sequences', true), ''); END $$";

pub(super) struct Rehearsal {
    pub backend: Backend,
    /// A dry run has one clone for all its transactions.
    clone: Option<Clone>,
    hollow: Arc<Mutex<BTreeSet<u32>>>,
    has_rights: bool,
    /// Whether a dry run has put a transaction around a statement that the command has sent alone.
    pub is_wrapped: bool,
    settings: SessionSettings,
    /// Those of the real session.
    temporaries: Temporaries,
    opening: String,
    written: Undoable<Statement>,
    /// The counters as the last statement has left them. Until a dry run changes a big table, it looks at none.
    counters: Option<Counters>,
    /// Whether the command has seen rows of a big table, before the transaction came here.
    has_seen_big_rows: bool,
    has_written_big_rows: bool,
    /// Whether the block lacks a call of `nextval` or `setval` that the transaction has made for real.
    omits_a_call: bool,
}

/// The scans of hollow tables, the rows put into those, and the scans of other tables.
#[derive(Clone, Copy, Default, serde::Deserialize)]
struct Counters(i64, i64, i64);

/// What one statement has done.
#[derive(Clone, Copy, Default)]
struct Touched {
    reads_hollow: bool,
    fills_hollow: bool,
    reads_rows: bool,
}

impl Rehearsal {
    /// Makes a clone, and does there what the transaction has done so far.
    pub async fn open(
        shared: &Shared,
        settings: &SessionSettings,
        temporaries: Temporaries,
        transcript: Transcript,
        settled: Settled,
    ) -> Result<Self> {
        if let Some(obstacle) = transcript.obstacle {
            return Err(must_split(obstacle));
        }
        let clone = Clone::make(shared).await?;
        let replayed = async {
            let (mut backend, _) = Backend::open(&clone.target).await?;
            backend.disguise = Some(Disguise::new(&clone.target, shared.db.target()));
            let mut this = Self {
                settings: settings.clone(),
                temporaries,
                opening: transcript.opening.clone(),
                omits_a_call: settled.omits_a_call,
                ..Self::dry(backend, &clone)
            };
            let returned = this.tables(settled.returned.into_iter()).await?;
            let kept = this.tables(settled.kept.into_iter()).await?;
            let kept = Kept::of(&mut this.backend, &kept).await?;
            // A role may lack the right to some setting, and a new session user takes the role away.
            let rank = |name: &str| ["session_authorization", "role"].iter().position(|last| *last == name);
            let wanted = settings.iter().filter(|(name, _)| clone.has_rights || rank(name).is_none());
            for (name, value) in wanted.sorted_by_key(|(name, _)| rank(name)) {
                this.backend
                    .execute(&format!("SELECT pg_catalog.set_config({}, {}, false)", Literal(name), Literal(value)))
                    .await?;
            }
            this.replay(&transcript, Drawn::ForReal { returned: &returned }).await?;
            kept.ensure_unmoved(&mut this.backend).await.map(|()| this)
        };
        match replayed.await {
            Ok(this) => Ok(Self { clone: Some(clone), ..this }),
            Err(error) => {
                clone.remove().await;
                Err(error)
            }
        }
    }

    pub fn dry(backend: Backend, clone: &Clone) -> Self {
        let (settings, opening, written, counters, has_seen_big_rows, has_written_big_rows) = Default::default();
        let hollow = Arc::clone(&clone.hollow);
        Self {
            backend,
            clone: None,
            hollow,
            has_rights: clone.has_rights,
            is_wrapped: false,
            settings,
            temporaries: Temporaries::default(),
            opening,
            written,
            counters,
            has_seen_big_rows,
            has_written_big_rows,
            omits_a_call: false,
        }
    }

    pub async fn become_strict(&mut self) -> Result<()> {
        if self.counters.is_none() && self.backend.status == OPEN {
            self.counters = Some(Counters::default());
            self.touched().await?;
        }
        Ok(())
    }

    async fn replay(&mut self, Transcript { opening, steps, .. }: &Transcript, drawn: Drawn<'_>) -> Result<()> {
        self.backend.execute(opening).await?;
        for place in 0..=steps.items.len() {
            for name in steps.savepoints_at(place) {
                self.backend.execute(MARK_SEQUENCES).await?;
                self.backend.execute(&format!("SAVEPOINT {name}")).await?;
                self.written.follow(SavepointStep::Define(name.clone()));
            }
            // The mode of a transaction must be set before its first query.
            if steps.items.get(place).is_none_or(|step| step.statement.verb != Verb::SetTransaction) {
                self.become_strict().await?;
            }
            if let Some(step) = steps.items.get(place).filter(|step| !step.sets.is_spent()) {
                self.replay_step(step, drawn).await?;
            }
        }
        Ok(())
    }

    /// The results that the command has seen are the real server's.
    async fn replay_step(&mut self, Step { statement, binding, reply, .. }: &Step, drawn: Drawn<'_>) -> Result<()> {
        self.make_way(statement).await?;
        let mut literal = with_arguments(&mut self.backend, statement, &binding.arguments).await?;
        let outcome = Outcome::of(&mut self.backend, &literal, (reply, &binding.result_formats)).await?;
        if let Some(outcome) = &outcome {
            literal = outcome.pin(&mut self.backend, &literal, drawn).await?;
        }
        self.backend.attempt(&literal.sql, &Arguments::default()).await?.succeeded().map_err(explain)?;
        let touched = self.touched().await?;
        if outcome.is_some() && (touched.reads_hollow || touched.fills_hollow) {
            self.has_seen_big_rows = true;
            return if statement.only_reads() {
                self.check_big_rows()
            } else {
                Err(must_split("take what a write to a big table returns"))
            };
        }
        self.keep(literal, outcome, touched).await
    }

    /// Fails for a statement that no block can hold, and spares the others an error that only the clone would raise.
    pub async fn make_way(&mut self, statement: &Statement) -> Result<()> {
        self.temporaries.check(statement)?;
        if !self.has_rights && (statement.sets_role() || statement.asks_about_roles()) {
            return Err(Error::refused("cannot use roles, owners or grants on a clone that lacks them")
                .with_detail("The clone has them only on the real server, and only if this role may make every object for its owner.")
                .with_hint("Give that step a transaction that changes no big table. Or run pgrecast without --scratch-url, as a role that has CREATEDB and is a member of every owner."));
        }
        if matches!(statement.savepoint_step(), Some(SavepointStep::Define(_))) && self.backend.status == OPEN {
            self.backend.execute(MARK_SEQUENCES).await?;
        }
        if (self.counters.is_none() || self.backend.status != OPEN) && statement.verb != Verb::Copy {
            return Ok(());
        }
        if !statement.can_be_rehearsed() {
            return Err(must_split(&format!("run {}", statement.command_tag())));
        }
        if self.omits_a_call && !statement.verb.defines() && asks_for_a_draw(statement) {
            return Err(must_split("call currval or lastval beside setval or an INSERT that has returned its id"));
        }
        if statement.asks_size() {
            return Err(must_split("ask for the size of a table"));
        }
        // A new foreign key to a hollow table would find none of its rows.
        if let (Kind::AlterTable(_), Some(child)) = (&statement.kind, statement.target())
            && statement.has(Clause::References)
        {
            let parents = statement.relations.iter().filter(|mention| mention.referenced);
            let parents = self.tables(parents.map(|mention| mention.path.to_string())).await?;
            if !parents.is_disjoint(&self.hollow.lock()) {
                self.hollow_out(&child.path.to_string()).await?;
            }
        }
        Ok(())
    }

    async fn tables(&mut self, names: impl Iterator<Item = String>) -> Result<BTreeSet<u32>> {
        let names = list(names.map(|name| Literal(&name).to_string()));
        let sql = format!(
            "SELECT to_json(ARRAY(SELECT to_regclass(name)::oid::bigint FROM unnest(ARRAY[{names}]::text[]) name WHERE to_regclass(name) IS NOT NULL))"
        );
        self.backend.json(&sql).await
    }

    /// Empties a table that has rows, and those that refer to it.
    async fn hollow_out(&mut self, table: &str) -> Result<()> {
        let Some(oid) = self.tables([table.to_owned()].into_iter()).await?.pop_first() else { return Ok(()) };
        if self.backend.json(&format!("SELECT to_json(EXISTS (SELECT FROM {table}))")).await? {
            let emptied: Vec<u32> = self.backend.json(&super::dump::with_referrers(&[oid])).await?;
            self.backend.execute(&format!("TRUNCATE {table} CASCADE")).await?;
            self.hollow.lock().extend(emptied);
        }
        self.touched().await.map(drop)
    }

    /// Takes a statement that has just run into the block. It may correct the count of rows in the answer.
    pub async fn examine(&mut self, shared: &Shared, request: &Request, reply: &mut Reply) -> Result<()> {
        let Request { statement, binding, .. } = request;
        if let Some(error) = reply.find(b'E').map(Frame::to_error) {
            return match error.state() {
                _ if shared.would_rebuild_views(statement, &error) => Err(cannot_rebuild_views()),
                Some(SqlState::ForeignKeyViolation) if self.counters.is_some() => Err(explain(error)),
                Some(SqlState::ActiveTransaction | SqlState::InvalidTransactionTermination) if self.is_wrapped => {
                    Err(super::dry::on_real_server("run a statement that commits by itself"))
                }
                _ => Ok(()),
            };
        }
        if let Some(step) = statement.savepoint_step() {
            if matches!(step, SavepointStep::RollBack(_)) {
                self.backend.execute(REWIND_SEQUENCES).await?;
            }
            self.written.follow(step);
            return self.touched().await.map(drop);
        }
        let touched = self.touched().await?;
        let is_plain_read = statement.only_reads()
            && !touched.reads_rows
            && !touched.reads_hollow
            && !self.belongs_in_block(statement).await?;
        if is_plain_read || matches!(statement.kind, Kind::Begin) {
            return Ok(());
        }
        let mut literal = with_arguments(&mut self.backend, statement, &binding.arguments).await?;
        if self.counters.is_none() {
            self.written.items.push(literal);
            return Ok(());
        }
        let outcome = Outcome::of(&mut self.backend, &literal, (reply, &binding.result_formats)).await?;
        if (outcome.is_some() && touched.reads_hollow)
            || (touched.fills_hollow && (outcome.is_some() || statement.may_conflict()))
        {
            let otherwise = "Or write the step as one UPDATE in SQL, which becomes part of the change.";
            return Err(must_split("read the rows of a big table").also_hinting(otherwise));
        }
        if let Some(outcome) = &outcome {
            literal = outcome.pin(&mut self.backend, &literal, Drawn::OnClone).await?;
        }
        self.keep(literal, outcome, touched).await?;
        let checks_key = statement.filled_table().is_some();
        if touched.reads_hollow
            && !checks_key
            && (statement.verb.is_dml() || statement.fills_new_relation())
            && self.clone.is_some()
        {
            let tag = Frame::of(&CommandComplete::new(self.true_tag(shared, statement).await?))?;
            reply.frames.iter_mut().filter(|frame| frame.tag() == b'C').for_each(|frame| *frame = tag.clone());
        }
        Ok(())
    }

    async fn keep(&mut self, literal: Statement, outcome: Option<Outcome>, touched: Touched) -> Result<()> {
        if literal.only_reads() && !touched.reads_rows && !self.belongs_in_block(&literal).await? {
            return Ok(());
        }
        if touched.reads_hollow && literal.is_query() {
            let filled = literal
                .row_move()
                .map(|moved| moved.into)
                .or_else(|| literal.table())
                .or(literal.creates.clone().map(|new| new.path));
            let filled = self.tables(filled.iter().map(ToString::to_string)).await?;
            self.hollow.lock().extend(filled);
            self.touched().await?;
        }
        self.has_written_big_rows |= literal.verb.is_dml() && (touched.reads_hollow || touched.fills_hollow);
        self.check_big_rows()?;
        let is_setting = matches!(literal.kind, Kind::Setting { .. });
        self.written.items.push(match outcome.filter(|_| !is_setting) {
            Some(outcome) => outcome.demand(&literal)?,
            None => literal,
        });
        Ok(())
    }

    /// The rollback has let go of the rows that the command has read, so a write that rests on them could undo another's.
    fn check_big_rows(&self) -> Result<()> {
        if self.has_seen_big_rows && self.has_written_big_rows {
            Err(must_split("read and write the rows of a big table"))
        } else {
            Ok(())
        }
    }

    /// Whether a query that reads no rows belongs in the block. A drawn value that it has shown must be checked there.
    async fn belongs_in_block(&mut self, query: &Statement) -> Result<bool> {
        Ok(asks_for_a_draw(query) || !acting_calls(&mut self.backend, query).await?.is_empty())
    }

    async fn touched(&mut self) -> Result<Touched> {
        let Some(before) = self.counters.filter(|_| self.backend.status == OPEN) else { return Ok(Touched::default()) };
        let sql = format!(
            "SELECT json_build_array(coalesce(sum(scans) FILTER (WHERE is_hollow), 0), coalesce(sum(n_tup_ins) FILTER (WHERE is_hollow), 0),
                                     coalesce(sum(scans) FILTER (WHERE NOT is_hollow), 0))
             FROM pg_catalog.pg_stat_xact_user_tables, LATERAL (SELECT seq_scan + coalesce(idx_scan, 0), relid = ANY ('{{{}}}')) own (scans, is_hollow)",
            list(self.hollow.lock().iter())
        );
        let now = *self.counters.insert(self.backend.json(&sql).await?);
        Ok(Touched { reads_hollow: now.0 > before.0, fills_hollow: now.1 > before.1, reads_rows: now.2 > before.2 })
    }

    /// The answer to the last statement, with the number of real rows that it would write now.
    async fn true_tag(&mut self, shared: &Shared, statement: &Statement) -> Result<String> {
        if statement.object == Some(ObjectKind::MaterializedView) {
            return Ok(statement.command_tag());
        }
        let mut coordinator = Coordinator::with_settings(&shared.db, &shared.options, &self.settings).await?;
        let rows = Box::pin(coordinator.count_last_write(&self.block()?)).await.map_err(|error| {
            // No flag helps, since only a block that is kept whole says how many rows it would write.
            if error.kind() == ErrorKind::Refused { error.unplaced().with_hint(SPLIT) } else { error.unplaced() }
        })?;
        let rows = rows.ok_or_else(|| must_split("tell how many rows of a big table this statement writes"))?;
        let verb = match statement.row_change() {
            Some(change) if change.assignments.is_empty() => "DELETE",
            Some(_) => "UPDATE",
            None if statement.verb == Verb::Insert => "INSERT 0",
            None => "SELECT",
        };
        Ok(format!("{verb} {rows}"))
    }

    /// The transaction as it is to run on the real tables.
    pub fn block(&self) -> Result<Vec<Statement>> {
        Ok([parse(&self.opening, None)?, self.written.items.clone(), parse("COMMIT", None)?].concat())
    }

    pub fn finish(self) -> (Backend, Option<Clone>, Vec<Statement>) {
        (self.backend, self.clone, self.written.items)
    }
}

fn asks_for_a_draw(statement: &Statement) -> bool {
    statement.all_words().iter().any(|word| matches!(word.as_str(), "currval" | "lastval"))
}

fn explain(error: Error) -> Error {
    match error.is(SqlState::ForeignKeyViolation) {
        true => must_split("check a foreign key, which may lead to a big table,").noting(error.message()),
        false => error,
    }
}
