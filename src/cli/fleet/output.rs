//! A fleet's results: a row for each target, and once each the plans, notes and errors that many share.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use pgrecast::{Error, Fleet, Report, Result, TargetState};
use serde_json::{Value, json};

use super::effect::Effect;
use crate::cli::args::{Arguments, Format, LogFormat};
use crate::cli::brief::Collected;
use crate::cli::process::{DONE, FAILED, as_json, print, status_of, write_line};
use crate::cli::review::{self, Finding};
use crate::cli::{escape, render};

pub(super) type Row = Report<Collected>;

/// Returns the exit status.
pub(super) fn print_all(fleet: &Fleet, arguments: &Arguments, rows: &[Row]) -> Result<u8> {
    let (effect, groups) = (Effect::of(&arguments.command), fleet.group(rows));
    let planned = groups.iter().filter(|group| effect == Effect::Plans && group.iter().all(|row| row.result.is_some()));
    let plans: Vec<&[&Row]> = planned.map(Vec::as_slice).collect();
    let mut numbers = HashMap::new();
    for (group, number) in plans.iter().zip(1_usize..) {
        numbers.extend(group.iter().map(|row| (row.target.as_str(), number)));
    }
    let number = |row: &Row| numbers.get(row.target.as_str()).copied();
    print(&match arguments.format()? {
        Format::Json => as_json(&Vec::from_iter(rows.iter().map(|row| row_as_json(row, number(row)))))?,
        Format::Github => review::github(&findings(&groups)),
        Format::Sarif => review::sarif(&findings(&groups)),
        Format::Text => {
            let table = render::table(["TARGET", "RESULT", "DETAIL"], rows.iter().map(|row| cells(row, number(row))));
            [plans_in_words(&plans), table, notes(rows), tally(rows)].join("")
        }
    })?;
    for group in &groups {
        for error in group.iter().take(1).flat_map(|first| errors(first)) {
            report(group, error, arguments.log_format);
        }
    }
    Ok(exit_status(effect, rows))
}

/// Prints the rows that differ from those in `shown`, and keeps them there.
pub(super) fn print_changed(arguments: &Arguments, rows: &[Row], shown: &mut Vec<[String; 3]>) -> Result<()> {
    let now: Vec<[String; 3]> = rows.iter().map(|row| cells(row, None)).collect();
    for (place, (row, cells)) in rows.iter().zip(&now).enumerate() {
        if shown.get(place) != Some(cells) {
            let line =
                if arguments.json { row_as_json(row, None).to_string() } else { escape::line(&cells.join("  ")) };
            print(&(line + "\n"))?;
        }
    }
    *shown = now;
    Ok(())
}

/// 0 if all are done. Any other status but 1 is that of every target which has an error, and then nothing has changed.
pub(super) fn exit_status(effect: Effect, rows: &[Row]) -> u8 {
    let status = |row: &Row| row.error.as_ref().map(status_of).or(row.result.as_ref().map(|one| one.status));
    let mut statuses: BTreeSet<u8> = rows.iter().filter_map(status).collect();
    if matches!(effect, Effect::Plans | Effect::Reads) {
        statuses.remove(&DONE);
    }
    if statuses.len() > 1 { FAILED } else { statuses.first().copied().unwrap_or(DONE) }
}

fn errors(row: &Row) -> impl Iterator<Item = &Error> {
    row.error.iter().chain(row.result.iter().flat_map(|one| &one.errors))
}

/// A plan that is refused, or a check that does not pass, has a result too.
fn state(row: &Row) -> TargetState {
    if row.result.as_ref().is_some_and(|one| one.status != DONE) { TargetState::Failed } else { row.state }
}

fn state_in_words(row: &Row) -> String {
    state(row).to_string().replace('_', " ")
}

fn row_as_json(row: &Row, group: Option<usize>) -> Value {
    let result = row.result.as_ref().map(|one| &one.result);
    json!({"target": row.target, "state": state(row), "group": group, "result": result, "error": errors(row).next()})
}

fn cells(row: &Row, group: Option<usize>) -> [String; 3] {
    let detail = errors(row).next().map(Error::message).or(row.result.as_ref().map(|one| one.brief.as_str()));
    let plan = group.map(|number| format!("plan {number}: ")).unwrap_or_default();
    [row.target.clone(), state_in_words(row), plan + detail.unwrap_or_default()]
}

fn names(group: &[&Row]) -> String {
    escape::line(&render::some_of(group.iter().map(|row| row.target.as_str())))
}

fn plans_in_words(plans: &[&[&Row]]) -> String {
    let one = |(group, number): (&&[&Row], usize)| {
        let text = &group.first()?.result.as_ref()?.in_words;
        Some(format!("== plan {number} of {}, for {}\n{text}\n", plans.len(), names(group)))
    };
    plans.iter().zip(1..).filter_map(one).collect()
}

fn notes(rows: &[Row]) -> String {
    let all = rows.iter().filter_map(|row| row.result.as_ref()).flat_map(|one| &one.notes);
    render::field("note", all.unique().cloned())
}

fn tally(rows: &[Row]) -> String {
    let counts = rows.iter().map(state_in_words).sorted().dedup_with_count();
    format!("{} of {}.\n", counts.map(|(count, state)| format!("{count} {state}")).join(", "), rows.len())
}

fn findings(groups: &[Vec<&Row>]) -> Vec<Finding> {
    let of_row = |row: &&Row| match &row.result {
        Some(one) => one.findings.clone(),
        None => row.error.iter().map(Finding::of_error).collect(),
    };
    groups.iter().filter_map(|group| group.first()).flat_map(of_row).unique().collect()
}

fn report(group: &[&Row], error: &Error, format: LogFormat) {
    match format {
        LogFormat::Text => write_line(&format!("error: {}: {}", names(group), render::error(error))),
        LogFormat::Json => {
            let targets: Vec<&str> = group.iter().map(|row| row.target.as_str()).collect();
            write_line(&json!({"level": "ERROR", "targets": targets, "fields": error}).to_string());
        }
    }
}
