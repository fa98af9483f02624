//! Shows a change's progress: a bar on a terminal, and plain lines elsewhere.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use pgrecast::{State, Status};
use uuid::Uuid;

use super::process::say;
use super::render;

/// How often a line is repeated while the state stays the same.
const REMINDER: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Progress(Arc<Mutex<Display>>);

#[derive(Default)]
struct Display {
    wants_bar: bool,
    bar: Option<ProgressBar>,
    /// The changes that it has shown.
    shown: BTreeSet<Uuid>,
    /// The last status, and when a line was last written.
    last: Option<(Status, Instant)>,
}

impl Progress {
    pub fn new(may_draw: bool) -> Self {
        let wants_bar = may_draw && std::io::stderr().is_terminal();
        Self(Arc::new(Mutex::new(Display { wants_bar, ..Display::default() })))
    }

    pub fn show(&self, status: &Status) {
        let mut display = self.0.lock();
        display.shown.insert(status.id);
        let is_same = |last: &Status| {
            (last.id, &last.state, last.waiting_for.is_some())
                == (status.id, &status.state, status.waiting_for.is_some())
        };
        let written =
            display.last.take().filter(|(last, at)| is_same(last) && at.elapsed() < REMINDER).map(|(_, at)| at);
        if display.wants_bar {
            // `wide_msg` would cut the text at the terminal's edge, where `msg` wraps.
            let style = ProgressStyle::with_template("{bar:24} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = display.bar.get_or_insert_with(|| ProgressBar::new(100).with_style(style));
            bar.set_position(status.progress as u64);
            bar.set_message(render::progress(status).join("\n"));
        } else if written.is_none() {
            tracing::info!("{}", render::dated_line(status));
        }
        display.last = Some((status.clone(), written.unwrap_or_else(Instant::now)));
    }

    pub fn changes(&self) -> Vec<Uuid> {
        self.0.lock().shown.iter().copied().collect()
    }

    pub fn clear(&self) {
        self.0.lock().bar.take().inspect(|bar| bar.finish_and_clear());
    }

    /// Tells a person who has pressed Ctrl-C what is left behind.
    pub fn interrupted(&self) {
        self.clear();
        let Some((Status { id, kind, table_name, state, ending, .. }, _)) =
            self.0.lock().last.take().filter(|(last, _)| !last.state.is_finished())
        else {
            return say("Interrupted. `pgrecast status` shows whether a change is unfinished.");
        };
        if ending.is_some() {
            return say(&format!(
                "Interrupted while {kind} {id} was being cleaned up. `pgrecast cancel {id}` finishes that."
            ));
        }
        if state == State::Validating {
            return say(&format!(
                "Interrupted after {kind} {id} had taken effect. The same command or `pgrecast resume {id}` finishes it."
            ));
        }
        let capture = if kind == "transform" && state != State::Pending {
            format!(" A trigger is still capturing the writes to {table_name}.")
        } else {
            String::new()
        };
        let end = if kind == "batch" { "To stop it where it is" } else { "To undo it" };
        let again = if state == State::Paused { "" } else { "the same command again or " };
        say(&format!(
            "Interrupted while {kind} {id} was {state}.{capture}\n\
             To carry on, run {again}`pgrecast resume {id}`.\n\
             {end}, run `pgrecast cancel {id}`."
        ));
    }
}
