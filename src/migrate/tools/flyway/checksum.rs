//! The checksum that Flyway records for a file.

use super::settings::Settings;
use crate::Result;
use crate::migrate::file::File;
use crate::migrate::tools::format::CRC32;

/// A repeatable file's is taken with its placeholders filled in, so that it runs again when a value changes.
pub(super) fn of_file(settings: &Settings, file: &File) -> Result<i32> {
    match file.version {
        Some(_) => Ok(of_text(&file.text)),
        None => Ok(of_text(&settings.of_file(file)?.fill_in(file)?)),
    }
}

/// Older releases of Flyway took a repeatable file's checksum with its placeholders in it.
pub(super) fn matches(settings: &Settings, file: &File, recorded: Option<&str>) -> bool {
    let recorded = recorded.and_then(|recorded| recorded.parse().ok());
    recorded == Some(of_text(&file.text)) || of_file(settings, file).is_ok_and(|own| recorded == Some(own))
}

fn of_text(text: &str) -> i32 {
    let lines = text.strip_prefix('\u{feff}').unwrap_or(text).replace(['\r', '\n'], "");
    CRC32.checksum(lines.as_bytes()).cast_signed()
}
