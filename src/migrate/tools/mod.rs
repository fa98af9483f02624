//! The tools whose folders pgrecast runs. Each says how it reads files and keeps its history; none talks to a server.

mod dbmate;
mod diesel;
mod drizzle;
mod flyway;
mod format;
mod golang_migrate;
mod goose;
mod prisma;
mod refinery;
mod sqlx;
pub(super) mod tool;

pub(super) use format::{Barrier, Format, Setup, Table};
pub use tool::Tool;

use super::config::variable;
use super::listing::Listing;
use crate::Result;

impl Tool {
    /// The tool, with the settings that the folder's project gives it.
    pub(super) fn format(self, listing: &Listing) -> Result<Box<dyn Format>> {
        Ok(match self {
            Self::Refinery => Box::new(refinery::Refinery::new(listing)?),
            Self::Sqlx => Box::new(sqlx::Sqlx { config: listing.sqlx_config()?.migrate }),
            Self::Flyway => Box::new(flyway::Flyway { settings: flyway::Settings::of_folder(listing)? }),
            Self::GolangMigrate => Box::new(golang_migrate::GolangMigrate::new(listing)?),
            Self::Goose => Box::new(goose::Goose { table: variable("GOOSE_TABLE")? }),
            Self::Dbmate => Box::new(dbmate::Dbmate::new()?),
            Self::Diesel => Box::new(diesel::Diesel),
            Self::Drizzle => Box::new(drizzle::Drizzle { is_history_named: listing.is_history_named }),
            Self::Prisma => Box::new(prisma::Prisma::new(listing)?),
        })
    }
}
