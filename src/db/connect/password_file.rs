//! `.pgpass`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password of the first line that matches the host, port, database and user.
pub(super) fn find(file: &Path, wanted: [&str; 4]) -> Option<String> {
    let metadata = std::fs::metadata(file).ok()?;
    if !metadata.is_file() || metadata.permissions().mode() & 0o077 != 0 {
        tracing::warn!("password file \"{}\" is not read: it must be a plain file of mode 0600", file.display());
        return None;
    }
    let bytes = std::fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| password_of(line, wanted))
}

fn password_of(line: &str, wanted: [&str; 4]) -> Option<String> {
    let mut rest = line;
    for wanted in wanted {
        let (value, after) = field(rest);
        if value != wanted && !rest.starts_with("*:") {
            return None;
        }
        rest = after?;
    }
    Some(field(rest).0)
}

/// The text up to a colon that is not escaped, and what follows that colon.
fn field(text: &str) -> (String, Option<&str>) {
    let mut chars = text.chars();
    let mut value = String::new();
    loop {
        match chars.next() {
            None => return (value, None),
            Some(':') => return (value, Some(chars.as_str())),
            Some('\\') => value.push(chars.next().unwrap_or('\\')),
            Some(c) => value.push(c),
        }
    }
}
