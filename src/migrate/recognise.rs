//! Tells which tool a folder was written for.
//!
//! Flyway's names are also refinery's, and goose's, dbmate's and golang-migrate's are also sqlx's.
//! The files decide first, then a history table, and then the project around the folder. Only a folder
//! with none of those signs is taken for refinery's or sqlx's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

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
    let mut listing = Listing::of(&folder.path)?.with_url_of(db);
    listing.is_history_named = folder.history_table.is_some();
    if let Some(tool) = folder.tool {
        return Contents::read(tool, &listing);
    }
    let usual = usual_tool(&listing);
    let marks = marks(&listing, usual)?;
    let unsupported = unsupported_tool(&listing);
    if marks.is_empty() && unsupported.is_none() {
        let alike = if usual == Tool::Refinery { Tool::Flyway } else { Tool::GolangMigrate };
        return match by_history(session, folder, &listing, usual, alike).await? {
            Some(contents) => Ok(contents),
            None => by_project(db, session, folder, &listing, usual, Some(alike)).await,
        };
    }
    // A project that has changed its tool keeps the old one's markers in the files that are applied.
    if let Some(claim) = Claim::of(session, folder, &listing, usual).await?.filter(|claim| claim.has_a_checksum) {
        return Ok(claim.contents);
    }
    match (unsupported, marks.as_slice()) {
        (Some((tool, sign)), _) => Err(Error::refused(format!("cannot run a folder of {tool}'s"))
            .with_detail(format!("{sign} is {tool}'s, and pgrecast does not keep that tool's history."))
            .with_hint(format!("Run it with {tool}. If another tool applies these files, name that one with --tool."))),
        // Hasura and others also give each migration an `up.sql`.
        (None, [Mark { tool: Tool::Diesel, .. }]) => {
            by_project(db, session, folder, &listing, Tool::Diesel, None).await
        }
        (None, [only]) => Contents::read(only.tool, &listing),
        (None, _) => {
            let causes = marks.iter().map(|Mark { tool, file }| format!("{file} is {}'s", tool.profile().name));
            Err(doubt(marks.iter().map(|mark| mark.tool), format!("{}.", list(causes))))
        }
    }
}

/// A file that only one tool would read as it is.
struct Mark {
    tool: Tool,
    file: String,
}

/// The first mark of each tool.
fn marks(listing: &Listing, usual: Tool) -> Result<Vec<Mark>> {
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
    let mut seen = HashSet::new();
    found.retain(|(tool, _)| seen.insert(*tool));
    Ok(found.into_iter().map(|(tool, path)| Mark { tool, file: listing.relative(path) }).collect())
}

/// For a folder with no marks, if `alike` has a history here.
async fn by_history(
    session: &mut Session,
    folder: &Folder,
    listing: &Listing,
    usual: Tool,
    alike: Tool,
) -> Result<Option<Contents>> {
    let Some(rival) = Claim::of(session, folder, listing, alike).await? else { return Ok(None) };
    match Claim::of(session, folder, listing, usual).await? {
        None => Ok(Some(rival.contents)),
        Some(own) if rival.is_empty => Ok(Some(own.contents)),
        Some(own) if own.is_empty => Ok(Some(rival.contents)),
        Some(own) if own.has_a_checksum && rival.applied.is_subset(&own.applied) => Ok(Some(own.contents)),
        Some(own) => Err(doubt([usual, alike], format!("Both {} and {} record migrations.", own.table, rival.table))),
    }
}

/// `usual` is a tool of Rust's. It keeps a folder that it has begun on this database, whatever the project says.
async fn by_project(
    db: &Database,
    session: &mut Session,
    folder: &Folder,
    listing: &Listing,
    usual: Tool,
    alike: Option<Tool>,
) -> Result<Contents> {
    let chosen = projects_tool(listing, usual, alike);
    let is_usual = chosen.as_ref().is_ok_and(|tool| *tool == usual);
    if is_usual || has_begun(db, session, folder, listing, usual).await? {
        return Contents::read(usual, listing);
    }
    if chosen.is_err() && alike.is_none_or(|tool| Contents::read(tool, listing).is_err()) {
        // The doubt names only a tool that can read the folder, and a folder that neither can read has a more exact error.
        let contents = Contents::read(usual, listing)?;
        return projects_tool(listing, usual, None).map(|_| contents);
    }
    Contents::read(chosen?, listing)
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
            let names = tools().map(|tool| tool.profile().name).collect::<Vec<_>>().join(" or ");
            let cause = format!("{} shows a {language} project with no sign of {names}", manifest.display());
            Err(doubt(tools(), format!("{cause}, and other tools name their files alike.")))
        }
        _ => {
            let causes = signs.iter().map(|(tool, file)| format!("{} names {}", file.display(), tool.profile().name));
            Err(doubt(tools(), format!("{}.", list(causes))))
        }
    }
}

/// Whether the tool has a history for this folder, or a run has begun its first file.
async fn has_begun(
    db: &Database,
    session: &mut Session,
    folder: &Folder,
    listing: &Listing,
    tool: Tool,
) -> Result<bool> {
    if let Some(claim) = Claim::of(session, folder, listing, tool).await? {
        return Ok(claim.is_empty || claim.has_a_checksum || !claim.applied.is_empty());
    }
    let Ok(contents) = Contents::read(tool, listing) else { return Ok(false) };
    let Some(history) = History::find(session, folder, &contents).await? else { return Ok(false) };
    Ok(db.open_catalog().await? && !registry::begun_files(db.pool(), &history.text).await?.is_empty())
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

impl Claim {
    async fn of(session: &mut Session, folder: &Folder, listing: &Listing, tool: Tool) -> Result<Option<Self>> {
        let Ok(contents) = Contents::read(tool, listing) else { return Ok(None) };
        let history = History::find(session, folder, &contents).await?;
        let Some(history) = history.filter(|history| history.exists) else { return Ok(None) };
        if !is_own_history(session, folder, &history).await? {
            return Ok(None);
        }
        let records = history.records(session).await?;
        let has_a_checksum = with_files(&records, &contents.files).any(|(record, file)| history.is_of(record, file));
        let states = contents.files.iter().zip(history.states(&records).unwrap_or_default());
        let applied = states.filter(|(_, state)| *state == FileState::Applied).map(|(file, _)| file.name.clone());
        let (applied, table) = (applied.collect(), history.table.name.plain());
        Ok(Some(Self { contents, table, is_empty: records.is_empty(), has_a_checksum, applied }))
    }
}

fn doubt(tools: impl IntoIterator<Item = Tool>, detail: String) -> Error {
    let flags: Vec<String> = tools.into_iter().map(|tool| format!("--tool {tool}")).collect();
    Error::refused("cannot tell which tool the folder is written for")
        .with_detail(detail)
        .with_hint(format!("Pass {}.", flags.join(" or ")))
}
