//! `pgrecast lock`.

use std::ffi::OsString;

use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use pgrecast::lease::{DualStore, Lease, Locks, Mover, Terms};
use pgrecast::{Client, Error, ErrorKind, Result};

use super::args::{LockCommand, LockName};
use super::context::Context;
use super::process::{DONE, FAILED, failure, killed_by, say, until_signal};
use super::render;

pub(super) async fn run(context: &Context<'_>, command: &LockCommand) -> Result<u8> {
    let client = context.client;
    let other = async |url: &str| {
        Client::connect(url).await?.allow_publish_all(context.arguments.allow_publish_all).lease_store().await
    };
    match command {
        LockCommand::Run { lock: LockName { name, table }, wait, lease_ttl, new_url, mode, command } => {
            let (terms, name) = (Terms::new().ttl(*lease_ttl).wait(*wait), name.as_deref().unwrap_or_default());
            let acquire = async {
                match (table, new_url) {
                    (Some(table), _) => client.lock_table(table, &terms).await,
                    (_, Some(url)) => {
                        let store = DualStore::new(client.lease_store().await?, other(url).await?, *mode);
                        Locks::new(store).acquire(name, &terms).await
                    }
                    _ => client.locks().await?.acquire(name, &terms).await,
                }
            };
            let lease = match until_signal(acquire).await? {
                Ok(lease) => lease?,
                Err(signal) => return Ok(killed_by(signal)),
            };
            let status = supervise(command, &lease, *lease_ttl).await;
            if let Err(error) = lease.release().await {
                say(&format!("warning: {error}"));
            }
            status
        }
        LockCommand::List => context.show(&*client.list_locks().await?, render::locks),
        LockCommand::Break(LockName { name, table }) => {
            let broken = match table {
                Some(table) => client.break_table_lock(table).await?,
                None => client.break_lock(name.as_deref().unwrap_or_default()).await?,
            };
            context.show(&broken, |broken| {
                if *broken { "The lease is broken.\n" } else { "Nobody holds that lock.\n" }.to_owned()
            })
        }
        LockCommand::Move { to, wait } => {
            let mover = Mover::new(client.lease_store().await?, other(to).await?);
            let report = mover
                .run(*wait, |report| tracing::info!(moved = report.moved, failed = report.failed.len(), "made a pass"))
                .await?;
            context.show(&report, render::move_report)?;
            Ok(if report.finished { DONE } else { FAILED })
        }
    }
}

/// Runs the command until it ends or the lease is lost, and returns its status.
async fn supervise(command: &[OsString], lease: &Lease, ttl: Duration) -> Result<u8> {
    let [program, arguments @ ..] = command else { return Ok(DONE) };
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).env("PGRECAST_TOKEN", lease.token().to_string()).kill_on_drop(true);
    // A group of its own lets us stop its children too, but would cut it off from a terminal.
    let has_group = !std::io::IsTerminal::is_terminal(&std::io::stdin());
    if has_group {
        command.process_group(0);
    }
    let mut child =
        command.spawn().map_err(|error| failure(format!("could not run {}: {error}", program.display())))?;
    let pid = child.id().and_then(|id| id.try_into().ok()).map(Pid::from_raw);
    let send = |signal: Signal| {
        // It may have ended already.
        let _ = pid.map(|pid| if has_group { killpg(pid, signal) } else { kill(pid, signal) });
    };
    loop {
        tokio::select! {
            ended = until_signal(child.wait()) => match ended? {
                Ok(status) => {
                    return status.map(super::run::code_of).map_err(failure);
                }
                Err(signal) => send(signal),
            },
            () = lease.lost() => break,
        }
    }
    // The lease is given up a fifth of its TTL early, and the command must be gone by then.
    send(Signal::SIGTERM);
    if tokio::time::timeout(ttl / 10, child.wait()).await.is_err() || has_group {
        send(Signal::SIGKILL);
    }
    Err(Error::new(ErrorKind::LeaseLost, format!("lost the lease on \"{}\", and stopped the command", lease.key())))
}
