//! The names of the tools.

use std::str::FromStr;

use serde::Serialize;
use strum::IntoEnumIterator;

use crate::sql::{self, Profile};
use crate::{Error, Result};

/// A migration tool whose folders pgrecast runs. It parses from, and displays as, its name in lower case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Tool {
    /// `V1__name.sql`
    Refinery,
    /// `20240101_name.sql` or `20240101_name.up.sql`
    Sqlx,
    /// `V1.2__name.sql` and `R__name.sql`
    Flyway,
    /// `1_name.up.sql`
    GolangMigrate,
    /// `1_name.sql`, with `-- +goose Up`
    Goose,
    /// `20240101_name.sql`, with `-- migrate:up`
    Dbmate,
    /// `2024-01-01-000000_name/up.sql`
    Diesel,
    /// `20240101_name/migration.sql`
    Prisma,
    /// `0000_name.sql`, listed in `meta/_journal.json`
    Drizzle,
}

impl Tool {
    pub(in crate::migrate) fn profile(self) -> &'static Profile {
        match self {
            Self::Refinery => &sql::REFINERY,
            Self::Sqlx => &sql::SQLX,
            Self::Flyway => &sql::FLYWAY,
            Self::GolangMigrate => &sql::GOLANG_MIGRATE,
            Self::Goose => &sql::GOOSE,
            Self::Dbmate => &sql::DBMATE,
            Self::Diesel => &sql::DIESEL,
            Self::Drizzle => &sql::DRIZZLE,
            Self::Prisma => &sql::PRISMA,
        }
    }

    pub(in crate::migrate) fn of(profile: &Profile) -> Option<Self> {
        Self::iter().find(|tool| tool.profile() == profile)
    }
}

impl FromStr for Tool {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::iter().find(|tool| tool.profile().name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::usage(format!("cannot run the folders of {name}"))
                .with_hint(format!("The tools are {}.", sql::list(Self::iter())))
        })
    }
}
