//! A result in the one line that its target has in a fleet's table.

use pgrecast::lease::{Grant, MoveReport};
use pgrecast::{Error, FolderStatus, Headroom, Migration, Outcome, Plan, State, Status, Undo};
use serde::Serialize;

use super::render;
use super::review::Finding;

/// What a command has to say of one target. Targets are grouped by the fields that are serialized.
#[derive(Default, Serialize)]
pub(super) struct Collected {
    pub result: serde_json::Value,
    pub errors: Vec<Error>,
    pub status: u8,
    #[serde(skip)]
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub in_words: String,
    #[serde(skip)]
    pub brief: String,
    #[serde(skip)]
    pub notes: Vec<String>,
    #[serde(skip)]
    pub is_under_way: bool,
}

impl Collected {
    pub fn keep<T: Serialize + Brief + ?Sized>(&mut self, result: &T, in_words: String) {
        self.result = serde_json::json!(result);
        self.brief = result.brief().unwrap_or_else(|| in_words.lines().next().unwrap_or_default().to_owned());
        (self.in_words, self.notes, self.is_under_way) = (in_words, result.notes(), result.is_under_way());
    }

    pub fn of<T: Serialize + Brief + ?Sized>(result: &T, in_words: fn(&T) -> String) -> Self {
        let mut collected = Self::default();
        collected.keep(result, in_words(result));
        collected
    }
}

/// Old tables that are only kept in step are not worth watching.
pub(super) fn is_under_way(status: &Status) -> bool {
    !(status.state.is_finished() || (status.is_kept() && status.state == State::Ready))
}

pub(super) trait Brief {
    /// `None` leaves it to the first line of the result in words.
    fn brief(&self) -> Option<String> {
        None
    }

    /// What a person should read beside the table.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }

    fn is_under_way(&self) -> bool {
        false
    }
}

impl Brief for [Outcome] {
    fn brief(&self) -> Option<String> {
        let last = self.iter().find(|outcome| outcome.state != State::Completed).or(self.last())?;
        Some(last.state.to_string())
    }

    fn notes(&self) -> Vec<String> {
        self.iter().flat_map(|outcome| outcome.notes.clone()).collect()
    }
}

impl Brief for [Plan] {
    fn brief(&self) -> Option<String> {
        (!self.is_empty()).then(|| render::some_of(self.iter().filter(|plan| !plan.continues).map(|plan| &plan.class)))
    }
}

impl Brief for [Migration] {
    fn brief(&self) -> Option<String> {
        match self {
            [] => None,
            [only] => Some(only.name.clone()),
            [first, .., last] => Some(format!("{} files, {} to {}", self.len(), first.name, last.name)),
        }
    }

    fn notes(&self) -> Vec<String> {
        self.iter().flat_map(|migration| migration.outcomes.notes()).collect()
    }
}

impl Brief for FolderStatus {
    fn brief(&self) -> Option<String> {
        let (applied, pending) = render::applied_and_pending(self);
        Some(format!("{applied} applied, {pending} pending"))
    }
}

impl Brief for Status {
    fn brief(&self) -> Option<String> {
        let error = self.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        Some(render::progress_line(self) + &error)
    }
}

impl Brief for [Status] {
    /// Those that are unfinished, or else the newest.
    fn brief(&self) -> Option<String> {
        let unfinished: Vec<String> =
            self.iter().filter(|status| !status.state.is_finished()).filter_map(Brief::brief).collect();
        if unfinished.is_empty() { self.last()?.brief() } else { Some(unfinished.join("; ")) }
    }

    fn is_under_way(&self) -> bool {
        self.iter().any(is_under_way)
    }
}

impl Brief for [Headroom] {
    fn brief(&self) -> Option<String> {
        let fullest =
            self.first().and_then(|column| Some(format!("{} has used {:.1}%", column.key(), column.used_percent?)));
        Some(fullest.unwrap_or_else(|| "no key is in use".to_owned()))
    }
}

impl Brief for Undo {}
impl Brief for Option<String> {}
impl Brief for serde_json::Value {}
impl Brief for [Grant] {}
impl Brief for MoveReport {}
impl Brief for bool {}
