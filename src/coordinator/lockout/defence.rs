//! Defends what unfinished changes rely on: all that a batch reads, what the steps of a recipe name,
//! the foreign keys that await validation, and kept tables.
//!
//! A transaction that runs as written is judged by its effect, just before it commits, so it does not
//! matter how it reaches a table. What commits in steps can only be judged beforehand, by what it names.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::stakes::{Reach, Stakes};
use crate::db::{Database, Session, ask, catalog};
use crate::error::SqlState;
use crate::model::{Blueprint, ChangeKind, Definition, Object, Stage, Table, schemas};
use crate::registry::{Change, Claimant};
use crate::schema::{Dependent, Fingerprint, Scope, family};
use crate::sql::{Effect, Ident, Kind, Statement, mentions, parse};
use crate::swap::{Drift, carries_index, carry};
use crate::{Error, Result};

/// Every statement that can change a definition begins with one of these.
const DDL: [&str; 6] = ["alter", "create", "drop", "truncate", "cluster", "refresh"];

pub(in crate::coordinator) struct Defences<'a> {
    db: &'a Database,
    all: Vec<Defence>,
}

struct Defence {
    claimant: Claimant,
    workspace: Ident,
    stakes: Stakes,
    /// That of the stakes when they were found.
    digest: String,
    kept: Option<Kept>,
}

/// A way back that has yet to be taken.
struct Kept {
    blueprint: Blueprint,
    fingerprint: Fingerprint,
}

#[derive(Deserialize)]
struct Defended {
    #[serde(flatten)]
    claimant: Claimant,
    path: String,
    tables: Vec<u32>,
}

impl<'a> Defences<'a> {
    /// The session must be outside any transaction. A role that cannot read the registry finds none.
    pub async fn find(db: &'a Database, session: &mut Session) -> Result<Self> {
        let query = sqlx::query_scalar(include_str!("defended.sql")).bind(db.tenant().map(Ident::as_str));
        let rows: Vec<serde_json::Value> = match catalog::exists(db.pool()).await? {
            true => match ask!(db.pool(), |connection| query.fetch_all(connection)) {
                Err(error) if error.is(SqlState::InsufficientPrivilege) => Vec::new(),
                rows => rows?,
            },
            false => Vec::new(),
        };
        let mut all = Vec::new();
        for row in rows {
            all.push(Box::pin(Defence::of(db, session, serde_json::from_value(row)?)).await?);
        }
        Ok(Self { db, all })
    }

    /// Fails with 42Z25 if the session's open transaction has upset a change.
    pub async fn check_effect(&self, session: &mut Session) -> Result<()> {
        for defence in &self.all {
            let digest = defence.stakes.digest(session).await?;
            // The change's own worker may have committed the difference.
            if digest != defence.digest && digest != defence.stakes.committed_digest(self.db).await? {
                return Err(defence.refusal());
            }
            if let Some(kept) = &defence.kept
                && let Some(label) = Box::pin(kept.obstacle(session)).await?
                && Change::read(self.db.pool(), defence.claimant.id).await?.horizon.is_none()
            {
                return Err(defence.claimant.in_the_way_of(&format!("change {label}")));
            }
        }
        Ok(())
    }

    /// The server refuses to drop or retype what our own functions and old tables depend on.
    pub fn explain(&self, error: Error) -> Error {
        let is_ours = |defence: &&Defence| error.detail().is_some_and(|text| text.contains(defence.workspace.as_str()));
        let is_dependency = error.is(SqlState::DependentObjectsStillExist) || error.is(SqlState::FeatureNotSupported);
        self.all.iter().filter(|_| is_dependency).find(is_ours).map(Defence::refusal).unwrap_or(error)
    }

    /// Fails with 42Z25 if statements that do not run as one transaction may upset a change.
    pub async fn check_words(&self, session: &mut Session, statements: &[Statement]) -> Result<()> {
        if self.all.is_empty() {
            return Ok(());
        }
        let path: String = session.scalar_as_user("SELECT pg_catalog.current_schemas(false)::pg_catalog.text").await?;
        for statement in statements.iter().filter(|one| one.is_change() && !one.is_implied) {
            let reach = Reach::of(session, &format!("{}\n{path}", statement.sql)).await?;
            if !DDL.iter().any(|verb| reach.words.contains(&Ident::new(*verb))) {
                continue;
            }
            let named = reach.stakes(session, false).await?;
            let subjects = subjects(session, statement).await?;
            let is_named = |Defence { claimant, stakes, .. }: &Defence| match &subjects {
                Some(subjects) if claimant.kind == ChangeKind::Recipe => !stakes.relations.is_disjoint(subjects),
                _ => !stakes.relations.is_disjoint(&named.relations) || !stakes.functions.is_disjoint(&named.functions),
            };
            if let Some(defence) = self.all.iter().find(|one| is_named(one) && !one.tolerates(statement)) {
                return Err(defence.refusal());
            }
        }
        Ok(())
    }

    /// Fails with 42Z25 if the swap of a transform would upset a change.
    pub async fn check_swap(&self, session: &mut Session, blueprint: &Blueprint) -> Result<()> {
        if let Some(defence) = self.all.iter().find(|defence| defence.is_upset_by(blueprint)) {
            return Err(defence.refusal());
        }
        let of_block = blueprint.block.iter().flat_map(|rest| &rest.statements);
        for sql in blueprint.last_statements.iter().chain(of_block).filter(|_| !self.all.is_empty()) {
            self.check_words(session, &parse(sql, None)?).await?;
        }
        Ok(())
    }
}

/// The tables that the statement changes, as against those that it refers to, if its tree shows them.
async fn subjects(session: &mut Session, statement: &Statement) -> Result<Option<BTreeSet<u32>>> {
    if !statement.understood || (statement.relations.is_empty() && statement.creates.is_none()) {
        return Ok(None);
    }
    let paths: Vec<_> = statement.relations.iter().filter(|one| !one.referenced).map(|one| &one.path).collect();
    let tables: Vec<u32> = session.resolve(&paths).await?.iter().flatten().map(|one| one.table_oid).collect();
    Ok(Some(family(session, &tables).await?.into_iter().chain(tables).collect()))
}

impl Defence {
    async fn of(db: &Database, session: &mut Session, Defended { claimant, path, tables }: Defended) -> Result<Self> {
        let change = Change::read(db.pool(), claimant.id).await?;
        let has_swapped = change.state.has_taken_effect();
        let workspace = schemas::workspace(if has_swapped { schemas::way_back(change.id) } else { change.id });
        let mut kept = None;
        let stakes = match change.kind {
            ChangeKind::Batch => Stakes::of_batch(db, session, &change, &path).await?,
            ChangeKind::Recipe => Stakes::of_recipe(db, session, (&change, &tables), &path).await?,
            _ if has_swapped => Stakes::of_swapped(session, (&change, &tables), &workspace, &[]).await?,
            _ if change.tuning.is_aside => Stakes::of_dropped(db, session, &change).await?,
            _ => {
                let blueprint: Blueprint = change.spec(db.pool()).await?;
                let old_tables: Vec<u32> = blueprint.target.tables.iter().map(|table| table.oid).collect();
                let fingerprint = Fingerprint::take(session, blueprint.source.oids()).await?;
                kept = Some(Kept { blueprint, fingerprint });
                Stakes::of_swapped(session, (&change, &tables), &workspace, &old_tables).await?
            }
        };
        Ok(Self { digest: stakes.digest(session).await?, claimant, workspace, stakes, kept })
    }

    fn refusal(&self) -> Error {
        let Claimant { kind, table_name, .. } = &self.claimant;
        self.claimant.in_the_way_of(&format!("change what a {kind} of {table_name} relies on"))
    }

    /// Whether the statement is known to leave the change alone, although it names one of its tables.
    fn tolerates(&self, statement: &Statement) -> bool {
        let only_adds = |effect: &Effect| {
            matches!(effect, Effect::AddColumn { .. } | Effect::Constrain | Effect::Validate | Effect::AdoptIndex)
        };
        match &statement.kind {
            Kind::CreateIndex => self.kept.as_ref().is_none_or(|kept| carries_index(&kept.blueprint, &statement.sql)),
            Kind::DropIndex | Kind::Reindex { .. } => true,
            Kind::AlterTable(alter) if self.stakes.shapes.is_empty() => {
                statement.understood && alter.actions.iter().all(|action| only_adds(&action.effect))
            }
            _ => statement.verb.annotates(),
        }
    }

    fn is_upset_by(&self, Blueprint { source, target, .. }: &Blueprint) -> bool {
        let stakes = &self.stakes;
        let loses_column = |table: &Table| {
            let read = table.columns.iter().filter(|column| stakes.columns.contains(&(table.oid, column.number)));
            let heir = |name| target.table(&table.name)?.column(name).map(|column| column.number);
            read.into_iter().any(|column| heir(&column.name) != Some(column.number))
        };
        let is_upset = |table: &Table| {
            stakes.uncopied.contains(&table.oid)
                || (stakes.relations.contains(&table.oid) && (stakes.is_strict || loses_column(table)))
        };
        // A view or a foreign key that joins a kept table must come through the swap as it is.
        let loses_link = |kept: &Kept| {
            let is_link = |object: &&Object| {
                let named = object.create.iter().flat_map(|sql| mentions(sql));
                named.into_iter().any(|(_, name)| kept.blueprint.source.tables.iter().any(|table| table.name == name))
            };
            let links = |side: &Definition| {
                let links = side.objects.iter().filter(|object| !object.is_stub()).filter(is_link);
                links.map(|object| object.create.clone()).collect::<BTreeSet<_>>()
            };
            links(source) != links(target)
        };
        // A view that is kept with the old tables would go on reading the table that the swap retires.
        let is_read = |kept: &Kept| {
            let views = kept.blueprint.target.objects.iter().filter(|object| object.stage == Stage::Derived);
            let mut named = views.flat_map(|object| &object.create).flat_map(|sql| mentions(sql));
            named.any(|name| source.objects.iter().any(|one| !one.in_place && one.name.as_ref() == Some(&name)))
        };
        source.tables.iter().any(is_upset)
            || source.objects.iter().any(|object| stakes.constraints.contains(&object.oid))
            || self.kept.as_ref().is_some_and(|kept| loses_link(kept) || is_read(kept))
    }
}

impl Kept {
    /// What the open transaction has changed that a revert could not take along.
    async fn obstacle(&self, session: &mut Session) -> Result<Option<String>> {
        if session.scalar(&format!("SELECT {}", self.fingerprint.condition())).await? {
            return Ok(None);
        }
        let scope = Scope::find(session, &self.blueprint.request).await?;
        let would_go_stale = |dependent: &&Dependent| matches!(dependent.host, Some((_, 'm')));
        if let Some(view) = scope.dependents.iter().find(would_go_stale) {
            return Ok(Some(view.label.clone()));
        }
        Ok(match carry(&self.blueprint, Definition::read(session, &scope, None).await?) {
            Drift::Carried(..) => None,
            Drift::Blocks(label) | Drift::Freezes(label) => Some(label),
        })
    }
}
