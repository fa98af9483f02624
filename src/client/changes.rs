//! The calls that plan and make changes.

use super::Client;
use crate::change::transform;
use crate::coordinator::Coordinator;
use crate::partition::{self, Partitioning, Upkeep};
use crate::sql::parse;
use crate::{Error, Folder, FolderStatus, Headroom, Migration, Options, Outcome, Plan, Result};
use crate::{migrate, registry, revert, widen, worker};

impl Client {
    /// Says what [`apply`](Self::apply) would do with each statement. It changes and installs nothing.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::Options;
    ///
    /// for plan in client.plan("ALTER TABLE orders ALTER id TYPE bigint", &Options::new()).await? {
    ///     println!("{}: {}", plan.class, plan.reason);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Failed`](crate::ErrorKind::Failed) if the server would reject the SQL on the schema alone.
    /// - [`Refused`](crate::ErrorKind::Refused) if the script as a whole cannot be run. A single statement that `apply` would refuse is no error: its
    ///   plan has a [`refusal`](Plan::refusal).
    pub async fn plan(&self, sql: &str, options: &Options) -> Result<Vec<Plan>> {
        let statements = parse(sql, options.file.as_deref())?;
        Box::pin(Coordinator::new(&self.db, options).await?.plan_script(statements)).await
    }

    /// Runs the statements in order. If one would be refused, none runs.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::{ErrorKind, Options};
    ///
    /// match client.apply("ALTER TABLE orders ALTER id TYPE bigint", &Options::new()).await {
    ///     Err(error) if error.kind() == ErrorKind::Busy => println!("try again later: {error}"),
    ///     outcomes => println!("applied {} statements", outcomes?.len()),
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Refused`](crate::ErrorKind::Refused) if a statement has no online way. Nothing was changed.
    /// - [`Busy`](crate::ErrorKind::Busy) if another change holds a table, or a lock has stayed out of reach.
    /// - [`Failed`](crate::ErrorKind::Failed), with the SQLSTATE that plain DDL would give, if a statement fails or is cancelled. The statements
    ///   before it stay applied.
    pub async fn apply(&self, sql: &str, options: &Options) -> Result<Vec<Outcome>> {
        let statements = parse(sql, options.file.as_deref())?;
        self.sweep().await;
        Box::pin(Coordinator::new(&self.db, options).await?.apply(statements)).await
    }

    /// Applies a folder's pending migrations, and returns them.
    ///
    /// With [`Options::detach`] or [`Options::hold`] it stops at the first file that is left unfinished, and is
    /// [busy](crate::ErrorKind::Busy) if other files wait behind that one.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::{Folder, Options};
    ///
    /// let applied = client.migrate(&Folder::new("db/migrations"), &Options::new()).await?;
    /// println!("applied {} files", applied.len());
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Usage`](crate::ErrorKind::Usage) if the folder cannot be read.
    /// - [`Refused`](crate::ErrorKind::Refused) if the folder and its history disagree, or the folder holds something that pgrecast does not
    ///   understand.
    /// - Any error of [`apply`](Self::apply) for one file. The files before it stay applied.
    pub async fn migrate(&self, folder: &Folder, options: &Options) -> Result<Vec<Migration>> {
        if !options.denied.is_empty() {
            options.refuse_denied(self.plan_migrations(folder, options).await?.iter().flat_map(|file| &file.plans))?;
        }
        self.sweep().await;
        Box::pin(migrate::run(Coordinator::new(&self.db, options).await?, folder)).await
    }

    /// The folder's pending migrations, with their plans. It changes nothing.
    ///
    /// # Errors
    ///
    /// It fails where [`migrate`](Self::migrate) would fail before its first file, and where [`plan`](Self::plan) would
    /// fail for a file.
    pub async fn plan_migrations(&self, folder: &Folder, options: &Options) -> Result<Vec<Migration>> {
        Box::pin(migrate::plan(Coordinator::new(&self.db, options).await?, folder)).await
    }

    /// Which of the folder's files are applied and which are pending. It changes nothing, and fails
    /// as [`migrate`](Self::migrate) would if the folder and its history disagree.
    pub async fn migration_status(&self, folder: &Folder) -> Result<FolderStatus> {
        Box::pin(migrate::status(Coordinator::new(&self.db, &Options::new()).await?, folder)).await
    }

    /// Widens `TABLE.COLUMN` to the integer type `to`, with its sequence and every column that
    /// refers to it, as one transform. The result is empty if there is nothing to widen.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::Options;
    ///
    /// client.widen("orders.id", "bigint", &Options::new().rebuild_views(true)).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Usage`](crate::ErrorKind::Usage) if the column or the type is not written as described here.
    /// - [`Refused`](crate::ErrorKind::Refused) if a default or a domain would still overflow.
    /// - Any error of [`apply`](Self::apply).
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
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::{Options, Partitioning};
    ///
    /// let by_month = Partitioning::range("created_at", "month").extend_key(true);
    /// client.partition("events", &by_month, &Options::new()).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Refused`](crate::ErrorKind::Refused) if the table has something that a partitioned table cannot have, such as a unique key without the
    ///   column.
    /// - Any error of [`apply`](Self::apply).
    pub async fn partition(&self, table: &str, how: &Partitioning, options: &Options) -> Result<Vec<Outcome>> {
        if let Some(request) = partition::request(&self.db, table, how, options).await? {
            return self.apply(&request.sql, &request.options).await.map_err(Error::unplaced);
        }
        // A run may have been interrupted after its swap.
        let claimants = registry::claimants(self.db.pool(), &[self.resolve(table).await?.0]).await?;
        for change in claimants.iter().filter(|change| change.ours && change.state.has_taken_effect()) {
            worker::follow(&self.db, change.id, options).await?;
        }
        Ok(Vec::new())
    }

    /// The blocking script that has the result of [`partition`](Self::partition), or `None` if there
    /// is nothing to do. It changes nothing.
    pub async fn partition_script(&self, table: &str, how: &Partitioning, options: &Options) -> Result<Option<String>> {
        let Some(request) = partition::request(&self.db, table, how, options).await? else { return Ok(None) };
        Box::pin(partition::script(&self.db, &request)).await.map(Some)
    }

    /// Makes a table's range partitions that are due, moves their rows out of its default partition, and drops those
    /// that have expired. The result is empty if there is nothing to do.
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use std::time::Duration;
    /// use pgrecast::{Options, Upkeep};
    ///
    /// let upkeep = Upkeep::new().ahead(6).retain(Duration::from_secs(400 * 86_400));
    /// client.maintain("events", &upkeep, &Options::new()).await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Refused`](crate::ErrorKind::Refused) if the table is not partitioned by ranges of one width, or pg_partman manages it.
    /// - Any error of [`apply`](Self::apply).
    pub async fn maintain(&self, table: &str, upkeep: &Upkeep, options: &Options) -> Result<Vec<Outcome>> {
        Box::pin(partition::upkeep::run(&self.db, table, upkeep, options)).await
    }

    /// The blocking script that has the result of [`maintain`](Self::maintain), or `None` if there is nothing to do. It changes nothing.
    pub async fn maintenance_script(&self, table: &str, upkeep: &Upkeep, options: &Options) -> Result<Option<String>> {
        Box::pin(partition::upkeep::script(&self.db, table, upkeep, options)).await
    }

    /// The integer columns that a sequence feeds, and the references that are narrower than their
    /// key, the fullest first.
    pub async fn headroom(&self) -> Result<Vec<Headroom>> {
        let mut columns = widen::headroom(&self.db).await?;
        columns.retain(|column| self.is_within(&column.table));
        Ok(columns)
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
}
