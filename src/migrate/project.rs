//! What the project around a folder says of its migration tool.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::listing::{Listing, name_of};
use super::tools::tool::Tool;

const RUST: &str = "Rust";
/// The files that may hold a command which runs a tool, by the beginnings of their names in lower case.
const TASK_FILES: [&str; 6] = ["makefile", "justfile", "taskfile.", "dockerfile", "docker-compose.", "compose."];
/// The directories that hold other people's code, or what a build has made.
const NOT_OWN: [&str; 7] = ["node_modules", "vendor", "third_party", "target", "build", "dist", "venv"];
/// How far below the root of a project the manifests of its programs are looked for.
const DEEPEST_MANIFEST: usize = 5;

/// The directories from the folder up to the working directory or the root of the repository, whichever comes first.
pub(super) fn surroundings(folder: &Path) -> Vec<PathBuf> {
    let here = Path::new(".").canonicalize().ok();
    ancestors(folder).into_iter().take_while_inclusive(|directory| Some(directory) != here.as_ref()).collect()
}

/// The directories from the folder up to the root of its repository, or else of the file system.
fn ancestors(folder: &Path) -> Vec<PathBuf> {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    folder.ancestors().take_while_inclusive(|directory| !directory.join(".git").exists()).map(Path::to_owned).collect()
}

/// What a directory holds, in the order of the names. One that cannot be read holds nothing.
pub(super) fn entries(directory: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).sorted().collect()
}

/// The files from the folder up to its nearest manifest, and if those name no tool, the files of the programs below.
pub(super) struct Project {
    files: Vec<PathBuf>,
    /// How many of the files, from the first on, say what the project's language is.
    own: usize,
}

impl Project {
    pub fn around(folder: &Path, mut tools: impl Iterator<Item = Tool>) -> Self {
        let (mut project, directories) = (Self { files: Vec::new(), own: 0 }, ancestors(folder));
        for directory in &directories {
            project.files.extend(entries(directory));
            project.own = project.files.len();
            if project.manifests().next().is_some() {
                if !tools.any(|tool| project.sign_of(tool).is_some()) {
                    project.files.extend(files_of_programs(directory, DEEPEST_MANIFEST));
                }
                return project;
            }
        }
        // A repository with no manifest at its root keeps its programs beside the folder.
        if let Some(root) = directories.last().filter(|root| root.join(".git").exists()) {
            project.files.extend(files_of_programs(root, DEEPEST_MANIFEST));
        } else if let Some(root) = surroundings(folder).last().filter(|root| root.parent().is_some()) {
            project.files.extend(files_of_programs(root, 2));
        }
        Self { own: project.files.len(), ..project }
    }

    /// A manifest of another language than Rust, and that language.
    pub fn foreign_manifest(&self) -> Option<(&Path, &'static str)> {
        self.manifests().find(|(_, language)| *language != RUST)
    }

    /// Whether every manifest is one of Maven or Gradle.
    pub fn is_java(&self) -> bool {
        self.manifests().next().is_some() && self.manifests().all(|(_, language)| language == "Java")
    }

    /// A file that holds the tool's settings, depends on the tool or runs it.
    pub fn sign_of(&self, tool: Tool) -> Option<&Path> {
        let (settings, words): (&[&str], &[&str]) = match tool {
            Tool::Flyway => (&["flyway.conf", "flyway.toml", "flyway.user.toml"], &["flyway"]),
            Tool::GolangMigrate => (&[], &["golang-migrate", "migrate/migrate", "mattes/migrate"]),
            Tool::Refinery => (&["refinery.toml"], &["refinery migrate"]),
            // Go has a library named sqlx, so the bare word counts only in a manifest of Rust's.
            Tool::Sqlx => (&["sqlx.toml", ".sqlx"], &["sqlx migrate", "sqlx database", "sqlx-cli"]),
            Tool::Diesel => (&["diesel.toml"], &["diesel migration", "diesel_cli"]),
            Tool::Goose | Tool::Dbmate | Tool::Prisma | Tool::Drizzle => return None,
        };
        let is_sign = |path: &&PathBuf| {
            let name = name_of(path);
            let may_name_tools =
                language_of(path).is_some() || TASK_FILES.iter().any(|start| name.to_lowercase().starts_with(start));
            let text = may_name_tools.then(|| std::fs::read_to_string(path).ok()).flatten().unwrap_or_default();
            let is_dependency = language_of(path) == Some(RUST) && text.contains(&tool.to_string());
            settings.contains(&name.as_str()) || is_dependency || words.iter().any(|word| text.contains(word))
        };
        self.files.iter().find(is_sign).map(PathBuf::as_path)
    }

    fn manifests(&self) -> impl Iterator<Item = (&Path, &'static str)> {
        self.files.iter().take(self.own).filter_map(|path| Some((path.as_path(), language_of(path)?)))
    }
}

/// What the directories below `root` hold. One that cannot be read holds nothing.
fn files_of_programs(root: &Path, depth: usize) -> impl Iterator<Item = PathBuf> {
    let is_own = |name: String| !name.starts_with('.') && !NOT_OWN.contains(&name.as_str());
    let walk = walkdir::WalkDir::new(root).min_depth(1).max_depth(depth - 1).sort_by_file_name().into_iter();
    let directories = walk.filter_entry(move |entry| entry.path().is_dir() && is_own(name_of(entry.path())));
    directories.flatten().flat_map(|directory| entries(directory.path()))
}

/// The language of a project that has this file at its root.
fn language_of(path: &Path) -> Option<&'static str> {
    Some(match name_of(path).as_str() {
        "Cargo.toml" => RUST,
        "pom.xml" | "build.gradle" | "build.gradle.kts" | "build.xml" => "Java",
        "build.sbt" => "Scala",
        "deps.edn" | "project.clj" => "Clojure",
        "go.mod" | "go.work" => "Go",
        "package.json" => "Node",
        "deno.json" => "Deno",
        "pyproject.toml" | "requirements.txt" => "Python",
        "Gemfile" => "Ruby",
        "composer.json" => "PHP",
        "mix.exs" => "Elixir",
        "Package.swift" => "Swift",
        name if [".csproj", ".fsproj", ".sln"].iter().any(|extension| name.ends_with(extension)) => ".NET",
        _ => return None,
    })
}

/// A tool that pgrecast does not run and whose files are named like those of one that it does, and the file that shows it.
pub(super) fn unsupported_tool(listing: &Listing) -> Option<(&'static str, String)> {
    let is_drizzles = |name: &String| name.split_once('/').is_some_and(|(_, file)| file.ends_with("snapshot.json"));
    let mut names = listing.paths.iter().map(|path| listing.relative(path));
    if let Some(name) = names.find(|name| is_drizzles(name) || name == "atlas.sum") {
        return Some((if is_drizzles(&name) { "Drizzle 1.0" } else { "Atlas" }, name));
    }
    let folder = listing.root.canonicalize().ok()?;
    let settings = folder.parent().filter(|parent| name_of(parent) == "supabase")?.join("config.toml");
    settings.exists().then(|| ("Supabase", settings.display().to_string()))
}
