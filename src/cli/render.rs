//! Results in words. Whatever may hold a name goes through [`escape`].

use std::collections::BTreeSet;
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount};
use itertools::Itertools;
use pgrecast::lease::{Grant, MoveReport};
use pgrecast::{
    Class, Error, FileState, FolderStatus, Headroom, Migration, Outcome, Plan, Risk, RowCheck, RowGroup, State, Status,
    Undo, words,
};

use super::escape;

/// The start of a statement, on one line.
fn excerpt(sql: &str) -> String {
    let line = sql.split_whitespace().take(60).join(" ");
    match line.char_indices().nth(160) {
        Some((end, _)) => escape::line(line.get(..end).unwrap_or_default()) + "…",
        None => escape::line(&line),
    }
}

/// Values under a label, one to a line.
pub(super) fn field(label: &str, values: impl IntoIterator<Item = String>) -> String {
    let line = |(index, value): (usize, String)| {
        let label = if index == 0 { format!("{label}:") } else { String::new() };
        format!("  {label:<9}{}\n", escape::line(&value))
    };
    values.into_iter().enumerate().map(line).collect()
}

pub(super) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| escape::line(&cell)));
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:<width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

pub(super) fn plans(plans: &[Plan]) -> String {
    if plans.is_empty() { changes(plans) } else { format!("{}\n{}", summary(&Vec::from_iter(plans)), changes(plans)) }
}

fn summary(plans: &[&Plan]) -> String {
    let changes = plans.iter().filter(|plan| !plan.continues).count();
    let copies: Vec<&str> = plans.iter().flat_map(|plan| &plan.copies).map(String::as_str).collect();
    let locked: BTreeSet<&str> = plans.iter().flat_map(|plan| &plan.locked).map(String::as_str).collect();
    let disk = plans.iter().filter_map(|plan| plan.extra_disk_bytes).max();
    let disk = disk.map(|bytes| bytes + plans.iter().filter_map(|plan| plan.kept_wal_bytes).sum::<u64>());
    let length = match plans.iter().any(|plan| plan.class == Class::Blocking) {
        true => ", not all of them briefly",
        false => ", each for a moment",
    };
    let risks: BTreeSet<String> = plans.iter().flat_map(|plan| &plan.risks).map(Risk::to_string).collect();
    let refused: Vec<&str> = plans.iter().filter_map(|plan| plan.refusal.as_ref()?.location()).collect();
    [
        format!("{changes} {}\n", if changes == 1 { "change" } else { "changes" }),
        field("copies", [some_of(copies)]),
        field("disk", disk.map(|bytes| format!("about {} more", HumanBytes(bytes)))),
        field("locks", [if locked.is_empty() { some_of(locked) } else { some_of(locked) + length }]),
        field("risks", (!risks.is_empty()).then(|| some_of(&risks))),
        field("refused", [some_of(refused)]),
    ]
    .concat()
}

/// The first few names, and how many more there are.
pub(super) fn some_of(names: impl IntoIterator<Item: ToString>) -> String {
    let names = names.into_iter().map(|name| name.to_string()).collect_vec();
    match names.split_at_checked(8) {
        Some((first, more @ [_, ..])) => format!("{} and {} more", first.join(", "), more.len()),
        _ if names.is_empty() => "nothing".to_owned(),
        _ => names.join(", "),
    }
}

/// The statements of each change, and then what becomes of them.
fn changes(plans: &[Plan]) -> String {
    let statement = |plan: &Plan| {
        let place =
            plan.file.as_ref().map(|file| format!("{}:{}: ", escape::line(file), plan.line)).unwrap_or_default();
        format!("{place}{}\n", excerpt(&plan.sql))
    };
    let change = |plans: &[Plan]| {
        let plan = plans.first()?;
        let steps = plan.steps.iter().enumerate().map(|(index, step)| format!("{}. {}", index + 1, excerpt(step)));
        let wal = plan.estimated_wal_bytes.map_or("as much".to_owned(), |bytes| format!("{} of", HumanBytes(bytes)));
        let kept = plan
            .kept_wal_bytes
            .map(|bytes| format!(", of which {} would be kept", HumanBytes(bytes)))
            .unwrap_or_default();
        let disk = plan
            .extra_disk_bytes
            .map(|bytes| format!("about {} more while it runs, and {wal} WAL{kept}", HumanBytes(bytes)));
        let risks: BTreeSet<&Risk> = plans.iter().flat_map(|plan| &plan.risks).collect();
        let fields = [
            plans.iter().map(statement).collect(),
            field("class", [format!("{} ({})", plan.class, plan.reason)]),
            field("risks", risks.iter().map(|risk| format!("{risk} ({})", risk.consequence()))),
            field("steps", steps),
            field("locks", plan.locks.clone()),
            field("disk", disk),
            field("time", plan.estimated_seconds.map(|seconds| format!("about {}, without waits", time(seconds)))),
            field("rows", plan.rows.iter().flat_map(row_check)),
            field("note", plan.notes.clone()),
            field("used", plans.iter().flat_map(|plan| plan.activity.clone())),
        ];
        Some(fields.concat())
    };
    if plans.is_empty() {
        return "There are no statements.\n".to_owned();
    }
    plans.chunk_by(|_, next| next.continues).filter_map(change).join("\n")
}

fn row_check(check: &RowCheck) -> Vec<String> {
    let total = |groups: &[RowGroup]| HumanCount(groups.iter().map(|group| group.count).sum());
    let (read, failing, rounded) = (HumanCount(check.rows), total(&check.failing), total(&check.rounded));
    let lines = |group: &RowGroup| {
        let code = group.sqlstate.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
        let more = if group.count > group.keys.len() as u64 { ", ..." } else { "" };
        [
            format!("{} in {}: {}{code}", HumanCount(group.count), group.table, group.cause),
            format!("  {}{more}", group.keys.join(", ")),
        ]
    };
    let summary = format!("{read} read: {failing} would fail, and {rounded} values would be rounded or cut");
    std::iter::once(summary).chain(check.failing.iter().chain(&check.rounded).flat_map(lines)).collect()
}

/// A script, with its losses as comments.
pub(super) fn undo(undo: &Undo) -> String {
    let losses: String = undo.losses.iter().map(|loss| format!("-- {}\n", escape::line(loss))).collect();
    if undo.statements.is_empty() {
        return losses + "-- There is no statement to run.\n";
    }
    let caution = if undo.redoes { "-- The change is already reverted. This would make it again.\n" } else { "" };
    format!("{caution}{losses}BEGIN;\n{};\nCOMMIT;\n", undo.statements.join(";\n"))
}

fn next_step(outcome: &Outcome) -> Option<String> {
    match (outcome.id?, &outcome.state) {
        (_, State::Completed) => None,
        (id, State::Ready) => Some(format!("pgrecast cutover {id}")),
        (id, _) => Some(format!("a monitor picks it up; follow it with pgrecast status --watch {id}")),
    }
}

pub(super) fn outcomes(outcomes: &[Outcome]) -> String {
    let line = |outcome: &Outcome| format!("{} ({}): {}\n", outcome.state, outcome.class, excerpt(&outcome.sql));
    let change = |outcomes: &[Outcome]| {
        let next = outcomes.first().and_then(next_step);
        let notes = outcomes.iter().flat_map(|outcome| outcome.notes.clone());
        outcomes.iter().map(line).chain([field("next", next), field("note", notes)]).collect::<String>()
    };
    if outcomes.is_empty() {
        return "There are no statements.\n".to_owned();
    }
    outcomes.chunk_by(|one, next| one.id.is_some() && one.id == next.id).map(change).collect()
}

/// Under a key, there is nothing to show if it has completed before.
pub(super) fn unless_skipped<T>(key: Option<&str>, all: &[T], in_words: fn(&[T]) -> String) -> String {
    match key {
        Some(key) if all.is_empty() => format!("Nothing to do: key {} has completed before.\n", escape::line(key)),
        _ => in_words(all),
    }
}

const NO_MIGRATION: &str = "No migration is pending.\n";

/// The files that were applied have been printed one by one.
pub(super) fn unless_none_applied(migrations: &[Migration]) -> String {
    if migrations.is_empty() { NO_MIGRATION.to_owned() } else { String::new() }
}

fn name_and_route(migration: &Migration) -> String {
    let route = if migration.atomic { "in one transaction" } else { "step by step" };
    format!("{}, {route}", escape::line(&migration.name))
}

pub(super) fn applied_migration(migration: &Migration) -> String {
    let notes = migration.outcomes.iter().flat_map(|outcome| outcome.notes.clone());
    let left = migration.outcomes.iter().find(|outcome| outcome.state != State::Completed);
    let verb = if left.is_some() { "began" } else { "applied" };
    format!("{verb} {}\n{}{}", name_and_route(migration), field("next", left.and_then(next_step)), field("note", notes))
}

pub(super) fn planned_migrations(migrations: &[Migration]) -> String {
    if migrations.is_empty() {
        return NO_MIGRATION.to_owned();
    }
    let plans: Vec<&Plan> = migrations.iter().flat_map(|migration| &migration.plans).collect();
    let file = |migration: &Migration| format!("== {}\n{}\n", name_and_route(migration), changes(&migration.plans));
    summary(&plans) + "\n" + &migrations.iter().map(file).collect::<String>()
}

/// How many of the files are applied, and how many are yet to be.
pub(super) fn applied_and_pending(status: &FolderStatus) -> (usize, usize) {
    let count = |states: &[FileState]| status.files.iter().filter(|file| states.contains(&file.state)).count();
    (count(&[FileState::Applied]), count(&[FileState::Pending, FileState::Begun]))
}

pub(super) fn folder_status(status: &FolderStatus) -> String {
    let (applied, pending) = applied_and_pending(status);
    let (tool, history) = (status.tool, escape::line(&status.history_table));
    let files = table(["STATE", "FILE"], status.files.iter().map(|file| [file.state.to_string(), file.name.clone()]));
    format!("{files}\n{applied} applied and {pending} pending, by {tool}'s history in {history}.\n")
}

/// The error as it displays, with each field escaped by itself, so that a stray quote does not join the next to it.
pub(super) fn error(error: &Error) -> String {
    let code = error.sqlstate().map(|code| format!(" ({code})"));
    // The message and the location are one line each, and may hold a file's name without quotes.
    let location = error.location().map(|place| format!("\nat: {}", escape::line(place)));
    let detail = error.detail().map(|detail| format!("\ndetail: {}", escape::prose(detail)));
    let hint = error.hint().map(|hint| format!("\nhint: {}", escape::prose(hint)));
    [Some(escape::line(error.message())), code, location, detail, hint].into_iter().flatten().collect()
}

fn time(seconds: f64) -> String {
    words::span(Duration::from_secs(seconds.ceil() as u64))
}

fn count(number: f64) -> HumanCount {
    HumanCount(number as u64)
}

/// The figures, and on more lines what the change waits for.
pub(super) fn progress(status: &Status) -> Vec<String> {
    let mut lines = if status.state == State::Pending && status.worker.is_none() { Vec::new() } else { wait(status) };
    match lines.first_mut() {
        Some(first) => *first = format!("{}, waiting {first}", figures(status)),
        None => lines.push(figures(status)),
    }
    lines.iter().map(|line| escape::line(line)).collect()
}

pub(super) fn progress_line(status: &Status) -> String {
    progress(status).join(". ")
}

/// A progress line for a log that is read later.
pub(super) fn dated_line(status: &Status) -> String {
    format!("{} {}", humantime::format_rfc3339_seconds(std::time::SystemTime::now()), progress_line(status))
}

/// Whether it is a way back whose tables are only kept, and wait for nobody.
fn is_at_rest(status: &Status) -> bool {
    status.is_kept() && status.state == State::Ready && status.ending.is_none()
}

fn wait(status: &Status) -> Vec<String> {
    if is_at_rest(status) {
        return Vec::new();
    }
    let length = status.seconds_waited.map(|seconds| format!(" ({} so far)", time(seconds))).unwrap_or_default();
    let reason = status.waiting_for.iter().map(|reason| format!("for {reason}{length}"));
    reason.chain(status.blocker.iter().flat_map(|blocker| [blocker.describe(), blocker.remedy()])).collect()
}

/// A way back that nobody took is recorded as a cancelled revert, which would read as a failure.
fn state(status: &Status) -> String {
    match status.state {
        _ if is_at_rest(status) => "kept".to_owned(),
        State::Cancelled if status.reverts.is_some() && status.held => "no longer kept".to_owned(),
        _ => format!("{} {:.0}%", status.state, status.progress),
    }
}

fn figures(status: &Status) -> String {
    let parts = [
        Some(format!("{}: {}", status.table_name, state(status))),
        status.ending.as_ref().map(|ending| format!("to be {ending} once it is cleaned up")),
        (status.rows_copied > 0).then(|| words::rows(count(status.rows_copied as f64))),
        status.rows_per_second.map(|rate| words::rows(count(rate)) + "/s"),
        status.seconds_left.map(|seconds| format!("{} left", time(seconds))),
        (status.restarts > 0).then(|| format!("restarts {}", status.restarts)),
        (status.backlog > 0).then(|| format!("backlog {}", count(status.backlog as f64))),
    ];
    parts.into_iter().flatten().join(", ")
}

/// A time in RFC 3339 form, without its fraction of a second.
fn moment(time: &str) -> String {
    let (whole, fraction) = time.split_once('.').unwrap_or((time, ""));
    whole.replace('T', " ") + fraction.trim_start_matches(|c: char| c.is_ascii_digit())
}

pub(super) fn status(status: &Status) -> String {
    let Status { id, kind, worker, heartbeat_at, .. } = status;
    let length = time(status.seconds);
    let span = if status.state.is_finished() { format!("and took {length}") } else { format!("{length} ago") };
    let kept_until = status.kept_until.as_ref().filter(|_| status.is_kept());
    let beat = heartbeat_at.as_deref().filter(|_| !status.state.is_finished()).map(moment);
    [
        format!("{kind} {id}\n"),
        field("sql", [excerpt(&status.statement)]),
        field("state", [figures(status)]),
        field("started", [format!("{}, {span}", moment(&status.created_at))]),
        field("kept", kept_until.map(|until| format!("until {}", moment(until)))),
        field(
            "misfits",
            status.misfits.map(|rows| {
                format!("{rows} of the rows {} not fit the old tables", if rows == 1 { "does" } else { "do" })
            }),
        ),
        field("waits", wait(status)),
        field("worker", beat.map(|beat| format!("{}, last heartbeat at {beat}", worker.as_deref().unwrap_or("none")))),
        field(if status.state == State::Cancelled { "cause" } else { "error" }, status.error.clone()),
    ]
    .concat()
}

/// The unfinished changes come last, where a terminal leaves them in sight.
pub(super) fn statuses(statuses: &[Status]) -> String {
    if statuses.is_empty() {
        return "There are no transforms.\n".to_owned();
    }
    let (ended, unfinished): (Vec<_>, Vec<_>) = statuses.iter().partition(|status| status.state.is_finished());
    let heading = match unfinished.len() {
        _ if statuses.len() == 1 => None,
        0 => Some("All of these have ended.\n".to_owned()),
        count => Some(format!("== {count} unfinished\n")),
    };
    ended.into_iter().map(status).chain(heading).chain(unfinished.into_iter().map(status)).join("\n")
}

pub(super) fn locks(grants: &[Grant]) -> String {
    let row = |Grant { kind, key, token, owner, expires_in, .. }: &Grant| {
        [kind.clone(), key.clone(), token.to_string(), owner.clone(), time(expires_in.as_secs_f64())]
    };
    table(["KIND", "KEY", "TOKEN", "OWNER", "ENDS IN"], grants.iter().map(row))
}

pub(super) fn move_report(report: &MoveReport) -> String {
    let end = if report.finished { "finished" } else { "not finished" };
    format!("moved {}, failed {}, {end}\n{}", report.moved, report.failed.len(), field("failed", report.failed.clone()))
}

pub(super) fn headroom(columns: &[Headroom]) -> String {
    let row = |column: &Headroom| {
        [
            column.used_percent.map_or("-".to_owned(), |used| format!("{used:.1}%")),
            format!("{}.{}", column.table, column.column),
            column.type_name.clone(),
            column.last_value.map_or(if column.hidden { "hidden" } else { "-" }.to_owned(), |value| value.to_string()),
            column.limit.to_string(),
            column.references.as_ref().map(|key| format!("narrower than {key}")).unwrap_or_default(),
        ]
    };
    table(["USED", "COLUMN", "TYPE", "LAST VALUE", "LIMIT", "NOTE"], columns.iter().map(row))
}
