//! Imports point one way, with no circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module may import from its own layer, and from those before it.
const LAYERS: [&[&str]; 18] = [
    &["error", "failpoint", "setters", "words"],
    &["sql"],
    &["model"],
    &["db"],
    &["lease", "registry", "schema"],
    &["hook", "plan"],
    &["guard", "runtime"],
    &["sync"],
    &["swap"],
    &["change"],
    &["worker"],
    &["coordinator"],
    &["migrate", "widen", "partition", "revert", "uninstall", "monitor"],
    &["client"],
    &["fleet"],
    &["sandbox", "workload"],
    &["run"],
    &["cli"],
];
/// These modules do no I/O, and import only from those beside them.
const PURE: [(&str, &[&str]); 2] =
    [("model", &["error", "sql", "words"]), ("swap", &["error", "sql", "model", "db", "schema", "sync"])];
/// In these directories, at any depth, no file's imports lead back to it.
const WITHOUT_CIRCLES: [&str; 4] = ["cli", "db/connect", "migrate", "plan"];
const IO_WORDS: [&str; 7] = ["async", "await", "sqlx", "tokio", "Session", "Database", "Job"];
/// A comment, a string, a word or a sign.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r##"//.*|r#"(?s:.*?)"#|"(?s:[^"\\]|\\.)*"|'\\?"'|[[:word:]]+|::|[[:punct:]]"##).unwrap()
});

/// A module's path from the crate's root.
type Module = Vec<String>;
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The words and signs of each file's code, without its comments, strings and unit tests.
fn sources() -> BTreeMap<Module, Vec<String>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for entry in walkdir::WalkDir::new(&root) {
        let file = entry.unwrap().into_path();
        let Some(name) = file.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs") else { continue };
        let module = name.trim_end_matches("/mod").split('/').map(str::to_owned).collect();
        sources.insert(module, tokens(&std::fs::read_to_string(&file).unwrap()));
    }
    sources
}

fn tokens(source: &str) -> Vec<String> {
    let code = source.split(")]\nmod tests {").next().unwrap();
    let is_code = |text: &&str| !text.starts_with("//") && !text.contains('"');
    TOKEN.find_iter(code).map(|found| found.as_str()).filter(is_code).map(str::to_owned).collect()
}

/// Reads a path such as `a::{b, c::d}` from the front of `tokens`, and adds each of its branches to `paths`.
fn read_paths(tokens: &mut &[String], mut prefix: Module, paths: &mut Vec<Module>) {
    while let Some(token) = tokens.split_off_first() {
        if token == "{" {
            while tokens[0] != "}" {
                read_paths(tokens, prefix.clone(), paths);
                while !matches!(tokens[0].as_str(), "," | "}") {
                    tokens.split_off_first();
                }
                if tokens[0] == "," {
                    tokens.split_off_first();
                }
            }
            tokens.split_off_first();
            return;
        }
        match token.as_str() {
            "crate" => prefix.clear(),
            "super" => drop(prefix.pop()),
            "self" => {}
            _ => prefix.push(token.clone()),
        }
        if tokens[0] != "::" {
            break;
        }
        tokens.split_off_first();
    }
    paths.push(prefix);
}

/// Every path in a file that leads into this crate, from the root.
fn paths_in(module: &Module, tokens: &[String]) -> Vec<Module> {
    let children: Vec<&String> =
        tokens.array_windows().filter(|[word, _]| word == "mod").map(|[_, name]| name).collect();
    let mut paths = Vec::new();
    for (index, [before, first, after]) in tokens.array_windows().enumerate() {
        let is_ours = matches!(first.as_str(), "crate" | "super" | "self") || children.contains(&first);
        // `pub(in crate::plan)` imports nothing.
        if is_ours && after == "::" && before != "::" && before != "in" {
            read_paths(&mut &tokens[index + 1..], module.clone(), &mut paths);
        }
    }
    paths
}

/// For each file, the files that it names. A name from the crate's root counts for the module behind it.
fn imports() -> Graph {
    let mut sources = sources();
    let lib = sources.remove(&vec!["lib".to_owned()]).unwrap();
    sources.remove(&vec!["main".to_owned()]).unwrap();
    let exports = paths_in(&Module::new(), &lib);
    let file_of = |path: &Module| {
        let path = exports.iter().find(|export| export.last() == path.first()).unwrap_or(path);
        let length = (1..=path.len()).rfind(|&length| sources.contains_key(&path[..length]));
        path[..length.unwrap_or_else(|| panic!("no file has {path:?}"))].join("/")
    };
    let files_in = |module, tokens| paths_in(module, tokens).iter().map(file_of).collect();
    sources.iter().map(|(module, tokens)| (module.join("/"), files_in(module, tokens))).collect()
}

fn top(file: &str) -> &str {
    file.split('/').next().unwrap()
}

/// The graph between the groups that `group_of` puts the files in.
fn grouped(files: &Graph, group_of: impl Fn(&str) -> Option<&str>) -> Graph {
    let mut groups = Graph::new();
    for (file, imported) in files {
        let Some(group) = group_of(file) else { continue };
        let others = imported.iter().filter_map(|file| group_of(file)).filter(|other| *other != group);
        groups.entry(group.to_owned()).or_default().extend(others.map(str::to_owned));
    }
    groups
}

/// The nodes from which their own imports lead back to them.
fn in_circles(graph: &Graph) -> Vec<&str> {
    let reaches_itself = |start: &&String| {
        let mut seen = BTreeSet::new();
        let mut next = Vec::from_iter(&graph[*start]);
        while let Some(node) = next.pop() {
            if seen.insert(node) {
                next.extend(&graph[node]);
            }
        }
        seen.contains(start)
    };
    graph.keys().filter(reaches_itself).map(String::as_str).collect()
}

#[test]
fn no_module_imports_from_a_layer_above_it() {
    let layer = |file: &str| {
        let found = LAYERS.iter().position(|layer| layer.contains(&top(file)));
        found.unwrap_or_else(|| panic!("{file} is in no layer"))
    };
    let mut upward = Vec::new();
    for (file, imported) in imports() {
        let own = layer(&file);
        upward
            .extend(imported.iter().filter(|other| layer(other) > own).map(|other| format!("{file} imports {other}")));
    }
    assert_eq!(upward, [""; 0]);
}

#[test]
fn modules_form_no_circle() {
    assert_eq!(in_circles(&grouped(&imports(), |file| Some(top(file)))), [""; 0]);
}

#[test]
fn the_parts_of_plan_form_no_circle() {
    let parts = grouped(&imports(), |file| Some(top(file.strip_prefix("plan/")?)));
    assert!(parts["script"].contains("classify"));
    assert_eq!(in_circles(&parts), [""; 0]);
}

#[test]
fn the_files_of_a_directory_form_no_circle() {
    let imports = imports();
    for directory in WITHOUT_CIRCLES {
        let files = grouped(&imports, |file| Path::new(file).starts_with(directory).then_some(file));
        assert!(files.len() > 1, "{directory} has no files");
        assert_eq!(in_circles(&files), [""; 0]);
    }
}

#[test]
fn connecting_needs_nothing_of_the_crate_but_its_errors() {
    let modules =
        grouped(&imports(), |file| Some(if Path::new(file).starts_with("db/connect") { "connect" } else { top(file) }));
    assert_eq!(Vec::from_iter(&modules["connect"]), ["error"]);
}

#[test]
fn pure_modules_do_no_io() {
    let modules = grouped(&imports(), |file| Some(top(file)));
    let sources = sources();
    for (pure, allowed) in PURE {
        for imported in modules.get(pure).into_iter().flatten() {
            assert!(allowed.contains(&imported.as_str()), "{pure} imports {imported}");
        }
        for (module, tokens) in sources.iter().filter(|(module, _)| module[0] == pure) {
            assert_eq!(tokens.iter().find(|token| IO_WORDS.contains(&token.as_str())), None, "in {module:?}");
        }
    }
}

#[test]
fn every_form_of_import_is_seen_and_so_is_a_circle() {
    let source = r#"
        mod child; // crate::comment
        use crate::{a::{self, B as C}, d::*};
        pub(in crate::x) fn f() { super::e::g("crate::string", child::H); }"#;
    let paths = paths_in(&vec!["x".to_owned(), "y".to_owned()], &tokens(source));
    let paths: Vec<String> = paths.iter().map(|path| path.join("::")).collect();
    assert_eq!(paths, ["a", "a::B", "d::*", "x::e::g", "x::y::child::H"]);

    let edges = [("a", "b"), ("b", "c"), ("c", "b")];
    let graph = edges.map(|(from, to)| (from.to_owned(), BTreeSet::from([to.to_owned()]))).into();
    assert_eq!(in_circles(&graph), ["b", "c"]);
}

#[test]
fn every_slow_test_that_is_listed_exists() {
    let all = std::process::Command::new(std::env::current_exe().unwrap()).arg("--list").output().unwrap().stdout;
    let all = String::from_utf8(all).unwrap();
    for name in include_str!("../long.txt").lines().filter(|line| !line.starts_with('#')) {
        assert!(all.contains(&format!("{name}: test")), "{name}");
    }
}
