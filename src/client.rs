//! The library's entry point.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::{AssertSqlSafe, PgPool};
use uuid::Uuid;

use crate::change::transform;
use crate::coordinator::{Coordinator, root_names};
use crate::db::{Database, Settings, Target, ask, on_users_path};
use crate::error::SqlState;
use crate::lease::{Grant, Kind, Lease, Locks, PostgresStore, Terms};
use crate::model::State;
use crate::partition::{self, Partitioning};
use crate::registry::{self, Change, Command, Selection};
use crate::sql::{Name, parse};
use crate::worker::{self, Role};
use crate::{
    Error, Folder, FolderStatus, Headroom, Migration, Monitor, Options, Outcome, Plan, Result, Status, Throttle, Undo,
    Window,
};
use crate::{migrate, revert, uninstall, widen};

/// One database. Clones share its connections.
///
/// Wherever a method takes a `target`, that is a change's id or the name of its table.
///
/// Every future may be dropped. The server then ends the statement that was running, and a change
/// that was already registered stays so until [`resume`](Self::resume), a [`Monitor`] or the same
/// [`apply`](Self::apply) carries it on.
#[derive(Clone)]
pub struct Client {
    pub(crate) db: Database,
    pub(crate) allow_publish_all: bool,
}

impl Client {
    /// Connects as psql would, to a `postgres://` URL or a `host=... dbname=...` string. Its service
    /// and the `PG*` variables supply what it leaves out. A parameter that cannot be honoured is an error.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::new(Target::resolve(Some(url.trim()))?, Settings::default()).await
    }

    /// Connects as `DATABASE_URL` says, or else as the `PG*` variables say.
    pub async fn from_env() -> Result<Self> {
        match std::env::var("DATABASE_URL") {
            Ok(url) if !url.trim().is_empty() => Self::connect(&url).await,
            _ => Self::new(Target::resolve(None)?, Settings::default()).await,
        }
    }

    /// Connects as the pool does, with the settings that its connections have made.
    ///
    /// The client opens connections of its own, so long work never takes any from the pool.
    pub async fn from_pool(pool: &PgPool) -> Result<Self> {
        Self::new(Target::of_pool(&pool.connect_options())?, Settings::of_pool(pool).await?).await
    }

    async fn new(target: Target, settings: Settings) -> Result<Self> {
        Ok(Self { db: Database::connect(target, settings).await?, allow_publish_all: false })
    }

    /// Lets the locks and the monitor install the catalog under a `FOR ALL TABLES` publication.
    #[must_use]
    pub fn allow_publish_all(mut self, allow: bool) -> Self {
        self.allow_publish_all = allow;
        self
    }

    /// Says what [`apply`](Self::apply) would do with each statement. It changes and installs nothing.
    pub async fn plan(&self, sql: &str, options: &Options) -> Result<Vec<Plan>> {
        let statements = parse(sql, options.file.as_deref())?;
        Box::pin(Coordinator::new(&self.db, options).await?.plan_script(statements)).await
    }

    /// Runs the statements in order. If one would be refused, none runs.
    pub async fn apply(&self, sql: &str, options: &Options) -> Result<Vec<Outcome>> {
        let statements = parse(sql, options.file.as_deref())?;
        self.sweep().await;
        Box::pin(Coordinator::new(&self.db, options).await?.apply_script(statements)).await
    }

    /// Applies a folder's pending migrations, and returns them.
    pub async fn migrate(&self, folder: &Folder, options: &Options) -> Result<Vec<Migration>> {
        self.sweep().await;
        Box::pin(migrate::run(Coordinator::new(&self.db, options).await?, &folder.for_tenant(self.db.tenant()))).await
    }

    /// The folder's pending migrations, with their plans. It changes nothing.
    pub async fn plan_migrations(&self, folder: &Folder, options: &Options) -> Result<Vec<Migration>> {
        Box::pin(migrate::plan(Coordinator::new(&self.db, options).await?, &folder.for_tenant(self.db.tenant()))).await
    }

    /// Which of the folder's files are applied and which are pending. It changes nothing, and fails
    /// as [`migrate`](Self::migrate) would if the folder and its history disagree.
    pub async fn migration_status(&self, folder: &Folder) -> Result<FolderStatus> {
        Box::pin(migrate::status(
            Coordinator::new(&self.db, &Options::new()).await?,
            &folder.for_tenant(self.db.tenant()),
        ))
        .await
    }

    /// Widens `TABLE.COLUMN` to the integer type `to`, with its sequence and every column that
    /// refers to it, as one transform. The result is empty if there is nothing to widen.
    pub async fn widen(&self, column: &str, to: &str, options: &Options) -> Result<Vec<Outcome>> {
        self.widen_keys(&[column], to, options).await
    }

    /// The same for several keys, which copies each table once. The first outcome's notes name
    /// what may hold the keys' values too, and stays narrow.
    pub async fn widen_keys(&self, columns: &[&str], to: &str, options: &Options) -> Result<Vec<Outcome>> {
        let widening = widen::find(&self.db, columns, to).await?;
        let options = options.clone().together(true);
        if let Some(id) = widening.unfinished {
            Coordinator::new(&self.db, &options).await?.follow(id).await?;
        }
        if widening.sql.is_empty() {
            return Ok(Vec::new());
        }
        let mut outcomes = self.apply(&widening.sql, &options).await.map_err(Error::unplaced)?;
        outcomes.iter_mut().take(1).for_each(|first| first.notes.extend(widening.misses.clone()));
        Ok(outcomes)
    }

    /// The statements that [`widen`](Self::widen) would run, with their plan.
    pub async fn plan_widen(&self, column: &str, to: &str, options: &Options) -> Result<Vec<Plan>> {
        self.plan_widen_keys(&[column], to, options).await
    }

    /// The statements that [`widen_keys`](Self::widen_keys) would run, with their plan.
    pub async fn plan_widen_keys(&self, columns: &[&str], to: &str, options: &Options) -> Result<Vec<Plan>> {
        let widening = widen::find(&self.db, columns, to).await?;
        if widening.sql.is_empty() {
            return Ok(Vec::new());
        }
        let mut plans = self.plan(&widening.sql, &options.clone().together(true)).await.map_err(Error::unplaced)?;
        plans.iter_mut().take(1).for_each(|first| first.notes.extend(widening.misses.clone()));
        Ok(plans)
    }

    /// Turns an ordinary table into a partitioned one, with all that depends on it, as one transform.
    /// The result is empty if it is partitioned by that method and column already.
    pub async fn partition(&self, table: &str, how: &Partitioning, options: &Options) -> Result<Vec<Outcome>> {
        match partition::request(&self.db, table, how, options).await? {
            Some(request) => self.apply(&request.sql, &request.options).await.map_err(Error::unplaced),
            None => self.finish_partitioning(table, options).await,
        }
    }

    /// A run may have been interrupted after its swap.
    async fn finish_partitioning(&self, table: &str, options: &Options) -> Result<Vec<Outcome>> {
        let claimants = registry::claimants(self.db.pool(), &[self.resolve(table).await?.0]).await?;
        for change in claimants.iter().filter(|change| change.ours && change.state.has_taken_effect()) {
            worker::follow(&self.db, change.id, options).await?;
        }
        Ok(Vec::new())
    }

    /// The blocking script that has the result of [`partition`](Self::partition), or `None` if there
    /// is nothing to do. It changes nothing.
    pub async fn partition_script(&self, table: &str, how: &Partitioning, options: &Options) -> Result<Option<String>> {
        match partition::request(&self.db, table, how, options).await? {
            Some(request) => Box::pin(partition::script(&self.db, &request)).await.map(Some),
            None => Ok(None),
        }
    }

    /// The integer columns that a sequence feeds, and the references that are narrower than their
    /// key, the fullest first.
    pub async fn headroom(&self) -> Result<Vec<Headroom>> {
        let mut columns = widen::headroom(&self.db).await?;
        columns.retain(|column| self.is_within(&column.table));
        Ok(columns)
    }

    /// Every unfinished change and the last 20 of any state, oldest first.
    pub async fn statuses(&self) -> Result<Vec<Status>> {
        if self.db.open_catalog().await? {
            revert::tend(&self.db).await;
            registry::statuses(self.db.pool(), self.db.tenant().map_or(Selection::Recent, Selection::RecentIn)).await
        } else {
            Ok(Vec::new())
        }
    }

    /// How many submissions from SQL no monitor has begun. The view `recast.submissions` shows them.
    pub async fn queued_submissions(&self) -> Result<i64> {
        if self.db.open_catalog().await? && self.db.is_catalog_current().await? {
            registry::Submission::count_queued(self.db.pool()).await
        } else {
            Ok(0)
        }
    }

    /// The change with this id, or a table's unfinished change, or else its newest.
    pub async fn status(&self, target: &str) -> Result<Status> {
        let qualified = self.qualify(target).await?;
        revert::tend(&self.db).await;
        self.last_change(target, &qualified, |_| true).await
    }

    /// Swaps back the old tables that [`Options::keep_old`] has kept, and returns when that has completed.
    /// If it fails, they are still kept. It is [refused](crate::ErrorKind::Refused) if there are none.
    ///
    /// Of `options`, only `keep_old`, `detach`, the lock timeout and the progress callback apply.
    pub async fn revert(&self, target: &str, options: &Options) -> Result<Status> {
        options.validate()?;
        revert::take(&self.db, &self.qualify(target).await?, options).await
    }

    /// Drops the old tables that are kept, and returns when they are gone.
    pub async fn discard(&self, target: &str) -> Result<Status> {
        revert::discard(&self.db, &self.qualify(target).await?).await
    }

    /// The statements that would undo a completed change, or a table's last one, without its old tables. It changes nothing.
    pub async fn plan_revert(&self, target: &str) -> Result<Undo> {
        let qualified = self.qualify(target).await?;
        let change = self.last_change(target, &qualified, |status| status.state == State::Completed).await?;
        revert::plan(&self.db, change.id).await
    }

    /// Lets a change swap as soon as it is ready, and returns when it has completed. It does the
    /// work unless a monitor does. Of `options`, only the lock timeout and the progress
    /// callback apply.
    pub async fn cutover(&self, target: &str, options: &Options) -> Result<Status> {
        let last = self.steered_change(target).await?;
        if matches!(last.state, State::Failed | State::Cancelled) {
            return Err(registry::nothing_to_cut_over(target, &last));
        }
        self.see_through(target, Command::Cutover, options).await
    }

    /// Carries on a change that is paused or has lost its worker, until it has completed or is
    /// held. With [`Options::detach`] it leaves the work to a monitor. A change that is being
    /// cancelled is refused.
    pub async fn resume(&self, target: &str, options: &Options) -> Result<Status> {
        self.see_through(target, Command::Resume, options).await
    }

    /// Stops the work on a change. Writes are still captured, so the backlog grows.
    pub async fn pause(&self, target: &str) -> Result<Status> {
        self.steer(target, Command::Pause).await
    }

    /// Ends a change that has not taken effect, and returns when all that it made is gone.
    pub async fn cancel(&self, target: &str) -> Result<Status> {
        let id = self.steer(target, Command::Cancel).await?.id;
        Box::pin(worker::attend(&self.db, id, Role::Caller, None)).await
    }

    /// Changes the limits of a change while it runs.
    pub async fn throttle(&self, target: &str, throttle: &Throttle) -> Result<Status> {
        self.steer(target, Command::Throttle(throttle)).await
    }

    /// Replaces the lock timeout of an unfinished change, also for its cancellation. A worker that
    /// is already waiting takes it up.
    pub async fn set_lock_timeout(&self, target: &str, timeout: Duration) -> Result<Status> {
        Options::new().lock_timeout(timeout).validate()?;
        let id = registry::set_lock_timeout(&self.db, &self.qualify(target).await?, timeout).await?;
        registry::status(self.db.pool(), id).await
    }

    /// Sets or lifts the time of day at which a transform may cut over.
    pub async fn set_window(&self, target: &str, window: Option<&Window>) -> Result<Status> {
        if let Some(window) = window {
            self.db.check_zone(&window.zone).await?;
        }
        self.steer(target, Command::Window(window)).await
    }

    /// A monitor of this database, which does nothing until it is run.
    pub fn monitor(&self) -> Monitor {
        Monitor::new(self.db.clone(), self.allow_publish_all)
    }

    /// This database's locks for applications.
    pub async fn locks(&self) -> Result<Locks> {
        Ok(self.lease_store().await?.locks())
    }

    /// The store behind [`locks`](Self::locks), for a move between stores.
    pub async fn lease_store(&self) -> Result<PostgresStore> {
        self.store(Kind::Application).await
    }

    /// Takes a table's transform lock, so that no rewrite of it is registered while the lease lasts.
    pub async fn lock_table(&self, table: &str, terms: &Terms) -> Result<Lease> {
        let key = self.table_key(table).await?;
        self.store(Kind::Transform).await?.locks().acquire(&key, terms).await
    }

    /// Locks the row with this primary key, given as the text of each of its columns. Each
    /// transaction that uses the row presents the lease with [`Lease::fence`].
    pub async fn lock_row(&self, table: &str, key: &[&str], terms: &Terms) -> Result<Lease> {
        let row = Arc::new((
            self.resolve(table).await?.1.to_string(),
            key.iter().map(|&part| part.to_owned()).collect::<Vec<_>>(),
        ));
        let store = self.store(Kind::Row(Arc::clone(&row))).await?;
        let began = Instant::now();
        let name: String = loop {
            let find = sqlx::query_scalar(AssertSqlSafe(format!(
                "SELECT {}",
                on_users_path("recast.find_row($1::regclass, VARIADIC $2)")
            )))
            .bind(&row.0)
            .bind(&row.1);
            match ask!(self.db.pool(), |connection| find.fetch_one(connection)) {
                // A transaction is writing the row.
                Err(error) if error.gave_way() && terms.after(began.elapsed()).is_some() => {}
                found => break found?,
            }
        };
        let terms = terms.after(began.elapsed()).unwrap_or_else(|| terms.clone().wait(Duration::ZERO));
        store.locks().acquire(&name, &terms).await
    }

    /// The live leases of every kind.
    pub async fn list_locks(&self) -> Result<Vec<Grant>> {
        if self.db.open_catalog().await? {
            PostgresStore::new(&self.db, Kind::Application).grants(None, None).await
        } else {
            Ok(Vec::new())
        }
    }

    /// Ends the lease on an application's lock, whoever holds it, and says whether there was one.
    pub async fn break_lock(&self, name: &str) -> Result<bool> {
        Ok(self.db.open_catalog().await? && PostgresStore::new(&self.db, Kind::Application).break_lock(name).await?)
    }

    /// Ends the lease on a table's transform lock, and says whether there was one.
    pub async fn break_table_lock(&self, table: &str) -> Result<bool> {
        let key = self.table_key(table).await?;
        Ok(self.db.open_catalog().await? && PostgresStore::new(&self.db, Kind::Transform).break_lock(&key).await?)
    }

    /// Makes the catalog, or brings it up to date. Every call that needs it does so too.
    pub async fn install(&self) -> Result<()> {
        self.db.install(self.allow_publish_all).await
    }

    /// Whether the database holds the catalog.
    pub async fn is_installed(&self) -> Result<bool> {
        crate::db::catalog::exists(self.db.pool()).await
    }

    /// Removes the catalog and every other trace. It refuses while a change or a migration file is
    /// unfinished, or a lock is held.
    pub async fn uninstall(&self) -> Result<()> {
        uninstall::run(&self.db).await
    }

    /// Waits until every lease of this client has been dropped and released. Call it before the
    /// process ends, as on SIGINT or SIGTERM, so that others need not wait for a TTL.
    pub async fn close(self) {
        self.db.settle().await;
    }

    async fn store(&self, kind: Kind) -> Result<PostgresStore> {
        self.db.install(self.allow_publish_all).await?;
        Ok(PostgresStore::new(&self.db, kind))
    }

    async fn resolve(&self, table: &str) -> Result<(u32, Name)> {
        let relation = self.db.session().await?.resolve_text(table).await?.filter(|relation| relation.is_table());
        let missing =
            || Error::failed(format!("table \"{table}\" does not exist")).with_sqlstate(SqlState::UndefinedTable);
        relation.map(|relation| (relation.oid, relation.name)).ok_or_else(missing)
    }

    async fn table_key(&self, table: &str) -> Result<String> {
        let (oid, name) = self.resolve(table).await?;
        Ok(root_names(&mut self.db.session().await?, &[oid]).await?.into_iter().next().unwrap_or_else(|| name.plain()))
    }

    /// Removes what a restored dump has brought of another database's changes, and old tables whose time is up. Whatever keeps this
    /// from working either does not concern the call, or stops it with an error of its own.
    async fn sweep(&self) {
        let swept = async {
            if !self.db.open_catalog().await? {
                return Ok(0);
            }
            revert::tend(&self.db).await;
            transform::sweep(&self.db).await
        };
        if let Err(error) = Box::pin(swept).await {
            tracing::debug!(%error, "could not look for orphaned workspaces");
        }
    }

    /// The target as it reads under any search path. Fails if there is no catalog.
    async fn qualify(&self, target: &str) -> Result<String> {
        if !self.db.open_catalog().await? {
            return Err(registry::no_such_change(target));
        }
        if let Ok(id) = Uuid::try_parse(target) {
            let is_own =
                self.db.tenant().is_none() || self.is_within(&registry::status(self.db.pool(), id).await?.table_name);
            return if is_own { Ok(target.to_owned()) } else { Err(registry::no_such_change(target)) };
        }
        let relation = self.db.session().await?.resolve_text(target).await?;
        let name = relation.map_or_else(|| target.to_owned(), |relation| relation.name.plain());
        match self.db.tenant() {
            // The table may have been dropped, and another schema's must not stand in for it.
            Some(schema) if !name.contains('.') => Ok(schema.as_qualifier() + &name),
            _ if self.is_within(&name) => Ok(name),
            _ => Err(registry::no_such_change(target)),
        }
    }

    /// Whether a table, named with its schema, is this client's concern. A fleet's client has one schema.
    fn is_within(&self, table: &str) -> bool {
        self.db.tenant().is_none_or(|schema| table.starts_with(&schema.as_qualifier()))
    }

    /// Of the target's changes that are wanted, the unfinished one, or else the newest.
    async fn last_change(&self, target: &str, qualified: &str, is_wanted: impl Fn(&Status) -> bool) -> Result<Status> {
        let statuses = registry::statuses(self.db.pool(), Selection::Named(qualified)).await?;
        let last = statuses.into_iter().filter(is_wanted).max_by_key(|status| !status.state.is_finished());
        last.ok_or_else(|| registry::no_such_change(target))
    }

    /// A table's name does not stand for a way back that nobody has asked to take.
    pub(crate) async fn steered_change(&self, target: &str) -> Result<Status> {
        let is_id = Uuid::try_parse(target).is_ok();
        self.last_change(target, &self.qualify(target).await?, |status| {
            is_id || status.reverts.is_none() || !status.held
        })
        .await
    }

    async fn steer(&self, target: &str, command: Command<'_>) -> Result<Status> {
        let id = registry::steer(self.db.pool(), &self.qualify(target).await?, command).await?;
        registry::status(self.db.pool(), id).await
    }

    async fn see_through(&self, target: &str, command: Command<'_>, options: &Options) -> Result<Status> {
        options.validate()?;
        let id = match self.steer(target, command).await {
            // A monitor may have been quicker. What matters to the caller is how the change ended.
            Err(error) if error.is(SqlState::ObjectNotInPrerequisiteState) => self.steered_change(target).await?.id,
            status => status?.id,
        };
        let Change { kind, state, ending, .. } = Change::read(self.db.pool(), id).await?;
        if ending == Some(State::Cancelled) && !state.is_finished() {
            return Err(Error::refused(format!("cannot carry on {kind} {id}, which is being cancelled"))
                .with_sqlstate(SqlState::ObjectNotInPrerequisiteState)
                .with_hint(format!(
                    "A monitor or `pgrecast cancel {id}` finishes that. Then apply the statement again."
                )));
        }
        registry::follow_lock_timeout(&self.db, id, options).await?;
        worker::follow(&self.db, id, options).await
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
