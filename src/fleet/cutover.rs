//! Swaps the held changes of many targets close together.
//!
//! All that is slow comes before the first swap or after the last: catching up, and then validating and cleaning up.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::report::update;
use super::{Fleet, Report, TargetState};
use crate::worker::{self, Role};
use crate::{Client, Error, Options, Result, State, Status, registry};

type Stage<F> = fn(Client, String, Options) -> F;

impl Fleet {
    /// Brings each target's change of `table` to `ready`, and then swaps them one soon after another.
    ///
    /// That is not atomic: for a moment some targets have the change and others do not, and one may fail
    /// when others have swapped. If one cannot be made ready, none swaps unless the fleet [keeps going](Self::keep_going).
    pub async fn cutover(&self, table: &str, options: &Options) -> Vec<Report<Status>> {
        let mut reports = self.clone().canary(0).keep_going(true).step(table, options, get_ready).await;
        if !self.keep_going && reports.iter().any(|report| report.state == TargetState::Failed) {
            let is_held = |report: &&mut Report<Status>| {
                report.result.as_ref().is_some_and(|status| status.state == State::Ready)
            };
            reports.iter_mut().filter(is_held).for_each(|report| *report = Report::not_started(&report.target));
            return reports;
        }
        let mut rest = self.done_in(&reports);
        if rest.has_a_queue() {
            update(&mut reports, rest.step(table, options, swap).await);
            rest = self.done_in(&reports).canary(0).keep_going(true);
        }
        update(&mut reports, rest.step(table, options, finish).await);
        reports
    }

    async fn step<F>(&self, table: &str, options: &Options, step: Stage<F>) -> Vec<Report<Status>>
    where
        F: Future<Output = Result<Status>> + Send + 'static,
    {
        let (table, options) = (table.to_owned(), options.clone());
        self.run(move |client| step(client, table.clone(), options.clone())).await
    }

    fn done_in(&self, reports: &[Report<Status>]) -> Self {
        let done = reports.iter().filter(|report| report.state == TargetState::Done);
        let done: HashSet<&str> = done.map(|report| report.target.as_str()).collect();
        self.only(|site| done.contains(site.name.as_str()))
    }

    /// Whether some target must wait for another to end.
    fn has_a_queue(&self) -> bool {
        let counts = self.sites.iter().counts_by(|site| &site.server);
        self.canary > 0 || counts.values().any(|&count| count > self.parallel)
    }
}

async fn get_ready(client: Client, table: String, options: Options) -> Result<Status> {
    let status = client.steered_change(&table).await?;
    match status.state {
        State::Failed | State::Cancelled => Err(registry::nothing_to_cut_over(&table, &status)),
        State::Paused => Err(Error::busy(format!("could not cut over {}, whose change is paused", status.table_name))
            .with_hint("Run `pgrecast resume` first.")),
        _ if status.state.has_taken_effect() => Ok(status),
        _ => {
            worker::follow(&client.db, status.id, &options).await?;
            Box::pin(worker::attend(&client.db, status.id, Role::Visitor, None)).await
        }
    }
}

/// Leaves as soon as the change has taken effect.
async fn swap(client: Client, table: String, options: Options) -> Result<Status> {
    let (swapped, observer) = (CancellationToken::new(), options.observer.as_ref().map(Arc::clone));
    let signal = swapped.clone();
    let options = options.on_progress(move |status| {
        observer.iter().for_each(|observer| observer(status));
        if status.state.has_taken_effect() {
            signal.cancel();
        }
    });
    match swapped.run_until_cancelled(Box::pin(client.cutover(&table, &options))).await {
        Some(ended) => ended,
        None => client.steered_change(&table).await,
    }
}

async fn finish(client: Client, table: String, options: Options) -> Result<Status> {
    client.cutover(&table, &options).await
}
