//! The recipes that drop, rebuild and move indexes.

use serde::Deserialize;
use serde_json::json;

use crate::db::Session;
use crate::error::SqlState;
use crate::model::{Recipe, Step};
use crate::plan::planned::{Planned, Strategy};
use crate::plan::resolved::Resolved;
use crate::schema::preconditions;
use crate::sql::{Clause, Ident, Kind, Name, ReindexTarget};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Index {
    oid: u32,
    name: Name,
    table: Name,
    table_oid: u32,
    exclusion: bool,
    owned: bool,
    /// Whether a constraint, a parent index or anything else needs it.
    needed: bool,
    invalid_siblings: Vec<Ident>,
}

async fn find(session: &mut Session, wanted: serde_json::Value) -> Result<Vec<Index>> {
    session.json(include_str!("indexes.sql"), wanted).await
}

pub(in crate::plan) async fn drop_indexes(session: &mut Session, one: &Resolved<'_>) -> Result<Planned> {
    let missing = one.statement.relations.iter().zip(&one.relations).find(|(_, found)| found.is_none());
    if let Some((mention, _)) = missing.filter(|_| !one.statement.has(Clause::IfExists)) {
        return Err(
            Error::failed(format!("index {} does not exist", mention.path)).with_sqlstate(SqlState::UndefinedObject)
        );
    }
    let named: Vec<_> = one.relations.iter().flatten().collect();
    let indexes = find(session, json!({"relations": named.iter().map(|index| index.oid).collect::<Vec<_>>()})).await?;
    // Dropping reads no rows, so what the server cannot drop concurrently needs only a brief lock.
    let are_plain = named.iter().all(|index| index.kind == 'i' && !index.temporary);
    if indexes.is_empty() || !are_plain || indexes.iter().any(|index| index.needed || !index.owned) {
        return Ok(Planned::direct());
    }
    let steps = indexes.iter().map(|index| Step::DropIndex { index: index.name.clone() }).collect();
    Ok(planned(Recipe::new(steps, 0), &indexes, "waits for the table's readers and writers under lock"))
}

pub(in crate::plan) async fn rebuild_indexes(session: &mut Session, one: &Resolved<'_>) -> Result<Planned> {
    let named = json!({"relations": one.target().map(|target| [target.oid])});
    let (wanted, options) = match &one.statement.kind {
        _ if one.target().is_some_and(|target| target.temporary || !target.owned) => return Ok(Planned::direct()),
        Kind::MoveIndex { tablespace } if one.target().is_some_and(|index| index.kind == 'i') => {
            (named, format!("TABLESPACE {tablespace}"))
        }
        Kind::Reindex { target, options } => match (target, one.target().map(|target| target.kind)) {
            (ReindexTarget::Index, Some('i' | 'I')) | (ReindexTarget::Table, Some('r' | 'p' | 'm')) => {
                (named, options.clone())
            }
            (ReindexTarget::Schema(schema), _) => (json!({"schema": schema}), options.clone()),
            (ReindexTarget::Database, _) => (json!({"database": true}), options.clone()),
            _ => return Ok(Planned::direct()),
        },
        _ => return Ok(Planned::direct()),
    };
    let indexes = find(session, wanted).await?;
    if let Some(index) = indexes.iter().find(|index| index.exclusion || index.table.schema.as_str() == "pg_catalog") {
        let reason = format!("rebuilds index {}, which the server cannot do concurrently", index.name.plain());
        return Ok(Planned::blocking(reason, false));
    }
    let step = |index: &Index| Step::Reindex {
        index: index.name.clone(),
        table: index.table.clone(),
        options: options.clone(),
        spared: index.invalid_siblings.clone(),
    };
    let steps: Vec<Step> = indexes.iter().map(step).collect();
    if steps.is_empty() {
        return Ok(Planned::direct());
    }
    let decisive = steps.len();
    let planned = planned(Recipe::new(steps, decisive), &indexes, "builds indexes under lock");
    if one.statement.has(Clause::Concurrently) {
        return Ok(planned);
    }
    // A concurrent build gives an index a new OID, where the statement as written would keep it.
    let oids: Vec<u32> = indexes.iter().map(|index| index.oid).collect();
    let obstacles = preconditions::registered_indexes(session, &oids).await?;
    if !obstacles.is_empty() {
        return Ok(Planned { strategy: Strategy::Blocking { obstacles, rewrites: false }, ..planned });
    }
    Ok(Planned { notes: preconditions::unread_identities(session, &oids).await?, ..planned })
}

fn planned(recipe: Recipe, indexes: &[Index], reason: &str) -> Planned {
    let tables = indexes.iter().map(|index| index.table_oid).collect::<std::collections::BTreeSet<_>>();
    Planned { tables: tables.into_iter().collect(), ..Planned::new(Strategy::Recipe(recipe), reason) }
}
