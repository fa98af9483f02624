//! Lets a framework's own migrate command change big tables online, by standing between it and the server.
//!
//! Each of the command's connections is a `conversation` that has a real one behind it. A transaction that would lock
//! a big table is rolled back there, and goes on in a `rehearsal` on a `clone` of the schema. At its commit, what it
//! has written runs as one block. This module serves the `pgrecast` command, and is no part of the library's promise.

mod backend;
mod clone;
mod commit;
mod conversation;
mod disguise;
mod dry;
mod dump;
mod echo;
mod frames;
mod login;
mod prepared;
mod rehearsal;
mod route;
mod sequences;
mod sizes;
mod temporary;
mod transcript;
mod values;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use uuid::Uuid;

pub use clone::{Scratch, drop_clone};

use crate::coordinator::Patience;
use crate::db::{Database, Session, Target};
use crate::{Client, Error, Options, Result};

/// The key of the advisory lock that lets one command at a time work on a database. It spells "rcstrun".
const ONE_AT_A_TIME: i64 = 0x72_63_73_74_72_75_6e;

/// The variables of libpq that would lead a command past the endpoint, or make demands that it does not meet.
const OUTDATED: [&str; 12] = [
    "PGCHANNELBINDING",
    "PGGSSENCMODE",
    "PGHOSTADDR",
    "PGOPTIONS",
    "PGPASSFILE",
    "PGREQUIREAUTH",
    "PGREQUIRESSL",
    "PGSERVICE",
    "PGSSLCERT",
    "PGSSLKEY",
    "PGSSLNEGOTIATION",
    "PGSSLROOTCERT",
];

/// A server on the loopback interface, for one run of one command.
pub struct Endpoint {
    shared: Arc<Shared>,
    conversations: TaskTracker,
    acceptor: AbortOnDropHandle<()>,
}

struct Shared {
    db: Database,
    options: Options,
    scratch: Scratch,
    port: u16,
    secret: String,
    /// The passwords with which a program of ours reaches some database directly.
    passages: Mutex<HashMap<String, Target>>,
    /// It holds the advisory locks of the run.
    keeper: tokio::sync::Mutex<Session>,
    sizes: tokio::sync::Mutex<sizes::Sizes>,
    unrecorded: echo::Unrecorded,
    /// The server's greeting to each conversation, by which a request to cancel is known to be its own.
    cancel_keys: Mutex<Vec<bytes::Bytes>>,
    has_been_used: AtomicBool,
    /// The change that is detached or held, and whether the command has had more to write after it.
    left: std::sync::OnceLock<Uuid>,
    has_waiter: AtomicBool,
    /// In a dry run, the clone that stands for the database, and what has been committed there.
    dry: std::sync::OnceLock<(clone::Clone, Mutex<String>)>,
}

impl Endpoint {
    /// Waits for any other run on the database, and finishes the change at which an earlier one was interrupted.
    pub async fn open(client: &Client, options: Options, scratch: Scratch, is_dry: bool) -> Result<Self> {
        options.validate()?;
        let (db, mut keeper) = (client.db.clone(), client.db.session().await?);
        let mut patience = Patience::new(options.wait, "another `pgrecast run` on this database".to_owned());
        while !is_dry && !keeper.scalar::<bool>(&format!("SELECT pg_try_advisory_lock({ONE_AT_A_TIME})")).await? {
            patience.pause().await?;
        }
        let unrecorded =
            if is_dry { Default::default() } else { echo::Unrecorded::finish_earlier(&db, &options).await? };
        clone::sweep(&db, &scratch).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(frames::broken)?;
        let (port, secret) =
            (listener.local_addr().map_err(frames::broken)?.port(), Uuid::new_v4().simple().to_string());
        let (passages, sizes, cancel_keys, has_been_used, left, has_waiter, dry) = Default::default();
        let keeper = keeper.into();
        let shared = Shared {
            db,
            options,
            scratch,
            port,
            secret,
            passages,
            keeper,
            sizes,
            unrecorded,
            cancel_keys,
            has_been_used,
            left,
            has_waiter,
            dry,
        };
        let (shared, conversations) = (Arc::new(shared), TaskTracker::new());
        let acceptor =
            AbortOnDropHandle::new(tokio::spawn(accept(listener, Arc::clone(&shared), conversations.clone())));
        if is_dry {
            let clone = clone::Clone::make(&shared).await?;
            shared.dry.get_or_init(|| (clone, Mutex::default()));
        }
        Ok(Self { shared, conversations, acceptor })
    }

    /// Aims a command at it.
    pub fn aim(&self, command: &mut tokio::process::Command) {
        let (Shared { port, secret, .. }, target) = (&*self.shared, self.shared.db.target());
        aim(command, target, *port, secret);
        let encode = |text: &str| percent_encoding::utf8_percent_encode(text, IN_URL).to_string();
        let schema = target.schema.as_deref().map(|schema| format!("?schema={}", encode(schema))).unwrap_or_default();
        let (user, database) = (encode(target.user()), encode(target.database()));
        command.env("DATABASE_URL", format!("postgresql://{user}:{secret}@127.0.0.1:{port}/{database}{schema}"));
    }

    /// Whether the command has logged in.
    pub fn has_been_used(&self) -> bool {
        self.shared.has_been_used.load(Ordering::Relaxed)
    }

    /// Sees to its end what the command has committed. Of a dry run, it returns that as a script.
    pub async fn close(self, has_succeeded: bool) -> Result<String> {
        self.conversations.close();
        let grace = tokio::time::sleep(std::time::Duration::from_secs(1));
        // A child of the command may keep a connection open, so only a change that is under way is waited for.
        tokio::select! { () = self.conversations.wait() => {}, () = grace => {} }
        // A change that is left stays unreported, so that the next run finds it.
        let left = self.shared.left.get().copied();
        self.shared.unrecorded.settle(&self.shared.db, has_succeeded && left.is_none()).await?;
        if let Some(id) = left.filter(|_| self.shared.has_waiter.load(Ordering::Relaxed)) {
            return Err(waits_behind(id));
        }
        drop(self.acceptor);
        let Some((clone, script)) = self.shared.dry.get() else { return Ok(String::new()) };
        clone.remove().await;
        Ok(std::mem::take(&mut script.lock()))
    }
}

const IN_URL: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

fn aim(command: &mut tokio::process::Command, target: &Target, port: u16, password: &str) {
    for name in OUTDATED {
        command.env_remove(name);
    }
    command.envs([("PGHOST", "127.0.0.1"), ("PGPORT", &port.to_string()), ("PGSSLMODE", "disable")]);
    command.envs([("PGUSER", target.user()), ("PGDATABASE", target.database()), ("PGPASSWORD", password)]);
}

async fn accept(listener: TcpListener, shared: Arc<Shared>, conversations: TaskTracker) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // As when the process is out of file descriptors.
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            continue;
        };
        let shared = Arc::clone(&shared);
        conversations.spawn(async move {
            if let Err(error) = Box::pin(login::serve(stream, &shared)).await {
                tracing::debug!(%error, "a connection has ended");
            }
        });
    }
}

fn waits_behind(id: Uuid) -> Error {
    Error::busy(format!("could not go on: the command has more to write, which waits behind change {id}"))
        .with_hint("Run this command again once that has completed. `pgrecast status` shows it, and `pgrecast cutover` finishes it if it is held.")
}

/// The command must see the result of each statement, and a block has its views made again only at the commit.
fn cannot_rebuild_views() -> Error {
    Error::refused("cannot make views again inside a transaction of the command's")
        .with_detail("The server rejects this change of type, as it does while a view or the like uses the column.")
        .with_hint("Have this migration run without a transaction, or have it drop those views and create them again.")
}

const SPLIT: &str = "Split the migration, so that its code runs in a transaction of its own. In Django, put RunPython in a migration by itself; in Rails, add disable_ddl_transaction! to the migration; in Knex, give it config.transaction = false.";

/// The error for what a transaction cannot do once it changes a big table.
fn must_split(cause: &str) -> Error {
    Error::refused(format!("cannot {cause} in a transaction that changes a big table"))
        .with_detail("pgrecast makes that change at the commit. Until then the transaction runs on a clone, whose big tables are empty.")
        .with_hint(SPLIT)
}
