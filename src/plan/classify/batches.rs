//! Plans an UPDATE, a DELETE or an `INSERT … SELECT` as batches, unless that would change its meaning.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use crate::db::{Relation, Session, catalog};
use crate::model::{Batches, Cursor, Filled, Obstacle, schemas};
use crate::plan::access::Access;
use crate::plan::planned::{Planned, Strategy};
use crate::plan::resolved::Resolved;
use crate::sql::{
    Ident, Literal, Name, RowQuery, RowWrite, Source, Statement, Verb, clock_readings, constants, splice,
};
use crate::{Error, Result};

const REASON: &str = "cannot run in batches";
const AT_ONCE: &str = "Run it without batches.";
const NOT_BY_ROWS: &str = "does not take the rows of its first table one by one, as a SELECT with no DISTINCT, grouping, aggregate, window, order, limit or union does";
const NOT_ATOMIC: &str =
    "It is not atomic: each batch commits by itself, and stays if a later one fails or is cancelled.";
const MEANWHILE: &str = "Each row is taken as it is when its batch comes. Rows that are written behind that point, \
    or past the greatest key at the start, are left alone. A trigger follows the rows whose keys change.";

#[derive(Deserialize)]
struct Facts {
    tables: Vec<u32>,
    files: BTreeSet<u32>,
    key: Option<Vec<(Ident, String)>>,
    operators: Option<Ident>,
    size: f64,
    numbers: Vec<i16>,
    generated: Vec<Ident>,
    has_triggers: bool,
    obstacles: Vec<Obstacle>,
    notes: Vec<String>,
}

/// It leaves the transaction dirty.
pub(super) async fn plan(session: &mut Session, one: &Resolved<'_>, allows_publish_all: bool) -> Result<Planned> {
    let statement = one.statement;
    session.execute("SAVEPOINT access").await?;
    let access = Access::of(session, &statement.sql).await?;
    session.undo("access").await?;
    let refuse = |cause: &str, remedy: &str| {
        Ok(Planned::hindered(REASON, vec![Obstacle::new("the statement", cause, remedy)], false))
    };
    let Some(write) = statement.in_ranges() else {
        return match statement.verb {
            Verb::Insert => refuse(NOT_BY_ROWS, AT_ONCE),
            _ => refuse("is no plain UPDATE or DELETE", "Write it without WITH or MERGE."),
        };
    };
    let Some(table) = one.target().filter(|relation| relation.is_table()) else {
        return refuse("does not go through the rows of an ordinary or partitioned table", AT_ONCE);
    };
    if write.returns || write.uses_cursor {
        return refuse("has RETURNING or CURRENT OF", "Leave that out.");
    }
    if statement.picks_rows_by_chance() {
        return refuse("has a subquery that could give other rows in each batch", "Give its LIMIT an ORDER BY.");
    }
    let mut into = None;
    if let Some((path, ending)) = &write.into {
        let Some(filled) = session.resolve_one(path).await?.filter(Relation::is_table) else {
            return refuse("does not write to an ordinary or partitioned table", AT_ONCE);
        };
        if has_aggregate(session, statement).await? {
            return refuse(NOT_BY_ROWS, AT_ONCE);
        }
        into = Some(Filled { table: filled.name, oid: filled.oid, ending: stop_clock(session, ending).await? });
    }
    let Facts { tables, files, key, operators, size, numbers, generated, has_triggers, mut obstacles, notes } =
        facts(session, statement, (table, &write), into.as_ref(), &access).await?;
    if let Some(name) = catalog::publication_of_all(session).await?.filter(|_| !allows_publish_all) {
        let cause = "is FOR ALL TABLES, and would publish the log of changed keys";
        obstacles.push(Obstacle::new(format!("publication {name}"), cause, catalog::publish_all_remedy()));
    }
    let Some(key) = key.filter(|_| obstacles.is_empty()) else {
        return Ok(Planned { tables, ..Planned::hindered(REASON, obstacles, false) });
    };
    let batches = Batches {
        is_repeatable: into.is_none() && !has_triggers && !write.may_accumulate(&generated),
        table: table.name.clone(),
        oid: table.oid,
        only: write.only,
        alias: write.alias,
        head: stop_clock(session, write.head).await?,
        condition: stop_clock(session, write.condition.unwrap_or("true")).await?,
        columns: write.columns,
        has_query: write.has_query,
        into,
        files,
        key,
        operators,
        size,
        cursor: Cursor::default(),
        numbers,
        is_watched: false,
        strays: Vec::new(),
        needs_census: false,
        census: None,
    };
    let notes = [NOT_ATOMIC, MEANWHILE].map(str::to_owned).into_iter().chain(notes).collect();
    Ok(Planned { tables, notes, ..Planned::new(Strategy::Batches(Box::new(batches)), "changes its rows in batches") })
}

async fn facts(
    session: &mut Session,
    statement: &Statement,
    (table, write): (&Relation, &RowWrite<'_>),
    into: Option<&Filled>,
    access: &Access,
) -> Result<Facts> {
    let path: String = session.scalar_as_user("SELECT pg_catalog.current_schemas(true)::pg_catalog.text").await?;
    let input = json!({
        "table": table.oid,
        "into": into.map(|filled| filled.oid),
    "only": write.only,
        "columns": write.columns,
        "has_query": write.has_query,
        "words": constants(&statement.sql).map(Ident::new).chain(statement.words()).collect::<BTreeSet<_>>(),
        "calls": Source::new(&statement.sql).calls(),
        "scans": access.scanned.iter().chain(&access.looked_up).map(Name::to_string).collect::<Vec<_>>(),
        "path": path,
    });
    let facts = session.json(&schemas::expand(include_str!("batches.sql")), input).await?.pop();
    facts.ok_or_else(|| Error::failed(format!("could not read the definition of {}", table.name.plain())))
}

async fn has_aggregate(session: &mut Session, statement: &Statement) -> Result<bool> {
    let Some(query) = statement.row_move().and_then(|moved| RowQuery::read(moved.query)) else { return Ok(false) };
    session.scalar_as_user(&query.has_aggregate()).await
}

/// As one statement it would have one `now()` for all rows.
async fn stop_clock(session: &mut Session, sql: &str) -> Result<String> {
    let mut edits = Vec::new();
    for span in clock_readings(sql) {
        let reading = sql.get(span.clone()).unwrap_or_default();
        let read = format!("SELECT to_json({reading}) #>> '{{}}', pg_typeof({reading})::text");
        for (value, kind) in session.rows::<(String, String)>(&read).await? {
            edits.push((span.clone(), format!("CAST({} AS {kind})", Literal(&value))));
        }
    }
    Ok(splice(sql, edits))
}
