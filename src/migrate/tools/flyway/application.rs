//! The settings that a Java project gives Flyway through Spring, Quarkus, Micronaut, Maven or Gradle.
//!
//! Profiles and the deployment decide which of them apply, so they are never taken for the settings.
//! They only show that Flyway's defaults may not be the project's.

use std::path::{Path, PathBuf};

use roxmltree::{Document, Node};
use serde::Deserialize;
use serde_yaml_ng::Value;

use super::sources::{Given, properties};
use crate::migrate::config::unreadable;
use crate::migrate::listing::name_of;
use crate::migrate::project::{entries, surroundings};
use crate::sql::Pattern;
use crate::{Error, Result};

/// Where in a module an application looks for its settings. Spring also looks in each directory of `config`.
const PLACES: [&str; 4] = ["src/main/resources", "src/main/resources/config", ".", "config"];
/// The names by which Maven and Gradle know the directory of a build file.
const OWN_DIRECTORY: [&str; 5] =
    ["${project.basedir}", "${basedir}", "${project.projectDir}", "${projectDir}", "$projectDir"];

pub(super) fn settings(folder: &Path) -> Result<Vec<Given>> {
    let mut stated = Vec::new();
    for directory in surroundings(folder) {
        let is_applications = |path: &Path| name_of(path).starts_with("application");
        // Errors name these paths, so the "." is taken out of them.
        let places = PLACES.iter().map(|place| directory.join(place).components().collect::<PathBuf>());
        let places = places.chain(entries(&directory.join("config")));
        let resources = places.flat_map(|place| entries(&place)).filter(|path| is_applications(path));
        let builds =
            ["pom.xml", "build.gradle", "build.gradle.kts", "gradle.properties"].map(|name| directory.join(name));
        for path in resources.chain(builds).filter(|path| path.is_file()) {
            stated.extend(of_file(&path)?);
        }
    }
    Ok(stated)
}

fn of_file(path: &Path) -> Result<Vec<Given>> {
    static KEY: Pattern =
        Pattern::new(r"^(?:%[^.]+\.)?(?:spring\.|quarkus\.)?flyway\.(?:datasources\.[^.]+\.)?([^\[]+)");
    let bytes = std::fs::read(path).map_err(|error| unreadable(path, error))?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    let pairs = match path.extension().and_then(|extension| extension.to_str()) {
        _ if !text.contains("flyway") => return Ok(Vec::new()),
        Some("properties") => properties(text, path)?.into_iter().map(|given| (given.key, given.value)).collect(),
        Some("yml" | "yaml") => of_yaml(text, path)?,
        Some("xml") => of_maven(text, path)?,
        Some("gradle" | "kts") => of_gradle(text)?,
        _ => return Ok(Vec::new()),
    };
    let pattern = KEY.regex()?;
    let directory = path.parent().unwrap_or(path).to_string_lossy();
    let with_directory =
        |value: String| OWN_DIRECTORY.iter().fold(value, |value, name| value.replace(name, &directory));
    let given = |(key, value): (String, Option<String>)| {
        let key = pattern.captures(&key)?.get(1)?.as_str().to_owned();
        let value = value
            .map(with_directory)
            .filter(|value| !value.contains('$'))
            .map(|value| value.trim().replace("{vendor}", "postgresql"));
        Some(Given { key, value, place: path.display().to_string() })
    };
    Ok(pairs.into_iter().filter_map(given).collect())
}

type Pairs = Vec<(String, Option<String>)>;

fn of_yaml(text: &str, path: &Path) -> Result<Pairs> {
    // Maven fills in `@name@`, which is no YAML until then.
    static TOKEN: Pattern = Pattern::new(r"@[\w.-]+@");
    let (text, mut pairs) = (TOKEN.regex()?.replace_all(text, "$$"), Pairs::new());
    for document in serde_yaml_ng::Deserializer::from_str(&text) {
        flatten("", &Value::deserialize(document).map_err(|_| malformed(path))?, &mut pairs);
    }
    Ok(pairs)
}

fn flatten(key: &str, value: &Value, pairs: &mut Pairs) {
    let scalar = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let value = match value {
        Value::Mapping(entries) => {
            let below = |name| format!("{key}.{}", scalar(name).unwrap_or_default());
            return entries.iter().for_each(|(name, value)| flatten(&below(name), value, pairs));
        }
        Value::Null => return,
        Value::Sequence(items) => items.iter().map(scalar).collect::<Option<Vec<_>>>().map(|items| items.join(",")),
        value => scalar(value),
    };
    pairs.push((key.trim_start_matches('.').to_owned(), value));
}

/// The configuration of Flyway's plugin, and the properties that it reads.
fn of_maven(text: &str, path: &Path) -> Result<Pairs> {
    let document = Document::parse(text).map_err(|_| malformed(path))?;
    let is_flyways = |plugin: &Node<'_, '_>| plugin.children().any(|child| child.text() == Some("flyway-maven-plugin"));
    let is_in = |node: Node<'_, '_>, parent: &str| node.parent().is_some_and(|own| own.has_tag_name(parent));
    let pair = |node: Node<'_, '_>| {
        let name = node.tag_name().name();
        let key = if is_in(node, "configuration") && node.ancestors().any(|above| is_flyways(&above)) {
            format!("flyway.{name}")
        } else if is_in(node, "properties") && name.matches('.').count() == 1 {
            name.to_owned()
        } else {
            return None;
        };
        let texts = node.descendants().filter(Node::is_text).filter_map(|part| part.text()).map(str::trim);
        Some((key, Some(texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(","))))
    };
    Ok(document.descendants().filter(Node::is_element).filter_map(pair).collect())
}

/// The assignments in the `flyway` block. A build script is a program, so only a literal has a value.
fn of_gradle(text: &str) -> Result<Pairs> {
    static BLOCK: Pattern = Pattern::new(r"(?ms)^\s*flyway\s*\{.*?^\s*\}");
    static ASSIGNMENT: Pattern = Pattern::new(r"(?m)(?:^|\{)\s*(\w+)\s*=\s*(.*)$");
    static LITERAL: Pattern = Pattern::new(r#"^(?:true|false|\d+|(?:\[|arrayOf\()?(?:['"][^'"]*['"],?\s*)+[\])]?)$"#);
    let (assignment, literal) = (ASSIGNMENT.regex()?, LITERAL.regex()?);
    let assignments = BLOCK.regex()?.find_iter(text).flat_map(|block| assignment.captures_iter(block.as_str()));
    let pair = |[key, value]: [&str; 2]| {
        let bare = value.trim().trim_start_matches("arrayOf").replace(['[', ']', '(', ')', '\'', '"'], "");
        (format!("flyway.{key}"), literal.is_match(value.trim()).then_some(bare))
    };
    Ok(assignments.map(|found| pair(found.extract().1)).collect())
}

/// The parser's message is left out, since it may quote a password.
fn malformed(path: &Path) -> Error {
    Error::refused(format!("cannot read the settings of Flyway's in {}", path.display()))
        .with_hint("Correct the file, or write the settings that apply to this database in flyway.conf.")
}
