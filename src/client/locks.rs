//! The calls of the lock service.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::AssertSqlSafe;

use super::Client;
use crate::Result;
use crate::coordinator::root_names;
use crate::db::{ask, on_users_path};
use crate::lease::{Grant, Kind, Lease, Locks, PostgresStore, Terms};

impl Client {
    /// This database's locks for applications.
    pub async fn locks(&self) -> Result<Locks> {
        Ok(self.lease_store().await?.locks())
    }

    /// The store behind [`locks`](Self::locks), for a move between stores.
    pub async fn lease_store(&self) -> Result<PostgresStore> {
        self.store(Kind::Application).await
    }

    /// Takes a table's transform lock, so that no rewrite of it is registered while the lease lasts.
    ///
    /// # Errors
    ///
    /// It returns [`Busy`](crate::ErrorKind::Busy) if the lock is still held by another when the terms' wait has ended.
    pub async fn lock_table(&self, table: &str, terms: &Terms) -> Result<Lease> {
        let key = self.table_key(table).await?;
        self.store(Kind::Transform).await?.locks().acquire(&key, terms).await
    }

    /// Locks the row with this primary key, given as the text of each of its columns. Each
    /// transaction that uses the row presents the lease with [`Lease::fence`].
    ///
    /// ```no_run
    /// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
    /// use pgrecast::lease::Terms;
    ///
    /// let lease = client.lock_row("orders", &["42"], &Terms::new()).await?;
    /// lease.release().await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Busy`](crate::ErrorKind::Busy) if the row is still locked or being written when the terms' wait has ended.
    /// - [`Failed`](crate::ErrorKind::Failed) if there is no such row.
    pub async fn lock_row(&self, table: &str, key: &[&str], terms: &Terms) -> Result<Lease> {
        let key: Vec<String> = key.iter().map(|&part| part.to_owned()).collect();
        let row = Arc::new((self.resolve(table).await?.1.to_string(), key));
        let store = self.store(Kind::Row(Arc::clone(&row))).await?;
        let began = Instant::now();
        let sql = format!("SELECT {}", on_users_path("recast.find_row($1::regclass, VARIADIC $2)"));
        let name: String = loop {
            let find = sqlx::query_scalar(AssertSqlSafe(&*sql)).bind(&row.0).bind(&row.1);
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

    async fn store(&self, kind: Kind) -> Result<PostgresStore> {
        self.db.install(self.allow_publish_all).await?;
        Ok(PostgresStore::new(&self.db, kind))
    }

    async fn table_key(&self, table: &str) -> Result<String> {
        let (oid, name) = self.resolve(table).await?;
        Ok(root_names(&mut self.db.session().await?, &[oid]).await?.into_iter().next().unwrap_or_else(|| name.plain()))
    }
}
