//! Opens and closes the journal of a file that runs statement by statement.

use uuid::Uuid;

use super::folder::File;
use super::history::{History, Row};
use crate::coordinator::{Checkpoint, Coordinator, Journal, Outcome, Script, ensure_completed};
use crate::model::State;
use crate::registry::{self, FileKey, Selection};
use crate::sql::{Kind, Statement};
use crate::{Error, Result};

/// A file, and how far it has come.
pub(super) struct Steps<'a> {
    history: &'a History,
    file: &'a File,
    journal: Journal<'a>,
    /// The change that the last run was about to register, and perhaps did.
    change: Option<Uuid>,
}

fn key<'a>(history: &'a History, file: &File) -> FileKey<'a> {
    FileKey { history: &history.table, version: file.version }
}

impl<'a> Steps<'a> {
    pub fn new(history: &'a History, file: &'a File, statements: &'a [Statement]) -> Self {
        Self { history, file, journal: Journal::of_file(key(history, file), statements, 0), change: None }
    }

    /// For a file that an earlier run has begun.
    pub async fn read(
        coordinator: &Coordinator<'_>,
        history: &'a History,
        file: &'a File,
        statements: &'a [Statement],
    ) -> Result<Self> {
        let key = key(history, file);
        let progress = key.read(coordinator.db.pool(), statements).await?;
        if !progress.is_unedited {
            return Err(Error::refused(format!("{} has been edited in a part that is already applied", file.name))
                .with_hint(format!("Restore its first {} statements. The later ones may be changed.", progress.done)));
        }
        Ok(Self { history, file, journal: Journal::of_file(key, statements, progress.done), change: progress.change })
    }

    /// The versions of the files that are begun and not finished.
    pub async fn begun(coordinator: &Coordinator<'_>, history: &History) -> Result<Vec<i64>> {
        if !coordinator.db.open_catalog().await? {
            return Ok(Vec::new());
        }
        registry::begun_files(coordinator.db.pool(), &history.table).await
    }

    pub fn remaining(&self) -> Vec<Statement> {
        self.journal.remaining()
    }

    /// Finishes the change that the last run had registered, if it got that far.
    pub async fn finish_change(&mut self, coordinator: &mut Coordinator<'_>) -> Result<()> {
        let Some(id) = self.change else { return Ok(()) };
        let status = registry::statuses(coordinator.db.pool(), Selection::One(id)).await?.pop();
        let Some(status) = status.filter(|status| !matches!(status.state, State::Failed | State::Cancelled)) else {
            return Ok(());
        };
        ensure_completed(&coordinator.follow(id).await?)?;
        let left = self.journal.left();
        let Some(position) = left.iter().position(|one| one.sql == status.statement) else {
            return Err(Error::refused(format!("{} no longer holds a statement that is applied", self.file.name))
                .with_detail(status.statement));
        };
        let is_followed_by_commit = left.get(position + 1).is_some_and(|next| matches!(next.kind, Kind::Commit));
        self.journal.skip(coordinator, position + 1 + usize::from(is_followed_by_commit)).await
    }

    /// Runs what is left, and then trades the journal for the file's row in the history.
    /// `script` must be made of [`Steps::remaining`].
    pub async fn run(self, coordinator: &mut Coordinator<'_>, script: &Script) -> Result<Vec<Outcome>> {
        coordinator.db.install(coordinator.options.tuning.allow_publish_all).await?;
        let outcomes = self.journal.run(coordinator, script).await?;
        coordinator.reset().await?;
        let forget = coordinator.settings.as_login(&key(self.history, self.file).delete_sql());
        coordinator.session.execute(&format!("BEGIN; {forget}")).await?;
        Row(self.history, self.file).write(&mut coordinator.session, &coordinator.settings).await?;
        coordinator.session.execute("COMMIT").await?;
        Ok(outcomes)
    }
}
