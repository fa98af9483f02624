//! Tries the hosts in turn, until one lets us in and is of the wanted kind.

use std::net::SocketAddr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;

use super::target::{Host, Target, Wanted};
use super::tls::SslMode;
use super::wire::{Stream, Wire, failure};
use super::{login, socket};
use crate::error::SqlState;
use crate::{Error, Result};

pub(super) struct Dialer {
    pub target: Target,
    /// The host that last let us in. It is tried first, so that our connections stay on one server.
    current: AtomicUsize,
    /// Of several hosts, the system identifier of the first that let us in. Its standbys share it.
    cluster: OnceLock<String>,
}

/// A connection that is ready for a query, and what the server said on the way there.
type Connection = (Wire, Vec<u8>);

enum Address {
    Unix(String),
    Tcp(SocketAddr),
}

/// As in libpq, a server that turns down the login ends the search, and one that is absent does not.
enum Miss {
    Absent(Error),
    Denied(Error),
}

impl Target {
    /// A connection that is logged in, and all that the server has said on it.
    pub async fn open(&self) -> Result<(Box<dyn Stream>, Vec<u8>)> {
        Dialer::new(self.clone()).connect().await.map(|(wire, greeting)| (wire.0, greeting))
    }
}

impl Dialer {
    pub fn new(target: Target) -> Self {
        Self { target, current: AtomicUsize::new(0), cluster: OnceLock::new() }
    }

    /// Only an error that a server has given, or would give again, has a SQLSTATE.
    pub async fn connect(&self) -> Result<Connection> {
        let passes = match self.target.wanted {
            Wanted::PreferStandby if self.cluster.get().is_some() => vec![Wanted::Any],
            Wanted::PreferStandby => vec![Wanted::Standby, Wanted::Any],
            wanted => vec![wanted],
        };
        let current = self.current.load(Ordering::Relaxed);
        let hosts = self.target.hosts.iter().enumerate().sorted_by_key(|(index, _)| *index != current).collect_vec();
        let mut misses = Vec::new();
        for wanted in passes {
            misses.clear();
            for &(index, host) in &hosts {
                match self.try_host(host, wanted).await {
                    Ok(connection) => {
                        self.current.store(index, Ordering::Relaxed);
                        return Ok(connection);
                    }
                    Err(Miss::Absent(error)) => misses.push((host, error)),
                    Err(Miss::Denied(error)) if error.sqlstate().is_some() => return Err(report(&[(host, error)])),
                    Err(Miss::Denied(error)) => {
                        return Err(report(&[(host, error.with_sqlstate(SqlState::UnableToConnect))]));
                    }
                }
            }
        }
        Err(report(&misses))
    }

    async fn try_host(&self, host: &Host, wanted: Wanted) -> Result<Connection, Miss> {
        let mut last = failure("the host name has no address");
        for address in self.in_time(addresses(host)).await? {
            match self.in_time(self.try_address(host, &address, wanted)).await {
                Err(Miss::Absent(error)) => last = error,
                result => return result,
            }
        }
        Err(Miss::Absent(last))
    }

    async fn in_time<T>(&self, step: impl Future<Output = Result<T, Miss>>) -> Result<T, Miss> {
        let Some(limit) = self.target.timeout else { return step.await };
        let late = || Miss::Absent(failure(format!("no answer in {} s", limit.as_secs())));
        tokio::time::timeout(limit, step).await.map_err(|_| late())?
    }

    async fn try_address(&self, host: &Host, address: &Address, wanted: Wanted) -> Result<Connection, Miss> {
        let mut wire = self.enter(host, address).await?;
        let greeting = login::greeting(&mut wire).await.map_err(Miss::of_login)?;
        check_kind(&mut wire, wanted).await.map_err(Miss::Absent)?;
        self.check_cluster(&mut wire).await.map_err(Miss::Absent)?;
        Ok((wire, greeting))
    }

    /// Logs in. `allow` and `prefer` try again the other way, with TLS or without.
    async fn enter(&self, host: &Host, address: &Address) -> Result<Wire, Miss> {
        let mode = if matches!(address, Address::Unix(_)) { SslMode::Disable } else { self.target.tls.mode };
        let (first, used_tls) = self.attempt(host, self.open(address).await?, mode >= SslMode::Prefer).await;
        let error = match first {
            Ok(wire) => return Ok(wire),
            Err(error) => error,
        };
        let has_other_way = mode == SslMode::Allow || (mode == SslMode::Prefer && used_tls);
        if !has_other_way || error.is(SqlState::CannotConnectNow) {
            return Err(Miss::of_login(error));
        }
        self.attempt(host, self.open(address).await?, !used_tls).await.0.map_err(|second| {
            // That pg_hba.conf has no line for the second way says nothing of why the first failed.
            let has_no_line = |error: &Error| error.is(SqlState::InvalidAuthorization);
            let is_telling = (mode == SslMode::Allow && has_no_line(&error) && !has_no_line(&second))
                || (error.sqlstate().is_none() && second.is(SqlState::InvalidPassword));
            Miss::of_login(if is_telling { second } else { error })
        })
    }

    /// The outcome, and whether it went by way of TLS.
    async fn attempt(&self, host: &Host, mut wire: Wire, asks_for_tls: bool) -> (Result<Wire>, bool) {
        let (tls, mut uses_tls) = (&self.target.tls, asks_for_tls);
        let outcome = async {
            uses_tls = asks_for_tls && tls.request(&mut wire).await?;
            let (mut wire, end_point) = if uses_tls { tls.handshake(wire, &host.name).await? } else { (wire, None) };
            login::log_in(&mut wire, &self.target, host, end_point).await.map(|()| wire)
        };
        (outcome.await, uses_tls)
    }

    async fn open(&self, address: &Address) -> Result<Wire, Miss> {
        let wire = match address {
            Address::Unix(path) => socket::unix(path, self.target.peer.as_deref()).await.map(|s| Wire(Box::new(s))),
            Address::Tcp(address) => socket::tcp(*address, &self.target.keepalives).await.map(|s| Wire(Box::new(s))),
        };
        wire.map_err(|error| Miss::Absent(failure(error)))
    }

    /// psql has one connection. We have many, and a later one must not carry a change to another database.
    async fn check_cluster(&self, wire: &mut Wire) -> Result<()> {
        const ALLOWED: &str = "SELECT pg_catalog.has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE')";
        if self.target.hosts.len() == 1 {
            return Ok(());
        }
        let identifier = match wire.value(ALLOWED).await?.as_str() {
            "t" => wire.value("SELECT system_identifier FROM pg_catalog.pg_control_system()").await?,
            _ => String::new(),
        };
        if *self.cluster.get_or_init(|| identifier.clone()) != identifier {
            return Err(failure("the server is not of the cluster that was first connected to"));
        }
        Ok(())
    }
}

impl Miss {
    fn of_login(error: Error) -> Self {
        // A broken connection has neither a code nor a remedy.
        let is_broken = error.sqlstate().is_none() && error.hint().is_none();
        if is_broken || error.is(SqlState::CannotConnectNow) { Self::Absent(error) } else { Self::Denied(error) }
    }
}

async fn addresses(host: &Host) -> Result<Vec<Address>, Miss> {
    if let Some(path) = host.socket() {
        return Ok(vec![Address::Unix(path)]);
    }
    if let Some(address) = host.address {
        return Ok(vec![Address::Tcp(SocketAddr::new(address, host.port))]);
    }
    let found = tokio::net::lookup_host((host.name.as_str(), host.port)).await;
    Ok(found.map_err(|error| Miss::Absent(failure(error)))?.map(Address::Tcp).collect())
}

async fn check_kind(wire: &mut Wire, wanted: Wanted) -> Result<()> {
    const READ_ONLY: &str = "SHOW transaction_read_only";
    const IN_RECOVERY: &str = "SELECT pg_catalog.pg_is_in_recovery()";
    let (question, answer, otherwise) = match wanted {
        Wanted::Any | Wanted::PreferStandby => return Ok(()),
        Wanted::ReadWrite => (READ_ONLY, "off", "the session is read-only"),
        Wanted::ReadOnly => (READ_ONLY, "on", "the session is not read-only"),
        Wanted::Primary => (IN_RECOVERY, "f", "the server is a standby"),
        Wanted::Standby => (IN_RECOVERY, "t", "the server is not a standby"),
    };
    if wire.value(question).await? != answer {
        return Err(failure(format!("{otherwise}, against target_session_attrs")));
    }
    Ok(())
}

fn report(misses: &[(&Host, Error)]) -> Error {
    const HINT: &str = "Check that the server runs, and check --database-url, DATABASE_URL or the PG* variables.";
    let error = match misses {
        [(host, cause)] => failure(format!("could not connect to {host}")).with_detail(cause.message()),
        _ => failure("could not connect to any of the hosts")
            .with_detail(misses.iter().map(|(host, cause)| format!("{host}: {}", cause.message())).join("\n")),
    };
    let last = misses.last().map(|(_, cause)| cause);
    let error = error.with_hint(last.and_then(Error::hint).unwrap_or(HINT));
    match last.and_then(Error::sqlstate) {
        Some(sqlstate) => error.with_code(sqlstate),
        None => error,
    }
}
