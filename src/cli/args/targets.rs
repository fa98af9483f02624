//! The flags that name many targets.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Many targets")]
pub struct Targets {
    /// Work on each schema whose name matches, as in 'tenant_*'
    #[arg(long, global = true, value_name = "GLOB")]
    pub schemas: Option<String>,
    /// Work on each database of the server whose name matches
    #[arg(long, global = true, value_name = "GLOB")]
    pub databases: Option<String>,
    /// Work on each database in this file, which has a name and a URL on each line
    #[arg(id = "targets", long = "targets", global = true, value_name = "FILE")]
    pub list: Option<PathBuf>,
    /// How many targets of one server to work on at once [default: 4]
    #[arg(long, global = true, value_name = "N")]
    pub parallel: Option<NonZeroUsize>,
    /// Do this many targets first, and no other unless all of them succeed
    #[arg(long, global = true, value_name = "N")]
    pub canary: Option<usize>,
    /// Go on with the other targets when one fails
    #[arg(long, global = true)]
    pub keep_going: bool,
}
