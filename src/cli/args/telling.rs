//! The flags that say who is told of events.

use std::time::Duration;

use clap::Args;
use humantime::parse_duration;
use pgrecast::hook::Hook;

#[derive(Args)]
#[command(next_help_heading = "Being told")]
pub struct Telling {
    /// Run this shell command for each event, with one line of JSON on its input
    #[arg(long, global = true, value_name = "COMMAND")]
    on_event: Option<String>,
    /// How long a change may wait before it counts as stuck
    #[arg(long, global = true, default_value = "10m", value_parser = parse_duration, value_name = "TIME")]
    pub stuck_after: Duration,
}

impl Telling {
    pub fn hook(&self) -> Option<Hook> {
        self.on_event.clone().map(|command| Hook::new(command, self.stuck_after))
    }
}
