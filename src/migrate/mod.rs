//! Runs a refinery or sqlx folder, and keeps that tool's own history.

mod config;
mod folder;
mod foreign;
mod history;
mod pending;
mod runners;

use serde::Serialize;
use serde_json::json;

pub use folder::Folder;
use folder::{Contents, File};
use foreign::OtherHistories;
use history::History;
use pending::Pending;
use runners::Exclusion;

use crate::coordinator::{Coordinator, Script};
use crate::db::Session;
use crate::registry::{self, Claimant};
use crate::sql::{Ident, parse};
use crate::{Error, Outcome, Plan, Result};

/// A file that was pending.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Migration {
    /// Its version.
    pub version: i64,
    /// Its file's name.
    pub name: String,
    /// Whether it takes effect in one transaction, rather than step by step.
    pub atomic: bool,
    /// What its statements would do, in a dry run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub plans: Vec<Plan>,
    /// What became of its statements, in a real run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<Outcome>,
}

impl Migration {
    fn of(file: &File, atomic: bool) -> Self {
        Self { version: file.version, name: file.name.clone(), atomic, plans: Vec::new(), outcomes: Vec::new() }
    }
}

/// What a run has to do.
struct Agenda<'a> {
    /// The statements that make the schemas which `sqlx.toml` asks for.
    creation: String,
    history: History,
    pending: Vec<Pending<'a>>,
    /// Changes of earlier runs that have taken effect or been cancelled, and await their last steps.
    leftovers: Vec<Claimant>,
}

impl<'a> Agenda<'a> {
    /// It changes nothing. A file that cannot be read stops all of them.
    async fn of(coordinator: &mut Coordinator<'_>, folder: &Folder, contents: &'a Contents) -> Result<Self> {
        let creation = creation_of(&mut coordinator.session, &contents.schemas).await?;
        let history = History::locate(&mut coordinator.session, contents, &creation).await?;
        let (mut begun, mut changes) = (Vec::new(), Vec::new());
        if coordinator.db.open_catalog().await? {
            begun = registry::begun_files(coordinator.db.pool(), &history.table).await?;
            // Before the history is read, since one of them may add to it at any moment.
            changes = registry::claimants_saying(coordinator.db.pool(), &history.record_prefix()).await?;
        }
        let session = &mut coordinator.session;
        let others = OtherHistories::find(session, folder, &history).await?;
        let applied = history.applied(session, &contents.files).await?;
        let mut files = history.pending(&applied, &contents.files)?;
        files.retain(|file| folder.target.is_none_or(|target| file.version <= target));
        let pending = files.iter().map(|file| Pending::new(file, &history, begun.contains(&file.version)));
        let mut pending: Vec<Pending<'_>> = pending.collect::<Result<_>>()?;
        others.check(session, contents, &files, applied.is_empty() && begun.is_empty()).await?;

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
        Ok(Self { creation, history, pending, leftovers })
    }
}

/// The statements that make those of the schemas that are missing.
async fn creation_of(session: &mut Session, schemas: &[String]) -> Result<String> {
    const MISSING: &str = "
        SELECT pg_catalog.to_jsonb((pg_catalog.parse_ident(name))[1]) FROM pg_catalog.jsonb_array_elements_text($1) name
        WHERE pg_catalog.to_regnamespace(name) IS NULL";
    let missing: Vec<Ident> = session.json(MISSING, json!(schemas)).await?;
    Ok(missing.iter().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {schema};")).collect())
}

pub(crate) async fn run(mut coordinator: Coordinator<'_>, folder: &Folder) -> Result<Vec<Migration>> {
    if coordinator.options.hold || coordinator.options.detach || coordinator.options.together {
        return Err(Error::usage("migrations cannot be held, detached or run together"));
    }
    let contents = folder.read()?;
    let exclusion = Exclusion::acquire(&mut coordinator).await?;
    let agenda = Agenda::of(&mut coordinator, folder, &contents).await?;
    exclusion.during(&agenda.history.clone(), Box::pin(apply_all(&mut coordinator, agenda))).await
}

async fn apply_all(coordinator: &mut Coordinator<'_>, agenda: Agenda<'_>) -> Result<Vec<Migration>> {
    let Agenda { creation, mut history, pending, leftovers } = agenda;
    for change in leftovers {
        match coordinator.follow(change.id).await {
            Err(error) if !change.ending || error.is_transient() => return Err(error),
            _ => {}
        }
    }
    coordinator.session.execute(&creation).await?;
    let mut migrations = Vec::new();
    for one in pending {
        migrations.push(one.apply(coordinator, &history).await?);
        history.exists = true;
        tracing::info!("applied {}", one.file.name);
    }
    Ok(migrations)
}

/// Plans all the files as one script, so that each is seen after those before it.
pub(crate) async fn plan(mut coordinator: Coordinator<'_>, folder: &Folder) -> Result<Vec<Migration>> {
    let contents = folder.read()?;
    let Agenda { creation, history, pending, .. } = Agenda::of(&mut coordinator, folder, &contents).await?;
    let mut files = Vec::new();
    for one in &pending {
        files.push(one.remaining(&coordinator, &history).await?);
    }
    let schemas = parse(&creation, None)?;
    let Script { plans, .. } = coordinator.prepare_script([schemas.clone(), files.concat()].concat()).await?;
    let mut plans = plans.into_iter().skip(schemas.len());
    let files = pending.iter().zip(&files);
    Ok(files
        .map(|(one, statements)| one.describe(statements, plans.by_ref().take(statements.len()).collect()))
        .collect())
}
