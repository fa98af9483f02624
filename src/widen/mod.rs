//! Finds all that must change when an integer key is widened, and the keys that will need it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use squawk_syntax::quote::quote_ident;
use uuid::Uuid;

use crate::db::{Database, Session};
use crate::error::SqlState;
use crate::model::schemas;
use crate::registry;
use crate::sql::{Ident, Name, Path, list, name_parts};
use crate::{Error, Result};

/// How much of an integer column's range is used up.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Headroom {
    /// Its table, with the schema.
    pub table: String,
    /// Its name.
    pub column: String,
    /// Its type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The key that it refers to, if it is listed for being narrower than that.
    pub references: Option<String>,
    /// The sequence that feeds it, or that feeds its key.
    pub sequence: Option<String>,
    /// The sequence's last value. `None` if it is unused or hidden.
    pub last_value: Option<i64>,
    /// Whether this role may not read the sequence.
    pub hidden: bool,
    /// The value at which the column or the sequence runs out, whichever does so first.
    pub limit: i64,
    /// From 0 to 100, or more for a reference that its key has already outgrown.
    pub used_percent: Option<f64>,
}

impl Headroom {
    /// As [`Client::widen`](crate::Client::widen) takes it.
    pub fn key(&self) -> String {
        format!("{}.{}", self.table, quote_ident(&self.column))
    }
}

pub(crate) async fn headroom(db: &Database) -> Result<Vec<Headroom>> {
    db.session().await?.json(include_str!("headroom.sql"), json!(schemas::any())).await
}

pub(crate) struct Widening {
    /// The statements, of which there may be none.
    pub sql: String,
    /// A transform of the table that has swapped, and has yet to clean up.
    pub unfinished: Option<Uuid>,
    /// What it leaves narrow, and probably should not, each as a sentence.
    pub misses: Vec<String>,
}

/// A table with its columns that are too narrow, or a sequence that is.
#[derive(Deserialize)]
struct Narrow {
    relation: Name,
    columns: Option<Vec<Ident>>,
    /// Whether the sequence stops at a narrower type's limit.
    is_capped: bool,
    /// Why a new type would not be enough for the column, as the rest of a sentence.
    obstacle: Option<String>,
}

pub(crate) async fn find(db: &Database, columns: &[&str], to: &str) -> Result<Widening> {
    let to = match to.trim().to_lowercase().as_str() {
        "bigint" | "int8" => "bigint",
        "integer" | "int" | "int4" => "integer",
        _ => {
            return Err(Error::usage("a key can be widened to integer or to bigint")
                .with_hint("For another type, use apply --together."));
        }
    };
    let (mut session, mut keys) = (db.session().await?, Vec::new());
    for column in columns {
        keys.push(find_key(&mut session, column).await?);
    }
    let input = json!({"keys": keys, "to": to});
    let query = |sql: &str| schemas::expand(&sql.replace("@REACHED@", include_str!("reached.sql")));
    let narrow: Vec<Narrow> = session.json(&query(include_str!("narrow.sql")), input.clone()).await?;
    refuse_obstacles(&narrow)?;
    let statement = |Narrow { relation, columns, is_capped, .. }: Narrow| match columns {
        Some(columns) => {
            let actions =
                columns.iter().map(|column| format!("ALTER COLUMN {} TYPE {to}", quote_ident(column.as_str())));
            format!("ALTER TABLE {} {};\n", relation.plain(), list(actions))
        }
        None => {
            format!("ALTER SEQUENCE {} AS {to}{};\n", relation.plain(), if is_capped { " NO MAXVALUE" } else { "" })
        }
    };
    let sql = narrow.into_iter().map(statement).collect();
    let claimants = registry::claimants(db.pool(), &keys.iter().map(|key| key.table).collect::<Vec<_>>()).await?;
    let unfinished = claimants.iter().find(|other| other.ours && other.state.has_taken_effect()).map(|other| other.id);
    Ok(Widening { sql, unfinished, misses: session.json(&query(include_str!("misses.sql")), input).await? })
}

#[derive(Serialize)]
struct Key {
    table: u32,
    column: Ident,
}

async fn find_key(session: &mut Session, column: &str) -> Result<Key> {
    let (table, column) =
        parse_column(column).ok_or_else(|| Error::usage("name the column as TABLE.COLUMN or SCHEMA.TABLE.COLUMN"))?;
    let Some(table) = session.resolve_one(&table).await?.filter(|relation| relation.is_table()) else {
        return Err(Error::failed(format!("table {table} does not exist")).with_sqlstate(SqlState::UndefinedTable));
    };
    let kind = "SELECT to_jsonb(atttypid::regtype) FROM pg_attribute WHERE attrelid = ($1 ->> 'table')::oid AND attname = $1 ->> 'column'";
    match session.json::<String>(kind, json!({"table": table.oid, "column": column})).await?.pop().as_deref() {
        Some("smallint" | "integer" | "bigint") => Ok(Key { table: table.oid, column }),
        Some(other) => Err(Error::refused(format!("cannot widen column {column}, which is of type {other}"))
            .with_hint("widen takes smallint, integer and bigint. Change any other type with `apply --together`.")),
        None => Err(Error::failed(format!("column {column} of {} does not exist", table.name.plain()))
            .with_sqlstate(SqlState::UndefinedColumn)),
    }
}

fn refuse_obstacles(narrow: &[Narrow]) -> Result<()> {
    let sentence = |Narrow { relation, columns, obstacle, .. }: &Narrow| {
        Some(format!("Column {} of {} {}.", list(columns.as_ref()?), relation.plain(), obstacle.as_ref()?))
    };
    let sentences: Vec<String> = narrow.iter().filter_map(sentence).collect();
    if sentences.is_empty() {
        return Ok(());
    }
    Err(Error::refused("cannot widen all that would overflow")
        .with_detail(sentences.join("\n"))
        .with_hint("Take the cast out of the default, or give the column a wider domain or type with `apply`, first."))
}

fn parse_column(text: &str) -> Option<(Path, Ident)> {
    match name_parts(text).as_slice() {
        [schema @ .., table, column] if schema.len() <= 1 => {
            Some((Path { schema: schema.first().cloned(), name: table.clone() }, column.clone()))
        }
        _ => None,
    }
}
