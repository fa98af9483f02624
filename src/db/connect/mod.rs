//! Reaches a server as libpq would.
//!
//! sqlx cannot: it knows few of libpq's parameters, has no channel binding and no keepalives, and
//! starts each session with a `TimeZone` and a `DateStyle` of its own, which hide the server's even
//! from `RESET`. Nor does it take a socket that is already open. So this module logs in, and a
//! [`Relay`] inside the process hands each finished connection to sqlx.

mod certificate;
mod dialer;
mod login;
mod parameters;
mod password_file;
mod relay;
mod service_file;
mod socket;
mod syntax;
mod target;
mod tls;
mod wire;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub(super) use relay::Relay;
pub(crate) use target::Target;

impl super::Database {
    /// The parameters of its URL that are meant for golang-migrate, such as `x-migrations-table`.
    pub fn golang_migrate_parameters(&self) -> &BTreeMap<&'static str, String> {
        &self.shared.origin.0.golang_migrate
    }
}

/// A file in the user's home directory.
fn home_file(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(name))
}

/// An environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}
