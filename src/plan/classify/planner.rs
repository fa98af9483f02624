//! Chooses a statement's strategy, from its text or from its rehearsal.

use serde_json::json;

use super::{batches, cluster, drops, target, third_parties};
use crate::db::{Relation, Session, catalog, millis, on_users_path};
use crate::model::{Constants, Obstacle, Tuning};
use crate::plan::lock_table::{Load, only_adds_columns};
use crate::plan::planned::{Planned, Strategy};
use crate::plan::rehearsal::{Rehearsal, Rehearsed};
use crate::plan::resolved::{Resolved, locks_of};
use crate::plan::{alone, blueprint, recipe};
use crate::schema::preconditions;
use crate::sql::{Clause, Kind, Path, Statement};
use crate::{Error, Result};

pub(crate) struct Planner<'a> {
    pub session: &'a mut Session,
    pub tuning: &'a Tuning,
    /// The values that an earlier plan of the same change has already written into rows.
    constants: Constants,
    must_copy: bool,
    /// Whether a recipe must not count on a constraint's name being free before its last step.
    pub(in crate::plan) avoids_names: bool,
}

impl<'a> Planner<'a> {
    pub fn new(session: &'a mut Session, tuning: &'a Tuning) -> Self {
        Self { session, tuning, constants: Constants::new(), must_copy: false, avoids_names: false }
    }

    /// Makes it a transform, even if there is a quicker way.
    pub fn must_copy(&mut self, constants: Constants) {
        self.constants = constants;
        self.must_copy = true;
    }

    pub(in crate::plan) async fn begin(&mut self) -> Result<()> {
        self.session.execute(&format!("BEGIN; {}", self.settings())).await.map(drop)
    }

    pub(in crate::plan) async fn limit_waits(&mut self) -> Result<()> {
        self.session.execute(&self.settings()).await.map(drop)
    }

    /// Planning a catalog query costs more than running it, so each is planned only once.
    fn settings(&self) -> String {
        let patience = millis(self.tuning.retry_for.max(self.tuning.lock_timeout));
        format!("SET LOCAL lock_timeout = {patience}; SET LOCAL plan_cache_mode = force_generic_plan")
    }

    /// Plans one statement, or several that are to take effect together. The caller must roll the transaction back.
    pub(in crate::plan) async fn plan(&mut self, statements: &[Statement]) -> Result<Planned> {
        let mut resolved = Vec::new();
        for statement in statements {
            let one = Resolved { statement, relations: self.session.resolve(statement.paths()).await? };
            target::check(&one).map_err(|error| error.at(&statement.location))?;
            resolved.push(one);
        }
        let [first, others @ ..] = resolved.as_slice() else { return Ok(Planned::direct()) };
        self.session.execute("SAVEPOINT classification").await?;
        let planned =
            if others.is_empty() { self.classify(first).await } else { self.classify_together(&resolved).await };
        let planned = third_parties::weigh(self.session, &resolved, planned).await;
        let mut planned = planned.map_err(|error| error.at(&first.statement.location))?;
        planned.table = first.target().map(|target| target.table.as_ref().unwrap_or(&target.name).clone());
        planned.locks = resolved.iter().flat_map(|one| locks_of(one.statement, &one.relations)).collect();
        if matches!(planned.strategy, Strategy::Direct) {
            drops::add(self.session, first, &mut planned).await?;
        }
        if planned.tables.is_empty() {
            let named = resolved.iter().flat_map(|one| one.relations.iter().flatten());
            planned.tables = named.map(|relation| relation.table_oid).collect();
        }
        if matches!(planned.strategy, Strategy::Recipe(_) | Strategy::Batches(_)) && !self.tuning.allow_publish_all {
            catalog::check_installable(self.session).await?;
        }
        let mut subjects = resolved.iter().flat_map(|one| one.statement.relations.iter().zip(&one.relations));
        if let Some(target) = first.target()
            && subjects.all(|(mention, relation)| {
                mention.referenced || relation.as_ref().is_some_and(|one| one.oid == target.oid)
            })
        {
            alone::narrow(self.session, self.tuning, &mut planned, target).await?;
        }
        Ok(planned)
    }

    async fn classify(&mut self, one: &Resolved<'_>) -> Result<Planned> {
        let statement = one.statement;
        let is_rehearsable = |relation: &Relation| {
            relation.is_table()
                || relation.kind == 'S'
                || (relation.kind == 'm' && !matches!(statement.kind, Kind::CreatePartition))
        };
        let on_tables = one.target().is_some() && one.relations.iter().flatten().all(is_rehearsable);
        if statement.kind.repacks() || matches!(statement.kind, Kind::Blocking { .. }) {
            // No rehearsal runs these, and an older server does not know REPACK.
            self.session.check_syntax(&statement.sql).await?;
        }
        match &statement.kind {
            Kind::Blocking(reason) => Ok(Planned::blocking(*reason, false)),
            Kind::ChangeType { name, reason } => self.change_type(name, reason).await,
            Kind::Batch => batches::plan(self.session, one, self.tuning.allow_publish_all).await,
            Kind::Refresh => recipe::refresh(self.session, one).await,
            Kind::DropIndex => recipe::drop_indexes(self.session, one).await,
            Kind::Reindex { .. } | Kind::MoveIndex { .. } => recipe::rebuild_indexes(self.session, one).await,
            Kind::AlterTable(_)
                if one.target().is_some_and(|target| target.kind == 'i') && statement.may_read_rows() =>
            {
                Ok(Planned::blocking("copies an index under lock; write ALTER INDEX instead", false))
            }
            Kind::CreatePartition if !self.has_default_partition(one).await? => Ok(Planned::direct()),
            Kind::AlterTable(_) if on_tables && self.must_copy && !statement.moves_or_renames() => {
                self.rehearse(std::slice::from_ref(one)).await
            }
            _ if on_tables && statement.may_read_rows() => self.rehearse(std::slice::from_ref(one)).await,
            _ => Ok(Planned::without_server(statement)),
        }
    }

    async fn classify_together(&mut self, all: &[Resolved<'_>]) -> Result<Planned> {
        for one in all {
            let fits = match &one.statement.kind {
                Kind::AlterTable(_) => {
                    one.target().is_some_and(Relation::is_table) && !one.statement.moves_or_renames()
                }
                Kind::AlterSequence => one.target().is_some() && !one.statement.moves_or_renames(),
                _ => false,
            };
            if !fits {
                return Err(Error::refused("cannot make this statement part of one transform")
                    .with_hint("--together takes ALTER TABLE and ALTER SEQUENCE statements that rename nothing.")
                    .at(&one.statement.location));
            }
        }
        self.rehearse(all).await
    }

    async fn rehearse(&mut self, all: &[Resolved<'_>]) -> Result<Planned> {
        if !self.session.scalar::<bool>("SELECT current_setting('track_counts')::bool").await? {
            return Err(Error::refused("cannot tell whether a statement scans a table while track_counts is off")
                .with_hint("Turn the setting track_counts on."));
        }
        let rehearsal = match Rehearsal::run(self.session, all, self.tuning.rebuild_views).await? {
            Rehearsed::Done(rehearsal) => *rehearsal,
            Rehearsed::TooMany { tables, .. } if only_adds_columns(all) => {
                let reason = "reaches too many tables to be rehearsed, and runs as written, under the guard";
                return Ok(Planned { tables, ..Planned::new(Strategy::Unanalysed, reason) });
            }
            Rehearsed::TooMany { tables, obstacle } => {
                let reason = "reaches too many tables to be rehearsed";
                return Ok(Planned { tables, ..Planned::hindered(reason, vec![obstacle], true) });
            }
        };
        let mut planned = self.choose_strategy(&rehearsal, all).await?;
        planned.tables = rehearsal.source.table_oids();
        planned.referrers = rehearsal.referrers(all);
        planned.notes = rehearsal.narrow_sequences(all.iter().map(|one| one.statement));
        if let Strategy::Transform(blueprint) = &planned.strategy {
            planned.notes.extend(preconditions::transform_warnings(self.session, blueprint).await?);
        }
        planned.remakes_dependents = rehearsal.remakes_dependents;
        planned.user_of_retyped = self.user_of_retyped(&rehearsal, all).await?;
        planned.fingerprint = Some(rehearsal.fingerprint);
        Ok(planned)
    }

    /// The replica lacks the materialized views, and `--rebuild-views` drops every user, so a rehearsal does not fail on them.
    async fn user_of_retyped(&mut self, rehearsal: &Rehearsal, all: &[Resolved<'_>]) -> Result<Option<String>> {
        // The scope matches columns by name alone, and CASCADE may drop a user before the change of type.
        let suspects: Vec<_> = rehearsal.scope.users_of(&rehearsal.request.retyped).collect();
        let [one] = all else { return Ok(None) };
        if suspects.is_empty() || one.statement.has(Clause::Cascade) {
            return Ok(None);
        }
        let input = json!({"table": one.target().map(|table| table.oid), "columns": rehearsal.request.retyped});
        let users: Vec<u32> = self.session.json(include_str!("column_users.sql"), input).await?;
        Ok(suspects.into_iter().find(|suspect| users.contains(&suspect.oid)).map(|user| user.label.clone()))
    }

    async fn choose_strategy(&mut self, rehearsal: &Rehearsal, all: &[Resolved<'_>]) -> Result<Planned> {
        let vacuums = all.iter().any(|one| one.statement.kind.repacks());
        let rewrites = vacuums || !rehearsal.work.rewritten.is_empty();
        let must_copy = rewrites || rehearsal.remakes_dependents || self.must_copy;
        let reason = match rehearsal.work.describe() {
            _ if vacuums => "rewrites the table".to_owned(),
            None if rehearsal.remakes_dependents => "changes a column that other objects use".to_owned(),
            None if must_copy => "is to leave an old table behind".to_owned(),
            None if rehearsal.replica.misleading => "may scan the table".to_owned(),
            reason => reason.unwrap_or_default(),
        };
        if let ([one], false) = (all, must_copy)
            && let Some(recipe) = recipe::from_rehearsal(self.session, rehearsal, one, self.avoids_names).await?
        {
            let reason = if reason.is_empty() { "waits for the table's users" } else { &reason };
            return Ok(Planned::new(Strategy::Recipe(recipe), reason));
        }
        if reason.is_empty() {
            return Ok(Planned::direct());
        }
        let is_copyable = |one: &Resolved<'_>| match &one.statement.kind {
            Kind::AlterTable(alter) => !alter.actions.iter().any(|action| action.effect.changes_tree()),
            kind => kind.repacks() || matches!(kind, Kind::AlterSequence),
        };
        if !all.iter().all(is_copyable) {
            let foreign = rehearsal.source.tables.iter().filter(|table| table.is_foreign()).map(Obstacle::foreign);
            let obstacles = foreign.chain(rehearsal.replica.flaws.clone()).collect();
            return Ok(Planned::hindered(&format!("{reason}, and no recipe avoids that"), obstacles, rewrites));
        }

        let mut obstacles = rehearsal.obstacles(self.session, self.tuning.allow_publish_all).await?;
        obstacles.extend(rehearsal.lock_table.obstacle(Load::Transform));
        let mut blueprint =
            blueprint::from_rehearsal(self.session, rehearsal, all, &mut self.constants, &mut obstacles).await?;
        if let [one] = all
            && let (Kind::Cluster { index }, Some(table)) = (&one.statement.kind, one.target())
        {
            obstacles.extend(cluster::order(self.session, &mut blueprint, (table.oid, index.as_ref())).await?);
        }
        Ok(match obstacles.is_empty() {
            true => Planned::new(Strategy::Transform(Box::new(blueprint)), reason),
            false => Planned::hindered(&reason, obstacles, rewrites),
        })
    }

    async fn has_default_partition(&mut self, one: &Resolved<'_>) -> Result<bool> {
        const SQL: &str =
            "SELECT to_jsonb(partdefid <> 0) FROM pg_partitioned_table WHERE partrelid = ($1 #>> '{}')::oid";
        let found: Vec<bool> = self.session.json(SQL, json!(one.target().map(|parent| parent.oid))).await?;
        Ok(found.contains(&true))
    }

    async fn change_type(&mut self, name: &Path, reason: &str) -> Result<Planned> {
        let sql = include_str!("type_users.sql").replace("@TYPE@", &on_users_path("to_regtype($1 #>> '{}')::oid"));
        let tables: Vec<u32> = self.session.json(&sql, json!(name.to_string())).await?;
        if tables.is_empty() {
            return Ok(Planned::direct());
        }
        Ok(Planned { tables, ..Planned::blocking(reason, false) })
    }
}
