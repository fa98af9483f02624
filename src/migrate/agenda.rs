//! Where a folder stands, and what a run has to do.

use super::file::{File, FileState};
use super::folder::Folder;
use super::foreign::OtherHistories;
use super::history::History;
use super::pending::Pending;
use crate::coordinator::Coordinator;
use crate::model::ChangeKind;
use crate::registry::{self, Claimant};
use crate::sql::ensure_within;
use crate::{Error, Result};

/// What the history and the catalog say of a folder.
pub(super) struct Standing<'a> {
    /// Every file, with what the history alone says of it.
    pub files: Vec<(&'a File, FileState)>,
    /// The pending files up to the target.
    due: Vec<&'a File>,
    /// The journal's keys of the files that are begun step by step.
    begun: Vec<i64>,
    /// The unfinished changes that will add to the history.
    changes: Vec<Claimant>,
}

impl<'a> Standing<'a> {
    /// It changes nothing, and fails if it cannot tell which files are applied.
    pub async fn of(coordinator: &mut Coordinator<'_>, folder: &Folder, history: &History<'a>) -> Result<Self> {
        let (mut begun, mut changes) = (Vec::new(), Vec::new());
        if coordinator.db.open_catalog().await? {
            begun = registry::begun_files(coordinator.db.pool(), &history.text).await?;
            // Before the history is read, since one of them may add to it at any moment.
            changes = registry::claimants_saying(coordinator.db.pool(), &history.record_phrase()).await?;
            changes.retain(|change| change.kind != ChangeKind::Revert);
        }
        let session = &mut coordinator.session;
        let others = OtherHistories::find(session, folder, history).await?;
        let files = history.states(&history.records(session).await?)?;
        let is_first_run = begun.is_empty() && files.iter().all(|(_, state)| *state != FileState::Applied);
        let due = due(&files, history.contents.count_up_to(folder.target.as_deref())?)?;
        others.check(session, history, &due, is_first_run).await?;
        if is_first_run {
            history.check_empty_schemas(session).await?;
        }
        Ok(Self { files, due, begun, changes })
    }

    /// Whether a run has begun the pending file, in steps or as one change.
    pub fn has_begun(&self, history: &History<'_>, file: &File) -> bool {
        let is_registered = |record: String| self.changes.iter().any(|change| change.statement.contains(&record));
        self.begun.contains(&file.key()) || history.record_sql(file).is_ok_and(is_registered)
    }
}

/// The pending ones among the first `count` files. A file with no version is past no target.
pub(super) fn due<'a>(files: &[(&'a File, FileState)], count: usize) -> Result<Vec<&'a File>> {
    let (wanted, later) = files.split_at(count.min(files.len()));
    if wanted.iter().all(|(_, state)| *state == FileState::Skipped) {
        return Err(Error::refused("cannot stop at the target, since a later baseline file replaces its migration")
            .with_hint("Name the baseline's version, or a later one."));
    }
    let files = wanted.iter().chain(later.iter().filter(|(file, _)| file.version.is_none()));
    Ok(files.filter(|(_, state)| *state == FileState::Pending).map(|(file, _)| *file).collect())
}

/// What a run has to do.
pub(super) struct Agenda<'a> {
    pub pending: Vec<Pending<'a>>,
    /// Changes of earlier runs that have taken effect or been cancelled, and await their last steps.
    pub leftovers: Vec<Claimant>,
}

impl<'a> Agenda<'a> {
    /// It changes nothing. A file that cannot be read stops all of them.
    pub async fn of(coordinator: &mut Coordinator<'_>, folder: &Folder, history: &History<'a>) -> Result<Self> {
        let Standing { due, begun, changes, .. } = Standing::of(coordinator, folder, history).await?;
        let pending = due.iter().map(|file| Pending::new(file, history, begun.contains(&file.key())));
        let mut pending: Vec<Pending<'_>> = pending.collect::<Result<_>>()?;
        if let Some(schema) = coordinator.db.tenant() {
            pending.iter().try_for_each(|file| ensure_within(schema, &file.statements))?;
        }
        let mut leftovers = Vec::new();
        for change in changes {
            match pending.iter_mut().find(|one| one.is_registered_as(&change) && !change.ending) {
                Some(one) => one.change = Some(change),
                None if change.ending || change.state.has_taken_effect() => leftovers.push(change),
                None => {
                    let hint = format!("Restore that file, or run `pgrecast cancel {}`.", change.id);
                    return Err(change
                        .in_the_way_of("go on, since a file that is under way has been edited or left out")
                        .with_hint(hint));
                }
            }
        }
        Ok(Self { pending, leftovers })
    }
}
