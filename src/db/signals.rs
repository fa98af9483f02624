//! One `LISTEN` connection that wakes every waiter in the process.

use std::sync::OnceLock;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{Executor, PgPool};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub(super) struct Signals {
    options: PgConnectOptions,
    sender: watch::Sender<()>,
    listener: OnceLock<AbortOnDropHandle<()>>,
}

impl Signals {
    pub fn new(options: PgConnectOptions) -> Self {
        Self { options, sender: watch::Sender::new(()), listener: OnceLock::new() }
    }

    pub fn subscribe(&self) -> Signal {
        let receiver = self.sender.subscribe();
        self.listener.get_or_init(|| {
            let pool = PgPoolOptions::new()
                .max_connections(1)
                .after_connect(|connection, _| {
                    Box::pin(async { connection.execute(super::KEEPALIVES).await.map(drop) })
                })
                .connect_lazy_with(self.options.clone());
            AbortOnDropHandle::new(tokio::spawn(listen(pool, self.sender.clone())))
        });
        Signal(receiver)
    }
}

/// Notifications can be lost, so a waiter always looks for itself as well.
pub(crate) struct Signal(watch::Receiver<()>);

impl Signal {
    /// Returns when something may have changed, or after `limit`.
    pub async fn wait(&mut self, limit: Duration) {
        let _ = tokio::time::timeout(limit, self.0.changed()).await;
    }
}

async fn listen(pool: PgPool, sender: watch::Sender<()>) {
    loop {
        if let Err(error) = relay(&pool, &sender).await {
            tracing::debug!(%error, "could not listen for notifications");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn relay(pool: &PgPool, sender: &watch::Sender<()>) -> sqlx::Result<()> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.listen("recast").await?;
    loop {
        // Also after connecting and reconnecting, for whatever was missed.
        sender.send_replace(());
        listener.try_recv().await?;
    }
}
