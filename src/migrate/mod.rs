//! Runs another tool's folder of migrations, and keeps that tool's own history.

mod agenda;
mod conduct;
mod config;
mod current;
mod file;
mod folder;
mod foreign;
mod history;
mod listing;
mod migration;
mod pending;
mod project;
mod recognise;
mod record;
mod runners;
mod status;
mod tools;
mod version;

use agenda::Agenda;
pub(crate) use conduct::Conduct;
pub(crate) use current::current_tenants;
pub use file::FileState;
pub use folder::Folder;
use history::History;
pub use migration::Migration;
use recognise::recognise;
use runners::ToolLock;
pub(crate) use status::status;
pub use status::{FileStatus, FolderStatus};
pub use tools::Tool;

use crate::coordinator::{Coordinator, ensure_completed};
use crate::plan::{Purpose, Script, add_table_facts};
use crate::sql::parse;
use crate::{Error, Result};

pub(crate) async fn run(mut coordinator: Coordinator<'_>, folder: &Folder) -> Result<Vec<Migration>> {
    if coordinator.options.together {
        return Err(Error::usage("migrations cannot be run together"));
    }
    if coordinator.options.key.is_some() {
        return Err(Error::usage("migrations take no key, since their history keeps them from running twice"));
    }

    let contents = recognise(coordinator.db, &mut coordinator.session, folder).await?;
    let patience = runners::await_turn(&mut coordinator).await?;
    let mut history = History::locate(&mut coordinator.session, folder, &contents).await?;
    let lock = ToolLock::take(&mut coordinator, &history, patience).await?;
    // The tool's runner that had the lock may have made the table.
    history.refresh(&mut coordinator.session).await?;
    let agenda = Agenda::of(&mut coordinator, folder, &history).await?;
    let last = agenda.pending.last().map(|one| one.file);
    let conduct = Conduct::of(coordinator.options).with_history(&history.table.name);
    let mut coordinator = coordinator;
    let work = Box::pin(apply_all(&mut coordinator, &conduct, folder, history.clone(), agenda));
    if let Some(lock) = lock { lock.during(&history, last, work).await } else { work.await }
}

async fn apply_all<'a>(
    coordinator: &mut Coordinator<'a>,
    conduct: &'a Conduct,
    folder: &Folder,
    mut history: History<'_>,
    agenda: Agenda<'_>,
) -> Result<Vec<Migration>> {
    coordinator.options = &conduct.online;
    for change in agenda.leftovers {
        match coordinator.follow(change.id).await {
            Err(error) if !change.ending || error.is_transient() => return Err(error),
            _ => {}
        }
    }
    if !history.exists && folder.tool.is_none() {
        let (tool, table) = (history.contents.tool.profile().name, history.table.name.plain());
        tracing::info!(
            "taking the folder for {tool}'s, and beginning its history in {table}; --tool names another tool"
        );
    }
    coordinator.session.execute(&history.creation).await?;
    let mut migrations = Vec::new();
    for one in agenda.pending {
        if let Some(left) = migrations.last().filter(|last: &&Migration| ensure_completed(&last.outcomes).is_err()) {
            return Err(Error::busy(format!("could not apply {}, which waits behind {}", one.file.name, left.name))
                .with_hint("Run this command again once that has completed. `pgrecast status` shows it, and `pgrecast cutover` finishes it if it is held."));
        }
        let migration = one.apply(coordinator, conduct, &history).await?;
        history.exists = true;
        folder.announce(&migration);
        migrations.push(migration);
    }
    Ok(migrations)
}

/// Plans all the files as one script, so that each is seen after those before it.
pub(crate) async fn plan(coordinator: Coordinator<'_>, folder: &Folder) -> Result<Vec<Migration>> {
    let conduct = Conduct::of(coordinator.options);
    let mut coordinator = coordinator;
    coordinator.options = &conduct.quick;
    let contents = recognise(coordinator.db, &mut coordinator.session, folder).await?;
    let history = History::locate(&mut coordinator.session, folder, &contents).await?;
    let Agenda { pending, .. } = Agenda::of(&mut coordinator, folder, &history).await?;
    let mut files = Vec::new();
    for one in &pending {
        files.push(one.remaining(&mut coordinator, &history).await?);
    }
    let schemas = parse(&history.creation, None)?;
    let Script { mut plans, .. } =
        coordinator.prepare([schemas.clone(), files.concat()].concat(), Purpose::Show).await?;
    add_table_facts(&mut coordinator.session, plans.iter_mut().map(|statement| &mut statement.plan)).await?;
    if plans.iter().any(|one| !one.is_quick) {
        runners::announce_exclusion(&contents);
    }
    let mut plans = plans.into_iter().skip(schemas.len());
    let files = pending.iter().zip(&files);
    Ok(files
        .map(|(one, statements)| one.describe(statements, plans.by_ref().take(statements.len()).collect()))
        .collect())
}
