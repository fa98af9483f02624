//! Reaches a server as libpq would.
//!
//! sqlx cannot: it knows few of libpq's parameters, has no channel binding and no keepalives, and
//! starts each session with a `TimeZone` and a `DateStyle` of its own, which hide the server's even
//! from `RESET`. Nor does it take a socket that is already open. So this module logs in, and a
//! [`Relay`] inside the process hands each finished connection to sqlx.
//!
//! It imports nothing of this crate but its errors . [`Target`], its [`Stream`] and [`Relay`] are all that the rest uses of it.

mod certificate;
mod demands;
mod dialer;
mod environment;
mod known;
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

pub(super) use relay::Relay;
pub(crate) use target::Target;
pub(crate) use wire::Stream;
