//! What gives an expression its meaning, beyond the row that it reads.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::READING;
use crate::Result;
use crate::db::Session;

/// A user's function, type, cast, operator or text search object that an expression may rely on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Use {
    pub oid: u32,
    pub label: String,
    /// A digest of what it does.
    pub definition: String,
    /// Moves whenever it is replaced, even by the same definition or by another and back.
    pub version: String,
}

impl Use {
    /// All that `texts` name, and all that the definitions of those name in turn. It must run in a transaction.
    ///
    /// It goes by words, since the server records no dependencies for a function's body. So it may
    /// find too much, which can cost a copy but never a value.
    pub async fn find(session: &mut Session, texts: &[String]) -> Result<Vec<Self>> {
        if texts.is_empty() {
            return Ok(Vec::new());
        }
        session.execute(READING).await?;
        let uses = session.json(include_str!("uses.sql"), json!(texts)).await?;
        session.undo("reading").await?;
        Ok(uses)
    }

    /// The first that is not defined alike in both lists.
    pub fn first_redefined<'a>(old: &'a [Self], new: &'a [Self]) -> Option<&'a Self> {
        let is_in = |one: &Self, others: &[Self]| {
            others.iter().any(|other| other.oid == one.oid && other.definition == one.definition)
        };
        old.iter().chain(new).find(|one| !is_in(one, old) || !is_in(one, new))
    }
}
