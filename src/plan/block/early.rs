//! Finds who would notice that an object which a copy needs is made under a working name, and before the swap.

use crate::Result;
use crate::db::Session;
use crate::schema::preconditions::{event_triggers, reader_of_new_tables};
use crate::sql::list;

use super::stop::{Attempt, Stop};
use crate::sql::{Statement, Subject};

/// How many rows this transaction has written. An object's dependencies differ with its schema, and are left out.
const WRITES: &str = "
    SELECT coalesce(sum(n_tup_ins + n_tup_upd + n_tup_del), 0)::bigint FROM pg_stat_xact_all_tables
    WHERE relid NOT IN ('pg_depend'::regclass, 'pg_shdepend'::regclass) AND schemaname <> 'pg_toast'";

/// Fails if a logical reader would get the rows that `insert` gives a new table.
pub(super) async fn check_readers(session: &mut Session, insert: &Statement) -> Attempt<()> {
    match reader_of_new_tables(session).await? {
        Some(reader) => {
            Err(Stop::at(insert, format!("fills a table that the copy needs first, and {reader} would miss its rows")))
        }
        None => Ok(()),
    }
}

/// Fails if the event triggers treat the object in another way under its working name than under its real one.
/// `real` and `aside` are the statement with each name. Only running a trigger tells what it does.
pub(super) async fn check_event_triggers(
    session: &mut Session,
    (statement, made): (&Statement, &Subject),
    (real, aside): (&str, &str),
) -> Attempt<()> {
    let triggers = event_triggers(session, Some(&format!("CREATE {}", made.kind))).await?;
    if triggers.is_empty() || writes_of(session, real).await? == writes_of(session, aside).await? {
        return Ok(());
    }
    let cause = format!("makes an object that the copy needs first, out of sight of event trigger {}", list(triggers));
    Err(Stop::at(statement, cause))
}

/// How many rows the statement and its event triggers write, unless it fails. It is undone.
async fn writes_of(session: &mut Session, sql: &str) -> Result<Option<i64>> {
    session.execute("SAVEPOINT trial").await?;
    let before: i64 = session.scalar(WRITES).await?;
    let writes = match session.execute(sql).await {
        Ok(_) => Some(session.scalar::<i64>(WRITES).await? - before),
        Err(error) if error.is_transient() => return Err(error),
        Err(_) => None,
    };
    session.undo("trial").await.map(|()| writes)
}
