//! Keeps changes to one table out of each other's way.

mod defence;
mod stakes;

use std::time::Duration;

use serde_json::json;

pub(super) use defence::Defences;

use super::Coordinator;
use crate::Result;
use crate::db::{Session, catalog};
use crate::error::SqlState;
use crate::lease::{Kind, Lease, PostgresStore, Terms};
use crate::model::{ChangeKind, Options};
use crate::plan::{Planned, Purpose, Strategy, plan_script};
use crate::registry::{self, Change, Claimant};
use crate::schema::family;
use crate::sql::{self, Name, Statement, parse};

/// Table locks are held only while a change is checked, so even a caller that does not wait waits this long.
const GRACE: Duration = Duration::from_secs(1);

/// The keys of the tables' locks, in the order in which everybody takes them.
pub(crate) async fn root_names(session: &mut Session, tables: &[u32]) -> Result<Vec<String>> {
    const ROOTS: &str = "
        SELECT jsonb_build_object('schema', n.nspname, 'name', c.relname)
        FROM jsonb_array_elements_text($1) given JOIN pg_class c ON c.oid = given::oid JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p') AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)";
    let tables = json!(family(session, tables).await?);
    let mut names: Vec<String> = session.json::<Name>(ROOTS, tables).await?.iter().map(Name::plain).collect();
    names.sort();
    Ok(names)
}

pub(super) async fn release(leases: Vec<Lease>) {
    // One that cannot be released runs out by itself.
    futures_util::future::join_all(leases.into_iter().map(Lease::release)).await;
}

impl<'a> Coordinator<'a> {
    /// All of the locks, or none.
    pub(super) async fn lock_tables(
        &mut self,
        tables: &[u32],
        kinds: &[Kind],
        patience: Duration,
    ) -> Result<Vec<Lease>> {
        let terms = Terms::new().ttl(self.options.tuning.lease_ttl).wait(patience.max(GRACE));
        let mut leases = Vec::new();
        for name in root_names(&mut self.session, tables).await? {
            for kind in kinds {
                leases.push(PostgresStore::new(self.db, kind.clone()).locks().acquire(&name, &terms).await?);
            }
        }
        Ok(leases)
    }

    /// A table has at most one unfinished transform or statement in batches, and one unfinished recipe.
    pub(super) async fn ensure_unclaimed(&mut self, planned: &Planned) -> Result<()> {
        let (kind, tables) = match &planned.strategy {
            Strategy::Recipe(_) => (ChangeKind::Recipe, planned.tables.clone()),
            Strategy::Batches(_) => (ChangeKind::Batch, planned.tables.clone()),
            Strategy::Transform(blueprint) => (ChangeKind::Transform, blueprint.claims()),
            _ => (ChangeKind::Transform, planned.tables.clone()),
        };
        let table = planned.table.as_ref().map_or("the tables".to_owned(), |table| format!("table {}", table.plain()));
        let rivals = match kind {
            ChangeKind::Transform => &[ChangeKind::Transform, ChangeKind::Revert, ChangeKind::Batch][..],
            ChangeKind::Batch => &[ChangeKind::Batch, ChangeKind::Transform],
            _ => &[ChangeKind::Recipe],
        };
        let claimants = registry::claimants(self.db.pool(), &tables).await?;
        if let Some(other) = claimants.iter().find(|other| rivals.contains(&other.kind)) {
            return Err(other.in_the_way_of(&format!("start a {kind} on {table}")));
        }
        match &planned.strategy {
            Strategy::Transform(blueprint) => self.defences().await?.check_swap(&mut self.session, blueprint).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn defences(&mut self) -> Result<Defences<'a>> {
        Defences::find(self.db, &mut self.session).await
    }

    pub(super) async fn claimants(&self, tables: &[u32], kind: &ChangeKind) -> Result<Vec<Claimant>> {
        let mut claimants = registry::claimants(self.db.pool(), tables).await?;
        claimants.retain(|claimant| claimant.kind == *kind);
        Ok(claimants)
    }

    /// Fails with 42Z25 if the statements would upset a transform, or as a recipe any other change. For a new view it returns the
    /// leases that keep one from being registered meanwhile.
    pub(super) async fn spare_pending_transforms(
        &mut self,
        statements: &[Statement],
        planned: &Planned,
        patience: Duration,
    ) -> Result<Vec<Lease>> {
        if matches!(planned.strategy, Strategy::Recipe(_)) {
            self.defences().await?.check_words(&mut self.session, statements).await?;
        }
        self.spare_transforms_of(statements, &planned.tables, patience).await
    }

    /// The same for statements that run as written, with no plan.
    pub(super) async fn spare_named_transforms(&mut self, statements: &[Statement]) -> Result<Vec<Lease>> {
        let ddl = statements.iter().filter(|one| !matches!(one.kind, sql::Kind::NotAnalysed));
        let relations = self.session.resolve(ddl.flat_map(Statement::paths)).await?;
        let tables: Vec<u32> = relations.iter().flatten().map(|relation| relation.table_oid).collect();
        self.spare_transforms_of(statements, &tables, Duration::ZERO).await
    }

    async fn spare_transforms_of(
        &mut self,
        statements: &[Statement],
        tables: &[u32],
        patience: Duration,
    ) -> Result<Vec<Lease>> {
        let makes_view = statements.iter().any(|statement| matches!(statement.kind, sql::Kind::CreateView));
        let mut leases = Vec::new();
        if makes_view && catalog::exists(self.db.pool()).await? {
            match self.lock_tables(tables, &[Kind::View], patience).await {
                // Such a role's view is like one made behind our back: it is carried, or stops the swap.
                Err(error) if error.is(SqlState::InsufficientPrivilege) => {}
                taken => leases = taken?,
            }
        }
        for pending in self.claimants(tables, &ChangeKind::Transform).await?.iter().filter(|other| !other.ending) {
            if makes_view {
                return Err(pending.in_the_way_of(&format!("create a view on table {}", pending.table_name)));
            }
            if !pending.state.has_taken_effect() && self.would_break(statements, pending).await? {
                return Err(pending.in_the_way_of("run a statement that would make a pending transform impossible"));
            }
        }
        Ok(leases)
    }

    async fn would_break(&mut self, statements: &[Statement], pending: &Claimant) -> Result<bool> {
        let options = Options { tuning: Change::read(self.db.pool(), pending.id).await?.tuning, ..Options::default() };
        let alone = parse(&pending.statement, None)?;
        Ok(!self.is_possible([statements, &alone].concat(), statements.len(), &options).await?
            && self.is_possible(alone, 0, &options).await?)
    }

    /// Whether the statements from `first` on would be accepted.
    async fn is_possible(&mut self, statements: Vec<Statement>, first: usize, options: &Options) -> Result<bool> {
        match plan_script(&mut self.session, &self.settings, statements, (options, Purpose::Run)).await {
            Ok(script) => Ok(!script.splits && script.plans.iter().skip(first).all(|own| own.plan.refusal.is_none())),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(false),
        }
    }
}
