//! Fills in `${name}`, which Flyway does in strings and comments too.

use std::collections::BTreeMap;

use crate::migrate::file::File;
use crate::{Error, Result};

/// `values` has the names in lower case.
pub(super) fn filled_in(file: &File, values: &BTreeMap<String, String>) -> Result<String> {
    let mut filled = String::new();
    for (number, mut rest) in file.lines() {
        while let Some((before, after)) = rest.split_once('$') {
            filled.push_str(before);
            rest = match after.strip_prefix('{') {
                Some(inside) => {
                    let (name, after) = inside.split_once('}').unwrap_or((inside.trim_end(), ""));
                    filled.push_str(values.get(&name.to_lowercase()).ok_or_else(|| unfilled(file, number, name))?);
                    after
                }
                // Flyway passes on the character after a dollar unread, so `$${` opens no placeholder and `$$${` does.
                None => {
                    let mut characters = after.chars();
                    filled.push('$');
                    filled.extend(characters.next());
                    characters.as_str()
                }
            };
        }
        filled.push_str(rest);
    }
    Ok(filled)
}

fn unfilled(file: &File, line: usize, name: &str) -> Error {
    let hint = if name.starts_with("flyway:") {
        "Write the value in its place, or apply the file with Flyway.".to_owned()
    } else {
        format!(
            "Set FLYWAY_PLACEHOLDERS_{}. If it is no placeholder, set FLYWAY_PLACEHOLDER_REPLACEMENT=false.",
            name.to_uppercase()
        )
    };
    file.refusal(line, format!("Flyway's placeholder ${{{name}}} has no value")).with_hint(hint)
}
