//! What became of each target.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::Fleet;
use crate::db::{Database, Site};
use crate::{Error, ErrorKind, Result};

/// The fields of a plan that follow the tables' sizes.
const SIZES: [&str; 4] = ["extra_disk_bytes", "kept_wal_bytes", "estimated_seconds", "estimated_wal_bytes"];

/// How far the work on a target came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum TargetState {
    /// The work succeeded.
    Done,
    /// It failed, or was refused.
    Failed,
    /// The server could not be reached, or went away.
    Unreachable,
    /// It was not begun, since another target had failed.
    NotStarted,
}

/// What became of one target of a [`Fleet`].
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report<T> {
    /// Its name.
    pub target: String,
    /// How far it came.
    pub state: TargetState,
    /// What the work returned, if it is done.
    pub result: Option<T>,
    /// Why it has failed or is unreachable.
    pub error: Option<Error>,
}

impl<T> Report<T> {
    pub(super) fn new(site: &Site, result: Result<T>) -> Self {
        let (state, result, error) = match result {
            Ok(result) => (TargetState::Done, Some(result), None),
            Err(error) if error.kind() == ErrorKind::Connection => (TargetState::Unreachable, None, Some(error)),
            Err(error) => (TargetState::Failed, None, Some(error)),
        };
        Self { target: site.name.clone(), state, result, error }
    }

    pub(super) fn not_started(target: &str) -> Self {
        Self { target: target.to_owned(), state: TargetState::NotStarted, result: None, error: None }
    }

    /// The same report, with `convert` applied to its result.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Report<U> {
        Report { target: self.target, state: self.state, result: self.result.map(convert), error: self.error }
    }
}

/// Replaces the reports on those targets that `newer` has.
pub(super) fn update<T>(reports: &mut [Report<T>], newer: Vec<Report<T>>) {
    let mut newer: HashMap<String, Report<T>> = newer.into_iter().map(|one| (one.target.clone(), one)).collect();
    for report in reports {
        if let Some(one) = newer.remove(&report.target) {
            *report = one;
        }
    }
}

impl Fleet {
    /// Groups the reports that say the same but for sizes and the name of their schema, the largest group first.
    /// Plans that fall into more than one group show that the targets have drifted apart.
    pub fn group<'a, T: Serialize>(&self, reports: &'a [Report<T>]) -> Vec<Vec<&'a Report<T>>> {
        let schemas = self.sites.iter().filter_map(|site| site.as_tenant().and_then(Database::tenant));
        let names: HashMap<&str, _> =
            schemas.map(|schema| (schema.as_str(), [format!("{schema}."), schema.as_qualifier()])).collect();
        let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<&Report<T>>>::new());
        for report in reports {
            let mut essence = serde_json::json!([report.state, report.result, report.error]);
            generalise(&mut essence, names.get(report.target.as_str()).map_or(&[], |names| names));
            let place = *places.entry(essence.to_string()).or_insert(groups.len());
            match groups.get_mut(place) {
                Some(group) => group.push(report),
                None => groups.push(vec![report]),
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        groups
    }
}

fn generalise(value: &mut Value, qualifiers: &[String]) {
    match value {
        Value::String(text) => {
            let plain = qualifiers.iter().fold(std::mem::take(text), |text, one| text.replace(one, ""));
            *text = without_working_names(&plain);
        }
        Value::Array(items) => items.iter_mut().for_each(|item| generalise(item, qualifiers)),
        Value::Object(fields) => {
            fields.retain(|name, value| !(SIZES.contains(&name.as_str()) || name == "rows" && value.is_number()));
            fields.values_mut().for_each(|field| generalise(field, qualifiers));
        }
        _ => {}
    }
}

/// What a recipe makes on its way has a random name, such as `recast_3fa90c12_1`.
fn without_working_names(text: &str) -> String {
    let mut parts = text.split("recast_");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |text, part| text + part.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
}
