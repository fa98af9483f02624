//! Does one piece of work on many schemas or databases. It keeps no state: each database's catalog has all of that.

mod cutover;
mod file;
mod find;
mod report;
mod schedule;

use std::sync::Arc;

pub use report::{Report, TargetState};

use crate::db::{Database, Site};
use crate::{Client, Folder, Migration, Monitor, Options, Result, migrate};

/// Many *targets*: the schemas of a database, the databases of a server, or databases anywhere.
///
/// ```no_run
/// # async fn example(client: pgrecast::Client) -> pgrecast::Result<()> {
/// use pgrecast::{Fleet, Options};
///
/// let fleet = Fleet::schemas(&client, "tenant_*").await?.canary(1);
/// let sql = "ALTER TABLE orders ALTER COLUMN total TYPE bigint USING total * 100";
/// for report in fleet.run(move |client| async move { client.apply(sql, &Options::new().key("cents")).await }).await {
///     println!("{}: {}", report.target, report.state);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Fleet {{ targets: {}, .. }}", sites.len())]
#[must_use]
pub struct Fleet {
    sites: Vec<Arc<Site>>,
    parallel: usize,
    canary: usize,
    keep_going: bool,
    allow_publish_all: bool,
}

impl Fleet {
    /// The schemas of the client's database whose names match a pattern such as `tenant_*`.
    ///
    /// Each is worked on with itself in front of the client's search path. A statement is refused if it
    /// names a table without its schema, and would find that table outside the target.
    pub async fn schemas(client: &Client, pattern: &str) -> Result<Self> {
        Ok(Self::new(find::schemas(&client.db, pattern).await?).allow_publish_all(client.allow_publish_all))
    }

    setters! {
        /// How many targets go first. Unless all of them succeed, no other is begun. Default: none.
        pub fn canary(targets: usize) => canary = targets;
        /// Whether more targets are begun after one has failed. One that is unreachable never stops another.
        pub fn keep_going(keep_going: bool) => keep_going = keep_going;
        /// As [`Client::allow_publish_all`].
        pub fn allow_publish_all(allow: bool) => allow_publish_all = allow;
    }

    /// The databases of the client's server whose names match the pattern. Templates are left out.
    pub async fn databases(client: &Client, pattern: &str) -> Result<Self> {
        Ok(Self::new(find::databases(&client.db, pattern).await?).allow_publish_all(client.allow_publish_all))
    }

    /// The targets that a text lists, each on a line with its name and its connection string.
    /// `${NAME}` stands for an environment variable. `file` names the text in errors. Nothing connects yet.
    pub fn targets(text: &str, file: &str) -> Result<Self> {
        file::read(text, file).map(Self::new)
    }

    fn new(sites: Vec<Site>) -> Self {
        let sites = sites.into_iter().map(Arc::new).collect();
        Self { sites, parallel: 4, canary: 0, keep_going: false, allow_publish_all: false }
    }

    /// How many targets of one server are worked on at once, and at least one. Default: 4.
    pub fn parallel(mut self, targets: usize) -> Self {
        self.parallel = targets.max(1);
        self
    }

    /// The targets' names, in the order in which they are begun and reported.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.sites.iter().map(|site| site.name.as_str())
    }

    /// The same as [`run`](Self::run) with [`Client::migrate`], but much quicker where schemas have nothing pending.
    /// Those do not count as canaries.
    pub async fn migrate(&self, folder: &Folder, options: &Options) -> Vec<Report<Vec<Migration>>> {
        let tenants: Vec<&Database> = self.sites.iter().filter_map(|site| site.as_tenant()).collect();
        // Whatever goes wrong here goes wrong again in each schema's own run, which reports it.
        let current = migrate::current_tenants(&tenants, folder).await.unwrap_or_default();
        let is_current =
            |site: &Site| site.as_tenant().and_then(Database::tenant).is_some_and(|one| current.contains(one));
        let mut reports: Vec<_> = self.sites.iter().map(|site| Report::new(site, Ok(Vec::new()))).collect();
        let (folder, options) = (folder.clone(), options.clone());
        let migrate = move |client: Client| {
            let (folder, options) = (folder.clone(), options.clone());
            async move { client.migrate(&folder, &options).await }
        };
        report::update(&mut reports, self.only(|site| !is_current(site)).run(migrate).await);
        reports
    }

    /// A monitor of all the targets' databases, which does nothing until it is run.
    ///
    /// It stays connected to as many of a server's databases as [`parallel`](Self::parallel) says. If there are more, they take turns.
    pub fn monitor(&self) -> Monitor {
        match self.sites.first().and_then(|site| site.as_tenant()) {
            Some(tenant) => Monitor::new(tenant.whole(), self.allow_publish_all),
            None => Monitor::of_sites(self.sites.clone(), self.parallel, self.allow_publish_all),
        }
    }

    fn only(&self, is_wanted: impl Fn(&Site) -> bool) -> Self {
        Self { sites: self.sites.iter().filter(|site| is_wanted(site)).cloned().collect(), ..*self }
    }
}
