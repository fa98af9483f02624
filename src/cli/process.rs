//! How the process meets its surroundings: output, signals and the exit status.

use std::io::Write;

use nix::sys::signal::Signal;
use pgrecast::{Error, ErrorKind, Result};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use super::args::LogFormat;
use super::{escape, render};

pub(super) const DONE: u8 = 0;
pub(super) const FAILED: u8 = 1;
const USAGE: u8 = 2;
const REFUSED: u8 = 3;
const BUSY: u8 = 4;

/// The future's output, or else the signal that came first and dropped it.
pub(super) async fn until_signal<T>(future: impl Future<Output = T>) -> Result<Result<T, Signal>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt()).map_err(failure)?, signal(SignalKind::terminate()).map_err(failure)?);
    Ok(tokio::select! {
        output = Box::pin(future) => Ok(output),
        _ = interrupt.recv() => Err(Signal::SIGINT),
        _ = terminate.recv() => Err(Signal::SIGTERM),
    })
}

/// The status that a shell gives a process that this signal has ended.
pub(super) fn killed_by(signal: Signal) -> u8 {
    128 + signal as u8
}

pub(super) fn report(error: &Error, format: LogFormat) -> u8 {
    match format {
        LogFormat::Text => write_line(&format!("error: {}", render::error(error))),
        LogFormat::Json => write_line(&serde_json::json!({"level": "ERROR", "fields": error}).to_string()),
    }
    status_of(error)
}

pub(super) fn status_of(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Usage => USAGE,
        ErrorKind::Refused => REFUSED,
        ErrorKind::Busy => BUSY,
        _ => FAILED,
    }
}

pub(super) fn failure(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Failed, error.to_string())
}

/// Writes a result. A reader that has gone, such as `head`, is no failure.
pub(super) fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(escape::lines(text).as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(failure(error)),
        _ => Ok(()),
    }
}

/// Writes some sentences for a person.
pub(super) fn say(text: &str) {
    write_line(&escape::prose(text));
}

/// Work must go on even if nobody is there to read it.
pub(super) fn write_line(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", escape::lines(text));
}

pub(super) fn as_json<T: Serialize + ?Sized>(result: &T) -> Result<String> {
    Ok(serde_json::to_string_pretty(result).map_err(failure)? + "\n")
}
