//! Refuses to run files that another history table may say are applied.
//!
//! Several applications or tenants may share a database, so the less reason there is to connect a
//! table with the folder, the closer its rows must match the files.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use super::file::File;
use super::folder::{Contents, Folder};
use super::history::History;
use super::tools::Tool;
use crate::db::{Session, on_users_path};
use crate::model::schemas;
use crate::sql::{Ident, Name, Profile, TOOLS, qualified};
use crate::{Error, Result};

/// Versions from here on are dates, which two applications do not share by chance.
const FIRST_DATE: i64 = 10_000_000;
const MOST_ROWS: usize = 100_000;

/// A table that looks like a history.
#[derive(Deserialize)]
struct Table {
    name: Name,
    columns: Vec<String>,
    is_own: bool,
    is_ignored: bool,
    /// On the search path, or beside the folder's own history.
    is_near: bool,
    /// In a schema with no tables of an application, so that it records what was done elsewhere.
    is_alone: bool,
    is_readable: bool,
}

/// How closely a table's rows match the pending files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It records something.
    Rows,
    /// It records a pending file's version, or cannot be read.
    Version,
    /// It records a pending file by name, date or checksum.
    File,
}

/// The other history tables of the database.
pub(super) struct OtherHistories(Vec<(Table, &'static Profile)>);

/// The tables that look like histories, but for those that are declared unrelated.
async fn tables(session: &mut Session, folder: &Folder, own: &History<'_>) -> Result<Vec<Table>> {
    let names: Vec<&str> = TOOLS.iter().filter_map(|tool| tool.history.name.rsplit('.').next()).collect();
    let mut shapes: Vec<_> = TOOLS.iter().map(shape).filter(|shape| !shape.is_empty()).collect();
    shapes.push(vec![own.contents.tool.profile().history.version]);
    let wanted = json!({"own": own.text, "names": names, "shapes": shapes, "ignored": folder.ignored_histories, "of_peers": session.tenant.as_ref().map(|_| &own.table.name.name)});
    let sql = schemas::expand(include_str!("histories.sql"))
        .replace("@IGNORED@", &on_users_path("to_regclass(name)::oid"))
        .replace("@PATH@", &on_users_path("current_schemas(false)"));
    session.json(&sql, wanted).await
}

/// Whether the table in the history's place is its tool's, can be read, and is not declared unrelated.
pub(super) async fn is_own_history(session: &mut Session, folder: &Folder, history: &History<'_>) -> Result<bool> {
    let tables = tables(session, folder, history).await?;
    let own = tables.iter().find(|table| table.is_own && table.is_readable && !table.is_ignored);
    Ok(own.is_some_and(|table| table.suits(history.contents.tool.profile())))
}

impl OtherHistories {
    /// It fails if the folder's own history is itself another tool's.
    pub async fn find(session: &mut Session, folder: &Folder, own: &History<'_>) -> Result<Self> {
        let own_tool = own.contents.tool.profile();
        let mut others = Vec::new();
        for table in tables(session, folder, own).await? {
            // dbmate's one column is too little to know its table by, except beside a folder of its own.
            let by_folder = (table.columns.len() == 1 && table.suits(own_tool)).then_some(own_tool);
            match table.tool().or(by_folder) {
                _ if table.is_own => table.check_form(own_tool)?,
                // Whoever names one of a tool's several histories has chosen among them.
                Some(tool) if tool == own_tool && folder.history_table.is_some() => {}
                Some(tool) => others.push((table, tool)),
                None => {}
            }
        }
        Ok(Self(others))
    }

    /// `is_first_run` says that the folder's own history records nothing.
    pub async fn check(
        &self,
        session: &mut Session,
        own: &History<'_>,
        pending: &[&File],
        is_first_run: bool,
    ) -> Result<()> {
        if pending.is_empty() {
            return Ok(());
        }
        for (table, tool) in &self.0 {
            let is_worked_in = pending.iter().any(|file| names_schema(file, &table.name.schema));
            let found = if *tool != own.contents.tool.profile() {
                table.evidence(session, tool, pending).await?
            } else if table.is_near || table.is_alone || is_worked_in {
                table.same_record(session, own.contents, pending).await?
            } else {
                // One among the tables of another schema is a tenant's.
                None
            };
            let Some((evidence, file)) = found else { continue };
            let enough = match is_first_run {
                true if table.is_near => Evidence::Rows,
                true if table.is_alone || is_worked_in => Evidence::Version,
                _ => Evidence::File,
            };
            if evidence >= enough {
                return Err(table.refusal(tool, own, file));
            }
            if let Some(file) = file.filter(|_| table.is_near || is_worked_in) {
                let (tool, table, file) = (tool.name, table.name.plain(), &file.name);
                tracing::warn!("{tool}'s {table} has the version of {file}, and is taken for another application's");
            }
        }
        Ok(())
    }
}

fn names_schema(file: &File, schema: &Ident) -> bool {
    qualified(&file.text).iter().any(|found| found.name.schema == *schema)
}

fn shape(tool: &Profile) -> Vec<&'static str> {
    tool.history.columns.iter().copied().sorted().collect()
}

type Finding<'a> = Option<(Evidence, Option<&'a File>)>;

impl Table {
    fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|own| own == column)
    }

    /// A name with its schema says most, then the columns, and then a name alone.
    fn tool(&self) -> Option<&'static Profile> {
        let (qualified, name) = (self.name.plain(), self.name.name.as_str());
        // A plain word such as `changelog` may also name an application's table.
        let by_name = |tool: &&Profile| {
            name.eq_ignore_ascii_case(tool.history.name) && (name.contains('_') || self.has_form_of(tool))
        };
        let by_schema = TOOLS.iter().find(|tool| tool.history.name == qualified);
        let by_columns = || TOOLS.iter().find(|tool| !self.columns.is_empty() && shape(tool) == self.columns);
        by_schema.or_else(by_columns).or_else(|| TOOLS.iter().find(by_name))
    }

    fn has_form_of(&self, tool: &Profile) -> bool {
        tool.history.columns.iter().all(|column| self.has(column))
    }

    /// A tool whose table has only a version can use any that has one, unless that is known to be another's.
    fn suits(&self, tool: &Profile) -> bool {
        let is_distinct = !tool.history.columns.is_empty() || self.tool().is_none_or(|found| found == tool);
        is_distinct && self.has_form_of(tool) && self.has(tool.history.version)
    }

    fn check_form(&self, expected: &Profile) -> Result<()> {
        if self.suits(expected) {
            return Ok(());
        }
        let error = Error::refused(format!("cannot keep {}'s history in {}", expected.name, self.name.plain()));
        Err(match self.tool().filter(|&found| found != expected) {
            Some(found) => error.with_detail(format!("It is {}'s table.", found.name)),
            None => error.with_detail(format!("It lacks some of the columns of {}.", expected.history.name)),
        }
        .with_hint("Pass --tool with the tool that keeps that table, or name another with --history-table."))
    }

    /// For another history of the folder's own tool.
    async fn same_record<'a>(
        &self,
        session: &mut Session,
        contents: &Contents,
        pending: &[&'a File],
    ) -> Result<Finding<'a>> {
        if !(self.is_readable && self.suits(contents.tool.profile())) {
            return Ok(None);
        }
        let history = History::at(contents, self.name.clone());
        let records = history.records(session).await?;
        let finding = |&file: &&'a File| {
            let record = records.iter().find(|record| record.id == file.id)?;
            let evidence = match record.checksum {
                Some(_) => history.is_of(record, Some(file)).then_some(Evidence::File)?,
                None if file.number() >= FIRST_DATE => Evidence::File,
                None => Evidence::Version,
            };
            Some((evidence, Some(file)))
        };
        Ok(pending.iter().find_map(finding))
    }

    async fn evidence<'a>(&self, session: &mut Session, tool: &Profile, pending: &[&'a File]) -> Result<Finding<'a>> {
        if !self.is_readable {
            return Ok(Some((Evidence::Version, None)));
        }
        let column = |name: Option<&str>| {
            name.filter(|name| self.has(name)).map_or("NULL".into(), |name| Ident::new(name).to_string())
        };
        let (version, file) = (column(Some(tool.history.version)), column(tool.history.file));
        let sql = format!("SELECT {version}::text, {file}::text FROM {} LIMIT {MOST_ROWS}", self.name);
        let rows: Vec<(Option<String>, Option<String>)> = session.rows(&sql).await?;
        let records = rows.iter().map(|(version, file)| Record::new(version.as_deref(), file.as_deref()));
        // goose and tern begin with a row that says that nothing is applied.
        let records: Vec<Record> =
            records.filter(|record| record.version != Some(0) || record.label.is_some()).collect();
        let mut best = (!records.is_empty()).then_some((Evidence::Rows, None));
        for &file in pending.iter().rev() {
            // Where each file has a subfolder, that has the words.
            let label = label(file.name.trim_end_matches("/up.sql").trim_end_matches("/migration.sql"));
            let found =
                records.iter().filter_map(|record| record.evidence(tool, file.number(), label.as_deref())).max();
            if found.is_some() && found >= best.map(|(evidence, _)| evidence) {
                best = found.map(|evidence| (evidence, Some(file)));
            }
        }
        Ok(best)
    }

    fn refusal(&self, tool: &Profile, own: &History<'_>, file: Option<&File>) -> Error {
        let (table, name, own_table) = (self.name.plain(), tool.name, own.table.name.plain());
        let detail = match file {
            Some(file) => format!("It may record {}, which {own_table} does not, so that would run again.", file.name),
            None if self.is_readable => {
                format!("It records migrations and {own_table} records none, so every file would run.")
            }
            None => "This role may not read it, so it may record any of the files.".to_owned(),
        };
        let remedy = match Tool::of(tool) {
            Some(tool) if tool == own.contents.tool => format!("pass --history-table {table}"),
            Some(tool) => format!("pass --tool {tool} --history-table {table}"),
            None => format!("run the folder with {name}"),
        };
        Error::refused(format!("cannot tell which files are applied: {table} is a history of {name}'s"))
            .with_detail(detail)
            .with_hint(format!(
                "If it is this folder's history, {remedy}. If it records none of the pending files, pass --ignore-history {table}."
            ))
    }
}

/// A row of another tool's history.
struct Record {
    version: Option<i64>,
    label: Option<String>,
}

impl Record {
    fn new(version: Option<&str>, file: Option<&str>) -> Self {
        let digits =
            version.and_then(|text| base_name(text).split(|c: char| !c.is_ascii_digit()).find(|run| !run.is_empty()));
        Self { version: digits.and_then(|digits| digits.parse().ok()), label: file.and_then(label) }
    }

    fn evidence(&self, tool: &Profile, version: i64, label: Option<&str>) -> Option<Evidence> {
        let is_baseline = self.label.as_deref() == Some("flywaybaseline");
        let is_covered = self.version == Some(version)
            || ((tool.history.is_cumulative || is_baseline) && self.version > Some(version));
        let has_same_label = self.label.is_some() && self.label.as_deref() == label;
        match is_covered {
            true if has_same_label || (self.version == Some(version) && version >= FIRST_DATE) => Some(Evidence::File),
            true if self.label.is_none() || is_baseline => Some(Evidence::Version),
            _ => has_same_label.then_some(Evidence::Version),
        }
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The words of a file's name, which stay when it is renamed for another tool or stored as a description.
fn label(name: &str) -> Option<String> {
    let name = base_name(name);
    let numbered = name.strip_prefix(['V', 'U']).filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let words = numbered.unwrap_or(name).trim_start_matches(|c: char| !c.is_alphabetic());
    let label: String = words.chars().take_while(|&c| c != '.').filter(|c| c.is_alphanumeric()).collect();
    Some(label.to_lowercase()).filter(|label| !label.is_empty() && label != "sql")
}
