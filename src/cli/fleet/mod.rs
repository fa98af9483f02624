//! Runs a command on many targets, and keeps each one's output for a table of all.

mod effect;
mod output;

use std::time::Duration;

use parking_lot::Mutex;
use pgrecast::{Client, ErrorKind, Fleet, Migration, Options, Result};

use self::effect::Effect;
use self::output::Row;
use super::args::{Arguments, Command};
use super::brief::Collected;
use super::context::Context;
use super::process::{DONE, FAILED, killed_by, say, until_signal};
use super::progress::Progress;
use super::render;

/// The SQLSTATE of a target that has no such change.
const NO_CHANGE: &str = "42704";
const NOT_ATOMIC: &str =
    "The targets swap one soon after another, which is not atomic: some will have the change before others.";
const WOULD_REPEAT: &str = "Without --key, the same command would run the statements again on the targets that are done. Name only the others.";
/// The pause between two looks of `status --watch`.
const WATCH: Duration = Duration::from_secs(2);

pub(super) async fn run(arguments: &'static Arguments, input: Option<(String, Options)>) -> Result<u8> {
    let (fleet, client) = arguments.fleet().await?;
    let fleet = match Effect::of(&arguments.command) {
        Effect::Changes => fleet,
        Effect::Steers => fleet.keep_going(true),
        Effect::Plans | Effect::Reads => fleet.keep_going(true).canary(0),
    };
    let status = match &arguments.command {
        Command::Monitor(watching) => {
            until_signal(watching.run(fleet.monitor(), &arguments.telling)).await?.unwrap_or(Ok(())).map(|()| DONE)
        }
        _ => until_signal(work(&fleet, arguments, input)).await?.unwrap_or_else(|signal| {
            say("Interrupted. `pgrecast status` with the same targets shows what is unfinished.");
            if is_unkeyed(arguments) {
                say(WOULD_REPEAT);
            }
            Ok(killed_by(signal))
        }),
    };
    if let Some(client) = client {
        client.close().await;
    }
    status
}

async fn work(fleet: &Fleet, arguments: &'static Arguments, input: Option<(String, Options)>) -> Result<u8> {
    let complete = |options: Options| options.allow_publish_all(arguments.allow_publish_all);
    let denied = find_denials(fleet, arguments, &input).await;
    let reports: Vec<Row> = match &arguments.command {
        _ if !denied.is_empty() => denied,
        Command::Migrate(migrate) if Effect::of(&arguments.command) == Effect::Changes => {
            let reports = fleet.migrate(&migrate.folder(), &complete(migrate.options())).await;
            let collect = |files: Vec<Migration>| Collected::of(&*files, render::unless_none_applied);
            reports.into_iter().map(|report| report.map(collect)).collect()
        }
        Command::Cutover(steering) => {
            tracing::info!("{NOT_ATOMIC}");
            let reports = fleet.cutover(&steering.target, &complete(steering.options())).await;
            reports.into_iter().map(|report| report.map(|status| Collected::of(&status, render::status))).collect()
        }
        Command::Status { watch: true, .. } => return watch(fleet, arguments).await,
        _ => run_each(fleet, arguments, input).await,
    };
    let status = output::print_all(fleet, arguments, &reports)?;
    if status == FAILED && is_unkeyed(arguments) && reports.iter().any(|report| report.result.is_some()) {
        say(WOULD_REPEAT);
    }
    Ok(status)
}

fn is_unkeyed(arguments: &Arguments) -> bool {
    matches!(&arguments.command, Command::Apply { change, .. } if change.key.is_none())
}

/// The targets for which `--deny` refuses the command. All are asked first, so that a denial changes none.
async fn find_denials(fleet: &Fleet, arguments: &'static Arguments, input: &Option<(String, Options)>) -> Vec<Row> {
    let denied = match &arguments.command {
        Command::Apply { denied, .. } => denied,
        Command::Migrate(migrate) if Effect::of(&arguments.command) == Effect::Changes => &migrate.review.denied,
        _ => return Vec::new(),
    };
    if denied.deny.is_empty() {
        return Vec::new();
    }
    let (sql, options) = input.clone().unwrap_or_default();
    let options = denied.apply(options);
    let ask = move |client| Box::pin(check_denials(client, arguments, sql.clone(), options.clone()));
    let mut reports = fleet.clone().keep_going(true).canary(0).run(ask).await;
    reports.retain(|report| report.error.as_ref().is_some_and(|error| error.kind() == ErrorKind::Refused));
    reports
}

/// A target that cannot be planned passes here, and fails in its own turn.
async fn check_denials(client: Client, arguments: &Arguments, sql: String, options: Options) -> Result<Collected> {
    let plans = if let Command::Migrate(migrate) = &arguments.command {
        let options = migrate.options().allow_publish_all(arguments.allow_publish_all);
        let files = client.plan_migrations(&migrate.folder(), &options).await;
        files.unwrap_or_default().into_iter().flat_map(|file| file.plans).collect()
    } else {
        client.plan(&sql, &options).await.unwrap_or_default()
    };
    options.refuse_denied(&plans).map(|()| Collected::default())
}

async fn run_each(fleet: &Fleet, arguments: &'static Arguments, input: Option<(String, Options)>) -> Vec<Row> {
    fleet.run(move |client| Box::pin(run_one(client, arguments, input.clone()))).await
}

async fn run_one(client: Client, arguments: &Arguments, input: Option<(String, Options)>) -> Result<Collected> {
    let (collected, progress) = (Mutex::default(), Progress::new(false));
    let context = Context { client: &client, arguments, progress: &progress, collected: Some(&collected) };
    let status = context.run(input).await;
    let collected = collected.into_inner();
    let tolerates_none = matches!(arguments.command, Command::Status { .. } | Command::Cancel(_));
    match status {
        Ok(status) => Ok(Collected { status, ..collected }),
        Err(error) if tolerates_none && error.sqlstate() == Some(NO_CHANGE) => {
            Ok(Collected { brief: error.message().to_owned(), ..collected })
        }
        Err(error) => Err(error),
    }
}

/// Prints each row that has changed, until nothing is under way.
async fn watch(fleet: &Fleet, arguments: &'static Arguments) -> Result<u8> {
    let mut shown = Vec::new();
    loop {
        let reports = run_each(fleet, arguments, None).await;
        output::print_changed(arguments, &reports, &mut shown)?;
        if !reports.iter().filter_map(|report| report.result.as_ref()).any(|result| result.is_under_way) {
            return Ok(output::exit_status(Effect::Reads, &reports));
        }
        tokio::time::sleep(WATCH).await;
    }
}
