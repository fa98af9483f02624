//! Starts the logs, connects, and runs a command until it ends or a signal comes.

mod args;
mod brief;
mod commands;
mod context;
mod demo;
mod escape;
mod fleet;
mod lock;
mod process;
mod progress;
mod render;
mod review;
mod run;
mod targets;

use std::process::ExitCode;

use clap::CommandFactory;
use pgrecast::Result;
use tracing_subscriber::EnvFilter;

pub use args::Arguments;
use args::{Command, LockCommand, LogFormat};
use context::Context;
use process::{DONE, failure, killed_by, print, report, until_signal};
use progress::Progress;

pub fn main(arguments: Arguments) -> ExitCode {
    // The tasks of a fleet read the arguments for as long as the process lasts.
    let arguments = &*Box::leak(Box::new(arguments));
    start_logging(arguments);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let status = runtime.map_err(failure).and_then(|runtime| {
        let status = runtime.block_on(run(arguments));
        runtime.shutdown_background();
        status
    });
    ExitCode::from(status.unwrap_or_else(|error| report(&error, arguments.log_format)))
}

async fn run(arguments: &'static Arguments) -> Result<u8> {
    let is_fleet = arguments.names_many_targets()?;
    arguments.format()?;
    arguments.check_hook(is_fleet)?;
    // Input is read first, while Ctrl-C still ends the process by itself.
    let input = match &arguments.command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "pgrecast", &mut script);
            return print(&String::from_utf8_lossy(&script)).map(|()| DONE);
        }
        Command::Man { directory } => {
            return clap_mangen::generate_to(Arguments::command(), directory).map(|()| DONE).map_err(failure);
        }
        Command::Demo { rows } => {
            return until_signal(demo::run(*rows)).await?.unwrap_or_else(|signal| Ok(killed_by(signal)));
        }
        Command::DropClone { .. } => {
            std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).map_err(failure)?;
            None
        }
        Command::Plan { change, .. } | Command::Apply { change, .. } => Some(change.read()?),
        _ => None,
    };
    if is_fleet {
        return fleet::run(arguments, input).await;
    }
    let (client, progress) = (arguments.connect().await?, Progress::new(arguments.log_format == LogFormat::Text));
    let command = Context { client: &client, arguments, progress: &progress, collected: None }.run(input);
    let hook = arguments.telling.hook().filter(|_| !matches!(arguments.command, Command::Monitor(_)));
    let command = async {
        match hook {
            Some(hook) => client.telling(&hook, || progress.changes(), Box::pin(command)).await,
            None => Box::pin(command).await,
        }
    };
    let status = match &arguments.command {
        // They pass signals on to their children.
        Command::Lock(LockCommand::Run { .. }) => command.await,
        Command::Run(_) => {
            let status = command.await;
            progress.clear();
            // After a signal a change may still be at work, and would never let go of its leases.
            let _ = tokio::time::timeout(std::time::Duration::from_secs(1), client.close()).await;
            return status;
        }
        Command::Monitor(_) => until_signal(command).await?.unwrap_or(Ok(DONE)),
        _ => until_signal(command).await?.unwrap_or_else(|signal| {
            progress.interrupted();
            Ok(killed_by(signal))
        }),
    };
    progress.clear();
    client.close().await;
    status
}

fn start_logging(arguments: &Arguments) {
    // sqlx's connection logs can quote a URL or a password file.
    let wanted = std::env::var("RUST_LOG").unwrap_or("pgrecast=info,[server]=info".to_owned());
    let filter = EnvFilter::new(format!("{wanted},sqlx_postgres::options=off"));
    let is_json = arguments.log_format == LogFormat::Json;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(move || escape::Log { is_json });
    let logs = logs.log_internal_errors(false).with_ansi(false).with_target(false);
    match (arguments.log_format, &arguments.command) {
        (LogFormat::Json, _) => logs.json().init(),
        (LogFormat::Text, Command::Monitor(_)) => logs.init(),
        (LogFormat::Text, _) => logs.without_time().with_level(false).init(),
    }
}
