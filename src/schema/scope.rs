//! Finds everything that a swap of some tables touches, by walking `pg_depend`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::READING;
use crate::Result;
use crate::db::Session;
use crate::model::{Request, schemas};
use crate::sql::Ident;

/// The objects of a swap, by OID.
///
/// A *remade* object gets a new OID, so whatever depends on it is in scope too. Any other dependent
/// is only *repointed*, and the walk ends there.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Scope {
    /// The tables asked for, with all their ancestors and descendants. They are remade.
    pub tables: BTreeSet<u32>,
    pub remade_views: BTreeSet<u32>,
    pub remade_functions: BTreeSet<u32>,
    /// Views that hold a dependent and keep their OID.
    pub repointed_views: BTreeSet<u32>,
    /// Other tables that hold a dependent or that a foreign key references, with their partitions.
    pub neighbours: BTreeSet<u32>,
    #[serde(skip)]
    pub dependents: Vec<Dependent>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Dependent {
    pub oid: u32,
    pub catalog: String,
    pub label: String,
    /// The relation that it is part of, and that relation's `relkind`.
    pub host: Option<(u32, char)>,
    /// Whether it is the query that defines its view.
    pub defines_view: bool,
    /// Whether its own type, or its signature, holds the remade object's row type.
    pub embeds_row_type: bool,
    /// The columns of the remade object that it uses.
    pub columns: Vec<Ident>,
    /// The table that it references, if it is a foreign key.
    pub references: Option<u32>,
}

impl Dependent {
    /// Whether the server refuses to change the type of a column that it uses.
    pub fn blocks_retyping(&self) -> bool {
        ["pg_rewrite", "pg_policy", "pg_trigger", "pg_proc", "pg_publication_rel"].contains(&self.catalog.as_str())
    }

    pub fn uses_any(&self, columns: &[Ident]) -> bool {
        self.columns.iter().any(|column| columns.contains(column))
    }
}

impl Scope {
    /// The objects for whose sake the server refuses to change the types of these columns.
    pub fn users_of(&self, columns: &[Ident]) -> impl Iterator<Item = &Dependent> {
        self.dependents.iter().filter(|dependent| dependent.blocks_retyping() && dependent.uses_any(columns))
    }

    /// Must run in a transaction.
    pub async fn find(session: &mut Session, request: &Request) -> Result<Self> {
        Self::walk(session, request, &schemas::any(), request.remakes_all_views).await
    }

    /// The same for a transform's shadows. Only its logs and functions are not part of the table,
    /// and every view over a shadow is one that it has made.
    pub async fn of_shadows(session: &mut Session, request: &Request) -> Result<Self> {
        Self::walk(session, request, &schemas::expand("^@WORKSPACE@$"), true).await
    }

    /// Passes over what is in the schemas that `ours` matches.
    async fn walk(session: &mut Session, request: &Request, ours: &str, all_views_are_stale: bool) -> Result<Self> {
        session.execute(READING).await?;
        let mut scope = Self { tables: family(session, &request.tables).await?, ..Self::default() };
        let mut outside: Vec<u32> = request.neighbours.clone();
        scope.repointed_views.extend(&request.views);

        let (mut relations, mut functions): (Vec<u32>, Vec<u32>) = (scope.tables.iter().copied().collect(), Vec::new());
        let mut on_views = all_views_are_stale;
        while !relations.is_empty() || !functions.is_empty() {
            let input = json!({"relations": relations, "functions": functions, "ours": ours});
            let found: Vec<Dependent> = session.json(include_str!("dependents.sql"), input).await?;
            (relations, functions) = (Vec::new(), Vec::new());
            for dependent in &found {
                // A view over a remade view may take its column types from that one.
                let is_stale = dependent.defines_view && (on_views || dependent.uses_any(&request.retyped));
                let remake = dependent.embeds_row_type || (request.rebuild_views && is_stale);
                match dependent.host {
                    Some((oid, _)) if scope.tables.contains(&oid) => {}
                    Some((oid, 'v')) if !remake => drop(scope.repointed_views.insert(oid)),
                    Some((_, 'm')) if !request.rebuild_views => {}
                    Some((oid, 'v' | 'm')) => relations.extend(scope.remade_views.insert(oid).then_some(oid)),
                    Some((oid, 'r' | 'p')) => outside.push(oid),
                    None if remake && dependent.catalog == "pg_proc" => {
                        functions.extend(scope.remade_functions.insert(dependent.oid).then_some(dependent.oid));
                    }
                    _ => {}
                }
                outside.extend(dependent.references);
            }
            scope.dependents.extend(found);
            on_views = true;
        }
        scope.repointed_views.retain(|view| !scope.remade_views.contains(view));
        outside.retain(|table| !scope.tables.contains(table));
        if !outside.is_empty() {
            scope.neighbours = family(session, &outside).await?;
        }
        session.undo("reading").await?;
        Ok(scope)
    }
}

/// The tables with all that inheritance or partitioning links them to.
pub(crate) async fn family(session: &mut Session, tables: &[u32]) -> Result<BTreeSet<u32>> {
    const SQL: &str = "
        WITH RECURSIVE family (oid) AS (
            SELECT jsonb_array_elements_text($1)::oid
            UNION
            SELECT kin FROM family, LATERAL (
                SELECT inhrelid FROM pg_inherits WHERE inhparent = family.oid
                UNION ALL
                SELECT inhparent FROM pg_inherits WHERE inhrelid = family.oid) link (kin))
        SELECT to_jsonb(oid::bigint) FROM family";
    Ok(session.json::<u32>(SQL, json!(tables)).await?.into_iter().collect())
}
