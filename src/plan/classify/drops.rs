//! What a drop reaches beyond the names in its statement: the other ends of foreign keys, and all that CASCADE takes.

use serde::Deserialize;
use serde_json::json;

use crate::Result;
use crate::db::{Session, on_users_path};
use crate::model::Lock;
use crate::plan::planned::Planned;
use crate::plan::resolved::Resolved;
use crate::sql::{Clause, LockMode, Name, ObjectKind, TablePart, Verb, list};

#[derive(Deserialize)]
struct Reached {
    cascades: Vec<String>,
    tables: Vec<Name>,
}

/// Adds the locks and a note to the plan of a statement that runs as written.
pub(super) async fn add(session: &mut Session, resolved: &Resolved<'_>, planned: &mut Planned) -> Result<()> {
    let statement = resolved.statement;
    let (mut columns, mut constraints) = (Vec::new(), Vec::new());
    for dropped in statement.actions().iter().filter_map(|action| action.dropped.as_ref()) {
        match dropped {
            TablePart::Column(name) => columns.push(name),
            TablePart::Constraint(name) => constraints.push(name),
        }
    }
    let relation_kinds = [ObjectKind::Sequence, ObjectKind::Table, ObjectKind::View, ObjectKind::MaterializedView];
    let drops_relations = relation_kinds.into_iter().any(|kind| statement.is(Verb::Drop, kind));
    let object = statement.dropped();
    if !drops_relations && object.is_none() && columns.is_empty() && constraints.is_empty() {
        return Ok(());
    }
    let relations = resolved.relations.iter().flatten().filter(|_| drops_relations);
    let input = json!({
        "relations": relations.map(|relation| relation.oid).collect::<Vec<_>>(),
        "table": resolved.target().map(|table| table.oid),
        "columns": columns,
        "constraints": constraints,
        "type": object.as_ref().filter(|object| object.kind.is_type()).map(|object| object.path.to_string()),
        "function": object.as_ref().filter(|object| object.kind == ObjectKind::Function).map(|object| object.path.to_string()),
    });
    let sql = include_str!("drops.sql")
        .replace("@TYPE@", &on_users_path("to_regtype($1 ->> 'type')::oid"))
        .replace("@FUNCTION@", &on_users_path("to_regproc($1 ->> 'function')::oid"));
    let Some(Reached { cascades, tables }) = session.json(&sql, input).await?.pop() else { return Ok(()) };
    if !cascades.is_empty() {
        if !statement.has(Clause::Cascade) {
            // The server will reject it, and lock nothing for long.
            return Ok(());
        }
        planned.notes.push(format!("CASCADE also drops {}.", list(cascades)));
    }
    for table in session.resolve(tables.iter()).await?.into_iter().flatten() {
        if table.lockable && planned.locks.iter().all(|lock| lock.relation != table.name) {
            planned.locks.push(Lock::table(&table.name, LockMode::AccessExclusive, true));
        }
    }
    Ok(())
}
