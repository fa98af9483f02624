//! A replica of every table that a script names, in a transaction that is rolled back. The script's
//! earlier statements run there, as far as they are DDL that can be aimed at it.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::db::{Relation, Session, citus};
use crate::model::{Definition, Obstacle, Request, Step, Table, Tuning};
use crate::plan::classify::Planner;
use crate::plan::lock_table::{self, Load, LockTable};
use crate::plan::planned::{Planned, Strategy};
use crate::plan::redirect::{redirect, search_path, search_replica_first};
use crate::schema::{Replica, Scope, preconditions};
use crate::sql::{
    Clause, Ident, Kind, Literal, Name, Path, Renamer, Space, Statement, list, relation_constants, splice,
};

#[derive(Clone)]
pub(super) struct ScriptReplica {
    replica: Replica,
    /// The real relation of each of the replica's.
    sources: BTreeMap<u32, u32>,
    /// The real relations that have a full copy, and the stubs of the others.
    unseen: BTreeSet<u32>,
    /// The real tables that are foreign. Their copies are ordinary tables.
    foreign: Vec<Table>,
    /// Its locks last until it ends, and each rehearsal needs its own beside them.
    most_locks: u64,
}

impl ScriptReplica {
    /// Returns `None` if it would take too many locks.
    pub async fn make(session: &mut Session, statements: &[Statement]) -> Result<Option<Self>> {
        let mentions = || statements.iter().flat_map(|statement| statement.relations.iter().chain(&statement.creates));
        let paths: BTreeSet<&Path> = mentions().map(|mention| &mention.path).collect();
        let mut request = Request { rebuild_views: true, ..Request::default() };
        for relation in session.resolve(&paths).await?.into_iter().flatten() {
            match relation.kind {
                _ if relation.temporary || relation.name.schema.as_str() == "pg_catalog" => {}
                'v' => request.views.push(relation.oid),
                _ if relation.is_table() || relation.is_index_of_table() => request.tables.push(relation.table_oid),
                _ => {}
            }
        }
        let is_distributed = citus::has_any(session, &request.tables).await?;
        let mut replica = Replica::open(session, is_distributed).await?;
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
        let copies = session.resolve(relations.values().map(|name| replica.renamer.scratch(name))).await?;
        let foreign = source.tables.iter().filter(|table| table.is_foreign()).cloned().collect();
        let sources = copies.into_iter().zip(relations.into_keys()).filter_map(|(copy, real)| Some((copy?.oid, real)));
        let sources: BTreeMap<u32, u32> = sources.collect();
        let is_stub = |real: &u32| scope.neighbours.contains(real);
        let unseen = sources.iter().map(|(copy, real)| if is_stub(real) { *copy } else { *real }).collect();
        Ok(Some(Self { replica, sources, unseen, foreign, most_locks }))
    }

    /// The real relation behind one of the replica's. Any other stands for itself.
    pub fn real_oid(&self, oid: u32) -> u32 {
        self.sources.get(&oid).copied().unwrap_or(oid)
    }

    /// Prose with the real schemas in place of the replica's.
    pub fn to_real(&self, text: &str) -> String {
        self.replica.renamer.to_real_prose(text)
    }

    pub fn has_only_new_tables(&self) -> bool {
        self.sources.is_empty()
    }

    /// Whether it lacks something that the real tables have.
    pub fn has_flaws(&self) -> bool {
        !self.replica.flaws.is_empty()
    }

    /// Whether Citus judges what is done to it.
    pub fn is_distributed(&self) -> bool {
        self.replica.is_distributed
    }

    /// Whether the statements so far have taken its share of the server's lock table.
    pub async fn is_full(&self, session: &mut Session) -> Result<bool> {
        Ok(lock_table::held(session).await? > self.most_locks)
    }

    /// The statement aimed at the replica, and whether it then names no real relation.
    pub async fn aim(&self, session: &mut Session, statement: &Statement) -> Result<(String, bool)> {
        let renamer = &self.replica.renamer;
        let on_path = search_path(session).await?;
        let is_scratch = |name: &Name| renamer.real_schema(name.schema.as_str()).is_some();
        let mut names = BTreeMap::new();
        let mut is_contained = true;
        for mention in &statement.relations {
            let candidates = candidates(&mention.path, &on_path);
            if let Some(relation) = self.first_visible(session, &candidates).await? {
                is_contained &= is_scratch(&relation.name);
                names.insert(mention.span.start, relation.name);
            } else if let Some(dropped) = candidates.iter().find(|name| renamer.contains(name)) {
                names.insert(mention.span.start, renamer.scratch(dropped));
            }
        }
        if let Some(new) = &statement.creates
            && !statement.moves_or_renames()
            && !statement.has(Clause::Temporary)
        {
            let name = candidates(&new.path, &on_path).first().map(|name| renamer.scratch(name));
            is_contained &= name.as_ref().is_some_and(is_scratch);
            names.extend(name.map(|name| (new.span.start, name)));
        }
        let (sql, mut constants) = (statement.retarget(|mention| names.get(&mention.span.start).cloned()), Vec::new());
        for (path, span) in relation_constants(&sql) {
            let copy =
                self.first_visible(session, &candidates(&path, &on_path)).await?.filter(|one| is_scratch(&one.name));
            constants.extend(copy.map(|copy| (span, Literal(&copy.name.to_string()).to_string())));
        }
        Ok((splice(&sql, constants), is_contained))
    }

    /// What the name stands for by now.
    pub async fn find(&self, session: &mut Session, path: &Path) -> Result<Option<Relation>> {
        let on_path = search_path(session).await?;
        self.first_visible(session, &candidates(path, &on_path)).await
    }

    /// The relations that the catalog has beside the ones that count: those with a full copy, and stubs.
    pub fn stands_for_nothing(&self) -> &BTreeSet<u32> {
        &self.unseen
    }

    /// A real relation that has had a copy is hidden, even once the script has dropped the copy.
    async fn first_visible(&self, session: &mut Session, candidates: &[Name]) -> Result<Option<Relation>> {
        let renamer = &self.replica.renamer;
        let found = session.resolve(candidates.iter().flat_map(|name| [renamer.scratch(name), name.clone()])).await?;
        Ok(found.into_iter().flatten().find(|relation| !renamer.contains(&relation.name)))
    }

    pub fn renamer(&self) -> &Renamer {
        &self.replica.renamer
    }

    /// The real relation behind one of the replica's, unless the script has made it.
    pub fn source_of(&self, relation: &Relation) -> Option<u32> {
        let is_scratch = self.renamer().real_schema(relation.name.schema.as_str()).is_some();
        if is_scratch { self.sources.get(&relation.table_oid).copied() } else { Some(relation.table_oid) }
    }

    /// The same for a table's OID.
    pub async fn source_of_table(&self, session: &mut Session, table: u32) -> Result<Option<u32>> {
        const SCHEMA: &str = "SELECT to_jsonb(nspname) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = ($1 #>> '{}')::oid";
        if let Some(source) = self.sources.get(&table) {
            return Ok(Some(*source));
        }
        let schemas: Vec<String> = session.json(SCHEMA, table.into()).await?;
        Ok(schemas.iter().any(|schema| self.renamer().real_schema(schema).is_none()).then_some(table))
    }

    /// The plan for a statement, as things stand on the replica. It leaves the transaction dirty.
    pub async fn plan(&self, planner: &mut Planner<'_>, statement: &Statement) -> Result<Planned> {
        let mut aimed = statement.rewritten(&self.aim(planner.session, statement).await?.0)?;
        // Only its own table is among its mentions.
        if matches!(statement.kind, Kind::Batch) {
            aimed = aimed.rewritten(&redirect(planner.session, self.renamer(), &aimed.sql, &[]).await?)?;
            search_replica_first(planner.session, self.renamer(), None).await?;
        }
        let mut planned = planner.plan(&[aimed]).await?;
        if matches!(planned.strategy, Strategy::Transform(_)) {
            let obstacles = self.hidden_obstacles(planner.session, &planned.tables, planner.tuning).await?;
            if !obstacles.is_empty() {
                planned.strategy = Strategy::Blocking { obstacles, rewrites: true };
            }
        }
        if let Strategy::Recipe(recipe) = &planned.strategy
            && recipe.steps.iter().any(|step| matches!(step, Step::BuildIndex { .. }))
        {
            let is_reached = |table: &&Table| planned.tables.iter().any(|copy| self.real_oid(*copy) == table.oid);
            let obstacles: Vec<Obstacle> = self.foreign.iter().filter(is_reached).map(Obstacle::foreign).collect();
            if !obstacles.is_empty() {
                planned.strategy = Strategy::Blocking { obstacles, rewrites: false };
            }
        }
        Ok(planned)
    }

    /// Whether running the statement touches nothing but the relations that it names and the objects that it makes.
    pub fn is_safe(statement: &Statement) -> bool {
        statement.understood
            && match statement.kind {
                Kind::Definition { rehearsable } => rehearsable || statement.renames_type(),
                Kind::NotAnalysed | Kind::Rollback | Kind::ChangeType { .. } => false,
                _ => true,
            }
    }

    /// Says whether the statement could be run.
    pub async fn perform(&self, session: &mut Session, statement: &Statement) -> Result<bool> {
        let (sql, is_contained) = self.aim(session, statement).await?;
        if !is_contained || statement.has(Clause::Concurrently) && !matches!(statement.kind, Kind::CreateIndex) {
            return Ok(false);
        }
        let performance = self.performance(session, &sql).await?;
        session.execute(&performance).await.map(|_| true)
    }

    /// Runs a `CREATE … AS` without its rows, and says whether that was possible.
    pub async fn make_empty(&self, session: &mut Session, statement: &Statement) -> Result<bool> {
        let aimed = statement.rewritten(&self.aim(session, statement).await?.0)?;
        let sql = redirect(session, self.renamer(), &aimed.without_data(), &[]).await?;
        let (path,): (String,) = session.last_row_as_user("SELECT pg_catalog.current_setting('search_path')").await?;
        search_replica_first(session, self.renamer(), None).await?;
        let back = format!("SELECT WHERE pg_catalog.set_config('search_path', {}, true) IS NULL", Literal(&path));
        session.execute(&format!("{sql}\n; {back}")).await.map(|_| true)
    }

    /// Runs `sql`, which is aimed at the replica. If that fails, it has no effect.
    pub async fn attempt(&self, session: &mut Session, sql: String) -> Result<()> {
        self.replica.attempt(session, vec![sql]).await.map(drop)
    }

    /// Statements that run `sql`, which is aimed at the replica, and return no row.
    pub async fn performance(&self, session: &mut Session, sql: &str) -> Result<String> {
        // Functions and constants find the replica's relations by the search path.
        const PATH: &str =
            "SELECT pg_catalog.current_setting('search_path'), pg_catalog.current_schemas(false)::pg_catalog.text[]";
        let (path, schemas): (String, Vec<String>) = session.last_row_as_user(PATH).await?;
        let own = Some(path.clone()).filter(|path| !matches!(path.as_str(), "" | "\"\""));
        let scratch = |schema| self.replica.renamer.scratch(&Name::new(&Ident::new(schema), "")).schema.to_string();
        let widened = list(own.into_iter().chain(schemas.into_iter().map(scratch)));
        let set =
            |path: &str| format!("SELECT WHERE pg_catalog.set_config('search_path', {}, true) IS NULL", Literal(path));
        // What still reaches a real object, such as a type, must not wait for it.
        let guard = "SET LOCAL check_function_bodies = off; SET LOCAL statement_timeout = '2s'";
        Ok(format!("{guard}; {}; {sql}\n; {}; SET LOCAL statement_timeout = 0", set(&widened), set(&path)))
    }

    /// The real tables' obstacles, which a replica lacks, less those that the script drops.
    async fn hidden_obstacles(&self, session: &mut Session, tables: &[u32], tuning: &Tuning) -> Result<Vec<Obstacle>> {
        let tables: Vec<u32> = tables.iter().filter_map(|oid| self.sources.get(oid).copied()).collect();
        let request = Request { tables, rebuild_views: tuning.rebuild_views, ..Request::default() };
        let mut scope = Scope::find(session, &request).await?;
        let source = Definition::read(session, &scope, None).await?;
        let dropped = self.dropped(session).await?;
        scope.dependents.retain(|dependent| dependent.host.is_none_or(|(host, _)| !dropped.contains(&host)));
        for relations in [&mut scope.tables, &mut scope.remade_views, &mut scope.repointed_views] {
            relations.retain(|relation| !dropped.contains(relation));
        }
        preconditions::obstacles(session, &scope, &source, tuning.allow_publish_all).await
    }

    /// The real relations whose copies the script has dropped, by name or by CASCADE.
    async fn dropped(&self, session: &mut Session) -> Result<BTreeSet<u32>> {
        const GONE: &str = "
            SELECT to_jsonb(replica::bigint) FROM jsonb_array_elements_text($1) replica
            WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = replica::oid)";
        let gone: Vec<u32> = session.json(GONE, self.sources.keys().copied().collect()).await?;
        Ok(gone.iter().filter_map(|oid| self.sources.get(oid).copied()).collect())
    }
}

/// What a name may stand for, in the order in which the server looks.
fn candidates(path: &Path, on_path: &[Ident]) -> Vec<Name> {
    let schemas = if path.schema.is_some() { path.schema.as_slice() } else { on_path };
    schemas.iter().map(|schema| Name { schema: schema.clone(), name: path.name.clone() }).collect()
}
