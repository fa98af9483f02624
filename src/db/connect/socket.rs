//! Opens a socket that notices when its peer has silently gone.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use nix::unistd::{Uid, User};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, UnixStream};

use super::parameters::Parameters;
use crate::Result;

/// The system's defaults take over two hours to notice. These take 30 seconds.
const IDLE_SECONDS: u32 = 10;
const INTERVAL_SECONDS: u32 = 5;
const COUNT: u32 = 4;

#[derive(Clone)]
pub(super) struct Keepalives {
    probes: Option<TcpKeepalive>,
    /// How long sent data may go unacknowledged. No probe is sent during that time.
    user_timeout: Option<Duration>,
}

impl Keepalives {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let positive = |name, default| -> Result<u32> {
            Ok(parameters.number(name)?.filter(|number| *number > 0).unwrap_or(default))
        };
        let idle = Duration::from_secs(positive("keepalives_idle", IDLE_SECONDS)?.into());
        let interval = Duration::from_secs(positive("keepalives_interval", INTERVAL_SECONDS)?.into());
        let count = positive("keepalives_count", COUNT)?;
        let is_on = parameters.number("keepalives")? != Some(0);
        let user_timeout = match parameters.number("tcp_user_timeout")? {
            Some(milliseconds) => Some(Duration::from_millis(milliseconds.into())),
            None => is_on.then(|| idle.saturating_add(interval.saturating_mul(count))),
        };
        let probes = TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(count);
        Ok(Self { probes: is_on.then_some(probes), user_timeout })
    }
}

pub(super) async fn tcp(address: SocketAddr, keepalives: &Keepalives) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    let socket = SockRef::from(&stream);
    if let Some(probes) = &keepalives.probes {
        socket.set_tcp_keepalive(probes)?;
    }
    // As in libpq, it has no effect on a system that lacks it.
    #[cfg(target_os = "linux")]
    if let Err(error) = socket.set_tcp_user_timeout(keepalives.user_timeout) {
        tracing::debug!(%error, "could not set tcp_user_timeout");
    }
    Ok(stream)
}

/// `peer` is the user that the server must run as.
pub(super) async fn unix(path: &str, peer: Option<&str>) -> io::Result<UnixStream> {
    let stream = UnixStream::connect(path).await?;
    if let Some(peer) = peer {
        let uid = stream.peer_cred()?.uid();
        let actual = User::from_uid(Uid::from_raw(uid))?.map_or(uid.to_string(), |user| user.name);
        if actual != peer {
            return Err(io::Error::other(format!("requirepeer does not name the server's user, \"{actual}\"")));
        }
    }
    Ok(stream)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn keepalives_are_on_unless_the_parameters_say_otherwise() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        for (name, value, is_on, idle) in [
            ("user", "me", true, Some(10)),
            ("keepalives_idle", "77", true, Some(77)),
            ("keepalives", "0", false, None),
        ] {
            let parameters = Parameters::of(vec![(name.into(), value.into())], "a test").unwrap();
            let stream = tcp(listener.local_addr().unwrap(), &Keepalives::new(&parameters).unwrap()).await.unwrap();
            let socket = SockRef::from(&stream);
            assert_eq!(socket.keepalive().unwrap(), is_on);
            assert_eq!(is_on.then(|| socket.tcp_keepalive_time().unwrap().as_secs()), idle);
            assert_eq!(socket.tcp_user_timeout().unwrap(), idle.map(|idle| Duration::from_secs(idle + 20)));
        }
    }
}
