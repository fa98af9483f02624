//! The calls that show and steer the changes which are registered.

use std::time::Duration;

use uuid::Uuid;

use super::Client;
use crate::db::Session;
use crate::error::SqlState;
use crate::model::State;
use crate::registry::{self, Change, Command, Selection};
use crate::sql::{Ident, Name, name_parts};
use crate::worker::{self, Role};
use crate::{Error, Options, Result, Status, Throttle, Undo, Window, revert};

impl Client {
    /// Every unfinished change and the last 20 of any state, oldest first.
    pub async fn statuses(&self) -> Result<Vec<Status>> {
        if !self.db.open_catalog().await? {
            return Ok(Vec::new());
        }
        revert::tend(&self.db).await;
        registry::statuses(self.db.pool(), Selection::Recent(self.db.tenant())).await
    }

    /// How many submissions from SQL no monitor has begun. The view `recast.submissions` shows them.
    pub async fn queued_submissions(&self) -> Result<i64> {
        if self.db.open_catalog().await? { registry::Submission::count_queued(self.db.pool()).await } else { Ok(0) }
    }

    /// The change with this id, or a table's unfinished change, or else its newest.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// let status = client.status("orders").await?;
    /// println!("{} {:.0}%, waiting for {:?}", status.state, status.progress, status.waiting_for);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// It fails with the SQLSTATE `42704` if the target has no change.
    pub async fn status(&self, target: &str) -> Result<Status> {
        let qualified = self.qualify(target).await?;
        revert::tend(&self.db).await;
        self.last_change(target, &qualified, |_| true).await
    }

    /// Swaps back the old tables that [`Options::keep_old`] has kept, and returns when that has completed.
    /// If it fails, they are still kept.
    ///
    /// If an interrupted call has begun a revert, the same call reports that one, even if it has completed.
    ///
    /// Of `options`, only `keep_old`, `allow_rounding`, `detach`, the lock timeout and the progress callback apply.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use std::time::Duration;
    /// use pgrecast::Options;
    ///
    /// let for_a_day = Options::new().keep_old(Duration::from_secs(86_400));
    /// client.apply("ALTER TABLE orders ALTER total TYPE numeric(12,1)", &for_a_day).await?;
    /// client.revert("orders", &Options::new()).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Refused`](crate::ErrorKind::Refused) if no old tables are kept, or if later migrations are applied.
    /// - [`Busy`](crate::ErrorKind::Busy) while a recipe or a batch on the same tables is unfinished.
    /// - [`Failed`](crate::ErrorKind::Failed) if a row does not fit the old tables, or if they could not follow later DDL.
    pub async fn revert(&self, target: &str, options: &Options) -> Result<Status> {
        options.validate()?;
        revert::take(&self.db, &self.qualify(target).await.map_err(revert::refuse_unkept)?, options).await
    }

    /// Drops the old tables that are kept, and returns when they are gone.
    pub async fn discard(&self, target: &str) -> Result<Status> {
        revert::discard(&self.db, &self.qualify(target).await.map_err(revert::refuse_unkept)?).await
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
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::Options;
    ///
    /// client.apply("ALTER TABLE orders ALTER id TYPE bigint", &Options::new().hold(true)).await?;
    /// client.cutover("orders", &Options::new()).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// It returns [`Failed`](crate::ErrorKind::Failed) if the change fails or is cancelled, or had already ended in one of those ways.
    pub async fn cutover(&self, target: &str, options: &Options) -> Result<Status> {
        let last = self.steered_change(target).await?;
        if matches!(last.state, State::Failed | State::Cancelled) {
            return Err(registry::nothing_to_cut_over(target, &last));
        }
        self.see_through(target, Command::Cutover, options).await
    }

    /// Carries on a change that is paused or has lost its worker, until it has completed or is
    /// held. With [`Options::detach`] it leaves the work to a monitor.
    ///
    /// # Errors
    ///
    /// - [`Refused`](crate::ErrorKind::Refused) if the change is being cancelled, or another login has registered it.
    /// - [`Failed`](crate::ErrorKind::Failed) if the change fails.
    pub async fn resume(&self, target: &str, options: &Options) -> Result<Status> {
        self.see_through(target, Command::Resume, options).await
    }

    /// Stops the work on a change. Writes are still captured, so the backlog grows.
    pub async fn pause(&self, target: &str) -> Result<Status> {
        self.steer(target, Command::Pause).await
    }

    /// Ends a change that has not taken effect, and returns when all that it made is gone.
    /// It also gives up a batch that has failed, so that DDL may remove what that reads.
    ///
    /// # Errors
    ///
    /// It fails with the SQLSTATE `55000` if the change has taken effect or has ended.
    pub async fn cancel(&self, target: &str) -> Result<Status> {
        let id = self.steer(target, Command::Cancel).await?.id;
        Box::pin(worker::attend(&self.db, id, Role::Caller, None)).await
    }

    /// Changes the limits of a change while it runs.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::Throttle;
    ///
    /// client.throttle("orders", &Throttle::new().max_rate(50_000)).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// It fails with the SQLSTATE `55000` if the change has ended.
    pub async fn throttle(&self, target: &str, throttle: &Throttle) -> Result<Status> {
        self.steer(target, Command::Throttle(throttle)).await
    }

    /// Replaces the lock timeout of an unfinished change, also for its cancellation. A worker that
    /// is already waiting takes it up.
    pub async fn set_lock_timeout(&self, target: &str, timeout: Duration) -> Result<Status> {
        Options::new().lock_timeout(timeout).validate()?;
        self.steer(target, Command::LockTimeout(timeout)).await
    }

    /// Sets or lifts the time of day at which a transform may cut over.
    pub async fn set_window(&self, target: &str, window: Option<&Window>) -> Result<Status> {
        if let Some(window) = window {
            self.db.check_zone(&window.zone).await?;
        }
        self.steer(target, Command::Window(window)).await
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
        let mut session = self.db.session().await?;
        let name = match session.resolve_text(target).await? {
            Some(relation) => relation.name.plain(),
            None => self.dropped_table(&mut session, target).await?.unwrap_or_else(|| target.to_owned()),
        };
        match self.db.tenant() {
            // The table may have been dropped, and another schema's must not stand in for it.
            Some(schema) if !name.contains('.') => Ok(schema.as_qualifier() + &name),
            _ if self.is_within(&name) => Ok(name),
            _ => Err(registry::no_such_change(target)),
        }
    }

    /// The table that a name without a schema stood for, if that has been dropped since its last change.
    async fn dropped_table(&self, session: &mut Session, target: &str) -> Result<Option<String>> {
        let [name] = &name_parts(target)[..] else { return Ok(None) };
        let path: Vec<(String,)> = session
            .rows_as_user("SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))::pg_catalog.text")
            .await?;
        let recent = registry::statuses(self.db.pool(), Selection::Recent(self.db.tenant())).await?;
        let mut names =
            path.into_iter().map(|(schema,)| Name { schema: Ident::new(schema), name: name.clone() }.plain());
        Ok(names.find(|name| recent.iter().any(|status| status.table_name == *name)))
    }

    /// Of the target's changes that are wanted, the unfinished one, or else the newest.
    async fn last_change(&self, target: &str, qualified: &str, is_wanted: impl Fn(&Status) -> bool) -> Result<Status> {
        let mut statuses = registry::statuses(self.db.pool(), Selection::Named(qualified)).await?;
        // A change is filed under one of its tables, and holds them all.
        if Uuid::try_parse(target).is_err()
            && let Some(table) = self.db.session().await?.resolve_text(qualified).await?
        {
            for claimant in registry::claimants(self.db.pool(), &[table.oid]).await? {
                statuses.push(registry::status(self.db.pool(), claimant.id).await?);
            }
        }
        let last = statuses.into_iter().filter(is_wanted).max_by_key(|status| !status.state.is_finished());
        last.ok_or_else(|| registry::no_such_change(target))
    }

    /// A table's name does not stand for a way back that nobody has asked to take.
    pub(crate) async fn steered_change(&self, target: &str) -> Result<Status> {
        let is_id = Uuid::try_parse(target).is_ok();
        let is_steered = |status: &Status| is_id || status.reverts.is_none() || !status.held;
        self.last_change(target, &self.qualify(target).await?, is_steered).await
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
