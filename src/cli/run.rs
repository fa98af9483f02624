//! `pgrecast run`.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use nix::sys::signal::kill;
use nix::unistd::Pid;
use pgrecast::run::{Endpoint, Scratch};
use pgrecast::{Options, Result};

use super::args::Run;
use super::context::Context;
use super::process::{DONE, FAILED, failure, killed_by, until_signal};

/// The command's status, and what it has committed in a dry run.
pub(super) async fn run(context: &Context<'_>, run: &Run, options: Options) -> Result<(u8, String)> {
    let [program, arguments @ ..] = run.command.as_slice() else { return Ok((DONE, String::new())) };
    let janitor = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("drop-clone");
        Ok(command)
    };
    let scratch = Scratch { own_url: context.arguments.database_url.clone(), url: run.scratch_url.clone(), janitor };
    let endpoint = match until_signal(Endpoint::open(context.client, options, scratch, run.dry_run)).await? {
        Ok(endpoint) => endpoint?,
        Err(signal) => return Ok((killed_by(signal), String::new())),
    };
    let mut command = tokio::process::Command::new(program);
    endpoint.aim(command.args(arguments));
    if run.dry_run {
        // The plans have the standard output to themselves.
        command.stdout(std::io::stderr());
    }
    let mut child =
        command.spawn().map_err(|error| failure(format!("could not run {}: {error}", program.display())))?;
    let pid = child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw);
    let work = async {
        let status = code_of(child.wait().await.map_err(failure)?);
        let has_been_used = endpoint.has_been_used();
        Ok((status, has_been_used, endpoint.close(status == DONE).await?))
    };
    match until_signal(work).await? {
        Ok(Ok((DONE, false, _))) => Err(failure("the command did not connect through pgrecast, so whatever it did has taken effect as plain SQL")
            .with_hint("Have it take its host, port and password from DATABASE_URL, or from PGHOST, PGPORT and PGPASSWORD. Its own configuration must name none of them.")),
        Ok(ended) => ended.map(|(status, _, script)| (status, script)),
        Err(signal) => {
            // It may have had the signal from its terminal, or have ended already.
            let _ = pid.map(|pid| kill(pid, signal));
            context.progress.interrupted();
            Ok((killed_by(signal), String::new()))
        }
    }
}

pub(super) fn code_of(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).and_then(|code| code.try_into().ok()).unwrap_or(FAILED)
}
