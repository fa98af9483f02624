//! What a command works with, and where its results go.

use parking_lot::Mutex;
use pgrecast::{Client, Error, Result};
use serde::Serialize;

use super::args::{Arguments, Format};
use super::brief::{Brief, Collected};
use super::process::{DONE, as_json, print, report, status_of};
use super::progress::Progress;

pub(super) struct Context<'a> {
    pub client: &'a Client,
    pub arguments: &'a Arguments,
    pub progress: &'a Progress,
    /// In a fleet, takes what would else be printed.
    pub collected: Option<&'a Mutex<Collected>>,
}

impl Context<'_> {
    /// Prints a result, as JSON or in words.
    pub fn show<T: Serialize + Brief + ?Sized>(&self, result: &T, in_words: impl Fn(&T) -> String) -> Result<u8> {
        if let Some(collected) = self.collected {
            collected.lock().keep(result, in_words(result));
            return Ok(DONE);
        }
        self.progress.clear();
        let text = if self.arguments.format()? == Format::Json { as_json(result)? } else { in_words(result) };
        print(&text).map(|()| DONE)
    }

    /// Prints an error that is part of a result, and returns its exit status.
    pub fn report(&self, error: &Error) -> u8 {
        let Some(collected) = self.collected else { return report(error, self.arguments.log_format) };
        collected.lock().errors.push(error.clone());
        status_of(error)
    }
}
