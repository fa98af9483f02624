//! Tells which tool a folder was written for.
//!
//! Flyway's names are also refinery's, and goose's, dbmate's and golang-migrate's are also sqlx's.
//! The files decide first, then a history table, and then the project around the folder. Only a folder
//! with none of those signs is taken for refinery's or sqlx's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::file::FileState;
use super::folder::{Contents, Folder};
use super::foreign::is_own_history;
use super::history::History;
use super::listing::{Listing, name_of, text_of, usual_tool, version_after};
use super::project::{Project, unsupported_tool};
use super::record::with_files;
use super::tools::Tool;
use crate::db::{Database, Session};
use crate::registry;
use crate::sql::{list, opening_marker};
use crate::{Error, Result};

pub(super) async fn recognise(db: &Database, session: &mut Session, folder: &Folder) -> Result<Contents> {
    let mut listing = Listing::of(&folder.path)?;
    listing.url_parameters = db.golang_migrate_parameters().clone();
    listing.is_history_named = folder.history_table.is_some();
    let has_journal = listing.root.join("meta/_journal.json").exists();
    if let Some(tool) = folder.tool.or(has_journal.then_some(Tool::Drizzle)) {
        return Contents::read(tool, &listing);
    }
    let usual = usual_tool(&listing);
    let marks = marks(&listing, usual)?;
    let unsupported = unsupported_tool(&listing);
    let mut inquiry = Inquiry { db, session, folder, listing: &listing };
    if marks.is_empty() && unsupported.is_none() {
        let alike = if usual == Tool::Refinery { Tool::Flyway } else { Tool::GolangMigrate };
        return match inquiry.by_history(usual, alike).await? {
            Some(contents) => Ok(contents),
            None => inquiry.by_project(usual, Some(alike)).await,
        };
    }
    // A project that has changed its tool keeps the old one's markers in the files that are applied.
    if let Some(claim) = inquiry.claim(usual).await?.filter(|claim| claim.has_a_checksum) {
        return Ok(claim.contents);
    }
    match (unsupported, marks.as_slice()) {
        (Some((tool, sign)), _) => Err(Error::refused(format!("cannot run a folder of {tool}'s"))
            .with_detail(format!("{sign} is {tool}'s, and pgrecast does not keep that tool's history."))
            .with_hint(format!("Run it with {tool}. If another tool applies these files, name that one with --tool."))),
        // Hasura and others also give each migration an `up.sql`.
        (None, [(Tool::Diesel, _)]) => inquiry.by_project(Tool::Diesel, None).await,
        (None, [(only, _)]) => Contents::read(*only, &listing),
        (None, _) => {
            let causes = marks.iter().map(|(tool, file)| format!("{file} is {}'s", tool.profile().name));
            Err(doubt(marks.iter().map(|(tool, _)| *tool), format!("{}.", list(causes))))
        }
    }
}

/// For each tool, the first file that only that tool would read as it is.
fn marks(listing: &Listing, usual: Tool) -> Result<Vec<(Tool, String)>> {
    let is_numbered = |path: &Path| name_of(path).starts_with(|c: char| c.is_ascii_digit());
    let numbered: Vec<_> = listing.top_scripts().filter(|path| is_numbered(path)).collect();
    let versions: HashSet<u128> = listing.scripts().filter_map(|path| version_after('V', path)).collect();
    let mut found = Vec::new();
    for path in &listing.paths {
        // To refinery a U file is one more to apply, so it cannot share its version.
        let is_undo = version_after('U', path).is_some_and(|version| versions.contains(&version));
        let tool = if is_undo { Some(Tool::Flyway) } else { listing.tool_by_name(path)?.and_then(Tool::of) };
        // refinery and sqlx pass over some subfolders and files, which then say nothing.
        let counts = |tool: &Tool| match tool {
            Tool::Flyway => numbered.is_empty(),
            Tool::Diesel | Tool::Prisma => numbered.is_empty() && usual == Tool::Sqlx,
            _ => usual == Tool::Sqlx,
        };
        found.extend(tool.filter(counts).map(|tool| (tool, path)));
    }
    for path in numbered {
        // Whichever tool reads the folder will say what is wrong with the file.
        let Ok(text) = text_of(path) else { continue };
        let tool = opening_marker(&text)?.and_then(Tool::of).filter(|tool| matches!(tool, Tool::Goose | Tool::Dbmate));
        found.extend(tool.map(|tool| (tool, path)));
    }
    let settings = ["flyway.toml", "flyway.user.toml", "flyway.conf"].map(PathBuf::from);
    let in_working_directory = settings.iter().filter(|path| usual == Tool::Refinery && path.exists());
    found.extend(in_working_directory.map(|path| (Tool::Flyway, path)));
    Ok(found.into_iter().unique_by(|(tool, _)| *tool).map(|(tool, path)| (tool, listing.relative(path))).collect())
}

/// Asks a database which tool has kept a folder.
struct Inquiry<'a> {
    db: &'a Database,
    session: &'a mut Session,
    folder: &'a Folder,
    listing: &'a Listing,
}

impl Inquiry<'_> {
    /// For a folder with no marks, if `alike` has a history here.
    async fn by_history(&mut self, usual: Tool, alike: Tool) -> Result<Option<Contents>> {
        let Some(rival) = self.claim(alike).await? else { return Ok(None) };
        match self.claim(usual).await? {
            None => Ok(Some(rival.contents)),
            Some(own) if rival.is_empty => Ok(Some(own.contents)),
            Some(own) if own.is_empty => Ok(Some(rival.contents)),
            Some(own) if own.has_a_checksum && rival.applied.is_subset(&own.applied) => Ok(Some(own.contents)),
            Some(own) => {
                Err(doubt([usual, alike], format!("Both {} and {} record migrations.", own.table, rival.table)))
            }
        }
    }

    /// `usual` is a tool of Rust's. It keeps a folder that it has begun on this database, whatever the project says.
    async fn by_project(&mut self, usual: Tool, alike: Option<Tool>) -> Result<Contents> {
        let chosen = projects_tool(self.listing, usual, alike);
        let is_usual = chosen.as_ref().is_ok_and(|tool| *tool == usual);
        if is_usual || self.has_begun(usual).await? {
            return Contents::read(usual, self.listing);
        }
        if chosen.is_err() && alike.is_none_or(|tool| Contents::read(tool, self.listing).is_err()) {
            // The doubt names only a tool that can read the folder, and a folder that neither can read has a more exact error.
            let contents = Contents::read(usual, self.listing)?;
            return projects_tool(self.listing, usual, None).map(|_| contents);
        }
        Contents::read(chosen?, self.listing)
    }

    /// Whether the tool has a history for this folder, or a run has begun its first file.
    async fn has_begun(&mut self, tool: Tool) -> Result<bool> {
        if let Some(claim) = self.claim(tool).await? {
            return Ok(claim.is_empty || claim.has_a_checksum || !claim.applied.is_empty());
        }
        let Ok(contents) = Contents::read(tool, self.listing) else { return Ok(false) };
        let Some(history) = History::find(self.session, self.folder, &contents).await? else { return Ok(false) };
        Ok(self.db.open_catalog().await? && !registry::begun_files(self.db.pool(), &history.text).await?.is_empty())
    }

    async fn claim(&mut self, tool: Tool) -> Result<Option<Claim>> {
        let Ok(contents) = Contents::read(tool, self.listing) else { return Ok(None) };
        let history = History::find(self.session, self.folder, &contents).await?;
        let Some(history) = history.filter(|history| history.exists) else { return Ok(None) };
        if !is_own_history(self.session, self.folder, &history).await? {
            return Ok(None);
        }
        let records = history.records(self.session).await?;
        let has_a_checksum = with_files(&records, &contents.files).any(|(record, file)| history.is_of(record, file));
        let states = history.states(&records).unwrap_or_default().into_iter();
        let applied = states.filter(|(_, state)| *state == FileState::Applied).map(|(file, _)| file.name.clone());
        let (applied, table) = (applied.collect(), history.table.name.plain());
        Ok(Some(Claim { contents, table, is_empty: records.is_empty(), has_a_checksum, applied }))
    }
}

fn projects_tool(listing: &Listing, usual: Tool, alike: Option<Tool>) -> Result<Tool> {
    if alike == Some(Tool::GolangMigrate) && !listing.url_parameters.is_empty() {
        return Ok(Tool::GolangMigrate);
    }
    let tools = || alike.into_iter().chain([usual]);
    let project = Project::around(&listing.root, tools());
    let signs: Vec<(Tool, &Path)> = tools().filter_map(|tool| Some((tool, project.sign_of(tool)?))).collect();
    match (signs.as_slice(), project.foreign_manifest()) {
        ([(tool, _)], _) => Ok(*tool),
        ([], None) => Ok(usual),
        // A module's dependency on Flyway may be in its parent, and no other tool of Java's has these names.
        ([], _) if project.is_java() && alike == Some(Tool::Flyway) => Ok(Tool::Flyway),
        ([], Some((manifest, language))) => {
            let names = tools().map(|tool| tool.profile().name).join(" or ");
            let cause = format!("{} shows a {language} project with no sign of {names}", manifest.display());
            Err(doubt(tools(), format!("{cause}, and other tools name their files alike.")))
        }
        _ => {
            let causes = signs.iter().map(|(tool, file)| format!("{} names {}", file.display(), tool.profile().name));
            Err(doubt(tools(), format!("{}.", list(causes))))
        }
    }
}

/// A tool that can read the folder, and whose history table exists.
struct Claim {
    contents: Contents,
    table: String,
    is_empty: bool,
    /// Whether a row has the checksum of a file.
    has_a_checksum: bool,
    /// The names of the files that are applied. There are none if the history and the folder disagree.
    applied: HashSet<String>,
}

fn doubt(tools: impl IntoIterator<Item = Tool>, detail: String) -> Error {
    let flags = tools.into_iter().map(|tool| format!("--tool {tool}")).join(" or ");
    Error::refused("cannot tell which tool the folder is written for")
        .with_detail(detail)
        .with_hint(format!("Pass {flags}. If the folder is another tool's, run that tool through `pgrecast run`."))
}
