//! Finds what expressions rely on.

use serde_json::json;

use super::READING;
use crate::Result;
use crate::db::Session;
use crate::model::{Use, schemas};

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
        let uses = session.json(&schemas::expand(include_str!("uses.sql")), json!(texts)).await?;
        session.undo("reading").await?;
        Ok(uses)
    }
}
