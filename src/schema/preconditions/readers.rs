//! The logical readers of a database. They are sent the rows that a statement writes, and none that a copy converts.

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::Definition;
use crate::sql::list;

/// Each slot that reads every table, with its plugin. These two plugins send only the tables that a list names.
pub(crate) async fn unfiltered_slots(session: &mut Session) -> Result<Vec<(String, String)>> {
    const SQL: &str = "
        SELECT jsonb_build_array(slot_name, plugin) FROM pg_replication_slots
        WHERE database = current_database() AND NOT $1 ? plugin::text ORDER BY slot_name";
    session.json(SQL, json!(["pgoutput", "pglogical_output"])).await
}

/// A slot or a publication that may take in a table as soon as it is made. An event trigger can add one to any list.
pub(crate) async fn reader_of_new_tables(session: &mut Session) -> Result<Option<String>> {
    const SQL: &str = "
        WITH triggers (exist) AS (SELECT EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled <> 'D'))
        SELECT to_jsonb('publication ' || pubname) FROM pg_publication p, triggers
        WHERE exist OR puballtables
           OR EXISTS (SELECT FROM pg_depend WHERE classid = to_regclass('pg_publication_namespace') AND refobjid = p.oid)
        UNION ALL
        SELECT to_jsonb('logical slot ' || slot_name) FROM pg_replication_slots, triggers
        WHERE exist AND database = current_database() AND plugin = $1 #>> '{}'";
    match unfiltered_slots(session).await?.pop() {
        Some((slot, _)) => Ok(Some(format!("logical slot {slot}"))),
        None => Ok(session.json(SQL, json!("pglogical_output")).await?.pop()),
    }
}

/// The note for a transform that gives the rows of published tables new values or types.
pub(crate) async fn unsent_conversion(session: &mut Session, source: &Definition) -> Result<Option<String>> {
    const PUBLICATIONS: &str = "
        SELECT DISTINCT to_jsonb('publication ' || pubname) FROM pg_publication_tables
        WHERE $1 @> jsonb_build_array(jsonb_build_object('schema', schemaname, 'name', tablename))";
    let tables: Vec<_> = source.tables.iter().map(|table| &table.name).collect();
    let mut readers: Vec<String> = session.json(PUBLICATIONS, json!(tables)).await?;
    readers.extend(unfiltered_slots(session).await?.into_iter().map(|(slot, _)| format!("logical slot {slot}")));
    Ok((!readers.is_empty()).then(|| {
        format!(
            "The conversion does not reach the subscribers of {}, just as after plain DDL. \
             They keep the old values of the existing rows, so make the same change there.",
            list(readers)
        )
    }))
}
