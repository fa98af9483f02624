//! The arguments of `run`.

use std::ffi::OsString;
use std::time::Duration;

use clap::Args;
use humantime::parse_duration;
use pgrecast::Options;

use super::review::Review;
use super::tuning::Tuning;

#[derive(Args)]
pub struct Run {
    /// Take the pending migrations through a clone alone, and print their plans
    #[arg(long)]
    pub dry_run: bool,
    /// A server on which to make the clone [default: the same one, or else a throwaway local one]
    #[arg(long, value_name = "URL")]
    pub scratch_url: Option<String>,
    /// Keep the old tables of each transform in step for this long, so that `revert` can go back to them
    #[arg(long, value_parser = parse_duration, value_name = "TIME")]
    keep_old: Option<Duration>,
    /// The framework's own command
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    pub review: Review,
}

impl Run {
    pub fn options(&self) -> Options {
        self.keep_old.into_iter().fold(self.review.denied.apply(self.tuning.options()), Options::keep_old)
    }
}
