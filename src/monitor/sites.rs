//! Serves many databases with few connections. Where a server has more than its share, they take turns.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::reading::Reading;
use super::{Assignments, Monitor, Stay};
use crate::Result;
use crate::db::{Database, Site};

pub(super) struct Sites {
    sites: Vec<Arc<Site>>,
    parallel: usize,
    /// The last reading of each that has been tried, which is `None` if it could not be reached.
    pub readings: Mutex<BTreeMap<String, Option<Reading>>>,
}

impl Sites {
    pub fn new(sites: Vec<Arc<Site>>, parallel: usize) -> Self {
        Self { sites, parallel, readings: Mutex::default() }
    }

    /// Never returns.
    pub async fn serve(&self, monitor: &Monitor) {
        let servers = self.sites.iter().into_group_map_by(|site| &site.server);
        join_all(servers.values().map(|sites| self.serve_server(monitor, sites))).await;
    }

    async fn serve_server(&self, monitor: &Monitor, sites: &[&Arc<Site>]) {
        let places = Semaphore::new(self.parallel.min(Semaphore::MAX_PERMITS));
        let stay = if sites.len() <= self.parallel { Stay::ForGood } else { Stay::WhileBusy };
        let span = |site: &Site| tracing::info_span!("target", name = %site.name);
        join_all(sites.iter().map(|site| self.serve_one(monitor, site, &places, stay).instrument(span(site)))).await;
    }

    async fn serve_one(&self, monitor: &Monitor, site: &Site, places: &Semaphore, stay: Stay) {
        let mut assignments = Assignments::default();
        loop {
            let place = places.acquire().await;
            if let Err(error) = Box::pin(self.turn(monitor, site, &mut assignments, stay)).await {
                self.note(site, Err(error));
            }
            drop(place);
            tokio::time::sleep(monitor.poll_interval).await;
        }
    }

    async fn turn(&self, monitor: &Monitor, site: &Site, assignments: &mut Assignments, stay: Stay) -> Result<()> {
        let db = site.open().await?;
        monitor.enter(&db).await?;
        tokio::select! {
            () = monitor.stay(&db, assignments, stay) => {}
            () = self.keep_reading(monitor, site, &db) => {}
        }
        self.note(site, Reading::take(&db).await);
        site.close(db).await;
        Ok(())
    }

    async fn keep_reading(&self, monitor: &Monitor, site: &Site, db: &Database) {
        loop {
            self.note(site, Reading::take(db).await);
            tokio::time::sleep(monitor.poll_interval).await;
        }
    }

    /// An outage is logged once, when it begins.
    fn note(&self, site: &Site, reading: Result<Reading>) {
        let before = self.readings.lock().insert(site.name.clone(), reading.as_ref().ok().cloned());
        match (before, reading) {
            (None | Some(Some(_)), Err(error)) => tracing::warn!("could not reach the catalog: {}", error.message()),
            (Some(None), Ok(_)) => tracing::info!("reached the catalog again"),
            _ => {}
        }
    }
}
