//! An exact, empty copy of some tables and all that depends on them, inside a transaction that is
//! rolled back. It has stubs for neighbours, so nothing done to it locks a real table.

use serde_json::json;

use super::{Scope, preconditions};
use crate::db::{Session, catalog, citus, pinned, run_each, strip_attachments, strip_grants, strip_owners};
use crate::error::SqlState;
use crate::model::Detail::{Check, ForeignKey, Index, NotNull};
use crate::model::{Definition, Object, Obstacle, Request, Stage, Table, create_tables, distribute, schemas};
use crate::sql::{Ident, Literal, Renamer, list};
use crate::{Error, ErrorKind, Result};

/// Statements that let definitions run as they were printed, whatever the user's settings.
const PLAIN_DEFAULTS: &str = "SET LOCAL check_function_bodies = off; SET LOCAL default_tablespace = ''";
const ON_WORKERS_TOO: &str = "
    SET LOCAL citus.enable_ddl_propagation = on; SET LOCAL citus.enable_unsafe_triggers = on;
    SET LOCAL citus.shard_replication_factor = 1";
/// Holds the prefix of a reserved schema. As a setting, it comes back when a savepoint is undone.
const RESERVED: &str = "recast.reserved";

#[derive(Clone)]
pub(crate) struct Replica {
    pub renamer: Renamer,
    /// What could not be made, and why.
    pub flaws: Vec<Obstacle>,
    /// Whether a flaw can change what a statement does to the tables' rows.
    pub misleading: bool,
    /// Whether Citus has the copies of its tables in its charge, and so judges what is done to them.
    pub is_distributed: bool,
}

impl Replica {
    /// Makes the first schema, which is all that most replicas need. A new schema discards every
    /// cached plan, so it comes before the catalog is first read. A distributed one is made on the workers too.
    pub async fn open(session: &mut Session, is_distributed: bool) -> Result<Self> {
        if session.is_citus() {
            session.execute(if is_distributed { ON_WORKERS_TOO } else { citus::HERE_ONLY }).await?;
        }
        // A schema that was reserved under another role does not show that this one may make any.
        let (may_create, reserved) = reservation(session).await?;
        let reserved = reserved.filter(|_| may_create);
        let renamer = Renamer::new(reserved.clone().unwrap_or_else(schemas::rehearsal_prefix));
        match reserved {
            Some(_) => session.execute(&format!("SET LOCAL {RESERVED} = ''")).await.map(drop)?,
            None => create_schemas(session, &[&renamer.numbered(0)]).await?,
        }
        Ok(Self { renamer, flaws: Vec::new(), misleading: false, is_distributed })
    }

    /// Makes that schema now, for one replica after another that is opened in a savepoint and undone.
    /// They then share the plans of the catalog queries.
    pub async fn reserve(session: &mut Session) -> Result<()> {
        // Citus must be told with each schema whether it is for the workers too.
        if session.is_citus() || !matches!(reservation(session).await?, (true, None)) {
            return Ok(());
        }
        let prefix = schemas::rehearsal_prefix();
        create_schemas(session, &[&Renamer::new(prefix.clone()).numbered(0)]).await?;
        session.execute(&format!("SET LOCAL {RESERVED} = {}", Literal(&prefix))).await.map(drop)
    }

    /// Makes the other schemas, the tables, and all that depends on them. `schemas` get scratch schemas too.
    pub async fn build(&mut self, session: &mut Session, source: &Definition, schemas: &[Ident]) -> Result<()> {
        schemas.iter().for_each(|schema| self.renamer.add_schema(schema));
        for (space, name) in source.objects.iter().filter_map(|object| object.name.as_ref()) {
            self.renamer.add(*space, name);
        }
        let first = self.renamer.numbered(0);
        let others = Vec::from_iter(self.renamer.scratch_schemas().into_iter().filter(|scratch| **scratch != first));
        if !others.is_empty() {
            create_schemas(session, &others).await?;
        }
        let stubs: Vec<Table> = source.neighbours.iter().map(stub).collect();
        let options = source.tables.iter().filter_map(Table::set_options);
        let statements = create_tables(&source.tables).into_iter().chain(options).chain(create_tables(&stubs));
        self.run(session, statements).await.map_err(|error| self.unrehearsable(error))?;
        let (early, late) =
            source.objects.split_at(source.objects.partition_point(|object| object.stage < Stage::Outfit));
        let schemas: Vec<Ident> = self.renamer.scratch_schemas().into_iter().cloned().collect();
        let schemas: Vec<&Ident> = schemas.iter().collect();
        let triggers =
            if schemas.is_empty() { Vec::new() } else { preconditions::event_triggers(session, None).await? };
        if !triggers.is_empty() && self.attempt(session, vec![strip_owners(&schemas)]).await?.is_some() {
            let cause = "gives new tables an owner from whom this role cannot take them";
            let remedy = format!("Have it pass over the schemas {}.", schemas::GLOB);
            self.flaws.push(Obstacle::new(format!("event trigger {}", list(&triggers)), cause, remedy));
        }
        self.furnish(session, early).await?;
        if !triggers.is_empty() {
            // What cannot be taken off shows when the replica is compared with its source.
            self.attempt(session, vec![strip_attachments(&schemas), strip_grants(&schemas)]).await?;
        }
        let (outfit, last) = late.split_at(late.partition_point(|object| object.stage < Stage::Swap));
        if !self.is_distributed {
            return self.furnish(session, late).await;
        }
        // Citus refuses to give a distribution column a default, and to distribute a table before its parent.
        self.furnish(session, outfit).await?;
        // Citus would register the sequences through a connection of its own, which cannot see the replica's schemas.
        let names = list(schemas.iter().map(|schema| Literal(schema.as_str())));
        session.execute(&run_each(&include_str!("untie_sequences.sql").replace("@SCHEMAS@", &names))).await?;
        let tables: Vec<Table> = source.tables.iter().chain(&source.neighbours).map(apart).collect();
        let distributed = session.execute(&distribute(&tables, |name| self.renamer.scratch(name))).await;
        distributed.map_err(|error| error.reworded(|text| self.renamer.to_real_prose(text)))?;
        self.furnish(session, last).await
    }

    /// Makes the objects. Those that fail become flaws, so that all of them are reported at once.
    async fn furnish(&mut self, session: &mut Session, objects: &[Object]) -> Result<()> {
        let creates = objects.iter().filter_map(|object| object.create.clone());
        if self.attempt(session, creates.collect()).await?.is_none() {
            return Ok(());
        }
        let mut failed = Vec::new();
        for object in objects {
            if self.attempt(session, Vec::from_iter(object.create.clone())).await?.is_some() {
                failed.push(object);
            }
        }
        // An object may fail only because it comes too early, which a direct statement can live with.
        for object in failed {
            let error = self.attempt(session, Vec::from_iter(object.create.clone())).await?;
            self.flaws.push(self.flaw(object, error.as_ref()));
            let judges_rows = matches!(object.detail, Some(Index(_) | Check { .. } | NotNull { .. } | ForeignKey(_)));
            self.misleading |= error.is_some() && judges_rows;
        }
        Ok(())
    }

    /// `error` is `None` if the object could be made, but only after the others.
    fn flaw(&self, object: &Object, error: Option<&Error>) -> Obstacle {
        let drop = "Drop it, and create it again afterwards.";
        let Some(error) = error else {
            let cause = "uses something that can be made only after it, such as a function of the table's row type";
            return Obstacle::new(&object.label, cause, drop);
        };
        let as_owner = "Run the change as a role that can create it, or drop it and create it again afterwards.";
        let cause = format!("cannot be made again: {}", self.renamer.to_real_prose(error.message()));
        Obstacle::new(&object.label, cause, if error.is(SqlState::InsufficientPrivilege) { as_owner } else { drop })
    }

    /// Runs statements that hold real names, and returns their error after undoing them.
    pub async fn attempt(&self, session: &mut Session, statements: Vec<String>) -> Result<Option<Error>> {
        if statements.is_empty() {
            return Ok(None);
        }
        session.execute("SAVEPOINT attempt").await?;
        match self.run(session, statements.into_iter()).await {
            Ok(()) => session.execute("RELEASE attempt").await.map(|_| None),
            Err(error) if error.is_transient() => Err(error),
            Err(error) => session.undo("attempt").await.map(|()| Some(error)),
        }
    }

    async fn run(&self, session: &mut Session, statements: impl Iterator<Item = String>) -> Result<()> {
        let statements: Vec<String> = statements.map(|sql| self.renamer.to_scratch(&sql)).collect();
        let users =
            "SELECT pg_catalog.set_config('recast.tablespace', pg_catalog.current_setting('default_tablespace'), true)";
        let back =
            "SELECT pg_catalog.set_config('default_tablespace', pg_catalog.current_setting('recast.tablespace'), true)";
        session.execute(&format!("{users}; {PLAIN_DEFAULTS}; {}\n; {back}", statements.join("\n;"))).await.map(drop)
    }

    /// Gives the scratch schemas the default privileges of the real schemas, for a sequence that the
    /// user's statement may make.
    pub async fn inherit_default_privileges(&self, session: &mut Session) -> Result<()> {
        let pairs: Vec<_> = self.renamer.schemas().collect();
        let statements = default_privileges(session, &pairs).await?;
        session.execute(&statements.join(";")).await.map(drop)
    }

    /// The replica's definition as it is now. `others` are those of its tables that have no real one's name.
    pub async fn read(
        &self,
        session: &mut Session,
        source: &Definition,
        like: &Request,
        others: &[u32],
    ) -> Result<Definition> {
        let Definition { tables, neighbours, .. } = source;
        let copies = tables.iter().chain(neighbours).map(|table| self.renamer.scratch(&table.name));
        let mut found = session.resolve(copies).await?.into_iter().map(|copy| Some(copy?.oid));
        let tables = found.by_ref().take(tables.len()).flatten().chain(others.iter().copied()).collect();
        let request = Request { tables, neighbours: found.flatten().collect(), views: Vec::new(), ..like.clone() };
        let scope = Scope::find(session, &request).await?;
        Definition::read(session, &scope, Some(&self.renamer)).await
    }

    fn unrehearsable(&self, error: Error) -> Error {
        if error.is_transient() {
            return error;
        }
        Error::refused("cannot make an empty copy of the table to rehearse on")
            .with_detail(self.renamer.to_real_prose(error.message()))
            .with_hint("Run the statement with psql, at a quiet time.")
    }
}

/// Statements that give the second schema of each pair the current role's default privileges in the first.
pub(crate) async fn default_privileges(session: &mut Session, pairs: &[(&Ident, &Ident)]) -> Result<Vec<String>> {
    session.json(include_str!("default_privileges.sql"), json!(pairs)).await
}

/// Whether the role may create schemas, and the prefix of the reserved one.
async fn reservation(session: &mut Session) -> Result<(bool, Option<String>)> {
    let sql = format!(
        "SELECT has_database_privilege(current_database(), 'CREATE'), nullif(current_setting('{RESERVED}', true), '')"
    );
    session.last_row_as_user(&pinned(&sql)).await
}

async fn create_schemas(session: &mut Session, schemas: &[&Ident]) -> Result<()> {
    let create: String = schemas.iter().map(|schema| format!("CREATE SCHEMA {schema};")).collect();
    match session.execute(&format!("{create} {}", open_schemas(schemas))).await {
        Err(error) if error.is(SqlState::InsufficientPrivilege) => {
            Err(error.with_kind(ErrorKind::Refused).with_hint(catalog::CREATE_REMEDY))
        }
        result => result.map(drop),
    }
}

/// A neighbour with no more than a foreign key or a rule needs.
fn stub(neighbour: &Table) -> Table {
    let mut stub = Table { tablespace: None, access_method: None, ..neighbour.clone() };
    stub.columns.iter_mut().for_each(|column| column.generated = None);
    stub
}

/// The table in a colocation group that no real one has. One shard will do, unless their places are in question.
fn apart(table: &Table) -> Table {
    let mut table = table.clone();
    if let Some(distribution) = table.distribution.as_mut().filter(|distribution| !distribution.is_regrouped) {
        (distribution.is_regrouped, distribution.shards) = (true, 1);
    }
    table
}

/// Lets owners and grantors act in scratch schemas. It must be undone before the transaction commits.
pub(crate) fn open_schemas(schemas: &[&Ident]) -> String {
    format!("GRANT USAGE, CREATE ON SCHEMA {} TO PUBLIC", list(schemas))
}

pub(crate) fn close_schemas(schemas: &[&Ident]) -> String {
    format!("REVOKE ALL ON SCHEMA {} FROM PUBLIC", list(schemas))
}
