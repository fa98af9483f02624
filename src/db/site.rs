//! One target of a fleet, to which no connection is open until there is work for it.

use super::{Database, Settings, Target};
use crate::Result;
use crate::sql::Ident;

#[derive(Clone)]
pub(crate) struct Site {
    pub name: String,
    /// The same for all sites that share a server's capacity.
    pub server: String,
    access: Access,
}

#[derive(Clone)]
enum Access {
    /// A schema, which shares its database's pool.
    Schema(Database),
    /// The database of the site's name, beside this one.
    Beside(Database),
    /// A connection string, which may hold a password.
    Address(String),
}

impl Site {
    pub fn schema(db: &Database, schema: &Ident) -> Self {
        let access = Access::Schema(db.for_tenant(schema));
        Self { name: schema.as_str().to_owned(), server: String::new(), access }
    }

    pub fn database(beside: &Database, name: String) -> Self {
        Self { name, server: String::new(), access: Access::Beside(beside.clone()) }
    }

    /// Fails if the string cannot be honoured.
    pub fn address(name: String, string: String) -> Result<Self> {
        let server = Target::resolve(Some(&string))?.server();
        Ok(Self { name, server, access: Access::Address(string) })
    }

    /// Its database, if it is a schema.
    pub fn as_tenant(&self) -> Option<&Database> {
        match &self.access {
            Access::Schema(db) => Some(db),
            _ => None,
        }
    }

    /// Whether another site could be the same place under another name.
    pub fn may_be_alias(&self) -> bool {
        matches!(self.access, Access::Address(_))
    }

    pub async fn open(&self) -> Result<Database> {
        match &self.access {
            Access::Schema(db) => Ok(db.clone()),
            Access::Beside(db) => {
                let (target, inherited) = &db.shared.origin;
                Database::connect(target.with_database(&self.name), inherited.clone()).await
            }
            Access::Address(string) => Database::connect(Target::resolve(Some(string))?, Settings::default()).await,
        }
    }

    /// Waits until the leases of what [`open`](Self::open) gave are released.
    pub async fn close(&self, db: Database) {
        if self.as_tenant().is_none() {
            db.settle().await;
        }
    }
}
