//! A quick check that nothing about some objects has changed.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::db::Session;
use crate::sql::{Literal, list};

const DIGEST: &str = include_str!("fingerprint.sql");

/// A digest of the catalog rows' versions. Any DDL moves it, even DDL that is later undone, and it
/// is cheap enough to take under a strong lock, which reading the whole definition is not.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    oids: Vec<u32>,
    digest: String,
}

impl Fingerprint {
    pub async fn take(session: &mut Session, oids: impl IntoIterator<Item = u32>) -> Result<Self> {
        let oids = Vec::from_iter(oids);
        let query = format!("SELECT to_jsonb(({}))", DIGEST.replace("$1", "(SELECT ($1 #>> '{}')::oid[])"));
        let digest = session.json(&query, format!("{{{}}}", list(&oids)).into()).await?.pop().unwrap_or_default();
        Ok(Self { oids, digest })
    }

    /// A condition for a pinned query, which is true for as long as the fingerprint holds.
    pub fn condition(&self) -> String {
        let query = DIGEST.replace("$1", &format!("'{{{}}}'", list(&self.oids)));
        format!("({query}) = {}", Literal(&self.digest))
    }
}
