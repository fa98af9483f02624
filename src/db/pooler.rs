//! Refuses a pooler that hands one backend to many clients, before anything is set or locked in a session.
//!
//! Whatever a session of ours left on such a backend, the application would find there.

use std::time::Duration;

use sqlx::postgres::{PgListener, PgPoolOptions};
use uuid::Uuid;

use super::Session;
use super::connect::Relay;
use crate::error::SqlState;
use crate::{Error, Result};

/// The traffic of other clients can hide a pooler for one round, and now and then for a few.
const ROUNDS: u32 = 12;
const NOTIFICATION_LIMIT: Duration = Duration::from_secs(5);

/// A pooler logs in by itself, and passes a client's name on with `SET`, if at all.
const IS_DIRECT: &str = "
    SELECT source OPERATOR(pg_catalog.=) 'client' AND setting OPERATOR(pg_catalog.=) 'pgrecast'
    FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) 'application_name'";

pub(super) async fn refuse_unless_in_session_mode(
    relay: &Relay,
    session: &mut Session,
    witness: &mut Session,
) -> Result<()> {
    let is_direct: bool = session.scalar_as_user(IS_DIRECT).await?;
    if keep_their_backends(session, witness, if is_direct { 1 } else { ROUNDS }).await?
        && (is_direct || is_reached_while_idle(relay, session).await?)
    {
        return Ok(());
    }
    Err(Error::refused("cannot work through a pooler in transaction or statement mode")
        .with_hint("Connect to the server itself, or through a pooler in session mode."))
}

/// A pooler either reuses the backend that was last freed, or takes its backends in turn. These queries leave nothing behind.
async fn keep_their_backends(session: &mut Session, witness: &mut Session, rounds: u32) -> Result<bool> {
    let backend =
        async |session: &mut Session| session.scalar_as_user::<i32>("SELECT pg_catalog.pg_backend_pid()").await;
    let (own, other) = (session.pid(), backend(witness).await?);
    for _ in 0..rounds {
        if own == other
            || backend(session).await? != own
            || backend(session).await? != own
            || backend(witness).await? != other
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The proof that no luck can give: only a client that keeps its backend between transactions hears from it then.
async fn is_reached_while_idle(relay: &Relay, session: &mut Session) -> Result<bool> {
    let pool = PgPoolOptions::new().max_connections(1).connect_lazy_with(relay.options.clone());
    let (mut listener, channel) =
        (PgListener::connect_with(&pool).await?, format!("recast_{}", Uuid::new_v4().simple()));
    match listener.listen(&channel).await.map_err(Error::from) {
        // A standby has no notifications, so there the rounds decide.
        Err(error) if error.is(SqlState::ReadOnlyTransaction) => return Ok(true),
        listening => listening?,
    }
    session.execute(&format!("NOTIFY {channel}")).await?;
    match tokio::time::timeout(NOTIFICATION_LIMIT, listener.recv()).await {
        Ok(notification) => Ok(notification.map(|_| true)?),
        Err(_) => Ok(false),
    }
}
