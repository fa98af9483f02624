//! A plan as a check on a pull request: findings for GitHub and SARIF readers.

use std::path::{Path, PathBuf};

use pgrecast::{Class, Error, ErrorKind, Plan};
use serde::Serialize;
use serde_json::json;

use super::args::Review;

/// GitHub rejects a SARIF log in which a result has no location, so a finding about no file names this.
const NO_FILE: &str = "command-line";

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Note,
    Warning,
    Error,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Finding {
    level: Level,
    rule: String,
    text: String,
    /// The file and the line.
    place: Option<(String, usize)>,
}

impl Review {
    pub(super) fn findings(&self, plans: &[&Plan]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for plan in plans {
            let place = plan.file.clone().map(|file| (file, plan.line));
            for (rule, effect) in plan.kinds() {
                let level = match plan.class {
                    _ if self.denied.deny.contains(&rule) => Level::Error,
                    Class::Online | Class::Transform if rule == plan.class.to_string() => Level::Note,
                    _ => Level::Warning,
                };
                findings.push(Finding { level, rule, text: format!("It {effect}."), place: place.clone() });
            }
            for group in plan.rows.iter().flat_map(|rows| rows.failing.iter().chain(&rows.rounded)) {
                let level = if group.sqlstate.is_some() { Level::Error } else { Level::Warning };
                let text =
                    format!("{} in {}: {}. First: {}", group.count, group.table, group.cause, group.keys.join(", "));
                findings.push(Finding { level, rule: "rows".to_owned(), text, place: place.clone() });
            }
            findings.extend(plan.refusal.iter().map(Finding::of_error));
        }
        findings
    }
}

impl Finding {
    pub fn of_error(error: &Error) -> Self {
        let place = error.location().and_then(|place| place.rsplit_once(':'));
        let place = place.and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
        let rule = if error.kind() == ErrorKind::Refused { "refused" } else { "error" };
        Self { level: Level::Error, rule: rule.to_owned(), text: error.to_string(), place }
    }

    /// A migration is named within its folder, and a reader needs its path from the working directory.
    /// A finding with no place is put at the start of the file that it speaks of, or else of the folder's first.
    pub fn in_folder(mut self, folder: &Path) -> Self {
        let entries = || walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().flatten();
        let files = || entries().map(walkdir::DirEntry::into_path).filter(|path| path.is_file());
        let found = match &self.place {
            Some((file, _)) => Some(folder.join(file))
                .filter(|path| path.is_file())
                .or_else(|| files().find(|path| path.ends_with(file))),
            None => {
                let name = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).display().to_string();
                let named = files().filter(|path| self.text.contains(&name(path))).max_by_key(|path| name(path).len());
                named.or_else(|| files().next())
            }
        };
        if let Some(path) = found {
            self.place = Some((path.display().to_string(), self.place.map_or(1, |(_, line)| line)));
        }
        self
    }

    fn relative_place(&self) -> Option<(String, usize)> {
        let (file, line) = self.place.as_ref()?;
        let here = std::env::current_dir().unwrap_or_default();
        let path = Path::new(file);
        let path: PathBuf = path.strip_prefix(&here).or(path.strip_prefix(".")).unwrap_or(path).into();
        Some((path.display().to_string(), *line))
    }
}

/// Workflow commands, one to a line.
pub(super) fn github(findings: &[Finding]) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let command = |finding: &Finding| {
        let level = match finding.level {
            Level::Note => "notice",
            Level::Warning => "warning",
            Level::Error => "error",
        };
        let place = finding.relative_place().map(|(file, line)| format!("file={},line={line},", property(&file)));
        format!("::{level} {}title=pgrecast {}::{}\n", place.unwrap_or_default(), finding.rule, data(&finding.text))
    };
    findings.iter().map(command).collect()
}

/// A log in SARIF 2.1.0.
pub(super) fn sarif(findings: &[Finding]) -> String {
    const IN_PATH: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');
    let location = |(file, line): (String, usize)| {
        let uri = percent_encoding::utf8_percent_encode(&file, IN_PATH).to_string();
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
    };
    let result = |finding: &Finding| {
        let Finding { rule, level, text, .. } = finding;
        let locations = [location(finding.relative_place().unwrap_or((NO_FILE.to_owned(), 1)))];
        json!({"ruleId": rule, "level": level, "message": {"text": text}, "locations": locations})
    };
    let driver = json!({"name": "pgrecast", "version": env!("CARGO_PKG_VERSION")});
    let run = json!({"tool": {"driver": driver}, "results": findings.iter().map(result).collect::<Vec<_>>()});
    format!("{:#}\n", json!({"version": "2.1.0", "runs": [run]}))
}
