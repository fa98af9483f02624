//! Keeps a tenant's statements from finding, further along the search path, what the tenant lacks.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use super::{Session, on_users_path};
use crate::sql::{Clause, Ident, Name, Statement, Verb};
use crate::{Error, Result};

/// An object outside the tenant that a name without a schema could stand for.
#[derive(Deserialize)]
struct Namesake {
    outside: Name,
    space: String,
    /// Whether it is an index or a sequence, which the server names after its table.
    is_part: bool,
    /// Whether the tenant has an object of that name.
    has_own: bool,
    /// The table with which the tenant's object would be dropped.
    host: Option<Ident>,
}

/// What the statements so far will have done to the tenant's names.
#[derive(Default)]
struct Effects {
    made: BTreeSet<Ident>,
    removed: BTreeSet<Ident>,
    named: BTreeSet<Ident>,
    /// The tables of which a part, or the whole, has been dropped.
    pruned: BTreeSet<Ident>,
    has_cascaded: bool,
}

impl Session {
    /// Refuses statements that are about to run together, if one of them may find an object outside the tenant.
    pub async fn check_tenant(&mut self, statements: &[Statement]) -> Result<()> {
        self.check_names(statements, true).await
    }

    /// Refuses a script, before any of it runs, if it plainly names an object outside the tenant.
    pub async fn check_tenant_ahead(&mut self, statements: &[Statement]) -> Result<()> {
        self.check_names(statements, false).await
    }

    /// The last check takes each name for gone that an earlier statement may drop along with something else.
    async fn check_names(&mut self, statements: &[Statement], is_last: bool) -> Result<()> {
        let Some(tenant) = self.tenant.clone() else { return Ok(()) };
        let named: Vec<_> =
            statements.iter().filter(|one| !one.is_implied).map(|one| (one, one.bare_names())).collect();
        let wanted: BTreeSet<_> = named.iter().flat_map(|(_, names)| names).map(|one| (&one.name, one.space)).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let wanted: Vec<_> = wanted.iter().map(|(name, space)| json!({"name": name, "space": space})).collect();
        let query = include_str!("tenant.sql").replace("@PATH@", &on_users_path("current_schemas(true)"));
        let namesakes: Vec<Namesake> = self.json(&query, json!({"tenant": tenant, "names": wanted})).await?;
        let mut effects = Effects::default();
        for (statement, names) in &named {
            for bare in names {
                let namesake = namesakes.iter().find(|one| one.outside.name == bare.name && one.space == bare.space);
                if let Some(namesake) = namesake.filter(|one| !bare.is_made && !effects.leave_own(one, is_last)) {
                    return Err(refusal(&tenant, namesake).at(&statement.location));
                }
                effects.named.insert(bare.name.clone());
                if bare.is_made {
                    effects.made.insert(bare.name.clone());
                } else if bare.is_removed {
                    effects.made.remove(&bare.name);
                    effects.removed.insert(bare.name.clone());
                }
            }
            if is_last && statement.drops_objects() {
                effects.pruned.extend(names.iter().map(|bare| bare.name.clone()));
                effects.has_cascaded |= statement.verb == Verb::Drop && statement.has(Clause::Cascade);
            }
        }
        Ok(())
    }
}

impl Effects {
    /// Whether the tenant will have an object of its own under the name.
    fn leave_own(&self, Namesake { outside, is_part, has_own, host, .. }: &Namesake, is_last: bool) -> bool {
        let name = &outside.name;
        let makers = if is_last { &self.made } else { &self.named };
        let is_named_after = |table: &Ident| name.as_str().starts_with(&format!("{}_", table.as_str()));
        let may_be_gone = self.has_cascaded || host.as_ref().is_some_and(|table| self.pruned.contains(table));
        let is_there = (*has_own && !may_be_gone) || (*is_part && makers.iter().any(is_named_after));
        self.made.contains(name) || (is_there && !self.removed.contains(name))
    }
}

fn refusal(tenant: &Ident, Namesake { outside, has_own, .. }: &Namesake) -> Error {
    let cause = if *has_own { "An earlier statement may drop its own" } else { "It has none of its own" };
    let (name, shared) = (&outside.name, outside.plain());
    Error::refused(format!("cannot run for schema {tenant}, where {name} would stand for {shared}"))
        .with_detail(format!("{cause}, so the search path leads to one that all schemas share."))
        .with_hint(
            "To read a shared object, write its name with its schema. To change it, run the statement by itself, without --schemas.",
        )
}
