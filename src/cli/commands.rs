//! What each command asks of the library.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use pgrecast::{Error, ErrorKind, Folder, Headroom, Migration, Options, Plan, Result, State, Status, Upkeep};
use serde::Serialize;

use super::args::{Command, Format, Migrate, Partition, Revert, Review, Run, Steering, Widen};
use super::brief::{Brief, is_under_way};
use super::context::Context;
use super::process::{DONE, FAILED, failure, print, say};
use super::review::{self, Finding};
use super::{lock, render};

/// The SQLSTATE with which a revert is refused for want of an old table.
const NOT_KEPT: &str = "42704";

impl Context<'_> {
    /// `input` is the SQL and the options of `plan` and `apply`.
    pub async fn run(self, input: Option<(String, Options)>) -> Result<u8> {
        let (client, (sql, options)) = (self.client, input.unwrap_or_default());
        match &self.arguments.command {
            Command::Plan { change, review, preview } => {
                let options = self.complete(options).check_rows(preview.check_rows).estimate(preview.estimate);
                let in_words = |plans: &[Plan]| render::unless_skipped(change.key.as_deref(), plans, render::plans);
                self.review(review, None, client.plan(&sql, &options).await, |plans| plans.iter().collect(), in_words)
            }
            Command::Apply { change, denied } => {
                let options = denied.apply(self.complete(options));
                self.show(&*client.apply(&sql, &options).await?, |outcomes| {
                    render::unless_skipped(change.key.as_deref(), outcomes, render::outcomes)
                })
            }
            Command::Migrate(migrate) => self.migrate(migrate).await,
            Command::Run(run) => self.run_framework(run).await,
            Command::DropClone { name } => pgrecast::run::drop_clone(client, name).await.map(|()| DONE),
            Command::Widen(widen) if widen.check => self.check_headroom(widen.threshold).await,
            Command::Widen(widen) => self.widen(widen).await,
            Command::Partition(partition) => self.partition(partition).await,
            Command::Revert(revert) => self.revert(revert).await,
            Command::Monitor(watching) => watching.run(client.monitor(), &self.arguments.telling).await.map(|()| DONE),
            Command::Status { target, watch } => self.status(target.as_deref(), *watch).await,
            Command::Cutover(steering) => {
                let before = client.status(&steering.target).await?;
                let status = client.cutover(&steering.target, &self.complete(steering.options())).await?;
                if before.state.is_finished() || before.is_kept() {
                    say(&format!("Nothing is pending: {} {} had already completed.", status.kind, status.id));
                }
                self.show(&status, render::status)
            }
            Command::Pause { target } => self.show(&client.pause(target).await?, render::status),
            Command::Resume { steering, detach } => {
                let options = self.complete(steering.options().detach(*detach));
                self.show(&client.resume(&steering.target, &options).await?, render::status)
            }
            Command::Cancel(steering) => {
                self.set_lock_timeout(steering).await?;
                self.show(&client.cancel(&steering.target).await?, render::status)
            }
            Command::Throttle { steering, limits, no_cutover_window } => {
                let target = &steering.target;
                // The window comes first, so that one with an unknown zone leaves the rest alone.
                if *no_cutover_window || limits.cutover_window.is_some() {
                    client.set_window(target, limits.cutover_window.as_ref()).await?;
                }
                // A change that is ending or has taken effect has a lock timeout still, but no limits.
                let status = match self.set_lock_timeout(steering).await? {
                    Some(status) if limits.is_empty() => status,
                    _ => client.throttle(target, &limits.throttle()).await?,
                };
                self.show(&status, render::status)
            }
            Command::Lock(command) => lock::run(&self, command).await,
            Command::Install => self.install().await,
            Command::Uninstall => self.uninstall().await,
            Command::Demo { .. } | Command::Completions { .. } | Command::Man { .. } => Ok(DONE),
        }
    }

    async fn set_lock_timeout(&self, steering: &Steering) -> Result<Option<Status>> {
        let Some(timeout) = steering.lock_timeout else { return Ok(None) };
        self.client.set_lock_timeout(&steering.target, timeout).await.map(Some)
    }

    fn complete(&self, options: Options) -> Options {
        let progress = self.progress.clone();
        options.allow_publish_all(self.arguments.allow_publish_all).on_progress(move |status| progress.show(status))
    }

    /// Prints what has been planned, or the error that kept it from being planned, as the review asks.
    fn review<T: Serialize>(
        &self,
        review: &Review,
        folder: Option<&Path>,
        planned: Result<Vec<T>>,
        plans_of: fn(&[T]) -> Vec<&Plan>,
        in_words: impl Fn(&[T]) -> String,
    ) -> Result<u8>
    where
        [T]: Brief,
    {
        let plans = planned.as_deref().map(plans_of);
        let findings = || {
            let findings =
                plans.as_ref().map_or_else(|error| vec![Finding::of_error(error)], |plans| review.findings(plans));
            findings.into_iter().map(|finding| folder.into_iter().fold(finding, Finding::in_folder)).collect::<Vec<_>>()
        };
        if let Some(collected) = self.collected {
            collected.lock().findings = findings();
        }
        match (self.arguments.format()?, &planned) {
            (Format::Github, _) if self.collected.is_none() => print(&review::github(&findings()))?,
            (Format::Sarif, _) if self.collected.is_none() => print(&review::sarif(&findings()))?,
            (_, Ok(planned)) => drop(self.show(planned.as_slice(), in_words)?),
            (_, Err(_)) => {}
        }
        let plans = plans.map_err(Error::clone)?;
        let has_bad_rows = plans.iter().filter_map(|plan| plan.rows.as_ref()).any(|rows| !rows.failing.is_empty());
        let refused = self.report_refusals(plans.iter().copied()).max(if has_bad_rows { FAILED } else { DONE });
        let denials = plans.iter().flat_map(|plan| plan.denials(&review.denied.deny));
        Ok(denials.map(|denial| self.report(&denial)).fold(refused, u8::max))
    }

    async fn migrate(&self, migrate: &Migrate) -> Result<u8> {
        let (folder, options) = (migrate.folder(), self.complete(migrate.options()));
        if migrate.dry_run {
            let planned = self.client.plan_migrations(&folder, &options).await;
            let plans_of: fn(&[Migration]) -> Vec<&Plan> = |files| files.iter().flat_map(|file| &file.plans).collect();
            return self.review(&migrate.review, Some(&migrate.dir), planned, plans_of, render::planned_migrations);
        }
        if migrate.status {
            return self.show(&self.client.migration_status(&folder).await?, render::folder_status);
        }
        let folder = if self.arguments.json { folder } else { self.printing_each_file(folder) };
        let migrations = self.client.migrate(&folder, &options).await?;
        self.show(&*migrations, render::unless_none_applied)
    }

    async fn run_framework(&self, run: &Run) -> Result<u8> {
        let options = self.complete(run.options());
        let (status, script) = Box::pin(super::run::run(self, run, options.clone())).await?;
        if !run.dry_run || status != DONE {
            return Ok(status);
        }
        let planned = if script.is_empty() { Ok(Vec::new()) } else { self.client.plan(&script, &options).await };
        let in_words =
            |plans: &[Plan]| if plans.is_empty() { "Nothing is pending.\n".to_owned() } else { render::plans(plans) };
        self.review(&run.review, None, planned, |plans| plans.iter().collect(), in_words)
    }

    /// Each is printed as it is applied, so that a later error does not hide it.
    fn printing_each_file(&self, folder: Folder) -> Folder {
        let progress = self.progress.clone();
        folder.on_applied(move |migration| {
            progress.clear();
            if let Err(error) = print(&render::applied_migration(migration)) {
                tracing::warn!("applied {}, and could not print that: {error}", migration.name);
            }
        })
    }

    async fn install(&self) -> Result<u8> {
        let created = !self.client.is_installed().await?;
        self.client.install().await?;
        let text =
            if created { "Made the catalog in schema recast." } else { "The catalog in schema recast is up to date." };
        self.show(&serde_json::json!({ "created": created }), |_| format!("{text}\n"))
    }

    async fn uninstall(&self) -> Result<u8> {
        let removed = self.client.is_installed().await?;
        self.client.uninstall().await?;
        let text = match removed {
            true => "Removed schema recast and every other trace of pgrecast.",
            false => "Nothing to remove: pgrecast is not installed in this database.",
        };
        self.show(&serde_json::json!({ "removed": removed }), |_| format!("{text}\n"))
    }

    async fn check_headroom(&self, threshold: f64) -> Result<u8> {
        let columns = self.client.headroom().await?;
        self.show(&*columns, render::headroom)?;
        let hidden = columns.iter().filter(|column| column.hidden).count();
        if hidden > 0 && hidden == columns.iter().filter(|column| column.sequence.is_some()).count() {
            return Err(Error::new(ErrorKind::Refused, "cannot read any of the sequences")
                .with_hint("GRANT SELECT ON ALL SEQUENCES IN SCHEMA … to this role."));
        }
        if hidden > 0 {
            tracing::warn!("{hidden} of the columns are not checked, since this role may not read their sequences");
        }
        Ok(if columns.iter().any(|column| column.used_percent >= Some(threshold)) { FAILED } else { DONE })
    }

    async fn widen(&self, widen: &Widen) -> Result<u8> {
        let (to, threshold, options) = (&widen.to, widen.threshold, self.complete(widen.conduct.options()));
        let (keys, why) = if widen.all {
            let mut columns = self.client.headroom().await?;
            columns.retain(|column| column.used_percent >= Some(threshold));
            let why = format!("no key that could be wider has used {threshold}% of its range");
            (columns.iter().map(Headroom::key).collect(), why)
        } else {
            let names = widen.columns.join(", ");
            (widen.columns.clone(), format!("{names} and all that refers to it are already {to} or wider"))
        };
        let nothing = format!("Nothing to do: {why}.\n");
        let keys: Vec<&str> = keys.iter().map(String::as_str).collect();
        if widen.dry_run {
            let plans = self.client.plan_widen_keys(&keys, to, &options).await?;
            self.show(&*plans, |plans| if plans.is_empty() { nothing.clone() } else { render::plans(plans) })?;
            return Ok(self.report_refusals(&plans));
        }
        let outcomes = self.client.widen_keys(&keys, to, &options).await?;
        self.show(&*outcomes, |outcomes| if outcomes.is_empty() { nothing.clone() } else { render::outcomes(outcomes) })
    }

    async fn partition(&self, partition: &Partition) -> Result<u8> {
        let (table, how) = (&partition.table, partition.partitioning());
        let options = self.complete(partition.conduct.options());
        if let Some(upkeep) = partition.upkeep() {
            return self.maintain(table, &upkeep, &options, partition.dry_run).await;
        }
        let nothing = format!(
            "Nothing to do: {table} is already partitioned by that column, and keeps the partitions that it has.\n"
        );
        if partition.dry_run {
            let script = self.client.partition_script(table, &how, &options).await?;
            return self.show(&script, |script| script.clone().unwrap_or_else(|| format!("-- {nothing}")));
        }
        let outcomes = self.client.partition(table, &how, &options).await?;
        self.show(&*outcomes, |outcomes| if outcomes.is_empty() { nothing.clone() } else { render::outcomes(outcomes) })
    }

    async fn maintain(&self, table: &str, upkeep: &Upkeep, options: &Options, is_dry: bool) -> Result<u8> {
        let nothing = format!("Nothing to do: {table} has the partitions that it needs.\n");
        if is_dry {
            let script = self.client.maintenance_script(table, upkeep, options).await?;
            return self.show(&script, |script| script.clone().unwrap_or_else(|| format!("-- {nothing}")));
        }
        let outcomes = self.client.maintain(table, upkeep, options).await?;
        self.show(&*outcomes, |outcomes| if outcomes.is_empty() { nothing.clone() } else { render::outcomes(outcomes) })
    }

    /// With no kept table, it prints the statements that would go back.
    async fn revert(&self, revert: &Revert) -> Result<u8> {
        let target = &revert.steering.target;
        if revert.discard {
            return self.show(&self.client.discard(target).await?, render::status);
        }
        match self.client.revert(target, &self.complete(revert.options())).await {
            Err(error) if error.sqlstate() == Some(NOT_KEPT) && error.kind() == ErrorKind::Refused => {
                let undo = match self.client.plan_revert(target).await {
                    Err(other) if other.sqlstate() == Some(NOT_KEPT) => return Err(error),
                    undo => undo?,
                };
                self.show(&undo, render::undo)?;
                Err(error.with_hint(match undo.redoes {
                    true => "Nothing was changed. It is already reverted, and the statements would make the change again.",
                    false if undo.statements.is_empty() => "Nothing was changed. Only --keep-old could have taken this change back.",
                    false => "Nothing was changed. To go back without it, read the statements, and give them to `pgrecast apply`.",
                }))
            }
            status => self.show(&status?, render::status),
        }
    }

    async fn status(&self, target: Option<&str>, watch: bool) -> Result<u8> {
        if target.is_none()
            && self.collected.is_none()
            && let queued @ 1.. = self.client.queued_submissions().await?
        {
            tracing::warn!("submissions that wait for a monitor: {queued}; the view recast.submissions shows them");
        }
        let (mut shown, mut watched) = (Vec::<Status>::new(), HashSet::new());
        loop {
            let statuses = match target {
                Some(target) => vec![self.client.status(target).await?],
                None => self.client.statuses().await?,
            };
            if !watch {
                return self.show(&*statuses, render::statuses);
            }
            // With no target, a change that had ended before the watch began is not its subject.
            let is_watched = |status: &&Status| target.is_some() || watched.contains(&status.id);
            let errors: Vec<Error> = statuses.iter().filter(is_watched).filter_map(bad_ending).collect();
            let report = || errors.iter().map(|error| self.report(error)).fold(DONE, u8::max);
            watched.extend(statuses.iter().filter(|status| is_under_way(status)).map(|status| status.id));
            // A fleet looks again by itself.
            if self.collected.is_some() {
                return self.show(&*statuses, render::statuses).map(|_| report());
            }
            for status in statuses.iter().filter(|status| !shown.contains(status)) {
                let line = match self.arguments.json {
                    true => serde_json::to_string(status).map_err(failure)?,
                    false => render::dated_line(status),
                };
                print(&(line + "\n"))?;
            }
            if !statuses.iter().any(is_under_way) {
                say("Nothing is unfinished.");
                return Ok(report());
            }
            shown = statuses;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    fn report_refusals<'a>(&self, plans: impl IntoIterator<Item = &'a Plan>) -> u8 {
        let refusals = plans.into_iter().filter_map(|plan| plan.refusal.as_ref());
        refusals.map(|refusal| self.report(refusal)).max().unwrap_or(DONE)
    }
}

/// The error for a change that has failed or been cancelled.
fn bad_ending(Status { id, kind, table_name, state, error, .. }: &Status) -> Option<Error> {
    let ending = match state {
        State::Failed => "has failed",
        State::Cancelled => "was cancelled",
        _ => return None,
    };
    let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    Some(failure(format!("{kind} {id} of {table_name} {ending}{cause}")))
}
