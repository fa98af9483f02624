//! The arguments of `run`.

use std::ffi::OsString;

use clap::Args;

use pgrecast::Options;

use super::review::Review;
use super::tuning::{Leaving, Tuning};

#[derive(Args)]
pub struct Run {
    /// Take the pending migrations through a clone alone, and print their plans
    #[arg(long, conflicts_with_all = ["detach", "hold", "keep_old"])]
    pub dry_run: bool,
    /// A server on which to make the clone [default: the same one, or else a throwaway local one]
    #[arg(long, value_name = "URL")]
    pub scratch_url: Option<String>,
    /// The framework's own command
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub leaving: Leaving,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    pub review: Review,
}

impl Run {
    pub fn options(&self) -> Options {
        self.leaving.apply(self.review.denied.apply(self.tuning.options()))
    }
}
