//! The folder's own history table.

use async_trait::async_trait;
use serde_json::json;
use sqlx::types::Json;

use super::file::{File, FileState};
use super::folder::{Contents, Folder};
use super::record::Record;
use super::tools::{Setup, Table};
use crate::coordinator::Checkpoint;
use crate::db::{Session, Settings, Width};
use crate::error::SqlState;
use crate::registry::Program;
use crate::sql::{Ident, Name, name_parts};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct History<'a> {
    pub contents: &'a Contents,
    pub table: Table,
    /// The table as SQL names it.
    pub text: String,
    pub exists: bool,
    /// The statements that make the missing schemas, one of which may be the table's.
    pub creation: String,
}

impl<'a> History<'a> {
    /// One that is known to exist.
    pub fn at(contents: &'a Contents, name: Name) -> Self {
        let text = name.to_string();
        Self { contents, table: Table { name, width: None }, text, exists: true, creation: String::new() }
    }

    pub async fn locate(session: &mut Session, folder: &Folder, contents: &'a Contents) -> Result<Self> {
        let history = Self::find(session, folder, contents).await?.ok_or_else(|| {
            Error::failed("no schema has been selected to create the history table in")
                .with_sqlstate(SqlState::InvalidSchemaName)
        })?;
        let table = &history.table.name;
        if session.tenant.as_ref().is_some_and(|schema| *schema != table.schema) {
            return Err(Error::refused(format!("cannot keep every schema's history in {}", table.plain()))
                .with_detail("What one schema has applied would count as applied in all.")
                .with_hint("Name the history table without a schema."));
        }
        history.check_current_schema(session).await?;
        Ok(history)
    }

    /// There is none if the search path has no schema for it.
    pub async fn find(session: &mut Session, folder: &Folder, contents: &'a Contents) -> Result<Option<Self>> {
        let setup = contents.format.setup();
        let named = folder.history_table.as_deref().or(setup.table.as_deref());
        let given = named.unwrap_or(contents.tool.profile().history.name);
        let creation = creation_of(session, &setup).await?;
        let on_path = if setup.searches_path { session.resolve_text(given).await? } else { None };
        let name = match on_path {
            Some(relation) => Some(relation.name),
            None => qualified(session, given, &creation).await?,
        };
        let Some(name) = name else { return Ok(None) };
        let mut history = Self { creation, ..Self::at(contents, name) };
        history.refresh(session).await?;
        Ok(Some(history))
    }

    /// Looks again whether the table exists.
    pub async fn refresh(&mut self, session: &mut Session) -> Result<()> {
        const IS_WIDE: &str = "
            SELECT to_jsonb(atttypid = 'int8'::regtype) FROM pg_attribute WHERE attrelid = ($1 #>> '{}')::oid AND attname = 'version'";
        let relation = session.resolve_text(&self.text).await?;
        self.exists = relation.is_some();
        if let Some(relation) = relation {
            let is_wide = session.json(IS_WIDE, relation.oid.into()).await?.contains(&true);
            self.table.width = Some(if is_wide { Width::Int8 } else { Width::Int4 });
        }
        Ok(())
    }

    /// The search path is the connection's to set, so a project that sets another would put its tables elsewhere.
    async fn check_current_schema(&self, session: &mut Session) -> Result<()> {
        let Setup { current_schema, connection_schema, .. } = self.contents.format.setup();
        let Some(wanted) = current_schema.or(connection_schema.filter(|_| session.tenant.is_none())) else {
            return Ok(());
        };
        if qualified(session, "any", &self.creation).await?.is_some_and(|name| name.schema == wanted) {
            return Ok(());
        }
        let (tool, schema) = (self.contents.tool.profile().name, wanted.as_str());
        Err(Error::refused(format!(
            "{tool}'s settings put schema {schema} first on the search path, and the connection does not"
        ))
        .with_hint(format!("Add currentSchema={schema},public to the database's URL.")))
    }

    /// Objects that no history accounts for may be those that the first files make.
    pub async fn check_empty_schemas(&self, session: &mut Session) -> Result<()> {
        let Some(emptiness) = self.contents.format.setup().emptiness.filter(|_| !self.exists) else { return Ok(()) };
        let schemas: Vec<&Ident> = emptiness.schemas.iter().chain([&self.table.name.schema]).collect();
        let wanted = json!({"schemas": schemas, "all": emptiness.counts_all_objects});
        let found = session.json::<(String, String)>(include_str!("occupant.sql"), wanted).await?.pop();
        let Some((schema, object)) = found else { return Ok(()) };
        let tool = self.contents.tool.profile().name;
        Err(Error::refused(format!("cannot begin {tool}'s history, since schema {schema} is not empty"))
            .with_detail(format!("It has {object}, so some of the files may be applied already."))
            .with_hint(format!("Baseline the database with {tool} first.")))
    }

    /// Makes the table if it was missing.
    pub async fn create(&self, session: &mut Session) -> Result<()> {
        if !self.exists {
            session.execute(&self.contents.format.create_sql(&self.table)).await?;
        }
        Ok(())
    }

    /// What every statement that records a file holds.
    pub fn record_phrase(&self) -> String {
        format!("INSERT INTO {} (", self.table)
    }

    /// The statement that records the file.
    pub fn record_sql(&self, file: &File) -> Result<String> {
        self.contents.format.record_sql(&self.table, file)
    }

    pub fn program(&self, file: &File) -> Program {
        Program::file(&self.text, file.key())
    }

    pub async fn records(&self, session: &mut Session) -> Result<Vec<Record>> {
        if !self.exists {
            return Ok(Vec::new());
        }
        let sql = format!("SELECT to_jsonb(record) FROM ({}) record", self.contents.format.records_sql(&self.table));
        let rows: Vec<(Json<Record>,)> = session.rows(&sql).await?;
        Ok(rows.into_iter().map(|(Json(record),)| record).collect())
    }

    /// Whether it holds the row that turns the tool's own runners away.
    pub async fn has_barrier(&self, session: &mut Session) -> Result<bool> {
        let Some(barrier) = self.contents.format.barrier(&self.table) else { return Ok(false) };
        session.scalar(&format!("SELECT EXISTS (SELECT FROM {} WHERE {})", self.table, barrier.condition)).await
    }

    /// Whether the record has the file's checksum.
    pub fn is_of(&self, record: &Record, file: Option<&File>) -> bool {
        let checksum = record.checksum.as_deref();
        checksum.is_some() && file.is_some_and(|file| self.contents.format.has_checksum(file, checksum))
    }

    /// Each file with its state. It fails if the history and the folder disagree.
    pub fn states(&self, records: &[Record]) -> Result<Vec<(&'a File, FileState)>> {
        let Contents { format, files, .. } = self.contents;
        Ok(files.iter().zip(format.states(&self.table, records, files)?).collect())
    }
}

/// The statements that make those of the tool's schemas that are missing.
async fn creation_of(session: &mut Session, setup: &Setup) -> Result<String> {
    const UNMET_PATH: &str =
        "SELECT pg_catalog.current_setting('search_path') WHERE pg_catalog.current_schema() IS NULL";
    const MISSING: &str = "
        SELECT pg_catalog.to_jsonb((pg_catalog.parse_ident(name))[1]) FROM pg_catalog.jsonb_array_elements_text($1) name
        WHERE pg_catalog.to_regnamespace(name) IS NULL";
    let mut schemas = setup.schemas.clone();
    if setup.creates_current_schema && schemas.is_empty() {
        let path = session.rows_as_user::<(String,)>(UNMET_PATH).await?.pop().unwrap_or_default().0;
        if let [only] = name_parts(&path).as_slice()
            && !["", "$user"].contains(&only.as_str())
        {
            schemas.push(only.to_string());
        }
    }
    let missing: Vec<Ident> = session.json(MISSING, json!(schemas)).await?;
    Ok(missing.iter().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {schema};")).collect())
}

/// The table that `CREATE TABLE name` would make after `creation`.
async fn qualified(session: &mut Session, name: &str, creation: &str) -> Result<Option<Name>> {
    const PARTS: &str =
        "SELECT pg_catalog.array_prepend(pg_catalog.current_schema()::text, pg_catalog.parse_ident($1))";
    session.execute(&format!("BEGIN; {creation}")).await?;
    let parts: Vec<Option<String>> = sqlx::query_scalar(PARTS).bind(name).fetch_one(session.connection()).await?;
    session.rollback().await?;
    Ok(match parts.as_slice() {
        [.., Some(schema), Some(name)] => Some(Name::new(&Ident::new(schema), name)),
        _ => None,
    })
}

/// A file's row in the history.
pub(super) struct Row<'a>(pub &'a History<'a>, pub &'a File);

#[async_trait]
impl Checkpoint for Row<'_> {
    async fn write(&self, session: &mut Session, _: &Settings) -> Result<()> {
        let Self(history, file) = self;
        history.create(session).await?;
        session.execute(&history.record_sql(file)?).await.map(drop)
    }
}
