//! Has a condition find the catalog as it will be after the statements that have run on a replica.

use std::collections::BTreeMap;

use serde_json::json;

use crate::Result;
use crate::db::Session;
use crate::model::schemas;
use crate::plan::script_replica::ScriptReplica;
use crate::sql::{Ident, Literal, Path, Source, list, relation_constants, splice, with_relations};

const OF_TABLE: &str = "n.nspname = r.table_schema AND c.relname = r.table_name";
const OF_PG_TABLE: &str = "n.nspname = r.schemaname AND c.relname = r.tablename";

/// The catalogs that are known, each with the condition that its row `r` is about the relation `c` in the schema `n`.
const ABOUT_RELATIONS: [(&str, &str); 13] = [
    ("information_schema.columns", OF_TABLE),
    ("information_schema.key_column_usage", OF_TABLE),
    ("information_schema.table_constraints", OF_TABLE),
    ("information_schema.tables", OF_TABLE),
    ("information_schema.views", OF_TABLE),
    ("pg_catalog.pg_attribute", "c.oid = r.attrelid"),
    (
        "pg_catalog.pg_class",
        "c.oid = coalesce((SELECT indrelid FROM pg_catalog.pg_index WHERE indexrelid = r.oid), r.oid)",
    ),
    ("pg_catalog.pg_constraint", "c.oid = r.conrelid"),
    ("pg_catalog.pg_index", "c.oid = r.indrelid"),
    ("pg_catalog.pg_indexes", OF_PG_TABLE),
    ("pg_catalog.pg_policies", OF_PG_TABLE),
    ("pg_catalog.pg_tables", OF_PG_TABLE),
    ("pg_catalog.pg_trigger", "c.oid = r.tgrelid"),
];

/// Those in which a replica has no rows of its own.
const AS_THEY_ARE: [&str; 4] = ["pg_enum", "pg_extension", "pg_namespace", "pg_roles"];

/// It gives `None` for a condition that reads anything else.
pub(super) async fn as_it_will_be(
    session: &mut Session,
    replica: &ScriptReplica,
    condition: &str,
) -> Result<Option<String>> {
    let mut constants = Vec::new();
    for (path, span) in relation_constants(condition) {
        match replica.find(session, &path).await? {
            Some(found) if replica.stands_for_nothing().contains(&found.table_oid) => return Ok(None),
            Some(found) => constants.push((span, Literal(&found.name.to_string()).to_string())),
            None => constants.push((span, "'\"recast_nowhere\"'".to_owned())),
        }
    }
    let (condition, mut views) = (splice(condition, constants), BTreeMap::new());
    for path in Source::new(&condition).relations() {
        views.insert(path.clone(), view(session, replica, &path).await?);
    }
    Ok(with_relations(&condition, |path| views.get(path)?.clone()))
}

/// The catalog's rows about the replica's relations, under the real names, and about those that have no copy there.
async fn view(session: &mut Session, replica: &ScriptReplica, path: &Path) -> Result<Option<String>> {
    const COLUMNS: &str = "SELECT to_jsonb(attname) FROM pg_attribute WHERE attrelid = ($1 #>> '{}')::regclass AND attnum > 0 ORDER BY attnum";
    let name = format!("{}.{}", path.schema.as_ref().map_or("pg_catalog", Ident::as_str), path.name.as_str());
    let own = list(replica.renamer().scratch_schemas().iter().map(|schema| Literal(schema.as_str())));
    let is_shown =
        schemas::expand(&format!("(n.nspname !~ '^(@ANY@|@REHEARSAL@)' OR n.nspname = ANY (ARRAY[{own}]::name[]))"));
    let rows = match ABOUT_RELATIONS.iter().find(|(known, _)| *known == name) {
        Some((_, is_about)) => format!(
            "EXISTS (SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
                     WHERE {is_about} AND {is_shown} AND c.oid <> ALL ('{{{}}}'::oid[])) {}",
            list(replica.stands_for_nothing()),
            if path.name.as_str() == "pg_constraint" { "OR r.conrelid = 0" } else { "" }
        ),
        None if name == "pg_catalog.pg_type" => {
            format!("EXISTS (SELECT FROM pg_catalog.pg_namespace n WHERE n.oid = r.typnamespace AND {is_shown})")
        }
        None if AS_THEY_ARE.iter().any(|known| name == format!("pg_catalog.{known}")) => "true".to_owned(),
        None => return Ok(None),
    };
    let real = |column: &Ident| {
        let spell: fn(&Ident) -> String = match column.as_str() {
            "connamespace" | "relnamespace" | "typnamespace" => {
                |schema| format!("to_regnamespace({})::oid", Literal(&schema.to_string()))
            }
            "constraint_schema" | "schemaname" | "table_schema" => |schema| Literal(schema.as_str()).to_string(),
            _ => return column.to_string(),
        };
        let cases =
            replica.renamer().schemas().map(|(real, scratch)| format!("WHEN {} THEN {} ", spell(scratch), spell(real)));
        format!("CASE {column} {} ELSE {column} END AS {column}", cases.collect::<String>())
    };
    let columns: Vec<Ident> = session.json(COLUMNS, json!(name)).await?;
    Ok(Some(format!("SELECT {} FROM {name} r WHERE {rows}", list(columns.iter().map(real)))))
}
