//! A database that has the schema of the real one, and the rows of its small tables. It lasts for one transaction.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use super::backend::Backend;
use super::{Shared, dump};
use crate::db::{Database, Target};
use crate::sandbox::Sandbox;
use crate::sql::{Ident, Literal};
use crate::{Client, Error, Result};

const PREFIX: &str = "pgrecast_clone_";

/// Where clones are made, and how they go if this process is killed.
pub struct Scratch {
    /// The connection string of the real database, unless the environment gives that.
    pub own_url: Option<String>,
    /// That of a server which is there for clones.
    pub url: Option<String>,
    /// Makes a command that calls [`drop_clone`] with its next argument, once its input ends.
    pub janitor: fn() -> std::io::Result<Command>,
}

pub(super) struct Clone {
    pub target: Target,
    /// Its tables whose rows are missing.
    pub hollow: Arc<Mutex<BTreeSet<u32>>>,
    /// Whether it shares its roles and the like with the real database.
    pub is_on_real_server: bool,
    /// Whether its objects have their real owners and grants. Otherwise they all belong to the login.
    pub has_rights: bool,
    /// While its session lasts, no other run takes the clone for an orphan.
    home: tokio::sync::Mutex<Option<Home>>,
}

enum Home {
    Server {
        session: Backend,
        janitor: std::process::Child,
    },
    /// It goes by itself, however this process ends.
    Throwaway(Sandbox),
}

impl Clone {
    pub async fn make(shared: &Shared) -> Result<Self> {
        const FACTS: &str = "
            SELECT (SELECT rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = session_user),
                   format('ENCODING %L LC_COLLATE %L LC_CTYPE %L', pg_encoding_to_char(encoding), datcollate, datctype) || CASE own ->> 'datlocprovider'
                       WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %L', coalesce(own ->> 'datlocale', own ->> 'daticulocale'))
                       WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', own ->> 'datlocale')
                       WHEN 'c' THEN ' LOCALE_PROVIDER libc' ELSE '' END
            FROM pg_database d, to_jsonb(d) own WHERE datname = current_database()";
        let (may_create, locale): (bool, String) =
            shared.keeper.lock().await.last_row_as_user(&crate::db::pinned(FACTS)).await?;
        let (name, own) = (format!("{PREFIX}{}", Uuid::new_v4().simple()), shared.db.target());
        let (server, home) = match &shared.scratch.url {
            None if !may_create => throwaway(shared, &name, &locale).await?,
            url => {
                let server = url.as_deref().map_or(Ok(own.clone()), |url| Target::resolve(Some(url)))?;
                let (mut session, _) = Backend::open(&server).await?;
                session
                    .execute(&format!("SELECT pg_catalog.pg_advisory_lock(pg_catalog.hashtextextended('{name}', 0))"))
                    .await?;
                let janitor = start_janitor(&shared.scratch, &name)?;
                create(&mut session, &name, &locale).await?;
                (server, Home::Server { session, janitor })
            }
        };
        let (target, home) = (server.with_database(&name), Some(home).into());
        let mut clone = Self { target, hollow: Arc::default(), is_on_real_server: true, has_rights: false, home };
        if let Err(error) = clone.fill(shared).await {
            clone.remove().await;
            return Err(error);
        }
        Ok(clone)
    }

    async fn fill(&mut self, shared: &Shared) -> Result<()> {
        let is_listed =
            format!("SELECT EXISTS (SELECT FROM pg_database WHERE datname = {})", Literal(self.target.database()));
        self.is_on_real_server = shared.keeper.lock().await.scalar(&is_listed).await?;
        let (hollow, has_rights) = dump::copy(shared, &self.target, self.is_on_real_server).await?;
        (*self.hollow.lock(), self.has_rights) = (hollow, has_rights);
        Ok(())
    }

    /// If this fails, the janitor or a later run removes it.
    pub async fn remove(&self) {
        match self.home.lock().await.take() {
            Some(Home::Server { mut session, mut janitor }) => {
                let dropped = session.execute(&drop_sql(self.target.database())).await;
                let _ = dropped.map(|_| janitor.kill().and_then(|()| janitor.wait()));
            }
            Some(Home::Throwaway(server)) => drop(tokio::task::spawn_blocking(|| drop(server)).await),
            None => {}
        }
    }
}

/// Nobody else can connect at any moment.
async fn create(session: &mut Backend, name: &str, locale: &str) -> Result<()> {
    session.execute("SET statement_timeout = 0").await?;
    session.execute(&format!("CREATE DATABASE {name} TEMPLATE template0 ALLOW_CONNECTIONS false {locale}")).await?;
    session.execute(&format!("REVOKE ALL ON DATABASE {name} FROM PUBLIC")).await?;
    // These serve only a role that the login takes on. The real run judges whether that has them.
    session.execute(&format!("GRANT CREATE, TEMPORARY ON DATABASE {name} TO PUBLIC")).await?;
    session.execute(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).await
}

/// A local server, with the names of the real one's roles.
async fn throwaway(shared: &Shared, name: &str, locale: &str) -> Result<(Target, Home)> {
    let started =
        tokio::task::spawn_blocking(|| Sandbox::start("fsync = off")).await.map_err(std::io::Error::other).flatten();
    let server = started.map_err(|error| {
        Error::refused("cannot make a clone of the schema, since this role may not create databases")
            .with_detail(format!("A local server could not be started either: {error}."))
            .with_hint("Give the role CREATEDB, or name a server for clones with --scratch-url.")
    })?;
    let target = Target::resolve(Some(&format!(
        "{}&sslmode=disable&channel_binding=disable",
        server.url("postgres", "postgres")
    )))?;
    let (mut session, _) = Backend::open(&target).await?;
    let roles = "SELECT rolname::text FROM pg_roles WHERE rolname !~ '^pg_' AND rolname <> 'postgres'";
    let roles: Vec<(String,)> = shared.keeper.lock().await.rows(roles).await?;
    for (role,) in roles {
        session.execute(&format!("CREATE ROLE {}", Ident::new(role))).await?;
    }
    // This machine may lack the locale.
    if create(&mut session, name, locale).await.is_err() {
        return Err(Error::refused("cannot make a local clone with the database's locale")
            .with_detail(locale)
            .with_hint("Give the role CREATEDB, or name a server for clones with --scratch-url."));
    }
    Ok((target, Home::Throwaway(server)))
}

fn start_janitor(scratch: &Scratch, name: &str) -> Result<std::process::Child> {
    let started = (scratch.janitor)().and_then(|mut command| {
        command.envs(scratch.url.iter().chain(&scratch.own_url).next().map(|url| ("DATABASE_URL", url)));
        command.arg(name).process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    });
    started.map_err(|error| Error::failed(format!("could not start the process that removes the clone: {error}")))
}

fn drop_sql(name: &str) -> String {
    format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", Ident::new(name))
}

/// Drops a clone, once the session that has made it is gone.
pub async fn drop_clone(client: &Client, name: &str) -> Result<()> {
    if !name.starts_with(PREFIX) {
        return Err(Error::usage(format!("{name} is not the name of a clone")));
    }
    let mut session = client.db.session().await?;
    session
        .execute(&format!("SELECT pg_catalog.pg_advisory_lock(pg_catalog.hashtextextended({}, 0))", Literal(name)))
        .await?;
    session.execute(&drop_sql(name)).await.map(drop)
}

/// Drops this role's clones that no session looks after, as when a whole container has been killed.
pub(super) async fn sweep(db: &Database, scratch: &Scratch) {
    let swept = async {
        let orphans = format!(
            "SELECT to_json(ARRAY(SELECT datname FROM pg_catalog.pg_database WHERE datname ^@ '{PREFIX}' AND datdba = to_regrole(quote_ident(session_user))
                 AND NOT EXISTS (SELECT FROM pg_catalog.pg_locks WHERE locktype = 'advisory'
                                 AND (classid::bigint << 32 | objid::bigint) = pg_catalog.hashtextextended(datname, 0))))"
        );
        let server = scratch.url.as_deref().map_or(Ok(db.target().clone()), |url| Target::resolve(Some(url)))?;
        let (mut session, _) = Backend::open(&server).await?;
        for name in session.json::<Vec<String>>(&orphans).await? {
            session.execute(&drop_sql(&name)).await?;
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = swept.await {
        tracing::debug!(%error, "could not look for orphaned clones");
    }
}
