//! Turns a request to partition a table into one transform.

mod bounds;
pub(crate) mod upkeep;

use serde::Deserialize;
use serde_json::json;

use crate::db::Database;
use crate::error::SqlState;
use crate::model::{Layout, Options};
use crate::plan::{Sizes, Strategy, plan_change};
use crate::sql::{Ident, name_parts};
use crate::{Error, Result, swap};
use bounds::{Method, Subject};
pub use upkeep::Upkeep;

/// How a table is to be partitioned. A column is named as in SQL.
#[derive(Debug, Clone)]
#[must_use]
pub struct Partitioning {
    column: String,
    method: Method,
    extends_keys: bool,
}

impl Partitioning {
    /// One partition for each `day`, `week`, `month`, `quarter` or `year`, or for each so many values of a number.
    pub fn range(column: impl Into<String>, every: impl Into<String>) -> Self {
        Self::new(column, Method::Range(every.into().trim().to_lowercase()))
    }

    setters! {
        /// Adds the column to each unique key that lacks it, instead of refusing. Such a key is then weaker.
        pub fn extend_key(extend: bool) => extends_keys = extend;
    }

    /// This many partitions, by the column's hash.
    pub fn hash(column: impl Into<String>, partitions: u32) -> Self {
        Self::new(column, Method::Hash(partitions))
    }

    /// One partition for each value that the column has.
    pub fn list(column: impl Into<String>) -> Self {
        Self::new(column, Method::List)
    }

    fn new(column: impl Into<String>, method: Method) -> Self {
        Self { column: column.into(), method, extends_keys: false }
    }
}

/// The text by which the change is known, and the options that make it.
pub(crate) struct Request {
    pub sql: String,
    pub options: Options,
}

#[derive(Deserialize)]
struct Facts {
    /// The column's type, or the base type of its domain.
    type_name: Option<String>,
    /// If the column holds numbers, what they stay below in size.
    limit: Option<String>,
    partitions: u32,
    /// The table's method and column, if it is partitioned.
    key: Option<(String, Option<Ident>)>,
}

/// Reads the rows to choose the partitions. `None` if the table is partitioned in this way already.
pub(crate) async fn request(
    db: &Database,
    table: &str,
    how: &Partitioning,
    options: &Options,
) -> Result<Option<Request>> {
    options.validate()?;
    let mut session = db.session().await?;
    let (oid, table) = session.find_table(table).await?;
    let Ok([column]) = <[Ident; 1]>::try_from(name_parts(&how.column)) else {
        return Err(Error::usage(format!("\"{}\" is not the name of one column", how.column)));
    };
    let facts = session.json::<Facts>(include_str!("facts.sql"), json!({"table": oid, "column": column})).await?.pop();
    let Some(Facts { type_name: Some(type_name), limit, partitions, key }) = facts else {
        return Err(Error::failed(format!("column {column} of {} does not exist", table.plain()))
            .with_sqlstate(SqlState::UndefinedColumn));
    };
    let method = how.method.keyword().to_owned();
    let has_other_count = matches!(how.method, Method::Hash(count) if count != partitions);
    if let Some(key) = key {
        if !has_other_count && key == (method, Some(column)) {
            return Ok(None);
        }
        return Err(Error::refused(format!("cannot partition {}, which is partitioned in another way", table.plain())));
    }
    let subject = Subject { table: &table, column: &column, type_name: &type_name, limit };
    let partitions = how.method.partitions(&mut session, &subject).await?;
    let sql = format!("ALTER TABLE {} PARTITION BY {method} ({column}){}", table.plain(), how.method.size());
    let zone = session.scalar("SELECT current_setting('TimeZone')").await?;
    let mut options = options.clone().together(true);
    options.tuning.layout = Some(Layout { table, method, column, extends_keys: how.extends_keys, partitions, zone });
    Ok(Some(Request { sql, options }))
}

/// The blocking script that has the same result.
pub(crate) async fn script(db: &Database, Request { options, .. }: &Request) -> Result<String> {
    match plan_change(&mut db.session().await?, &options.tuning, &[], Sizes::Measured).await?.strategy {
        Strategy::Transform(blueprint) => Ok(swap::by_hand(*blueprint)),
        _ => Err(Error::failed("could not plan the partitions")),
    }
}
