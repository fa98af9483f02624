//! A case file. `tests/cases/README.md` gives the format.

use std::collections::HashMap;

const HEADERS: [&str; 13] = [
    "about",
    "expect",
    "refusal",
    "group",
    "copy",
    "writes",
    "role",
    "since",
    "flags",
    "command",
    "unordered",
    "whole",
    "except",
];
const SECTIONS: [&str; 5] = ["setup", "change", "plain", "writes", "after"];
const GROUPS: [&str; 9] =
    ["moves", "rows", "layout", "keyless", "objects", "partitions", "recipes", "borders", "transactions"];

#[derive(Debug, PartialEq)]
pub enum Expectation {
    /// Success, with a plan of this class.
    Success(String),
    /// The SQLSTATE that plain DDL fails with.
    Error,
    /// A refusal whose message holds this text.
    Refusal(String),
}

/// When the writes run, if the change is a transform.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Moment {
    Before,
    /// While the transform is held at `ready`.
    Held,
    /// During the cutover, with the mirror on.
    Cutover,
}

impl Moment {
    pub fn name(self) -> &'static str {
        match self {
            Self::Before => "before",
            Self::Held => "held",
            Self::Cutover => "cutover",
        }
    }

    fn parse(name: &str) -> Result<Self, String> {
        let found = [Self::Before, Self::Held, Self::Cutover].into_iter().find(|moment| moment.name() == name);
        found.ok_or(format!("cannot run the writes at `{name}`"))
    }
}

pub struct Case {
    pub expectation: Expectation,
    pub moment: Moment,
    /// The oldest major version of PostgreSQL that runs it.
    pub since: u32,
    /// The oldest major version on which an `online` case may fall back on a transform.
    copies_since: u32,
    /// The major version of the server that runs it, once that is known.
    pub major: u32,
    /// Whether a refusal that changes nothing passes too. No file can ask for that; only the generator does.
    pub may_be_refused: bool,
    headers: HashMap<String, String>,
    sections: HashMap<String, String>,
}

impl Case {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parts = text.split("\n-- [");
        let headers = parts.next().unwrap().lines().filter_map(|line| line.strip_prefix("-- ")?.split_once(": "));
        let headers = collect(headers, &HEADERS)?;
        let sections = collect(parts.filter_map(|part| part.split_once(']')), &SECTIONS)?;
        let header = |name: &str| headers.get(name).map(String::as_str);

        if !header("group").is_some_and(|group| GROUPS.contains(&group)) {
            return Err(format!("`group` must be one of {GROUPS:?}"));
        }
        let expectation = match (header("expect"), header("refusal")) {
            (Some("refusal"), Some(cause)) if !cause.trim().is_empty() => Expectation::Refusal(cause.to_owned()),
            (Some("refusal"), _) | (_, Some(_)) => {
                return Err("`expect: refusal` and `refusal: CAUSE` go together".into());
            }
            (Some("error"), None) => Expectation::Error,
            (Some(class @ ("transform" | "online" | "direct")), None) => Expectation::Success(class.to_owned()),
            (other, None) => return Err(format!("cannot expect {other:?}")),
        };
        let usual_moment = std::env::var("WRITES").unwrap_or("held".into());
        let moment = Moment::parse(header("writes").unwrap_or(&usual_moment))?;
        let since = header("since").unwrap_or("0").parse().map_err(|_| "`since` must be a major version")?;
        let copies_since = match header("copy") {
            None => Some(0),
            Some("never") => Some(u32::MAX),
            Some(other) => other.strip_prefix("never before ").and_then(|major| major.parse().ok()),
        };
        let copies_since = copies_since.ok_or("`copy` must be `never` or `never before MAJOR`")?;
        Ok(Self { expectation, moment, since, copies_since, major: 0, may_be_refused: false, headers, sections })
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn flags(&self) -> Vec<&str> {
        self.header("flags").split_whitespace().collect()
    }

    /// Whether a change that succeeds may be of this class.
    pub fn allows_class(&self, class: &str) -> bool {
        let Expectation::Success(expected) = &self.expectation else { return false };
        class == expected || (class == "transform" && expected == "online" && self.major >= self.copies_since)
    }

    pub fn sql(&self, section: &str) -> String {
        self.sections.get(section).map_or("", String::as_str).to_owned() + "\n"
    }

    /// Whether psql is to run what the command's `--dry-run` prints.
    pub fn wants_dry_run(&self) -> bool {
        !self.header("command").is_empty() && !self.sections.contains_key("plain")
    }

    pub fn may_be_refused_whole(&self) -> bool {
        self.header("whole") == "refusable"
    }

    pub fn role(&self) -> &str {
        self.headers.get("role").map_or("postgres", String::as_str)
    }

    /// The script that a person would run by hand, which is the change itself unless the case gives another.
    pub fn plain(&self) -> String {
        let role = if self.role() == "postgres" { "NONE" } else { self.role() };
        let section = if self.sections.contains_key("plain") { "plain" } else { "change" };
        format!("SET ROLE {role};{}", self.sql(section))
    }
}

/// A misspelt or repeated name would weaken its case and go unnoticed.
fn collect<'a>(
    pairs: impl Iterator<Item = (&'a str, &'a str)>,
    known: &[&str],
) -> Result<HashMap<String, String>, String> {
    let mut values = HashMap::new();
    for (name, value) in pairs {
        if !known.contains(&name) {
            return Err(format!("`{name}` is not one of {known:?}"));
        }
        if values.insert(name.to_owned(), value.to_owned()).is_some() {
            return Err(format!("`{name}` comes twice"));
        }
    }
    Ok(values)
}

#[test]
fn a_case_that_could_pass_in_two_ways_or_never_run_is_rejected() {
    for (headers, cause) in [
        ("-- group: rows\n-- expect: transform\n-- refusal: a view", "go together"),
        ("-- group: rows\n-- expect: refusal", "go together"),
        ("-- group: rows\n-- expect: transform\n-- expect: error", "comes twice"),
        ("-- group: rows\n-- expect: transform\n-- [write]", "`write` is not one of"),
        ("-- group: row\n-- expect: transform", "`group` must be"),
    ] {
        let error = Case::parse(headers).err().unwrap();
        assert!(error.contains(cause), "{error}");
    }
}
