//! A Unix socket inside the process, through which sqlx gets connections that are already logged in.
//!
//! It answers only to a random secret. It is abstract on Linux, and in a private temporary directory elsewhere.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::dialer::Dialer;
use super::target::Target;
use super::wire::{Wire, fatal, read_body};
use crate::error::SqlState;
use crate::{Error, Result};

const PORT: u16 = 5432;
/// The database that a pool asks the relay for. The relay itself decides which is opened.
const POOL: &str = "pool";
/// How long the server's last words are awaited after sqlx has stopped writing.
const LINGER: Duration = Duration::from_secs(1);

/// Connections outlive it, but no new one can be made.
pub(in crate::db) struct Relay {
    pub options: PgConnectOptions,
    _acceptor: AbortOnDropHandle<()>,
    _directory: Option<TempDir>,
}

impl Relay {
    pub fn start(target: Target) -> Result<Self> {
        let (listener, place, directory) = listen().map_err(|error| {
            Error::failed("could not open a local socket")
                .with_detail(error.to_string())
                .with_hint("Allow the process Unix sockets, and check TMPDIR.")
        })?;
        // Other processes can reach the socket, but cannot know this, which sqlx sends as its user's name.
        let secret = Uuid::new_v4();
        let options = PgConnectOptions::new_without_pgpass()
            .socket(place)
            .port(PORT)
            .username(&secret.to_string())
            .database("session")
            .ssl_mode(PgSslMode::Disable)
            .statement_cache_capacity(target.statement_cache)
            .disable_statement_logging();
        let acceptor = AbortOnDropHandle::new(tokio::spawn(accept(listener, Arc::new(Dialer::new(target)), secret)));
        Ok(Self { options, _acceptor: acceptor, _directory: directory })
    }

    /// With these, an absent server is reported as one that is starting up, for which a pool waits.
    pub fn pool_options(&self) -> PgConnectOptions {
        self.options.clone().database(POOL)
    }
}

/// On Linux the socket is abstract: it needs no writable directory, and a kill leaves nothing behind.
fn listen() -> io::Result<(UnixListener, String, Option<TempDir>)> {
    let directory = match cfg!(target_os = "linux") {
        true => None,
        false => Some(tempfile::Builder::new().prefix("pgrecast-").tempdir()?),
    };
    let place = match &directory {
        Some(directory) => directory.path().to_string_lossy().into_owned(),
        None => format!("\0pgrecast-{}", Uuid::new_v4().simple()),
    };
    Ok((UnixListener::bind(format!("{place}/.s.PGSQL.{PORT}"))?, place, directory))
}

async fn accept(listener: UnixListener, dialer: Arc<Dialer>, secret: Uuid) {
    loop {
        match listener.accept().await {
            Ok((driver, _)) => drop(tokio::spawn(serve(driver, Arc::clone(&dialer), secret))),
            Err(error) => {
                // As when the process is out of file descriptors.
                tracing::debug!(%error, "could not accept a local connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// An error here closes the socket, which is how sqlx learns of it.
async fn serve(mut driver: UnixStream, dialer: Arc<Dialer>, secret: Uuid) -> io::Result<()> {
    let startup = read_body(&mut driver).await?;
    let has_field = |value: &str| startup.split(|byte| *byte == 0).any(|field| field == value.as_bytes());
    if !has_field(&secret.to_string()) {
        return Ok(());
    }
    let outcome = tokio::select! {
        outcome = dialer.connect() => outcome,
        // sqlx sends nothing more before it has an answer, so it has given up.
        _ = driver.read_u8() => return Ok(()),
    };
    match outcome {
        Ok((wire, greeting)) => {
            driver.write_all(&greeting).await?;
            pass_through(driver, wire).await;
            Ok(())
        }
        Err(error) => {
            let absent = if has_field(POOL) { SqlState::CannotConnectNow } else { SqlState::UnableToConnect };
            driver.write_all(&fatal(&error, error.sqlstate().unwrap_or(absent.code()))).await
        }
    }
}

/// Either side's end closes the other's socket, so that dropping a session still ends its query.
async fn pass_through(mut driver: UnixStream, server: Wire) {
    let (mut from_driver, mut to_driver) = driver.split();
    let (mut from_server, mut to_server) = tokio::io::split(server.0);
    let requests = async {
        let _ = tokio::io::copy(&mut from_driver, &mut to_server).await;
        // A failed write may follow an error that the server has sent and sqlx has yet to read.
        let _ = tokio::time::timeout(LINGER, to_server.shutdown()).await;
        tokio::time::sleep(LINGER).await;
    };
    tokio::select! {
        _ = tokio::io::copy(&mut from_server, &mut to_driver) => {}
        () = requests => {}
    }
}
