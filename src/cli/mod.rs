//! The process around a command: logs, signals and the exit status.

mod args;
mod brief;
mod commands;
mod demo;
mod escape;
mod fleet;
mod lock;
mod progress;
mod render;
mod review;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use clap::CommandFactory;
use nix::sys::signal::Signal;
use pgrecast::{Client, Error, ErrorKind, Result};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

pub use args::Arguments;
use args::{Command, LockCommand, LogFormat};
use progress::Progress;

const DONE: u8 = 0;
const FAILED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED: u8 = 3;
const BUSY: u8 = 4;

pub fn main(arguments: Arguments) -> ExitCode {
    let arguments = Arc::new(arguments);
    start_logging(&arguments);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let status = runtime.map_err(failure).and_then(|runtime| {
        let status = runtime.block_on(run(&arguments));
        runtime.shutdown_background();
        status
    });
    ExitCode::from(status.unwrap_or_else(|error| report(&error, arguments.log_format)))
}

async fn run(arguments: &Arc<Arguments>) -> Result<u8> {
    let is_fleet = arguments.targets.are_given(arguments)?;
    // Input is read first, while Ctrl-C still ends the process by itself.
    let input = match &arguments.command {
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "pgrecast", &mut script);
            return print(&String::from_utf8_lossy(&script)).map(|()| DONE);
        }
        Command::Demo { rows } => {
            return until_signal(demo::run(*rows)).await?.unwrap_or_else(|signal| Ok(killed_by(signal)));
        }
        Command::Plan { change, .. } | Command::Apply { change, .. } => Some(change.read()?),
        _ => None,
    };
    if is_fleet {
        return fleet::run(arguments, input).await;
    }
    let (client, progress) = (connect(arguments).await?, Progress::new(arguments.log_format == LogFormat::Text));
    let command = commands::Context { client: &client, arguments, progress: &progress, collected: None }.run(input);
    let status = match &arguments.command {
        // It passes signals on to its child.
        Command::Lock(LockCommand::Run { .. }) => command.await,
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

async fn connect(arguments: &Arguments) -> Result<Client> {
    let client = match database_url(arguments)? {
        Some(url) => Client::connect(&url).await?,
        None => Client::from_env().await?,
    };
    Ok(client.allow_publish_all(arguments.allow_publish_all))
}

/// The URL on the command line, or else the one in the variable that `sqlx.toml` names.
fn database_url(arguments: &Arguments) -> Result<Option<String>> {
    let (None, Command::Migrate(migrate)) = (&arguments.database_url, &arguments.command) else {
        return Ok(arguments.database_url.clone());
    };
    let variable = migrate.folder().database_url_var()?.filter(|variable| variable != "DATABASE_URL");
    let Some(variable) = variable else { return Ok(None) };
    match std::env::var(&variable) {
        Ok(url) if !url.trim().is_empty() => Ok(Some(url)),
        _ => {
            Err(Error::new(ErrorKind::Usage, format!("sqlx.toml takes the database from {variable}, which is not set"))
                .with_hint("Set it, or pass --database-url."))
        }
    }
}

/// The future's output, or else the signal that came first and dropped it.
async fn until_signal<T>(future: impl Future<Output = T>) -> Result<Result<T, Signal>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt()).map_err(failure)?, signal(SignalKind::terminate()).map_err(failure)?);
    Ok(tokio::select! {
        output = Box::pin(future) => Ok(output),
        _ = interrupt.recv() => Err(Signal::SIGINT),
        _ = terminate.recv() => Err(Signal::SIGTERM),
    })
}

/// The status that a shell gives a process that this signal has ended.
fn killed_by(signal: Signal) -> u8 {
    128 + signal as u8
}

fn report(error: &Error, format: LogFormat) -> u8 {
    match format {
        LogFormat::Text => write_line(&format!("error: {}", render::error(error))),
        LogFormat::Json => write_line(&serde_json::json!({"level": "ERROR", "fields": error}).to_string()),
    }
    status_of(error)
}

fn status_of(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Usage => USAGE,
        ErrorKind::Refused => REFUSED,
        ErrorKind::Busy => BUSY,
        _ => FAILED,
    }
}

fn failure(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, error.to_string())
}

/// Writes a result. A reader that has gone, such as `head`, is no failure.
fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(escape::lines(text).as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(failure(error)),
        _ => Ok(()),
    }
}

/// Writes some sentences for a person.
fn say(text: &str) {
    write_line(&escape::prose(text));
}

/// Work must go on even if nobody is there to read it.
fn write_line(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", escape::lines(text));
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
