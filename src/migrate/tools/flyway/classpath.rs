//! A folder among a Java project's resources shares its place on the class path with a package of the sources.

use std::path::{Path, PathBuf};

use crate::migrate::config::{canonical, unreadable};
use crate::migrate::listing::files_under;
use crate::sql::Pattern;
use crate::{Error, Result};

const SOURCE_DIRECTORIES: [&str; 4] = ["java", "kotlin", "scala", "groovy"];

/// The root of the class path that holds the folder, and the module that it is built from.
fn root_and_module(folder: &Path) -> Option<(&Path, &Path)> {
    folder.ancestors().find_map(|root| {
        let layouts = ["src/main/resources", "src/test/resources", "target/classes", "build/resources/main"];
        let layout = layouts.into_iter().find(|layout| root.ends_with(layout))?;
        Some((root, root.ancestors().nth(layout.split('/').count())?))
    })
}

/// Where the location `classpath:PATH` is, if the folder is on a class path.
pub(super) fn resolve(folder: &Path, path: &str) -> Option<PathBuf> {
    Some(root_and_module(folder)?.0.join(path.trim_start_matches('/')))
}

/// The source files of the folder's package, in which Flyway finds migrations too.
pub(super) fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = canonical(folder)?;
    let Some((root, module)) = root_and_module(&folder) else { return Ok(Vec::new()) };
    let set = module.join(if root.ends_with("test/resources") { "src/test" } else { "src/main" });
    let package = folder.strip_prefix(root).unwrap_or(&folder);
    let directories = SOURCE_DIRECTORIES.iter().map(|language| set.join(language).join(package));
    let files = directories.filter(|directory| directory.is_dir()).map(|directory| files_under(&directory));
    Ok(files.collect::<Result<Vec<_>>>()?.concat())
}

/// Flyway runs every class of its location that is a callback or a migration, whatever the name of that class.
pub(super) fn check_is_helper(source: &Path) -> Result<()> {
    static RUNNABLE: Pattern =
        Pattern::new(r"(?m)^\s*(?:(?:public|final|open)\s+)*class\s[^{]*\b(?:JavaMigration|Callback|BaseCallback)\b");
    let bytes = std::fs::read(source).map_err(|error| unreadable(source, error))?;
    if !RUNNABLE.regex()?.is_match(&String::from_utf8_lossy(&bytes)) {
        return Ok(());
    }
    Err(Error::refused(format!("cannot run {}, which is a callback or a migration of Flyway's", source.display()))
        .with_hint("Move the class to another package, or run the folder with Flyway."))
}
