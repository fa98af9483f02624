//! The flags that name many targets.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use pgrecast::{Client, Error, ErrorKind, Fleet, Result};

use crate::cli::args::{Arguments, Command, read_file};
use crate::cli::connect;

#[derive(Args)]
#[command(next_help_heading = "Many targets")]
pub struct Targets {
    /// Work on each schema whose name matches, as in 'tenant_*'
    #[arg(long, global = true, value_name = "GLOB")]
    schemas: Option<String>,
    /// Work on each database of the server whose name matches
    #[arg(long, global = true, value_name = "GLOB")]
    databases: Option<String>,
    /// Work on each database in this file, which has a name and a URL on each line
    #[arg(id = "targets", long = "targets", global = true, value_name = "FILE")]
    list: Option<PathBuf>,
    /// How many targets of one server to work on at once [default: 4]
    #[arg(long, global = true, value_name = "N")]
    parallel: Option<NonZeroUsize>,
    /// Do this many targets first, and no other unless all of them succeed
    #[arg(long, global = true, value_name = "N")]
    canary: Option<usize>,
    /// Go on with the other targets when one fails
    #[arg(long, global = true)]
    keep_going: bool,
}

impl Targets {
    /// Fails if the flags do not go together, or with the command.
    pub fn are_given(&self, arguments: &Arguments) -> Result<bool> {
        let given = [self.schemas.is_some(), self.databases.is_some(), self.list.is_some()];
        let is_paced = self.parallel.is_some() || self.canary.is_some() || self.keep_going;
        let fault = match (given.into_iter().filter(|&one| one).count(), &arguments.command) {
            (0, _) if is_paced => "--parallel, --canary and --keep-going need --schemas, --databases or --targets",
            (0, _) => return Ok(false),
            (2.., _) => "give only one of --schemas, --databases and --targets",
            (_, Command::Lock(_) | Command::Demo { .. } | Command::Completions { .. }) => {
                "this command takes no targets"
            }
            (_, Command::Install | Command::Uninstall | Command::Monitor(_)) if self.schemas.is_some() => {
                "this command serves all the schemas of a database, so leave --schemas out"
            }
            _ if self.list.is_some() && arguments.database_url.is_some() => {
                "--targets has its own URLs, so leave --database-url out"
            }
            _ => return Ok(true),
        };
        Err(Error::new(ErrorKind::Usage, fault))
    }

    /// The fleet, and the client that has found it.
    pub(super) async fn find(&self, arguments: &Arguments) -> Result<(Fleet, Option<Client>)> {
        let (fleet, client) = match &self.list {
            Some(path) => (Fleet::targets(&read_file(path)?, &path.display().to_string())?, None),
            None => {
                let client = connect(arguments).await?;
                let fleet = match &self.schemas {
                    Some(pattern) => Fleet::schemas(&client, pattern).await?,
                    None => Fleet::databases(&client, self.databases.as_deref().unwrap_or_default()).await?,
                };
                (fleet, Some(client))
            }
        };
        let fleet = self.parallel.map(NonZeroUsize::get).into_iter().fold(fleet, Fleet::parallel);
        let fleet = fleet.canary(self.canary.unwrap_or(0)).keep_going(self.keep_going);
        Ok((fleet.allow_publish_all(arguments.allow_publish_all), client))
    }
}
