//! Finds what expressions rely on.

use serde::de::DeserializeOwned;
use serde_json::json;

use super::read;
use crate::Result;
use crate::db::Session;
use crate::model::{Use, schemas};

const DESCRIBED: &str = "
    SELECT jsonb_build_object('oid', oid::bigint, 'label', pg_describe_object(catalog, oid, 0), 'version', concat(version),
                              'definition', encode(sha256(convert_to(concat(definition), getdatabaseencoding())), 'hex'))
    FROM used WHERE oid IS NOT NULL ORDER BY oid";

/// The server's functions that tell one session from another, whatever role and settings it takes on.
const SESSION_READERS: &str = r"
    SELECT to_jsonb(word) FROM used, substring(lower(definition) FROM
        '\m(current_setting|show(?=\s)|pg_settings|pg_show_all_settings|session_user|system_user|current_query|currval|lastval|pg_backend_pid|inet_client_(?:addr|port))\M') word
    WHERE word IS NOT NULL LIMIT 1";

impl Use {
    /// All that `texts` name, and all that the definitions of those name in turn. It must run in a transaction.
    ///
    /// It goes by words, since the server records no dependencies for a function's body. So it may
    /// find too much, which can cost a copy but never a value.
    pub async fn find(session: &mut Session, texts: &[String]) -> Result<Vec<Self>> {
        search(session, texts, (DESCRIBED, Among::Real)).await
    }

    /// A function by which `texts` could give another result in another session.
    pub async fn find_session_reader(session: &mut Session, texts: &[String]) -> Result<Option<String>> {
        session.execute("BEGIN").await?;
        let mut found = search(session, texts, (SESSION_READERS, Among::Real)).await?;
        session.rollback().await?;
        Ok(found.pop())
    }
}

/// Where objects are looked for.
#[derive(PartialEq)]
pub(super) enum Among {
    Real,
    /// Also among those that a rehearsal has made, which a transaction's new functions are.
    Rehearsed,
}

pub(super) async fn search<T: DeserializeOwned>(
    session: &mut Session,
    texts: &[String],
    (select, among): (&str, Among),
) -> Result<Vec<T>> {
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    let uses = include_str!("uses.sql").replace("@ALSO@", if among == Among::Real { "|@REHEARSAL@" } else { "" });
    read(session, &(schemas::expand(&uses) + select), json!(texts)).await
}
