//! Plans a script, each statement against what the earlier ones will have made.
//!
//! The earlier statements run in a *world*: a replica of every table that the script names, in a
//! transaction that is rolled back. Only DDL that can be aimed at that replica runs there.

use std::collections::{BTreeMap, BTreeSet};

use super::lock_table::{self, Load, LockTable};
use super::stamp::Stamp;
use super::{Class, Plan, Planned, Planner, Strategy, size_of};
use crate::db::{Relation, Session, Settings};
use crate::error::SqlState;
use crate::model::{Definition, Options, Request};
use crate::schema::{Replica, Scope, family, preconditions};
use crate::sql::{Ident, Kind, Literal, Mention, Name, Path, Space, Statement, list, parse, significant};
use crate::{Error, ErrorKind, Result};

/// A transaction can lock only so many tables, so a script that makes more is not run in a world.
const MOST_NEW_TABLES: usize = 100;
/// Tables of less than this are scanned or rewritten in no time.
pub(crate) const SMALL: u64 = 1 << 20;

#[derive(Debug, Clone)]
pub(crate) struct Foreseen {
    pub plan: Plan,
    /// Whether it can run as written with no long stall, because it is direct or its tables are small.
    pub is_quick: bool,
    /// Whether it need not be planned again, because it is about a table that the script makes.
    pub is_settled: bool,
}

/// Changes nothing, and leaves the session with the settings that it had.
pub(crate) async fn foresee(
    session: &mut Session,
    settings: &Settings,
    statements: &[Statement],
    options: &Options,
) -> Result<Vec<Foreseen>> {
    let creations = statements.iter().filter_map(|statement| Some(statement.creates.as_ref()?.path.name.clone()));
    let is_bulk = creations.count() > MOST_NEW_TABLES;
    let mut stamp = Stamp::take(session, statements).await?;
    loop {
        Planner::new(session, &options.tuning).begin().await?;
        let foreseen = Seer { is_bulk, ..Seer::new(settings, options) }.run(session, statements).await;
        let undone = session.rollback().await;
        if undone.is_err() || stamp.holds(session).await? {
            return foreseen.and_then(|foreseen| undone.map(|()| foreseen));
        }
    }
}

struct Seer<'a> {
    settings: Settings,
    options: &'a Options,
    is_bulk: bool,
    world: Option<World>,
    /// Whether a world would take too much of the server's lock table, or more of it.
    is_crowded: bool,
    /// The names of the relations that the script has made so far.
    created: BTreeSet<Ident>,
    /// Whether an earlier statement could not be run, so that an error may be only ours.
    is_uncertain: bool,
}

impl<'a> Seer<'a> {
    fn new(base: &'a Settings, options: &'a Options) -> Self {
        Self {
            settings: base.clone(),
            options,
            is_bulk: false,
            world: None,
            is_crowded: false,
            created: BTreeSet::new(),
            is_uncertain: false,
        }
    }

    async fn run(&mut self, session: &mut Session, statements: &[Statement]) -> Result<Vec<Foreseen>> {
        let last_to_judge = statements.iter().rposition(|s| s.may_read_rows() || matches!(s.kind, Kind::AlterTable(_)));
        let mut foreseen = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            let rest = statements.get(index..).unwrap_or_default();
            let matters = last_to_judge.is_some_and(|last| index < last);
            foreseen.push(
                self.step(session, statement, rest, matters).await.map_err(|error| error.at(&statement.location))?,
            );
        }
        Ok(foreseen)
    }

    /// `matters` is whether a later statement's plan may depend on this one.
    async fn step(
        &mut self,
        session: &mut Session,
        statement: &Statement,
        rest: &[Statement],
        matters: bool,
    ) -> Result<Foreseen> {
        let is_on_new = statement.target().is_some_and(|target| self.created.contains(&target.path.name));
        let is_settled = self.is_bulk && (is_on_new || (statement.creates.is_some() && statement.relations.is_empty()));
        if !statement.moves_or_renames() {
            self.created.extend(
                statement
                    .creates
                    .as_ref()
                    .filter(|_| !statement.says(&["if", "not", "exists"]))
                    .map(|new| new.path.name.clone()),
            );
        }
        if is_settled {
            self.is_uncertain = true;
            let planned = Planned::new(Strategy::Direct, "is about a table that this script makes");
            return Ok(Foreseen { plan: planned.describe(statement, 0, self.options), is_quick: true, is_settled });
        }
        let foreseen = self.judge(session, statement).await?;
        match &statement.kind {
            Kind::Setting { name, .. } => self.set(session, statement, name.as_deref()).await?,
            _ if matters => self.perform(session, statement, rest).await?,
            _ => self.is_uncertain = true,
        }
        Ok(foreseen)
    }

    async fn judge(&mut self, session: &mut Session, statement: &Statement) -> Result<Foreseen> {
        let planned = if statement.relations.is_empty() && !statement.may_read_rows() {
            Planned::without_server(statement)
        } else {
            session.execute("SAVEPOINT judgement").await?;
            let planned = self.plan(session, statement).await;
            session.undo("judgement").await?;
            match planned {
                Err(error) if self.is_uncertain && error.kind() == ErrorKind::Failed => Planned::new(
                    Strategy::Unanalysed,
                    "is not analysed: it depends on earlier statements, and is planned when its turn comes",
                ),
                planned => planned.map_err(|error| error.reworded(|text| self.to_real(text)))?,
            }
        };
        let real = |oid: &u32| self.world.as_ref().and_then(|world| world.sources.get(oid)).copied().unwrap_or(*oid);
        let (mut rows, total) = match planned.class() {
            Class::Direct => (0, 0),
            _ => size_of(session, &planned.tables.iter().map(real).collect::<Vec<_>>()).await?,
        };
        if !planned.referrers.is_empty() {
            let referrers = family(session, &planned.referrers.iter().map(real).collect::<Vec<_>>()).await?;
            rows += size_of(session, &Vec::from_iter(referrers)).await?.0;
        }
        let is_unknown = matches!(planned.strategy, Strategy::Unanalysed) && statement.may_read_rows();
        let is_small = planned.is_size_known && !planned.tables.is_empty() && rows < SMALL;
        let is_quick = !is_unknown && !planned.remakes_dependents && (planned.class() == Class::Direct || is_small);
        let plan = planned.describe(statement, total, self.options).reworded(|text| self.to_real(text));
        Ok(Foreseen { plan, is_quick, is_settled: false })
    }

    async fn plan(&self, session: &mut Session, statement: &Statement) -> Result<Planned> {
        let mut aimed = statement.clone();
        if let Some(world) = &self.world
            && let Some(reparsed) = parse(&world.aim(session, statement).await?.0, None)?.pop()
        {
            aimed = Statement { location: statement.location.clone(), ..reparsed };
        }
        let mut planned = Planner::new(session, &self.options.tuning).plan_in_transaction(&[aimed]).await?;
        if let (Some(world), Strategy::Transform(_)) = (&self.world, &planned.strategy) {
            let obstacles = world.hidden_obstacles(session, &planned.tables, self.options).await?;
            if !obstacles.is_empty() {
                planned.strategy = Strategy::Blocking { obstacles, rewrites: true };
            }
        }
        Ok(planned)
    }

    async fn set(&mut self, session: &mut Session, statement: &Statement, name: Option<&str>) -> Result<()> {
        session.execute("SAVEPOINT setting").await?;
        match session.execute(&format!("{}\n; RELEASE setting", statement.for_session())).await {
            Ok(_) => self.settings = self.settings.after_set(session, name).await?,
            Err(_) if self.is_uncertain => session.undo("setting").await?,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Runs the statement in the world, if that is safe.
    async fn perform(&mut self, session: &mut Session, statement: &Statement, rest: &[Statement]) -> Result<()> {
        let is_inert = matches!(
            statement.kind,
            Kind::Begin | Kind::Commit | Kind::Reindex { .. } | Kind::VacuumFull | Kind::Blocking { .. }
        );
        if is_inert || statement.begins_with(&["comment", "grant", "revoke", "analyze"]) {
            return Ok(());
        }
        if statement.begins_with(&["select", "insert", "update", "delete"]) {
            self.is_uncertain = self.is_uncertain || may_change_schema(session, statement).await?;
            return Ok(());
        }
        let is_safe = match statement.kind {
            Kind::Definition { rehearsable } => rehearsable,
            Kind::NotAnalysed | Kind::Rollback | Kind::ChangeType { .. } => false,
            _ => true,
        };
        if !is_safe || !statement.understood {
            self.is_uncertain = true;
            return Ok(());
        }
        if self.world.is_none() && !self.is_crowded {
            self.world = World::make(session, rest).await?;
        }
        self.is_crowded = match &self.world {
            Some(world) => self.is_crowded || lock_table::held(session).await? > world.most_locks,
            None => true,
        };
        let Some(world) = self.world.as_ref().filter(|_| !self.is_crowded) else {
            self.is_uncertain = true;
            return Ok(());
        };
        session.execute("SAVEPOINT performance").await?;
        match world.perform(session, statement).await {
            Ok(true) => session.execute("RELEASE performance").await.map(drop),
            Err(error) if error.is_transient() && !error.gave_way() => Err(error),
            // Views can be in the way here, though the change itself will make them again.
            Err(error)
                if !self.is_uncertain
                    && !(error.is(SqlState::FeatureNotSupported) && self.options.tuning.rebuild_views)
                    && world.replica.flaws.is_empty()
                    && !error.gave_way()
                    && statement.may_read_rows() =>
            {
                Err(error.reworded(|text| world.replica.renamer.to_real_prose(text)))
            }
            _ => {
                self.is_uncertain = true;
                session.undo("performance").await
            }
        }
    }

    fn to_real(&self, text: &str) -> String {
        self.world.as_ref().map_or_else(|| text.to_owned(), |world| world.replica.renamer.to_real_prose(text))
    }
}

struct World {
    replica: Replica,
    /// The real relation of each of the replica's.
    sources: BTreeMap<u32, u32>,
    /// Its locks last until it ends, and each rehearsal needs its own beside them.
    most_locks: u64,
}

impl World {
    /// Returns `None` if it would take too many locks.
    async fn make(session: &mut Session, statements: &[Statement]) -> Result<Option<Self>> {
        let mentions = || statements.iter().flat_map(|statement| statement.relations.iter().chain(&statement.creates));
        let paths: BTreeSet<&Path> = mentions().map(|mention| &mention.path).collect();
        let mut request = Request { rebuild_views: true, ..Request::default() };
        for relation in session.resolve(&paths.iter().copied().collect::<Vec<_>>()).await?.into_iter().flatten() {
            match relation.kind {
                _ if relation.temporary || relation.name.schema.as_str() == "pg_catalog" => {}
                'v' => request.views.push(relation.oid),
                _ if relation.is_table() || relation.is_index_of_table() => request.tables.push(relation.table_oid),
                _ => {}
            }
        }
        let mut replica = Replica::open(session).await?;
        let scope = Scope::find(session, &request).await?;
        let lock_table = LockTable::read(session, &scope).await?;
        let most_locks = lock_table.room_for_a_script();
        if lock_table.needed(Load::Replica) > most_locks {
            return Ok(None);
        }
        let source = Definition::read(session, &scope, None).await?;

        let on_path = search_path(session).await?;
        let named = paths.iter().filter_map(|path| path.schema.clone());
        let schemas: Vec<Ident> = on_path.into_iter().chain(named).collect();
        replica.build(session, &source, &schemas).await?;

        let tables = source.tables.iter().chain(&source.neighbours).map(|table| (table.oid, &table.name));
        let others = source.objects.iter().filter_map(|object| match &object.name {
            Some((Space::Relation, name)) => Some((object.oid, name)),
            _ => None,
        });
        let relations: BTreeMap<u32, &Name> = tables.chain(others).collect();
        let twins: Vec<Path> = relations.values().map(|name| Path::from(&replica.renamer.scratch(name))).collect();
        let twins = session.resolve(&twins.iter().collect::<Vec<_>>()).await?;
        let sources =
            twins.into_iter().zip(relations).filter_map(|(twin, (real, _))| Some((twin?.oid, real))).collect();
        Ok(Some(Self { replica, sources, most_locks }))
    }

    /// The statement aimed at the world, and whether it then names no real relation.
    async fn aim(&self, session: &mut Session, statement: &Statement) -> Result<(String, bool)> {
        let twins = &self.replica.renamer;
        let on_path = search_path(session).await?;
        let candidates = |mention: &Mention| -> Vec<Name> {
            let schemas = if mention.path.schema.is_some() { mention.path.schema.as_slice() } else { &on_path };
            schemas.iter().map(|schema| Name { schema: schema.clone(), name: mention.path.name.clone() }).collect()
        };
        let mut names = BTreeMap::new();
        let mut is_contained = true;
        for mention in &statement.relations {
            let candidates = candidates(mention);
            let paths: Vec<Path> =
                candidates.iter().flat_map(|name| [Path::from(&twins.scratch(name)), Path::from(name)]).collect();
            let found = session.resolve(&paths.iter().collect::<Vec<_>>()).await?;
            // A real relation that has had a twin is hidden, even once the script has dropped the twin.
            let visible = found.iter().flatten().find(|relation| !twins.contains(&relation.name));
            let is_twin = |relation: &Relation| twins.real_schema(relation.name.schema.as_str()).is_some();
            is_contained &= visible.is_none_or(is_twin);
            let gone = || candidates.iter().find(|name| twins.contains(name)).map(|name| twins.scratch(name));
            names.extend(
                visible.map(|relation| relation.name.clone()).or_else(gone).map(|name| (mention.span.start, name)),
            );
        }
        if let Some(new) =
            statement.creates.as_ref().filter(|_| !statement.moves_or_renames() && !statement.makes_temporary())
        {
            let name = candidates(new).first().map(|name| twins.scratch(name));
            is_contained &= name.as_ref().is_some_and(|name| twins.real_schema(name.schema.as_str()).is_some());
            names.extend(name.map(|name| (new.span.start, name)));
        }
        Ok((statement.retarget(|mention| names.get(&mention.span.start).cloned()), is_contained))
    }

    /// Says whether the statement could be run.
    async fn perform(&self, session: &mut Session, statement: &Statement) -> Result<bool> {
        let (sql, is_contained) = self.aim(session, statement).await?;
        if !is_contained || statement.says(&["concurrently"]) && !matches!(statement.kind, Kind::CreateIndex { .. }) {
            return Ok(false);
        }
        // Functions and constants find the world's relations by the search path.
        let path: String = session.scalar_as_user("SHOW search_path").await?;
        let on_path = search_path(session).await?;
        let twins = on_path.iter().map(|schema| self.replica.renamer.scratch(&Name::new(schema, "")).schema);
        let widened = list(
            Some(path.clone())
                .filter(|path| !matches!(path.as_str(), "" | "\"\""))
                .into_iter()
                .chain(twins.map(|twin| twin.to_string())),
        );
        let set = |path: &str| format!("SELECT pg_catalog.set_config('search_path', {}, true)", Literal(path));
        // What still reaches a real object, such as a type, must not wait for it.
        let guard = "SET LOCAL check_function_bodies = off; SET LOCAL statement_timeout = '2s'";
        session
            .execute(&format!("{guard}; {}; {sql}\n; {}; SET LOCAL statement_timeout = 0", set(&widened), set(&path)))
            .await?;
        Ok(true)
    }

    /// The real tables' obstacles, which a replica lacks, less those that the script drops.
    async fn hidden_obstacles(
        &self,
        session: &mut Session,
        tables: &[u32],
        options: &Options,
    ) -> Result<Vec<crate::Obstacle>> {
        let tables: Vec<u32> = tables.iter().filter_map(|oid| self.sources.get(oid).copied()).collect();
        let request = Request { tables, rebuild_views: options.tuning.rebuild_views, ..Request::default() };
        let mut scope = Scope::find(session, &request).await?;
        let source = Definition::read(session, &scope, None).await?;
        let dropped = self.dropped(session).await?;
        scope.dependents.retain(|dependent| dependent.host.is_none_or(|(host, _)| !dropped.contains(&host)));
        for relations in [&mut scope.tables, &mut scope.remade_views, &mut scope.repointed_views] {
            relations.retain(|relation| !dropped.contains(relation));
        }
        preconditions::obstacles(session, &scope, &source, options.tuning.allow_publish_all).await
    }

    /// The real relations whose twins the script has dropped, by name or by CASCADE.
    async fn dropped(&self, session: &mut Session) -> Result<BTreeSet<u32>> {
        const GONE: &str = "
            SELECT to_jsonb(twin::bigint) FROM jsonb_array_elements_text($1) twin
            WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = twin::oid)";
        let gone: Vec<u32> = session.json(GONE, self.sources.keys().copied().collect()).await?;
        Ok(gone.iter().filter_map(|twin| self.sources.get(twin).copied()).collect())
    }
}

/// Whether a query may make or alter a table, by `SELECT INTO` or through the user's own code.
async fn may_change_schema(session: &mut Session, query: &Statement) -> Result<bool> {
    if query.begins_with(&["select"]) && query.says(&["into"]) {
        return Ok(true);
    }
    let words: BTreeSet<Ident> = significant(&query.sql).iter().filter_map(|token| token.ident()).collect();
    Ok(session.json::<bool>(include_str!("runs_code.sql"), serde_json::json!(words)).await?.contains(&true))
}

async fn search_path(session: &mut Session) -> Result<Vec<Ident>> {
    let schemas: Vec<(String,)> =
        session.rows_as_user("SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))::text").await?;
    Ok(schemas.into_iter().map(|(schema,)| Ident::new(schema)).collect())
}

impl Plan {
    /// The plan for a statement that runs as written after all, because its tables are new or small.
    pub(crate) fn run_as_written(self) -> Self {
        if self.class == Class::Direct {
            return Self { refusal: None, ..self };
        }
        let notes = vec!["Its tables are new or under 1 MB, so it runs as written.".to_owned()];
        Self { notes, steps: Vec::new(), obstacles: Vec::new(), extra_disk_bytes: None, refusal: None, ..self }
    }

    fn reworded(mut self, reword: impl Fn(&str) -> String) -> Self {
        let obstacles = self.obstacles.iter_mut().flat_map(|obstacle| [&mut obstacle.object, &mut obstacle.cause]);
        let lists = self.steps.iter_mut().chain(&mut self.locks).chain(&mut self.notes).chain(&mut self.table);
        for text in lists.chain(obstacles).chain([&mut self.reason]) {
            *text = reword(text);
        }
        self.refusal = self.refusal.map(|error: Error| error.reworded(&reword));
        self
    }
}
