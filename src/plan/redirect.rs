//! Aims any SQL at a replica: unqualified names by the search path, and qualified ones by their text.

use crate::Result;
use crate::db::Session;
use crate::sql::{Ident, Literal, Name, Renamer, list, qualified, splice};

/// Puts each scratch schema before its real one, until the savepoint or transaction is rolled back.
pub(super) async fn search_replica_first(
    session: &mut Session,
    renamer: &Renamer,
    first: Option<&Ident>,
) -> Result<()> {
    let mut path: Vec<Ident> = first.into_iter().cloned().collect();
    for schema in search_path(session).await? {
        path.extend([renamer.scratch(&Name::new(&schema, "")).schema, schema]);
    }
    let set = format!("SELECT pg_catalog.set_config('search_path', {}, true)", Literal(&list(path)));
    session.execute(&set).await.map(drop)
}

/// `sql` with the replica's name for each qualified one that has, or has had, a copy there.
/// `others` pairs more real names with what stands for them.
pub(super) async fn redirect(
    session: &mut Session,
    renamer: &Renamer,
    sql: &str,
    others: &[(Name, Name)],
) -> Result<String> {
    let names = qualified(sql);
    let copies = names.iter().map(|found| renamer.scratch(&found.name));
    let found = session.resolve(copies.filter(|copy| renamer.real_schema(copy.schema.as_str()).is_some())).await?;
    let mut edits = Vec::new();
    for one in names {
        let copy = renamer.scratch(&one.name);
        if let Some((_, other)) = others.iter().find(|(real, _)| *real == one.name) {
            edits.push((one.span, other.to_string()));
        } else if renamer.contains(&one.name) || found.iter().flatten().any(|relation| relation.name == copy) {
            edits.push((one.span, copy.to_string()));
        }
    }
    Ok(splice(sql, edits))
}

pub(super) async fn search_path(session: &mut Session) -> Result<Vec<Ident>> {
    let schemas: Vec<(String,)> =
        session.rows_as_user("SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))::text").await?;
    Ok(schemas.into_iter().map(|(schema,)| Ident::new(schema)).collect())
}
