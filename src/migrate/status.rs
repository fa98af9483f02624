//! Lists a folder's files, applied and pending.

use serde::Serialize;

use super::agenda::Standing;
use super::file::FileState;
use super::folder::Folder;
use super::history::History;
use super::recognise::recognise;
use super::tools::Tool;
use crate::Result;
use crate::coordinator::Coordinator;

/// Where a folder of migrations stands on one database.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FolderStatus {
    /// The tool that it is taken for.
    pub tool: Tool,
    /// Its history table, which may not exist yet.
    pub history_table: String,
    /// Its files, in the order in which they are applied.
    pub files: Vec<FileStatus>,
}

/// Where one migration file stands.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FileStatus {
    /// As its tool writes it. A repeatable migration has none.
    pub version: Option<String>,
    /// Its name.
    pub name: String,
    /// How far it has come.
    pub state: FileState,
}

pub(crate) async fn status(mut coordinator: Coordinator<'_>, folder: &Folder) -> Result<FolderStatus> {
    let contents = recognise(coordinator.db, &mut coordinator.session, folder).await?;
    let history = History::locate(&mut coordinator.session, folder, &contents).await?;
    let standing = Standing::of(&mut coordinator, folder, &history).await?;
    let mut files = Vec::new();
    for &(file, recorded) in &standing.files {
        let is_begun = recorded == FileState::Pending && standing.has_begun(&history, file);
        let state = if is_begun { FileState::Begun } else { recorded };
        files.push(FileStatus { version: file.version.clone(), name: file.name.clone(), state });
    }
    Ok(FolderStatus { tool: contents.tool, history_table: history.table.name.plain(), files })
}
