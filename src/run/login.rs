//! The start of one of the command's connections: its password, or its request to cancel.

use std::sync::atomic::Ordering;

use bytes::{Buf, Bytes};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, Startup};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;

use super::Shared;
use super::backend::Backend;
use super::conversation::Conversation;
use super::disguise::Disguise;
use super::frames::{Channel, Frame, LONGEST_GREETING, LONGEST_REQUEST, broken};
use crate::db::ask;
use crate::error::SqlState;
use crate::{Error, Result};

// What stands in a first message in the place of a version.
const CANCEL: u32 = 80_877_102;
const TLS: u32 = 80_877_103;
const GSS: u32 = 80_877_104;

pub(super) async fn serve(stream: TcpStream, shared: &Shared) -> Result<()> {
    stream.set_nodelay(true).map_err(broken)?;
    let mut client = Channel::new(Box::new(stream), LONGEST_GREETING);
    let Err(error) = admit(&mut client, shared).await else { return Ok(()) };
    let error = if error.sqlstate().is_some() { error } else { error.with_sqlstate(SqlState::UnableToConnect) };
    client.write(&Frame::of_error("FATAL", &error)?).await?;
    client.flush().await.and(Err(error))
}

async fn admit(client: &mut Channel, shared: &Shared) -> Result<()> {
    let startup: Startup = loop {
        let first = client.read_untagged().await?;
        match first.0.get(4..8).map(|mut code| code.get_u32()) {
            Some(TLS | GSS) => client.write(&Frame(Bytes::from_static(b"N"))).await.and(client.flush().await)?,
            Some(CANCEL) => return cancel(shared, first.0.slice(8..)).await,
            _ => break first.decode()?,
        }
    };
    let (unknown, mut fields): (Vec<_>, Vec<_>) =
        startup.parameters.into_iter().partition(|(name, _)| name.starts_with("_pq_."));
    if startup.protocol_number_minor > 0 || !unknown.is_empty() {
        let unknown = unknown.into_iter().map(|(name, _)| name).collect();
        client.write(&Frame::of(&NegotiateProtocolVersion::new(3 << 16, unknown))?).await?;
    }
    client.write(&Frame::of(&Authentication::CleartextPassword)?).await?;
    client.flush().await?;
    let answer = client.read().await?;
    let password = String::from_utf8_lossy(answer.body()).trim_end_matches('\0').to_owned();
    let mut take = |wanted: &str| fields.extract_if(.., |(name, _)| name == wanted).next().map(|(_, value)| value);
    let (user, database) = (take("user").unwrap_or_default(), take("database"));

    let passage = shared.passages.lock().get(&password).cloned();
    if let Some(target) = passage {
        let (mut server, greeting) = target.with_settings(fields).open().await?;
        client.write(&Frame(greeting.into())).await.and(client.flush().await)?;
        return tokio::io::copy_bidirectional(&mut client.stream, &mut server).await.map(drop).map_err(broken);
    }
    // Digests take no less time to compare for a guess that is nearly right.
    if Sha256::digest(&password) != Sha256::digest(&shared.secret) {
        return Err(Error::refused("password authentication failed")
            .with_sqlstate(SqlState::InvalidPassword)
            .with_hint("Take the password from DATABASE_URL or PGPASSWORD, as `pgrecast run` has set them."));
    }
    let own = shared.db.target();
    if user != own.user() || database.as_ref().unwrap_or(&user) != own.database() {
        return Err(Error::refused(format!(
            "pgrecast run serves only user {} and database {}",
            own.user(),
            own.database()
        ))
        .with_hint("Give pgrecast the user and the database that the command uses."));
    }
    shared.has_been_used.store(true, Ordering::Relaxed);
    let target = shared.dry.get().map_or(own, |(clone, _)| &clone.target).with_settings(fields);
    let (mut real, greeting) = Backend::open(&target).await?;
    real.disguise = shared.dry.get().map(|(clone, _)| Disguise::new(&clone.target, own));
    shared.cancel_keys.lock().push(real.key.clone());
    client.longest = LONGEST_REQUEST;
    Box::pin(Conversation::new(shared, client, real).hold(greeting)).await
}

/// `key` is a process's id and its secret.
async fn cancel(shared: &Shared, mut key: Bytes) -> Result<()> {
    if shared.dry.get().is_some() || !shared.cancel_keys.lock().contains(&key) {
        return Ok(());
    }
    let pid = key.get_i32();
    ask!(shared.db.pool(), |connection| sqlx::query("SELECT pg_cancel_backend($1)").bind(pid).execute(connection))
        .map(drop)
}
