//! Runs a file statement by statement, with a journal from which a later run goes on.

use async_trait::async_trait;
use uuid::Uuid;

use super::folder::File;
use super::history::{History, Row};
use crate::coordinator::{Checkpoint, Coordinator, Outcome, Receipt, Script, Unit};
use crate::db::{Session, Settings};
use crate::failpoint::failpoint;
use crate::model::State;
use crate::registry::{self, Selection};
use crate::sql::{Kind, Literal, Statement, lasting_settings, list};
use crate::{Error, Result};

/// A file's row in `recast.files`.
pub(super) struct Journal<'a> {
    history: &'a History,
    file: &'a File,
    /// How many of the statements are done.
    done: usize,
    change: Option<Uuid>,
}

impl<'a> Journal<'a> {
    pub fn new(history: &'a History, file: &'a File) -> Self {
        Self { history, file, done: 0, change: None }
    }

    /// The journal of a file that an earlier run has begun.
    pub async fn read(
        coordinator: &Coordinator<'_>,
        history: &'a History,
        file: &'a File,
        statements: &[Statement],
    ) -> Result<Self> {
        const SQL: &str = "
            SELECT cardinality(done), change_id, done = ARRAY(SELECT encode(sha256(convert_to(sql, 'UTF8')), 'hex') FROM unnest(($3::text[])[:cardinality(done)]) sql)
            FROM recast.files WHERE history = $1 AND version = $2";
        let texts: Vec<&str> = statements.iter().map(|statement| statement.sql.as_str()).collect();
        let query = sqlx::query_as(SQL).bind(&history.table).bind(file.version).bind(texts);
        let (done, change, is_same): (i32, Option<Uuid>, bool) = query.fetch_one(coordinator.db.pool()).await?;
        if !is_same {
            return Err(Error::refused(format!("{} has been edited in a part that is already applied", file.name))
                .with_hint(format!("Restore its first {done} statements. The later ones may be changed.")));
        }
        Ok(Self { history, file, done: done.try_into().unwrap_or(0), change })
    }

    /// The versions of the files that are begun and not finished.
    pub async fn begun(coordinator: &Coordinator<'_>, history: &History) -> Result<Vec<i64>> {
        if !coordinator.db.open_catalog().await? {
            return Ok(Vec::new());
        }
        let query = sqlx::query_scalar("SELECT version FROM recast.files WHERE history = $1").bind(&history.table);
        Ok(query.fetch_all(coordinator.db.pool()).await?)
    }

    /// The statements that are left, after the settings of those that are done.
    pub fn remaining(&self, statements: &[Statement]) -> Vec<Statement> {
        let (done, left) = statements.split_at(self.done.min(statements.len()));
        [&lasting_settings(done), left].concat()
    }

    /// Finishes the change that the last run had registered, if it got that far.
    pub async fn settle(&mut self, coordinator: &mut Coordinator<'_>, statements: &[Statement]) -> Result<()> {
        let Some(id) = self.change else { return Ok(()) };
        let status = registry::statuses(coordinator.db.pool(), Selection::One(id)).await?.pop();
        if let Some(status) = status.filter(|status| !matches!(status.state, State::Failed | State::Cancelled)) {
            finished(coordinator.follow(id).await?)?;
            let position = statements.iter().skip(self.done).position(|one| one.sql == status.statement);
            let position = position.ok_or_else(|| {
                Error::refused(format!("{} no longer holds a statement that is applied", self.file.name))
                    .with_detail(status.statement)
            })?;
            let commit = statements.get(self.done + position + 1).filter(|next| matches!(next.kind, Kind::Commit));
            return self.write(coordinator, statements, self.done + position + 1 + commit.iter().len(), None).await;
        }
        Ok(())
    }

    async fn write(
        &mut self,
        coordinator: &mut Coordinator<'_>,
        statements: &[Statement],
        done: usize,
        change: Option<Uuid>,
    ) -> Result<()> {
        let mark = self.mark(statements, done, change);
        coordinator.session.execute(&format!("BEGIN; {}; COMMIT", coordinator.settings.as_login(&mark.0))).await?;
        self.done = done;
        Ok(())
    }

    /// Says that the first `done` statements are done. It hashes only those that the row lacks.
    fn mark(&self, statements: &[Statement], done: usize, change: Option<Uuid>) -> Mark {
        let known = self.done;
        let hash = |one: &Statement| format!("encode(sha256(convert_to({}, 'UTF8')), 'hex')", Literal(&one.sql));
        let hashes = list(statements.get(known..done).unwrap_or_default().iter().map(hash));
        let (history, version) = (Literal(&self.history.table), self.file.version);
        let change = change.map_or("NULL".to_owned(), |id| format!("'{id}'"));
        Mark(format!(
            "INSERT INTO recast.files AS f VALUES ({history}, {version}, ARRAY[{hashes}]::text[], {change})
             ON CONFLICT (history, version) DO UPDATE SET done = f.done[:{known}] || excluded.done, change_id = excluded.change_id"
        ))
    }

    /// `script` is what [`Journal::remaining`] gave.
    pub async fn run(
        mut self,
        coordinator: &mut Coordinator<'_>,
        statements: &[Statement],
        script: &Script,
    ) -> Result<Vec<Outcome>> {
        coordinator.db.install(coordinator.options.tuning.allow_publish_all).await?;
        let skipped = statements.len() - script.statements.len();
        let mut outcomes = Vec::new();
        for unit in &script.units {
            let (Unit::Change(range) | Unit::Quick(range)) = unit else {
                outcomes.extend(coordinator.run_unit(script, unit, Receipt::new()).await?);
                continue;
            };
            let id = Uuid::now_v7();
            if matches!(unit, Unit::Change(_))
                && script.statements.get(range.start).is_some_and(Statement::may_read_rows)
            {
                self.write(coordinator, statements, self.done, Some(id)).await?;
            }
            let mark = self.mark(statements, skipped + range.end, None);
            let receipt = Receipt { id, checkpoint: Some(&mark), origin: None };
            let ran = coordinator.run_unit(script, unit, receipt).await;
            let ran = ran.map_err(|error| if self.done > 0 { error.in_mid_script() } else { error })?;
            ran.iter().try_for_each(|outcome| finished(outcome.state.clone()))?;
            failpoint!(format!("statement {}", skipped + range.end));
            // A registered change, or a block that rolls back, has not written the mark itself.
            self.write(coordinator, statements, skipped + range.end, None).await?;
            outcomes.extend(ran);
        }
        self.close(coordinator).await?;
        Ok(outcomes)
    }

    async fn close(self, coordinator: &mut Coordinator<'_>) -> Result<()> {
        coordinator.reset().await?;
        let forget = format!(
            "DELETE FROM recast.files WHERE history = {} AND version = {}",
            Literal(&self.history.table),
            self.file.version
        );
        coordinator.session.execute(&format!("BEGIN; {}", coordinator.settings.as_login(&forget))).await?;
        Row(self.history, self.file).write(&mut coordinator.session, &coordinator.settings).await?;
        coordinator.session.execute("COMMIT").await.map(drop)
    }
}

/// A change that somebody has held cannot be followed by the next statement.
fn finished(state: State) -> Result<()> {
    match state {
        State::Completed => Ok(()),
        state => Err(Error::busy(format!("could not go on: the migration's change is {state}"))
            .with_hint("Cut it over, and run the migrations again.")),
    }
}

struct Mark(String);

#[async_trait]
impl Checkpoint for Mark {
    async fn write(&self, session: &mut Session, settings: &Settings) -> Result<()> {
        session.execute(&settings.as_login(&self.0)).await.map(drop)
    }
}
