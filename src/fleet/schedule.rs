//! Decides which target is begun when. Each server has a queue of its own, so that none holds up another.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Fleet, Report, TargetState};
use crate::db::{Database, Site};
use crate::sql::list;
use crate::{Client, Error, Result};

/// The most targets at work on all servers together, unless one server may have more. It keeps the process within 1,024 files.
const MOST_AT_ONCE: usize = 40;
/// How often the targets that have taken this long are named.
const SLOW: Duration = Duration::from_secs(10);

/// The name under which each database and schema was first reached.
type Places = Mutex<HashMap<String, String>>;

impl Fleet {
    /// Calls `work` with a client for each target, and reports on each. Dropping the future drops all that work.
    pub async fn run<T, F>(&self, work: impl Fn(Client) -> F + Send + Sync + 'static) -> Vec<Report<T>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (shared, allow_publish_all) = (Arc::new((work, Places::default())), self.allow_publish_all);
        let visit = |site: Arc<Site>| {
            let (shared, span) = (Arc::clone(&shared), tracing::info_span!("target", name = %site.name));
            let visit = async move {
                let db = site.open().await?;
                claim(&site, &db, &shared.1).await?;
                let result = shared.0(Client { db: db.clone(), allow_publish_all }).await;
                site.close(db).await;
                result
            };
            Box::pin(visit.instrument(span))
        };
        let mut reports: Vec<Report<T>> = self.names().map(Report::not_started).collect();
        let canaries = self.canary.min(reports.len());
        run_range(self, 0..canaries, &mut reports, &visit).await;
        if reports.iter().take(canaries).all(|report| report.state == TargetState::Done) {
            run_range(self, canaries..reports.len(), &mut reports, &visit).await;
        }
        reports
    }
}

async fn run_range<T, F>(fleet: &Fleet, range: Range<usize>, reports: &mut [Report<T>], visit: &impl Fn(Arc<Site>) -> F)
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let mut queues = Queues::new(fleet, range);
    let mut tasks = JoinSet::new();
    let mut reminders = tokio::time::interval_at(Instant::now() + SLOW, SLOW);
    loop {
        while let Some((index, site)) = queues.begin_next() {
            let visit = visit(Arc::clone(site));
            tasks.spawn(async move { (index, visit.await) });
        }
        let (index, result) = tokio::select! {
            ended = tasks.join_next() => match ended.map(|ended| ended.map_err(tokio::task::JoinError::try_into_panic)) {
                Some(Ok(ended)) => ended,
                Some(Err(Ok(panic))) => std::panic::resume_unwind(panic),
                // All have ended, or the runtime is shutting down.
                _ => return,
            },
            _ = reminders.tick() => {
                queues.name_the_slow();
                continue;
            }
        };
        let Some(((site, _), report)) = queues.running.remove(&index).zip(reports.get_mut(index)) else { continue };
        *report = Report::new(site, result);
        if report.state == TargetState::Failed && !fleet.keep_going {
            queues.waiting.clear();
        }
    }
}

struct Queues<'a> {
    fleet: &'a Fleet,
    /// For each server, the places in the fleet of its targets that are not begun.
    waiting: BTreeMap<&'a str, VecDeque<usize>>,
    running: BTreeMap<usize, (&'a Arc<Site>, Instant)>,
}

impl<'a> Queues<'a> {
    fn new(fleet: &'a Fleet, range: Range<usize>) -> Self {
        let mut waiting: BTreeMap<&str, VecDeque<usize>> = BTreeMap::new();
        for (index, site) in fleet.sites.iter().enumerate().filter(|(index, _)| range.contains(index)) {
            waiting.entry(&site.server).or_default().push_back(index);
        }
        Self { fleet, waiting, running: BTreeMap::new() }
    }

    /// The next target of the least busy server that has room.
    fn begin_next(&mut self) -> Option<(usize, &'a Arc<Site>)> {
        if self.running.len() >= MOST_AT_ONCE.max(self.fleet.parallel) {
            return None;
        }
        let load = |server: &str| self.running.values().filter(|(site, _)| site.server == server).count();
        let queues = self.waiting.iter_mut().filter(|(_, queue)| !queue.is_empty());
        let (load, queue) = queues
            .map(|(server, queue)| (load(server), queue))
            .min_by_key(|(load, queue)| (*load, queue.front().copied()))?;
        let index = queue.pop_front_if(|_| load < self.fleet.parallel)?;
        let site = self.fleet.sites.get(index)?;
        self.running.insert(index, (site, Instant::now()));
        Some((index, site))
    }

    fn name_the_slow(&self) {
        let slow = self.running.values().filter(|(_, began)| began.elapsed() >= SLOW / 2);
        let slow = list(slow.map(|(site, began)| format!("{} ({} s)", site.name, began.elapsed().as_secs())));
        if !slow.is_empty() {
            let waiting: usize = self.waiting.values().map(VecDeque::len).sum();
            tracing::info!("still at work on {slow}, with {waiting} targets not yet begun");
        }
    }
}

/// Two connection strings can differ and still lead to one database, which must not get the work twice.
async fn claim(site: &Site, db: &Database, places: &Places) -> Result<()> {
    const PLACE: &str = "
        SELECT pg_catalog.concat_ws(' ', pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()),
            pg_catalog.current_setting('port'), pg_catalog.quote_ident(pg_catalog.current_database()), pg_catalog.current_schema())";
    if !site.may_be_alias() {
        return Ok(());
    }
    let place: String = db.session().await?.scalar_as_user(PLACE).await?;
    match places.lock().entry(place).or_insert_with(|| site.name.clone()) {
        first if *first == site.name => Ok(()),
        first => Err(Error::refused(format!("cannot work on the same database as target {first}"))
            .with_hint("List each database once, or give each entry its own ?schema=.")),
    }
}
