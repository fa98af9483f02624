//! Makes the replica, and runs the statements on it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::citus::name_check_as_citus;
use super::late;
use super::partitions::cluster;
use super::work::{Observed, Work, new_bounds, observe};
use crate::db::Session;
use crate::error::{SqlClass, SqlState};
use crate::model::{Definition, Object, Obstacle, Request};
use crate::plan::lock_table::{Load, LockTable};
use crate::plan::resolved::Resolved;
use crate::schema::{Fingerprint, Replica, Scope, family};
use crate::sql::{Ident, Kind, Mention, Name};
use crate::{Error, Result};

/// When it returns, the replica is as it was before the statements, and free for other trials.
pub(in crate::plan) struct Rehearsal {
    pub request: Request,
    pub scope: Scope,
    pub lock_table: LockTable,
    pub fingerprint: Fingerprint,
    pub replica: Replica,
    /// The real tables.
    pub source: Definition,
    /// The replica. Its OIDs and column numbers show what survives from `before` to `after`.
    pub before: Definition,
    pub after: Definition,
    pub work: Work,
    /// Whether objects that use a retyped column had to be dropped and made again.
    pub remakes_dependents: bool,
    /// The constraint of each partition whose bounds the statements set or narrow.
    pub new_bounds: BTreeMap<Name, String>,
    /// Where an unqualified new table goes.
    creation_schema: Option<Ident>,
}

pub(in crate::plan) enum Rehearsed {
    Done(Box<Rehearsal>),
    /// Nothing was tried, since these tables would fill the server's lock table.
    TooMany {
        tables: Vec<u32>,
        obstacle: Obstacle,
    },
}

impl Rehearsal {
    pub async fn run(session: &mut Session, all: &[Resolved<'_>], rebuild_views: bool) -> Result<Rehearsed> {
        check_disjoint(session, all).await?;
        let mut creation_schema = None;
        if let Some(created) = all.iter().find(|one| matches!(one.statement.kind, Kind::CreatePartition)) {
            let current = Some(session.current_schema().await?).filter(|schema| !schema.as_str().is_empty());
            creation_schema = created.statement.creates.as_ref().and_then(|new| new.path.schema.clone()).or(current);
        }
        let opened =
            Self::open(session, request(all, rebuild_views), Load::of_rehearsal(all), creation_schema.as_slice())
                .await?;
        let Rehearsed::Done(mut this) = opened else { return Ok(opened) };
        match this.perform(session, all, false).await {
            // Neither end of a foreign key can go first to a type that the other cannot be compared with.
            Err(error) if error.is(SqlState::DatatypeMismatch) && all.len() > 1 => {
                this.perform(session, all, true).await?
            }
            Err(error) if error.is(SqlState::FeatureNotSupported) && !rebuild_views => {
                return Err(late::suggest_rebuild(session, &this.scope, &this.request, error).await?);
            }
            Err(error) if error.class() == Some(SqlClass::SyntaxOrAccess) => {
                return Err(this.blame(session, all, error).await?);
            }
            result => result?,
        }
        Ok(Rehearsed::Done(this))
    }

    /// Makes the replica, and runs nothing on it yet. `schemas` get scratch schemas too, and the first takes new tables.
    pub async fn open(session: &mut Session, request: Request, load: Load, schemas: &[Ident]) -> Result<Rehearsed> {
        let mut replica = Replica::open(session, false).await?;
        let scope = Scope::find(session, &request).await?;
        let lock_table = LockTable::read(session, &scope).await?;
        if let Some(obstacle) = lock_table.obstacle(load) {
            return Ok(Rehearsed::TooMany { tables: scope.tables.into_iter().collect(), obstacle });
        }
        let source = Definition::read(session, &scope, None).await?;
        let fingerprint = Fingerprint::take(session, source.oids()).await?;
        replica.build(session, &source, schemas).await?;
        replica.inherit_default_privileges(session).await?;
        let before = replica.read(session, &source, &request, &[]).await?;
        Ok(Rehearsed::Done(Box::new(Self {
            request,
            scope,
            lock_table,
            fingerprint,
            replica,
            source,
            after: before.clone(),
            before,
            work: Work::default(),
            remakes_dependents: false,
            new_bounds: BTreeMap::new(),
            creation_schema: schemas.first().cloned(),
        })))
    }

    /// Runs the statements until the names that the server chooses are those that it would choose
    /// in the real schemas.
    async fn perform(&mut self, session: &mut Session, all: &[Resolved<'_>], defer_keys: bool) -> Result<()> {
        let late = late::objects(&self.source, &self.scope, &self.request, defer_keys);
        self.remakes_dependents = self.scope.dependents.iter().any(|dependent| {
            dependent.uses_any(&self.request.retyped) && late.iter().any(|object| object.oid == dependent.oid)
        });
        let mut placed: BTreeSet<String> = self.clashes(session).await?;
        loop {
            session.execute("SAVEPOINT performance").await?;
            let first = self.observe(session).await?;
            let last = match self.perform_once(session, all, &late).await {
                Ok(last) => last,
                Err(error) => return session.undo("performance").await.and(Err(error)),
            };
            if self.conclude(session, &mut placed, &[]).await? {
                self.work = Work::between(&first, &last);
                self.new_bounds = new_bounds(&first, &last, &self.after);
                return Ok(());
            }
        }
    }

    /// Undoes the savepoint `performance`, and says whether [`after`](Self::after) now holds its result. It does not if
    /// the server has chosen a name that a real object has. That name is then occupied, and added to `placed`.
    /// `others` are the tables that the statements have made or renamed.
    pub async fn conclude(
        &mut self,
        session: &mut Session,
        placed: &mut BTreeSet<String>,
        others: &[u32],
    ) -> Result<bool> {
        let clashes = &self.clashes(session).await? - placed;
        if clashes.is_empty() {
            self.after = self.replica.read(session, &self.source, &self.request, others).await?;
        }
        session.undo("performance").await?;
        for placeholder in &clashes {
            session.execute(placeholder).await?;
        }
        placed.extend(clashes.iter().cloned());
        Ok(clashes.is_empty())
    }

    pub(super) async fn perform_once(
        &self,
        session: &mut Session,
        all: &[Resolved<'_>],
        late: &[Object],
    ) -> Result<Vec<Observed>> {
        let renamer = &self.replica.renamer;
        let drops = late.iter().rev().filter_map(|object| object.drop.clone()).collect();
        if let Some(error) = self.replica.attempt(session, drops).await? {
            return Err(Error::refused("cannot make again all that uses the changed columns")
                .with_detail(renamer.to_real_prose(error.detail().unwrap_or(error.message()))));
        }
        for one in all.iter().filter(|one| !matches!(one.statement.kind, Kind::VacuumFull | Kind::AlterSequence)) {
            let sql = match (&one.statement.kind, one.target()) {
                (Kind::Cluster { index }, Some(table)) => cluster(&renamer.scratch(&table.name), index.as_ref()),
                (Kind::AlterTable(_), Some(table)) => {
                    name_check_as_citus(session, (&self.source, renamer), &renamer.scratch(&table.name), &self.aim(one))
                        .await?
                }
                _ => self.aim(one),
            };
            let result = session.execute(&sql).await;
            result.map_err(|error| error.reworded(|text| renamer.to_real_prose(text)).at(&one.statement.location))?;
        }
        let observed = self.observe(session).await?;
        self.make_again(session, late).await.map(|()| observed)
    }

    /// The objects that must be gone while the request's columns are retyped, in the order in which they are made.
    pub fn in_the_way_of_retyping(&self) -> Vec<Object> {
        late::objects(&self.source, &self.scope, &self.request, false)
    }

    pub async fn make_again(&self, session: &mut Session, objects: &[Object]) -> Result<()> {
        let renamer = &self.replica.renamer;
        for object in objects {
            if let Some(error) = self.replica.attempt(session, object.create.iter().cloned().collect()).await? {
                let error = error.reworded(|text| renamer.to_real_prose(text));
                let (label, cause) = (&object.label, error.detail().unwrap_or_default());
                let detail = format!("The {label} cannot be made again after the change. {cause}");
                return Err(error.with_detail(detail.trim_end()));
            }
        }
        Ok(())
    }

    /// The statement, aimed at the replica.
    pub fn aim(&self, one: &Resolved<'_>) -> String {
        let renamer = &self.replica.renamer;
        one.statement.retarget(|mention| {
            let name = self.real_name(one, mention)?;
            let exists = one.relations.iter().flatten().any(|relation| relation.name == name);
            (renamer.contains(&name) || !exists).then(|| renamer.scratch(&name))
        })
    }

    /// What a mention stands for, or will once the statement has run.
    pub fn real_name(&self, one: &Resolved<'_>, mention: &Mention) -> Option<Name> {
        let mut resolved = one.statement.relations.iter().zip(&one.relations);
        let schema = match resolved.find(|(other, _)| other.span == mention.span) {
            Some((_, Some(relation))) => return Some(relation.name.clone()),
            Some((_, None)) => mention.path.schema.as_ref(),
            None => mention.path.schema.as_ref().or(self.creation_schema.as_ref()),
        };
        Some(Name { schema: schema?.clone(), name: mention.path.name.clone() })
    }

    pub async fn observe(&self, session: &mut Session) -> Result<Vec<Observed>> {
        observe(session, &self.replica.renamer).await
    }

    /// For each name in the replica that a real object has too, a statement that occupies it.
    pub async fn clashes(&self, session: &mut Session) -> Result<BTreeSet<String>> {
        let pairs = json!(self.replica.renamer.schemas().collect::<Vec<_>>());
        Ok(session.json::<String>(include_str!("clashes.sql"), pairs).await?.into_iter().collect())
    }
}

fn request(all: &[Resolved<'_>], rebuild_views: bool) -> Request {
    let mut request = Request { rebuild_views, ..Request::default() };
    for one in all {
        for (mention, relation) in one.statement.relations.iter().zip(&one.relations) {
            let table = relation.as_ref().filter(|relation| relation.kind != 'S').map(|relation| relation.oid);
            if mention.referenced {
                request.neighbours.extend(table);
            } else {
                request.tables.extend(table);
            }
        }
        request.retyped.extend(one.statement.retyped_columns().cloned());
    }
    request
}

/// A row is converted once, so a second statement could not see the first one's values.
async fn check_disjoint(session: &mut Session, all: &[Resolved<'_>]) -> Result<()> {
    let mut seen = BTreeSet::new();
    for one in all.iter().filter(|_| all.len() > 1) {
        let Some(target) = one.target() else { continue };
        if seen.contains(&target.oid) {
            return Err(Error::refused(format!("cannot change {} twice in one transform", target.name.plain()))
                .with_hint("Put all of a table's changes in one ALTER TABLE, separated by commas. A whole inheritance or partition tree counts as one table.")
                .at(&one.statement.location));
        }
        seen.extend(family(session, &[target.oid]).await?);
    }
    Ok(())
}
