//! What the names of Flyway's files say.

use std::path::Path;

use super::classpath;
use crate::migrate::file::{File, same_version};
use crate::migrate::listing::{Listing, is_script, name_of};
use crate::migrate::version::Version;
use crate::{Error, Result};

/// With its description, this makes the id of a repeatable migration.
pub(super) const REPEATABLE: &str = "R__";
/// Callbacks with these words belong to other commands than `flyway migrate`.
const OTHER_COMMANDS: [&str; 5] = ["Clean", "Undo", "Baseline", "Repair", "Info"];
const LONGEST_DESCRIPTION: usize = 200;

/// The versioned files, each after the baseline of its version, and then the repeatable ones.
pub(super) fn files(listing: &Listing) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for path in &listing.paths {
        files.extend(file(listing, path)?);
    }
    for path in classpath::sources(&listing.root)?.iter().filter(|path| !is_script(path)) {
        match file(listing, path)? {
            // The build's output holds the same migration, compiled.
            Some(source) if files.iter().any(|own| own.id == source.id && own.name.ends_with(".class")) => {}
            Some(source) => files.push(source),
            None => classpath::check_is_helper(path)?,
        }
    }
    files.sort_by_cached_key(|file| {
        (file.version.is_none(), version(file), !is_baseline(file), file.description.clone())
    });
    let is_twin = |[first, second]: &&[File; 2]| {
        first.version.is_some() && version(first) == version(second) && is_baseline(first) == is_baseline(second)
    };
    match files.array_windows().find(is_twin) {
        Some([first, second]) => Err(same_version(first, second)),
        None => Ok(files),
    }
}

pub(super) fn version(file: &File) -> Option<Version> {
    file.version.as_deref().and_then(Version::parse)
}

pub(super) fn is_baseline(file: &File) -> bool {
    file.id.starts_with('B')
}

/// There is none for a file that `flyway migrate` does not run.
fn file(listing: &Listing, path: &Path) -> Result<Option<File>> {
    let name = name_of(path);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let language = match extension {
        "java" | "class" => Some("Java"),
        "groovy" => Some("Groovy"),
        "kt" => Some("Kotlin"),
        "scala" => Some("Scala"),
        "py" => Some("Python"),
        "sh" | "bash" | "ps1" | "cmd" | "bat" => Some("a shell script"),
        _ => None,
    };
    let (head, description) = stem.split_once("__").unwrap_or((stem, ""));
    let (prefix, version) = head.split_at_checked(1).unwrap_or_default();
    let is_runnable = extension.eq_ignore_ascii_case("sql") || language.is_some();
    let has_version = Version::parse(version).is_some();
    let (description, version) = (abbreviated(description.replace('_', " ")), version.replace('_', "."));
    let (id, version) = match prefix {
        // The compiler gives each inner class of a migration a file of its own.
        _ if extension == "class" && stem.contains('$') => return Ok(None),
        "V" if is_runnable && has_version => (version.clone(), Some(version)),
        "B" if is_runnable && has_version => (format!("B{version}"), Some(version)),
        "R" if is_runnable && version.is_empty() => (format!("{REPEATABLE}{description}"), None),
        "U" if has_version => return Ok(None),
        _ if is_runnable && is_callback(head) => return check_callback(&name, head).map(|()| None),
        _ if is_script(path) => return Err(listing.misnamed(path, "V1.2__name.sql or R__name.sql")),
        _ => return Ok(None),
    };
    let file = if language.is_some() { File::unread(path, &id) } else { File::read(path, &id)? };
    Ok(Some(File { name: listing.relative(path), version, description, language, ..file }))
}

fn is_callback(event: &str) -> bool {
    let subject = event.strip_prefix("before").or(event.strip_prefix("after"));
    event == "createSchema" || subject.is_some_and(|subject| subject.starts_with(char::is_uppercase))
}

fn check_callback(name: &str, event: &str) -> Result<()> {
    if OTHER_COMMANDS.iter().any(|command| event.contains(command)) {
        return Ok(());
    }
    Err(Error::refused(format!("cannot run {name}, which is a callback of Flyway's")).with_hint(
        "Move it out of the folder, and run it before or after the migrations with `pgrecast apply --file`.",
    ))
}

fn abbreviated(description: String) -> String {
    if description.chars().count() <= LONGEST_DESCRIPTION {
        return description;
    }
    description.chars().take(LONGEST_DESCRIPTION - 3).chain("...".chars()).collect()
}
