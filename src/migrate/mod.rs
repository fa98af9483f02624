//! Runs a refinery or sqlx folder, and keeps that tool's own history.

mod config;
mod folder;
mod foreign;
mod history;
mod runners;
mod steps;

use serde::Serialize;
use serde_json::json;

pub use folder::Folder;
use folder::{Contents, File};
use foreign::OtherHistories;
use history::{History, Row};
use runners::Exclusion;
use steps::Steps;

use crate::coordinator::{Coordinator, Receipt, Script};
use crate::db::Session;
use crate::plan::SMALL;
use crate::sql::{Ident, Kind, Statement, parse};
use crate::{Error, Outcome, Plan, Result};

/// A file that was pending.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Migration {
    /// Its version.
    pub version: i64,
    /// Its file's name.
    pub name: String,
    /// Whether it runs in one transaction, rather than step by step.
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
    /// The versions that an earlier run has begun.
    begun: Vec<i64>,
    pending: Vec<(&'a File, Vec<Statement>)>,
}

impl<'a> Agenda<'a> {
    /// It changes nothing. A file that cannot be read stops all of them.
    async fn of(coordinator: &mut Coordinator<'_>, folder: &Folder, contents: &'a Contents) -> Result<Self> {
        let creation = creation_of(&mut coordinator.session, &contents.schemas).await?;
        let history = History::locate(&mut coordinator.session, contents, &creation).await?;
        let begun = Steps::begun(coordinator, &history).await?;
        let session = &mut coordinator.session;
        let others = OtherHistories::find(session, folder, &history).await?;
        let applied = history.applied(session, &contents.files).await?;
        let mut files = history.pending(&applied, &contents.files)?;
        files.retain(|file| folder.target.is_none_or(|target| file.version <= target));
        let pending = files.iter().map(|&file| Ok((file, parse(&file.sql, Some(&file.name))?)));
        let pending = pending.collect::<Result<_>>()?;
        others.check(session, contents, &files, applied.is_empty() && begun.is_empty()).await?;
        Ok(Self { creation, history, begun, pending })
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
    let Agenda { creation, mut history, begun, pending } = agenda;
    coordinator.session.execute(&creation).await?;
    let mut migrations = Vec::new();
    for (file, statements) in pending {
        migrations.push(apply(coordinator, &history, file, statements, begun.contains(&file.version)).await?);
        history.exists = true;
        tracing::info!("applied {}", file.name);
    }
    Ok(migrations)
}

async fn apply(
    coordinator: &mut Coordinator<'_>,
    history: &History,
    file: &File,
    statements: Vec<Statement>,
    is_begun: bool,
) -> Result<Migration> {
    let mut steps = Steps::new(history, file, &statements);
    if is_begun {
        steps = Steps::read(coordinator, history, file, &statements).await?;
        steps.finish_change(coordinator).await?;
    }
    let may_be_atomic = !is_begun && fits_one_transaction(file, &statements);
    let may_skip_planning = may_be_atomic && !coordinator.options.tuning.rebuild_views;
    if !(may_skip_planning && touches_only_small_tables(&mut coordinator.session, &statements).await?) {
        let script = coordinator.prepare_script(steps.remaining()).await?;
        if !(may_be_atomic && script.plans.iter().all(|one| one.is_quick)) {
            script.check()?;
            return Ok(Migration { outcomes: steps.run(coordinator, &script).await?, ..Migration::of(file, false) });
        }
    }
    let outcomes = coordinator
        .run_quickly(&statements, Receipt { checkpoint: Some(&Row(history, file)), ..Receipt::new() })
        .await?;
    if statements
        .iter()
        .any(|one| matches!(one.kind, Kind::Setting { .. }) || one.begins_with(&["do", "select", "call"]))
    {
        coordinator.reset().await?;
    }
    Ok(Migration { outcomes, ..Migration::of(file, true) })
}

/// Plans all the files as one script, so that each is seen after those before it.
pub(crate) async fn plan(mut coordinator: Coordinator<'_>, folder: &Folder) -> Result<Vec<Migration>> {
    let contents = folder.read()?;
    let Agenda { creation, history, begun, mut pending } = Agenda::of(&mut coordinator, folder, &contents).await?;
    for (file, statements) in pending.iter_mut().filter(|(file, _)| begun.contains(&file.version)) {
        *statements = Steps::read(&coordinator, &history, file, statements).await?.remaining();
    }
    let mut script = parse(&creation, None)?;
    let schemas = script.len();
    script.extend(pending.iter().flat_map(|(_, statements)| statements.clone()));
    let Script { plans, .. } = coordinator.prepare_script(script).await?;
    let mut plans = plans.into_iter().skip(schemas);
    let migration = |(file, statements): &(&File, Vec<Statement>)| {
        let own: Vec<_> = plans.by_ref().take(statements.len()).collect();
        let atomic = !begun.contains(&file.version)
            && fits_one_transaction(file, statements)
            && own.iter().all(|one| one.is_quick);
        let plans = own.into_iter().map(|one| if atomic { one.plan.run_as_written() } else { one.plan });
        Migration { plans: plans.collect(), ..Migration::of(file, atomic) }
    };
    Ok(pending.iter().map(migration).collect())
}

/// Whether the file could be one transaction. A `BEGIN` and `COMMIT` of its own must enclose all of it.
fn fits_one_transaction(file: &File, statements: &[Statement]) -> bool {
    // An index of a small table comes out the same without `CONCURRENTLY`.
    if statements.iter().all(|one| matches!(one.kind, Kind::CreateIndex { .. })) {
        return true;
    }
    let inside = match statements {
        [first, inside @ .., last] if matches!((&first.kind, &last.kind), (Kind::Begin, Kind::Commit)) => inside,
        all => all,
    };
    let stands_alone =
        |one: &Statement| matches!(one.kind, Kind::Begin | Kind::Commit | Kind::Rollback) || one.needs_no_transaction();
    !file.forbids_transaction() && !inside.iter().any(stands_alone)
}

/// Saves planning a file that cannot meet a big table, as all do on a fresh database.
async fn touches_only_small_tables(session: &mut Session, statements: &[Statement]) -> Result<bool> {
    let readers: Vec<&Statement> = statements.iter().filter(|one| one.may_read_rows()).collect();
    if readers.iter().any(|one| one.relations.is_empty()) {
        return Ok(false);
    }
    // A partitioned table rejects `CONCURRENTLY`, and planning says so.
    let concurrent =
        readers.iter().filter(|one| one.needs_no_transaction()).filter_map(|one| Some(&one.target()?.path));
    if session.resolve(&concurrent.collect::<Vec<_>>()).await?.iter().flatten().any(|table| table.kind == 'p') {
        return Ok(false);
    }
    // The file may rename or move a table, or set the search path, so every name counts, in any schema.
    let names: Vec<&Ident> =
        statements.iter().flat_map(|one| &one.relations).map(|mention| &mention.path.name).collect();
    Ok(readers.is_empty()
        || session.json::<u64>(include_str!("weight.sql"), json!(names)).await?.iter().all(|&bytes| bytes < SMALL))
}
