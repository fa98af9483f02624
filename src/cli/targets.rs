//! Finds the database, or the fleet, that the arguments name.

use std::num::NonZeroUsize;

use pgrecast::{Client, Error, ErrorKind, Fleet, Result};

use super::args::{Arguments, Command, read_file};

impl Arguments {
    pub async fn connect(&self) -> Result<Client> {
        let client = match self.url()? {
            Some(url) => Client::connect(&url).await?,
            None => Client::from_env().await?,
        };
        Ok(client.allow_publish_all(self.allow_publish_all))
    }

    /// The URL on the command line, or else the one in the variable that `sqlx.toml` names.
    fn url(&self) -> Result<Option<String>> {
        let (None, Command::Migrate(migrate)) = (&self.database_url, &self.command) else {
            return Ok(self.database_url.clone());
        };
        let variable = migrate.folder().database_url_var()?.filter(|variable| variable != "DATABASE_URL");
        let Some(variable) = variable else { return Ok(None) };
        let url = std::env::var(&variable).ok().filter(|url| !url.trim().is_empty());
        url.map(Some).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("sqlx.toml takes the database from {variable}, which is not set"))
                .with_hint("Set it, or pass --database-url.")
        })
    }

    /// Whether the command is for a fleet. It fails if those flags do not go together, or with the command.
    pub fn names_many_targets(&self) -> Result<bool> {
        let targets = &self.targets;
        let given = [targets.schemas.is_some(), targets.databases.is_some(), targets.list.is_some()];
        let is_paced = targets.parallel.is_some() || targets.canary.is_some() || targets.keep_going;
        let fault = match (given.into_iter().filter(|&one| one).count(), &self.command) {
            (0, _) if is_paced => "--parallel, --canary and --keep-going need --schemas, --databases or --targets",
            (0, _) => return Ok(false),
            (2.., _) => "give only one of --schemas, --databases and --targets",
            (
                _,
                Command::Lock(_)
                | Command::Run(_)
                | Command::DropClone { .. }
                | Command::Demo { .. }
                | Command::Completions { .. },
            ) => "this command takes no targets",
            (_, Command::Install | Command::Uninstall | Command::Monitor(_)) if targets.schemas.is_some() => {
                "this command serves all the schemas of a database, so leave --schemas out"
            }
            _ if targets.list.is_some() && self.database_url.is_some() => {
                "--targets has its own URLs, so leave --database-url out"
            }
            _ => return Ok(true),
        };
        Err(Error::new(ErrorKind::Usage, fault))
    }

    /// The fleet, and the client that has found it.
    pub async fn fleet(&self) -> Result<(Fleet, Option<Client>)> {
        let targets = &self.targets;
        let (fleet, client) = match &targets.list {
            Some(path) => (Fleet::targets(&read_file(path)?, &path.display().to_string())?, None),
            None => {
                let client = self.connect().await?;
                let fleet = match &targets.schemas {
                    Some(pattern) => Fleet::schemas(&client, pattern).await?,
                    None => Fleet::databases(&client, targets.databases.as_deref().unwrap_or_default()).await?,
                };
                (fleet, Some(client))
            }
        };
        let fleet = targets.parallel.map(NonZeroUsize::get).into_iter().fold(fleet, Fleet::parallel);
        let fleet = fleet.canary(targets.canary.unwrap_or(0)).keep_going(targets.keep_going);
        Ok((fleet.allow_publish_all(self.allow_publish_all), client))
    }
}
