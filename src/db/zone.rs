//! Time zones, of which only the server has the list.

use super::Database;
use crate::error::{SqlClass, SqlState};
use crate::{Error, Result};

impl Database {
    /// Fails with a usage error if the server does not know the zone.
    pub async fn check_zone(&self, zone: &str) -> Result<()> {
        let query = sqlx::query("SELECT pg_catalog.now() AT TIME ZONE $1::text").bind(zone);
        match query.execute(self.pool()).await.map_err(Error::from) {
            Err(error) if error.class() == Some(SqlClass::Data) => {
                Err(Error::usage(format!("the cutover window's time zone \"{zone}\" is not recognized"))
                    .with_sqlstate(SqlState::InvalidParameterValue)
                    .with_hint("Use a name from pg_timezone_names, such as Europe/Berlin."))
            }
            result => result.map(drop),
        }
    }
}
