//! Keeps a change from being made twice, where the command was killed before it had recorded its migration.
//!
//! A change stays unreported until the command has written its history, or has ended well. If the next run sends the
//! same statements, they are *echoed*: answered as if they had run.

use std::collections::VecDeque;

use parking_lot::Mutex;
use uuid::Uuid;

use super::backend::IDLE;
use super::conversation::Conversation;
use crate::db::Database;
use crate::migrate::Conduct;
use crate::model::State;
use crate::registry::Unreported;
use crate::sql::{Statement, parse, same_words};
use crate::{Error, Options, Result, worker};

/// The setting that marks a change as one of a run.
pub(super) const MARK: &str = "recast.run";

/// The writes of an earlier change that the open transaction has yet to send.
pub(super) type Echo = VecDeque<Statement>;

#[derive(Default)]
pub(super) struct Unrecorded {
    ids: Mutex<Vec<Uuid>>,
    /// The writes of each change of an earlier run that has not been echoed.
    earlier: Mutex<Vec<Echo>>,
    /// Each change holds it while it is under way.
    pub under_way: tokio::sync::RwLock<()>,
}

impl Unrecorded {
    /// Sees the changes of earlier runs to their end, so that the command finds its history complete.
    pub async fn finish_earlier(db: &Database, options: &Options) -> Result<Self> {
        let (this, options) = (Self::default(), &Conduct::of(options).online);
        for (id, sql) in Unreported::with_setting(db, MARK).await? {
            let state = match worker::follow(db, id, options).await {
                Err(error) if !error.is_transient() && !error.is_taken() => State::Failed,
                status => status?.state,
            };
            let statements = parse(&sql, None)?;
            match state {
                State::Completed if !statements.iter().any(Statement::records_migration) => {
                    this.add([id]);
                    this.earlier.lock().push(statements.into_iter().filter(is_write).collect());
                }
                state if state.is_finished() => Unreported::clear(db, &[id], false).await?,
                state => {
                    return Err(Error::busy(format!("could not go on: change {id} of an earlier run is {state}"))
                        .with_hint(format!("Run this command again once it has completed. If it is held, `pgrecast cutover {id}` finishes it.")));
                }
            }
        }
        Ok(this)
    }

    pub fn add(&self, ids: impl IntoIterator<Item = Uuid>) {
        self.ids.lock().extend(ids);
    }

    /// Notes that the command knows of all changes so far.
    pub async fn acknowledge(&self, db: &Database) -> Result<()> {
        let ids = std::mem::take(&mut *self.ids.lock());
        self.earlier.lock().clear();
        if ids.is_empty() { Ok(()) } else { Unreported::clear(db, &ids, false).await }
    }

    /// Waits for the changes that are under way, once the command has ended.
    pub async fn settle(&self, db: &Database, has_succeeded: bool) -> Result<()> {
        let _none_under_way = self.under_way.write().await;
        if has_succeeded { self.acknowledge(db).await } else { Ok(()) }
    }
}

pub(super) fn is_write(statement: &Statement) -> bool {
    statement.is_change()
        && !statement.only_reads()
        && statement.savepoint_step().is_none()
        && statement.can_be_rehearsed()
        && !statement.only_shows()
}

/// The values of a write may have been bound, or be of another moment.
fn is_same(sent: &Statement, made: &Statement) -> bool {
    same_words(&sent.sql, &made.sql) || (sent.verb.is_dml() && made.verb.is_dml())
}

impl Conversation<'_> {
    /// The answer to a statement that an earlier run has had made.
    pub fn echo(&mut self, statement: &Statement) -> Result<Option<String>> {
        if !is_write(statement) || self.rehearsal.is_some() {
            return Ok(None);
        }
        if self.echo.is_none() {
            let mut earlier = self.shared.unrecorded.earlier.lock();
            let begins = |writes: &Echo| writes.front().is_some_and(|first| same_words(&statement.sql, &first.sql));
            let Some(place) = earlier.iter().position(begins) else { return Ok(None) };
            tracing::info!(
                "an earlier run has made this change, and was interrupted before the migration was recorded"
            );
            self.echo = Some(earlier.remove(place));
        }
        let next = self.echo.as_mut().and_then(Echo::pop_front);
        if self.real.status == IDLE {
            self.end_echo(true)?;
        }
        next.filter(|made| is_same(statement, made)).map(|_| Some(statement.command_tag())).ok_or_else(differs)
    }

    pub fn end_echo(&mut self, commits: bool) -> Result<()> {
        if self.echo.take().is_some_and(|left| commits && !left.is_empty()) { Err(differs()) } else { Ok(()) }
    }
}

fn differs() -> Error {
    Error::refused("cannot repeat a migration that an interrupted run has applied, and has not recorded")
        .with_detail("It now sends other statements than it did then. `pgrecast status` shows the change.")
        .with_hint("Record the migration by hand, through `pgrecast run`. In Django that is `migrate --fake`.")
}
